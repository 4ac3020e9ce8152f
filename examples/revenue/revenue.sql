-- Revenue by customer, and by the campaign that brought each order: a mirrored database joined to a file of clicks.
--
--   createdb shop && psql shop -f examples/revenue/database.sql
--   DATABASE_URL=postgresql://localhost/shop serac run examples/revenue/revenue.sql
--
-- While it runs, refund an order or add a click, and both tables follow:
--
--   psql shop -c "UPDATE orders SET status = 'refunded' WHERE id = 12"
--   serac sql "FROM reports.revenue"
SET 'execution.checkpointing.interval' = '1 s';

CREATE MIRROR shop WITH ('connector' = 'postgres-cdc', 'url' = '${DATABASE_URL}', 'table-name' = 'orders|customers');

CREATE TABLE clicks (ts TIMESTAMP, customer_id BIGINT, campaign STRING, WATERMARK FOR ts AS ts - INTERVAL '10' SECOND)
WITH ('connector' = 'filesystem', 'path' = 'clicks.jsonl', 'source.monitor-interval' = '1 s', 'history.table' = 'reports.clicks');

-- Each paid order, with its customer's last click before it.
CREATE VIEW paid AS
SELECT o.id, o.customer_id, o.total, coalesce(c.campaign, 'none') AS campaign
FROM shop.orders o ASOF LEFT JOIN clicks c ON c.customer_id = o.customer_id AND c.ts <= o.placed
WHERE o.status = 'paid';

CREATE TABLE reports.revenue AS
SELECT c.id, c.name, count(p.id) AS orders, coalesce(sum(p.total), 0) AS revenue
FROM shop.customers c LEFT JOIN paid p ON p.customer_id = c.id
GROUP BY ALL;

CREATE TABLE reports.best_campaigns AS
SELECT campaign, sum(total) AS revenue FROM paid GROUP BY campaign ORDER BY revenue DESC LIMIT 2;
