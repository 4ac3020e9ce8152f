package window

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"serac/internal/duck"
	"serac/internal/eventtime"
	"serac/internal/sqltree"
	"serac/internal/syntax"
)

// The aggregating route stores one row for each pane and key, in place of the
// stream's rows. That row has the columns that the SELECT uses outside its
// aggregates, under their own names, and a partial state for each aggregate. So
// the SELECT runs over it unchanged, except that sum(x) becomes the merge of a state.

// mergeable are the aggregates whose partial states merge to the same result in
// any order. A test compares each with the general route.
var mergeable = append(strings.Fields("min max bool_and bool_or bit_and bit_or bit_xor arg_min arg_max argmin argmax min_by max_by"), measures...)

var measures = strings.Fields(`count count_star count_if countif sum fsum sumkahan kahan_sum avg mean favg product approx_count_distinct
	stddev stddev_samp stddev_pop variance var_samp var_pop sem covar_pop covar_samp corr
	regr_avgx regr_avgy regr_count regr_intercept regr_r2 regr_slope regr_sxx regr_sxy regr_syy`)

// partials rewrites one SELECT for the aggregating route.
type partials struct {
	*analysis
	ctx   context.Context
	conn  *duck.Conn
	slot  *slot
	paths [][]string // the input's columns and fields that must stay
}

// tryAggregating moves a call to the aggregating route if that is exact, and
// otherwise leaves the query as it was.
func (c *Compiler) tryAggregating(ctx context.Context, q *Query, index int, call *call, tree sqltree.Node, a *analysis) error {
	node, ref := groupingOver(call, tree, a)
	if node == nil {
		return nil
	}
	general, s := q.slots[index], *q.slots[index]
	s.keys, s.aggregating, s.alias = nil, true, ref.Text("alias")
	p := &partials{analysis: a, ctx: ctx, conn: c.Conn, slot: &s}

	// Only these fields are rewritten. FROM holds other calls, which must stay in place.
	original := sqltree.Node{}
	for _, field := range []string{"select_list", "modifiers", "where_clause", "having", "qualify"} {
		original[field] = node[field]
	}
	saved := original.Clone()
	q.slots[index] = &s
	exact, err := p.rewrite(node)
	if exact && err == nil {
		if q.sql, err = sqltree.SQL(ctx, c.Conn, tree); err == nil && q.binds(ctx) == nil {
			return nil
		}
	}
	q.slots[index] = general
	for field := range original {
		node[field] = saved[field]
	}
	return err
}

// groupingOver finds the SELECT that groups a call's rows directly, or after
// looking each up in tables, and the call's item in its FROM clause.
func groupingOver(call *call, tree sqltree.Node, a *analysis) (node, ref sqltree.Node) {
	call.node["serac_mark"] = true
	defer delete(call.node, "serac_mark")
	tree.Walk(func(n sqltree.Node) bool {
		item := n.Child("from_table")
		for item.Type() == "JOIN" && slices.Contains([]string{"INNER", "LEFT", "SEMI", "ANTI"}, item.Text("join_type")) &&
			slices.Contains([]string{"REGULAR", "CROSS"}, item.Text("ref_type")) && isLookup(item.Child("right")) {
			item = item.Child("left")
		}
		if item.Child("subquery", "node").Flag("serac_mark") && len(item.Texts("column_name_alias")) == 0 && a.groups(n) != nil {
			node, ref = n, item
		}
		return node == nil
	})
	return node, ref
}

func isLookup(ref sqltree.Node) bool { return ref.Type() == "BASE_TABLE" }

func (p *partials) rewrite(node sqltree.Node) (exact bool, err error) {
	if slices.ContainsFunc(expressions(node), func(expr sqltree.Node) bool {
		return contains(expr, func(n sqltree.Node) bool { return n.Class() == "STAR" || n.Class() == "POSITIONAL_REFERENCE" })
	}) {
		return false, nil
	}
	if err := p.pushFilters(node); err != nil {
		return false, err
	}
	exact = true
	for _, expr := range expressions(node) {
		walkExpression(expr, func(n sqltree.Node) bool {
			if !p.isAggregate(n) || err != nil {
				return true
			}
			var ok bool
			ok, err = p.split(n)
			exact = exact && ok
			return false
		})
	}
	// HAVING, QUALIFY and ORDER BY reach the input only through these.
	for _, expr := range slices.Concat(node.List("select_list"), node.List("group_expressions"), []sqltree.Node{node.Child("where_clause")}) {
		p.keep(expr)
	}
	for join := node.Child("from_table"); join.Type() == "JOIN"; join = join.Child("left") {
		p.keep(join.Child("condition"))
		for _, name := range join.Texts("using_columns") {
			p.keep(sqltree.Node{"column_names": []any{name}})
		}
	}
	slices.SortFunc(p.paths, slices.Compare)
	p.slot.keys = keysOf(nil, p.paths)
	return exact, err
}

// path resolves a reference to the input's column and the fields below it, or nil.
func (p *partials) path(reference sqltree.Node) []string {
	names := reference.Texts("column_names")
	if len(names) > 1 && strings.EqualFold(names[0], p.slot.alias) {
		names = names[1:]
	}
	for _, column := range p.slot.inputNames {
		if len(names) > 0 && strings.EqualFold(column, names[0]) && !isBound(column) {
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
func keysOf(prefix []string, paths [][]string) []key {
	var keys []key
	for _, path := range paths {
		name := path[len(prefix)]
		if slices.ContainsFunc(keys, func(k key) bool { return strings.EqualFold(k.name, name) }) {
			continue
		}
		here := path[:len(prefix)+1]
		below := slices.DeleteFunc(slices.Clone(paths), func(other []string) bool { return !strings.EqualFold(other[len(prefix)], name) })
		var parts []string
		if slices.ContainsFunc(below, func(other []string) bool { return len(other) == len(here) }) {
			for _, part := range here {
				parts = append(parts, duck.Ident(part))
			}
			keys = append(keys, key{name, strings.Join(parts, ".")})
			continue
		}
		for _, field := range keysOf(here, below) {
			parts = append(parts, duck.Ident(field.name)+" := "+field.sql)
		}
		keys = append(keys, key{name, "struct_pack(" + strings.Join(parts, ", ") + ")"})
	}
	return keys
}

// local tells whether an expression can be computed from an input row alone.
func (p *partials) local(expr sqltree.Node) bool {
	return !contains(expr, func(n sqltree.Node) bool {
		return n.Class() == "SUBQUERY" || n.Class() == "COLUMN_REF" && p.path(n) == nil
	})
}

// pushFilters moves conditions ahead of the partial aggregation. A session's
// must wait: a row that fails them still joins its neighbours.
func (p *partials) pushFilters(node sqltree.Node) error {
	var kept []sqltree.Node
	for _, condition := range node.Child("where_clause").Conjuncts() {
		if p.slot.window.Kind == eventtime.Session || !p.local(condition) {
			kept = append(kept, condition)
			continue
		}
		sql, err := p.spell(condition)
		if err != nil {
			return err
		}
		p.slot.filters = append(p.slot.filters, sql)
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
		return true, nil
	}
	if !slices.Contains(mergeable, name) || len(aggregate.Child("order_bys").List("orders")) > 0 || aggregate.Flag("export_state") || !p.local(aggregate) {
		return false, nil
	}
	sql, err := p.spell(aggregate)
	if err != nil {
		return false, err
	}
	i := slices.IndexFunc(p.slot.states, func(state string) bool { return syntax.Canonical(state) == syntax.Canonical(sql) })
	if i < 0 {
		i, p.slot.states = len(p.slot.states), append(p.slot.states, sql)
	}
	merge, err := sqltree.ParseGenerated(p.ctx, p.conn, fmt.Sprintf("SELECT finalize(combine_aggr(%s))", stateName(i)))
	if err != nil {
		return false, err
	}
	aggregate.Become(merge.List("select_list")[0])
	return true, nil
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
