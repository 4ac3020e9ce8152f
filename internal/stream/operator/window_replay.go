package operator

import (
	"context"
	"fmt"
	"slices"

	"serac/internal/base/eventtime"
	"serac/internal/stream/change"
	"serac/internal/stream/plan"
)

const (
	mostReadRanges     = 32
	mostReplacedRanges = 5000
)

func (w *window) Affects(ctx context.Context, changed map[*plan.Node]Scope, past Past) (scope Scope, err error) {
	for _, s := range w.slots {
		var part Scope
		rows, removed := changedRows(s.Inputs, changed)
		if times := s.changedTimes(changed); len(times) > 0 {
			part, err = s.endsOver(ctx, times, removed, past)
		} else if len(rows) > 0 {
			part, err = s.endsOf(ctx, s.bind(s.Input, rows), removed, past)
		}
		if err != nil {
			return scope, err
		}
		scope = Scope{Ends: append(scope.Ends, part.Ends...), Windows: max(scope.Windows, part.Windows), Removed: scope.Removed || removed}
	}
	ends := eventtime.Coarsen(scope.Ends, mostReplacedRanges)
	for _, span := range w.stale {
		if slices.ContainsFunc(ends, span.Overlaps) {
			ends = append(ends, span)
		}
	}
	// A table that has only the start of a CUMULATE can be corrected only for all ends of a start.
	if bounds := w.node.Bounds; len(bounds) > 0 && bounds[0].Start && bounds[0].Window.Kind == eventtime.Cumulate {
		ends = bounds[0].Ends(bounds[0].Values(ends, w.node.Zone), w.node.Zone)
	}
	scope.Ends = eventtime.Merge(ends, 0)
	return scope, nil
}

func (w *window) Replay(ctx context.Context, ends []eventtime.Range, past Past) (string, error) {
	var closed []eventtime.Range
	for _, r := range ends {
		closed = append(closed, eventtime.Range{From: r.From, To: min(r.To, w.closed+1)})
	}
	closed = eventtime.Merge(closed, 0)
	if len(closed) == 0 || w.closed == eventtime.Never {
		return w.bind(w.node.Query, nil) + " LIMIT 0", nil
	}
	return w.replay(ctx, false, closed, closed, past)
}

// replay loads what the windows with some ends hold, and selects the closed ones among some of those.
func (w *window) replay(ctx context.Context, final bool, loaded, ends []eventtime.Range, past Past) (string, error) {
	return w.over(ctx, final, func(s *slot) (string, error) {
		return s.replayed(ends, w.closed), s.load(ctx, loaded, past)
	})
}

func (w *window) Redo(ctx context.Context, ends []eventtime.Range, past Past, emit change.Emit) error {
	if len(ends) == 0 {
		return nil
	}
	wanted, open := ends, ends[len(ends)-1].To > w.closed
	if open {
		wanted = eventtime.Merge(append(slices.Clone(ends), eventtime.Range{From: w.closed, To: eventtime.Forever}), 0)
	}
	sql, err := w.replay(ctx, true, wanted, ends, past)
	if err == nil && w.closed != eventtime.Never {
		err = emit(ctx, change.Batch{Rows: sql})
	}
	for _, s := range w.slots {
		if err == nil && open {
			err = s.keepLoaded(ctx, w.closed)
		}
	}
	if err == nil {
		w.stale = slices.DeleteFunc(w.stale, func(span eventtime.Range) bool { return eventtime.Covers(ends, span) })
	}
	return err
}

func (w *window) Distrust(ends []eventtime.Range) {
	w.stale = eventtime.Coarsen(slices.Concat(ends, w.stale), mostReadRanges)
}

func (w *window) Earliest(ctx context.Context) (int64, error) {
	earliest := eventtime.Forever
	for _, s := range w.slots {
		least, err := w.Conn.Int(ctx, fmt.Sprintf("SELECT coalesce(epoch_us(min(serac_time)), %d) FROM (%s)", earliest, s.live(w.closed)))
		if err != nil {
			return 0, err
		}
		earliest = min(earliest, least)
	}
	return earliest, nil
}

func (w *window) Rebuild(ctx context.Context, past Past, emit change.Emit) error {
	from, err := w.Earliest(ctx)
	if err != nil || from == eventtime.Forever {
		return err
	}
	open := []eventtime.Range{{From: from, To: eventtime.Forever}}
	for _, s := range w.slots { // all are read before any changes
		if err := s.covers(ctx, open, past); err != nil {
			return err
		}
		rows, err := s.stateWithin(ctx, open, past)
		if err == nil {
			err = s.fill(ctx, s.loaded, rows)
		}
		if err != nil {
			return err
		}
	}
	for _, s := range w.slots {
		if err := s.rebuild(ctx, w.closed); err != nil {
			return err
		}
	}
	return w.closeParts(ctx, emit)
}

func (w *window) Remove(ctx context.Context, condition string, emit change.Emit) error {
	for _, s := range w.slots {
		if err := s.replace(ctx, "SELECT * FROM ("+s.live(w.closed)+") WHERE ("+condition+"\n) IS NOT TRUE"); err != nil {
			return err
		}
	}
	return w.closeParts(ctx, emit)
}

// closeParts emits the parts of sessions that have fallen apart, and that the watermark has passed.
func (w *window) closeParts(ctx context.Context, emit change.Emit) error {
	if w.closed == eventtime.Never || !w.node.HasSessions() {
		return nil
	}
	return w.close(ctx, eventtime.Never, w.closed, emit)
}

func (w *window) Kept() (queries []string) {
	for _, s := range w.slots {
		queries = append(queries, s.live(w.closed))
	}
	return queries
}

func (w *window) Rewrite(ctx context.Context) error {
	for _, s := range w.slots {
		if err := s.replace(ctx, s.live(w.closed)); err != nil {
			return err
		}
	}
	return nil
}
