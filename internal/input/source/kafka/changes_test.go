package kafka_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"serac/internal/input/decode"
	"serac/internal/input/source"
	. "serac/internal/input/source/sourcetest"
)

func keyed(key, value string) *kgo.Record {
	record := &kgo.Record{}
	if key != "" {
		record.Key = []byte(key)
	}
	if value != "" {
		record.Value = []byte(value)
	}
	return record
}

func withOffsets(cfg source.Config, key ...string) source.Config {
	cfg.Columns = arrow.NewSchema(append(cfg.Columns.Fields(), arrow.Field{Name: "at", Type: arrow.PrimitiveTypes.Int64}), nil)
	cfg.Metadata, cfg.Key = map[string]string{"at": "offset"}, key
	return cfg
}

func opsOf(t *testing.T, cfg source.Config) (ops []decode.Op) {
	r, err := source.Open(t.Context(), cfg, nil)
	Must(t, err)
	for batch := range r.Batches() {
		for part := range batch.Parts() {
			ops = append(ops, part.Ops...)
		}
		batch.Done()
	}
	Must(t, r.Close())
	return ops
}

func TestEachRowOfAChangeHasItsMetadata(t *testing.T) {
	b := newBroker(t, 1)
	b.put(keyed("1", `{"before":{"id":1,"name":"a"},"after":{"id":1,"name":"b"},"op":"u"}`), keyed("1", `{"op":"m"}`),
		keyed("1", `{"before":{"id":1},"op":"d"}`), keyed("1", ""), keyed("2", `{"after":{"id":2},"op":"c"}`))
	for _, partBytes := range []int{0, 1} {
		cfg := withOffsets(b.bounded("value.format", "debezium-json", "value.debezium-json.schema-include", "false"), "id")
		cfg.PartBytes = partBytes
		ReadAll(t, cfg, nil).Expect(t, "t/0 0: 1|a|0", "t/0 0: 1|b|0", "t/0 2: 1|(null)|2", "t/0 4: 2|(null)|4")
	}
}

func TestUpserts(t *testing.T) {
	b := newBroker(t, 1)
	b.put(keyed(`{"id":1}`, `{"id":1,"name":"a"}`), keyed(`{"id":1}`, ""), keyed(`{"id":"x"}`, ""), keyed("", ""),
		keyed(`{"id":2}`, `{"name":"b"}`), keyed(`{"id":3}`, `[]`), keyed(`{"id":4}`, `{"id":4,"name":"c"}`))
	cfg := withOffsets(b.bounded("connector", "upsert-kafka", "key.format", "json", "value.format", "json"), "id")
	at := ReadAll(t, cfg, nil).Expect(t,
		"t/0 0: 1|a|0", "t/0 1: 1|(null)|1", `t/0 2! {"id":"x"}`, "t/0 3! ", `t/0 4! {"name":"b"}`, "t/0 5! []", "t/0 6: 4|c|6")
	require.Equal(t, []decode.Op{decode.After, decode.Delete, decode.After}, opsOf(t, cfg))
	ReadAll(t, cfg, at).Expect(t)
	Must(t, source.Reachable(t.Context(), cfg, nil, at))

	cfg = b.bounded("connector", "upsert-kafka", "key.format", "json", "value.format", "json", "value.fields-include", "EXCEPT_KEY",
		"key.fields-prefix", "k_")
	cfg.Columns = arrow.NewSchema([]arrow.Field{Columns.Field(1), {Name: "k_id", Type: arrow.PrimitiveTypes.Int8}}, nil)
	cfg.Key = []string{"k_id"}
	ReadAll(t, cfg, nil).Expect(t, "t/0 0: a|1", "t/0 1: (null)|1", `t/0 2! {"id":"x"}`, "t/0 3! ", "t/0 4: b|2", "t/0 5! []", "t/0 6: c|4")
}

func TestUpsertsWithARawKeyAndCSV(t *testing.T) {
	b := newBroker(t, 1)
	b.put(keyed("ann", "1"), keyed("bo", "x"), keyed("ann", ""))
	cfg := b.bounded("connector", "upsert-kafka", "key.format", "raw", "value.format", "csv", "value.fields-include", "except_key")
	cfg.Key = []string{"name"}
	ReadAll(t, cfg, nil).Expect(t, "t/0 0: 1|ann", "t/0 1! x", "t/0 2: (null)|ann")
}

func TestChangesInAvro(t *testing.T) {
	const row = `{"type":"record","name":"R","fields":[{"name":"id","type":"int"},{"name":"name","type":"string"}]}`
	schemas := map[string]string{
		"/schemas/ids/1?subject=t-key":   `{"type":"record","name":"K","fields":[{"name":"id","type":"int"}]}`,
		"/schemas/ids/2?subject=t-value": row,
		"/schemas/ids/3?subject=t-value": `{"type":"record","name":"E","fields":[{"name":"after","type":` + row +
			`},{"name":"op","type":"string"}]}`,
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		schema, found := schemas[r.URL.RequestURI()]
		answer := map[string]any{"schema": schema}
		if !found {
			w.WriteHeader(http.StatusNotFound)
			answer = map[string]any{"error_code": noSuchSchema}
		}
		_ = json.NewEncoder(w).Encode(answer)
	}))
	defer server.Close()
	const header = "\x00\x00\x00\x00"
	b := newBroker(t, 1)
	b.put(keyed(header+"\x01\x0e", header+"\x02\x0e\x02a"), keyed(header+"\x01\x0e", ""))
	cfg := b.bounded("connector", "upsert-kafka", "key.format", "avro-confluent", "key.avro-confluent.url", server.URL,
		"value.format", "avro-confluent", "value.avro-confluent.url", server.URL)
	cfg.Key = []string{"id"}
	ReadAll(t, cfg, nil).Expect(t, "t/0 0: 7|a", "t/0 1: 7|(null)")

	b.put(keyed("", header+"\x03\x10\x02b\x02c"))
	cfg = b.bounded("format", "debezium-avro-confluent", "debezium-avro-confluent.url", server.URL)
	ReadAll(t, cfg, nil).Expect(t, "t/0 0! "+header+"\x02\x0e\x02a", "t/0 2: 8|b")
}
