package plan

import (
	"strconv"
	"strings"

	"serac/internal/base/eventtime"
	"serac/internal/sql/duck"
)

// Slot is where a Window keeps the rows of one window function until their windows close.
//
// On the general route it keeps rows. On the aggregating route it keeps one row for each pane, or
// session, and key, with a partial state for each aggregate.
type Slot struct {
	Window eventtime.Window
	// Holds says that there is no window function. The input's rows have their windows
	// already, and only wait for the node's other inputs.
	Holds  bool
	Inputs []*Node
	// Clock is what serac_time holds, if the inputs are windows. Otherwise it holds their event time.
	Clock *Bound

	// Input selects the columns that the window function is given, then serac_time and serac_key.
	Input    string
	TimeType string
	// Reads names, in lower case, the input's columns that the query reads, and By those that its sessions go by.
	Reads []string
	By    string
	// Keys are, on the general route, the columns kept.
	Keys []Key

	Aggregating bool
	Alias       string // by which Partials and Filters may name the input
	Partials    []Partial
	Filters     []string
}

// Key is a column of a slot, and what it takes from the input.
type Key struct{ Name, SQL string }

// NoKey is the column that a slot keeps when the query reads none.
const NoKey = "serac_none"

// Partial is a column of partial states.
type Partial struct {
	Name, Function string
	// Aggregate is the query's, or empty for one of our own. SQL is what a batch computes for it.
	Aggregate, SQL string
	// Merge, in a Side, makes one of several.
	Merge string
}

// SlotName is the name under which Closing reads a slot.
func SlotName(index int) string { return "serac_slot_" + strconv.Itoa(index) }

// Sessions tells whether the slot's windows close only once the watermark is past their end.
func (s *Slot) Sessions() bool { return s.Window.Kind == eventtime.Session }

// Columns spells the keys and then the partials, each after a comma.
func (s *Slot) Columns(key func(Key) string, partial func(Partial) string) string {
	var list strings.Builder
	for _, k := range s.Keys {
		list.WriteString(", " + key(k) + " AS " + duck.Ident(k.Name))
	}
	for _, p := range s.Partials {
		list.WriteString(", " + partial(p) + " AS " + p.Name)
	}
	return list.String()
}

// Select computes, from rows of the Input, some columns of our own and then the slot's. Of ours, so many are grouped by.
func (s *Slot) Select(ours string, grouped int, more, input string) string {
	columns := s.Columns(func(k Key) string { return k.SQL }, func(p Partial) string { return p.SQL + " EXPORT_STATE" })
	sql := "SELECT " + ours + columns + more + " FROM (" + input + ")"
	if !s.Aggregating {
		return sql
	}
	if s.Alias != "" {
		sql += " AS " + duck.Ident(s.Alias)
	}
	return sql + " WHERE " + strings.Join(append([]string{"true"}, s.Filters...), " AND ") + s.GroupBy(grouped)
}

// GroupBy names the first columns of a select list: some of ours, then the keys.
func (s *Slot) GroupBy(ours int) string {
	ordinals := make([]string, ours+len(s.Keys))
	for i := range ordinals {
		ordinals[i] = strconv.Itoa(i + 1)
	}
	return " GROUP BY " + strings.Join(ordinals, ", ")
}
