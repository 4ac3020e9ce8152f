package engine_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/internal/stream/engine/enginetest"
)

// stream gives the queries the rows in five batches, with a restart halfway, and checks them against their batch answers.
func stream(t *testing.T, r *enginetest.Rig, queries ...string) *enginetest.Job {
	want, err := r.Batch("true", queries...)
	require.NoError(t, err, queries)
	require.NotEmpty(t, want[len(want)-1], queries)
	j, cuts := r.Start(queries...), []int{0, 90, 97, 103, 150, enginetest.Rows}
	for i, to := range cuts[1:] {
		j.Feed(fmt.Sprintf("id >= %d AND id < %d", cuts[i], to), false)
		j.Advance(enginetest.Watermark(to), i == 3)
		if j.Saved(); i == 2 {
			j = j.Restart()
		}
	}
	require.Equal(t, want, j.Results(), queries)
	return j
}

func TestStreamEqualsTheSameQueryOnATable(t *testing.T) {
	t.Parallel()
	r := enginetest.Filled(t)
	for _, c := range [][2]string{
		{"partials(k)", "SELECT $W, k, count(*), sum(big), sum(price), avg(v) FILTER (WHERE v > 17) FROM $TUMBLE WHERE d > 9 GROUP BY $W, k"},
		{"partials(k v)", "SELECT $W, k, count(DISTINCT v), sum(DISTINCT v), max(d) FROM $HOP GROUP BY ALL"},
		{"partials(k)", "SELECT window_end, w.k, sum(w.v) AS v FROM $CUMULATE w GROUP BY 1, 2 HAVING sum(w.v) > 30 AND count(*) > 2"},
		{"partials(k v)", "SELECT $W, k, count(*), min(ts) FROM $SESSION WHERE v > 5 GROUP BY ALL"},
		{"partials()", "SELECT $W, count(*) FROM SESSION(TABLE s PARTITION BY (k, p.a), DESCRIPTOR(ts), INTERVAL '3' SECOND) GROUP BY ALL"},
		{"partials()", "SELECT $W, count(*) FROM SESSION(TABLE s, DESCRIPTOR(ts), INTERVAL '0.5' SECOND) GROUP BY ALL"},
		{"partials()", `SELECT $W, count(*) FROM SESSION((SELECT ts, if(id % 2 = 0, k, upper(k)) COLLATE nocase AS k FROM s) PARTITION BY k,
			DESCRIPTOR(ts), INTERVAL '2' SECOND) GROUP BY ALL`},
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
		require.Equal(t, c[0], enginetest.Routes(stream(t, r, sql).Queries[0]), sql)
	}
}
