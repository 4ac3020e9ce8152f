package algebra

import (
	"slices"
	"strings"

	"serac/internal/sql/sqltree"
)

// modifiers are a query's DISTINCT, ORDER BY and LIMIT.
type modifiers struct {
	distinct bool
	on       []target
	orderBy  sqltree.Node
	orders   []target
	limit    sqltree.Node
}

// target is an item of ORDER BY or DISTINCT ON: one of the select list, or else a resolved tree.
type target struct {
	item  int
	tree  sqltree.Node
	order sqltree.Node
}

// picks tells whether the order decides which rows there are.
func (m modifiers) picks() bool { return m.limit != nil || m.on != nil }

func (m modifiers) trees() (trees []sqltree.Node) {
	for _, t := range slices.Concat(m.on, m.orders) {
		if m.picks() {
			trees = append(trees, t.tree)
		}
	}
	return trees
}

func (s *selection) modifiers(node sqltree.Node) (m modifiers) {
	for _, modifier := range node.List("modifiers") {
		switch modifier.Type() {
		case "DISTINCT_MODIFIER":
			m.distinct = true
			for _, expr := range modifier.List("distinct_on_targets") {
				m.on = append(m.on, s.target(expr, nil))
			}
		case "ORDER_MODIFIER":
			m.orderBy, s.sorts = modifier, append(s.sorts, modifier)
		case "LIMIT_MODIFIER":
			m.limit = modifier
		default:
			s.GiveUp("it has a clause of the kind %s", modifier.Type())
		}
	}
	for _, order := range m.orderBy.List("orders") {
		if expr := order.Child("expression"); expr.Class() != "STAR" || expr.Child("expr") != nil {
			m.orders = append(m.orders, s.target(expr, order.Clone()))
			continue
		}
		for i := range s.items { // ORDER BY ALL
			m.orders = append(m.orders, target{item: i, order: order.Clone()})
		}
	}
	return m
}

// target resolves one. A bare name means a column of the result before any other.
func (s *selection) target(expr, order sqltree.Node) target {
	if n, ok := integer(expr); ok && n >= 1 && int(n) <= len(s.items) {
		return target{item: int(n - 1), order: order}
	}
	if expr.Type() == "COLLATE" {
		s.GiveUp("it orders by a collation")
	}
	if names := expr.Texts("column_names"); len(names) == 1 && s.alias(names[0]) != nil {
		return target{item: slices.IndexFunc(s.items, func(i item) bool { return i.aliased && strings.EqualFold(i.name, names[0]) }), order: order}
	}
	if names := expr.Texts("column_names"); len(names) == 1 {
		if at := slices.IndexFunc(s.items, func(i item) bool { return strings.EqualFold(i.name, names[0]) }); at >= 0 {
			return target{item: at, order: order}
		}
	}
	tree := s.resolve(expr)
	if at := slices.IndexFunc(s.items, func(i item) bool { return sqltree.Equal(i.tree, tree) }); at >= 0 {
		return target{item: at, order: order}
	}
	return target{item: -1, tree: tree, order: order}
}

// modify adds the steps that pick among the rows of a select list.
func (s *selection) modify(m modifiers, fields []Field) {
	columnOf := func(t target) *Column {
		if t.item >= 0 {
			return fields[t.item].Column
		}
		return s.column(&s.rel, t.tree)
	}
	if m.distinct && m.on == nil {
		var keys []*Column
		for _, f := range fields {
			keys = Both(keys, []*Column{f.Column})
		}
		s.rel = &Aggregate{Input: s.rel, Keys: keys}
	}
	var order []Order
	for _, t := range m.orders {
		if m.picks() || t.item >= 0 {
			order = append(order, s.orderBy(t.order, columnOf(t)))
		} else if c := s.columns[strings.Join(t.tree.Texts("column_names"), ".")]; c != nil && slices.Contains(s.rel.Columns(), c) {
			order = append(order, s.orderBy(t.order, c))
		}
	}
	if m.orderBy != nil && !m.picks() {
		if s.Unsorted, s.order = append(s.Unsorted, m.orderBy), order; len(order) < len(m.orders) {
			s.order = nil
		}
	}
	if m.on != nil {
		var keys []*Column
		for _, t := range m.on {
			keys = Both(keys, []*Column{columnOf(t)})
		}
		s.pick(keys, order, 0, 1)
	}
	if m.limit != nil {
		s.limit(m.limit, order)
	}
}

func (s *selection) limit(clause sqltree.Node, order []Order) {
	count, offset := int64(-1), int64(0)
	for field, into := range map[string]*int64{"limit": &count, "offset": &offset} {
		if n := clause.Child(field); n != nil {
			var ok bool
			if *into, ok = integer(n); !ok || clause.Text("limit_type") == "PERCENTAGE" {
				s.GiveUp("its LIMIT is no plain number")
			}
		}
	}
	s.pick(nil, order, offset, count)
}

// pick keeps, of each partition, so many rows after the first few. A negative count is all.
func (s *selection) pick(partition []*Column, order []Order, offset, count int64) {
	place := s.Define(s.Parse("row_number() OVER (%s)", WindowSQL(partition, order)))
	place.Out.Shown = "place"
	filter := &Filter{Input: &Over{Input: s.rel, Partition: partition, Order: order, Defs: []Def{place}, Picks: true}}
	filter.Conditions = []Expr{s.Parse("%s > %d", place.Out.Name(), offset)}
	if count >= 0 {
		filter.Conditions = append(filter.Conditions, s.Parse("%s <= %d", place.Out.Name(), offset+count))
	}
	s.rel = filter
}

// WindowSQL spells what an OVER has in its brackets. more are further items of its ORDER BY.
func WindowSQL(partition []*Column, order []Order, more ...string) (sql string) {
	if len(partition) > 0 {
		sql = "PARTITION BY " + strings.Join(Names(partition), ", ")
	}
	var items []string
	for _, o := range order {
		items = append(items, o.SQL)
	}
	if items = append(items, more...); len(items) > 0 {
		sql += " ORDER BY " + strings.Join(items, ", ")
	}
	return sql
}
