package correct

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"serac/internal/stream/engine"
	"serac/internal/stream/job"
)

// With Recompute, an erasure also computes again the results that the rows have fed, and destroys their old snapshots.

// planRecompute finds the queries for that, of which those with no windows are refilled. It refuses if one cannot be.
func (e *erasing) planRecompute(ctx context.Context) error {
	for _, q := range e.Queries {
		fed := slices.ContainsFunc(e.targets, func(t *erasedTable) bool {
			keptThere := func(s *job.Stream) bool {
				return s.History != nil && s.History.Sink == t.Sink && (s.Copy() == nil || e.ReadsFrom(q, s.Copy().Sink))
			}
			// A row that its database has deleted is still in the old snapshots of what it has fed.
			return (t.rows > 0 || t.traces) && (slices.ContainsFunc(q.Sources, keptThere) || e.ReadsFrom(q, t.Sink))
		})
		if q.Into == nil || !fed && !forgets(q) || e.losesItsOwn(q) {
			continue
		}
		reason := cmp.Or(NotFolded(q), Unfoldable(e.Job, q))
		if !q.Windowed() {
			reason = unrefillable(e.Job, q)
		}
		if reason == "" && !q.Windowed() {
			err := Refillable(ctx, e.Job, e.With(q))
			if refusal, refused := errors.AsType[*job.Refusal](err); refused {
				reason = refusal.Reason
			} else if err != nil {
				return err
			}
		}
		if s := job.Forgetful(e.State, e.With(q)...); reason != "" && q.Refills() && s != nil && s.History != nil && s.State.History.Since != nil {
			return job.Refuse("%s cannot be computed again as it was, since '%s' has deleted the first rows of %s. Erase without --recompute; "+
				"then `serac backfill %s %[1]s` computes it from the rows that are left, and its old snapshots stay until they expire",
				q.Writer.Sink, job.RetentionOption, s.Name, e.Path)
		}
		if reason != "" {
			return job.Refuse("%s cannot be computed again: %s. Without --recompute, the erasure leaves its figures as they are", q.Writer.Sink, reason)
		}
		e.recomputed = append(e.recomputed, q)
	}
	return nil
}

// losesItsOwn tells a query whose rows each come from one source row, and go by the condition anyway.
func (e *erasing) losesItsOwn(q *job.Query) bool {
	return len(q.Result().Upstream()) == 2 && len(q.Stateful()) == 0 && len(q.Into.Sink.KeyColumns()) == 0 &&
		slices.ContainsFunc(e.targets, func(t *erasedTable) bool { return t.Sink == q.Into.Sink })
}

// recomputeWindows is an epoch that replaces the windows which the rows are in, while the history still tells which those are.
func (e *erasing) recomputeWindows(ctx context.Context) error {
	replay, swapped := e.Engine.ReplayRemoval(), false
	for _, q := range e.recomputed {
		if !q.Windowed() {
			continue
		}
		var swap engine.Swap
		err := e.Retry(ctx, "compute "+q.Writer.Sink.String()+" again", func(ctx context.Context) (err error) {
			if err := lookAtSink(ctx, e.Job, q); err != nil {
				return err
			}
			p := NewPast(e.Job, e.left(ctx))
			defer p.Close()
			swap, err = replay.Fold(ctx, q.Query, doomed{p, e, q}, func(swap engine.Swap) error { return mayReplace(q, swap) })
			return err
		})
		if err == nil {
			_, err = swapRows(ctx, e.Job, q, swap, false)
		}
		if err != nil {
			return fmt.Errorf("cannot compute %s again, and no row has been erased: %w", q.Writer.Sink, err)
		}
		swapped = true
	}
	if !swapped {
		return nil
	}
	return e.Commit(ctx, job.RenewOpen)
}

// left gives the condition on the rows of a history that count, and are not erased.
func (e *erasing) left(ctx context.Context) func(*job.Stream) string {
	return func(s *job.Stream) string {
		if e.judgesStream(ctx, s) {
			return counted(s) + " AND (" + e.Where.String() + "\n) IS NOT TRUE"
		}
		return counted(s)
	}
}
