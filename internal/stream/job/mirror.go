package job

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"serac/internal/input/decode"
	"serac/internal/input/source"
	"serac/internal/sql/duck"
	"serac/internal/sql/syntax"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/plan"
	"serac/internal/stream/sink"
	"serac/internal/stream/sink/iceberg"
	"serac/internal/table/lake"
)

// A mirror is a source with a replica for each of a database's tables. They come with its batches, so the job's sinks grow as it runs.

// mirrored is where a mirror's tables are, and what planning has asked of its database.
type mirrored struct {
	catalog   *lake.Catalog
	namespace []string
	survey    *source.Survey
	failure   error
}

func (j *Job) addMirror(st *syntax.CreateMirror) error {
	if err := j.checkNewName(st.Name); err != nil {
		return err
	}
	table := &syntax.CreateTable{Start: st.Start, Name: st.Name, Options: st.Options}
	s := newStream(table, table)
	s.mirror = new(mirrored)
	s.mirror.catalog, s.mirror.namespace = j.Session.ResolveNamespace(st.Name)
	for _, o := range st.Options {
		if slices.Contains([]string{historyOption, lateOption, currentOption}, o.Key) {
			return syntax.Errorf(o.KeyPos, "a mirror has many tables, and so no '%s'; declare that table as a source of its own", o.Key)
		}
	}
	if slices.ContainsFunc(j.Streams, func(other *Stream) bool { return other.mirrors(s.mirror.catalog, s.mirror.namespace) }) {
		return syntax.Errorf(st.Name.Pos, "the job already has a mirror in %s; give each a namespace of its own", st.Name)
	}
	j.Streams = append(j.Streams, s)
	if err := j.configure(s); err != nil {
		return err
	}
	if !s.Traits.Database {
		return syntax.Errorf(st.Pos, "a mirror is of a database; use 'connector' = 'postgres-cdc' or 'mysql-cdc'")
	}
	return nil
}

func (s *Stream) mirrors(catalog *lake.Catalog, namespace []string) bool {
	return s.mirror != nil && s.mirror.catalog == catalog && slices.EqualFunc(s.mirror.namespace, namespace, strings.EqualFold)
}

// chosen is the options, as they were written, that say which tables a mirror has.
func (s *Stream) chosen() map[string]string {
	options := maps.Clone(s.Config.Shown)
	maps.DeleteFunc(options, func(name, _ string) bool { return s.mirror == nil || name != "table-name" && name != "schema-name" })
	return options
}

// MirroredName is where a mirror has the table of a name.
func (s *Stream) MirroredName(name string) iceberg.Name {
	return iceberg.Name{Catalog: s.mirror.catalog, Ident: lake.Ident{Namespace: s.mirror.namespace, Name: name}}
}

// mirroredTable finds or adds a replica, with its table. That has not been loaded.
func (j *Job) mirroredTable(s *Stream, name string) (*replica, error) {
	if i := slices.IndexFunc(s.replicas, func(r *replica) bool { return strings.EqualFold(r.name, name) }); i >= 0 {
		return s.replicas[i], nil
	}
	resolved := s.MirroredName(name)
	if j.FindTable(resolved) != nil {
		return nil, syntax.Errorf(s.Statement.Name.Pos, "the mirror and another statement of the job both have a table %s; "+
			"rename that, or leave the database's out with 'table-name'", resolved)
	}
	table := iceberg.New(&j.Host, resolved, s.Statement.Name.Pos, nil)
	w := &sink.Writer{Kind: iceberg.Mirror, Pos: table.Pos, Bound: -1, Updates: true, Sink: table}
	if err := table.Attach(w); err != nil {
		return nil, err
	}
	j.Include(table)
	r := &replica{stream: s, name: name, copy: iceberg.Of(w)}
	s.replicas = append(s.replicas, r)
	return r, nil
}

// includeMirrored adds the tables that a checkpoint's mirrors have.
func (j *Job) includeMirrored(c *checkpoint.Checkpoint) error {
	for _, s := range j.Streams {
		if c == nil || s.mirror == nil || c.Sources[s.Key()] == nil || c.Sources[s.Key()].Changes == nil {
			continue
		}
		for _, name := range c.Sources[s.Key()].Changes.Tables {
			if _, err := j.mirroredTable(s, name); err != nil {
				return err
			}
		}
	}
	return nil
}

// replicaOf is the one that some changes are of, with their columns.
func (r *Intake) replicaOf(ctx context.Context, s *Stream, in Input) (*replica, error) {
	if s.mirror == nil {
		return s.replicas[0], nil
	}
	i := slices.IndexFunc(s.replicas, func(table *replica) bool { return table.name == in.Shape.Name })
	anew := len(in.Ops) > 0 && in.Ops[0] == decode.Truncate
	if i >= 0 && !anew && sameShape(s.replicas[i].shape, in.Shape) {
		return s.replicas[i], nil
	}
	if err := r.Land(); err != nil {
		return nil, err
	}
	table, err := r.mirroredTable(s, in.Shape.Name)
	if err != nil {
		return nil, err
	}
	if anew {
		table.backlog = backlog{}
	}
	if err := r.apply(ctx, table); err != nil {
		return nil, err
	}
	table.name = in.Shape.Name
	if changes := s.State.Changes; !slices.Contains(changes.Tables, table.name) {
		changes.Tables = append(changes.Tables, table.name)
	}
	if table.copy.Sink.State == nil {
		if err := r.Retry(ctx, "load "+table.copy.Sink.String(), table.copy.Sink.Reload); err != nil {
			return nil, err
		}
		table.copy.Sink.Resume(r.State)
	}
	reshape := func(ctx context.Context) error { return table.copy.Reshape(ctx, in.Shape, anew) }
	if err := r.Retry(ctx, "create or alter "+table.copy.Sink.String(), reshape); err != nil {
		return nil, err
	}
	table.shape, table.picks = in.Shape, sink.All(len(in.Shape.Numbers))
	return table, table.setColumns(in.Shape.Columns, in.Shape.Key)
}

func sameShape(a, b *source.Shape) bool {
	return a == b || a != nil && a.ID == b.ID && slices.Equal(a.Numbers, b.Numbers) && slices.Equal(a.Key, b.Key) && a.Columns.Equal(b.Columns)
}

// Mirrored implements planner.Tables. A table's columns are the database's, or if that does not answer, those of its last epoch.
func (t plannerTables) Mirrored(ctx context.Context, name syntax.Name) (*plan.Node, error) {
	resolved, err := iceberg.Resolve(t.Session, name)
	at := slices.IndexFunc(t.Streams, func(s *Stream) bool { return err == nil && s.mirrors(resolved.Catalog, resolved.Ident.Namespace) })
	if at < 0 || t.FindTable(resolved) != nil && !t.FindTable(resolved).Mirrored() {
		return nil, nil
	}
	s := t.Streams[at]
	shape, err := t.plannedShape(ctx, s, resolved)
	if err != nil || shape == nil {
		return nil, err
	}
	r, err := t.mirroredTable(s, shape.Name)
	if err != nil {
		return nil, err
	}
	if r.node != nil {
		return r.node, nil
	}
	columns, err := duck.ColumnsOf(shape.Columns.Fields())
	if err != nil {
		return nil, syntax.Errorf(name.Pos, "%s: %v", name, err)
	}
	r.planned = shape
	r.node, err = t.planner.AddChanging(ctx, resolved.String(), columns, indexesOf(shape.Columns.Fields(), shape.Key))
	return r.node, err
}

func (j *Job) plannedShape(ctx context.Context, s *Stream, name iceberg.Name) (*source.Shape, error) {
	m := s.mirror
	if m.survey == nil && m.failure == nil {
		m.survey, m.failure = source.SurveyOf(ctx, s.Config, nil)
	}
	if m.failure == nil {
		if i := slices.IndexFunc(m.survey.Tables, func(t *source.Shape) bool { return strings.EqualFold(t.Name, name.Ident.Name) }); i >= 0 {
			return m.survey.Tables[i], nil
		}
	}
	table, err := name.Catalog.Load(ctx, name.Ident)
	switch {
	case errors.Is(err, lake.ErrNoTable):
		return nil, m.failure
	case err != nil || table.Properties()[checkpoint.MarkerKey(j.Name)] == "":
		return nil, err
	}
	shape := &source.Shape{Name: table.Ident().Name, Columns: table.Schema(), Numbers: make([]int, table.Schema().NumFields())}
	for _, field := range table.Key() {
		shape.Key = append(shape.Key, field.Name)
	}
	return shape, nil
}

// plannedColumn is the replica's column for one of its node's, or -1.
func (r *replica) plannedColumn(column int) int {
	switch {
	case r.planned == nil:
		return column
	case r.planned.ID == r.shape.ID:
		return slices.Index(r.shape.Numbers, r.planned.Numbers[column])
	}
	return indexesOf(r.shape.Columns.Fields(), []string{r.node.Columns[column].Name})[0]
}

// plannedValue spells one of the node's columns over serac_in. One that has changed under the plan fails only the queries that use it.
func (r *replica) plannedValue(column int) string {
	at, planned := r.plannedColumn(column), r.node.Columns[column]
	switch {
	case r.planned == nil:
		return "serac_in." + sink.Column(at)
	case at >= 0 && r.columns[at].Type.SQL() == planned.Type.SQL():
		if !slices.Contains(r.had, column) {
			r.had = append(r.had, column)
		}
		return "serac_in." + sink.Column(at)
	case at < 0 && r.planned.ID == r.shape.ID && !slices.Contains(r.had, column) && r.planned.Numbers[column] > slices.Max(r.shape.Numbers):
		return "NULL::" + planned.Type.SQL() // the log has yet to add it
	}
	// The row is an argument so that DuckDB does not fold the error into a constant.
	return "CAST(error(left(" + duck.Literal(r.changedUnder("its column "+planned.Name).Error()) +
		" || coalesce(left(serac_in.c0::VARCHAR, 0), ''), 1000)) AS " + planned.Type.SQL() + ")"
}

func (r *replica) keyAsPlanned() bool {
	return slices.EqualFunc(r.node.Key, r.key, func(planned, own int) bool { return r.plannedColumn(planned) == own })
}

func (r *replica) changedUnder(what string) error {
	return checkpoint.Stopf("a query reads %s, and %s has changed in the database; start the job again, which plans the query anew",
		r.copy.Sink, what)
}

// scanAsNode gives a replica's rows, a part at a time, as its queries know them.
func (j *Job) scanAsNode(ctx context.Context, r *replica, use func(rows string) error) error {
	if r.columns != nil {
		return j.scanCopy(ctx, r, func(rows string) error { return use(r.asNode(rows)) })
	}
	s := r.copy.Sink // a mirrored table that has had no batch in this run
	load := func(ctx context.Context) (iceberg.Reading, error) {
		if err := s.Reload(ctx); err != nil || s.Table == nil {
			return iceberg.Reading{}, err
		}
		return iceberg.Reading{Columns: r.node.Columns, Fields: s.FieldsFor(r.planned)}, nil
	}
	names := make([]string, len(r.node.Columns))
	for i, column := range r.node.Columns {
		names[i] = column.Name
	}
	return j.scan(ctx, s, load, func(rows string) error { return use("FROM (" + rows + ") serac_in(" + duck.Idents(names) + ")") })
}
