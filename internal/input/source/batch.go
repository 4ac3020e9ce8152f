package source

import (
	"fmt"
	"iter"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/input/decode"
)

// Reject is a record that gave no row: its offset, its bytes, and a reason that
// names the column, the value and the mend.
type Reject = decode.Reject

// Batch is a run of records from one file, stream or partition, which is committed whole or not at all.
// Records that take much more memory decoded than stored come in several Parts. Rows, Offsets, Rejects
// and the raw bytes are those of the current part, and are valid until the next, or Done.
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

	pipeline  *pipeline
	workspace *workspace
	unit      string // what an offset counts
	earlier   int64  // lines of stdin that earlier runs read
	advance   func(*position)
	progress  int64
	decoded   chan error
	refusals  []Reject // by the job
	// complete, if set, follows collect. raw, if set, replaces the decoder's Raw.
	complete func()
	raw      func(row int) []byte
	// leave, if set, sees each part when the job is through with it.
	leave func()
	// ahead decodes the next part, once. It is nil for the last.
	ahead func() part
}

// A filler decodes records until its decoder is Full, and tells whether any are left for the next call.
type filler func(*decode.Decoder) (more bool)

type part struct {
	workspace *workspace
	ahead     func() part
}

// partAfter decodes a part, and returns what decodes the next.
func (p *pipeline) partAfter(fill filler, d *decode.Decoder) func() part {
	if !fill(d) {
		return nil
	}
	return sync.OnceValue(func() part {
		s := p.takeWorkspace()
		return part{s, p.partAfter(fill, s.decoder)}
	})
}

// Parts makes each part the current one in turn, while the next is decoded. All must be taken before Done.
func (b *Batch) Parts() iter.Seq[*Batch] {
	return func(yield func(*Batch) bool) {
		for b.ahead != nil {
			go b.ahead()
			if !yield(b) {
				return
			}
			if b.leave != nil {
				b.leave()
			}
			// The batch keeps its workspace, whose input the parts share.
			next := b.ahead()
			b.workspace.decoder, next.workspace.decoder = next.workspace.decoder, b.workspace.decoder
			b.pipeline.returnWorkspace(next.workspace)
			b.ahead, b.Rejects, b.refusals = next.ahead, nil, nil
			b.collect()
		}
		yield(b)
	}
}

// Raw returns the record behind a row: its bytes, or JSON for a Parquet row.
func (b *Batch) Raw(row int) []byte {
	if b.raw != nil {
		return b.raw(row)
	}
	return b.workspace.decoder.Raw(row)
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
	if b.workspace != nil && b.pipeline != nil {
		if b.ahead != nil {
			panic("a batch is done before its last part")
		}
		if b.leave != nil {
			b.leave()
		}
		b.pipeline.finish(b)
		b.workspace = nil
	}
}

// collect fills the batch from its decoder.
func (b *Batch) collect() {
	d := b.workspace.decoder
	b.Rows, b.Offsets = d.Rows(), d.Offsets()
	if b.Rejects == nil {
		b.Rejects = d.Rejects()
	}
	if b.complete != nil {
		b.complete()
	}
}
