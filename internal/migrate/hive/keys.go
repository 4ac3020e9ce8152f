package hive

import (
	"context"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"serac/internal/input/decode"
	"serac/internal/sql/duck"
	"serac/internal/sql/syntax"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

// keySpellings are the types that a partition column gets unasked, each with the
// only spelling that it gives back unchanged.
var keySpellings = []struct {
	t       arrow.DataType
	pattern *regexp.Regexp
}{
	{arrow.PrimitiveTypes.Int32, regexp.MustCompile(`^(0|-?[1-9]\d{0,8})$`)},
	{arrow.PrimitiveTypes.Int64, regexp.MustCompile(`^(0|-?[1-9]\d{0,17})$`)},
	{arrow.FixedWidthTypes.Date32, regexp.MustCompile(`^\d{4}-\d\d-\d\d$`)},
	{syntax.Instant, regexp.MustCompile(`^\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d{1,6}0*)?Z?$`)},
}

// keyType infers the type of one partition column from the partitions' values.
func keyType(partitions []*Partition, key int) arrow.DataType {
	for _, s := range keySpellings {
		seen := false
		if !slices.ContainsFunc(partitions, func(p *Partition) bool {
			v := p.Values[key]
			seen = seen || v != nil
			return v != nil && (!s.pattern.MatchString(*v) || !arrow.IsInteger(s.t.ID()) && !isTime(*v))
		}) && seen {
			return s.t
		}
	}
	return arrow.BinaryTypes.String
}

func isTime(text string) bool {
	t, ok := decode.TimeFormat{}.Parse([]byte(text))
	return ok && t.ISO
}

func textLiteral(value *string) string {
	if value == nil {
		return "CAST(NULL AS VARCHAR)"
	}
	return duck.Literal(*value)
}

// keyRows is a query with a row for each partition: its index as p, and its values as
// k0, k1 and so on, in the types of columns. A value that does not fit fails it.
func keyRows(partitions []*Partition, columns []arrow.Field) (string, error) {
	items, names := []string{"p"}, []string{"p"}
	for k, column := range columns {
		names = append(names, fmt.Sprint("text", k))
		value, err := tableio.ConformValue(names[k+1], duck.Type{Name: "VARCHAR"}, column)
		if err != nil {
			return "", err
		}
		items = append(items, fmt.Sprint(value, " AS k", k))
	}
	rows := make([]string, len(partitions))
	for i, p := range partitions {
		cells := []string{strconv.Itoa(i)}
		for _, value := range p.Values {
			cells = append(cells, textLiteral(value))
		}
		rows[i] = "(" + strings.Join(cells, ", ") + ")"
	}
	return "SELECT " + strings.Join(items, ", ") + " FROM (VALUES " + strings.Join(rows, ", ") + ") v(" + strings.Join(names, ", ") + ")", nil
}

// keyValues returns each partition's values in the types of columns, by its id.
func keyValues(ctx context.Context, conn *duck.Conn, partitions []*Partition, columns []arrow.Field) (map[string][]lake.Value, error) {
	values := map[string][]lake.Value{}
	if len(partitions) == 0 {
		return values, nil
	}
	query, err := keyRows(partitions, columns)
	if err != nil {
		return nil, err
	}
	rows, err := conn.Query(ctx, query)
	if err != nil {
		return nil, fmt.Errorf("the name of a partition's folder does not fit: %w", err)
	}
	defer rows.Close()
	same := map[string]*Partition{}
	for rows.Next() {
		batch := rows.RecordBatch()
		for i := range int(batch.NumRows()) {
			p := partitions[batch.Column(0).(*array.Int32).Value(i)]
			var typed []lake.Value
			var literals []string
			for k, column := range batch.Columns()[1:] {
				v, ok := valueAt(column, i)
				if !ok || columns[k].Type.ID() == arrow.EXTENSION {
					return nil, fmt.Errorf("the partition column %s cannot be of type %s; make it a STRING", columns[k].Name, tableio.TypeName(columns[k]))
				}
				typed, literals = append(typed, v), append(literals, tableio.Literal(columns[k].Type, v))
			}
			key := strings.Join(literals, ", ")
			if other := same[key]; other != nil {
				return nil, fmt.Errorf("the folders %s and %s stand for the same values; merge them, or make the column a STRING", other.Dir, p.Dir)
			}
			same[key], values[p.id()] = p, typed
		}
	}
	if err := rows.Err(); err != nil {
		return nil, fmt.Errorf("the name of a partition's folder does not fit: %w", err)
	}
	return values, nil
}

func valueAt(column arrow.Array, i int) (lake.Value, bool) {
	if column.IsNull(i) {
		return nil, true
	}
	switch a := column.(type) {
	case *array.Boolean:
		return a.Value(i), true
	case *array.Int32:
		return int64(a.Value(i)), true
	case *array.Int64:
		return a.Value(i), true
	case *array.Date32:
		return int64(a.Value(i)), true
	case *array.Timestamp:
		return int64(a.Value(i)), true
	case *array.Float32:
		return float64(a.Value(i)), true
	case *array.Float64:
		return a.Value(i), true
	case *array.Decimal128:
		return new(big.Int).Set(a.Value(i).BigInt()), true
	case *array.String:
		return strings.Clone(a.Value(i)), true
	}
	return nil, false
}

// KeyFields gives the partition columns the types that their values suggest.
func (f *Folder) KeyFields() []arrow.Field {
	fields := make([]arrow.Field, len(f.Keys))
	for k, key := range f.Keys {
		fields[k] = arrow.Field{Name: key, Type: keyType(f.Partitions, k), Nullable: true}
	}
	return fields
}

// Narrow leaves out, and names, the partitions for which a condition on the partition
// columns, under these names and types, is not true. It changes nothing if the
// condition needs other columns.
func (f *Folder) Narrow(ctx context.Context, conn *duck.Conn, columns []arrow.Field, condition string) (leftOut []string, err error) {
	rows, err := keyRows(f.Partitions, columns)
	if err != nil {
		return nil, err
	}
	names := []string{"_serac_partition"}
	for _, column := range columns {
		names = append(names, column.Name)
	}
	query := "SELECT CAST((" + condition + "\n) AS BOOLEAN) FROM (" + rows + ") k(" + duck.Idents(names) + ") ORDER BY _serac_partition"
	if _, err := conn.Describe(ctx, query); err != nil {
		return nil, ctx.Err()
	}
	meets, err := conn.Strings(ctx, query)
	if err != nil {
		return nil, err
	}
	var kept []*Partition
	for i, p := range f.Partitions {
		if meets[i][0] == "true" {
			kept = append(kept, p)
		} else {
			leftOut = append(leftOut, Label(f.Keys, p.Values))
		}
	}
	f.Partitions = kept
	return leftOut, nil
}

// Listed spells a partitioning as PARTITIONED BY does.
func Listed(fields []lake.PartitionField) string {
	texts := make([]string, len(fields))
	for i, f := range fields {
		texts[i] = f.String()
	}
	return "(" + strings.Join(texts, ", ") + ")"
}
