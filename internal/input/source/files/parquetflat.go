package files

import (
	"errors"
	"io"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	pqfile "github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
)

// flatStep is how many rows are asked of a column chunk at a time.
const flatStep = 1024

// A flatColumn reads a Parquet column of numbers or text into a batch's own memory. arrow-go's record reader
// makes new arrays for each batch, and a pointer to each text, which costs as much as the rest of a job.
type flatColumn struct {
	pqarrow.SchemaField
	place  int // among the columns that are read
	file   *pqfile.Reader
	groups []int // still to be opened
	chunk  pqfile.ColumnChunkReader
	left   int64 // rows in chunk
	// step reads up to so many rows, after those that b has.
	step   func(c *flatColumn, b *flatBuffers, most int) error
	texts  [flatStep]parquet.ByteArray
	levels [flatStep]int16
}

// flatBuffers is one column of one batch.
type flatBuffers struct {
	rows, nulls      int
	validity, values []byte
	offsets          []int32 // of text
}

// newFlatColumn returns nil unless the field's values are the same bytes in Parquet and in Arrow.
func newFlatColumn(file *pqfile.Reader, field pqarrow.SchemaField, place int) *flatColumn {
	if !field.IsLeaf() || field.LevelInfo.RepLevel > 0 {
		return nil
	}
	c := &flatColumn{SchemaField: field, place: place, file: file}
	switch id, physical := field.Field.Type.ID(), file.MetaData().Schema.Column(field.ColIndex).PhysicalType(); {
	case physical == parquet.Types.ByteArray && id == arrow.STRING:
		c.step = readText
	case physical == parquet.Types.Int32 && (id == arrow.INT32 || id == arrow.DATE32):
		c.step = readNumbers[int32]
	case physical == parquet.Types.Int64 && (id == arrow.INT64 || id == arrow.TIMESTAMP):
		c.step = readNumbers[int64]
	case physical == parquet.Types.Float && id == arrow.FLOAT32:
		c.step = readNumbers[float32]
	case physical == parquet.Types.Double && id == arrow.FLOAT64:
		c.step = readNumbers[float64]
	default:
		return nil
	}
	return c
}

// reset readies b for up to so many rows.
func (b *flatBuffers) reset(rows int) {
	words := (rows + 63) / 64 * 8
	*b = flatBuffers{validity: slices.Grow(b.validity[:0], words)[:words], values: slices.Grow(b.values[:0], 8*rows),
		offsets: append(b.offsets[:0], 0)}
	memory.Set(b.validity, 0xff)
}

// readTo reads on until b has so many rows.
func (c *flatColumn) readTo(rows int, b *flatBuffers) error {
	for b.rows < rows {
		if c.left == 0 {
			if err := c.openChunk(); err != nil {
				return err
			}
		}
		if err := c.step(c, b, int(min(int64(rows-b.rows), flatStep, c.left))); err != nil {
			return err
		}
	}
	return nil
}

// array shows the rows that have been read. It lasts until b is used again.
func (c *flatColumn) array(b *flatBuffers) arrow.Array {
	buffers := []*memory.Buffer{memory.NewBufferBytes(b.validity), memory.NewBufferBytes(b.values)}
	if c.Field.Type.ID() == arrow.STRING {
		buffers = slices.Insert(buffers, 1, memory.NewBufferBytes(arrow.GetBytes(b.offsets)))
	}
	return array.MakeFromData(array.NewData(c.Field.Type, b.rows, buffers, nil, b.nulls, 0))
}

func (c *flatColumn) openChunk() (err error) {
	if c.chunk != nil {
		_ = c.chunk.Close() // it only hands buffers on to the next
	}
	group := c.file.RowGroup(c.groups[0])
	c.left, c.groups = group.NumRows(), c.groups[1:]
	c.chunk, err = group.Column(c.ColIndex)
	return err
}

// readValues reads up to len(into) rows, with the zero value for NULL. Text lasts until the next call.
func readValues[T any](c *flatColumn, b *flatBuffers, into []T) ([]T, error) {
	rows, count, err := c.chunk.(interface {
		ReadBatchInPage(int64, []T, []int16, []int16) (int64, int, error)
	}).ReadBatchInPage(int64(len(into)), into, c.levels[:], nil)
	if err != nil {
		return nil, err
	}
	nulls := 0
	for i := 0; count < int(rows) && i < int(rows); i++ {
		if c.levels[i] < c.LevelInfo.DefLevel {
			bitutil.ClearBit(b.validity, b.rows+i)
			nulls++
		}
	}
	if rows == 0 || count+nulls != int(rows) {
		return nil, io.ErrUnexpectedEOF
	}
	c.left, b.rows, b.nulls = c.left-rows, b.rows+int(rows), b.nulls+nulls
	var none T
	for i := int(rows) - 1; count <= i; i-- { // each value moves to its row
		if c.levels[i] < c.LevelInfo.DefLevel {
			into[i] = none
		} else {
			count--
			into[i] = into[count]
		}
	}
	return into[:rows], nil
}

func readNumbers[T int32 | int64 | float32 | float64](c *flatColumn, b *flatBuffers, most int) error {
	values, err := readValues(c, b, arrow.GetData[T](b.values[:cap(b.values)&^7])[b.rows:b.rows+most])
	b.values = b.values[:len(b.values)+len(arrow.GetBytes(values))]
	return err
}

func readText(c *flatColumn, b *flatBuffers, most int) error {
	values, err := readValues(c, b, c.texts[:most])
	text, offsets := b.values, slices.Grow(b.offsets, len(values))
	for _, value := range values {
		// Moving a fixed sixteen bytes is much cheaper than a call to memmove.
		if at := len(text); len(value) <= 16 && cap(value) >= 16 && cap(text)-at >= 16 {
			*(*[16]byte)(text[at : at+16]) = [16]byte(value[:16])
			text = text[:at+len(value)]
		} else {
			text = append(text, value...)
		}
		offsets = append(offsets, int32(len(text)))
	}
	b.values, b.offsets = text, offsets
	if len(text) > math.MaxInt32 {
		return errors.New("a batch of the column " + c.Field.Name + " has more than 2 GB of text")
	}
	return err
}
