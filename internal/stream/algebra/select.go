package algebra

import (
	"slices"
	"strings"

	"serac/internal/sql/sqltree"
)

// Query makes the steps of a query whose WITH entries are inlined, with each condition as far down as it can go.
// order is that of its result, if it has an ORDER BY of plain columns that picks no rows.
func (b *Builder) Query(tree sqltree.Node) (r Rel, fields []Field, order []Order) {
	r, fields = b.query(tree, nil)
	outermost := func(clause sqltree.Node) bool {
		return slices.ContainsFunc(tree.List("modifiers"), func(m sqltree.Node) bool { return sqltree.Equal(m, clause) })
	}
	if n := len(b.Unsorted); n > 0 && outermost(b.Unsorted[n-1]) {
		order = b.order
	}
	if b.takesOrder && (len(b.sorts) > 1 || len(b.sorts) == 1 && !outermost(b.sorts[0])) {
		b.GiveUp("it may depend on the order of a subquery's rows")
	}
	return b.push(r, nil, map[*Shared]bool{}), fields, order
}

func (b *Builder) query(node sqltree.Node, outer *scope) (Rel, []Field) {
	if !b.readsStream(node) && b.standsAlone(node) {
		return b.leaf(node)
	}
	if _, _, isCall := sqltree.WindowCall(node); isCall {
		return b.windowCall(node, outer)
	}
	if _, _, isCall := sqltree.PatternCall(node); isCall {
		return b.patternCall(node, outer)
	}
	if len(node.Child("cte_map").List("map")) > 0 || node.Child("sample") != nil {
		b.GiveUp("it has a subquery that recurses, or samples, for each row")
	}
	s := &selection{resolver: resolver{Builder: b, scope: &scope{outer: outer}}}
	switch node.Type() {
	case "SELECT_NODE":
		s.rel, s.fields = b.from(node.Child("from_table"), outer)
		s.selected(node.List("select_list"))
		b.filter(&s.rel, s.resolve(node.Child("where_clause")))
	case "SET_OPERATION_NODE":
		s.rel, s.fields = b.setOperation(node, outer)
		for _, f := range s.fields {
			s.items = append(s.items, item{name: f.Name, tree: Ref(f.Column)})
		}
	default:
		b.GiveUp("it has a query of the kind %s", node.Type())
	}
	return s.finish(node)
}

// selection is one SELECT, from its grouping on. Each step replaces what it has computed, in the trees that are left, by its columns.
type selection struct {
	resolver
	rel Rel
}

func (s *selection) finish(node sqltree.Node) (Rel, []Field) {
	keys, sets := s.groupKeys(node)
	grouped := sets != nil || node.Child("having") != nil || slices.ContainsFunc(s.items, func(i item) bool { return i.tree.Has(s.IsAggregate) })
	if grouped {
		s.aliasFirst = func(c *Column) bool { return s.ungrouped(c, keys) }
	}
	having, qualify := s.resolve(node.Child("having")), s.resolve(node.Child("qualify"))
	m := s.modifiers(node)
	trees := append(m.trees(), having, qualify)
	for _, item := range s.items {
		trees = append(trees, item.tree)
	}
	if grouped || slices.ContainsFunc(trees, func(tree sqltree.Node) bool { return tree.Has(s.IsAggregate) }) {
		s.group(keys, sets, trees)
	}
	s.filter(&s.rel, having)
	s.windows(trees)
	s.filter(&s.rel, qualify)
	fields := s.project()
	s.modify(m, fields)
	return s.rel, fields
}

// ungrouped tells a column that a grouping does not give.
func (s *selection) ungrouped(c *Column, keys []sqltree.Node) bool {
	if slices.ContainsFunc(keys, func(key sqltree.Node) bool { return sqltree.Equal(key, Ref(c)) }) {
		return false
	}
	if slices.ContainsFunc(keys, func(key sqltree.Node) bool { return slices.Contains(s.readsOf(key), c) }) {
		s.GiveUp("%s is both an alias and a part of what it groups by", c.Shown)
	}
	return true
}

// project computes the select list.
func (s *selection) project() (fields []Field) {
	for _, item := range s.items {
		s.attach(&s.rel, item.tree)
	}
	extend, available := &Extend{Input: s.rel}, s.rel.Columns()
	for _, item := range s.items {
		e := s.Expr(item.tree)
		c := e.Column()
		if c == nil || !slices.Contains(available, c) {
			extend.Defs, extend.Unnests = append(extend.Defs, s.Define(e)), extend.Unnests || item.tree.Has(Unnests)
			c = extend.Defs[len(extend.Defs)-1].Out
		}
		c.know(item.name)
		fields = append(fields, Field{Name: item.name, Column: c})
	}
	if extend.Defs != nil {
		s.rel = extend
	}
	return fields
}

// windows adds a step for the window functions of each PARTITION BY and ORDER BY.
func (s *selection) windows(trees []sqltree.Node) {
	var steps []*Over
	for _, tree := range trees {
		lift(tree, func(n sqltree.Node) *Column {
			if n.Class() != "WINDOW" {
				return nil
			}
			own := s.over(n)
			at := slices.IndexFunc(steps, func(step *Over) bool {
				return slices.Equal(step.Partition, own.Partition) && slices.Equal(step.Order, own.Order)
			})
			if at < 0 {
				at, steps = len(steps), append(steps, own)
			}
			return s.defineOnce(&steps[at].Defs, n)
		})
	}
	for _, step := range steps {
		step.Input, s.rel = s.rel, step
	}
}

// over has a window function partition and order by plain columns, and gives a step with those.
func (s *selection) over(call sqltree.Node) *Over {
	step := &Over{}
	s.attach(&s.rel, call)
	for _, key := range call.List("partitions") {
		c := s.column(&s.rel, key)
		key.Become(Ref(c))
		step.Partition = Both(step.Partition, []*Column{c})
	}
	for _, order := range call.List("orders") {
		step.Order = append(step.Order, s.orderBy(order, s.column(&s.rel, order.Child("expression"))))
	}
	whole := call.Type() == "WINDOW_AGGREGATE" && !TakesOrder(call) && !strings.Contains(call.Text("start")+call.Text("end"), "ROWS")
	s.takesOrder = s.takesOrder || step.Order == nil && !whole
	return step
}

// orderBy has an item of an ORDER BY read a column.
func (*selection) orderBy(order sqltree.Node, c *Column) Order {
	order["expression"] = Ref(c)
	o := Order{Column: c, Descending: order.Type() == "DESCENDING", SQL: c.Name()}
	if o.Descending {
		o.SQL += " DESC"
	}
	if nulls := strings.ReplaceAll(order.Text("null_order"), "_", " "); strings.HasPrefix(nulls, "NULLS") {
		o.SQL += " " + nulls
	}
	return o
}

// defineOnce gives the column that some definitions have for a tree, which they gain if they have none.
func (b *Builder) defineOnce(defs *[]Def, tree sqltree.Node) *Column {
	e := b.Expr(tree)
	at := slices.IndexFunc(*defs, func(d Def) bool { return d.SQL == e.SQL })
	if at < 0 {
		at, *defs = len(*defs), append(*defs, b.Define(e))
		(*defs)[at].Out.Measure = true
	}
	return (*defs)[at].Out
}
