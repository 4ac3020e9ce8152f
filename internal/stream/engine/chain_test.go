package engine_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/internal/stream/engine"
	"serac/internal/stream/engine/enginetest"
	"serac/internal/stream/operator"
	"serac/internal/stream/plan"
)

const (
	tens      = "SELECT $W, window_time, k, count(*) AS n, sum(v) AS total FROM $TUMBLE GROUP BY ALL"
	rare      = "SELECT $W, window_time AS t, k, count(*) AS n FROM $HOP GROUP BY ALL HAVING count(*) < 4"
	visits    = "SELECT $W, window_time AS t, k, count(*) AS n FROM $SESSION GROUP BY ALL"
	starts    = "SELECT window_start, k, count(*) AS n FROM $HOP GROUP BY ALL"
	perHalf   = "SELECT $W, count(*) AS parts, sum(n) AS n FROM TUMBLE(%s, DESCRIPTOR(%s), INTERVAL '30' SECOND) GROUP BY ALL"
	stretches = "SELECT $W, k, sum(n) AS n FROM SESSION(%s PARTITION BY k, DESCRIPTOR(t), INTERVAL '5' SECOND) GROUP BY ALL"
)

// chains has, for each job, the routes of its last query and then its queries.
var chains = [][]string{
	{"partials(k) > partials()", fmt.Sprintf(perHalf, "("+tens+")", "window_time")},
	{"partials(k) > partials()", fmt.Sprintf(perHalf, "("+starts+")", "window_start")},
	{"partials(k) > partials()", fmt.Sprintf(perHalf, "("+visits+")", "t")},
	{"partials(k) > partials()", fmt.Sprintf(perHalf, "("+visits+")", "window_end")},
	{"partials(k) > partials()", fmt.Sprintf(perHalf, "(SELECT $W, k, count(*) AS n FROM $CUMULATE GROUP BY ALL)", "window_start")},
	{"partials(k) > partials(k)", fmt.Sprintf(stretches, "("+rare+")")},
	{"partials(k) > partials(k)", fmt.Sprintf(stretches, "("+visits+")")},
	{"partials(k) > rows(n) > partials()", `WITH a AS (` + tens + `),
		b AS (SELECT window_time, median(n) AS n FROM HOP(TABLE a, DESCRIPTOR(window_time), INTERVAL '10' SECOND, INTERVAL '20' SECOND) GROUP BY ALL)
		SELECT window_time, sum(n) FROM CUMULATE(TABLE b, DESCRIPTOR(window_time), INTERVAL '20' SECOND, INTERVAL '1' MINUTE) GROUP BY ALL`},
	{"partials(k) > partials() rows(id v)", "SELECT window_end, id, n FROM (" + fmt.Sprintf(perHalf, "("+tens+")", "window_time") +
		") JOIN $TUMBLE USING (window_end) WHERE v > 15"},
	{"partials()", tens, fmt.Sprintf(perHalf, "TABLE t0", "window_time")},
	{"partials(k)", rare, fmt.Sprintf(stretches, "TABLE t0")},
	{"partials()", "SELECT ts, v * 2 AS n FROM s WHERE k <> 'k0'", "FROM t0 WHERE n > 4", fmt.Sprintf(perHalf, "TABLE t1", "ts")},
	{"held", tens, "FROM t0 WHERE n > 4"},
	{"held", starts, "SELECT window_start, max(n) FROM t0 GROUP BY ALL"},
	{"held", visits, "FROM t0 WHERE n > 1"},
	{"held held", tens, fmt.Sprintf(perHalf, "TABLE t0", "window_time"), "SELECT window_end, k, t0.n, t1.n AS all_n FROM t0 LEFT JOIN t1 USING (window_end)"},
	{"held > partials()", tens, fmt.Sprintf(perHalf, "(SELECT window_end, max(n) AS n FROM t0 GROUP BY ALL)", "window_end")},
}

func TestAChainEqualsItsBatchAnswer(t *testing.T) {
	t.Parallel()
	r := enginetest.Filled(t)
	for _, chain := range chains {
		j := stream(t, r, chain[1:]...)
		require.Equal(t, chain[0], enginetest.Routes(j.Queries[len(j.Queries)-1]), chain)
		require.NotEmpty(t, j.Final()[len(j.Queries)-1], chain)
	}
}

func TestAFoldIsExactThroughAChain(t *testing.T) {
	t.Parallel()
	r := enginetest.Filled(t)
	for _, chain := range chains {
		j, read := r.Start(chain[1:]...), 0
		for _, step := range []struct {
			to   int
			late string
		}{{120, "id IN (20, 21, 22, 60, 118)"}, {200, "id % 4 = 0 AND id BETWEEN 124 AND 170"}, {enginetest.Rows, "false"}} {
			batch := fmt.Sprintf("id >= %d AND id < %d AND ", read, step.to)
			j.Feed(batch+"NOT ("+step.late+")", false)
			j.Advance(enginetest.Watermark(step.to), false)
			j.Feed(batch+step.late, true)
			read = step.to
			j.Fold(enginetest.History{Where: fmt.Sprint("id < ", read), Changes: step.late})
			want, err := r.Batch(fmt.Sprint("id < ", read), chain[1:]...)
			require.NoError(t, err)
			require.Equal(t, want, j.Results(), "after %d rows of %s", read, chain)
		}
	}
}

func TestAWindowClosesAsSoonAsThoseInItHave(t *testing.T) {
	r := enginetest.Filled(t)
	j := r.Start(fmt.Sprintf(perHalf, "("+tens+")", "window_time"))
	j.Feed("true", false)
	const end = enginetest.Start + 10_000_000 // of a half minute
	j.Advance(end-1, false)
	require.Empty(t, j.Final()[0])
	j.Advance(end, false)
	require.Len(t, j.Final()[0], 1)
}

// Without the row in its middle, the one session falls apart, and its first part belongs in a window that has closed.
func TestASessionThatFallsApartCorrectsTheWindowsOverIt(t *testing.T) {
	r := enginetest.Open(t, "UTC")
	r.Exec("CREATE TABLE whole AS SELECT range AS id, make_timestamptz(range * 2000000) AS ts, 'a' AS k FROM range(50)")
	for _, queries := range [][]string{
		{fmt.Sprintf(perHalf, "("+visits+")", "t")},
		{visits, fmt.Sprintf(perHalf, "TABLE t0", "t"), fmt.Sprintf(stretches, "TABLE t0"), "FROM t0"},
	} {
		j := r.Start(queries...)
		j.Feed("true", false)
		j.Advance(95_000_000, false)
		j.Rebuild(enginetest.History{Where: "id NOT IN (5, 45)", Changes: "false"})
		want, err := r.Batch("id NOT IN (5, 45)", queries...)
		require.NoError(t, err)
		require.Equal(t, want, j.Results(), queries)
	}
}

func TestAFollowerSeesTheVeryRowsThatWereWritten(t *testing.T) {
	r := enginetest.Filled(t)
	j := r.Start("SELECT id, uuid() AS u FROM s", "FROM t0")
	j.Feed("id < 50", false)
	j.Feed("id >= 50", true)
	require.Len(t, j.Final()[0], enginetest.Rows)
	require.Equal(t, j.Final()[0], j.Final()[1])
}

func TestAQueryThatIsAddedWritesOnlyWindowsThatItSawWhole(t *testing.T) {
	r := enginetest.Filled(t)
	all := []string{tens, fmt.Sprintf(perHalf, "TABLE t0", "window_time"), "FROM t0", fmt.Sprintf(perHalf, "("+tens+")", "window_time")}
	j := r.Start(all[0])
	j.Feed("id < 50", false)
	j.Advance(enginetest.Watermark(50), false)
	saved := j.Saved()
	j, err := j.Resume(saved, all...)
	require.NoError(t, err)
	states := map[*plan.Node]operator.Saved{j.Queries[0].Result(): saved[0][0]}
	for _, q := range j.Queries[1:] {
		begun := engine.Begin(q, func(*plan.Node) int64 { return enginetest.Watermark(56) }, states)
		require.NoError(t, j.Restore(t.Context(), q, begun, ""))
	}
	j.Feed("id >= 50", false)
	j.Advance(enginetest.Watermark(enginetest.Rows), false)
	want, err := r.Batch("true", all...)
	require.NoError(t, err)
	got := j.Results()
	require.Equal(t, want[1][2:], got[1])
	require.Equal(t, want[2][len(want[2])-len(got[2]):], got[2])
	require.Contains(t, got[2][0], "2023-11-14 22:13:40+00 | 2023-11-14 22:13:50+00")
	require.Equal(t, want[3][2:], got[3])
}
