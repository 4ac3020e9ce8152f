package planner_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/internal/sql/syntax"
	"serac/internal/stream/engine/enginetest"
	"serac/internal/stream/plan"
	"serac/internal/stream/planner"
)

func TestQueriesThatCannotBeKeptAreRefusedAtTheirPlace(t *testing.T) {
	r := enginetest.Filled(t)
	// ^ marks the place.
	for _, c := range [][2]string{
		{"event time, unchanged", "SELECT * FROM TUMBLE((SELECT ts - INTERVAL 1 HOUR AS ts FROM s), DESCRIPTOR(^ts), INTERVAL '1' SECOND)"},
		{"any time", "SELECT * FROM TUMBLE((SELECT * FROM $SESSION), DESCRIPTOR(^window_start), INTERVAL '1' HOUR)"},
		{"must name their window_time", "SELECT * FROM TUMBLE((SELECT * FROM $TUMBLE), DESCRIPTOR(^ts), INTERVAL '1' HOUR)"},
		{"recursive query", "WITH RECURSIVE r(n) AS (SELECT ^count(*) FROM s UNION ALL SELECT n FROM r WHERE false) SELECT v, n FROM s, r"},
		{"add ORDER BY", "SELECT * FROM (SELECT k FROM s LIMIT ^3) JOIN dim USING (k)"},
		{"another value each time", "SELECT k, count(*) FROM s WHERE ts > ^now() - INTERVAL 1 HOUR GROUP BY k"},
		{"another value each time", "SELECT a.id, ^random() FROM s a JOIN s b USING (k)"},
		{"cannot be sampled", "SELECT ^count(*) FROM s USING SAMPLE 3"},
		{"there is no such row", "SELECT ^PROCTIME() FROM $TUMBLE"},
		{"JOIN or a LEFT JOIN", "SELECT 1 FROM s a FULL JOIN s FOR SYSTEM_TIME AS OF ^a.ts b ON a.k = b.k"},
		{"only an Iceberg table has snapshots", "SELECT 1 FROM s JOIN dim FOR SYSTEM_TIME AS OF ^s.ts d ON s.k = d.k"},
		{"belongs in a join", "SELECT 1 FROM s JOIN ^dim FOR SYSTEM_TIME AS OF s.ts USING (k)"},
		{"reads no source", "SELECT ^* FROM dim"},
		{"nope", "SELECT $W, sum(^nope) FROM $TUMBLE GROUP BY ALL"},
	} {
		marked := enginetest.Shorthand(c[1])
		_, err := r.Plan(strings.Replace(marked, "^", "", 1))
		var refusal *syntax.Error
		require.ErrorAs(t, err, &refusal, marked)
		require.Contains(t, refusal.Message, c[0], marked)
		require.Equal(t, strings.Index(marked, "^"), refusal.Pos.Offset, "%s\n%v", marked, err)
	}
}

// Each of these only seems to keep windows or batches apart, so it must not be kept as if it did.
func TestQueriesThatMixWindowsAreSplit(t *testing.T) {
	r := enginetest.Filled(t)
	for _, sql := range []string{
		"SELECT k, count(*) FROM s GROUP BY k",
		"SELECT geomean(d) FROM s",
		"SELECT DISTINCT k FROM s",
		"SELECT lag(v) OVER (PARTITION BY k ORDER BY ts) FROM s",
		"SELECT k, count(*) FROM $TUMBLE GROUP BY k",
		"SELECT window_start, count(*) FROM $CUMULATE GROUP BY window_start",
		"SELECT window_start, k, count(*) FROM $SESSION GROUP BY 1, 2",
		"SELECT count(*) FROM $TUMBLE GROUP BY ROLLUP ($W)",
		"SELECT window_end, count(*) FROM (SELECT window_end::DATE AS window_end FROM $TUMBLE) GROUP BY window_end",
		"SELECT sum(count(*)) OVER (ORDER BY window_end) FROM $TUMBLE GROUP BY window_end",
		"SELECT count(*) FROM $TUMBLE a LEFT JOIN $TUMBLE b ON a.window_end = b.window_end AND a.v = b.d GROUP BY b.window_end",
		"SELECT k FROM $TUMBLE EXCEPT SELECT k FROM $HOP",
		"SELECT * FROM $TUMBLE ORDER BY v LIMIT 3",
		"SELECT 1 FROM s a JOIN s b USING (id)",
		"SELECT 1 FROM $TUMBLE a JOIN $HOP b USING (window_start)",
		"SELECT 1 FROM $TUMBLE a JOIN $TUMBLE b ON a.window_end = b.window_end OR a.id = b.id",
		"SELECT 1 FROM $TUMBLE a JOIN $SESSION b USING (window_end)",
		"SELECT 1 FROM dim LEFT JOIN s USING (k)",
		"SELECT 1 FROM s FULL JOIN dim USING (k)",
		"SELECT 1 FROM $TUMBLE WHERE v > (SELECT avg(v) FROM $TUMBLE WHERE window_end = window_end GROUP BY window_end)",
		"SELECT 1 FROM dim WHERE EXISTS (SELECT 1 FROM s)",
		"SELECT k FROM s UNION ALL SELECT k FROM dim",
		"SELECT count(*) FROM TUMBLE((SELECT window_end AS e FROM $HOP), DESCRIPTOR(e), INTERVAL '1' HOUR) GROUP BY e",
		"SELECT (SELECT sum(v)) FROM s",
		"SELECT (SELECT count(k)) FROM $TUMBLE",
		"SELECT window_end AS e, count(*) OVER (PARTITION BY e) FROM $TUMBLE, (SELECT 1 AS e)",
		"SELECT 1 FROM $TUMBLE a ASOF JOIN $TUMBLE b USING (k, window_end)",
	} {
		j, err := r.Plan(sql)
		require.NoError(t, err, sql)
		require.True(t, j.Queries[0].Refills(), sql)
	}
}

func TestAnOrderThatHasNoEffectIsPointedOut(t *testing.T) {
	r := enginetest.Filled(t)
	for sql, warnings := range map[string]int{
		"SELECT * FROM s ORDER BY ts":                                                      1,
		"SELECT $W, count(*) FROM $TUMBLE GROUP BY ALL ORDER BY ALL":                       1,
		"SELECT k FROM s UNION ALL SELECT k FROM s ORDER BY 1":                             1,
		"WITH c AS (FROM s ORDER BY v) FROM c UNION ALL FROM c":                            1,
		"SELECT DISTINCT ON (window_end) * FROM $TUMBLE ORDER BY v":                        0,
		"SELECT $W, list(v) FROM (FROM $TUMBLE ORDER BY v) GROUP BY ALL":                   0,
		"SELECT (SELECT colour FROM dim WHERE dim.k = s.k ORDER BY colour LIMIT 1) FROM s": 0,
	} {
		j, err := r.Plan(sql)
		require.NoError(t, err, sql)
		require.Len(t, j.Queries[0].Warnings, warnings, sql)
	}
}

// Such a query runs later than its rows came, so it must not fail, or depend on the clock or another table.
func TestOnlyAQueryOfPlainColumnsOnlyPicks(t *testing.T) {
	r := enginetest.Filled(t)
	for sql, want := range map[string]bool{
		"FROM s":                                       true,
		"SELECT * EXCLUDE (k) FROM s":                  true,
		"SELECT K AS key, x.v, p.b.c FROM s x":         true,
		"SELECT k, current_timestamp FROM s":           false,
		"SELECT k, 1 FROM s":                           false,
		"SELECT v::TINYINT FROM s":                     false,
		"SELECT * REPLACE (v * 2 AS v) FROM s":         false,
		"SELECT k FROM s WHERE v > 1":                  false,
		"SELECT k FROM (FROM s WHERE v > 1)":           false,
		"WITH c AS (FROM s WHERE v > 1) FROM c":        false,
		"SELECT k, colour FROM s JOIN dim USING (k)":   false,
		"SELECT k FROM s UNION ALL SELECT k FROM s":    false,
		"SELECT id, window_start FROM $TUMBLE":         false,
		"SELECT $W, count(*) FROM $TUMBLE GROUP BY $W": false,
	} {
		j, err := r.Plan(sql)
		require.NoError(t, err, sql)
		require.Equal(t, want, j.Queries[0].Result().OnlyPicks, sql)
	}
}

func TestEachMergeableAggregateAgreesOnBothRoutes(t *testing.T) {
	r := enginetest.Filled(t)
	var items []string
	for _, name := range planner.Mergeable {
		arguments := "v"
		switch {
		case name == "count_star":
			arguments = ""
		case strings.HasPrefix(name, "bool") || strings.HasSuffix(name, "if"):
			arguments = "v > 9"
		case strings.HasPrefix(name, "arg") || strings.HasSuffix(name, "_by"):
			arguments = "k, id"
		case strings.HasPrefix(name, "co") && name != "count" || strings.HasPrefix(name, "regr"):
			arguments = "d, v"
		case name == "product":
			arguments = "1 + v % 2"
		}
		for _, filter := range []string{"", " FILTER (WHERE id % 9 < 3)"} {
			call := name + "(" + arguments + ")" + filter
			if !strings.HasPrefix(arguments, "k") {
				call = "round(" + call + "::DOUBLE + 0.0000001234, 5)" // doubles agree up to rounding
			}
			items = append(items, call)
		}
	}
	sql := "SELECT $W, " + strings.Join(items, ", ") + ", sum(big), sum(price), round(avg(price), 8), avg(big)::FLOAT, min(k), max(ts), max(p) FROM $HOP GROUP BY $W"
	want, err := r.Batch("true", sql)
	require.NoError(t, err)
	for _, r.General = range []bool{false, true} {
		j := r.Start(sql)
		require.Equal(t, !r.General, j.Queries[0].Result().Slots[0].Aggregating)
		j.Feed("id % 2 = 0", false)
		j = j.Restart()
		j.Feed("id % 2 = 1", false)
		require.Equal(t, want, j.Results())
	}
}

func TestATableIsFollowedOnlyOnceAllOfItsWritersAreKnown(t *testing.T) {
	r := enginetest.Filled(t)
	j, err := r.Plan("SELECT k, count(*) FROM $TUMBLE GROUP BY $W, k", "FROM t0 WHERE k = 'k1'")
	require.NoError(t, err)
	require.True(t, j.Queries[1].Refills(), "its rows do not show their windows")

	j, err = r.Plan("SELECT k FROM s", "SELECT s.v FROM s JOIN t0 USING (k)", "FROM t0")
	require.NoError(t, err)
	joined, follower := j.Queries[1].Result(), j.Queries[2].Result()
	require.Equal(t, []*plan.Node{j.Source}, joined.Inputs)
	require.Equal(t, "table t0", joined.Lookups[0].ID)
	require.Equal(t, []*plan.Node{j.Queries[0].Result()}, follower.Inputs)
	require.Empty(t, follower.Lookups)
}

func TestANodeKeepsItsIDWhateverElseTheJobHas(t *testing.T) {
	r := enginetest.Filled(t)
	id := func(queries ...string) string {
		j, err := r.Plan(queries...)
		require.NoError(t, err)
		return j.Queries[1].Result().ID
	}
	first := id("FROM s", "SELECT $W, count(*) FROM $TUMBLE GROUP BY ALL")
	require.Equal(t, first, id("SELECT k FROM s JOIN dim USING (k)", "select $W,\n COUNT(*) from $TUMBLE group by all -- same"))
	require.NotEqual(t, first, id("FROM s", "SELECT $W, count(k) FROM $TUMBLE GROUP BY ALL"))
}

func TestWindowTimeTakesNoNameFromAQueryThatBindsWithoutIt(t *testing.T) {
	r := enginetest.Filled(t)
	for sql, want := range map[string]string{
		"SELECT * EXCLUDE (id, ts, k, v, d, big, price, p) FROM $TUMBLE":                                                  "window_start window_end",
		"SELECT * EXCLUDE (id, ts, k, v, d, big, price, p), window_end - INTERVAL 1 SECOND AS window_time FROM $TUMBLE":   "window_start window_end window_time",
		"SELECT * EXCLUDE (id, ts, k, v, d, big, price, p) FROM $TUMBLE WHERE window_time > ts":                           "window_start window_end window_time",
		"SELECT window_time + 1 AS n FROM TUMBLE((SELECT ts, v AS window_time FROM s), DESCRIPTOR(ts), INTERVAL '1' DAY)": "n",
	} {
		j, err := r.Plan(sql)
		require.NoError(t, err, sql)
		var names []string
		for _, column := range j.Queries[0].Result().Columns {
			names = append(names, column.Name)
		}
		require.Equal(t, want, strings.Join(names, " "), sql)
	}
}
