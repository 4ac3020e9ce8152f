package cluster

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func lines(t *testing.T, name string) []string {
	text, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	return slices.DeleteFunc(strings.Split(string(text), "\n"), func(line string) bool { return line == "" || strings.HasPrefix(line, "--") })
}

func TestFunctionsGiveTheSameValues(t *testing.T) {
	p := newTopic(t, 1)
	p.send(lines(t, "values.jsonl")...)
	job := `CREATE TABLE v (id INT, ts TIMESTAMP, g INT, i INT, j INT, b BIGINT, d DECIMAL(10, 3), x DOUBLE, y DOUBLE, flag BOOLEAN,
  s STRING, num STRING, doc STRING, t TIMESTAMP, wall TIMESTAMP_NTZ, day DATE, WATERMARK FOR ts AS ts) WITH (` + p.options() + toTheEnd + ");\n"
	const perTable = 40
	tables := map[string][]string{}
	for name, rest := range map[string]string{"expressions": "id FROM v", "aggregates": "g FROM TUMBLE(TABLE v, DESCRIPTOR(ts), INTERVAL '1' DAY) GROUP BY window_start, window_end, g"} {
		for expressions := range slices.Chunk(lines(t, name+".sql"), perTable) {
			table := fmt.Sprint("db.t", len(tables))
			tables[table], job = expressions, job+"CREATE TABLE "+table+" AS SELECT\n"
			for i, expression := range expressions {
				job += fmt.Sprintf("%s AS c%d,\n", expression, i)
			}
			job += rest + ";\n"
		}
	}
	// The key is 0, -0 or NaN.
	const day = " FROM TUMBLE(TABLE v, DESCRIPTOR(ts), INTERVAL '1' DAY) "
	local, remote := onBoth(t, job+"CREATE TABLE db.groups AS SELECT window_end, abs(y * (j - j)) AS k, count(*) AS n"+day+"GROUP BY window_end, y * (j - j);\n"+
		"CREATE TABLE db.firsts AS SELECT id"+day+"QUALIFY row_number() OVER (PARTITION BY window_end, y * (j - j) ORDER BY id) = 1")
	sameTables(local, remote, "db.groups", "db.firsts")
	require.Zero(t, local.status().Rejected+remote.status().Rejected)
	for table, expressions := range tables {
		want, got := columnsOf(local, table), columnsOf(remote, table)
		for i, expression := range expressions {
			column := fmt.Sprint("c", i)
			require.NotEmpty(t, want[column])
			assert.Equal(t, want[column], got[column], expression)
		}
	}
}

// columnsOf spells each column's values, in the order of the last. Fractions keep 14 digits.
func columnsOf(u *user, table string) map[string]string {
	columns := map[string]string{}
	decoder := json.NewDecoder(strings.NewReader(u.run("sql", "--format", "json", "FROM "+table+" ORDER BY COLUMNS('^(id|g)$')")))
	for decoder.More() {
		var row map[string]json.RawMessage
		require.NoError(u.t, decoder.Decode(&row))
		for name, text := range row {
			var fraction float64
			if strings.ContainsAny(string(text), ".e") && json.Unmarshal(text, &fraction) == nil {
				text = fmt.Appendf(nil, "%.14g", fraction+0)
			}
			columns[name] += string(text) + " | "
		}
	}
	return columns
}

// Where DuckDB stops the job, Flink would go on with a wrapped or missing value.
func TestFaultsInValuesStopTheJob(t *testing.T) {
	p := newTopic(t, 1)
	p.send(`{"i":2147483647,"b":9223372036854775807,"s":"it's 5"}`)
	for expression, cause := range map[string]string{
		"i + 1":                "2147483648 is out of range",
		"b * 2":                "18446744073709551614 is out of range",
		"i::DOUBLE // (i - i)": "2.147483647E9 // 0.0 is a division by zero",
		"s::INT":               "it's 5 cannot be cast to INT",
		"i::DECIMAL(5, 2)":     "2147483647 cannot be cast to DECIMAL(5",
		"s->>'a'":              "it's 5 is not valid JSON",
	} {
		u := newUser(t, "CREATE TABLE v (i INT, b BIGINT, s STRING) WITH ("+p.options()+toTheEnd+");\nCREATE TABLE db.t AS SELECT "+expression+" AS c FROM v;")
		u.fails("run", "job.sql")
		out := u.fails(onFlink(t, "--flink-set", "restart-strategy.type=none")...)
		require.Contains(t, out, "failed on Flink: "+cause)
		require.Less(t, strings.Count(out, "\n"), 7, out)
		s := u.status()
		require.Equal(t, "FAILED", s.Flink.State)
		require.Contains(t, s.Flink.Failure, cause)
	}
}
