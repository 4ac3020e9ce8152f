package correct

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"serac/internal/base/eventtime"
	"serac/internal/base/render"
	"serac/internal/sql/duck"
	"serac/internal/sql/macros"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/engine"
	"serac/internal/stream/job"
)

// Folded is what a fold did to one sink.
type Folded struct {
	Sink string
	// Whole says that all of it was computed again, into Added rows.
	Whole          bool
	Windows        int64
	Removed, Added int64
	FilesRead      int // of history
}

func (f Folded) String() string {
	if f.Whole {
		return fmt.Sprintf("%s: computed again from history, rows written %d", f.Sink, f.Added)
	}
	return fmt.Sprintf("%s: windows corrected %d, rows replaced %d with %d", f.Sink, f.Windows, f.Removed, f.Added)
}

// Fold corrects the windows that late rows belong to, and returns how many rows that was.
func Fold(ctx context.Context, j *job.Job, confirm Confirm) (rows int64, folded []Folded, err error) {
	confirmed := false
	err = correcting(ctx, j, "fold", func() (bool, error) {
		if j.Last == nil {
			return false, job.Refuse("job %s has not run in this warehouse", j.Name)
		}
		rows = j.State.Totals().Unfolded
		if rows == 0 {
			return false, nil
		}
		if err := Foldable(j, unfolded(j)); err != nil {
			return false, err
		}
		if !confirmed && j.Last.Running {
			if err := tryFold(ctx, j); err != nil {
				return false, err
			}
		}
		if !confirmed && isRunning(j) {
			if err := confirm(nil, true); err != nil {
				return false, err
			}
		}
		confirmed = true
		return true, nil
	}, func() (err error) {
		if err = Restore(ctx, j); err == nil {
			folded, err = FoldLate(ctx, j)
		}
		return err
	})
	return rows, folded, err
}

// tryFold finds, before a running instance is disturbed, that the history lacks the days of the late rows.
func tryFold(ctx context.Context, j *job.Job) error {
	if err := LoadHistories(ctx, j); err != nil {
		return err
	}
	p := NewPast(j, nil)
	defer p.Close()
	for _, q := range unfolded(j) {
		if !q.Windowed() || NotFolded(q) != "" {
			continue
		}
		for _, s := range q.Sources {
			if err := p.Covers(ctx, s.Node, foldable(s, q)); err != nil {
				return fmt.Errorf("late rows cannot be folded into %s: %w", q.Writer.Sink, err)
			}
		}
	}
	return nil
}

// unfolded lists the queries that have missed late rows.
func unfolded(j *job.Job) []*job.Query {
	return slices.DeleteFunc(slices.Clone(j.Queries), func(q *job.Query) bool {
		return !q.MissesLate() || !slices.ContainsFunc(q.Sources, func(s *job.Stream) bool { return s.State.Unfolded > 0 })
	})
}

// Foldable refuses the first of some queries that a fold could not correct.
func Foldable(j *job.Job, queries []*job.Query) error {
	for _, q := range queries {
		if reason := Unfoldable(j, q); reason != "" {
			return job.Refuse("%s: late rows cannot be folded into %s: %s", q.Pos, q.Writer.Sink, reason)
		}
	}
	return nil
}

func Unfoldable(j *job.Job, q *job.Query) string {
	if !q.MissesLate() || NotFolded(q) != "" {
		return ""
	}
	if q.Refills() {
		return unrefillable(j, q)
	}
	sink := q.Into.Sink
	if len(sink.Writers) > 1 || sink.Table != nil && len(checkpoint.OtherJobs(sink.Table, j.Name)) > 0 {
		return "this query is not the table's only writer; give it a table of its own"
	}
	if reason := q.Result().Unfoldable(); reason != "" {
		return reason
	}
	if bound := q.Writer.Bound; !q.Into.StoresUnchanged(bound) {
		return "the table does not store " + q.Writer.Columns[bound].Name + " in its own type; declare that column with the event time's type"
	}
	for _, s := range q.Sources {
		if s.History == nil {
			return noHistory(j, s)
		}
	}
	return ""
}

func noHistory(j *job.Job, s *job.Stream) string {
	mend := ""
	if s.HasRows() {
		mend = fmt.Sprintf(", and fill it with `serac rewind %s --to 0` and a run", j.Path)
	}
	return fmt.Sprintf("the source %s keeps no history; add 'history.table' = 'db.%s' to its options%s", s.Name, s.Key(), mend)
}

// FoldLate is one epoch. The history tables must hold every row that has been read.
func FoldLate(ctx context.Context, j *job.Job) (folded []Folded, err error) {
	if j.State.Totals().Unfolded == 0 {
		return nil, nil
	}
	queries, work := unfolded(j), context.WithoutCancel(ctx)
	if err := errors.Join(Foldable(j, queries), LoadHistories(ctx, j)); err != nil {
		return nil, err
	}
	// A refusal after some queries have been corrected still commits those: each is
	// right by itself, and the rows stay unfolded for the rest.
	var refusal error
	var whole []*job.Query
	replay := j.Engine.Replay()
	for _, q := range queries {
		if reason := NotFolded(q); reason != "" {
			j.Log(reason)
			continue
		}
		if warning := Relabels(q); warning != "" {
			j.Log(warning)
		}
		if q.Refills() {
			whole = append(whole, q)
			continue
		}
		result, err := foldQuery(ctx, j, replay, q)
		if r := (*job.Refusal)(nil); errors.As(err, &r) {
			refusal = job.Refuse("late rows cannot be folded into %s: %s", q.Writer.Sink, r.Reason)
			break
		} else if err != nil {
			return nil, err
		}
		folded = append(folded, result)
	}
	if refusal == nil && (whole != nil || j.RefillDue()) {
		more, err := foldWhole(ctx, j, whole)
		if _, refused := errors.AsType[*job.Refusal](err); err != nil && !refused {
			return nil, err
		}
		folded, refusal = append(folded, more...), err
	}
	if refusal != nil && (len(folded) == 0 || !j.State.Running) {
		return nil, refusal
	}
	for _, s := range j.Streams {
		if refusal != nil {
			break
		}
		if err := countUnfoldable(ctx, j, s); err != nil {
			return nil, err
		}
		s.State.Unfolded, s.State.UnfoldedTimes = 0, nil
	}
	j.State.Operation = "fold"
	return folded, errors.Join(j.Commit(work, job.LeaveOpen), refusal)
}

// countUnfoldable notes the late rows that a fold has left out, since their windows reach into days that the history has deleted.
func countUnfoldable(ctx context.Context, j *job.Job, s *job.Stream) error {
	times, first := s.State.UnfoldedTimes, eventtime.Never
	for _, q := range j.Readers(s) {
		first = max(first, reach(s, q))
	}
	if len(times) == 0 || times[0].From >= first {
		return nil
	}
	column := s.Columns[s.EventTime]
	within := func(ranges ...eventtime.Range) string {
		return macros.Within(duck.Ident(column.Name), column.Type.Name, ranges)
	}
	return j.Retry(ctx, "read "+s.Late.Sink.String(), func(ctx context.Context) error {
		if err := s.Late.Sink.Reload(ctx); err != nil {
			return err
		}
		found, err := Ask(ctx, j, s.Late, "("+within(times...)+") AND "+within(eventtime.Range{From: eventtime.Never, To: first}),
			"SELECT '', count(*) FROM stored")
		if err == nil {
			rows := min(found[0].Numbers[0], s.State.Unfolded)
			s.State.History.Unfoldable += rows
			j.Log(fmt.Sprintf("%s of %s will stay in %s alone, being too old for '%s'", render.Count(rows, "late row"), s.Name, s.Late.Sink,
				job.RetentionOption))
		}
		return err
	})
}

// LoadHistories reloads the history tables, and checks that they are as the job left them.
func LoadHistories(ctx context.Context, j *job.Job) error {
	for _, s := range j.Streams {
		s.Counted = map[int64]bool{}
		if s.History != nil {
			if err := j.Retry(ctx, "read "+s.History.Sink.String(), s.History.Sink.Ensure); err != nil {
				return err
			}
		}
	}
	return nil
}

func foldQuery(ctx context.Context, j *job.Job, replay *engine.Replay, q *job.Query) (Folded, error) {
	var swap engine.Swap
	filesRead := 0
	err := j.Retry(ctx, "fold into "+q.Writer.Sink.String(), func(ctx context.Context) (err error) {
		if err := lookAtSink(ctx, j, q); err != nil {
			return err
		}
		p := NewPast(j, nil)
		defer p.Close()
		p.query = q
		swap, err = replay.Fold(ctx, q.Query, p, func(swap engine.Swap) error { return mayReplace(q, swap) })
		filesRead = p.filesRead()
		return err
	})
	if err != nil {
		return Folded{}, err
	}
	result, err := swapRows(ctx, j, q, swap, true)
	result.FilesRead = filesRead
	return result, err
}

// lookAtSink finds out what mayReplace needs.
func lookAtSink(ctx context.Context, j *job.Job, q *job.Query) error {
	if err := q.Into.Sink.Ensure(ctx); err != nil {
		return err
	}
	return q.Into.Sink.NoteForeign(ctx, j.Conn)
}

// swapRows has the epoch in hand replace a part of a query's table with the rows that a replay has just emitted.
// With renew it also writes the provisional rows, which the epoch's commit must then leave as they are.
func swapRows(ctx context.Context, j *job.Job, q *job.Query, swap engine.Swap, renew bool) (Folded, error) {
	result := Folded{Sink: q.Writer.Sink.String()}
	if len(swap.Ranges) == 0 {
		return result, nil
	}
	sink := q.Into.Sink
	replaced := checkpoint.Rows{Field: q.Into.Field(swap.Column), Ranges: swap.Ranges}
	result.Windows, result.Added = swap.Windows, q.Writer.Rows()
	if err := j.Flush(ctx, sink); err != nil {
		return result, err
	}
	sink.Remove = append(sink.Remove, replaced)
	if renew && j.State.HasProvisional() {
		added, err := j.RedoProvisional(ctx, sink, replaced.Ranges)
		result.Added += added
		if err != nil {
			return result, err
		}
	}
	return result, j.Retry(ctx, "read "+sink.String(), func(ctx context.Context) (err error) {
		condition, err := checkpoint.Condition(sink.Table, replaced)
		if err == nil {
			result.Removed, err = countRows(ctx, j.Conn, sink.Table, condition)
		}
		return err
	})
}

// mayReplace refuses a correction that would take someone else's rows.
func mayReplace(q *job.Query, c engine.Swap) error {
	for _, theirs := range q.Into.Sink.State.ForeignBounds {
		if i := slices.IndexFunc(c.Ranges, theirs.Overlaps); i >= 0 {
			return job.Refuse("the job is not its only writer: someone else added rows with a %s around %s, which the fold would replace too. "+
				"Give the query a table of its own",
				q.Writer.Columns[c.Column].Name, q.Sources[0].FormatTime(max(theirs.From, c.Ranges[i].From)))
		}
	}
	return nil
}

// NotFolded says why a fold passes over a query with windows, or is "".
func NotFolded(q *job.Query) string {
	switch {
	case q.Into == nil:
		return fmt.Sprintf("late rows are not folded into %s, which is no table, and so has no rows to replace", q.Writer.Sink)
	case q.Refills() && slices.ContainsFunc(q.Sources, func(s *job.Stream) bool { return s.State.History != nil && s.State.History.Since != nil }):
		return fmt.Sprintf("late rows are not folded into %s, which would take all of its history, and '%s' has deleted some; "+
			"serac backfill computes it from what is left", q.Writer.Sink, job.RetentionOption)
	case q.Overwrites():
		return fmt.Sprintf("late rows are not folded into %s, whose key lacks window_end, so that later windows replace its rows", q.Writer.Sink)
	}
	return ""
}
