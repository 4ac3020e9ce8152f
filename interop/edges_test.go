package interop

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"serac/interop/servers"
)

// The engines, each of which also names the namespace that it writes.
const (
	serac = "serac"
	spark = "spark"
	py    = "pyiceberg"
)

// ownFault says why another engine gets a filter wrong. The test accepts that only
// if the engine also gets it wrong on a copy that Serac did not write.
func ownFault(reader string, p probe) string {
	float := p.column.kind == "float" || p.column.kind == "double"
	switch {
	case float && p.op == ">" && slices.Contains(p.column.values, "NaN") && (reader == py || p.table != "plain"):
		return "Iceberg's and Arrow's comparisons are false for NaN, and Java's put 0.0 above -0.0"
	case reader == spark && float && p.op == "=" && strings.HasSuffix(p.value(), "0.0") && p.table != "plain":
		return "Java tells a partition of -0.0 from one of 0.0"
	case reader == spark && p.column.kind == "uuid" && (p.op == "<" || p.op == ">"):
		return "Java orders UUIDs as signed numbers, and Spark as text"
	case reader == py && float && p.op == "=" && p.row == 0:
		return "PyIceberg takes a constant below the lowest finite FLOAT to match nothing"
	case reader == py && p.table == "uuids":
		return "PyIceberg compares a partition's UUID with the constant's bytes"
	case reader == py && (p.column.name == "list" || p.column.name == "pairs"):
		return "PyIceberg cannot filter by a list or a map"
	}
	return ""
}

// unwritten says why an engine has no copy of a table, by the copy's name.
var unwritten = map[string]string{
	"spark.times":        "Spark has no TIME, and cannot read this table either",
	"pyiceberg.floats":   "PyIceberg fails on a partition of NaN",
	"pyiceberg.doubles":  "PyIceberg fails on a partition of NaN",
	"pyiceberg.uuids":    "PyIceberg cannot group rows by a UUID",
	"pyiceberg.prefixes": "PyIceberg cannot truncate bytes",
}

// TestEdgeValues has each engine write the same edge values under every type, transform and
// change of schema. Serac then filters every copy, and the others filter Serac's.
func TestEdgeValues(t *testing.T) {
	u := newUser(t)
	t.Parallel()
	e := engines{u, servers.Spark(t, append(sparkOnWarehouse(u), "spark.sql.defaultCatalog=local")...)}
	probes := map[string][]probe{}
	for _, writer := range []string{serac, py, spark} {
		tables := slices.DeleteFunc(edgeTables(), func(table edgeTable) bool { return unwritten[writer+"."+table.name] != "" })
		e.fill(writer, tables)
		for _, table := range tables {
			probes[serac] = append(probes[serac], table.probes(writer)...)
			if writer == serac {
				probes[py] = append(probes[py], table.probes(writer)...)
			}
			if writer == serac && unwritten[spark+"."+table.name] == "" {
				probes[spark] = append(probes[spark], table.probes(writer)...)
			}
		}
	}
	// PyIceberg stores a NULL map or list of structs as an empty one.
	probes[serac] = slices.DeleteFunc(probes[serac], func(p probe) bool { return p.writer == py && p.column.name == "pairs" })
	var readers sync.WaitGroup
	for reader, probes := range probes {
		readers.Go(func() { e.judge(reader, probes) })
	}
	readers.Wait()

	// What Serac rewrites of Spark's must stay as visible to Spark, for deletes too.
	e.inSpark("INSERT INTO spark.identity (id, s) VALUES (8, 'z')")
	e.inSerac("CALL system.rewrite_manifests('spark.identity')")
	for _, table := range []string{"spark.identity", "serac.identity"} {
		e.play(e.inSpark, "SELECT count(*) FROM "+table+" WHERE s IS NOT NULL AND id < 8", step{"DELETE FROM " + table + " WHERE s = ''", "4"})
	}
}

func (e engines) judge(reader string, probes []probe) {
	var excused []probe
	for i, got := range e.filter(reader, probes) {
		switch p := probes[i]; {
		case got == p.want():
		case ownFault(reader, p) == "":
			e.t.Errorf("%s reads %s: rows %q, not %q", reader, p, got, p.want())
		default:
			p.writer = reader
			if unwritten[reader+"."+p.table] != "" {
				p.writer = spark
			}
			excused = append(excused, p)
		}
	}
	for i, got := range e.filter(reader, excused) {
		assert.NotEqual(e.t, excused[i].want(), got, "%s reads %s rightly, and not Serac's copy", reader, excused[i])
	}
	e.t.Logf("%s made %d filtered reads, of which %d show faults of its own", reader, len(probes), len(excused))
}

func literal(engine string, c edgeColumn, value string) string {
	switch {
	case value == null:
		return "NULL"
	case c.kind == "binary":
		return "unhex('" + value + "')"
	case engine == spark && c.kind == "uuid":
		return "'" + value + "'"
	case engine == spark && c.nested():
		return "from_json('" + value + "', '" + c.kind + "')"
	case c.nested():
		return "CAST(CAST('" + value + "' AS JSON) AS " + c.kind + ")"
	}
	return "CAST('" + value + "' AS " + c.kind + ")"
}

// fill has Serac create the tables, since Spark cannot spell every type, and a writer put the rows in.
func (e engines) fill(writer string, tables []edgeTable) {
	var create, changes []string
	var first, second []part
	for _, table := range tables {
		name, columns := writer+"."+table.name, table.columns
		second = append(second, part{name, columns, table.split, edgeRows})
		if table.before != nil {
			columns = table.before
			first = append(first, part{name, columns, 0, table.split})
		}
		definition := "CREATE TABLE " + name + " (id int"
		for _, c := range whole(columns) {
			definition += ", " + c.name + " " + c.kind
		}
		definition += ")"
		if table.partitions != "" {
			definition += " PARTITIONED BY (" + table.partitions + ")"
		}
		create = append(create, definition)
		for _, change := range table.changes {
			changes = append(changes, "ALTER TABLE "+name+" "+change)
		}
	}
	e.inSerac(strings.Join(create, ";"))
	e.insert(writer, first)
	if writer == spark {
		e.inSpark(strings.Join(changes, ";"))
	} else {
		e.inSerac(strings.Join(changes, ";"))
	}
	e.insert(writer, second)
	if writer == serac { // its manifests are read and written again
		var statements string
		for _, p := range second {
			statements += fmt.Sprintf("INSERT INTO %s (id) VALUES (8); CALL system.rewrite_manifests('%[1]s');"+
				"DELETE FROM %[1]s WHERE id = 8;", p.table)
		}
		e.inSerac(statements)
	}
}

// part is some rows of a table.
type part struct {
	table    string
	columns  []edgeColumn
	from, to int
}

func whole(columns []edgeColumn) []edgeColumn {
	return slices.DeleteFunc(slices.Clone(columns), func(c edgeColumn) bool { return strings.Contains(c.name, ".") })
}

func (e engines) insert(writer string, parts []part) {
	var statements []string
	var requests []map[string]any
	for _, p := range parts {
		names := "id"
		for _, c := range whole(p.columns) {
			names += ", " + c.name
		}
		var selects []string
		var rows []options
		for id := p.from; id < p.to; id++ {
			items, row := fmt.Sprint("SELECT ", id), options{"id": fmt.Sprint(id)}
			for _, c := range whole(p.columns) {
				items += ", " + literal(writer, c, c.cell(id))
				if c.cell(id) != null {
					row[c.name] = c.cell(id)
				}
			}
			selects, rows = append(selects, items), append(rows, row)
		}
		statements = append(statements, "INSERT INTO "+p.table+" ("+names+") "+strings.Join(selects, " UNION ALL "))
		requests = append(requests, map[string]any{"table": p.table, "rows": rows})
	}
	switch writer {
	case serac:
		e.inSerac(strings.Join(statements, ";"))
	case spark:
		e.inSpark(strings.Join(statements, ";"))
	default:
		for i, answer := range e.askPyIceberg(requests) {
			assert.Equal(e.t, "done", answer, parts[i].table)
		}
	}
}

// filter returns, for each probe, the ids of the rows that an engine finds, or its error.
func (e engines) filter(reader string, probes []probe) []string {
	found := make([]string, len(probes))
	selects, requests := make([]string, len(probes)), make([]map[string]any, len(probes))
	for i, p := range probes {
		selects[i] = fmt.Sprintf("SELECT %d AS probe, id FROM %s.%s WHERE %s %s", i, p.writer, p.table, p.column.name, p.op)
		if p.value() != null {
			selects[i] += " " + literal(reader, p.column, p.value())
		}
		requests[i] = map[string]any{"table": p.writer + "." + p.table, "column": p.column.name, "op": p.op, "value": p.value()}
	}
	if reader == py {
		return e.askPyIceberg(requests)
	}
	var rows []string
	if reader == spark {
		rows = e.askSpark(selects, 0, found)
	} else {
		e.write("probes.sql", strings.Join(selects, ";\n"))
		out, err := output(e.command("sql", "--format", "csv", "-f", "probes.sql"))
		assert.NoError(e.t, err)
		rows = strings.Split(out, "\n")
	}
	slices.Sort(rows)
	for _, row := range rows {
		var i, id int
		if _, err := fmt.Sscanf(row, "%d,%d", &i, &id); err == nil {
			found[i] += fmt.Sprint(id)
		}
	}
	return found
}

// askSpark sends many queries as one, and halves a batch that fails until it has the query at fault.
func (e engines) askSpark(selects []string, first int, failures []string) []string {
	const batch = 32
	if len(selects) == 0 {
		return nil
	}
	if len(selects) <= batch {
		out, err := e.spark.Try(strings.Join(selects, " UNION ALL "))
		if err == nil {
			return strings.Split(out, "\n")
		}
		if len(selects) == 1 {
			failures[first] = "error " + err.Error()
			return nil
		}
	}
	half := len(selects) / 2
	return append(e.askSpark(selects[:half], first, failures), e.askSpark(selects[half:], first+half, failures)...)
}

func (e engines) askPyIceberg(requests []map[string]any) []string {
	var in bytes.Buffer
	for _, request := range requests {
		require.NoError(e.t, json.NewEncoder(&in).Encode(request))
	}
	cmd := exec.Command(servers.Tool(e.t, "python", "bin", "python"), "python/edges.py", e.path("warehouse"))
	cmd.Env, cmd.Stdin = servers.Env(), &in
	out, err := output(cmd)
	assert.NoError(e.t, err)
	answers, lines := make([]string, len(requests)), json.NewDecoder(strings.NewReader(out))
	for i := range answers {
		assert.NoError(e.t, lines.Decode(&answers[i]))
	}
	return answers
}
