package interop

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"serac/interop/servers"
)

// A topicUser has a topic, and a job that copies it to the table db.events.
type topicUser struct {
	*user
	broker *servers.KafkaServer
	client *kgo.Client
	admin  *kadm.Client
	topic  string
}

func (u *user) withTopic(broker *servers.KafkaServer, topic string, partitions int32) *topicUser {
	k := &topicUser{user: u, broker: broker, topic: topic}
	k.admin = kadm.NewClient(broker.Client())
	k.create(partitions)
	return k
}

func (k *topicUser) create(partitions int32) {
	k.broker.Await(k.t, func() error {
		_, err := k.admin.CreateTopic(k.t.Context(), partitions, 1, nil, k.topic)
		return err
	})
	k.connect()
}

// connect makes a producer that knows nothing of an earlier state of the topic.
func (k *topicUser) connect(opts ...kgo.Opt) {
	k.client = k.broker.Client(append(opts, kgo.DefaultProduceTopic(k.topic))...)
}

func (k *topicUser) put(partition int32, values ...[]byte) {
	k.t.Helper()
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Partition: partition, Value: value})
	}
	require.NoError(k.t, k.client.ProduceSync(k.t.Context(), records...).FirstErr())
}

func (k *topicUser) send(partition int32, numbers ...int) {
	k.t.Helper()
	for _, n := range numbers {
		k.put(partition, fmt.Appendf(nil, `{"n": %d}`, n))
	}
}

var bounded = options{"scan.bounded.mode": "latest-offset"}

func (k *topicUser) job(more ...options) {
	var pairs []string
	for key, value := range merged(options{"connector": "kafka", "topic": k.topic, "properties.bootstrap.servers": k.broker.Address}, merged(more...)) {
		pairs = append(pairs, fmt.Sprintf("'%s' = '%s'", key, value))
	}
	k.write("job.sql", `SET 'execution.checkpointing.interval' = '100 ms';
		CREATE TABLE events (n BIGINT, note STRING, kafka_offset BIGINT METADATA FROM 'offset') WITH (`+strings.Join(pairs, ", ")+`);
		CREATE TABLE db.events AS SELECT * FROM events;`)
}

func (k *topicUser) numbers() string {
	return k.sql("SELECT string_agg(n, ' ' ORDER BY n) FROM db.events")
}

func (k *topicUser) fails(command string) string {
	k.t.Helper()
	_, err := output(k.command(command, "job.sql"))
	require.Error(k.t, err)
	requireNoSecret(k.t, err.Error())
	return err.Error()
}

func (k *topicUser) hasRead(job string, records int) func() error {
	return (&liveJob{user: k.user, name: job}).hasRead(records)
}

func says(p *servers.Process, text string) func() error {
	return func() error {
		if !strings.Contains(p.Output(), text) {
			return fmt.Errorf("it has not said %q", text)
		}
		return nil
	}
}

func terminate(t *testing.T, p *servers.Process) {
	t.Helper()
	p.Signal(syscall.SIGTERM)
	require.Zero(t, p.Wait(), p.Output())
}

func TestKafka(t *testing.T) {
	servers.Need(t)
	broker := servers.Kafka(t)
	for _, test := range []struct {
		topic string
		run   func(*topicUser)
	}{
		{"orders", kafkaExample}, {"security", kafkaSecurity}, {"transactions", kafkaTransactions},
		{"loss", kafkaLoss}, {"compacted", kafkaCompacted}, {"avro", kafkaAvro}, {"live", kafkaLive},
		{"midway", kafkaMidway}, {"outage", kafkaWithoutItsStore}, {"year", kafkaYear},
	} {
		t.Run(test.topic, func(t *testing.T) { test.run(newUser(t).withTopic(broker, test.topic, 1)) })
	}
}

func kafkaExample(k *topicUser) {
	job, err := os.ReadFile(servers.Project("examples", "kafka", "orders.sql"))
	require.NoError(k.t, err)
	orders, err := os.ReadFile(servers.Project("examples", "kafka", "orders.jsonl"))
	require.NoError(k.t, err)
	for line := range strings.Lines(string(orders)) {
		k.put(0, []byte(line))
	}
	k.write("orders.sql", strings.ReplaceAll(string(job), "localhost:9092", k.broker.Address))
	running := servers.Start(k.t, k.command("run", "orders.sql"))
	running.Await(k.t, k.hasRead("orders", 8))
	terminate(k.t, running)
	require.Equal(k.t, "0,2,60.00\n1,4,900.00\n4,1,20.00", k.sql("SELECT minute(window_start), orders, total FROM shop.sales_by_minute ORDER BY 1"))
	require.Equal(k.t, "30 160 160 160 140 184 20 20 20", k.sql("SELECT string_agg(average::INT, ' ' ORDER BY window_end) FROM shop.moving_average"))
	require.Equal(k.t, "2,30.00\n1,20.00", k.sql("SELECT orders, total FROM shop.sessions WHERE user_id = 1 ORDER BY window_start"))
	require.Equal(k.t, "visa-93,3,890.00", k.sql("SELECT card, users, total FROM shop.fraud_alerts"))
}

func kafkaSecurity(k *topicUser) {
	k.env = []string{"PASSWORD=" + servers.Secret}
	trust := options{"properties.ssl.truststore.location": k.broker.Certificate}
	login := func(mechanism, password string) options {
		return options{
			"properties.bootstrap.servers": k.broker.SASLAddress, "properties.security.protocol": "SASL_SSL", "properties.sasl.mechanism": mechanism,
			"properties.sasl.jaas.config": `LoginModule required username="` + servers.KafkaUser + `" password="` + password + `";`,
		}
	}
	mutual := options{"properties.bootstrap.servers": k.broker.TLSAddress, "properties.security.protocol": "SSL"}
	for want, wrong := range map[string]options{
		"check the user name, the password":  merged(login("SCRAM-SHA-512", "${PASSWORD}x"), trust),
		"SASL_AUTHENTICATION_FAILED":         merged(login("PLAIN", "${PASSWORD}x"), trust),
		"properties.ssl.truststore.location": login("PLAIN", "${PASSWORD}"),
		"properties.security.protocol":       {"properties.bootstrap.servers": k.broker.SASLAddress},
		"cannot read from Kafka":             merged(mutual, trust),
		"does not exist":                     {"topic": "misspelled"},
	} {
		k.job(bounded, wrong)
		require.Contains(k.t, k.fails("run"), want)
	}
	for n, way := range []options{
		login("PLAIN", "${PASSWORD}"), login("SCRAM-SHA-256", "${PASSWORD}"), login("SCRAM-SHA-512", "${PASSWORD}"),
		merged(mutual, options{"properties.ssl.keystore.location": k.broker.Identity, "properties.ssl.endpoint.identification.algorithm": ""}),
	} {
		k.send(0, n)
		k.job(bounded, trust, way)
		k.run("run", "job.sql")
	}
	require.Equal(k.t, "0 1 2 3", k.numbers())
}

func kafkaTransactions(k *topicUser) {
	k.connect(kgo.TransactionalID("writer"))
	for n, end := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort, kgo.TryCommit, kgo.TryAbort} {
		require.NoError(k.t, k.client.BeginTransaction())
		k.send(0, n)
		require.NoError(k.t, k.client.EndTransaction(k.t.Context(), end))
	}
	require.NoError(k.t, k.client.BeginTransaction())
	k.send(0, 4) // the broker takes it only after the markers before it
	k.job(bounded)
	k.run("run", "job.sql")
	require.Equal(k.t, "0,0\n2,4", k.sql("SELECT n, kafka_offset FROM db.events ORDER BY n"))

	k.job()
	running := servers.Start(k.t, k.command("run", "job.sql"))
	require.NoError(k.t, k.client.EndTransaction(k.t.Context(), kgo.TryCommit))
	running.Await(k.t, k.hasRead("job", 3))
	terminate(k.t, running)
	require.Equal(k.t, "0 2 4", k.numbers())
}

// The cleaner removes a key and its tombstone, which are the last records that the job is to read.
func kafkaCompacted(k *topicUser) {
	var settings []kadm.AlterConfig
	for name, value := range map[string]string{"cleanup.policy": "compact", "delete.retention.ms": "1", "max.compaction.lag.ms": "100"} {
		settings = append(settings, kadm.AlterConfig{Name: name, Value: &value})
	}
	altered, err := k.admin.AlterTopicConfigs(k.t.Context(), settings, k.topic)
	require.NoError(k.t, errors.Join(err, altered[0].Err))
	for _, record := range []*kgo.Record{kgo.KeyStringRecord("a", `{"n": 1}`), kgo.KeyStringRecord("b", `{"n": 2}`), {Key: []byte("b")}} {
		require.NoError(k.t, k.client.ProduceSync(k.t.Context(), record).FirstErr())
	}
	k.job(options{"scan.bounded.mode": "specific-offsets", "scan.bounded.specific-offsets": "partition:0,offset:3"})
	k.broker.Await(k.t, func() error {
		// A segment is cleaned only once a later record has closed it.
		require.NoError(k.t, k.client.ProduceSync(k.t.Context(), kgo.KeyStringRecord("later", `{"n": 3}`)).FirstErr())
		require.NoError(k.t, os.RemoveAll(filepath.Join(k.dir, "warehouse")))
		k.run("run", "job.sql")
		if status := k.run("status", "job.sql", "--format", "json"); !strings.Contains(status, `"read":1,`) {
			return fmt.Errorf("the topic is not yet compacted: %s", status)
		}
		return nil
	})
	require.Equal(k.t, "1", k.numbers())
}

func kafkaLoss(k *topicUser) {
	k.send(0, 0)
	k.job(bounded)
	k.run("run", "job.sql")
	k.send(0, 1, 2, 3)
	cut := kadm.Offsets{}
	cut.AddOffset(k.topic, 0, 3, -1)
	_, err := k.admin.DeleteRecords(k.t.Context(), cut)
	require.NoError(k.t, err)
	require.Contains(k.t, k.fails("check"), "loss/0 no longer has the offsets 1 to 2")
	require.Contains(k.t, k.fails("run"), "loss/0 no longer has the offsets 1 to 2")
	k.job(bounded, options{"scan.on-data-loss": "skip"})
	k.run("run", "job.sql")
	require.Equal(k.t, "0 3", k.numbers())
	require.Equal(k.t, "loss/0,1", k.sql("SELECT _partition, _offset FROM job_job.events_rejected"))

	k.send(0, 4)
	k.job()
	running := servers.Start(k.t, k.command("run", "job.sql"))
	running.Await(k.t, k.hasRead("job", 4))
	_, err = k.admin.DeleteTopic(k.t.Context(), k.topic)
	require.NoError(k.t, err)
	k.create(1)
	k.send(0, 10, 11, 12, 13, 14, 15, 16)
	running.Await(k.t, says(running, "deleted and created again"))
	require.Equal(k.t, 1, running.Wait())
	require.Equal(k.t, "0 3 4", k.numbers())
}

func kafkaAvro(k *topicUser) {
	schemas := map[string]string{
		"/schemas/ids/1": `{"type": "record", "name": "Event", "fields": [{"name": "n", "type": "int"}]}`,
		"/schemas/ids/2": `{"type": "record", "name": "Event", "fields": [{"name": "note", "type": ["null", "string"]}, {"name": "n", "type": "long"}]}`,
	}
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := map[string]any{"schema": schemas[r.URL.Path]}
		if answer["schema"] == "" {
			w.WriteHeader(http.StatusNotFound)
			answer = map[string]any{"error_code": 40403}
		}
		_ = json.NewEncoder(w).Encode(answer)
	}))
	defer registry.Close()
	for n, id := range []byte{1, 2, 1} {
		event := map[string]any{"n": n}
		if id == 2 {
			event["note"] = "new"
		}
		value, err := avro.MustParse(schemas[fmt.Sprint("/schemas/ids/", id)]).AppendEncode([]byte{0, 0, 0, 0, id}, event)
		require.NoError(k.t, err)
		k.put(0, value)
	}
	k.job(bounded, options{"format": "avro-confluent", "avro-confluent.url": registry.URL})
	k.run("run", "job.sql")
	require.Equal(k.t, "0,none\n1,new\n2,none", k.sql("SELECT n, coalesce(note, 'none') FROM db.events ORDER BY n"))
}

// kafkaLive is last, since it restarts the broker.
func kafkaLive(k *topicUser) {
	k.send(0, 0)
	settings := options{"properties.group.id": "g", "scan.topic-partition-discovery.interval": "200 ms"}
	k.job(settings)
	running := servers.Start(k.t, k.command("run", "job.sql"))
	running.Await(k.t, k.hasRead("job", 1))
	_, err := k.admin.CreatePartitions(k.t.Context(), 1, k.topic)
	require.NoError(k.t, err)
	k.broker.Await(k.t, func() error {
		k.connect()
		return k.client.ProduceSync(k.t.Context(), &kgo.Record{Partition: 1, Value: []byte(`{"n": 1}`)}).FirstErr()
	})
	running.Await(k.t, k.hasRead("job", 2))
	k.send(1, 2)
	running.Kill()
	k.send(0, 3)
	running = servers.Start(k.t, k.command("run", "job.sql"))
	running.Await(k.t, k.hasRead("job", 4))

	k.broker.Kill()
	running.Await(k.t, says(running, "waiting for Kafka"))
	k.broker.Start()
	k.send(0, 4)
	running.Await(k.t, k.hasRead("job", 5))
	running.Await(k.t, func() error {
		offsets, err := k.admin.FetchOffsets(k.t.Context(), "g")
		if at := offsets[k.topic]; err == nil && (at[0].At != 3 || at[1].At != 2) {
			err = fmt.Errorf("the group is at %v", at)
		}
		return err
	})
	terminate(k.t, running)
	require.Equal(k.t, "0 1 2 3 4", k.numbers())

	k.send(1, 5)
	k.dir = k.t.TempDir()
	k.job(settings, bounded)
	require.Contains(k.t, k.fails("run"), "already has offsets")
	k.job(settings, bounded, options{"scan.startup.mode": "group-offsets"})
	k.run("run", "job.sql")
	require.Equal(k.t, "5", k.numbers())
}

func TestFilesInS3(t *testing.T) {
	u := newUser(t)
	store := servers.S3(t)
	with := "'connector' = 'filesystem', 'path' = 's3://" + servers.Bucket + "/in/**/*.csv'"
	for key, value := range store.Properties() {
		with += fmt.Sprintf(", '%s' = '%s'", key, value)
	}
	job := func(more string) {
		u.write("job.sql", "SET 'execution.checkpointing.interval' = '100 ms'; CREATE TABLE events (n INT) WITH ("+with+more+"); CREATE TABLE db.events AS FROM events;")
	}
	for key, content := range map[string]string{"in/a.csv": "n\n1\n", "in/d1/b.csv": "n\n2", "in/_tmp/c.csv": "n\n8\n", "in/notes.txt": "n\n9\n"} {
		require.NoError(t, store.Put(key, content))
	}
	job("")
	u.run("run", "job.sql")
	job(", 'source.monitor-interval' = '50 ms'")
	running := servers.Start(t, u.command("run", "job.sql"))
	require.NoError(t, store.Put("in/a.csv", "n\n1\n3\n"))
	require.NoError(t, store.Put("in/d2/b.csv", "n\n4"))
	running.Await(t, (&liveJob{user: u, name: "job"}).hasRead(4))
	terminate(t, running)
	require.Equal(t, "1\n2\n3\n4", u.sql("SELECT n FROM db.events ORDER BY n"))
}
