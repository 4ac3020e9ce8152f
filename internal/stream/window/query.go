// Package window runs queries on streams. It decides whether a query can be
// answered window by window, plans it, and holds its open windows in DuckDB.
// It knows nothing of sources, Iceberg or commits.
package window

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"serac/internal/base/eventtime"
	"serac/internal/sql/duck"
)

// Query is a planned query on streams, with its open windows.
type Query struct {
	Columns []duck.Column
	// Streams are the keys of Compiler.Tables that it reads as sources.
	Streams []string
	// Start and End are the output columns that hold the window's bounds unchanged, or -1.
	Start, End int
	// Measures are the output columns that are counts, sums or the like.
	Measures []int
	// OnlyPicks says that it gives some columns of every row of one stream, unchanged.
	OnlyPicks bool
	// Warnings name the clauses that have no effect.
	Warnings []string
	// Closed is the watermark through which windows have been written.
	Closed int64
	// After is the greatest event time that was read before the query existed, or
	// Never. Windows that may have held such a row are not written.
	After int64

	conn           *duck.Conn
	sql            string
	stale          []eventtime.Range // see NoteErased
	slots          []*slot
	startOf, endOf eventtime.Window
	outputsKeys    bool // of its sessions
	// otherPlans are those under which an earlier release may have stored its state.
	otherPlans []func(context.Context) (*Query, error)
}

// Emit receives a SELECT that gives result rows. It is valid only during the call.
type Emit func(ctx context.Context, sql string) error

// Windowed tells a query with windows from one that maps each row at once.
func (q *Query) Windowed() bool { return len(q.slots) > 0 }

// Feed takes in the batch that one stream's views now show; those of the other
// streams must be empty. A query with no window emits its rows.
func (q *Query) Feed(ctx context.Context, stream string, emit Emit) error {
	if !q.Windowed() && slices.Contains(q.Streams, stream) {
		return emit(ctx, q.sql)
	}
	for _, s := range q.slots {
		if slices.Contains(s.streams, stream) {
			if err := s.add(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// Rows is how many rows or partials the open windows hold.
func (q *Query) Rows() (n int64) {
	for _, s := range q.slots {
		n += s.rows
	}
	return n
}

// Grown tells whether a slot has gained at least so many rows, and doubled,
// since it was last trimmed. Trimming only then costs a constant for each row.
func (q *Query) Grown(rows int64) bool {
	return slices.ContainsFunc(q.slots, func(s *slot) bool { return s.rows-s.settled >= max(rows, s.settled) })
}

// Swollen tells whether a slot's partials should be merged before they are saved. The state of a
// window that stays open for long then follows its keys, and not its batches. A lower factor would
// cost short windows merges that gain little.
func (q *Query) Swollen() bool {
	return slices.ContainsFunc(q.slots, func(s *slot) bool { return s.aggregating && s.rows >= 8*s.settled+56 })
}

// Trim merges partials. Call Advance first, which drops those of closed windows.
func (q *Query) Trim(ctx context.Context) error {
	for _, s := range q.slots {
		if s.aggregating && s.rows > s.settled {
			if err := s.merge(ctx); err != nil {
				return err
			}
		}
		s.settled = s.rows
	}
	return nil
}

// Advance emits, once, the windows that a watermark closes, and drops their state.
func (q *Query) Advance(ctx context.Context, watermark int64, emit Emit) error {
	if watermark <= q.Closed {
		return nil
	}
	return q.settle(ctx, watermark, emit)
}

func (q *Query) settle(ctx context.Context, watermark int64, emit Emit) error {
	closed, err := q.close(ctx, watermark, emit)
	if err != nil {
		return err
	}
	for _, s := range q.slots {
		if closed {
			if err := s.evict(ctx, q.Closed, watermark); err != nil {
				return err
			}
			s.settled = min(s.settled, s.rows)
		}
	}
	q.Closed = watermark
	return nil
}

// Provisional emits the windows that are still open, and keeps them.
func (q *Query) Provisional(ctx context.Context, emit Emit) error {
	_, err := q.close(ctx, eventtime.Forever, emit)
	for _, s := range q.slots {
		err = errors.Join(err, s.release(ctx))
	}
	return err
}

// close reports whether there was anything to emit, and so the slots are prepared.
func (q *Query) close(ctx context.Context, watermark int64, emit Emit) (bool, error) {
	due := false
	for _, s := range q.slots {
		closable, err := s.closable(ctx, q.Closed, watermark)
		if err != nil {
			return false, err
		}
		due = due || closable
	}
	if !due {
		return false, nil
	}
	var entries []string
	for _, s := range q.slots {
		table, err := s.prepare(ctx)
		if err != nil {
			return false, err
		}
		entries = append(entries, fmt.Sprintf("%s AS (SELECT * FROM (%s) WHERE %s)", s.windows(), s.windowsSQL(table, q.Closed, watermark), q.seenWhole()))
	}
	return true, emit(ctx, q.over(entries))
}

func (q *Query) over(entries []string) string {
	return "WITH " + strings.Join(entries, ", ") + " SELECT * FROM (" + q.sql + ")"
}

// seenWhole is the condition on windows that no row before the query's time can be in.
func (q *Query) seenWhole() string {
	if q.After == eventtime.Never {
		return "true"
	}
	window, longest, alike := q.slots[0].window, int64(0), true
	for _, s := range q.slots {
		longest, alike = max(longest, s.window.Size), alike && s.window == window
	}
	switch {
	case slices.ContainsFunc(q.slots, (*slot).session):
		return fmt.Sprintf("serac_micros(window_start) > %d", q.After+longest)
	case alike:
		return fmt.Sprintf("serac_micros(window_start) > %d", q.After)
	}
	// Both sides of a join must start with the same end. A day can last 25 hours.
	return fmt.Sprintf("serac_micros(window_end) > %d", q.After+longest+min(longest/24, time.Hour.Microseconds()))
}

// binds checks that the plan is valid SQL and gives the columns of the user's query.
func (q *Query) binds(ctx context.Context) error {
	var entries []string
	for _, s := range q.slots {
		state := s.batchSQL()
		if s.session() {
			state = "SELECT *, 0 AS serac_first, 0 AS serac_end FROM (" + state + ")"
		}
		entries = append(entries, s.table+" AS ("+state+")", s.windows()+" AS ("+s.windowsSQL(s.table, 0, 1)+")")
	}
	columns, err := q.conn.Describe(ctx, q.over(entries))
	if err == nil && !slices.EqualFunc(columns, q.Columns, func(a, b duck.Column) bool { return a.Type.SQL() == b.Type.SQL() }) {
		err = errors.New("its columns would change type")
	}
	return err
}

// OpenRows tells which of the query's result rows belong to windows that were
// open at a watermark: those whose output column is at least a time. The column
// is -1 if the query outputs no bound that tells.
func (q *Query) OpenRows(watermark int64) (column int, from int64) {
	switch {
	case q.End >= 0 && q.endOf.Kind == eventtime.Session:
		return q.End, watermark
	case q.End >= 0:
		return q.End, watermark + 1
	case q.Start >= 0 && q.startOf.FixedSize():
		return q.Start, q.startOf.OpenFrom(watermark, q.slots[0].zone)
	}
	return -1, 0
}

// Step is one window function of the plan.
type Step struct {
	Window      eventtime.Window
	Aggregating bool
	// Keys are the columns that partials are kept by, or that rows are kept with.
	Keys []string
}

// Steps describes the plan.
func (q *Query) Steps() []Step {
	steps := make([]Step, len(q.slots))
	for i, s := range q.slots {
		steps[i] = Step{Window: s.window, Aggregating: s.aggregating}
		for _, k := range s.keys {
			if k.name != noKey {
				steps[i].Keys = append(steps[i].Keys, k.name)
			}
		}
	}
	return steps
}
