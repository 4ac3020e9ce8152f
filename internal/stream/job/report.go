package job

import (
	"context"
	"strconv"
	"time"

	"serac/internal/base/eventtime"
	"serac/internal/stream/checkpoint"
)

// Progress is where a run stands.
type Progress struct {
	Epoch     int64
	Counts    checkpoint.Counts // of this run, committed or not
	Watermark string
	// Done and Total count bytes. Total is 0 when a source's size is unknown.
	Done, Total int64

	Sources               []SourceProgress
	StateRows, StateBytes int64
	Committed             time.Time
	CommitTook            time.Duration
	// Waiting is what an outage keeps the job from doing.
	Waiting string
}

// SourceProgress counts a source's records in all runs.
type SourceProgress struct {
	Name string
	checkpoint.Counts
	Partitions []PartitionProgress
}

// PartitionProgress is one partition's place. Watermark is an instant, or eventtime.Never.
type PartitionProgress struct {
	Name           string
	Watermark, Lag int64
	Idle           bool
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

// Written is what a run added to one table.
type Written struct {
	Table string
	Kind  string // history, late or rejected; empty for results
	// Rows includes the provisional ones.
	Rows, Provisional int64
}

func (r *run) counts() checkpoint.Counts {
	now := r.state.Totals()
	return checkpoint.Counts{OnTime: now.OnTime - r.before.OnTime, Late: now.Late - r.before.Late, Rejected: max(now.Rejected-r.before.Rejected, 0)}
}

func (r *run) report(waiting string) {
	if r.Progress == nil {
		return
	}
	p := Progress{Epoch: r.epoch(), Counts: r.counts(), Watermark: watermarkOf(r.state), Committed: r.last.Time, CommitTook: r.commitTook, Waiting: waiting}
	sized := !r.live
	for _, s := range r.streams {
		done, total := s.reader.Progress()
		p.Done, p.Total, sized = p.Done+done, p.Total+total, sized && (total > 0 || s.ended)
		p.Sources = append(p.Sources, r.sourceProgress(s))
	}
	if !sized {
		p.Total = 0
	}
	for _, q := range r.queries {
		p.StateRows += q.Rows()
	}
	p.StateBytes, _ = strconv.ParseInt(r.store.Table().Head().Summary["total-files-size"], 10, 64) // 0 if another engine left it out
	r.Progress(p)
}

func (r *run) sourceProgress(s *stream) SourceProgress {
	progress := SourceProgress{Name: s.name, Counts: s.state.Counts}
	for _, seen := range s.seen {
		partition := PartitionProgress{Name: seen.Name, Lag: seen.Lag, Watermark: eventtime.Never}
		if p := s.state.Partitions[seen.Name]; p != nil {
			if partition.Watermark, partition.Idle = p.Watermark, p.Idle; !s.instants() && p.Watermark != eventtime.Never {
				partition.Watermark -= eventtime.Wall(p.Watermark, r.session.Zone()) - p.Watermark
			}
		}
		progress.Partitions = append(progress.Partitions, partition)
	}
	return progress
}

func (r *run) summary(ctx context.Context, worked bool) *Summary {
	s := &Summary{
		Job: r.Name, Epoch: r.epoch(), Elapsed: time.Since(r.started), Counts: r.counts(), Totals: r.state.Totals(),
		Watermark: watermarkOf(r.state), Worked: worked, Stopped: ctx.Err() != nil && !r.ended(),
	}
	for _, out := range r.sinks {
		if len(out.writers) > 0 {
			s.Tables = append(s.Tables, Written{out.String(), out.writers[0].kind, out.added, out.provisional})
		}
	}
	return s
}
