package decode

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// arrowData shows the column as Arrow data, over its own buffers.
func (c *column) arrowData() arrow.ArrayData {
	buffers := []*memory.Buffer{c.validityBuffer()}
	var children []arrow.ArrayData
	for _, child := range c.children {
		children = append(children, child.arrowData())
	}
	switch c.kind {
	case kindStruct:
	case kindMap:
		entries := c.dataType.(*arrow.MapType).Elem()
		children = []arrow.ArrayData{array.NewData(entries, c.children[0].n, []*memory.Buffer{nil}, children, 0, 0)}
		fallthrough
	case kindList:
		buffers = append(buffers, memory.NewBufferBytes(arrow.GetBytes(c.offsets)))
	case kindString, kindBinary:
		buffers = append(buffers, memory.NewBufferBytes(arrow.GetBytes(c.offsets)), memory.NewBufferBytes(c.bytes))
	default:
		buffers = append(buffers, memory.NewBufferBytes(c.fixedValues()))
	}
	return array.NewData(c.dataType, c.n, buffers, children, len(c.nulls), 0)
}

func (c *column) validityBuffer() *memory.Buffer {
	if len(c.nulls) == 0 {
		return nil
	}
	c.validity = resize(c.validity, bitmapSize(c.n))
	memory.Set(c.validity, 0xff)
	for _, row := range c.nulls {
		bitutil.ClearBit(c.validity, int(row))
	}
	return memory.NewBufferBytes(c.validity)
}

func (c *column) fixedValues() []byte {
	switch c.dataType.ID() {
	case arrow.BOOL:
		c.packed = resize(c.packed, bitmapSize(c.n))
		clear(c.packed)
		for i, w := range c.words {
			c.packed[i/8] |= byte(w) << (i % 8)
		}
		return c.packed
	case arrow.INT8:
		return narrow[uint8](c, 1)
	case arrow.INT16:
		return narrow[uint16](c, 2)
	case arrow.INT32, arrow.FLOAT32, arrow.DATE32:
		return narrow[uint32](c, 4)
	}
	return arrow.GetBytes(c.words)
}

func narrow[T uint8 | uint16 | uint32](c *column, size int) []byte {
	c.packed = resize(c.packed, c.n*size)
	out := arrow.GetData[T](c.packed)
	for i, w := range c.words {
		out[i] = T(w)
	}
	return c.packed
}

// bitmapSize is in whole words, since consumers read bitmaps a word at a time.
func bitmapSize(n int) int { return (n + 63) / 64 * 8 }

func resize(b []byte, n int) []byte { return slices.Grow(b[:0], n)[:n] }
