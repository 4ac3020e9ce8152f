package correct

import (
	"context"
	"errors"
	"fmt"

	"serac/internal/base/eventtime"
	"serac/internal/sql/duck"
	"serac/internal/stream/change"
	"serac/internal/stream/job"
	"serac/internal/table/lake"
)

// Refill computes again, in the epoch in hand, the queries that are due for that.
func Refill(ctx context.Context, j *job.Job) error {
	return j.Refill(ctx, wholePast{Job: j})
}

// Whole refuses a source whose history lacks a row that was read.
func Whole(ctx context.Context, j *job.Job, s *job.Stream) error {
	return wholePast{Job: j}.Whole(ctx, s)
}

// wholePast implements job.Past. Its history tables must hold every row that has been read.
type wholePast struct {
	*job.Job
	// folding says that the late rows count.
	folding bool
}

// Whole counts the history's rows, since someone may have deleted some.
func (w wholePast) Whole(ctx context.Context, s *job.Stream) error {
	return w.Retry(ctx, "read "+s.History.Sink.String(), func(ctx context.Context) error {
		if err := s.History.Sink.Ensure(ctx); err != nil {
			return err
		}
		p := NewPast(w.Job, nil)
		defer p.Close()
		if s.EventTime >= 0 {
			s.Counted = map[int64]bool{}
			return p.Covers(ctx, s.Node, []eventtime.Range{eventtime.Always})
		}
		held, err := countRows(ctx, w.Conn, s.History.Sink.Table, "true")
		written := s.State.OnTime
		if s.Traits.Changing {
			written = s.State.History.Rows
		}
		if written -= s.State.History.Erased; err == nil && held != written {
			return job.Refuse("%s has %d rows, and the job has read %d, so a result from it would be wrong. "+
				"Bring the rows back with CALL system.rollback_to_snapshot, or read them again after `serac rewind %s --to 0`",
				s.History.Sink, held, written, w.Path)
		}
		return err
	})
}

// Give gives the rows in the order in which each partition had them, which decides ties.
// If some late rows have been folded, the history cannot say which, so all count.
func (w wholePast) Give(ctx context.Context, s *job.Stream, give change.Emit) error {
	h := history{conn: w.Conn}
	defer h.release()
	var rows string
	err := w.Retry(ctx, "read "+s.History.Sink.String(), func(ctx context.Context) error {
		written, err := writtenBy(s.History)
		if err == nil {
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
		return fmt.Sprintf("SELECT %s FROM (%s) WHERE %s ORDER BY _partition, _offset", duck.Idents(s.ColumnNames()), rows, condition)
	}
	if w.folding || s.State.Unfolded < s.State.Late || s.State.Late == 0 {
		return give(ctx, change.Batch{Rows: those("true")})
	}
	if err := give(ctx, change.Batch{Rows: those("NOT _late")}); err != nil {
		return err
	}
	return give(ctx, change.Batch{Rows: those("_late"), Late: true})
}
