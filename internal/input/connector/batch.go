package connector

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
	// its offset in a log. Those that a connector counts go on from earlier runs.
	Offsets []int64
	// Rejects is in the order of offsets.
	Rejects []Reject
	// Unfinished marks a batch whose one reject is the end of a file that may be
	// half written. The position stays before it, so each run reports it again.
	Unfinished bool

	// Ops, in a changing source, says what each row does. The two rows of an update are in one part, and share an offset,
	// unless they are Debezium's change of key, which is two records. A record may give no row, or many.
	Ops []decode.Op
	// Omitted are the values that an update left as they were, and did not repeat.
	Omitted []decode.Cell
	// Shape, in a mirror, is the table that the rows are of. A batch with none only moves the position.
	Shape *Shape
	// Fresh says that the rows are inserts of keys that the table does not have.
	Fresh bool
	// Open says that a transaction goes on in the next batch, so that no epoch may end before that.
	Open bool

	draft    *Draft
	pipeline *Pipeline
	decoded  chan error
	refusals []Reject // by the job
	// ahead decodes the next part, once. It is nil for the last.
	ahead func() part
}

// A Draft is a batch as its connector sees it.
type Draft struct {
	Batch
	*Workspace // nil once the batch is done
	// Unit is what an offset counts, and Earlier how many of them messages leave out, since earlier runs read those.
	Unit    string
	Earlier int64
	// Progress is how many bytes this run has read, up to the end of the batch.
	Progress int64
	// Advance moves the head and the list of the position past the batch. It is called with the pipeline's lock held.
	Advance func(*List)
	// Complete, if set, is called when a part has been decoded. RawRow, if set, replaces the decoder's Raw.
	Complete func()
	RawRow   func(row int) []byte
	// Leave, if set, sees each part when the job is through with it.
	Leave func()
}

func newDraft(w *Workspace, unit string) *Draft {
	d := &Draft{Workspace: w, Unit: unit}
	d.draft = d
	return d
}

// Refusals are the records of the current part that the job has rejected.
func (d *Draft) Refusals() []Reject { return d.refusals }

// A Filler decodes records until its decoder is Full, and tells whether any are left for the next call.
type Filler func(*decode.Decoder) (more bool)

type part struct {
	workspace *Workspace
	ahead     func() part
}

// partAfter decodes a part, and returns what decodes the next.
func (p *Pipeline) partAfter(fill Filler, d *decode.Decoder) func() part {
	if !fill(d) {
		return nil
	}
	return sync.OnceValue(func() part {
		s := p.takeWorkspace()
		return part{s, p.partAfter(fill, s.Decoder)}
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
			if b.draft.Leave != nil {
				b.draft.Leave()
			}
			// The batch keeps its workspace, whose input the parts share.
			next := b.ahead()
			b.draft.Decoder, next.workspace.Decoder = next.workspace.Decoder, b.draft.Decoder
			b.pipeline.returnWorkspace(next.workspace)
			b.ahead, b.Rejects, b.refusals = next.ahead, nil, nil
			b.collect()
		}
		yield(b)
	}
}

// Raw returns the record behind a row: its bytes, or JSON for a Parquet row.
func (b *Batch) Raw(row int) []byte {
	if b.draft.RawRow != nil {
		return b.draft.RawRow(row)
	}
	return b.draft.Decoder.Raw(row)
}

// Where names the place of a record for a message, as in "clicks.csv line 7".
func (b *Batch) Where(offset int64) string {
	return fmt.Sprintf("%s %s %d", b.Origin, b.draft.Unit, offset-b.draft.Earlier)
}

// Refuse tells, before Done, of a record that the job has rejected, so that an HTTP
// sender is told. Naming one of Rejects again does no harm.
func (b *Batch) Refuse(offset int64, reason string) {
	b.refusals = append(b.refusals, Reject{Offset: offset, Reason: reason})
}

// Done moves the reader's position past the batch and gives its buffers back.
// Batches must be done in the order in which they came.
func (b *Batch) Done() {
	if b.pipeline != nil && b.draft.Workspace != nil {
		if b.ahead != nil {
			panic("a batch is done before its last part")
		}
		if b.draft.Leave != nil {
			b.draft.Leave()
		}
		b.pipeline.finish(b.draft)
		b.draft.Workspace = nil
	}
}

// collect fills the batch from its decoder.
func (b *Batch) collect() {
	d := b.draft.Decoder
	b.Rows, b.Offsets, b.Ops, b.Omitted = d.Rows(), d.Offsets(), d.Ops(), d.Omitted()
	if b.Rejects == nil {
		b.Rejects = d.Rejects()
	}
	if b.draft.Complete != nil {
		b.draft.Complete()
	}
}
