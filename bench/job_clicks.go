package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"serac/internal/sql/duck"
)

const (
	clickRows    = 10_000_000
	clickColumns = "user_id BIGINT, page STRING, country STRING, amount DOUBLE"
	// The times are UTC, so DuckDB is spared the work of a time zone.
	clickTypes = "{ts: 'TIMESTAMP', user_id: 'BIGINT', page: 'VARCHAR', country: 'VARCHAR', amount: 'DOUBLE'}"

	tenSeconds = "TABLE(TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '10' SECOND))"
	salesFrom  = "SELECT window_start, window_end, page, count(*) AS clicks, sum(amount) AS total FROM %s " +
		"GROUP BY window_start, window_end, page"
	salesBatch   = "SELECT epoch_ms(ts) // 10000 * 10000 AS start_ms, page, count(*) AS clicks, sum(amount) AS total FROM events GROUP BY 1, 2"
	salesOnSpark = "SELECT w.start AS window_start, w.end AS window_end, page, count(*) AS clicks, sum(amount) AS total " +
		"FROM (SELECT window(ts, '10 seconds') AS w, page, amount FROM events) GROUP BY w, page"
	salesRows = "SELECT epoch_ms(window_start) AS start_ms, page, clicks, total FROM result"
)

func readJSON(types string) func(string) string {
	return func(path string) string {
		return "read_json(" + duck.Literal(path) + ", format = 'newline_delimited', columns = " + types + ")"
	}
}

var (
	clicksInJSON = events{jsonClicks, clickRows, clickColumns, readJSON(clickTypes)}
	clicksInCSV  = events{csvClicks, clickRows, clickColumns, func(path string) string {
		return "read_csv(" + duck.Literal(path) + ", auto_detect = false, header = true, columns = " + clickTypes + ")"
	}}
	clicksInParquet = events{parquetClicks, clickRows, clickColumns, func(path string) string {
		return "read_parquet(" + duck.Literal(path) + ")"
	}}
)

func tumbling(name string, input events) streamWorkload {
	return streamWorkload{name: name, input: input, query: fmt.Sprintf(salesFrom, tenSeconds), result: salesRows, batch: salesBatch}
}

// sessionsOf is a batch query for the sessions of a key, with a gap in milliseconds.
func sessionsOf(key, from string, gap int) string {
	return fmt.Sprintf(`SELECT min(ms) AS start_ms, k AS %[1]s, count(*) AS events FROM (
  SELECT *, sum(opens) OVER (PARTITION BY k ORDER BY ms) AS session FROM (
    SELECT *, coalesce(ms - lag(ms) OVER (PARTITION BY k ORDER BY ms) > %[3]d, true)::INT AS opens
  FROM (SELECT epoch_ms(ts) AS ms, %[1]s AS k FROM %[2]s)))
GROUP BY k, session`, key, from, gap)
}

func init() {
	json := tumbling("tumble_json", clicksInJSON)
	json.onFlink, json.first, json.grows, json.spark = true, true, true, salesOnSpark
	registerStream(json)
	register(workload{"dialects", json.inDialects})
	registerStream(tumbling("tumble_csv", clicksInCSV))
	registerStream(tumbling("tumble_parquet", clicksInParquet))
	registerStream(tumbling("tumble_wide", wideClicks))
	registerStream(streamWorkload{
		name: "hop", input: clicksInJSON, result: salesRows, beside: &json,
		query: fmt.Sprintf(salesFrom, "TABLE(HOP(TABLE events, DESCRIPTOR(ts), INTERVAL '10' SECOND, INTERVAL '60' SECOND))"),
		batch: "SELECT start_ms - back AS start_ms, page, sum(clicks) AS clicks, sum(total) AS total FROM (" + salesBatch +
			"), range(0, 60000, 10000) AS panes(back) GROUP BY 1, 2",
	})
	registerStream(streamWorkload{
		name: "sessions", input: clicksInJSON, onFlink: true, grows: true,
		spark: "SELECT session_window.start AS window_start, session_window.end AS window_end, user_id, count(*) AS events " +
			"FROM events GROUP BY session_window(ts, '10 seconds'), user_id",
		query: `SELECT window_start, window_end, user_id, count(*) AS events
FROM TABLE(SESSION(TABLE events PARTITION BY user_id, DESCRIPTOR(ts), INTERVAL '10' SECOND)) GROUP BY window_start, window_end, user_id`,
		result: "SELECT epoch_ms(window_start) AS start_ms, user_id, events FROM result",
		batch:  sessionsOf("user_id", "events", 10_000),
	})
	registerStream(streamWorkload{
		name: "distinct", input: clicksInJSON, onFlink: true, grows: true,
		spark: strings.Replace(salesOnSpark, "count(*) AS clicks, sum(amount) AS total FROM (SELECT", "count(DISTINCT user_id) AS users FROM (SELECT user_id,", 1),
		query: "SELECT window_start, window_end, page, count(DISTINCT user_id) AS users FROM " + tenSeconds +
			" GROUP BY window_start, window_end, page",
		result: "SELECT epoch_ms(window_start) AS start_ms, page, users FROM result",
		batch:  "SELECT epoch_ms(ts) // 10000 * 10000 AS start_ms, page, count(DISTINCT user_id) AS users FROM events GROUP BY 1, 2",
	})
}

// tumbleOnPathway compares its answer with the job's table.
func (b *bench) tumbleOnPathway(input string) (usage, error) {
	result := filepath.Join(b.out, "pathway.csv")
	u, err := pathway("pathway_tumble.py", input, result)
	if err == nil {
		_, err = b.generate("pathway.parquet", "SELECT start_ms, page, sum(clicks * diff)::BIGINT AS clicks, sum(total * diff) AS total FROM "+
			duck.Literal(result)+" GROUP BY ALL")
	}
	return u, errors.Join(err, b.sameResult(salesRows, "bench.result", filepath.Join(b.out, "pathway.parquet")))
}
