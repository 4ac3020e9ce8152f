package job_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/internal/stream/correct"
	"serac/internal/stream/job"
)

// Each of three ways to the same totals, by windows over windows, must agree with the direct one.
const chained = `CREATE TABLE events (t TIMESTAMP, k STRING, v INT, WATERMARK FOR t AS t - INTERVAL '1' SECOND)
		WITH ('connector' = 'filesystem', 'path' = 'events.jsonl', 'timestamp.format' = 'epoch_ms', 'history.table' = 'db.history');
	CREATE TABLE db.direct AS SELECT window_start, window_end, count(*) AS n, sum(v) AS total
		FROM TUMBLE(TABLE events, DESCRIPTOR(t), INTERVAL '12' SECOND) GROUP BY ALL;
	CREATE TABLE db.clean AS SELECT t, upper(k) AS k, v FROM events;
	CREATE TABLE db.small (k STRING, at TIMESTAMP, n INT, total DECIMAL(9,2));
	INSERT INTO db.small SELECT k, window_time, count(*), sum(v) FROM TUMBLE(TABLE db.clean, DESCRIPTOR(t), INTERVAL '2' SECOND) GROUP BY ALL;
	CREATE TABLE db.followed AS SELECT window_start, window_end, sum(n) AS n, sum(total)::INT AS total
		FROM TUMBLE(TABLE db.small, DESCRIPTOR("at"), INTERVAL '12' SECOND) GROUP BY ALL;
	CREATE VIEW twos AS SELECT window_time AS t, count(*) AS n, sum(v) AS v FROM TUMBLE(TABLE events, DESCRIPTOR(t), INTERVAL '2' SECOND) GROUP BY ALL;
	CREATE VIEW sixes AS SELECT window_start AS t, sum(n) AS n, sum(v) AS v FROM TUMBLE(TABLE twos, DESCRIPTOR(t), INTERVAL '6' SECOND) GROUP BY ALL;
	CREATE TABLE db.nested AS SELECT window_start, window_end, sum(n) AS n, sum(v) AS total
		FROM TUMBLE(TABLE sixes, DESCRIPTOR(t), INTERVAL '12' SECOND) GROUP BY ALL;
	CREATE TABLE db.copied AS SELECT * FROM db.nested;`

func TestAChainStaysExactThroughRestartsAndCorrections(t *testing.T) {
	for seed := range (*seeds + 3) / 4 {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(uint64(seed), 9))
			w, events := newWorld(t, chained), randomEvents(random, 160)
			if seed%2 == 1 {
				w.sql = "SET 'table.exec.emit.early-fire.enabled' = 'true';" + w.sql
			}
			read := func(from, to int, keepOpen bool) {
				w.append("events.jsonl", jsonLines(events[from:to])...)
				options := job.Options{BatchBytes: 200 + random.IntN(700), EpochBatches: 3, StateRows: 1 + random.Int64N(20)}
				w.run(attempt{Options: options, RunOptions: RunOptions{KeepOpen: keepOpen}})
			}
			agree := func(when string) []string {
				const totals = "epoch_ms(window_start), epoch_ms(window_end), n, total"
				want := w.rows("db.direct", totals)
				require.NotEmpty(t, want)
				for _, table := range []string{"db.followed", "db.nested", "db.copied"} {
					require.Equal(t, want, w.rows(table, totals), "%s %s", table, when)
				}
				return want
			}
			read(0, 60, true)
			first, epoch := agree("with windows open"), w.status().Epoch
			read(60, 120, false)
			unfolded := agree("at the end of the input")
			w.fold(attempt{})
			require.NotEqual(t, unfolded, agree("after a fold"))

			require.NoError(t, w.rewind(attempt{}, correct.Target{Epoch: &epoch}))
			require.Equal(t, first, agree("after a rewind"))
			read(120, 120, false)
			require.Equal(t, unfolded, agree("read again"))

			kept := slices.DeleteFunc(slices.Clone(events[:120]), func(e event) bool { return e.broken })
			_, err := w.erase(attempt{}, fmt.Sprintf("lower(k) = '%s'", kept[len(kept)-1].key))
			require.NoError(t, err)
			require.NotEqual(t, unfolded, agree("after an erase"))
			read(120, len(events), false)
			w.fold(attempt{})
			agree("at last")
		})
	}
}
