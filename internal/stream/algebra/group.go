package algebra

import (
	"slices"
	"strings"

	"serac/internal/sql/sqltree"
)

// groupKeys resolves what a SELECT groups by. sets has the indexes of each grouping set's keys, and is nil with no GROUP BY.
func (s *selection) groupKeys(node sqltree.Node) (keys []sqltree.Node, sets [][]int) {
	if node.Text("aggregate_handling") == "FORCE_AGGREGATES" {
		return s.groupByAll()
	}
	for _, key := range node.List("group_expressions") {
		if n, ok := integer(key); ok && n >= 1 && int(n) <= len(s.items) {
			keys = append(keys, s.items[n-1].tree.Clone())
		} else {
			keys = append(keys, s.resolve(key))
		}
	}
	return keys, node.Indexes("group_sets")
}

func (s *selection) groupByAll() (keys []sqltree.Node, sets [][]int) {
	set, own, aggregates := []int{}, s.rel.Columns(), false
	for _, item := range s.items {
		reads := s.readsOf(item.tree)
		item.tree.Walk(func(n sqltree.Node) bool {
			if j := s.subqueryOf(n); j != nil {
				reads = append(reads, Free(j.Right)...)
			}
			return true
		})
		switch {
		case item.tree.Has(s.IsAggregate):
			aggregates = true
		case item.tree.Has(func(n sqltree.Node) bool { return n.Class() == "WINDOW" }):
			s.GiveUp("it has an OVER beside GROUP BY ALL")
		case len(Among(reads, own)) > 0:
			set, keys = append(set, len(keys)), append(keys, item.tree.Clone())
		}
	}
	if keys == nil && !aggregates {
		s.GiveUp("it has GROUP BY ALL, and only constants")
	}
	return keys, [][]int{set}
}

// ordered are the aggregates whose result depends on the order of rows, unless they have an ORDER BY.
var ordered = strings.Fields("first last list array_agg string_agg group_concat listagg any_value arbitrary")

// TakesOrder tells a call of one of those that has none.
func TakesOrder(call sqltree.Node) bool {
	return hasName(ordered, call.Text("function_name")) && len(call.Child("order_bys").List("orders")) == 0
}

// group adds the grouping, and has some trees read its keys and aggregates.
func (s *selection) group(keys []sqltree.Node, sets [][]int, trees []sqltree.Node) {
	columns := make([]*Column, len(keys))
	for i, key := range keys {
		if key.Class() == "CONSTANT" && len(sets) > 1 {
			s.GiveUp("it has a constant in a grouping set")
		}
		columns[i] = s.column(&s.rel, key.Clone())
	}
	for i, c := range columns {
		if len(sets) > 1 && slices.Contains(columns[:i], c) {
			s.GiveUp("its grouping sets have one column under two names")
		}
	}
	keyOf := func(n sqltree.Node) int {
		return slices.IndexFunc(keys, func(key sqltree.Node) bool { return key.Class() != "CONSTANT" && sqltree.Equal(key, n) })
	}
	g := &grouping{selection: s, keys: Both(columns)}
	for _, set := range sets {
		var own []*Column
		for _, i := range set {
			own = Both(own, columns[i:i+1])
		}
		g.sets = append(g.sets, own)
	}
	for _, tree := range trees {
		lift(tree, func(n sqltree.Node) *Column {
			switch at := keyOf(n); {
			case at >= 0:
				return g.outer(columns[at])
			case s.IsAggregate(n):
				return g.outer(g.aggregate(n))
			case n.Type() == "GROUPING_FUNCTION":
				var asked []*Column
				for _, key := range n.List("children") {
					if keyOf(key) < 0 {
						s.GiveUp("it asks for the grouping of what it does not group by")
					}
					asked = append(asked, columns[keyOf(key)])
				}
				return g.outer(g.mask(asked))
			}
			return nil
		})
	}
	g.finish()
}

// grouping is a GROUP BY in the making. With several sets it is a union of groupings, which has columns of its own.
type grouping struct {
	*selection
	keys []*Column
	sets [][]*Column
	defs []Def
	// masks has the keys that each call of grouping() asks for.
	masks map[*Column][]*Column
	// inner lists the keys, aggregates and masks that are read, and outers the union's column for each.
	inner, outers []*Column
}

func (g *grouping) aggregate(call sqltree.Node) *Column {
	g.attach(&g.rel, call)
	if reads := g.readsOf(call); len(reads) > 0 && len(Among(reads, g.rel.Columns())) == 0 {
		g.GiveUp("one of its subqueries aggregates the rows around it")
	}
	g.takesOrder = g.takesOrder || TakesOrder(call) || strings.HasPrefix(call.Text("function_name"), "json_group")
	return g.defineOnce(&g.defs, call)
}

func (g *grouping) mask(keys []*Column) *Column {
	c := g.Define(g.Parse("0::BIGINT")).Out
	if g.masks == nil {
		g.masks = map[*Column][]*Column{}
	}
	g.masks[c] = keys
	return c
}

// outer gives the column by which later steps read one of the grouping's.
func (g *grouping) outer(c *Column) *Column {
	at := slices.Index(g.inner, c)
	if at >= 0 {
		return g.outers[at]
	}
	outer := c
	if len(g.sets) > 1 {
		outer = g.NewColumn(c.Type, c.Shown)
		outer.Labels, outer.Measure = slices.Clone(c.Labels), c.Measure
	}
	g.inner, g.outers = append(g.inner, c), append(g.outers, outer)
	return outer
}

func (g *grouping) finish() {
	if len(g.sets) <= 1 {
		g.rel, _ = g.branch(g.rel, slices.Concat(g.sets...))
		return
	}
	input := &Shared{g.rel, Among(g.rel.Columns(), Both(g.keys, ReadBy(g.defs)))}
	union := &Union{Cols: g.outers}
	for _, set := range g.sets {
		branch, from := g.branch(input, set)
		union.Branches, union.From = append(union.Branches, branch), append(union.From, from)
	}
	g.rel = union
}

// branch is the grouping by one set, and its column for each of inner.
func (g *grouping) branch(input Rel, set []*Column) (Rel, []*Column) {
	r, from := &Extend{Input: &Aggregate{Input: input, Keys: set, Defs: g.defs}}, slices.Clone(g.inner)
	for i, c := range g.inner {
		if keys, isMask := g.masks[c]; isMask {
			mask := 0
			for _, key := range keys {
				if mask *= 2; !slices.Contains(set, key) {
					mask++
				}
			}
			r.Defs = append(r.Defs, Def{c, g.Parse("%d::BIGINT", mask)})
		} else if slices.Contains(g.keys, c) && !slices.Contains(set, c) {
			from[i] = nil
		}
	}
	if r.Defs == nil {
		return r.Input, from
	}
	return r, from
}
