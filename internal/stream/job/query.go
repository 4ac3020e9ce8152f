package job

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"serac/internal/base/eventtime"
	"serac/internal/session"
	"serac/internal/sql/duck"
	"serac/internal/sql/sqltree"
	"serac/internal/sql/syntax"
	"serac/internal/stream/window"
)

// query is one INSERT INTO or CREATE TABLE … AS.
type query struct {
	*window.Query
	resolved
	pos     syntax.Pos
	streams []*stream
	writer  *writer
	reached int64 // its watermark; windows close up to it at the next commit
	width   int64 // about how many bytes a row of its input has
	retains bool  // its writer retains batches, in place of staging rows
}

// resolved is a query whose table names have been replaced by DuckDB views of ours.
type resolved struct {
	text syntax.Text
	// plain is text before sqltree.Plannable: what Flink gets, and what the first release planned.
	plain syntax.Text
	// canonical is what the user wrote, with the views that it reads. It tells
	// whether a job file still has the query that a checkpoint's state belongs to.
	canonical string
}

func (q *query) emit(ctx context.Context, sql string) error { return q.writer.stage(ctx, sql, q.width) }

func (q *query) emitBatch(ctx context.Context, sql string) error {
	return q.writer.stageBatch(ctx, sql, q.width)
}

// failed says which query an error of DuckDB's is about.
func (q *query) failed(err error) error {
	if failure := (*duck.Error)(nil); errors.As(err, &failure) {
		return fmt.Errorf("%s: the query into %s failed, and the job stopped at its last checkpoint: %w", q.pos, q.writer.sink, err)
	}
	return err
}

func (j *Job) checkNewName(name syntax.Name) error {
	if _, isView := j.views[strings.ToLower(name.String())]; isView || j.findStream(name.String()) != nil {
		return syntax.Errorf(name.Pos, "the job already has a source or view named %s", name)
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
		view.text, view.plain = view.text.Wrap(before, after), view.plain.Wrap(before, after)
		view.canonical = syntax.Canonical(duck.Idents(st.Columns)) + " as " + view.canonical
	}
	if _, err := j.conn.Describe(ctx, view.text.String()); err != nil {
		return sqltree.Blame(err, view.text)
	}
	j.views[strings.ToLower(st.Name.String())] = view
	return nil
}

// resolve replaces each table name: a view by its query, a source by the view of
// its batch, and an Iceberg table by a copy to look rows up in.
func (j *Job) resolve(ctx context.Context, text syntax.Text) (resolved, error) {
	tree, err := sqltree.Parse(ctx, j.conn, text)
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
			return resolved{}, syntax.Errorf(name.Pos, "a job sees a table as it is at the time; remove AS OF, or the hint that picks a snapshot, and use a plain JOIN")
		case isView:
			item, views = view.plain.Wrap("(", ")"), append(views, "view "+key+" "+view.canonical)
		case j.findStream(key) != nil:
			if err := j.checkHints(j.findStream(key), name); err != nil {
				return resolved{}, err
			}
			item = syntax.Generated(name.Pos, duck.Ident(j.findStream(key).view()))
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
	text, err = sqltree.Plannable(ctx, j.conn, plain)
	return resolved{text, plain, strings.Join(canonical, " ; ")}, err
}

func (j *Job) compile(ctx context.Context, text syntax.Text, at syntax.Pos) (q *query, err error) {
	q = &query{pos: at, reached: eventtime.Never}
	if q.resolved, err = j.resolve(ctx, text); err != nil {
		return nil, err
	}
	if q.Query, err = j.compiler.Compile(ctx, q.text, q.plain); err != nil {
		return nil, err
	}
	j.warnings = append(j.warnings, q.Warnings...)
	for _, s := range j.streams {
		if slices.Contains(q.Streams, s.view()) {
			q.streams = append(q.streams, s)
		}
	}
	return q, nil
}

// addTable declares an Iceberg table, and the query of its AS clause.
func (j *Job) addTable(ctx context.Context, st *syntax.CreateTable) (err error) {
	if _, hasPath := st.Option("path"); hasPath || st.Watermark != nil {
		return syntax.Errorf(st.Name.Pos, "%s looks like a source, and has no 'connector'; add WITH ('connector' = 'filesystem', …)", st.Name)
	}
	if st.MustExist {
		return syntax.Errorf(st.Pos, "a job is run again and again, so it replaces no table; write CREATE TABLE")
	}
	if err := j.checkNewName(st.Name); err != nil {
		return err
	}
	var q *query
	var columns []duck.Column
	if !st.Query.Empty() {
		if q, err = j.compile(ctx, st.Query, st.Pos); err != nil {
			return err
		}
		columns = q.Columns
	}
	definition, err := session.Definition(st, columns)
	if err != nil {
		return err
	}
	s, err := j.addSink(ctx, st.Name, &definition)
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
	case j.checkNewName(st.Table) != nil:
		return syntax.Errorf(st.Table.Pos, "%s is a source or view; a job writes only to Iceberg tables, which have no 'connector'", st.Table)
	}
	q, err := j.compile(ctx, st.Query, st.Pos)
	if err != nil {
		return err
	}
	s, err := j.addSink(ctx, st.Table, nil)
	if err != nil {
		return err
	}
	return j.addQuery(ctx, q, s, st)
}

func (j *Job) addQuery(ctx context.Context, q *query, s *sink, insert *syntax.Insert) error {
	twins := 0
	for _, other := range j.queries {
		if other.writer.sink == s && other.canonical == q.canonical {
			twins++
		}
	}
	identity := q.canonical
	if insert != nil {
		identity += strings.ToLower(fmt.Sprint(insert.Columns, insert.ByName))
	}
	digest := sha256.Sum256([]byte(identity))
	q.writer = &writer{id: fmt.Sprintf("query %x %d", digest[:8], twins), columns: q.Columns, insert: insert, query: q, streams: q.streams, pos: q.pos}
	// Retained batches have every column, and DuckDB can neither count nor spill them. So a job retains one set.
	q.retains = q.OnlyPicks && !slices.ContainsFunc(j.queries, func(other *query) bool { return other.retains })
	j.queries = append(j.queries, q)
	return j.addWriter(ctx, s, q.writer, q.text.String())
}
