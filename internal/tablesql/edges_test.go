package tablesql

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnInfiniteBoundSkipsNoPartition(t *testing.T) {
	c := newClient(t)
	for _, transform := range []string{"hours", "days", "months", "years"} {
		c.run("CREATE OR REPLACE TABLE db.t PARTITIONED BY (" + transform + "(ts)) AS SELECT TIMESTAMPTZ '2026-01-01 10:00:00+00' AS ts")
		for _, condition := range []string{"ts < 'infinity'", "ts > '-infinity'", "ts <= '290000-01-01'",
			"ts::DATE < 'infinity'", "ts < DATE 'infinity'"} {
			c.want("SELECT count(*) FROM db.t WHERE "+condition, "1")
		}
		c.want("DELETE FROM db.t WHERE ts < 'infinity'; SELECT count(*) FROM db.t", "0")
	}
	c.run("CREATE TABLE db.far (ts TIMESTAMP) PARTITIONED BY (hours(ts))")
	require.ErrorContains(t, c.try("INSERT INTO db.far VALUES ('290000-01-01')"), "partition field ts_hour cannot be computed")
	c.want("ALTER TABLE db.far REPLACE PARTITION FIELD hours(ts) WITH days(ts); INSERT INTO db.far VALUES ('290000-01-01');"+
		"SELECT count(*) FROM db.far WHERE ts > '2026-01-01'", "1")
}

func TestEachZeroIsAPartitionOfItsOwn(t *testing.T) {
	c := newClient(t)
	c.run("CREATE TABLE db.t PARTITIONED BY (d) AS SELECT unnest(['0.0', '-0.0', '0.0'])::DOUBLE AS d")
	c.want("SELECT record_count FROM db.t.files", "1", "2")
	c.want("SELECT count(*) FROM db.t WHERE d = 0", "3")
}

func TestDecimalsOfTwoTypesCannotBothPartition(t *testing.T) {
	c := newClient(t)
	c.run("CREATE TABLE db.t (a DECIMAL(9, 2), b DECIMAL(20, 2)) PARTITIONED BY (a, b)")
	require.ErrorContains(t, c.try("INSERT INTO db.t VALUES (1, 2)"), "run ALTER TABLE db.t DROP PARTITION FIELD b")
	c.want("ALTER TABLE db.t DROP PARTITION FIELD b; INSERT INTO db.t VALUES (1, 2); FROM db.t", "1.00,2.00")
}

func chain(terms int, form, joint string) string {
	all := make([]string, terms)
	for i := range all {
		all[i] = fmt.Sprintf(form, 2*i)
	}
	return strings.Join(all, joint)
}

func TestALongChainOfConditionsKeepsItsMeaning(t *testing.T) {
	c := newClient(t)
	c.run(`CREATE TABLE db.t PARTITIONED BY (truncate(1000, id)) AS
		FROM (VALUES (0, 0, '1'), (1, 1, 'x'), (2, NULL, '1'), (298, 298, '1'), (NULL, 3, 'x'), (5000, 5000, 'x')) r(id, v, s)`)
	pairs := chain(150, "(id = %d AND v = %[1]d)", " OR ")
	c.want("SELECT id FROM db.t WHERE "+pairs, "0", "298")
	c.want("SELECT coalesce(id, -1) FROM db.t WHERE NOT ("+pairs+")", "-1", "1", "5000")
	c.want("SELECT count(*) FROM db.t WHERE ("+pairs+") IS NULL", "1")
	c.want("SELECT id FROM db.t WHERE "+chain(150, "id <> %d", " AND "), "1", "5000")
	c.want("SELECT id FROM db.t WHERE "+chain(150, "(id = %d AND s::INT <= %[1]d + 1)", " OR "), "0", "2", "298")
	require.Regexp(t, `^db.t,\d+,1,2,`, c.run("EXPLAIN SELECT * FROM db.t WHERE " + pairs)[0])
	require.ErrorContains(t, c.try("SELECT id FROM db.t WHERE "+pairs+"\nOR idd = 1"), "line 2: Referenced column")

	c.want("UPDATE db.t SET s = 'hit' WHERE "+pairs+"; SELECT id FROM db.t WHERE s = 'hit'", "0", "298")
	c.want("DELETE FROM db.t WHERE id > 0 AND ("+pairs+"); SELECT count(*) FROM db.t", "5")
	c.want("CALL system.erase('db.t', '"+pairs+"'); SELECT count(*) FROM db.t", "4")

	require.ErrorContains(t, c.try("SELECT "+chain(1001, "(id = %d AND v = 1)", " OR ")+" FROM db.t"), "(a, b) IN ((1, 2), (3, 4))")
	require.ErrorContains(t, c.try("DELETE FROM db.t WHERE "+chain(10_001, "id > %d", " OR ")), "the limit is 10000")
	require.ErrorContains(t, c.try("DELETE FROM db.t WHERE "+chain(10_001, "(id = %d AND v = 1)", " OR ")), "10001 ORs of ANDs")
	c.want("SELECT (id, v) IN ("+chain(1001, "(%d, 5000)", ", ")+", (1, 1)) FROM db.t WHERE id = 1", "true")
}
