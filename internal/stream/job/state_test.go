package job_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/internal/stream/job"
)

func TestAnEndlessSessionKeepsLittle(t *testing.T) {
	t.Parallel()
	w := newWorld(t, simpleSource+sessions)
	next := 0
	for _, rows := range []int{5000, 50, 50, 50, 50} { // short runs must come to merge their partials too
		for range rows {
			w.append("in.jsonl", ones(next)...)
			next += 5
		}
		w.run(attempt{})
		require.Less(t, w.status().Queries[0].OpenRows, int64(70))
	}
	require.Equal(t, []string{fmt.Sprint("0,", next, ",5200")}, w.rows("db.sink", totals))
}

func TestAComputedColumnStaysWithItsRow(t *testing.T) {
	t.Parallel()
	w := newWorld(t, `CREATE TABLE s (id INT, nm AS (SELECT max(n) FROM read_csv('names.csv') WHERE i = id), small AS id::SMALLINT)
		WITH ('connector' = 'filesystem', 'path' = 'in.jsonl'); CREATE TABLE db.sink AS FROM s`)
	names, rows := []string{"i,n"}, []string(nil)
	for i := range 30_000 {
		names = append(names, fmt.Sprint(i, ",name", i))
		if i < 6000 {
			rows = append(rows, fmt.Sprintf(`{"id":%d}`, i*7%6000*10))
		}
	}
	w.append("names.csv", names...)
	w.append("in.jsonl", rows...)
	w.run(attempt{Options: job.Options{BatchBytes: 50_000}})
	require.Equal(t, []string{"2723"}, w.rows("job_test.s_rejected", "count(*)"), "the ids past 32,767")
	right := "nm IS NOT DISTINCT FROM CASE WHEN id < 30000 THEN 'name' || id END"
	require.Equal(t, []string{"3277,3277"}, w.rows("db.sink", "count(*), count(*) FILTER ("+right+")"))
}

func TestRowsOfSmallFilesKeepTheirOrigins(t *testing.T) {
	t.Parallel()
	w := newWorld(t, strings.NewReplacer("'in.jsonl'", "'in'", "v INT", "v INT, l ARRAY<STRUCT<a: STRING>>").Replace(simpleSource)+tumbling)
	var history, late []string
	for file := range 300 {
		name := fmt.Sprintf("%03d'.jsonl", file)
		w.append("in/"+name, fmt.Sprintf(`{"t":%d,"v":1,"l":[{"a":"%d"},null]}`, 10+file, file), "broken", ones(0)[0])
		history, late = append(history, fmt.Sprint(name, ",1,", file), name+",3,"), append(late, name)
	}
	w.run(attempt{Options: job.Options{BatchBytes: 20_000, StateRows: 2}})
	require.Equal(t, history, w.rows("db.history", "_partition, _offset, l[1].a"))
	require.Equal(t, late, w.rows("job_test.s_late", "_partition"))
	require.Equal(t, late, w.rows("job_test.s_rejected", "_partition"))
	require.Equal(t, []string{"30,10,10"}, w.rows("db.sink", "count(*), min(total), max(total)"))
}
