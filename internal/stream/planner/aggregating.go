package planner

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"serac/internal/sql/duck"
	"serac/internal/sql/sqltree"
	"serac/internal/sql/syntax"
	"serac/internal/stream/plan"
)

// The aggregating route stores one row for each pane and key, in place of the
// stream's rows. That row has the columns that the SELECT uses outside its
// aggregates, under their own names, and a partial state for each aggregate. So
// the SELECT runs over it unchanged, except that sum(x) becomes the merge of a state.

// mergeable are the aggregates whose partial states merge to the same result in
// any order. A test compares each with the general route.
var mergeable = append(strings.Fields(`min max bool_and bool_or bit_and bit_or bit_xor
	arg_min arg_max argmin argmax min_by max_by`), measures...)

var measures = strings.Fields(`count count_star count_if countif sum fsum sumkahan kahan_sum avg mean favg product approx_count_distinct
	stddev stddev_samp stddev_pop variance var_samp var_pop sem covar_pop covar_samp corr
	regr_avgx regr_avgy regr_count regr_intercept regr_r2 regr_slope regr_sxx regr_sxy regr_syy`)

// partials rewrites one SELECT for the aggregating route.
type partials struct {
	binder
	slot    *plan.Slot
	columns []string   // of the input
	lookups []string   // the aliases of the tables that are joined to the input
	paths   [][]string // the input's columns and fields that must stay
	guard   guard
}

// tryAggregating moves a call to the aggregating route if that is exact, and
// otherwise leaves the query as it was.
func (w *slotting) tryAggregating(index int, call *call) error {
	node, ref := groupingOver(call, w.root)
	if node == nil {
		return nil
	}
	general, s := w.node.Slots[index], *w.node.Slots[index]
	s.Keys, s.Aggregating, s.Alias = nil, true, ref.Text("alias")
	p := &partials{binder: w.binder, slot: &s, columns: call.columns}

	// Only these fields are rewritten. FROM holds other calls, which must stay in place.
	original := sqltree.Node{}
	for _, field := range []string{"select_list", "modifiers", "where_clause", "having", "qualify"} {
		original[field] = node[field]
	}
	saved := original.Clone()
	w.node.Slots[index] = &s
	exact, err := p.rewrite(node)
	if exact && err == nil && w.spellClosing() == nil {
		w.node.ByGroup = len(w.node.Slots) == 1 && sqltree.Equal(node, w.root) && byGroup(node, &s)
		return nil
	}
	w.node.Slots[index] = general
	for field := range original {
		node[field] = saved[field]
	}
	return err
}

// byGroup tells a grouping that keeps apart all of a slot's keys, and whose groups each stand by themselves.
func byGroup(node sqltree.Node, slot *plan.Slot) bool {
	groups := node.List("group_expressions")
	if node.Text("aggregate_handling") == "FORCE_AGGREGATES" {
		groups = node.List("select_list")
	}
	grouped := func(name string) bool {
		return slices.ContainsFunc(groups, func(n sqltree.Node) bool {
			names := n.Texts("column_names")
			return len(names) > 0 && strings.EqualFold(names[len(names)-1], name)
		})
	}
	mixes := func(n sqltree.Node) bool {
		return n.Class() == "WINDOW" || n.Class() == "SUBQUERY" || n.Type() == "DISTINCT_MODIFIER"
	}
	return (slot.Window.FixedSize() || grouped("window_start")) && len(node.Indexes("group_sets")) <= 1 && !node.Has(mixes) &&
		!slices.ContainsFunc(slot.Keys, func(key plan.Key) bool { return !grouped(key.Name) })
}

// groupingOver finds the SELECT that groups a call's rows directly, or after
// looking each up in tables, and the call's item in its FROM clause.
func groupingOver(call *call, tree sqltree.Node) (node, ref sqltree.Node) {
	call.node["serac_mark"] = true
	defer delete(call.node, "serac_mark")
	tree.Walk(func(n sqltree.Node) bool {
		item := n.Child("from_table")
		for item.Type() == "JOIN" && slices.Contains([]string{"INNER", "LEFT", "SEMI", "ANTI"}, item.Text("join_type")) &&
			slices.Contains([]string{"REGULAR", "CROSS"}, item.Text("ref_type")) && isLookup(item.Child("right")) {
			item = item.Child("left")
		}
		if item.Child("subquery", "node").Flag("serac_mark") && len(item.Texts("column_name_alias")) == 0 && groups(n) != nil {
			node, ref = n, item
		}
		return node == nil
	})
	return node, ref
}

func isLookup(ref sqltree.Node) bool { return ref.Type() == "BASE_TABLE" }

func (p *partials) rewrite(node sqltree.Node) (exact bool, err error) {
	joins := joinsOf(node)
	for _, join := range joins {
		p.lookups = append(p.lookups, strings.ToLower(join.Child("right").Text("alias")))
		p.guard.undecided = p.guard.undecided || join.Text("join_type") != "LEFT"
	}
	if p.needsRows(node, joins) {
		return false, nil
	}
	if err := p.pushFilters(node); err != nil {
		return false, err
	}
	exact = true
	for _, expr := range expressions(node) {
		walkExpression(expr, func(n sqltree.Node) bool {
			if !isAggregate(n) || err != nil {
				return true
			}
			var ok bool
			ok, err = p.split(n)
			exact = exact && ok
			return false
		})
	}
	p.slot.Partials = append(p.slot.Partials, p.guard.faultPartial()...)
	// HAVING, QUALIFY and ORDER BY reach the input only through these.
	for _, expr := range slices.Concat(node.List("select_list"), beforeGrouping(node, joins)) {
		p.keep(expr)
	}
	for _, join := range joins {
		for _, name := range join.Texts("using_columns") {
			p.keep(sqltree.Node{"column_names": []any{name}})
		}
	}
	slices.SortFunc(p.paths, slices.Compare)
	p.slot.Keys = keysOf(nil, p.paths)
	// What is left of these runs once for a partial, where it must run once for each row.
	return exact && !slices.ContainsFunc(beforeGrouping(node, joins), isRandom), err
}

// path resolves a reference to the input's column and the fields below it, or nil.
func (p *partials) path(reference sqltree.Node) []string {
	names := reference.Reference()
	switch {
	case len(names) < 2:
	case strings.EqualFold(names[0], p.slot.Alias):
		names = names[1:]
	case slices.Contains(p.lookups, strings.ToLower(names[0])): // a table's name comes before a struct's
		return nil
	}
	for _, column := range p.columns {
		if len(names) > 0 && strings.EqualFold(column, names[0]) {
			return append([]string{column}, names[1:]...)
		}
	}
	return nil
}

func (p *partials) keep(expr sqltree.Node) {
	expr.Walk(func(n sqltree.Node) bool {
		if path := p.path(n); path != nil {
			p.paths = append(p.paths, path)
		}
		return true
	})
}

// keysOf keeps, of a struct, only the fields in use: the others would make every row a key of its own.
func keysOf(prefix []string, paths [][]string) []plan.Key {
	var keys []plan.Key
	for _, path := range paths {
		name := path[len(prefix)]
		if slices.ContainsFunc(keys, func(k plan.Key) bool { return strings.EqualFold(k.Name, name) }) {
			continue
		}
		here := path[:len(prefix)+1]
		below := slices.DeleteFunc(slices.Clone(paths), func(other []string) bool { return !strings.EqualFold(other[len(prefix)], name) })
		var parts []string
		if slices.ContainsFunc(below, func(other []string) bool { return len(other) == len(here) }) {
			keys = append(keys, plan.Key{Name: name, SQL: duck.Dotted(here)})
			continue
		}
		for _, field := range keysOf(here, below) {
			parts = append(parts, duck.Ident(field.Name)+" := "+field.SQL)
		}
		keys = append(keys, plan.Key{Name: name, SQL: "struct_pack(" + strings.Join(parts, ", ") + ")"})
	}
	return keys
}

// local tells whether an expression can be computed from an input row alone.
func (p *partials) local(expr sqltree.Node) bool {
	return !contains(expr, func(n sqltree.Node) bool {
		return n.Class() == "SUBQUERY" || n.Reference() != nil && !p.readsInput(n)
	})
}

// pushFilters moves conditions ahead of the partial aggregation. A session's
// must wait: a row that fails them still joins its neighbours.
func (p *partials) pushFilters(node sqltree.Node) error {
	var kept []sqltree.Node
	for _, condition := range node.Child("where_clause").Conjuncts() {
		sql, err := p.spell(condition)
		switch {
		case err != nil:
			return err
		case p.local(condition) && !p.slot.Sessions():
			p.slot.Filters = append(p.slot.Filters, sql)
		case p.local(condition) && !calls(condition, clocks):
			kept, p.guard.conditions = append(kept, condition), append(p.guard.conditions, sql)
		default:
			kept, p.guard.undecided = append(kept, condition), true
		}
	}
	switch len(kept) {
	case 0:
		node["where_clause"] = nil
	case 1:
		node["where_clause"] = kept[0]
	default:
		node.Child("where_clause").SetList("children", kept...)
	}
	return nil
}

// split replaces an aggregate with the merge of its partial states, if it can.
func (p *partials) split(aggregate sqltree.Node) (ok bool, err error) {
	name := strings.ToLower(aggregate.Text("function_name"))
	if aggregate.Flag("distinct") {
		// DuckDB merges DISTINCT states wrongly. With its arguments among the keys,
		// the aggregate sees each value and needs no state.
		p.keep(aggregate)
		return !isRandom(aggregate), nil
	}
	ordered := len(aggregate.Child("order_bys").List("orders")) > 0
	if !slices.Contains(mergeable, name) || ordered || aggregate.Flag("export_state") || !p.local(aggregate) {
		return false, nil
	}
	sql, err := p.spell(aggregate)
	if err != nil {
		return false, err
	}
	same := func(other plan.Partial) bool { return syntax.Canonical(other.Aggregate) == syntax.Canonical(sql) }
	i := slices.IndexFunc(p.slot.Partials, same)
	if i < 0 {
		guarded, err := p.guarded(aggregate)
		if err != nil {
			return false, err
		}
		i = len(p.slot.Partials)
		partial := plan.Partial{Name: "serac_state" + strconv.Itoa(i), Function: name, Aggregate: sql, SQL: guarded}
		p.slot.Partials = append(p.slot.Partials, partial)
	}
	merged := "finalize(combine_aggr(" + p.slot.Partials[i].Name + "))"
	if len(p.guard.faults) > 0 {
		fault := "finalize(combine_aggr(" + faultState + "))"
		merged = fmt.Sprintf("CASE WHEN %s IS NULL THEN %s ELSE error(%[1]s) END", fault, merged)
	}
	merge, err := p.parse(merged)
	if err != nil {
		return false, err
	}
	aggregate.Become(merge)
	return true, nil
}

// parse reads an expression of our own.
func (p *partials) parse(sql string) (sqltree.Node, error) {
	query, err := sqltree.ParseGenerated(p.ctx, p.conn, "SELECT "+sql)
	if err != nil {
		return nil, err
	}
	return query.List("select_list")[0], nil
}

// spell is an expression's SQL, without its alias.
func (p *partials) spell(expr sqltree.Node) (string, error) {
	query, err := sqltree.ParseGenerated(p.ctx, p.conn, "SELECT 1")
	if err != nil {
		return "", err
	}
	expr = expr.Clone()
	expr["alias"] = ""
	query.SetList("select_list", expr)
	sql, err := sqltree.SQL(p.ctx, p.conn, query)
	return strings.TrimPrefix(sql, "SELECT "), err
}
