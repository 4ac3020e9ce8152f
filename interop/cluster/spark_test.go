package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/interop/servers"
)

func onSpark(t *testing.T, more ...string) []string {
	return append([]string{"sql", "--engine", "spark", "--remote", spark(t)}, more...)
}

func TestSparkPrintsAsUsual(t *testing.T) {
	u := newUser(t, "")
	u.run("sql", `CREATE TABLE db.t AS SELECT i AS id, 'é' || i AS s, i * 1.5 AS d, i / 4 AS x, TIMESTAMP '2026-01-05 03:04:05.678' AS ts, TIMESTAMP_NTZ '2026-01-05 03:04:05' AS wall,
		DATE '2026-01-05' AS day, [i, NULL] AS list, {a: i} AS props, MAP {'k': i} AS tags, 'a'::BLOB AS bytes, nullif(i, 1) AS maybe FROM range(3) t(i)`)
	for _, query := range []string{"SELECT * FROM db.t ORDER BY id", "SELECT id, s FROM local.db.t WHERE id < 0"} {
		for _, format := range []string{"table", "csv", "json"} {
			flags := []string{"--set", "table.local-time-zone=Asia/Tokyo", "--format", format, query}
			require.Equal(t, u.run(append([]string{"sql"}, flags...)...), u.run(onSpark(t, flags...)...))
		}
	}
	// Larger than one of gRPC's usual messages, and than one batch.
	require.Equal(t, 30_001, strings.Count(u.run(onSpark(t, "--format", "csv", "SELECT id, repeat('x', 500) FROM range(30000)")...), "\n"))
	require.Equal(t, "a\nit's; so\n", u.run(onSpark(t, "--format", "csv", `/* a comment; here */ -- and; here
		SELECT 'it\'s; so' AS a;`)...))

	u.run(onSpark(t, `MERGE INTO db.t USING (SELECT 1 AS id) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET s = 'merged'; USE db; DELETE FROM t WHERE id = 2`)...)
	require.Equal(t, []string{"s", "merged", "é0"}, u.rows("SELECT s FROM db.t"))

	out := u.fails(onSpark(t, "SELECT 1;\nSELECT id,\n  'é', nope FROM db.t")...)
	require.Contains(t, out, "line 3: Spark: [UNRESOLVED_COLUMN")
	require.True(t, strings.HasSuffix(out, "\n    'é', nope FROM db.t\n         ^\n"), out)
	for query, cause := range map[string]string{"SELEC 1": "PARSE_SYNTAX_ERROR", "SELECT 1 / (id - id) FROM db.t": "DIVIDE_BY_ZERO", "CALL system.rewrite_data_files('db.none')": "db.none"} {
		out = u.fails(onSpark(t, query)...)
		require.Contains(t, out, cause)
		require.Less(t, strings.Count(out, "\n"), 5, out)
	}
}

func TestSparkCompactsBesideAJob(t *testing.T) {
	p, all := newTopic(t, 1), events(1200)
	u := newUser(t, "SET 'maintenance.enabled' = 'false';\n"+clicks(p.options()+history)+"CREATE TABLE db.large AS "+windows["db.large"]+";\nCREATE TABLE db.tumble AS "+windows["db.tumble"])
	job := servers.Start(t, u.command("run", "job.sql"))
	for round := range 12 {
		p.send(all[p.sent : p.sent+100]...)
		if round%4 == 3 { // as the job takes these in
			for _, table := range []string{"db.large", "db.tumble"} {
				out := u.run(onSpark(t, "--format", "json", fmt.Sprintf("CALL system.rewrite_data_files(table => '%s', options => map('min-input-files', '2'))", table))...)
				require.Contains(t, out, `"added_data_files_count":1`)
			}
		}
		u.awaitRead(p.sent)
	}
	job.Signal(syscall.SIGTERM)
	require.Zero(t, job.Wait(), job.Output())
	u.run("fold", "job.sql")
	require.Equal(t, u.rows("WITH clicks AS (FROM db.clicks) "+windows["db.large"]), u.rows("FROM db.large"))
	require.Equal(t, u.rows("WITH clicks AS (FROM db.clicks) FROM ("+windows["db.tumble"]+") WHERE window_end <= (SELECT max(window_end) FROM db.tumble)"), u.rows("FROM db.tumble"))
}

func TestExportedSettingsAttachSpark(t *testing.T) {
	u := newUser(t, "")
	u.write("init.sql", "CREATE CATALOG other WITH ('type' = 'hadoop', 'warehouse' = 'other');")
	u.run("sql", "--init", "init.sql", "CREATE TABLE db.t AS SELECT 1 AS a; CREATE TABLE other.db.t AS SELECT 2 AS a")
	var settings []string
	for line := range strings.Lines(u.run("export", "--to", "spark", "--init", "init.sql")) {
		if words := strings.Fields(line); words[0] != "#" {
			settings = append(settings, strings.Join(words, "="))
		}
	}
	require.Equal(t, "1\n2", servers.Spark(t, settings...).SQL(t, "SELECT a FROM db.t UNION ALL SELECT a FROM other.db.t ORDER BY a"))
	_, err := os.Stat(filepath.Join(u.dir, "other", "db", "t"))
	require.NoError(t, err)
}
