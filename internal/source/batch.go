package source

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/decode"
)

// Reject is a record that gave no row: its offset, its bytes, and a reason that
// names the column, the value and the mend.
type Reject = decode.Reject

// Batch is a run of records from one file, stream or partition. Its rows, offsets and raw
// bytes are valid until Done.
type Batch struct {
	// Partition is the unit that has a watermark. All of a source's files are one.
	Partition string
	// Origin is the file's name, relative to the source's path, or else the Partition.
	Origin string
	// Rows has the declared columns. It is never nil and needs no Release.
	Rows arrow.RecordBatch
	// Offsets has each row's line number from 1, its row number in Parquet, or
	// its offset in Kafka. Those of stdin and HTTP count on from earlier runs.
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
	refusals []Reject // by the job
	// complete, if set, follows collect. raw, if set, replaces the decoder's Raw.
	complete func()
	raw      func(row int) []byte
}

// Raw returns the record behind a row: its bytes, or JSON for a Parquet row.
func (b *Batch) Raw(row int) []byte {
	if b.raw != nil {
		return b.raw(row)
	}
	return b.slot.decoder.Raw(row)
}

// Where names the place of a record for a message, as in "clicks.csv line 7".
func (b *Batch) Where(offset int64) string {
	return fmt.Sprintf("%s %s %d", b.Origin, b.unit, offset-b.earlier)
}

// Refuse tells, before Done, of a record that the job has rejected, so that an HTTP
// sender is told. Naming one of Rejects again does no harm.
func (b *Batch) Refuse(offset int64, reason string) {
	b.refusals = append(b.refusals, Reject{Offset: offset, Reason: reason})
}

// Done moves the reader's position past the batch and gives its buffers back.
// Batches must be done in the order in which they came.
func (b *Batch) Done() {
	if b.slot != nil && b.pipeline != nil {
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
	if b.complete != nil {
		b.complete()
	}
}
