package engine_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/internal/stream/engine/enginetest"
)

// changing is a rig that also has c: 60 rows come in step 0, and each later step updates, deletes and repeats some.
func changing(t *testing.T) *enginetest.Rig {
	r := enginetest.Filled(t)
	r.Exec(`CREATE TABLE versions AS SELECT id, step, nullif('k' || hash(id, step // 2) % 6, 'k5') AS k, nullif((hash(id, step) % 20)::INT, 7) AS v,
			(hash(id, step, 1) % 1000 / 8)::DECIMAL(9,3) AS price, make_timestamptz(1700000000000000 + id * 2000000) AS ts
		FROM range(60) a(id), range(4) b(step) WHERE step = 0 OR hash(id, step, 2) % 3 = 0;
		CREATE TABLE changes AS SELECT ts, id // 2 AS id, k, v, price, step, serac_weight FROM (
			SELECT *, 1 AS serac_weight FROM versions WHERE step = 0 OR id % 4 > 0
			UNION ALL SELECT * REPLACE (lead(step) OVER (PARTITION BY id ORDER BY step) AS step), -1 FROM versions QUALIFY step = 0 OR id % 4 > 0)
		WHERE step IS NOT NULL`)
	return r
}

// epochs gives the queries both streams in four steps, with a restart, and checks them against their batch answers after each.
func epochs(t *testing.T, r *enginetest.Rig, queries ...string) *enginetest.Job {
	j, cuts, some := r.Start(queries...), []int{0, 90, 97, 150, enginetest.Rows}, false
	for step, to := range cuts[1:] {
		j.Feed(fmt.Sprintf("id >= %d AND id < %d", cuts[step], to), false)
		j.Change(fmt.Sprint("step = ", step))
		j.Advance(enginetest.Watermark(to), step == 2)
		r.Exec("CREATE OR REPLACE VIEW c AS " + r.Standing(fmt.Sprint("step <= ", step)))
		want, err := r.Batch(fmt.Sprint("id < ", to), queries...)
		require.NoError(t, err, queries)
		require.Equal(t, want, j.Results(), "after step %d, as %s:\n%s", step, enginetest.Routes(j.Queries[0]), queries)
		if j.Saved(); step == 1 {
			j = j.Restart()
		}
		some = some || len(want[len(want)-1]) > 0
	}
	require.True(t, some, queries)
	return j
}

func checkRoutes(t *testing.T, cases [][2]string) {
	t.Parallel()
	r := changing(t)
	for i, c := range cases {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			r.T = t
			require.Equal(t, c[0], enginetest.Routes(epochs(t, r, c[1]).Queries[0]), c[1])
		})
	}
}

func TestGroupingsEqualBatch(t *testing.T) {
	checkRoutes(t, [][2]string{
		{"keyed(partials k; output)",
			"SELECT k, count(*), sum(big), avg(price)::FLOAT, min(ts), max(k), arg_max(id, big), round(stddev(d), 6) FROM s GROUP BY k"},
		{"keyed(partials k)",
			"SELECT k, count(v), sum(price) FILTER (WHERE v > 9), avg(price)::FLOAT, avg(v), avg(v::SMALLINT) FROM c GROUP BY ALL HAVING count(*) > 9"},
		{"keyed(values m; partials m)", "SELECT v % 3 AS m, min(price), max(k), sum(v) FROM c GROUP BY m"},
		{"keyed(partials; output)", "SELECT count(*), sum(v), approx_count_distinct(k), max(v) FROM s WHERE id > 95"},
		{"keyed(rows; partials; output)", "SELECT count(*), median(v), sum(price::DOUBLE), list(v ORDER BY v) FROM c WHERE v > 18"},
		{"keyed(rows k, v) > keyed(partials k, p.a) > keyed(partials k; partials k; partials k)",
			"SELECT k, count(DISTINCT v), count(DISTINCT v) FILTER (WHERE d > 50), sum(DISTINCT p.a), count(*) FROM s GROUP BY k"},
		{"keyed(partials k) > keyed(partials v) > keyed(partials; partials; rows; output)",
			"SELECT count(DISTINCT k) FILTER (WHERE v > 17), median(DISTINCT v) FROM c"},
		{"keyed(partials) > keyed(partials k) > keyed(partials k, (v % 2))",
			"SELECT k, v % 2, grouping(k, v % 2), sum(v) FROM c GROUP BY ROLLUP (k, v % 2)"},
		{"keyed(rows k; output)", "SELECT k, first(id), last(v), string_agg(v, '') FROM s GROUP BY k"},
		{"keyed(partials v) > keyed(partials n)", "SELECT n, count(*) FROM (SELECT v, count(*) AS n FROM s GROUP BY v) GROUP BY n"},
		{"keyed(partials k, a)", "SELECT DISTINCT k, p.a FROM s"},
		{"keyed(partials k, v)", "(SELECT k, v FROM s) EXCEPT ALL (SELECT k, v FROM c)"},
		{"keyed(partials v) > keyed(output) > keyed(partials v)", "SELECT v FROM c WHERE k = 'k1' INTERSECT SELECT v FROM s UNION SELECT 99"},
		{"partials(k) > tentative() > keyed(partials k)",
			"SELECT k, sum(n) FROM (SELECT $W, k, count(*) AS n FROM $HOP GROUP BY ALL) GROUP BY k"},
		{"keyed(partials window_start, window_end, k)",
			"SELECT $W, k, sum(v) FROM TUMBLE(TABLE c, DESCRIPTOR(ts), INTERVAL '30' SECOND) GROUP BY ALL"},
		{"keyed(rows k) > keyed(partials window_time, k)",
			"SELECT window_time, k, count(*) FROM SESSION(TABLE c PARTITION BY k, DESCRIPTOR(ts), INTERVAL '9' SECOND) GROUP BY ALL"},
		{"keyed(partials u; output)",
			"SELECT lower(u), n FROM (SELECT if(id % 2 = 0, k, upper(k)) COLLATE nocase AS u, count(*) AS n FROM c GROUP BY u)"},
		{"keyed(rows; output)", "SELECT a, b, count(*) FROM (SELECT k AS a, k AS b FROM c) GROUP BY ROLLUP (a, b)"},
		{"keyed(rows; output)", "SELECT k, list(id) FROM (FROM s ORDER BY d DESC, id LIMIT 20) GROUP BY k"},
		{"keyed(rows; output)", "SELECT min(COLUMNS('v|id')) FROM c"},
	})
}

func TestJoinsAndSubqueriesEqualBatch(t *testing.T) {
	checkRoutes(t, [][2]string{
		{"keyed(linear CAST(v AS BIGINT); linear id)", "SELECT s.id, c.price FROM s JOIN c ON s.v = c.id AND s.d > c.price"},
		{"keyed(rows k, id; rows k, id)", "SELECT k, a.v, b.v FROM c a FULL JOIN (FROM c WHERE v > 15) b USING (k, id)"},
		{"keyed(rows id; rows id)", "SELECT a.*, b.* FROM (SELECT id, v FROM c) a FULL JOIN (SELECT v AS w, id FROM s) b USING (id)"},
		{"keyed(linear id; rows id)", "SELECT a.*, * FROM (SELECT id, v FROM c) a RIGHT JOIN (SELECT v AS w, id FROM s) b USING (id)"},
		{"keyed(linear v, k; rows v, k)", "SELECT s.id, c.v FROM s RIGHT JOIN c ON s.v = c.v AND s.k = c.k AND c.price > 20 AND s.id > 100"},
		{"keyed(linear v; linear v) > keyed(rows k, price; output) > keyed(partials colour)",
			"SELECT colour, sum(c.price) FROM dim, s, c WHERE dim.k = c.k AND (s.v = c.v AND s.d > 100 OR s.v = c.v AND c.id < 3) GROUP BY ALL"},
		{"keyed(output) > keyed(linear k; rows k) > keyed(partials k)",
			"SELECT dim.k, count(c.id) FROM dim LEFT JOIN c ON dim.k = c.k AND v > 18 GROUP BY ALL"},
		{"keyed(linear k, v; values k, v)", "SELECT id FROM s ANTI JOIN c USING (k, v)"},
		{"keyed(linear k, v; rows k, v)", "SELECT id FROM c WHERE (k, v) IN (SELECT k, v FROM s WHERE d > 90)"},
		{"keyed(linear v; values v) > keyed(partials) > keyed(linear; rows)",
			"SELECT id, v NOT IN (SELECT v FROM c WHERE price > 110) FROM s WHERE id % 9 = 0"},
		{"keyed(partials) > keyed(linear; rows)", "SELECT id, price FROM c WHERE price > (SELECT avg(price) FROM c)"},
		{"keyed(rows v; rows v; output)", "SELECT id, (SELECT max(d) FROM s WHERE s.v = c.v AND s.id > c.id * 8) FROM c"},
		{"keyed(rows k; rows k; output)",
			"SELECT c.id, l.* FROM c, LATERAL (SELECT id, d FROM s WHERE s.k = c.k ORDER BY d DESC, id LIMIT 2) l"},
		{"keyed(linear k; values k)",
			"SELECT id FROM c a WHERE NOT EXISTS (SELECT 1 FROM c b WHERE b.k IS NOT DISTINCT FROM a.k AND b.v > a.v)"},
		{"keyed(rows k; rows k; output)", "SELECT c.id, s.id FROM c ASOF LEFT JOIN s ON c.k = s.k AND c.id * 7 >= s.id"},
		{"keyed(linear u; values v)",
			"SELECT id, u FROM c, unnest([v, 1]) t(u) WHERE u IN (SELECT v FROM s WHERE id < 99) UNION ALL SELECT id, v FROM s WHERE v = 3"},
		{"keyed(rows k; output) > keyed(values; output) > keyed(linear; rows)",
			"WITH t AS (SELECT k, sum(price::DOUBLE) AS total FROM c GROUP BY k) SELECT * FROM t WHERE total = (SELECT max(total) FROM t)"},
	})
}

func TestRanksEqualBatch(t *testing.T) {
	checkRoutes(t, [][2]string{
		{"keyed(reduced k)", "SELECT * FROM (SELECT id, k, row_number() OVER (PARTITION BY k ORDER BY d DESC, id) AS n FROM s) WHERE n <= 3"},
		{"keyed(rows k)", "SELECT k, v, price FROM c QUALIFY rank() OVER (PARTITION BY k ORDER BY price) < 3"},
		{"keyed(reduced v)", "SELECT DISTINCT ON (v) v, id FROM s ORDER BY ts DESC, id"},
		{"keyed(partials k) > keyed(rows; output)", "SELECT k, sum(v) AS total FROM c GROUP BY k ORDER BY total DESC, k LIMIT 2 OFFSET 1"},
		{"keyed(rows k) > keyed(rows v; output)",
			"SELECT id, lead(v) OVER (PARTITION BY k ORDER BY ts, id), count(*) OVER (PARTITION BY v) FROM s"},
		{"rows() > tentative() > keyed(partials window_end) > keyed(rows; output)",
			"SELECT window_end, sum(count(*)) OVER (ORDER BY window_end) FROM $TUMBLE GROUP BY window_end"},
	})
}

func TestTimedQueriesEqualBatch(t *testing.T) {
	const near = "a.k = b.k AND b.ts BETWEEN a.ts - INTERVAL 1 SECOND AND a.ts + INTERVAL 3 SECOND AND a.v < b.v"
	checkRoutes(t, [][2]string{
		{"timed(rows k; rows k)", "SELECT a.id, b.id FROM s a, s b WHERE " + near},
		{"timed(rows k; rows k)", "SELECT a.id, b.id FROM s a FULL JOIN s b ON " + near},
		{"timed(rows v; rows v)",
			"SELECT a.id, b.id FROM s a RIGHT JOIN s b ON a.v = b.v AND a.ts > b.ts + INTERVAL 2 SECOND AND a.ts - INTERVAL 9 SECOND < b.ts"},
		{"timed(rows k; rows k)", "SELECT id FROM s a WHERE NOT EXISTS (SELECT 1 FROM s b WHERE " + near + ")"},
		{"timed(rows k; rows k)", "SELECT id, (SELECT sum(v) FROM s b WHERE " + near + ") FROM s a"},
		{"timed(rows k; reduced k)",
			"SELECT a.id, b.id FROM s a ASOF LEFT JOIN (FROM s WHERE id % 7 = 0) b USING (k, ts) WHERE b.id IS NULL OR a.id <> b.id"},
		{"partials(k) > timed(rows k; rows k)", `SELECT id, n FROM s JOIN (SELECT $W, k, count(*) AS n FROM $TUMBLE GROUP BY ALL) w
			ON s.k = w.k AND s.ts >= w.window_start AND s.ts < w.window_end`},
		{"timed(rows k; rows k) > partials()",
			`SELECT $W, count(*) FROM TUMBLE((SELECT b.ts FROM s a JOIN s b ON ` + near + `), DESCRIPTOR(ts), INTERVAL '5' SECOND) GROUP BY ALL`},
		{"timed(reduced k) > timed(reduced k)",
			`SELECT id, lag(v, 2) OVER w, sum(v) OVER (w ROWS 3 PRECEDING), row_number() OVER w, avg(price) OVER (w ROWS UNBOUNDED PRECEDING)::FLOAT
			FROM s WINDOW w AS (PARTITION BY k ORDER BY ts, id)`},
		{"timed(rows k) > timed(reduced)",
			"SELECT id, count(*) OVER (PARTITION BY k ORDER BY ts RANGE INTERVAL 4 SECOND PRECEDING), max(v) OVER (ORDER BY ts) FROM s"},
		{"timed(reduced v)", "SELECT id FROM s QUALIFY row_number() OVER (PARTITION BY v ORDER BY ts, id) = 1"},
		{"partials() > timed(reduced)",
			"SELECT window_end, n - lag(n) OVER (ORDER BY window_end) FROM (SELECT window_end, count(*) AS n FROM $TUMBLE GROUP BY ALL)"},
		{"timed(rows k; rows k) > tentative() > keyed(partials k)",
			"SELECT a.k, count(b.id) FROM s a LEFT JOIN s b ON " + near + " GROUP BY ALL"},
	})
}

// These sizes have deltas adopted as runs, and only some keys netted.
func TestALargeJoinEqualsBatch(t *testing.T) {
	t.Parallel()
	r := enginetest.Filled(t)
	r.Exec(`CREATE TABLE changes AS SELECT range AS id, nullif(range % 100000, 5) AS k, range // 300000 AS step, 1 AS serac_weight FROM range(600000)
		UNION ALL SELECT range, nullif(range % 100000, 5), 2, -1 FROM range(5, 600000, 8)
		UNION ALL SELECT -range, range, 2, 1 FROM range(1, 70000)`)
	const query = "SELECT count(*), sum(c.id), count(s.id) FROM c LEFT JOIN s ON s.id = c.k"
	j := r.Start(query)
	for step := range 3 {
		j.Change(fmt.Sprint("step = ", step))
		j.Feed(fmt.Sprint("id % 3 = ", step), false)
		if j.Advance(0, false); step > 0 {
			j = j.Restart()
		}
	}
	r.Exec("CREATE VIEW c AS " + r.Standing("true"))
	want, err := r.Batch("true", query)
	require.NoError(t, err)
	require.Equal(t, want, j.Final())
}
