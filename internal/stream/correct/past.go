package correct

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"serac/internal/base/eventtime"
	"serac/internal/sql/duck"
	"serac/internal/stream/job"
)

// Past shows some streams' history tables through the views that queries read.
type Past struct {
	history
	job     *job.Job
	streams []*job.Stream
	// filter, if set, gives a further condition on a stream's rows, which have _late.
	filter func(*job.Stream) string
}

// NewPast shows nothing yet. filter may be nil.
func NewPast(j *job.Job, streams []*job.Stream, filter func(*job.Stream) string) *Past {
	return &Past{history: history{conn: j.Conn}, job: j, streams: streams, filter: filter}
}

// Close points the views at the current batch again.
func (p *Past) Close(ctx context.Context) error {
	p.release()
	for _, s := range p.streams {
		if err := s.ShowBatch(ctx, p.job.Conn); err != nil {
			return err
		}
	}
	return nil
}

func (p *Past) show(ctx context.Context, s *job.Stream, ranges []eventtime.Range, condition string) error {
	if len(ranges) == 0 || !s.HasRows() {
		return s.ShowBatch(ctx, p.job.Conn) // it is empty
	}
	sql, err := p.during(ctx, s, ranges)
	if err != nil {
		return err
	}
	return p.job.Conn.Exec(ctx, fmt.Sprintf("CREATE OR REPLACE VIEW %s AS SELECT %s FROM (%s) WHERE %s",
		duck.Ident(s.OnTime()), duck.Idents(s.ColumnNames()), sql, condition))
}

// ShowLate implements window.Past. Rows that were folded before may be among them, which changes nothing.
func (p *Past) ShowLate(ctx context.Context) error {
	for _, s := range p.streams {
		if err := p.covers(ctx, s, s.State.UnfoldedTimes); err != nil {
			return err
		}
		if err := p.show(ctx, s, s.State.UnfoldedTimes, "_late"); err != nil {
			return err
		}
	}
	return nil
}

// Show implements window.Past.
func (p *Past) Show(ctx context.Context, ranges []eventtime.Range) error {
	for _, s := range p.streams {
		condition := "true"
		if p.filter != nil {
			condition = p.filter(s)
		}
		if err := p.show(ctx, s, ranges, condition); err != nil {
			return err
		}
	}
	return nil
}

// Covers implements window.Past.
func (p *Past) Covers(ctx context.Context, ranges []eventtime.Range) error {
	for _, s := range p.streams {
		if err := p.covers(ctx, s, ranges); err != nil {
			return err
		}
	}
	return nil
}

// covers compares, for each day that the ranges touch, the history's rows with the number written.
func (p *Past) covers(ctx context.Context, s *job.Stream, ranges []eventtime.Range) error {
	ranges = eventtime.Merge(ranges, 0)
	if after := s.State.History.After; len(ranges) > 0 && after != eventtime.Never && ranges[0].From <= after {
		return job.Refuse("%s holds all rows of %s only after %s, and earlier ones are needed. "+
			"To fill it, run `serac rewind %s --to 0` and then the job",
			s.History.Sink, s.Name, s.FormatTime(after), p.job.Path)
	}
	var days []eventtime.Range
	for _, day := range slices.Sorted(maps.Keys(s.State.History.Days)) {
		whole := eventtime.Range{From: day * eventtime.Day, To: (day + 1) * eventtime.Day}
		if !s.Counted[day] && slices.ContainsFunc(ranges, func(r eventtime.Range) bool { return r.From < whole.To && whole.From < r.To }) {
			days = append(days, whole)
		}
	}
	if len(days) == 0 {
		return nil
	}
	sql, err := p.during(ctx, s, eventtime.Merge(days, 0))
	if err != nil {
		return err
	}
	held, err := p.countDays(ctx, s, sql)
	if err != nil {
		return err
	}
	for _, whole := range days {
		day := whole.From / eventtime.Day
		if written := s.State.History.Days[day]; held[day] != written {
			return job.Refuse("%s has %d rows for %s (UTC), and the job wrote %d, so a result from it would be wrong. "+
				"Bring the rows back with CALL system.rollback_to_snapshot, or read them again after `serac rewind %s`",
				s.History.Sink, held[day], time.UnixMicro(whole.From).UTC().Format(time.DateOnly), written, p.job.Path+" --to 0")
		}
		s.Counted[day] = true
	}
	return nil
}
