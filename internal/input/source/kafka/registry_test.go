package kafka_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"serac/internal/input/source"
	. "serac/internal/input/source/sourcetest"
)

const noSuchSchema = 40403

func TestAvroSchemasChangeAndTheRegistryFails(t *testing.T) {
	b := newBroker(t, 1)
	answers := map[string]map[string]any{
		"/schemas/ids/1": {"schema": `{"type":"record","name":"R","fields":[{"name":"id","type":"int"}]}`},
		"/schemas/ids/2": {
			"schema":     `{"type":"record","name":"R","fields":[{"name":"name","type":"a.Name"},{"name":"more","type":"int"},{"name":"id","type":"long"}]}`,
			"references": []any{map[string]any{"subject": "names", "version": 3}},
		},
		"/subjects/names/versions/3": {"schema": `{"type":"enum","name":"Name","namespace":"a","symbols":["ann","bo"]}`},
		"/schemas/ids/3":             {"schema": "message R {}", "schemaType": "PROTOBUF"},
	}
	var status atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer, found := answers[r.URL.Path]
		if _, password, _ := r.BasicAuth(); password != "hidden" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		} else if code := status.Load(); code != 0 {
			w.WriteHeader(int(code))
			return
		} else if !found {
			w.WriteHeader(http.StatusNotFound)
			answer = map[string]any{"error_code": noSuchSchema}
		}
		_ = json.NewEncoder(w).Encode(answer)
	}))
	defer server.Close()
	avro := func(id byte, data ...byte) *kgo.Record {
		return &kgo.Record{Value: append([]byte{0, 0, 0, 0, id}, data...)}
	}

	cfg := b.config("format", "avro-confluent", "avro-confluent.url", server.URL)
	ExpectError(t, source.Probe(t.Context(), cfg), "cannot use the schema registry", "401")
	cfg.Options["avro-confluent.basic-auth.user-info"] = "ann:hidden"
	l := OpenLive(t, cfg, nil)
	b.put(avro(1, 2))
	l.Expect("t/0 0: 1|(null)")

	status.Store(http.StatusNotFound) // as a proxy answers while the registry restarts
	b.put(avro(2, 2, 9, 4), avro(1, 6))
	l.ExpectLog("waiting for the schema registry")
	if l.CaughtUp() {
		t.Error("caught up in an outage")
	}
	status.Store(0)
	l.Expect("t/0 1: 2|bo", "t/0 2: 3|(null)")

	b.put(avro(9), avro(3), avro(1), &kgo.Record{Value: []byte("{}")})
	l.Until("rejects", func(got []string) bool { return len(got) == 4 })
	for i, want := range []string{"no schema with the ID 9", "PROTOBUF", "does not follow", "does not start with a zero byte"} {
		ExpectError(t, fmt.Errorf("%s", l.Reasons[i]), want)
	}
	if r := ReadAll(t, b.bounded(), nil); !strings.Contains(r.Reasons[0], "'format' = 'avro-confluent'") {
		t.Errorf("read as JSON, the reason is %q", r.Reasons[0])
	}
}

// Each context has a schema with the ID 1, and a subject "names".
func TestAvroSchemasComeFromTheContextOfTheTopic(t *testing.T) {
	b := newBroker(t, 1)
	schema := func(subject string) string {
		return `{"subject":"` + subject + `","references":[{"subject":"names","version":1}],
			"schema":"{\"type\":\"record\",\"name\":\"R\",\"fields\":[{\"name\":\"name\",\"type\":\"Name\"}]}"}`
	}
	names := func(symbol string) string {
		return `{"schema":"{\"type\":\"enum\",\"name\":\"Name\",\"symbols\":[\"` + symbol + `\"]}"}`
	}
	answers := map[string]string{
		"/schemas/ids/1 ":                  schema("records"),
		"/schemas/ids/1 t-value":           schema(":.eu:t-value"),
		"/schemas/ids/1 u-value":           schema(""),
		"/schemas/ids/1/versions u-value":  `[{"subject":":.us:u-value","version":1}]`,
		"/schemas/ids/1 :.us:orders":       schema(""),
		"/subjects/names/versions/1 ":      names("plain"),
		"/subjects/:.eu:names/versions/1 ": names("eu"),
		"/subjects/:.us:names/versions/1 ": names("us"),
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer, found := answers[r.URL.Path+" "+r.URL.Query().Get("subject")]
		if !found {
			w.WriteHeader(http.StatusNotFound)
			answer = fmt.Sprintf(`{"error_code":%d}`, noSuchSchema)
		}
		_, _ = w.Write([]byte(answer))
	}))
	defer server.Close()
	Must(t, b.CreateTopic("u", 1, nil))
	Must(t, b.CreateTopic("v", 1, nil))
	for _, topic := range []string{"t", "u", "v"} {
		b.put(&kgo.Record{Topic: topic, Value: []byte{0, 0, 0, 0, 1, 0}})
	}
	cfg := b.bounded("topic", "t;u;v", "format", "avro-confluent", "avro-confluent.url", server.URL)
	ReadAll(t, cfg, nil).Sorted().Expect(t, "t/0 0: (null)|eu", "u/0 0: (null)|us", "v/0 0: (null)|plain")
	cfg.Options["topic"], cfg.Options["avro-confluent.subject"] = "t", ":.us:orders"
	ReadAll(t, cfg, nil).Expect(t, "t/0 0: (null)|us")
}

func TestShortAvroMessagesComeInSmallParts(t *testing.T) {
	b := newBroker(t, 1)
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `{"schema":%q}`, `{"type":"record","name":"R","fields":[{"name":"c0","type":"int"}]}`)
	}))
	defer registry.Close()
	var messages []*kgo.Record
	for range 1000 {
		messages = append(messages, &kgo.Record{Value: []byte{0, 0, 0, 0, 1, 2}})
	}
	b.put(messages...)
	ExpectSmallParts(t, OpenLive(t, Wide(b.bounded("format", "avro-confluent", "avro-confluent.url", registry.URL)), nil), len(messages))
}
