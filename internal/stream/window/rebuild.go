package window

import (
	"context"
	"fmt"

	"serac/internal/base/eventtime"
)

// openTimes is the event times of the rows that the open windows hold.
func (q *Query) openTimes(ctx context.Context) (open []eventtime.Range, err error) {
	for _, s := range q.slots {
		if s.rows > 0 {
			from, err := s.conn.Int(ctx, "SELECT min(serac_micros(serac_time)) FROM "+s.table)
			if err != nil {
				return nil, err
			}
			open = append(open, eventtime.Range{From: from, To: eventtime.Forever})
		}
	}
	return eventtime.Merge(open, 0), nil
}

// Rebuild makes the open windows again from stored rows, of which some have been
// taken away. A session that has lost a row may fall apart; it emits the parts
// that the watermark has passed.
func (q *Query) Rebuild(ctx context.Context, past Past, emit Emit) error {
	defer q.dropScratch(ctx)
	open, err := q.openTimes(ctx)
	if err != nil || len(open) == 0 {
		return err
	}
	if err := past.Covers(ctx, open); err != nil {
		return err
	}
	if err := past.Show(ctx, open); err != nil {
		return err
	}
	for _, s := range q.slots {
		if err := s.rebuild(ctx, q.Closed); err != nil {
			return err
		}
	}
	if q.Closed == eventtime.Never {
		return nil
	}
	return q.settle(ctx, q.Closed, emit)
}

func (s *slot) rebuild(ctx context.Context, closed int64) error {
	if !s.session() {
		if err := s.conn.Exec(ctx, "CREATE OR REPLACE TABLE "+s.scratch()+" AS "+s.batchSQL()); err != nil {
			return err
		}
		return s.keepScratch(ctx, closed)
	}
	// Only what was part of an open session: the rest has been written.
	return s.rewrite(ctx, fmt.Sprintf(`SELECT r.* FROM (%s) r SEMI JOIN (SELECT DISTINCT serac_key, serac_first, serac_end FROM serac_sessions('%s', %d)) o
		ON o.serac_key IS NOT DISTINCT FROM r.serac_key AND serac_micros(r.serac_time) BETWEEN o.serac_first AND o.serac_end`, s.batchSQL(), s.table, s.window.Size))
}

// States gives a query of the columns that each slot keeps.
func (q *Query) States() (queries []string) {
	for _, s := range q.slots {
		queries = append(queries, "SELECT * FROM "+s.table)
	}
	return queries
}

// Remove takes out of the state the rows or partials that meet a condition on
// the columns of its States. As in Rebuild, that may close part of a session.
func (q *Query) Remove(ctx context.Context, condition string, emit Emit) error {
	for _, s := range q.slots {
		if err := s.rewrite(ctx, "SELECT * EXCLUDE (serac_segment) FROM "+s.table+" WHERE ("+condition+"\n) IS NOT TRUE"); err != nil {
			return err
		}
	}
	if q.Closed == eventtime.Never {
		return nil
	}
	return q.settle(ctx, q.Closed, emit)
}

// Resave makes the next Save write all of the state anew. Earlier files may hold
// rows of windows that have closed.
func (q *Query) Resave(ctx context.Context) error {
	for _, s := range q.slots {
		if err := s.rewrite(ctx, "SELECT * EXCLUDE (serac_segment) FROM "+s.table); err != nil {
			return err
		}
	}
	return nil
}
