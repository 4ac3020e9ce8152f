package window

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"serac/internal/base/eventtime"
	"serac/internal/sql/duck"
	"serac/internal/sql/syntax"
)

// rig feeds a query the table "whole", in order of id, through the views s and s_ontime.
type rig struct {
	t    *testing.T
	conn *duck.Conn
	zone *time.Location
	last *Compiler
}

const start = 1_700_000_000_000_000

func newRig(t *testing.T) *rig {
	conn, zone := connect(t, "UTC")
	// Event time follows id, with up to 3 s of disorder.
	require.NoError(t, conn.Exec(t.Context(), fmt.Sprintf(`
		CREATE TABLE whole AS SELECT range AS id, make_timestamptz(%d + range * 500000 - (hash(range) %% 7)::BIGINT * 500000) AS ts,
			nullif('k' || hash(range, 1) %% 5, 'k4') AS k, nullif((hash(range, 2) %% 20)::INT, 7) AS v, (hash(range, 3) %% 1000 / 8)::DOUBLE AS d,
			9007199254740993 + range AS big, (hash(range, 4) %% 100000 / 100)::DECIMAL(12,2) AS price, {'a': range %% 2, 'b': {'c': range %% 3, 'id': range}} AS p
		FROM range(240);
		CREATE TABLE dim AS FROM (VALUES ('k0', 'red'), ('k1', 'red'), ('k1', 'blue'), ('k2', NULL)) d(k, colour);
		CREATE TABLE batch AS FROM whole; CREATE VIEW s AS FROM batch; CREATE VIEW s_ontime AS FROM batch`, start)))
	return &rig{t: t, conn: conn, zone: zone, last: &Compiler{}}
}

var shorthand = strings.NewReplacer(
	"$TUMBLE", "TUMBLE(TABLE s, DESCRIPTOR(ts), INTERVAL '10' SECOND)",
	"$HOP", "HOP(TABLE s, DESCRIPTOR(ts), INTERVAL '4' SECOND, INTERVAL '10' SECOND, INTERVAL '1' SECOND)",
	"$CUMULATE", "CUMULATE(TABLE s, DESCRIPTOR(ts), INTERVAL '5' SECOND, INTERVAL '20' SECOND)",
	"$SESSION", "SESSION(TABLE s PARTITION BY k, DESCRIPTOR(ts), INTERVAL '2' SECOND)",
	"$W", "window_start, window_end")

func (r *rig) compile(sql string, general bool) (*Query, error) {
	r.last = &Compiler{Conn: r.conn, Zone: r.zone, General: general, slots: r.last.slots, Tables: map[string]Table{
		"s":   {Columns: []string{"id", "ts", "k", "v", "d", "big", "price", "p"}, OnTime: "s_ontime", EventTime: "ts"},
		"dim": {Columns: []string{"k", "colour"}},
	}}
	return r.last.Compile(r.t.Context(), translate(r.t, shorthand.Replace(sql)))
}

func (r *rig) show(from, to int) {
	require.NoError(r.t, r.conn.Exec(r.t.Context(), fmt.Sprintf("CREATE OR REPLACE TABLE batch AS FROM whole WHERE id >= %d AND id < %d", from, to)))
}

// compare streams the table, with a restore from saved files halfway, and checks
// the result against the same query over all of it. It returns the plan.
func (r *rig) compare(sql string, general bool) []Step {
	t, ctx := r.t, r.t.Context()
	r.show(0, 240)
	want := lines(t, r.conn, translate(t, shorthand.Replace(sql)).String())
	require.NotEmpty(t, want, sql)

	q, err := r.compile(sql, general)
	require.NoError(t, err, sql)
	var got []string
	emit := func(_ context.Context, sql string) error {
		got = append(got, lines(t, r.conn, sql)...)
		return nil
	}
	dir := t.TempDir()
	for i, from := range []int{0, 90, 97, 103, 150} {
		to := []int{90, 97, 103, 150, 240}[i]
		r.show(from, to)
		require.NoError(t, q.Feed(ctx, "s", emit), sql)
		require.NoError(t, q.Advance(ctx, start+int64(to-6)*500000, emit), sql)
		if i == 3 {
			require.NoError(t, q.Trim(ctx), sql)
		}
		if i > 2 {
			continue
		}
		state, err := q.Save(ctx, dir)
		require.NoError(t, err, sql)
		if i == 2 {
			q, err = r.compile(sql, general)
			require.NoError(t, err)
			require.NoError(t, q.Restore(ctx, state, dir), sql)
		}
	}
	require.NoError(t, q.Provisional(ctx, emit), sql)
	slices.Sort(got)
	slices.Sort(want)
	require.Len(t, got, len(want), sql)
	for i := range want {
		for j, cell := range strings.Split(got[i], " | ") {
			require.Equal(t, strings.Split(want[i], " | ")[j], cell, "%s in row %d of %s", q.Columns[j].Name, i, sql)
		}
	}
	return q.Steps()
}

// routes spells a plan as "partials(keys)" or "rows(columns)" for each window function.
func routes(steps []Step) string {
	var parts []string
	for _, step := range steps {
		parts = append(parts, map[bool]string{true: "partials", false: "rows"}[step.Aggregating]+"("+strings.Join(step.Keys, " ")+")")
	}
	return strings.Join(parts, " ")
}

func TestStreamEqualsTheSameQueryOnATable(t *testing.T) {
	r := newRig(t)
	for _, c := range [][2]string{
		{"partials(k)", "SELECT $W, k, count(*), sum(big), sum(price), avg(v) FILTER (WHERE v > 17) FROM $TUMBLE WHERE d > 9 GROUP BY $W, k"},
		{"partials(k v)", "SELECT $W, k, count(DISTINCT v), sum(DISTINCT v), max(d) FROM $HOP GROUP BY ALL"},
		{"partials(k)", "SELECT window_end, w.k, sum(w.v) AS v FROM $CUMULATE w GROUP BY 1, 2 HAVING sum(w.v) > 30 AND count(*) > 2"},
		{"partials(k v)", "SELECT $W, k, count(*), min(ts) FROM $SESSION WHERE v > 5 GROUP BY ALL"},
		{"partials()", "SELECT $W, count(*) FROM SESSION(TABLE s PARTITION BY (k, p.a), DESCRIPTOR(ts), INTERVAL '3' SECOND) GROUP BY ALL"},
		{"partials()", "SELECT $W, count(*) FROM SESSION(TABLE s, DESCRIPTOR(ts), INTERVAL '0.5' SECOND) GROUP BY ALL"},
		{"partials(p)", "SELECT window_start, p.b.c, p.a, count(*) FROM $TUMBLE GROUP BY ALL"},
		{"partials(k)", "SELECT window_end, k, grouping(k), sum(v) FROM $HOP GROUP BY window_end, ROLLUP (k)"},
		{"partials(ts)", "SELECT window_end, count(*) FROM $HOP WHERE ts < window_start + INTERVAL 3 SECOND AND v > 2 GROUP BY ALL"},
		{"partials(k)", "SELECT $W, colour, sum(v), count(DISTINCT colour) FROM $TUMBLE LEFT JOIN dim USING (k) GROUP BY ALL"},
		{"rows(k v)", "SELECT $W, count(colour), sum(v) FROM $TUMBLE w JOIN dim ON w.k = dim.k GROUP BY ALL"},
		{"rows(id k v d)", "SELECT $W, k, quantile_cont(d, 0.9), median(v), list(v ORDER BY id), histogram(v), geomean(d + 1)::FLOAT FROM $SESSION GROUP BY ALL"},
		{"rows(v)", "SELECT $W, max(v, 3) FROM $CUMULATE GROUP BY ALL"},
		{"partials(k)", `SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY $W ORDER BY total DESC, k) AS place
			FROM (SELECT $W, k, sum(v) AS total FROM $HOP GROUP BY ALL)) WHERE place <= 2`},
		{"partials(k)", "SELECT $W, k, sum(v), sum(sum(v)) OVER (PARTITION BY window_end) FROM $TUMBLE GROUP BY $W, k"},
		{"rows(id ts k v d big price p)", "SELECT * FROM $TUMBLE QUALIFY row_number() OVER (PARTITION BY window_start, k ORDER BY ts DESC, id) = 1"},
		{"rows(k)", "SELECT DISTINCT window_end, k FROM $SESSION"},
		{"partials(k)", `WITH counts(e, k, n) AS (SELECT window_end, k, count(*) FROM $HOP GROUP BY ALL)
			SELECT a.* FROM counts a, (SELECT e, max(n) AS n FROM counts GROUP BY e) b WHERE a.e = b.e AND a.n = b.n`},
		{"rows(id v) partials()", "SELECT window_end, id FROM $TUMBLE a JOIN (SELECT window_end, max(v) AS v FROM $TUMBLE GROUP BY ALL) b USING (window_end, v)"},
		{"rows(id v)", `SELECT coalesce(a.window_end, b.window_end) AS e, count(a.id), count(b.id)
			FROM $TUMBLE a FULL JOIN $TUMBLE b ON a.window_end = b.window_end AND a.v = b.v + 15 GROUP BY e`},
		{"rows(id v)", "SELECT id FROM $TUMBLE a WHERE NOT EXISTS (SELECT 1 FROM $TUMBLE b WHERE b.window_start = a.window_start AND b.v > a.v)"},
		{"partials()", `WITH big AS (SELECT ts AS "at", v * 2 AS w FROM s WHERE k IN (SELECT k FROM dim) UNION ALL SELECT ts, -1 FROM s)
			SELECT $W, sum(w) FROM TUMBLE(TABLE big, DESCRIPTOR("at"), INTERVAL '7' SECOND) GROUP BY ALL`},
		{"partials() partials()", "SELECT $W, count(*) FROM $TUMBLE GROUP BY ALL UNION ALL SELECT $W, count(*) FROM $SESSION GROUP BY ALL"},
		{"rows(v)", "SELECT window_start, (SELECT sum(v)) FROM $TUMBLE GROUP BY $W"},
		{"partials(v)", "SELECT window_start, (SELECT max(v)) FROM $TUMBLE GROUP BY $W"},
		{"partials(v)", "SELECT $W, max(v) AS top, (SELECT sum(v) FROM range(30) r(v) WHERE v < top) FROM $TUMBLE GROUP BY $W"},
		{"partials(k p)", "SELECT $W, k.upper(), p.a.abs(), count(*) FROM $TUMBLE GROUP BY $W, k.upper(), p.a.abs()"},
		{"rows(k v)", "SELECT $W, median(v) FROM $TUMBLE GROUP BY $W, k.upper()"},
		{"rows(id ts k v d big price p)", "SELECT $W, count(DISTINCT w), count(*) FROM $TUMBLE w GROUP BY $W"},
		{"rows(k p)", "SELECT $W, count(p.a) FROM $TUMBLE w JOIN dim p(k, a) USING (k) GROUP BY $W"},
		{"rows(v)", "SELECT $W, count(*) FROM $SESSION WHERE random() < 2 AND v > 0 GROUP BY $W"},
		{"partials(k)", "SELECT $W, sum(replace(k, 'k1', '1')::INT) FROM $SESSION WHERE k = 'k1' GROUP BY $W"},
		{"partials(k)", "SELECT $W, sum(replace(k, 'k2', '1')::INT) FROM $HOP WHERE k IN (SELECT k FROM dim WHERE colour IS NULL) GROUP BY $W"},
		{"", "SELECT id, colour, unnest([1, 2]) FROM s LEFT JOIN dim USING (k) WHERE v > (SELECT count(*) FROM dim)"},
	} {
		sql := c[1]
		require.Equal(t, c[0], routes(r.compare(sql, false)), sql)
	}
}

func TestEachMergeableAggregateAgreesOnBothRoutes(t *testing.T) {
	r := newRig(t)
	var items []string
	for _, name := range mergeable {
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
	require.Equal(t, "partials()", routes(r.compare(sql, false)))
	require.False(t, r.compare(sql, true)[0].Aggregating)
}

func TestQueriesThatCouldNeverFinishAreRefusedAtTheirPlace(t *testing.T) {
	r := newRig(t)
	// ^ marks the place.
	for _, c := range [][2]string{
		{"has no window", "SELECT k, count(*) FROM s GROUP BY ^k"},
		{"has no window", "SELECT ^geomean(d) FROM s"},
		{"has no window", "SELECT DISTINCT ^k FROM s"},
		{"has no window", "SELECT ^lag(v) OVER (PARTITION BY k ORDER BY ts) FROM s"},
		{"spans all windows", "SELECT k, count(*) FROM $TUMBLE GROUP BY ^k"},
		{"spans all windows", "SELECT window_start, count(*) FROM $CUMULATE GROUP BY ^window_start"},
		{"spans all windows", "SELECT window_start, k, count(*) FROM $SESSION GROUP BY ^1, 2"},
		{"spans all windows", "SELECT count(*) FROM $TUMBLE GROUP BY ROLLUP (^$W)"},
		{"spans all windows", "SELECT window_end, count(*) FROM (SELECT window_end::DATE AS window_end FROM $TUMBLE) GROUP BY ^window_end"},
		{"spans all windows", "SELECT window_end, count(*) FROM (SELECT * REPLACE (now() AS window_end) FROM $TUMBLE) GROUP BY ^window_end"},
		{"spans all windows", "SELECT ^sum(count(*)) OVER (ORDER BY window_end) FROM $TUMBLE GROUP BY window_end"},
		{"spans all windows", "SELECT count(*) FROM $TUMBLE a LEFT JOIN $TUMBLE b ON a.window_end = b.window_end AND a.v = b.d GROUP BY ^b.window_end"},
		{"spans all windows", "SELECT ^k FROM $TUMBLE EXCEPT SELECT k FROM $HOP"},
		{"top N of each window", "SELECT * FROM $TUMBLE ORDER BY v LIMIT ^3"},
		{"only within a window", "SELECT 1 FROM ^s a JOIN s b USING (id)"},
		{"different windows", "SELECT 1 FROM ^$TUMBLE a JOIN $HOP b USING (window_start)"},
		{"different windows", "SELECT 1 FROM ^$TUMBLE a JOIN $TUMBLE b ON a.window_end = b.window_end OR a.id = b.id"},
		{"different windows", "SELECT 1 FROM ^$TUMBLE a JOIN $SESSION b USING (window_end)"},
		{"put the stream first", "SELECT 1 FROM ^dim LEFT JOIN s USING (k)"},
		{"put the stream first", "SELECT 1 FROM ^s FULL JOIN dim USING (k)"},
		{"whole stream", "SELECT 1 FROM $TUMBLE WHERE v > ^(SELECT avg(v) FROM $TUMBLE WHERE window_end = window_end GROUP BY window_end)"},
		{"whole stream", "SELECT 1 FROM dim WHERE ^EXISTS (SELECT 1 FROM s)"},
		{"both be streams", "SELECT k FROM s UNION ALL SELECT ^k FROM dim"},
		{"event time, unchanged", "SELECT * FROM TUMBLE((SELECT ts - INTERVAL 1 HOUR AS ts FROM s), DESCRIPTOR(^ts), INTERVAL '1' SECOND)"},
		{"another window's results", "SELECT * FROM TUMBLE((SELECT * FROM $TUMBLE), DESCRIPTOR(^ts), INTERVAL '1' HOUR)"},
		{"has no window", "SELECT ^(SELECT sum(v)) FROM s"},
		{"spans all windows", "SELECT ^(SELECT count(k)) FROM $TUMBLE"},
		{"spans all windows", "SELECT window_end AS e, ^count(*) OVER (PARTITION BY e) FROM $TUMBLE, (SELECT 1 AS e)"},
		{"different windows", "SELECT 1 FROM ^$TUMBLE a ASOF JOIN $TUMBLE b USING (k, window_end)"},
		{"recursive query", "WITH RECURSIVE r(n) AS (SELECT ^count(*) FROM s UNION ALL SELECT n FROM r WHERE false) SELECT v, n FROM s, r"},
		{"reads no source", "SELECT ^* FROM dim"},
		{"nope", "SELECT $W, sum(^nope) FROM $TUMBLE GROUP BY ALL"},
	} {
		marked := shorthand.Replace(c[1])
		_, err := r.compile(strings.Replace(marked, "^", "", 1), false)
		var refusal *syntax.Error
		require.ErrorAs(t, err, &refusal, marked)
		require.Contains(t, refusal.Message, c[0], marked)
		require.Equal(t, strings.Index(marked, "^"), refusal.Pos.Offset, "%s\n%v", marked, err)
	}
}

func TestAnArgumentStillFailsOnARowThatCounts(t *testing.T) {
	r := newRig(t)
	q, err := r.compile("SELECT $W, sum(replace(k, 'k1', '1')::INT) FROM $TUMBLE JOIN dim USING (k) WHERE colour = 'red' GROUP BY $W", false)
	require.NoError(t, err)
	require.NoError(t, q.Feed(t.Context(), "s", nil))
	err = q.Provisional(t.Context(), r.conn.Exec)
	require.ErrorContains(t, err, `AS INTEGER) from k = "k0"`)
}

func TestAnOrderThatHasNoEffectIsPointedOut(t *testing.T) {
	r := newRig(t)
	for sql, warnings := range map[string]int{
		"SELECT * FROM s ORDER BY ts":                                                      1,
		"SELECT $W, count(*) FROM $TUMBLE GROUP BY ALL ORDER BY ALL":                       1,
		"SELECT k FROM s UNION ALL SELECT k FROM s ORDER BY 1":                             1,
		"WITH c AS (FROM s ORDER BY v) FROM c UNION ALL FROM c":                            1,
		"SELECT DISTINCT ON (window_end) * FROM $TUMBLE ORDER BY v":                        0,
		"SELECT $W, list(v) FROM (FROM $TUMBLE ORDER BY v) GROUP BY ALL":                   0,
		"SELECT (SELECT colour FROM dim WHERE dim.k = s.k ORDER BY colour LIMIT 1) FROM s": 0,
	} {
		q, err := r.compile(sql, false)
		require.NoError(t, err, sql)
		require.Len(t, q.Warnings, warnings, sql)
	}
}

func TestRowsThatWereStoredServeAQueryThatCouldKeepPartials(t *testing.T) {
	r, ctx, dir := newRig(t), t.Context(), t.TempDir()
	const sql = "SELECT window_end, k.upper(), count(k) FROM $TUMBLE GROUP BY ALL"
	q, err := r.compile(sql, true)
	require.NoError(t, err)
	require.NoError(t, q.Feed(ctx, "s", nil))
	state, err := q.Save(ctx, dir)
	require.NoError(t, err)

	q, err = r.compile(sql, false)
	require.NoError(t, err)
	require.NoError(t, q.Restore(ctx, state, dir))
	var got []string
	require.NoError(t, q.Provisional(ctx, func(_ context.Context, sql string) error {
		got = lines(t, r.conn, sql)
		return nil
	}))
	require.Equal(t, lines(t, r.conn, translate(t, shorthand.Replace(sql)).String()), got)
}

func TestSavingWritesOnlyWhatChangedInFewFiles(t *testing.T) {
	r := newRig(t)
	q, err := r.compile("SELECT window_end, median(v) FROM TUMBLE(TABLE s, DESCRIPTOR(ts), INTERVAL '1' DAY) GROUP BY ALL", false)
	require.NoError(t, err)
	dir := t.TempDir()
	save := func(from, to int) []string {
		r.show(from, to)
		require.NoError(t, q.Feed(t.Context(), "s", nil))
		state, err := q.Save(t.Context(), dir)
		require.NoError(t, err)
		return state.Names()
	}
	first := save(0, 200)
	require.Equal(t, first, save(0, 0))
	var names []string
	for i := 200; i < 220; i++ {
		names = save(i, i+1)
		require.Equal(t, first[0], names[0])
		require.LessOrEqual(t, len(names), 5)
	}
	_, err = os.Stat(filepath.Join(dir, names[len(names)-1]))
	require.NoError(t, err)

	require.NoError(t, q.Advance(t.Context(), start+2*eventtime.Day, func(context.Context, string) error { return nil }))
	require.Empty(t, save(0, 0))
}

// Such a query runs later than its rows came, so it must not fail, or depend on the clock or another table.
func TestOnlyAQueryOfPlainColumnsOnlyPicks(t *testing.T) {
	r := newRig(t)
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
		q, err := r.compile(sql, false)
		require.NoError(t, err, sql)
		require.Equal(t, want, q.OnlyPicks, sql)
	}
}
