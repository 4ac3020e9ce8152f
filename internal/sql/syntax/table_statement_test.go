package syntax

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTimeTravelEndsBeforeTheAlias(t *testing.T) {
	for from, want := range map[string]string{
		"t VERSION AS OF 12": "t AT (VERSION => 12)",
		"db.t FOR VERSION AS OF 'tag' AS x JOIN u ON true":        `db.t AS "x" AT (VERSION => 'tag') JOIN u ON true`,
		"t TIMESTAMP AS OF TIMESTAMP '2026-01-01' x, u":           `t AS "x" AT (TIMESTAMP => TIMESTAMPTZ '2026-01-01'), u`,
		"t FOR SYSTEM_TIME AS OF now() - INTERVAL 2 DAYS WHERE a": "t AT (TIMESTAMP => now() - INTERVAL 2 DAYS) WHERE a",
		"t TIMESTAMP AS OF now() - INTERVAL '2 days' d":           `t AS "d" AT (TIMESTAMP => now() - INTERVAL '2 days')`,
		"t VERSION AS OF (SELECT max(id) FROM u) LIMIT 1":         "t AT (VERSION => (SELECT max(id) FROM u)) LIMIT 1",
	} {
		statements, err := Parse(&File{Text: "FROM " + from})
		require.NoError(t, err)
		require.Equal(t, "FROM "+want, strings.Join(strings.Fields(statements[0].(*Select).Query.String()), " "))
	}
}

func TestMergeTellsItsOwnWhenFromThatOfACase(t *testing.T) {
	statements, err := Parse(&File{Text: `MERGE INTO t USING s ON CASE WHEN a THEN b END
		WHEN MATCHED AND CASE c WHEN 1 THEN true END THEN UPDATE SET x = CASE WHEN d THEN CASE WHEN e THEN 1 END END, y = s.end
		WHEN NOT MATCHED THEN INSERT *`})
	require.NoError(t, err)
	m := statements[0].(*Merge)
	require.Equal(t, []string{"CASE WHEN a THEN b END", "CASE c WHEN 1 THEN true END", "CASE WHEN d THEN CASE WHEN e THEN 1 END END", "s.end"},
		[]string{m.On.String(), m.Matched[0].Condition.String(), m.Matched[0].Set[0].Value.String(), m.Matched[0].Set[1].Value.String()})
	require.True(t, m.NotMatched[0].Star)
}

var tableStatements = []string{
	"ALTER TABLE t ADD COLUMNS (a.b INT COMMENT 'c' AFTER d, e STRING FIRST)",
	"ALTER TABLE t ALTER COLUMN a.b TYPE BIGINT COMMENT 'c' DROP NOT NULL",
	"ALTER TABLE t REPLACE PARTITION FIELD days(ts) WITH bucket(4, id) AS b",
	"ALTER TABLE t WRITE DISTRIBUTED BY PARTITION LOCALLY ORDERED BY a DESC NULLS FIRST, days(b)",
	"ALTER TABLE t CREATE OR REPLACE BRANCH b AS OF VERSION 1 RETAIN 7 DAYS WITH SNAPSHOT RETENTION 2 SNAPSHOTS 3 HOURS",
	"ALTER TABLE t UNSET TBLPROPERTIES IF EXISTS ('a', b.c)",
	"INSERT OVERWRITE t PARTITION (a = 1, b) (c, d) VALUES (1, DEFAULT), (2, 'x')",
	"UPDATE t x SET x.a.b = 1, c = d IS DISTINCT FROM e WHERE f",
	"DELETE FROM t AS x WHERE a IN (FROM u VERSION AS OF 1 + 2 v)",
	"MERGE INTO t USING (VALUES (1)) s(a) ON true WHEN NOT MATCHED THEN INSERT (a) VALUES (a) WHEN NOT MATCHED BY SOURCE THEN DELETE",
	`CALL c.system.p('t', options => map('a', "b"), ids => ARRAY[1, 2])`,
	"EXPLAIN WITH w AS (FROM changes('t', 1, to => f(2, 3))) PIVOT w ON a, b IN (1) USING sum(c)",
	"SHOW TABLES IN a.b LIKE 'x*'", "DESCRIBE TABLE EXTENDED t", "DROP TABLE IF EXISTS t PURGE", "SUMMARIZE t",
}

// Each input is also tried cut off at every byte.
func FuzzTableStatements(f *testing.F) {
	for _, sql := range tableStatements {
		_, err := Parse(&File{Text: sql})
		require.NoError(f, err)
		f.Add(sql)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		for end := range min(len(sql), 300) + 1 {
			file := &File{Text: sql[:end]}
			_, parseErr := Parse(file)
			_, conditionErr := ParseCondition("where", file.Text)
			_, orderErr := ParseSortOrder("sort_order", file.Text)
			for _, err := range []error{parseErr, conditionErr, orderErr} {
				if err != nil {
					require.ErrorAs(t, err, new(*Error))
					require.NotEmpty(t, err.Error())
				}
			}
			text := Generated(Pos{}, file.Text)
			_, callEnd := ArgumentsAt(text, 0)
			_, _, clauseEnd := AtClause(text, 0)
			pivot, _ := FirstOpenPivot(text)
			require.LessOrEqual(t, max(callEnd, clauseEnd, pivot.End), end)
		}
	})
}
