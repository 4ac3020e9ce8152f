package tablesql

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/avro/ocf"

	"serac/internal/sql/duck"
)

const secret = "zed-secret"

// traces decodes every file in the warehouse, and lists the files and folders that have the secret.
func (c *client) traces() (found []string) {
	c.Helper()
	require.NoError(c, filepath.WalkDir(c.warehouse, func(path string, entry fs.DirEntry, err error) error {
		require.NoError(c, err)
		content := entry.Name()
		if !entry.IsDir() {
			content += c.decoded(path)
		}
		// Bytes are printed as a list of numbers.
		if strings.Contains(content, secret) || strings.Contains(content, strings.Trim(fmt.Sprintf("%d", []byte(secret)), "[]")) {
			found = append(found, path)
		}
		return nil
	}))
	return found
}

func (c *client) decoded(path string) string {
	data, err := os.ReadFile(path)
	require.NoError(c, err)
	text := string(data)
	switch filepath.Ext(path) {
	case ".parquet":
		rows, err := c.runner.conn.Strings(c.Context(), "SELECT f::VARCHAR FROM read_parquet("+duck.Literal(path)+", hive_partitioning = false) f")
		require.NoError(c, err)
		text += fmt.Sprint(rows)
	case ".avro":
		records, err := ocf.NewReader(bytes.NewReader(data))
		require.NoError(c, err)
		for {
			var record map[string]any
			err := records.Decode(&record)
			if errors.Is(err, io.EOF) {
				break
			}
			require.NoError(c, err)
			text += fmt.Sprint(record)
		}
	}
	return text
}

const eraseSecret = `CALL system.erase('db.t', "name = '` + secret + `'")`

func TestAnErasedValueIsNowhere(t *testing.T) {
	for _, definition := range []string{"", "PARTITIONED BY (name)", "TBLPROPERTIES ('write.delete.mode' = 'merge-on-read')",
		"TBLPROPERTIES ('write.delete.mode' = 'merge-on-read', 'format-version' = '3')"} {
		t.Run(definition, func(t *testing.T) {
			t.Parallel()
			c := newClient(t)
			c.run(strings.ReplaceAll(`CREATE TABLE db.t (id INT, name STRING) `+definition+`;
				INSERT INTO db.t VALUES (1, 'amy'); ALTER TABLE db.t CREATE TAG early;
				INSERT INTO db.t VALUES (2, 'SECRET'), (3, 'bo');
				ALTER TABLE db.t CREATE TAG holding; ALTER TABLE db.t CREATE TAG "serac-restore-j-1"; ALTER TABLE db.t CREATE BRANCH side;
				INSERT INTO db.t.branch_side VALUES (4, 'SECRET'), (5, NULL);
				DELETE FROM db.t WHERE id = 2; ALTER TABLE db.t CREATE TAG deleted;
				INSERT INTO db.t VALUES (6, 'SECRET'), (7, 'cy')`, "SECRET", secret))
			c.stored("SELECT 8, '"+secret+"'", "") // an orphan
			early := c.run("SELECT snapshot_id FROM db.t.refs WHERE name = 'early'")
			before := c.traces()
			require.True(t, slices.ContainsFunc(before, func(path string) bool { return filepath.Ext(path) == ".avro" }))

			c.want(`CALL system.erase('db.t', "name = 'mistyped'")`, "0,0,0,0,0")
			c.run(strings.TrimSuffix(eraseSecret, ")") + ", dry_run => true)")
			require.Contains(t, c.notes.String(), "restore points lost: serac-restore-j-1")
			require.Equal(t, before, c.traces())

			require.Regexp(t, `^1,\d+,\d+,\d+,0$`, c.run(eraseSecret)[0])
			require.Empty(t, c.traces())
			c.want("SELECT id FROM db.t", "1", "3", "7")
			c.want("SELECT id FROM db.t.branch_side", "1", "3", "5")
			c.want("SELECT id FROM db.t.tag_holding UNION ALL SELECT id FROM db.t.tag_deleted", "1", "1", "3", "3")
			c.want("SELECT name FROM db.t.refs", "deleted", "early", "holding", "main", "side")
			c.want("SELECT snapshot_id FROM db.t.refs WHERE name = 'early'", early...)
			c.want("INSERT INTO db.t VALUES (9, 'di'); SELECT count(*) FROM db.t", "4")
		})
	}
}

func TestEraseClearsTheBoundsThatADeleteLeft(t *testing.T) {
	c := newClient(t)
	c.run("CREATE TABLE db.t AS FROM (VALUES ('amy'), ('" + secret + "')) v(name); DELETE FROM db.t WHERE name > 'b'; CALL system.expire_snapshots('db.t', now())")
	require.Len(t, c.traces(), 1)
	c.run(strings.TrimSuffix(eraseSecret, ")") + ", force => true)")
	require.Empty(t, c.traces())
}

func TestAnInsertWhoseFilesAnErasureTookWritesThemAgain(t *testing.T) {
	c := newClient(t)
	c.run("CREATE TABLE db.t AS SELECT '" + secret + "' AS name")
	c.beforeCommit(1, eraseSecret).run("INSERT INTO db.t VALUES ('amy')")
	c.want("FROM db.t", "amy")
}

func TestEraseNamesWhatItCannotReach(t *testing.T) {
	c := newClient(t)
	path := c.adopt()
	c.run(`CALL system.erase('db.t', "name = 'a'")`)
	require.Contains(t, c.notes.String(), "delete yourself: "+path)
	require.FileExists(t, path)
	c.want("FROM db.t", "2,b,1970-01-02")
	require.ErrorContains(t, c.try(`CALL system.erase('db.t', 'id IN (SELECT id FROM db.t)')`), "cannot read a table")
	c.commitAsJob(nil)
	c.run("CREATE TABLE job_clicks.checkpoints (a INT)")
	require.ErrorContains(t, c.try(`CALL system.erase('db.t', 'true')`), "use serac erase")
}
