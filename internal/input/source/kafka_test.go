package source

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A broker is an imitation of Kafka on loopback, with the topic t.
type broker struct {
	*kfake.Cluster
	t      *testing.T
	client *kgo.Client
	admin  *kadm.Client
}

func newBroker(t *testing.T, partitions int32, opts ...kfake.Opt) *broker {
	t.Helper()
	t.Parallel()
	cluster, err := kfake.NewCluster(append(opts, kfake.NumBrokers(2), kfake.SeedTopics(partitions, "t"))...)
	must(t, err)
	t.Cleanup(cluster.Close)
	b := &broker{Cluster: cluster, t: t}
	b.connect()
	return b
}

// connect forgets what the producer knew of the topics.
func (b *broker) connect() {
	b.client = b.newClient()
	b.admin = kadm.NewClient(b.client)
}

func (b *broker) newClient(opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(b.ListenAddrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.DefaultProduceTopic("t"), kgo.ProducerLinger(0))...)
	must(b.t, err)
	b.t.Cleanup(client.Close)
	return client
}

func (b *broker) config(options ...string) Config {
	return liveConfig(append([]string{"connector", "kafka", "topic", "t", "properties.bootstrap.servers", strings.Join(b.ListenAddrs(), ",")}, options...)...)
}

func (b *broker) bounded(options ...string) Config {
	return b.config(append([]string{"scan.bounded.mode", "latest-offset"}, options...)...)
}

func message(partition int32, id int) *kgo.Record {
	return &kgo.Record{Partition: partition, Value: fmt.Appendf(nil, `{"id":%d,"name":"x"}`, id), Timestamp: time.UnixMilli(int64(id) * 1000)}
}

func (b *broker) put(records ...*kgo.Record) {
	b.t.Helper()
	must(b.t, b.client.ProduceSync(b.t.Context(), records...).FirstErr())
}

func (b *broker) send(partition int32, ids ...int) {
	b.t.Helper()
	for _, id := range ids {
		b.put(message(partition, id))
	}
}

// transact sends a record to partition 0, and returns what ends its transaction.
func (b *broker) transact(id int) func(commit bool) {
	client := b.newClient(kgo.TransactionalID(fmt.Sprint("writer", id)))
	must(b.t, client.BeginTransaction())
	must(b.t, client.ProduceSync(b.t.Context(), message(0, id)).FirstErr())
	return func(commit bool) { must(b.t, client.EndTransaction(b.t.Context(), kgo.TransactionEndTry(commit))) }
}

func (r run) sorted() run {
	slices.Sort(r.records)
	return r
}

func TestKafkaResumesAfterAnyBatch(t *testing.T) {
	b := newBroker(t, 2)
	must(t, b.CreateTopic("u", 1, nil))
	b.put(message(0, 1), message(0, 2), message(1, 3), &kgo.Record{Topic: "u", Value: []byte("{\n\"id\": 4}\n")}, message(0, 5))
	cfg := b.bounded("topic", "t;u")
	cfg.BatchBytes = 1
	for batches := range 5 {
		first := read(t, cfg, nil, batches)
		second := readAll(t, cfg, first.position)
		second.records = append(second.records, first.records...)
		end := second.sorted().expect(t, "t/0 0: 1|x", "t/0 1: 2|x", "t/0 2: 5|x", "t/1 0: 3|x", "u/0 0: 4|(null)")
		if idle := readAll(t, cfg, end).expect(t); !idle.Equal(end) {
			t.Errorf("an idle run moved %s to %s", spelled(end), spelled(idle))
		}
	}
	delete(cfg.Options, "topic")
	cfg.Options["topic-pattern"] = "u|v"
	readAll(t, cfg, nil).expect(t, "u/0 0: 4|(null)")
}

func TestKafkaStartsAndEnds(t *testing.T) {
	b := newBroker(t, 1)
	b.send(0, 1, 2, 3)
	offsets := kadm.Offsets{}
	offsets.AddOffset("t", 0, 2, -1)
	must(t, b.admin.CommitAllOffsets(t.Context(), "g", offsets))
	all := []string{"t/0 0: 1|x", "t/0 1: 2|x", "t/0 2: 3|x"}
	for options, want := range map[string][]string{
		"properties.group.id new":                                                                     all,
		"scan.startup.mode earliest-offset properties.group.id g":                                     all,
		"scan.startup.mode latest-offset":                                                             nil,
		"scan.startup.mode group-offsets properties.group.id g":                                       all[2:],
		"scan.startup.mode group-offsets properties.group.id h properties.auto.offset.reset earliest": all,
		"scan.startup.mode timestamp scan.startup.timestamp-millis 1500":                              all[1:],
		"scan.startup.mode timestamp scan.startup.timestamp-millis 9000":                              nil,
		"scan.startup.mode specific-offsets scan.startup.specific-offsets partition:0,offset:1":       all[1:],
		"scan.bounded.mode specific-offsets scan.bounded.specific-offsets partition:0,offset:1":       all[:1],
		"scan.bounded.mode timestamp scan.bounded.timestamp-millis 3000":                              all[:2],
		"scan.bounded.mode group-offsets properties.group.id g scan.startup.mode earliest-offset":     all[:2],
	} {
		if r := readAll(t, b.bounded(strings.Fields(options)...), nil); r.err != nil || !slices.Equal(r.records, want) {
			t.Errorf("%s: got %q, %v", options, r.records, r.err)
		}
	}
	for options, want := range map[string]string{
		"properties.group.id g":                                                                 "already has offsets; set 'scan.startup.mode'",
		"scan.startup.mode group-offsets properties.group.id h":                                 "no offset for t/0",
		"scan.startup.mode specific-offsets scan.startup.specific-offsets partition:0,offset:9": "cannot start at 9",
		"scan.startup.mode specific-offsets scan.startup.specific-offsets partition:1,offset:0": "no offset for t/0",
		"topic nothing": "the topic nothing does not exist",
	} {
		expectError(t, readAll(t, b.bounded(strings.Fields(options)...), nil).err, want)
	}
	// The end is looked up once: the position has it before any record has come.
	cfg := b.bounded("scan.startup.mode", "latest-offset")
	start := read(t, cfg, nil, 0).position
	b.send(0, 4)
	readAll(t, cfg, start).expect(t, "t/0 3: 4|x")
}

func TestKafkaBoundedReadEndsPastMarkersAndAbortedRecords(t *testing.T) {
	b := newBroker(t, 1)
	b.transact(1)(true)
	b.transact(2)(false)
	b.transact(3)(true)
	b.transact(4)(false)
	end := b.transact(5)
	b.send(0, 6)
	position := readAll(t, b.bounded(), nil).expect(t, "t/0 0: 1|x", "t/0 4: 3|x")

	l := openLive(t, b.config(), position)
	if state := l.Partitions()[0]; state.CaughtUp || state.Lag != 2 {
		t.Errorf("with a transaction open, the state is %+v", state)
	}
	end(true)
	l.expect("t/0 8: 5|x", "t/0 9: 6|x")
}

func TestKafkaCompactedTopic(t *testing.T) {
	b := newBroker(t, 1)
	must(t, b.CreateTopic("c", 1, map[string]string{"cleanup.policy": "compact"}))
	for id, key := range []string{"z", "b", "a", "a", "b"} {
		record := message(0, id)
		record.Topic, record.Key, record.Timestamp = "c", []byte(key), time.Now() // kfake expires old records of any topic
		b.put(record)
	}
	b.put(&kgo.Record{Topic: "c", Key: []byte("gone")})
	b.Compact()
	r := readAll(t, b.bounded("topic", "c"), nil)
	r.expect(t, "c/0 0: 0|x", "c/0 3: 3|x", "c/0 4: 4|x", "c/0 5! gone")
	expectError(t, fmt.Errorf("%s", r.reasons), "tombstone", "'scan.tombstones' = 'skip'")
	readAll(t, b.bounded("topic", "c", "scan.tombstones", "skip"), nil).expect(t, "c/0 0: 0|x", "c/0 3: 3|x", "c/0 4: 4|x")
}

// answerFetches answers every fetch itself while the flag is set.
func (b *broker) answerFetches(on *atomic.Bool, answer func(*kmsg.FetchResponseTopicPartition)) {
	b.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		b.KeepControl()
		response := request.ResponseKind().(*kmsg.FetchResponse)
		for _, topic := range request.(*kmsg.FetchRequest).Topics {
			p := kmsg.NewFetchResponseTopicPartition()
			answer(&p)
			response.Topics = append(response.Topics, kmsg.FetchResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: []kmsg.FetchResponseTopicPartition{p}})
		}
		return response, nil, on.Load()
	})
}

func TestKafkaLostRecordsStopOrAreSkipped(t *testing.T) {
	for name, test := range map[string]struct {
		lose func(*broker)
		what string
		rest string
	}{
		"retention": {func(b *broker) { must(b.t, b.DeleteRecords("t", 0, 3)) }, "t/0 no longer has the offsets 1 to 2", "t/0 3: 4|x"},
		"new topic": {func(b *broker) {
			must(b.t, b.DeleteTopic("t"))
			must(b.t, b.CreateTopic("t", 1, nil))
			b.connect()
			b.send(0, 7)
		}, "deleted and created again", "t/0 0: 7|x"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBroker(t, 1)
			b.send(0, 1)
			position := readAll(t, b.bounded(), nil).position
			b.send(0, 2, 3, 4)
			var refuse atomic.Bool
			refuse.Store(true)
			b.answerFetches(&refuse, func(p *kmsg.FetchResponseTopicPartition) { p.ErrorCode = kerr.KafkaStorageError.Code })
			stopping, skipping := openLive(t, b.config(), position), openLive(t, b.config("scan.on-data-loss", "skip"), position)
			must(t, Reachable(t.Context(), b.config(), position, nil))
			test.lose(b)
			refuse.Store(false)

			records, err := stopping.rest()
			if expectError(t, err, test.what, "'scan.on-data-loss' = 'skip'"); records != nil {
				t.Errorf("got %q", records)
			}
			skipping.expect("t/0 1! ", test.rest)
			expectError(t, readAll(t, b.bounded(), position).err, test.what)
			expectError(t, Reachable(t.Context(), b.config("scan.on-data-loss", "skip"), position, skipping.Position()), test.what)

			r := readAll(t, b.bounded("scan.on-data-loss", "skip"), position)
			after := r.expect(t, "t/0 1! ", test.rest)
			if !strings.Contains(r.reasons[0], test.what) || !strings.Contains(spelled(after), `"skipped":[{"partition":"t/0","from":1,`) {
				t.Errorf("the reason is %q, and the position %s", r.reasons, spelled(after))
			}
			readAll(t, b.bounded(), after).expect(t)
		})
	}
}

func TestKafkaTruncatedLogStops(t *testing.T) {
	b := newBroker(t, 1)
	b.send(0, 1, 2, 3)
	l := openLive(t, b.config(), readAll(t, b.bounded(), nil).position)
	var diverge atomic.Bool
	diverge.Store(true)
	b.answerFetches(&diverge, func(p *kmsg.FetchResponseTopicPartition) { p.DivergingEpoch.Epoch, p.DivergingEpoch.EndOffset = 0, 1 })
	_, err := l.rest()
	expectError(t, err, "read up to offset 3", "from offset 1 on")
}

func TestKafkaAddedPartitionsStartAtTheirBeginning(t *testing.T) {
	b := newBroker(t, 1)
	b.send(0, 1)
	cfg := b.config("scan.startup.mode", "latest-offset", "scan.topic-partition-discovery.interval", "20 ms")
	l := openLive(t, cfg, nil)
	before := l.Position()
	_, err := b.admin.CreatePartitions(t.Context(), 1, "t")
	must(t, err)
	b.connect()
	b.send(1, 2)
	l.expect("t/1 0: 2|x")
	b.ShufflePartitionLeaders()
	b.connect()
	b.send(1, 3)
	l.expect("t/1 1: 3|x")
	openLive(t, cfg, before).expect("t/1 0: 2|x", "t/1 1: 3|x")
}

func TestKafkaIsNotCaughtUpWhilePausedOrFailing(t *testing.T) {
	b := newBroker(t, 2)
	l := openLive(t, b.config(), nil)
	l.expect()
	l.Pause([]string{"t/0"})
	l.until("the last answer to grow old", func([]string) bool { return !l.Partitions()[0].CaughtUp })
	b.send(0, 1)
	b.send(1, 2)
	got := l.until("the other partition", func(got []string) bool { return got != nil && l.Partitions()[1].CaughtUp })
	if !slices.Equal(got, []string{"t/1 0: 2|x"}) || l.Partitions()[0].CaughtUp {
		t.Errorf("got %q, with %+v", got, l.Partitions())
	}
	l.Pause(nil)
	l.expect("t/0 0: 1|x")

	var down atomic.Bool
	down.Store(true)
	b.ControlKey(int16(kmsg.Fetch), func(kmsg.Request) (kmsg.Response, error, bool) {
		b.KeepControl()
		if down.Load() {
			return nil, kerr.BrokerNotAvailable, true
		}
		return nil, nil, false
	})
	if l.expectLog("waiting for Kafka broker"); l.caughtUp() {
		t.Error("caught up in an outage")
	}
	b.send(0, 3)
	down.Store(false)
	l.expect("t/0 1: 3|x")
	l.expectLog("no longer waiting")
	l.Stop()
	if _, err := l.rest(); err != nil {
		t.Error(err)
	}
}

func TestKafkaGroupGetsOnlyCommittedOffsets(t *testing.T) {
	b := newBroker(t, 1)
	b.send(0, 1)
	l := openLive(t, b.config("properties.group.id", "g"), nil)
	l.expect("t/0 0: 1|x")
	l.Position()
	b.send(0, 2)
	l.expect("t/0 1: 2|x")
	l.Committed()
	must(t, l.Close())
	offsets, err := b.admin.FetchOffsets(t.Context(), "g")
	if offset, _ := offsets.Lookup("t", 0); err != nil || offset.At != 1 {
		t.Errorf("the group is at %d, %v", offset.At, err)
	}
}

func TestKafkaMetadataAndCSV(t *testing.T) {
	b := newBroker(t, 1)
	headers := []kgo.RecordHeader{{Key: "h", Value: []byte("1")}, {Key: "h", Value: []byte("2")}}
	b.put(&kgo.Record{Value: []byte("bad")}, &kgo.Record{Key: []byte("\xff"), Value: []byte("1;a")},
		&kgo.Record{Key: []byte("k"), Value: []byte("2;\"caf\xe9\n\"\r\n"), Headers: headers, Timestamp: time.UnixMilli(1500)})
	cfg := b.bounded("format", "csv", "csv.field-delimiter", ";", "encoding", "latin1")
	cfg.Metadata = map[string]string{}
	fields := testColumns.Fields()
	for _, field := range []arrow.Field{
		{Name: "topic", Type: arrow.BinaryTypes.String}, {Name: "partition", Type: arrow.PrimitiveTypes.Int32},
		{Name: "offset", Type: arrow.PrimitiveTypes.Int64}, {Name: "timestamp", Type: arrow.FixedWidthTypes.Timestamp_us},
		{Name: "timestamp-type", Type: arrow.BinaryTypes.String}, {Name: "key", Type: arrow.BinaryTypes.String, Nullable: true},
		{Name: "headers", Type: arrow.MapOf(arrow.BinaryTypes.String, arrow.BinaryTypes.String)},
	} {
		fields, cfg.Metadata[field.Name] = slices.Insert(fields, len(fields)-1, field), field.Name
	}
	cfg.Columns = arrow.NewSchema(fields, nil)
	batch := <-openLive(t, cfg, nil).Batches()
	got, err := json.Marshal(batch.Rows)
	must(t, err)
	const want = `[{"headers":[{"key":"h","value":"2"}],"id":2,"key":"k","name":"café\n","offset":2,"partition":0,` +
		`"timestamp":"1970-01-01T00:00:01.5Z","timestamp-type":"CreateTime","topic":"t"}]`
	var rows []map[string]any
	must(t, json.Unmarshal(got, &rows))
	if got, _ = json.Marshal(rows); string(got) != want || string(batch.Raw(0)) != "2;\"caf\xe9\n\"\r\n" {
		t.Errorf("got %s from %q", got, batch.Raw(0))
	}
	if len(batch.Rejects) != 2 || !strings.HasPrefix(batch.Rejects[1].Reason, `key: "\xff" is not valid UTF-8`) {
		t.Errorf("the rejects are %v", batch.Rejects)
	}
	cfg.Metadata["key"] = "offset"
	expectError(t, Validate(cfg), "column key: declare METADATA 'offset' as BIGINT")
	cfg.Metadata["key"] = "colour"
	expectError(t, Validate(cfg), "no METADATA 'colour'")
}

func TestKafkaSecretsStayHidden(t *testing.T) {
	b := newBroker(t, 1, kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-256", "ann", `hidden"word`))
	must(t, b.CreateTopic("hidden-topic", 1, nil))
	cfg := b.bounded("topic", "hidden-topic", "properties.security.protocol", "SASL_PLAINTEXT", "properties.sasl.mechanism", "SCRAM-SHA-256",
		"properties.sasl.jaas.config", `a.ScramLoginModule required username="ann" password="hidden\"word";`)
	cfg.Shown = map[string]string{"topic": "${TOPIC}", "properties.bootstrap.servers": "${BROKERS}"}
	position := readAll(t, cfg, nil).expect(t)
	cfg.Options["properties.sasl.jaas.config"] = `username="ann" password="hidden but wrong"`
	wrong := Probe(t.Context(), cfg)
	expectError(t, wrong, "${BROKERS}", "password")
	b.Close()
	down := Probe(t.Context(), cfg)
	expectError(t, down, "${BROKERS}", "refused")
	cfg.Options["properties.sasl.jaas.config"] = "hidden"
	invalid := Validate(cfg)
	expectError(t, invalid, "jaas")
	if all := fmt.Sprint(spelled(position), wrong, down, invalid); strings.Contains(all, "hidden") || strings.Contains(all, "127.0") || !strings.Contains(all, "${TOPIC}/0") {
		t.Error(all)
	}
}
