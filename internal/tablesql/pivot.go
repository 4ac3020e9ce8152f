package tablesql

import (
	"context"
	"fmt"
	"strings"

	"serac/internal/sql/duck"
	"serac/internal/sql/syntax"
)

const maxPivotValues = 10_000

// listPivotValues writes the IN list of each PIVOT that has none.
func (b *binding) listPivotValues(ctx context.Context, text syntax.Text) (syntax.Text, error) {
	for {
		pivot, found := syntax.FirstOpenPivot(text)
		if !found {
			return text, nil
		}
		at := text.Pos(pivot.End - 1)
		_, rows, err := b.subquery(ctx, pivot.Values, func(sql string) string { return fmt.Sprint(sql, " LIMIT ", maxPivotValues+1) })
		if err != nil {
			return text, err
		}
		if len(rows) == 0 || len(rows) > maxPivotValues {
			return text, syntax.Errorf(at, "a PIVOT needs 1 to %d values here; list those you want, as in ON year IN (2025, 2026)", maxPivotValues)
		}
		values := make([]string, len(rows))
		for i, row := range rows {
			values[i] = duck.Literal(row[0])
		}
		text = text.Replace(syntax.Edit{Start: pivot.End, End: pivot.End, With: syntax.Generated(at, " IN ("+strings.Join(values, ", ")+")")})
	}
}
