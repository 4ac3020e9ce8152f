package operator

import (
	"context"
	"errors"

	"serac/internal/base/eventtime"
	"serac/internal/stream/change"
	"serac/internal/stream/plan"
)

// tentative stands between a stage that waits and those that update. To them a provisional
// row is one like any other, which is taken back later. It remembers those rows, and nothing else.
type tentative struct{ *sided }

func newTentative(ctx context.Context, b base) (Operator, error) {
	o, err := newSided(ctx, b)
	return tentative{o}, err
}

// Push takes the provisional rows back first, so that no later stage sees a row beside the one that it replaces.
func (o tentative) Push(ctx context.Context, _ *plan.Node, batch change.Batch, emit change.Emit) error {
	if err := o.Suppose(ctx, "", emit); err != nil || o.node.OnlyProvisional {
		return err
	}
	return emit(ctx, batch)
}

func (o tentative) Suppose(ctx context.Context, rows string, emit change.Emit) error {
	if rows == "" && o.Rows() == 0 {
		return nil
	}
	changes := negated(o.memory.stored(keys{}))
	if rows != "" {
		changes += " UNION ALL " + change.Weigh(rows, 1)
	}
	err := o.emitNet(ctx, changes, eventtime.Never, emit)
	if err == nil && o.memory.mixed {
		err = o.Rewrite(ctx)
	}
	return errors.Join(err, o.Release(ctx))
}

func (o tentative) Remove(ctx context.Context, _ string, emit change.Emit) error {
	return o.Suppose(ctx, "", emit)
}

func (tentative) Advance(context.Context, int64, change.Emit) error      { return nil }
func (tentative) Provisional(context.Context, plan.Rows) (string, error) { return "", nil }
func (tentative) Grown(int64, bool) bool                                 { return false }
func (tentative) Trim(context.Context) error                             { return nil }
