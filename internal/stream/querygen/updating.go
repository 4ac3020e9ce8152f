package querygen

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// Change is a row of c that comes, or with a Weight of -1 goes. c has the columns of s.
type Change struct {
	Row    string
	Weight int
}

// Changes draws the inserts, updates and deletes of c, in so many steps. Some rows come twice.
func Changes(random *rand.Rand, steps, rows int) [][]Change {
	all, fresh := make([][]Change, steps), Events(random, steps*rows)
	var standing []string
	for step := range all {
		for _, row := range fresh[step*rows:][:rows] {
			if len(standing) > 0 && step > 0 && random.IntN(3) > 0 {
				at := random.IntN(len(standing))
				all[step] = append(all[step], Change{standing[at], -1})
				if standing = append(standing[:at], standing[at+1:]...); random.IntN(3) == 0 {
					continue
				}
			} else if len(standing) > 0 && random.IntN(4) == 0 {
				row = standing[random.IntN(len(standing))]
			}
			all[step], standing = append(all[step], Change{row, 1}), append(standing, row)
		}
	}
	return all
}

// Any draws a query on s, c and dim that has no window at the top: a timed or an updating one.
func Any(random *rand.Rand) string {
	g := &generator{Rand: random}
	var sql string
	if g.chance(4) {
		sql = g.timedStep(g.IntN(2))
	} else {
		sql = g.anyStep(g.IntN(3))
	}
	if len(g.with) == 0 {
		return sql
	}
	return "WITH RECURSIVE " + strings.Join(g.with, ",\n") + "\n" + sql
}

// relation gives a FROM item of any kind.
func (g *generator) relation(depth int) string {
	switch {
	case depth > 0:
		return g.item(g.anyStep(depth - 1))
	case g.chance(8):
		return g.item(g.timedStep(0))
	case g.chance(10):
		return g.item(g.grouping(0))
	}
	return g.pick("s", "c", "c")
}

// everything orders rows so that only equal ones tie.
const everything = "w.v, w.k, w.x, w.p"

func (g *generator) anyStep(depth int) string {
	from := " FROM " + g.relation(depth) + " w"
	value := func(sql string) string { return "SELECT w.k, (" + sql + ")::INT AS v, " + others + from }
	other := func() string { return g.relation(depth - 1 - g.IntN(2)) }
	switch g.IntN(10) {
	case 0, 1:
		return g.anyGrouping(from)
	case 2, 3:
		return g.anyJoin(value, other())
	case 4, 5:
		return g.subquery(value, from, other())
	case 6:
		return g.ranking(value, from)
	case 7:
		return "(" + value("w.v") + ") " + g.fill("$setop") + " (" + g.pick(g.anyStep(0), "SELECT k, weight AS v, "+constants+" FROM dim") + ")"
	case 8:
		return g.fill("SELECT window_end::VARCHAR AS k, ($aggregate)::INT AS v, " + constants + " FROM " + g.pick(
			"HOP(TABLE c, DESCRIPTOR(ts), INTERVAL '10' SECOND, INTERVAL '15' SECOND)", "SESSION(TABLE c PARTITION BY k, DESCRIPTOR(ts), INTERVAL '3' SECOND)",
			"TUMBLE(TABLE s, DESCRIPTOR(ts), INTERVAL '10' SECOND)") + " w GROUP BY 1")
	}
	return g.fill("SELECT " + g.pick("", "DISTINCT ") + "$text AS k, ($int)::INT AS v, " + others + from + "$lookup$where")
}

func (g *generator) anyGrouping(from string) string {
	key, aggregate, rest := g.fill("$text"), "$aggregate", "$lookup$where"
	if g.chance(6) {
		aggregate, rest = "$failing", g.pick(" WHERE w.g = 'n'", " SEMI JOIN dim d USING (g)")
	}
	by := " GROUP BY " + g.pick("ALL", "1", key, "ROLLUP ("+key+")", "GROUPING SETS (("+key+", w.x), ("+key+"))")
	if strings.Contains(key, "SELECT") {
		by = " GROUP BY 1"
	}
	if g.chance(5) {
		key, by = "'a'", ""
	}
	return g.fill(fmt.Sprintf("SELECT %s AS k, (%s)::INT AS v, %s%s%s%s$having", key, aggregate, constants, from, rest, by))
}

func (g *generator) anyJoin(value func(string) string, right string) string {
	on := " b ON " + g.pick("w.k = b.k AND w.v = b.v", "w.k IS NOT DISTINCT FROM b.k AND w.v < b.v", "w.v + 2 = b.v::BIGINT",
		"w.v = b.v AND b.k = 'a' AND w.x <> '1'", "w.v > b.v + 4", "w.p = b.p AND w.k = b.k", "(w.v = b.v AND w.k = 'b' OR w.v = b.v AND b.g = 't')")
	switch g.IntN(6) {
	case 0:
		return value("w.v") + g.pick(" SEMI JOIN ", " ANTI JOIN ") + right + on
	case 1:
		return value("w.v + b.v") + g.pick(" ASOF", " ASOF LEFT") + " JOIN (SELECT DISTINCT k, v FROM " + right + ") b ON w.k = b.k AND w.v > b.v"
	case 2:
		return strings.Replace(value("coalesce(v, 0) + length(b.x)"), "w.k", "k", 1) +
			g.pick(" JOIN ", " FULL JOIN ", " RIGHT JOIN ") + right + " b USING (k, v)"
	case 3:
		if g.chance(2) {
			return value("d.weight + coalesce(w.v, 0)") + g.pick(" RIGHT", " FULL") + " JOIN dim d ON d.k = w.k AND w.v > 1"
		}
	}
	return value("coalesce(w.v, 0) + coalesce(b.v, 10)") + " " + g.pick("INNER", "LEFT", "RIGHT", "FULL") + " JOIN " + right + on +
		g.pick("", "", " WHERE b.v IS NULL OR w.v > 1")
}

func (g *generator) subquery(value func(string) string, from, right string) string {
	inner := " FROM " + right + " b WHERE " + g.pick("b.k = w.k", "b.k = w.k AND b.v > w.v", "b.v = w.v + 4", "b.v < w.v", "b.g = 't'", "b.v > 5")
	switch g.IntN(8) {
	case 0:
		return value("SELECT " + g.pick("count(*)", "sum(b.v)", "max(b.v) + w.v") + inner)
	case 1:
		return value("w.v") + " WHERE w.v >= (SELECT avg(b.v)" + inner + ")"
	case 2:
		return value("w.v") + " WHERE w.v " + g.pick("IN", "NOT IN", "> ALL", "< ANY") + " (SELECT b.v" + inner + ")"
	case 3:
		return value("w.k " + g.pick("IN", "NOT IN") + " (SELECT b.k" + inner + ")")
	case 4:
		return value("w.v") + " WHERE " + g.pick("", "NOT ", "w.v = 1 OR ") + "EXISTS (SELECT 1" + inner + ")"
	case 5:
		return value("n") + fmt.Sprintf(g.pick(", LATERAL (%s) l",
			" LEFT JOIN LATERAL (%s) l ON true"), g.pick("SELECT sum(b.v) AS n"+inner, "SELECT b.v AS n"+inner+" ORDER BY b.v DESC LIMIT 2"))
	case 6:
		return "SELECT w.k, sum(w.v)::INT AS v, " + constants + from +
			" GROUP BY w.k HAVING count(*) > (SELECT count(*) / 3 FROM " + right + " b WHERE " + g.pick("b.k = w.k", "b.v > 1") + ")"
	}
	return value("w.v") + " WHERE (w.k, w.v) " + g.pick("IN", "NOT IN") + " (SELECT b.k, b.v FROM " + right + " b WHERE b.v > 1)"
}

func (g *generator) ranking(value func(string) string, from string) string {
	by := g.pick("", "PARTITION BY w.k", "PARTITION BY w.p.a, w.g")
	order := g.pick(everything, "w.v DESC NULLS FIRST, "+everything)
	switch g.IntN(5) {
	case 0:
		return value("w.v") + " ORDER BY " + order + g.pick(" LIMIT 3", " LIMIT 4 OFFSET 2")
	case 1:
		return "SELECT DISTINCT ON (w.k) w.k, w.v, " + others + from + " ORDER BY " + order
	case 2:
		return value(g.pick("sum(w.v)", "count(*)", "rank()") + " OVER (" + by + g.pick("", " ORDER BY w.v") + ")")
	case 3:
		return value(g.pick("lead(w.v)", "ntile(2)", "lag(w.v, 2)") + " OVER (" + by + " ORDER BY " + order + ")")
	}
	rank := g.pick("row_number() OVER (%s ORDER BY "+order+")", "rank() OVER (%s ORDER BY w.v)", "dense_rank() OVER (%s ORDER BY w.x DESC)")
	return value(g.pick("w.v", fmt.Sprintf(rank, by))) + " QUALIFY " + fmt.Sprintf(rank, by) + g.pick(" = 1", " <= 2", " = 2")
}

// timedRows gives a FROM item with an event time.
func (g *generator) timedRows(depth int) string {
	switch {
	case depth > 0:
		return g.item(g.timedStep(depth - 1))
	case g.chance(6):
		return g.results()
	}
	return g.pick("s", "s", "(SELECT * FROM s WHERE v <> 5)")
}

func (g *generator) timedStep(depth int) string {
	from := " FROM " + g.timedRows(depth) + " w"
	value := func(sql string) string { return "SELECT w.ts, w.k, (" + sql + ")::INT AS v, " + others + from }
	near := g.pick("b.ts BETWEEN w.ts - INTERVAL 2 SECOND AND w.ts + INTERVAL 1 SECOND", "b.ts > w.ts AND b.ts <= w.ts + INTERVAL 5 SECOND",
		"w.ts >= b.ts + INTERVAL 1 SECOND AND w.ts - INTERVAL 4 SECOND < b.ts", "w.ts = b.ts") + g.pick("", " AND w.k = b.k", " AND w.v = b.v AND w.x < b.x")
	window := " OVER (" + g.pick("", "PARTITION BY w.k") + " ORDER BY w.ts"
	switch g.IntN(8) {
	case 0, 1:
		return value("coalesce(w.v, 0) + coalesce(b.v, 10)") + " " + g.pick("INNER", "LEFT", "RIGHT", "FULL") + " JOIN " + g.timedRows(0) + " b ON " + near
	case 2:
		right := g.timedRows(0)
		return value("w.v") + g.pick(" SEMI JOIN "+right+" b ON "+near, " ANTI JOIN "+right+" b ON "+near,
			" WHERE w.v < (SELECT max(b.v) FROM "+right+" b WHERE "+near+")")
	case 3:
		return value("second(b.ts)") + g.pick(" ASOF", " ASOF LEFT") + " JOIN " + g.timedRows(0) + " b ON " +
			g.pick("w.ts >= b.ts", "w.ts > b.ts") + g.pick("", " AND w.k = b.k")
	case 4:
		return value(g.pick("sum(w.v)", "count(*)", "min(w.v)", "8 * avg(w.v)", "count(w.k) FILTER (WHERE w.v > 1)", "2 * median(w.v)", "rank()") +
			window + g.pick("", "", " RANGE INTERVAL 3 SECOND PRECEDING") + ")")
	case 5:
		return value(g.pick("lag(w.v)", "lag(w.v, 3, 0)", "row_number()") + window + ", " + everything + ") + " +
			g.pick("sum(w.v)", "max(w.v)") + window + ", " + everything + g.pick(" ROWS 2 PRECEDING", " ROWS UNBOUNDED PRECEDING") + ")")
	case 6:
		return value("w.v") + " QUALIFY row_number()" + window + ", " + everything + ") " + g.pick("= 1", "<= 2")
	}
	return g.fill("SELECT window_time AS ts, w.k, sum(w.v)::INT AS v, " + constants + " FROM " + g.pick("TUMBLE(", "SESSION(") + "TABLE " +
		g.item("SELECT w.ts, w.k, b.v FROM s w JOIN s b ON "+near) + ", DESCRIPTOR(ts), INTERVAL '4' SECOND) w GROUP BY ALL")
}
