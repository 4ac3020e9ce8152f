package flink

import (
	"fmt"
	"maps"
	"slices"

	"serac/internal/base/eventtime"
	"serac/internal/sql/sqltree"
)

// Flink knows a query for a windowed or timed one only while its event time, and then its
// window's bounds, pass through every step untouched. So each relation carries them
// under names of ours, whatever the user selects, and the user's are computed from them.
const (
	timeColumn  = "serac_time"
	startColumn = "window_start"
	endColumn   = "window_end"
	// lastColumn is a window's last millisecond, which is its event time to Flink.
	lastColumn = "window_time"
	// rowsColumn is a count by which a condition is kept above its grouping. Below, it would cost Flink its panes.
	rowsColumn = "serac_rows"
)

// relation is a translated item of a FROM clause.
type relation struct {
	sql     string
	columns []column
	// clocks are its columns that Flink knows for event times, and places those that tell a row's place in its source.
	clocks, places []string
	// window has no Kind before there is one.
	window eventtime.Window
	// bounds name those of a window, once the relation is apart.
	bounds []string
	// sessionKeys are a session's PARTITION BY. grouped and ranked tell what has been done to the window's rows.
	sessionKeys     []string
	grouped, ranked bool
	// combined says that some step looks at several rows, and retracts that Flink also takes rows back.
	combined, retracts bool
	// sifted is a condition that keeps only some of a session's rows.
	sifted sqltree.Node
	// unlimited is the row_number() of the rows, until a condition has bounded it.
	unlimited sqltree.Node
}

// carried lists the columns that pass through each step, whatever it selects.
func (r relation) carried() []string {
	if r.window.Kind != "" {
		return append([]string{startColumn, endColumn}, r.clocks...)
	}
	return slices.Concat(r.clocks, r.places)
}

// untimed is the same relation with neither windows nor event times, but only values.
func (r relation) untimed() relation {
	return relation{sql: r.sql, columns: untimed(r.columns), combined: r.combined, retracts: r.retracts, unlimited: r.unlimited}
}

func untimed(columns []column) []column {
	columns = slices.Clone(columns)
	for i := range columns {
		columns[i].bound, columns[i].clock = "", ""
	}
	return columns
}

// typeless tells a bare NULL, which gets its type from where it goes, and until then is in no SELECT.
func (v value) typeless() bool { return v.null && spell(v.typ, false) == "" }

// names lists all that a SELECT of the relation must pass on. Its columns are names.
func (r relation) names() []string {
	names := r.carried()
	for _, c := range r.columns {
		if !c.typeless() {
			names = append(names, c.sql)
		}
	}
	return names
}

// newName is a column's name that nothing else in the script has.
func (t *translator) newName(hint string) string {
	t.names++
	return ident(fmt.Sprint(safeName(hint), " ", t.names))
}

// newView declares a query as a view, and returns its name.
func (t *translator) newView(hint, query string) string {
	t.views++
	name := ident(fmt.Sprint(hint, " ", t.views))
	t.view(name, query)
	return name
}

// apart selects a relation's rows that meet a condition, under names that no other has. renamed has the new names of its window's bounds.
func (t *translator) apart(r relation, where string) (result relation, renamed map[string]string) {
	t.checkLimited(r)
	result = relation{columns: slices.Clone(r.columns), combined: r.combined, retracts: r.retracts}
	renamed = map[string]string{}
	var items []string
	for _, name := range r.carried() {
		renamed[name] = t.newName("carried")
		items = append(items, named(name, renamed[name]))
		if slices.Contains(r.clocks, name) {
			result.clocks = append(result.clocks, renamed[name])
		} else if slices.Contains(r.places, name) {
			result.places = append(result.places, renamed[name])
		}
	}
	for i, c := range r.columns {
		if !c.typeless() {
			result.columns[i].value = value{sql: t.newName(c.name), typ: c.typ, clock: renamed[c.clock], ahead: c.ahead}
			items = append(items, named(t.usable(c.value).sql, result.columns[i].sql))
		}
	}
	result.sql = bracket(selectFrom(items, r.sql, where))
	return result, renamed
}

// extend adds columns to a relation whose own are names, and returns the new names.
func (t *translator) extend(r *relation, hint string, sql ...string) (names []string) {
	items := []string{"*"}
	for _, item := range sql {
		names = append(names, t.newName(hint))
		items = append(items, named(item, names[len(names)-1]))
	}
	if names != nil {
		r.sql = bracket(selectFrom(items, r.sql, ""))
	}
	return names
}

// mustBeAnew refuses a step with state of its own in a query that the job keeps by windows, or row by row.
// Flink would write other rows for it, and lack that state after a hand-over.
func (t *translator) mustBeAnew(what, mend string) {
	if !t.anew {
		t.refuse(what, mend)
	}
}

// trial translates something to learn its shape, and leaves nothing of it in the script.
func (t *translator) trial(translate func()) {
	script, readings := *t.script, maps.Clone(t.readings)
	translate()
	*t.script, t.readings = script, readings
}
