package interop

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/interop/servers"
)

// hiveFolders returns the folders of the outside data by a table name for each, or none without it.
func hiveFolders(t *testing.T) map[string]string {
	folders := map[string]string{}
	if data := os.Getenv("SERAC_TESTDATA"); data != "" {
		found, err := filepath.Glob(filepath.Join(data, "hive", "*", "table"))
		require.NoError(t, err)
		require.NotEmpty(t, found)
		for _, dir := range found {
			folders["db."+strings.ReplaceAll(filepath.Base(filepath.Dir(dir)), "-", "_")] = dir
		}
	}
	return folders
}

// migratedFolders has Spark write a folder as Hive would, and read it as a table.
func migratedFolders(e engines) {
	folder := "parquet.`" + e.path("events") + "`"
	write := func(dir, query string) {
		e.inSpark("INSERT OVERWRITE DIRECTORY '" + e.path("events/"+dir) + "' USING parquet " + query)
	}
	write("dt=2026-01-01/code=007", "SELECT 1 AS id, timestamp '1969-12-31 23:59:59.5' AS seen, named_struct('tags', array('a')) AS u")
	write("dt=__HIVE_DEFAULT_PARTITION__/code=a+b%2Fc", "SELECT 2 AS id, timestamp '2026-01-02 03:04:05' AS seen")
	e.run("migrate", "events", "db.events")
	e.agree("SELECT id, code FROM db.events WHERE dt IS NULL AND seen = timestamp '2026-01-02 03:04:05'", "2,a+b/c")
	e.agree("SELECT id, code FROM db.events WHERE dt = date '2026-01-01' AND seen = timestamp '1969-12-31 23:59:59.5'", "1,007")

	// Other letter case, a wider type and new fields, in a table whose column was renamed.
	e.inSerac("ALTER TABLE db.events RENAME COLUMN id TO n")
	write("dt=2026-01-03/code=x", "SELECT 5000000000 AS ID, 1.5 AS price, named_struct('tags', array('b'), 'age', 3) AS u")
	e.run("migrate", "events", "db.events", "--sync")
	const query = "SELECT n, code, price, u.age FROM db.events ORDER BY n"
	e.agree(query, "1,007,, 2,a+b/c,, 5000000000,x,1.5,3")
	require.Equal(e.t, "[a]\n[b]", e.spark.SQL(e.t, "SELECT CAST(u.tags AS string) FROM db.events WHERE u.tags IS NOT NULL ORDER BY n"))

	// What Spark does to the table is found by shadow, and leaves the folder alone.
	e.play(e.inSpark, query, step{"CALL system.rewrite_data_files(table => 'db.events', options => map('rewrite-all', 'true'))", "1,007,, 2,a+b/c,, 5000000000,x,1.5,3"})
	e.run("shadow", "events", "db.events")
	e.inSpark("UPDATE db.events SET price = 2.5 WHERE n > 2")
	_, err := e.spark.Try("CALL system.expire_snapshots('db.events', timestamp '2999-01-01 00:00:00', 1)")
	require.ErrorContains(e.t, err, "GC is disabled", "it would delete the folder's files")
	e.inSerac("CALL system.expire_snapshots('db.events', now(), 1)")
	report, err := output(e.command("shadow", "events", "db.events"))
	require.Error(e.t, err)
	require.Contains(e.t, report, "column price: values differ")
	require.Equal(e.t, "3", e.spark.SQL(e.t, "SELECT count(*) FROM "+folder))

	for table, dir := range hiveFolders(e.t) {
		e.run("migrate", dir, table)
		rows := func(from string) []string {
			return strings.Split(e.spark.SQL(e.t, "SELECT CAST(struct(*) AS string) FROM "+from), "\n")
		}
		require.ElementsMatch(e.t, rows("parquet.`"+dir+"`"), rows(table), table)
	}
}

func TestPyIcebergReadsMigratedTables(t *testing.T) {
	u := newUser(t)
	for dir, rows := range map[string]string{"dt=2026-01-01/code=007": "id\n1\n", "dt=__HIVE_DEFAULT_PARTITION__/code=a+b%2Fc": "id,note\n2,n\n"} {
		u.write("rows.csv", rows)
		u.write("events/"+dir+"/_SUCCESS", "")
		u.run("convert", "rows.csv", "events/"+dir+"/part-0.parquet")
	}
	u.run("migrate", "events", "db.events")
	scans := []pyScan{{Table: "db.events"}, {Table: "db.events", Filter: "dt IS NULL"}}
	for table, dir := range hiveFolders(t) {
		u.run("migrate", dir, table)
		scans = append(scans, pyScan{Table: table})
	}
	got := u.pyIceberg(scans...)
	require.Equal(t, []string{"1 None 2026-01-01 007", "2 n None a+b/c"}, got[0].Rows)
	require.Equal(t, []string{"2 n None a+b/c"}, got[1].Rows)
	require.Equal(t, 1, got[1].Files)
	asPython := strings.NewReplacer(",,", " None None", ",", " ", ".001Z", ".001000+00:00", "Z", "+00:00")
	for i, scan := range scans[2:] {
		require.ElementsMatch(t, strings.Split(asPython.Replace(u.sql("FROM "+scan.Table)), "\n"), got[i+2].Rows, scan.Table)
	}
}

// migrateFromS3 moves a folder of objects into a table of the user's catalog, and keeps it level.
func migrateFromS3(u *user, store *servers.S3Server) {
	root := strings.ReplaceAll(u.t.Name(), "/", "-") // catalogs share the bucket
	upload := func(key, rows string) {
		u.write("rows.csv", rows)
		u.run("convert", "rows.csv", "rows.parquet", "--overwrite")
		content, err := os.ReadFile(u.path("rows.parquet"))
		require.NoError(u.t, err)
		require.NoError(u.t, store.Put(root+"/events/"+key, string(content)))
	}
	folder := "s3://" + servers.Bucket + "/" + root + "/events"
	upload("code%3D007/000000_0", "id\n1\n")
	upload("code%3Da%2Bb%252Fc/000000_0", "id\n2\n")
	require.NoError(u.t, store.Put(root+"/events/_SUCCESS", ""))
	require.NoError(u.t, store.Put(root+"/events_other/part-0.parquet", "not this folder's"))
	u.run("migrate", folder, "old.events")
	u.run("migrate", folder, "old.copy", "--copy")
	upload("code%3D007/000000_0", "id,note\n3,n\n")
	for _, table := range []string{"old.events", "old.copy"} {
		u.run("migrate", folder, table, "--sync")
		require.Equal(u.t, "2,a+b/c,\n3,007,n", u.sql("FROM "+table+" ORDER BY id"))
		u.run("shadow", folder, table)
	}
	require.NoError(u.t, store.Put(root+"/events/code%3D9/part-0.parquet", "PAR1 and no more than that"))
	_, err := output(u.command("migrate", folder, "old.events", "--sync"))
	require.ErrorContains(u.t, err, "code=9/part-0.parquet is cut off")
}
