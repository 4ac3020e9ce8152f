package iceberg

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/input/source"
	"serac/internal/sql/duck"
	"serac/internal/stream/checkpoint"
	"serac/internal/table/lake"
)

// Mirror is the Kind of the writer of a mirrored table. The table takes its columns, in the commit that has the first rows with them.
const Mirror = "mirror"

// Mirrored tells a table of a mirror.
func (s *Sink) Mirrored() bool { return len(s.Writers) > 0 && s.Writers[0].Kind == Mirror }

func mirrorWriter(shape *source.Shape) string { return Mirror + " " + shape.ID }

// FieldsFor finds the ids of the table's columns for a shape's: by number if it has been written from that table, or else by name.
// One that it lacks is 0.
func (s *Sink) FieldsFor(shape *source.Shape) []int {
	bound, ids := s.State.Fields[mirrorWriter(shape)], make([]int, len(shape.Numbers))
	for i, field := range shape.Columns.Fields() {
		if bound != nil {
			ids[i] = bound[strconv.Itoa(shape.Numbers[i])]
		} else {
			ids[i] = s.fieldNamed(field.Name)
		}
	}
	return ids
}

func (s *Sink) fieldNamed(name string) int {
	fields := s.Table.Schema().Fields()
	if at := slices.IndexFunc(fields, func(f arrow.Field) bool { return strings.EqualFold(f.Name, name) }); at >= 0 {
		return lake.FieldID(fields[at])
	}
	return 0
}

// Reshape makes a mirrored table exist, and gives it and its writer a shape's columns. anew says that all of its rows are about to go.
func (w *Writer) Reshape(ctx context.Context, shape *source.Shape, anew bool) error {
	s, fields := w.Sink, shape.Columns.Fields()
	stop := func(err error) error {
		return checkpoint.Stopf("%s cannot take the columns that its table has in the database: %v. Alter it, or the database's table; "+
			"or leave that out with 'table-name'", s, err)
	}
	s.Definition = &lake.Definition{Schema: shape.Columns}
	defer func() { s.Definition = nil }()
	if err := s.Definition.Validate(); err != nil {
		return stop(err)
	}
	if lake.Identifies(fields, shape.Key) {
		s.Definition.Key = shape.Key
	}
	if err := s.Reload(ctx); err != nil {
		return err
	}
	if s.Table != nil {
		s.Definition = nil
	}
	if err := s.Ensure(ctx); err != nil {
		return err
	}
	ids := s.FieldsFor(shape)
	for i, id := range ids {
		_, there := s.Table.Column(id)
		if named := s.fieldNamed(fields[i].Name); anew && !there && !slices.Contains(ids, named) {
			ids[i] = named
		} else if !anew && !there && id != 0 {
			return checkpoint.Stopf("%s has lost the column %s, which the database's table has; "+
				"run the job once with --copy-again to bring it back", s, fields[i].Name)
		}
	}
	columns, given, err := s.Table.Reshape(ctx, fields, ids, shape.Key)
	if err != nil {
		return stop(err)
	}
	for i, id := range ids {
		if !anew && id != 0 && given[i] != id {
			return checkpoint.Stopf("the column %s of %s has another type than in the database; run the job once with --copy-again",
				fields[i].Name, s)
		}
	}
	if w.Columns, err = duck.ColumnsOf(fields); err != nil {
		return stop(err)
	}
	if columns != nil {
		table, err := s.Table.With(*columns)
		if err != nil {
			return stop(err)
		}
		s.Table, s.columns, s.revision = table, append(s.columns, *columns), nil
	}
	w.ID, w.numbers = mirrorWriter(shape), shape.Numbers
	bound := map[string]int{}
	for i, id := range given {
		bound[strconv.Itoa(shape.Numbers[i])] = id
	}
	s.State.Fields = map[string]map[string]int{w.ID: bound}
	return nil
}
