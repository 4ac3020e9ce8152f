package postgres

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"serac/internal/stream/checkpoint"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

func TestAClientReachesOnlyTables(t *testing.T) {
	r, dir := newRig(t, Options{Writable: true}), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "own.csv"), []byte("serac_time\nprivate\n"), 0o600))
	t.Setenv("OWN", "private")
	r.owner("CREATE TABLE job_j.checkpoints (a INT)")
	catalog, _ := r.session.Current()
	for name, text := range map[string]string{"file": "FROM read_csv('DIR/own.csv')", "setting": "SELECT current_setting('temp_directory')"} {
		query := lake.ViewQuery{Texts: map[string]string{"duckdb": strings.ReplaceAll(text, "DIR", dir)},
			Schema: arrow.NewSchema([]arrow.Field{{Name: "a", Type: arrow.BinaryTypes.String, Nullable: true}}, nil)}
		_, err := catalog.CreateView(t.Context(), lake.Ident{Namespace: []string{"shop"}, Name: name}, query, nil)
		require.NoError(t, err)
	}
	const spark = "SET 'table.sql-dialect' = 'spark'\x00"
	for want, statements := range map[string][]string{
		"a client": {
			"FROM 'DIR/own.csv'", "FROM read_text('DIR/own.csv')", "SELECT (FROM glob('DIR/*'))", "FROM query('SELECT 1')", "FROM duckdb_settings()",
			"FROM iceberg_scan('DIR/v1.json')", "FROM shop.file", "DESCRIBE 'DIR/own.csv'", "SUMMARIZE 'DIR/own.csv'", "PIVOT 'DIR/own.csv' ON serac_time",
			"FROM shop.sales VERSION AS OF (FROM 'DIR/own.csv')", "FROM range((SELECT count(*) FROM 'DIR/own.csv'))",
			"WITH serac_input AS (SELECT 1) FROM serac_tumble('DIR/own.csv', 1, 1, 0, 0)",
			"CREATE FUNCTION f() AS (FROM read_csv('DIR/own.csv')); SELECT f()", "CREATE TEMP VIEW v AS FROM 'DIR/own.csv'",
			"UPDATE shop.sales SET item = (FROM 'DIR/own.csv')", "MERGE INTO shop.sales USING 'DIR/own.csv' ON true WHEN MATCHED THEN DELETE",
			"COPY (SELECT 1) TO 'DIR/out.csv'", "CREATE TABLE shop.t (a INT) LOCATION 'DIR/t'", "CREATE SCHEMA s WITH ('location' = 'DIR/s')",
			"ALTER TABLE shop.sales SET TBLPROPERTIES ('write.data.path' = 'DIR/d')", "CREATE VIEW shop.v TBLPROPERTIES ('location' = 'DIR/v') AS SELECT 1",
			"CALL system.register_table('shop.t', 'DIR/v1.json')", "CALL system.remove_orphan_files('shop.sales', location => 'DIR')",
			"CALL system.rewrite_data_files('shop.sales', where => 'item IN (FROM ''DIR/own.csv'')')",
			"CREATE CATALOG c WITH ('type' = 'hadoop', 'warehouse' = 'DIR')", "SET 'memory.limit' = '9 GB'", "SET 'spark.wap.id' = '${OWN}'",
			spark + "SELECT * FROM read_csv('DIR/own.csv')",
		},
		"does not exist": {`FROM "DIR/own.csv"`, "FROM csv.`DIR/own.csv`", "FROM duckdb_tables", "FROM memory.serac_pg.stored"},
		"no function": {
			"FROM shop.setting", "SELECT getvariable('a')", "SELECT json_serialize_plan('SELECT 1')", "SELECT a.current_setting() FROM (SELECT 'threads' a)",
			"CREATE TABLE shop.t (a STRING DEFAULT main.current_setting('threads')) WITH ('format-version' = '3')",
			"SELECT date_format(now(), main.current_setting('temp_directory'))", "SELECT serac_push(1, 1)",
		},
		"only a query":            {"WITH a AS (COPY (SELECT 1) TO 'DIR/out.csv') FROM a", "FROM (SHOW ALL TABLES)"},
		"could be taken for":      {`WITH RECURSIVE "DIR/own.csv" AS (FROM "DIR/own.csv" UNION SELECT '') FROM "DIR/own.csv"`, `CREATE TABLE "../t" (a INT)`},
		"expected a statement":    {"ATTACH 'DIR/a.db'", "LOAD json", "PRAGMA version"},
		"there is no setting":     {"SELECT current_setting('temp_directory')"},
		"only the job may change": {"INSERT INTO job_j.checkpoints VALUES (1)", "DROP SCHEMA JOB_J CASCADE", "ALTER TABLE job_j.checkpoints RENAME TO a"},
	} {
		for _, statement := range statements {
			c := r.connect()
			if first, rest, found := strings.Cut(statement, "\x00"); found {
				c.gives(first, "SET")
				statement = rest
			}
			assert.NotContains(t, c.fails(strings.ReplaceAll(statement, "DIR", dir), "", want).Message, "private")
		}
	}
	left, _ := os.ReadDir(dir)
	assert.Len(t, left, 1)

	c := r.connect()
	for _, allowed := range []string{
		"SELECT count(*) FROM shop.sales.snapshots", "SELECT count(DISTINCT _change_type) FROM changes('shop.sales', NULL)",
		"WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i FROM n) FROM n",
		"SELECT count(*) FROM (PIVOT shop.sales ON item USING sum(id) GROUP BY price) WHERE tea = 1",
		"SELECT count(*) FROM SESSION(TABLE shop.sales, DESCRIPTOR(sold), INTERVAL '1' HOUR) WHERE id = 1",
		"SELECT n FROM shop.sales MATCH_RECOGNIZE (ORDER BY sold MEASURES A.id AS n PATTERN (A B) DEFINE B AS B.id > A.id)",
		"SELECT system.bucket(1, id) + 1 FROM shop.sales WHERE item ILIKE 'T%' AND date_format(sold, 'yyyy') = '2026' AND id IS DISTINCT FROM 2",
	} {
		c.gives(allowed, "1")
	}
	c.gives("SET 'table.sql-dialect' = 'spark'", "SET")
	c.gives(`SELECT size(split("a b", ' ')), hash(1) < 0 FROM shop.sales LATERAL VIEW explode(array(1)) e AS x WHERE id = x`, "2 t")
}

// The test plays a job that has given its second epoch to one table, and then stalls.
func TestAJobsTablesAreReadAtOneEpoch(t *testing.T) {
	r, ctx := newRig(t, Options{}), t.Context()
	r.owner("CREATE TABLE shop.a (n INT); CREATE TABLE shop.b (n INT); CREATE TABLE shop.quiet (n INT)")
	catalog, _ := r.session.Current()
	store := checkpoint.Open(catalog, "j", t.TempDir())
	load := func(name string) *lake.Table {
		table, err := catalog.Load(ctx, lake.Ident{Namespace: []string{"shop"}, Name: name})
		require.NoError(t, err)
		return table
	}
	commit := func(epoch int64, age time.Duration, owed ...string) (publish func(string)) {
		c := &checkpoint.Checkpoint{Job: "j", Epoch: epoch, Nonce: time.Now().String(), Time: time.Now().Add(-age), Sinks: map[string]*checkpoint.Sink{}}
		for _, name := range owed {
			c.Sinks[name] = &checkpoint.Sink{UUID: load(name).UUID(), Pending: &checkpoint.Pending{}}
		}
		require.NoError(t, store.Commit(ctx, c, ""))
		return func(name string) {
			files, err := tableio.Write(ctx, r.session.Duck(), load(name), "SELECT 1", tableio.WriteOptions{})
			require.NoError(t, err)
			_, err = load(name).Commit(ctx, lake.Change{Add: files, Properties: func(s lake.Snapshot) map[string]string {
				marker, _ := json.Marshal(checkpoint.Marker{Epoch: epoch, Nonce: c.Nonce, Sequence: s.Sequence, Snapshot: s.ID})
				return map[string]string{checkpoint.MarkerKey("j"): string(marker)}
			}})
			require.NoError(t, err)
		}
	}
	c := r.connect()
	const counts = "SELECT (SELECT count(*) FROM shop.a), (SELECT count(*) FROM shop.b), (SELECT count(*) FROM shop.quiet)"
	publish := commit(1, time.Hour, "a", "b", "quiet")
	publish("a")
	publish("b")
	publish("quiet")
	publish = commit(2, time.Hour, "a", "b")
	publish("a")
	c.gives(counts, "1 1 1")
	c.gives("SELECT count(*) FROM shop.a", "2")
	publish("b")
	c.gives(counts, "2 2 1")

	publish = commit(3, -time.Second, "a", "b")
	publish("a")
	waited := make(chan struct{})
	go func() {
		defer close(waited)
		c.gives(counts, "3 3 1")
	}()
	r.await(1, 1)
	publish("b")
	<-waited
}
