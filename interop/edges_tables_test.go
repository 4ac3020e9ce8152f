package interop

import (
	"fmt"
	"slices"
	"strings"
)

const (
	edgeRows = 8
	null     = "∅"
)

// edgeColumn has a value for each of the first rows, in rising order, and NULL in the others.
// Bytes are in hex, and nested values in JSON. A name with a dot is a field of another column.
type edgeColumn struct {
	name, kind string
	values     []string
}

func (c edgeColumn) cell(row int) string {
	if row < len(c.values) {
		return c.values[row]
	}
	return null
}

func (c edgeColumn) nested() bool { return strings.Contains(c.kind, "<") }

var (
	moments = []string{"0001-01-01 00:00:00", "1969-12-31 23:59:59.999999", "1970-01-01 00:00:00", "9999-12-31 23:59:59.999999"}
	nines   = strings.Repeat("9", 28) + "." + strings.Repeat("9", 10)

	edgeColumns = []edgeColumn{
		{"b", "boolean", []string{"false", "true"}},
		{"i", "int", []string{"-2147483648", "-1", "0", "2147483647"}},
		{"l", "bigint", []string{"-9223372036854775808", "-1", "0", "9223372036854775807"}},
		{"f", "float", []string{"-Infinity", "-0.0", "0.0", "1.5", "NaN"}},
		{"d", "double", []string{"-1.7976931348623157E308", "-0.0", "0.0", "Infinity", "NaN"}},
		{"small", "decimal(9, 2)", []string{"-9999999.92", "-0.01", "0.00", "1.28", "9999999.99"}},
		{"large", "decimal(38, 10)", []string{"-" + nines[:38] + "2", "-0.0000000001", "0.0000000000", nines}},
		// Bounds are cut at 16 characters, and UTF-16 has the last two in the other order.
		{"s", "string", []string{"", " a/b=%20", "sixteen letters and more", "\uffee", strings.Repeat("\U0010ffff", 17)}},
		{"bytes", "binary", []string{"", "00", "7f", "80", strings.Repeat("ff", 17)}},
		{"u", "uuid", []string{"00000000-0000-0000-0000-000000000000", "00000000-0000-0000-8000-000000000000",
			"7fffffff-ffff-4fff-bfff-ffffffffffff", "80000000-0000-4000-8000-000000000000", "ffffffff-ffff-ffff-ffff-ffffffffffff"}},
		{"dt", "date", []string{"0001-01-01", "1969-12-31", "1970-01-01", "9999-12-31"}},
		{"ts", "timestamp", moments},
		{"wall", "timestamp_ntz", moments},
	}

	nestedColumns = []edgeColumn{
		{"p", "struct<x: double>", []string{`{"x": -1.5}`, `{"x": 2.5}`}},
		{"p.x", "double", []string{"-1.5", "2.5"}},
		{"q", "struct<r: struct<y: string>>", []string{`{"r": {"y": ""}}`, `{"r": {"y": "a"}}`, `{"r": {"y": null}}`, `{"r": null}`}},
		{"q.r", "struct<y: string>", []string{"", "", ""}},
		{"q.r.y", "string", []string{"", "a"}},
		{"list", "array<array<int>>", []string{`[]`, `[null]`, `[[null]]`, `[[1]]`}},
		{"pairs", "map<string, struct<n: int>>", []string{`{}`, `{"": null}`, `{"k": {"n": null}}`}},
	}
)

// edgeTable is written in two parts, with changes to its definition between them.
type edgeTable struct {
	name    string
	columns []edgeColumn
	// before has the columns of the first part, if they differ.
	before     []edgeColumn
	partitions string
	changes    []string
	split      int // the first row of the second part
}

func pick(names ...string) []edgeColumn {
	return slices.DeleteFunc(slices.Clone(edgeColumns), func(c edgeColumn) bool { return !slices.Contains(names, c.name) })
}

// partitioned has a partition field for each column, so each row has a file, whose bounds are its values.
func partitioned(name, transform string, columns []edgeColumn) edgeTable {
	var fields []string
	for _, c := range columns {
		fields = append(fields, fmt.Sprintf(transform, c.name))
	}
	return edgeTable{name: name, columns: columns, partitions: strings.Join(fields, ", ")}
}

func edgeTables() []edgeTable {
	clock := []edgeColumn{{"t", "time", []string{"00:00:00", "12:00:00.000001", "23:59:59.999999"}}}
	return []edgeTable{
		{name: "plain", columns: slices.Concat(edgeColumns, nestedColumns)},
		{name: "nested", columns: nestedColumns, partitions: "id"},
		partitioned("identity", "%s", pick("b", "i", "l", "small", "s", "bytes", "dt", "ts", "wall")),
		partitioned("decimals", "%s", pick("large")),
		partitioned("uuids", "%s", pick("u")),
		// Each is alone, so that nothing else keeps its two zeros apart.
		partitioned("floats", "%s", pick("f")),
		partitioned("doubles", "%s", pick("d")),
		partitioned("buckets", "bucket(1000, %s)", pick("i", "l", "small", "large", "s", "bytes", "u", "dt", "ts", "wall")),
		partitioned("truncated", "truncate(8, %s)", pick("i", "l", "small", "s")),
		partitioned("prefixes", "truncate(8, %s)", pick("bytes")),
		partitioned("years", "years(%s)", pick("dt", "ts", "wall")),
		partitioned("months", "months(%s)", pick("dt", "ts", "wall")),
		partitioned("days", "days(%s)", pick("dt", "ts", "wall")),
		partitioned("hours", "hours(%s)", pick("ts", "wall")),
		{name: "times", columns: clock, partitions: "t"},
		{name: "changed", split: 3, partitions: "i, truncate(1, was), bucket(4, n)",
			before: []edgeColumn{
				{"i", "int", []string{"-2147483648", "0", "2147483647"}},
				{"f", "float", []string{"-Infinity", "-1.5", "0.25"}},
				{"n", "decimal(9, 2)", []string{"-9999999.99", "0.00", "9999999.99"}},
				{"was", "string", []string{"", "a", "ab"}},
				{"again", "int", []string{"1", "2", "3"}},
				{"p", "struct<x: int>", []string{`{"x": -1}`, `{"x": null}`}},
			},
			changes: []string{
				"ALTER COLUMN i TYPE bigint", "ALTER COLUMN f TYPE double", "ALTER COLUMN n TYPE decimal(20, 2)",
				"RENAME COLUMN was TO s", "ADD COLUMN was string", "DROP COLUMN again", "ADD COLUMN again int",
				"RENAME COLUMN p.x TO z", "ALTER COLUMN p.z TYPE bigint", "ADD COLUMN p.x int", "ALTER COLUMN f FIRST",
				"DROP PARTITION FIELD i", "ADD PARTITION FIELD bucket(4, again)",
			},
			columns: []edgeColumn{
				{"i", "bigint", []string{"-2147483648", "0", "2147483647", "2147483648"}},
				{"f", "double", []string{"-Infinity", "-1.5", "0.25", "1.0E300"}},
				{"n", "decimal(20, 2)", []string{"-9999999.99", "0.00", "9999999.99", "100000000000.00"}},
				{"s", "string", []string{"", "a", "ab", "b"}},
				{"was", "string", []string{null, null, null, "", "a"}},
				{"again", "int", []string{null, null, null, "1", "2"}},
				{"p", "struct<z: bigint, x: int>", []string{"", "", null, `{"z": 5000000000, "x": -1}`}},
				{"p.z", "bigint", []string{"-1", null, null, "5000000000"}},
				{"p.x", "int", []string{null, null, null, "-1"}},
			}},
	}
}

// probe is one filtered read of one writer's copy of a table.
type probe struct {
	writer, table string
	column        edgeColumn
	op            string
	row           int // whose value the column is compared with
}

func (p probe) value() string { return p.column.cell(p.row) }

func (p probe) String() string {
	return fmt.Sprintf("%s.%s WHERE %s %s %q", p.writer, p.table, p.column.name, p.op, p.value())
}

// probes look for each value, and on each side of the second and the last but one.
func (e edgeTable) probes(writer string) (all []probe) {
	for _, c := range e.columns {
		all = append(all, probe{writer, e.name, c, "IS NULL", edgeRows}, probe{writer, e.name, c, "IS NOT NULL", edgeRows})
		for row, value := range c.values {
			if value == null || c.nested() {
				continue
			}
			all = append(all, probe{writer, e.name, c, "=", row})
			if value != "NaN" && (row == 1 || row == len(c.values)-2) {
				all = append(all, probe{writer, e.name, c, "<", row}, probe{writer, e.name, c, ">", row})
			}
		}
	}
	return all
}

// want gives the ids of the rows that pass, as SQL has it: the zeros are equal, and NaN is above all.
func (p probe) want() (ids string) {
	for row := range edgeRows {
		cell, order := p.column.cell(row), row-p.row
		if cell == "-"+p.value() && cell == "-0.0" || "-"+cell == p.value() && cell == "0.0" {
			order = 0
		}
		passes := map[string]bool{"IS NOT NULL": true, "=": order == 0, "<": order < 0, ">": order > 0}[p.op]
		if cell == null && p.op == "IS NULL" || cell != null && passes {
			ids += fmt.Sprint(row)
		}
	}
	return ids
}
