package eventtime

import (
	"cmp"
	"math"
	"slices"
)

// Range is the times from From up to, but without, To.
type Range struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// Forever is the To of a range with no end, and a watermark past every window.
const Forever int64 = math.MaxInt64

// Merge sorts ranges and joins those that are at most a gap apart.
func Merge(ranges []Range, gap int64) []Range {
	ranges = slices.SortedFunc(slices.Values(ranges), func(a, b Range) int { return cmp.Compare(a.From, b.From) })
	var merged []Range
	for _, r := range ranges {
		switch last := len(merged) - 1; {
		case r.From >= r.To:
		case last >= 0 && (r.From <= merged[last].To || r.From-gap <= merged[last].To):
			merged[last].To = max(merged[last].To, r.To)
		default:
			merged = append(merged, r)
		}
	}
	return merged
}

// Coarsen covers ranges with at most so many, by closing the narrowest gaps.
func Coarsen(ranges []Range, most int) []Range {
	ranges = Merge(ranges, 0)
	if len(ranges) <= most {
		return ranges
	}
	gaps := make([]int64, len(ranges)-1)
	for i := range gaps {
		gaps[i] = ranges[i+1].From - ranges[i].To
	}
	slices.Sort(gaps)
	return Merge(ranges, gaps[len(ranges)-most-1])
}

// Covers tells whether one of some merged ranges holds all of r.
func Covers(ranges []Range, r Range) bool {
	i, found := slices.BinarySearchFunc(ranges, r.From, func(a Range, from int64) int { return cmp.Compare(a.From, from) })
	if !found {
		i--
	}
	return i >= 0 && r.To <= ranges[i].To
}

// Always is every time.
var Always = Range{From: Never, To: Forever}

// Overlaps tells whether two ranges have a time in common.
func (r Range) Overlaps(other Range) bool { return r.From < other.To && other.From < r.To }

// Widen adds to the two ends of a range, unless they are endless.
func (r Range) Widen(before, after int64) Range {
	if r.From != Never {
		r.From -= before
	}
	if r.To != Forever {
		r.To += after
	}
	return r
}

// Shift moves ranges later.
func Shift(ranges []Range, by int64) []Range {
	moved := make([]Range, len(ranges))
	for i, r := range ranges {
		moved[i] = r.Widen(-by, by)
	}
	return moved
}
