package window

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWindowBounds(t *testing.T) {
	conn, _ := connect(t, "America/New_York")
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
			sql := translate(t, "WITH t(ts) AS (VALUES "+c.times+") SELECT window_start, window_end, count(*) FROM "+c.function+" GROUP BY ALL")
			require.Equal(t, c.want, lines(t, conn, sql.String()))
		})
	}
}

func TestASkippedHourMakesNoWindowTwice(t *testing.T) {
	conn, _ := connect(t, "America/New_York")
	for function, want := range map[string]string{"CUMULATE": "23 | 23", "HOP": "24 | 24"} {
		sql := translate(t, `SELECT count(*), count(DISTINCT (window_start, window_end))
			FROM `+function+`((SELECT TIMESTAMP '2026-03-08 00:10:00' AS ts), DESCRIPTOR(ts), INTERVAL '1' HOUR, INTERVAL '1' DAY)`)
		require.Equal(t, []string{want}, lines(t, conn, sql.String()), function)
	}
}

func TestAWindowOverWindowsHasItsOwnBounds(t *testing.T) {
	conn, _ := connect(t, "UTC")
	sql := translate(t, `WITH t AS (SELECT TIMESTAMP '2026-01-01 00:07:30' AS ts),
		minutes AS (SELECT * FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' MINUTE)))
		SELECT * FROM TABLE(TUMBLE(TABLE minutes, DESCRIPTOR(window_start), INTERVAL '5' MINUTE))`)
	require.Equal(t, []string{"2026-01-01 00:07:30+00 | 2026-01-01 00:05:00+00 | 2026-01-01 00:10:00+00"}, lines(t, conn, sql.String()))
}
