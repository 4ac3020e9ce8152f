package window

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"serac/internal/base/eventtime"
	"serac/internal/sql/duck"
	"serac/internal/sql/macros"
	"serac/internal/sql/syntax"
)

// slot is the open state of one window function: a DuckDB table of rows, or of
// partials on the aggregating route. Beside the keys and states, each row has
// serac_time, serac_segment, and for a session serac_key and serac_last.
type slot struct {
	conn    *duck.Conn
	table   string
	window  eventtime.Window
	streams []string

	input      string // the on-time rows of the batch, with serac_time and serac_key
	inputNames []string
	timeType   string
	zone       *time.Location // nil when the event time is a wall-clock time

	keys        []key // on the general route, the columns kept
	aggregating bool
	alias       string // by which states and filters may name the input
	states      []state
	filters     []string

	rows    int64 // in the table
	settled int64 // in the table after it was last merged
	segment int64 // what new rows are marked with
	files   []Segment

	// For sessions: see tag.
	mostHashed int64
	tagged     string
	bounds     *duck.Relation
}

type key struct{ name, sql string }

// noKey is the column that a slot keeps when the query reads none.
const noKey = "serac_none"

// state is a column of partials.
type state struct {
	name    string
	written string // the query's aggregate; empty for one of our own
	sql     string // what a batch computes for it
}

// keepsRows is the layout of the general route.
const keepsRows = "rows"

// windows is the name under which the query reads the windows being closed.
func (s *slot) windows() string { return s.table + "_windows" }

func (s *slot) session() bool { return s.window.Kind == eventtime.Session }

func (s *slot) sameAs(other *slot) bool {
	return s.window == other.window && s.batchSQL() == other.batchSQL()
}

// layout describes what a stored row means. State is restored only into the same layout.
func (s *slot) layout() string {
	if !s.aggregating {
		return keepsRows
	}
	var parts []string
	for _, st := range s.states {
		if st.written != "" {
			parts = append(parts, st.written)
		}
	}
	parts = append(parts, s.filters...)
	for _, k := range s.keys {
		parts = append(parts, k.sql)
	}
	return syntax.Canonical("partials of " + strings.Join(parts, ", "))
}

func (s *slot) lengths() string {
	return syntax.WindowArguments(s.window)
}

// timeAt is the macro serac_as. A batch's statement uses no macro, since they are slow to bind.
func (s *slot) timeAt(micros string) string {
	if s.timeType == "TIMESTAMPTZ" {
		return "make_timestamptz(" + micros + ")"
	}
	return "make_timestamp(" + micros + ")"
}

// paneOf spells the number of a row's pane, and the start of the pane serac_p. Only a
// calendar needs a call into Go. The shift makes DuckDB's division round down before 1970 too.
func (s *slot) paneOf(g eventtime.Grid) (pane, start string) {
	if !g.Even() {
		grid := macros.GridArguments(g)
		return "serac_pane(epoch_us(serac_time), " + grid + ")", "serac_bound(serac_p, " + grid + ")"
	}
	shift := -g.Bound(g.Pane(eventtime.Earliest))
	return fmt.Sprintf("(epoch_us(serac_time) + %d) // %d", shift, g.Width), fmt.Sprintf("serac_p * %d - %d", g.Width, shift)
}

// columns spells the keys and then the states, each after a comma.
func (s *slot) columns(keySQL func(key) string, stateSQL func(state) string) string {
	var list strings.Builder
	for _, k := range s.keys {
		list.WriteString(", " + keySQL(k) + " AS " + duck.Ident(k.name))
	}
	for _, st := range s.states {
		list.WriteString(", " + stateSQL(st) + " AS " + st.name)
	}
	return list.String()
}

// groupBy names the first columns of a select list: some of ours, then the keys.
func (s *slot) groupBy(ours int) string {
	ordinals := make([]string, ours+len(s.keys))
	for i := range ordinals {
		ordinals[i] = strconv.Itoa(i + 1)
	}
	return " GROUP BY " + strings.Join(ordinals, ", ")
}

// batchSQL gives the state's rows for the current batch, without serac_segment.
func (s *slot) batchSQL() string {
	columns := s.columns(func(k key) string { return k.sql }, func(st state) string { return st.sql + " EXPORT_STATE" })
	alias := ""
	if s.alias != "" {
		alias = " AS " + duck.Ident(s.alias)
	}
	switch {
	case !s.aggregating && s.session():
		return "SELECT serac_time, epoch_us(serac_time) AS serac_last, serac_key" + columns + " FROM (" + s.input + ")"
	case !s.aggregating:
		return "SELECT serac_time" + columns + " FROM (" + s.input + ")"
	case s.session():
		return s.panePartials(columns, alias)
	}
	where := strings.Join(append([]string{"true"}, s.filters...), " AND ")
	pane, start := s.paneOf(s.window.Grid(s.zone))
	return fmt.Sprintf("SELECT %s AS serac_time, * EXCLUDE (serac_p) FROM (SELECT %s AS serac_p%s FROM (%s)%s WHERE %s%s)",
		s.timeAt(start), pane, columns, s.input, alias, where, s.groupBy(1))
}

func (s *slot) create(ctx context.Context) error {
	return s.conn.Exec(ctx, fmt.Sprintf("CREATE TABLE %s AS SELECT *, 0::BIGINT AS serac_segment FROM (%s) LIMIT 0", s.table, s.batchSQL()))
}

func (s *slot) add(ctx context.Context) error {
	added, err := s.conn.Repeat(ctx, fmt.Sprintf("INSERT INTO %s SELECT *, %d FROM (%s)", s.table, s.segment, s.batchSQL()))
	s.rows += added
	return err
}

// replace rewrites the table. DELETE would not give an in-memory table's space back.
func (s *slot) replace(ctx context.Context, sql string) (err error) {
	if err = s.conn.Exec(ctx, "CREATE OR REPLACE TABLE "+s.table+" AS "+sql); err == nil {
		s.rows, err = s.conn.Int(ctx, "SELECT count(*) FROM "+s.table)
	}
	return err
}

// merge leaves one partial for each pane or session and key.
func (s *slot) merge(ctx context.Context) error {
	columns := s.columns(func(k key) string { return duck.Ident(k.name) }, func(st state) string { return "combine_aggr(" + st.name + ")" })
	if s.session() {
		return s.mergeSessions(ctx, columns)
	}
	return s.rewrite(ctx, "SELECT serac_time"+columns+" FROM "+s.table+s.groupBy(1))
}

// rewrite replaces the state with rows that no saved file holds.
func (s *slot) rewrite(ctx context.Context, sql string) error {
	return s.replace(ctx, fmt.Sprintf("SELECT *, %d::BIGINT AS serac_segment FROM (%s)", s.segment, sql))
}

// windowsSQL gives the rows of the windows that close after the watermark lo and
// by hi, from a table with the state's columns. A session's has been tagged.
func (s *slot) windowsSQL(table string, lo, hi int64) string {
	if s.session() {
		return fmt.Sprintf("WITH serac_closed AS (SELECT * FROM %s WHERE serac_end < %d) SELECT * FROM serac_session_bounds('serac_closed')", table, hi)
	}
	bound := func(watermark int64) string {
		if watermark == eventtime.Never || watermark == eventtime.Forever {
			return "NULL"
		}
		return strconv.FormatInt(watermark, 10)
	}
	return fmt.Sprintf("SELECT * FROM serac_%s('%s', %s, lo := %s::BIGINT, hi := %s::BIGINT)", s.window.Kind, table, s.lengths(), bound(lo), bound(hi))
}

// closable tells whether moving the watermark from lo to hi may close a window that has rows.
func (s *slot) closable(ctx context.Context, lo, hi int64) (bool, error) {
	switch {
	case s.rows == 0:
		return false, nil
	case hi == eventtime.Forever:
		return true, nil
	case !s.session():
		return s.window.EndsBetween(lo, hi, s.zone), nil
	}
	last, err := s.conn.Int(ctx, "SELECT min(serac_last) FROM "+s.table)
	return last+s.window.Size < hi, err
}

// prepare returns the table that windowsSQL reads. evict or release must follow.
func (s *slot) prepare(ctx context.Context) (string, error) {
	if !s.session() {
		return s.table, nil
	}
	err := s.tag(ctx)
	return s.tagged, err
}

// evict drops what belongs only to windows that closed between two watermarks.
func (s *slot) evict(ctx context.Context, lo, hi int64) error {
	if s.session() {
		if err := s.replace(ctx, fmt.Sprintf("SELECT * EXCLUDE (serac_first, serac_end) FROM %s WHERE serac_end >= %d", s.tagged, hi)); err != nil {
			return err
		}
		return s.release(ctx)
	}
	from := s.window.OpenFrom(hi, s.zone)
	if from == s.window.OpenFrom(lo, s.zone) {
		return nil
	}
	return s.replace(ctx, fmt.Sprintf("SELECT * FROM %s WHERE epoch_us(serac_time) >= %d", s.table, from))
}
