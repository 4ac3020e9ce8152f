package planner

import (
	"fmt"
	"slices"
	"strings"

	"serac/internal/sql/sqltree"
	"serac/internal/sql/syntax"
	"serac/internal/stream/plan"
)

// analysis proves that a query can be answered window by window, or says why not.
//
// Windows with the same end close together. So the query is safe if every step
// that looks at several rows (grouping, DISTINCT, OVER, a join of two streams)
// keeps rows with different ends apart. The analysis follows window_end, and
// window_start where that determines it, through each step to check this.
type analysis struct {
	binder
	*staging
	calls []*call
	held  []sqltree.Node // the FROM items that name another node's windows
	// mixed counts the steps that look at several rows of a stream. staged says that a part has become a stage of its own.
	mixed  int
	staged bool
	// changing is an input that updates and deletes rows, if there is one.
	changing *plan.Node
	err      error
}

// outermost marks the node whose rows are the query's result.
const outermost = "serac_outermost"

const windowMend = "read FROM TUMBLE(TABLE source, DESCRIPTOR(event_time), INTERVAL '1' MINUTE)"

// refuse keeps the first reason.
func (a *analysis) refuse(at sqltree.Node, format string, args ...any) {
	if a.err == nil && a.changing != nil { // the usual mend is a window
		format, args = "%s updates and deletes rows, and a query on such a source can only filter, reshape, unnest and look rows up; "+
			"write it to a table, and group or join that with serac sql", []any{a.changing.Into}
	}
	if a.err == nil {
		a.err = syntax.Errorf(a.planned.Text.Pos(at.Start()), format, args...)
	}
}

// streams lists those that are read in or below a node.
func (a *analysis) streams(node sqltree.Node) []*plan.Node { return a.read(node, true) }

// query analyses a query node. outer is what a correlated subquery can refer to.
func (a *analysis) query(node sqltree.Node, outer []relation) relation {
	switch {
	case len(a.streams(node)) == 0:
		return opaque
	case node.Flag(keepsWith):
		a.refuse(node, "a recursive query cannot read a stream, since each batch would start it anew; "+
			"recurse in a subquery on one row's values, or write the stream to a table and query that with serac sql")
		return opaque
	case isWindowCall(node):
		return a.windowCall(node)
	case node.Type() == "SELECT_NODE":
		return a.selectNode(node, outer)
	case node.Type() == "SET_OPERATION_NODE":
		return a.setOperation(node, outer)
	}
	a.refuse(node, "this kind of query cannot read a stream; write the stream to a table, and query that with serac sql")
	return opaque
}

// expressions are all that a SELECT holds outside its FROM and WITH clauses.
func expressions(node sqltree.Node) []sqltree.Node {
	return slices.Concat(node.List("select_list"), node.List("group_expressions"), node.List("modifiers"),
		[]sqltree.Node{node.Child("where_clause"), node.Child("having"), node.Child("qualify")})
}

func (a *analysis) selectNode(node sqltree.Node, outer []relation) relation {
	where := node.Child("where_clause").Conjuncts()
	from := a.from(node.Child("from_table"), where, outer)
	for _, expr := range expressions(node) {
		a.subqueries(expr, append(slices.Clip(outer), from))
	}
	if from.flow == static || slices.ContainsFunc(outer, func(o relation) bool { return pinned(where, from, o) }) {
		return opaque
	}
	for _, expr := range expressions(node) {
		walkExpression(expr, func(n sqltree.Node) bool {
			if n.Class() == "SUBQUERY" && a.aggregatesFor(node, n) {
				n[outerAggregate] = true
			}
			return true
		})
	}
	output := relation{flow: from.flow, columns: from.project(node.List("select_list"))}
	a.grouping(node, from, &output)
	if groups(node) != nil || len(node.List("modifiers")) > 0 || slices.ContainsFunc(expressions(node), hasOver) {
		a.mixed++
	}
	for _, expr := range expressions(node) {
		walkExpression(expr, func(n sqltree.Node) bool {
			closes := func(key sqltree.Node) bool { return from.key(key, output).closes() }
			if n.Class() == "WINDOW" && !slices.ContainsFunc(n.List("partitions"), closes) {
				a.unbounded(n, from, "OVER (…)", "PARTITION BY")
			}
			return true
		})
	}
	a.modifiers(node, from, output)
	return output
}

func hasOver(expr sqltree.Node) bool {
	return contains(expr, func(n sqltree.Node) bool { return n.Class() == "WINDOW" })
}

// pinned tells whether a subquery reads only the window of the outer row.
func pinned(where []sqltree.Node, inner, outer relation) bool {
	return slices.ContainsFunc(where, func(condition sqltree.Node) bool {
		return equates(condition, func(a, b sqltree.Node) bool {
			in, _ := inner.resolve(a)
			_, shadowed := inner.resolve(b)
			out, _ := outer.resolve(b)
			return !shadowed && sameBound(in, out)
		})
	})
}

// equates tries both sides of an equality in both orders.
func equates(condition sqltree.Node, match func(a, b sqltree.Node) bool) bool {
	left, right := condition.Child("left"), condition.Child("right")
	equal := condition.Type() == "COMPARE_EQUAL" || condition.Type() == "COMPARE_NOT_DISTINCT_FROM"
	return equal && (match(left, right) || match(right, left))
}

func (a *analysis) subqueries(expr sqltree.Node, outer []relation) {
	walkExpression(expr, func(n sqltree.Node) bool {
		if n.Class() != "SUBQUERY" {
			return true
		}
		a.mixed += len(a.streams(n.Child("subquery")))
		if a.query(n.Child("subquery", "node"), outer).flow != static {
			a.refuse(n, "this subquery would read the whole stream, which never ends; "+
				"window both queries, and add WHERE inner.window_end = outer.window_end to it")
		}
		return true
	})
}

// groups returns a part of a SELECT that makes it group its rows, or nil.
func groups(node sqltree.Node) sqltree.Node {
	if keys := node.List("group_expressions"); len(keys) > 0 {
		return keys[0]
	}
	for _, expr := range expressions(node) {
		aggregate := first(expr, func(n sqltree.Node) bool { return isAggregate(n) || n.Flag(outerAggregate) })
		if aggregate != nil {
			return aggregate
		}
	}
	if node.Text("aggregate_handling") == "FORCE_AGGREGATES" {
		return node.List("select_list")[0]
	}
	return node.Child("having")
}

func (a *analysis) grouping(node sqltree.Node, from relation, output *relation) {
	at := groups(node)
	if at == nil {
		return
	}
	sets := [][]column{output.columns} // GROUP BY ALL
	if node.Text("aggregate_handling") != "FORCE_AGGREGATES" {
		sets = groupingSets(node, from, *output)
	}
	for _, set := range sets {
		if !slices.ContainsFunc(set, column.closes) {
			a.unbounded(at, from, "this grouping", "GROUP BY")
		}
		for i, c := range output.columns { // NULL in the sets that leave it out
			if !slices.ContainsFunc(set, func(key column) bool { return key.role == c.role && key.table == c.table }) {
				output.columns[i].role = plain
			}
		}
	}
}

func groupingSets(node sqltree.Node, from, output relation) [][]column {
	keys := node.List("group_expressions")
	var sets [][]column
	for _, indexes := range node.Indexes("group_sets") {
		var set []column
		for _, i := range indexes {
			c, ok := output.ordinal(keys[i])
			if !ok {
				c = from.key(keys[i], output)
			}
			set = append(set, c)
		}
		sets = append(sets, set)
	}
	if sets == nil {
		return [][]column{nil}
	}
	return sets
}

// unbounded refuses a step that would mix rows of all windows, or of no window.
func (a *analysis) unbounded(at sqltree.Node, from relation, what, clause string) {
	if from.flow == rows {
		a.refuse(at, "%s has no window, so on a stream it could never finish; %s, and add window_start, window_end to %s",
			what, windowMend, clause)
		return
	}
	a.refuse(at, "%s spans all windows, so on a stream it could never finish; add window_start, window_end (unchanged) to %s", what, clause)
}

func (a *analysis) modifiers(node sqltree.Node, from, output relation) {
	if node.Child("sample") != nil {
		a.refuse(node, "a stream cannot be sampled; filter it, as with WHERE hash(id) %% 100 = 0")
	}
	for _, modifier := range node.List("modifiers") {
		switch modifier.Type() {
		case "ORDER_MODIFIER":
			a.order(node, modifier, from)
		case "DISTINCT_MODIFIER":
			keys := output.columns
			if targets := modifier.List("distinct_on_targets"); len(targets) > 0 {
				keys = nil
				for _, target := range targets {
					c, ok := output.ordinal(target)
					if !ok {
						c = output.key(target, from)
					}
					keys = append(keys, c)
				}
			}
			if !slices.ContainsFunc(keys, column.closes) {
				a.unbounded(node, from, "DISTINCT", "its columns")
			}
		default:
			a.refuse(modifier, "LIMIT counts rows of the whole stream; for the top N of each window, "+
				"use QUALIFY row_number() OVER (PARTITION BY window_start, window_end ORDER BY …) <= N")
		}
	}
}

// order warns of an ORDER BY that has no effect. It has one where it picks the row of
// DISTINCT ON, or sorts a window's rows for a step that follows.
func (a *analysis) order(node, modifier sqltree.Node, from relation) {
	picks := slices.ContainsFunc(node.List("modifiers"), func(m sqltree.Node) bool { return len(m.List("distinct_on_targets")) > 0 })
	if picks || from.flow == windows && !node.Flag(outermost) {
		return
	}
	at := modifier.Start()
	if at < 0 { // ORDER BY ALL
		at = node.Start()
	}
	warning := fmt.Sprintf("%s: ORDER BY has no effect here, since a stream is never sorted as a whole and a table keeps no order; "+
		"order the rows when you read them, or sort the table's files with ALTER TABLE … WRITE ORDERED BY", a.planned.Text.Pos(at))
	if !slices.Contains(a.planned.Warnings, warning) {
		a.planned.Warnings = append(a.planned.Warnings, warning)
	}
}

func (a *analysis) setOperation(node sqltree.Node, outer []relation) relation {
	var output relation
	for i, child := range node.List("children") {
		side := a.query(child, outer)
		if i == 0 {
			output = relation{side.flow, slices.Clone(side.columns)}
			continue
		}
		if side.flow != output.flow {
			a.refuse(child, "the two sides must both be streams, with windows on both or on neither; use a separate INSERT INTO for each")
		}
		byName := node.Text("setop_type") == "UNION_BY_NAME"
		aligned := true
		for j := range output.columns {
			c := &output.columns[j]
			var other column
			if byName {
				other, _ = side.find([]string{c.name})
			} else if j < len(side.columns) {
				other = side.columns[j]
				aligned = aligned && !c.unknown && !other.unknown
			}
			same := c.role == other.role && c.window == other.window && c.origin == other.origin && c.side+other.side == 0
			if !aligned || !same && !sameBound(*c, other) {
				c.role = plain
			}
		}
		if byName {
			output.columns = append(output.columns, column{unknown: true})
		}
	}
	if output.flow == static {
		return opaque
	}
	appends := node.Flag("setop_all") && strings.HasPrefix(node.Text("setop_type"), "UNION")
	if !appends || len(node.List("modifiers")) > 0 {
		a.mixed++
	}
	if !appends && !slices.ContainsFunc(output.columns, column.closes) {
		a.unbounded(node, output, "comparing rows (only UNION ALL does not)", "the columns of both sides")
	}
	a.modifiers(node, output, output)
	return output
}
