package main

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

// The stream and the queries of the released warehouses, and their right answers by a model
// that shares no code with the product. The warehouses hold part of this stream, so it never changes.

const (
	storedEvents, allEvents = 160, 240
	// Times are in seconds.
	firstTime, watermarkDelay, sessionGap = 1767225600, 5, 6
	// allWindows stands for a watermark where provisional rows are expected too.
	allWindows = math.MaxInt
)

type event struct {
	id, t, v int
	k        string
	broken   bool
}

var events = func() (all []event) {
	random := rand.New(rand.NewPCG(13, 1))
	for id := range allEvents {
		e := event{id, firstTime + id - random.IntN(4), 1 + random.IntN(9), string(rune('a' + random.IntN(3))), id%41 == 40}
		if id%13 == 12 {
			e.t -= 8 + random.IntN(25)
		}
		all = append(all, e)
	}
	return all
}()

func (e event) String() string {
	if e.broken {
		return fmt.Sprintf(`{"id":%d,"v":"broken"}`, e.id)
	}
	return fmt.Sprintf(`{"id":%d,"t":%d,"k":%q,"v":%d}`, e.id, e.t, e.k, e.v)
}

func eventLines(from, to int) (lines string) {
	for _, e := range events[from:to] {
		lines += e.String() + "\n"
	}
	return lines
}

type windowKey struct {
	start, end int
	k          string
}

var windowCalls = map[string]string{
	"tumble":   "TUMBLE(TABLE s, DESCRIPTOR(t), INTERVAL '25' SECOND)",
	"hop":      "HOP(TABLE s, DESCRIPTOR(t), INTERVAL '10' SECOND, INTERVAL '30' SECOND)",
	"cumulate": "CUMULATE(TABLE s, DESCRIPTOR(t), INTERVAL '10' SECOND, INTERVAL '1' MINUTE)",
	"session":  "SESSION(TABLE s PARTITION BY k, DESCRIPTOR(t), INTERVAL '6' SECOND)",
}

// windowsOf keeps each window's rows in the order of their ids.
func windowsOf(kind string, rows []event) map[windowKey][]event {
	windows := map[windowKey][]event{}
	for _, e := range rows {
		add := func(start, end int) {
			key := windowKey{start, end, e.k}
			windows[key] = append(windows[key], e)
		}
		switch pane := e.t / 10 * 10; kind {
		case "tumble":
			add(e.t/25*25, e.t/25*25+25)
		case "hop":
			for start := pane - 20; start <= pane; start += 10 {
				add(start, start+30)
			}
		case "cumulate":
			for end := pane + 10; end <= e.t/60*60+60; end += 10 {
				add(e.t/60*60, end)
			}
		case "session":
			first, last := e.t, e.t
			for before := -1; before != last-first; {
				before = last - first
				for _, other := range rows {
					if other.k == e.k && other.t >= first-sessionGap && other.t <= last+sessionGap {
						first, last = min(first, other.t), max(last, other.t)
					}
				}
			}
			add(first, last+sessionGap)
		}
	}
	return windows
}

// A shape is a query over any window function, and the row that it gives for one window and key, if any.
type shape struct {
	sql, route string
	answer     func(rows []event) []any
}

func values(rows []event) (vs []int) {
	for _, e := range rows {
		vs = append(vs, e.v)
	}
	return vs
}

func total(vs []int) (sum int) {
	for _, v := range vs {
		sum += v
	}
	return sum
}

func above(least int, answer func([]event) []any) func([]event) []any {
	return func(rows []event) []any {
		rows = slices.DeleteFunc(slices.Clone(rows), func(e event) bool { return e.v <= least })
		if len(rows) == 0 {
			return nil
		}
		return answer(rows)
	}
}

func sums(rows []event) []any {
	return []any{len(rows), total(values(rows)), slices.Min(values(rows)), slices.Max(values(rows))}
}

func listed(rows []event) []any {
	sorted := slices.Sorted(slices.Values(values(rows)))
	return []any{strings.ReplaceAll(strings.Trim(fmt.Sprint(values(rows)), "[]"), " ", ""), sorted[(len(sorted)-1)/2]}
}

const (
	selectKey  = "SELECT window_start, window_end, k, "
	selectSums = selectKey + "count(*) AS n, sum(v)::BIGINT AS total, min(v) AS low, max(v) AS high FROM {window} "
	selectList = selectKey + "string_agg(v, '' ORDER BY id) AS digits, quantile_disc(v, 0.5) AS middle FROM {window} "
	byKey      = "GROUP BY window_start, window_end, k"
)

var shapes = map[string]shape{
	"sums":     {selectSums + byKey, "aggregating", sums},
	"somesums": {selectSums + "WHERE v > 4 " + byKey, "aggregating", above(4, sums)},
	"list":     {selectList + byKey, "general", listed},
	"somelist": {selectList + "WHERE v > 4 " + byKey, "general", above(4, listed)},
	"distinct": {selectKey + "count(DISTINCT v) AS kinds, sum(DISTINCT v)::BIGINT AS total, count(*) AS n FROM {window} " + byKey,
		"aggregating", func(rows []event) []any {
			kinds := slices.Compact(slices.Sorted(slices.Values(values(rows))))
			return []any{len(kinds), total(kinds), len(rows)}
		}},
	"top": {selectKey + "id, v FROM {window} QUALIFY row_number() OVER (PARTITION BY window_start, window_end, k ORDER BY v DESC, id) = 1",
		"general", func(rows []event) []any {
			top := slices.MaxFunc(rows, func(a, b event) int { return cmp.Or(a.v-b.v, b.id-a.id) })
			return []any{top.id, top.v}
		}},
	// The source u reads the same records as s.
	"join": {`SELECT a.window_start, a.window_end, a.k, count(*) AS pairs, sum(b.v - a.v)::BIGINT AS rise FROM {window} a JOIN {other} b
		ON a.window_start = b.window_start AND a.window_end = b.window_end AND a.k = b.k AND a.v < b.v GROUP BY ALL`, "general",
		func(rows []event) []any {
			var rises []int
			for _, a := range rows {
				for _, b := range rows {
					if a.v < b.v {
						rises = append(rises, b.v-a.v)
					}
				}
			}
			if rises == nil {
				return nil
			}
			return []any{len(rises), total(rises)}
		}},
}

// everyTable names each shape over each window function, as KIND_SHAPE.
func everyTable() (tables []string) {
	for _, kind := range slices.Sorted(maps.Keys(windowCalls)) {
		for _, name := range slices.Sorted(maps.Keys(shapes)) {
			if name != "join" || kind == "tumble" || kind == "hop" {
				tables = append(tables, kind+"_"+name)
			}
		}
	}
	return tables
}

// A reading is how far a job has come.
type reading struct {
	read, folded int  // the late rows among the first folded events count
	partitions   int  // over which the events are dealt in turn
	provisional  bool // the tables show the open windows too
}

// judge returns the rows that count, the ids in each of the source's own tables, and the watermark.
func (r reading) judge() (counted []event, ids map[string][]string, watermark int) {
	highest, ids := make([]int, max(r.partitions, 1)), map[string][]string{}
	for _, e := range events[:r.read] {
		id, p := strconv.Itoa(e.id), e.id%len(highest)
		if e.broken {
			ids["rejected"] = append(ids["rejected"], id)
			continue
		}
		late := e.t < highest[p]-watermarkDelay
		if late {
			ids["late"] = append(ids["late"], id)
		}
		if !late || e.id < r.folded {
			counted = append(counted, e)
		}
		highest[p], ids["history"] = max(highest[p], e.t), append(ids["history"], id)
	}
	if r.provisional {
		return counted, ids, allWindows
	}
	return counted, ids, slices.Min(highest) - watermarkDelay
}

// want lists the right rows of the tables, each after its table's name.
func (r reading) want(tables []string) (lines []string) {
	counted, ids, watermark := r.judge()
	for table, some := range ids {
		for _, id := range some {
			lines = append(lines, table+" "+id)
		}
	}
	for _, table := range tables {
		kind, name, _ := strings.Cut(table, "_")
		for w, rows := range windowsOf(kind, counted) {
			closed := w.end < watermark || w.end == watermark && kind != "session"
			if answer := shapes[name].answer(rows); closed && answer != nil {
				lines = append(lines, strings.TrimSpace(fmt.Sprintln(append([]any{table, w.start, w.end, w.k}, answer...)...)))
			}
		}
	}
	slices.Sort(lines)
	return lines
}

// everyRow is the statement that lists the same of a warehouse.
func everyRow(tables []string) string {
	sql := `SELECT 'history ' || id AS line FROM db.history UNION ALL SELECT 'late ' || id FROM job_job.s_late
		UNION ALL SELECT 'rejected ' || (decode(_raw) ->> 'id') FROM job_job.s_rejected`
	for _, table := range tables {
		sql += fmt.Sprintf(` UNION ALL SELECT concat_ws(' ', '%s', epoch(window_start)::BIGINT, epoch(window_end)::BIGINT,
			*COLUMNS(* EXCLUDE (window_start, window_end))) FROM db.%[1]s`, table)
	}
	return sql
}
