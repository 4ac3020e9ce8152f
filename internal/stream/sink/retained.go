package sink

import (
	"bytes"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// Retained is copies of batches, whose own buffers their reader is about to use again.
type Retained struct {
	Batches []arrow.RecordBatch
	memory  []byte // serves every file
	used    int    // may pass the end of memory
}

// Add copies a batch.
func (h *Retained) Add(batch arrow.RecordBatch) {
	columns := make([]arrow.Array, batch.NumCols())
	for i, column := range batch.Columns() {
		columns[i] = array.MakeFromData(h.copyData(column.Data()))
	}
	h.Batches = append(h.Batches, array.NewRecordBatch(batch.Schema(), columns, batch.NumRows()))
}

func (h *Retained) copyData(data arrow.ArrayData) arrow.ArrayData {
	buffers := make([]*memory.Buffer, len(data.Buffers()))
	for i, buffer := range data.Buffers() {
		if buffer != nil {
			buffers[i] = memory.NewBufferBytes(h.copyBytes(buffer.Bytes()))
		}
	}
	children := make([]arrow.ArrayData, len(data.Children()))
	for i, child := range data.Children() {
		children[i] = h.copyData(child)
	}
	return array.NewData(data.DataType(), data.Len(), buffers, children, data.NullN(), data.Offset())
}

func (h *Retained) copyBytes(b []byte) []byte {
	const alignment = 16
	start := h.used
	h.used += (len(b) + alignment) &^ (alignment - 1)
	if h.used > len(h.memory) {
		return bytes.Clone(b)
	}
	return append(h.memory[start:start:h.used], b...)
}

// Reset forgets the batches, and keeps about as much memory as they took.
func (h *Retained) Reset() {
	if h.used > len(h.memory) || h.used < len(h.memory)/4 {
		h.memory = make([]byte, h.used+h.used/8)
	}
	h.Batches, h.used = nil, 0
}
