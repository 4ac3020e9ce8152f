package cluster

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
)

// The job has never run here, so its checkpoint counts no row and holds no window.
func TestEditsToAJobThatBeganOnFlink(t *testing.T) {
	p, all := newTopic(t, 1), events(300)
	job := clicks(p.options()+history+toTheEnd) + "CREATE TABLE db.tumble AS " + windows["db.tumble"] + ";\n"
	stays, moves := newUser(t, job), newUser(t, job)
	p.send(all[:150]...)
	stays.run("run", "job.sql")
	moves.run(onFlink(t)...)
	for cause, edited := range map[string]string{
		"the windowed query into db.tumble was edited":  strings.Replace(job, "'10' SECOND", "'60' SECOND", 1),
		"the column n was integer, and is now smallint": strings.Replace(job, "n INT", "n SMALLINT", 1),
		"'table.local-time-zone' was UTC":               "SET 'table.local-time-zone' = 'Asia/Tokyo';" + job,
	} {
		moves.write("job.sql", edited)
		require.Contains(t, moves.fails("run", "job.sql", "--engine", "flink"), cause)
		require.Contains(t, moves.fails("run", "job.sql", "--engine", "local"), cause)
	}

	p.send(all[150:]...)
	job = strings.Replace(job, "n INT", "n BIGINT", 1)
	job += "CREATE TABLE again (id BIGINT) WITH (" + p.options() + toTheEnd + ");\nCREATE TABLE db.ids AS FROM again;\nCREATE TABLE db.hop AS " + windows["db.hop"]
	stays.write("job.sql", job)
	moves.write("job.sql", job)
	stays.run("run", "job.sql")
	moves.run("run", "job.sql", "--engine", "flink")
	sameTables(stays, moves, "db.tumble", "db.hop", "db.ids", "db.clicks", lateRows)
}

// The sink's last window is the faster source's. Going on from there would lose the slower one's.
func TestWindowsOfTwoSourcesGoOnOnlyFromTheSavepoint(t *testing.T) {
	fast, slow, all := newTopic(t, 1), newNamedTopic(t, "slow", 1, nil), events(200)
	query := "SELECT window_start, window_end, count(*) AS n FROM TUMBLE(TABLE clicks, DESCRIPTOR(ts), INTERVAL '10' SECOND) GROUP BY ALL"
	other := strings.NewReplacer("clicks", "slow").Replace
	job := clicks(fast.options()+history) + other(clicks(slow.options()+history)) + "CREATE TABLE db.t AS " + query + " UNION ALL " + other(query)
	stays, moves := newUser(t, job), newUser(t, job)
	fast.send(all...)
	slow.send(all[:40]...)
	moves.run(onFlink(t, "--detach")...)
	moves.awaitRead(240)
	moves.run("stop", "job.sql")
	require.Contains(t, moves.fails("fold", "job.sql"), "windows of several sources")
	require.Contains(t, moves.fails("run", "job.sql", "--engine", "local"), "can only go on from its savepoint")

	slow.send(all[40:]...)
	stays.runLocally(400)
	moves.run("run", "job.sql", "--engine", "flink", "--detach")
	moves.await("the slower source's windows", func(status) bool { return len(moves.rows("FROM db.t")) >= len(stays.rows("FROM db.t")) })
	moves.run("stop", "job.sql")
	sameTables(stays, moves, "db.t")
}

func TestACompactedTopicCannotRefillOpenWindows(t *testing.T) {
	p := newNamedTopic(t, "compacted", 1, map[string]*string{"cleanup.policy": kadm.StringPtr("compact")})
	p.send(events(40)...)
	u := newUser(t, clicks(p.options()+history+toTheEnd)+"CREATE TABLE db.tumble AS "+windows["db.tumble"])
	u.run("run", "job.sql")
	require.Contains(t, u.fails("export", "job.sql", "--to", "flink", "--hand-over"), "its topic is compacted")
	u.run("run", "job.sql")
}

func TestASinkWithIdentifierFieldsIsRefused(t *testing.T) {
	u := newUser(t, clicks(newTopic(t, 1).options())+"INSERT INTO db.t SELECT user_id FROM clicks")
	u.run(onSpark(t, "CREATE NAMESPACE db; CREATE TABLE db.t (id BIGINT NOT NULL); ALTER TABLE db.t SET IDENTIFIER FIELDS id")...)
	require.Contains(t, u.fails("export", "job.sql", "--to", "flink"), "db.t has identifier fields")
}
