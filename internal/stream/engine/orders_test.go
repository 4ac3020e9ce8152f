package engine_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/internal/stream/engine/enginetest"
)

// The six tables of a wholesaler share the stream c. Step 0 has their rows, and each later step changes a quarter of them.
const wholesaler = `
	CREATE TABLE lands AS SELECT range AS id, 'land ' || range AS name, range % 2 AS zone FROM range(4);
	CREATE TABLE versions AS SELECT t, id, step, (hash(t, id, step // 2) % if(t IN ('buyer', 'seller'), 4, 12))::INT AS a,
			(hash(t, id, step, 1) % 5)::INT AS b, (hash(t, id, step, 2) % 30)::INT AS n, (hash(t, id, step, 3) % 9000 / 100)::DECIMAL(8,2) AS price,
			DATE '2025-01-01' + (hash(t, id, step, 4) % 700)::INT AS day, ['air', 'rail', 'sea'][(hash(t, id, step, 5) % 3)::INT + 1] AS tag
		FROM (VALUES ('line', 150), ('order', 50), ('buyer', 16), ('seller', 5), ('item', 12), ('stock', 36)) sizes(t, size), range(size) ids(id), range(3) steps(step)
		WHERE step = 0 OR hash(t, id, step, 6) % 4 = 0;
	CREATE TABLE changes AS SELECT * EXCLUDE (step), step, 1 AS serac_weight FROM versions WHERE step < 2 OR id % 3 > 0 UNION ALL
		FROM (SELECT * EXCLUDE (step), lead(step) OVER (PARTITION BY t, id ORDER BY step) AS step, -1 FROM versions) WHERE step IS NOT NULL`

const wholesalerTables = `WITH
	orders AS (SELECT id, a AS buyer, day AS placed, tag AS urgency, price AS total, b AS state FROM c WHERE t = 'order'),
	lines AS (SELECT id // 3 AS order_id, a AS item, b AS seller, n AS qty, price, (id % 10 / 100)::DECIMAL(3,2) AS off, day AS shipped,
		day + (n % 7 - 3) AS due, tag AS mode FROM c WHERE t = 'line'),
	buyers AS (SELECT id, a AS land, price AS balance, tag AS segment FROM c WHERE t = 'buyer'),
	sellers AS (SELECT id, a AS land, price AS balance, tag AS note FROM c WHERE t = 'seller'),
	items AS (SELECT id, n AS size, tag AS brand FROM c WHERE t = 'item'),
	stock AS (SELECT id // 3 AS item, b AS seller, n AS units, price AS cost FROM c WHERE t = 'stock') `

// These have the shapes of TPC-H's 22 queries, in its order.
var wholesalerQueries = []string{
	`SELECT mode, qty > 15 AS bulk, sum(qty), sum(price * (1 - off)), avg(qty), avg(price)::FLOAT, count(*) FROM lines WHERE shipped < '2026-10-01' GROUP BY ALL`,
	`SELECT s.balance, l.name, i.id FROM items i, sellers s, stock k, lands l WHERE i.id = k.item AND s.id = k.seller AND s.land = l.id AND i.size > 5
		AND k.cost = (SELECT min(cost) FROM stock k, sellers s, lands l WHERE i.id = k.item AND s.id = k.seller AND s.land = l.id AND zone < 2)
		ORDER BY 1 DESC, 2, 3 LIMIT 5`,
	`SELECT order_id, placed, sum(price * (1 - off)) AS takings FROM buyers b, orders o, lines WHERE segment <> 'sea' AND b.id = buyer
		AND order_id = o.id AND placed < '2026-03-01' AND shipped > '2025-06-01' GROUP BY ALL ORDER BY takings DESC, order_id LIMIT 10`,
	`SELECT urgency, count(*) FROM orders o WHERE placed > '2025-04-01' AND EXISTS (SELECT * FROM lines WHERE order_id = o.id AND due < shipped) GROUP BY 1`,
	`SELECT name, sum(price * (1 - off)) FROM buyers b, orders o, lines, sellers s, lands l
		WHERE b.id = buyer AND order_id = o.id AND seller = s.id AND b.land = s.land AND s.land = l.id GROUP BY name`,
	`SELECT sum(price * off) FROM lines WHERE shipped >= '2026-01-01' AND off BETWEEN 0.03 AND 0.07 AND qty < 24`,
	`SELECT origin, goal, y, sum(volume) FROM (SELECT x.name AS origin, z.name AS goal, year(shipped) AS y, price * (1 - off) AS volume
		FROM sellers s, lines, orders o, buyers b, lands x, lands z WHERE s.id = seller AND o.id = order_id AND b.id = buyer AND s.land = x.id
		AND b.land = z.id AND (x.zone = 0 AND z.zone = 1 OR x.zone = 1 AND z.zone = 0)) GROUP BY ALL`,
	`SELECT y, sum(CASE WHEN land = 1 THEN volume ELSE 0 END) / sum(volume) FROM (SELECT year(placed) AS y, price + 1 AS volume, s.land
		FROM items i, sellers s, lines, orders o WHERE i.id = item AND s.id = seller AND order_id = o.id AND brand <> 'air') GROUP BY y`,
	`SELECT land, year(placed), sum(price * (1 - off) - cost * qty) FROM items i, sellers s, lines l, stock k, orders o
		WHERE s.id = l.seller AND k.seller = l.seller AND k.item = l.item AND i.id = l.item AND o.id = order_id AND brand LIKE '%a%' GROUP BY ALL`,
	`SELECT b.id, balance, name, sum(price) AS lost FROM buyers b, orders o, lines, lands l
		WHERE b.id = buyer AND order_id = o.id AND mode = 'rail' AND land = l.id GROUP BY ALL ORDER BY lost DESC, b.id LIMIT 5`,
	`SELECT item, sum(cost * units) AS worth FROM stock, sellers s WHERE seller = s.id AND land < 3 GROUP BY item
		HAVING sum(cost * units) > (SELECT sum(cost * units) * 0.05 FROM stock, sellers s WHERE seller = s.id AND land < 3)`,
	`SELECT mode, sum(CASE WHEN urgency = 'air' THEN 1 ELSE 0 END), count(*) FILTER (urgency <> 'air') FROM orders o, lines
		WHERE o.id = order_id AND mode IN ('air', 'sea') AND shipped < due GROUP BY mode`,
	`SELECT n, count(*) FROM (SELECT b.id, count(o.id) FROM buyers b LEFT JOIN orders o ON b.id = buyer AND urgency NOT LIKE 'r%' GROUP BY b.id)
		AS counts(id, n) GROUP BY n`,
	`SELECT 100.00 * sum(CASE WHEN brand = 'sea' THEN price ELSE 0 END) / sum(price) FROM lines, items i WHERE item = i.id AND shipped < '2026-01-01'`,
	`, takings AS (SELECT seller, sum(price * (1 - off)) AS total FROM lines GROUP BY seller)
		SELECT id, note, total FROM sellers, takings WHERE id = seller AND total >= (SELECT max(total) FROM takings WHERE seller IN (SELECT id FROM sellers))`,
	`SELECT brand, size // 10, count(DISTINCT seller) FROM stock, items i WHERE i.id = item AND size NOT IN (3, 9)
		AND seller NOT IN (SELECT id FROM sellers WHERE note = 'air') GROUP BY ALL`,
	`SELECT sum(price) / 7.0 FROM lines, items i WHERE i.id = item AND brand <> 'rail' AND qty < (SELECT 0.8 * avg(qty) FROM lines WHERE item = i.id)`,
	`SELECT b.id, o.id, total, sum(qty) FROM buyers b, orders o, lines WHERE o.id IN (SELECT order_id FROM lines GROUP BY order_id HAVING sum(qty) > 50)
		AND b.id = buyer AND o.id = order_id GROUP BY ALL ORDER BY total DESC, o.id LIMIT 8`,
	`SELECT sum(price * (1 - off)) FROM lines, items i WHERE i.id = item AND brand = 'air' AND qty BETWEEN 1 AND 11
		OR i.id = item AND brand = 'sea' AND size < 20 OR i.id = item AND mode = 'rail' AND qty > 20`,
	`SELECT s.id, name FROM sellers s, lands l WHERE land = l.id AND s.id IN (SELECT seller FROM stock k WHERE item IN (SELECT id FROM items WHERE size > 4)
		AND units > (SELECT 0.3 * sum(qty) FROM lines WHERE item = k.item AND seller = k.seller))`,
	`SELECT s.id, count(*) FROM sellers s, lines a, orders o WHERE s.id = a.seller AND o.id = a.order_id AND state < 4 AND a.shipped > a.due
		AND EXISTS (SELECT * FROM lines b WHERE b.order_id = a.order_id AND b.seller <> a.seller)
		AND NOT EXISTS (SELECT * FROM lines d WHERE d.order_id = a.order_id AND d.seller <> a.seller AND d.shipped > d.due) GROUP BY s.id`,
	`SELECT left(segment, 1), count(*), sum(balance) FROM buyers b WHERE balance > (SELECT avg(balance) / 2 FROM buyers WHERE balance > 0)
		AND NOT EXISTS (SELECT * FROM orders WHERE buyer = b.id) GROUP BY 1`,
}

// Each is kept step by step, with no join that lacks a key but for those of a single value.
func TestQueriesOverChangingOrdersEqualBatch(t *testing.T) {
	t.Parallel()
	r := enginetest.Filled(t)
	r.Exec(wholesaler)
	for i, query := range wholesalerQueries {
		t.Run(fmt.Sprint(i+1), func(t *testing.T) {
			r.T = t
			j, rows := r.Start(wholesalerTables+query), 0
			require.NotContains(t, fmt.Sprint(j.Queries[0].Warnings), "whole")
			require.NotContains(t, enginetest.Routes(j.Queries[0]), "linear; linear")
			for step := range 3 {
				j.Change(fmt.Sprint("step = ", step))
				j.Advance(0, false)
				r.Exec("CREATE OR REPLACE VIEW c AS " + r.Standing(fmt.Sprint("step <= ", step)))
				want, err := r.Batch("true", wholesalerTables+query)
				require.NoError(t, err)
				require.Equal(t, want, j.Final(), "after step %d", step)
				rows += len(want[0])
			}
			require.Positive(t, rows)
		})
	}
}
