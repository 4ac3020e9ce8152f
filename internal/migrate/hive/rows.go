package hive

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/input/sniff"
	"serac/internal/sql/duck"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

// Target says as which columns the files' rows are wanted.
type Target struct {
	Names *lake.Names
	// Columns have the table's field ids, and the names and types to give.
	Columns []arrow.Field
	// Keys has the column for each of the folder's keys. One of Columns with the same name takes its value from the paths.
	Keys []arrow.Field
}

// Select returns a query for the files' rows. DuckDB reads them by their own column
// names, and no part of a table's scan is involved. A value that does not fit fails it.
func (c *Content) Select(ctx context.Context, to Target) (string, error) {
	if err := c.fetch(ctx); err != nil {
		return "", err
	}
	sources, err := c.sources(ctx)
	if err != nil {
		return "", err
	}
	parts := make([]string, len(sources))
	for i, s := range sources {
		parts[i], err = c.conformed(ctx, s, to)
		if err != nil {
			return "", fmt.Errorf("%s: %w", s.first, err)
		}
	}
	keys, err := keyRows(c.partitions, to.Keys)
	if err != nil {
		return "", err
	}
	files := make([]string, len(c.files))
	for i, f := range c.files {
		files[i] = fmt.Sprintf("(%s, %d)", duck.Literal(f.local), f.partition)
	}
	items := make([]string, len(to.Columns))
	for i, column := range to.Columns {
		items[i] = fmt.Sprint("r.c", i)
		if k := indexOf(to.Keys, column.Name); k >= 0 {
			items[i] = fmt.Sprintf("CASE WHEN r.c%[1]d IS NOT NULL AND r.c%[1]d IS DISTINCT FROM k.k%[2]d THEN error(%[3]s || "+
				"CAST(r.c%[1]d AS VARCHAR) || %[4]s || f.file || %[5]s) ELSE k.k%[2]d END",
				i, k, duck.Literal("column "+column.Name+" is "), duck.Literal(" in a row of "),
				duck.Literal(", which is not the value in its path; move the row, or rewrite the file without the column"))
		}
		items[i] += " AS " + duck.Ident(column.Name)
	}
	return "SELECT " + strings.Join(items, ", ") + " FROM (" + strings.Join(parts, " UNION ALL ") + ") r JOIN ((VALUES " +
		strings.Join(files, ", ") +
		") f(file, p) JOIN (" + keys + ") k ON k.p = f.p) ON f.file = r." + sniff.FileColumn, nil
}

// source is a query for files that have the same columns, followed by sniff.FileColumn.
type source struct {
	sql    string
	fields []arrow.Field
	first  string
}

func (c *Content) sources(ctx context.Context) (sources []source, err error) {
	if c.survey != nil {
		sql, err := c.survey.Select(ctx, c.conn, c.dir)
		for i, f := range c.survey.Files {
			c.files[i].local = f.Local
		}
		return []source{{sql, c.Fields, c.folder.Root}}, err
	}
	for _, group := range c.byShape() {
		paths := make([]string, len(group))
		for i, f := range group {
			paths[i] = duck.Path(f.local)
		}
		// Other writers leave NaN out of a row group's bounds, and DuckDB would skip it.
		sql := fmt.Sprintf("FROM read_parquet([%s], hive_partitioning = false, can_have_nan = true, filename = '%s')",
			strings.Join(paths, ", "), sniff.FileColumn)
		sources = append(sources, source{sql, group[0].footer.Fields, group[0].Path})
	}
	return sources, nil
}

// conformed gives one source the target's columns, as c0, c1 and so on.
func (c *Content) conformed(ctx context.Context, s source, to Target) (string, error) {
	matches := to.Names.Match(s.fields)
	items := make([]string, len(to.Columns))
	for i, column := range to.Columns {
		var values []string // several, if text files have the column under its old and its new name
		for _, m := range matches {
			if m.Column != nil && lake.FieldID(*m.Column) == lake.FieldID(column) {
				values = append(values, c.renamed(duck.Ident(m.Field.Name), m, 0))
			}
		}
		switch len(values) {
		case 0:
			items[i] = tableio.NullSQL(column)
		case 1:
			items[i] = values[0]
		default:
			items[i] = "coalesce(" + strings.Join(values, ", ") + ")"
		}
		items[i] += fmt.Sprint(" AS v", i)
	}
	inner := "SELECT " + strings.Join(items, ", ") + ", " + sniff.FileColumn + " FROM (" + s.sql + ")"
	given, err := c.conn.Describe(ctx, inner)
	if err != nil {
		return "", err
	}
	for i, column := range to.Columns {
		column.Nullable = true // the paths may fill it, and a write checks it
		if arrow.TypeEqual(column.Type, Storable(column, true).Type) {
			items[i], err = tableio.ConformValue(given[i].Name, given[i].Type, column)
		} else {
			items[i] = given[i].Name
		}
		if err != nil {
			return "", err
		}
		items[i] += fmt.Sprint(" AS c", i)
	}
	return "SELECT " + strings.Join(items, ", ") + ", " + sniff.FileColumn + " FROM (" + inner + ")", nil
}

// renamed gives the fields inside a value the table's names, and leaves out those that it lacks.
func (c *Content) renamed(value string, m lake.Match, depth int) string {
	_, zoneless := m.Field.Metadata.GetValue(lake.ZonelessKey)
	_, nanoseconds := m.Field.Metadata.GetValue(lake.NanosecondsKey)
	to, isTime := m.Column.Type.(*arrow.TimestampType)
	switch {
	case m.Field.Type.ID() == arrow.NULL, c.survey != nil && m.Field.Type.ID() == arrow.STRING && lake.Children(m.Column.Type) != nil:
		return "NULL" // Gaps has seen that it holds nothing else
	case len(m.Children) > 0 && m.Field.Type.ID() == m.Column.Type.ID():
		return tableio.Rebuild(value, m.Field.Type, depth, func(i int, value string) (name, sql string) {
			if child := m.Children[i]; child.Column != nil {
				return child.Column.Name, c.renamed(value, child, depth+1)
			}
			return "", ""
		})
	case nanoseconds && m.Field.Type.(*arrow.TimestampType).TimeZone != "": // a type that Conform does not know
		return fmt.Sprintf("CASE WHEN epoch_ns(%s) %% 1000 <> 0 THEN error(%s || %[1]s || %[3]s) "+
			"ELSE make_timestamptz(epoch_ns(%[1]s) // 1000) END", value,
			duck.Literal("column "+m.Column.Name+` is TIMESTAMP and cannot hold "`),
			duck.Literal(`"; if digits below a microsecond may be lost, load the folder with a job`))
	case zoneless && isTime && to.TimeZone != "":
		return tableio.InUTC(value)
	case m.Field.Type.ID() == arrow.BINARY && m.Column.Type.ID() == arrow.STRING:
		return "decode(" + value + ")"
	}
	return value
}

// Covers reports whether any file has one of a table's columns.
func (c *Content) Covers(names *lake.Names, column arrow.Field) bool {
	return slices.ContainsFunc(names.Match(c.Fields), func(m lake.Match) bool {
		return m.Column != nil && lake.FieldID(*m.Column) == lake.FieldID(column)
	})
}
