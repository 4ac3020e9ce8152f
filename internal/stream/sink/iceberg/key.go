package iceberg

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/sql/duck"
	"serac/internal/sql/syntax"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/sink"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

// A table with a key has one row for each. A write keeps the last of its rows for a key, and the
// epoch's files replace older rows when they are published, against the table as it is then. So it
// does not matter who has rewritten those since the checkpoint.

// KeyColumns names the columns of the table's key as it is, or will be created.
func (s *Sink) KeyColumns() (names []string) {
	if s.Definition != nil && (s.Table == nil || s.Outdated()) {
		return s.Definition.Key
	}
	if s.Table == nil {
		return nil
	}
	for _, field := range s.Table.Key() {
		names = append(names, field.Name)
	}
	return names
}

// Derive gives a table that is defined by a query the key that the query has, unless it has its own or exists without one.
func (s *Sink) Derive(columns []int) {
	d := s.Definition
	if len(d.Key) > 0 || s.Table != nil && s.Table.Head() != nil && len(s.Table.Key()) == 0 {
		return
	}
	for _, column := range columns {
		if column < d.Schema.NumFields() {
			d.Key = append(d.Key, d.Schema.Field(column).Name)
		}
	}
	if len(d.Key) < len(columns) || !lake.Identifies(d.Schema.Fields(), d.Key) {
		d.Key = nil
	}
}

// MayHaveKey tells, before the job's state is read, whether the order of the rows that are written can matter.
func (s *Sink) MayHaveKey() bool {
	return s.Definition != nil && len(s.Definition.Key) > 0 || s.Table != nil && len(s.Table.Key()) > 0
}

// checkKey makes sure that the table has the key that the job was planned for.
func (s *Sink) checkKey() error {
	if s.Table == nil || s.Outdated() || !s.TakesResults() {
		return nil
	}
	key := s.KeyColumns()
	switch {
	case s.Definition != nil && len(s.Definition.Key) > 0 && !s.hasKey(s.Definition.Key):
		return syntax.Errorf(s.Pos, "%s exists, and does not have this PRIMARY KEY; run ALTER TABLE %[1]s SET IDENTIFIER FIELDS %s",
			s, strings.Join(s.Definition.Key, ", "))
	case s.Writers[0].Updates:
	case len(key) > 0 && !s.Writers[0].InOrder, len(s.layers) > 0 && len(key) > 0 != s.layers[0].Replaces:
		return checkpoint.Stopf("%s has gained or lost a key since the job started; start the job again", s)
	}
	return nil
}

// hasKey tells whether the table's key is some columns. One that the table lacks has been renamed.
func (s *Sink) hasKey(names []string) bool {
	key := s.Table.Key()
	return len(key) == len(names) && !slices.ContainsFunc(names, func(name string) bool {
		named := func(f arrow.Field) bool { return strings.EqualFold(f.Name, name) }
		return !slices.ContainsFunc(key, named) && slices.ContainsFunc(s.Table.Schema().Fields(), named)
	})
}

// nullKeyMend says how to go on, if a write has failed on a NULL in the key.
func (s *Sink) nullKeyMend(err error) string {
	key := s.KeyColumns()
	for _, name := range key {
		if strings.Contains(err.Error(), "column "+name+" is NOT NULL") {
			return fmt.Sprintf("\nA key has no NULL. In a query with no window, leave such rows out or use coalesce(). Otherwise remove the "+
				"PRIMARY KEY from the job, and run: ALTER TABLE %s DROP IDENTIFIER FIELDS %s; ALTER TABLE %[1]s ALTER COLUMN %[3]s DROP NOT NULL",
				s, strings.Join(key, ", "), name)
		}
	}
	return ""
}

// lastOfEachKey selects those of a writer's staged rows that no later one replaces.
func (w *Writer) lastOfEachKey(staged string) (string, error) {
	key := []string{"0"}
	for _, field := range w.Sink.Table.Key() {
		for i, column := range w.Columns {
			if w.Field(i) != lake.FieldID(field) {
				continue
			}
			value, err := tableio.ConformValue(sink.Column(i), column.Type, field)
			if err != nil {
				return "", err
			}
			if field.Type.ID() == arrow.STRING { // a collation would make two keys one
				value = "encode(" + value + ")"
			}
			key = append(key, value)
		}
	}
	order := "serac_n DESC"
	if w.Bound >= 0 { // the rows of one window have no order of their own
		columns := []string{sink.Column(w.Bound)}
		for i := range w.Columns {
			columns = append(columns, sink.Column(i))
		}
		order = strings.Join(columns, " DESC, ") + " DESC"
	}
	numbered := fmt.Sprintf("SELECT *, row_number() OVER () AS serac_n, row(%s) AS serac_key FROM (%s)", strings.Join(key, ", "), staged)
	return "SELECT * FROM (" + numbered + ") QUALIFY row_number() OVER (PARTITION BY serac_key ORDER BY " + order + ") = 1", nil
}

// ReplacesOtherWindows tells whether a row of the writer's can take the place of one from another window.
// Then no row can be taken back, since the one before it is gone.
func (w *Writer) ReplacesOtherWindows(bounds []int) bool {
	key := w.Sink.KeyColumns()
	places, _, err := w.Fit()
	return len(key) > 0 && (err != nil || !slices.ContainsFunc(bounds, func(column int) bool {
		inKey := func(name string) bool { return strings.EqualFold(name, w.Sink.Schema().Field(places[column]).Name) }
		return places[column] >= 0 && slices.ContainsFunc(key, inKey) && w.StoresUnchanged(column)
	}))
}

// keyIsAmong tells whether rows that differ in some of the writer's columns differ in the table's key, if it has one.
func (w *Writer) keyIsAmong(unique []int) bool {
	key := w.Sink.Table.Key()
	outside := func(column int) bool { return lake.FieldIndex(key, w.Field(column)) < 0 }
	return len(key) == 0 || len(unique) > 0 && len(w.Sink.Writers) == 1 && !slices.ContainsFunc(unique, outside)
}

// proveKey makes sure that updating queries leave one row for each key. To keep just one of two would lose it when the other went.
func (s *Sink) proveKey(ctx context.Context) error {
	key := s.Table.Key()
	if !s.unproven || len(key) == 0 {
		return nil
	}
	revision, err := s.revised(ctx)
	if err != nil {
		return err
	}
	tasks, names := make([]lake.Task, len(s.files)), duck.Idents(s.KeyColumns())
	for i, file := range s.files {
		tasks[i].File = file
	}
	added, err := revision.Read(ctx, s.host.Conn, tasks, key)
	if err != nil {
		return err
	}
	defer added.Close()
	rows, err := revision.Find(ctx, s.host.Conn, tableio.Match{Columns: key, SQL: "SELECT " + names + " FROM (" + added.SQL + ")"}, key)
	if err != nil {
		return err
	}
	defer rows.Close()
	twice, err := s.host.Conn.Strings(ctx,
		fmt.Sprintf("SELECT concat_ws(', ', %s) FROM (%s) GROUP BY %[1]s HAVING count(*) > 1 LIMIT 1", names, rows.SQL))
	if err != nil || len(twice) == 0 {
		return err
	}
	return checkpoint.Stopf("%s would have two rows with the key (%s) = (%s). Change the query so that it gives one; "+
		"or remove the PRIMARY KEY from the job, and run ALTER TABLE %[1]s DROP IDENTIFIER FIELDS %[2]s",
		s, strings.Join(s.KeyColumns(), ", "), twice[0][0])
}

// KeyAmong gives, while the job is planned, those of a query's columns that go to the table's key. It is nil if that has another, or none.
func (s *Sink) KeyAmong(columns []duck.Column, insert *syntax.Insert) (key []int) {
	w, schema := &Writer{Writer: &sink.Writer{Columns: columns, Insert: insert}, Sink: s}, s.planned()
	places, err := w.match(schema, nil)
	names := s.KeyColumns()
	if s.Definition != nil && len(s.Definition.Key) > 0 {
		names = s.Definition.Key
	}
	for _, name := range names {
		at := slices.IndexFunc(places, func(place int) bool { return place >= 0 && strings.EqualFold(schema.Field(place).Name, name) })
		if at < 0 || err != nil {
			return nil
		}
		key = append(key, at)
	}
	return key
}
