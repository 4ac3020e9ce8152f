package files

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"slices"
	"syscall"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	pqfile "github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"serac/internal/input/connector"
	"serac/internal/input/decode"
	"serac/internal/input/text"
)

// minParquetRowBytes is the least that a row is taken to need in memory.
const minParquetRowBytes = 64

// A parquetFile is an open file whose schema fits the declared columns.
type parquetFile struct {
	*pqarrow.FileReader
	flat    []*flatColumn
	leaves  []int // the file's other leaf columns, which records reads
	records pqarrow.RecordReader
	others  []pqarrow.SchemaField // the columns of records
	unused  arrow.RecordBatch     // what the last batch has left of their latest rows
	int96   []int                 // leaf columns
	// rowBytes is what a decoded row takes at least, and budget what a batch may.
	rowBytes, budget int64
}

// parquetPrefix returns how much of f has been read, with the checksum of all of it.
func parquetPrefix(ctx context.Context, f *file, read text.Prefix) (text.Prefix, error) {
	in, _, err := text.Decompress(f.from(0))
	if err != nil {
		return text.Prefix{}, err
	}
	sum := crc32.New(text.Castagnoli)
	size, err := io.CopyBuffer(sum, contextReader{in, ctx}, make([]byte, text.PeekSize))
	if err != nil {
		return text.Prefix{}, err
	}
	found := text.Prefix{Bytes: size, Lines: read.Lines, CRC: sum.Sum32()}
	if read.Bytes > 0 && found != read {
		return text.Prefix{}, changed{"row", read.Lines, false}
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

// damaged is the fault of a file that starts and ends as Parquet does, unless it is the disk's or the store's.
func damaged(cause error) error {
	if _, ok := errors.AsType[syscall.Errno](cause); ok || errors.Is(cause, errMoved) {
		return cause
	}
	cause = fmt.Errorf("this Parquet file is damaged, or has something that a job cannot read (%w)", connector.WithoutPath(cause))
	return text.Unreadable{Cause: cause, Mend: "replace it with a good copy, or write it anew with serac convert"}
}

// checkEnds tells by its first and last bytes whether a file is a whole Parquet file.
func checkEnds(f *file) error {
	const magic, encrypted, least = "PAR1", "PARE", 12
	first, last := make([]byte, min(f.size, 4)), make([]byte, min(f.size, 4))
	if _, err := f.ReadAt(first, 0); err != nil {
		return err
	}
	if _, err := f.ReadAt(last, f.size-int64(len(last))); err != nil {
		return err
	}
	switch {
	case string(last) == magic && f.size >= least:
		return nil
	case string(first) == encrypted:
		return text.Unreadable{Cause: errors.New("this Parquet file is encrypted"), Mend: "give the job a plain copy"}
	case bytes.HasPrefix([]byte(magic), first):
		return text.Incomplete(errors.New("this is not a whole Parquet file, since its footer is missing"))
	}
	return text.Unreadable{Cause: fmt.Errorf("this is not a Parquet file, since it starts with %q", first),
		Mend: "check its name and 'format'"}
}

func withParquet(ctx context.Context, s *source, f *file, use func(*parquetFile) error) (err error) {
	defer recoverDamage(&err)
	in, compressed, err := text.Decompress(f.from(0))
	if err != nil {
		return err
	}
	if compressed {
		f, err = spool(contextReader{in, ctx})
		if err != nil {
			return err
		}
		defer f.close()
	}
	if err := checkEnds(f); err != nil {
		return err
	}
	// Without a buffered stream, each column of a row group is read into memory whole.
	properties := parquet.NewReaderProperties(memory.DefaultAllocator)
	properties.BufferedStreamEnabled, properties.BufferSize = true, text.PeekSize
	raw, err := pqfile.NewParquetReader(f.from(0), pqfile.WithReadProps(properties))
	if err != nil {
		return damaged(err)
	}
	footer, int96, err := int96AsBytes(ctx, raw.MetaData())
	if footer != nil && err == nil {
		raw, err = pqfile.NewParquetReader(f.from(0), pqfile.WithReadProps(properties), pqfile.WithMetadata(footer))
	}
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
	d := s.NewDecoder()
	indexes, err := d.ParquetColumns(fields)
	if err != nil {
		return err
	}
	opened := &parquetFile{FileReader: reader, int96: int96, rowBytes: int64(d.RowBytes()), budget: int64(d.Budget)}
	for place, index := range indexes {
		if c := newFlatColumn(raw, reader.Manifest.Fields[index], place); c != nil {
			opened.flat = append(opened.flat, c)
		} else {
			opened.others = append(opened.others, reader.Manifest.Fields[index])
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
// and how many rows come before those groups. It sizes batches by their rows, stored and decoded.
func (f *parquetFile) groupsFrom(skipped int64, batchBytes int) (groups []int, before int64) {
	rowBytes, decoded := int64(minParquetRowBytes), f.rowBytes
	for i := range f.ParquetReader().NumRowGroups() {
		group := f.ParquetReader().MetaData().RowGroup(i)
		if rows := group.NumRows(); groups == nil && before+rows <= skipped {
			before += rows
		} else if rows > 0 {
			groups = append(groups, i)
			rowBytes = max(rowBytes, group.TotalByteSize()/rows)
			decoded = max(decoded, f.rowBytes+f.unstoredBytes(i)/rows)
		}
	}
	f.Props.BatchSize = max(min(int64(batchBytes)/rowBytes, f.budget/decoded), 1)
	return groups, before
}

// unstoredBytes is about what a row group's other columns take in memory, and hardly in the file:
// the entries of arrays and maps, and texts that a dictionary holds once.
func (f *parquetFile) unstoredBytes(index int) (size int64) {
	group := f.ParquetReader().RowGroup(index)
	for _, leaf := range f.leaves {
		chunk, err := group.MetaData().ColumnChunk(leaf)
		if err != nil {
			continue // here and below, reading the rows meets it again
		}
		size += max(chunk.NumValues()-group.NumRows(), 0) * decode.ValueBytes
		if chunk.Type() != parquet.Types.ByteArray {
			continue
		}
		pages, err := group.GetColumnPageReader(leaf)
		if err != nil {
			continue
		}
		if dictionary, _ := pages.GetDictionaryPage(); dictionary != nil && dictionary.NumValues() > 0 {
			size += chunk.NumValues() * int64(len(dictionary.Data())) / int64(dictionary.NumValues())
		}
		_ = pages.Close() // it was only read
	}
	return size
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

// next reads a batch of the rows that are left, partly into a workspace's memory.
func (f *parquetFile) next(left int64, w *connector.Workspace) (arrow.RecordBatch, error) {
	var fields []arrow.Field
	var columns []arrow.Array
	rows := min(left, f.Props.BatchSize)
	if f.records != nil {
		if f.unused == nil || f.unused.NumRows() == 0 {
			if !f.records.Next() {
				return nil, cmp.Or(f.records.Err(), fmt.Errorf("its last %d rows are missing", left))
			}
			f.unused = f.records.RecordBatch()
		}
		rows = f.unused.NumRows()
	}
	buffers, _ := w.Scratch.([]flatBuffers)
	buffers = append(buffers, make([]flatBuffers, max(len(f.flat)-len(buffers), 0))...)
	w.Scratch = buffers
	rows, err := f.readFlat(rows, buffers)
	if err != nil {
		return nil, err
	}
	if f.records != nil {
		fields, columns = f.unused.Schema().Fields(), slices.Clone(f.unused.NewSlice(0, rows).Columns())
		f.unused = f.unused.NewSlice(rows, f.unused.NumRows())
	}
	for i := 0; f.int96 != nil && i < len(columns); i++ {
		columns[i] = array.MakeFromData(f.withTimes(f.others[i], columns[i].Data()))
		fields[i].Type = columns[i].DataType()
	}
	for i, c := range f.flat {
		fields, columns = slices.Insert(fields, c.place, *c.Field), slices.Insert(columns, c.place, c.array(&buffers[i]))
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, rows), nil
}

// readFlat reads up to so many rows of the flat columns. A dictionary stores a long text once for any
// number of rows, so it reads in growing steps, and stops short when the values have used up the budget.
func (f *parquetFile) readFlat(most int64, buffers []flatBuffers) (rows int64, err error) {
	for i := range f.flat {
		buffers[i].reset(int(most))
	}
	for next := min(most, 16); next > rows; {
		size := int64(1)
		for i, c := range f.flat {
			if err := c.readTo(int(next), &buffers[i]); err != nil {
				return 0, err
			}
			size += int64(len(buffers[i].values))
		}
		rows, next = next, min(most, 8*next, next*f.budget/size)
	}
	return rows, nil
}

func (p *fileReader) readParquet(ctx context.Context, pending *pendingFile, f *file) (err error) {
	local := f
	if p.source.store != nil { // one request, where reading its columns in turn would take thousands
		local, err = spool(f.from(0))
		if err != nil {
			return err
		}
		defer local.close()
	}
	consumed := pending.mark.Prefix
	if consumed.Bytes == 0 || !pending.mark.holdsFor(f.stamp) {
		consumed, err = parquetPrefix(ctx, local, consumed)
		if err != nil {
			return err
		}
	}
	return withParquet(ctx, p.source, local, func(in *parquetFile) error {
		total := in.ParquetReader().NumRows()
		groups, read := in.groupsFrom(consumed.Lines, p.BatchBytes)
		if stored := read + in.rowsIn(groups); stored != total {
			return damaged(fmt.Errorf("it has %d of its %d rows", stored, total))
		}
		if groups == nil {
			return nil
		}
		if err := in.start(ctx, groups); err != nil {
			return damaged(err)
		}
		for read < total {
			b := p.NewDraft("row")
			record, err := in.next(total-read, b.Workspace)
			if err != nil {
				return damaged(err)
			}
			read += record.NumRows()
			if read <= consumed.Lines {
				p.Discard(b)
				continue
			}
			rows, first := record.NewSlice(record.NumRows()-(read-consumed.Lines), record.NumRows()), consumed.Lines+1
			consumed.Lines = read
			left := float64(f.size) * float64(total-read) / float64(total)
			p.label(b, pending, pending.markAt(consumed, f.stamp, read == total), int64(left))
			if err := p.Submit(ctx, b, convertRows(pending.entry, rows, first)); err != nil {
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
