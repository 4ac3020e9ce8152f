-- Four answers from one pass over a topic. To try it with a broker on this machine:
--
--   kafka-topics.sh --bootstrap-server localhost:9092 --create --topic orders
--   kafka-console-producer.sh --bootstrap-server localhost:9092 --topic orders < examples/kafka/orders.jsonl
--   serac run examples/kafka/orders.sql
--   serac sql 'SELECT * FROM shop.fraud_alerts'      (in another terminal)

CREATE TABLE orders (
  ts TIMESTAMP, user_id BIGINT, card STRING, amount DECIMAL(10, 2),
  WATERMARK FOR ts AS ts - INTERVAL '10' SECOND
) WITH (
  'connector' = 'kafka',
  'topic' = 'orders',
  'properties.bootstrap.servers' = 'localhost:9092',
  'properties.group.id' = 'serac-orders',
  'scan.startup.mode' = 'earliest-offset',
  'history.table' = 'shop.orders'
);

CREATE TABLE shop.sales_by_minute PARTITIONED BY (days(window_start)) AS
SELECT window_start, window_end, count(*) AS orders, sum(amount) AS total
FROM TABLE(TUMBLE(TABLE orders, DESCRIPTOR(ts), INTERVAL '1' MINUTE))
GROUP BY window_start, window_end;

-- Each minute, the average order of the last five.
CREATE TABLE shop.moving_average AS
SELECT window_start, window_end, round(avg(amount), 2) AS average
FROM TABLE(HOP(TABLE orders, DESCRIPTOR(ts), INTERVAL '1' MINUTE, INTERVAL '5' MINUTE))
GROUP BY window_start, window_end;

-- A session ends after two minutes without an order.
CREATE TABLE shop.sessions AS
SELECT user_id, window_start, window_end, count(*) AS orders, sum(amount) AS total
FROM TABLE(SESSION(TABLE orders PARTITION BY user_id, DESCRIPTOR(ts), INTERVAL '2' MINUTE))
GROUP BY user_id, window_start, window_end;

-- One card, three users, one minute.
CREATE TABLE shop.fraud_alerts AS
SELECT card, window_start, window_end, count(DISTINCT user_id) AS users, sum(amount) AS total
FROM TABLE(TUMBLE(TABLE orders, DESCRIPTOR(ts), INTERVAL '1' MINUTE))
GROUP BY card, window_start, window_end
HAVING count(DISTINCT user_id) >= 3;
