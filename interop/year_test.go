package interop

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"serac/interop/servers"
)

var steps = flag.Int("steps", 9, "how many things happen in a job's year")

// A year is a job that is edited, mended and killed, on a topic that keeps only what it has not read. rows are those that should count.
type year struct {
	*topicUser
	random  *rand.Rand
	running *servers.Process
	rows    []yearRow
	sent    int
	clock   int
	factor  int
}

type yearRow struct{ time, user, n int }

const yearStart, week = 1_735_689_600, 7 * 86400

func (y *year) writeJob() {
	y.write("job.sql", fmt.Sprintf(`SET 'execution.checkpointing.interval' = '100 ms'; SET 'query.on-error' = 'reject';
		SET 'table.exec.emit.early-fire.enabled' = 'true';
		CREATE TABLE events (ts TIMESTAMP, who INT, n STRING, WATERMARK FOR ts AS ts)
		WITH ('connector' = 'kafka', 'topic' = '%s', 'properties.bootstrap.servers' = '%s', 'timestamp.format' = 'epoch_s',
		  'history.table' = 'db.history');
		CREATE TABLE db.weeks AS SELECT window_end, sum(n::INT * %[3]d) AS total
		FROM TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '168' HOUR) GROUP BY ALL;
		CREATE TABLE db.users AS SELECT who, sum(n::INT) * %[3]d AS total FROM events GROUP BY who;
		CREATE TABLE db.amounts AS SELECT n::INT * %[3]d AS n FROM events;`, y.topic, y.broker.Address, y.factor))
}

// produce sends some weeks of rows, with late ones, one that breaks the queries and one that is no JSON.
func (y *year) produce() {
	values := [][]byte{[]byte("}{"), fmt.Appendf(nil, `{"ts": %d, "who": 1, "n": "many"}`, yearStart+y.clock)}
	for range 20 {
		y.clock += y.random.IntN(365 * 86400 / 10 / *steps)
		row := yearRow{yearStart + y.clock - y.random.IntN(2)*y.random.IntN(y.clock+1), y.random.IntN(6), y.random.IntN(100)}
		values, y.rows = append(values, fmt.Appendf(nil, `{"ts": %d, "who": %d, "n": "%d"}`, row.time, row.user, row.n)), append(y.rows, row)
	}
	y.put(0, values...)
	y.sent += len(values)
}

// check waits for the job to have read all, has the topic forget that, and compares the tables with the model.
func (y *year) check(after string) {
	y.running.Await(y.t, func() error {
		if got := y.sql("SELECT max(_offset) + 1 FROM db.history"); got != fmt.Sprint(y.sent) {
			return fmt.Errorf("it has read %s of %d", got, y.sent)
		}
		return nil
	})
	cut := kadm.Offsets{}
	cut.AddOffset(y.topic, 0, int64(y.sent), -1)
	_, err := y.admin.DeleteRecords(y.t.Context(), cut)
	require.NoError(y.t, err)
	y.run("fold", "job.sql")
	weeks, users, all := map[int]int{}, map[int]int{}, 0
	for _, row := range y.rows {
		weeks[(row.time/week+1)*week] += row.n * y.factor
		users[row.user] += row.n * y.factor
		all += row.n * y.factor
	}
	var want []string
	for _, sums := range []map[int]int{weeks, users} {
		for _, key := range slices.Sorted(maps.Keys(sums)) {
			want = append(want, fmt.Sprint(key, ",", sums[key]))
		}
	}
	require.Equal(y.t, strings.Join(append(want, fmt.Sprint(len(y.rows), ",", all)), "\n"), y.sql(`SELECT * EXCLUDE (t) FROM (
		SELECT 1 AS t, epoch(window_end)::BIGINT, total FROM db.weeks UNION ALL SELECT 2, * FROM db.users
		UNION ALL SELECT 3, count(*), sum(n) FROM db.amounts ORDER BY ALL)`), "after %s", after)
	require.False(y.t, y.running.Exited(), y.running.Output())
}

func (y *year) start() { y.running = servers.Start(y.t, y.command("run", "job.sql")) }

func kafkaYear(k *topicUser) {
	y := &year{topicUser: k, random: rand.New(rand.NewPCG(*seed, 17)), factor: 1}
	happenings := map[string]func(){
		"a kill": func() {
			y.produce()
			y.running.Kill()
			y.start()
		},
		"a backfill of the running job": func() {
			y.factor++
			y.writeJob()
			y.run("backfill", "job.sql", "--yes")
		},
		"an edit, and then a backfill": func() {
			terminate(y.t, y.running)
			y.factor++
			y.writeJob()
			y.start()
			y.running.Await(y.t, says(y.running, "db.weeks is edited"))
			y.produce()
			y.running.Await(y.t, func() error {
				if strings.Contains(y.run("check", "job.sql"), "  change ") {
					return fmt.Errorf("the edit has not been committed")
				}
				return nil
			})
			y.run("backfill", "job.sql", "--yes")
		},
		"an erasure": func() {
			who := y.rows[y.random.IntN(len(y.rows))].user
			y.rows = slices.DeleteFunc(y.rows, func(row yearRow) bool { return row.user == who })
			y.run("erase", "job.sql", "--where", fmt.Sprint("who = ", who), "--recompute", "--yes")
		},
		"a rewind to the start": func() {
			terminate(y.t, y.running)
			y.run("rewind", "job.sql", "--to", "0", "--yes")
			y.start()
		},
		"an outage": func() {
			warnings := func() int { return strings.Count(y.running.Output(), "WARN cannot reach") }
			before := warnings()
			y.broker.Signal(syscall.SIGSTOP)
			defer y.broker.Signal(syscall.SIGCONT)
			require.Eventually(y.t, func() bool { return warnings() > before }, *patience, 50*time.Millisecond)
		},
	}
	y.writeJob()
	y.produce()
	y.start()
	y.running.Await(y.t, y.hasRead("job", y.sent))
	y.check("the start")
	names := slices.Sorted(maps.Keys(happenings))
	for step := range *steps {
		if step%len(names) == 0 {
			y.random.Shuffle(len(names), func(a, b int) { names[a], names[b] = names[b], names[a] })
		}
		happenings[names[step%len(names)]]()
		y.produce()
		y.check(fmt.Sprint("step ", step, ", ", names[step%len(names)]))
	}
	terminate(y.t, y.running)
}

// A job that starts in mid-topic says so, or leaves its first window out. Another topic can be added, and the first one dropped.
func kafkaMidway(k *topicUser) {
	send := func(k *topicUser, seconds ...int) {
		for _, second := range seconds {
			k.put(0, fmt.Appendf(nil, `{"ts": %d}`, second))
		}
	}
	write := func(name, topics, more string) {
		k.write(name+".sql", fmt.Sprintf(`CREATE TABLE events (ts TIMESTAMP, WATERMARK FOR ts AS ts)
			WITH ('connector' = 'kafka', 'topic' = '%s', 'properties.bootstrap.servers' = '%s', 'timestamp.format' = 'epoch_s',
			  'scan.bounded.mode' = 'latest-offset'%s);
			CREATE TABLE db.%s AS SELECT window_end, count(*) AS n FROM TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '10' SECOND) GROUP BY ALL`,
			topics, k.broker.Address, more, name))
	}
	counts := func(name string) string {
		return k.sql("SELECT string_agg(epoch(window_end)::INT || '=' || n, ' ' ORDER BY window_end) FROM db." + name)
	}
	send(k, 1, 2, 3, 11, 12)
	cut := kadm.Offsets{}
	cut.AddOffset(k.topic, 0, 2, -1)
	_, err := k.admin.DeleteRecords(k.t.Context(), cut)
	require.NoError(k.t, err)

	write("partial", k.topic, "")
	said := servers.Start(k.t, k.command("run", "partial.sql"))
	require.Zero(k.t, said.Wait())
	require.Contains(k.t, said.Output(), "starts in mid-topic")
	require.Contains(k.t, k.run("status", "partial.sql"), "the windows that start by 1970-01-01T00:00:03Z may lack rows")
	write("whole", k.topic, ", 'scan.startup.partial-windows' = 'skip'")
	k.run("run", "whole.sql")
	require.Equal(k.t, []string{"10=1 20=2", "20=2"}, []string{counts("partial"), counts("whole")})

	other := k.withTopic(k.broker, k.topic+"2", 1)
	send(other, 13)
	write("whole", k.topic+";"+other.topic, "")
	k.run("run", "whole.sql")
	send(other, 35)
	write("whole", other.topic, "")
	k.run("run", "whole.sql", "--keep-open")
	require.Equal(k.t, "20=3", counts("whole"))
}
