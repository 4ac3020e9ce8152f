package job_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"serac/internal/stream/correct"
	"serac/internal/stream/job"
	"serac/internal/table/lake"
)

func epoch(n int64) correct.Target { return correct.Target{Epoch: &n} }

// rollBack moves a table's main to its nth snapshot.
func (w *world) rollBack(name string, n int) {
	w.t.Helper()
	table := w.table(name)
	_, err := table.SetRef(context.Background(), lake.Ref{Name: lake.MainBranch, SnapshotID: table.Snapshots()[n-1].ID})
	require.NoError(w.t, err)
}

func (w *world) drop(name string) {
	table := w.table(name)
	require.NoError(w.t, table.Catalog().Drop(context.Background(), table.Ident()))
}

var rightTotals = []string{"0,10,2", "10,20,2", "20,30,2", "30,40,1"}

// threeRuns leaves the job at epochs 2, 4 and 6.
func threeRuns(t *testing.T) *world {
	w := newWorld(t, simpleSource+tumbling)
	w.feed(1, 2, 11)
	w.feed(12, 21, 3)
	w.feed(22, 31)
	require.Equal(t, rightTotals, w.rows("db.sink", totals))
	return w
}

func TestRewindUndoesABadDeploy(t *testing.T) {
	t.Parallel()
	const copied = "CREATE TABLE db.copy AS SELECT t, v * 1 AS v FROM s;"
	w := newWorld(t, simpleSource+tumbling+copied)
	w.feed(1, 2, 11)
	before := time.Now()
	w.sql = strings.Replace(w.sql, "v * 1", "v * 100", 1)
	w.feed(12, 21, 3, 22, 31)
	require.Equal(t, []string{"503"}, w.rows("db.copy", "sum(v)"))

	w.sql = simpleSource + tumbling + copied
	require.NoError(t, w.rewind(attempt{}, correct.Target{Time: before}))
	require.Equal(t, []string{"0,10,2", "10,20,1"}, w.rows("db.sink", totals))
	require.Empty(t, w.rows("job_test.s_late", "*"))
	require.EqualValues(t, 3, w.status().Read)
	w.run(attempt{})
	require.Equal(t, []string{"8"}, w.rows("db.copy", "sum(v)"))
	require.Equal(t, rightTotals, w.rows("db.sink", totals))
	require.Len(t, w.rows("db.history", "*"), 8)
	w.fold(attempt{})
	require.Contains(t, w.rows("db.sink", totals), "0,10,3")
}

func TestRewindToTheStartFreesTheJobFile(t *testing.T) {
	t.Parallel()
	w := threeRuns(t)
	w.sql = strings.NewReplacer("'10' SECOND", "'20' SECOND", "sum(v) AS total", "count(*) AS n", "v INT", "v DOUBLE").Replace(w.sql)
	require.ErrorContains(t, w.try(attempt{}), "rewind")
	require.NoError(t, w.rewind(attempt{}, epoch(0)))
	require.Empty(t, w.rows("db.sink", "*"))
	w.run(attempt{})
	require.Equal(t, []string{"0,20,4", "20,40,3"}, w.rows("db.sink", seconds+"n"))
	require.Equal(t, []string{"DOUBLE,8"}, w.rows("db.history", "typeof(any_value(v)), count(*)"))
}

func TestAJobStopsAtAChangedSinkUntilRewound(t *testing.T) {
	for name, c := range map[string]struct {
		change   func(*world)
		accepted []string
	}{
		"rolled back": {func(w *world) { w.rollBack("db.sink", 1) }, []string{"0,10,2", "10,20,1", "30,40,1", "40,50,1"}},
		"dropped":     {func(w *world) { w.drop("db.sink") }, []string{"30,40,1", "40,50,1"}},
	} {
		for _, accept := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				w := threeRuns(t)
				c.change(w)
				w.append("in.jsonl", ones(41)...)
				err := w.try(attempt{})
				require.ErrorContains(t, err, "db.sink was "+name)
				require.ErrorContains(t, err, "`serac rewind --accept`")
				require.Contains(t, w.status().Problem, name)

				require.NoError(t, w.rewind(attempt{}, correct.Target{Accept: accept}))
				w.run(attempt{})
				want := sorted(append([]string{"40,50,1"}, rightTotals...)...)
				if accept {
					want = c.accepted
				}
				require.Equal(t, want, w.rows("db.sink", totals))
				require.Len(t, w.rows("db.history", "*"), 9)
			})
		}
	}
}

func TestRewindChecksFirst(t *testing.T) {
	for want, spoil := range map[string]func(*world){
		"someone else has written to db.sink": func(w *world) { w.delete("db.sink", "total = 1") },
		"db.history no longer has its snapshot": func(w *world) {
			table := w.table("db.history")
			_, err := table.RemoveSnapshots(t.Context(), []int64{table.Snapshots()[0].ID}, nil)
			require.NoError(t, err)
		},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			w := threeRuns(t)
			w.rewrite("db.history") // a compaction is no such change
			spoil(w)
			require.ErrorContains(t, w.rewind(attempt{}, epoch(2)), want)
			require.EqualValues(t, 6, w.status().Epoch)
		})
	}
}

func TestARewindWithoutTheFilesNeedsTheHistory(t *testing.T) {
	t.Parallel()
	w, bare := threeRuns(t), newWorld(t, strings.Replace(simpleSource, ", 'history.table' = 'db.history'", "", 1)+tumbling)
	bare.feed(1, 2, 11)
	bare.feed(12)
	for _, w := range []*world{w, bare} {
		require.NoError(t, os.WriteFile(filepath.Join(w.dir, "in.jsonl"), nil, 0o666))
	}
	require.ErrorContains(t, bare.rewind(attempt{}, epoch(2)), "it has no 'history.table'")
	require.NoError(t, w.rewind(attempt{}, epoch(2)))
	w.sql = strings.Replace(w.sql, "'history.table'", "'scan.on-data-loss' = 'skip', 'history.table'", 1) // as a run says of an emptied file
	w.run(attempt{})
	require.Equal(t, rightTotals, w.rows("db.sink", totals))
}

func TestRewindKeepsRowsThatWereThereBeforeTheJob(t *testing.T) {
	t.Parallel()
	w := threeRuns(t)
	w.sql = "SET 'pipeline.name' = 'second'; SET 'sink.shared' = 'true';" + strings.Replace(w.sql, "db.history", "db.other", 1)
	w.run(attempt{})
	require.Len(t, w.rows("db.sink", "*"), 8)
	require.NoError(t, w.rewind(attempt{}, epoch(0)))
	require.Equal(t, rightTotals, w.rows("db.sink", totals))
}

func TestRewindReplaysStdinFromOurOwnTables(t *testing.T) {
	t.Parallel()
	source := strings.Replace(simpleSource, "'filesystem', 'path' = 'in.jsonl'", "'stdin'", 1)
	w := newWorld(t, source+tumbling)
	pipe := func(lines ...string) {
		w.run(attempt{Options: job.Options{Stdin: strings.NewReader(strings.Join(lines, "\n"))}})
	}
	pipe(ones(1, 11)...)
	pipe(`{"t":12,"v":0.5}`, "", `broken`, `{"v":1}`, ones(21)[0], ones(3)[0])
	require.Equal(t, []string{"0,10,1", "10,20,1", "20,30,1"}, w.rows("db.sink", totals))

	// Twice, with no run between, and then with a type under which one more record decodes.
	require.NoError(t, w.rewind(attempt{}, epoch(2)))
	require.NoError(t, w.rewind(attempt{}, epoch(0)))
	require.Empty(t, w.rows("db.history", "*"))
	w.sql = strings.Replace(w.sql, "v INT", "v DOUBLE", 1)
	pipe(ones(22)...)
	require.Equal(t, []string{"0,10,1.0", "10,20,1.5", "20,30,2.0"}, w.rows("db.sink", totals))
	require.Equal(t, []string{"1,false", "2,false", "3,false", "7,false", "8,true", "9,false"}, w.rows("db.history", "_offset, _late"))
	require.Equal(t, []string{"5,broken", `6,{"v":1}`}, w.rows("job_test.s_rejected", "_offset, decode(_raw)"))
	require.EqualValues(t, 8, w.status().Read)

	bare := newWorld(t, strings.Replace(source, ", 'history.table' = 'db.history'", "", 1)+tumbling)
	bare.run(attempt{Options: job.Options{Stdin: strings.NewReader(ones(1)[0])}})
	require.ErrorContains(t, bare.rewind(attempt{}, epoch(0)), "no 'history.table'")
}
