package hive

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/input/sniff"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

func indexOf(fields []arrow.Field, name string) int {
	return slices.IndexFunc(fields, func(f arrow.Field) bool { return strings.EqualFold(f.Name, name) })
}

// merge adds one file's columns to those of the files before it.
func (c *Content) merge(known, fields []arrow.Field, prefix, file string) ([]arrow.Field, error) {
	known = slices.Clone(known)
	for n, f := range fields {
		name := prefix + f.Name
		if indexOf(fields, f.Name) != n {
			return nil, fmt.Errorf("%s has two columns named %s, without regard to case; rewrite it with one renamed", file, name)
		}
		i := indexOf(known, f.Name)
		if i < 0 {
			i, known = len(known), append(known, arrow.Field{Name: f.Name, Type: arrow.Null, Nullable: true})
		}
		before := known[i].Type
		if children := lake.Children(f.Type); children != nil && (before.ID() == f.Type.ID() || before.ID() == arrow.NULL) {
			merged, err := c.merge(lake.Children(before), children, name+".", file)
			if err != nil {
				return nil, err
			}
			known[i].Type = lake.WithChildren(f.Type, merged)
		} else {
			known[i].Type = Wider(before, f.Type, !c.opts.InPlace)
			if known[i].Type == nil {
				return nil, fmt.Errorf("column %s is %s in %s, but %s in %s; rewrite one of the two files with the other's type",
					name, tableio.TypeName(f), file, tableio.TypeName(arrow.Field{Type: before}), c.origins[strings.ToLower(name)])
			}
		}
		if before.ID() != known[i].Type.ID() || lake.Children(before) == nil && !arrow.TypeEqual(before, known[i].Type) {
			c.origins[strings.ToLower(name)] = file
		}
	}
	return known, nil
}

// Wider returns the type that holds the values of two, or nil. Without rewrite, it is
// one that Iceberg's readers can read both as.
func Wider(a, b arrow.DataType, rewrite bool) arrow.DataType {
	if arrow.TypeEqual(a, b) {
		return a
	}
	for range 2 {
		x, isDecimal := a.(*arrow.Decimal128Type)
		y, bothDecimal := b.(*arrow.Decimal128Type)
		switch pair := [2]arrow.Type{a.ID(), b.ID()}; {
		case a.ID() == arrow.NULL, pair == [2]arrow.Type{arrow.INT32, arrow.INT64}, pair == [2]arrow.Type{arrow.FLOAT32, arrow.FLOAT64},
			pair == [2]arrow.Type{arrow.BINARY, arrow.STRING}: // old writers store text as plain bytes
			return b
		case rewrite && arrow.IsInteger(a.ID()) && arrow.IsFloating(b.ID()): // as pandas stores integers among NULLs
			return arrow.PrimitiveTypes.Float64
		case isDecimal && bothDecimal && (rewrite || x.Scale == y.Scale):
			scale := max(x.Scale, y.Scale)
			return &arrow.Decimal128Type{Precision: min(38, scale+max(x.Precision-x.Scale, y.Precision-y.Scale)), Scale: scale}
		}
		a, b = b, a
	}
	return nil
}

// Storable gives the parts of a column that Serac cannot write a type that it can.
func Storable(f arrow.Field, rewrite bool) arrow.Field {
	children := slices.Clone(lake.Children(f.Type))
	for i := range children {
		children[i] = Storable(children[i], rewrite)
	}
	switch {
	case len(children) > 0:
		f.Type = lake.WithChildren(f.Type, children)
	case f.Type.ID() == arrow.NULL:
		f.Type = arrow.BinaryTypes.String
	case f.Type.ID() == arrow.FIXED_SIZE_BINARY && rewrite:
		f.Type = arrow.BinaryTypes.Binary
	}
	return f
}

// Gap is a way in which a table's columns fall short of the files'.
type Gap struct {
	Path []string // the table's names, and then for a new column the files'
	// Field is the column to add, or has the type to widen to.
	Field   arrow.Field
	New     bool
	Dropped bool // the table had the column once
}

// Name is the dotted Path.
func (g Gap) Name() string { return strings.Join(g.Path, ".") }

// Gaps compares the files' columns with a table's. A conflict of types is an error.
// From then on, text is read as the table's columns need it.
func (c *Content) Gaps(names *lake.Names) ([]Gap, error) {
	var columns []*sniff.Column
	if c.survey != nil {
		columns = c.survey.Columns
	}
	gaps, err := c.gaps(names.Match(c.Fields), columns, nil, "")
	if c.survey != nil {
		c.Fields = sniff.Fields(columns)
	}
	return gaps, err
}

func (c *Content) gaps(matches []lake.Match, text []*sniff.Column, parent []string, prefix string) (gaps []Gap, err error) {
	for i, m := range matches {
		if m.Column == nil {
			gaps = append(gaps, Gap{Path: append(slices.Clone(parent), m.Field.Name), Field: Storable(m.Field, !c.opts.InPlace),
				New: !m.Dropped, Dropped: m.Dropped})
			continue
		}
		path, name := append(slices.Clone(parent), m.Column.Name), prefix+m.Field.Name
		from, to := m.Field.Type, m.Column.Type
		var inner []*sniff.Column
		if text != nil {
			inner = text[i].Children
		}
		var more []Gap
		switch wider := Wider(from, to, false); {
		case len(m.Children) > 0 && from.ID() == to.ID():
			more, err = c.gaps(m.Children, inner, path, name+".")
		case text != nil:
			err = fitText(text[i], *m.Column)
		case wider != nil && arrow.TypeEqual(wider, to):
		case wider != nil && to.ID() != arrow.BINARY:
			more = []Gap{{Path: path, Field: arrow.Field{Name: m.Column.Name, Type: wider}}}
		case wider == nil && (c.opts.InPlace || !convertible(from, *m.Column)):
			err = fmt.Errorf("column %s is %s in %s, but %s in the table; rewrite the file with the table's type",
				name, tableio.TypeName(m.Field), c.origins[strings.ToLower(name)], tableio.TypeName(*m.Column))
		}
		gaps = append(gaps, more...)
		if err != nil {
			return nil, err
		}
	}
	return gaps, nil
}

// convertible leaves it to each value whether a copy can be made: between numbers, and between times.
func convertible(from arrow.DataType, to arrow.Field) bool {
	family := func(t arrow.DataType) string {
		switch id := t.ID(); {
		case arrow.IsInteger(id), arrow.IsFloating(id), arrow.IsDecimal(id):
			return "number"
		case id == arrow.TIMESTAMP, id == arrow.DATE32:
			return "time"
		case id == arrow.FIXED_SIZE_BINARY:
			return arrow.BINARY.String()
		}
		return t.ID().String()
	}
	return family(from) == family(to.Type)
}

// fitText has a column of text read for the table's type, or names a value that prevents it.
func fitText(c *sniff.Column, to arrow.Field) error {
	from, want := c.Field().Type.ID(), to.Type.ID()
	switch {
	case want == arrow.STRING, want == arrow.BINARY:
		c.KeepText()
		return nil
	case c.Values == 0, want == arrow.EXTENSION, want == arrow.TIME64:
		c.KeepDigits()
		return nil
	case arrow.IsDecimal(want) && c.Rival == nil:
		if c.Kind.Decimal == 0 {
			c.KeepDigits() // which a DOUBLE might not
		}
		return nil
	case arrow.IsInteger(want):
		want = arrow.INT64
	case arrow.IsFloating(want):
		want = arrow.FLOAT64
	}
	if from == want || from == arrow.INT64 && want == arrow.FLOAT64 || from == arrow.DATE32 && want == arrow.TIMESTAMP {
		return nil
	}
	return fmt.Errorf("column %s is %s in the table, but %s; mend the file, or migrate the folder into a new table",
		c.Path, tableio.TypeName(to), cmp.Or(c.Misfit(want), "the files have "+tableio.TypeName(c.Field())))
}
