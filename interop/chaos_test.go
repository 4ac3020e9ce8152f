package interop

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"serac/interop/servers"
)

var (
	kills = flag.Int("kills", 6, "how often TestChaos and the mirrors' workloads kill their jobs")
	seed  = flag.Uint64("seed", 1, "the seed of those")
)

const (
	chaosPartitions = 3
	chaosStart      = 1767225600
	// chaosStep is how many seconds of event time each sending covers.
	chaosStep = 20
)

// A chaos is a job that keeps being interrupted, and the answer that it must still reach.
type chaos struct {
	*topicUser
	random  *rand.Rand
	sent    int
	clock   int
	windows map[[2]int][2]int // count and sum, by start and key
}

// produce sends to each partition, with one row in fifty late.
func (c *chaos) produce(count int) {
	for partition := range int32(chaosPartitions) {
		var values [][]byte
		for i := range count {
			at, key := c.clock+i*chaosStep/count, c.random.IntN(4)
			if c.random.IntN(50) == 0 {
				at = max(at-10-c.random.IntN(60), 0)
			}
			values = append(values, fmt.Appendf(nil, `{"ts": %d, "k": %d, "n": %d}`, chaosStart+at, key, c.sent))
			window := [2]int{at / 10 * 10, key}
			c.windows[window] = [2]int{c.windows[window][0] + 1, c.windows[window][1] + c.sent}
			c.sent++
		}
		c.put(partition, values...)
	}
	c.clock += chaosStep
}

func (c *chaos) start() *servers.Process { return servers.Start(c.t, c.command("run", "job.sql")) }

func (c *chaos) readBack(properties options, scan pyScan) []string {
	var args []string
	for _, value := range []any{properties, scan} {
		text, err := json.Marshal(value)
		require.NoError(c.t, err)
		args = append(args, string(text))
	}
	cmd := exec.Command(servers.Tool(c.t, "python", "bin", "python"), "python/read_rest.py", args[0], args[1])
	cmd.Env = servers.Env()
	out, err := output(cmd)
	require.NoError(c.t, err)
	var result pyResult
	require.NoError(c.t, json.Unmarshal([]byte(out), &result))
	c.t.Logf("%s has %d rows in %d files, as of epoch %s", scan.Table, len(result.Rows), result.Files, result.Summary["serac.epoch"])
	return result.Rows
}

// TestChaos kills a job on Kafka, S3 and a REST catalog at random moments, restarts
// the broker under it and starts rivals. PyIceberg must then find each row once.
func TestChaos(t *testing.T) {
	servers.Need(t)
	store, broker := servers.S3(t), servers.Kafka(t)
	rest := options{"type": "rest", "uri": "http://" + servers.REST(t, store), "token": servers.Token}
	u := catalog{options: func(string) options { return rest }}.user(t, "", nil)
	c := &chaos{topicUser: u.withTopic(broker, "chaos", chaosPartitions), random: rand.New(rand.NewPCG(*seed, 0)), windows: map[[2]int][2]int{}}
	c.write("job.sql", `SET 'execution.checkpointing.interval' = '20 ms';
		CREATE TABLE events (ts TIMESTAMP, k INT, n BIGINT, WATERMARK FOR ts AS ts - INTERVAL '2' SECOND)
		WITH ('connector' = 'kafka', 'topic' = 'chaos', 'properties.bootstrap.servers' = '`+broker.Address+`',
		  'timestamp.format' = 'epoch_s', 'history.table' = 'chaos.history');
		CREATE TABLE chaos.sums AS SELECT window_start, window_end, k, count(*) AS events, sum(n) AS total
		FROM TABLE(TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '10' SECOND)) GROUP BY window_start, window_end, k;`)

	var restarts, rivals int
	for round := range *kills {
		running := c.start()
		c.produce(100)
		switch {
		case round%60 == 2:
			running.Await(t, c.hasRead("job", c.sent))
			broker.Restart()
			c.produce(100)
			running.Await(t, c.hasRead("job", c.sent))
			restarts++
		case round%20 == 4:
			running.Await(t, c.hasRead("job", c.sent))
			rival := c.start()
			for !running.Exited() { // it learns of the rival when it next commits
				require.False(t, rival.Exited(), rival.Output())
				c.produce(10)
				time.Sleep(50 * time.Millisecond)
			}
			require.Equal(t, 3, running.Wait(), running.Output())
			running, rivals = rival, rivals+1
		case round%3 == 0: // or a slow machine would kill every run before its first commit
			running.Await(t, c.hasRead("job", c.sent))
		}
		// The pauses only pick the moment of the kill.
		for range c.random.IntN(12) {
			c.produce(20)
			time.Sleep(time.Duration(c.random.IntN(120)) * time.Millisecond)
		}
		require.False(t, running.Exited(), running.Output())
		running.Kill()
	}

	// Rows far ahead close every window before them, and leave their own open.
	end := c.clock
	for partition := range int32(chaosPartitions) {
		c.put(partition, fmt.Appendf(nil, `{"ts": %d, "k": 0, "n": %d}`, chaosStart+end+100, c.sent))
		c.sent++
	}
	running := c.start()
	running.Await(t, c.hasRead("job", c.sent))
	terminate(t, running)
	c.run("fold", "job.sql", "--yes")
	t.Logf("%d kills, %d broker restarts, %d takeovers: %s", *kills, restarts, rivals, c.run("status", "job.sql", "--format", "json"))

	if *kills >= 200 { // fewer make too few epochs
		require.Equal(t, "true,true", c.sql(`SELECT bool_or(operation = 'replace'), max(summary['serac.epoch']::INT) > count(*) + 50 FROM chaos.history.snapshots`),
			"the job compacted, and expired snapshots")
	}

	var rows, sums []string
	for n := range c.sent {
		rows = append(rows, fmt.Sprint(n))
	}
	for window, sum := range c.windows {
		start := time.Unix(int64(chaosStart+window[0]), 0).UTC().Format("2006-01-02T15:04:05-07:00")
		sums = append(sums, fmt.Sprint(start, " ", window[1], " ", sum[0], " ", sum[1]))
	}
	properties := merged(rest, store.Properties())
	history := c.readBack(properties, pyScan{Table: "chaos.history", Columns: []string{"n"}})
	require.True(t, slices.Equal(slices.Sorted(slices.Values(rows)), history), "%d rows were sent, and the history has %d", c.sent, len(history))
	require.Equal(t, slices.Sorted(slices.Values(sums)), c.readBack(properties, pyScan{Table: "chaos.sums", Columns: []string{"window_start", "k", "events", "total"}}))
}
