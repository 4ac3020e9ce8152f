package job

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/session"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/sink"
	"serac/internal/stream/sink/iceberg"
	"serac/internal/table/lake"
)

// copyingQuery is one whose table can be a source's copy, since it has just the source's rows, or nil. That spares writing them twice.
func (j *Job) copyingQuery(r *replica) *Query {
	if _, named := r.stream.Statement.Option(currentOption); named || j.Session.Bool(session.SinkShared) {
		return nil
	}
	for _, q := range j.followers(r) {
		node := q.Result()
		if !node.OnlyPicks || slices.Contains(node.Origins, -1) || !j.hasTableToItself(q) {
			continue
		}
		columns := node.Carrying(sink.All(len(r.columns)))
		if columns == nil || slices.ContainsFunc(columns, func(column int) bool { return q.Into.Keeps(column) == "" }) {
			continue
		}
		key := q.Into.Sink.KeyColumns()
		inKey := func(column int) bool {
			return slices.ContainsFunc(key, func(name string) bool { return strings.EqualFold(name, q.Into.Keeps(column)) })
		}
		if len(key) == 0 || len(key) == len(r.key) && !slices.ContainsFunc(node.Key, func(column int) bool { return !inKey(column) }) {
			return q
		}
	}
	return nil
}

// hasTableToItself tells a query that alone writes a table, which no other follows.
func (j *Job) hasTableToItself(q *Query) bool {
	return q.Into != nil && len(q.Into.Sink.Writers) == 1 && !j.followed(q.Result())
}

// addCopy finds or adds the copy of a changing source that is no mirror.
func (j *Job) addCopy(ctx context.Context, s *Stream, catalog *lake.Catalog) (err error) {
	r := s.replicas[0]
	r.query = j.copyingQuery(r)
	if r.query != nil {
		r.copy, r.picks = r.query.Into, r.query.Result().Origins
		return nil
	}
	r.picks = sink.All(len(r.columns))
	definition := lake.Definition{Schema: arrow.NewSchema(s.Fields, nil), Key: s.Config.Key}
	r.copy, err = j.addNamed(ctx, s, catalog, currentOption, "current", definition)
	return err
}

// Copy is the writer of the table that has a changing source's rows as they stand, or nil for any other source and for a mirror.
func (s *Stream) Copy() *iceberg.Writer {
	if !s.Traits.Changing || s.Config.Mirror {
		return nil
	}
	return s.replicas[0].copy
}

// place is the column of the copy's writer for one of the replica's.
func (r *replica) place(column int) int { return slices.Index(r.picks, column) }

// reading loads the copy, and asks for the replica's columns.
func (r *replica) reading(ctx context.Context) (iceberg.Reading, error) {
	s, reading := r.copy.Sink, iceberg.Reading{Columns: r.columns}
	if err := s.Ensure(ctx); err != nil {
		return reading, err
	}
	for i, column := range r.columns {
		id := r.copy.Field(r.place(i))
		if _, there := s.Table.Column(id); !there {
			return reading, checkpoint.Broken(s.String(), "has the rows of "+r.stream.Name+", and has lost their column "+column.Name)
		}
		reading.Fields = append(reading.Fields, id)
	}
	return reading, nil
}

// scanCopy gives a replica's rows, a part at a time, as if staged.
func (j *Job) scanCopy(ctx context.Context, r *replica, use func(rows string) error) error {
	return j.scan(ctx, r.copy.Sink, r.reading, use)
}

func (j *Job) scan(
	ctx context.Context, s *iceberg.Sink, load func(context.Context) (iceberg.Reading, error), use func(string) error,
) error {
	retry := func(step func(context.Context) error) error { return j.Retry(ctx, "read "+s.String(), step) }
	var reading iceberg.Reading
	err := retry(func(ctx context.Context) (err error) {
		reading, err = load(ctx)
		return err
	})
	if err != nil || s.Table == nil {
		return err
	}
	return s.Scan(ctx, reading, retry, use)
}

// described is where the job file has the copy.
func (r *replica) described() *checkpoint.Copy {
	c := &checkpoint.Copy{Sink: r.copy.Sink.Key(), Writer: r.copy.ID, Columns: map[string]string{}}
	for i, column := range r.columns {
		c.Columns[strings.ToLower(column.Name)] = r.copy.ColumnKey(r.place(i))
	}
	return c
}

// moved tells a copy that an edit of the job file has put elsewhere than it is.
func (r *replica) moved() bool {
	old := r.stream.State.Changes.Copy
	if r.stream.Config.Mirror || old == nil || !r.stream.HasRows() {
		return false
	}
	now := r.described()
	maps.DeleteFunc(now.Columns, func(name, _ string) bool { return old.Columns[name] == "" })
	return now.Sink != old.Sink || now.Writer != old.Writer || !maps.Equal(now.Columns, old.Columns)
}

// moveCopy fills the copy from the table that was it, as the last epoch left that.
func (j *Job) moveCopy(ctx context.Context, r *replica) error {
	old := r.stream.State.Changes.Copy
	state := *j.State.Sinks[old.Sink]
	from, err := j.StoredTable(&state)
	if err != nil {
		return err
	}
	reading := iceberg.Reading{Columns: r.columns}
	for _, column := range r.columns {
		reading.Fields = append(reading.Fields, state.Fields[old.Writer][old.Columns[strings.ToLower(column.Name)]])
	}
	load := func(ctx context.Context) (iceberg.Reading, error) {
		if err := from.Reload(ctx); err != nil {
			return reading, err
		}
		return reading, from.Check(ctx)
	}
	if err := j.writeCopy(ctx, r, sink.Rows{Clear: true}); err != nil {
		return err
	}
	if from.Key() != r.copy.Sink.Key() && len(from.Writers) == 0 {
		j.Log("the rows of " + r.stream.Name + " move to " + r.copy.Sink.String() + "; " + from.String() + " is no longer kept")
	}
	return j.scan(ctx, from, load, func(rows string) error {
		count, err := j.Conn.Int(context.WithoutCancel(ctx), "SELECT count(*) FROM ("+rows+")")
		if err != nil {
			return err
		}
		return j.writeCopy(ctx, r, sink.Rows{SQL: rows, Count: count, Unique: r.key})
	})
}

// RowKey lists the columns by which a changing source's rows are known, if it has any.
func (s *Stream) RowKey() []int {
	if s.Copy() == nil {
		return nil
	}
	return s.replicas[0].key
}
