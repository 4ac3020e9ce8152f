package job_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"serac/internal/input/source"
	"serac/internal/stream/job"
	"serac/internal/stream/run"
)

// broker is a source whose fetches a test scripts. It is used on the job's goroutine only.
type broker struct {
	t          *testing.T
	config     source.Config
	batches    chan *source.Batch
	partitions []source.PartitionState
	paused     []string
	sent       int64
	committed  bool // an epoch has ended since the last step, with every batch in it
	covered    bool // that epoch is under way
	// noted is the rows that the last position covers, if each batch has one; acknowledged, those of them that are published.
	noted, acknowledged int64
	clock               atomic.Int64 // seconds
}

func (b *broker) Batches() <-chan *source.Batch       { return b.batches }
func (b *broker) Err() error                          { return nil }
func (b *broker) Progress() (int64, int64)            { return 0, 0 }
func (b *broker) Partitions() []source.PartitionState { return slices.Clone(b.partitions) }
func (b *broker) Pause(names []string)                { b.paused = names }
func (b *broker) Stop()                               {}
func (b *broker) Committed()                          { b.committed, b.acknowledged = b.covered, b.noted }
func (b *broker) Close() error                        { return nil }

func (b *broker) Position() *source.Position {
	b.covered, b.noted = len(b.batches) == 0, b.sent-int64(len(b.batches))
	return new(source.Position)
}

func (b *broker) send(partition string, times ...int) {
	var records [][]byte
	var offsets []int64
	for _, line := range ones(times...) {
		b.sent++
		records, offsets = append(records, []byte(line)), append(offsets, b.sent)
	}
	batch, err := source.Redecode(b.config, records, offsets)
	require.NoError(b.t, err)
	batch.Partition, batch.Origin = partition, partition
	b.batches <- batch
}

const liveSource = `SET 'execution.checkpointing.interval' = '1 ms';
	CREATE TABLE s (t TIMESTAMP, k STRING, v INT, WATERMARK FOR t AS t)
	WITH ('connector' = 'kafka', 'topic' = 'events', 'properties.bootstrap.servers' = '127.0.0.1:1', 'timestamp.format' = 'epoch_s');`

// broker has an attempt read a scripted broker.
func (w *world) broker(a *attempt, partitions ...source.PartitionState) *broker {
	b := &broker{t: w.t, batches: make(chan *source.Batch, 16), partitions: partitions}
	b.clock.Store(1_000_000)
	a.Now = func() time.Time { return time.Unix(b.clock.Load(), 0) }
	a.Open = func(_ context.Context, config source.Config, _ *source.Position) (source.Reader, error) {
		b.config = config
		return b, nil
	}
	return b
}

// live runs a job on a scripted broker. Each step runs once the job has taken in
// and committed all that was sent, until it returns true. Then the job is stopped.
func (w *world) live(a attempt, partitions []source.PartitionState, steps ...func(*broker, run.Progress) bool) {
	b := w.broker(&a, partitions...)
	ctx, stop := context.WithCancel(w.t.Context())
	defer stop()
	settled := 0 // turns since the last batch; the job pauses partitions on the second
	a.Progress = func(p run.Progress) {
		settled++
		if p.Counts.Read() < b.sent || p.Waiting != "" {
			settled = 0
		}
		if settled < 2 || !b.committed || len(steps) == 0 {
			return
		}
		settled, b.committed, b.covered = 0, false, false
		if steps[0](b, p) {
			steps = steps[1:]
		}
		if len(steps) == 0 {
			stop()
		}
	}
	require.NoError(w.t, w.with(a, func(j *job.Job) error {
		_, err := run.Run(ctx, j, a.RunOptions)
		return err
	}))
}

func once(step func(*broker)) func(*broker, run.Progress) bool {
	return func(b *broker, _ run.Progress) bool {
		step(b)
		return true
	}
}

func TestAPartitionWithNoRecordsHoldsWindowsUntilItIsIdle(t *testing.T) {
	t.Parallel()
	w := newWorld(t, liveSource+tumbling)
	// After a slow commit, the job puts the next one off.
	slow := attempt{hook: func(op, _ string, call func() error) error {
		if op == "commit" {
			time.Sleep(200 * time.Millisecond)
		}
		return call()
	}}
	w.live(slow, []source.PartitionState{{Name: "busy", CaughtUp: true}, {Name: "empty", CaughtUp: true}},
		once(func(b *broker) {
			b.clock.Add(1)
			b.send("busy", 1, 15)
		}),
		once(func(b *broker) {
			require.Empty(t, w.rows("db.sink", totals))
			require.Contains(t, w.status().Queries[0].Waiting, "partition empty of source s has had no row yet")
			b.clock.Add(600)
		}),
		once(func(b *broker) {
			require.Equal(t, []string{"0,10,1"}, w.rows("db.sink", totals))
			require.Contains(t, w.status().Queries[0].Waiting, "every partition is idle")
			b.send("empty", 9, 15, 30) // it wakes at the query's watermark
		}),
		once(func(*broker) {}))
	require.Equal(t, []string{"0,10,1", "10,20,2"}, w.rows("db.sink", totals))
	require.Equal(t, []string{"9,15,empty"}, w.rows("job_test.s_late", "epoch(t)::INT, epoch(_watermark)::INT, _partition"))
}

func TestTheHighWatermarkStaysWhenAllPartitionsFallIdle(t *testing.T) {
	t.Parallel()
	w := newWorld(t, liveSource+tumbling)
	high := func() string { return *w.status().HighWatermark }
	w.live(attempt{}, []source.PartitionState{{Name: "ahead", CaughtUp: true}, {Name: "behind", CaughtUp: true}},
		once(func(b *broker) {
			b.send("behind", 10)
			b.send("ahead", 20)
		}),
		once(func(b *broker) {
			require.Equal(t, "1970-01-01T00:00:10Z", high())
			b.clock.Add(600)
			b.send("ahead", 300)
		}),
		once(func(b *broker) {
			require.Equal(t, "1970-01-01T00:05:00Z", high())
			b.clock.Add(600)
		}),
		once(func(*broker) {
			require.Contains(t, w.status().Queries[0].Waiting, "every partition is idle")
			require.Equal(t, "1970-01-01T00:05:00Z", high())
		}))
}

func TestAStalledBacklogIsNotIdle(t *testing.T) {
	t.Parallel()
	w := newWorld(t, liveSource+tumbling)
	w.live(attempt{}, []source.PartitionState{{Name: "fast", CaughtUp: true}, {Name: "stalled"}},
		once(func(b *broker) { b.send("fast", 1, 50) }),
		once(func(b *broker) { b.clock.Add(600) }),
		once(func(b *broker) { b.send("fast", 60) }),
		once(func(b *broker) { b.send("stalled", 2, 11) }),
		once(func(*broker) {}))
	require.Equal(t, []string{"0,10,2"}, w.rows("db.sink", totals))
	require.Zero(t, w.status().Late)
}

func TestAPartitionFarAheadIsPaused(t *testing.T) {
	t.Parallel()
	w := newWorld(t, liveSource+tumbling)
	const end = 3000
	next := map[string]int{}
	w.live(attempt{Options: job.Options{StateRows: 10, EpochBatches: 1}}, []source.PartitionState{{Name: "fast"}, {Name: "slow"}}, func(b *broker, p run.Progress) bool {
		require.LessOrEqual(t, p.StateRows, int64(150))
		done := next["fast"] > end && next["slow"] > end
		for name, rows := range map[string]int{"fast": 100, "slow": 25} {
			var times []int
			for ; len(times) < rows && next[name] <= end && !slices.Contains(b.paused, name); next[name] += 10 {
				times = append(times, next[name])
			}
			if len(times) > 0 {
				b.send(name, times...)
			}
		}
		return done
	})
	require.Equal(t, []string{fmt.Sprint(end/10, ",2,2")}, w.rows("db.sink", "count(*), min(total), max(total)"))
	require.Zero(t, w.status().Late)
}

func TestALiveJobWaitsOutAnOutageAndSaysSo(t *testing.T) {
	t.Parallel()
	w := newWorld(t, liveSource+tumbling)
	var failures atomic.Int64
	var logged []string
	w.live(attempt{Options: job.Options{Log: func(line string) { logged = append(logged, line) }}, hook: func(op, _ string, call func() error) error {
		if op == "commit" && failures.Add(-1) >= 0 {
			return errInjected
		}
		return call()
	}}, []source.PartitionState{{Name: "only", CaughtUp: true}},
		once(func(b *broker) {
			failures.Store(3)
			b.send("only", 1, 15)
		}),
		once(func(*broker) {}))
	require.Equal(t, []string{"0,10,1"}, w.rows("db.sink", totals))
	require.Regexp(t, `(?s)^cannot commit the checkpoint; trying again in 100ms: .*injected.* 200ms.* 400ms.*able to commit the checkpoint again$`, strings.Join(logged, "\n"))
}
