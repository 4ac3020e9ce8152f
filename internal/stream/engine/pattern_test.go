package engine_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/internal/base/eventtime"
	"serac/internal/sql/pattern"
	"serac/internal/sql/pattern/patterntest"
	"serac/internal/sql/sqltree"
	"serac/internal/stream/engine/enginetest"
)

var drawnPatterns = flag.Int("patterns", 2, "how many clauses TestDrawnPatternsEqualBatch draws")

func TestDrawnPatternsEqualBatch(t *testing.T) {
	t.Parallel()
	r, random := enginetest.Filled(t), rand.New(rand.NewPCG(16, 3))
	r.Exec("UPDATE whole SET v = v // 2")
	for range *drawnPatterns {
		query := "FROM s " + patterntest.Draw(random, false).SQL("")
		j, read := r.Start(query), 0
		require.Equal(t, "timed(reduced k)", enginetest.Routes(j.Queries[0]))
		for read < enginetest.Rows {
			to := read + 1 + random.IntN(90)
			j.Feed(fmt.Sprintf("id >= %d AND id < %d", read, to), false)
			j.Advance(enginetest.Watermark(min(to, enginetest.Rows)), random.IntN(2) == 0)
			if read = to; random.IntN(4) == 0 {
				j = j.Restart()
			}
		}
		want, err := r.Batch("true", query)
		require.NoError(t, err)
		require.Equal(t, want, j.Results(), query)
		if strings.Contains(query, "WITHIN") {
			j.Advance(enginetest.Watermark(2*enginetest.Rows), true)
			require.Equal(t, want, j.Final(), query)
			require.Zero(t, j.State(j.Queries[0].Stateful()[0]).Rows(), query)
		}
	}
}

// A window over MATCH_ROWTIME() would miss a match that came later than Lag says.
func TestNoMatchIsReadyLaterThanItsLag(t *testing.T) {
	t.Parallel()
	r, random := enginetest.Filled(t), rand.New(rand.NewPCG(16, 4))
	for checked := 0; checked < 2**drawnPatterns; {
		query := "FROM s " + patterntest.Draw(random, false).SQL("")
		tree, err := sqltree.Parse(t.Context(), r.Conn, r.Text(query))
		require.NoError(t, err)
		clause, _, _ := sqltree.PatternCall(tree.Child("from_table", "subquery", "node"))
		if lag, bounded := clause.Lag(); bounded && clause.Skip.To != pattern.ToNextRow {
			checked++
			require.Empty(t, r.Lines(fmt.Sprintf(`WITH %s AS (SELECT * REPLACE (v // 2 AS v), id AS serac_n FROM whole)
				FROM (%s) JOIN whole ON id = last_id WHERE serac_ready > epoch_us(ts) + %d`, pattern.Input, clause.Closing(), lag)), query)
		}
	}
}

func TestPatternsAmongOtherSteps(t *testing.T) {
	const rise = "MEASURES A.id AS id, sum(B.v) AS total, MATCH_ROWTIME() AS ended AFTER MATCH SKIP PAST LAST ROW PATTERN (A B+ C)"
	checkRoutes(t, [][2]string{
		{"timed(reduced k) > partials()", `WITH m AS (FROM s MATCH_RECOGNIZE (PARTITION BY k ORDER BY ts ` + rise + ` WITHIN INTERVAL 9 SECOND
			DEFINE B AS B.v > A.v)) SELECT $W, sum(total) FROM TUMBLE(TABLE m, DESCRIPTOR(ended), INTERVAL '5' SECOND) GROUP BY ALL`},
		{"keyed(rows k; output)", "FROM c MATCH_RECOGNIZE (PARTITION BY k ORDER BY ts, id, v, price " + rise + " DEFINE B AS v > 8)"},
	})
}

func TestAMatchWaitsForEarlierStarts(t *testing.T) {
	t.Parallel()
	r := enginetest.Open(t, "UTC")
	r.Exec("CREATE TABLE whole AS SELECT range AS id, to_timestamp(range) AS ts, [9, 1, 2, 0, 5][range + 1] AS v FROM range(5)")
	j := r.Start(`FROM s MATCH_RECOGNIZE (ORDER BY ts MEASURES A.id AS a, C.id AS c AFTER MATCH SKIP PAST LAST ROW
		PATTERN (A B*? C) WITHIN INTERVAL 10 SECOND DEFINE C AS C.v > A.v)`)
	j.Feed("true", false)
	held := func() int64 { return j.State(j.Queries[0].Stateful()[0]).Rows() }
	j.Advance(10_000_000-1, true)
	require.Equal(t, [][]string{nil}, j.Final())
	require.EqualValues(t, 5, held())
	j.Advance(10_000_000, true)
	require.Equal(t, [][]string{{"1 | 2", "3 | 4"}}, j.Final())
	require.Zero(t, held())
	j.Advance(eventtime.Day, true)
	require.Equal(t, [][]string{{"1 | 2", "3 | 4"}}, j.Results())

	_, err := r.Plan("FROM s MATCH_RECOGNIZE (ORDER BY ts MEASURES A.id AS a PATTERN (A)\nDEFINE A AS random() < 0.5)")
	require.ErrorContains(t, err, "line 2: this has another value each time")
	_, err = r.Plan(`FROM TUMBLE((FROM s MATCH_RECOGNIZE (ORDER BY ts MEASURES MATCH_ROWTIME() AS t AFTER MATCH SKIP PAST LAST ROW
		PATTERN (A B*? C) DEFINE C AS C.v > A.v)), DESCRIPTOR(t), INTERVAL 1 HOUR)`)
	require.ErrorContains(t, err, "the pattern needs a WITHIN")
}
