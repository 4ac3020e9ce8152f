package pattern

import (
	"cmp"
	"slices"
)

// The places in a list of serac_found. The bounds come last: one more than there are variables.
const (
	foundKind = iota
	foundReady
	foundBounds
)

// The values at foundKind.
const (
	matched = iota
	failed
	stuck // it matched, and the skip rule names no row, or the match's first
)

// skipper applies AFTER MATCH to the starts of one partition, which it is offered in order.
type skipper struct {
	program
	emit  func([]int64)
	from  int64 // starts before this are skipped
	ready int64
	found []int64
}

func (s *skipper) begin(emit func([]int64)) { s.emit, s.from, s.ready = emit, 0, -AtEnd }

// fail tells of a start with no match, as is known at a time.
func (s *skipper) fail(start, decided int64) {
	if start < s.from || decided <= s.ready {
		return
	}
	s.ready = decided
	if s.Open {
		s.found = append(s.found[:0], failed, s.ready, start)
		s.emit(s.found)
	}
}

// match tells of a start's match, and the time of its last row.
func (s *skipper) match(bounds []int64, decided int64) {
	if bounds[0] < s.from {
		return
	}
	s.ready = max(s.ready, decided)
	kind, ready := int64(matched), s.ready
	switch first, end := bounds[s.Skip.Variable], bounds[s.Skip.Variable+1]; s.Skip.To {
	case ToNextRow:
		s.from, ready = bounds[0]+1, decided // no earlier match can skip it
	case PastLastRow:
		s.from = bounds[len(bounds)-1]
	default:
		s.from = first
		if s.Skip.To == ToLast {
			s.from = end - 1
		}
		if first == end || s.from == bounds[0] {
			kind, s.from = stuck, bounds[0]+1
		}
	}
	s.found = append(append(s.found[:0], kind, ready), bounds...)
	s.emit(s.found)
}

// Choose prepares the SQL function serac_pattern_choose. For one partition it gets lists, in any order, of attempts: their starts,
// when they were decided, and for each variable the rows that it took, which are all 0 in one that failed. A start may have several.
func Choose(spec string) (func(lists [][]int64, emit func([]int64)), error) {
	p, err := parseProgram(spec)
	s, bounds := &skipper{program: p}, make([]int64, len(p.Variables)+1)
	var order []int32
	return func(lists [][]int64, emit func([]int64)) {
		starts, decided, counts := lists[0], lists[1], lists[2:]
		whole := counts[required(p.Variables)]
		order = order[:0]
		for i := range starts {
			order = append(order, int32(i))
		}
		slices.SortFunc(order, func(a, b int32) int {
			by := cmp.Or(cmp.Compare(starts[a], starts[b]), cmp.Compare(whole[b], whole[a]))
			for i := 0; by == 0 && i < len(counts); i++ {
				by = cmp.Compare(counts[i][b], counts[i][a])
				if p.Variables[i].Reluctant {
					by = -by
				}
			}
			return by
		})
		s.begin(emit)
		for _, a := range order {
			if whole[a] == 0 {
				s.fail(starts[a], decided[a])
				continue
			}
			bounds[0] = starts[a]
			for i, count := range counts {
				bounds[i+1] = bounds[i] + count[a]
			}
			s.match(bounds, decided[a])
		}
	}, err
}
