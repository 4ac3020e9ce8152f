package job_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"serac/internal/stream/job"
)

// The model walks Go's calendar day by day, and shares nothing with the product's panes.
func TestWindowsOfMonthsFollowTheZonesCalendar(t *testing.T) {
	type bounds func(day time.Time) (start, end time.Time, isOne bool)
	whole := func(months, firstMonth, every, onDay int) bounds {
		return func(day time.Time) (time.Time, time.Time, bool) {
			return day, day.AddDate(0, months, 0), day.Day() == onDay && (int(day.Month())-firstMonth+12)%every == 0
		}
	}
	windows := map[string]bounds{
		"TUMBLE(%s, INTERVAL '1' MONTH)":                    whole(1, 1, 1, 1),
		"TUMBLE(%s, INTERVAL '1' YEAR, INTERVAL '3' MONTH)": whole(12, 4, 12, 1),
		"TUMBLE(%s, INTERVAL 1 QUARTER, INTERVAL '14' DAY)": whole(3, 1, 3, 15),
		"HOP(%s, INTERVAL '2 months', INTERVAL '5' MONTH)":  whole(5, 1, 2, 1),
		"CUMULATE(%s, INTERVAL '1' DAY, INTERVAL '1' MONTH)": func(day time.Time) (time.Time, time.Time, bool) {
			return day.AddDate(0, 0, 1-day.Day()), day.AddDate(0, 0, 1), true
		},
		"HOP(%s, INTERVAL '1' DAY, INTERVAL '1' MONTH)": func(day time.Time) (time.Time, time.Time, bool) {
			end := day.AddDate(0, 1, 0)
			if end.Day() != day.Day() {
				end = end.AddDate(0, 0, 1-end.Day())
			}
			return day, end, true
		},
	}
	for seed, name := range []string{"UTC", "America/New_York"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			zone, err := time.LoadLocation(name)
			require.NoError(t, err)
			random, first := rand.New(rand.NewPCG(uint64(seed), 5)), time.Date(2023, 11, 20, 0, 0, 0, 0, zone)
			var times []int
			for day := 0; day < 500; day += 1 + random.IntN(9) { // about midnight, and some late
				at := first.AddDate(0, 0, day-40*(random.IntN(6)/5))
				if random.IntN(3) == 0 {
					at = at.AddDate(0, 0, 1-at.Day())
				}
				times = append(times, int(at.Unix())-random.IntN(2))
			}
			w, tables := newWorld(t, "SET 'table.local-time-zone' = '"+name+"';"+simpleSource), map[string]bounds{}
			for window, model := range windows {
				table := fmt.Sprint("db.sink", len(tables))
				tables[table] = model
				w.sql += fmt.Sprintf("CREATE TABLE %s AS SELECT window_start, window_end, sum(v) AS total FROM "+window+" GROUP BY ALL;",
					table, "TABLE s, DESCRIPTOR(t)")
			}
			for _, part := range [][]int{times[:40], times[40:]} {
				w.append("in.jsonl", ones(part...)...)
				w.run(attempt{Options: job.Options{BatchBytes: 300, StateRows: 5, General: seed == 0}})
				w.fold(attempt{Options: job.Options{General: seed == 0}})
			}
			require.Positive(t, w.status().Late)
			for table, model := range tables {
				var want []string
				for day := -400; day < 560; day++ {
					start, end, isOne := model(first.AddDate(0, 0, day))
					total := 0
					for _, at := range times {
						if isOne && int64(at) >= start.Unix() && int64(at) < end.Unix() {
							total++
						}
					}
					if total > 0 {
						want = append(want, fmt.Sprint(start.Unix(), ",", end.Unix(), ",", total))
					}
				}
				require.Equal(t, sorted(want...), w.rows(table, totals), "%s of %s", table, w.sql)
			}
		})
	}
}
