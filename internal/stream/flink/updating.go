package flink

import (
	"fmt"
	"slices"
	"strings"

	"serac/internal/session"
	"serac/internal/sql/duck"
)

// RowColumn is the key that a table with none has while Flink updates its rows. Iceberg's sink deletes only by a table's
// identifier fields, and without any it appends each change. A query's own key may be NULL, or it may have none.
// So each row is named by a digest of its values and its number among equal rows. They are counted
// first, which also puts a row's coming and going in order, whatever paths those took.
const RowColumn = "serac_row"

// upsert has Iceberg's sink replace the row of a key.
const upsert = "'upsert-enabled' = 'true'"

// update is the INSERT of a query that also takes rows back. rows has the table's columns.
func (t *translator) update(q Query, rows string) string {
	table := q.Target.Table
	if len(table.Key) > 0 {
		return t.insertInto(table, rows, upsert)
	}
	if !slices.Contains(t.script.Updated, table) {
		t.script.Updated = append(t.script.Updated, table)
	}
	var columns []column
	for _, field := range table.Fields {
		typ, _ := duck.TypeOf(field.Type) // arrange has checked it
		columns = append(columns, column{value: value{sql: ident(field.Name), typ: typ}})
	}
	writer := slices.IndexFunc(t.job.Queries, func(other Query) bool { return other.Query == q.Query })
	digest := fmt.Sprintf("SUBSTRING(SHA256(CONCAT('%d ', CAST(serac_copy AS STRING), ' ', %s)), 1, 32)", writer, rowText(columns))
	rows = selectFrom(append(table.names(), named(digest, RowColumn)), repeated(table.names(), "COUNT(*)", bracket(rows)), "")
	return t.insertInto(table, rows, "'upsert-enabled' = 'false'", "'distribution-mode' = 'none'")
}

// updateSettings put the changes of a key in order where a table has its own, and keep a checkpoint from overtaking a change or a tick.
func (t *translator) updateSettings() []session.Property {
	keyed := slices.ContainsFunc(t.job.Tables, func(table *Table) bool { return len(table.Key) > 0 })
	return []session.Property{
		session.Plain("table.exec.sink.upsert-materialize", map[bool]string{true: "FORCE", false: "NONE"}[keyed]),
		session.Plain("execution.checkpointing.unaligned.enabled", "false"),
	}
}

// rowText is a text that only equal rows share.
func rowText(columns []column) string {
	texts := []string{"''"}
	for _, c := range columns {
		if !c.typeless() {
			texts = append(texts, spelledOut(c.sql, c.typ))
		}
	}
	return "CONCAT" + bracket(strings.Join(texts, ",\n"))
}

// spelledOut is a text that no other value of the type has, nor begins with.
func spelledOut(sql string, typ duck.Type) string {
	text := cast(sql, varchar)
	switch typ.Name {
	case "STRUCT":
		fields := make([]string, len(typ.Children))
		for i, field := range typ.Children {
			fields[i] = spelledOut(sql+"."+ident(field.Name), field.Type)
		}
		return fmt.Sprintf("CASE WHEN %s IS NULL THEN '-' ELSE CONCAT('+', %s) END", sql, strings.Join(fields, ", "))
	case "BLOB":
		text = "TO_BASE64(" + sql + ")"
	}
	return fmt.Sprintf("COALESCE(CONCAT(CAST(CHAR_LENGTH(%s) AS STRING), ':', %[1]s), '-')", text)
}
