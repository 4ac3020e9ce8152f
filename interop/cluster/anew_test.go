package cluster

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
)

// ownColumns selects each table without the column by which Flink updates its rows.
func ownColumns(tables []string) (selected []string) {
	for _, table := range tables {
		selected = append(selected, "(SELECT COLUMNS(lambda c: c <> 'serac_row') FROM "+table+")")
	}
	return selected
}

func equalOnBoth(t *testing.T, queries map[string]string) {
	p, o := newTopic(t, 1), newNamedTopic(t, "offers", 1, nil)
	p.send(events(400)...)
	o.send(offers(100)...)
	sql, tables := createAll(queries)
	local, remote := onBoth(t, clicks(p.options()+history+toTheEnd)+offersAndViews(o.options()+toTheEnd)+sql, "--parallelism", "2")
	require.Positive(t, local.status().Late)
	sameTables(local, remote, ownColumns(tables)...)

	remote.run("run", "job.sql", "--engine", "local")
	sameTables(local, remote, tables...)
}

func TestWindowJoinsEqualTheLocalRun(t *testing.T)     { equalOnBoth(t, windowJoins) }
func TestUpdatingQueriesEqualTheLocalRun(t *testing.T) { equalOnBoth(t, updating) }
func TestTimedQueriesEqualTheLocalRun(t *testing.T)    { equalOnBoth(t, timed) }

// One job goes to Flink and back twice, and the other stays here. Its tables have each kind of key, and partitions.
func TestHandOverComputesAnew(t *testing.T) {
	p, o, all, offered := newTopic(t, 2), newNamedTopic(t, "offers", 1, nil), events(800), offers(200)
	sql, tables := createAll(map[string]string{
		"db.groups": updating["db.u_groups"], "db.anti": updating["db.u_anti"], "db.all": updating["db.u_all"],
		"db.near": timed["db.t_left"], "db.asof": timed["db.t_asof"], "db.recent": timed["db.t_rows"], "db.tumble": windows["db.tumble"],
	})
	const patient = ", 'scan.watermark.idle-timeout' = '1 h'" // idleness would depend on the machine's speed
	job := "SET 'execution.checkpointing.interval' = '5 s';\n" +
		clicks(p.options()+history+patient) + offersAndViews(o.options()+patient) + sql + `
CREATE TABLE db.keyed (page STRING PRIMARY KEY NOT ENFORCED, n BIGINT);
INSERT INTO db.keyed SELECT page, count(*) FROM visits GROUP BY page HAVING count(*) % 2 = 0 OR page = '/p0';
CREATE TABLE db.parted (kind BIGINT, who STRING, n BIGINT) PARTITIONED BY (kind);
INSERT INTO db.parted SELECT count(*) % 3, page, count(*) FROM offers GROUP BY page;
INSERT INTO db.parted SELECT 0, 'pair', offer FROM offers JOIN visits ON id = offer AND price > 15;`
	tables = append(tables, "db.keyed", "db.parted")
	stays, moves := newUser(t, job), newUser(t, job)
	read := func() int { return p.sent + o.sent }
	send := func() {
		p.send(all[p.sent : p.sent+160]...)
		o.send(offered[o.sent : o.sent+40]...)
	}
	// Each table commits by itself, and the counts are the history's.
	awaitSame := func() {
		stays.runLocally(read())
		moves.awaitRead(read())
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(time.Second) {
			differs := func(table string) bool { return !slices.Equal(stays.rows("FROM "+table), moves.rows("FROM "+table)) }
			if !slices.ContainsFunc(ownColumns([]string{"db.groups", "db.anti", "db.all", "db.keyed", "db.parted"}), differs) {
				return
			}
		}
		sameTables(stays, moves, ownColumns(tables)...)
	}
	// Flink's watermark trails by a moment, so its timed tables are compared up to a time that it has passed.
	sameUpTo := func(clock string) {
		for _, table := range []string{"db.near", "db.asof", "db.recent"} {
			sameTables(stays, moves, "(FROM "+table+" WHERE ts < '2026-01-05 "+clock+"')")
		}
		sameTables(stays, moves, "(FROM db.tumble WHERE window_end < '2026-01-05 "+clock+"')")
	}

	send()
	moves.runLocally(read())
	told := moves.run("check", "job.sql", "--engine", "flink")
	require.Contains(t, told, "clicks is read again from the job's start: 160 records")
	require.Contains(t, told, "db.groups has Flink's equality deletes, and the key column serac_row")
	require.Contains(t, moves.run(onFlink(t, "--detach")...), "db.near is emptied")
	send()
	awaitSame()
	moves.run("stop", "job.sql")
	sameUpTo("15:00:00")
	require.Contains(t, moves.run("run", "job.sql", "--engine", "flink", "--detach"), "resumed on Flink from")
	moves.run("sql", "CALL system.rewrite_data_files(table => 'db.groups', options => map('rewrite-all', 'true'))")
	send()
	awaitSame()
	require.NotEqual(t, []string{"n", "0"}, moves.rows("SELECT count(*) AS n FROM db.groups.files WHERE content = 2"), "equality deletes")

	moves.run("fold", "job.sql", "--yes")
	stays.run("fold", "job.sql", "--yes")
	sameTables(stays, moves, tables...)
	send()
	moves.run("run", "job.sql", "--engine", "flink", "--detach")
	awaitSame()
	moves.run("stop", "job.sql")
	sameUpTo("15:01:20")

	send()
	moves.runLocally(read(), "--engine", "local")
	stays.runLocally(read())
	moves.run("fold", "job.sql", "--yes")
	stays.run("fold", "job.sql", "--yes")
	sameTables(stays, moves, tables...)
	for _, table := range tables {
		require.Equal(t, []string{"n", "0"}, moves.rows("SELECT count(*) AS n FROM "+table+".files WHERE content = 2"), table)
	}
}

// After each refusal the table is as it was, and the job runs here.
func TestAPastThatCannotBeReadAgainIsRefused(t *testing.T) {
	p := newTopic(t, 1)
	p.send(events(120)...)
	job := clicks(p.options()+history+toTheEnd) + "CREATE TABLE db.pages AS SELECT page, count(*) AS n FROM clicks GROUP BY page"
	u, forgetful := newUser(t, job), newUser(t, strings.Replace(job, history, "", 1))
	forgetful.run("run", "job.sql")
	require.Contains(t, forgetful.fails(onFlink(t)...), "no 'history.table' has had the rows of clicks from the start")

	u.run("run", "job.sql")
	require.Contains(t, u.fails(onFlink(t, "--flink-set", "table.exec.sink.not-null-enforcer=x")...), "can still run locally")
	sameTables(forgetful, u, "db.pages")

	gone := kadm.Offsets{}
	gone.AddOffset(p.name, 0, 10, -1)
	_, err := kadm.NewClient(p.client).DeleteRecords(context.Background(), gone)
	require.NoError(t, err)
	for _, command := range [][]string{{"check", "job.sql", "--engine", "flink"}, onFlink(t)} {
		require.Regexp(t, "would read clicks again from the job's start, and cannot.*give it a new name", u.fails(command...))
	}
	p.send(events(130)[120:]...)
	forgetful.run("run", "job.sql")
	u.run("run", "job.sql")
	sameTables(forgetful, u, "db.pages")
}
