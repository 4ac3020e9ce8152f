package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"serac/internal/base/eventtime"
	"serac/internal/sql/macros"
	"serac/internal/stream/change"
	"serac/internal/stream/plan"
	"serac/internal/stream/state"
)

// timed runs a query each of whose rows is final once the watermark has passed some time. It holds its
// inputs' rows, and gives the query those that fall due, with the earlier ones that they may need.
type timed struct{ *sided }

func newTimed(ctx context.Context, b base) (Operator, error) {
	o, err := newSided(ctx, b)
	return timed{o}, err
}

func (o timed) Push(ctx context.Context, input *plan.Node, batch change.Batch, emit change.Emit) error {
	switch {
	case batch.Weighted:
		return errors.New("a stage that waits for the watermark cannot take rows back")
	case batch.Late && o.node.OnlySorts:
		return emit(ctx, batch)
	case batch.Late && !o.node.ByClock:
		return nil
	}
	return o.push(ctx, input, batch)
}

// hold moves the waiting rows into the stores.
func (o timed) hold(ctx context.Context) error {
	for _, s := range o.sides {
		if s.waitingRows == 0 {
			continue
		}
		if err := s.store.Append(ctx, s.asStored(s.numbered(o.saved.Numbered), 0), false); err != nil {
			return err
		}
		o.saved.Numbered, s.waitingRows = o.saved.Numbered+s.waitingRows, 0
		o.work.empty(s.waiting)
	}
	return o.Release(ctx)
}

func (o timed) Advance(ctx context.Context, watermark int64, emit change.Emit) error {
	if err := o.hold(ctx); err != nil || watermark <= o.saved.Closed {
		return err
	}
	lo := o.saved.Closed
	if due, err := o.due(ctx, lo, watermark); err != nil {
		return err
	} else if due {
		if err := emit(ctx, change.Batch{Rows: o.between(lo, watermark, nil)}); err != nil {
			return err
		}
	}
	o.saved.Closed = watermark
	for _, s := range o.sides {
		if s.Keep == eventtime.Forever {
			continue
		}
		if err := s.store.DropBefore(ctx, watermark-s.Keep); err != nil {
			return err
		}
	}
	return errors.Join(o.expire(ctx), o.Release(ctx))
}

// due tells whether any row falls due between two watermarks.
func (o timed) due(ctx context.Context, lo, hi int64) (bool, error) {
	for _, part := range o.node.Parts {
		if part.Span != plan.Due {
			continue
		}
		rows := o.sides[part.Side].store.Within(part.Times(lo, hi))
		if n, err := o.Conn.Int(ctx, "SELECT count(*) FROM (FROM ("+rows+") LIMIT 1)"); err != nil || n > 0 {
			return true, err
		}
	}
	return false, nil
}

// between selects the rows that become final between two watermarks. more has, for some sides, a table of rows beside the store's.
func (o timed) between(lo, hi int64, more map[*side]string) string {
	parts := make([]string, len(o.node.Parts))
	for i, part := range o.node.Parts {
		s, times := o.sides[part.Side], part.Times(lo, hi)
		rows := s.store.Within(times)
		if table := more[s]; table != "" {
			timeType := s.store.Columns()[len(s.columns)].Type.Name
			rows += " UNION ALL FROM " + table + " WHERE " + macros.Within(state.Time, timeType, []eventtime.Range{times})
		}
		parts[i] = s.own(rows)
	}
	sql := o.over(parts)
	if !o.node.Gated {
		return sql
	}
	ready := macros.Within(plan.Ready, "BIGINT", []eventtime.Range{{From: lo, To: hi}})
	return fmt.Sprintf("SELECT * EXCLUDE (%s) FROM (%s) WHERE %s", plan.Ready, sql, ready)
}

func (o timed) Provisional(ctx context.Context, more plan.Rows) (string, error) {
	if o.Rows() == 0 && len(more) == 0 {
		return "", nil
	}
	tables := map[*side]string{}
	for _, s := range o.sides {
		rows := more[s.Input]
		if rows == "" {
			continue
		}
		if s.Numbered {
			rows = fmt.Sprintf("SELECT *, %d + row_number() OVER () AS %s FROM (%s)", o.saved.Numbered, plan.Number, rows)
		}
		var err error
		if tables[s], _, err = o.work.fill(ctx, s.asStored(rows, 0)); err != nil {
			return "", err
		}
	}
	return o.between(o.saved.Closed, eventtime.Forever, tables), nil
}

func (o timed) Grown(least int64, saving bool) bool {
	return slices.ContainsFunc(o.sides, func(s *side) bool {
		if saving {
			return s.Reduce != "" && s.store.Rows() >= 2*s.settled+least
		}
		return s.store.Rows()+s.waitingRows-s.settled >= max(least, s.settled)
	})
}

// Trim reduces the rows that the watermark has passed. Advance comes first.
func (o timed) Trim(ctx context.Context) error {
	for _, s := range o.sides {
		if closed := o.saved.Closed; s.Reduce != "" && closed != eventtime.Never {
			passed := s.own(s.store.Within(eventtime.Range{From: eventtime.Never, To: closed}))
			reduced := fmt.Sprintf("WITH %s AS (SELECT (%d)::BIGINT AS serac_watermark) SELECT * FROM (%s)", plan.Passed, closed, s.merged(passed))
			rest := s.store.Within(eventtime.Range{From: closed, To: eventtime.Forever})
			if err := s.store.Replace(ctx, "FROM ("+rest+") UNION ALL BY NAME "+s.asStored(reduced, 0)); err != nil {
				return err
			}
		}
		s.settled = s.store.Rows()
	}
	return nil
}

func (o timed) Remove(ctx context.Context, condition string, _ change.Emit) error {
	if err := o.hold(ctx); err != nil {
		return err
	}
	return remove(ctx, o.sides, condition)
}
