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

// writer gathers one query's rows, or one source's history, late or rejected
// rows, in a DuckDB table, until they are written to a sink's data files.
type writer struct {
	id      string // in the checkpoint
	kind    string // history, late or rejected; empty for a query
	pos     syntax.Pos
	columns []duck.Column
	insert  *syntax.Insert // nil when columns go by name
	query   *query
	streams []*stream

	sink     *sink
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
func (j *Job) addWriter(ctx context.Context, s *sink, w *writer, shape string) error {
	j.writers++
	w.sink, w.conn, w.table = s, j.conn, stagingDatabase+".staged_"+strconv.Itoa(j.writers)
	s.writers = append(s.writers, w)
	names := make([]string, len(w.columns))
	for i := range names {
		names[i] = stagedName(i)
	}
	if err := j.conn.Exec(ctx, fmt.Sprintf("CREATE TABLE %s AS SELECT * FROM (%s) AS staged(%s) LIMIT 0", w.table, shape, duck.Idents(names))); err != nil {
		return syntax.Errorf(w.pos, "these columns cannot be stored: %v", err)
	}
	return nil
}

// stage adds a query's rows, each of about width bytes.
func (w *writer) stage(ctx context.Context, sql string, width int64) error {
	return w.stageBy(ctx, w.conn.Change, sql, width)
}

// stageBatch is stage for a query over the current batch, which comes again with the next.
func (w *writer) stageBatch(ctx context.Context, sql string, width int64) error {
	return w.stageBy(ctx, w.conn.Repeat, sql, width)
}

// retain stages a batch, of which some rows count, for a query that only picks columns.
func (w *writer) retain(batch arrow.RecordBatch, rows, width int64) {
	w.retained.add(batch)
	w.rows, w.bytes = w.rows+rows, w.bytes+batch.NumRows()*width
}

func (w *writer) stageBy(ctx context.Context, change func(context.Context, string) (int64, error), sql string, width int64) error {
	rows, err := change(ctx, "INSERT INTO "+w.table+" SELECT * FROM ("+sql+")")
	w.rows, w.bytes = w.rows+rows, w.bytes+rows*max(width, 16*int64(len(w.columns)))
	return err
}

// flush turns the staged rows into data files. After an error they are still staged.
func (w *writer) flush(ctx context.Context, prefix string) ([]lake.DataFile, error) {
	staged := w.table
	if w.retained.batches != nil {
		source := w.query.streams[0].batch
		source.SetUnordered(w.retained.batches...)
		defer source.Set()
		staged = "(FROM " + w.table + " UNION ALL FROM (" + w.query.text.String() + "))"
	}
	sql, err := w.arrange(staged)
	if err != nil {
		return nil, err
	}
	files, err := tableio.Write(ctx, w.conn, w.sink.table, sql, tableio.WriteOptions{NamePrefix: prefix, Repeatable: true})
	if err != nil {
		return nil, fmt.Errorf("cannot write to %s: %w", w.sink, err)
	}
	w.retained.reset()
	w.rows, w.bytes = 0, 0
	return files, w.conn.Exec(ctx, "CREATE OR REPLACE TABLE "+w.table+" AS FROM "+w.table+" LIMIT 0")
}

// arrange selects staged columns in the order of the sink's present columns.
func (w *writer) arrange(staged string) (string, error) {
	var items []string
	for _, field := range w.sink.table.Schema().Fields() {
		item, err := tableio.DefaultSQL(field)
		for i, column := range w.columns {
			if w.field(i) == lake.FieldID(field) && column.Type.Name != "NULL" {
				item, err = stagedName(i), nil
			}
		}
		if err != nil {
			return "", checkpoint.Stopf("cannot write to %s: %v", w.sink, err)
		}
		items = append(items, item)
	}
	return "SELECT " + strings.Join(items, ", ") + " FROM " + staged, nil
}

func (w *writer) columnKey(i int) string {
	if w.insert != nil && !w.insert.ByName {
		return strconv.Itoa(i)
	}
	return strings.ToLower(w.columns[i].Name)
}

// field is the id of the sink's column that one of the writer's goes to.
func (w *writer) field(i int) int { return w.sink.state.Fields[w.id][w.columnKey(i)] }

// match finds, for each of the writer's columns, its index in a schema, or -1.
// stored is the field ids that an earlier match found.
func (w *writer) match(schema *arrow.Schema, stored map[string]int) ([]int, error) {
	fields, places := schema.Fields(), slices.Repeat([]int{-1}, len(w.columns))
	if w.insert != nil && (stored == nil || !w.insert.ByName && len(stored) != len(w.columns)) {
		order, err := session.InsertOrder(w.insert, w.columns, schema)
		for place, i := range order {
			if i >= 0 {
				places[i] = place
			}
		}
		return places, err
	}
	for i := range w.columns {
		if id, ok := stored[w.columnKey(i)]; ok {
			places[i] = lake.FieldIndex(fields, id)
		}
	}
	for i, column := range w.columns {
		named := slices.IndexFunc(fields, func(f arrow.Field) bool { return strings.EqualFold(f.Name, column.Name) })
		if places[i] < 0 && !slices.Contains(places, named) {
			places[i] = named
		}
		if places[i] < 0 {
			continue
		}
		if _, err := tableio.ConformValue(stagedName(i), column.Type, fields[places[i]]); err != nil {
			return nil, syntax.Errorf(w.pos, "%s exists, and cannot take these rows: %v", w.sink, err)
		}
	}
	return places, nil
}

// fit matches a writer to its sink as it is or will be created. It also returns
// the columns that the sink must gain first.
func (j *Job) fit(w *writer) (places []int, missing []duck.Column, err error) {
	s := w.sink
	if s.table == nil && s.definition == nil {
		return nil, nil, checkpoint.Stopf("%s was dropped; create it again", s)
	}
	if s.table == nil || j.outdated(s) {
		places, err = w.match(s.definition.Schema, nil)
		if i := slices.Index(places, -1); err == nil && i >= 0 {
			err = syntax.Errorf(w.pos, "%s is declared without the column %s", s, w.columns[i].Name)
		}
		return places, nil, err
	}
	var stored map[string]int
	if s.state.UUID == s.table.UUID() {
		stored = s.state.Fields[w.id]
	}
	if places, err = w.match(s.table.Schema(), stored); err != nil {
		return nil, nil, err
	}
	for i, place := range places {
		_, dropped := stored[w.columnKey(i)]
		switch {
		case place >= 0 || dropped:
		case w.insert == nil && (stored != nil || j.created(s.table)):
			missing = append(missing, w.columns[i])
		default:
			return nil, nil, syntax.Errorf(w.pos, "%s exists, and has no column %s; add it with ALTER TABLE … ADD COLUMN, or name another table", s, w.columns[i].Name)
		}
	}
	return places, missing, nil
}

// bind records which of the sink's columns each of the writer's goes to.
func (j *Job) bind(ctx context.Context, w *writer) error {
	s := w.sink
	places, missing, err := j.fit(w)
	if err != nil {
		return err
	}
	if len(missing) > 0 {
		schema, err := tableio.SchemaOf(missing)
		if err != nil {
			return syntax.Errorf(w.pos, "%v", err)
		}
		table, err := s.table.AddColumns(ctx, schema.Fields())
		if err != nil {
			return err
		}
		s.table = table
		return j.bind(ctx, w)
	}
	before, fields := s.state.Fields[w.id], map[string]int{}
	for i, place := range places {
		if fields[w.columnKey(i)] = 0; place >= 0 {
			fields[w.columnKey(i)] = lake.FieldID(s.table.Schema().Field(place))
		} else if before[w.columnKey(i)] != 0 {
			j.opts.Log(fmt.Sprintf("%s no longer has the column for %s, so its values are not stored", s, w.columns[i].Name))
		}
	}
	all := map[string]map[string]int{}
	maps.Copy(all, s.state.Fields)
	all[w.id], s.state.Fields = fields, all
	return nil
}
