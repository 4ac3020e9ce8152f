package operator

import (
	"context"
	"slices"
	"strings"

	"serac/internal/base/eventtime"
	"serac/internal/sql/duck"
	"serac/internal/sql/sqltree"
	"serac/internal/stream/plan"
	"serac/internal/stream/state"
)

// slot is the open state of one window function. Beside its keys and partials, each row
// has serac_time, and for a session serac_key and serac_last.
type slot struct {
	base
	*plan.Slot
	cutter
	store *state.Store
	batch string // gives the state's rows from those of the Inputs

	settled int64 // how many rows it had after it was last merged
	dead    int64 // how many of the store's rows are of sessions that have closed

	// loaded names the table of state rows that come from elsewhere than the store.
	loaded  string
	scratch []string // the tables that release drops
	bounds  *duck.Relation
}

// cutter is how a slot's rows fall into windows. lo and hi are watermarks: it means the windows that close after one and by the other.
type cutter interface {
	// stateFrom spells the state's rows from a SELECT like the slot's Input.
	stateFrom(input string) string
	// due tells whether some of those windows may have rows.
	due(ctx context.Context, lo, hi int64) (bool, error)
	// closing selects their rows, from the store and more. Unless hi is Forever, due comes before it and evict after.
	closing(ctx context.Context, lo, hi int64, more string) (string, error)
	evict(ctx context.Context, lo, hi int64) error
	// live selects the store's rows that are of open windows.
	live(closed int64) string
	// merge leaves one partial for each pane or session and key.
	merge(ctx context.Context, closed int64) error

	// endsOf finds the windows that some rows of the Input make, change or merge away, and endsOver those that any row of some times may.
	endsOf(ctx context.Context, input string, removed bool, past Past) (Scope, error)
	endsOver(ctx context.Context, times []eventtime.Range, removed bool, past Past) (Scope, error)
	// load fills the table loaded with all that the windows with some ends hold. replayed selects from it.
	load(ctx context.Context, ends []eventtime.Range, past Past) error
	replayed(ends []eventtime.Range, closed int64) string
	// keepLoaded makes the open windows that load read the state. rebuild does so for plain state rows in that table.
	keepLoaded(ctx context.Context, closed int64) error
	rebuild(ctx context.Context, closed int64) error
}

func newSlot(ctx context.Context, b base, planned *plan.Slot) (s *slot, err error) {
	s = &slot{base: b, Slot: planned, loaded: state.NewTable()}
	switch {
	case s.Holds:
		s.cutter = &panes{s, held{s.Clock.Shift, s.TimeType}}
	case s.Sessions():
		collated := strings.Contains(strings.ToUpper(b.bind(s.Input, nil)), "COLLATE") // no type that DuckDB shows us has it
		s.cutter = &sessions{s: s, work: state.NewTable(), collated: collated}
	default:
		s.cutter = &panes{s, grid{s.Window, b.node.Zone, s.TimeType}}
	}
	if s.batch, err = sqltree.PlannableSQL(ctx, b.Conn, s.stateFrom(s.Input)); err != nil {
		return nil, err
	}
	if s.store, err = state.New(ctx, b.Conn, s.stateOf(nil)); err != nil {
		return nil, err
	}
	s.store.Partials, s.store.Unordered = map[string]string{}, s.Aggregating
	for _, partial := range s.Partials {
		s.store.Partials[partial.Name] = partial.Function
	}
	return s, nil
}

func (s *slot) stateOf(inputs plan.Rows) string { return s.bind(s.batch, inputs) }

func (s *slot) rows() int64 { return s.store.Rows() - s.dead }

// replace makes the rows of a query, which are all of open windows, the state.
func (s *slot) replace(ctx context.Context, sql string) error {
	s.dead = 0
	return s.store.Replace(ctx, sql)
}

// fill makes a table that lasts until release.
func (s *slot) fill(ctx context.Context, table, sql string) error {
	s.dropLater(table)
	return s.Conn.Exec(ctx, "CREATE OR REPLACE TABLE "+table+" AS "+sql)
}

func (s *slot) dropLater(table string) {
	if !slices.Contains(s.scratch, table) {
		s.scratch = append(s.scratch, table)
	}
}

func (s *slot) release(ctx context.Context) error {
	s.setBounds(nil)
	drops := ""
	for _, table := range s.scratch {
		drops += "DROP TABLE IF EXISTS " + table + "; "
	}
	if drops == "" {
		return nil
	}
	s.scratch = nil
	return s.Conn.Exec(ctx, drops)
}

func (s *slot) setBounds(bounds *duck.Relation) {
	if s.bounds != nil {
		s.bounds.Close()
	}
	s.bounds = bounds
}

// timeAt is the macro serac_as. A batch's statement uses no macro, since they are slow to bind.
func (s *slot) timeAt(micros string) string { return "make_" + s.TimeType + "(" + micros + ")" }

// merged spells the keys, and the merge of each partial.
func (s *slot) merged() string {
	key := func(k plan.Key) string { return duck.Ident(k.Name) }
	return s.Columns(key, func(p plan.Partial) string { return "combine_aggr(" + p.Name + ")" })
}

// changedTimes is where the slot's times may differ, if its inputs are windows.
func (s *slot) changedTimes(changed map[*plan.Node]Scope) (times []eventtime.Range) {
	for _, input := range s.Inputs {
		if s.Clock != nil {
			times = append(times, s.Clock.Values(changed[input].Ends, input.Zone)...)
		}
	}
	return eventtime.Merge(times, 0)
}

// partOf is the part of an input that has some of the slot's times.
func (s *slot) partOf(input *plan.Node, times []eventtime.Range) []eventtime.Range {
	if s.Clock == nil {
		return times
	}
	return s.Clock.Ends(times, input.Zone)
}

func (s *slot) covers(ctx context.Context, times []eventtime.Range, past Past) error {
	for _, input := range s.Inputs {
		if err := past.Covers(ctx, input, s.partOf(input, times)); err != nil {
			return err
		}
	}
	return nil
}

// stateWithin selects the state's rows for some times of the past, and perhaps more.
func (s *slot) stateWithin(ctx context.Context, times []eventtime.Range, past Past) (_ string, err error) {
	rows := plan.Rows{}
	for _, input := range s.Inputs {
		if rows[input], err = past.Rows(ctx, input, s.partOf(input, times)); err != nil {
			return "", err
		}
	}
	return s.stateOf(rows), nil
}

// ranges runs a query of two BIGINT columns.
func (s *slot) ranges(ctx context.Context, sql string) (ranges []eventtime.Range, err error) {
	columns, err := state.Integers(ctx, s.Conn, sql)
	if err != nil {
		return nil, err
	}
	for i, from := range columns[0] {
		ranges = append(ranges, eventtime.Range{From: from, To: columns[1][i]})
	}
	return ranges, nil
}
