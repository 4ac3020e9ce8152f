package pattern

import "slices"

// A state is the variable that took the last row, and how many it has taken, as far as that matters.
type state struct {
	variable int
	moves    []move // the preferred first
}

// move takes a row whose bits under mask are want.
type move struct {
	mask, want int64
	variable   int
	to         int // a state, or whole
}

const whole = -1

// automaton lists a program's states. The first is that of a start.
func automaton(p program) []state {
	states := []state{{}}
	var firstState, firstBit, most []int
	bits := 0
	for i, v := range p.Variables {
		firstState, firstBit, most = append(firstState, len(states)), append(firstBit, bits), append(most, max(v.Min, v.Max, p.Depths[i], 1))
		states = append(states, slices.Repeat([]state{{variable: i}}, most[i])...)
		bits += p.Depths[i] + 1
	}
	last := required(p.Variables)
	var moves func(i, count int, unmet int64) []move
	moves = func(i, count int, unmet int64) (all []move) {
		v, bit := p.Variables[i], int64(1)<<(firstBit[i]+min(count, p.Depths[i]))
		if v.Max == Unbounded || count < v.Max {
			all = []move{{mask: unmet | bit, want: bit, variable: i, to: firstState[i] + min(count, most[i]-1)}}
			if i == last && count+1 >= v.Min {
				all[0].to = whole
			}
		}
		switch {
		case i >= last || count < v.Min:
			return all
		case v.Reluctant:
			return append(moves(i+1, 0, unmet), all...)
		case v.Greedy():
			unmet |= bit
		}
		return append(all, moves(i+1, 0, unmet)...)
	}
	states[0].moves = moves(0, 0, 0)
	for s := 1; s < len(states); s++ {
		states[s].moves = moves(states[s].variable, s-firstState[states[s].variable]+1, 0)
	}
	return states
}

// scanner finds what becomes of every start in one pass, from the last row to the first.
//
// An outcome is what becomes of a state at a row. It has the end of each variable's rows in the match that
// is whole soonest, or zeros, and then the furthest row that any attempt looks at.
type scanner struct {
	skipper
	states      []state
	width       int
	here, after []int32 // an outcome for each state
	starts      []int32 // and for each row
	bits, times []int64
}

// Scan prepares the SQL function serac_pattern_scan. For one partition it gets lists, in any order, of its rows' numbers,
// their conditions' bits, and perhaps their times.
func Scan(spec string) (func(lists [][]int64, emit func([]int64)), error) {
	p, err := parseProgram(spec)
	if err != nil {
		return nil, err
	}
	s := &scanner{skipper: skipper{program: p}, states: automaton(p), width: len(p.Variables) + 1}
	s.here, s.after = make([]int32, len(s.states)*s.width), make([]int32, len(s.states)*s.width)
	return func(lists [][]int64, emit func([]int64)) {
		first := slices.Min(lists[0])
		s.bits = inOrder(s.bits, lists[1], lists[0], first)
		if len(lists) > 2 {
			s.times = inOrder(s.times, lists[2], lists[0], first)
		}
		s.goBack()
		s.begin(emit)
		s.offer(first)
	}, nil
}

func inOrder(into, values, numbers []int64, first int64) []int64 {
	into = slices.Grow(into[:0], len(values))[:len(values)]
	for i, value := range values {
		into[numbers[i]-first] = value
	}
	return into
}

func (s *scanner) goBack() {
	rows, width := len(s.bits), s.width
	end, furthest := width-2, width-1
	s.starts = slices.Grow(s.starts[:0], rows*width)[:rows*width]
	clear(s.after)
	for i := range s.states {
		s.after[i*width+furthest] = int32(rows)
	}
	ending := make([]int32, width)
	for row := int32(rows - 1); row >= 0; row-- {
		for i, state := range s.states {
			outcome := s.here[i*width:][:width]
			outcome[end], outcome[furthest] = 0, row
			for _, m := range state.moves {
				if s.bits[row]&m.mask != m.want {
					continue
				}
				next := ending
				if m.to == whole {
					for v := range ending {
						ending[v] = row + 1
					}
					ending[furthest] = row
				} else {
					next = s.after[m.to*width:][:width]
				}
				outcome[furthest] = max(outcome[furthest], next[furthest])
				if next[end] > 0 && (outcome[end] == 0 || next[end] < outcome[end]) {
					copy(outcome[:furthest], next)
					for v := state.variable; v < m.variable; v++ {
						outcome[v] = row
					}
				}
			}
		}
		copy(s.starts[int(row)*width:], s.here[:width])
		s.here, s.after = s.after, s.here
	}
}

// offer gives each start to the skip rule. first is the number of the partition's first row.
func (s *scanner) offer(first int64) {
	timeOf := func(row int32) int64 {
		switch {
		case int(row) == len(s.bits):
			return AtEnd
		case s.times == nil:
			return 0
		}
		return s.times[row]
	}
	bounds := make([]int64, s.width)
	for row := range s.bits {
		outcome, deadline := s.starts[row*s.width:][:s.width], int64(AtEnd)
		if began := timeOf(int32(row)); s.Within > 0 && began < AtEnd-s.Within {
			deadline = began + s.Within - 1
		}
		ends, furthest := outcome[:s.width-1], outcome[s.width-1]
		bounds[0] = first + int64(row)
		if end := ends[len(ends)-1]; end == 0 || timeOf(end-1) > deadline {
			s.fail(bounds[0], min(timeOf(furthest), deadline))
			continue
		}
		for v, end := range ends {
			bounds[v+1] = first + int64(end)
		}
		s.match(bounds, timeOf(ends[len(ends)-1]-1))
	}
}
