package window

import (
	"fmt"
	"strings"

	"serac/internal/eventtime"
)

// Within spells that a column is in one of some ranges. typeName is DuckDB's:
// TIMESTAMP, TIMESTAMPTZ, or BIGINT for microseconds.
func Within(column, typeName string, ranges []eventtime.Range) string {
	constant := func(t int64) string {
		if typeName == "BIGINT" {
			return fmt.Sprint(t)
		}
		return fmt.Sprintf("make_%s(%d)", typeName, t)
	}
	one := func(r eventtime.Range) string {
		condition := column + " IS NOT NULL"
		if r.From > eventtime.Never+1 {
			condition = column + " >= " + constant(r.From)
		}
		if r.To != eventtime.Forever {
			condition += " AND " + column + " < " + constant(r.To)
		}
		return "(" + condition + ")"
	}
	var search func([]eventtime.Range) string
	search = func(ranges []eventtime.Range) string {
		if len(ranges) == 1 {
			return one(ranges[0])
		}
		half := len(ranges) / 2
		return fmt.Sprintf("CASE WHEN %s < %s THEN %s ELSE %s END", column, constant(ranges[half].From), search(ranges[:half]), search(ranges[half:]))
	}
	// A few plain ranges let a scan skip files. A binary search tests the rest in few steps.
	ranges = eventtime.Merge(ranges, 0)
	few, plain := eventtime.Coarsen(ranges, 8), []string{"false"}
	for _, r := range few {
		plain = append(plain, one(r))
	}
	condition := "(" + strings.Join(plain[min(1, len(few)):], " OR ") + ")"
	if len(few) < len(ranges) {
		return "(" + condition + " AND " + search(ranges) + ")"
	}
	return condition
}
