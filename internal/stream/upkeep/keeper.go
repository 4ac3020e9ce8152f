// Package upkeep is a job's care of its own tables: compaction, restore points,
// expiry and orphans. It decides when and what; package maintain does the work.
// It must not know how the job reads or computes rows.
//
// Slow work runs in the background, and every commit is made between the job's
// epochs: racing a writer that commits every few seconds, maintenance would seldom land.
package upkeep

import (
	"context"
	"errors"
	"fmt"
	"time"

	"serac/internal/sql/duck"
	"serac/internal/stream/checkpoint"
	"serac/internal/table/lake"
	"serac/internal/table/maintain"
)

// Policy says how much history a job keeps.
type Policy struct {
	// Epochs is how many of the latest are all kept.
	Epochs int64
	// Older ones are kept as restore points, one Every so often, For so long.
	Every, For time.Duration
	// OrphanAge is how old an unreferenced file must be before it is removed.
	OrphanAge time.Duration
}

// Default is the policy of every job.
var Default = Policy{Epochs: 100, Every: time.Hour, For: 8 * 24 * time.Hour, OrphanAge: maintain.DefaultOrphanAge}

// Keeper looks after one job's tables. Its methods are for the job's goroutine.
// A failure is logged and tried again later: it never stops the job.
type Keeper struct {
	Job    string
	DB     *duck.DB
	Policy Policy
	Log    func(string)

	examined map[string]int64 // by table UUID, the sequence number at the last search for small files
	queue    []chore
	running  chan outcome // nil while nothing runs in the background
	cancel   context.CancelFunc
	paused   time.Time // until when, after a failure
}

// chore is background work. It may return a commit to make between epochs.
type chore struct {
	table *lake.Table
	do    func(context.Context) (commit func(context.Context) error, err error)
	// deletes marks a chore that nothing would do again if it were dropped.
	deletes bool
}

type outcome struct {
	chore
	commit func(context.Context) error
	err    error
}

// AfterEpoch plans what the tables need, and makes the commits that are quick.
// The tables are as the job last saw them.
func (k *Keeper) AfterEpoch(ctx context.Context, checkpoints *lake.Table, sinks []*lake.Table) {
	if time.Now().Before(k.paused) {
		return
	}
	for _, table := range sinks {
		k.planCompaction(table)
	}
	if err := k.retire(ctx, checkpoints, sinks); err != nil {
		k.failed(checkpoints, err)
	}
	k.Poll(ctx)
}

// Poll commits background work that is ready, and starts the next. It must be
// called only while no epoch is being committed.
func (k *Keeper) Poll(ctx context.Context) {
	select {
	case done := <-k.running:
		k.finish(ctx, done)
	default:
	}
	if k.running != nil || len(k.queue) == 0 {
		return
	}
	next, result := k.queue[0], make(chan outcome, 1)
	k.queue, k.running = k.queue[1:], result
	background, cancel := context.WithCancel(context.WithoutCancel(ctx))
	k.cancel = cancel
	if next.deletes {
		background = context.WithoutCancel(background)
	}
	go func() {
		commit, err := next.do(background)
		result <- outcome{next, commit, err}
	}()
}

func (k *Keeper) finish(ctx context.Context, done outcome) {
	k.cancel()
	k.running = nil
	if done.err == nil && done.commit != nil {
		done.err = done.commit(context.WithoutCancel(ctx))
	}
	if done.err != nil {
		k.failed(done.table, done.err)
	}
}

func (k *Keeper) failed(table *lake.Table, err error) {
	delete(k.examined, table.UUID())
	if !errors.Is(err, lake.ErrConflict) {
		k.paused = time.Now().Add(time.Minute)
		k.Log(fmt.Sprintf("maintenance of %s failed, and will be tried again; the job goes on: %v", table.Ident(), err))
	}
}

// Drain does all planned work, unless ctx ends first.
func (k *Keeper) Drain(ctx context.Context) {
	for k.Poll(ctx); k.running != nil && ctx.Err() == nil; k.Poll(ctx) {
		select {
		case done := <-k.running:
			k.finish(ctx, done)
		case <-ctx.Done():
		}
	}
}

// Close drops the work that is left. Files that it had written, or had yet to delete, are orphans.
func (k *Keeper) Close() {
	k.queue = nil
	if k.running != nil {
		k.cancel()
		<-k.running
		k.running = nil
	}
}

// summary marks a snapshot of ours as the job's, at the epoch that the table holds.
func (k *Keeper) summary(table *lake.Table) map[string]string {
	summary := map[string]string{checkpoint.JobKey: k.Job, checkpoint.EpochKey: "", checkpoint.CompleteThroughKey: ""}
	if marker := checkpoint.Look(table, k.Job).Marker; marker != nil {
		summary[checkpoint.EpochKey] = fmt.Sprint(marker.Epoch)
		if marked := table.Snapshot(marker.Snapshot); marked != nil {
			summary[checkpoint.CompleteThroughKey] = marked.Summary[checkpoint.CompleteThroughKey]
		}
	}
	summary[checkpoint.OperationKey] = "compaction"
	return summary
}
