package tablesql

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"serac/internal/session"
	"serac/internal/sql/duck"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

// stored writes rows as a job does, and returns the files without committing them.
func (c *client) stored(query, prefix string) []lake.DataFile {
	c.Helper()
	files, err := tableio.Write(c.Context(), c.runner.conn, c.table("db.t"), query, tableio.WriteOptions{NamePrefix: prefix})
	require.NoError(c, err)
	return files
}

func (c *client) commitAsJob(files []lake.DataFile) {
	c.Helper()
	_, err := c.table("db.t").Commit(c.Context(), lake.Change{Add: files, Properties: func(s lake.Snapshot) map[string]string {
		return map[string]string{lake.MarkerPrefix + "clicks": fmt.Sprintf(`{"epoch":1,"nonce":"n","sequence":%d,"snapshot":%d}`, s.Sequence, s.ID)}
	}})
	require.NoError(c, err)
}

func TestMaintenanceLeavesAJobWhatItNeeds(t *testing.T) {
	c := newClient(t)
	c.run(threeRows)
	c.commitAsJob(c.stored("SELECT 4, 0", tableio.ProvisionalPrefix))
	marked := c.table("db.t").Head().ID
	pending := c.stored("SELECT 5, 0", "")
	c.run("INSERT INTO db.t VALUES (6, 0); CALL system.rewrite_data_files('db.t', options => map('rewrite-all', 'true'))")
	c.want("SELECT file_path LIKE '%/provisional-%', record_count FROM db.t.files", "false,4", "true,1")

	c.run("CALL system.expire_snapshots('db.t', now())")
	require.Contains(t, c.notes.String(), "job clicks still needs 2 older snapshots")
	snapshots := c.table("db.t").Snapshots()
	require.Len(t, snapshots, 3)
	require.Equal(t, marked, snapshots[0].ID)

	c.want("CALL system.remove_orphan_files('db.t', now(), force => true)")
	require.FileExists(t, pending[0].Path())
}

func TestOnlyAJobChangesItsMarker(t *testing.T) {
	c := newClient(t)
	c.run(threeRows)
	c.commitAsJob(nil)
	marker := c.table("db.t").Properties()[lake.MarkerPrefix+"clicks"]
	for _, sql := range []string{
		"ALTER TABLE db.t SET TBLPROPERTIES ('serac.marker.clicks' = '{}')",
		"ALTER TABLE db.t UNSET TBLPROPERTIES ('serac.marker.clicks')",
		"CREATE TABLE db.u (a INT) TBLPROPERTIES ('serac.marker.clicks' = '{}')",
	} {
		require.ErrorContains(t, c.try(sql), "only the job may change it")
	}
	c.run("SHOW CREATE TABLE db.t")
	require.NotContains(t, c.rows.String(), "marker")
	c.run("CREATE OR REPLACE TABLE db.t (id INT, n INT)")
	require.Equal(t, marker, c.table("db.t").Properties()[lake.MarkerPrefix+"clicks"])
	require.Nil(t, c.table("db.t").Head().Parent)
}

// adopt makes db.t a table over one file outside its folder, which like Hive's has
// no extension, no field ids and no partition column.
func (c *client) adopt() (path string) {
	c.run(`CREATE TABLE db.t (id INT, name STRING, day DATE) PARTITIONED BY (day) TBLPROPERTIES ('schema.name-mapping.default' =
		'[{"field-id": 1, "names": ["id"]}, {"field-id": 2, "names": ["name"]}, {"field-id": 3, "names": ["day"]}]')`)
	path = filepath.Join(c.TempDir(), "000000_0")
	require.NoError(c, c.runner.conn.Exec(c.Context(), "COPY (FROM (VALUES (1, 'a'), (2, 'b')) v(id, name)) TO "+duck.Literal(path)+" (FORMAT parquet)"))
	const day = "AQAAAA==" // 1970-01-02
	file, err := c.table("db.t").DecodeFile(fmt.Appendf(nil, `{"path": %q, "rows": 2, "bytes": 1, "partition": {"1000": %q}}`, path, day))
	require.NoError(c, err)
	_, err = c.table("db.t").Commit(c.Context(), lake.Change{Add: []lake.DataFile{file}})
	require.NoError(c, err)
	return path
}

func TestAdoptedFilesAreReadByNameAndNeverDeleted(t *testing.T) {
	c := newClient(t)
	path := c.adopt()
	c.want("FROM db.t WHERE day = '1970-01-02'", "1,a,1970-01-02", "2,b,1970-01-02")
	// In the adopted file, "name" must go on meaning the renamed column.
	c.run("ALTER TABLE db.t RENAME COLUMN name TO label; ALTER TABLE db.t ADD COLUMN name STRING")
	rows := []string{"1,a,1970-01-02,", "2,b,1970-01-02,"}
	c.want("FROM db.t", rows...)
	require.Contains(t, c.table("db.t").Properties()["schema.name-mapping.default"], `["name","label"]`)
	c.run("CALL system.rewrite_data_files('db.t', options => map('rewrite-all', 'true')); CALL system.expire_snapshots('db.t', now())")
	c.want("FROM db.t", rows...)
	require.FileExists(t, path)

	c.run("DROP TABLE db.t PURGE")
	path = c.adopt()
	c.run("ALTER TABLE db.t UNSET TBLPROPERTIES ('schema.name-mapping.default')")
	require.ErrorContains(t, c.try("FROM db.t"), "has no field ids")
	c.run("DROP TABLE db.t PURGE")
	require.FileExists(t, path)
	require.NoDirExists(t, filepath.Join(c.warehouse, "db", "t"))
}

func TestOnlyTrueOrphansGo(t *testing.T) {
	c := newClient(t)
	c.run(threeRows)
	folder := c.table("db.t").Location()
	plant := func(name string, age time.Duration) string {
		path := filepath.Join(folder, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, nil, 0o644))
		require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-age)))
		return path
	}
	const old = 100 * time.Hour
	orphans := []string{plant("data/lost.parquet", old), plant("data/staging-00000000-0000-0000-0000-000000000000/rows/half", old), plant("metadata/lost.avro", old)}
	spared := []string{plant("data/young.parquet", time.Hour), plant("data/notes.txt", old), plant("export/theirs.parquet", old), plant("metadata/version-hint.text", old)}
	c.want("CALL system.remove_orphan_files(table => 'db.t', dry_run => true)", orphans...)
	require.FileExists(t, orphans[0])
	require.ErrorContains(t, c.try("CALL system.remove_orphan_files('db.t', now())"), "less than 24 hours old")
	c.want("CALL system.remove_orphan_files('db.t')", orphans...)
	require.NoFileExists(t, orphans[0])
	require.NoDirExists(t, filepath.Dir(filepath.Dir(orphans[1])))
	for _, path := range spared {
		require.FileExists(t, path)
	}
	c.want("SELECT count(*) FROM db.t", "3")
}

func TestOrphanRemovalSeesACommitMadeWhileItRuns(t *testing.T) {
	c := newClient(t)
	c.run(threeRows)
	first := true
	c.hooked(func(op, _ string, call func() error) error {
		if op == "list" && first {
			first = false
			c.run("INSERT INTO db.t VALUES (4, 40)")
		}
		return call()
	}).want("CALL system.remove_orphan_files('db.t', now() + INTERVAL 1 DAY, force => true)")
	c.want("SELECT count(n) FROM db.t", "4")
}

func TestOrphanRemovalStopsWhenItCannotBeSure(t *testing.T) {
	c := newClient(t)
	c.run(threeRows)
	const remove = "CALL system.remove_orphan_files('db.t', now(), force => true)"
	table := c.table("db.t")

	// The table knows a file under another spelling of its folder.
	link := filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(table.Location(), link))
	file := c.stored("SELECT 4, 40", "")[0]
	respelled, err := table.DecodeFile(fmt.Appendf(nil, `{"path": %q, "rows": 1, "bytes": 1}`, filepath.Join(link, "data", file.Name())))
	require.NoError(t, err)
	_, err = table.Commit(t.Context(), lake.Change{Add: []lake.DataFile{respelled}})
	require.NoError(t, err)
	require.ErrorContains(t, c.try(remove), "may be the same file")
	mapped := openClient(t, session.Options{Warehouse: c.warehouse, MapPaths: []string{"file:" + link + "=" + table.Location()}})
	mapped.want(remove)

	c.run("CREATE TABLE db.other LOCATION " + duck.Literal(table.Location()) + " AS SELECT 1 AS a")
	require.ErrorContains(t, mapped.try(remove), "another table")
	c.want("SELECT sum(a), (SELECT sum(id) FROM db.t) FROM db.other", "1,10")
}

func TestANewTableNeverSharesTheFolderOfARenamedOne(t *testing.T) {
	c := newClient(t)
	c.run(threeRows + "ALTER TABLE db.t RENAME TO db.old;" + threeRows)
	require.NotEqual(t, c.table("db.old").Location(), c.table("db.t").Location())
	c.run("CALL system.remove_orphan_files('db.t', now(), force => true); DROP TABLE db.t PURGE")
	c.want("SELECT sum(n) FROM db.old", "60")
}

func TestMergeOnReadRewritesNoDataFile(t *testing.T) {
	for _, version := range []string{"2", "3"} {
		c := newClient(t)
		c.run("CREATE TABLE db.t TBLPROPERTIES ('format-version' = '" + version + "', 'write.delete.mode' = 'merge-on-read') AS FROM range(5) r(id)")
		data := c.run("SELECT file_path FROM db.t.data_files")
		c.run("DELETE FROM db.t WHERE id = 1; DELETE FROM db.t WHERE id IN (1, 3)")
		require.Contains(t, c.notes.String(), "1 row removed")
		c.want("FROM db.t", "0", "2", "4")
		c.want("SELECT file_path FROM db.t.data_files", data...)
		// Format 3 allows one deletion vector for a file, so the second includes the first.
		c.want("SELECT record_count FROM db.t.delete_files", "2")
	}
}

func TestASortedCompactionGivesFilesSeparateRanges(t *testing.T) {
	c := newClient(t)
	c.run("CREATE TABLE db.t AS SELECT (hash(n) % 1000000)::BIGINT AS k, md5(n::STRING) AS pad FROM range(500000) r(n)")
	c.run("CALL system.rewrite_data_files('db.t', 'sort', 'k', map('target-file-size-bytes', '1000000'))")
	c.want("SELECT count(*) > 2 FROM db.t.files", "true")
	plan, err := c.table("db.t").Plan(t.Context(), c.table("db.t").Head(), lake.Filter{Op: lake.Equal, Field: 1, Value: int64(400_000)})
	require.NoError(t, err)
	require.Len(t, plan.Tasks, 1)
}

func TestTimeTravelPastTheLogUsesARestorePoint(t *testing.T) {
	c := newClient(t)
	c.run(threeRows + `ALTER TABLE db.t CREATE TAG "serac-restore-j-1"`)
	point := c.table("db.t").Head()
	c.run("INSERT INTO db.t VALUES (4, 40)")
	then := "TIMESTAMP " + duck.Literal(c.table("db.t").Head().Time.Format(time.RFC3339Nano))
	c.run("DELETE FROM db.t WHERE id = 1; CALL system.expire_snapshots('db.t', now() + INTERVAL 1 DAY)")
	for sql, want := range map[string]string{"SELECT count(*) FROM db.t TIMESTAMP AS OF " + then: "3", "SELECT count(*) FROM changes('db.t', " + then + ")": "2"} {
		c.want(sql, want)
		require.Contains(t, c.notes.String(), "uses restore point serac-restore-j-1")
	}
	require.ErrorContains(t, c.try("FROM db.t TIMESTAMP AS OF '2001-01-01'"), "its history starts at "+point.Time.Format("2006-01-02 15:04:05.000"))
	c.run("CALL system.rollback_to_timestamp('db.t', " + then + ")")
	require.Equal(t, point.ID, c.table("db.t").Head().ID)
}
