package job_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/internal/stream/correct"
	"serac/internal/stream/job"
	"serac/internal/stream/run"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

const simpleSource = `CREATE TABLE s (t TIMESTAMP, k STRING, v INT, WATERMARK FOR t AS t)
	WITH ('connector' = 'filesystem', 'path' = 'in.jsonl', 'timestamp.format' = 'epoch_s', 'history.table' = 'db.history');`

const (
	tumbling = `CREATE TABLE db.sink AS SELECT window_start, window_end, sum(v) AS total
		FROM TUMBLE(TABLE s, DESCRIPTOR(t), INTERVAL '10' SECOND) GROUP BY ALL;`
	sessions = `CREATE TABLE db.sink AS SELECT window_start, window_end, k, sum(v) AS total
		FROM SESSION(TABLE s PARTITION BY k, DESCRIPTOR(t), INTERVAL '5' SECOND) GROUP BY ALL;`
	totals = seconds + "total"
)

// ones is a line with the value 1 at each time.
func ones(times ...int) (lines []string) {
	for _, t := range times {
		lines = append(lines, fmt.Sprintf(`{"t":%d,"k":"a","v":1}`, t))
	}
	return lines
}

// feed appends rows and runs the job.
func (w *world) feed(times ...int) {
	w.t.Helper()
	w.append("in.jsonl", ones(times...)...)
	w.run(attempt{})
}

func (w *world) delete(name, condition string) {
	w.t.Helper()
	table := w.table(name)
	change, _, err := tableio.PlanDelete(context.Background(), w.session.Duck(), table, condition)
	require.NoError(w.t, err)
	_, err = table.Commit(context.Background(), change)
	require.NoError(w.t, err)
}

func TestALateRowJoinsSessions(t *testing.T) {
	t.Parallel()
	w := newWorld(t, simpleSource+sessions)
	w.feed(0, 9, 100, 108, 4, 104)
	require.Equal(t, []string{"0,5,1", "100,105,1", "108,113,1", "9,14,1"}, w.rows("db.sink", totals))

	// One joins two closed sessions; the other takes a closed one back into the open one.
	w.fold(attempt{})
	require.Equal(t, []string{"0,14,3", "100,113,3"}, w.rows("db.sink", totals))
	w.append("in.jsonl", ones(110)...)
	w.run(attempt{RunOptions: run.Options{KeepOpen: true}})
	require.Equal(t, []string{"0,14,3"}, w.rows("db.sink", totals))
	w.feed(200)
	require.Equal(t, []string{"0,14,3", "100,115,4", "200,205,1"}, w.rows("db.sink", totals))
	require.Equal(t, []string{"5", "6"}, w.rows("job_test.s_late", "_offset"))
}

func TestFoldReadsAsFarAsASessionReaches(t *testing.T) {
	t.Parallel()
	w := newWorld(t, simpleSource+sessions)
	var times []int
	for at := 0; at <= 5000; at += 5 {
		times = append(times, at)
	}
	w.feed(append(times, 9000, 2501)...)
	w.fold(attempt{})
	require.Equal(t, []string{"0,5005,1002", "9000,9005,1"}, w.rows("db.sink", totals))
}

func TestFoldFindsWindowsByEitherBound(t *testing.T) {
	t.Parallel()
	w := newWorld(t, simpleSource+`
		CREATE TABLE db.steps AS SELECT window_start, sum(v) AS total
			FROM CUMULATE(TABLE s, DESCRIPTOR(t), INTERVAL '10' SECOND, INTERVAL '30' SECOND) GROUP BY window_start, window_end;
		CREATE TABLE db.hops AS SELECT window_start AS opened, sum(v) AS total
			FROM HOP(TABLE s, DESCRIPTOR(t), INTERVAL '20' SECOND, INTERVAL '40' SECOND) GROUP BY ALL;`)
	w.feed(1, 31, 55, 15, 45)
	w.fold(attempt{})
	require.Equal(t, []string{"0,1", "0,2", "0,2", "30,1", "30,2", "30,3"}, w.rows("db.steps", "epoch(window_start)::INT, total"))
	require.Equal(t, []string{"-20,2", "0,3", "20,3", "40,2"}, w.rows("db.hops", "epoch(opened)::INT, total"))
}

func TestFoldTouchesOnlyItsWindowsAndDays(t *testing.T) {
	t.Parallel()
	const day = 86400
	w := newWorld(t, simpleSource+tumbling)
	w.feed(1, day+1, 2*day+1, 2*day+11, 3*day+1, 4*day+1, 2*day+2)
	w.delete("db.history", "t < '1970-01-02'")
	w.delete("db.sink", "epoch(window_start) = 2 * 86400 + 10")
	require.Equal(t, []correct.Folded{{Sink: "db.sink", Windows: 1, Removed: 1, Added: 1, FilesRead: 1}}, w.fold(attempt{}))
	require.Equal(t, []string{"0,10,1", "172800,172810,2", "259200,259210,1", "345600,345610,1", "86400,86410,1"}, w.rows("db.sink", totals))

	// The first day's history is gone, so a late row there cannot be folded.
	w.feed(2)
	require.ErrorContains(t, w.tryFold(attempt{}), "db.history has 1 rows for 1970-01-01 (UTC), and the job wrote 2")
	require.Contains(t, w.rows("db.sink", totals), "0,10,1")
	require.EqualValues(t, 1, w.status().Unfolded)
}

func TestFoldRefusesWithTheMend(t *testing.T) {
	noHistory := strings.Replace(simpleSource, ", 'history.table' = 'db.history'", "", 1)
	for want, sql := range map[string]string{
		"add 'history.table'":   noHistory + tumbling,
		"add one to its SELECT": simpleSource + strings.Replace(strings.Replace(tumbling, "window_start, window_end, ", "", 1), "ALL", "window_end", 1),
		"PARTITION BY columns":  simpleSource + strings.Replace(sessions, " k, ", " ", 1),
		"a table of its own":    simpleSource + tumbling + "INSERT INTO db.sink SELECT t, t, v FROM s",
		"the event time's type": simpleSource + "CREATE TABLE db.sink (e STRING, n BIGINT); INSERT INTO db.sink SELECT window_end, count(*) FROM TUMBLE(TABLE s, DESCRIPTOR(t), INTERVAL '10' SECOND) GROUP BY 1",
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, sql)
			w.feed(1, 20, 2)
			require.ErrorContains(t, w.tryFold(attempt{}), want)
			require.NoError(t, w.with(attempt{}, func(j *job.Job) error {
				_, warnings, err := run.Check(t.Context(), j)
				require.Contains(t, strings.Join(warnings, "\n"), want)
				return err
			}))
			require.EqualValues(t, 2, w.status().Epoch)
		})
	}
	t.Run("history added later", func(t *testing.T) {
		t.Parallel()
		w := newWorld(t, noHistory+tumbling)
		w.feed(1, 20)
		w.sql = simpleSource + tumbling
		w.feed(31, 50, 32)
		w.fold(attempt{})
		require.Contains(t, w.rows("db.sink", totals), "30,40,2")
		w.feed(2)
		require.ErrorContains(t, w.tryFold(attempt{}), "only after 1970-01-01T00:00:20Z")

		// Nor is a late row from before the history taken for folded.
		w = newWorld(t, noHistory+tumbling)
		w.feed(1, 20, 2)
		w.sql = simpleSource + tumbling
		w.feed(31)
		require.ErrorContains(t, w.tryFold(attempt{}), "only after")
	})
}

func TestAJobFoldsByItself(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "SET 'late.fold-interval' = '1 ms';"+simpleSource+tumbling)
	w.append("in.jsonl", ones(1, 20, 2, 30, 21, 3)...)
	w.run(attempt{Options: job.Options{BatchBytes: 1, EpochBatches: 2}})
	require.Equal(t, []string{"0,10,3", "20,30,2", "30,40,1"}, w.rows("db.sink", totals))
	require.Zero(t, w.status().Unfolded)
}

func TestFoldLeavesRowsThatSomeoneElseAdded(t *testing.T) {
	t.Parallel()
	w := newWorld(t, simpleSource+tumbling)
	w.feed(1, 11, 30)
	table := w.table("db.sink")
	files, err := tableio.Write(t.Context(), w.session.Duck(), table, "SELECT to_timestamp(0), to_timestamp(10), 999", tableio.WriteOptions{})
	require.NoError(t, err)
	_, err = table.Commit(t.Context(), lake.Change{Add: files})
	require.NoError(t, err)

	w.feed(12, 40)
	w.rewrite("db.sink")
	w.fold(attempt{})
	w.feed(2)
	require.ErrorContains(t, w.tryFold(attempt{}), "someone else added rows")
	require.Equal(t, []string{"0,10,1", "0,10,999", "10,20,2", "30,40,1", "40,50,1"}, w.rows("db.sink", totals))
}
