// Package topic is the sink that writes a Kafka topic: rows, the latest row of each key, or Debezium's changes.
//
// Each parcel is one transaction, which also commits the parcel's number as an offset of a consumer group. A producer
// reads that after it has fenced every other, so a parcel is committed once, whoever delivers it and however often.
//
// An entry of its parcels is a message: its key, value and milliseconds, and then the name and value of each header.
package topic

import (
	"cmp"
	"crypto/rand"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/twmb/franz-go/pkg/kgo"

	"serac/internal/sql/syntax"
	"serac/internal/storage/kafkaclient"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/sink"
	"serac/internal/stream/sink/encode"
)

const (
	guaranteeOption = "sink.delivery-guarantee"
	prefixOption    = "sink.transactional-id-prefix"
	sizeOption      = "properties.max.request.size"
	timeoutOption   = "properties.transaction.timeout.ms"
	fieldsOption    = "key.fields"
	includeOption   = "value.fields-include"
)

type topic struct {
	*sink.Outbox
	brokers kafkaclient.Options
	name    string
	upserts bool
	// prefix starts the ID of its transactions. It is "" if there are none.
	prefix       string
	producing    []kgo.Opt
	messageBytes int

	key, value         *part // key may be nil
	keyFields          []string
	keyPrefix          string
	exceptKey          bool
	keyPlaces          []int
	timestamp, headers int // their columns, or -1
	attached           bool

	producer *producer // nil until it is needed, and after any failure
}

// Open implements sink.Open for 'kafka'.
func Open(host *sink.Host, table *syntax.CreateTable) (sink.Sink, error) {
	return open(&topic{Outbox: sink.NewOutbox(host, table, "kafka")})
}

// OpenUpserts implements sink.Open for 'upsert-kafka'.
func OpenUpserts(host *sink.Host, table *syntax.CreateTable) (sink.Sink, error) {
	return open(&topic{Outbox: sink.NewOutbox(host, table, "upsert-kafka"), upserts: true})
}

var topicName = regexp.MustCompile(`^[\w.-]{1,249}$`)

func open(t *topic) (sink.Sink, error) {
	o := t.Options
	if t.name = o.Required("topic", "the topic to write"); !topicName.MatchString(t.name) {
		o.Fail("topic", "name one topic, with letters, digits, '.', '_' and '-'")
	}
	t.brokers = kafkaclient.Options{Shown: o.Shown, Explain: func(err error) string { return o.Hide(err.Error()) }, Dir: t.Host.Dir}
	for _, key := range slices.Sorted(maps.Keys(kafkaclient.Parsers)) {
		o.Parse(key, func(value string) error { return kafkaclient.Parsers[key](&t.brokers, value) })
	}
	if option, err := t.brokers.Check(o.Given); err != nil {
		o.Fail(option, "%v", err)
	}
	t.readFormats()
	t.readProducing()
	if len(t.Table.Partitions) > 0 || t.Table.Location != "" {
		o.Fail("", "it has no PARTITIONED BY or LOCATION; a message's key chooses its partition")
	}
	t.Where = "the Kafka topic " + o.Shown("topic")
	t.Target = sink.Target{Option: "topic", Topic: t.name, Brokers: t.brokers.Servers()}
	return t, o.Err()
}

func (t *topic) readFormats() {
	o := t.Options
	formats := []string{"json", "csv", "avro", avroConfluent, "protobuf", protobufConfluent, "raw"}
	if t.upserts {
		o.Required("key.format", "such as 'json'")
		o.Accept("sink.buffer-flush.max-rows", "sink.buffer-flush.interval") // an epoch does that
	} else if o.Given("key.format") || o.Given(fieldsOption) {
		o.Required("key.format", "such as 'json', for the columns of '"+fieldsOption+"'")
		for name := range strings.SplitSeq(o.Required(fieldsOption, "the key's columns with ';' between them"), ";") {
			t.keyFields = append(t.keyFields, strings.TrimSpace(name))
		}
	}
	if o.Given("key.format") {
		t.key, t.keyPrefix = t.readPart("key.", formats), o.Text("key.fields-prefix", "")
	}
	if t.exceptKey = o.Word(includeOption, "ALL", "EXCEPT_KEY") == "EXCEPT_KEY"; t.keyPrefix != "" && !t.exceptKey {
		o.Fail("key.fields-prefix", "this needs '%s' = 'EXCEPT_KEY'", includeOption)
	}
	if !t.upserts {
		formats = append(formats, debeziumJSON)
	}
	switch {
	case !o.Given("value.format"):
		t.value = t.readPart("", formats)
	case o.Given("format"):
		o.Fail("format", "give either this or 'value.format'")
	default:
		t.value = t.readPart("value.", formats)
	}
}

func (t *topic) readProducing() {
	o := t.Options
	t.Promise = "at least once"
	prefix := cmp.Or(o.Text(prefixOption, ""), "serac")
	if prefix != cmp.Or(o.Shown(prefixOption), "serac") {
		o.Fail(prefixOption, "the checkpoint stores this, so it cannot come from the environment; write it out")
	}
	if o.Word(guaranteeOption, "exactly-once", "at-least-once", "none") == "exactly-once" {
		t.prefix, t.Promise = prefix+"-"+t.Host.Name+"-"+t.String()+"-", "exactly once to a read_committed consumer"
	}
	o.Word("properties.acks", "all", "-1")
	o.Word("properties.enable.idempotence", "true")
	o.Accept("properties.linger.ms", "properties.batch.size", "properties.buffer.memory", "properties.retries")
	codecs := map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(),
		"zstd": kgo.ZstdCompression(),
	}
	t.messageBytes = o.Int(sizeOption, 1<<20)
	t.producing = []kgo.Opt{
		kgo.ProducerBatchCompression(codecs[o.Word("properties.compression.type", "none", "gzip", "snappy", "lz4", "zstd")]),
		kgo.TransactionTimeout(time.Duration(o.Int(timeoutOption, 60_000)) * time.Millisecond),
	}
	const partitioner = "sink.partitioner"
	switch how := o.Word(partitioner, "default", "fixed", "round-robin"); {
	case how == "fixed" || t.key == nil && t.changes(): // with no key, only one partition keeps changes in order
		t.producing = append(t.producing, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	case how == "round-robin" && t.key != nil:
		o.Fail(partitioner, "the messages of a key would lose their order; use 'default'")
	case how == "round-robin":
		t.producing = append(t.producing, kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
	}
}

func (t *topic) changes() bool { return t.value != nil && t.value.name == debeziumJSON }

// Resume keeps the mark of a parcel that is owed, whatever the job file now says.
func (t *topic) Resume(draft *checkpoint.Checkpoint) {
	t.Outbox.Resume(draft)
	t.Close()
	if s := t.State; s.Mark == "" || len(s.Outbox) == 0 && !strings.HasPrefix(s.Mark, t.prefix) {
		s.Mark = ""
		if t.prefix != "" { // another job of this name, or this one after a rewind, counts its own parcels
			s.Mark = t.prefix + strings.ToLower(rand.Text()[:10])
		}
	}
}

func (t *topic) Attach(w *sink.Writer) error {
	if !t.upserts && !t.changes() {
		if err := t.OnlyAppends(w); err != nil {
			return err
		}
	}
	if err := t.Fit(w); err != nil {
		return err
	}
	if !t.attached {
		if err := t.divide(); err != nil {
			return err
		}
	}
	if t.upserts && w.Updates && (w.Unique == nil || !t.Carries(w, t.PrimaryKey, w.Unique)) {
		return syntax.Errorf(w.Pos, "this query may have two rows with one key of %s, so deleting one would delete both; "+
			"GROUP BY that key, or keep one row for it with QUALIFY row_number(), or write 'format' = '%s' to a 'kafka' topic", t, debeziumJSON)
	}
	w.InOrder, w.KeepsKeys, t.attached = !w.Updates, w.Updates && t.key != nil, true
	return nil
}

// divide deals the columns to the key, the value and the metadata.
func (t *topic) divide() (err error) {
	o := t.Options
	if t.keyPlaces = t.PrimaryKey; !t.upserts {
		option, _ := t.Table.Option(fieldsOption)
		if t.keyPlaces, err = t.Find(t.keyFields, option.ValuePos); err != nil {
			return err
		}
	} else if t.keyPlaces == nil {
		return o.Errorf("", "it needs PRIMARY KEY (…) NOT ENFORCED, whose columns are the key of a message")
	}
	for _, place := range t.keyPlaces {
		column, ok := t.Columns[place], false
		if column.Name, ok = strings.CutPrefix(column.Name, t.keyPrefix); !ok {
			return o.Errorf("key.fields-prefix", "the key's column %s does not start with it", column.Name)
		}
		t.key.columns = append(t.key.columns, column)
	}
	t.timestamp, t.headers = -1, -1
	for _, c := range t.Columns {
		switch {
		case c.From == "timestamp" && c.Type.ID() == arrow.TIMESTAMP:
			t.timestamp = c.Index
		case c.From == "headers" && holdsHeaders(c):
			t.headers = c.Index
		case c.From != "":
			return o.Errorf("", "%s cannot be a message's %s; a timestamp is a TIMESTAMP, and headers are a MAP<STRING, BINARY>", c.Name, c.From)
		case !t.exceptKey || !slices.Contains(t.keyPlaces, c.Index):
			t.value.columns = append(t.value.columns, c)
		}
	}
	for _, p := range t.parts() {
		if err := p.fit(); err != nil {
			return err
		}
	}
	return nil
}

func holdsHeaders(c encode.Column) bool {
	m, ok := c.Type.(*arrow.MapType)
	return ok && m.KeyType().ID() == arrow.STRING && (m.ItemType().ID() == arrow.STRING || m.ItemType().ID() == arrow.BINARY)
}

func (t *topic) parts() []*part {
	if t.key == nil {
		return []*part{t.value}
	}
	return []*part{t.key, t.value}
}
