package job_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/internal/stream/job"
)

const (
	pickedSource = `CREATE TABLE s (t TIMESTAMP, k STRING, v INT, p ROW<a INT, l ARRAY<STRING>>, m MAP<STRING, DOUBLE>, ok BOOLEAN, twice AS v * 2, WATERMARK FOR t AS t)
		WITH ('connector' = 'filesystem', 'path' = 'in.jsonl', 'timestamp.format' = 'epoch_s');`
	wholeRows   = "CREATE TABLE db.whole PARTITIONED BY (bucket(3, v)) AS SELECT * FROM s;"
	someColumns = "CREATE TABLE db.some AS SELECT p.l AS names, k, twice FROM s; INSERT INTO db.some SELECT p.l, k, v FROM s;"
)

// Small batches reuse their buffers many times before a file is written.
func TestRetainedBatchesGiveWhatStagedRowsGive(t *testing.T) {
	for name, queries := range map[string]string{"whole": wholeRows + someColumns, "some": someColumns + wholeRows} {
		t.Run(name, func(t *testing.T) { compareRetainedWithStaged(t, pickedSource+queries) })
	}
}

func TestOnlyOneQueryHoldsBatches(t *testing.T) {
	w := newWorld(t, pickedSource+"CREATE TABLE db.filtered AS FROM s WHERE ok;"+wholeRows+someColumns)
	w.append("in.jsonl", `{"t":1}`)
	require.NoError(t, w.with(attempt{}, func(j *job.Job) error {
		require.Equal(t, []bool{false, true, false, false}, j.Holds())
		return nil
	}))
}

func compareRetainedWithStaged(t *testing.T, sql string) {
	var tables [2][][]string
	for i, general := range []bool{false, true} {
		w, random := newWorld(t, sql), rand.New(rand.NewPCG(3, 4))
		for run := range 2 {
			for row := run * 400; row < run*400+400; row++ {
				w.append("in.jsonl", []string{
					fmt.Sprintf(`{"t":%d,"k":"a key of some length %[1]d","v":%[1]d,"p":{"a":%[1]d,"l":["%[1]d",null]},"m":{"x":%[1]d.5},"ok":true}`, row),
					fmt.Sprintf(`{"t":%d,"k":"%[1]d","p":{"l":[]},"ok":false}`, row),
					fmt.Sprintf(`{"t":%d}`, row),
					fmt.Sprintf(`{"t":1,"k":"late","v":%d}`, row),
					`{"k":"no time"}`,
					`{"t":1,"k":"overflow","v":2000000000}`,
				}[random.IntN(3+row/100%4)])
			}
			w.run(attempt{Options: job.Options{BatchBytes: 700, EpochBatches: 9, General: general}})
		}
		tables[i] = [][]string{w.rows("db.whole", "*"), w.rows("db.some", "*")}
		rejected := len(w.rows("job_test.s_rejected", "_offset"))
		require.Positive(t, rejected)
		require.NotEmpty(t, w.rows("job_test.s_late", "_offset"))
		require.Len(t, tables[i][0], 800-rejected)
	}
	require.Equal(t, tables[1], tables[0])
}
