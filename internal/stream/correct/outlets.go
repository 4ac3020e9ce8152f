package correct

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"serac/internal/stream/checkpoint"
	"serac/internal/stream/job"
	"serac/internal/stream/sink"
	"serac/internal/stream/sink/iceberg"
)

// What has left for a folder, a topic or a receiver cannot be corrected. The commands say so before they act.

// outletsAfterRewind says what going back to a checkpoint means for each that has been sent rows since.
func outletsAfterRewind(j *job.Job, to *checkpoint.Checkpoint) (lines []string) {
	last := j.Last
	for _, key := range slices.Sorted(maps.Keys(last.Outlets)) {
		o, since := last.Outlets[key], last.Outlets[key].Rows
		if then := to.Outlets[key]; then != nil {
			since -= then.Rows
		}
		if since <= 0 {
			continue
		}
		line := fmt.Sprintf("  %s is not taken back: %s keeps what it has been sent of the rows since then (%d), "+
			"and is sent them again", o.Name, o.Where, since)
		keyed := slices.IndexFunc(j.Queries, func(q *job.Query) bool { return q.Writer.KeepsKeys && q.Writer.Sink.Key() == key })
		if keyed >= 0 {
			line += ". A key whose changes do not come again keeps its last message. " + j.NewTopicMend(j.Queries[keyed])
		}
		lines = append(lines, line)
	}
	return lines
}

// emptyOutboxes comes before an erasure, whose condition cannot test rows that are already spelled.
func (e *erasing) emptyOutboxes(ctx context.Context) error {
	if err := e.EmptyOutboxes(ctx); err != nil {
		return fmt.Errorf("%w. An erasure cannot search an outbox; try again when it can be delivered, "+
			"or drop it by declaring that sink with 'connector' = 'blackhole'", err)
	}
	for _, o := range e.State.Outlets {
		if len(o.Refused) > 0 {
			return job.Refuse("rows that %s has refused are not yet in its rejected table; run the job, and then erase", o.Where)
		}
	}
	return nil
}

// sentBeyond lists the sinks that are no tables, and those that the job once had.
func (e *erasing) sentBeyond() {
	for _, s := range e.Sinks {
		switch s.(type) {
		case *iceberg.Sink, sink.Outlet:
		default:
			e.beyond("what has gone to " + s.String() + ", which is no table")
		}
	}
	for _, key := range slices.Sorted(maps.Keys(e.State.Outlets)) {
		if o := e.State.Outlets[key]; o.Rows > 0 {
			e.beyond(fmt.Sprintf("what has gone to %s, which is %s: what it holds stays", o.Name, o.Where))
		}
	}
}
