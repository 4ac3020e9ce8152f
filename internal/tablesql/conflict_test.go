package tablesql

import (
	"errors"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

const threeRows = "CREATE TABLE db.t AS FROM (VALUES (1, 10), (2, 20), (3, 30)) v(id, n);"

func TestAnInsertThatLosesARaceWritesItsFilesOnce(t *testing.T) {
	c := newClient(t)
	// iceberg-go would retry by itself with this property, and append twice.
	c.run(threeRows + "ALTER TABLE db.t SET TBLPROPERTIES ('commit.retry.num-retries' = '5')")
	c.beforeCommit(2, "INSERT INTO db.t VALUES (4, 0)").run("INSERT INTO db.t VALUES (5, 0)")
	c.want("SELECT id FROM db.t", "1", "2", "3", "4", "4", "5")
	require.Len(t, c.files(".parquet"), 4)
}

func TestAStatementThatLosesARaceIsRedone(t *testing.T) {
	for name, race := range map[string]struct {
		ours, theirs string
		want         []string
	}{
		"no lost update":   {"UPDATE db.t SET n = n + 1 WHERE id = 1", "UPDATE db.t SET n = n * 2 WHERE id = 1", []string{"1,21", "2,20", "3,30"}},
		"no lost delete":   {"DELETE FROM db.t WHERE id = 1", "DELETE FROM db.t WHERE id = 2", []string{"3,30"}},
		"new rows go too":  {"DELETE FROM db.t WHERE n > 15", "INSERT INTO db.t VALUES (4, 40)", []string{"1,10"}},
		"no double upsert": {"MERGE INTO db.t t USING (SELECT 4 AS id, 1 AS n) s ON t.id = s.id WHEN NOT MATCHED THEN INSERT *", "INSERT INTO db.t VALUES (4, 2)", []string{"1,10", "2,20", "3,30", "4,2"}},
		"an insert that reads its table": {"INSERT INTO db.t SELECT max(id) + 1, 0 FROM db.t", "INSERT INTO db.t VALUES (4, 2)",
			[]string{"1,10", "2,20", "3,30", "4,2", "5,0"}},
		"another table of that name": {"INSERT INTO db.t VALUES (4, 0)", "DROP TABLE db.t; CREATE TABLE db.t (n STRING, id INT)", []string{"4,0"}},
	} {
		for _, mode := range []string{"copy-on-write", "merge-on-read"} {
			t.Run(name+", "+mode, func(t *testing.T) {
				c := newClient(t)
				c.run(threeRows + fmt.Sprintf("ALTER TABLE db.t SET TBLPROPERTIES ('write.delete.mode' = '%s', 'write.update.mode' = '%[1]s')", mode))
				c.beforeCommit(1, race.theirs).run(race.ours)
				c.want("FROM db.t", race.want...)
			})
		}
	}
}

func TestADeleteLandsBesideAWriterThatNeverPauses(t *testing.T) {
	c := newClient(t)
	c.run(threeRows)
	// The other writer gets in during every read of the rows, but not between a load and a commit.
	reading := false
	c.hooked(func(op, target string, call func() error) error {
		reading = reading || op == "read" && filepath.Ext(target) == ".parquet"
		if op == "commit" && reading {
			reading = false
			c.run("INSERT INTO db.t VALUES (9, 0)")
		}
		return call()
	}).run("DELETE FROM db.t WHERE id = 2")
	c.want("SELECT id, count(*) FROM db.t GROUP BY id", "1,1", "3,1", fmt.Sprint("9,", patientAttempts))
}

func TestCompactionKeepsARowDeletedThatWentMeanwhile(t *testing.T) {
	for mode, contents := range map[string][]string{"copy-on-write": {"0"}, "merge-on-read": {"0", "1"}} {
		c := newClient(t)
		c.run(threeRows + "INSERT INTO db.t VALUES (4, 40); ALTER TABLE db.t SET TBLPROPERTIES ('write.delete.mode' = '" + mode + "')")
		c.beforeCommit(1, "DELETE FROM db.t WHERE id = 2").run("CALL system.rewrite_data_files('db.t')")
		c.want("SELECT id FROM db.t", "1", "3", "4")
		c.want("SELECT content FROM db.t.files", contents...)
	}
}

func TestCompactionLandsAfterAnAppendWithoutRewritingAgain(t *testing.T) {
	c := newClient(t)
	c.run(threeRows + "INSERT INTO db.t VALUES (4, 40)")
	c.beforeCommit(1, "INSERT INTO db.t VALUES (5, 50)").run("CALL system.rewrite_data_files('db.t')")
	c.want("SELECT record_count FROM db.t.files", "1", "4")
	require.Len(t, c.files(".parquet"), 4)
}

func TestExpirySparesASnapshotTaggedMeanwhile(t *testing.T) {
	c := newClient(t)
	c.run(threeRows)
	first := c.table("db.t").Head().ID
	c.run("DELETE FROM db.t")
	c.beforeCommit(1, fmt.Sprint("ALTER TABLE db.t CREATE TAG kept AS OF VERSION ", first)).run("CALL system.expire_snapshots('db.t', now())")
	c.want("SELECT count(*) FROM db.t VERSION AS OF 'kept'", "3")
}

func TestAnInsertOutlivesTheExpiryOfTheHeadThatItLoaded(t *testing.T) {
	c := newClient(t)
	c.run(threeRows)
	first := true
	c.hooked(func(op, _ string, call func() error) error {
		if op == "write" && first {
			first = false
			c.run("DELETE FROM db.t WHERE id < 3; CALL system.expire_snapshots('db.t', now())")
		}
		return call()
	}).run("INSERT INTO db.t VALUES (4, 40)")
	c.want("FROM db.t", "3,30", "4,40")
}

func TestTwoCreatorsOfOneTableBothSucceedWithIfNotExists(t *testing.T) {
	c := newClient(t)
	c.hooked(func(op, target string, call func() error) error {
		if op == "create" && target == "db.t" {
			c.run("CREATE TABLE db.t AS SELECT 1 AS first")
		}
		return call()
	}).run("CREATE TABLE IF NOT EXISTS db.t AS SELECT 2 AS second")
	c.want("FROM db.t", "1")
	c.run("CALL system.remove_orphan_files('db.t', now(), force => true)")
	require.Len(t, c.files(".parquet"), 1)
}

// Each storage or catalog call of a statement fails in turn, before it acts or after.
func TestAFailedStatementIsWholeOrAbsent(t *testing.T) {
	const statement = `MERGE INTO db.t t USING (VALUES (1), (4)) s(id) ON t.id = s.id
		WHEN MATCHED THEN UPDATE SET n = n + 1 WHEN NOT MATCHED THEN INSERT VALUES (id, 0)`
	before, after := []string{"1,10", "2,20", "3,30"}, []string{"1,11", "2,20", "3,30", "4,0"}
	c := newClient(t)
	c.run(threeRows + "ALTER TABLE db.t CREATE TAG start")
	var countdown int
	var acts bool
	faulty := c.hooked(func(_, _ string, call func() error) error {
		countdown--
		if countdown != 0 {
			return call()
		}
		if acts {
			_ = call() // its outcome is what gets lost
		}
		return errors.New("injected")
	})
	for n := 1; countdown <= 0; n++ {
		for _, acts = range []bool{false, true} {
			countdown = n
			if err := faulty.try(statement); err != nil {
				require.ErrorContains(t, err, "injected")
				c.want("FROM db.t", before...)
			} else {
				c.want("FROM db.t", after...)
			}
			c.run("CALL system.set_current_snapshot('db.t', ref => 'start')")
		}
	}
	c.run("CALL system.expire_snapshots('db.t', now()); CALL system.remove_orphan_files('db.t', now(), force => true)")
	require.Len(t, c.files(".parquet"), 1)
	require.Len(t, c.files(".avro"), 2)
	c.want("FROM db.t", before...)
}
