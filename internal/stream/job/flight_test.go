package job_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"serac/internal/input/source"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/job"
	"serac/internal/stream/run"
)

const (
	checkpoints = "job_test.checkpoints"
	copied      = "CREATE TABLE db.sink AS SELECT t, v + 0 AS v FROM s;"
)

// scripted runs a live job, and calls turn after each turn of its loop, until that returns true.
// The commits to a table go through hold once the job has begun.
func (w *world) scripted(table string, hold func(context.Context, func() error) error, turn func(*broker, run.Progress) bool) error {
	ctx, stop := context.WithTimeout(w.t.Context(), 2*time.Minute) // so that a job that is stuck fails the test
	defer stop()
	var begun atomic.Bool
	a := attempt{hook: func(op, target string, call func() error) error {
		if op == "commit" && target == table && begun.Load() {
			return hold(ctx, call)
		}
		return call()
	}}
	a.BatchBytes = 1 // so that no batch waits for others
	b := w.broker(&a, source.PartitionState{Name: "only", CaughtUp: true})
	a.Progress = func(p run.Progress) {
		begun.Store(true)
		if ctx.Err() == nil && turn(b, p) {
			stop()
		}
	}
	err := w.with(a, func(j *job.Job) error {
		_, err := run.Run(ctx, j, a.RunOptions)
		return err
	})
	require.NotErrorIs(w.t, ctx.Err(), context.DeadlineExceeded)
	return err
}

// gate holds commits up. Each tells arrived, and waits for a word on pass, or for it to be closed.
type gate struct {
	arrived atomic.Int64
	pass    chan struct{}
}

func (g *gate) hold(ctx context.Context, call func() error) error {
	g.arrived.Add(1)
	select {
	case <-g.pass:
	case <-ctx.Done():
	}
	return call()
}

// inOrder makes a turn of steps, each of which is repeated until it returns true.
func inOrder(steps ...func(*broker, run.Progress) bool) func(*broker, run.Progress) bool {
	return func(b *broker, p run.Progress) bool {
		if steps[0](b, p) {
			steps = steps[1:]
		}
		return len(steps) == 0
	}
}

func TestInputKeepsFlowingDuringACommit(t *testing.T) {
	t.Parallel()
	for _, table := range []string{checkpoints, "db.sink"} {
		t.Run(table, func(t *testing.T) {
			w, g := newWorld(t, earlyFire+liveSource+tumbling), &gate{pass: make(chan struct{}, 1)}
			require.NoError(t, w.scripted(table, g.hold, inOrder(
				once(func(b *broker) { b.send("only", 1) }),
				func(*broker, run.Progress) bool { return g.arrived.Load() == 1 },
				once(func(b *broker) {
					for _, at := range []int{2, 15, 27} {
						b.send("only", at)
					}
				}),
				func(_ *broker, p run.Progress) bool { return p.Counts.OnTime == 4 },
				once(func(b *broker) {
					require.Zero(t, b.acknowledged)
					require.Empty(t, w.rows("db.sink", totals))
					require.EqualValues(t, 1, g.arrived.Load(), "the next epoch did not wait")
					g.pass <- struct{}{}
				}),
				func(*broker, run.Progress) bool { return g.arrived.Load() == 2 },
				once(func(b *broker) {
					require.EqualValues(t, 1, b.acknowledged)
					require.Equal(t, []string{"0,10,1"}, w.rows("db.sink", totals))
					close(g.pass)
				}),
				func(b *broker, _ run.Progress) bool { return b.acknowledged == 4 })))
			require.Equal(t, []string{"0,10,2", "10,20,1", "20,30,1"}, w.rows("db.sink", totals))
		})
	}
}

// A row that fills a writer cannot go to a file while the last epoch is being published.
func TestAFullWriterWaitsForTheCommit(t *testing.T) {
	t.Parallel()
	w := newWorld(t, liveSource+"CREATE TABLE db.sink AS SELECT v, unnest(range(epoch(t)::BIGINT * 1000)) AS n FROM s;")
	g := &gate{pass: make(chan struct{})}
	require.NoError(t, w.scripted("db.sink", g.hold, inOrder(
		once(func(b *broker) { b.send("only", 1) }),
		func(*broker, run.Progress) bool { return g.arrived.Load() == 1 },
		once(func(b *broker) {
			b.send("only", 2500)
			go func() {
				for len(b.batches) > 0 {
					time.Sleep(time.Millisecond)
				}
				close(g.pass)
			}()
		}),
		func(b *broker, p run.Progress) bool {
			require.True(t, p.Counts.OnTime == 1 || b.acknowledged > 0, "the row was taken in, and the first epoch had not landed")
			return b.acknowledged == 2
		})))
	require.Equal(t, []string{"2501000"}, w.rows("db.sink", "count(*)"))
}

func TestReadingStopsInAnOutage(t *testing.T) {
	t.Parallel()
	w := newWorld(t, liveSource+copied)
	var mended atomic.Bool
	unread := 0 // reports in a row that found the last batch still waiting
	require.NoError(t, w.scripted(checkpoints, func(_ context.Context, call func() error) error {
		if mended.Load() {
			return call()
		}
		return errInjected
	}, inOrder(
		func(b *broker, p run.Progress) bool {
			if len(b.batches) == 0 {
				b.send("only", 1)
				unread = 0
			} else if p.Waiting == "commit the checkpoint" {
				unread++
			}
			return unread == 2
		},
		once(func(b *broker) {
			require.Zero(t, b.acknowledged)
			mended.Store(true)
		}),
		func(b *broker, _ run.Progress) bool { return b.acknowledged == b.sent })))
	require.Len(t, w.rows("db.sink", "v"), int(w.status().Read))
}

func TestAJobThatIsFencedInTheBackgroundStops(t *testing.T) {
	t.Parallel()
	w := newWorld(t, liveSource+copied)
	var first *broker
	err := w.scripted(checkpoints, func(_ context.Context, call func() error) error {
		w.live(attempt{}, nil, once(func(*broker) {}))
		return call()
	}, inOrder(
		once(func(b *broker) {
			first = b
			b.send("only", 1)
		}),
		func(*broker, run.Progress) bool { return false }))
	require.ErrorIs(t, err, checkpoint.ErrFenced)
	require.Zero(t, first.acknowledged)
	require.Empty(t, w.rows("db.sink", "v"))
}
