package interop

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"serac/interop/servers"
)

// mirrorForOthers has four other engines read a mirror's tables, with their deletes not compacted.
func mirrorForOthers(e engines) {
	m := postgresUser(e.t, logicalPostgres(e.t))
	m.dir = e.dir
	tables := []string{"keyed2", "keyed3", "keyless2", "keyless3"}
	withVectors := []string{"m.keyed3", "m.keyless3"}
	inEach := func(statements ...string) {
		for _, table := range tables {
			m.exec(strings.ReplaceAll(strings.Join(statements, "; "), "@", table))
		}
	}
	inEach("CREATE TABLE @ (id INT, name TEXT, n INT, price NUMERIC(8, 2), day DATE)",
		"INSERT INTO @ SELECT i, 'name ' || i, i % 3, i * 1.25, DATE '2026-01-01' + i FROM generate_series(1, 40) i")
	for _, version := range []int{2, 3} {
		m.exec(fmt.Sprintf(`ALTER TABLE keyed%d ADD PRIMARY KEY (id); ALTER TABLE keyless%[1]d REPLICA IDENTITY FULL;
			INSERT INTO keyless%[1]d SELECT k.* FROM keyless%[1]d k, generate_series(1, 2) WHERE id IN (1, 4, 5)`, version))
	}
	e.inSerac(`CREATE TABLE m.keyed3 (id INT) TBLPROPERTIES ('format-version' = '3');
		CREATE TABLE m.keyless3 (id INT) TBLPROPERTIES ('format-version' = '3')`)
	m.once()
	const deleteOne = "DELETE FROM @ WHERE ctid = (SELECT min(ctid) FROM @ WHERE id = %d)"

	inEach("UPDATE @ SET name = '東京', price = NULL WHERE id IN (1, 2)", "UPDATE @ SET id = 103 WHERE id = 3", fmt.Sprintf(deleteOne, 4))
	m.once()
	e.allRead(m, tables, withVectors...)

	inEach("ALTER TABLE @ RENAME name TO title", "ALTER TABLE @ ADD name TEXT")
	inEach("UPDATE @ SET name = 'new' WHERE id IN (2, 6)", fmt.Sprintf(deleteOne, 5))
	m.once()
	e.allRead(m, tables, withVectors...)

	inEach("ALTER TABLE @ ALTER n TYPE BIGINT, ALTER day TYPE TEXT")
	m.once()
	inEach("UPDATE @ SET n = 5000000000, day = 'soon' WHERE id = 7", "UPDATE @ SET id = 3 WHERE id = 8", fmt.Sprintf(deleteOne, 1))
	m.once()
	e.allRead(m, tables, withVectors...)

	e.inSerac("CALL system.rewrite_data_files('m.keyed3'); CALL system.rewrite_data_files('m.keyless3')")
	e.allRead(m, tables)
}

// allRead requires that each engine has some mirrored tables' columns and rows as the database does.
// Two of them have files of position deletes.
func (e engines) allRead(m *mirrorUser, tables []string, withVectors ...string) {
	e.t.Helper()
	var files []string
	for _, table := range tables {
		files = append(files, fmt.Sprintf("SELECT '%s' AS t, content, file_format FROM m.%[1]s.files", table))
	}
	require.Equal(e.t, "2,"+fmt.Sprint(len(withVectors)), e.sql(`SELECT count(DISTINCT t) FILTER (file_format = 'PARQUET'),
		count(DISTINCT t) FILTER (file_format = 'PUFFIN') FROM (`+strings.Join(files, " UNION ALL ")+") WHERE content = 1"))
	m.equal(tables...)
	want, inSpark := map[string][]string{}, map[string][]string{}
	script := servers.Project("interop", "python", "read_engines.py")
	cmd := exec.Command(servers.Tool(e.t, "python", "bin", "python"), script, e.path("warehouse"))
	cmd.Dir, cmd.Env = e.dir, servers.Env("PYTHONPATH="+servers.Tool(e.t, "readers"), "HOME="+e.dir, "TMPDIR="+e.dir)
	for _, table := range tables {
		name := "m." + table
		cmd.Args = append(cmd.Args, name)
		columns := strings.Join(m.ask("SELECT column_name FROM information_schema.columns WHERE table_name = '"+table+
			"' ORDER BY ordinal_position"), ",")
		rows := m.ask("SELECT array_to_string(ARRAY[" + strings.ReplaceAll(columns, ",", "::text, ") + "::text], ',', '') FROM " + table)
		want[name] = append([]string{columns}, slices.Sorted(slices.Values(rows))...)
		rows = strings.Split(e.spark.SQL(e.t, "SELECT * FROM "+name), "\n")
		inSpark[name] = append([]string{strings.ReplaceAll(e.spark.SQL(e.t, "SHOW COLUMNS IN "+name), "\n", ",")},
			slices.Sorted(slices.Values(rows))...)
	}
	out, err := output(cmd)
	require.NoError(e.t, err)
	got := map[string]map[string][]string{"Spark": inSpark}
	require.NoError(e.t, json.Unmarshal([]byte(out), &got))
	require.Len(e.t, got, 4)
	for _, name := range withVectors {
		require.Contains(e.t, got["ClickHouse"][name][0], "supported only for parquet", "docs/catalogs.md states this limit")
		got["ClickHouse"][name] = want[name]
	}
	for engine, read := range got {
		assert.Equal(e.t, want, read, engine)
	}
}
