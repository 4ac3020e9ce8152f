package job

import (
	"bytes"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// retained is copies of batches, staged for a query that only picks columns. The query runs over
// them as the file is written, which spares the rows a pass through a DuckDB table.
type retained struct {
	batches []arrow.RecordBatch
	memory  []byte // serves every file
	used    int    // may pass the end of memory
}

func (h *retained) add(batch arrow.RecordBatch) {
	columns := make([]arrow.Array, batch.NumCols())
	for i, column := range batch.Columns() {
		columns[i] = array.MakeFromData(h.copyData(column.Data()))
	}
	h.batches = append(h.batches, array.NewRecordBatch(batch.Schema(), columns, batch.NumRows()))
}

func (h *retained) copyData(data arrow.ArrayData) arrow.ArrayData {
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

func (h *retained) copyBytes(b []byte) []byte {
	const alignment = 16
	start := h.used
	if h.used += (len(b) + alignment) &^ (alignment - 1); h.used > len(h.memory) {
		return bytes.Clone(b)
	}
	return append(h.memory[start:start:h.used], b...)
}

// reset forgets the batches, and keeps about as much memory as they took.
func (h *retained) reset() {
	if h.used > len(h.memory) || h.used < len(h.memory)/4 {
		h.memory = make([]byte, h.used+h.used/8)
	}
	h.batches, h.used = nil, 0
}
