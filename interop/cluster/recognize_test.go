package cluster

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"serac/internal/sql/pattern/patterntest"
)

// The same text runs in serac sql and on Flink. Each key ends with a row that no variable takes, since
// Flink never gives a match while an earlier start is still open.
func TestPatternsMatchAsInFlink(t *testing.T) {
	u, r := newUser(t, ""), rand.New(rand.NewPCG(16, 2))
	const keys, perJob = 3, 20
	rows := patterntest.Rows(r, 300, keys)
	for k := range keys {
		rows = append(rows, patterntest.Row{K: k, Second: 1000, ID: -1})
	}
	var csv strings.Builder
	for _, row := range rows {
		fmt.Fprintf(&csv, "%d,%s,%d,%s\n", row.K, time.Unix(int64(row.Second), 0).UTC().Format(time.DateTime), row.ID, row.Value())
	}
	u.write("t.csv", csv.String())
	u.run("sql", "CREATE TABLE db.t AS FROM read_csv('t.csv', nullstr = 'NULL', columns = {k: 'INT', ts: 'TIMESTAMP', id: 'INT', v: 'INT'})")
	source := `CREATE TABLE t (k INT, ts TIMESTAMP(3), id INT, v INT, WATERMARK FOR ts AS ts - INTERVAL '1' SECOND) WITH (
		'connector' = 'filesystem', 'format' = 'csv', 'csv.null-literal' = 'NULL', 'path' = '` + filepath.Join(u.dir, "t.csv") + "')"
	for refused, reason := range map[string]string{
		"(A B+) DEFINE A AS true": "Greedy quantifiers are not allowed", "(A B) DEFINE A AS A.v > PREV(A.v)": "physical offsets",
	} {
		_, err := flink(t).SQL(source, "SELECT * FROM t MATCH_RECOGNIZE (ORDER BY ts MEASURES A.id AS id PATTERN "+refused+")")
		assert.ErrorContains(t, err, reason)
	}
	for range 5 {
		var queries []string
		for i := range perJob {
			queries = append(queries, fmt.Sprintf("SELECT %d AS q, m.* FROM t %s AS m", i, patterntest.Draw(r, true).SQL("id >= 0")))
		}
		union := strings.Join(queries, " UNION ALL ")
		found, err := flink(t).SQL("SET 'parallelism.default' = '1'", source, union)
		require.NoError(t, err)
		var want []string
		for _, row := range found {
			want = append(want, strings.NewReplacer(" ", ",", "<nil>", "").Replace(strings.Trim(fmt.Sprint(row), "[]")))
		}
		require.Greater(t, len(want), 10*perJob)
		got := u.rows("USE db; FROM (" + union + ")")
		for i, query := range queries {
			of := func(lines []string) []string {
				other := func(line string) bool { return !strings.HasPrefix(line, fmt.Sprint(i, ",")) }
				return slices.Sorted(slices.Values(slices.DeleteFunc(slices.Clone(lines), other)))
			}
			assert.Equal(t, of(want), of(got), query)
		}
	}
}
