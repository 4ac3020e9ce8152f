package files_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	. "serac/internal/input/source/sourcetest"
)

func parquetFrom(t *testing.T, fields []arrow.Field, rows string, options ...pqarrow.WriterOption) string {
	schema := arrow.NewSchema(fields, nil)
	record, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(rows))
	Must(t, err)
	var out bytes.Buffer
	table := array.NewTableFromRecords(schema, []arrow.RecordBatch{record})
	Must(t, pqarrow.WriteTable(table, &out, 1<<20, parquet.NewWriterProperties(), pqarrow.NewArrowWriterProperties(options...)))
	return out.String()
}

func TestShortRecordsOfFilesComeInSmallParts(t *testing.T) {
	const records = 1000
	one := func(t arrow.DataType) []arrow.Field { return []arrow.Field{{Name: "c0", Type: t, Nullable: true}} }
	wide, nested := Numbered(100), one(arrow.ListOf(arrow.StructOf(Numbered(10)...)))
	texts := append(one(arrow.BinaryTypes.String), arrow.Field{Name: "b", Type: arrow.FixedWidthTypes.Boolean, Nullable: true})
	lists := one(arrow.ListOf(arrow.BinaryTypes.String))
	entries := `{"c0":[` + strings.Repeat("{},", 20) + "{}]}"
	list := func(record string) string { return "[" + strings.Repeat(record+",\n", records-1) + record + "]" }
	for name, test := range map[string]struct {
		columns []arrow.Field
		content string
	}{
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
			cfg.Columns, cfg.PartBytes = arrow.NewSchema(test.columns, nil), PartBytes
			write(t, cfg, name, test.content)
			ExpectSmallParts(t, OpenLive(t, cfg, nil), records)
		})
	}
}

func TestOneRecordCannotFillTheMemory(t *testing.T) {
	cfg := newConfig(t, "a.jsonl")
	cfg.Columns = arrow.NewSchema([]arrow.Field{{Name: "c0", Type: arrow.ListOf(arrow.StructOf(Numbered(500)...)), Nullable: true}}, nil)
	write(t, cfg, "a.jsonl", `{"c0":[`+strings.Repeat("{},", 1<<20)+"{}]}\n{}\n")
	r := ReadAll(t, cfg, nil)
	if len(r.Records) != 2 || r.Records[1] != "a.jsonl 2: (null)" || !strings.Contains(r.Reasons[0], "over 256 MiB of memory") {
		t.Errorf("got %q, %q, %v", r.Records, r.Reasons, r.Err)
	}
}
