package macros

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"sort"
	"strings"

	"serac/internal/base/eventtime"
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
	// A few plain ranges let a scan skip files. A binary search tests the rest in few steps.
	ranges = eventtime.Merge(ranges, 0)
	few, plain := eventtime.Coarsen(ranges, 8), []string{"false"}
	for _, r := range few {
		plain = append(plain, one(r))
	}
	condition := "(" + strings.Join(plain[min(1, len(few)):], " OR ") + ")"
	if len(few) < len(ranges) {
		return "(" + condition + " AND " + search(column, typeName, ranges) + ")"
	}
	return condition
}

// search spells many ranges as one constant, since DuckDB would plan a tree of comparisons once for each file.
func search(column, typeName string, ranges []eventtime.Range) string {
	var bounds []byte
	for _, r := range ranges {
		bounds = appendBound(appendBound(bounds, r.From), r.To)
	}
	if typeName != "BIGINT" {
		column = "epoch_us(" + column + ")"
	}
	return fmt.Sprintf("serac_bounds_up_to('%s', %s) %% 2 = 1", bounds, column)
}

const boundDigits = 16

// appendBound spells a time so that the texts sort as the times do.
func appendBound(text []byte, t int64) []byte {
	var number [8]byte
	binary.BigEndian.PutUint64(number[:], uint64(t)^1<<63)
	return hex.AppendEncode(text, number[:])
}

// boundsUpTo counts the sorted bounds that are at most a time.
func boundsUpTo(bounds []byte, t int64) int64 {
	time := appendBound(make([]byte, 0, boundDigits), t)
	return int64(sort.Search(len(bounds)/boundDigits, func(i int) bool {
		return bytes.Compare(bounds[i*boundDigits:][:boundDigits], time) > 0
	}))
}
