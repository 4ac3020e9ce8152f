package job_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/internal/stream/job"
	"serac/internal/stream/run"
)

const earlyFire = "SET 'table.exec.emit.early-fire.enabled' = 'true';"

func TestEarlyResultsEqualBatchAfterEachEpoch(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 6))
	s, events := randomScenario(random, 0), randomEvents(random, 90)
	w := newWorld(t, earlyFire+s.sql())
	w.append("events.jsonl", jsonLines(events[:60])...)
	checked := 0
	// Just before an epoch is committed, the tables hold the whole of the last.
	beforeEach := func(op, target string, call func() error) error {
		if op == "commit" && target == checkpoints {
			if status := w.status(); status.Read > 0 {
				checked, w.note = checked+1, fmt.Sprint("at epoch ", status.Epoch)
				s.verify(w, events[:status.Read])
			}
		}
		return call()
	}
	w.run(attempt{Options: job.Options{BatchBytes: 500, EpochBatches: 1}, RunOptions: run.Options{KeepOpen: true}, hook: beforeEach})
	require.Greater(t, checked, 2)
	require.True(t, w.status().Provisional)
	w.fold(attempt{})
	s.verifyFolded(w, events[:60], 60)

	require.NoError(t, w.rewind(attempt{}, epoch(3)))
	s.verify(w, events[:w.status().Read])

	w.sql = s.sql()
	w.append("events.jsonl", jsonLines(events[60:])...)
	w.run(attempt{RunOptions: run.Options{KeepOpen: true}})
	require.False(t, w.status().Provisional)
	w.run(attempt{})
	s.verify(w, events)
}

func TestEraseRenewsEarlyResults(t *testing.T) {
	t.Parallel()
	w := newWorld(t, earlyFire+erasable)
	w.append("in.jsonl", append(ones(1, 11), secret(12)...)...)
	summary := w.run(attempt{Options: job.Options{BatchBytes: 1, EpochBatches: 1}, RunOptions: run.Options{KeepOpen: true}})
	require.Equal(t, run.Written{Table: "db.sink", Rows: 2, Provisional: 1}, summary.Tables[0])
	_, err := w.erase(attempt{}, "k = '"+marker+"'")
	require.NoError(t, err)
	require.Equal(t, []string{"0,10,1", "10,20,1"}, w.rows("db.sink", totals))
	require.Empty(t, w.holders())
}

func TestFaultSweepOfEarlyResults(t *testing.T) {
	if !*everyCall {
		t.Skip("only with -every-call; the other sweeps replace provisional rows too")
	}
	s, events := sweepScenario()
	sweep(t, earlyFire+s.sql(), func(w *world) { w.append("events.jsonl", jsonLines(events[:22])...) }, func(w *world, a attempt) error {
		a.KeepOpen = true
		return w.try(a)
	}, func(w *world) { s.verify(w, events[:22]) })
}
