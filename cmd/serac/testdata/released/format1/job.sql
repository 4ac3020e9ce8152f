CREATE TABLE s (t TIMESTAMP, k STRING, n INT, x DOUBLE, d DECIMAL(12, 2), WATERMARK FOR t AS t - INTERVAL '5' SECOND)
WITH ('connector' = 'filesystem', 'path' = 'in', 'timestamp.format' = 'epoch_s', 'history.table' = 'db.history');

-- Each layout of partial state that a checkpoint can hold.
CREATE TABLE db.states PARTITIONED BY (days(window_start)) AS
SELECT window_start, window_end, k, count(*) AS c, count(n) AS cn, count_if(n > 3) AS ci, sum(n)::BIGINT AS sn, sum(x) AS sx, sum(d) AS sd, fsum(x) AS fx,
  avg(n) AS an, avg(x) AS ax, avg(d) AS ad, favg(x) AS fa, product(x) AS p, approx_count_distinct(n) AS hll,
  min(n) AS mn, max(x) AS mx, min(d) AS md, max(t) AS mt, max(k || n) AS ms, arg_min(n, t) AS an1, arg_max(k || n, t) AS as1,
  bool_and(n > 0) AS ba, bool_or(n > 7) AS bo, bit_and(n) AS b1, bit_or(n) AS b2, bit_xor(n) AS b3,
  round(stddev(x), 9) AS sdev, round(covar_pop(x, n), 9) AS cov, round(corr(x, n), 9) AS cor, regr_count(x, n) AS r1, round(regr_avgx(x, n), 9) AS r2,
  round(regr_intercept(x, n), 9) AS r3, round(regr_r2(x, n), 9) AS r4, round(regr_slope(x, n), 9) AS r5, round(regr_sxx(x, n), 9) AS r6, round(regr_sxy(x, n), 9) AS r7
FROM TUMBLE(TABLE s, DESCRIPTOR(t), INTERVAL '1' MINUTE) GROUP BY ALL;

CREATE TABLE db.hops AS SELECT window_start, window_end, count(DISTINCT n) AS kinds
FROM HOP(TABLE s, DESCRIPTOR(t), INTERVAL '20' SECOND, INTERVAL '1' MINUTE) GROUP BY ALL;

CREATE TABLE db.medians AS SELECT window_start, window_end, median(x) AS middle
FROM CUMULATE(TABLE s, DESCRIPTOR(t), INTERVAL '20' SECOND, INTERVAL '1' MINUTE) GROUP BY ALL;

CREATE TABLE db.sessions AS SELECT window_start, window_end, k, count(*) AS c
FROM SESSION(TABLE s PARTITION BY k, DESCRIPTOR(t), INTERVAL '8' SECOND) GROUP BY ALL;
