package source

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/twmb/franz-go/pkg/kgo"
)

const partBytes = 64 << 10

func numbered(count int) (fields []arrow.Field) {
	for i := range count {
		fields = append(fields, arrow.Field{Name: fmt.Sprint("c", i), Type: arrow.PrimitiveTypes.Int64, Nullable: true})
	}
	return fields
}

// expectSmallParts takes so many records, in order, in parts whose rows take little more than the budget.
func expectSmallParts(t *testing.T, r Reader, records int) {
	t.Helper()
	var offsets []int64
	for len(offsets) < records {
		b, open := <-r.Batches()
		if !open {
			t.Fatalf("after %d records: %v", len(offsets), r.Err())
		}
		for part := range b.Parts() {
			size := 500 * len(part.Rejects)
			for _, column := range part.Rows.Columns() {
				size += int(column.Data().SizeInBytes())
			}
			if size > 2*partBytes {
				t.Fatalf("a part takes %d bytes", size)
			}
			offsets = append(offsets, part.Offsets...)
			for _, reject := range part.Rejects {
				offsets = append(offsets, reject.Offset)
			}
		}
		b.Done()
	}
	if len(offsets) != records || !slices.IsSorted(offsets) || offsets[records-1]-offsets[0] != int64(records-1) {
		t.Fatalf("got the offsets %v", offsets)
	}
}

func parquetFrom(t *testing.T, fields []arrow.Field, rows string, options ...pqarrow.WriterOption) string {
	schema := arrow.NewSchema(fields, nil)
	record, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(rows))
	must(t, err)
	var out bytes.Buffer
	table := array.NewTableFromRecords(schema, []arrow.RecordBatch{record})
	must(t, pqarrow.WriteTable(table, &out, 1<<20, parquet.NewWriterProperties(), pqarrow.NewArrowWriterProperties(options...)))
	return out.String()
}

func TestShortRecordsOfFilesComeInSmallParts(t *testing.T) {
	const records = 1000
	one := func(t arrow.DataType) []arrow.Field { return []arrow.Field{{Name: "c0", Type: t, Nullable: true}} }
	wide, nested := numbered(100), one(arrow.ListOf(arrow.StructOf(numbered(10)...)))
	texts := append(one(arrow.BinaryTypes.String), arrow.Field{Name: "b", Type: arrow.FixedWidthTypes.Boolean, Nullable: true})
	lists := one(arrow.ListOf(arrow.BinaryTypes.String))
	entries := `{"c0":[` + strings.Repeat("{},", 20) + "{}]}"
	list := func(record string) string { return "[" + strings.Repeat(record+",\n", records-1) + record + "]" }
	for name, test := range map[string]struct {
		columns []arrow.Field
		content string
	}{
		"empty.jsonl":     {wide, strings.Repeat("{}\n", records)},
		"rejected.jsonl":  {wide, strings.Repeat("x\n", records)},
		"array.json":      {wide, list("{}")},
		"entries.jsonl":   {nested, strings.Repeat(entries+"\n", records)},
		"struct.csv":      {one(arrow.StructOf(wide...)), "c0\n" + strings.Repeat("{}\n", records)},
		"empty.parquet":   {wide, parquetFrom(t, wide, list("{}"))},
		"entries.parquet": {nested, parquetFrom(t, nested, list(entries))},
		"lists.parquet":   {lists, parquetFrom(t, lists, list(`{"c0":["`+strings.Repeat("x", 1000)+`"]}`))},
		"texts.parquet":   {texts, parquetFrom(t, texts, list(`{"c0":"`+strings.Repeat("x", 1000)+`"}`))},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := newConfig(t, name)
			cfg.Columns, cfg.PartBytes = arrow.NewSchema(test.columns, nil), partBytes
			write(t, cfg, name, test.content)
			expectSmallParts(t, openLive(t, cfg, nil), records)
		})
	}
}

func TestShortRecordsOfStreamsComeInSmallParts(t *testing.T) {
	const records = 1000
	b, lines := newBroker(t, 1), strings.Repeat("{}\n", records)
	open := func(cfg Config) *live {
		cfg.Columns, cfg.PartBytes = arrow.NewSchema(numbered(100), nil), partBytes
		return openLive(t, cfg, nil)
	}
	expectSmallParts(t, open(stdinConfig(strings.NewReader(lines), "json")), records)

	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `{"schema":%q}`, `{"type":"record","name":"R","fields":[{"name":"c0","type":"int"}]}`)
	}))
	defer registry.Close()
	must(t, b.CreateTopic("avro", 1, nil))
	var messages []*kgo.Record
	for range records {
		messages = append(messages, &kgo.Record{Value: []byte("{}")}, &kgo.Record{Topic: "avro", Value: []byte{0, 0, 0, 0, 1, 2}})
	}
	b.put(messages...)
	expectSmallParts(t, open(b.bounded()), records)
	expectSmallParts(t, open(b.bounded("topic", "avro", "format", "avro-confluent", "avro-confluent.url", registry.URL)), records)

	l := &listener{live: open(liveConfig("connector", "http", "listen", "127.0.0.1:0"))}
	_, l.url, _ = strings.Cut(l.logged(), "listening on ")
	answer := l.post(lines + "x\n")
	expectSmallParts(t, l, records+1)
	l.commit()
	if got := <-answer; !strings.HasPrefix(got, `200 {"accepted":1000,"rejected":1,"first_reason":"line 1001:`) {
		t.Errorf("the answer is %s", got)
	}
}

func TestOneRecordCannotFillTheMemory(t *testing.T) {
	cfg := newConfig(t, "a.jsonl")
	cfg.Columns = arrow.NewSchema([]arrow.Field{{Name: "c0", Type: arrow.ListOf(arrow.StructOf(numbered(500)...)), Nullable: true}}, nil)
	write(t, cfg, "a.jsonl", `{"c0":[`+strings.Repeat("{},", 1<<20)+"{}]}\n{}\n")
	r := readAll(t, cfg, nil)
	if len(r.records) != 2 || r.records[1] != "a.jsonl 2: (null)" || !strings.Contains(r.reasons[0], "over 256 MiB of memory") {
		t.Errorf("got %q, %q, %v", r.records, r.reasons, r.err)
	}
}
