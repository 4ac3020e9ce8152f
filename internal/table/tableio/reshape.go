package tableio

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/sql/duck"
	"serac/internal/table/lake"
)

// Rebuild returns the SQL for a nested value with other parts. part is given the index
// and the SQL of each of the type's children, and returns a name and SQL for it; a
// struct loses a field that gets no name. depth counts the calls that are around this one.
func Rebuild(value string, t arrow.DataType, depth int, part func(i int, value string) (name, sql string)) string {
	item, same := fmt.Sprint("serac_part", depth), true
	changed := func(i int, value string) string {
		_, sql := part(i, value)
		same = same && sql == value
		return sql
	}
	var sql string
	switch t.ID() {
	case arrow.LIST:
		sql = fmt.Sprintf("list_transform(%s, lambda %s: %s)", value, item, changed(0, item))
	case arrow.MAP:
		sql = fmt.Sprintf("map_from_entries(list_transform(map_entries(%s), lambda %s: {key: %s, value: %s}))",
			value, item, changed(0, item+"['key']"), changed(1, item+"['value']"))
	case arrow.STRUCT:
		var members []string
		for i, f := range lake.Children(t) {
			member := fieldSQL(value, []arrow.Field{{}, f})
			name, sql := part(i, member)
			same = same && name == f.Name && sql == member
			if name != "" {
				members = append(members, duck.Ident(name)+" := "+sql)
			}
		}
		sql = "NULL"
		if len(members) > 0 {
			sql = "CASE WHEN " + value + " IS NOT NULL THEN struct_pack(" + strings.Join(members, ", ") + ") END"
		}
	}
	if same {
		return value
	}
	return sql
}

// InUTC is the instant of a wall-clock time in UTC. A cast would use the session's zone.
func InUTC(value string) string { return "make_timestamptz(epoch_us(" + value + "))" }

// fromZoneless returns the type in which DuckDB must read a column with some fields
// stored as lake.ZonelessKey describes, and the SQL that gives it the table's type again.
func fromZoneless(f arrow.Field, value string, zoneless []int, depth int) (stored arrow.Field, sql string) {
	children := slices.Clone(lake.Children(f.Type))
	switch {
	case len(zoneless) == 0:
	case len(children) > 0:
		value = Rebuild(value, f.Type, depth, func(i int, value string) (name, sql string) {
			children[i], sql = fromZoneless(children[i], value, zoneless, depth+1)
			return children[i].Name, sql
		})
		f.Type = lake.WithChildren(f.Type, children)
	case slices.Contains(zoneless, lake.FieldID(f)) && sqlType(f.Type) == "TIMESTAMPTZ":
		f.Type, value = wallClock, InUTC(value)
	}
	return f, value
}
