package job_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"serac/internal/sql/syntax"
	"serac/internal/storage/protoschema"
	"serac/internal/stream/correct"
	"serac/internal/stream/job"
)

// fakeTopic is the one partition of a topic on an imitation of a broker, as a read_committed consumer sees it.
type fakeTopic struct {
	client   *kgo.Client
	messages []*kgo.Record
}

func (c *sinkCase) startBroker() string { return c.startBrokerWith("out") }

func (c *sinkCase) startBrokerWith(topic string) string {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, topic))
	require.NoError(c.t, err)
	c.t.Cleanup(cluster.Close)
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.ConsumeTopics(topic), kgo.DefaultProduceTopic(topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(50*time.Millisecond), kgo.ProducerLinger(0))
	require.NoError(c.t, err)
	c.t.Cleanup(client.Close)
	c.topic = &fakeTopic{client: client}
	return "'topic' = '" + topic + "', 'properties.bootstrap.servers' = '" + cluster.ListenAddrs()[0] + "'"
}

// consume reads up to a message of its own, which an open transaction would keep from it.
func (c *sinkCase) consume() []*kgo.Record {
	ctx, cancel := context.WithTimeout(c.t.Context(), 30*time.Second)
	defer cancel()
	require.NoError(c.t, c.topic.client.ProduceSync(ctx, kgo.StringRecord("end")).FirstErr())
	for {
		fetches := c.topic.client.PollFetches(ctx)
		require.NoError(c.t, fetches.Err())
		for _, record := range fetches.Records() {
			if string(record.Value) == "end" {
				return c.topic.messages
			}
			c.topic.messages = append(c.topic.messages, record)
		}
	}
}

func (c *sinkCase) produced() (rows []string) {
	for _, record := range c.consume() {
		rows = append(rows, flat(c.t, string(record.Value)))
	}
	return rows
}

// keysAndValues spells a tombstone with no value.
func (c *sinkCase) keysAndValues() (lines []string) {
	for _, record := range c.consume() {
		require.True(c.t, record.Value == nil || len(record.Value) > 0)
		lines = append(lines, strings.TrimSpace(string(record.Key)+" "+string(record.Value)))
	}
	return lines
}

func TestUpdatesReachATopicAsUpsertsAndAsChanges(t *testing.T) {
	t.Parallel()
	const few = "SELECT k, count(*) FROM s GROUP BY k HAVING count(*) < 3"
	upserts, changes := newSinkCase(t, "upsert-kafka"), newSinkCase(t, "kafka")
	upserts.also("'value.fields-include' = 'EXCEPT_KEY'")
	upserts.declare("k STRING, n BIGINT", few)
	changes.also("'format' = 'debezium-json'")
	changes.declare("k STRING, n BIGINT", few)
	for _, c := range []*sinkCase{upserts, changes} {
		c.append("in.jsonl", ones(1, 2, 3)...)
		a := attempt{}
		a.BatchBytes, a.EpochBatches = 1, 1
		c.run(a)
	}
	require.Equal(t, []string{`{"k":"a"} {"n":1}`, `{"k":"a"} {"n":2}`, `{"k":"a"}`}, upserts.keysAndValues())
	created, deleted := `{"before":null,"after":{"k":"a","n":%d},"op":"c"}`, `{"before":{"k":"a","n":%d},"after":null,"op":"d"}`
	sent := []string{fmt.Sprintf(created, 1), fmt.Sprintf(deleted, 1), fmt.Sprintf(created, 2), fmt.Sprintf(deleted, 2)}
	require.Equal(t, sent, changes.keysAndValues())

	changes.declare("k STRING, n BIGINT", "SELECT k, count(*) FROM s GROUP BY k")
	changes.run(attempt{})
	require.Equal(t, append(sent, `{"before":null,"after":null,"op":"t"}`, fmt.Sprintf(created, 3)), changes.keysAndValues())

	upserts.declare("k STRING, n BIGINT", "SELECT k, count(*) FROM s GROUP BY k")
	var warned string
	upserts.backfillSink(attempt{Options: job.Options{Alarm: func(line string) { warned = line }}})
	require.Equal(t, []string{`{"k":"a"} {"n":3}`}, upserts.keysAndValues()[3:])
	require.Contains(t, warned, "keeps its last message")

	upserts.declare("n BIGINT, k STRING", "SELECT count(*), k FROM s GROUP BY k")
	require.ErrorContains(t, upserts.try(attempt{}), "may have two rows with one key")
}

func (c *sinkCase) backfillSink(a attempt) {
	require.NoError(c.t, c.world.with(a, func(j *job.Job) error {
		_, _, err := correct.Backfill(c.t.Context(), j, correct.Backfilling{Names: []syntax.Name{{Parts: []string{"db", "sink"}}}}, agree)
		return err
	}))
}

// moveToNewTopic holds from the next declaration.
func (c *sinkCase) moveToNewTopic() {
	c.with = " WITH ('connector' = 'upsert-kafka', 'key.format' = 'json', " + c.startBrokerWith("anew") + ")"
}

func TestARewindSaysHowToGetATopicWithNoStaleKey(t *testing.T) {
	t.Parallel()
	const counts = "SELECT k, count(*) FROM s GROUP BY k"
	c := newSinkCase(t, "upsert-kafka")
	c.declare("k STRING, n BIGINT", counts)
	c.append("in.jsonl", ones(1)...)
	before := c.run(attempt{}).Epoch
	c.append("in.jsonl", `{"t":3,"k":"b","v":1}`)
	c.run(attempt{})
	require.NoError(t, c.world.with(attempt{}, func(j *job.Job) error {
		_, err := correct.Rewind(t.Context(), j, epoch(before), func(plan []string, _ bool) error {
			require.Contains(t, strings.Join(plan, "\n"), "give the sink a new, empty 'topic', and run `serac backfill")
			return nil
		})
		return err
	}))
	c.moveToNewTopic()
	c.declare("k STRING, n BIGINT", counts)
	c.backfillSink(attempt{})
	require.Equal(t, []string{`{"k":"a"} {"k":"a","n":1}`}, c.keysAndValues())
}

func TestANewTopicGetsJustTheKeysThatAreLeft(t *testing.T) {
	t.Parallel()
	for _, history := range []bool{true, false} {
		c, warned := newSinkCase(t, "upsert-kafka"), ""
		a := attempt{Options: job.Options{Alarm: func(line string) { warned += line }}}
		declare := func(having string) {
			if c.declare("k STRING, n BIGINT", "SELECT k, count(*) FROM s GROUP BY k "+having); !history {
				c.sql = strings.Replace(c.sql, ", 'history.table' = 'db.history'", "", 1)
			}
		}
		declare("")
		c.append("in.jsonl", append(ones(1, 2), `{"t":3,"k":"b","v":1}`)...)
		c.run(a)
		declare("HAVING count(*) > 1")
		c.run(a)
		said := warned

		warned = ""
		c.moveToNewTopic()
		declare("HAVING count(*) > 1")
		if history {
			require.Regexp(t, "new, empty 'topic', and run `serac backfill .*test.sql db.sink`", said)
			c.backfillSink(a)
		} else {
			require.Regexp(t, "new, empty 'topic', and run `serac rewind .*test.sql --to 0` and then the job", said)
			require.NoError(t, c.rewind(a, epoch(0)))
			c.run(a)
		}
		require.Equal(t, []string{`{"k":"a"} {"k":"a","n":2}`}, c.keysAndValues())
		require.Empty(t, warned)
	}
}

func TestATruncatedSourceSendsATombstoneForEachKey(t *testing.T) {
	t.Parallel()
	c := newSinkCase(t, "upsert-kafka")
	c.declare("k STRING, v INT", "SELECT k, v FROM s")
	c.sql = strings.Replace(c.sql, simpleSource, `CREATE TABLE s (k STRING PRIMARY KEY NOT ENFORCED, v INT)
		WITH ('connector' = 'filesystem', 'path' = 'in.jsonl', 'format' = 'debezium-json');`, 1)
	c.append("in.jsonl", `{"op":"c","after":{"k":"a","v":1}}`)
	c.run(attempt{})
	c.append("in.jsonl", `{"op":"t"}`, `{"op":"c","after":{"k":"b","v":2}}`)
	c.run(attempt{})
	require.Equal(t, []string{`{"k":"a"} {"k":"a","v":1}`, `{"k":"a"}`, `{"k":"b"} {"k":"b","v":2}`}, c.keysAndValues())
}

// registryOf imitates a schema registry that has a Protobuf schema for keys, and takes one of Avro for values.
func registryOf(t *testing.T, protobuf string) (url string, registered func() string) {
	var mu sync.Mutex
	var schema struct{ Schema string }
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		answer := map[string]any{"id": 7}
		switch r.URL.Path {
		case "/subjects/out-key/versions/latest", "/schemas/ids/9":
			answer = map[string]any{"id": 9, "schema": protobuf, "schemaType": "PROTOBUF"}
		case "/subjects/out-value/versions":
			_ = json.NewDecoder(r.Body).Decode(&schema) // the test parses it
		case "/subjects/strict":
			w.WriteHeader(http.StatusNotFound)
			answer["error_code"] = 40403
		case "/compatibility/subjects/strict/versions/latest":
			answer["messages"] = []string{"a field is gone"}
		default:
			w.WriteHeader(http.StatusNotFound)
			answer["error_code"] = 40401
		}
		_ = json.NewEncoder(w).Encode(answer) // the job would fail
	}))
	t.Cleanup(server.Close)
	return server.URL, func() string {
		mu.Lock()
		defer mu.Unlock()
		return schema.Schema
	}
}

func TestTheLibrariesOfAvroAndProtobufReadWhatIsSent(t *testing.T) {
	t.Parallel()
	const text = `syntax = "proto3"; import "google/protobuf/timestamp.proto"; message Other {}
		message Row { sint32 n = 1; string price = 2; google.protobuf.Timestamp at = 3; repeated double list = 4; map<string, int64> tags = 5;
			message Inner { bytes raw = 1; bool yes = 2; } Inner nested = 6; enum Kind { none = 0; a = 1; } Kind k = 7; optional float nothing = 8; }`
	url, registered := registryOf(t, text)
	c := newSinkCase(t, "kafka")
	c.also(`'key.fields' = 'n;price;at;list;tags;nested;k;nothing', 'key.format' = 'protobuf-confluent', 'key.protobuf-confluent.url' = '` + url +
		`', 'key.protobuf-confluent.message-class-name' = 'Row', 'value.format' = 'avro-confluent', 'value.avro-confluent.url' = '` + url + "'")
	c.declare("n BIGINT NOT NULL, price DECIMAL(20, 2), `at` TIMESTAMP, list ARRAY<DOUBLE>, tags MAP<STRING, BIGINT>, nested ROW<raw BYTES, yes BOOLEAN>, "+
		"k STRING, nothing FLOAT, sent TIMESTAMP METADATA FROM 'timestamp', headers MAP<STRING, STRING> METADATA, o BIGINT METADATA FROM 'offset' VIRTUAL",
		"SELECT -v, -1.29, t - INTERVAL 1500 MILLISECOND, [0.5, 2], MAP {'x': -3}, {'raw': 'hi'::BLOB, 'yes': true}, k, NULL, t, MAP {'h': k} FROM s")
	c.append("in.jsonl", ones(1)...)
	_, err := c.check()
	require.NoError(t, err)
	require.Empty(t, registered(), "check changes nothing")
	c.run(attempt{})
	record := c.consume()[0]
	require.Equal(t, []any{int64(1000), []kgo.RecordHeader{{Key: "h", Value: []byte("a")}}}, []any{record.Timestamp.UnixMilli(), record.Headers})

	require.Equal(t, []byte{0, 0, 0, 0, 7}, record.Value[:5])
	var value map[string]any
	rest, err := avro.MustParse(registered()).Decode(record.Value[5:], &value)
	require.NoError(t, err)
	require.Empty(t, rest)
	require.Equal(t, map[string]any{
		"n": int64(-1), "price": big.NewRat(-129, 100), "at": time.UnixMilli(-500).UTC(), "list": []any{0.5, 2.0}, "tags": map[string]any{"x": int64(-3)},
		"nested": map[string]any{"raw": []byte("hi"), "yes": true}, "k": "a", "nothing": nil,
	}, value)

	require.Equal(t, []byte{0, 0, 0, 0, 9, 2, 2}, record.Key[:7])
	file, err := protoschema.Compile(t.Context(), text, nil)
	require.NoError(t, err)
	key := dynamicpb.NewMessage(file.Messages().Get(1))
	require.NoError(t, proto.Unmarshal(record.Key[7:], key))
	require.JSONEq(t, `{"n": -1, "price": "-1.29", "at": "1969-12-31T23:59:59.500Z", "list": [0.5, 2], "tags": {"x": "-3"},
		"nested": {"raw": "aGk=", "yes": true}, "k": "a"}`, protojson.Format(key))

	right := c.sql
	for change, says := range map[[2]string]string{
		{"'topic' = 'out'", "'topic' = 'otu'"}:                                          "the Kafka topic otu does not exist",
		{"'value.format'", "'value.avro-confluent.subject' = 'strict', 'value.format'"}: "do not fit the subject strict (a field is gone)",
		{"nothing FLOAT", "nothing DATE"}:                                               "the column nothing does not fit the field Row.nothing, which is float",
	} {
		c.sql = strings.Replace(right, change[0], change[1], 1)
		_, err := c.check()
		require.ErrorContains(t, err, says)
	}
	c.sql = strings.Replace(right, "SELECT -v", "SELECT v * 3000000000", 1)
	c.append("in.jsonl", ones(2)...)
	require.ErrorContains(t, c.try(attempt{}), "n is 3000000000 in a row, which does not fit the sint32")
	require.EqualValues(t, 1, c.status().Read, "it stops before the commit")
}

func TestATopicThatIsAheadOfItsCheckpointSkipsNoRow(t *testing.T) {
	t.Parallel()
	c, backup := newSinkCase(t, "kafka"), t.TempDir()
	c.declare("n INT", "SELECT epoch(t)::INT FROM s")
	c.append("in.jsonl", ones(1)...)
	c.run(attempt{})
	warehouse := filepath.Join(c.dir, "warehouse")
	require.NoError(t, os.CopyFS(backup, os.DirFS(warehouse)))
	c.append("in.jsonl", ones(2)...)
	c.run(attempt{})
	require.NoError(t, errors.Join(os.RemoveAll(warehouse), os.CopyFS(warehouse, os.DirFS(backup))))

	c.append("in.jsonl", ones(3)...)
	require.ErrorContains(t, c.try(attempt{}), "Run `serac rewind` with --to an epoch before 5")
	require.NoError(t, c.rewind(attempt{}, epoch(4)))
	c.run(attempt{})
	c.has("1", "2", "2", "3")
}

func TestATopicIsASinkWhereItIsWrittenAndASourceWhereItIsRead(t *testing.T) {
	t.Parallel()
	c := newSinkCase(t, "kafka")
	c.append("row.proto", `syntax = "proto3"; message Row { int32 n = 1; }`)
	c.also("'format' = 'protobuf', 'protobuf.schema-file' = 'row.proto'")
	c.also("'scan.bounded.mode' = 'latest-offset', 'sink.transactional-id-prefix' = 'ours'")
	c.declare("n INT", "SELECT epoch(t)::INT FROM s")
	c.sql = strings.ReplaceAll(c.sql, "db.sink", "both_ways") + "CREATE TABLE db.back AS SELECT n FROM both_ways;"
	c.append("in.jsonl", ones(1, 2)...)
	c.run(attempt{})
	c.run(attempt{})
	require.Equal(t, []string{"1", "2"}, c.rows("db.back", "n"))
}
