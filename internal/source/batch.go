package source

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/decode"
)

// Reject is a record that gave no row: its offset, its bytes, and a reason that
// names the column, the value and the mend.
type Reject = decode.Reject

// Batch is a run of records from one file or stream. Its rows, offsets and raw
// bytes are valid until Done.
type Batch struct {
	// Partition is the unit that has a watermark. All of a source's files are one.
	Partition string
	// Origin is the file's name, relative to the source's path, or "stdin".
	Origin string
	// Rows has the declared columns. It is never nil and needs no Release.
	Rows arrow.RecordBatch
	// Offsets has each row's line number from 1, or its row number in Parquet.
	// Those of stdin count on from earlier runs.
	Offsets []int64
	// Rejects is in the order of offsets.
	Rejects []Reject
	// Unfinished marks a batch whose one reject is the end of a file that may be
	// half written. The position stays before it, so each run reports it again.
	Unfinished bool

	pipeline *pipeline
	slot     *slot
	unit     string // what an offset counts
	earlier  int64  // lines of stdin that earlier runs read
	advance  func(*position)
	progress int64
	decoded  chan error
	refused  int
	reason   string
}

// Raw returns the record behind a row: its bytes, or JSON for a Parquet row.
func (b *Batch) Raw(row int) []byte { return b.slot.decoder.Raw(row) }

// Where names the place of a record for a message, as in "clicks.csv line 7".
func (b *Batch) Where(offset int64) string {
	return fmt.Sprintf("%s %s %d", b.Origin, b.unit, offset-b.earlier)
}

// Refused tells, before Done, how many of the batch's records were rejected in
// all, and why the first was. An HTTP sender is told.
func (b *Batch) Refused(count int, firstReason string) { b.refused, b.reason = count, firstReason }

// Done moves the reader's position past the batch and gives its buffers back.
// Batches must be done in the order in which they came.
func (b *Batch) Done() {
	if b.slot != nil {
		b.pipeline.finish(b)
		b.slot = nil
	}
}

// collect fills the batch from its decoder.
func (b *Batch) collect() {
	d := b.slot.decoder
	b.Rows, b.Offsets = d.Rows(), d.Offsets()
	if b.Rejects == nil {
		b.Rejects = d.Rejects()
	}
}
