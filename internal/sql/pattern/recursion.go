package pattern

import (
	"fmt"
	"slices"
	"strings"
)

// A condition that reads another variable's row, or an aggregate, has a value for each attempt. So a recursive query moves
// all attempts on by a row at each step. A row of it is one attempt: its start, the row that it looks at next, the variable
// that took the last one, each variable's count, and the values that the conditions read.

// register is one of those values.
type register struct {
	name     string
	variable int    // whose rows change it
	seed     string // an aggregate over no rows, which gives its type
	next     string // its value once the variable has taken the row
}

type registers struct {
	*Clause
	reads []Read // without their offsets
	all   []register
}

func count(variable int) string { return fmt.Sprint("serac_count", variable) }

// taken is how many rows a variable had before this one.
func taken(variable int) string {
	if variable == Any {
		return "(serac_to - serac_start)"
	}
	return count(variable)
}

// keep adds a register, unless it is there.
func (rs *registers) keep(r Read, role, seed string, next func(name string) string) register {
	r.Function, r.Offset = "", 0
	if !slices.Contains(rs.reads, r) {
		rs.reads = append(rs.reads, r)
	}
	name := fmt.Sprintf("serac_%s_of%d", role, slices.Index(rs.reads, r))
	kept := register{name, r.Variable, seed + "(" + r.Argument + ")", next(name)}
	if !slices.Contains(rs.all, kept) {
		rs.all = append(rs.all, kept)
	}
	return kept
}

// last is the register of the value at an offset from a variable's last row.
func (rs *registers) last(r Read, offset int) register {
	next := r.Argument
	if offset > 0 {
		next = rs.last(r, offset-1).name
	}
	return rs.keep(r, fmt.Sprint("last", offset), "first", func(string) string { return next })
}

// read spells a Read in the condition of a variable, which sees the row as its own.
func (rs *registers) read(r Read, in int) string {
	own, value := r.Variable == in || r.Variable == Any, "("+r.Argument+")"
	var kept register
	switch r.Function {
	case Last:
		if own && r.Offset == 0 {
			return r.Argument
		} else if own {
			return rs.last(r, r.Offset-1).name
		}
		kept = rs.last(r, r.Offset)
	case First:
		kept = rs.keep(r, fmt.Sprint("first", r.Offset), "first", func(name string) string {
			return fmt.Sprintf("CASE WHEN %s = %d THEN %s ELSE %s END", taken(r.Variable), r.Offset, value, name)
		})
	case "avg":
		sum, n := r, r
		sum.Function, n.Function = "sum", "count"
		return "(" + rs.read(sum, in) + ") / (" + rs.read(n, in) + ")"
	default:
		kept = rs.keep(r, r.Function, r.Function, func(name string) string {
			return fmt.Sprintf(steps[r.Function], name, value)
		})
	}
	if own {
		return kept.next
	}
	return kept.name
}

var steps = map[string]string{
	"count": "%[1]s + (%[2]s IS NOT NULL)::BIGINT",
	"sum":   "coalesce(%[1]s + %[2]s, %[1]s, %[2]s)",
	"min":   "least(%[1]s, %[2]s)",
	"max":   "greatest(%[1]s, %[2]s)",
}

// forks tells whether a row can go to more than one variable of an attempt.
func (c *Clause) forks() bool {
	return slices.ContainsFunc(c.Variables[:required(c.Variables)], func(v Variable) bool { return v.Min != v.Max && !v.Greedy() })
}

// choices joins each attempt to its row, with serac_takes for each variable that can take it.
func (rs *registers) choices(deadline string) string {
	sql := "FROM serac_attempts JOIN serac_rows ON serac_pos = serac_to WHERE NOT serac_whole AND serac_waits <= " + deadline
	if rs.forks() {
		sql += " AND serac_start NOT IN (SELECT serac_start FROM serac_attempts WHERE serac_whole)"
	}
	var takes []string
	passed := "false"
	for i, v := range rs.Variables {
		condition := v.condition(func(r Read) string { return rs.read(r, i) })
		reached := fmt.Sprintf("(serac_variable = %d OR %s)", i, passed)
		sql = fmt.Sprintf("FROM (SELECT *, %s AS serac_reached%d, CASE WHEN %[1]s THEN %[3]s ELSE false END AS serac_meets%[2]d\n\t%[4]s)",
			reached, i, condition, sql)
		passed = fmt.Sprintf("serac_reached%d AND %s >= %d", i, count(i), v.Min)
		if v.Greedy() {
			passed += fmt.Sprint(" AND NOT serac_meets", i)
		}
		take := fmt.Sprint("serac_meets", i)
		if v.Max != Unbounded {
			take += fmt.Sprintf(" AND %s < %d", count(i), v.Max)
		}
		if i <= required(rs.Variables) {
			takes = append(takes, fmt.Sprintf("CASE WHEN %s THEN %d END", take, i))
		}
	}
	choice := "coalesce(" + strings.Join(takes, ", ") + ")"
	if rs.forks() {
		choice = "unnest([" + strings.Join(takes, ", ") + "])"
	}
	return "FROM (SELECT *, " + choice + " AS serac_takes " + sql + ") WHERE serac_takes IS NOT NULL"
}

// nextTime spells a column with the time of a partition's next row.
func (c *Clause) nextTime(s search) string {
	same := "true"
	for _, key := range c.Keys {
		same += fmt.Sprintf(" AND lead(%[1]s) OVER serac_order IS NOT DISTINCT FROM %[1]s", key.SQL)
	}
	return fmt.Sprintf(", CASE WHEN %s THEN lead(%s) OVER serac_order END AS serac_next", same, c.clock(s))
}

// recurse spells serac_rows and serac_found by that query. serac_waits is the time of an attempt's next row, or of
// its last once it is whole.
func (c *Clause) recurse(p program, s search) string {
	deadline := fmt.Sprint(AtEnd)
	if c.Within > 0 {
		deadline = fmt.Sprint("serac_began + ", c.Within-1)
	}
	rs := &registers{Clause: c}
	choices := rs.choices(deadline)
	var zeros, counts, lists, nexts string
	for i := range c.Variables {
		zeros += ", 0::BIGINT AS " + count(i)
		counts += ", " + count(i)
		lists += ", list(" + count(i) + ")"
		nexts += fmt.Sprintf(", %s + (serac_takes = %d)::BIGINT", count(i), i)
	}
	var seeds []string
	for _, r := range rs.all {
		seeds = append(seeds, r.seed+" AS "+r.name)
		if r.variable == Any {
			nexts += ", " + r.next
		} else {
			nexts += fmt.Sprintf(", CASE WHEN serac_takes = %d THEN %s ELSE %s END", r.variable, r.next, r.name)
		}
	}
	seeded := " FROM serac_rows"
	if len(seeds) > 0 {
		seeded = ", serac_seeds.* FROM serac_rows, (SELECT " + strings.Join(seeds, ", ") + " FROM serac_rows WHERE false) AS serac_seeds"
	}
	last := required(c.Variables)
	whole := fmt.Sprintf("serac_takes = %d AND %s + 1 >= %d", last, count(last), c.Variables[last].Min)
	failures := ""
	if s.ready {
		failures = fmt.Sprintf(` UNION ALL SELECT serac_group, serac_start, max(least(coalesce(serac_waits, %d), %s))%s
		FROM serac_attempts WHERE NOT serac_whole AND serac_to > serac_start GROUP BY ALL`, AtEnd, deadline, zeros)
	}
	return c.rows(s, c.nextTime(s)) + fmt.Sprintf(`,
serac_attempts AS (
	SELECT serac_part AS serac_group, serac_pos AS serac_start, serac_clock AS serac_began, serac_pos AS serac_to,
		serac_clock AS serac_waits, 0 AS serac_variable, false AS serac_whole%[1]s%[2]s
	UNION ALL
	SELECT serac_group, serac_start, serac_began, serac_to + 1, CASE WHEN %[3]s THEN serac_clock ELSE serac_next END,
		serac_takes, %[3]s%[4]s
	%[5]s),
serac_found AS (
	SELECT serac_group AS serac_part, unnest(serac_pattern_choose(%[6]s, list(serac_start), list(serac_waits)%[7]s)) AS serac_match
	FROM (SELECT serac_group, serac_start, serac_waits%[8]s FROM serac_attempts WHERE serac_whole%[9]s) GROUP BY serac_group)`,
		zeros, seeded, whole, nexts, choices, p.literal(), lists, counts, failures)
}
