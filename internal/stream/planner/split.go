package planner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"serac/internal/sql/duck"
	"serac/internal/sql/sqltree"
	"serac/internal/stream/algebra"
	"serac/internal/stream/plan"
)

// A query that is no one stage is split. Its largest parts that can be answered window by window become stages
// first. Package algebra takes the rest apart, and each of its steps that looks at several rows becomes a stage.
// What that is not sure of is one stage with no key, which is right for any query.

// planAny is the planning of any query whose WITH entries are inlined.
func (s *staging) planAny(ctx context.Context, tree sqltree.Node, node *plan.Node) (err error) {
	if done, err := s.tryStage(ctx, tree, node); done || err != nil {
		return err
	}
	stages := len(s.planned.Stages)
	if err := s.stageWindowInputs(ctx, tree); err != nil {
		return err
	}
	if len(s.planned.Stages) > stages {
		if node.Query, err = spellQuery(ctx, s.Conn, tree); err != nil {
			return err
		}
		if done, err := s.tryStage(ctx, tree, node); done || err != nil {
			return err
		}
	}
	if err := errors.Join(s.stageWindows(ctx, tree, usedNames(tree)), s.stageTwins(ctx, tree)); err != nil {
		return err
	}
	err = s.attempt(func() error { return s.lower(ctx, tree, node) })
	if unsure, ok := errors.AsType[*algebra.Unsure](err); ok {
		err = s.planWhole(ctx, tree, node, unsure.Reason)
	}
	if _, ok := errors.AsType[*algebra.Unsure](err); ok {
		return s.unplannable(err)
	}
	if err == nil && updates(node) {
		return s.refuseUnsteady(tree)
	}
	return err
}

// tryStage plans a query as one stage, if it can be.
func (s *staging) tryStage(ctx context.Context, tree sqltree.Node, node *plan.Node) (done bool, err error) {
	before := *node
	if err = s.attempt(func() error { return s.stage(ctx, tree.Clone(), node) }); errors.Is(err, errDeclined) {
		*node = before
		return false, nil
	}
	return true, err
}

// stageWindowInputs makes a stage of each input of a window function that must be split, the innermost first.
func (s *staging) stageWindowInputs(ctx context.Context, n sqltree.Node) error {
	for _, child := range n.Children() {
		if err := s.stageWindowInputs(ctx, child); err != nil {
			return err
		}
	}
	_, input, isCall := sqltree.WindowCall(n)
	item := input.Child("from_table")
	if !isCall || len(s.read(item, true)) == 0 || !s.standsAlone(ctx, input) {
		return nil
	}
	var verdict error
	_ = s.attempt(func() error { // only the verdict is wanted
		probe := input.Clone()
		a := &analysis{binder: binder{ctx, s.Conn, probe}, staging: s}
		a.from(probe.Child("from_table"), nil, nil)
		verdict = a.err
		return errDeclined
	})
	if !errors.Is(verdict, errDeclined) {
		return nil
	}
	return s.inner(ctx, item, s.planAny)
}

func (s *staging) standsAlone(ctx context.Context, query sqltree.Node) bool {
	_, err := binder{ctx: ctx, conn: s.Conn}.describe(query)
	return err == nil
}

func isQuery(n sqltree.Node) bool {
	return n.Type() == "SELECT_NODE" || n.Type() == "SET_OPERATION_NODE"
}

// stageWindows makes a stage of each largest query below a node that has windows, and can be answered window by window.
// used is as usedNames gives it.
func (s *staging) stageWindows(ctx context.Context, n sqltree.Node, used map[string]bool) error {
	for _, child := range n.Children() {
		windowed := func(n sqltree.Node) bool {
			return isWindowCall(n) && len(s.read(n, true)) > 0 || n.Type() == "BASE_TABLE" && s.known[n.Text("table_name")].flow == windows
		}
		if !child.Has(windowed) {
			continue
		}
		err := errDeclined
		if isQuery(child) && child.Has(isWindowCall) && s.standsAlone(ctx, child) {
			err = s.attempt(func() error { return s.stageWindowed(ctx, child, used) })
		}
		if errors.Is(err, errDeclined) {
			err = s.stageWindows(ctx, child, used)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// stageWindowed makes a stage of a query with windows. A window function by itself gives only the columns that are used.
func (s *staging) stageWindowed(ctx context.Context, query sqltree.Node, used map[string]bool) error {
	if !isWindowCall(query) {
		return s.replaceQuery(ctx, query, query.Clone(), s.stage)
	}
	described, err := binder{ctx: ctx, conn: s.Conn}.describe(query)
	if err != nil {
		return err
	}
	var names []string
	for _, c := range described {
		if used == nil || used[strings.ToLower(c.Name)] || c.Name == "window_end" {
			names = append(names, c.Name)
		}
	}
	picks, err := sqltree.ParseGenerated(ctx, s.Conn, "SELECT "+duck.Idents(names)+" FROM (SELECT 1) serac_windows")
	if err != nil {
		return err
	}
	picks.Child("from_table", "subquery")["node"] = query.Clone()
	return s.replaceQuery(ctx, query, picks, s.stage)
}

// replaceQuery plans a query that stands by itself, and has another select from that stage.
func (s *staging) replaceQuery(ctx context.Context, query, with sqltree.Node, how planning) error {
	node, err := s.addInner(ctx, with, how)
	if err != nil {
		return err
	}
	reading, err := sqltree.ParseGenerated(ctx, s.Conn, "SELECT * FROM "+duck.Ident(node.Name()))
	if err == nil {
		query.Become(reading)
	}
	return err
}

// stageTwins makes one stage of a grouping that a query reads several times, as it may a view. That halves
// its state, and all readers see the same rows where ties or rounding could have gone either way.
func (s *staging) stageTwins(ctx context.Context, tree sqltree.Node) (err error) {
	var queries []sqltree.Node
	mixes := func(n sqltree.Node) bool {
		return isAggregate(n) || n.Class() == "WINDOW" || n.Type() == "LIMIT_MODIFIER"
	}
	tree.Walk(func(n sqltree.Node) bool {
		if body := n.Child("subquery", "node"); n.Class() == "" && body.Has(mixes) && len(s.read(body, true)) > 0 && !isWindowCall(body) {
			queries = append(queries, body)
		}
		return true
	})
	var gone []sqltree.Node
	for _, query := range queries {
		twins := slices.DeleteFunc(slices.Clone(queries), func(other sqltree.Node) bool { return !sqltree.Equal(query, other) })
		if len(twins) < 2 || query.Flag(replaced) || !s.standsAlone(ctx, query) {
			continue
		}
		for _, twin := range twins {
			twin.Walk(func(n sqltree.Node) bool { gone = append(gone, n); return true })
			if err := s.replaceQuery(ctx, twin, twin.Clone(), s.planAny); err != nil {
				return err
			}
		}
		for _, n := range gone {
			n[replaced] = true
		}
	}
	return nil
}

// replaced marks the parts of a query that have become a stage.
const replaced = "serac_replaced"

// planWhole plans a query as one stage that keeps all of its inputs, and is computed again whenever one changes.
func (s *staging) planWhole(ctx context.Context, tree sqltree.Node, node *plan.Node, reason string) error {
	if marker := tree.Find(algebra.IsAsOf); marker != nil {
		return s.refusal(marker, "this temporal join cannot be kept, since %s; spell that part otherwise, "+
			"or write the join by itself to a table, and query that", reason)
	}
	s.warn(tree.Start(), fmt.Sprintf("the query into %s keeps all of its input, and is computed again whole in each epoch, since %s", s.into, reason))
	l := s.lowering(ctx)
	return l.Do(ctx, func() {
		whole := &plan.Node{Kind: plan.Keyed, Does: "the whole query", Remembers: true}
		query, rows := tree.Clone(), plan.Rows{}
		for i, input := range s.read(tree, true) {
			all, fields, _ := l.Query(l.parseQuery("SELECT * FROM " + duck.Ident(input.Name())))
			p := l.settled(l.lower(all, all.Columns()))
			whole.Sides = append(whole.Sides, l.side(p, nil, "all rows"))
			rows[input] = underNames("FROM "+plan.SlotName(i), fields)
		}
		sql, err := spellQuery(ctx, s.Conn, query)
		l.Check(err)
		var fields []algebra.Field
		var columns []*algebra.Column
		for _, c := range node.Columns {
			columns = append(columns, l.NewColumn(c.Type, c.Name))
			fields = append(fields, algebra.Field{Name: c.Name, Column: columns[len(columns)-1]})
		}
		whole.Closing = fmt.Sprintf("SELECT * FROM (%s) serac_whole(%s)", plan.Bind(sql, rows), duck.Idents(algebra.Names(columns)))
		l.finish(l.stage(whole, columns, facts{changing: true}), fields, node)
	})
}
