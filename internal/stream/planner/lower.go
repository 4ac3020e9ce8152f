package planner

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"serac/internal/sql/duck"
	"serac/internal/sql/sqltree"
	"serac/internal/stream/algebra"
	"serac/internal/stream/change"
	"serac/internal/stream/plan"
)

type columns = []*algebra.Column

// lowering turns the steps of a query into stages. Steps that treat each row by itself gather in one Map before the next stage.
type lowering struct {
	*algebra.Builder
	*staging
	ctx    context.Context
	shared map[*algebra.Shared]part
	maps   map[string]*plan.Node // by their queries
}

// part is some steps that have been lowered.
type part struct {
	// sql selects cols from nodes, and treats each row of those that are streams by itself.
	sql  string
	cols columns
	// node is set if that is just its rows.
	node *plan.Node
	facts
}

// facts are what is known of a part's rows.
type facts struct {
	// static says that it reads no stream, and changing that rows are taken back.
	static, changing bool
	// waits says that it may have provisional rows, which no stage has made changes of yet.
	waits bool
	// unique says that no two rows agree in key. With no key, there is at most one row.
	unique bool
	key    columns
	// required have no NULL.
	required columns
	// times has the columns that a watermark is about. Only a part that appends has any.
	times map[*algebra.Column]clock
}

// clock is what a column's times are. The zero value is event time.
type clock struct {
	// bound is set for a bound of the windows of a node.
	bound   *plan.Bound
	windows *plan.Node
	// reading is for the time at which the row was read.
	reading bool
}

func (s *staging) lowering(ctx context.Context) *lowering {
	l := &lowering{staging: s, ctx: ctx, shared: map[*algebra.Shared]part{}, maps: map[string]*plan.Node{}}
	l.Builder = &algebra.Builder{Conn: s.Conn, IsAggregate: isAggregate, Table: s.table, Versions: l.versions}
	l.Refusal = func(at sqltree.Node, reason string) error { return s.refusal(at, "%s", reason) }
	return l
}

// lower plans a query step by step. It fails with an *algebra.Unsure if it cannot.
func (s *staging) lower(ctx context.Context, tree sqltree.Node, node *plan.Node) error {
	l := s.lowering(ctx)
	return l.Do(ctx, func() {
		steps, fields, order := l.Query(tree)
		var need columns
		for _, f := range fields {
			need = algebra.Both(need, columns{f.Column})
		}
		unsorted := l.Unsorted
		if !s.ordered || !tree.Flag(outermost) {
			order = nil
		}
		p := l.lower(steps, algebra.Both(need, ordering(order)))
		if sorted, ok := l.sorted(p, order); ok {
			p, unsorted = sorted, unsorted[:len(unsorted)-1]
		}
		for _, modifier := range unsorted {
			s.warnOfOrder(tree, modifier)
		}
		l.finish(p, fields, node)
	})
}

func (l *lowering) parseQuery(sql string) sqltree.Node {
	tree, err := sqltree.ParseGenerated(l.ctx, l.staging.Conn, sql)
	l.Check(err)
	return tree
}

// underNames selects some fields of a query under their own names.
func underNames(sql string, fields []algebra.Field) string {
	items := make([]string, len(fields))
	for i, f := range fields {
		items[i] = f.Column.Name() + " AS " + duck.Ident(f.Name)
	}
	return "SELECT " + strings.Join(items, ", ") + " FROM (" + sql + ")"
}

// finish makes a node of the query's result. If that is the last, and no watermark makes its rows final, it is an updating one.
func (l *lowering) finish(p part, fields []algebra.Field, node *plan.Node) {
	if len(fields) != len(node.Columns) {
		l.GiveUp("one of its expressions gives several columns")
	}
	updating := p.changing || node.ID == l.id && slices.ContainsFunc(l.streamsIn(p.sql), updates)
	if updating {
		p = l.settled(p)
	}
	described, at := relation{flow: rows}, map[*algebra.Column]int{}
	for i, f := range fields {
		if !strings.Contains(strings.ToLower(node.Columns[i].Name), strings.ToLower(f.Name)) {
			l.GiveUp("its column %s is not where it was expected", f.Name)
		}
		fields[i].Name = node.Columns[i].Name
		c := column{name: fields[i].Name, measure: f.Column.Measure}
		if slices.ContainsFunc(fields[:i], func(other algebra.Field) bool { return strings.EqualFold(other.Name, c.name) }) {
			described.columns = append(described.columns, c)
			continue
		}
		if time, ok := p.times[f.Column]; ok && time.bound == nil && !updating {
			c.role, node.Time = time.role(), i
		}
		if c.measure {
			node.Measures = append(node.Measures, i)
		}
		if slices.Contains(p.required, f.Column) {
			node.Required = append(node.Required, i)
		}
		described.columns, at[f.Column] = append(described.columns, c), i
	}
	if p.unique && algebra.Within(p.key, slices.Collect(maps.Keys(at))) {
		for _, c := range p.key {
			node.Key = append(node.Key, at[c])
		}
	}
	wanted, time := node.Columns, node.Time
	node.Query, node.Changing = underNames(p.sql, fields), updating
	l.complete(node, plan.Map)
	if !slices.EqualFunc(wanted, node.Columns, func(a, b duck.Column) bool { return a.Type.SQL() == b.Type.SQL() }) {
		l.GiveUp("a column would change its type on the way")
	}
	if node.Columns, node.Time = wanted, time; updating {
		described = relationOf(node, rows)
	}
	l.Check(l.add(l.ctx, node, described))
}

func (c clock) role() role {
	if c.reading {
		return readingTime
	}
	return eventTime
}

// nodesIn lists those that some SQL of ours names.
func (l *lowering) nodesIn(sql string) []*plan.Node {
	return slices.DeleteFunc(slices.Clone(l.nodes), func(n *plan.Node) bool { return !strings.Contains(sql, duck.Ident(n.Name())) })
}

func (l *lowering) streamsIn(sql string) []*plan.Node {
	return slices.DeleteFunc(l.nodesIn(sql), func(n *plan.Node) bool { return n.Kind == plan.Lookup })
}

// complete fills in what follows from a node's Query, and makes it the query's next stage.
func (l *lowering) complete(node *plan.Node, kind plan.Kind) {
	var err error
	node.Query, err = sqltree.PlannableSQL(l.ctx, l.staging.Conn, node.Query)
	l.Check(err)
	node.Kind, node.Pos, node.Into, node.Time, node.Inputs = kind, l.at, l.into, -1, l.streamsIn(node.Query)
	node.Lookups = slices.DeleteFunc(l.nodesIn(node.Query), func(n *plan.Node) bool { return n.Kind != plan.Lookup })
	node.Columns, node.Collated, node.Shown = l.Describe(node.Query), collated(node), l.Show
	node.Spelled = !slices.ContainsFunc(node.Columns, func(c duck.Column) bool { return !spelled(c.Type) }) && !node.Collated
	node.ReadsOnce = kind == plan.Map && !slices.ContainsFunc(node.Inputs, func(n *plan.Node) bool {
		return strings.Count(node.Query, duck.Ident(n.Name())) > 1
	})
	l.planned.Stages = append(l.planned.Stages, node)
}

func spelled(t duck.Type) bool {
	if t.Children != nil {
		return !slices.ContainsFunc(t.Children, func(c duck.Column) bool { return c.Name == "" || !spelled(c.Type) })
	}
	return change.Exact(t, false) || t.Name == "DOUBLE" || t.Name == "FLOAT"
}

// addStage completes a node that is not the query's last, and makes it known.
func (l *lowering) addStage(node *plan.Node, kind plan.Kind) {
	node.ID = l.stageID()
	l.complete(node, kind)
	l.Check(l.add(l.ctx, node, relationOf(node, rows)))
	l.Check(l.standIn(l.ctx, node))
}

// nodeOf gives a node with a part's rows.
func (l *lowering) nodeOf(p part) *plan.Node {
	if p.node == nil && l.maps[p.sql] == nil {
		l.maps[p.sql] = &plan.Node{Query: p.sql, Changing: p.changing}
		l.addStage(l.maps[p.sql], plan.Map)
	}
	if p.node != nil {
		return p.node
	}
	return l.maps[p.sql]
}

// then is the part after a step that treats each row by itself.
func (p part) then(sql string, cols columns) part {
	p.sql, p.cols, p.node = algebra.Pick(sql, cols), cols, nil
	return p
}

// picking leaves only some columns.
func (p part) picking(cols columns) part {
	if len(cols) == len(p.cols) && algebra.Within(cols, p.cols) {
		return p
	}
	return p.then(p.sql, cols)
}

// extended adds columns.
func (p part) extended(defs ...algebra.Def) part {
	if len(defs) == 0 {
		return p
	}
	return p.then("SELECT *"+algebra.Items(defs)+" FROM ("+p.sql+")", slices.Concat(p.cols, algebra.Outs(defs)))
}

func (l *lowering) lower(r algebra.Rel, need columns) part { return l.lowerWhere(r, nil, need) }

// lowerWhere gives some columns of a step's rows that meet some conditions. A stage takes those in, so that it emits less.
func (l *lowering) lowerWhere(r algebra.Rel, where []algebra.Expr, need columns) (p part) {
	if !algebra.Streams(r) {
		return part{sql: algebra.Spell(&algebra.Filter{Input: r, Conditions: where}, need), cols: need, facts: facts{static: true}}
	}
	read := algebra.Both(need, algebra.ReadIn(where))
	switch step := r.(type) {
	case *algebra.Filter:
		return l.lowerWhere(step.Input, slices.Concat(step.Conditions, where), need)
	case *algebra.Join:
		return l.filterFacts(l.join(step, where, need), where)
	case *algebra.Over:
		return l.filterFacts(l.over(step, where, need), where)
	case *algebra.Leaf:
		p = l.leaf(step, read)
	case *algebra.Extend:
		p = l.extend(step, read)
	case *algebra.Aggregate:
		p = l.group(l.lower(step.Input, algebra.Needs(step, read)[0]), step.Keys, algebra.Wanted(step.Defs, read))
	case *algebra.Union:
		p = l.union(step, read)
	case *algebra.Windows:
		p = l.windows(step, read)
	case *algebra.Match:
		p = l.match(step, read)
	case *algebra.Shared:
		if _, done := l.shared[step]; !done {
			l.shared[step] = l.lower(step.Input, step.Cols)
		}
		p = l.shared[step]
	default:
		l.GiveUp("it has a step of the kind %T", r)
	}
	if len(where) == 0 {
		return p.picking(need)
	}
	return l.filterFacts(p.then(algebra.Where(p.sql, where), need), where)
}

// filterFacts adds what follows from some conditions being true.
func (l *lowering) filterFacts(p part, where []algebra.Expr) part {
	for _, c := range l.Comparisons(where) {
		if column := c.A.Column(); column != nil && c.Operator != algebra.NotDistinct {
			p.required = algebra.Both(p.required, columns{column})
		}
	}
	for _, c := range where {
		if c.Tree.Type() == "OPERATOR_IS_NOT_NULL" && l.Expr(c.Tree.List("children")[0]).Column() != nil {
			p.required = algebra.Both(p.required, c.Reads)
		}
	}
	return p
}

func (l *lowering) leaf(r *algebra.Leaf, need columns) part {
	input := l.known[r.Table]
	p := part{sql: r.Spell(nil, need), cols: need, facts: facts{changing: input.Changing, times: map[*algebra.Column]clock{}}}
	p.waits = !input.Changing && slices.ContainsFunc(append(input.Feeders(), input.Node), (*plan.Node).Waits)
	for _, i := range input.Key {
		p.unique, p.key = true, append(p.key, r.Cols[i])
	}
	for i, c := range input.columns {
		r.Cols[i].Measure = r.Cols[i].Measure || c.measure
		if slices.Contains(input.Required, i) {
			p.required = append(p.required, r.Cols[i])
		}
		switch {
		case c.role == eventTime || c.role == readingTime:
			p.times[r.Cols[i]] = clock{reading: c.role == readingTime}
		case c.closes():
			p.times[r.Cols[i]] = clock{bound: new(c.bound()), windows: input.Node, reading: input.ByClock}
		}
	}
	return p
}

func (l *lowering) extend(r *algebra.Extend, need columns) part {
	p := l.lower(r.Input, algebra.Needs(r, need)[0])
	if !r.Unnests && len(algebra.Wanted(r.Defs, need)) == 0 {
		return p
	}
	p = p.then(r.Spell([]string{p.sql}, need), need)
	p.unique = p.unique && !r.Unnests
	for _, d := range r.Defs {
		if neverNull(d.Tree, p.required) {
			p.required = algebra.Both(p.required, columns{d.Out})
		}
	}
	return p
}

// neverNull tells a constant, or a coalesce that ends in one.
func neverNull(tree sqltree.Node, required columns) bool {
	if tree.Type() == "OPERATOR_COALESCE" {
		return slices.ContainsFunc(tree.List("children"), func(n sqltree.Node) bool { return neverNull(n, required) })
	}
	kind := tree.Child("literal").Text("kind")
	return kind == "STRING" || kind == "INTEGER" || slices.Contains(algebra.Names(required), strings.Join(tree.Texts("column_names"), "."))
}

func (l *lowering) union(r *algebra.Union, need columns) part {
	var branches []part
	whole := facts{required: need, times: map[*algebra.Column]clock{}}
	for i, needed := range algebra.Needs(r, need) {
		branches = append(branches, l.streaming(l.lower(r.Branches[i], needed), r.Branches[i]))
		whole.changing = whole.changing || branches[i].changing
	}
	inputs := make([]string, len(branches))
	for i, p := range branches {
		if whole.changing {
			p = l.settled(p)
		}
		inputs[i], whole.waits = p.sql, whole.waits || p.waits
		whole.required = slices.DeleteFunc(slices.Clone(whole.required), func(c *algebra.Column) bool {
			return !slices.Contains(p.required, r.Source(i, c))
		})
	}
	for _, c := range need {
		first, timed := branches[0].times[r.Source(0, c)]
		for i, p := range branches {
			own, ok := p.times[r.Source(i, c)]
			timed = timed && ok && own == first && own.bound == nil && r.Source(i, c).Type.Name == c.Type.Name
		}
		if timed {
			whole.times[c] = first
		}
	}
	return part{sql: r.Spell(inputs, need), cols: need, facts: whole}
}

// windows lowers a window function over rows that come in no order of time. Only sessions look at several rows.
func (l *lowering) windows(r *algebra.Windows, need columns) part {
	p := l.settled(l.lower(r.Input, algebra.Needs(r, need)[0]))
	known := facts{changing: p.changing, required: algebra.Both(p.required, columns{r.Start, r.End})}
	if !r.Sessions() {
		p.facts = known
		return p.then(r.Spell([]string{p.sql}, need), need)
	}
	node := &plan.Node{Kind: plan.Keyed, Does: "SESSION with a gap of " + plan.Length(r.Window.Size)}
	node.Sides = []*plan.Side{l.side(p, r.Keys, "rows")}
	node.Closing, known.changing = algebra.Pick(r.Spell([]string{slot(0)}, need), need), true
	return l.stage(node, need, known)
}

func slot(i int) string { return "FROM " + plan.SlotName(i) }

// shown lists some columns for a user.
func shown(cols columns) string {
	names := make([]string, len(cols))
	for i, c := range cols {
		names[i] = c.Shown
	}
	return strings.Join(names, ", ")
}

// by is " by " and some columns, or "" if there are none.
func by(cols columns) string {
	if len(cols) == 0 {
		return ""
	}
	return fmt.Sprint(" by ", shown(cols))
}
