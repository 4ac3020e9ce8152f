package correct

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/base/eventtime"
	"serac/internal/sql/duck"
	"serac/internal/sql/sqltree"
	"serac/internal/sql/syntax"
	"serac/internal/stream/job"
	"serac/internal/stream/plan"
	"serac/internal/stream/sink/iceberg"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

// One condition is put to tables and states with different columns. It applies
// only where its names mean what the user meant.

// sessionNames are read by DuckDB as functions wherever no column has the name.
var sessionNames = []string{"user", "current_user", "session_user", "current_role", "current_schema", "current_catalog"}

// conditionNames lists, in lower case, the names that a condition reads.
func conditionNames(ctx context.Context, conn *duck.Conn, condition syntax.Text) (names []string, err error) {
	tree, err := sqltree.Parse(ctx, conn, condition.Wrap("SELECT (", "\n)"))
	tree.Walk(func(n sqltree.Node) bool {
		if path := n.Reference(); len(path) > 0 {
			names = append(names, strings.ToLower(path[0]))
		}
		return n.Child("node") == nil // a subquery has columns of its own
	})
	return names, err
}

// judges says why rows with some columns cannot be tested with the condition, or nil.
func (e *erasing) judges(ctx context.Context, rowsSQL string) error {
	text := e.Where.Wrap("SELECT * FROM ("+rowsSQL+") WHERE (", "\n)")
	columns, err := e.Conn.Describe(ctx, text.String())
	if err != nil {
		return sqltree.Blame(err, text)
	}
	for _, name := range e.names {
		if slices.Contains(sessionNames, name) &&
			!slices.ContainsFunc(columns, func(c duck.Column) bool { return strings.EqualFold(c.Name, name) }) {
			return syntax.Errorf(e.Where.Pos(0), "no table of the job has a column named %s", name)
		}
	}
	return nil
}

// shadowed names a sink's count or sum that bears the name of a source's column in the condition, or is "".
func (e *erasing) shadowed(s *iceberg.Sink) string {
	for _, q := range e.QueriesInto(s) {
		for _, field := range s.Table.Schema().Fields() {
			name := strings.ToLower(field.Name)
			if slices.Contains(e.names, name) &&
				slices.ContainsFunc(q.Result().Measures, func(i int) bool { return q.Into.Field(i) == lake.FieldID(field) }) &&
				slices.ContainsFunc(q.Sources, func(read *job.Stream) bool { return read.State.Columns[name] != "" }) {
				return field.Name
			}
		}
	}
	return ""
}

// judgesState tells whether all of a query's open windows keep the condition's columns.
func (e *erasing) judgesState(ctx context.Context, q *job.Query) bool {
	return !slices.ContainsFunc(q.Stages, func(stage *plan.Node) bool { return !e.judgesStage(ctx, stage) })
}

func (e *erasing) judgesStage(ctx context.Context, stage *plan.Node) bool {
	return !slices.ContainsFunc(e.Engine.State(stage).Kept(), func(sql string) bool { return e.judges(ctx, sql) != nil })
}

// judgesStream tells whether the condition applies to a stream's history.
func (e *erasing) judgesStream(ctx context.Context, s *job.Stream) bool {
	return s.History != nil && e.judges(ctx, s.BatchSQL(", false AS _late, '' AS _partition, 0::BIGINT AS _offset", "=", 0)) == nil
}

// rebuilds tells whether a query's open windows can be made again without the rows.
func (e *erasing) rebuilds(ctx context.Context, q *job.Query) bool {
	return !slices.ContainsFunc(q.Sources, func(s *job.Stream) bool { return s.History == nil }) &&
		slices.ContainsFunc(q.Sources, func(s *job.Stream) bool { return e.judgesStream(ctx, s) })
}

// doomed gives the rows that the erasure takes out of the history as the changed ones.
type doomed struct {
	*Past
	*erasing
	// recomputed is the query whose windows are replaced, or nil.
	recomputed *job.Query
}

func (d doomed) Changed(ctx context.Context, source *plan.Node) (string, error) {
	s := d.StreamOf(source)
	if !d.judgesStream(ctx, s) {
		return "", nil
	}
	return d.selectRows(ctx, s, []eventtime.Range{{From: reach(s, d.recomputed), To: eventtime.Forever}}, "("+d.Where.String()+"\n)")
}

// Covers lets history be missing, unless rows are replaced: no fold can replace those sessions anyway.
func (d doomed) Covers(ctx context.Context, source *plan.Node, times []eventtime.Range) error {
	if d.recomputed == nil {
		return nil
	}
	return d.Past.Covers(ctx, source, times)
}

// rejectedColumns tells whether a table holds rejected records, and spells the columns of their bytes and reasons.
// What wrote the table decides, since any other may have columns of those names.
func rejectedColumns(s *iceberg.Sink) (raw, reason string, rejected bool) {
	column := func(name string, id int) string {
		if field, ok := s.Table.Column(id); ok {
			return duck.Ident(field.Name)
		}
		if id == 0 && s.Table.Schema().HasField(name) {
			return duck.Ident(name)
		}
		return "NULL::VARCHAR"
	}
	var fields map[string]int
	for id, written := range s.State.Fields {
		if strings.HasPrefix(id, job.OwnWriter("rejected", "")) {
			fields, rejected = written, true
		}
	}
	switch {
	case len(s.State.Fields) > 0:
	case len(s.Writers) > 0: // a rewind to the start forgets the fields, and old snapshots keep the rows
		rejected = s.Writers[0].Kind == "rejected"
	default:
		other := func(f arrow.Field) bool { return !job.RejectedSchema.HasField(f.Name) }
		rejected = s.Table.Schema().NumFields() == job.RejectedSchema.NumFields() && !slices.ContainsFunc(s.Table.Schema().Fields(), other)
	}
	return column("_raw", fields["_raw"]), column("_reason", fields["_reason"]), rejected
}

// planRefills finds the queries that erased rows have fed, and that can be computed again: no later change could take those rows back.
// The state of any other loses the rows where it has the condition's columns.
func (e *erasing) planRefills(ctx context.Context) error {
	wanted := slices.DeleteFunc(slices.Clone(e.recomputed), (*job.Query).Windowed)
	for _, q := range e.Queries {
		if slices.Contains(wanted, q) || !e.fed(q) {
			continue
		}
		if unrefillable(e.Job, q) != "" || slices.ContainsFunc(e.With(q), keepsWhatItFound) {
			continue
		}
		err := Refillable(ctx, e.Job, e.With(q))
		if _, refused := errors.AsType[*job.Refusal](err); err != nil && !refused {
			return err
		} else if !refused {
			wanted = append(wanted, q)
		}
	}
	e.refilled = e.Together(func(q *job.Query) bool { return slices.Contains(wanted, q) })
	for _, q := range e.Queries {
		if slices.Contains(e.recomputed, q) {
			e.receipt.Beyond = slices.DeleteFunc(e.receipt.Beyond, func(line string) bool {
				return strings.HasPrefix(line, q.Writer.Sink.String()+" ") && strings.HasSuffix(line, stays)
			})
		} else if at := slices.Index(e.receipt.Beyond, q.Writer.Sink.String()+unjudged); at >= 0 && slices.Contains(e.refilled, q) {
			e.receipt.Beyond[at] = "the earlier snapshots of " + q.Writer.Sink.String() + ", which lacks the condition's columns"
		}
		if !q.Windowed() && !slices.Contains(e.refilled, q) {
			e.planStages(ctx, q)
		}
	}
	return nil
}

// fed tells a query that would be refilled from a table with matching rows.
func (e *erasing) fed(q *job.Query) bool {
	return slices.ContainsFunc(e.targets, func(t *erasedTable) bool { return t.rows > 0 && e.ReadsFrom(q, t.Sink) })
}

// keepsWhatItFound tells a query whose other rows an erasure must not compute again, since they could not be sure to come out the same.
func keepsWhatItFound(q *job.Query) bool {
	return q.Refills() && slices.ContainsFunc(q.Result().Upstream(), func(stage *plan.Node) bool {
		return stage.JoinsAsRead() || slices.ContainsFunc(stage.Lookups, func(n *plan.Node) bool { return n.Versioned || !q.Updating() })
	})
}

// planStages says what an erasure cannot do about the state of a query that it does not refill.
func (e *erasing) planStages(ctx context.Context, q *job.Query) {
	unkept := slices.ContainsFunc(q.Sources, (*job.Stream).Unkept)
	if !unkept && !e.fed(q) && job.Forgetful(e.State, q) == nil {
		return
	}
	for _, stage := range q.Stateful() {
		kept := e.Engine.State(stage).Kept()
		e.due = e.due || slices.ContainsFunc(kept, func(sql string) bool { return e.judges(ctx, sql) == nil }) // only the state can say
	}
	if len(q.Stateful()) > 0 {
		e.beyond(fmt.Sprintf("what the rows have fed in %s: it cannot be computed again as it was, so its state loses them only "+
			"where it has the condition's columns, and totals and ranks keep their effect", q.Writer.Sink))
	}
}

// takeWholeKeys widens the condition on a history of changes to every change of a key whose last one matches.
// Its earlier versions are of the erased row too, and a replay would bring the last of them back.
func (e *erasing) takeWholeKeys(ctx context.Context, t *erasedTable) error {
	at := slices.IndexFunc(e.Streams, func(s *job.Stream) bool { return s.History != nil && s.History.Sink == t.Sink && s.RowKey() != nil })
	if at < 0 || t.Table.Head() == nil {
		return nil
	}
	var names []string
	for _, column := range e.Streams[at].RowKey() {
		field, kept := t.Table.Column(e.Streams[at].History.Field(column))
		if !kept {
			return nil
		}
		names = append(names, field.Name)
	}
	relation, err := tableio.Scan(ctx, e.Conn, t.Table, tableio.ScanOptions{})
	if err != nil {
		return err
	}
	defer relation.Close()
	key := duck.Idents(names)
	// It lasts as long as the command, since the last step reads everything back by it.
	keys, _, err := tableio.Materialize(ctx, e.Conn, fmt.Sprintf("SELECT %s FROM (%s) GROUP BY ALL HAVING arg_max((%s\n) IS TRUE, %s)",
		key, relation.SQL, t.condition, job.SequenceColumn))
	t.condition = fmt.Sprintf("(%s\n) OR (%s) IN (FROM %s)", t.condition, key, keys)
	return err
}
