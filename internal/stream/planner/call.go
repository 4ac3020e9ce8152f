package planner

import (
	"slices"
	"strings"

	"serac/internal/base/eventtime"
	"serac/internal/sql/duck"
	"serac/internal/sql/sqltree"
	"serac/internal/sql/syntax"
	"serac/internal/stream/plan"
)

// call is one window function over a stream.
type call struct {
	node    sqltree.Node // the query inside its brackets
	input   sqltree.Node
	window  eventtime.Window
	byClock bool        // its DESCRIPTOR is PROCTIME()
	timed   bool        // it gives window_time
	clock   *plan.Bound // what its DESCRIPTOR holds, if its input has windows
	keys    int         // a session's PARTITION BY columns that the analysis follows
	// columns are those of the input that pass through it.
	columns []string
}

// gives tells whether the function makes a column of this name, which then hides the input's.
func (c *call) gives(name string) bool {
	name = strings.ToLower(name)
	return name == "window_start" || name == "window_end" || c.timed && name == syntax.WindowTime
}

func isWindowCall(node sqltree.Node) bool {
	_, _, ok := sqltree.WindowCall(node)
	return ok
}

func (a *analysis) windowCall(node sqltree.Node) relation {
	c := &call{node: node, timed: sqltree.GivesWindowTime(node)}
	c.window, c.input, _ = sqltree.WindowCall(node)
	input := a.windowInput(c)
	a.calls = append(a.calls, c)

	descriptor := c.input.List("select_list")[1]
	switch time, _ := input.resolve(descriptor); {
	case input.flow != windows && time.role == readingTime:
		c.byClock = true
	case input.flow != windows && time.role != eventTime && slices.ContainsFunc(a.streams(c.input), updates):
		a.decline()
	case input.flow != windows && time.role != eventTime && slices.ContainsFunc(a.streams(c.input), hasMatches):
		a.refuse(descriptor, "over MATCH_RECOGNIZE, DESCRIPTOR must name a measure that is MATCH_ROWTIME(), "+
			"and the pattern needs a WITHIN if an earlier start can hold a match back")
	case input.flow != windows && time.role != eventTime:
		a.refuse(descriptor, "DESCRIPTOR must name the source's event time, unchanged: "+
			"the column in its WATERMARK FOR ts AS ts - INTERVAL '10' SECOND; or one that is PROCTIME()")
	case input.flow != windows:
	case time.role < windowStart || time.side != 0:
		a.refuse(descriptor, "over another window's results, DESCRIPTOR must name their window_time, window_start or window_end, unchanged")
	case time.role == windowStart && time.window.Kind == eventtime.Session:
		a.refuse(descriptor, "a session that is still open can have started at any time, so no window of starts could close; "+
			"use its window_time")
	default:
		c.clock, c.byClock = new(time.bound()), slices.ContainsFunc(a.streams(c.input), func(n *plan.Node) bool { return n.ByClock })
	}
	columns := slices.DeleteFunc(input.columns, func(column column) bool { return c.gives(column.name) })
	for i := range columns {
		if input.flow == windows { // they tell the inner window, and this one closes at other times
			columns[i].role, columns[i].key, columns[i].side = plain, 0, 0
		}
	}
	for _, key := range c.input.List("select_list")[2].Arguments() {
		if found, ok := (relation{columns: columns}).resolve(key); ok && slices.Contains(columns, found) {
			c.keys++
			columns[slices.Index(columns, found)].key = c.keys
		}
	}
	columns = append(columns, column{name: "window_start", role: windowStart, window: c.window},
		column{name: "window_end", role: windowEnd, window: c.window})
	if c.timed {
		columns = append(columns, column{name: syntax.WindowTime, role: windowTime, window: c.window})
	}
	return relation{windows, columns}
}

// windowInput analyses what a window function is given. If that needs windows of its own to be whole, it becomes a stage.
func (a *analysis) windowInput(c *call) relation {
	item := c.input.Child("from_table")
	calls, held, mixed := len(a.calls), len(a.held), a.mixed
	input := a.from(item, nil, nil)
	if input.flow != windows || a.err != nil {
		return input
	}
	if inner, _ := input.find([]string{syntax.WindowTime}); inner.role == windowTime && !c.timed {
		a.err = errWindowTime
		return input
	}
	if len(a.calls) > calls || a.mixed > mixed {
		a.staged = true
		a.err = a.inner(a.ctx, item, a.stage)
		if a.err == nil {
			input = a.from(item, nil, nil)
		}
	}
	a.calls, a.held = a.calls[:calls], a.held[:held]
	return input
}

// inlineCTEs puts each WITH entry in the place of its name, so that the input of a window
// function is a query by itself. A recursive entry moves there with a WITH clause of its own.
func (b binder) inlineCTEs() error {
	const inHand = "serac_in_hand"
	b.root.Walk(func(n sqltree.Node) bool {
		if isPatternCall(n) {
			n.Child("from_table").Walk(func(below sqltree.Node) bool { below[inPattern] = true; return true })
		}
		return true
	})
	for _, table := range sqltree.Tables(b.root) {
		ref, body := table.Node, table.CTE.Child("value", "query_node")
		ref[inHand] = true
		recurses := table.CTE.Has(func(n sqltree.Node) bool { return n.Flag(inHand) })
		delete(ref, inHand)
		if table.CTE == nil || recurses || ref.Flag(inPattern) {
			continue
		}
		if isRecursive(table.CTE) {
			var err error
			if body, err = sqltree.ParseGenerated(b.ctx, b.conn, "SELECT * FROM "+duck.Ident(table.CTE.Text("key"))); err != nil {
				return err
			}
			body.Child("cte_map").SetList("map", table.CTE)
			body[keepsWith] = true
		}
		if ref.Text("alias") == "" {
			ref["alias"] = ref.Text("table_name")
		}
		own, _ := ref["column_name_alias"].([]any)
		if declared, _ := table.CTE.Child("value")["aliases"].([]any); len(declared) > len(own) {
			ref["column_name_alias"] = slices.Concat(own, declared[len(own):])
		}
		ref.Become(sqltree.Node{"type": "SUBQUERY", "subquery": sqltree.Node{"node": body.Clone()}})
	}
	b.root.Walk(func(n sqltree.Node) bool {
		if with := n.Child("cte_map"); with != nil && !n.Flag(keepsWith) && !n.Flag(inPattern) && !isWindowCall(n) && !isPatternCall(n) {
			with.SetList("map")
		}
		return true
	})
	return nil
}

// keepsWith marks the query that stands for a recursive WITH entry.
const keepsWith = "serac_recursive"

// inPattern marks the SQL that a MATCH_RECOGNIZE has become, which stays as it is.
const inPattern = "serac_in_pattern"

func isRecursive(entry sqltree.Node) bool {
	return entry.Child("value", "query_node").Type() == "RECURSIVE_CTE_NODE"
}
