package cluster

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// The second partition wakes while the job runs, and again while it is stopped, when Flink has forgotten its watermark.
func TestAnIdlePartitionHoldsNothingAndWakesLate(t *testing.T) {
	p := newTopic(t, 2)
	u := newUser(t, clicks(p.options()+history+", 'scan.watermark.idle-timeout' = '2 s'")+"CREATE TABLE db.tumble AS "+windows["db.tumble"])
	sendTo := func(partition int, clocks ...string) {
		for _, clock := range clocks {
			p.sent = partition
			p.send(`{"page":"/","ts":"2026-01-05T` + clock + `Z"}`)
		}
	}
	awaitWindows := func(n int) { u.await("a window", func(status) bool { return len(u.rows("FROM db.tumble")) > n }) }
	sendTo(0, "09:00:01", "09:00:30")
	u.run(onFlink(t, "--parallelism", "2", "--detach")...)
	awaitWindows(1)
	sendTo(1, "09:00:02")
	u.awaitRead(3)

	u.run("stop", "job.sql")
	sendTo(1, "09:00:03", "09:00:15", "09:00:27.999", "09:00:28") // the job's watermark is the last of these
	require.Contains(t, u.run(onFlink(t, "--detach")...), "resumed on Flink")
	u.awaitRead(7)
	sendTo(0, "09:00:33")
	awaitWindows(2)
	u.awaitRead(8)
	const counts = "SELECT second(window_start) AS start, clicks FROM db.tumble"
	require.Equal(t, []string{"start,clicks", "0,1", "20,1"}, u.rows(counts))
	require.Equal(t, []string{"late,mark", "2,28", "3,28", "15,28", "27,28"},
		u.rows("SELECT second(ts) AS late, second(_watermark) AS mark FROM "+lateRows))

	u.run("fold", "job.sql", "--yes")
	require.Equal(t, []string{"start,clicks", "0,3", "10,1", "20,2"}, u.rows(counts))
}

// While the offers are idle, the join goes by the clicks alone.
func TestAnIdleSourceOfAJoinWakesLate(t *testing.T) {
	p, o := newTopic(t, 1), newNamedTopic(t, "offers", 1, nil)
	const idle = ", 'scan.watermark.idle-timeout' = "
	u := newUser(t, clicks(p.options()+history+idle+"'0 s'")+offersAndViews(o.options()+idle+"'2 s'")+
		"CREATE TABLE db.near AS "+timed["db.t_left"])
	p.send(`{"id":1,"user_id":1,"ts":"2026-01-05T09:00:01Z"}`, `{"id":2,"user_id":1,"ts":"2026-01-05T09:00:30Z"}`)
	u.run(onFlink(t, "--detach")...)
	u.await("the click with no offer", func(status) bool { return len(u.rows("FROM db.near")) > 1 })
	o.send(`{"offer":1,"user_id":1,"price":9,"ts":"2026-01-05T09:00:01Z"}`, `{"offer":2,"user_id":1,"price":9,"ts":"2026-01-05T09:00:29Z"}`)
	u.awaitRead(4)
	u.run("stop", "job.sql")
	require.Equal(t, []string{"offer", "1"}, u.rows("SELECT offer FROM job_job.offers_late"))
	require.Equal(t, []string{"id,offer", "1,", "2,2"}, u.rows("SELECT id, offer FROM db.near"))
}
