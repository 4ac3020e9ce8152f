package job

import (
	"context"
	"time"

	"serac/internal/checkpoint"
)

// Progress is where a run stands.
type Progress struct {
	Epoch     int64
	Counts    checkpoint.Counts // of this run, committed or not
	Watermark string
	// Done and Total count bytes. Total is 0 when a source's size is unknown.
	Done, Total int64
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

func (r *run) progress() Progress {
	p := Progress{Epoch: r.epoch(), Counts: r.counts(), Watermark: r.watermark()}
	sized := true
	for _, s := range r.streams {
		done, total := s.reader.Progress()
		p.Done, p.Total, sized = p.Done+done, p.Total+total, sized && (total > 0 || s.ended)
	}
	if !sized {
		p.Total = 0
	}
	return p
}

func (r *run) summary(ctx context.Context, worked bool) *Summary {
	s := &Summary{
		Job: r.Name, Epoch: r.epoch(), Elapsed: time.Since(r.started), Counts: r.counts(), Totals: r.state.Totals(),
		Watermark: r.watermark(), Worked: worked, Stopped: ctx.Err() != nil && !r.ended(),
	}
	for _, out := range r.sinks {
		if len(out.writers) > 0 {
			s.Tables = append(s.Tables, Written{out.String(), out.writers[0].kind, out.added, out.provisional})
		}
	}
	return s
}
