package planner

import (
	"slices"

	"serac/internal/sql/sqltree"
	"serac/internal/stream/algebra"
)

// from analyses a FROM item. where is the conditions that filter its rows.
func (a *analysis) from(ref sqltree.Node, where []sqltree.Node, outer []relation) relation {
	switch ref.Type() {
	case "SUBQUERY":
		if len(a.streams(ref)) > 0 {
			return a.query(ref.Child("subquery", "node"), outer).named(ref)
		}
	case "JOIN":
		return a.join(ref, where, outer)
	case "BASE_TABLE":
		if table, ok := a.known[ref.Text("table_name")]; ok {
			if table.flow == windows {
				a.held = append(a.held, ref)
			}
			return table.named(ref)
		}
	}
	if len(a.streams(ref)) > 0 {
		a.decline()
	}
	return a.static(ref)
}

func (a *analysis) join(ref sqltree.Node, where []sqltree.Node, outer []relation) relation {
	left := a.from(ref.Child("left"), where, outer)
	right := a.from(ref.Child("right"), where, append(slices.Clip(outer), left)) // it may be LATERAL
	both := relation{max(left.flow, right.flow), slices.Concat(left.columns, right.columns)}
	a.subqueries(ref.Child("condition"), append(slices.Clip(outer), both))

	kind, method := ref.Text("join_type"), ref.Text("ref_type")
	using := ref.Texts("using_columns")
	if method == "NATURAL" {
		for _, c := range left.columns {
			if _, ok := right.find([]string{c.name}); ok && !c.unknown {
				using = append(using, c.name)
			}
		}
	}
	if right.flow == static {
		a.mixed += len(a.streams(ref.Child("right"))) // a LATERAL query of the same window
	}
	symmetric := kind == "INNER" && slices.Contains([]string{"REGULAR", "CROSS", "NATURAL", "DEPENDENT"}, method)
	if marker := ref.Child("condition").Find(algebra.IsAsOf); marker != nil {
		if time, _ := left.resolve(marker.Arguments()[0]); time.role != readingTime || right.flow != static {
			a.decline()
		}
	}
	switch {
	case both.flow == static:
	case left.flow == static && !symmetric && kind != "RIGHT",
		right.flow == static && (kind == "RIGHT" || kind == "FULL"),
		left.flow == static && method == "ASOF":
		a.decline()
	case left.flow == static || right.flow == static:
	case left.flow == rows || right.flow == rows:
		a.decline()
	default:
		a.mixed++
		conditions := ref.Child("condition").Conjuncts()
		if symmetric {
			conditions = append(conditions, where...)
		}
		equated := using
		if method == "ASOF" && len(using) > 0 { // its last column is compared with >=
			equated = using[:len(using)-1]
		}
		if !sameWindow(left, right, equated, conditions) {
			a.decline()
		}
	}
	return relation{both.flow, joinedColumns(left, right, kind, using)}
}

func sameWindow(left, right relation, using []string, conditions []sqltree.Node) bool {
	for _, name := range using {
		l, _ := left.find([]string{name})
		if r, _ := right.find([]string{name}); sameBound(l, r) {
			return true
		}
	}
	return slices.ContainsFunc(conditions, func(condition sqltree.Node) bool {
		return equates(condition, func(a, b sqltree.Node) bool {
			l, _ := left.resolve(a)
			r, _ := right.resolve(b)
			return sameBound(l, r)
		})
	})
}

// joinedColumns lists a join's columns in the order of SELECT *. A bound that
// the join can leave NULL no longer tells a row's window.
func joinedColumns(left, right relation, kind string, using []string) []column {
	if kind == "SEMI" || kind == "ANTI" {
		return left.columns
	}
	var columns []column
	for side, r := range []relation{left, right} {
		for _, c := range r.columns {
			shared := slices.ContainsFunc(using, func(name string) bool {
				found, ok := r.find([]string{name})
				return ok && found == c
			})
			if shared && side == 0 && (kind == "RIGHT" || kind == "FULL") {
				value, _ := right.find([]string{c.name})
				value.table = ""
				if kind == "FULL" && !sameBound(c, value) {
					value.role = plain
				}
				columns, c.merged = append(columns, value), true
			}
			c.merged = c.merged || shared && side == 1
			switch {
			case kind == "FULL" && c.side == 0 && c.role != eventTime:
				c.side = side + 1
			case kind == "FULL", kind == "LEFT" && side == 1, kind == "RIGHT" && side == 0:
				c.role = plain
			}
			columns = append(columns, c)
		}
	}
	return columns
}
