package job

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/session"
	"serac/internal/sql/duck"
	"serac/internal/sql/syntax"
	"serac/internal/stream/checkpoint"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

// Writer gathers one query's rows, or one source's history, late or rejected
// rows, in a DuckDB table, until they are written to a sink's data files.
type Writer struct {
	ID      string // in the checkpoint
	Kind    string // history, late or rejected; empty for a query
	Pos     syntax.Pos
	Columns []duck.Column
	insert  *syntax.Insert // nil when columns go by name
	Query   *Query
	Streams []*Stream

	Sink     *Sink
	conn     *duck.Conn
	table    string // its columns are c0, c1, …
	retained retained
	rows     int64
	bytes    int64 // an estimate
}

// stagingDatabase has small row groups, since DuckDB copies an insert twice unless it fills one.
const (
	stagingDatabase = "serac_staging"
	attachStaging   = "ATTACH ':memory:' AS " + stagingDatabase + " (ROW_GROUP_SIZE 32768)"
)

func stagedName(i int) string { return "c" + strconv.Itoa(i) }

// addWriter attaches a writer to a sink. shape is a query with the writer's columns.
func (j *Job) addWriter(ctx context.Context, s *Sink, w *Writer, shape string) error {
	j.writers++
	w.Sink, w.conn, w.table = s, j.Conn, stagingDatabase+".staged_"+strconv.Itoa(j.writers)
	s.Writers = append(s.Writers, w)
	names := make([]string, len(w.Columns))
	for i := range names {
		names[i] = stagedName(i)
	}
	if err := j.Conn.Exec(ctx, fmt.Sprintf("CREATE TABLE %s AS SELECT * FROM (%s) AS staged(%s) LIMIT 0", w.table, shape, duck.Idents(names))); err != nil {
		return syntax.Errorf(w.Pos, "these columns cannot be stored: %v", err)
	}
	return nil
}

// stage adds a query's rows, each of about width bytes.
func (w *Writer) stage(ctx context.Context, sql string, width int64) error {
	return w.stageBy(ctx, w.conn.Change, sql, width)
}

// stageBatch is stage for a query over the current batch, which comes again with the next.
func (w *Writer) stageBatch(ctx context.Context, sql string, width int64) error {
	return w.stageBy(ctx, w.conn.Repeat, sql, width)
}

// retain stages a batch, of which some rows count, for a query that only picks columns.
func (w *Writer) retain(batch arrow.RecordBatch, rows, width int64) {
	w.retained.add(batch)
	w.rows, w.bytes = w.rows+rows, w.bytes+batch.NumRows()*width
}

func (w *Writer) stageBy(ctx context.Context, change func(context.Context, string) (int64, error), sql string, width int64) error {
	rows, err := change(ctx, "INSERT INTO "+w.table+" SELECT * FROM ("+sql+")")
	w.rows, w.bytes = w.rows+rows, w.bytes+rows*max(width, 16*int64(len(w.Columns)))
	return err
}

// flush turns the staged rows into data files. After an error they are still staged.
func (w *Writer) flush(ctx context.Context, prefix string) ([]lake.DataFile, error) {
	staged := w.table
	if w.retained.batches != nil {
		source := w.Query.Sources[0].batch
		source.SetUnordered(w.retained.batches...)
		defer source.Set()
		staged = "(FROM " + w.table + " UNION ALL FROM (" + w.Query.text.String() + "))"
	}
	sql, err := w.arrange(staged)
	if err != nil {
		return nil, err
	}
	files, err := tableio.Write(ctx, w.conn, w.Sink.Table, sql, tableio.WriteOptions{NamePrefix: prefix, Repeatable: true})
	if err != nil {
		return nil, fmt.Errorf("cannot write to %s: %w", w.Sink, err)
	}
	w.retained.reset()
	w.rows, w.bytes = 0, 0
	return files, w.conn.Exec(ctx, "CREATE OR REPLACE TABLE "+w.table+" AS FROM "+w.table+" LIMIT 0")
}

// arrange selects staged columns in the order of the sink's present columns.
func (w *Writer) arrange(staged string) (string, error) {
	var items []string
	for _, field := range w.Sink.Table.Schema().Fields() {
		item, err := tableio.DefaultSQL(field)
		for i, column := range w.Columns {
			if w.Field(i) == lake.FieldID(field) && column.Type.Name != "NULL" {
				item, err = stagedName(i), nil
			}
		}
		if err != nil {
			return "", checkpoint.Stopf("cannot write to %s: %v", w.Sink, err)
		}
		items = append(items, item)
	}
	return "SELECT " + strings.Join(items, ", ") + " FROM " + staged, nil
}

func (w *Writer) ColumnKey(i int) string {
	if w.insert != nil && !w.insert.ByName {
		return strconv.Itoa(i)
	}
	return strings.ToLower(w.Columns[i].Name)
}

// Field is the id of the sink's column that one of the writer's goes to.
func (w *Writer) Field(i int) int { return w.Sink.State.Fields[w.ID][w.ColumnKey(i)] }

// match finds, for each of the writer's columns, its index in a schema, or -1.
// stored is the field ids that an earlier match found.
func (w *Writer) match(schema *arrow.Schema, stored map[string]int) ([]int, error) {
	fields, places := schema.Fields(), slices.Repeat([]int{-1}, len(w.Columns))
	if w.insert != nil && (stored == nil || !w.insert.ByName && len(stored) != len(w.Columns)) {
		order, err := session.InsertOrder(w.insert, w.Columns, schema)
		for place, i := range order {
			if i >= 0 {
				places[i] = place
			}
		}
		return places, err
	}
	for i := range w.Columns {
		if id, ok := stored[w.ColumnKey(i)]; ok {
			places[i] = lake.FieldIndex(fields, id)
		}
	}
	for i, column := range w.Columns {
		named := slices.IndexFunc(fields, func(f arrow.Field) bool { return strings.EqualFold(f.Name, column.Name) })
		if places[i] < 0 && !slices.Contains(places, named) {
			places[i] = named
		}
		if places[i] < 0 {
			continue
		}
		if _, err := tableio.ConformValue(stagedName(i), column.Type, fields[places[i]]); err != nil {
			return nil, syntax.Errorf(w.Pos, "%s exists, and cannot take these rows: %v", w.Sink, err)
		}
	}
	return places, nil
}

// Fit matches a writer to its sink as it is or will be created. It also returns
// the columns that the sink must gain first.
func (j *Job) Fit(w *Writer) (places []int, missing []duck.Column, err error) {
	s := w.Sink
	if s.Table == nil && s.Definition == nil {
		return nil, nil, checkpoint.Stopf("%s was dropped; create it again", s)
	}
	if s.Table == nil || j.outdated(s) {
		places, err = w.match(s.Definition.Schema, nil)
		if i := slices.Index(places, -1); err == nil && i >= 0 {
			err = syntax.Errorf(w.Pos, "%s is declared without the column %s", s, w.Columns[i].Name)
		}
		return places, nil, err
	}
	var stored map[string]int
	if s.State.UUID == s.Table.UUID() {
		stored = s.State.Fields[w.ID]
	}
	if places, err = w.match(s.Table.Schema(), stored); err != nil {
		return nil, nil, err
	}
	for i, place := range places {
		_, dropped := stored[w.ColumnKey(i)]
		switch {
		case place >= 0 || dropped:
		case w.insert == nil && (stored != nil || j.created(s.Table)):
			missing = append(missing, w.Columns[i])
		default:
			return nil, nil, syntax.Errorf(w.Pos, "%s exists, and has no column %s; add it with ALTER TABLE … ADD COLUMN, or name another table", s, w.Columns[i].Name)
		}
	}
	return places, missing, nil
}

// bind records which of the sink's columns each of the writer's goes to.
func (j *Job) bind(ctx context.Context, w *Writer) error {
	s := w.Sink
	places, missing, err := j.Fit(w)
	if err != nil {
		return err
	}
	if len(missing) > 0 {
		schema, err := tableio.SchemaOf(missing)
		if err != nil {
			return syntax.Errorf(w.Pos, "%v", err)
		}
		table, err := s.Table.AddColumns(ctx, schema.Fields())
		if err != nil {
			return err
		}
		s.Table = table
		return j.bind(ctx, w)
	}
	before, fields := s.State.Fields[w.ID], map[string]int{}
	for i, place := range places {
		if fields[w.ColumnKey(i)] = 0; place >= 0 {
			fields[w.ColumnKey(i)] = lake.FieldID(s.Table.Schema().Field(place))
		} else if before[w.ColumnKey(i)] != 0 {
			j.Log(fmt.Sprintf("%s no longer has the column for %s, so its values are not stored", s, w.Columns[i].Name))
		}
	}
	all := map[string]map[string]int{}
	maps.Copy(all, s.State.Fields)
	all[w.ID], s.State.Fields = fields, all
	return nil
}
