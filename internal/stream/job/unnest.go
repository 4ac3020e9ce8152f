package job

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/sql/duck"
	"serac/internal/sql/sqltree"
	"serac/internal/sql/syntax"
	"serac/internal/table/tableio"
)

// A column such as r AS unnest(readings) makes a row of each element of an array, before
// anything is judged. The columns above it are computed for each record, and those below
// for each element. The rows lack the columns that the array is made from, since a copy
// of those for each element would take the square of the record's size.

// ElementColumn numbers the rows of a record from 1.
const ElementColumn = "_element"

var elementField = arrow.Field{Name: ElementColumn, Type: arrow.PrimitiveTypes.Int32, Nullable: true}

// Expansion is how a source makes rows of its records.
type Expansion struct {
	// Name and Pos are those of the column that has the elements.
	Name string
	Pos  syntax.Pos
	// UsedUp are the columns that the array is made from.
	UsedUp []string

	fields  []arrow.Field // of the rows, as tables store them
	columns []duck.Column // the same
	schema  *arrow.Schema // the same, as DuckDB hands them over

	perRecord *computer      // its last column is the array
	records   *duck.Relation // the physical columns, those of perRecord, and serac_take
	taken     *arrow.Schema  // of records
	sql       string         // the rows of those records
	saved     *arrow.Schema  // see SavedSchema
}

// Expansion is nil if each record is one row.
func (s *Stream) Expansion() *Expansion { return s.expansion }

func isUnnest(n sqltree.Node) bool { return strings.EqualFold(n.Text("function_name"), "unnest") }

var unnestCall = regexp.MustCompile(`(?is)^\s*unnest\s*\((.*)\)`)

// unnested is the array of an expression that is one call of unnest.
func unnested(expr sqltree.Node, text syntax.Text) (list syntax.Text, ok bool) {
	at := unnestCall.FindStringSubmatchIndex(text.String())
	if at == nil || !isUnnest(expr) || len(expr.Arguments()) != 1 {
		return list, false
	}
	return text.Slice(at[2], at[3]), true
}

// expandBy ends the columns that are computed for each record, and returns the elements' field.
func (s *Stream) expandBy(ctx context.Context, conn *duck.Conn, declared syntax.Column, list syntax.Text) (arrow.Field, error) {
	if s.expansion != nil {
		return arrow.Field{}, syntax.Errorf(declared.Pos, "a source unnests one array, and %s does already; "+
			"pair arrays with list_zip, join nested ones with flatten, or unnest the second in a query", s.expansion.Name)
	}
	for _, column := range s.Statement.Columns {
		if strings.EqualFold(column.Name, ElementColumn) {
			return arrow.Field{}, syntax.Errorf(column.Pos, "Serac numbers a record's elements in %s; choose another name", ElementColumn)
		}
	}
	whole, err := s.computed.add(ctx, conn, declared, list)
	if err != nil {
		return arrow.Field{}, err
	}
	elements, ok := whole.Type.(*arrow.ListType)
	if !ok {
		return arrow.Field{}, syntax.Errorf(declared.Pos, "unnest takes an ARRAY here, and this is a %s; for a MAP, unnest its map_entries",
			tableio.TypeName(whole))
	}
	element := arrow.Field{Name: declared.Name, Type: elements.Elem(), Nullable: true}
	e := &Expansion{Name: declared.Name, Pos: declared.Pos, UsedUp: s.computed.behindLast(), perRecord: s.computed}
	s.expansion, s.computed = e, nil
	computed := slices.DeleteFunc(slices.Clone(s.Fields), func(f arrow.Field) bool { return s.Config.Columns.HasField(f.Name) })
	if err := e.plan(ctx, conn, s.Config.Columns.Fields(), append(computed, element, elementField)); err != nil {
		return arrow.Field{}, err
	}
	s.input = e.schema
	return element, nil
}

// behindLast names the columns that the last is computed from, at any remove.
func (c *computer) behindLast() []string {
	names := slices.Clone(c.columns[len(c.columns)-1].reads)
	for _, column := range slices.Backward(c.columns) {
		if containsName(names, column.name) {
			names = append(names, column.reads...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func containsName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

// plan takes the computed columns so far, of which the last two are the element and its number.
func (e *Expansion) plan(ctx context.Context, conn *duck.Conn, physical, computed []arrow.Field) (err error) {
	if err := e.perRecord.finish(ctx, conn); err != nil {
		return err
	}
	e.taken = arrow.NewSchema(slices.Concat(physical, e.perRecord.fields, []arrow.Field{
		{Name: "serac_take", Type: arrow.PrimitiveTypes.Int8},
	}), nil)
	e.records = conn.DB().Register(e.taken)
	var saved []arrow.Field
	for i, field := range slices.Concat(physical, computed) {
		if !e.usesUp(field.Name) {
			e.fields = append(e.fields, field)
		}
		if i < len(physical) || !e.usesUp(field.Name) {
			field.Nullable = field.Nullable || e.usesUp(field.Name) || i >= len(physical)
			saved = append(saved, field)
		}
	}
	e.saved = arrow.NewSchema(saved, nil)
	if e.columns, err = duck.ColumnsOf(e.fields); err != nil {
		return syntax.Errorf(e.Pos, "%v", err)
	}
	e.sql = fmt.Sprintf("SELECT %s FROM (SELECT * REPLACE (unnest(%s) AS %[2]s), generate_subscripts(%[2]s, "+
		"1) AS %s FROM %s WHERE serac_take = 1)",
		casts(e.columns), duck.Ident(e.Name), ElementColumn, e.records.SQL())
	e.schema, err = exported(ctx, conn, e.sql)
	return err
}

func (e *Expansion) usesUp(column string) bool { return containsName(e.UsedUp, column) }

func (e *Expansion) gone(at syntax.Pos, column string) error {
	return syntax.Errorf(at, "the elements of %s are made from %s, so their rows do not have it; "+
		"compute what you need of it in a column above %[1]s", e.Name, column)
}

func (e *Expansion) close() {
	e.perRecord.input.Close()
	if e.records != nil {
		e.records.Close()
	}
}
