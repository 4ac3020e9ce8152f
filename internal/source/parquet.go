package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	pqfile "github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"serac/internal/decode"
)

// minParquetRowBytes is the least that a row is taken to need in memory.
const minParquetRowBytes = 64

// A parquetFile is an open file whose schema fits the declared columns.
type parquetFile struct {
	*pqarrow.FileReader
	flat    []*flatColumn
	leaves  []int // the file's other leaf columns, which records reads
	records pqarrow.RecordReader
}

// parquetPrefix returns how much of f has been read, with the checksum of all of it.
func parquetPrefix(ctx context.Context, f *file, read prefix) (prefix, error) {
	in, _, err := decompress(f.from(0))
	if err != nil {
		return prefix{}, err
	}
	sum := crc32.New(castagnoli)
	size, err := io.CopyBuffer(sum, contextReader{in, ctx}, make([]byte, peekSize))
	if err != nil {
		return prefix{}, err
	}
	found := prefix{Bytes: size, Lines: read.Lines, CRC: sum.Sum32()}
	if read.Bytes > 0 && found != read {
		return prefix{}, changed{"row", read.Lines, false}
	}
	return found, nil
}

// recoverDamage turns a panic, which is how arrow-go meets some damaged files,
// into an error.
func recoverDamage(err *error) {
	if cause := recover(); cause != nil {
		*err = damaged(fmt.Errorf("%v", cause))
	}
}

func damaged(cause error) error {
	return incomplete{fmt.Errorf("this is not a whole Parquet file (%w)", withoutPath(cause))}
}

func withParquet(ctx context.Context, s *settings, f *file, use func(*parquetFile) error) (err error) {
	defer recoverDamage(&err)
	in, compressed, err := decompress(f.from(0))
	if err != nil {
		return err
	}
	if compressed {
		if f, err = spool(contextReader{in, ctx}); err != nil {
			return err
		}
		defer f.close()
	}
	// Without a buffered stream, each column of a row group is read into memory whole.
	properties := parquet.NewReaderProperties(memory.DefaultAllocator)
	properties.BufferedStreamEnabled, properties.BufferSize = true, peekSize
	raw, err := pqfile.NewParquetReader(f.from(0), pqfile.WithReadProps(properties))
	if err != nil {
		return damaged(err)
	}
	reader, err := pqarrow.NewFileReader(raw, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator)
	if err != nil {
		return damaged(err)
	}
	fields := make([]arrow.Field, len(reader.Manifest.Fields))
	for i, field := range reader.Manifest.Fields {
		fields[i] = *field.Field
	}
	indexes, err := s.newDecoder().ParquetColumns(fields)
	if err != nil {
		return err
	}
	opened := &parquetFile{FileReader: reader}
	for place, index := range indexes {
		if c := newFlatColumn(raw, reader.Manifest.Fields[index], place); c != nil {
			opened.flat = append(opened.flat, c)
		} else {
			opened.addLeaves(reader.Manifest.Fields[index])
		}
	}
	return use(opened)
}

// spool copies r to a nameless temporary file, since Parquet is read from its end.
func spool(r io.Reader) (*file, error) {
	temp, err := os.CreateTemp("", "serac-*.parquet")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(temp.Name()); err != nil {
		return nil, errors.Join(err, temp.Close())
	}
	size, err := io.Copy(temp, r)
	if err != nil {
		return nil, errors.Join(err, temp.Close())
	}
	return &file{ReaderAt: temp, Closer: temp, stamp: stamp{size: size}}, nil
}

func (f *parquetFile) addLeaves(field pqarrow.SchemaField) {
	if len(field.Children) == 0 {
		f.leaves = append(f.leaves, field.ColIndex)
	}
	for _, child := range field.Children {
		f.addLeaves(child)
	}
}

// groupsFrom returns the row groups that hold the rows after the first skipped,
// and how many rows come before those groups. It sizes batches by their rows.
func (f *parquetFile) groupsFrom(skipped int64, batchBytes int) (groups []int, before int64) {
	rowBytes := int64(minParquetRowBytes)
	for i := range f.ParquetReader().NumRowGroups() {
		group := f.ParquetReader().MetaData().RowGroup(i)
		if rows := group.NumRows(); groups == nil && before+rows <= skipped {
			before += rows
		} else if rows > 0 {
			groups = append(groups, i)
			rowBytes = max(rowBytes, group.TotalByteSize()/rows)
		}
	}
	f.Props.BatchSize = max(int64(batchBytes)/rowBytes, 1)
	return groups, before
}

func (f *parquetFile) rowsIn(groups []int) (rows int64) {
	for _, i := range groups {
		rows += f.ParquetReader().MetaData().RowGroup(i).NumRows()
	}
	return rows
}

// start readies the file for next.
func (f *parquetFile) start(ctx context.Context, groups []int) (err error) {
	for _, c := range f.flat {
		c.groups = groups
	}
	if f.leaves != nil {
		f.records, err = f.GetRecordReader(ctx, f.leaves, groups)
	}
	return err
}

// next reads a batch of the rows that are left, partly into a slot's memory.
func (f *parquetFile) next(left int64, s *slot) (arrow.RecordBatch, error) {
	var fields []arrow.Field
	var columns []arrow.Array
	rows := min(left, f.Props.BatchSize)
	if f.records != nil {
		if !f.records.Next() {
			return nil, cmp.Or(f.records.Err(), fmt.Errorf("its last %d rows are missing", left))
		}
		record := f.records.RecordBatch()
		fields, columns, rows = record.Schema().Fields(), slices.Clone(record.Columns()), record.NumRows()
	}
	s.flat = append(s.flat, make([]flatBuffers, max(len(f.flat)-len(s.flat), 0))...)
	for i, c := range f.flat {
		values, err := c.next(int(rows), &s.flat[i])
		if err != nil {
			return nil, err
		}
		fields, columns = slices.Insert(fields, c.place, *c.Field), slices.Insert(columns, c.place, values)
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, rows), nil
}

func (p *fileReader) readParquet(ctx context.Context, pending *pendingFile, f *file) (err error) {
	local := f
	if p.store != nil { // one request, where reading its columns in turn would take thousands
		if local, err = spool(f.from(0)); err != nil {
			return err
		}
		defer local.close()
	}
	consumed := pending.mark.prefix
	if consumed.Bytes == 0 || !pending.mark.holdsFor(f.stamp) {
		if consumed, err = parquetPrefix(ctx, local, consumed); err != nil {
			return err
		}
	}
	return withParquet(ctx, p.settings, local, func(in *parquetFile) error {
		total := in.ParquetReader().NumRows()
		groups, read := in.groupsFrom(consumed.Lines, p.BatchBytes)
		if groups == nil {
			return nil
		}
		if stored := read + in.rowsIn(groups); stored != total {
			return damaged(fmt.Errorf("it has %d of its %d rows", stored, total))
		}
		if err := in.start(ctx, groups); err != nil {
			return damaged(err)
		}
		for read < total {
			b := &Batch{slot: p.takeSlot(), unit: "row"}
			record, err := in.next(total-read, b.slot)
			if err != nil {
				return damaged(err)
			}
			if read += record.NumRows(); read <= consumed.Lines {
				p.returnSlot(b.slot)
				continue
			}
			rows, first := record.NewSlice(record.NumRows()-(read-consumed.Lines), record.NumRows()), consumed.Lines+1
			consumed.Lines = read
			left := float64(f.size) * float64(total-read) / float64(total)
			p.label(b, pending, pending.markAt(consumed, f.stamp, read == total), int64(left))
			if err := p.submit(ctx, b, convertRows(pending.entry, rows, first)); err != nil {
				return err
			}
		}
		return nil
	})
}

func convertRows(e entry, rows arrow.RecordBatch, first int64) func(*decode.Decoder) error {
	convert := func(d *decode.Decoder) (err error) {
		defer recoverDamage(&err)
		defer rows.Release()
		return d.Parquet(rows, first)
	}
	return func(d *decode.Decoder) error {
		if err := convert(d); err != nil {
			return e.explain(err)
		}
		return nil
	}
}
