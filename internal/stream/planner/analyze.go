package planner

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"serac/internal/sql/sqltree"
	"serac/internal/stream/plan"
)

// analysis proves that a query can be answered row by row or window by window, as one stage, or else declines it.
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

// errDeclined says that a query is not of that kind, and must be split into stages.
var errDeclined = errors.New("the query mixes rows of several windows, or of none")

// decline and refuse keep the first reason.
func (a *analysis) decline() { a.err = cmp.Or(a.err, errDeclined) }

func (a *analysis) refuse(at sqltree.Node, format string, args ...any) {
	if a.err == nil {
		a.err = a.refusal(at, format, args...)
	}
}

// streams lists those that are read in or below a node.
func (a *analysis) streams(node sqltree.Node) []*plan.Node { return a.read(node, true) }

// query analyses a query node. outer is what a correlated subquery can refer to.
func (a *analysis) query(node sqltree.Node, outer []relation) relation {
	switch {
	case len(a.streams(node)) == 0:
		return opaque
	case isWindowCall(node):
		return a.windowCall(node)
	case isPatternCall(node):
	case node.Type() == "SELECT_NODE":
		return a.selectNode(node, outer)
	case node.Type() == "SET_OPERATION_NODE":
		return a.setOperation(node, outer)
	}
	a.decline()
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
				a.decline()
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
			a.decline()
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
	if groups(node) == nil {
		return
	}
	sets := [][]column{output.columns} // GROUP BY ALL
	if node.Text("aggregate_handling") != "FORCE_AGGREGATES" {
		sets = groupingSets(node, from, *output)
	}
	for _, set := range sets {
		if !slices.ContainsFunc(set, column.closes) {
			a.decline()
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

func (a *analysis) modifiers(node sqltree.Node, from, output relation) {
	for _, modifier := range node.List("modifiers") {
		switch modifier.Type() {
		case "ORDER_MODIFIER":
			a.order(node, modifier, from, output)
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
				a.decline()
			}
		default:
			a.decline()
		}
	}
}

// order warns of an ORDER BY that has no effect. It has one where it picks the row of DISTINCT ON,
// sorts a window's rows for a step that follows, or is by event time into a sink that shows an order.
func (a *analysis) order(node, modifier sqltree.Node, from, output relation) {
	picks := slices.ContainsFunc(node.List("modifiers"), func(m sqltree.Node) bool { return len(m.List("distinct_on_targets")) > 0 })
	first := modifier.List("orders")[0].Child("expression")
	key, isOrdinal := output.ordinal(first)
	if !isOrdinal {
		key = output.key(first, from)
	}
	switch {
	case picks || from.flow == windows && !node.Flag(outermost):
	case a.ordered && node.Flag(outermost) && from.flow == rows && key.role == eventTime:
		a.decline()
	default:
		a.warnOfOrder(node, modifier)
	}
}

func (s *staging) warnOfOrder(node, modifier sqltree.Node) {
	at := modifier.Start()
	if at < 0 { // ORDER BY ALL
		at = node.Start()
	}
	s.warn(at, "ORDER BY has no effect here, since a stream is never sorted as a whole and a table keeps no order; "+
		"order the rows when you read them, or sort the table's files with ALTER TABLE … WRITE ORDERED BY")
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
			a.decline()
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
		a.decline()
	}
	a.modifiers(node, output, output)
	return output
}
