package job

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"serac/internal/sql/duck"
	"serac/internal/sql/syntax"
	"serac/internal/stream/change"
	"serac/internal/stream/plan"
	"serac/internal/stream/sink"
)

// An updating query's sink equals its answer over the copies, after each epoch. It is kept in one of two ways. If the query's rows
// have the key of its one source, the rows with the changed keys are replaced. Otherwise it runs on the old rows and on the
// new, with weights, and so must give for an old row what it gave when that was new.

// Updating tells a query over a source that updates and deletes rows.
func (q *Query) Updating() bool { return q.Result().Changing }

// ReplacesByKey tells an updating query that needs no old rows.
func (q *Query) ReplacesByKey() bool { return q.by != nil }

// followers are the queries that read a replica directly, but for the one that copies it.
func (j *Job) followers(r *replica) []*Query {
	other := func(q *Query) bool { return q == r.query || !slices.Contains(q.Result().Inputs, r.node) }
	return slices.DeleteFunc(slices.Clone(j.Queries), other)
}

// planUpdates chooses how an updating query is kept.
func (j *Job) planUpdates(q *Query) error {
	node := q.Result()
	if q.Into != nil && slices.ContainsFunc(j.writersOf(q.Writer.Sink), func(w writer) bool { return !w.Updates }) {
		return syntax.Errorf(q.Pos, "this query updates and deletes rows, and another only adds rows to %s; give each a table of its own",
			q.Into.Sink)
	}
	input := node.Inputs[0]
	if by := node.Carrying(input.Key); input.Kind == plan.Source && j.hasTableToItself(q) &&
		!slices.ContainsFunc(by, func(column int) bool { return q.Into.Keeps(column) == "" }) {
		q.by = by
	}
	if q.by == nil && node.Varies != "" {
		return syntax.Errorf(q.Pos, "%s may change, so this query could not tell what it gave for a row that is updated later. Have it read one "+
			"source with a PRIMARY KEY, select that key unchanged, and write a table that no other query writes or reads", node.Varies)
	}
	return nil
}

// stageUpdates is emit for an updating query.
func (q *Query) stageUpdates(ctx context.Context, batch change.Batch) error {
	switch {
	case q.muted:
		return nil
	case batch.Weighted:
		return q.Writer.Stage(ctx, batch.Rows, q.width)
	}
	return q.Writer.Stage(ctx, "SELECT *, 1 FROM ("+batch.Rows+")", q.width)
}

// update gives a replica's net change to its queries. old selects the rows that it takes out, or is "".
func (j *Job) update(ctx context.Context, r *replica, net sink.Rows, old string) error {
	followers := j.followers(r)
	if len(followers) == 0 {
		return nil
	}
	added := change.Batch{Rows: r.asNode(net.SQL)}
	both := added
	if old != "" {
		both = change.Batch{Weighted: true, Rows: fmt.Sprintf("SELECT *, -1 AS %s FROM (%s) UNION ALL SELECT *, 1 FROM (%s)",
			change.Weight, r.asNode(old), added.Rows)}
	}
	for _, q := range followers {
		batch := both
		if q.by != nil {
			batch = added
		}
		if err := j.Engine.PushTo(context.WithoutCancel(ctx), q.Result(), r.node, batch); err != nil {
			return err
		}
	}
	for _, q := range j.Queries {
		how := sink.Rows{Counted: old != ""}
		if q.by != nil && net.By != nil && slices.Contains(followers, q) {
			if !r.keyAsPlanned() {
				return r.changedUnder("its key")
			}
			how = sink.Rows{By: q.by, Gone: touched(net)}
		}
		if err := j.writeUpdates(ctx, q, how); err != nil {
			return err
		}
	}
	return nil
}

func (j *Job) writeUpdates(ctx context.Context, q *Query, how sink.Rows) error {
	if !q.Updating() || q.Writer.Rows() == 0 && how.Gone == "" && !how.Clear {
		return nil
	}
	how.Unique = q.Result().Key
	return j.Retry(ctx, "write to "+q.Writer.Sink.String(), func(ctx context.Context) error { return q.Writer.Update(ctx, how) })
}

// asNode gives rows of the replica's columns the names and order that queries know.
func (r *replica) asNode(rows string) string {
	items := make([]string, len(r.node.Columns))
	for i, column := range r.node.Columns {
		items[i] = r.plannedValue(i) + " AS " + duck.Ident(column.Name)
	}
	return "SELECT " + strings.Join(items, ", ") + " FROM (" + rows + ") serac_in"
}

// refill computes the sinks of some updating queries again, from the copies. With empty, their rows go first.
func (j *Job) refill(ctx context.Context, empty bool, due func(*Query) bool) error {
	var sinks []sink.Sink
	for _, q := range j.Queries {
		if !q.Updating() || j.copies(q) || !due(q) || slices.Contains(sinks, q.Writer.Sink) {
			continue
		}
		sinks = append(sinks, q.Writer.Sink)
		if empty && (q.Into != nil || slices.ContainsFunc(q.Sources, (*Stream).HasRows)) {
			if err := j.writeUpdates(ctx, q, sink.Rows{Clear: true}); err != nil {
				return err
			}
		}
	}
	var needed []*plan.Node
	for _, q := range j.Queries {
		q.muted = !slices.Contains(sinks, q.Writer.Sink)
		if !q.muted {
			needed = append(needed, q.Result().Sources()...)
		}
	}
	defer func() {
		for _, q := range j.Queries {
			q.muted = false
		}
	}()
	for r := range j.replicas() {
		if r.node != nil && slices.Contains(needed, r.node) {
			if err := j.scanAsNode(ctx, r, func(rows string) error { return j.fill(ctx, r, rows) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// fill adds to the sinks what their queries give for some rows of a replica's node.
func (j *Job) fill(ctx context.Context, r *replica, rows string) error {
	for _, q := range j.followers(r) {
		if err := j.Engine.PushTo(context.WithoutCancel(ctx), q.Result(), r.node, change.Batch{Rows: rows}); err != nil {
			return err
		}
	}
	for _, q := range j.Queries {
		if err := j.writeUpdates(ctx, q, sink.Rows{}); err != nil {
			return err
		}
	}
	return nil
}

// copies tells a query whose table is a copy.
func (j *Job) copies(q *Query) bool {
	return slices.ContainsFunc(q.Sources, func(s *Stream) bool { return s.Copy() != nil && s.replicas[0].query == q })
}

// digest covers all that the rows of an updating query's sink are computed by.
func (j *Job) digest(q *Query) string {
	digest := sha256.New()
	var add func(*plan.Node)
	add = func(node *plan.Node) {
		digest.Write(fmt.Appendln(nil, node.ID, duck.Definitions(node.Columns)))
		for _, input := range node.Inputs {
			add(input)
		}
	}
	for _, writer := range j.QueriesInto(q.Writer.Sink) {
		digest.Write(fmt.Appendln(nil, writer.Writer.ID))
		add(writer.Result())
	}
	return fmt.Sprintf("%x", digest.Sum(nil)[:8])
}

// unfilled tells an updating query whose sink was not computed as the job file now says.
func (j *Job) unfilled(q *Query) bool {
	return q.Updating() && j.State.Queries[slices.Index(j.Queries, q)].Filled != j.digest(q)
}

// RefillDue tells whether Refill has anything to do.
func (j *Job) RefillDue() bool { return slices.ContainsFunc(j.Queries, j.unfilled) }

// Refill brings the copies, and the sinks of updating queries, level with an edited job file, in the epoch in hand.
func (j *Job) Refill(ctx context.Context) error {
	for _, s := range j.Streams {
		if s.Copy() == nil {
			continue
		}
		if r := s.replicas[0]; r.moved() {
			if err := j.moveCopy(ctx, r); err != nil {
				return err
			}
		}
		s.State.Changes.Copy = s.replicas[0].described()
	}
	if err := j.refill(ctx, slices.ContainsFunc(j.Streams, (*Stream).HasRows), j.unfilled); err != nil {
		return err
	}
	for i, q := range j.Queries {
		if q.Updating() {
			j.State.Queries[i].Filled = j.digest(q)
		}
	}
	return nil
}

// Outdate has Refill compute again the sinks of the queries over a copy, or over a mirrored table.
func (j *Job) Outdate(table sink.Sink) {
	for r := range j.replicas() {
		for i, q := range j.Queries {
			if r.copy != nil && r.copy.Sink == table && q != r.query && slices.Contains(q.Result().Sources(), r.node) {
				j.State.Queries[i].Filled = ""
			}
		}
	}
}
