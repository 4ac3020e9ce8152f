package replication

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/extensions"

	"serac/internal/input/connector"
	"serac/internal/input/decode"
)

// Table is a database's table at some point of its log. A connector embeds it in the entries of its positions.
type Table struct {
	Schema string `json:"schema"`
	Name   string `json:"name"`
	// ID differs for another table that takes the name.
	ID string `json:"id"`
	// As is its name in a mirror.
	As string `json:"as,omitempty"`
	// Columns are those that its rows have, in their order.
	Columns []Column `json:"columns"`
	// Key has the Numbers of the columns in which its rows differ, at any moment of any statement.
	Key []int `json:"key,omitempty"`
}

// Column is one of a Table's.
type Column struct {
	// Number stays through a renaming, and no later column has it.
	Number int    `json:"number"`
	Name   string `json:"name"`
	Type   Type   `json:"type"`
	// Feeds is the source's column that it fills, outside a mirror.
	Feeds string `json:"feeds,omitempty"`
}

// Type is what a mirror stores a column as: one of the constants, a Decimal, or either followed by [] for each dimension.
type Type string

// The types with no parameter.
const (
	Boolean   Type = "boolean"
	Int       Type = "int"
	BigInt    Type = "bigint"
	Float     Type = "float"
	Double    Type = "double"
	String    Type = "string"
	Binary    Type = "binary"
	UUID      Type = "uuid"
	Date      Type = "date"
	Time      Type = "time"
	Instant   Type = "timestamp"
	WallClock Type = "timestamp_ntz"
)

// Decimal is text if it has more digits than Iceberg's.
func Decimal(precision, scale int) Type {
	if scale < 0 {
		precision, scale = precision-scale, 0
	}
	if max(precision, scale) > 38 {
		return String
	}
	return Type(fmt.Sprintf("decimal(%d,%d)", max(precision, scale), scale))
}

var arrowTypes = map[Type]arrow.DataType{
	Boolean: arrow.FixedWidthTypes.Boolean, Int: arrow.PrimitiveTypes.Int32, BigInt: arrow.PrimitiveTypes.Int64,
	Float: arrow.PrimitiveTypes.Float32, Double: arrow.PrimitiveTypes.Float64, String: arrow.BinaryTypes.String,
	Binary: arrow.BinaryTypes.Binary, UUID: extensions.NewUUIDType(), Date: arrow.FixedWidthTypes.Date32,
	Time: arrow.FixedWidthTypes.Time64us, Instant: arrow.FixedWidthTypes.Timestamp_us,
	WallClock: &arrow.TimestampType{Unit: arrow.Microsecond},
}

func (t Type) arrow() arrow.DataType {
	if element, isArray := strings.CutSuffix(string(t), "[]"); isArray {
		return arrow.ListOf(Type(element).arrow())
	}
	var decimal arrow.Decimal128Type
	if _, err := fmt.Sscanf(string(t), "decimal(%d,%d)", &decimal.Precision, &decimal.Scale); err == nil {
		return &decimal
	}
	return arrowTypes[t]
}

func (t *Table) String() string { return t.Schema + "." + t.Name }

// Find is the index of the column with a Number, or -1.
func (t *Table) Find(number int) int {
	return slices.IndexFunc(t.Columns, func(c Column) bool { return c.Number == number })
}

// KeyNames names the columns of the key.
func (t *Table) KeyNames() (names []string) {
	for _, number := range t.Key {
		names = append(names, t.Columns[t.Find(number)].Name)
	}
	return names
}

// Shape is the table as a mirror stores it.
func (t *Table) Shape() *connector.Shape {
	shape, fields := &connector.Shape{Name: t.As, ID: t.ID, Key: t.KeyNames()}, []arrow.Field(nil)
	for _, c := range t.Columns {
		fields = append(fields, arrow.Field{Name: c.Name, Type: c.Type.arrow(), Nullable: true})
		shape.Numbers = append(shape.Numbers, c.Number)
	}
	shape.Columns = arrow.NewSchema(fields, nil)
	return shape
}

// NameInMirror is the table's own, or has its schema in front if that is taken. Iceberg's names go without letter case.
func (t *Table) NameInMirror(taken []string) string {
	plain := strings.NewReplacer(".", "_", "/", "_")
	name := plain.Replace(t.Name)
	for n := 1; slices.ContainsFunc(taken, func(other string) bool { return strings.EqualFold(other, name) }); n++ {
		name = plain.Replace(t.Schema + "_" + t.Name)
		if n > 1 {
			name += "_" + strconv.Itoa(n)
		}
	}
	return name
}

// Bind says which of a table's columns feed the source's. Those that fed one before, if it is the same table, go on doing so.
// It changes t's Columns, which nothing else may hold. The error is a Fault.
func (o *Options) Bind(t, before *Table) error {
	if o.Mirror {
		return nil
	}
	for i := range t.Columns {
		t.Columns[i].Feeds = ""
	}
	var key []int
	for _, field := range o.Payload.Fields() {
		i := t.feeding(field.Name, before)
		if i < 0 {
			return Faultf("%s has no column %s, or has lost it. Add it to the table; or remove it from the source, "+
				"and if the job has run, `serac rewind` it --to 0", t, field.Name)
		}
		t.Columns[i].Feeds = strings.ToLower(field.Name)
		if slices.ContainsFunc(o.Key, func(name string) bool { return strings.EqualFold(name, field.Name) }) {
			key = append(key, t.Columns[i].Number)
		}
	}
	if o.Key != nil && !slices.Equal(slices.Sorted(slices.Values(key)), slices.Sorted(slices.Values(t.Key))) {
		if t.Key == nil {
			return Faultf("%s has no key that holds at every moment; remove the source's PRIMARY KEY", t)
		}
		return Faultf("the key of %s is not the source's; declare PRIMARY KEY (%s) NOT ENFORCED, "+
			"and if the job has run, `serac rewind` it --to 0", t, strings.Join(t.KeyNames(), ", "))
	}
	return nil
}

// feeding is the index of the column for one of the source's, or -1.
func (t *Table) feeding(name string, before *Table) int {
	if before != nil && before.ID == t.ID {
		fed := slices.IndexFunc(before.Columns, func(c Column) bool { return c.Feeds == strings.ToLower(name) })
		if fed >= 0 && t.Find(before.Columns[fed].Number) >= 0 {
			return t.Find(before.Columns[fed].Number)
		}
	}
	if exact := slices.IndexFunc(t.Columns, func(c Column) bool { return c.Name == name && c.Feeds == "" }); exact >= 0 {
		return exact
	}
	return slices.IndexFunc(t.Columns, func(c Column) bool { return strings.EqualFold(c.Name, name) && c.Feeds == "" })
}

// FeedsAsBefore tells whether each of the source's columns has the values that it had from an earlier version of the table.
func (t *Table) FeedsAsBefore(before *Table) bool {
	return !slices.ContainsFunc(t.Columns, func(c Column) bool {
		return c.Feeds != "" && (before.Find(c.Number) < 0 || before.Columns[before.Find(c.Number)].Feeds != c.Feeds)
	})
}

// Reads tells whether a column's values are wanted.
func (o *Options) Reads(c Column) bool { return o.Mirror || c.Feeds != "" }

// A Layout says how the lines of one version of a table are decoded.
type Layout struct {
	name   string
	shape  *connector.Shape // nil outside a mirror
	schema *arrow.Schema
	values decode.Options
	lines  decode.Tabbed
}

// Logged is the layout of changes, which have a value for each of the table's Columns.
func (o *Options) Logged(t *Table) *Layout { return o.layout(t, true) }

// Copied is the layout of copied rows, which have a value for each column that the source Reads.
func (o *Options) Copied(t *Table) *Layout { return o.layout(t, false) }

func (o *Options) layout(t *Table, logged bool) *Layout {
	l := &Layout{name: t.String(), schema: o.Payload, values: decode.Options{Zone: o.Zone, Key: o.Key}, lines: decode.Tabbed{Logged: logged}}
	if o.Mirror {
		l.shape = t.Shape()
		l.schema, l.values.Key = l.shape.Columns, l.shape.Key
	}
	for i, c := range t.Columns {
		if !o.Mirror {
			i = slices.IndexFunc(o.Payload.Fields(), func(f arrow.Field) bool { return strings.ToLower(f.Name) == c.Feeds })
		}
		if logged || i >= 0 {
			l.lines.Columns = append(l.lines.Columns, i)
		}
	}
	return l
}
