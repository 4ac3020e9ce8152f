package iceberg

import (
	"context"
	"crypto/rand"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/sql/duck"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/sink"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

// draft is what the epoch in hand has written to a table.
type draft struct {
	files   []lake.DataFile
	layers  []checkpoint.Layer
	columns []lake.Columns
	// unproven says that two rows may have one key.
	unproven bool
	// revision is the table with the first so many layers and files. It is made only if the rows are read.
	revision              *tableio.Revision
	applied, appliedFiles int
}

// layerOf describes what some rows replace, and stores their Gone.
func (w *Writer) layerOf(ctx context.Context, rows sink.Rows) (layer checkpoint.Layer, err error) {
	s := w.Sink
	switch {
	case rows.Clear:
		return checkpoint.Layer{Clear: true}, s.mayClear(ctx)
	case !w.Updates && s.TakesResults(): // the rows of a source's own tables replace none
		for _, field := range s.Table.Key() {
			layer.By, layer.Replaces = append(layer.By, lake.FieldID(field)), true
		}
		return layer, nil
	case rows.By == nil || rows.Counted && rows.Gone == "":
		return layer, nil
	}
	return w.goneLayer(ctx, rows)
}

// goneLayer describes the rows that go by some columns.
func (w *Writer) goneLayer(ctx context.Context, rows sink.Rows) (layer checkpoint.Layer, err error) {
	s := w.Sink
	layer.Replaces = !rows.Counted
	var items []string
	for _, field := range s.Table.Schema().Fields() {
		column := slices.IndexFunc(rows.By, func(column int) bool { return w.Field(column) == lake.FieldID(field) })
		var item string
		switch {
		case column >= 0:
			item, err = w.storedValue(rows.By[column], field)
		case rows.Counted && len(s.Writers) > 1: // another's row may differ only here
			item, err = w.storedValue(-1, field)
		default:
			continue
		}
		if err != nil {
			return layer, checkpoint.Stopf("cannot write to %s: %v", s, err)
		}
		layer.By, items = append(layer.By, lake.FieldID(field)), append(items, fmt.Sprintf("%s AS v%d", item, len(items)))
	}
	if len(items) == 0 || layer.Replaces && len(items) < len(rows.By) {
		return layer, checkpoint.Broken(s.String(), "has lost a column by which the job finds its rows")
	}
	if rows.Gone == "" {
		return layer, nil
	}
	if rows.Counted {
		items = append(items, sink.Copies)
	}
	layer.Gone = "gone-" + rand.Text()
	_, err = s.host.Conn.Change(ctx, fmt.Sprintf("COPY (SELECT %s FROM (%s)) TO %s (FORMAT parquet)",
		strings.Join(items, ", "), rows.Gone, duck.Literal(filepath.Join(s.host.Store.Dir(), layer.Gone))))
	return layer, err
}

// mayClear keeps the job from emptying a table of rows that are not its own.
func (s *Sink) mayClear(ctx context.Context) error {
	if others := checkpoint.OtherJobs(s.Table, s.host.Name); len(others) > 0 {
		return checkpoint.Stopf("%s is to be filled anew, and the job %s writes it too; give this job a table of its own", s, others[0])
	}
	if s.State.Previous != nil {
		return nil
	}
	files, err := s.Table.Files(ctx)
	if len(files) > 0 {
		return checkpoint.Stopf("%s has rows that the job did not write, and filling it would replace them; "+
			"run TRUNCATE TABLE %[1]s or DROP TABLE %[1]s, or name another table", s)
	}
	return err
}

func (s *Sink) addLayer(ctx context.Context, layer checkpoint.Layer, files []lake.DataFile) {
	if layer.Clear {
		var paths []lake.StoredFile
		for _, file := range s.files {
			paths = append(paths, lake.StoredFile{Path: file.Path()})
		}
		_ = s.Table.DeleteFiles(ctx, paths) // no checkpoint names them, so they are orphans at worst
		s.draft, s.Remove, s.State.Provisional = draft{columns: s.columns}, nil, nil
		s.Replace()
	}
	layer.Files = len(files)
	s.files, s.layers = append(s.files, files...), append(s.layers, layer)
}

// revised is the table as the epoch in hand would leave it.
func (s *Sink) revised(ctx context.Context) (*tableio.Revision, error) {
	revision := s.revision
	if revision == nil {
		revision, s.applied, s.appliedFiles = tableio.Revise(s.Table, lake.Change{}), 0, 0
	}
	s.revision = nil // one that fails half-way is of no use
	layers, _, err := s.host.Store.Layers(s.Table, s.layers[s.applied:], s.files[s.appliedFiles:])
	if err == nil {
		err = revision.Apply(ctx, s.host.Conn, layers...)
	}
	if err == nil {
		s.revision, s.applied, s.appliedFiles = revision, len(s.layers), len(s.files)
	}
	return revision, err
}

// Reading asks for some of a table's columns by field id, as columns of other types. They are called as if they were staged.
// A field that the table does not have is NULL.
type Reading struct {
	Fields  []int
	Columns []duck.Column
}

func (s *Sink) resolve(r Reading) (fields []arrow.Field, items string) {
	for i, column := range r.Columns {
		value := "NULL"
		if field, ok := s.Table.Column(r.Fields[i]); ok {
			value = duck.Ident(field.Name)
			if lake.FieldIndex(fields, r.Fields[i]) < 0 {
				fields = append(fields, field)
			}
		}
		// A mirror's column may have another type until it is copied again.
		items += fmt.Sprintf(", TRY_CAST(%s AS %s) AS %s", value, column.Type.SQL(), sink.Column(i))
	}
	return fields, items[2:]
}

// partRows is about how many rows Scan gives at once.
const partRows = 1 << 20

// Scan gives the rows that the epoch in hand leaves, some files at a time. The table has been loaded.
func (s *Sink) Scan(ctx context.Context, r Reading, retry func(func(context.Context) error) error, use func(sql string) error) error {
	var revision *tableio.Revision
	var tasks []lake.Task
	err := retry(func(ctx context.Context) (err error) {
		if revision, err = s.revised(ctx); err == nil {
			tasks, err = revision.Files(ctx)
		}
		return err
	})
	fields, items := s.resolve(r)
	for err == nil && len(tasks) > 0 {
		n := 1
		for n < len(tasks) && tableio.RowsIn(lake.FilesOf(tasks[:n])) < partRows {
			n++
		}
		var rows *tableio.Relation
		err = retry(func(ctx context.Context) (err error) {
			rows, err = revision.Read(ctx, s.host.Conn, tasks[:n], fields)
			return err
		})
		if err == nil {
			err = use("SELECT " + items + " FROM (" + rows.SQL + ")")
			rows.Close()
		}
		tasks = tasks[n:]
	}
	return err
}

// Find makes a table of the rows that the epoch in hand leaves, and whose values in some of the reading's columns a query
// selects. If counted, that has a last column, which says how many are wanted.
func (s *Sink) Find(ctx context.Context, r Reading, by []int, values string, counted bool) (table string, drop func(), err error) {
	revision, err := s.revised(ctx)
	if err != nil {
		return "", nil, err
	}
	match := tableio.Match{SQL: values, Counted: counted}
	for _, column := range by {
		field, _ := s.Table.Column(r.Fields[column])
		match.Columns = append(match.Columns, field)
	}
	fields, items := s.resolve(r)
	rows, err := revision.Find(ctx, s.host.Conn, match, fields)
	if err != nil {
		return "", nil, err
	}
	defer rows.Close()
	return tableio.Materialize(ctx, s.host.Conn, "SELECT "+items+" FROM ("+rows.SQL+")")
}
