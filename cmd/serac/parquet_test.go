package main

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/rogpeppe/go-internal/testscript"

	"serac/internal/sql/syntax"
	"serac/internal/table/lake"
)

// parquet FILE COLUMNS ROWS [STYLE…] writes a file as another engine would. ROWS is a JSON
// array of objects. The styles are int96, millis, nanos, plain (no dictionary), ids and cut.
func writeParquet(ts *testscript.TestScript, _ bool, args []string) {
	has := func(style string) bool { return slices.Contains(args[3:], style) }
	t, err := syntax.ParseType("columns", "STRUCT<"+args[1]+">")
	ts.Check(err)
	fields := slices.Clone(lake.Children(t))
	for i, f := range fields {
		if f.Type.ID() == arrow.TIMESTAMP && has("millis") {
			fields[i].Type = arrow.FixedWidthTypes.Timestamp_ms
		} else if f.Type.ID() == arrow.TIMESTAMP && has("nanos") {
			fields[i].Type = arrow.FixedWidthTypes.Timestamp_ns
		}
		if has("ids") {
			fields[i].Metadata = arrow.NewMetadata([]string{lake.FieldIDKey}, []string{strings.Repeat("7", i+1)})
		}
	}
	schema := arrow.NewSchema(fields, nil)
	rows, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(args[2]))
	ts.Check(err)
	var out bytes.Buffer
	w, err := pqarrow.NewFileWriter(schema, &out, parquet.NewWriterProperties(parquet.WithDictionaryDefault(!has("plain"))),
		pqarrow.NewArrowWriterProperties(pqarrow.WithDeprecatedInt96Timestamps(has("int96"))))
	ts.Check(err)
	ts.Check(w.Write(rows))
	ts.Check(w.Close())
	if has("cut") {
		out.Truncate(out.Len() / 2)
	}
	ts.Check(os.MkdirAll(filepath.Dir(ts.MkAbs(args[0])), 0o777))
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), out.Bytes(), 0o666))
}
