package operator

import (
	"context"
	"fmt"
	"slices"

	"serac/internal/base/eventtime"
	"serac/internal/sql/macros"
)

// endsOf gives a range for each session. It begins at the session's earliest changed row, since one that this row joined had
// ended at or after it. If the rows are being removed, the session may fall apart anywhere, so the range is all of it.
func (c *sessions) endsOf(ctx context.Context, input string, removed bool, past Past) (Scope, error) {
	s := c.s
	if err := s.fill(ctx, c.work, "SELECT DISTINCT epoch_us(serac_time) AS micros, serac_key FROM ("+input+")"); err != nil {
		return Scope{}, err
	}
	times, err := s.ranges(ctx, "SELECT micros, micros + 1 FROM "+c.work)
	if err != nil || len(times) == 0 {
		return Scope{}, err
	}
	// ASOF sorts, where BETWEEN would compare each changed row with every session of its key.
	joined := fmt.Sprintf(`SELECT s.*, min(l.micros) AS earliest FROM %s l
		ASOF JOIN (SELECT DISTINCT serac_key, serac_first, serac_end FROM %s) s
		ON l.serac_key IS NOT DISTINCT FROM s.serac_key AND l.micros >= serac_first WHERE l.micros <= serac_end GROUP BY ALL`, c.work, s.loaded)
	if err := c.loadAround(ctx, times, joined, past); err != nil {
		return Scope{}, err
	}
	from := "earliest"
	if removed {
		from = "serac_first"
	}
	ends, err := s.ranges(ctx, "SELECT "+from+", serac_end + 1 FROM ("+joined+")")
	return Scope{Ends: ends, Windows: int64(len(ends))}, err
}

// endsOver cannot see the rows that are gone. A session that had one ended within a gap of it,
// or else where its rest now does, which starts within a gap of it.
func (c *sessions) endsOver(ctx context.Context, times []eventtime.Range, removed bool, past Past) (Scope, error) {
	s, near := c.s, make([]eventtime.Range, len(times))
	for i, r := range times {
		near[i] = r.Widen(0, c.gap())
	}
	near = eventtime.Coarsen(near, mostReadRanges)
	condition := "false"
	for _, r := range near {
		condition += fmt.Sprintf(" OR serac_first < %d AND serac_end >= %d", r.To, max(r.From, eventtime.Earliest))
	}
	touched := "SELECT DISTINCT serac_key, serac_first, serac_end FROM " + s.loaded + " WHERE " + condition
	if err := c.loadAround(ctx, near, touched, past); err != nil {
		return Scope{}, err
	}
	spans, err := s.ranges(ctx, "SELECT serac_first, serac_end + 1 FROM ("+touched+")")
	for i, span := range spans {
		if !removed {
			spans[i].From = max(span.From, near[slices.IndexFunc(near, span.Overlaps)].From)
		}
	}
	return Scope{Ends: append(near, spans...), Windows: int64(len(spans))}, err
}

func (c *sessions) load(ctx context.Context, ends []eventtime.Range, past Past) error {
	times := make([]eventtime.Range, len(ends))
	for i, r := range ends {
		times[i] = r.Widen(c.gap(), 0)
	}
	return c.loadAround(ctx, times, "SELECT * FROM "+c.s.loaded+" WHERE "+macros.Within("serac_end", "BIGINT", ends), past)
}

// loadAround loads and tags the sessions around some times. It reads further until those that
// the query wanted selects are whole: no row within a gap of either end is left unread.
func (c *sessions) loadAround(ctx context.Context, times []eventtime.Range, wanted string, past Past) error {
	s := c.s
	var read []eventtime.Range
	missing := slices.Clone(times)
	for margin := 2 * c.gap(); len(missing) > 0; margin = min(margin, -eventtime.Earliest) * 4 {
		for _, r := range missing {
			wider := r.Widen(0, margin)
			if r.From != eventtime.Never {
				wider.From = max(r.From-margin, 2*eventtime.Earliest)
			}
			read = append(read, wider)
		}
		read = eventtime.Coarsen(read, mostReadRanges)
		rows, err := s.stateWithin(ctx, read, past)
		if err != nil {
			return err
		}
		if err := s.fill(ctx, s.loaded, "FROM "+c.sorted(rows)); err != nil {
			return err
		}
		needed, err := s.ranges(ctx, fmt.Sprintf("SELECT DISTINCT serac_first - %d, serac_end + 1 FROM (%s)", c.gap(), wanted))
		if err != nil {
			return err
		}
		needed = eventtime.Merge(needed, 0)
		missing = slices.DeleteFunc(slices.Clone(needed), func(r eventtime.Range) bool { return eventtime.Covers(read, r) })
		if len(missing) == 0 {
			return s.covers(ctx, append(needed, times...), past)
		}
	}
	return nil
}

func (c *sessions) replayed(ends []eventtime.Range, closed int64) string {
	return bounded(c.ending(c.s.loaded, eventtime.Never, closed) + " AND " + macros.Within("serac_end", "BIGINT", ends))
}

func (c *sessions) keepLoaded(ctx context.Context, closed int64) error {
	return c.s.replace(ctx, c.stillOpen(c.s.loaded, closed))
}

// rebuild keeps only what was part of an open session: the rest has been written.
func (c *sessions) rebuild(ctx context.Context, closed int64) error {
	open := c.ending(c.sorted(c.s.store.All()), closed, eventtime.Forever)
	return c.s.replace(ctx, fmt.Sprintf(`SELECT r.* FROM %s r SEMI JOIN (SELECT DISTINCT serac_key, serac_first, serac_end FROM (%s)) o
		ON o.serac_key IS NOT DISTINCT FROM r.serac_key AND epoch_us(r.serac_time) BETWEEN o.serac_first AND o.serac_end`, c.s.loaded, open))
}
