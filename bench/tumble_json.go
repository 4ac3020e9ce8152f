package main

import "serac/internal/duck"

// Clicks counted and summed by 10-second window and page.
func init() {
	register(workload{
		name:  "tumble_json",
		input: jsonClicks,
		rows:  10_000_000,
		job: func(path string) string {
			return `CREATE TABLE clicks (
  ts TIMESTAMP, user_id BIGINT, page STRING, country STRING, amount DOUBLE,
  WATERMARK FOR ts AS ts - INTERVAL '2' SECOND
) WITH ('connector' = 'filesystem', 'path' = ` + duck.Literal(path) + `);

CREATE TABLE bench.sales AS
SELECT window_start, window_end, page, count(*) AS clicks, sum(amount) AS total
FROM TABLE(TUMBLE(TABLE clicks, DESCRIPTOR(ts), INTERVAL '10' SECOND))
GROUP BY window_start, window_end, page;
`
		},
		result: `SELECT epoch_ms(window_start) AS start_ms, page, clicks, total FROM bench.sales ORDER BY 1, 2`,
		// The times are UTC, so DuckDB is spared the work of a time zone.
		query: func(path string) string {
			return `SELECT epoch_ms(ts) // 10000 * 10000 AS start_ms, page, count(*) AS clicks, sum(amount) AS total
FROM read_json(` + duck.Literal(path) + `, format = 'newline_delimited',
  columns = {ts: 'TIMESTAMP', user_id: 'BIGINT', page: 'VARCHAR', country: 'VARCHAR', amount: 'DOUBLE'})
GROUP BY 1, 2 ORDER BY 1, 2`
		},
	})
}
