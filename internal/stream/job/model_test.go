package job_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
)

// The model answers a job one row at a time, and shares no code with the product.
// Its times are milliseconds.

type event struct {
	line   int
	time   int64
	key    string
	value  int64
	broken bool
}

func (e event) json() string {
	if e.broken {
		return []string{`{"t":`, `{"k":"no time"}`, fmt.Sprintf(`{"t":%d,"v":1.5}`, e.time), `{"t":99999999999999}`}[e.line%4]
	}
	return fmt.Sprintf(`{"t":%d,"k":%q,"v":%d}`, e.time, e.key, e.value)
}

func jsonLines(events []event) (lines []string) {
	for _, e := range events {
		lines = append(lines, e.json())
	}
	return lines
}

// randomEvents cross 1970 on a coarse grid, so that rows often sit exactly on a bound, a gap or the watermark.
func randomEvents(random *rand.Rand, n int) []event {
	events, now := make([]event, n), -int64(n)*250
	for i := range events {
		now += random.Int64N(3) * 500
		if random.IntN(30) == 0 {
			now += 20_000
		}
		events[i] = event{line: i + 1, time: now - random.Int64N(4)*500, key: string(rune('a' + random.IntN(4))), value: random.Int64N(9), broken: i > 0 && random.IntN(25) == 0}
		if random.IntN(10) == 0 {
			events[i].time -= random.Int64N(30) * 500
		}
	}
	return events
}

func judge(events []event, delay int64) (onTime, late, rejected []event) {
	var highest int64
	for _, e := range events {
		switch {
		case e.broken:
			rejected = append(rejected, e)
		case len(onTime) > 0 && e.time < highest-delay:
			late = append(late, e)
		default:
			if len(onTime) == 0 || e.time > highest {
				highest = e.time
			}
			onTime = append(onTime, e)
		}
	}
	return onTime, late, rejected
}

type span struct{ start, end int64 }

type shape struct {
	kind               string
	step, size, offset int64
}

func randomShape(random *rand.Rand, kind string) shape {
	s := shape{kind: kind, step: 500 * (1 + random.Int64N(8)), offset: 500 * (random.Int64N(9) - 4)}
	s.size = s.step
	switch kind {
	case "HOP":
		s.size = 500 * (1 + random.Int64N(20))
	case "CUMULATE":
		s.size = s.step * (1 + random.Int64N(4))
	}
	return s
}

func (s shape) sql() string {
	interval := func(ms int64) string { return fmt.Sprintf(", INTERVAL '%d' MILLISECOND", ms) }
	switch s.kind {
	case "SESSION":
		return "SESSION(TABLE events PARTITION BY k, DESCRIPTOR(t)" + interval(s.size) + ")"
	case "TUMBLE":
		return "TUMBLE(TABLE events, DESCRIPTOR(t)" + interval(s.size) + interval(s.offset) + ")"
	}
	return s.kind + "(TABLE events, DESCRIPTOR(t)" + interval(s.step) + interval(s.size) + interval(s.offset) + ")"
}

// windows finds a row's windows by trying every candidate near it.
func (s shape) windows(e event, all []event) (spans []span) {
	if s.kind == "SESSION" {
		session := span{e.time, e.time + s.size}
		for grew := true; grew; {
			grew = false
			for _, other := range all {
				wider := span{min(session.start, other.time), max(session.end, other.time+s.size)}
				if other.key == e.key && other.time <= session.end && other.time+s.size >= session.start && wider != session {
					session, grew = wider, true
				}
			}
		}
		return []span{session}
	}
	for start := e.time; start > e.time-s.size; start -= 500 {
		switch {
		case s.kind != "CUMULATE" && (start-s.offset)%s.step == 0:
			spans = append(spans, span{start, start + s.size})
		case s.kind == "CUMULATE" && (start-s.offset)%s.size == 0:
			for end := start + s.size; end > e.time; end -= s.step {
				spans = append(spans, span{start, end})
			}
		}
	}
	return spans
}

// question is a query, with %s for its window function, and its answer for one window.
type question struct {
	sql    string
	answer func(values map[string][]int64) []string // by key
}

func total(values []int64) (sum int64) {
	for _, v := range values {
		sum += v
	}
	return sum
}

func eachKey(row func(values []int64) string) func(map[string][]int64) []string {
	return func(window map[string][]int64) (rows []string) {
		for key, values := range window {
			if text := row(slices.Sorted(slices.Values(values))); text != "" {
				rows = append(rows, key+","+text)
			}
		}
		return rows
	}
}

var questions = []question{
	{"SELECT window_start, window_end, k, count(*) AS n, sum(v) AS total, max(v) AS top FROM %s GROUP BY window_start, window_end, k",
		eachKey(func(v []int64) string { return fmt.Sprintf("%d,%d,%d", len(v), total(v), v[len(v)-1]) })},
	{"SELECT window_start, window_end, k, count(DISTINCT v) AS kinds, count(*) FILTER (WHERE v = 0) AS zeros FROM %s GROUP BY ALL HAVING sum(v) > 6",
		eachKey(func(v []int64) string {
			if total(v) <= 6 {
				return ""
			}
			zeros, _ := slices.BinarySearch(v, 1)
			return fmt.Sprintf("%d,%d", len(slices.Compact(v)), zeros)
		})},
	{"SELECT window_start, window_end, k, quantile_disc(v, 0.5) AS middle FROM %s WHERE v > 1 GROUP BY ALL",
		eachKey(func(v []int64) string {
			first, _ := slices.BinarySearch(v, 2)
			v = v[first:]
			if len(v) == 0 {
				return ""
			}
			return fmt.Sprint(v[(len(v)-1)/2])
		})},
	{`SELECT window_start, window_end, k, total FROM (SELECT *, row_number() OVER (PARTITION BY window_start, window_end ORDER BY total DESC, k) AS place
		FROM (SELECT window_start, window_end, k, sum(v) AS total FROM %s GROUP BY ALL)) WHERE place = 1`,
		func(window map[string][]int64) []string {
			best := slices.MinFunc(slices.Collect(maps.Keys(window)), func(a, b string) int {
				return cmp.Or(cmp.Compare(total(window[b]), total(window[a])), cmp.Compare(a, b))
			})
			return []string{fmt.Sprintf("%s,%d", best, total(window[best]))}
		}},
	{"SELECT window_start, window_end, k, count(*) AS pairs FROM %[1]s a JOIN %[1]s b USING (window_start, window_end, k) GROUP BY ALL",
		eachKey(func(v []int64) string { return fmt.Sprint(len(v) * len(v)) })},
}

// results is what bounds selects from a sink.
const bounds = "epoch_ms(window_start), epoch_ms(window_end), * EXCLUDE (window_start, window_end)"

func results(events []event, s shape, q question) []string {
	windows := map[span]map[string][]int64{}
	for _, e := range events {
		for _, window := range s.windows(e, events) {
			if windows[window] == nil {
				windows[window] = map[string][]int64{}
			}
			windows[window][e.key] = append(windows[window][e.key], e.value)
		}
	}
	var rows []string
	for window, values := range windows {
		for _, row := range q.answer(values) {
			rows = append(rows, fmt.Sprintf("%d,%d,%s", window.start, window.end, row))
		}
	}
	return sorted(rows...)
}

func lineNumbers(events ...event) (lines []string) {
	for _, e := range events {
		lines = append(lines, fmt.Sprint(e.line))
	}
	return sorted(lines...)
}
