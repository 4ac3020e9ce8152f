package correct

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"serac/internal/base/eventtime"
	"serac/internal/sql/duck"
	"serac/internal/stream/change"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/job"
	"serac/internal/stream/plan"
	"serac/internal/stream/sink/iceberg"
	"serac/internal/table/lake"
)

// Refill computes again, in the epoch in hand, the queries that are due for that.
func Refill(ctx context.Context, j *job.Job) error { return j.Refill(ctx, wholePast{Job: j}) }

// RefillOver is Refill for tables that another engine has kept meanwhile.
func RefillOver(ctx context.Context, j *job.Job) error {
	return j.Refill(ctx, wholePast{Job: j, over: true})
}

// Refillable refuses some queries if computing them again would lose rows.
func Refillable(ctx context.Context, j *job.Job, queries []*job.Query) error {
	return wholePast{Job: j}.Serves(ctx, queries)
}

// unrefillable says why a query cannot be computed again whole, as far as the checkpoint tells, or is "".
func unrefillable(j *job.Job, q *job.Query) string {
	queries := j.With(q)
	for _, q := range queries {
		for _, s := range q.Sources {
			if s.Unkept() {
				return noHistory(j, s)
			}
		}
		if reason := shared(j, q); reason != "" {
			return reason
		}
	}
	if s := job.Forgetful(j.State, queries...); s != nil && s.History == nil {
		return noHistory(j, s)
	} else if s != nil && s.State.History.Since != nil {
		return fmt.Sprintf("'%s' has deleted the first rows of %s; serac backfill computes it from those that are left", job.RetentionOption, s.Name)
	} else if s != nil {
		return fmt.Sprintf("%s lacks the first rows of %s; to fill it, run `serac rewind %s --to 0` and then the job",
			s.History.Sink, s.Name, j.Path)
	}
	return ""
}

// shared says that a query's table has rows of others, or is "".
func shared(j *job.Job, q *job.Query) string {
	if q.Into == nil || !q.Refills() {
		return ""
	}
	s := q.Into.Sink
	if len(s.State.ForeignBounds) == 0 && (s.Table == nil || len(checkpoint.OtherJobs(s.Table, j.Name)) == 0) {
		return ""
	}
	return fmt.Sprintf("%s has rows that the job did not write, and computing it again would replace them. Copy those that you need, "+
		"and run DROP TABLE %[1]s and `serac rewind %s --accept`; or name another table", s, j.Path)
}

// Relabels warns that computing a query again would change rows that no correction is about, or is "".
func Relabels(q *job.Query) string {
	for _, stage := range q.Result().Upstream() {
		if at := slices.IndexFunc(stage.Lookups, func(n *plan.Node) bool { return !n.Versioned }); at >= 0 && !stage.Follows {
			return fmt.Sprintf("the rows of %s that are computed again look %s up as it is then; to keep what they found, "+
				"use a temporal join: JOIN an Iceberg table FOR SYSTEM_TIME AS OF their event time", q.Writer.Sink, stage.Lookups[at].Into)
		}
		if stage.JoinsAsRead() {
			return fmt.Sprintf("whenever %s is computed again, all of its rows are joined with the others as they stand then; "+
				"to keep what they found, join FOR SYSTEM_TIME AS OF their event time", q.Writer.Sink)
		}
	}
	return ""
}

// foldWhole refills some queries with the late rows, and any others that are due. After a refusal nothing has changed.
func foldWhole(ctx context.Context, j *job.Job, queries []*job.Query) (folded []Folded, err error) {
	past := wholePast{Job: j, folding: true}
	for _, q := range queries {
		if err := errors.Join(past.Serves(ctx, j.With(q)), j.Expired(ctx, j.With(q))); err != nil {
			return nil, fmt.Errorf("late rows cannot be folded into %s: %w", q.Writer.Sink, err)
		}
	}
	j.Outdate(queries)
	count := counter(queries)
	err = j.Refill(ctx, past)
	return count(), err
}

// wholePast implements job.Past. Its history tables must hold every row that has been read.
type wholePast struct {
	*job.Job
	// folding says that the late rows count.
	folding bool
	// over says that the rows which others have added to the tables are to go.
	over bool
	// from, if set, lets the history lack its first rows. Those before that event time do not count.
	from *int64
}

func (w wholePast) Serves(ctx context.Context, queries []*job.Query) error {
	for _, q := range queries {
		if err := w.alone(ctx, q); err != nil {
			return err
		}
	}
	for _, s := range job.Appending(w.State, queries...) {
		if err := w.whole(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

// alone refuses a query whose table has rows of others.
func (w wholePast) alone(ctx context.Context, q *job.Query) error {
	if w.over || q.Into == nil || !q.Refills() || !slices.ContainsFunc(w.Streams, (*job.Stream).HasRows) {
		return nil
	}
	if err := w.Retry(ctx, "read "+q.Into.Sink.String(), func(ctx context.Context) error { return w.lookAt(ctx, q.Into.Sink) }); err != nil {
		return err
	}
	if reason := shared(w.Job, q); reason != "" {
		return job.Refuse("%s", reason)
	}
	return nil
}

// times are the event times of the rows that count.
func (w wholePast) times() []eventtime.Range {
	if w.from == nil {
		return []eventtime.Range{eventtime.Always}
	}
	return []eventtime.Range{{From: *w.from, To: eventtime.Forever}}
}

func (w wholePast) lookAt(ctx context.Context, s *iceberg.Sink) error {
	if err := s.Reload(ctx); err != nil || s.Table == nil || s.State.Previous == nil { // one that is new to the job must be empty
		return err
	}
	return s.NoteForeign(ctx, w.Conn)
}

// whole counts the history's rows, since someone may have deleted some.
func (w wholePast) whole(ctx context.Context, s *job.Stream) error {
	if w.from != nil && (s.History == nil || s.State.History.Missed > 0) {
		return nil
	}
	return w.Retry(ctx, "read "+s.History.Sink.String(), func(ctx context.Context) error {
		if err := s.History.Sink.Ensure(ctx); err != nil {
			return err
		}
		p := NewPast(w.Job, nil)
		defer p.Close()
		if s.EventTime >= 0 {
			s.Counted = map[int64]bool{}
			return p.Covers(ctx, s.Node, w.times())
		}
		held, err := countRows(ctx, w.Conn, s.History.Sink.Table, "true")
		if written := s.State.History.Held(s.State); err == nil && held != written {
			return job.Refuse("%s has %d rows, and the job has read %d, so a result from it would be wrong. "+
				"Bring the rows back with CALL system.rollback_to_snapshot, or read them again after `serac rewind %s --to 0`",
				s.History.Sink, held, written, w.Path)
		}
		return err
	})
}

// Give implements job.Past. If some late rows have been folded, the history cannot say which, so all count.
func (w wholePast) Give(ctx context.Context, s *job.Stream, ordered bool, give change.Emit) error {
	if s.History == nil {
		return nil
	}
	h := history{conn: w.Conn}
	defer h.release()
	var rows string
	err := w.Retry(ctx, "read "+s.History.Sink.String(), func(ctx context.Context) error {
		written, err := writtenBy(s.History)
		if err == nil && s.EventTime >= 0 && w.times()[0] != eventtime.Always {
			rows, err = h.during(ctx, s, w.times())
		} else if err == nil {
			rows, err = h.scan(ctx, written, "true", lake.Filter{})
		}
		return err
	})
	if err != nil {
		return err
	}
	if changes := job.ChangesIn(rows); s.Traits.Changing {
		return errors.Join(give(ctx, change.Batch{Rows: s.Versions(changes, eventtime.Never)}), s.NoteHighest(ctx, w.Conn, changes))
	}
	those := func(condition string) string {
		if ordered {
			condition += " ORDER BY _partition, _offset"
		}
		return fmt.Sprintf("SELECT %s FROM (%s) WHERE %s", duck.Idents(s.ColumnNames()), rows, condition)
	}
	if w.folding || s.State.Unfolded < s.State.Late || s.State.Late == 0 {
		return give(ctx, change.Batch{Rows: those("true")})
	}
	if err := give(ctx, change.Batch{Rows: those("NOT _late")}); err != nil {
		return err
	}
	return give(ctx, change.Batch{Rows: those("_late"), Late: true})
}
