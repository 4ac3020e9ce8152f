package flink

import (
	"fmt"
	"slices"
	"strings"

	"serac/internal/sql/sqltree"
)

func isUnionAll(n sqltree.Node) bool { return n.Text("setop_type") == "UNION" && n.Flag("setop_all") }

// setOperation is a UNION ALL of its sides. All but that one then count each side's copies of a row.
func (t *translator) setOperation(n sqltree.Node, r reading) relation {
	kind := n.Text("setop_type")
	if kind != "UNION" && kind != "INTERSECT" && kind != "EXCEPT" {
		t.refuse("UNION BY NAME", "select the same columns on each side")
	}
	var sides []relation
	for _, child := range n.List("children") {
		side := t.query(child, r.with(n))
		t.checkLimited(side)
		if side.window.Kind != "" || !isUnionAll(n) {
			t.mustBeAnew(kind+" of windows, unless it is the query's last step and a UNION ALL,", "give each side a query of its own")
			side = side.untimed()
		}
		sides = append(sides, side)
	}
	result := t.unionAll(sides, !isUnionAll(n))
	if !isUnionAll(n) {
		t.countCopies(&result, n)
	}
	s := &scope{translator: t, from: result, outputs: slices.Clone(result.columns)}
	shown := s.orderItems(n)
	result.columns = s.outputs
	return t.limited(n, result, shown)
}

// unionAll gives its sides' columns one type. If the rows are to be counted, serac_side tells the first side from the others.
func (t *translator) unionAll(sides []relation, counted bool) (result relation) {
	items := make([][]string, len(sides))
	add := func(name string, of func(side int) string) string {
		for side := range sides {
			items[side] = append(items[side], named(of(side), name))
		}
		return name
	}
	for i, first := range sides[0].columns {
		values := make([]value, len(sides))
		for side := range sides {
			values[side] = sides[side].columns[i].value
		}
		converted := t.alike(values)
		v := value{typ: converted[0].typ, canonical: counted, sql: add(t.newName(first.name), func(side int) string {
			if counted {
				return asKey(converted[side]).sql
			}
			return converted[side].sql
		})}
		if !slices.ContainsFunc(converted, func(v value) bool { return v.clock == "" || v.ahead != 0 }) {
			v.clock = add(t.newName("carried"), func(side int) string { return converted[side].clock })
			result.clocks = append(result.clocks, v.clock)
		}
		result.columns = append(result.columns, column{name: first.name, value: v})
	}
	if !slices.ContainsFunc(sides, func(side relation) bool { return len(side.places) == 0 }) {
		for i := range sides[0].places {
			result.places = append(result.places, add(t.newName("carried"), func(side int) string { return sides[side].places[i] }))
		}
	}
	if counted {
		add("serac_side", func(side int) string { return fmt.Sprint(min(side, 1)) })
	}
	selects := make([]string, len(sides))
	for i, side := range sides {
		selects[i] = selectFrom(items[i], side.sql, "")
		result.combined, result.retracts = result.combined || side.combined, result.retracts || side.retracts
	}
	result.sql = bracket(strings.Join(selects, "\nUNION ALL\n"))
	return result
}

func (t *translator) countCopies(r *relation, n sqltree.Node) {
	const left, right = "COUNT(*) FILTER (WHERE serac_side = 0)", "COUNT(*) FILTER (WHERE serac_side = 1)"
	kind, copies := n.Text("setop_type"), "1"
	switch {
	case kind != "UNION" && len(n.List("children")) > 2:
		t.refuse(kind+" of more than two sides", "put two of them in brackets")
	case kind == "INTERSECT" && n.Flag("setop_all"):
		copies = "LEAST(" + left + ", " + right + ")"
	case kind == "INTERSECT":
		copies = "LEAST(" + left + ", " + right + ", 1)"
	case kind == "EXCEPT" && n.Flag("setop_all"):
		copies = left + " - " + right
	case kind == "EXCEPT":
		copies = "1 - " + right
	}
	r.sql, r.retracts = repeated(r.names(), copies, r.sql), true
}

// repeated groups rows by some columns, and gives each group as often as an aggregate says, numbered in serac_copy.
func repeated(names []string, copies, from string) string {
	counted := selectFrom(append(slices.Clone(names), copies+" AS serac_copies"), from, "") + "\nGROUP BY " + strings.Join(names, ", ")
	marks := selectFrom([]string{"*", "SPLIT(REPEAT('x', CAST(serac_copies AS INT)), '') AS serac_marks"},
		bracket(counted), "serac_copies > 0")
	return bracket(selectFrom(append(slices.Clone(names), "serac_copy"),
		bracket(marks)+"\nCROSS JOIN UNNEST(serac_marks) WITH ORDINALITY AS copies(serac_mark, serac_copy)", ""))
}
