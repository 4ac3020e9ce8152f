package job

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"serac/internal/sql/duck"
	"serac/internal/sql/syntax"
	"serac/internal/stream/change"
	"serac/internal/stream/plan"
	"serac/internal/stream/planner"
	"serac/internal/stream/sink"
)

// An updating query's sink equals its answer over all rows so far, after each epoch. If it is a Map whose rows have the key of its one
// source, the rows with the changed keys are replaced. Any other runs on the old rows and on the new, with weights.

// Updating tells a query that may take rows back.
func (q *Query) Updating() bool { return q.Result().Changing }

// ReplacesByKey tells an updating query that needs no old rows.
func (q *Query) ReplacesByKey() bool { return q.by != nil }

// followers are the queries that have a stage which reads a replica, but for the one that copies it.
func (j *Job) followers(r *replica) []*Query {
	other := func(q *Query) bool { return q == r.query || len(q.readers(r.node)) == 0 }
	return slices.DeleteFunc(slices.Clone(j.Queries), other)
}

// readers are the query's stages that read a node.
func (q *Query) readers(node *plan.Node) []*plan.Node {
	return slices.DeleteFunc(slices.Clone(q.Stages), func(stage *plan.Node) bool { return !slices.Contains(stage.Inputs, node) })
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
		planner.Remember(node)
	}
	if q.Refills() && q.Into != nil && len(q.Into.Sink.Writers) == 1 &&
		!slices.ContainsFunc(node.Key, func(column int) bool { return q.Into.Keeps(column) == "" }) {
		q.Writer.Key, q.Writer.Forgets = node.Key, j.ttl() > 0
	}
	return nil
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
		for _, stage := range q.readers(r.node) {
			if err := j.Engine.PushTo(context.WithoutCancel(ctx), stage, r.node, batch); err != nil {
				return err
			}
		}
	}
	for _, q := range j.Queries {
		if q.Refills() { // its stages apply what waits when the epoch ends
			continue
		}
		var how sink.Rows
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
	if !q.Updating() || q.Writer.Rows() == 0 && how.Gone == "" {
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

// takeAllBack has the queries over a replica lose all of its rows, before its copy does.
func (j *Job) takeAllBack(ctx context.Context, r *replica, clear func() error) error {
	queries := j.Together(func(q *Query) bool { return slices.Contains(q.Result().Sources(), r.node) })
	if !slices.ContainsFunc(queries, func(q *Query) bool { return q.Refills() || q.Writer.KeepsKeys || len(Appending(j.State, q)) > 0 }) {
		if err := clear(); err != nil {
			return err
		}
		return j.refill(ctx, queries, nil)
	}
	// Their other sources may have no history, and a topic needs a deletion for each key.
	if err := j.apply(ctx, r); err != nil {
		return err
	}
	err := j.scanCopy(ctx, r, func(rows string) error {
		net := sink.Rows{SQL: "FROM (" + rows + ") LIMIT 0", By: r.key}
		if r.key != nil {
			net.Gone = "SELECT " + sink.Columns(r.key) + " FROM (" + rows + ")"
		}
		return j.update(ctx, r, net, rows)
	})
	if err != nil {
		return err
	}
	return clear()
}
