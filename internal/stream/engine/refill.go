package engine

import (
	"context"
	"errors"
	"slices"

	"serac/internal/base/eventtime"
	"serac/internal/stream/change"
	"serac/internal/stream/operator"
	"serac/internal/stream/plan"
)

// Feed gives all rows of a source that count, in any number of batches.
type Feed func(ctx context.Context, source *plan.Node, give change.Emit) error

// Refill computes some queries again whole, on a fresh copy of their stages, and has them go on from that. Their outputs get
// every final row. Stages of other queries that they read are computed too, as far as those have come, and then forgotten.
// With a nil feed, the queries are left with no state and emit nothing.
func (e *Engine) Refill(ctx context.Context, queries []*plan.Query, clock Clock, feed Feed) (err error) {
	var own, needed []*plan.Node
	outputs := map[*plan.Node]change.Emit{}
	for _, q := range queries {
		own, needed = append(own, q.Stages...), append(needed, q.Result().Upstream()...)
		outputs[q.Result()] = e.byNode[q.Result()].output
	}
	var nodes, sources []*plan.Node
	for _, s := range e.stages {
		if slices.Contains(needed, s.Node) {
			nodes = append(nodes, s.Node)
		}
	}
	for _, node := range needed {
		if node.Kind == plan.Source && !slices.Contains(sources, node) {
			sources = append(sources, node)
		}
	}
	fresh, err := New(ctx, &plan.Plan{Nodes: nodes}, e.config, outputs)
	if err != nil {
		return err
	}
	for _, s := range fresh.stages {
		live := e.byNode[s.Node]
		s.reached, s.pinned = live.reached, !slices.Contains(own, s.Node)
		if windows, ok := live.op.(operator.Windows); ok && s.pinned {
			s.reached = windows.Closed()
			err = errors.Join(err, s.state.Restore(ctx, operator.Saved{Closed: eventtime.Never, After: windows.After()}, ""))
		}
	}
	if feed != nil && err == nil {
		err = fresh.fill(ctx, sources, clock, feed)
	}
	for _, s := range fresh.stages {
		if live := e.byNode[s.Node]; !s.pinned && err == nil {
			live.op, live.state, live.reached, s.state = s.op, s.state, s.reached, live.state
		}
		if s.state != nil {
			err = errors.Join(err, s.state.Close(ctx))
		}
	}
	return err
}

// Restate has the last stages of a query that keep rows emit all of theirs.
func (e *Engine) Restate(ctx context.Context, q *plan.Query) error {
	for _, node := range q.Stateful() {
		if s := e.byNode[node]; slices.Contains(q.Result().Feeders(), node) {
			if err := s.op.(operator.Restater).Restate(ctx, e.emitter(s)); err != nil {
				return e.blame(node, err)
			}
		}
	}
	return nil
}

func (e *Engine) fill(ctx context.Context, sources []*plan.Node, clock Clock, feed Feed) error {
	for _, source := range sources {
		err := feed(ctx, source, func(ctx context.Context, batch change.Batch) error { return e.Push(ctx, source, batch) })
		if err != nil {
			return err
		}
	}
	return e.Settle(ctx, clock, false)
}
