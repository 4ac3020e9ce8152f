package planner

import (
	"fmt"
	"slices"
	"strings"

	"serac/internal/base/eventtime"
	"serac/internal/sql/sqltree"
	"serac/internal/stream/algebra"
	"serac/internal/stream/plan"
)

func ordering(order []algebra.Order) (cols columns) {
	for _, o := range order {
		cols = append(cols, o.Column)
	}
	return cols
}

// overing is the lowering of the window functions with one PARTITION BY and ORDER BY.
type overing struct {
	*lowering
	*algebra.Over
}

func (l *lowering) over(r *algebra.Over, where []algebra.Expr, need columns) part {
	read := algebra.Both(need, algebra.ReadIn(where))
	defs := algebra.Wanted(r.Defs, read)
	if len(defs) == 0 {
		return l.lowerWhere(r.Input, where, need)
	}
	o, input := overing{l, r}, l.lower(r.Input, algebra.Needs(r, read)[0])
	if reaches := o.reaches(input, defs); reaches != nil {
		return o.timed(input, defs, reaches, where, need)
	}
	return o.keyed(input, defs, where, need)
}

// tieBreak orders equal rows as they came. Under a time that descends, as for the latest row, the later one is first.
func (o overing) tieBreak() string {
	if len(o.Order) > 0 && o.Order[0].Descending && strings.HasPrefix(o.Order[0].Column.Type.Name, "TIMESTAMP") {
		return plan.Number + " DESC"
	}
	return plan.Number
}

// countsRows tells a call for which equal rows are no peers.
func countsRows(call sqltree.Node) bool {
	return strings.HasSuffix(call.Text("start"), "_ROWS") || strings.HasSuffix(call.Text("end"), "_ROWS") ||
		slices.Contains([]string{"row_number", "lag", "lead", "ntile"}, strings.ToLower(call.Text("function_name")))
}

// untied has the calls that count rows order equal ones by a further item.
func (o overing) untied(defs []algebra.Def, item string) []algebra.Def {
	defs, last := slices.Clone(defs), o.Parse("rank() OVER (ORDER BY %s)", item).Tree.List("orders")[0]
	for i, d := range defs {
		if countsRows(d.Tree) && d.Tree.Text("exclude_clause") == "NO_OTHER" {
			call := d.Tree.Clone()
			call.SetList("orders", append(call.List("orders"), last)...)
			defs[i].Expr = o.Expr(call)
		}
	}
	return defs
}

func isCall(d algebra.Def, names ...string) bool {
	return slices.Contains(names, strings.ToLower(d.Tree.Text("function_name"))) && len(d.Tree.List("arg_orders")) == 0
}

// top is the greatest rank that some conditions let through, or 0 if there is none.
func (o overing) top(rank algebra.Def, where []algebra.Expr) (most int64) {
	for _, c := range o.Comparisons(where) {
		n, isNumber := c.B.Integer()
		if c.Operator == "<" {
			n--
		}
		if isNumber && c.A.Column() == rank.Out && slices.Contains([]string{"<", "<=", "="}, c.Operator) && (most == 0 || n < most) {
			most = max(n, 1)
		}
	}
	if !isCall(rank, "row_number", "rank", "dense_rank") {
		return 0
	}
	return most
}

// facts gives what is known of the rows that come of some calls.
func (o overing) facts(input part, defs []algebra.Def, where []algebra.Expr, need columns) facts {
	known := input.facts
	for _, d := range defs {
		switch {
		case !isCall(d, "row_number"):
			continue
		case o.top(d, where) == 1:
			known.unique, known.key = true, o.Partition
		case !known.unique || !algebra.Within(known.key, need):
			known.unique, known.key = true, append(slices.Clone(o.Partition), d.Out)
		}
		known.required = algebra.Both(known.required, columns{d.Out})
	}
	return known
}

func (o overing) name(defs []algebra.Def, where []algebra.Expr) string {
	switch top := o.top(defs[0], where); {
	case top == 1 && isCall(defs[0], "row_number") && len(o.Partition) > 0:
		return "deduplication" + by(o.Partition)
	case top > 0:
		return fmt.Sprint("top ", top, by(o.Partition))
	}
	return "OVER" + by(o.Partition)
}

// keyed lowers calls whose results can change. A row that has fallen out of a top N cannot come back while rows only come, so it is not kept.
func (o overing) keyed(input part, defs []algebra.Def, where []algebra.Expr, need columns) part {
	input = o.settled(input)
	s := o.side(input, o.Partition, "the rows")
	node, cols := &plan.Node{Kind: plan.Keyed, Does: o.name(defs, where), Sides: []*plan.Side{s}}, need
	known := o.facts(input, defs, where, need)
	steady := !o.General && !slices.ContainsFunc(defs, func(d algebra.Def) bool {
		return !isCall(d, "rank", "dense_rank") && (input.changing || !isCall(d, "row_number", "lag", "lead") || !countsRows(d.Tree))
	})
	if known.changing = true; !input.changing {
		s.Numbered, defs = true, o.untied(defs, o.tieBreak())
	}
	if top := o.top(defs[0], where); top > 0 && len(defs) == 1 && !input.changing && !o.General {
		s.Reduce = fmt.Sprintf("SELECT * FROM %s QUALIFY %s <= %d", plan.Reduced, defs[0].SQL, top)
		if s.Keeps = "the winning rows" + strings.TrimPrefix(s.Keeps, "the rows"); len(o.Partition) == 0 && isCall(defs[0], "row_number") {
			node.Frees = bySize
		}
	}
	if !steady {
		cols = o.remembering(node, o.Partition, need)
	}
	node.Closing = algebra.Pick(algebra.Where("SELECT *"+algebra.Items(defs)+" FROM ("+slot(0)+")", where), cols)
	return o.stage(node, cols, known).picking(need)
}

// reach is how far back a call looks: so many rows, so many microseconds, or else over all rows. Those may be summed up.
type reach struct {
	kind   reachKind
	extent int64
}

type reachKind int

const (
	someRows reachKind = iota
	someTime
	summedRows
	allRows
)

// reaches has that of each call, or is nil unless the rows are ordered by a time that a watermark is about, and no call looks ahead.
func (o overing) reaches(input part, defs []algebra.Def) (reaches []reach) {
	if o.Picks || len(o.Order) == 0 || o.Order[0].Descending || input.changing {
		return nil
	}
	if _, isTime := input.times[o.Order[0].Column]; !isTime {
		return nil
	}
	for _, d := range defs {
		r, backward := o.reachOf(d)
		if !backward {
			return nil
		}
		if o.General {
			r = reach{kind: allRows}
		}
		reaches = append(reaches, r)
	}
	return reaches
}

func (o overing) reachOf(d algebra.Def) (r reach, backward bool) {
	call, all := d.Tree, reach{kind: allRows}
	constant := func(n sqltree.Node) (int64, bool) {
		value, ok := o.Expr(n).Integer()
		return value, ok && value >= 0
	}
	switch name := strings.ToLower(call.Text("function_name")); {
	case len(call.List("arg_orders")) > 0 || slices.Contains([]string{"lead", "ntile", "percent_rank", "cume_dist", "fill"}, name):
		return r, false
	case name == "row_number":
		return reach{kind: summedRows}, true
	case name == "rank" || name == "dense_rank" || name == "rank_dense":
		return all, true
	case name == "lag":
		r.extent, backward = 1, true
		if arguments := call.Arguments(); len(arguments) > 1 {
			r.extent, backward = constant(arguments[1])
		}
		if call.Flag("ignore_nulls") {
			return all, backward
		}
		return r, backward
	}
	switch end := call.Text("end"); {
	case strings.HasPrefix(end, "EXPR_PRECEDING"):
		if _, ok := constant(call.Child("end_expr")); !ok {
			length, known := o.length(call.Child("end_expr"), o.Order[0].Column)
			if !known || length[1] < 0 {
				return r, false
			}
		}
	case !strings.HasPrefix(end, "CURRENT_ROW"):
		return r, false
	}
	switch call.Text("start") {
	case "EXPR_PRECEDING_ROWS":
		if rows, ok := constant(call.Child("start_expr")); ok && call.Text("exclude_clause") == "NO_OTHER" {
			return reach{someRows, rows}, true
		}
	case "EXPR_PRECEDING_RANGE":
		if length, ok := o.length(call.Child("start_expr"), o.Order[0].Column); ok {
			return reach{someTime, max(length[1], 0)}, true
		}
	case "UNBOUNDED_PRECEDING":
		if o.sumsUp(d) {
			return reach{kind: summedRows}, true
		}
	}
	return all, true
}

// sumsUp tells a running total for which one row can stand for all earlier ones.
func (o overing) sumsUp(d algebra.Def) bool {
	call := d.Tree
	if call.Flag("distinct") || call.Text("exclude_clause") != "NO_OTHER" || !strings.HasPrefix(call.Text("end"), "CURRENT_ROW") {
		return false
	}
	_, t := o.counted(call, "filter_expr")
	return isCall(d, "count", "count_star") || isCall(d, "min", "max") && len(call.Arguments()) == 1 ||
		isCall(d, "sum", "avg", "mean") && (slices.Contains(exactNumbers, t.Name) || sumType(t) == "DOUBLE")
}

// timed lowers calls that look back from each row, with a stage for each kind of reach.
func (o overing) timed(p part, defs []algebra.Def, reaches []reach, where []algebra.Expr, need columns) part {
	known, name := o.facts(p, defs, where, need), o.name(defs, where)
	last := slices.MaxFunc(reaches, func(a, b reach) int { return int(a.kind - b.kind) }).kind
	for kind := range last + 1 {
		var own []algebra.Def
		r := reach{kind: kind}
		for i, d := range defs {
			if reaches[i].kind == kind {
				own, r.extent = append(own, d), max(r.extent, reaches[i].extent)
			}
		}
		switch {
		case kind == last:
			p = o.timedStage(p, own, r, name, where, need)
		case own != nil:
			p = o.timedStage(p, own, r, name, nil, slices.Concat(p.cols, algebra.Outs(own)))
		}
	}
	known.waits, known.times = true, p.times
	p.facts = known
	return p
}

func (o overing) timedStage(input part, defs []algebra.Def, r reach, name string, where []algebra.Expr, need columns) part {
	time := o.Order[0].Column
	node := &plan.Node{Kind: plan.Timed, Does: name + " in the order of " + time.Shown, ByClock: input.times[time].reading}
	items, reduce, keep := algebra.Items(o.untied(defs, plan.Number)), "", eventtime.Forever
	what := "all rows"
	switch r.kind {
	case someRows:
		what = fmt.Sprint("the last ", r.extent, " rows")
		reduce = fmt.Sprintf("SELECT * FROM %s QUALIFY count(*) OVER (%s) - row_number() OVER (%s) < %d", plan.Reduced,
			algebra.WindowSQL(o.Partition, nil), algebra.WindowSQL(o.Partition, o.Order, plan.Number), r.extent)
	case someTime:
		what, keep, node.Frees = "the rows", r.extent, byWatermark
	case summedRows:
		what = "running totals"
		input, items, reduce = o.runningTotals(input, defs)
	case allRows:
	}
	s := o.timedSide(input, o.Partition, time, keep)
	s.Numbered, s.Reduce, s.Keeps = true, reduce, what+strings.TrimPrefix(s.Keeps, "the rows")
	if node.Sides = []*plan.Side{s}; reduce != "" && len(o.Partition) == 0 {
		node.Frees = byWatermark
	}
	due := reading(node, 0, plan.Due, 0)
	rows := fmt.Sprintf("SELECT *, false AS serac_due FROM (%s) UNION ALL SELECT *, true %s",
		matching(reading(node, 0, plan.Past, 0), o.Partition, due, o.Partition), due)
	node.Closing = algebra.Pick(algebra.Where("SELECT * FROM (SELECT *"+items+" FROM ("+rows+")) WHERE serac_due", where), need)
	known := input.facts
	known.times = map[*algebra.Column]clock{time: {reading: node.ByClock}}
	return o.stage(node, need, known)
}

// runningTotals gives each row what it adds to each total. It spells the totals, and the one row that stands for a key's earlier ones.
func (o overing) runningTotals(input part, defs []algebra.Def) (_ part, items, reduce string) {
	var terms []algebra.Def
	merges := ""
	for _, d := range defs {
		window := algebra.WindowSQL(o.Partition, o.Order)
		if countsRows(d.Tree) {
			window = algebra.WindowSQL(o.Partition, o.Order, plan.Number) + " ROWS UNBOUNDED PRECEDING"
		}
		total := func(function, term string) string {
			t := o.Define(o.Parse("%s", term))
			terms = append(terms, t)
			merges += fmt.Sprintf(", CAST(%s(%s) AS %s) AS %[2]s", function, t.Out.Name(), algebra.TypeSQL(t.Out.Type))
			return fmt.Sprintf("%s(%s) OVER (%s)", function, t.Out.Name(), window)
		}
		value, t := o.counted(d.Tree, "filter_expr")
		count := func() string {
			return "CAST(" + total("sum", "CAST(("+value+") IS NOT NULL AS BIGINT)") + " AS BIGINT)"
		}
		switch {
		case isCall(d, "row_number", "count", "count_star"):
			value = count()
		case isCall(d, "min", "max"):
			value = total(strings.ToLower(d.Tree.Text("function_name")), value)
		default:
			value = fromSums(d, total("sum", "CAST("+value+" AS "+sumType(t)+")"), count())
		}
		items += ", " + value + " AS " + d.Out.Name()
	}
	time := o.Order[0].Column
	if !slices.Contains(o.Partition, time) {
		merges += fmt.Sprintf(", max(%s) AS %[1]s", time.Name())
	}
	reduce = fmt.Sprintf("SELECT %s FROM %s GROUP BY ALL HAVING count(*) > 0",
		strings.Join(append(algebra.Names(o.Partition), "max("+plan.Number+") AS "+plan.Number), ", ")+merges, plan.Reduced)
	return input.extended(terms...), items, reduce
}

// sorted lowers an ORDER BY that begins with a time which a watermark is about, if a part has one.
func (l *lowering) sorted(p part, order []algebra.Order) (part, bool) {
	if len(order) == 0 || order[0].Descending || p.changing {
		return p, false
	}
	time, isTime := p.times[order[0].Column]
	if !isTime {
		return p, false
	}
	return l.held(p, order[0].Column, time, order, "ORDER BY "+shown(ordering(order))), true
}

// held gives a part's rows when the watermark has passed a time of theirs. If they are to be sorted, a late one is not held back.
func (l *lowering) held(p part, time *algebra.Column, c clock, order []algebra.Order, does string) part {
	node := &plan.Node{Kind: plan.Timed, Does: does, Frees: byWatermark, OnlySorts: order != nil, ByClock: c.reading}
	node.Sides, node.Closing = []*plan.Side{l.timedSide(p, nil, time, 0)}, algebra.Pick(reading(node, 0, plan.Due, 0), p.cols)
	if order != nil {
		node.Sides[0].Numbered, node.Closing = true, node.Closing+algebra.WindowSQL(nil, order, plan.Number)
	}
	p.times = map[*algebra.Column]clock{time: {reading: c.reading}}
	return l.stage(node, p.cols, p.facts)
}
