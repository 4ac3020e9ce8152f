package querygen

import (
	"fmt"
	"strings"
)

const (
	bounds = "w.window_start, w.window_end"
	others = "w.g, w.x, w.p"
)

// rows gives a FROM item with an event time.
func (g *generator) rows(depth int) string {
	if depth <= 0 {
		return "s"
	}
	return g.item(g.rowStep(depth - 1))
}

func (g *generator) rowStep(depth int) string {
	switch g.IntN(8) {
	case 0:
		return g.rowStep(0) + " UNION ALL " + g.rowStep(depth)
	case 1:
		return "SELECT ts, w.k, x::INT AS v, " + others + " FROM " + g.rows(depth) + " w WHERE w.g = 'n'"
	case 2:
		if g.chance(2) {
			return g.acrossBatches(depth)
		}
	}
	return g.fill("SELECT ts, $text AS k, ($int)::INT AS v, " + others + " FROM " + g.rows(depth) + " w$lookup$where")
}

// acrossBatches gives a query whose answer for one row depends on the others, or only seems to.
func (g *generator) acrossBatches(depth int) string {
	from := " FROM " + g.rows(depth) + " w"
	value := func(sql string) string { return "SELECT ts, w.k, (" + sql + ")::INT AS v, " + others + from }
	switch g.IntN(6) {
	case 0:
		start := g.pick("SELECT count(*) FROM s", "SELECT 1::BIGINT")
		return value("n") + ", " + g.entry("(n)", start+" UNION ALL SELECT n + 1 FROM $self WHERE n < 2")
	case 1:
		return value("WITH RECURSIVE r(n) AS (SELECT w.v UNION ALL SELECT n + 1 FROM r WHERE n < 6) SELECT sum(n) FROM r")
	case 2:
		return g.fill("SELECT (SELECT max(ts)) AS ts, 'a' AS k, ($borrowed)::INT AS v, " + constants + from)
	case 3:
		return value(g.pick("count(*) OVER (PARTITION BY k)", "SELECT count(*) FROM s", "SELECT max(i.v) FROM s i WHERE i.k = w.k"))
	case 4:
		return value("w.v") + g.pick(" JOIN s b USING (ts)", " FULL JOIN dim USING (k)", " RIGHT JOIN dim USING (k)")
	}
	return "SELECT DISTINCT *" + from
}

// windows gives a FROM item with window bounds.
func (g *generator) windows(depth int) string {
	if depth > 0 {
		return g.item(g.windowStep(depth - 1))
	}
	var input string
	if g.nested < 2 && g.chance(5) {
		input = g.results()
	}
	if g.window == "" || g.chance(8) {
		g.window = g.pick(
			"TUMBLE(TABLE %s, DESCRIPTOR(ts), INTERVAL '10' SECOND)",
			"HOP(TABLE %s, DESCRIPTOR(ts), INTERVAL '10' SECOND, INTERVAL '15' SECOND)",
			"CUMULATE(TABLE %s, DESCRIPTOR(ts), INTERVAL '10' SECOND, INTERVAL '20' SECOND)",
			"SESSION(TABLE %s PARTITION BY k, DESCRIPTOR(ts), INTERVAL '3' SECOND)",
			"SESSION(TABLE %s, DESCRIPTOR(ts), INTERVAL '2' SECOND)")
	}
	window := g.window
	if input == "" {
		input = g.rows(g.IntN(4) - 2)
	}
	return fmt.Sprintf(window, input)
}

// results gives a FROM item whose time is a bound of other windows.
func (g *generator) results() string {
	outer := g.window
	g.nested, g.window = g.nested+1, ""
	defer func() { g.window = outer }()
	if g.chance(2) {
		return g.item("SELECT w.window_time AS ts, w.k, sum(w.v)::INT AS v, " + constants + " FROM " + g.windows(0) + " w GROUP BY ALL" +
			g.pick("", " HAVING count(*) < 3"))
	}
	return g.item("SELECT " + g.either("w.window_end", "w.window_start") + " AS ts, w.k, w.v, " + others + " FROM " + g.windows(1) + " w")
}

// constants stand for the other columns after a grouping.
const constants = "'n' AS g, '2' AS x, {'a': 1, 'tag': 'u'} AS p"

func (g *generator) windowStep(depth int) string {
	kind := g.IntN(8)
	if depth == 0 && g.chance(2) || kind < 2 {
		return g.grouping(depth)
	}
	from := " FROM " + g.windows(depth) + " w"
	value := func(sql string) string {
		return "SELECT " + bounds + ", w.k, (" + sql + ")::INT AS v, " + others + from
	}
	switch kind {
	case 2:
		by := g.either(g.pick(bounds, "w.window_end, w.k"), "w.k", "w.window_start", "w.window_end::DATE")
		return value(g.pick("rank()", "sum(w.v)", "count(*)")+" OVER (PARTITION BY "+by+" ORDER BY w.v)") +
			g.pick("", " QUALIFY dense_rank() OVER (PARTITION BY "+by+" ORDER BY w.k) < 3")
	case 3:
		return g.join(value, depth)
	case 4:
		inner := " FROM " + g.windows(depth-1) + " b WHERE " + g.sameWindow()
		return g.pick(value("SELECT count(*)"+inner+" AND b.v > w.v"), value("w.v")+" WHERE w.v >= (SELECT max(b.v)"+inner+")",
			value("w.v")+" WHERE w.v + 2 NOT IN (SELECT b.v"+inner+")", value("n")+", LATERAL (SELECT sum(b.v) AS n"+inner+")")
	case 5:
		return "(" + value("w.v") + ") " + g.fill("$setop") + " (" + g.windowStep(depth/2) + ")"
	case 6: // a column comes before an alias of the same name
		return "SELECT w.window_start, w.window_end, w.k, n::INT AS v, " + others + " FROM (SELECT w.*, w.window_end AS e, " +
			"count(*) OVER (PARTITION BY e) AS n" + from + ", (SELECT 1 AS " + g.either("f", "e") + ")) w"
	}
	return g.fill("SELECT " + g.pick("", "DISTINCT ") + bounds + ", $text AS k, ($int)::INT AS v, " + others + from + "$lookup$where")
}

func (g *generator) grouping(depth int) string {
	key, aggregate, rest := g.fill("$text"), "$aggregate", "$lookup$where"
	if g.chance(4) {
		aggregate, rest = "$failing", "$gate"
	}
	by := g.pick("ALL", "1, 2, 3", bounds+", 3", bounds+", "+key, bounds+", ROLLUP ("+key+")")
	if strings.Contains(key, "SELECT") {
		by = "1, 2, 3"
	}
	items := bounds
	if g.chance(12) {
		items, by = "w.window_start, max(w.window_end) AS window_end", "1, 3"
	}
	return g.fill(fmt.Sprintf("SELECT %s, %s AS k, (%s)::INT AS v, %s FROM %s w%s GROUP BY %s$having$order",
		items, key, aggregate, constants, g.windows(depth), rest, by))
}

func (g *generator) sameWindow() string {
	return g.either(g.pick("b.window_end = w.window_end", "w.window_start = b.window_start AND w.window_end = b.window_end"),
		"b.window_start = w.window_start", "b.window_end <= w.window_end", "b.window_start = w.window_end", "true")
}

func (g *generator) join(value func(string) string, depth int) string {
	right := g.windows(depth - 1)
	on := " b ON " + g.sameWindow() + g.pick("", " AND w.k = b.k", " AND w.v < b.v")
	switch g.IntN(4) {
	case 0:
		return value("w.v") + g.pick(" SEMI JOIN ", " ANTI JOIN ") + right + on
	case 1:
		return value("w.v + b.v") + " ASOF JOIN (SELECT window_end, k, v FROM " + right + " GROUP BY ALL) b USING (" +
			g.either(g.pick("window_end, v", "window_end, k, v"), "k, v, window_end") + ")"
	}
	kind, sql := g.pick("INNER", "LEFT", "RIGHT", "FULL"), value("coalesce(w.v, 0) + coalesce(b.v, 10)")
	if known, ok := neverNull[kind]; ok { // a later step needs every row's window
		sql = strings.Replace(sql, "SELECT "+bounds, "SELECT "+g.either(known, bounds), 1)
	}
	return sql + " " + kind + " JOIN " + right + on
}

var neverNull = map[string]string{
	"RIGHT": "b.window_start, b.window_end",
	"FULL":  "coalesce(w.window_start, b.window_start) AS window_start, coalesce(w.window_end, b.window_end) AS window_end",
}
