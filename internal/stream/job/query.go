package job

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"serac/internal/base/eventtime"
	"serac/internal/sql/duck"
	"serac/internal/sql/sqltree"
	"serac/internal/sql/syntax"
	"serac/internal/stream/sink"
	"serac/internal/stream/sink/iceberg"
	"serac/internal/stream/sink/printer"
	"serac/internal/stream/window"
)

// Query is one INSERT INTO or CREATE TABLE … AS.
type Query struct {
	*window.Query
	resolved
	Pos     syntax.Pos
	Sources []*Stream
	Writer  *sink.Writer
	// Into is the same writer as its table sees it, or nil if its sink is no table.
	Into    *iceberg.Writer
	reached int64 // its watermark; windows close up to it at the next commit
	width   int64 // about how many bytes a row of its input has
}

// resolved is a query whose table names have been replaced by DuckDB views of ours.
type resolved struct {
	text syntax.Text
	// Plain is text before sqltree.Plannable: what Flink gets, and what the first release planned.
	Plain syntax.Text
	// Canonical is what the user wrote, with the views that it reads. It tells
	// whether a job file still has the query that a checkpoint's state belongs to.
	Canonical string
}

// Emit stages rows for the query's sink.
func (q *Query) Emit(ctx context.Context, sql string) error { return q.Writer.Stage(ctx, sql, q.width) }

func (q *Query) emitBatch(ctx context.Context, sql string) error {
	return q.Writer.StageBatch(ctx, sql, q.width)
}

// Failed says which query an error of DuckDB's is about.
func (q *Query) Failed(err error) error {
	if failure := (*duck.Error)(nil); errors.As(err, &failure) {
		return fmt.Errorf("%s: the query into %s failed, and the job stopped at its last checkpoint: %w", q.Pos, q.Writer.Sink, err)
	}
	return err
}

// readable tells the name of a source or view.
func (j *Job) readable(name syntax.Name) bool {
	_, isView := j.views[strings.ToLower(name.String())]
	return isView || j.FindStream(name.String()) != nil
}

func (j *Job) checkNewName(name syntax.Name) error {
	if j.readable(name) {
		return syntax.Errorf(name.Pos, "the job already has a source or view named %s", name)
	}
	if j.connected[strings.ToLower(name.String())] != nil {
		return syntax.Errorf(name.Pos, "the job already has a sink named %s", name)
	}
	return nil
}

func (j *Job) addView(ctx context.Context, st *syntax.CreateView) error {
	if err := j.checkNewName(st.Name); err != nil {
		return err
	}
	view, err := j.resolve(ctx, st.Query)
	if err != nil {
		return err
	}
	if len(st.Columns) > 0 {
		before, after := "SELECT * FROM (", ") AS v("+duck.Idents(st.Columns)+")"
		view.text, view.Plain = view.text.Wrap(before, after), view.Plain.Wrap(before, after)
		view.Canonical = syntax.Canonical(duck.Idents(st.Columns)) + " as " + view.Canonical
	}
	if _, err := j.Conn.Describe(ctx, view.text.String()); err != nil {
		return sqltree.Blame(err, view.text)
	}
	j.views[strings.ToLower(st.Name.String())] = view
	return nil
}

// resolve replaces each table name: a view by its query, a source by the view of
// its batch, and an Iceberg table by a copy to look rows up in.
func (j *Job) resolve(ctx context.Context, text syntax.Text) (resolved, error) {
	tree, err := sqltree.Parse(ctx, j.Conn, text)
	if err != nil {
		return resolved{}, err
	}
	var edits []syntax.Edit
	var views []string
	for _, table := range sqltree.Tables(tree) {
		if table.CTE != nil {
			continue
		}
		name := table.Name(text)
		key := strings.ToLower(name.String())
		var item syntax.Text
		switch view, isView := j.views[key]; {
		case table.Node.Child("at_clause") != nil:
			return resolved{}, syntax.Errorf(name.Pos, "a job sees a table as it is at the time; "+
				"remove AS OF, or the hint that picks a snapshot, and use a plain JOIN")
		case isView:
			item, views = view.Plain.Wrap("(", ")"), append(views, "view "+key+" "+view.Canonical)
		case j.FindStream(key) != nil:
			if err := j.checkHints(j.FindStream(key), name); err != nil {
				return resolved{}, err
			}
			item = syntax.Generated(name.Pos, duck.Ident(j.FindStream(key).View()))
		default:
			l, err := j.addLookup(ctx, name)
			if err != nil {
				return resolved{}, err
			}
			item = syntax.Generated(name.Pos, duck.Ident(l.view()))
		}
		edits = append(edits, table.Replace(text, item))
	}
	slices.Sort(views)
	canonical := append([]string{syntax.Canonical(text.Written())}, slices.Compact(views)...)
	plain := text.Replace(edits...)
	text, err = sqltree.Plannable(ctx, j.Conn, plain)
	return resolved{text, plain, strings.Join(canonical, " ; ")}, err
}

func (j *Job) compile(ctx context.Context, text syntax.Text, at syntax.Pos) (q *Query, err error) {
	q = &Query{Pos: at, reached: eventtime.Never}
	if q.resolved, err = j.resolve(ctx, text); err != nil {
		return nil, err
	}
	if q.Query, err = j.compiler.Compile(ctx, q.text, q.Plain); err != nil {
		return nil, err
	}
	j.Warnings = append(j.Warnings, q.Warnings...)
	for _, s := range j.Streams {
		if slices.Contains(q.Streams, s.View()) {
			q.Sources = append(q.Sources, s)
		}
	}
	return q, nil
}

// addCreate declares a sink, and the query of its AS clause.
func (j *Job) addCreate(ctx context.Context, st *syntax.CreateTable) (err error) {
	_, connected := connectorOf(st)
	if _, hasPath := st.Option("path"); !connected && (hasPath || st.Watermark != nil) {
		return syntax.Errorf(st.Name.Pos, "%s looks like a source, and has no 'connector'; add WITH ('connector' = 'filesystem', …)", st.Name)
	}
	if st.MustExist {
		return syntax.Errorf(st.Pos, "a job is run again and again, so it replaces no table; write CREATE TABLE")
	}
	if err := j.checkNewName(st.Name); err != nil {
		return err
	}
	var q *Query
	var columns []duck.Column
	if !st.Query.Empty() {
		if q, err = j.compile(ctx, st.Query, st.Pos); err != nil {
			return err
		}
		columns = q.Columns
	}
	s, err := j.addSink(ctx, st, columns)
	if err != nil || q == nil {
		return err
	}
	if len(st.Columns) > 0 {
		return j.addQuery(ctx, q, s, &syntax.Insert{Start: st.Start, Table: st.Name, Query: st.Query})
	}
	return j.addQuery(ctx, q, s, nil)
}

func (j *Job) addInsert(ctx context.Context, st *syntax.Insert) error {
	switch {
	case st.Overwrite:
		return syntax.Errorf(st.Pos, "a job only adds to its tables; write INSERT INTO")
	case len(st.Partition) > 0:
		return syntax.Errorf(st.Pos, "a job takes no PARTITION clause; select those values as columns")
	case j.readable(st.Table):
		return syntax.Errorf(st.Table.Pos, "%s is a source or view; a job writes to Iceberg tables, which have no 'connector', and to %s",
			st.Table, sinkConnectorNames())
	}
	q, err := j.compile(ctx, st.Query, st.Pos)
	if err != nil {
		return err
	}
	if s := j.connected[strings.ToLower(st.Table.String())]; s != nil {
		return j.addQuery(ctx, q, s, st)
	}
	s, err := j.addTable(ctx, st.Table, nil)
	if err != nil {
		return err
	}
	return j.addQuery(ctx, q, s, st)
}

func (j *Job) addQuery(ctx context.Context, q *Query, s sink.Sink, insert *syntax.Insert) error {
	twins := 0
	for _, other := range j.Queries {
		if other.Writer.Sink == s && other.Canonical == q.Canonical {
			twins++
		}
	}
	identity := q.Canonical
	if insert != nil {
		identity += strings.ToLower(fmt.Sprint(insert.Columns, insert.ByName))
	}
	digest := sha256.Sum256([]byte(identity))
	q.Writer = &sink.Writer{
		ID: fmt.Sprintf("query %x %d", digest[:8], twins), Pos: q.Pos, Columns: q.Columns, Insert: insert, Bound: q.Bound(), Sink: s,
	}
	if err := j.addWriter(ctx, writer{q.Writer, q, q.Sources}, q.text.String()); err != nil {
		return err
	}
	q.Into = iceberg.Of(q.Writer)
	// Retained batches have every column, and DuckDB can neither count nor spill them. So a job retains one set.
	// Only a table takes them, since they lose their order.
	if q.OnlyPicks && q.Into != nil && !slices.ContainsFunc(j.Queries, func(other *Query) bool { return other.Writer.Picks != nil }) {
		q.Writer.Picks = &sink.Picks{From: q.Sources[0].batch, SQL: q.text.String()}
	}
	j.Queries = append(j.Queries, q)
	return nil
}

// addSelect prints the rows of a query that names no sink.
func (j *Job) addSelect(ctx context.Context, st *syntax.Select) error {
	q, err := j.compile(ctx, st.Query, st.Pos)
	if err != nil {
		return err
	}
	if j.selected == nil {
		if j.selected, err = printer.Open(&j.Host, &syntax.CreateTable{Name: syntax.Name{Parts: []string{"the output"}}}); err != nil {
			return err
		}
		j.Sinks = append(j.Sinks, j.selected)
	}
	return j.addQuery(ctx, q, j.selected, nil)
}
