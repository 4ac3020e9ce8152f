package planner

import (
	"cmp"
	"slices"

	"serac/internal/sql/duck"
	"serac/internal/sql/sqltree"
	"serac/internal/stream/algebra"
	"serac/internal/stream/plan"
)

// What frees the state of a stage.
const (
	byDeletes   = "deletes in its sources"
	byWatermark = "the watermark"
	bySize      = "nothing needs to, since it does not grow"
)

// side has a stage keep a part's rows under a key. what says which, for a user.
func (l *lowering) side(p part, key columns, what string) *plan.Side {
	s := &plan.Side{Input: l.nodeOf(p), Key: algebra.Names(key), Labels: map[string][]string{}, By: shown(key)}
	s.Keeps = what + " of " + l.planned.Reads(&plan.Node{Inputs: []*plan.Node{s.Input}})
	s.Lasts = !slices.ContainsFunc(s.Input.Sources(), func(source *plan.Node) bool { return !source.Changing })
	for _, c := range p.cols {
		s.Labels[c.Name()] = c.Labels
	}
	return s
}

// stage completes and adds a node that has its Kind, Sides and Closing. That gives some columns.
func (l *lowering) stage(node *plan.Node, cols columns, known facts) part {
	var inputs []string
	for _, s := range node.Sides {
		inputs = append(inputs, s.Shape("FROM "+duck.Ident(s.Input.Name())))
	}
	if node.Kind == plan.Timed {
		sides := inputs
		inputs = nil
		for _, part := range node.Parts {
			inputs = append(inputs, sides[part.Side])
		}
	}
	var err error
	node.Closing, err = sqltree.PlannableSQL(l.ctx, l.staging.Conn, node.Closing)
	l.Check(err)
	if node.Query, node.Changing = node.Over(inputs), known.changing; node.Gated {
		node.Query = "SELECT * EXCLUDE (" + plan.Ready + ") FROM (" + node.Query + ")"
	}
	if !slices.ContainsFunc(node.Sides, func(s *plan.Side) bool { return !s.Lasts }) {
		node.Frees = cmp.Or(node.Frees, byDeletes)
	}
	l.addStage(node, node.Kind)
	known.waits = node.Kind == plan.Timed
	return part{sql: algebra.Pick("FROM "+duck.Ident(node.Name()), cols), cols: cols, node: node, facts: known}
}

// remembering has a Keyed node keep its output. It gives the columns that it must then have.
func (l *lowering) remembering(node *plan.Node, key, need columns) columns {
	node.Remembers, node.OutputKey = true, algebra.Names(key)
	for _, s := range node.Sides {
		s.Linear = false
	}
	return algebra.Both(need, key)
}

// settled makes changes of a part's provisional rows, for a stage that updates.
func (l *lowering) settled(p part) part {
	if p.times = nil; !p.waits {
		return p
	}
	input := l.nodeOf(p)
	node := &plan.Node{Query: "SELECT * FROM " + duck.Ident(input.Name()), Changing: true, Remembers: true}
	node.Does, node.Frees = "provisional rows", "more input"
	l.addStage(node, plan.Tentative)
	p.sql, p.node, p.waits, p.changing = algebra.Pick("FROM "+duck.Ident(node.Name()), p.cols), node, false, true
	return p
}

// streaming makes a stream of a part that reads none. It changes when the tables that it reads do.
func (l *lowering) streaming(p part, r algebra.Rel) part {
	if !p.static {
		return p
	}
	node := &plan.Node{Kind: plan.Keyed, Closing: p.sql, Follows: true, Remembers: true, Does: "constant rows", Frees: bySize}
	if what := l.variesIn(r); what != "" {
		node.Does, node.Frees = "the rows of "+what+", as they stand in each epoch", "deletes in "+what
	}
	return l.stage(node, p.cols, facts{changing: true})
}

// variesIn names what some steps read that may be different later, or is "".
func (l *lowering) variesIn(r algebra.Rel) (what string) {
	algebra.Has(r, func(r algebra.Rel) bool {
		if leaf, ok := r.(*algebra.Leaf); ok && !leaf.Stream {
			what = l.varies(leaf.Tree)
		}
		return what != ""
	})
	return what
}
