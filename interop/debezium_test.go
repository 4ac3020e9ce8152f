package interop

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"serac/interop/servers"
)

// A debeziumMode is one configuration of Debezium, and the options that a source needs for it.
type debeziumMode struct {
	properties []string
	options    string
}

const (
	noSchemas = "converter.schemas.enable=false"
	// Without keepNulls, a NULL in a column that has a default is sent as that.
	keepNulls = "converter.replace.null.with.default=false"
)

var debeziumModes = map[string]debeziumMode{
	"schemas": {},
	"bare": {[]string{noSchemas}, `, 'debezium-json.decimal.format' = 'base64', 'debezium-json.date.format' = 'epoch_days',
		'debezium-json.time.format' = 'us', 'timestamp.format' = 'epoch_us'`},
	"strings": {properties: []string{"decimal.handling.mode=string", "time.precision.mode=isostring"}},
}

func TestDebezium(t *testing.T) {
	address := logicalPostgres(t)
	t.Parallel()
	m := postgresUser(t, address)
	m.exec("CREATE TYPE mood AS ENUM ('glad', 'sad')", "CREATE TABLE unmarked (id INT PRIMARY KEY, n INT, doubles FLOAT8[])")
	for table, columns := range debeziumTables {
		m.exec("CREATE TABLE " + table + " (" + eachColumn(columns, func(c debeziumColumn) string { return c.name + " " + c.stored }) + ")")
	}
	insert := func(first int) {
		for i := range 4 {
			m.exec(fmt.Sprintf("INSERT INTO types VALUES (%d, %s)", first+i, eachColumn(debeziumTypes[1:], func(c debeziumColumn) string {
				if i >= len(c.values) {
					return "NULL"
				}
				return "'" + c.values[i] + "'"
			})))
			for _, table := range []string{"docs", "whole"} {
				values := eachColumn(debeziumTables[table][1:], func(c debeziumColumn) string { return c.values[0] })
				m.exec(fmt.Sprintf("INSERT INTO %s VALUES (%d, %s)", table, first+i, values))
			}
		}
		m.exec(fmt.Sprintf("INSERT INTO bag VALUES ('a', 1), ('a', 1), ('b', NULL); INSERT INTO emptied VALUES (%d)", first))
	}
	m.exec("ALTER TABLE whole REPLICA IDENTITY FULL", "ALTER TABLE bag REPLICA IDENTITY FULL")
	insert(1)
	properties := map[string][]string{}
	for name, mode := range debeziumModes {
		properties[name] = append(mode.properties, keepNulls)
	}
	debezium, folder := servers.Debezium(t, address, path.Base(m.url), properties)
	compare := func(mark string) {
		t.Helper()
		for name, mode := range debeziumModes {
			await(t, debezium, func() error { return m.takeMessages(filepath.Join(folder, name+".jsonl"), mark) })
			m.write(name+".sql", mode.job(name))
			assert.Contains(t, m.says(0, "run", name+".sql"), " 0 rejected", name)
			m.sameValues(name, mode)
		}
	}
	compare(`"snapshot":"last"`)

	insert(11)
	m.exec("UPDATE types SET small = 7 WHERE id IN (1, 12)", "UPDATE types SET id = 22 WHERE id = 2", "DELETE FROM types WHERE id IN (4, 14)",
		"DELETE FROM bag WHERE ctid = (SELECT min(ctid) FROM bag WHERE v = 'a')", "UPDATE bag SET price = 2 WHERE v = 'b'",
		"TRUNCATE emptied; INSERT INTO emptied VALUES (1), (2)")
	for _, table := range []string{"docs", "whole"} { // rows of the last run, and of this one
		m.exec("UPDATE "+table+" SET n = 1 WHERE id IN (1, 11)", "UPDATE "+table+" SET id = id + 20 WHERE id IN (2, 12)",
			"UPDATE "+table+" SET body = 'short' WHERE id = 22", "DELETE FROM "+table+" WHERE id IN (3, 13)")
	}
	m.exec("INSERT INTO unmarked VALUES (1, 0, "+many("random()")+")", "UPDATE unmarked SET n = 1",
		"INSERT INTO unmarked VALUES (2, 987654321)")
	compare(`"n":987654321,`)
	require.Contains(t, m.says(0, "run", "bare.sql"), "a large array that an update did not change (prices, frees, days, walls, moments)")
	messages, err := os.ReadFile(m.path("bare.jsonl"))
	require.NoError(t, err)
	// The last is a large array that has no placeholder, of which docs/change-formats.md and a run warn.
	for _, sign := range []string{"\nnull\n", `"op":"r"`, `"op":"t"`, `"body":"__debezium_unavailable_value"`, `"n":1,"doubles":null`} {
		require.True(t, strings.Contains(string(messages), sign), sign)
	}
}

func eachColumn(columns []debeziumColumn, spell func(debeziumColumn) string) string {
	items := make([]string, len(columns))
	for i, c := range columns {
		items[i] = spell(c)
	}
	return strings.Join(items, ", ")
}

// takeMessages copies a file of messages to the user's folder, if it has come to a mark.
func (u *user) takeMessages(file, mark string) error {
	messages, err := os.ReadFile(file)
	if err != nil || !strings.Contains(string(messages), mark) || !strings.HasSuffix(string(messages), "\n") {
		return fmt.Errorf("%s has not come to %s", filepath.Base(file), mark)
	}
	u.write(filepath.Base(file), string(messages))
	return nil
}

func (mode debeziumMode) columns(table string) []debeziumColumn {
	return slices.DeleteFunc(slices.Clone(debeziumTables[table]), func(c debeziumColumn) bool {
		return c.needsSchema && slices.Contains(mode.properties, noSchemas)
	})
}

// job copies each table from NAME.jsonl into the namespace NAME.
func (mode debeziumMode) job(name string) (sql string) {
	for _, table := range slices.Sorted(maps.Keys(debeziumTables)) {
		columns := eachColumn(mode.columns(table), func(c debeziumColumn) string { return c.name + " " + c.declared })
		if table != "bag" {
			columns += ", PRIMARY KEY (id) NOT ENFORCED"
		}
		sql += fmt.Sprintf(`CREATE TABLE %s (%s) WITH ('connector' = 'filesystem', 'path' = '%s.jsonl', 'format' = 'debezium-json',
			'debezium-json.table.include' = '%[1]s'%[4]s); CREATE TABLE %[3]s.%[1]s AS SELECT * FROM %[1]s;`, table, columns, name, mode.options)
	}
	return sql
}

// sameValues compares each column of a namespace's tables with the database's, whose text DuckDB reads.
func (m *mirrorUser) sameValues(namespace string, mode debeziumMode) {
	m.t.Helper()
	var differences []string
	for table := range debeziumTables {
		columns := mode.columns(table)
		var rows []string
		for _, row := range m.ask("SELECT to_json(ARRAY[" +
			eachColumn(columns, func(c debeziumColumn) string { return "to_json(" + c.name + ") #>> '{}'" }) + "]) FROM " + table) {
			var texts []*string
			require.NoError(m.t, json.Unmarshal([]byte(row), &texts))
			values := make([]string, len(texts))
			for i, text := range texts {
				values[i] = "NULL"
				if text != nil {
					values[i] = columns[i].read("'" + strings.ReplaceAll(*text, "'", "''") + "'")
				}
			}
			rows = append(rows, "("+strings.Join(values, ", ")+")")
		}
		name := namespace + "." + table
		differences = append(differences, fmt.Sprintf(`SELECT '%s', side, left(t::VARCHAR, 900) FROM (WITH want AS (VALUES %s)
			SELECT 'lacks' AS side, * FROM (FROM want EXCEPT ALL FROM %[1]s) UNION ALL SELECT 'has', * FROM (FROM %[1]s EXCEPT ALL FROM want)) t`,
			name, strings.Join(rows, ", ")))
	}
	m.write("compare.sql", strings.Join(differences, " UNION ALL "))
	_, rows, _ := strings.Cut(m.run("sql", "--format", "csv", "--file", "compare.sql"), "\n")
	assert.Empty(m.t, rows)
}
