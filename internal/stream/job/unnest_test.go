package job_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/internal/stream/checkpoint"
	"serac/internal/stream/job"
)

const uploads = `CREATE TABLE s (k STRING, batch ARRAY<ROW<t TIMESTAMP, v INT>>, r AS unnest(batch), t AS r.t, v AS r.v,
	WATERMARK FOR t AS t)
	WITH ('connector' = 'filesystem', 'path' = 'in.jsonl', 'timestamp.format' = 'epoch_s', 'history.table' = 'db.history');`

func TestElementsGiveWhatTheirOwnRecordsGiveThroughCrashes(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(2, 7))
	flat, nested := newWorld(t, simpleSource+sessions), newWorld(t, uploads+sessions)
	for record := range 30 {
		var elements []string
		k := fmt.Sprint("k", random.IntN(3))
		for i := range 1 + random.IntN(6) {
			at := fmt.Sprint(record*6 + i - random.IntN(4)*random.IntN(4))
			if i > 0 && random.IntN(6) == 0 {
				at = "null"
			}
			elements = append(elements, fmt.Sprintf(`{"t":%s,"v":%d}`, at, random.IntN(100)))
			flat.append("in.jsonl", `{"k":"`+k+`",`+elements[i][1:])
		}
		nested.append("in.jsonl", `{"k":"`+k+`","batch":[`+strings.Join(elements, ",")+"]}")
	}
	flat.run(attempt{})
	crashes := 0
	for ; ; crashes++ {
		hook, _ := disturbances["crash after"].disturb(nested, 5+crashes)
		err := nested.try(attempt{Options: job.Options{Attempts: 1, BatchBytes: 500, EpochBatches: 1}, hook: hook})
		if err == nil {
			break
		}
		require.ErrorIs(t, err, errInjected)
	}
	counts := flat.status().Counts
	require.NotContains(t, []int64{int64(crashes), counts.Late, counts.Rejected}, int64(0))
	require.Equal(t, counts, nested.status().Counts)
	for _, step := range []func(*world){func(*world) {}, func(w *world) { w.fold(attempt{}) }} {
		step(flat)
		step(nested)
		for table, columns := range map[string]string{"db.sink": "*", "db.history": "k, t, v, _late", "job_test.s_late": "k, t, v, _watermark"} {
			require.Equal(t, flat.rows(table, columns), nested.rows(table, columns), table)
		}
	}
}

// A rejected element is kept as JSON, which must give back every type.
func TestARejectedElementIsReplayedWithItsValues(t *testing.T) {
	t.Parallel()
	const types = `id UUID, b BINARY, d DECIMAL(30, 10), x DOUBLE, n BIGINT, day DATE, wall TIMESTAMP_NTZ, "at" TIMESTAMP,
		m MAP<STRING, INT>, l ARRAY<STRING>`
	const values = `"id":"6ba7b810-9dad-11d1-80b4-00c04fd430c8","b":"AP9cIg==","d":12345678901234567890.0123456789,"x":0.1e-300,` +
		`"n":9007199254740993,"day":"2026-01-05","wall":"2026-01-05 04:04:05.123456","at":"2026-01-05T04:04:05.5+01:00",` +
		`"m":{"a\"":1},"l":["null",null,"é"]`
	sql := `SET 'table.local-time-zone' = 'Asia/Kolkata';
		CREATE TABLE s (` + types + `, batch ARRAY<ROW<t INT, ` + types + `>>, r AS unnest(batch), t AS to_timestamp(%s), WATERMARK FOR t AS t)
		WITH ('connector' = 'stdin', 'history.table' = 'db.history');`
	record := "{" + values + `,"batch":[{"t":1,` + values + `},{"t":2,` + values + `},{"t":3}]}` + "\n"
	whole, mended := newWorld(t, fmt.Sprintf(sql, "r.t")), newWorld(t, fmt.Sprintf(sql, "if(r.t = 1, 1, NULL)"))
	for _, w := range []*world{whole, mended} {
		w.run(attempt{Options: job.Options{Stdin: strings.NewReader(record + `{"batch":[{"t":4}]}` + "\n" + record)}})
	}
	require.EqualValues(t, 5, mended.status().Rejected)
	require.NoError(t, mended.rewind(attempt{}, epoch(0)))
	mended.sql = whole.sql
	mended.run(attempt{Options: job.Options{Stdin: strings.NewReader("")}})
	require.Equal(t, checkpoint.Counts{OnTime: 4, Late: 3, Unfolded: 3}, mended.status().Counts)
	require.Equal(t, whole.rows("db.history", "*"), mended.rows("db.history", "*"))
}

func TestCopiesOfARecordsOtherColumnsAreBounded(t *testing.T) {
	t.Parallel()
	w := newWorld(t, uploads+tumbling)
	record := func(width, elements int) string {
		return `{"k":"` + strings.Repeat("x", width) + `","batch":[` + strings.Repeat(`{"t":1,"v":1},`, elements)[:elements*14-1] + "]}"
	}
	// The first two are more than one piece.
	w.append("in.jsonl", record(10_000, 900), "not JSON", record(10_000, 100), record(1<<20, 300), record(1, 1))
	w.run(attempt{})
	require.Equal(t, []string{"0,10,1001"}, w.rows("db.sink", totals))
	require.Equal(t, []string{"2,false", "4,true"}, w.rows("job_test.s_rejected", "_offset, _reason LIKE '%300 elements would pass 256 MiB%'"))
}
