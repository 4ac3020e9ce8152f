package control

import (
	"context"
	"slices"
	"strings"

	"serac/internal/session"
	"serac/internal/sql/syntax"
	"serac/internal/stream/correct"
	"serac/internal/stream/job"
	"serac/internal/stream/plan"
	"serac/internal/stream/sink/iceberg"
)

// Neither engine can read the other's state of a join, a running total or a pattern. So a hand-over empties the tables of such
// queries, and Flink computes them anew from the topic. On the way back the job computes them anew from its history.

// anew tells such a query.
func anew(q *job.Query) bool {
	return q.Refills() && !slices.ContainsFunc(q.Sources, func(s *job.Stream) bool { return s.Traits.Changing })
}

func (j *Control) anewQueries() []*job.Query {
	return slices.DeleteFunc(slices.Clone(j.Queries), func(q *job.Query) bool { return !anew(q) })
}

// checkAnew refuses such a query if Flink would leave other rows in its table.
func (j *Control) checkAnew(ctx context.Context, q *job.Query) error {
	s := q.Into.Sink
	if j.Session.Duration(session.StateTTL) > 0 {
		return syntax.Errorf(q.Pos, "'%s' goes by event time here, and by the clock on Flink; remove it, or run the job locally",
			session.StateTTL)
	}
	if len(j.QueriesInto(s)) < len(s.Writers) || slices.ContainsFunc(j.QueriesInto(s), func(other *job.Query) bool { return !anew(other) }) {
		return syntax.Errorf(q.Pos, "Flink fills %s anew for this query, which would lose the rows of its other writers; "+
			"give the query a table of its own", s)
	}
	if !hasOwnKey(s) {
		return nil
	}
	places, _, err := q.Into.Fit()
	if err != nil {
		return err
	}
	outside := func(column int) bool {
		return places[column] < 0 || !slices.ContainsFunc(s.KeyColumns(), func(name string) bool {
			return strings.EqualFold(name, s.Schema().Field(places[column]).Name)
		})
	}
	keepsLast := slices.ContainsFunc(q.Stages, func(stage *plan.Node) bool { return stage.OnlyProvisional })
	if key := q.Result().Key; key == nil || keepsLast || len(s.Writers) > 1 || slices.ContainsFunc(key, outside) {
		return errKeyed(s)
	}
	return checkPartitions(ctx, s)
}

func hasOwnKey(s *iceberg.Sink) bool {
	return !hasRowColumn(s) && (s.MayHaveKey() || s.Table != nil && s.Table.HasIdentifier())
}

func errKeyed(s *iceberg.Sink) error {
	return syntax.Errorf(s.Pos, "%s has identifier fields, and Flink would not keep the same row of a key; "+
		"run the job locally, or remove the key with ALTER TABLE … DROP IDENTIFIER FIELDS", s)
}

// startOver is the mend for a job whose past cannot be read again.
const startOver = "Run the job locally, or give it a new name and new tables, to start on Flink from what the topic has"

// checkWhole refuses unless the history has had every row. It names the records to read again, and is the way back.
func (j *Control) checkWhole(ctx context.Context) error {
	for _, q := range j.anewQueries() {
		if s := job.Forgetful(j.State, q); s != nil {
			return job.Refuse("Flink would compute %s anew, and no 'history.table' has had the rows of %s from the start. %s",
				q.Writer.Sink, s.Name, startOver)
		}
	}
	return nil
}

// emptyAnew drops those queries' state, and has the epoch in hand empty their tables.
func (j *Control) emptyAnew(ctx context.Context) error {
	queries := j.anewQueries()
	if err := correct.Refillable(ctx, j.Job, queries); err != nil {
		return err
	}
	for _, q := range queries {
		if err := j.Retry(ctx, "write to "+q.Writer.Sink.String(), q.Writer.Clear); err != nil {
			return err
		}
	}
	return j.Forget(ctx, queries)
}

// replaced ends an epoch in which their tables have lost all that Flink wrote.
func (j *Control) replaced(ctx context.Context) error {
	for _, q := range j.anewQueries() {
		q.Into.Sink.State.Foreign, q.Into.Sink.State.ForeignBounds = 0, nil
	}
	return j.dropRowColumns(ctx)
}

// refillHere computes them from the history, in one epoch. Flink's rows have been taken in.
func (j *Control) refillHere(ctx context.Context) error {
	if j.RefillDue() && !j.copies() {
		if err := j.loosenRowColumns(ctx); err != nil {
			return err
		}
		if err := correct.RefillOver(ctx, j.Job); err != nil {
			return err
		}
		if err := j.Commit(ctx, job.LeaveOpen); err != nil {
			return err
		}
	}
	return j.replaced(ctx)
}
