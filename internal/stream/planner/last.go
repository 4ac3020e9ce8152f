package planner

import (
	"context"
	"fmt"
	"slices"

	"serac/internal/sql/duck"
	"serac/internal/stream/algebra"
	"serac/internal/stream/plan"
)

// KeepLast makes an updating query of one that waits, for a table with a key in some of its columns. It then gives the last
// row of each key, by event time if it has one. A provisional row can so take the place of a final one, and give it back.
func (p *Planner) KeepLast(ctx context.Context, q *plan.Query, key []int) error {
	result := q.Result()
	s := &staging{Planner: p, planned: q, id: result.ID + " last", at: result.Pos, into: result.Into}
	if err := p.standIn(ctx, result); err != nil {
		return err
	}
	l := s.lowering(ctx)
	return l.Do(ctx, func() {
		all, fields, _ := l.Query(l.parseQuery("SELECT * FROM " + duck.Ident(result.Name())))
		final, cols := l.lower(all, all.Columns()), all.Columns()
		var partition columns
		for _, i := range key {
			partition = append(partition, cols[i])
		}
		var order []string
		if time := slices.IndexFunc(cols, func(c *algebra.Column) bool { _, isTime := final.times[c]; return isTime }); time >= 0 {
			order = []string{cols[time].Name() + " DESC"}
		}
		last := func(rows string, then ...string) string {
			window := algebra.WindowSQL(partition, nil, slices.Concat(order, then)...)
			return fmt.Sprintf("SELECT * FROM (%s) QUALIFY row_number() OVER (%s) = 1", rows, window)
		}
		provisional := l.settled(final)
		provisional.node.OnlyProvisional = true
		node := &plan.Node{Kind: plan.Keyed, Does: "the last row" + by(partition)}
		node.Sides = []*plan.Side{l.side(final, partition, "the winning rows"), l.side(provisional, partition, "the rows")}
		node.Sides[0].Numbered, node.Sides[0].Reduce = true, last("FROM "+plan.Reduced, plan.Number+" DESC")
		l.remembering(node, partition, cols)
		node.Closing = algebra.Pick(last(slot(0)+" UNION ALL BY NAME "+slot(1), plan.Number+" DESC NULLS FIRST"), cols)
		known := facts{changing: true, unique: true, key: partition, required: final.required}
		l.finish(l.stage(node, cols, known), fields, &plan.Node{ID: s.id, Columns: result.Columns})
	})
}
