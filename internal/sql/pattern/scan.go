package pattern

import (
	"fmt"
	"slices"
	"strings"
)

// Most conditions read only their own row, or one at a fixed distance before it. DuckDB then computes them all once for
// each row, as the bits of a number, and one pass over those finds every start's match, however long the runs are.

const mostBits = 62

// depths tells whether the conditions are of that kind. If so, a variable's condition has a bit for each count of
// rows that it has taken, up to its depth, past which the count makes no difference.
func (c *Clause) depths() (depths []int, ok bool) {
	bits := 0
	for i, v := range c.Variables {
		depth := 0
		for _, term := range v.Define.Terms {
			r := term.Read
			if r == nil {
				continue
			}
			least, exact := c.before(i)
			switch {
			case r.Function != Last:
				return nil, false
			case r.Variable == i:
				depth = max(depth, r.Offset)
			case r.Variable == Any && (exact || r.Offset <= least):
				depth = max(depth, r.Offset-least)
			default:
				return nil, false
			}
		}
		depths, bits = append(depths, depth), bits+depth+1
	}
	return depths, bits <= mostBits
}

// before is the least number of rows that a match has before a variable's, and whether it always has just those.
func (c *Clause) before(variable int) (least int, exact bool) {
	exact = true
	for _, v := range c.Variables[:variable] {
		least, exact = least+v.Min, exact && v.Min == v.Max
	}
	return least, exact
}

// earlier lists what the conditions read of earlier rows.
func (c *Clause) earlier() (reads []Read) {
	for _, v := range c.Variables {
		for _, term := range v.Define.Terms {
			if r := term.Read; r != nil && r.Offset > 0 && !slices.Contains(reads, *r) {
				reads = append(reads, *r)
			}
		}
	}
	return reads
}

// earlierRows spells those as more columns of serac_rows.
func (c *Clause) earlierRows() (columns string) {
	for i, r := range c.earlier() {
		columns += fmt.Sprintf(", lag(%s, %d) OVER serac_order AS serac_earlier%d", r.Argument, r.Offset, i)
	}
	return columns
}

func (c *Clause) scan(p program, s search) string {
	var bits []string
	earlier := c.earlier()
	for i, v := range c.Variables {
		least, _ := c.before(i)
		for count := range p.Depths[i] + 1 {
			condition := v.condition(func(r Read) string {
				if r.Offset == 0 {
					return r.Argument
				}
				exists := r.Offset <= count || r.Variable == Any && r.Offset <= count+least
				return fmt.Sprintf("CASE WHEN %t THEN serac_earlier%d END", exists, slices.Index(earlier, r))
			})
			bits = append(bits, fmt.Sprintf("(%s)::BIGINT * %d", condition, int64(1)<<len(bits)))
		}
	}
	times := ""
	if s.timed {
		times = ", list(serac_clock)"
	}
	return fmt.Sprintf(`serac_found AS (
	SELECT serac_part, unnest(serac_pattern_scan(%s, list(serac_pos), list(serac_bits)%s)) AS serac_match
	FROM (SELECT serac_part, serac_pos, serac_clock, %s AS serac_bits FROM serac_rows) GROUP BY serac_part)`,
		p.literal(), times, strings.Join(bits, " + "))
}
