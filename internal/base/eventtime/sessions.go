package eventtime

import (
	"cmp"
	"slices"
)

// Span is the time that a row, or a partial aggregate of rows, covers for one key.
type Span struct {
	First, Last int64
	Key         int32 // below the number of keys
}

// Sessions returns, for each span, the start and end of the session that it is in.
// Spans of a key that are at most a gap apart share one.
func Sessions(spans []Span, keys int, gap int64) (starts, ends []int64) {
	// A counting sort by key leaves each key's few spans nearly in the order of time.
	places := make([]int32, keys+1)
	for _, span := range spans {
		places[span.Key+1]++
	}
	for key := range keys {
		places[key+1] += places[key]
	}
	type entry struct {
		first, last int64
		row         int
	}
	sorted := make([]entry, len(spans))
	for row, span := range spans {
		sorted[places[span.Key]] = entry{span.First, span.Last, row}
		places[span.Key]++
	}
	starts, ends = make([]int64, len(spans)), make([]int64, len(spans))
	from := int32(0)
	for _, to := range places[:keys] {
		rest := sorted[from:to]
		slices.SortFunc(rest, func(a, b entry) int { return cmp.Compare(a.first, b.first) })
		for from = to; len(rest) > 0; {
			n, end := 1, rest[0].last+gap
			for ; n < len(rest) && rest[n].first <= end; n++ {
				end = max(end, rest[n].last+gap)
			}
			for _, e := range rest[:n] {
				starts[e.row], ends[e.row] = rest[0].first, end
			}
			rest = rest[n:]
		}
	}
	return starts, ends
}
