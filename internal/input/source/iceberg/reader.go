package iceberg

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"serac/internal/input/connector"
	"serac/internal/input/decode"
)

const (
	// holdEvery spares the table a commit for each of ours. An older hold only keeps more.
	holdEvery   = 5 * time.Minute
	holdTimeout = 30 * time.Second
)

// reader gives all that has changed between two looks as one transaction, so each epoch has a state that the table had.
type reader struct {
	*connector.Pipeline
	source *source
	head   *head

	// Of the goroutine that produces: how far it has come, and whether a transaction has begun.
	at    connector.Mark
	read  int64
	begun bool

	// Of the job's: the marks of the last Position, of the last that was Committed, and of the table's hold.
	covered, committed, held connector.Mark
	heldAt                   time.Time
}

func (r *reader) produce(ctx context.Context) error {
	outage := &connector.Outage{Settings: r.Settings, Subject: "table " + r.Partition}
	for {
		err := r.look(ctx)
		_, lost := errors.AsType[*connector.Lost](err)
		_, faulty := errors.AsType[*connector.Fault](err)
		switch {
		case err == nil && r.source.interval == 0:
			return nil
		case err == nil:
			outage.End()
			r.SetDrained(true)
			err = connector.Sleep(ctx, r.source.interval)
		case !lost && !faulty && !r.begun && r.source.interval > 0 && ctx.Err() == nil:
			err = outage.BackOff(ctx, r.Explain(err))
		}
		if err != nil {
			return withMend(err)
		}
	}
}

// look submits the changes up to the table's head.
func (r *reader) look(ctx context.Context) error {
	whole := r.at.Snapshot == nil
	emit := func(op decode.Op, rows arrow.RecordBatch) error {
		return r.submit(ctx, op, rows, whole && r.Key == nil)
	}
	to, err := r.Followed.Changes(ctx, r.at, emit)
	if lost, ok := errors.AsType[*connector.Lost](err); ok && r.source.rereads {
		r.Logf("%s; it is read again whole", lost)
		if err = r.submit(ctx, decode.Truncate, nil, false); err == nil {
			to, err = r.Followed.Changes(ctx, connector.Mark{}, emit)
		}
	}
	if err != nil || !r.begun && reflect.DeepEqual(to, r.at) {
		return err
	}
	last, read := r.draft(), r.read
	last.Advance = func(*connector.List) { r.head.Mark, r.head.Rows = to, read }
	r.at, r.begun = to, false
	return r.Submit(ctx, last, nil)
}

func (r *reader) draft() *connector.Draft {
	b := r.NewDraft("change")
	b.Partition, b.Origin = r.Partition, r.Partition
	return b
}

// submit gives some rows of the transaction. A Truncate has none.
func (r *reader) submit(ctx context.Context, op decode.Op, rows arrow.RecordBatch, fresh bool) error {
	b, first := r.draft(), r.read+1
	b.Open, b.Fresh, r.begun = true, fresh, true
	if op == decode.Truncate {
		r.read++
		b.Complete = func() { b.Rows, b.Offsets, b.Ops = r.noValues(), []int64{first}, []decode.Op{op} }
		return r.Submit(ctx, b, nil)
	}
	r.read += rows.NumRows()
	b.Complete = func() { b.Ops = slices.Repeat([]decode.Op{op}, len(b.Offsets)) }
	return r.Submit(ctx, b, func(d *decode.Decoder) error {
		defer rows.Release()
		if op == decode.Delete {
			return d.GoneRows(rows, first)
		}
		return d.Parquet(rows, first)
	})
}

func (r *reader) noValues() arrow.RecordBatch {
	var columns []arrow.Array
	for _, f := range r.Columns.Fields() {
		columns = append(columns, array.MakeArrayOfNull(memory.DefaultAllocator, f.Type, 1))
	}
	return array.NewRecordBatch(r.Columns, columns, 1)
}

// Committed moves the hold, now and then.
func (r *reader) Committed() {
	r.Lock()
	r.committed = r.covered
	r.Unlock()
	if time.Since(r.heldAt) >= holdEvery {
		r.hold()
	}
}

func (r *reader) Close() error {
	err := r.Pipeline.Close()
	r.hold()
	return err
}

func (r *reader) hold() {
	if r.committed.Snapshot == nil || reflect.DeepEqual(r.committed, r.held) {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), holdTimeout)
	defer cancel()
	if err := r.Followed.Hold(ctx, r.committed); err != nil {
		r.Logf("cannot ask %s to keep the snapshots that are not read yet, so its expiry may remove them: %s", r.Partition, r.Explain(err))
	}
	r.held, r.heldAt = r.committed, time.Now()
}
