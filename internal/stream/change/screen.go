package change

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"serac/internal/sql/duck"
)

// Fault is a row on which a query fails.
type Fault struct {
	Row    int64
	Reason string
}

// dataKinds are DuckDB's classes of error that a value can cause.
var dataKinds = []string{"Conversion", "Invalid Input", "Out of Range", "Divide by Zero", "Decimal"}

// ByData tells an error that a value has caused.
func ByData(err error) bool {
	failure, ok := errors.AsType[*duck.Error](err)
	return ok && slices.Contains(dataKinds, failure.Kind)
}

// Try computes all of some queries, and keeps nothing.
func Try(ctx context.Context, conn *duck.Conn, queries ...string) error {
	for _, sql := range queries {
		if err := conn.Exec(ctx, "CREATE OR REPLACE TEMP TABLE serac_tried AS "+sql+"; DROP TABLE serac_tried"); err != nil {
			return err
		}
	}
	return nil
}

// Faults finds, by halving, up to so many of the rows on which some work fails by itself. try does it for those from one to before another.
// Any failure that is not one row's is its error.
func Faults(rows int64, most int, try func(from, to int64) error) (faults []Fault, err error) {
	var search func(from, to int64) error
	search = func(from, to int64) error {
		failure := try(from, to)
		switch {
		case !ByData(failure):
			return failure
		case to-from == 1:
			reason, _, _ := strings.Cut(failure.Error(), "\n")
			faults = append(faults, Fault{from, reason})
			return nil
		}
		found, middle := len(faults), from+(to-from)/2
		if err := search(from, middle); err != nil || len(faults) == most {
			return err
		}
		if err := search(middle, to); err != nil || len(faults) > found {
			return err
		}
		return failure
	}
	if err = try(0, rows); !ByData(err) {
		return nil, err
	}
	if err := try(0, 0); err != nil {
		return nil, err
	}
	err = search(0, rows)
	return faults, err
}

// Among is the condition that a table's row is one of those from one to before another.
func Among(from, to int64) string { return fmt.Sprintf("rowid >= %d AND rowid < %d", from, to) }

// Reasons is a FROM item that has each fault as serac_row and serac_reason.
func Reasons(faults []Fault) string {
	var rows, reasons []string
	for _, f := range faults {
		rows, reasons = append(rows, fmt.Sprint(f.Row)), append(reasons, duck.Literal(strings.ToValidUTF8(f.Reason, "?")))
	}
	return fmt.Sprintf("(SELECT unnest([%s]) AS serac_row, unnest([%s]) AS serac_reason)", strings.Join(rows, ", "), strings.Join(reasons, ", "))
}
