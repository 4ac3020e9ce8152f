package operator

import (
	"context"
	"fmt"
	"regexp"

	"serac/internal/base/eventtime"
	"serac/internal/sql/duck"
	"serac/internal/stream/change"
	"serac/internal/stream/plan"
)

// mapper runs a query that treats each row by itself, so that it can run on any rows at any time.
type mapper struct {
	base
	sorts bool // its rows are wanted in order, and DuckDB may not keep that
}

// reordering finds, in a bound plan, the steps that may change the order of rows. A long IN list becomes a join later.
// An unnest keeps it, and is here so that no condition changes which of its rows is the last.
var reordering = regexp.MustCompile(`"(LOGICAL_\w*(JOIN|PRODUCT|UNION|ORDER_BY|UNNEST)|COMPARE_(NOT_)?IN)"|"error":true`)

func newMap(ctx context.Context, b base) (Operator, error) {
	if !b.node.InOrder {
		return mapper{base: b}, nil
	}
	steps, err := b.Conn.Text(ctx, "SELECT json_serialize_plan("+duck.Literal(b.node.Empty())+")::VARCHAR")
	return mapper{b, b.General || reordering.MatchString(steps)}, err
}

func (m mapper) Push(ctx context.Context, input *plan.Node, batch change.Batch, emit change.Emit) error {
	return emit(ctx, batch.Through(func(rows string) string {
		if !m.sorts {
			return m.over(plan.Rows{input: rows})
		}
		// The query runs on each row by itself. The results of one have no order but that of their values.
		each := m.over(plan.Rows{input: "SELECT serac_in.* EXCLUDE (serac_n)"})
		return fmt.Sprintf("SELECT serac_out.* FROM (SELECT *, row_number() OVER () AS serac_n FROM (%s)) serac_in, "+
			"LATERAL (%s) serac_out ORDER BY serac_in.serac_n, serac_out", rows, each)
	}))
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
