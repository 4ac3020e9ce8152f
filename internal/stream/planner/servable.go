package planner

import (
	"slices"
	"strconv"
	"strings"

	"serac/internal/sql/sqltree"
)

// A partial stands for any number of rows. These tests find the SELECTs that would notice.

func isRandom(expr sqltree.Node) bool {
	return expr.Has(func(n sqltree.Node) bool { return functionIn(n, volatile) && !functionIn(n, []string{"error"}) })
}

func joinsOf(node sqltree.Node) (joins []sqltree.Node) {
	for join := node.Child("from_table"); join.Type() == "JOIN"; join = join.Child("left") {
		joins = append(joins, join)
	}
	return joins
}

// beforeGrouping lists what a SELECT computes for each row, outside its aggregates.
func beforeGrouping(node sqltree.Node, joins []sqltree.Node) []sqltree.Node {
	exprs := append(node.List("group_expressions"), node.Child("where_clause"))
	for _, item := range node.List("select_list") { // GROUP BY may name it
		if !contains(item, isAggregate) && (node.Text("aggregate_handling") == "FORCE_AGGREGATES" || groupedBy(node, item)) {
			exprs = append(exprs, item)
		}
	}
	for _, join := range joins {
		exprs = append(exprs, join.Child("condition"))
	}
	return exprs
}

// groupedBy tells whether GROUP BY has a select item's alias or number.
func groupedBy(node, item sqltree.Node) bool {
	return slices.ContainsFunc(node.List("group_expressions"), func(key sqltree.Node) bool {
		n, _ := strconv.Atoi(key.Child("literal").Text("text"))
		if items := node.List("select_list"); n > 0 && n <= len(items) {
			return items[n-1].Start() == item.Start()
		}
		return strings.EqualFold(strings.Join(key.Reference(), "."), item.Text("alias")) && item.Text("alias") != ""
	})
}

// needsRows tells whether a SELECT reads its input in a way that partials cannot
// serve: by position, as a whole, or by an aggregate that a subquery holds.
func (p *partials) needsRows(node sqltree.Node, joins []sqltree.Node) bool {
	counts := func(aggregate sqltree.Node) bool {
		sameOnKeys := aggregate.Flag("distinct") || functionIn(aggregate, ignoreRepeats) && !wantsSeveral(aggregate)
		return isRandom(aggregate) || !sameOnKeys
	}
	unnamed := func(n sqltree.Node) bool {
		return n.Class() == "STAR" || n.Class() == "POSITIONAL_REFERENCE" ||
			n.Flag(outerAggregate) && slices.ContainsFunc(columnAggregates(n), counts)
	}
	whole := func(n sqltree.Node) bool {
		return namesRow(n, p.slot.Alias) && !p.readsInput(n) || p.slot.Alias != "" && strings.EqualFold(n.Text("relation_name"), p.slot.Alias)
	}
	return slices.ContainsFunc(slices.Concat(expressions(node), beforeGrouping(node, joins)), func(expr sqltree.Node) bool {
		return contains(expr, unnamed) || expr.Has(whole)
	})
}

// wantsSeveral tells max(v, 3) and arg_max(k, v, 3), whose lists can hold a row twice, from the plain forms.
func wantsSeveral(aggregate sqltree.Node) bool {
	arguments := len(aggregate.Arguments())
	if aggregate.Reference() != nil {
		arguments++
	}
	return arguments > 2 || arguments > 1 && functionIn(aggregate, []string{"min", "max"})
}
