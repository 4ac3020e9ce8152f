package operator

import (
	"context"

	"serac/internal/base/eventtime"
	"serac/internal/stream/change"
	"serac/internal/stream/plan"
)

// mapper runs a query that treats each row by itself, so that it can run on any rows at any time.
type mapper struct{ base }

func newMap(_ context.Context, b base) (Operator, error) { return mapper{b}, nil }

func (m mapper) Push(ctx context.Context, input *plan.Node, batch change.Batch, emit change.Emit) error {
	return emit(ctx, batch.Through(func(rows string) string { return m.over(plan.Rows{input: rows}) }))
}

func (m mapper) over(rows plan.Rows) string {
	if len(rows) == 0 {
		return ""
	}
	return m.bind(m.node.Query, rows)
}

func (mapper) Advance(context.Context, int64, change.Emit) error { return nil }

func (m mapper) Provisional(_ context.Context, more plan.Rows) (string, error) {
	return m.over(more), nil
}

func (m mapper) Affects(_ context.Context, changed map[*plan.Node]Scope, _ Past) (scope Scope, _ error) {
	rows, removed := changedRows(m.node.Inputs, changed)
	return Scope{Rows: m.over(rows), Removed: removed}, nil
}

func changedRows(inputs []*plan.Node, changed map[*plan.Node]Scope) (rows plan.Rows, removed bool) {
	rows = plan.Rows{}
	for _, input := range inputs {
		if scope := changed[input]; scope.Rows != "" {
			rows[input] = scope.Rows
		}
		removed = removed || changed[input].Removed
	}
	return rows, removed
}

// Replay needs the same times of its inputs, since only an event time that is unchanged can be windowed.
func (m mapper) Replay(ctx context.Context, part []eventtime.Range, past Past) (_ string, err error) {
	rows := plan.Rows{}
	for _, input := range m.node.Inputs {
		if rows[input], err = past.Rows(ctx, input, part); err != nil {
			return "", err
		}
	}
	return m.over(rows), nil
}

func (mapper) Release(context.Context) error { return nil }
