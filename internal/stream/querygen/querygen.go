// Package querygen draws queries on a stream, for tests that compare a job's answer
// with a batch's. It knows no engine, and not how a job keeps a query: some of
// its queries only seem to keep windows or batches apart.
//
// Every relation has the columns k, v, g, x and p, so any step can follow any other.
// No answer depends on the order of rows or on rounding.
package querygen

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// Columns declares the stream s. x holds a number exactly when g is 'n'.
const Columns = "ts TIMESTAMP, k STRING, v INT, g STRING, x STRING, p STRUCT<a: INT, tag: STRING>"

// Lookup gives the rows of the table dim, whose only g is 'n'.
const Lookup = `SELECT * FROM (VALUES ('a', 'n', 1), ('b', 'n', 2), ('b', 'n', 5), (NULL, 'n', 7)) d(k, g, weight)`

// DelaySeconds is a watermark's delay under which no event is late.
const DelaySeconds = 3

// Events draws rows of s as JSON. They repeat a few values, NULL among them.
func Events(random *rand.Rand, rows int) []string {
	g, lines, second := generator{Rand: random}, make([]string, rows), DelaySeconds
	for i := range lines {
		second += []int{0, 0, 0, 1, 1, 5}[g.IntN(6)]
		at := second - g.IntN(DelaySeconds+1)
		lines[i] = fmt.Sprintf(`{"ts":"2026-01-05T09:%02d:%02dZ","k":%s,"v":%s,%s,"p":{"a":%d,"tag":%s}}`, at/60, at%60,
			g.pick(`"a"`, `"a"`, `"b"`, `"A"`, "null"), g.pick("1", "5", "5", "7", "-2", "null"),
			g.pick(`"g":"n","x":"1"`, `"g":"n","x":"3"`, `"g":"t","x":"oops"`), g.IntN(2), g.pick(`"u"`, `"w"`))
	}
	return lines
}

// Query draws a query on s and dim.
func Query(random *rand.Rand) string {
	g := &generator{Rand: random}
	var sql string
	if g.chance(6) {
		sql = g.rowStep(g.IntN(2))
	} else {
		sql = g.windowStep(g.IntN(3))
	}
	if len(g.with) == 0 {
		return sql
	}
	return "WITH RECURSIVE " + strings.Join(g.with, ",\n") + "\n" + sql
}

type generator struct {
	*rand.Rand
	with   []string
	window string // the last window function, with %s for its input
	nested int    // how many windows are over others
}

func (g *generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g *generator) chance(oneIn int) bool { return g.IntN(oneIn) == 0 }

// either picks a form that a job can keep, or now and then one that it may not.
func (g *generator) either(safe string, unsafe ...string) string {
	if g.chance(12) {
		return g.pick(unsafe...)
	}
	return safe
}

// item makes a FROM item of a query: in brackets, or as a WITH entry.
func (g *generator) item(sql string) string {
	if !g.chance(3) {
		return "(" + sql + ")"
	}
	return g.entry("", sql)
}

// entry adds a WITH entry, whose query calls itself $self.
func (g *generator) entry(columns, sql string) string {
	name := fmt.Sprint("c", len(g.with))
	g.with = append(g.with, name+columns+" AS ("+strings.ReplaceAll(sql, "$self", name)+")")
	return name
}

// fill replaces each $name in a template with a fresh draw.
func (g *generator) fill(template string) string {
	var sql strings.Builder
	for {
		before, rest, found := strings.Cut(template, "$")
		sql.WriteString(before)
		if !found {
			return sql.String()
		}
		name := rest[:len(rest)-len(strings.TrimLeft(rest, "abcdefghijklmnopqrstuvwxyz"))]
		sql.WriteString(g.fill(g.pick(expressions[name]...)))
		template = rest[len(name):]
	}
}
