package cluster

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"serac/internal/stream/querygen"
)

// A drawn query is refused, or gives the local run's table.
func TestDrawnQueriesEqualTheLocalRun(t *testing.T) {
	const perJob = 8
	random, sources := rand.New(rand.NewPCG(16, 3)), ""
	for _, name := range []string{"s", "c"} {
		p := newNamedTopic(t, name, 1, nil)
		p.send(querygen.Events(random, 30)...)
		p.send(`{"ts":"2026-01-05T09:00:02Z","k":"b","v":7,"g":"n","x":"3"}`) // it is late
		sources += fmt.Sprintf("CREATE TABLE %s (%s, WATERMARK FOR ts AS ts - INTERVAL '%d' SECOND) WITH (%s);\n",
			name, querygen.Columns, querygen.DelaySeconds, p.options()+toTheEnd)
	}
	for seed := range 3 {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random, checker, queries := rand.New(rand.NewPCG(uint64(seed), 4)), newUser(t, ""), map[string]string{}
			for len(queries) < perJob {
				query := querygen.Any(random)
				if strings.Contains(query, "dim") {
					continue
				}
				checker.write("job.sql", sources+"CREATE TABLE db.t AS "+query)
				if out, err := checker.try("export", "job.sql", "--to", "flink"); err != nil {
					require.Contains(t, out, "error: job.sql line", query)
					continue
				}
				queries[fmt.Sprint("db.t", len(queries))] = query
			}
			sql, tables := createAll(queries)
			t.Log(sql)
			local, remote := onBoth(t, sources+sql)
			for _, table := range ownColumns(tables) {
				assert.Equal(t, local.rows("FROM "+table), remote.rows("FROM "+table), table)
			}
		})
	}
}
