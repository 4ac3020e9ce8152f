package planner

import (
	"fmt"
	"slices"
	"strings"

	"serac/internal/sql/duck"
	"serac/internal/sql/sqltree"
	"serac/internal/stream/algebra"
	"serac/internal/stream/change"
	"serac/internal/stream/plan"
)

// grouping is the lowering of a GROUP BY that updates. Its aggregates are dealt to sides, each of which keeps what
// its own need: partials, rows, or either of those over a stage of distinct values. Its query joins their results.
type grouping struct {
	*lowering
	keys columns
	node *plan.Node
	// results has a query of the keys and some aggregates for each side.
	results []string
	// steady says that the same state always gives the same output.
	steady bool
}

func (l *lowering) group(input part, keys columns, defs []algebra.Def) part {
	input = l.settled(input)
	g := &grouping{lowering: l, keys: keys, node: &plan.Node{Kind: plan.Keyed, Does: "grouping" + by(keys)}}
	g.steady = !l.General && g.exact(input, keys)
	if len(defs) == 0 && len(keys) > 0 {
		g.node.Does = "distinct values" + strings.Replace(by(keys), "by", "of", 1)
	}
	var plain []algebra.Def
	var distinct [][]algebra.Def
	for _, d := range defs {
		at := slices.IndexFunc(distinct, func(same []algebra.Def) bool { return sqltree.Equal(argument(same[0]), argument(d)) })
		switch {
		case l.General || !d.Tree.Flag("distinct") || len(d.Tree.Arguments()) != 1 || hasOrder(d) || algebra.TakesOrder(d.Tree):
			plain = append(plain, d)
		case at < 0:
			distinct = append(distinct, []algebra.Def{d})
		default:
			distinct[at] = append(distinct[at], d)
		}
	}
	g.deal(input, plain) // even with no aggregate, since it tells that a group is in use when no new value comes
	for _, same := range distinct {
		g.deal(g.distinctValues(input, same))
	}
	return g.finish(input, defs)
}

func argument(d algebra.Def) sqltree.Node {
	if arguments := d.Tree.Arguments(); len(arguments) > 0 {
		return arguments[0]
	}
	return nil
}

func hasOrder(d algebra.Def) bool { return len(d.Tree.Child("order_bys").List("orders")) > 0 }

// exact tells whether equal values of some columns are the same.
func (l *lowering) exact(p part, cols columns) bool {
	collates := collated(&plan.Node{Query: p.sql, Inputs: l.streamsIn(p.sql)})
	return !slices.ContainsFunc(cols, func(c *algebra.Column) bool { return !change.Exact(c.Type, collates) })
}

// distinctValues gives the distinct arguments of some aggregates in each group, with whether each one's FILTER
// lets the value count, and the aggregates over those.
func (g *grouping) distinctValues(input part, defs []algebra.Def) (part, []algebra.Def) {
	input, value := g.withKey(input, []algebra.Expr{g.Expr(argument(defs[0]))})
	var flags, over []algebra.Def
	for _, d := range defs {
		call := d.Tree.Clone()
		call["distinct"], call.List("arguments")[0]["expression"] = false, algebra.Ref(value[0])
		if filter := call.Child("filter"); filter != nil {
			flag, passes := g.Define(g.Parse("bool_or(%s)", g.Expr(filter).SQL)), "%s"
			if input.changing {
				flag, passes = g.Define(g.Parse("count(*) FILTER (WHERE %s)", g.Expr(filter).SQL)), "%s > 0"
			}
			flags, call["filter"] = append(flags, flag), g.Parse(passes, flag.Out.Name()).Tree
		}
		over = append(over, algebra.Def{Out: d.Out, Expr: g.Expr(call)})
	}
	keys := algebra.Both(g.keys, value)
	values := g.group(input, keys, flags)
	values.node.Ageless = len(keys) - len(g.keys)
	return values, over
}

// deal adds the sides for some aggregates of a part.
func (g *grouping) deal(input part, defs []algebra.Def) {
	var partial, others []algebra.Def
	for _, d := range defs {
		if g.hasPartials(input, d) {
			partial = append(partial, d)
		} else {
			others = append(others, d)
		}
	}
	if g.General || others != nil {
		g.keepRows(input, others)
	}
	if !g.General && (partial != nil || others == nil) {
		g.keepPartials(input, partial)
	}
}

var exactNumbers = strings.Fields("TINYINT SMALLINT INTEGER BIGINT HUGEINT DECIMAL")

// summed tells an aggregate that follows exactly from sums, which can be taken back.
func (l *lowering) summed(d algebra.Def) bool {
	return functionIn(d.Tree, []string{"count", "count_star"}) ||
		functionIn(d.Tree, []string{"sum", "avg", "mean"}) && slices.Contains(exactNumbers, l.TypeOf(l.Expr(argument(d))).Name)
}

func (g *grouping) hasPartials(input part, d algebra.Def) bool {
	switch {
	case g.General || d.Tree.Flag("distinct") || hasOrder(d):
		return false
	case g.summed(d):
		return true
	case input.changing || !functionIn(d.Tree, mergeable) || wantsSeveral(d.Tree) && !functionIn(d.Tree, measures):
		return false
	case functionIn(d.Tree, []string{"min", "max"}):
		return true
	}
	return g.exact(input, d.Reads) || functionIn(d.Tree, measures) && g.Binds(g.exported(d), d.Reads)
}

func (g *grouping) exported(d algebra.Def) string { return d.SQL + " EXPORT_STATE" }

// isSteady tells an aggregate whose result does not depend on the order of rows, even in its last digit.
func (g *grouping) isSteady(input part, d algebra.Def) bool {
	return g.summed(d) || g.exact(input, columns{d.Out}) && !wantsSeveral(d.Tree) &&
		functionIn(d.Tree, strings.Fields("min max bool_and bool_or bit_and bit_or bit_xor count_if countif"))
}

// keepRows adds a side on the general route. Where rows only come, first() and list() go by the order in which they did.
func (g *grouping) keepRows(input part, defs []algebra.Def) {
	s := g.side(input.picking(algebra.Both(g.keys, algebra.ReadBy(defs))), g.keys, "the rows")
	s.Once = !g.General
	defs = slices.Clone(defs)
	for i, d := range defs {
		g.steady = g.steady && g.isSteady(input, d)
		s.Once = s.Once && functionIn(d.Tree, ignoreRepeats) && !wantsSeveral(d.Tree) && (input.changing || g.exact(input, d.Reads))
		if algebra.TakesOrder(d.Tree) && !d.Tree.Flag("distinct") && !input.changing {
			call := d.Tree.Clone()
			call["order_bys"] = g.Parse("list(1 ORDER BY %s)", plan.Number).Tree["order_bys"]
			s.Numbered, defs[i].Expr = true, g.Expr(call)
		}
	}
	s.Once = s.Once && !s.Numbered
	g.add(s, algebra.Grouped(slot(len(g.results)), g.keys, algebra.Items(defs)))
}

func (g *grouping) add(s *plan.Side, result string) {
	g.node.Sides, g.results = append(g.node.Sides, s), append(g.results, result)
}

// keepPartials adds a side with one row for each key in each run.
func (g *grouping) keepPartials(input part, defs []algebra.Def) {
	s := g.side(input.picking(algebra.Both(g.keys, algebra.ReadBy(defs))), g.keys, "partial aggregates")
	p := &sums{lowering: g.lowering, side: s, signed: input.changing}
	p.add(change.Weight, "count(*)", "sum("+change.Weight+")", "BIGINT")
	items := ""
	for _, d := range defs {
		g.steady = g.steady && g.isSteady(input, d)
		var value string
		switch name := strings.ToLower(d.Tree.Text("function_name")); {
		case g.summed(d):
			value = p.of(d)
		case name == "min" || name == "max" || name == "bool_or" || name == "bool_and":
			value = p.merged(plan.Partial{SQL: d.SQL}, name)
		default:
			value = "finalize(" + p.merged(plan.Partial{SQL: g.exported(d), Function: name}, "combine_aggr") + ")"
		}
		items += ", " + value + " AS " + d.Out.Name()
	}
	result := algebra.Grouped(slot(len(g.results)), g.keys, items)
	if input.changing {
		s.Alive = strings.Join(p.nonZero, " OR ")
	}
	if len(g.keys) > 0 {
		result += " HAVING sum(" + change.Weight + ") > 0"
	}
	g.add(s, result)
}

func (g *grouping) finish(input part, defs []algebra.Def) part {
	cols := slices.Concat(g.keys, algebra.Outs(defs))
	known := facts{unique: true, key: g.keys, required: algebra.Among(input.required, g.keys)}
	known.changing = input.changing || len(defs) > 0 || len(g.keys) == 0 || !g.steady
	if !g.steady {
		g.remembering(g.node, g.keys, cols)
	}
	if len(g.keys) == 0 && !slices.ContainsFunc(g.node.Sides, func(s *plan.Side) bool { return s.Partials == nil }) {
		g.node.Frees = bySize
	}
	from := "(" + g.results[0] + ") r0"
	for i, result := range g.results[1:] {
		conditions := []string{"true"}
		for _, name := range algebra.Names(g.keys) {
			conditions = append(conditions, fmt.Sprintf("r0.%s IS NOT DISTINCT FROM r%d.%[1]s", name, i+1))
		}
		from += fmt.Sprintf(" JOIN (%s) r%d ON %s", result, i+1, strings.Join(conditions, " AND "))
	}
	g.node.Closing = algebra.Pick("SELECT * FROM "+from, cols)
	return g.stage(g.node, cols, known)
}

// sums makes the partials of counts, exact sums and averages. They are plain numbers, which a row that is taken back lowers.
type sums struct {
	*lowering
	side    *plan.Side
	signed  bool
	nonZero []string
}

// add makes a partial of a type, and spells its total. It is computed one way from rows that come, and another from weighted ones.
func (p *sums) add(name, unsigned, signed, typeSQL string) string {
	if p.signed {
		unsigned = signed
	}
	total := func(sql string) string { return fmt.Sprintf("CAST(coalesce(%s, 0) AS %s)", sql, typeSQL) }
	at := slices.IndexFunc(p.side.Partials, func(other plan.Partial) bool { return other.SQL == total(unsigned) })
	if at < 0 {
		at, p.nonZero = len(p.side.Partials), append(p.nonZero, name+" <> 0")
		p.side.Partials = append(p.side.Partials, plan.Partial{Name: name, SQL: total(unsigned), Merge: total("sum(" + name + ")")})
	}
	return p.side.Partials[at].Merge
}

func (p *sums) nextName() string { return fmt.Sprint("serac_p", len(p.side.Partials)) }

// merged adds a partial that a function merges, and spells that.
func (p *sums) merged(partial plan.Partial, function string) string {
	partial.Name = p.nextName()
	partial.Merge = function + "(" + partial.Name + ")"
	p.side.Partials = append(p.side.Partials, partial)
	return partial.Merge
}

// of spells an aggregate from its partials.
func (p *sums) of(d algebra.Def) string {
	value, given := p.counted(d.Tree, "filter")
	count := p.side.Partials[0].Merge
	if value != "1" {
		count = p.add(p.nextName(), "count("+value+")", fmt.Sprintf("sum(if((%s) IS NULL, 0, %s))", value, change.Weight), "BIGINT")
	}
	if functionIn(d.Tree, []string{"count", "count_star"}) {
		return count
	}
	weighed := func(sign string) string {
		return fmt.Sprintf("coalesce(sum(%s) FILTER (WHERE %s %s 0), 0)", value, change.Weight, sign)
	}
	sum := p.add(p.nextName(), "sum("+value+")", weighed(">")+" - "+weighed("<"), sumType(given))
	return fromSums(d, sum, count)
}

// counted spells the value that a call takes of a row, which is NULL if the row does not pass its FILTER. It also gives its type.
func (l *lowering) counted(call sqltree.Node, filterField string) (value string, t duck.Type) {
	e := l.Parse("1")
	if arguments := call.Arguments(); len(arguments) > 0 {
		e = l.Expr(arguments[0])
	}
	if filter := call.Child(filterField); filter != nil {
		return fmt.Sprintf("CASE WHEN %s THEN %s END", l.Expr(filter).SQL, e.SQL), l.TypeOf(e)
	}
	return e.SQL, l.TypeOf(e)
}

// sumType holds any sum of a type's values, and comes back from Parquet unchanged.
func sumType(t duck.Type) string {
	if t.Name == "DOUBLE" || t.Name == "FLOAT" {
		return "DOUBLE"
	}
	return fmt.Sprintf("DECIMAL(38,%d)", t.Scale)
}

// fromSums spells a sum or an average. The last digit of DuckDB's own average depends on its plan.
func fromSums(d algebra.Def, sum, count string) string {
	if strings.EqualFold(d.Tree.Text("function_name"), "sum") {
		return fmt.Sprintf("CASE WHEN %s > 0 THEN CAST(%s AS %s) END", count, sum, d.Out.Type.SQL())
	}
	return fmt.Sprintf("CASE WHEN %s > 0 THEN CAST(%s AS DOUBLE) / %[1]s END", count, sum)
}
