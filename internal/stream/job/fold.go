package job

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"serac/internal/session"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/window"
	"serac/internal/table/tableio"
)

// Refusal is a correction that cannot be made rightly. Nothing was changed.
type Refusal struct{ Reason string }

func (r *Refusal) Error() string { return r.Reason }

func refuse(format string, args ...any) error { return &Refusal{fmt.Sprintf(format, args...)} }

// Folded is what a fold did to one sink.
type Folded struct {
	Sink           string
	Windows        int64
	Removed, Added int64
	FilesRead      int // of history
}

func (f Folded) String() string {
	return fmt.Sprintf("%s: windows corrected %d, rows replaced %d with %d", f.Sink, f.Windows, f.Removed, f.Added)
}

// Confirm shows what a command is about to do, and returns an error unless it may.
// running says that an instance of the job committed lately, and will be stopped.
type Confirm func(plan []string, running bool) error

// running tells whether an instance seems to be at work.
func (j *Job) running() bool {
	lately := max(time.Minute, 3*j.session.Duration(session.CheckpointInterval))
	return j.last != nil && j.last.Running && j.opts.Now().Sub(j.last.Time) < lately
}

// Fold corrects the windows that late rows belong to, and returns how many rows that was.
func (j *Job) Fold(ctx context.Context, confirm Confirm) (rows int64, folded []Folded, err error) {
	confirmed := false
	work, err := j.seize(ctx, func() (bool, error) {
		if j.last == nil {
			return false, refuse("job %s has not run in this warehouse", j.Name)
		}
		if rows = j.state.Totals().Unfolded; rows == 0 {
			return false, nil
		}
		if err := j.foldable(j.unfolded()); err != nil {
			return false, err
		}
		if !confirmed && j.running() {
			if err := confirm(nil, true); err != nil {
				return false, err
			}
		}
		confirmed = true
		return true, nil
	})
	if err != nil || !work {
		return 0, nil, err
	}
	if err := j.restore(ctx); err != nil {
		return 0, nil, err
	}
	folded, err = j.fold(ctx)
	return rows, folded, err
}

// unfolded lists the queries that have missed late rows.
func (j *Job) unfolded() []*query {
	return slices.DeleteFunc(slices.Clone(j.queries), func(q *query) bool {
		return !q.Windowed() || !slices.ContainsFunc(q.streams, func(s *stream) bool { return s.state.Unfolded > 0 })
	})
}

// foldable refuses the first of some queries that a fold could not correct.
func (j *Job) foldable(queries []*query) error {
	for _, q := range queries {
		if reason := j.unfoldable(q); reason != "" {
			return refuse("%s: late rows cannot be folded into %s: %s", q.pos, q.writer.sink, reason)
		}
	}
	return nil
}

func (j *Job) unfoldable(q *query) string {
	if !q.Windowed() {
		return ""
	}
	sink := q.writer.sink
	if len(sink.writers) > 1 || sink.table != nil && len(checkpoint.OtherJobs(sink.table, j.Name)) > 0 {
		return "this query is not the table's only writer; give it a table of its own"
	}
	if reason := q.Unfoldable(); reason != "" {
		return reason
	}
	if !j.storesUnchanged(q.writer, q.Bound()) {
		return "the table does not store " + q.Columns[q.Bound()].Name + " in its own type; declare that column with the event time's type"
	}
	for _, s := range q.streams {
		if s.history == nil {
			mend := ""
			if s.hasRows() {
				mend = fmt.Sprintf(", and fill it with `serac rewind %s --to 0` and a run", j.opts.Path)
			}
			return fmt.Sprintf("the source %s keeps no history; add 'history.table' = 'db.%s' to its options%s", s.name, s.key(), mend)
		}
	}
	return ""
}

// fold is one epoch. The history tables must hold every row that has been read.
func (j *Job) fold(ctx context.Context) (folded []Folded, err error) {
	if j.state.Totals().Unfolded == 0 {
		return nil, nil
	}
	queries, work := j.unfolded(), context.WithoutCancel(ctx)
	if err := errors.Join(j.foldable(queries), j.loadHistories(ctx)); err != nil {
		return nil, err
	}
	// A refusal after some queries have been corrected still commits those: each is
	// right by itself, and the rows stay unfolded for the rest.
	var refusal error
	for _, q := range queries {
		result, err := j.foldQuery(ctx, q)
		if r := (*Refusal)(nil); errors.As(err, &r) {
			refusal = refuse("late rows cannot be folded into %s: %s", q.writer.sink, r.Reason)
			break
		} else if err != nil {
			return nil, err
		}
		folded = append(folded, result)
	}
	if refusal != nil && (len(folded) == 0 || !j.state.Running) {
		return nil, refusal
	}
	for _, s := range j.streams {
		if refusal == nil {
			s.state.Unfolded, s.state.UnfoldedTimes = 0, nil
		}
	}
	j.state.Operation = "fold"
	return folded, errors.Join(j.commit(work, false), refusal)
}

// loadHistories reloads the history tables, and checks that they are as the job left them.
func (j *Job) loadHistories(ctx context.Context) error {
	for _, s := range j.streams {
		if s.counted = map[int64]bool{}; s.history != nil {
			if err := j.retry(ctx, "read "+s.history.sink.String(), func(ctx context.Context) error { return j.ensure(ctx, s.history.sink) }); err != nil {
				return err
			}
		}
	}
	return nil
}

func (j *Job) foldQuery(ctx context.Context, q *query) (Folded, error) {
	sink := q.writer.sink
	result := Folded{Sink: sink.String()}
	var correction window.Correction
	err := j.retry(ctx, "fold into "+sink.String(), func(ctx context.Context) (err error) {
		if err := j.ensure(ctx, sink); err != nil {
			return err
		}
		if err := j.noteForeign(ctx, sink, sink.state); err != nil {
			return err
		}
		p := &past{job: j, streams: q.streams}
		correction, err = q.Fold(ctx, p, q.mayReplace, q.emit)
		result.FilesRead = p.filesRead()
		return errors.Join(q.failed(err), p.close(ctx))
	})
	if err != nil || len(correction.Ranges) == 0 {
		return result, err
	}
	replaced := checkpoint.Rows{Field: q.writer.field(correction.Column), Ranges: correction.Ranges}
	files, err := j.flush(ctx, sink, "")
	if err != nil {
		return result, err
	}
	sink.remove = append(sink.remove, replaced)
	result.Windows, result.Added = correction.Windows, tableio.RowsIn(files)
	if j.state.HasProvisional() {
		added, err := j.redoProvisional(ctx, sink, &replaced)
		if result.Added += added; err != nil {
			return result, err
		}
	}
	return result, j.retry(ctx, "read "+sink.String(), func(ctx context.Context) (err error) {
		condition, err := checkpoint.Condition(sink.table, replaced)
		if err == nil {
			result.Removed, err = j.count(ctx, sink.table, condition)
		}
		return err
	})
}
