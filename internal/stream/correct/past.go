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
	// query is the one that is folded, if any.
	query *job.Query
	// lenient lets rows be missing from before the time from which the history is whole.
	lenient bool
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
	times := foldable(s, p.query)
	if err := p.Covers(ctx, source, times); err != nil {
		return "", err
	}
	return p.selectRows(ctx, s, times, "_late")
}

// foldable covers the times of a source's late rows, but for those whose windows in a query may reach into a day that has been deleted.
func foldable(s *job.Stream, q *job.Query) []eventtime.Range {
	return from(s.State.UnfoldedTimes, reach(s, q))
}

// reach is the first event time whose windows in a query the job's retention has left whole. q may be nil.
func reach(s *job.Stream, q *job.Query) int64 {
	if h := s.State.History; h == nil || h.Since == nil || q == nil {
		return eventtime.Never
	}
	return clearOf(q, *s.State.History.Since)
}

// clearOf is the last end of a query's windows that may hold a time before another.
func clearOf(q *job.Query, since int64) int64 {
	for _, stage := range q.Result().Upstream() {
		last := since
		for _, slot := range stage.Slots {
			switch {
			case slot.Holds:
			case slot.Sessions():
				last = max(last, since+slot.Window.Size)
			default: // the end of the last window that has an earlier time
				last = max(last, slot.Window.EndsOver(eventtime.Range{From: since - 1, To: since}, stage.Zone).To-1)
			}
		}
		since = last
	}
	return since
}

// from cuts off what some ranges have before a time.
func from(ranges []eventtime.Range, time int64) (later []eventtime.Range) {
	for _, r := range ranges {
		if r.From = max(r.From, time); r.From < r.To {
			later = append(later, r)
		}
	}
	return later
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
	if p.lenient {
		ranges = from(ranges, s.State.History.From())
	}
	if since := s.State.History.Since; len(ranges) > 0 && since != nil && ranges[0].From < *since {
		return job.Refuse("'%s' has deleted the rows of %s from before %s, and some of those are needed", job.RetentionOption, s.Name, s.FormatTime(*since))
	}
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
				"Bring the rows back with CALL system.rollback_to_snapshot, or read them again after `serac rewind %s`; "+
				"if that day is no longer wanted, set 'history.retention' and run the job",
				s.History.Sink, held[day], time.UnixMicro(whole.From).UTC().Format(time.DateOnly), written, p.job.Path+" --to 0")
		}
		s.Counted[day] = true
	}
	return nil
}
