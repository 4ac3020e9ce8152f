package tableio

import (
	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/table/lake"
)

const microsPerDay = 86_400_000_000

// compareCast reads "CAST(column AS to) op n" for the casts that keep order: the
// constant stands for a range of the column's values.
func (u use) compareCast(column arrow.Field, to string, op lake.FilterOp, n int64) lake.Filter {
	const instant = "TIMESTAMP WITH TIME ZONE"
	from := sqlType(column.Type)
	// A zone moves a time by less than a day.
	var slack int64
	if !u.utc && (from == "TIMESTAMPTZ" || to == instant) {
		slack = microsPerDay
	}
	var first, last int64
	switch fromTime := from == "TIMESTAMP" || from == "TIMESTAMPTZ"; {
	case from == "INTEGER" && to == "BIGINT":
		return lake.Filter{Op: op, Field: lake.FieldID(column), Value: n}
	case fromTime && to == "DATE" && -1e7 < n && n < 1e7:
		first, last = n*microsPerDay-slack, (n+1)*microsPerDay-1+slack
	case n < -1e18 || n > 1e18 || to != instant && to != "TIMESTAMP":
		return lake.Filter{}
	case fromTime:
		first, last = n-slack, n+slack
	case from == "DATE":
		first, last = (n-slack)/microsPerDay-1, (n+slack)/microsPerDay+1
	default:
		return lake.Filter{}
	}
	var f lake.Filter
	if op != lake.Less && op != lake.LessOrEqual {
		f.Operands = append(f.Operands, lake.Filter{Op: lake.GreaterOrEqual, Field: lake.FieldID(column), Value: first})
	}
	if op != lake.Greater && op != lake.GreaterOrEqual {
		f.Operands = append(f.Operands, lake.Filter{Op: lake.LessOrEqual, Field: lake.FieldID(column), Value: last})
	}
	return f
}
