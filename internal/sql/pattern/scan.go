package pattern

import (
	"fmt"
	"slices"
	"strings"
)

// Most conditions read only their own row, or one at a fixed distance before it. DuckDB then computes them all once for
// each row, as the bits of a number, and one pass over those finds every start's match, however long the runs are.

const mostBits = 62

// noRow is the distance of a row that the match does not have.
const noRow = -1

// fixed is the number of rows that some variables take at least, and whether they always take just those.
func fixed(variables []Variable) (least int, exact bool) {
	exact = true
	for _, v := range variables {
		least, exact = least+v.Min, exact && v.Min == v.Max
	}
	return least, exact
}

// distance tells how far back the row of a Read is, in the condition of a variable that has taken some rows, if that is fixed.
// depth is the count past which it stays the same.
func (c *Clause) distance(r Read, in, count int) (rows, depth int, ok bool) {
	switch {
	case r.Aggregates():
		return 0, 0, false
	case r.Variable > in:
		return noRow, 0, true
	case r.Variable == in || r.Variable == Any:
		before, exact := 0, true
		if r.Variable == Any {
			before, exact = fixed(c.Variables[:in])
		}
		if rows = r.Offset; rows > before+count {
			rows = noRow
		}
		return rows, r.Offset - before, r.Function == Last && (exact || r.Offset <= before)
	}
	own, other := c.Variables[in], c.Variables[r.Variable]
	between, exact := fixed(c.Variables[r.Variable+1 : in])
	rows, depth = count+between+1+r.Offset, own.Max-1
	if own.Greedy() {
		depth++
	}
	if r.Function == First {
		rows, exact = count+between+other.Min-r.Offset, exact && other.Min == other.Max
	}
	return rows, depth, exact && own.Max != Unbounded && r.Offset < other.Min
}

// depths tells whether the conditions are of that kind. If so, a variable's condition has a bit for each count of
// rows that it has taken, up to its depth.
func (c *Clause) depths() (depths []int, ok bool) {
	depths = make([]int, len(c.Variables))
	bits := 0
	for i, v := range c.Variables {
		for _, term := range v.Define.Terms {
			if term.Read == nil {
				continue
			}
			_, depth, ok := c.distance(*term.Read, i, 0)
			if !ok {
				return nil, false
			}
			depths[i] = max(depths[i], depth)
		}
		bits += depths[i] + 1
	}
	return depths, bits <= mostBits
}

// scan spells serac_rows and serac_found by that pass.
func (c *Clause) scan(p program, s search) string {
	var bits, earlier []string
	for i, v := range c.Variables {
		for count := range p.Depths[i] + 1 {
			condition := v.condition(func(r Read) string {
				rows, _, _ := c.distance(r, i, count)
				switch rows {
				case 0:
					return r.Argument
				case noRow:
					return "CASE WHEN false THEN " + r.Argument + " END"
				}
				lag := fmt.Sprintf("lag(%s, %d) OVER serac_order", r.Argument, rows)
				if !slices.Contains(earlier, lag) {
					earlier = append(earlier, lag)
				}
				return fmt.Sprint("serac_earlier", slices.Index(earlier, lag))
			})
			bits = append(bits, fmt.Sprintf("(%s)::BIGINT * %d", condition, int64(1)<<len(bits)))
		}
	}
	var columns, times string
	for i, lag := range earlier {
		columns += fmt.Sprintf(", %s AS serac_earlier%d", lag, i)
	}
	if s.timed {
		times = ", list(serac_clock)"
	}
	return c.rows(s, columns) + fmt.Sprintf(`,
serac_found AS (
	SELECT serac_part, unnest(serac_pattern_scan(%s, list(serac_pos), list(serac_bits)%s)) AS serac_match
	FROM (SELECT serac_part, serac_pos, serac_clock, %s AS serac_bits FROM serac_rows) GROUP BY serac_part)`,
		p.literal(), times, strings.Join(bits, " + "))
}
