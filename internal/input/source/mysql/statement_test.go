package mysql

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWhatAStatementMeansForATable(t *testing.T) {
	const other = effect(-1) // it acts on other tables
	for want, statements := range map[effect][]string{
		changes: {
			"ALTER TABLE t ADD c INT DEFAULT 5", "alter table `shop` . `T` add c int not null", "ALTER TABLE t ADD c INT FIRST",
			"ALTER TABLE t ADD c INT, ALTER c SET DEFAULT 5", "ALTER TABLE t ADD (c INT)", "ALTER TABLE t ADD c SERIAL",
			"ALTER TABLE t ADD c INT AS (1)", "ALTER TABLE t ADD KEY (a, b), DROP c", "ALTER TABLE t ADD CONSTRAINT u UNIQUE (a)",
			"ALTER IGNORE TABLE t ADD CHECK (a > 0)", "ALTER TABLE t COMMENT 'a\\', DROP c -- '", "ALTER TABLE t COMMENT 'a' ENGINE = MyISAM",
			"ALTER TABLE p EXCHANGE PARTITION x WITH TABLE t", "ALTER TABLE t TRUNCATE PARTITION x", "ALTER TABLE t ADD PARTITION (x)",
			"/* a */ ALTER # b\n TABLE -- c\n \"t\" /*!80000 DROP c */", "/*!40000 DROP TABLE IF EXISTS x, shop.t*/",
			"RENAME TABLE x TO y, z TO t", "CREATE OR REPLACE TABLE t (a INT)", "CREATE UNIQUE INDEX i USING BTREE ON t (a)",
			"SET STATEMENT lock_wait_timeout = 1 FOR ALTER ONLINE TABLE t DROP c",
		},
		adjusts: {
			"ALTER TABLE t ADD COLUMN c DECIMAL(5, 2) DEFAULT NULL COMMENT 'not, null', ALGORITHM = INSTANT", "DROP INDEX i ON t",
			"ALTER TABLE t ADD CONSTRAINT f FOREIGN KEY (a) REFERENCES x (a), ALTER a SET DEFAULT 1", "/*!40000 ALTER TABLE t DISABLE KEYS */",
		},
		truncates:       {"TRUNCATE t", "truncate table shop.t"},
		createsIfAbsent: {"CREATE TABLE IF NOT EXISTS t (a INT)"},
		other:           {"CREATE TABLE x LIKE t", "ALTER TABLE x DROP t", "TRUNCATE elsewhere.t", "DROP TABLE `t``t`"},
		harmless:        {"CREATE DEFINER = a@b TRIGGER x AFTER INSERT ON t FOR EACH ROW DELETE FROM t", "DROP TEMPORARY TABLE t", "# nothing"},
		writes:          {"UPDATE t SET a = 1", "SELECT f()", "WITH x AS (SELECT 1) DELETE FROM t", "LOAD DATA INFILE 'x' INTO TABLE t"},
		dropsDatabase:   {"DROP SCHEMA IF EXISTS shop", "CREATE OR REPLACE DATABASE shop"},
	} {
		for _, sql := range statements {
			s := readStatement(sql, "shop")
			if s.names != nil && s.effect != dropsDatabase && !s.mayName("shop", "t") {
				s.effect = other
			}
			require.Equal(t, want, s.effect, sql)
			for cut := range sql {
				readStatement(sql[:cut], "shop") // must not panic
			}
		}
	}
	require.True(t, readStatement("DROP TABLE caf\xe9", "shop").mayName("shop", "café"))
	require.True(t, readStatement("DELETE FROM `shop`.v", "").concerns("shop"))
	require.False(t, readStatement("INSERT INTO beat VALUES ('shop')", "mysql").concerns("shop"))
	require.Equal(t, "6a,,1", xidIn(wordsOf("XA COMMIT X'6A',X'',1")))
}
