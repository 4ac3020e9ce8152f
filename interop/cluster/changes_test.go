package cluster

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"serac/interop/servers"
)

const itemsJob = `CREATE TABLE items (
  id BIGINT PRIMARY KEY NOT ENFORCED, name STRING, stock INT NOT NULL, price DECIMAL(30, 2), weight DOUBLE, sold BOOLEAN,
  born DATE, wall TIMESTAMP_NTZ, seen TIMESTAMP
) WITH (%s, 'format' = 'debezium-json',
  'debezium-json.decimal.format' = 'base64', 'debezium-json.date.format' = 'epoch_days', 'timestamp.format' = 'epoch_us');
CREATE TABLE db.items AS SELECT name AS title, * EXCLUDE (name) FROM items;`

// itemFields differ from what the options say of a message with no schema: the scale is 1, and the unit a millisecond.
const itemFields = `[{"field":"id","type":"int64"},{"field":"name","type":"string"},{"field":"stock","type":"int32"},
{"field":"price","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"1"}},
{"field":"weight","type":"double"},{"field":"sold","type":"boolean"},{"field":"born","type":"int32","name":"io.debezium.time.Date"},
{"field":"wall","type":"int64","name":"io.debezium.time.Timestamp"},
{"field":"seen","type":"string","name":"io.debezium.time.ZonedTimestamp"}]`

// shop sends changes as Debezium does: those of one key to one partition.
type shop struct {
	*topic
	random  *rand.Rand
	changes int
}

// change sends a message, or a tombstone for "".
func (s *shop) change(id int, message string) {
	record := &kgo.Record{Topic: s.name, Partition: int32(id % s.partitions), Key: fmt.Append(nil, id)}
	if message != "" {
		record.Value = []byte(message)
		s.changes++
	}
	require.NoError(s.t, s.client.ProduceSync(context.Background(), record).FirstErr())
	s.sent++
}

func (s *shop) row(id int) string {
	pick := func(values ...string) string { return values[s.random.IntN(len(values))] }
	bytes := make([]byte, 1+s.random.IntN(11))
	for i := range bytes {
		bytes[i] = byte(s.random.Uint32())
	}
	price := `"` + base64.StdEncoding.EncodeToString(bytes) + `"`
	return fmt.Sprintf(`{"id":%d,"name":%s,"stock":%d,"price":%s,"weight":%s,"sold":%s,"born":%d,"wall":%d,"seen":%s}`,
		id, pick(`"東京 \"a\"\n"`, `""`, `"12"`, "null"), s.changes,
		pick(price, price, price, `"1234"`, `{"scale":1,"value":`+price+"}", "-12.5", "null"),
		pick("0.1", "1.0E-7", "0.0", `"NaN"`, "-3", "null"), pick("true", "false", "null"), s.random.IntN(60000)-30000,
		s.random.Int64N(4e12)-2e12, pick(`"2026-01-05T03:04:05.678901Z"`, `"1969-12-31T23:59:59+09:00"`, "null"))
}

// trade sends some changes to 60 keys, with and without a schema and an old row.
func (s *shop) trade(changes int) {
	for range changes {
		id, op, before, after := s.random.IntN(60), "u", "null", "null"
		switch s.random.IntN(6) {
		case 0:
			op, after = "c", s.row(id)
		case 1:
			op, before = "d", fmt.Sprintf(`{"id":%d,"name":null,"stock":null}`, id)
		case 2:
			before, after = s.row(id), s.row(id)
		case 3:
			before, after = s.row(id), s.row((id+s.partitions)%60)
		default:
			after = s.row(id)
		}
		message := fmt.Sprintf(`{"before":%s,"after":%s,"source":{"table":"items"},"op":"%s"}`, before, after, op)
		if s.random.IntN(2) == 0 {
			message = fmt.Sprintf(`{"schema":{"type":"struct","fields":[{"field":"before","type":"struct","fields":%s},`+
				`{"field":"after","type":"struct","fields":%[1]s}]},"payload":%s}`, itemFields, message)
		}
		s.change(id, message)
		if op == "d" {
			s.change(id, "")
		}
	}
}

// One copy of a topic of changes starts on Flink, comes back, and goes there again. The other stays here.
func TestChangesOnFlink(t *testing.T) {
	s := &shop{topic: newTopic(t, 2), random: rand.New(rand.NewPCG(3, 4))}
	job := fmt.Sprintf(itemsJob, s.options())
	stays, moves := newUser(t, strings.Replace(job, s.options(), s.options()+toTheEnd, 1)), newUser(t, job)
	level := func() {
		t.Helper()
		stays.run("run", "job.sql")
		want := stays.rows("FROM db.items")
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(time.Second) {
			require.Empty(t, moves.status().Flink.Failure)
			if slices.Equal(want, moves.rows("FROM db.items")) {
				break
			}
		}
		sameTables(stays, moves, "db.items")
	}
	back := func(flags ...string) {
		t.Helper()
		moves.runLocally(s.changes, append(flags, "--engine", "local")...)
		level()
		require.Equal(t, stays.status(), moves.status())
	}
	const equalityDeletes = "SELECT count(*) > 0 AS any FROM db.items.files WHERE content = 2"

	s.trade(150)
	moves.run(onFlink(t, "--detach")...)
	level()
	var plan json.RawMessage // with a second reader of the topic, the offsets would say nothing of the table
	require.NoError(t, servers.CallJSON("GET", flink(t).JobManagerURL+"/jobs/"+moves.status().Flink.JobID+"/plan", nil, &plan))
	require.Equal(t, 1, strings.Count(string(plan), "TableSourceScan"))
	s.trade(30)
	level()
	require.Contains(t, moves.run("stop", "job.sql"), "at the savepoint")
	s.trade(30)
	require.Contains(t, moves.run("run", "job.sql", "--engine", "flink", "--detach"), "resumed on Flink from")
	level()
	moves.run("stop", "job.sql")

	// The local job needs none of the records that Flink has read, and updates rows among its equality deletes.
	s.forget()
	s.trade(20)
	back("--set", "maintenance.enabled=false")
	require.Equal(t, []string{"any", "true"}, moves.rows(equalityDeletes))
	moves.run("sql", "CALL system.rewrite_data_files(table => 'db.items', options => map('rewrite-all', 'true'))")
	require.Equal(t, []string{"any", "false"}, moves.rows(equalityDeletes))
	level()

	// Flink deletes and replaces rows that it has never seen, also after a compaction under it.
	s.trade(40)
	require.Contains(t, moves.run(onFlink(t, "--parallelism", "2", "--detach")...), "submitted to Flink")
	level()
	moves.run("sql", "CALL system.rewrite_data_files('db.items')")
	s.trade(40)
	s.change(1, `{"op":"c","after":{"id":1,"name":"large","stock":1}}`)
	level()

	// What Flink cannot apply stops it, and the local job goes on from there.
	s.trade(10)
	s.change(1, `{"op":"c","after":{"id":61,"name":"large","stock":1}}`)
	s.change(1, `{"op":"u","after":{"id":61,"name":"__debezium_unavailable_value","stock":2}}`)
	s.trade(10)
	moves.await("the failure", func(s status) bool { return s.Flink.Failure != "" })
	require.Regexp(t, "^name: the change leaves this large value out, at offset .* --engine local$", moves.status().Flink.Failure)
	moves.run("stop", "job.sql")
	back()
	require.Equal(t, []string{"title,stock", "large,2"}, moves.rows("SELECT title, stock FROM db.items WHERE id = 61"))

	// The job's own upkeep removes the equality deletes.
	local := servers.Start(t, moves.command("run", "job.sql", "--set", "execution.checkpointing.interval=100ms"))
	moves.await("a compaction", func(status) bool {
		s.trade(1)
		return slices.Contains(moves.rows(equalityDeletes), "false")
	})
	level()
	local.Kill()
}

// forget deletes every record but a partition's last two, of which one may be a tombstone that came after the last change.
func (s *shop) forget() {
	admin := kadm.NewClient(s.client)
	ends, err := admin.ListEndOffsets(context.Background(), s.name)
	require.NoError(s.t, err)
	offsets := kadm.Offsets{}
	ends.Each(func(end kadm.ListedOffset) { offsets.AddOffset(end.Topic, end.Partition, end.Offset-2, -1) })
	_, err = admin.DeleteRecords(context.Background(), offsets)
	require.NoError(s.t, err)
}

// Each of these would give another value on Flink, or none, than here.
func TestChangesThatStopFlink(t *testing.T) {
	const typed = `{"schema":{"type":"struct","fields":[{"field":"after","type":"struct","fields":[{"field":"id","type":"int64"},%s]}]},` +
		`"payload":{"op":"c","after":{"id":1,%s}}}`
	for i, c := range [][2]string{
		{`{"op":"t"}`, "Flink cannot empty the table for a truncate"},
		{`{"op":"d","before":null}`, "the change lacks its row"},
		{`{"op":"c","after":{"id":1,"price":"1234"}}`, `price: Flink cannot read "1234" as DECIMAL`},
		{`{"op":"c","after":{"id":1,"Name":"a"}}`, "name: the row has this key in another letter case"},
		{fmt.Sprintf(typed, `{"field":"name","type":"bytes"}`, `"name":"YQ=="`), `name: Flink cannot read "YQ==" as STRING`},
	} {
		p := newNamedTopic(t, fmt.Sprint(i), 1, nil)
		p.send(c[0])
		u := newUser(t, "CREATE TABLE items (id BIGINT PRIMARY KEY NOT ENFORCED, name STRING, price DECIMAL(9, 2)) WITH ("+p.options()+toTheEnd+
			", 'format' = 'debezium-json'); CREATE TABLE db.items AS FROM items")
		require.Contains(t, u.fails(onFlink(t, "--flink-set", "restart-strategy.type=none")...), c[1])
	}
}

// The exported script runs in Flink's own client, on a table that the local job has filled.
func TestExportedChanges(t *testing.T) {
	p := newTopic(t, 1)
	job := `SET 'table.local-time-zone' = 'Asia/Tokyo';
		CREATE TABLE rates (code STRING, day DATE, at TIMESTAMP, step DECIMAL(4, 1), rate FLOAT NOT NULL, fixed BOOLEAN NOT NULL,
			PRIMARY KEY (at, code, step) NOT ENFORCED
		) WITH (` + p.options() + toTheEnd + `, 'format' = 'debezium-json',
			'debezium-json.decimal.format' = 'string', 'timestamp.format' = 'epoch_ms');
		CREATE TABLE db.rates PARTITIONED BY (days(at), code) TBLPROPERTIES ('format-version' = '3') AS FROM rates`
	stays, moves := newUser(t, job), newUser(t, job)
	row := func(code string, hours int, rate string) string {
		return fmt.Sprintf(`{"code":%q,"day":"2026-01-05","at":%d,"step":"1.50","rate":%s,"fixed":true}`, code, hours*3_600_000, rate)
	}
	send := func(op, before, after string) {
		p.send(fmt.Sprintf(`{"before":%s,"after":%s,"op":%q}`, before, after, op))
	}
	for hours := range 4 {
		send("r", "null", row("a", hours, "1"))
	}
	moves.run("run", "job.sql")
	send("d", `{"code":"a","at":"1970-01-01T09:00:00","step":1.5}`, "null")
	send("u", row("a", 1, "1"), row("b/c", 100, `"NaN"`))
	send("u", "null", row("b/c", 100, "0.1"))
	send("u", "null", row("a", 2, `"2.5"`))
	send("c", "null", row("d", -100, "3"))
	send("d", row("d", -100, "3"), "null")
	p.send("", `{"schema":null,"payload":null}`, `{"op":"m"}`)
	stays.run("run", "job.sql")
	moves.exportAndRun("job.sql", "--hand-over")
	sameTables(stays, moves, "db.rates")
	require.Contains(t, moves.fails("run", "job.sql", "--engine", "local"), "Make sure that it runs nowhere")
	moves.run("stop", "job.sql", "--finished")

	// An edit takes effect on the way back, over the rows that Flink left.
	job += "; CREATE TABLE db.low AS SELECT * FROM rates WHERE rate < 2"
	for _, u := range []*user{stays, moves} {
		u.write("job.sql", job)
		require.NotContains(t, u.run("run", "job.sql", "--engine", "local"), "6 read")
	}
	sameTables(stays, moves, "db.rates", "db.low")
	require.Equal(t, stays.status(), moves.status())
}
