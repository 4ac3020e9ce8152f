// Package patterntest draws MATCH_RECOGNIZE clauses, and matches them by trying every way to share out the rows.
// It shares no code with the product. A clause reads the columns k, ts, id and v, and is valid in Flink too.
package patterntest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// Row is one of the input. ID rises with Second within a key. V is NULL if negative.
type Row struct{ K, Second, ID, V int }

// Rows draws some in the order of their time, with ties.
func Rows(r *rand.Rand, n, keys int) (rows []Row) {
	second := 0
	for id := range n {
		second += r.IntN(2)
		rows = append(rows, Row{r.IntN(keys), second, id, r.IntN(11) - 1})
	}
	return rows
}

// Value spells V.
func (r Row) Value() string {
	if r.V < 0 {
		return "NULL"
	}
	return fmt.Sprint(r.V)
}

// taken holds the rows of each variable so far.
type taken [][]Row

func (t taken) all() (rows []Row) {
	for _, some := range t {
		rows = append(rows, some...)
	}
	return rows
}

// value is V at an index, which counts from the end if negative, or -1.
func value(rows []Row, i int) int {
	if i < 0 {
		i += len(rows)
	}
	if i < 0 || i >= len(rows) {
		return -1
	}
	return rows[i].V
}

// sum is -1 if there are no values.
func sum(rows []Row) (total, n, highest int) {
	for _, row := range rows {
		if row.V >= 0 {
			total, n, highest = total+row.V, n+1, max(highest, row.V)
		}
	}
	if n == 0 {
		return -1, 0, -1
	}
	return total, n, highest
}

func less(a, b int) bool { return a >= 0 && b >= 0 && a < b }

type variable struct {
	name, quantifier, condition string
	least, most                 int
	greedy, reluctant           bool
	holds                       func(taken) bool // the last that is taken is the row in question
}

// Clause is a drawn one.
type Clause struct {
	variables []variable
	skip      string
	skipTo    int
	within    int
}

const many = 1 << 30

// A pattern can end with any of the first five.
var quantifiers = []variable{
	{least: 1, most: 1}, {least: 1, most: 1}, {quantifier: "{2}", least: 2, most: 2},
	{quantifier: "+?", least: 1, most: many, reluctant: true}, {quantifier: "{2,3}?", least: 2, most: 3, reluctant: true},
	{quantifier: "+", least: 1, most: many, greedy: true}, {quantifier: "*", most: many, greedy: true},
	{quantifier: "{2,}", least: 2, most: many, greedy: true}, {quantifier: "{1,3}", least: 1, most: 3, greedy: true},
	{quantifier: "{0,2}", most: 2, greedy: true}, {quantifier: "?", most: 1}, {quantifier: "*?", most: many, reluctant: true},
}

// Draw makes a clause. If plain, Flink accepts it and has one answer: a reluctant variable has only fixed counts around it,
// and only simple conditions after it. Otherwise Flink picks among a start's matches by the order of a heap.
func Draw(r *rand.Rand, plain bool) Clause {
	c := Clause{skip: []string{"", "TO NEXT ROW", "PAST LAST ROW", "PAST LAST ROW", "TO FIRST", "TO LAST"}[r.IntN(6)]}
	n, conditions, forked := 2+r.IntN(3), []int{8, 13}[r.IntN(2)], false
	for i := 0; i < n; {
		v := quantifiers[r.IntN(len(quantifiers))]
		if i == n-1 {
			v = quantifiers[r.IntN(5)]
		}
		forks := v.least != v.most && !v.greedy && i < n-1
		optional := v.least == 0 && v.most != 2
		loose := slices.ContainsFunc(c.variables, func(v variable) bool { return v.least != v.most })
		if plain && (forked && v.least != v.most || loose && v.reluctant || optional && i > 0 && c.variables[i-1].greedy) {
			continue
		}
		v.name = string(rune('A' + i))
		if plain && forked {
			conditions = 3
		}
		v.define(r, i, r.IntN(conditions), i > 0 && c.variables[0].least > 0)
		if v.greedy && v.condition == "" {
			continue
		}
		c.variables, forked, i = append(c.variables, v), forked || forks, i+1
	}
	if c.skip == "TO FIRST" || c.skip == "TO LAST" {
		c.skipTo = 1 + r.IntN(n-1)
		if c.variables[0].least == 0 || c.variables[c.skipTo].least == 0 {
			c.skip = "PAST LAST ROW"
		}
	}
	if r.IntN(2) == 0 {
		c.within = 2 + r.IntN(12)
	}
	return c
}

// define draws a condition. previous says that the match surely has an earlier row.
func (v *variable) define(r *rand.Rand, i, kind int, previous bool) {
	n, other := 3+r.IntN(5), r.IntN(i+1)
	this := func(t taken) int { return value(t[i], -1) }
	set := func(sql string, holds func(taken) bool) {
		v.condition, v.holds = strings.NewReplacer("@", v.name, "$", string(rune('A'+other)), "#", fmt.Sprint(n)).Replace(sql), holds
	}
	switch kind {
	case 0:
		set("", func(taken) bool { return true })
	case 1:
		set("@.v < #", func(t taken) bool { return less(this(t), n) })
	case 2:
		set("v + 2 > #", func(t taken) bool { return less(n-2, this(t)) })
	case 3:
		set("LAST(@.v, 1) IS NULL OR @.v > LAST(@.v, 1)", func(t taken) bool { return value(t[i], -2) < 0 || less(value(t[i], -2), this(t)) })
	case 4:
		before := "LAST(v, 1)"
		if previous {
			before = "PREV(v)"
		}
		set("v < "+before+" OR v = #", func(t taken) bool { return less(this(t), value(t.all(), -2)) || this(t) == n })
	case 5:
		set("v > # OR LAST(@.v, 2) < v", func(t taken) bool { return less(n, this(t)) || less(value(t[i], -3), this(t)) })
	case 6:
		set("@.v > $.v OR @.v = #", func(t taken) bool { return less(value(t[other], -1), this(t)) || this(t) == n })
	case 7:
		set("FIRST($.v) < v OR v < 2", func(t taken) bool { return less(value(t[other], 0), this(t)) || less(this(t), 2) })
	case 8:
		set("FIRST($.v, 1) IS NULL OR FIRST($.v, 1) < v", func(t taken) bool {
			return value(t[other], 1) < 0 || less(value(t[other], 1), this(t))
		})
	case 9:
		set("COUNT(*) < # AND v > 1", func(t taken) bool { return len(t.all()) < n && less(1, this(t)) })
	case 10:
		set("MAX($.v) > v OR LAST($.v, 1) < #", func(t taken) bool {
			_, _, highest := sum(t[other])
			return less(this(t), highest) || less(value(t[other], -2), n)
		})
	case 11:
		set("SUM(@.v) < 2 * #", func(t taken) bool { total, _, _ := sum(t[i]); return less(total, 2*n) })
	default:
		set("AVG(CAST(v AS DOUBLE)) < #", func(t taken) bool { total, count, _ := sum(t.all()); return less(total, n*count) })
	}
}

// SQL spells the clause, whose result has eight columns. Each condition also needs what also says, if anything.
func (c Clause) SQL(also string) string {
	var pattern, defines []string
	for _, v := range c.variables {
		pattern = append(pattern, v.name+v.quantifier)
		switch {
		case v.condition != "" && also != "":
			defines = append(defines, fmt.Sprintf("%s AS (%s) AND %s", v.name, v.condition, also))
		case v.condition+also != "":
			defines = append(defines, v.name+" AS "+v.condition+also)
		}
	}
	sql := "MATCH_RECOGNIZE (PARTITION BY k ORDER BY ts MEASURES FIRST(id) AS first_id, id AS last_id, COUNT(A.id) AS a_rows, " +
		"COUNT(B.id) AS b_rows, SUM(B.v) AS b_sum, LAST(A.v, 1) AS a_before, FIRST(B.v) AS b_first"
	if c.skip != "" {
		sql += " AFTER MATCH SKIP " + c.skip
	}
	if c.skip == "TO FIRST" || c.skip == "TO LAST" {
		sql += " " + c.variables[c.skipTo].name
	}
	sql += " PATTERN (" + strings.Join(pattern, " ") + ")"
	if c.within > 0 {
		sql += fmt.Sprintf(" WITHIN INTERVAL '%d' SECOND", c.within)
	}
	if len(defines) > 0 {
		sql += " DEFINE " + strings.Join(defines, ", ")
	}
	return sql + ")"
}
