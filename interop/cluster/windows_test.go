package cluster

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// onBoth runs a job that ends by itself on each engine, in warehouses of their own.
func onBoth(t *testing.T, job string, flags ...string) (local, remote *user) {
	t.Helper()
	local, remote = newUser(t, job), newUser(t, job)
	local.run("run", "job.sql")
	require.Contains(t, remote.run(onFlink(t, flags...)...), "has finished on Flink")
	return local, remote
}

func TestWindowsEqualTheLocalRun(t *testing.T) {
	p, all := newTopic(t, 1), events(900)
	p.send(all[:600]...)
	queries := maps.Clone(windows)
	queries["db.everyone"] = `SELECT window_start, window_end, count(*) AS clicks FROM SESSION(TABLE clicks, DESCRIPTOR(ts), INTERVAL '750' MILLISECOND) GROUP BY ALL`
	for name, window := range map[string]string{"db.odd_hops": "HOP(TABLE clicks, DESCRIPTOR(ts), INTERVAL '5' SECOND, INTERVAL '15' SECOND)", "db.odd_sessions": "SESSION(TABLE clicks PARTITION BY page, DESCRIPTOR(ts), INTERVAL '1' SECOND)"} {
		queries[name] = `SELECT window_start, window_end, page, sum(epoch_ms(ts) - epoch_ms(window_start)) AS waited FROM ` + window + ` GROUP BY ALL HAVING second(window_end) % 2 = 1`
	}
	queries["db.visits"] = `SELECT window_start, window_end, user_id, id FROM SESSION(TABLE clicks PARTITION BY user_id, DESCRIPTOR(ts), INTERVAL '3' SECOND)`
	queries["db.pages"] = `WITH w AS (SELECT DISTINCT window_end, page FROM HOP(TABLE clicks, DESCRIPTOR(ts), INTERVAL '1' SECOND, INTERVAL '2' SECOND))
		SELECT window_end, count(*) AS pages FROM w GROUP BY window_end`
	sql, tables := createAll(queries)
	local, remote := onBoth(t, clicks(p.options()+history+toTheEnd)+sql)
	tables = append(tables, "db.clicks", lateRows, rejectedRows)
	sameTables(local, remote, tables...)
	require.Equal(t, 600, remote.status().Read)

	// As locally, the windows that were open at the end are written again when more comes.
	p.send(all[600:]...)
	local.run("run", "job.sql")
	remote.run("run", "job.sql", "--engine", "flink")
	sameTables(local, remote, tables...)

	require.Equal(t, local.status().Unfolded, remote.status().Unfolded)
	local.run("fold", "job.sql")
	remote.run("fold", "job.sql")
	sameTables(local, remote, tables...)
}

func TestAJobInFlinksDialectIsHandedOver(t *testing.T) {
	p, all := newTopic(t, 1), events(500)
	job := clicks(p.options()+history+toTheEnd) + `SET 'table.sql-dialect' = 'flink';
CREATE TABLE db.grouped AS SELECT TUMBLE_START(ts, INTERVAL '10' SECOND) AS began, page, AVG(user_id) AS mean, COUNT(*) / 2 AS half
  FROM clicks GROUP BY TUMBLE(ts, INTERVAL '10' SECOND), page;
CREATE TABLE db.spelled AS SELECT id, id / 7 AS seventh, DATE_FORMAT(ts, 'yyyy-MM-dd HH:mm') AS shown, SPLIT_INDEX(page, '/', 1) AS part,
  REGEXP_EXTRACT(page, 'p(1)', 1) AS found, GREATEST(user_id, 3) AS most FROM clicks;`
	stays, moves := newUser(t, job), newUser(t, job)
	p.send(all[:222]...)
	stays.run("run", "job.sql")
	moves.run("run", "job.sql")
	p.send(all[222:]...)
	stays.run("run", "job.sql")
	moves.run(onFlink(t)...)
	sameTables(stays, moves, "db.grouped", "db.spelled")
}

func TestViewsUnionsAndAQueryAddedLater(t *testing.T) {
	p, all := newTopic(t, 1), events(500)
	job := clicks(p.options()+history+toTheEnd) + `CREATE VIEW paid (at_time, who, cents) AS SELECT ts, user_id + 1, (amount * 100)::BIGINT FROM clicks WHERE amount > 1;
CREATE TABLE db.best AS SELECT window_start, who, sum(cents) AS cents FROM HOP(TABLE paid, DESCRIPTOR(at_time), INTERVAL '5' SECOND, INTERVAL '10' SECOND)
  GROUP BY window_start, who QUALIFY row_number() OVER (PARTITION BY window_start ORDER BY sum(cents) DESC, who) <= 2;
CREATE TABLE db.both (note STRING, size INT, id BIGINT NOT NULL);
INSERT INTO db.both (id, size) SELECT c.id, 1 FROM clicks c WHERE page = '/p1' UNION ALL SELECT who, NULL FROM paid;
`
	stays, moves := newUser(t, job), newUser(t, job)
	p.send(all[:222]...)
	for _, u := range []*user{stays, moves} {
		u.run("run", "job.sql")
		u.write("job.sql", job+"CREATE TABLE db.tumble AS "+windows["db.tumble"]+";\nCREATE TABLE db.session AS "+windows["db.session"])
	}
	p.send(all[222:]...)
	stays.run("run", "job.sql")
	moves.run(onFlink(t)...)
	sameTables(stays, moves, "db.best", "db.both", "db.tumble", "db.session")
}

// Flink would turn this query into one that updates its rows, and append each update.
func TestAQueryThatFlinkWouldNotWindowIsRefused(t *testing.T) {
	u := newUser(t, clicks(newTopic(t, 1).options())+`CREATE TABLE db.t AS SELECT window_start, window_end, count(*) AS n
		FROM TUMBLE(TABLE clicks, DESCRIPTOR(ts), INTERVAL '1' SECOND) WHERE window_end = TIMESTAMP '2026-01-05 15:00:00' GROUP BY ALL;
		CREATE TABLE db.u AS SELECT window_start, window_end, user_id, count(*) AS n
		FROM SESSION(TABLE clicks PARTITION BY user_id, DESCRIPTOR(ts), INTERVAL '1' SECOND) WHERE user_id = 5 GROUP BY ALL`)
	require.Contains(t, u.fails(onFlink(t, "--detach")...), "would not plan a query as a windowed one")
}

func TestOffsetsAndLocalDays(t *testing.T) {
	p := newTopic(t, 1)
	p.send(events(500)...)
	sql, tables := createAll(map[string]string{
		"db.tumble":   `SELECT window_start, window_end, count(*) AS n FROM TUMBLE(TABLE clicks, DESCRIPTOR(ts), INTERVAL '10' SECOND, INTERVAL '3' SECOND) GROUP BY ALL`,
		"db.hop":      `SELECT window_start, window_end, count(*) AS n FROM HOP(TABLE clicks, DESCRIPTOR(ts), INTERVAL '5' SECOND, INTERVAL '15' SECOND, INTERVAL '-2' SECOND) GROUP BY ALL`,
		"db.cumulate": `SELECT window_start, window_end, count(*) AS n FROM CUMULATE(TABLE clicks, DESCRIPTOR(ts), INTERVAL '6' HOUR, INTERVAL '1' DAY, INTERVAL '3' SECOND) GROUP BY ALL`,
		"db.session":  windows["db.session"],
		"db.local":    `SELECT id, hour(ts) AS h, ts::DATE AS day, ts::STRING AS text, date_trunc('day', ts) AS midnight, strftime(ts, '%d %H') AS f FROM clicks`,
	})
	local, remote := onBoth(t, "SET 'table.local-time-zone' = 'Asia/Tokyo';\n"+clicks(p.options()+toTheEnd)+sql, "--parallelism", "2")
	sameTables(local, remote, append(tables, lateRows)...)
}

func TestRecordsAreDecodedAlike(t *testing.T) {
	iso, numbers := newTopic(t, 1), newNamedTopic(t, "epochs", 1, nil)
	for column, texts := range map[string]string{
		"i":    `1 "12" 1.0 1e3 -2147483648 1.9 2147483648 "x" true [1] {} null ""`,
		"b":    `9223372036854775807 9223372036854775808 9007199254740993 -1`,
		"dec":  `12.3 0.500 -9999.99 0.125 10000 "1.5"`,
		"f":    `0.1 1e300 1e400 "NaN" "-Infinity" "1d" 12345678.9 -0.5`,
		"flag": `true "yes" "F" 1 0 2 "maybe"`,
		"s":    `"é😀\n" 12 true {"a":[1,"b"]} [] ""`,
		"day":  `"2026-01-05" "2026-01-05T00:00:00" "2026-01-05T01:00:00" "2026-02-30" "2024-02-29" 5`,
		"t": `"2026-01-05T03:04:05.678901Z" "2026-01-05T03:04:05+09:30" "2026-01-05T03:04:05.5-0545" "2026-01-05T03:04:05-08" "2026-01-05T03:04:05" ` +
			`"2026-01-05" "1969-12-31T23:59:59.999999Z" "2026-02-30T00:00:00Z" "2026-01-05T25:00:00Z" 1767225600 "soon"`,
		"wall":  `"2026-01-05T03:04:05.5" "2026-01-05T03:04:05Z"`,
		"props": `{"a":1,"in":{"at":"2026-01-05T03:04:05Z"}} {} {"a":1.5} 5 [] null`,
	} {
		for text := range strings.FieldsSeq(texts) {
			iso.send(fmt.Sprintf(`{"id":1,%q:%s}`, column, text))
		}
	}
	iso.send(`{"i":1}`, `[{"id":1}]`, `{"id":1} x`, `{"id":1}}`, `{"id":1},"i":2`, "", `{"id":1,"window_start":"it's"}`)
	numbers.send(`{"at":1767225600123,"ms":1767225600123}`, `{"at":"1767225601000","ms":1767225601000}`, `{"at":-1.5,"ms":1767225500000}`, `{"at":"x","ms":1767225602000}`, `{"at":1}`)
	local, remote := onBoth(t, `CREATE TABLE clicks (
  id INT NOT NULL, i INT, b BIGINT, dec DECIMAL(6, 2), f DOUBLE, flag BOOLEAN, s STRING, day DATE, t TIMESTAMP, wall TIMESTAMP_NTZ, window_start STRING,
  props STRUCT<a INT, "in" STRUCT<"at" TIMESTAMP>>, twice AS props.a * 2,
  k STRING METADATA FROM 'key', sent TIMESTAMP METADATA FROM 'timestamp', place BIGINT METADATA FROM 'offset'
) WITH (`+iso.options()+history+toTheEnd+`);
CREATE TABLE epochs ("at" TIMESTAMP, ms BIGINT, ts AS epoch_ms(ms), WATERMARK FOR ts AS ts)
WITH (`+numbers.options()+toTheEnd+`, 'timestamp.format' = 'epoch_ms', 'history.table' = 'db.epochs');`)
	sameTables(local, remote, rejectedRows, "db.clicks", "db.epochs", "job_job.epochs_late", "(SELECT _offset FROM job_job.epochs_rejected)")
}

func TestNamesAndTextsAreNeverSQL(t *testing.T) {
	p := newTopic(t, 1)
	p.send(`{"a`+"`"+`; --":"x","ts":"2026-01-05T00:00:00Z"}`, `{"*/ ${HOME}":"not a number"}`)
	const odd = "\"a`; --\""
	local, remote := onBoth(t, `CREATE TABLE "it's; --" (`+odd+` STRING, "*/ ${HOME}" INT, ts TIMESTAMP, WATERMARK FOR ts AS ts) WITH (`+p.options()+toTheEnd+`, 'late.table' = 'db.late', 'rejected.table' = 'db.rejected');
CREATE TABLE db.t AS SELECT window_end, `+odd+`, max(`+odd+` || '''); DROP TABLE t; \u0022 */') AS "b'\u0022; c"
FROM TUMBLE(TABLE "it's; --", DESCRIPTOR(ts), INTERVAL '1' SECOND) GROUP BY ALL`)
	sameTables(local, remote, "db.t", "(SELECT _raw FROM db.rejected)")
}

// Flink's own SQL client runs the exported script of the example job, which reads a file.
func TestExportedScriptRunsInTheSQLClient(t *testing.T) {
	needCluster(t)
	example, err := filepath.Abs("../../examples/clicks/clicks.sql")
	require.NoError(t, err)
	local, remote := newUser(t, ""), newUser(t, "")
	local.run("run", example)
	require.NoError(t, os.Mkdir(filepath.Join(remote.dir, "warehouse"), 0o777))
	remote.exportAndRun(example)
	sameTables(local, remote, "shop.sales", "(SELECT * EXCLUDE (_offset) FROM shop.clicks)", "(SELECT * EXCLUDE (_offset) FROM job_clicks.clicks_late)")
}

func (u *user) exportAndRun(args ...string) {
	u.t.Helper()
	u.write("flink.sql", u.run(append([]string{"export", "--to", "flink", "--flink-set", "table.dml-sync=true"}, args...)...))
	out, err := flink(u.t).Client(filepath.Join(u.dir, "flink.sql")).CombinedOutput()
	require.NoError(u.t, err, "%s", out)
	require.NotContains(u.t, string(out), "[ERROR]")
}

func TestExportedHandOverAndReturn(t *testing.T) {
	p, all := newTopic(t, 1), events(300)
	job := clicks(p.options()+history+toTheEnd) + "CREATE TABLE db.tumble AS " + windows["db.tumble"] + ";\nCREATE TABLE db.session AS " + windows["db.session"]
	stays, moves := newUser(t, job), newUser(t, job)
	p.send(all[:100]...)
	moves.run("run", "job.sql")
	p.send(all[100:200]...)
	moves.exportAndRun("job.sql", "--hand-over")
	moves.run("stop", "job.sql", "--finished")
	p.send(all[200:]...)
	require.Contains(t, moves.run("run", "job.sql", "--engine", "local"), "100 read")
	stays.run("run", "job.sql")
	sameTables(stays, moves, "db.tumble", "db.session", "db.clicks", lateRows, rejectedRows)
	require.Contains(t, moves.fails("rewind", "job.sql", "--to", "0", "--yes"), "someone else has written")
}
