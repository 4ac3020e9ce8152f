package flink

import (
	"maps"
	"slices"

	"serac/internal/sql/sqltree"
)

// subqueryTest recognises [NOT] EXISTS (…) and x [NOT] IN (…).
func subqueryTest(n sqltree.Node) (test sqltree.Node, negated bool) {
	for n.Type() == "OPERATOR_NOT" {
		n, negated = n.List("children")[0], !negated
	}
	if kind := n.Text("subquery_type"); kind != "EXISTS" && kind != "ANY" {
		return nil, false
	}
	return n, negated
}

// filtered translates a SELECT's FROM clause, with the subqueries of its WHERE as joins. rest is the conjuncts that are left.
func (t *translator) filtered(n sqltree.Node, r reading) (result relation, rest []sqltree.Node) {
	conjuncts := n.Child("where_clause").Conjuncts()
	rows := func(r reading) relation { return t.from(n.Child("from_table"), conjuncts, r) }
	for _, conjunct := range conjuncts {
		test, negated := subqueryTest(conjunct)
		if test == nil {
			rest = append(rest, conjunct)
			continue
		}
		left := rows
		rows = func(r reading) relation {
			defer t.enter(test)()
			return t.join(t.asJoin(test, negated, left), r)
		}
	}
	return rows(r), rest
}

// withWhere is a SELECT with other conjuncts in its WHERE.
func withWhere(n sqltree.Node, conjuncts []sqltree.Node) sqltree.Node {
	if len(conjuncts) == len(n.Child("where_clause").Conjuncts()) {
		return n
	}
	n = maps.Clone(n)
	delete(n, "where_clause")
	if len(conjuncts) > 0 {
		clause := sqltree.Node{"class": "CONJUNCTION", "type": "CONJUNCTION_AND"}
		clause.SetList("children", conjuncts...)
		n["where_clause"] = clause
	}
	return n
}

// asJoin makes a semi or anti join of a test. Only a subquery that takes each row by itself can name the outer query's columns.
func (t *translator) asJoin(test sqltree.Node, negated bool, left func(reading) relation) *pairing {
	query := test.Child("subquery", "node")
	p := &pairing{kind: map[bool]string{false: "SEMI", true: "ANTI"}[negated], left: left, nested: true}
	var inner relation
	simple := takesEachRow(query)
	p.right = func(r reading) relation {
		if simple {
			inner, p.on = t.filtered(query, r.with(query))
			return inner
		}
		inner = t.query(query, r)
		inner.columns = slices.Clone(inner.columns)
		for i := range inner.columns {
			inner.columns[i].merged = true
		}
		return inner
	}
	p.also = func(outer, both *scope) []value {
		items := both.from.columns[:len(inner.columns)]
		if simple {
			s := &scope{translator: t, from: both.from}
			if query.List("select_list")[0].Class() == "STAR" {
				s.from.columns = items
			}
			s.selectList(withWhere(query, nil))
			items = s.outputs
		}
		if test.Text("subquery_type") == "EXISTS" {
			return nil
		}
		term := t.compare(comparisons[test.Text("comparison_type")], outer.expression(test.Child("child")), items[0].value)
		if negated { // a NULL on either side leaves NOT IN unknown
			term = truth("(%s IS NOT FALSE)", term.sql)
		}
		return []value{term}
	}
	if test.Text("subquery_type") == "ANY" && comparisons[test.Text("comparison_type")] == "" {
		t.refuse("this comparison with a subquery", "write it with EXISTS")
	}
	return p
}

func takesEachRow(n sqltree.Node) bool {
	_, _, windowed := sqltree.WindowCall(n)
	_, _, matched := sqltree.PatternCall(n)
	return n.Type() == "SELECT_NODE" && !windowed && !matched && !groups(n) &&
		n.Child("qualify") == nil && len(overs(n)) == 0 && limitOf(n) == nil
}
