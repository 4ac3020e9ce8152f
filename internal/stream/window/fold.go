package window

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/array"

	"serac/internal/base/eventtime"
	"serac/internal/sql/macros"
)

// Windows with the same end are computed together, and apart from all others. So
// a fold finds the ends that late rows touch, runs the query again for exactly
// those ends, and replaces the sink's rows that have them.

// Past points the views of a query's streams at stored rows.
type Past interface {
	// ShowLate shows the late rows that are to be folded in.
	ShowLate(ctx context.Context) error
	// Show shows every row that counts, within some ranges of event time.
	Show(ctx context.Context, ranges []eventtime.Range) error
	// Covers fails unless every row that was read within some ranges is still stored.
	Covers(ctx context.Context, ranges []eventtime.Range) error
}

// Correction says which of a sink's rows the emitted ones replace.
type Correction struct {
	Column int // of the query's output
	Ranges []eventtime.Range
	// Windows is how many the late rows belong to.
	Windows int64
}

const (
	mostReadRanges     = 32
	mostReplacedRanges = 5000
)

// Unfoldable says what keeps a sink's rows from being matched to their windows, or "".
func (q *Query) Unfoldable() string {
	switch session := slices.ContainsFunc(q.slots, (*slot).session); {
	case session && (q.Start < 0 || q.End < 0 || !q.outputsKeys):
		return "it does not output window_start, window_end and the session's PARTITION BY columns unchanged; add them to its SELECT"
	case q.Start < 0 && q.End < 0:
		return "it outputs neither window_start nor window_end unchanged; add one to its SELECT"
	}
	return ""
}

// Bound is the output column by which a fold finds a window's rows.
func (q *Query) Bound() int {
	if q.End >= 0 {
		return q.End
	}
	return q.Start
}

func (s *slot) scratch() string { return s.table + "_again" }

// Fold emits again the closed windows that late rows belong to, and rebuilds the
// open ones. After an error from Past or allow, the state is unchanged.
func (q *Query) Fold(ctx context.Context, past Past, allow func(Correction) error, emit Emit) (c Correction, err error) {
	defer q.dropScratch(ctx)
	var ends []eventtime.Range
	for _, s := range q.slots {
		touched, windows, err := s.lateEnds(ctx, past, "earliest")
		if err != nil {
			return c, err
		}
		ends, c.Windows = append(ends, touched...), max(c.Windows, windows)
	}
	if ends = eventtime.Coarsen(ends, mostReplacedRanges); len(ends) == 0 {
		return c, nil
	}
	stale := slices.DeleteFunc(slices.Clone(q.stale), func(span eventtime.Range) bool {
		touched := slices.ContainsFunc(ends, func(r eventtime.Range) bool { return r.From < span.To && span.From < r.To })
		if touched {
			ends = append(ends, span)
		}
		return touched
	})
	ends = eventtime.Merge(ends, 0)
	if c.Column, c.Ranges = q.Bound(), ends; q.End < 0 {
		c.Ranges, ends = q.byStart(ends)
	}
	if err := allow(c); err != nil {
		return c, err
	}
	wanted, open := ends, ends[len(ends)-1].To > q.Closed
	if open {
		wanted = eventtime.Merge(append(slices.Clone(ends), eventtime.Range{From: q.Closed, To: eventtime.Forever}), 0)
	}
	var entries []string
	for _, s := range q.slots {
		if err := s.load(ctx, past, wanted); err != nil {
			return c, err
		}
		entries = append(entries, fmt.Sprintf("%s AS (SELECT * FROM (%s) WHERE %s AND %s)",
			s.windows(), s.windowsSQL(s.scratch(), ends[0].From-1, q.Closed), macros.Within("window_end", s.timeType, ends), q.seenWhole()))
	}
	if q.Closed != eventtime.Never {
		if err := emit(ctx, q.over(entries)); err != nil {
			return c, err
		}
	}
	for _, s := range q.slots {
		if open {
			if err := s.keepScratch(ctx, q.Closed); err != nil {
				return c, err
			}
		}
	}
	q.stale = stale
	return c, nil
}

// NoteErased is told of rows that are about to leave the history, which past shows
// as its late ones. The sessions that were written with them no longer follow from
// the history, so a fold that touches the time of one replaces all of that time.
func (q *Query) NoteErased(ctx context.Context, past Past) error {
	defer q.dropScratch(ctx)
	for _, s := range q.slots {
		if s.session() {
			spans, _, err := s.lateEnds(ctx, past, "serac_first")
			if err != nil {
				return err
			}
			q.stale = eventtime.Coarsen(append(spans, q.stale...), mostReadRanges)
		}
	}
	return nil
}

func (q *Query) dropScratch(ctx context.Context) {
	for _, s := range q.slots { // they go with the database otherwise
		_ = s.conn.Exec(ctx, fmt.Sprintf("DROP TABLE IF EXISTS %s; DROP TABLE IF EXISTS %[1]s_late", s.scratch()))
	}
}

// byStart finds the starts of the windows with some ends, and all ends of those starts.
func (q *Query) byStart(ends []eventtime.Range) (starts, widened []eventtime.Range) {
	w, zone := q.startOf, q.slots[0].zone
	for _, r := range ends {
		start := eventtime.Range{From: w.OpenFrom(r.From-1, zone), To: w.OpenFrom(r.To-1, zone)}
		if w.Kind == eventtime.Cumulate {
			whole := eventtime.Window{Kind: eventtime.Tumble, Step: w.Size, Size: w.Size, Offset: w.Offset, Months: w.Months}.Grid(zone)
			start.To = whole.Bound(whole.Pane(r.To-2) + 1)
			r = eventtime.Range{From: start.From + 1, To: start.To + 1}
		}
		starts, widened = append(starts, start), append(widened, r)
	}
	return eventtime.Merge(starts, 0), eventtime.Merge(widened, 0)
}

// lateEnds finds the ends of the windows that the late rows make, change or merge away.
// Each session gives a range that begins at from: its earliest late row, or its serac_first.
func (s *slot) lateEnds(ctx context.Context, past Past, from string) (ends []eventtime.Range, windows int64, err error) {
	if err := past.ShowLate(ctx); err != nil {
		return nil, 0, err
	}
	late, time := s.scratch()+"_late", "serac_time"
	if !s.session() {
		time = fmt.Sprintf("serac_edge(serac_time, serac_at(serac_time, serac_micros(serac_time), %s), %[1]s)", s.lengths())
	}
	err = s.conn.Exec(ctx, fmt.Sprintf("CREATE OR REPLACE TABLE %s AS SELECT DISTINCT %s AS serac_time, serac_key, true AS late FROM (%s)", late, time, s.input))
	if err != nil {
		return nil, 0, err
	}
	if !s.session() {
		ends, err = s.ranges(ctx, "SELECT DISTINCT serac_micros(window_end) AS e, e + 1 FROM ("+s.windowsSQL(late, eventtime.Never, eventtime.Forever)+")")
		return eventtime.Merge(ends, s.window.Step), int64(len(ends)), err
	}
	times, err := s.ranges(ctx, "SELECT serac_micros(serac_time) AS t, t + 1 FROM "+late)
	if err != nil || len(times) == 0 {
		return nil, 0, err
	}
	// ASOF sorts, where BETWEEN would compare each late row with every session of its key.
	joined := fmt.Sprintf(`SELECT s.*, min(l.micros) AS earliest FROM (SELECT serac_key, serac_micros(serac_time) AS micros FROM %s) l
		ASOF JOIN (SELECT DISTINCT serac_key, serac_first, serac_end FROM %s) s
		ON l.serac_key IS NOT DISTINCT FROM s.serac_key AND l.micros >= serac_first WHERE l.micros <= serac_end GROUP BY ALL`, late, s.scratch())
	if err := s.loadSessions(ctx, past, times, joined); err != nil {
		return nil, 0, err
	}
	// A session that a late row joined had ended at or after that row.
	ends, err = s.ranges(ctx, "SELECT "+from+", serac_end + 1 FROM ("+joined+")")
	return ends, int64(len(ends)), err
}

// load fills the scratch table with all that the windows with some ends hold.
func (s *slot) load(ctx context.Context, past Past, ends []eventtime.Range) error {
	times := make([]eventtime.Range, len(ends))
	for i, r := range ends {
		switch times[i] = r; {
		case r.From == eventtime.Never:
		case s.session():
			times[i].From -= s.window.Size
		default:
			times[i].From = s.window.OpenFrom(r.From-1, s.zone)
		}
		if !s.session() && r.To != eventtime.Forever {
			times[i].To--
		}
	}
	if s.session() {
		return s.loadSessions(ctx, past, times, "SELECT * FROM "+s.scratch()+" WHERE "+macros.Within("serac_end", "BIGINT", ends))
	}
	if err := past.Covers(ctx, times); err != nil {
		return err
	}
	if err := past.Show(ctx, eventtime.Coarsen(times, mostReadRanges)); err != nil {
		return err
	}
	return s.conn.Exec(ctx, "CREATE OR REPLACE TABLE "+s.scratch()+" AS "+s.batchSQL())
}

// loadSessions fills the scratch table with sessions around some times. It reads
// further until those that the query wanted selects are whole: no row within a
// gap of either end is left unread.
func (s *slot) loadSessions(ctx context.Context, past Past, times []eventtime.Range, wanted string) error {
	var read []eventtime.Range
	missing := slices.Clone(times)
	for margin := 2 * s.window.Size; len(missing) > 0; margin = min(margin, -eventtime.Earliest) * 4 {
		for _, r := range missing {
			if r.From != eventtime.Never {
				r.From = max(r.From-margin, 2*eventtime.Earliest)
			}
			if r.To != eventtime.Forever {
				r.To += margin
			}
			read = append(read, r)
		}
		read = eventtime.Coarsen(read, mostReadRanges)
		if err := past.Show(ctx, read); err != nil {
			return err
		}
		err := s.conn.Exec(ctx, fmt.Sprintf("CREATE OR REPLACE TABLE %s AS WITH serac_read AS (%s) SELECT * FROM serac_sessions('serac_read', %d)", s.scratch(), s.batchSQL(), s.window.Size))
		if err != nil {
			return err
		}
		needed, err := s.ranges(ctx, fmt.Sprintf("SELECT DISTINCT serac_first - %d, serac_end + 1 FROM (%s)", s.window.Size, wanted))
		if err != nil {
			return err
		}
		needed = eventtime.Merge(needed, 0)
		if missing = slices.DeleteFunc(slices.Clone(needed), func(r eventtime.Range) bool { return eventtime.Covers(read, r) }); len(missing) == 0 {
			return past.Covers(ctx, append(needed, times...))
		}
	}
	return nil
}

// keepScratch makes the open windows in the scratch table the slot's state.
func (s *slot) keepScratch(ctx context.Context, closed int64) error {
	sql := fmt.Sprintf("SELECT * FROM %s WHERE %s", s.scratch(), macros.Within("serac_time", s.timeType, []eventtime.Range{{From: s.window.OpenFrom(closed, s.zone), To: eventtime.Forever}}))
	if s.session() {
		sql = fmt.Sprintf("SELECT * EXCLUDE (serac_first, serac_end) FROM %s WHERE serac_end >= %d", s.scratch(), max(closed, eventtime.Earliest))
	}
	return s.rewrite(ctx, sql)
}

// ranges runs a query of two BIGINT columns.
func (s *slot) ranges(ctx context.Context, sql string) (ranges []eventtime.Range, err error) {
	rows, err := s.conn.Query(ctx, sql)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		to := rows.RecordBatch().Column(1).(*array.Int64).Int64Values()
		for i, from := range rows.RecordBatch().Column(0).(*array.Int64).Int64Values() {
			ranges = append(ranges, eventtime.Range{From: from, To: to[i]})
		}
	}
	return ranges, rows.Err()
}
