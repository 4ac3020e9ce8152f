package lake

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"serac/internal/table/filestore"
)

// DataFile describes one file of a table: rows, or deletes of rows in other files.
type DataFile struct {
	file iceberg.DataFile
	// sequence orders the file against deletes. It is known only for a file read from a manifest.
	sequence int64
}

// Path returns the file's location as the table records it.
func (f DataFile) Path() string { return f.file.FilePath() }

// Name returns the last element of Path.
func (f DataFile) Name() string { return filestore.Base(f.Path()) }

// Rows returns how many rows the file holds, deleted ones included.
func (f DataFile) Rows() int64 { return f.file.Count() }

// Bytes returns the file's size.
func (f DataFile) Bytes() int64 { return f.file.FileSizeBytes() }

// Sequence returns the data sequence number of a file that was read from the table.
func (f DataFile) Sequence() int64 { return f.sequence }

// EqualityIDs returns the columns on which an equality delete file matches rows.
func (f DataFile) EqualityIDs() []int { return f.file.EqualityFieldIDs() }

// Partition returns a key that is equal for files of the same partition of the same partitioning.
func (f DataFile) Partition() string {
	values := f.file.Partition()
	for id, v := range values {
		switch v := toValue(v).(type) {
		case string:
			values[id] = strconv.Quote(v)
		default:
			values[id] = v
		}
	}
	return fmt.Sprint(f.file.SpecID(), values) // fmt prints a map in key order
}

func (f DataFile) isData() bool { return f.file.ContentType() == iceberg.EntryContentData }

func (f DataFile) isDeletionVector() bool {
	return strings.EqualFold(string(f.file.FileFormat()), string(iceberg.PuffinFile))
}

// identity tells files apart. One Puffin file can hold several deletion vectors.
func (f DataFile) identity() string {
	if offset := f.file.ContentOffset(); offset != nil {
		return f.Path() + "\x00" + strconv.FormatInt(*offset, 10)
	}
	return f.Path()
}

func (f DataFile) readable() error {
	if len(f.file.KeyMetadata()) > 0 {
		return fmt.Errorf("%s is encrypted, which Serac cannot read", f.Path())
	}
	if format := string(f.file.FileFormat()); !strings.EqualFold(format, string(iceberg.ParquetFile)) && !f.isDeletionVector() {
		return fmt.Errorf("%s is an %s file, and Serac reads only Parquet; rewrite the table as Parquet with the engine that wrote it",
			f.Path(), format)
	}
	return nil
}

// fileRecord is everything that a manifest says about a new Parquet data file.
// Checkpoints store it as JSON, so its names are a stored format.
type fileRecord struct {
	Path      string         `json:"path"`
	Rows      int64          `json:"rows"`
	Bytes     int64          `json:"bytes"`
	Spec      int            `json:"spec"`
	Partition map[int][]byte `json:"partition,omitempty"` // encoded like bounds; absent means NULL
	Order     *int           `json:"order,omitempty"`
	Splits    []int64        `json:"splits,omitempty"`
	Sizes     map[int]int64  `json:"sizes,omitempty"`
	Values    map[int]int64  `json:"values,omitempty"`
	Nulls     map[int]int64  `json:"nulls,omitempty"`
	NaNs      map[int]int64  `json:"nans,omitempty"`
	Lower     map[int][]byte `json:"lower,omitempty"`
	Upper     map[int][]byte `json:"upper,omitempty"`
}

// EncodeFile returns a data file's description as bytes that DecodeFile accepts
// from any later version of the table.
func (t *Table) EncodeFile(f DataFile) ([]byte, error) {
	if !f.isData() {
		return nil, fmt.Errorf("%s is a delete file, which cannot be kept pending", f.Path())
	}
	d := f.file
	r := fileRecord{
		Path: d.FilePath(), Rows: d.Count(), Bytes: d.FileSizeBytes(), Spec: int(d.SpecID()), Order: d.SortOrderID(),
		Splits: d.SplitOffsets(), Sizes: d.ColumnSizes(), Values: d.ValueCounts(), Nulls: d.NullValueCounts(),
		NaNs: d.NaNValueCounts(), Lower: d.LowerBoundValues(), Upper: d.UpperBoundValues(),
	}
	p, err := t.partitioning(r.Spec)
	if err != nil {
		return nil, err
	}
	r.Partition, err = p.encode(p.valuesOf(f))
	if err != nil {
		return nil, err
	}
	return json.Marshal(r)
}

// DecodeFile reverses EncodeFile.
func (t *Table) DecodeFile(data []byte) (DataFile, error) {
	var r fileRecord
	if err := json.Unmarshal(data, &r); err != nil {
		return DataFile{}, fmt.Errorf("read a pending file of %s: %w", t.id, err)
	}
	b, err := t.buildFile(r, iceberg.EntryContentData)
	if err != nil {
		return DataFile{}, err
	}
	return DataFile{file: b.Build()}, nil
}

func (t *Table) buildFile(r fileRecord, content iceberg.ManifestEntryContent) (*iceberg.DataFileBuilder, error) {
	p, err := t.partitioning(r.Spec)
	if err != nil {
		return nil, err
	}
	return p.buildFile(r, content)
}

func (p *partitioning) buildFile(r fileRecord, content iceberg.ManifestEntryContent) (*iceberg.DataFileBuilder, error) {
	values := make([]Value, len(p.fields))
	for i, f := range p.fields {
		values[i] = decodeValue(f.result, r.Partition[f.FieldID])
	}
	b, err := iceberg.NewDataFileBuilder(p.spec, content, r.Path, iceberg.ParquetFile, p.native(values), nil, nil, r.Rows, r.Bytes)
	if err != nil {
		return nil, err
	}
	b.ColumnSizes(r.Sizes).ValueCounts(r.Values).NullValueCounts(r.Nulls).NaNValueCounts(r.NaNs).
		LowerBoundValues(r.Lower).UpperBoundValues(r.Upper)
	if len(r.Splits) > 0 {
		b.SplitOffsets(r.Splits)
	}
	if r.Order != nil {
		b.SortOrderID(*r.Order)
	}
	return b, nil
}
