package files_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"serac/internal/input/source"
	"serac/internal/input/source/files"
	. "serac/internal/input/source/sourcetest"
)

// Pages, row groups and batches all end at different rows, and the run is stopped and resumed.
func TestParquetTextInEveryEncoding(t *testing.T) {
	random, plain := rand.New(rand.NewPCG(1, 1)), parquet.WithDictionaryDefault(false)
	for name, properties := range map[string][]parquet.WriterProperty{
		"dictionary":      {parquet.WithCompression(compress.Codecs.Snappy)},
		"full dictionary": {parquet.WithDictionaryPageSizeLimit(500)},
		"plain":           {plain, parquet.WithDataPageVersion(parquet.DataPageV2), parquet.WithCompression(compress.Codecs.Zstd)},
		"delta":           {plain, parquet.WithEncodingFor("name", parquet.Encodings.DeltaByteArray)},
		"delta lengths":   {plain, parquet.WithEncodingFor("name", parquet.Encodings.DeltaLengthByteArray)},
	} {
		for _, nullable := range []bool{true, false} {
			t.Run(fmt.Sprint(name, nullable), func(t *testing.T) {
				schema := arrow.NewSchema([]arrow.Field{{Name: "name", Type: arrow.BinaryTypes.String, Nullable: nullable}, Columns.Field(0)}, nil)
				builder := array.NewRecordBuilder(memory.DefaultAllocator, schema)
				var want []string
				for row := range 5000 {
					text := strings.Repeat("é", random.IntN(3)) + strings.Repeat(fmt.Sprint(random.IntN(200)), random.IntN(3))
					if nullable && (random.IntN(4) == 0 || row/500 == 3) {
						text = array.NullValueStr
					}
					Must(t, builder.Field(0).AppendValueFromString(text))
					builder.Field(1).(*array.Int8Builder).Append(int8(row))
					want = append(want, fmt.Sprintf("a.parquet %d: %d|%s", row+1, int8(row), text))
				}
				var file bytes.Buffer
				layout := parquet.NewWriterProperties(append(properties, parquet.WithBatchSize(70), parquet.WithDataPageSize(300))...)
				Must(t, pqarrow.WriteTable(array.NewTableFromRecords(schema, []arrow.RecordBatch{builder.NewRecordBatch()}), &file, 1900, layout, pqarrow.DefaultWriterProps()))

				cfg := newConfig(t, "a.parquet")
				cfg.BatchBytes = 1100 * files.MinParquetRowBytes
				write(t, cfg, "a.parquet", file.String())
				ReadAll(t, cfg, nil).Expect(t, want...)
				ReadAll(t, cfg, Read(t, cfg, nil, 2).Position).Expect(t, want[2200:]...)
			})
		}
	}
}

// The boolean, where it is declared, is read by arrow-go's record reader, between the flat columns.
func TestParquetNumbersInEveryEncoding(t *testing.T) {
	var fields []arrow.Field
	for i, kind := range []arrow.DataType{
		arrow.PrimitiveTypes.Int32, arrow.PrimitiveTypes.Int64, arrow.FixedWidthTypes.Boolean, arrow.PrimitiveTypes.Float32,
		arrow.PrimitiveTypes.Float64, arrow.FixedWidthTypes.Date32, arrow.FixedWidthTypes.Timestamp_us,
	} {
		fields = append(fields, arrow.Field{Name: fmt.Sprint("c", i), Type: kind, Nullable: true})
	}
	random, builder := rand.New(rand.NewPCG(2, 2)), array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema(fields, nil))
	for row := range 5000 {
		n := random.IntN(2000) - 1000
		for i, text := range []any{n, n << 33, n > 0, float64(n) / 8, float64(n) / 7, fmt.Sprint(3000+n, "-01-02"), fmt.Sprint(3000+n, "-01-02 03:04:05.678901Z")} {
			if i > 0 && (random.IntN(4) == 0 || row/500 == i) {
				text = array.NullValueStr
			}
			Must(t, builder.Field(i).AppendValueFromString(fmt.Sprint(text)))
		}
	}
	written, plain := builder.NewRecordBatch(), parquet.WithDictionaryDefault(false)
	for name, properties := range map[string][]parquet.WriterProperty{
		"dictionary":      {parquet.WithCompression(compress.Codecs.Snappy)},
		"full dictionary": {parquet.WithDictionaryPageSizeLimit(500)},
		"plain":           {plain, parquet.WithDataPageVersion(parquet.DataPageV2), parquet.WithCompression(compress.Codecs.Zstd)},
		"delta and split": {plain, parquet.WithEncodingFor("c1", parquet.Encodings.DeltaBinaryPacked), parquet.WithEncodingFor("c4", parquet.Encodings.ByteStreamSplit)},
	} {
		var file bytes.Buffer
		layout := parquet.NewWriterProperties(append(properties, parquet.WithBatchSize(70), parquet.WithDataPageSize(300))...)
		Must(t, pqarrow.WriteTable(array.NewTableFromRecords(written.Schema(), []arrow.RecordBatch{written}), &file, 1900, layout, pqarrow.DefaultWriterProps()))
		for _, declared := range [][]arrow.Field{fields, slices.Delete(slices.Clone(fields), 2, 3)} {
			t.Run(fmt.Sprint(name, len(declared)), func(t *testing.T) {
				cfg := newConfig(t, "a.parquet")
				cfg.Columns, cfg.BatchBytes = arrow.NewSchema(declared, nil), 300*files.MinParquetRowBytes
				write(t, cfg, "a.parquet", file.String())
				r, err := source.Open(t.Context(), cfg, nil)
				Must(t, err)
				var rows int64
				for b := range r.Batches() {
					want := written.NewSlice(rows, rows+b.Rows.NumRows())
					for i, field := range declared {
						if column := want.Column(want.Schema().FieldIndices(field.Name)[0]); !array.Equal(column, b.Rows.Column(i)) {
							t.Fatalf("%s after row %d: got %v, want %v", field.Name, rows, b.Rows.Column(i), column)
						}
					}
					rows += b.Rows.NumRows()
					b.Done()
				}
				Must(t, errors.Join(r.Err(), r.Close()))
				if rows != written.NumRows() {
					t.Fatalf("got %d rows", rows)
				}
			})
		}
	}
}
