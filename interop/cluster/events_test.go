package cluster

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

type topic struct {
	t          *testing.T
	name       string
	client     *kgo.Client
	partitions int
	sent       int
}

func newTopic(t *testing.T, partitions int) *topic {
	t.Helper()
	return newNamedTopic(t, "events", partitions, nil)
}

func newNamedTopic(t *testing.T, name string, partitions int, settings map[string]*string) *topic {
	t.Helper()
	needCluster(t)
	p := &topic{t: t, name: t.Name() + "-" + name, client: kafka(t).Client(), partitions: partitions}
	_, err := kadm.NewClient(p.client).CreateTopic(context.Background(), int32(partitions), 1, settings, p.name)
	require.NoError(t, err)
	return p
}

// options are those of a source that reads the topic.
func (p *topic) options() string {
	return fmt.Sprintf("'connector' = 'kafka', 'topic' = '%s', 'properties.bootstrap.servers' = '%s'", p.name, kafka(p.t).Address)
}

const toTheEnd = ", 'scan.bounded.mode' = 'latest-offset'"

// send deals messages out to the partitions in turn. An empty one is a tombstone.
func (p *topic) send(messages ...string) {
	p.t.Helper()
	records := make([]*kgo.Record, len(messages))
	for i, message := range messages {
		records[i] = &kgo.Record{Topic: p.name, Partition: int32(p.sent % p.partitions), Key: fmt.Append(nil, "k", p.sent)}
		p.sent++
		if message != "" {
			records[i].Value = []byte(message)
		}
	}
	require.NoError(p.t, p.client.ProduceSync(context.Background(), records...).FirstErr())
}

// events come about four to a second, out of order, and one in twelve far behind.
// Their times are multiples of 250 ms, so many fall exactly on a bound, a watermark or a gap.
func events(count int) []string {
	random, start := rand.New(rand.NewPCG(7, 7)), time.Date(2026, 1, 5, 14, 59, 0, 0, time.UTC)
	messages := make([]string, count)
	for i := range messages {
		behind := random.IntN(12)
		if random.IntN(12) == 0 {
			behind = 12 + random.IntN(120)
		}
		ts := start.Add(time.Duration(i-behind) * 250 * time.Millisecond)
		messages[i] = fmt.Sprintf(`{"id":%d,"ts":%q,"user_id":%d,"page":"/p%d","n":%d,"amount":%d.%02d}`,
			i, ts.Format(time.RFC3339Nano), random.IntN(8), random.IntN(3), 2_000_000_000-random.IntN(9), random.IntN(90), random.IntN(100))
		if i%97 == 50 {
			messages[i] = []string{`{"id":`, `{"id":1.5,"ts":"2026-01-05T14:00:00Z"}`, `{"id":1}`, `{"id":1,"ts":"2999-01-01T00:00:00Z"}`, ""}[i/97%5]
		}
	}
	return messages
}

func clicks(options string) string {
	return `CREATE TABLE clicks (
  id BIGINT, ts TIMESTAMP, user_id BIGINT, page STRING, n INT, amount DECIMAL(10, 2),
  WATERMARK FOR ts AS ts - INTERVAL '2' SECOND
) WITH (` + options + ");\n"
}

const history = ", 'history.table' = 'db.clicks'"

// windows has a query for each kind of window, and each way of using one.
var windows = map[string]string{
	"db.tumble": `SELECT window_start, window_end, page, count(*) AS clicks, sum(n) AS n, avg(n) AS mean, count(DISTINCT user_id) AS users
		FROM TUMBLE(TABLE clicks, DESCRIPTOR(ts), INTERVAL '10' SECOND) GROUP BY ALL`,
	"db.hop": `SELECT window_start, count(*) FILTER (amount > 10) AS clicks, round(avg(amount), 2) AS mean
		FROM HOP(TABLE clicks, DESCRIPTOR(ts), INTERVAL '5' SECOND, INTERVAL '20' SECOND) GROUP BY window_start HAVING clicks > 3`,
	"db.cumulate": `SELECT window_start, window_end, sum(amount) AS total
		FROM CUMULATE((SELECT ts, amount * 2 AS amount FROM clicks WHERE page <> '/p0'), DESCRIPTOR(ts), INTERVAL '5' SECOND, INTERVAL '30' SECOND) GROUP BY 1, 2`,
	"db.session": `SELECT user_id, window_start, window_end, count(*) AS clicks, max(id) AS last
		FROM SESSION(TABLE clicks PARTITION BY user_id, DESCRIPTOR(ts), INTERVAL '3' SECOND) GROUP BY user_id, window_start, window_end`,
	"db.top": `SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY window_start, window_end ORDER BY total DESC, user_id) AS place
		FROM (SELECT window_start, window_end, user_id, sum(amount) AS total FROM TUMBLE(TABLE clicks, DESCRIPTOR(ts), INTERVAL '10' SECOND) GROUP BY ALL)) WHERE place <= 2`,
	"db.first": `SELECT window_end, page, id FROM TUMBLE(TABLE clicks, DESCRIPTOR(ts), INTERVAL '10' SECOND)
		QUALIFY row_number() OVER (PARTITION BY window_end, page ORDER BY ts, id) = 1`,
	"db.large": `SELECT id, ts, amount FROM clicks WHERE amount > 45`,
}

func createAll(queries map[string]string) (sql string, tables []string) {
	tables = slices.Sorted(maps.Keys(queries))
	for _, table := range tables {
		sql += "CREATE TABLE " + table + " AS " + queries[table] + ";\n"
	}
	return sql, tables
}

// The source's own tables. The engines word their reasons differently.
const (
	lateRows     = "job_job.clicks_late"
	rejectedRows = "(SELECT * EXCLUDE (_reason) FROM job_job.clicks_rejected)"
)
