package cluster

import (
	"fmt"
	"math/rand/v2"
	"time"
)

// offers come about one to a second over the same times as events, as much out of order. No page has two at one time.
func offers(count int) []string {
	random, start := rand.New(rand.NewPCG(8, 8)), time.Date(2026, 1, 5, 14, 59, 5, 0, time.UTC)
	times := make([]time.Time, count)
	for i := range times {
		times[i] = start.Add(time.Duration(i) * time.Second)
		if back := []int{0, 0, 0, 1, 1, 2, 9}[random.IntN(7)]; back <= i {
			times[i], times[i-back] = times[i-back], times[i]
		}
	}
	messages := make([]string, count)
	for i, ts := range times {
		user := fmt.Sprint(random.IntN(12))
		if random.IntN(9) == 0 {
			user = "null"
		}
		messages[i] = fmt.Sprintf(`{"offer":%d,"ts":%q,"user_id":%s,"page":"/p%d","price":%d}`,
			i, ts.Format(time.RFC3339), user, 1+random.IntN(3), random.IntN(20))
	}
	return messages
}

// offersAndViews declares a second source, and the clicks with some NULL keys.
func offersAndViews(options string) string {
	return `CREATE TABLE offers (offer BIGINT, ts TIMESTAMP, user_id BIGINT, page STRING, price INT,
  WATERMARK FOR ts AS ts - INTERVAL '3' SECOND)
WITH ('history.table' = 'db.offers', ` + options + `);
CREATE VIEW visits AS SELECT id, ts, nullif(user_id, 0) AS user_id, page, amount FROM clicks;
`
}

func tumbling(source, items string) string {
	return "(SELECT window_start, window_end, " + items + " FROM TUMBLE(TABLE " + source + ", DESCRIPTOR(ts), INTERVAL '5' SECOND))"
}

var (
	visitRows, offerRows = tumbling("visits", "id, user_id") + " v", tumbling("offers", "offer, user_id, price") + " o"
	visitSums            = "(SELECT window_end, user_id, count(*) AS n FROM " + visitRows + " GROUP BY ALL) v"
)

var windowJoins = map[string]string{
	"db.w_inner": "SELECT v.window_end, id, offer FROM " + visitRows + " JOIN " + offerRows +
		" ON v.window_end = o.window_end AND v.user_id = o.user_id",
	"db.w_left": "SELECT window_end, user_id, n, o.window_start AS matched, offer FROM " + visitSums +
		" LEFT JOIN " + offerRows + " USING (window_end, user_id)",
	"db.w_right": "SELECT o.window_end, count(id) AS n FROM " + visitRows + " RIGHT JOIN " + offerRows +
		" ON v.window_start = o.window_start AND v.user_id < o.price GROUP BY ALL",
	"db.w_full": "SELECT * FROM " + visitRows + " FULL JOIN " + offerRows + " USING (window_start, window_end, user_id)",
	"db.w_anti": "SELECT * FROM " + offerRows + " ANTI JOIN " + visitSums + " USING (window_end, user_id)",
	"db.w_semi": "SELECT * FROM " + visitSums + " WHERE EXISTS (FROM " + offerRows +
		" WHERE o.window_end = v.window_end AND (o.user_id = v.user_id OR price = n))",
}

// updating has a query for each step that changes its rows, or keeps them for ever.
var updating = map[string]string{
	"db.u_groups": `SELECT user_id, count(*) AS n, sum(amount) AS total, round(avg(amount), 6) AS mean, max(ts) AS last,
		count(DISTINCT page) AS pages FROM visits GROUP BY user_id HAVING count(*) % 3 <> 0`,
	"db.u_nested": `SELECT n % 4 AS kind, count(*) AS users, min(n) AS least, sum(total) AS total
		FROM (SELECT user_id, page, count(*) AS n, sum(amount) AS total FROM visits GROUP BY ALL) GROUP BY ALL`,
	"db.u_all":      `SELECT count(*) AS n, max(amount) AS most, count(*) FILTER (user_id IS NULL) AS unknown FROM visits WHERE page <> '/p1'`,
	"db.u_none":     `SELECT count(*) AS n, sum(price) AS total FROM offers WHERE price > 100`,
	"db.u_distinct": `SELECT DISTINCT user_id, page FROM visits`,
	"db.u_inner":    `SELECT id, offer FROM visits v, offers o WHERE v.user_id = o.user_id AND v.page = o.page AND amount < price`,
	"db.u_left":     `SELECT page, v.user_id, price FROM visits v LEFT JOIN (FROM offers WHERE price > 15) o USING (user_id, page)`,
	"db.u_full": `SELECT user_id, n, best FROM (SELECT user_id, count(*) AS n FROM visits GROUP BY ALL)
		FULL JOIN (SELECT user_id, max(price) AS best FROM offers GROUP BY ALL) USING (user_id)`,
	"db.u_semi": `SELECT id FROM visits v WHERE EXISTS (FROM offers o WHERE o.user_id = v.user_id AND (price > amount OR o.page = v.page))
		AND page IN (SELECT page FROM offers GROUP BY page HAVING count(*) > 5)`,
	"db.u_anti":   `SELECT o.* FROM offers o ANTI JOIN visits v ON o.user_id = v.user_id AND o.page = v.page`,
	"db.u_not_in": `SELECT offer FROM offers WHERE user_id NOT IN (SELECT user_id FROM clicks WHERE page = offers.page)`,
	"db.u_top": `SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY page ORDER BY total DESC, user_id) AS place
		FROM (SELECT page, user_id, sum(amount) AS total FROM visits GROUP BY ALL)) WHERE place <= 3`,
	"db.u_latest": `SELECT user_id, id, ts FROM visits
		QUALIFY row_number() OVER (PARTITION BY user_id, page ORDER BY date_trunc('second', ts) DESC) = 1`,
	"db.u_second": `SELECT page, count(*) AS n, min(price) AS least
		FROM (SELECT *, row_number() OVER (PARTITION BY user_id ORDER BY price DESC, offer) AS place FROM offers)
		WHERE place = 2 AND offer > 3 GROUP BY page`,
	"db.u_limit": `SELECT user_id, count(*) AS n FROM visits GROUP BY ALL ORDER BY sum(amount) DESC, 1 LIMIT 3 OFFSET 1`,
	"db.u_sets": `(SELECT user_id, page FROM visits EXCEPT ALL SELECT user_id, page FROM offers)
		UNION ALL (SELECT user_id, 'both' FROM visits INTERSECT SELECT user_id, 'both' FROM offers)
		UNION ALL (SELECT price, 'only' FROM offers EXCEPT SELECT user_id, 'only' FROM visits)
		UNION ALL (SELECT price, 'any' FROM offers UNION SELECT user_id, 'any' FROM visits)
		UNION ALL (SELECT price, 'each' FROM offers INTERSECT ALL SELECT user_id, 'each' FROM visits)`,
	"db.u_windows": "SELECT user_id, max(n) AS busiest, min(window_end) AS first FROM " + visitSums + " GROUP BY user_id",
}

const (
	near   = " ON v.user_id = o.user_id AND o.ts BETWEEN v.ts - INTERVAL 4 SECOND AND v.ts + INTERVAL 1 SECOND"
	inTurn = "PARTITION BY user_id ORDER BY ts, id"
)

// timed has a query for each step that waits for the watermark, and is no window.
var timed = map[string]string{
	"db.t_inner": "SELECT id, offer, v.ts FROM visits v JOIN offers o" + near,
	"db.t_left":  "SELECT id, offer, v.ts FROM visits v LEFT JOIN offers o" + near + " AND price > 5",
	"db.t_right": "SELECT id, offer, o.ts FROM visits v RIGHT JOIN offers o ON v.page = o.page " +
		"AND v.ts > o.ts AND v.ts < o.ts + INTERVAL 1 SECOND",
	"db.t_full":  "SELECT id, offer FROM visits v FULL JOIN offers o" + near,
	"db.t_anti":  "SELECT id, ts FROM visits v ANTI JOIN offers o" + near,
	"db.t_semi":  "SELECT id, ts FROM visits v SEMI JOIN offers o" + near,
	"db.t_asof":  "SELECT id, v.ts, offer, price FROM visits v ASOF LEFT JOIN offers o ON v.page = o.page AND v.ts >= o.ts",
	"db.t_as_of": "SELECT id, offer, price FROM visits v JOIN offers FOR SYSTEM_TIME AS OF v.ts AS o ON v.user_id = o.user_id",
	"db.t_rows": `SELECT id, ts, sum(amount) OVER (` + inTurn + ` ROWS 2 PRECEDING) AS recent,
		count(*) FILTER (amount > 50) OVER (` + inTurn + ` ROWS UNBOUNDED PRECEDING) AS large FROM visits WHERE page <> '/p2'`,
	"db.t_range": `SELECT id, ts, max(amount) OVER (PARTITION BY page ORDER BY ts RANGE INTERVAL 3 SECOND PRECEDING) AS most,
		count(*) OVER (ORDER BY ts) AS so_far FROM visits`,
	"db.t_lag": `SELECT id, ts, lag(user_id) OVER w AS before, lag(amount, 2, 0) OVER w AS earlier
		FROM visits WINDOW w AS (PARTITION BY page ORDER BY ts, id DESC)`,
	"db.t_first": `SELECT user_id, page, id, ts FROM visits QUALIFY row_number() OVER (PARTITION BY user_id, page ORDER BY ts, id) = 1`,
	"db.t_rises": `FROM visits MATCH_RECOGNIZE (PARTITION BY user_id ORDER BY ts, id
		MEASURES A.id AS id, A.ts AS ts, count(B.*) AS rises, round(avg(B.amount), 6) AS mean,
		LAST(B.amount * 2, 1) AS twice, C.amount - A.amount AS gain
		AFTER MATCH SKIP PAST LAST ROW PATTERN (A B+ C) WITHIN INTERVAL '9' SECOND
		DEFINE B AS B.amount > coalesce(LAST(B.amount, 1), A.amount) AND sum(B.amount) < 200)`,
	"db.t_pairs": `FROM visits MATCH_RECOGNIZE (PARTITION BY page ORDER BY ts MEASURES FIRST(id) AS id, MATCH_ROWTIME() AS ts, count(*) AS n
		PATTERN (A B*? C{2}) WITHIN INTERVAL '5' SECOND DEFINE A AS user_id IS NULL, C AS amount > 30)`,
	"db.t_window": `SELECT window_end, count(*) AS n, count(offer) AS offered
		FROM TUMBLE((SELECT v.ts, offer FROM visits v LEFT JOIN offers o` + near + `), DESCRIPTOR(ts), INTERVAL '10' SECOND) GROUP BY ALL`,
	"db.t_both": `SELECT id, ts, count(*) OVER (PARTITION BY page ORDER BY ts RANGE INTERVAL 2 SECOND PRECEDING) AS n
		FROM (SELECT id, ts, page FROM visits UNION ALL SELECT -offer, ts, page FROM offers)`,
	"db.t_chain": `SELECT id, offer, count(*) OVER (PARTITION BY v.page ORDER BY o.ts, id, offer ROWS 3 PRECEDING) AS n
		FROM visits v JOIN offers o` + near,
	"db.t_spans": `SELECT window_end, max(other) AS other FROM HOP((SELECT o.ts, v.ts AS other FROM visits v, offers o
		WHERE v.page = o.page AND v.ts = o.ts), DESCRIPTOR(ts), INTERVAL '5' SECOND, INTERVAL '10' SECOND) GROUP BY ALL`,
	"db.t_best": "SELECT offer, n, o.ts FROM offers o JOIN " + visitSums +
		" ON v.user_id = o.user_id AND o.ts >= window_end - INTERVAL 5 SECOND AND o.ts < window_end",
}
