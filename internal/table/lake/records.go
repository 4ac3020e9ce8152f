package lake

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
)

// smallBytes is the size below which compressing a file saves too little to pay for setting up an encoder.
const smallBytes = 8 << 10

// WriteRecords streams batches into one new data file of an unpartitioned table,
// or into none if they have no rows. Columns go by position and must have the
// table's types. Binary columns get no bounds. Nothing is committed.
// size is about how many bytes the rows have.
func (t *Table) WriteRecords(ctx context.Context, records array.RecordReader, size int64) (files []DataFile, err error) {
	if len(t.Partitions()) > 0 {
		return nil, fmt.Errorf("table %s is partitioned, so its rows must be split first", t.id)
	}
	staging, err := t.NewStaging()
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, staging.Close()) }()
	staged := filepath.Join(staging.Dir, "records.parquet")
	codec := compress.Codecs.Zstd
	if size < smallBytes {
		codec = compress.Codecs.Uncompressed
	}
	rows, err := writeParquet(staged, t.schema, records, codec)
	if err != nil {
		return nil, fmt.Errorf("write to table %s: %w", t.id, err)
	}
	if rows == 0 {
		return nil, nil
	}
	f, err := staging.Store(ctx, staged, StoreOptions{})
	if err != nil {
		return nil, err
	}
	return []DataFile{f}, nil
}

// WriteParquet writes batches to a local file with the given schema, a row group for each.
func WriteParquet(path string, schema *arrow.Schema, records array.RecordReader) (rows int64, err error) {
	return writeParquet(path, schema, records, compress.Codecs.Zstd)
}

func writeParquet(
	path string, schema *arrow.Schema, records array.RecordReader, codec compress.Compression, options ...parquet.WriterProperty,
) (rows int64, err error) {
	out, err := os.Create(path)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, out.Close()) }()
	options = append(options, parquet.WithCompression(codec), parquet.WithCompressionLevel(1))
	for _, f := range schema.Fields() {
		if f.Type.ID() == arrow.BINARY {
			options = append(options, parquet.WithStatsFor(f.Name, false), parquet.WithDictionaryFor(f.Name, false))
		}
	}
	buffered := bufio.NewWriterSize(out, 1<<16)
	w, err := pqarrow.NewFileWriter(schema, buffered, parquet.NewWriterProperties(options...), pqarrow.DefaultWriterProps())
	if err != nil {
		return 0, err
	}
	for records.Next() {
		batch := records.RecordBatch()
		if err := writeBatch(w, schema, batch); err != nil {
			return 0, errors.Join(err, w.Close())
		}
		rows += batch.NumRows()
	}
	return rows, errors.Join(records.Err(), w.Close(), buffered.Flush())
}

func writeBatch(w *pqarrow.FileWriter, schema *arrow.Schema, batch arrow.RecordBatch) error {
	if int(batch.NumCols()) != schema.NumFields() {
		return fmt.Errorf("a batch has %d columns for the table's %d", batch.NumCols(), schema.NumFields())
	}
	for i, column := range batch.Columns() {
		f := schema.Field(i)
		if !arrow.TypeEqual(column.DataType(), f.Type) {
			return fmt.Errorf("column %s is %s, but the batch has %s", f.Name, f.Type, column.DataType())
		}
		// The Parquet writer would store a zero.
		if !f.Nullable && column.NullN() > 0 {
			return fmt.Errorf("column %s is NOT NULL, but a row has NULL", f.Name)
		}
	}
	if batch.NumRows() == 0 {
		return nil
	}
	batch = array.NewRecordBatch(schema, batch.Columns(), batch.NumRows())
	defer batch.Release()
	return w.Write(batch)
}

// ReadFile streams a file's rows as it stores them, with no deletes applied.
// Release closes the file.
func (t *Table) ReadFile(ctx context.Context, f DataFile) (array.RecordReader, error) {
	in, err := t.openParquet(ctx, f)
	if err != nil {
		return nil, err
	}
	records, err := readRecords(ctx, in, nil)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("read %s: %w", f.Path(), err), in.Close())
	}
	return &fileRecords{RecordReader: records, file: in}, nil
}

func (t *Table) openParquet(ctx context.Context, f DataFile) (*file.Reader, error) {
	if err := f.readable(); err != nil {
		return nil, err
	}
	in, err := t.files.Open(ctx, f.Path())
	if err != nil {
		return nil, err
	}
	r, err := file.NewParquetReader(in)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("read %s: %w", f.Path(), err), in.Close())
	}
	return r, nil
}

// readRecords sizes batches by bytes, since a row may be a large blob.
func readRecords(ctx context.Context, in *file.Reader, columns []int) (array.RecordReader, error) {
	const batchBytes = 8 << 20
	rows := int64(1 << 16)
	for g := range in.NumRowGroups() {
		if group := in.MetaData().RowGroup(g); group.TotalByteSize() > 0 {
			rows = min(rows, max(1, batchBytes*group.NumRows()/group.TotalByteSize()))
		}
	}
	r, err := pqarrow.NewFileReader(in, pqarrow.ArrowReadProperties{BatchSize: rows}, memory.DefaultAllocator)
	if err != nil {
		return nil, err
	}
	return r.GetRecordReader(ctx, columns, nil)
}

// fileRecords closes the file with the last Release.
type fileRecords struct {
	array.RecordReader
	file     *file.Reader
	retained atomic.Int64
}

func (r *fileRecords) Retain() { r.retained.Add(1) }

func (r *fileRecords) Release() {
	if r.retained.Add(-1) == -1 {
		r.RecordReader.Release()
		_ = r.file.Close() // it was only read
	}
}
