package run

import (
	"context"
	"errors"
	"time"

	"serac/internal/session"
	"serac/internal/stream/correct"
	"serac/internal/stream/job"
	"serac/internal/table/lake"
)

// tick is how often the job looks at the clock when no input comes.
const tick = 50 * time.Millisecond

func (r *run) loop(ctx context.Context) error {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for !r.Ended() && ctx.Err() == nil {
		err := r.Step(ctx, ticker.C)
		if err == nil && !r.Ended() && r.Configured() {
			err = r.whenDue(ctx)
		}
		if err != nil {
			return err
		}
		r.report("")
	}
	return r.Drain(ctx)
}

// whenDue does what goes by the clock.
func (r *run) whenDue(ctx context.Context) error {
	if r.keeper != nil {
		r.keeper.Poll(ctx)
	}
	// Commits that outlast the interval must still leave half of the time for reading.
	length := max(r.Session.Duration(session.CheckpointInterval), min(2*r.commitTook, r.commitTook+time.Minute))
	if time.Since(r.epochFrom) < length && (r.EpochBatches == 0 || r.Batches < r.EpochBatches) {
		return nil
	}
	if err := r.endEpoch(ctx, false); err != nil {
		return err
	}
	if every := r.FoldInterval(); every > 0 && time.Since(r.foldFrom) >= every {
		if err := r.foldNow(ctx); err != nil {
			return err
		}
	}
	return r.RefreshLookups(ctx)
}

// endEpoch commits, unless nothing is new.
func (r *run) endEpoch(ctx context.Context, provisional bool) error {
	r.epochFrom, r.Batches, r.commitTook = time.Now(), 0, 0
	r.NotePositions()
	if r.Dirty || provisional {
		if !r.ensured {
			if err := r.EnsureTables(ctx); err != nil {
				return err
			}
			r.ensured = true
		}
		if err := r.Commit(ctx, r.openWindows(provisional)); err != nil {
			return err
		}
		r.commitTook = time.Since(r.epochFrom)
	}
	r.Acknowledge()
	if r.keeper != nil && (r.Dirty || provisional) && ctx.Err() == nil {
		var tables []*lake.Table
		for _, s := range r.Tables {
			if s.State != nil && s.State.Previous != nil {
				tables = append(tables, s.Table)
			}
		}
		r.keeper.AfterEpoch(context.WithoutCancel(ctx), r.Store.Table(), tables)
	}
	r.Dirty = false
	return nil
}

// openWindows is what the epoch in hand does about provisional rows, if anything.
func (r *run) openWindows(inputEnded bool) job.OpenWindows {
	switch {
	case inputEnded:
		return job.WriteOpen
	case r.State.Ended: // nothing has been read since
		return job.LeaveOpen
	}
	r.Retract()
	r.State.Early = r.Session.Bool(session.EarlyFire)
	return job.RenewOpen
}

// foldNow folds within a run, just after a commit. A refusal does not stop the job.
func (r *run) foldNow(ctx context.Context) error {
	r.foldFrom = time.Now()
	folded, err := correct.FoldLate(ctx, r.Job)
	if refusal := (*job.Refusal)(nil); errors.As(err, &refusal) {
		r.Log(err.Error())
		return nil
	}
	for _, sink := range folded {
		r.Log("folded late rows into " + sink.String())
	}
	return err
}
