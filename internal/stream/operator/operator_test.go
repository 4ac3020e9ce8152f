package operator_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/internal/stream/change"
	"serac/internal/stream/engine/enginetest"
	"serac/internal/stream/operator"
	"serac/internal/stream/plan"
)

func TestAMapGivesEachResultTheWeightOfItsRow(t *testing.T) {
	r := enginetest.Filled(t)
	j, err := r.Plan("SELECT id, colour FROM s JOIN dim USING (k) WHERE id > 0")
	require.NoError(t, err)
	node := j.Queries[0].Result()
	op, err := operator.New(t.Context(), node, operator.Config{Conn: r.Conn, Lookups: plan.Rows{node.Lookups[0]: "FROM dim"}})
	require.NoError(t, err)
	changes := change.Batch{Weighted: true, Rows: "SELECT * REPLACE ('k1' AS k), (id % 2 * 2 - 1)::TINYINT AS serac_weight FROM whole WHERE id < 3"}
	var got []string
	require.NoError(t, op.Push(t.Context(), j.Source, changes, func(_ context.Context, batch change.Batch) error {
		require.True(t, batch.Weighted)
		got = r.Lines(batch.Rows)
		return nil
	}))
	require.Equal(t, []string{"1 | blue | 1", "1 | red | 1", "2 | blue | -1", "2 | red | -1"}, got)

	windowed := r.Start("SELECT $W, count(*) FROM $TUMBLE GROUP BY ALL")
	require.ErrorContains(t, windowed.Push(t.Context(), windowed.Source, changes), "cannot take rows back")
}

func TestAnArgumentStillFailsOnARowThatCounts(t *testing.T) {
	r := enginetest.Filled(t)
	j := r.Start("SELECT $W, sum(replace(k, 'k1', '1')::INT) FROM $TUMBLE JOIN dim USING (k) WHERE colour = 'red' GROUP BY $W")
	j.Feed("true", false)
	j = j.Restart()
	err := j.Provisional(t.Context(), j.Queries[0].Result())
	require.ErrorContains(t, err, `AS INTEGER) from k = "k0"`)
}

func TestStateIsRestoredByWhatItMeans(t *testing.T) {
	r := enginetest.Filled(t)
	const before = "SELECT window_end, k, sum(v), max(v) FROM $TUMBLE WHERE d > 9 AND k <> 'K' GROUP BY ALL"
	for after, fits := range map[string]bool{
		"SELECT window_end, K, MAX((V)), sum(v) FROM $TUMBLE WHERE k != 'K' AND d > 9 GROUP BY ALL":  true,
		"SELECT window_end, k, sum(v), min(v) FROM $TUMBLE WHERE d > 9 AND k <> 'K' GROUP BY ALL":    false,
		"SELECT window_end, k, sum(v), max(v) FROM $TUMBLE WHERE d > 9 AND k <> 'k' GROUP BY ALL":    false,
		"SELECT window_end, k, sum(v), max(v) FROM $TUMBLE WHERE d > 9 GROUP BY ALL":                 false,
		"SELECT window_end, k, sum(v), median(v) FROM $TUMBLE WHERE d > 9 AND k <> 'K' GROUP BY ALL": false,
	} {
		j := r.Start(before)
		j.Feed("id < 100", false)
		j, err := j.Resume(j.Saved(), after)
		if !fits {
			require.ErrorContains(t, err, "cannot give this query's right answer", after)
			continue
		}
		require.NoError(t, err)
		j.Feed("id >= 100", false)
		want, err := r.Batch("true", after)
		require.NoError(t, err)
		require.Equal(t, want, j.Restart().Results())
	}
}

func TestRowsThatWereStoredServeAQueryThatCouldKeepPartials(t *testing.T) {
	r := enginetest.Filled(t)
	for _, sql := range []string{
		"SELECT window_end, k.upper(), count(k) FROM $TUMBLE GROUP BY ALL",
		"SELECT $W, k, sum(v) FROM $SESSION GROUP BY ALL",
		"SELECT window_end, count(k) FROM $HOP GROUP BY ALL UNION ALL SELECT window_end, sum(v) FROM $HOP GROUP BY ALL",
	} {
		r.General = true
		j := r.Start(sql)
		j.Feed("id < 100", false)
		j.Saved()
		j.Advance(enginetest.Watermark(10), false)
		r.General = false
		j = j.Restart()
		require.True(t, j.Queries[0].Result().Slots[0].Aggregating)
		j.Feed("id >= 100", false)
		want, err := r.Batch("true", sql)
		require.NoError(t, err)
		require.Equal(t, want, j.Results(), sql)
	}
}

// Each key comes twice, and for a third of them the second row joins the first.
func TestClosingAFewOfManySessionsRewritesNone(t *testing.T) {
	r := enginetest.Open(t, "UTC")
	r.Exec(`CREATE TABLE whole AS SELECT range AS id, make_timestamptz(range * 1000) AS ts,
		CASE WHEN range < 20000 THEN range WHEN range % 3 = 0 THEN range - 19990 ELSE range - 20002 END AS k FROM range(26000)`)
	for _, aggregate := range []string{"count(*)", "median(id)"} {
		sql := "SELECT $W, k, " + aggregate + " FROM SESSION(TABLE s PARTITION BY k, DESCRIPTOR(ts), INTERVAL '20' SECOND) GROUP BY ALL"
		j := r.Start(sql)
		j.Feed("id < 20000", false)
		j.Advance(19_999_000, false)
		first := j.Saved()[0][0].Files()[0]
		for to := 20400; to <= 26000; to += 400 {
			j.Feed(fmt.Sprintf("id >= %d AND id < %d", to-400, to), false)
			j.Advance(int64(to-1)*1000, false)
			saved := j.Saved()[0][0]
			require.True(t, to > 22400 || saved.Files()[0] == first, "after %d rows", to)
			open, err := r.Conn.Int(t.Context(), "SELECT count(*) FROM ("+j.State(j.Queries[0].Result()).Kept()[0]+")")
			require.NoError(t, err)
			require.Equal(t, open, saved.Rows())
			if to == 21200 {
				j = j.Restart()
			}
		}
		require.NotContains(t, j.Saved()[0][0].Files(), first, "the rows of closed sessions go once they are an eighth of all")
		want, err := r.Batch("true", sql)
		require.NoError(t, err)
		require.Equal(t, want, j.Results())
	}
}

// These are the plain columns of checkpoint format 2. If DuckDB's states change, restoring must convert to them.
func TestPartialsAreStoredAsTheseValues(t *testing.T) {
	r := enginetest.Open(t, "UTC")
	const spread, joint = "{'count': 2, 'mean': 2.0, 'dsquared': 2.0}", "{'count': 2, 'meanx': 2.0, 'meany': 2.0, 'co_moment': 2.0}"
	for aggregate, want := range map[string]string{
		"count(v)": "2", "sum(v)": "4", "sum(v::DECIMAL(9,2))": "400", "sum(v::DOUBLE)": "4.0", "min(v)": "1", "bit_or(v)": "3",
		"bool_or(v > 2)": "true", "count_if(v > 2)": "1", "product(v)": "3.0", "fsum(v)": "{'value': 4.0, 'err': 0.0}",
		"avg(v)": "{'count': 2, 'value': 4}", "arg_max('k' || v, v)": "{'arg': k3, 'by': 3}", "stddev(v)": spread, "covar_pop(v, v)": joint,
		"corr(v, v)": "{'cov_pop': " + joint + ", 'dev_pop_x': " + spread + ", 'dev_pop_y': " + spread + "}",
	} {
		require.Equal(t, []string{want}, r.Lines("SELECT "+aggregate+" EXPORT_STATE FROM (VALUES (1), (3)) t(v)"), aggregate)
	}
	// A sketch's registers follow from DuckDB's hash.
	sketch := r.Lines("SELECT hash('a'), md5((approx_count_distinct(range) EXPORT_STATE)::VARCHAR) FROM range(99)")
	require.Equal(t, []string{"12561829011207016135 | 8707fde0d2bbc93bdc701cc74f57aa31"}, sketch)
}
