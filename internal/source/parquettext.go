package source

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

// A textColumn reads a flat text column of a Parquet file. arrow-go's reader keeps a pointer
// to every value of a batch, which with the collector's work costs as much as the rest of a job.
type textColumn struct {
	pqarrow.SchemaField
	place  int // among the columns that are read
	file   *pqfile.Reader
	groups []int // still to be opened
	chunk  *pqfile.ByteArrayColumnChunkReader
	left   int64 // rows in chunk
	size   int   // of the last batch's text
	values [1024]parquet.ByteArray
	levels [1024]int16
}

func isFlatText(field pqarrow.SchemaField) bool {
	return field.IsLeaf() && field.Field.Type.ID() == arrow.STRING && field.LevelInfo.RepLevel == 0
}

// next returns exactly the next rows.
func (c *textColumn) next(rows int) (arrow.Array, error) {
	text, offsets := make([]byte, 0, c.size+c.size/8), make([]int32, 1, rows+1)
	valid, nulls := make([]byte, (rows+63)/64*8), 0
	memory.Set(valid, 0xff)
	for len(offsets) <= rows {
		levels, values, err := c.read(min(rows+1-len(offsets), len(c.values)))
		if err != nil {
			return nil, err
		}
		for _, level := range levels {
			if level < c.LevelInfo.DefLevel {
				bitutil.ClearBit(valid, len(offsets)-1)
				nulls++
			} else {
				text, values = append(text, values[0]...), values[1:]
			}
			offsets = append(offsets, int32(len(text)))
		}
		if len(text) > math.MaxInt32 {
			return nil, errors.New("a batch of the column " + c.Field.Name + " has more than 2 GB of text")
		}
	}
	c.size = len(text)
	buffers := []*memory.Buffer{memory.NewBufferBytes(valid), memory.NewBufferBytes(arrow.GetBytes(offsets)), memory.NewBufferBytes(text)}
	return array.NewStringData(array.NewData(c.Field.Type, rows, buffers, nil, nulls, 0)), nil
}

// read returns a level for each of some rows, and the values of those that are not NULL. They last until the next call.
func (c *textColumn) read(most int) ([]int16, []parquet.ByteArray, error) {
	if c.left == 0 {
		if c.chunk != nil {
			_ = c.chunk.Close() // it only hands buffers on to the next
		}
		group := c.file.RowGroup(c.groups[0])
		chunk, err := group.Column(c.ColIndex)
		if err != nil {
			return nil, nil, err
		}
		c.chunk, c.left, c.groups = chunk.(*pqfile.ByteArrayColumnChunkReader), group.NumRows(), c.groups[1:]
	}
	rows, values, err := c.chunk.ReadBatchInPage(min(int64(most), c.left), c.values[:], c.levels[:], nil)
	if err == nil && rows == 0 {
		err = io.ErrUnexpectedEOF
	}
	c.left -= rows
	return c.levels[:rows], c.values[:values], err
}

// withText adds the next rows of the text columns to a batch of the others.
func withText(record arrow.RecordBatch, texts []*textColumn) (arrow.RecordBatch, error) {
	fields, columns := record.Schema().Fields(), slices.Clone(record.Columns())
	for _, c := range texts {
		values, err := c.next(int(record.NumRows()))
		if err != nil {
			return nil, err
		}
		fields, columns = slices.Insert(fields, c.place, *c.Field), slices.Insert(columns, c.place, values)
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, record.NumRows()), nil
}
