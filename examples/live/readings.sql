-- A live job that needs no broker. Start it, and from another terminal send it readings:
--
--   serac run examples/live/readings.sql
--   curl --data-binary @examples/live/readings.jsonl -H 'Idempotency-Key: first' http://127.0.0.1:8080/
--   serac sql 'SELECT * FROM home.temperatures ORDER BY ALL'
--
-- curl returns once its rows are in the tables. Sent again with the same key, they count once.

SET 'execution.checkpointing.interval' = '1 s';

CREATE TABLE readings (
  ts TIMESTAMP, room STRING NOT NULL, celsius DOUBLE,
  WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
) WITH ('connector' = 'http', 'listen' = '127.0.0.1:8080', 'history.table' = 'home.readings');

CREATE TABLE home.temperatures AS
SELECT window_start, window_end, room, count(*) AS readings, avg(celsius) AS average
FROM TABLE(TUMBLE(TABLE readings, DESCRIPTOR(ts), INTERVAL '1' MINUTE))
GROUP BY window_start, window_end, room;
