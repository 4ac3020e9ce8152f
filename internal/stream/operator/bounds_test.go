package operator_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/internal/base/eventtime"
	"serac/internal/sql/macros"
	"serac/internal/stream/engine/enginetest"
)

func TestWindowBounds(t *testing.T) {
	r := enginetest.Open(t, "America/New_York")
	for _, c := range []struct {
		name, function, times string
		want                  []string
	}{
		{"before 1970", "TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '10' SECOND)", "(TIMESTAMP_NTZ '1969-12-31 23:59:49.5'), (NULL)",
			[]string{"1969-12-31 23:59:40 | 1969-12-31 23:59:50 | 1"}},
		{"negative offset", "TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '10' MINUTE, INTERVAL '-16' MINUTE)", "(TIMESTAMP_NTZ '2021-06-30 00:00:04')",
			[]string{"2021-06-29 23:54:00 | 2021-06-30 00:04:00 | 1"}},
		{"23-hour day", "TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' DAY)", "(TIMESTAMP '2026-03-08 00:00:00'), (TIMESTAMP '2026-03-08 23:59:59')",
			[]string{"2026-03-08 00:00:00-05 | 2026-03-09 00:00:00-04 | 2"}},
		{"day that starts in a repeated hour", "TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' DAY, INTERVAL '90' MINUTE)",
			"(TIMESTAMP '2026-11-01 01:45:00-04'), (TIMESTAMP '2026-11-01 01:15:00-05')",
			[]string{"2026-11-01 01:30:00-04 | 2026-11-02 01:30:00-05 | 2"}},
		{"hours ignore the calendar", "TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' HOUR)", "(TIMESTAMP '2026-11-01 01:45:00-04'), (TIMESTAMP '2026-11-01 01:15:00-05')",
			[]string{"2026-11-01 01:00:00-04 | 2026-11-01 01:00:00-05 | 1", "2026-11-01 01:00:00-05 | 2026-11-01 02:00:00-05 | 1"}},
		{"slide that does not divide the size", "HOP(TABLE t, DESCRIPTOR(ts), INTERVAL '4' SECOND, INTERVAL '10' SECOND)", "(TIMESTAMP_NTZ '1970-01-01 00:00:02')",
			[]string{"1969-12-31 23:59:56 | 1970-01-01 00:00:06 | 1", "1970-01-01 00:00:00 | 1970-01-01 00:00:10 | 1"}},
		{"cumulate", "CUMULATE(TABLE t, DESCRIPTOR(ts), INTERVAL '12' HOUR, INTERVAL '1' DAY)", "(TIMESTAMP '2026-03-08 11:30:00'), (TIMESTAMP '2026-03-08 12:30:00')",
			[]string{"2026-03-08 00:00:00-05 | 2026-03-08 12:00:00-04 | 1", "2026-03-08 00:00:00-05 | 2026-03-09 00:00:00-04 | 2"}},
		{"rows one gap apart share a session", "SESSION(TABLE t, DESCRIPTOR(ts), INTERVAL '5' SECOND)",
			"(TIMESTAMP_NTZ '2026-01-01 00:00:05'), ('2026-01-01 00:00:00'), ('2026-01-01 00:00:00'), ('2026-01-01 00:00:10.000001')",
			[]string{"2026-01-01 00:00:00 | 2026-01-01 00:00:10 | 3", "2026-01-01 00:00:10.000001 | 2026-01-01 00:00:15.000001 | 1"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			sql := r.Text("WITH t(ts) AS (VALUES " + c.times + ") SELECT window_start, window_end, count(*) FROM " + c.function + " GROUP BY ALL")
			require.Equal(t, c.want, r.Lines(sql.String()))
		})
	}
}

func TestASkippedHourMakesNoWindowTwice(t *testing.T) {
	r := enginetest.Open(t, "America/New_York")
	for function, want := range map[string]string{"CUMULATE": "23 | 23", "HOP": "24 | 24"} {
		sql := r.Text(`SELECT count(*), count(DISTINCT (window_start, window_end))
			FROM ` + function + `((SELECT TIMESTAMP '2026-03-08 00:10:00' AS ts), DESCRIPTOR(ts), INTERVAL '1' HOUR, INTERVAL '1' DAY)`)
		require.Equal(t, []string{want}, r.Lines(sql.String()), function)
	}
}

func TestAWindowOverWindowsHasItsOwnBounds(t *testing.T) {
	r := enginetest.Open(t, "UTC")
	sql := r.Text(`WITH t AS (SELECT TIMESTAMP '2026-01-01 00:07:30' AS ts),
		minutes AS (SELECT * FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' MINUTE)))
		SELECT * FROM TABLE(TUMBLE(TABLE minutes, DESCRIPTOR(window_start), INTERVAL '5' MINUTE))`)
	require.Equal(t, []string{"2026-01-01 00:07:30+00 | 2026-01-01 00:05:00+00 | 2026-01-01 00:10:00+00"}, r.Lines(sql.String()))
}

func TestWithinHoldsExactlyItsRanges(t *testing.T) {
	r := enginetest.Open(t, "UTC")
	random := rand.New(rand.NewPCG(1, 1))
	for _, count := range []int{0, 1, 8, 9, 16, 31, 32, 33, 500} {
		var ranges []eventtime.Range
		for at := int64(-900); len(ranges) < count; {
			from := at + 1 + random.Int64N(3)
			at = from + 1 + random.Int64N(2)
			ranges = append(ranges, eventtime.Range{From: from, To: at})
		}
		if count%2 == 1 {
			ranges[0].From, ranges[count-1].To = eventtime.Never, eventtime.Forever
		}
		var want []string
		for n := int64(-1000); n < 1000; n++ {
			if eventtime.Covers(ranges, eventtime.Range{From: n, To: n + 1}) {
				want = append(want, fmt.Sprint(n))
			}
		}
		for typeName, column := range map[string]string{"BIGINT": "n", "TIMESTAMPTZ": "make_timestamptz(n)"} {
			got := r.Lines("SELECT n FROM (FROM range(-1000, 1000) r(n) UNION ALL SELECT NULL) WHERE " + macros.Within(column, typeName, ranges))
			require.Equal(t, slices.Sorted(slices.Values(want)), got, "%d ranges", count)
		}
	}
}
