package cluster

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/interop/servers"
)

// runLocally runs a job that never ends until it has read so many records.
func (u *user) runLocally(records int, flags ...string) {
	u.t.Helper()
	p := servers.Start(u.t, u.command(append([]string{"run", "job.sql"}, flags...)...))
	u.await("the local job", func(s status) bool {
		require.False(u.t, p.Exited(), p.Output())
		return s.Read >= records && s.Flink.State == ""
	})
	p.Signal(syscall.SIGTERM)
	require.Zero(u.t, p.Wait(), p.Output())
}

// One job goes to Flink and back, with every kind of stop on the way. The other stays here.
func TestHandOver(t *testing.T) {
	p, all := newTopic(t, 2), events(1500)
	sql, tables := createAll(windows)
	tables = append(tables, "db.clicks", lateRows, rejectedRows)
	job := clicks(p.options()+history) + sql
	stays, moves := newUser(t, job), newUser(t, job)
	send := func(n int) { p.send(all[p.sent : p.sent+n]...) }

	send(310)
	instance := servers.Start(t, moves.command("run", "job.sql"))
	moves.awaitRead(p.sent)
	require.Contains(t, moves.run(onFlink(t, "--parallelism", "2", "--detach")...), "submitted to Flink")
	send(300)
	require.Equal(t, 3, instance.Wait(), "the local instance is fenced")
	for _, command := range [][]string{{"run", "job.sql"}, {"rewind", "job.sql", "--to", "0", "--yes"}, {"erase", "job.sql", "--where", "id = 1", "--yes"}} {
		require.Contains(t, moves.fails(command...), "was handed over to Flink")
	}
	require.Contains(t, moves.fails("run", "job.sql", "--engine", "local"), "is running on Flink")
	require.Contains(t, moves.run("run", "job.sql", "--engine", "flink", "--detach"), "already running")
	moves.awaitRead(p.sent)

	// With a second reader of the topic, a savepoint would leave the tables at different offsets.
	var plan json.RawMessage
	require.NoError(t, servers.CallJSON("GET", flink(t).JobManagerURL+"/jobs/"+moves.status().Flink.JobID+"/plan", nil, &plan))
	require.Equal(t, 1, strings.Count(string(plan), "TableSourceScan"))

	require.Contains(t, moves.run("stop", "job.sql"), "at the savepoint")
	require.Equal(t, "STOPPED", moves.status().Flink.State)
	send(300)
	require.Contains(t, moves.run("run", "job.sql", "--engine", "flink", "--detach"), "resumed on Flink from")
	moves.awaitRead(p.sent)
	stays.runLocally(p.sent)
	sameTables(stays, moves, "db.clicks", lateRows, rejectedRows, "db.large")

	// Some of these late rows are in open windows, which Flink must then get with them.
	require.Contains(t, moves.fails("fold", "job.sql"), "not confirmed")
	require.Contains(t, moves.run("fold", "job.sql", "--yes"), fmt.Sprint("folded in ", stays.status().Late, " late rows"))
	stays.run("fold", "job.sql", "--yes")
	sameTables(stays, moves, tables...)
	send(300)
	moves.run("run", "job.sql", "--engine", "flink", "--detach")
	moves.awaitRead(p.sent)
	moves.run("stop", "job.sql")

	send(290)
	moves.runLocally(p.sent, "--engine", "local")
	stays.runLocally(p.sent)
	stays.run("fold", "job.sql", "--yes")
	moves.run("fold", "job.sql", "--yes")
	sameTables(stays, moves, tables...)
	require.Equal(t, stays.status(), moves.status())
}

// With no history, the open windows are read from where the job began.
func TestHandOverWithoutHistory(t *testing.T) {
	p, all := newTopic(t, 1), events(700)
	sql, tables := createAll(windows)
	job := clicks(p.options()+toTheEnd) + sql
	stays, moves := newUser(t, job), newUser(t, job)
	p.send(all[:333]...)
	moves.run("run", "job.sql")
	p.send(all[333:]...)
	moves.run(onFlink(t)...)
	stays.run("run", "job.sql")
	sameTables(stays, moves, append(tables, lateRows, rejectedRows)...)
	require.Contains(t, moves.fails("run", "job.sql", "--engine", "local"), "kept no 'history.table'")
}

func TestErasedRowsStayOutOfFlink(t *testing.T) {
	p, all := newTopic(t, 1), events(300)
	sql, tables := createAll(map[string]string{"db.tumble": windows["db.tumble"], "db.cumulate": windows["db.cumulate"]})
	job := clicks(p.options()+history+toTheEnd) + sql
	stays, moves := newUser(t, job), newUser(t, job)
	p.send(all[:200]...)
	for _, u := range []*user{stays, moves} {
		u.run("run", "job.sql")
		u.run("erase", "job.sql", "--where", "user_id = 3", "--yes")
	}
	p.send(all[200:]...)
	stays.run("run", "job.sql")
	moves.run(onFlink(t)...)
	sameTables(stays, moves, append(tables, "db.clicks")...)
}

func TestFoldRefusesHistoryThatWasDeletedOnFlink(t *testing.T) {
	p := newTopic(t, 1)
	p.send(events(200)...)
	u := newUser(t, clicks(p.options()+history+toTheEnd)+"CREATE TABLE db.tumble AS "+windows["db.tumble"])
	u.run(onFlink(t)...)
	before := u.rows("FROM db.tumble")
	u.run("sql", "DELETE FROM db.clicks WHERE ts < '2026-01-05 14:59:15' AND NOT _late; DELETE FROM "+lateRows)
	require.Contains(t, u.fails("fold", "job.sql"), "earlier ones are needed")
	require.Equal(t, before, u.rows("FROM db.tumble"))
}

func TestKilledTaskManager(t *testing.T) {
	p, all := newTopic(t, 4), events(3000)
	sql, tables := createAll(windows)
	u := newUser(t, clicks(p.options()+history)+sql)
	p.send(all[:1000]...)
	follower := servers.Start(t, u.command(onFlink(t, "--parallelism", "2")...))
	u.awaitRead(p.sent)
	p.send(all[1000:2000]...)
	cluster := flink(t)
	cluster.TaskManagers[0].Kill()
	cluster.AddTaskManager()
	// The watermark is lost with the restart, and these are the first rows after it.
	u.await("the failure", func(s status) bool { return s.Flink.Failure != "" })
	p.send(all[100:104]...)
	p.send(all[2000:]...)
	for range 2 { // in each partition, a row that closes every other's windows
		p.send(slices.Repeat([]string{`{"id":-1,"ts":"2026-01-06T00:00:00Z"}`}, 2)...)
	}
	u.awaitRead(p.sent)
	require.Positive(t, u.status().Unfolded)
	u.run("fold", "job.sql", "--yes")
	require.Zero(t, follower.Wait())
	require.Contains(t, follower.Output(), "Flink went back to its last checkpoint")

	s := u.status()
	require.Equal(t, p.sent, s.Read)
	require.Equal(t, []string{"n", fmt.Sprint(p.sent - s.Rejected)}, u.rows("SELECT count(DISTINCT (_partition, _offset)) AS n FROM db.clicks"))
	for _, table := range tables {
		batch := "WITH clicks AS (FROM db.clicks WHERE id >= 0) FROM (" + windows[table] + ")"
		require.Equal(t, u.rows(batch), u.rows("FROM "+table), table)
	}
}

// A cancelled job goes on from its last checkpoint, over a connection with a password.
func TestResumeAfterCancelWithALogin(t *testing.T) {
	p, all, broker := newTopic(t, 1), events(400), kafka(t)
	options := strings.Replace(p.options(), broker.Address, broker.SASLAddress, 1) + `, 'properties.security.protocol' = 'SASL_SSL', 'properties.sasl.mechanism' = 'SCRAM-SHA-256',
		'properties.sasl.username' = '` + servers.KafkaUser + `', 'properties.sasl.password' = '${PASSWORD}', 'properties.ssl.truststore.location' = '` + broker.Certificate + "'"
	job := clicks(options+history) + "CREATE TABLE db.tumble AS " + windows["db.tumble"]
	stays, moves := newUser(t, job), newUser(t, job)
	stays.env = []string{"PASSWORD=" + servers.Secret}
	moves.env = stays.env
	p.send(all[:200]...)
	moves.run(onFlink(t, "--detach")...)
	moves.awaitRead(p.sent)
	require.NoError(t, servers.CallJSON("PATCH", flink(t).JobManagerURL+"/jobs/"+moves.status().Flink.JobID, nil, new(any)))
	moves.await("the cancellation", func(s status) bool { return s.Flink.State == "CANCELED" })
	require.Contains(t, moves.fails("run", "job.sql", "--engine", "local"), "did not stop at a savepoint")
	p.send(all[200:]...)
	require.Contains(t, moves.run("run", "job.sql", "--engine", "flink", "--detach"), "/chk-")
	moves.awaitRead(p.sent)
	moves.run("stop", "job.sql")
	moves.runLocally(p.sent, "--engine", "local")
	stays.runLocally(p.sent)
	sameTables(stays, moves, "db.tumble", "db.clicks", lateRows)

	require.NotContains(t, moves.run("export", "job.sql", "--to", "flink"), servers.Secret)
	require.NotContains(t, moves.run("sql", "--format", "csv", "FROM job_job.checkpoints"), servers.Secret)
}

// Flink refuses the script, or the address is wrong: either way the job is still a local one.
func TestRefusedSubmission(t *testing.T) {
	p := newTopic(t, 1)
	p.send(events(40)...)
	u := newUser(t, clicks(p.options()+history+toTheEnd))
	require.Contains(t, u.fails("run", "job.sql", "--engine", "flink", "--gateway", flink(t).JobManagerURL), "is Flink's job manager")
	require.Contains(t, u.fails(onFlink(t, "--jobmanager", flink(t).GatewayURL)...), "no Flink job manager at")
	_, err := os.Stat(filepath.Join(u.dir, "warehouse"))
	require.ErrorIs(t, err, os.ErrNotExist)

	u.env = []string{"VALUE=" + servers.Secret}
	out := u.fails(onFlink(t, "--flink-set", "table.exec.sink.not-null-enforcer=${VALUE}")...)
	require.Contains(t, out, "refused by Flink, and can still run locally")
	require.NotContains(t, out, servers.Secret)
	require.Contains(t, u.run("run", "job.sql"), "40 read")
}
