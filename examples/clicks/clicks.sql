CREATE TABLE clicks (
  ts TIMESTAMP, user_id BIGINT, page STRING, amount DOUBLE,
  WATERMARK FOR ts AS ts - INTERVAL '10' SECOND
) WITH ('connector' = 'filesystem', 'path' = 'clicks.jsonl', 'history.table' = 'shop.clicks');

CREATE TABLE shop.sales PARTITIONED BY (days(window_start)) AS
SELECT window_start, window_end, page, count(*) AS clicks, sum(amount) AS total
FROM TABLE(TUMBLE(TABLE clicks, DESCRIPTOR(ts), INTERVAL '10' SECOND))
GROUP BY window_start, window_end, page;
