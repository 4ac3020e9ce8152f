package planner

import (
	"context"
	"slices"
	"strings"

	"serac/internal/sql/duck"
	"serac/internal/sql/sqltree"
)

// binder asks DuckDB what a parse tree cannot say, since that is made before names are resolved.
type binder struct {
	ctx  context.Context
	conn *duck.Conn
	root sqltree.Node
}

func (b binder) describe(query sqltree.Node) ([]duck.Column, error) {
	sql, err := spellQuery(b.ctx, b.conn, query)
	if err != nil {
		return nil, err
	}
	return b.conn.Describe(b.ctx, sql)
}

// static names the columns of a FROM item that reads no stream. They stay unknown if it refers to its surroundings.
func (b binder) static(ref sqltree.Node) relation {
	query, err := sqltree.ParseGenerated(b.ctx, b.conn, "SELECT * FROM t")
	if err != nil {
		return opaque.named(ref)
	}
	query["from_table"] = ref
	described, err := b.describe(query)
	if err != nil {
		return opaque.named(ref)
	}
	var r relation
	for _, c := range described {
		r.columns = append(r.columns, column{table: ref.Text("alias"), name: c.Name})
	}
	return r
}

// outerAggregate marks a subquery that holds an aggregate of the SELECT around it.
const outerAggregate = "serac_outer_aggregate"

// aggregatesFor tells whether a subquery holds an aggregate of a SELECT's own rows, as
// (SELECT sum(v)) does when v is that SELECT's column. DuckDB refuses just those in a WHERE clause.
func (b binder) aggregatesFor(node, subquery sqltree.Node) bool {
	if len(columnAggregates(subquery)) == 0 {
		return false
	}
	probe, err := sqltree.ParseGenerated(b.ctx, b.conn, "SELECT EXISTS (SELECT 1), NULL")
	if err != nil {
		return true
	}
	exists, null, body := probe.List("select_list")[0], probe.List("select_list")[1], subquery.Child("subquery").Clone()
	// A name for one of the SELECT's own results would be refused too.
	body.Walk(func(n sqltree.Node) bool {
		names := n.Texts("column_names")
		named := func(item sqltree.Node) bool { return strings.EqualFold(item.Text("alias"), names[0]) }
		if len(names) == 1 && slices.ContainsFunc(node.List("select_list"), named) {
			n.Become(null)
		}
		return !isAggregate(n)
	})
	exists["subquery"] = body
	where := node["where_clause"]
	node["where_clause"] = exists
	_, err = b.describe(b.root)
	node["where_clause"] = where
	return err != nil
}

// columnAggregates lists the aggregates that read a column, anywhere in a subquery.
func columnAggregates(subquery sqltree.Node) (found []sqltree.Node) {
	subquery.Child("subquery").Walk(func(n sqltree.Node) bool {
		if isAggregate(n) && n.Has(func(below sqltree.Node) bool { return below.Reference() != nil }) {
			found = append(found, n)
		}
		return true
	})
	return found
}
