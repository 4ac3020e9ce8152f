package source

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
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
				schema := arrow.NewSchema([]arrow.Field{{Name: "name", Type: arrow.BinaryTypes.String, Nullable: nullable}, testColumns.Field(0)}, nil)
				builder := array.NewRecordBuilder(memory.DefaultAllocator, schema)
				var want []string
				for row := range 5000 {
					text := strings.Repeat("é", random.IntN(3)) + strings.Repeat(fmt.Sprint(random.IntN(200)), random.IntN(3))
					if nullable && (random.IntN(4) == 0 || row/500 == 3) {
						text = array.NullValueStr
					}
					must(t, builder.Field(0).AppendValueFromString(text))
					builder.Field(1).(*array.Int8Builder).Append(int8(row))
					want = append(want, fmt.Sprintf("a.parquet %d: %d|%s", row+1, int8(row), text))
				}
				var file bytes.Buffer
				layout := parquet.NewWriterProperties(append(properties, parquet.WithBatchSize(70), parquet.WithDataPageSize(300))...)
				must(t, pqarrow.WriteTable(array.NewTableFromRecords(schema, []arrow.RecordBatch{builder.NewRecordBatch()}), &file, 1900, layout, pqarrow.DefaultWriterProps()))

				cfg := newConfig(t, "a.parquet")
				cfg.BatchBytes = 1100 * minParquetRowBytes
				write(t, cfg, "a.parquet", file.String())
				readAll(t, cfg, nil).expect(t, want...)
				readAll(t, cfg, read(t, cfg, nil, 2).position).expect(t, want[2200:]...)
			})
		}
	}
}
