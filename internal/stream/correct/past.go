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
	"serac/internal/stream/plan"
)

// Past gives the engine the sources' history tables. It implements engine.History.
type Past struct {
	history
	job *job.Job
	// counts, if set, gives a further condition on a stream's rows, which have _late.
	counts func(*job.Stream) string
}

// NewPast reads nothing yet. counts may be nil.
func NewPast(j *job.Job, counts func(*job.Stream) string) *Past {
	return &Past{history: history{conn: j.Conn}, job: j, counts: counts}
}

// Close ends the use of what it has selected.
func (p *Past) Close() { p.release() }

func (p *Past) selectRows(ctx context.Context, s *job.Stream, ranges []eventtime.Range, condition string) (string, error) {
	if len(ranges) == 0 || !s.HasRows() {
		return "", nil
	}
	sql, err := p.during(ctx, s, ranges)
	return fmt.Sprintf("SELECT %s FROM (%s) WHERE %s", duck.Idents(s.ColumnNames()), sql, condition), err
}

// Changed selects the late rows. Some that were folded before may be among them, which changes nothing.
func (p *Past) Changed(ctx context.Context, source *plan.Node) (string, error) {
	s := p.job.StreamOf(source)
	if err := p.Covers(ctx, source, s.State.UnfoldedTimes); err != nil {
		return "", err
	}
	return p.selectRows(ctx, s, s.State.UnfoldedTimes, "_late")
}

// Rows selects those that count.
func (p *Past) Rows(ctx context.Context, source *plan.Node, ranges []eventtime.Range) (string, error) {
	s, condition := p.job.StreamOf(source), "true"
	if p.counts != nil {
		condition = p.counts(s)
	}
	return p.selectRows(ctx, s, ranges, condition)
}

// Covers compares, for each day that the ranges touch, the history's rows with the number written.
func (p *Past) Covers(ctx context.Context, source *plan.Node, ranges []eventtime.Range) error {
	s := p.job.StreamOf(source)
	ranges = eventtime.Merge(ranges, 0)
	if after := s.State.History.After; len(ranges) > 0 && after != eventtime.Never && ranges[0].From <= after {
		return job.Refuse("%s holds all rows of %s only after %s, and earlier ones are needed. "+
			"To fill it, run `serac rewind %s --to 0` and then the job",
			s.History.Sink, s.Name, s.FormatTime(after), p.job.Path)
	}
	var days []eventtime.Range
	for _, day := range slices.Sorted(maps.Keys(s.State.History.Days)) {
		whole := eventtime.Range{From: day * eventtime.Day, To: (day + 1) * eventtime.Day}
		if !s.Counted[day] && slices.ContainsFunc(ranges, whole.Overlaps) {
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
