package engine_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/internal/sql/duck"
	"serac/internal/sql/syntax"
	"serac/internal/stream/engine/enginetest"
	"serac/internal/stream/querygen"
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

var (
	queries    = flag.Int("queries", 60, "how many queries to generate")
	firstQuery = flag.Int("first-query", 0, "the seed of the first")
)

// A generated query is refused, or gives its batch answer at every batch size, and after a fold.
func TestGeneratedQueriesEqualBatch(t *testing.T) {
	t.Parallel()
	const rows = 24
	r := enginetest.Open(t, "UTC")
	r.Exec("CREATE TABLE dim AS " + querygen.Lookup)
	outcomes := map[string]int{}
	for seed := *firstQuery; seed < *firstQuery+*queries; seed++ {
		random := rand.New(rand.NewPCG(uint64(seed), 3))
		events, sql := "["+strings.Join(querygen.Events(random, rows), ",")+"]", querygen.Query(random)
		r.Exec(`CREATE OR REPLACE TABLE numbered AS SELECT unnest(l) AS e, generate_subscripts(l, 1) AS id FROM (SELECT ` + duck.Literal(events) +
			`::JSON::STRUCT(ts TIMESTAMPTZ, k TEXT, v INT, g TEXT, x TEXT, p STRUCT(a INT, tag TEXT))[] AS l);
			CREATE OR REPLACE TABLE whole AS SELECT unnest(e) FROM numbered ORDER BY id`)
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r.T = t
			outcomes[compareGenerated(t, r, random, sql, rows)]++
		})
		r.T = t
	}
	t.Log(outcomes)
	require.Greater(t, outcomes["compared"], *queries/2, "the generator has stopped testing much")
}

func compareGenerated(t *testing.T, r *enginetest.Rig, random *rand.Rand, sql string, rows int) (outcome string) {
	want, err := r.Batch("true", sql)
	if err != nil {
		t.Log(err, sql)
		return "no batch answer"
	}
	for _, size := range []int{rows, 7, 1} {
		j, err := r.Plan(sql)
		if err != nil {
			var refusal *syntax.Error
			require.ErrorAs(t, err, &refusal, sql)
			require.NotRegexp(t, "serac_|cannot be planned", refusal.Message, sql)
			t.Log(refusal.Message, "\n", sql)
			return "refused"
		}
		late := "false"
		if size == 7 && j.Queries[0].Windowed() && j.Queries[0].Result().Unfoldable() == "" {
			late = fmt.Sprintf("rowid %% 5 = %d", random.IntN(5))
		}
		j.Start()
		for from := 0; from < rows; from += size {
			j.Feed(fmt.Sprintf("rowid >= %d AND rowid < %d AND NOT (%s)", from, from+size, late), false)
			if size == 1 && from%8 != 7 { // closing windows is most of this test's time
				continue
			}
			latest, err := r.Conn.Int(t.Context(), fmt.Sprint("SELECT epoch_us(max(ts)) FROM whole WHERE rowid < ", from+size))
			require.NoError(t, err)
			j.Advance(latest-querygen.DelaySeconds*1_000_000, random.IntN(2) == 0)
		}
		if late != "false" {
			j.Fold(enginetest.History{Where: "true", Changes: late})
		}
		require.Equal(t, want, j.Results(), "in batches of %d, as %s:\n%s", size, enginetest.Routes(j.Queries[0]), sql)
	}
	if len(want[0]) == 0 {
		return "no rows"
	}
	return "compared"
}
