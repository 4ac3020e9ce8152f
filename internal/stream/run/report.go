package run

import (
	"context"
	"strconv"
	"time"

	"serac/internal/stream/checkpoint"
	"serac/internal/stream/job"
	"serac/internal/stream/sink/iceberg"
)

// Progress is where a run stands.
type Progress struct {
	Epoch     int64
	Counts    checkpoint.Counts // of this run, committed or not
	Watermark string
	// Done and Total count bytes. Total is 0 when a source's size is unknown.
	Done, Total int64

	Sources               []job.SourceProgress
	StateRows, StateBytes int64
	// Queries and Sinks are as of the last commit.
	Queries    []job.QueryStatus
	Sinks      []job.SinkStatus
	Committed  time.Time
	CommitTook time.Duration
	// Waiting is what an outage keeps the job from doing.
	Waiting string
}

// Summary is what a run did.
type Summary struct {
	Job       string
	Epoch     int64
	Elapsed   time.Duration
	Counts    checkpoint.Counts // of this run
	Totals    checkpoint.Counts
	Watermark string
	// Worked is false if the run found nothing new.
	Worked bool
	// Stopped is true if it was told to stop before its input ended.
	Stopped bool
	Tables  []Written
}

// Elsewhere is the Kind of a sink that is no table.
const Elsewhere = "elsewhere"

// Written is what a run did to one table.
type Written struct {
	Table string
	Kind  string // history, late, rejected, current, mirror or Elsewhere; empty for results
	// Rows includes the provisional ones.
	Rows, Provisional int64
	// Updates says that some may have replaced others. TakenOut then counts the rows that were replaced or removed.
	Updates  bool
	TakenOut int64
}

func (r *run) counts() checkpoint.Counts {
	now := r.State.Totals()
	return checkpoint.Counts{
		OnTime: now.OnTime - r.before.OnTime, Late: now.Late - r.before.Late, Rejected: max(now.Rejected-r.before.Rejected, 0),
	}
}

// committed is what reports say of the last published epoch, since the store cannot be asked while the next is being committed.
type committed struct {
	epoch, bytes int64
	at           time.Time
	queries      []job.QueryStatus
	sinks        []job.SinkStatus
}

func (r *run) noteCommitted() {
	if !r.Committing() && r.committed.epoch != r.Epoch() {
		bytes, _ := strconv.ParseInt(r.Store.Table().Head().Summary["total-files-size"], 10, 64) // 0 if another engine left it out
		r.committed = committed{r.Epoch(), bytes, r.Last.Time, r.QueriesOf(r.Last), job.DescribeOutlets(r.Last)}
	}
}

func (r *run) report(waiting string) {
	if r.opts.Progress == nil {
		return
	}
	r.noteCommitted()
	p := Progress{
		Epoch: r.committed.epoch, Committed: r.committed.at, StateBytes: r.committed.bytes, CommitTook: r.commitTook,
		Counts: r.counts(), Watermark: job.WatermarkOf(r.State), Waiting: waiting, Queries: r.committed.queries,
		Sinks: r.committed.sinks,
	}
	p.Sources, p.Done, p.Total = r.Standing()
	for _, q := range r.Queries {
		p.StateRows += q.Rows()
	}
	if r.opts.Progress(p); r.pulse != nil {
		r.pulse.latest.Store(&p)
	}
}

func (r *run) summary(ctx context.Context, worked bool) *Summary {
	s := &Summary{
		Job: r.Name, Epoch: r.Epoch(), Elapsed: time.Since(r.started), Counts: r.counts(), Totals: r.State.Totals(),
		Watermark: job.WatermarkOf(r.State), Worked: worked, Stopped: ctx.Err() != nil && !r.Ended(),
	}
	if r.abandoned {
		r.State = r.Last
		s.Counts, s.Totals = r.counts(), r.State.Totals()
		return s
	}
	for _, out := range r.Sinks {
		written := Written{Table: out.String()}
		written.Rows, written.Provisional = out.Written()
		if table, ok := out.(*iceberg.Sink); !ok {
			written.Kind = Elsewhere
		} else if len(table.Writers) > 0 {
			written.Kind, written.Updates = table.Writers[0].Kind, table.Writers[0].Updates
			if written.Updates {
				written.TakenOut = table.TakenOut()
			}
		} else {
			continue
		}
		s.Tables = append(s.Tables, written)
	}
	return s
}
