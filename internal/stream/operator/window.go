package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"serac/internal/base/eventtime"
	"serac/internal/stream/change"
	"serac/internal/stream/plan"
)

// window runs a query whose steps all keep windows with different ends apart. So it can run
// for any ends alone: those that the watermark has passed, the open ones, or those of late rows.
type window struct {
	base
	slots  []*slot
	closed int64
	// after is the greatest time that its inputs gave before it existed, or Never. Windows that may have held such a row are not written.
	after int64
	stale []eventtime.Range // see Distrust
}

func newWindow(ctx context.Context, b base) (Operator, error) {
	w := &window{base: b, closed: eventtime.Never, after: eventtime.Never}
	for _, planned := range b.node.Slots {
		s, err := newSlot(ctx, b, planned)
		if err != nil {
			return nil, err
		}
		w.slots = append(w.slots, s)
	}
	return w, nil
}

func (w *window) Push(ctx context.Context, input *plan.Node, batch change.Batch, _ change.Emit) error {
	if batch.Weighted {
		return errors.New("a window that waits for the watermark cannot take rows back")
	}
	for _, s := range w.slots {
		if batch.Late && !w.node.ByClock || !slices.Contains(s.Inputs, input) {
			continue
		}
		if err := s.store.Append(ctx, s.stateOf(plan.Rows{input: batch.Rows}), batch.Recurs); err != nil {
			return err
		}
	}
	return nil
}

func (w *window) Closed() int64 { return w.closed }

func (w *window) After() int64 { return w.after }

func (w *window) Miss(after int64) { w.after = max(w.after, after) }

func (w *window) Advance(ctx context.Context, watermark int64, emit change.Emit) error {
	if watermark <= w.closed {
		return nil
	}
	return w.close(ctx, w.closed, watermark, emit)
}

// close emits the windows that close after one watermark and by another, and drops their state.
func (w *window) close(ctx context.Context, lo, hi int64, emit change.Emit) error {
	due := false
	for _, s := range w.slots {
		closes, err := s.due(ctx, lo, hi)
		if err != nil {
			return err
		}
		due = due || closes
	}
	if !due {
		w.closed = hi
		return nil
	}
	sql, err := w.over(ctx, true, func(s *slot) (string, error) { return s.closing(ctx, lo, hi, "") })
	if err != nil {
		return err
	}
	if err := emit(ctx, change.Batch{Rows: sql}); err != nil {
		return err
	}
	for _, s := range w.slots {
		if err := s.evict(ctx, lo, hi); err != nil {
			return err
		}
		s.settled = min(s.settled, s.rows())
	}
	w.closed = hi
	return w.Release(ctx)
}

// over is the node's query over some windows of each slot. final says that its rows are to be written for good.
func (w *window) over(ctx context.Context, final bool, windows func(*slot) (string, error)) (_ string, err error) {
	rows := make([]string, len(w.slots))
	for i, s := range w.slots {
		if rows[i], err = windows(s); err != nil {
			return "", err
		}
	}
	return w.screened(ctx, rows, final)
}

func (w *window) closing(windows []string) string {
	entries := make([]string, len(w.slots))
	for i, s := range w.slots {
		columns := "*"
		if s.Holds {
			columns += " EXCLUDE (serac_time)"
		}
		entries[i] = fmt.Sprintf("%s AS (SELECT %s FROM (%s) WHERE %s)", plan.SlotName(i), columns, windows[i], w.seenWhole(s))
	}
	return w.bind("WITH "+strings.Join(entries, ", ")+" SELECT * FROM ("+w.node.Closing+")", nil)
}

// seenWhole is the condition on a slot's windows that no row from before the node's time can be in.
func (w *window) seenWhole(s *slot) string {
	unlike := func(other *slot) bool { return other.Holds || other.Window != s.Window }
	switch {
	case w.after == eventtime.Never:
		return "true"
	case s.Holds:
		return fmt.Sprintf("epoch_us(serac_time) >= %d", w.after+max(w.node.Longest(), 1))
	case w.node.HasSessions():
		return fmt.Sprintf("epoch_us(window_start) > %d", w.after+w.node.Longest())
	case !slices.ContainsFunc(w.slots, unlike):
		return fmt.Sprintf("epoch_us(window_start) > %d", w.after)
	}
	return fmt.Sprintf("epoch_us(window_end) > %d", w.after+w.node.Longest()) // both sides of a join must start with the same end
}

func (w *window) Provisional(ctx context.Context, more plan.Rows) (string, error) {
	if w.Rows() == 0 && len(more) == 0 {
		return "", nil
	}
	return w.over(ctx, false, func(s *slot) (string, error) {
		if !slices.ContainsFunc(s.Inputs, func(input *plan.Node) bool { return more[input] != "" }) {
			return s.closing(ctx, w.closed, eventtime.Forever, "")
		}
		if err := s.fill(ctx, s.loaded, s.stateOf(more)); err != nil {
			return "", err
		}
		return s.closing(ctx, w.closed, eventtime.Forever, " UNION ALL FROM "+s.loaded)
	})
}

func (w *window) Release(ctx context.Context) (err error) {
	for _, s := range w.slots {
		err = errors.Join(err, s.release(ctx))
	}
	return err
}

func (w *window) Close(ctx context.Context) (err error) {
	for _, s := range w.slots {
		err = errors.Join(err, s.release(ctx), s.store.Close(ctx))
	}
	return err
}

func (w *window) Rows() (n int64) {
	for _, s := range w.slots {
		n += s.rows()
	}
	return n
}

// Grown, before a save, waits until partials have grown eightfold. The state of a window that stays open for long
// then follows its keys, and not its batches. A lower factor would cost short windows merges that gain little.
func (w *window) Grown(least int64, saving bool) bool {
	return slices.ContainsFunc(w.slots, func(s *slot) bool {
		if saving {
			return s.Aggregating && s.rows() >= 8*s.settled+least
		}
		return s.rows()-s.settled >= max(least, s.settled)
	})
}

// Trim merges partials. Advance should come first, which drops those of closed windows.
func (w *window) Trim(ctx context.Context) error {
	for _, s := range w.slots {
		if s.Aggregating && s.rows() > s.settled {
			if err := s.merge(ctx, w.closed); err != nil {
				return err
			}
		}
		s.settled = s.rows()
	}
	return w.Release(ctx)
}
