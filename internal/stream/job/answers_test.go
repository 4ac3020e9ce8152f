package job_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/internal/sql/duck"
	"serac/internal/stream/correct"
)

func testdata(t *testing.T, path string) string {
	root := os.Getenv("SERAC_TESTDATA")
	if root == "" {
		t.Skip("SERAC_TESTDATA is not set")
	}
	absolute, err := filepath.Abs(filepath.Join(root, path))
	require.NoError(t, err)
	return absolute
}

// expected reads a file of answers as world.rows would give them. DuckDB reads it, not our decoder.
func (w *world) expected(path, expressions string) []string {
	w.t.Helper()
	w.table("job_test.checkpoints")
	cells, err := w.session.Duck().Strings(w.t.Context(),
		fmt.Sprintf("SELECT concat_ws(',', *COLUMNS(*)) FROM (SELECT %s FROM read_csv(%s, header = true))", expressions, duck.Literal(testdata(w.t, path))))
	require.NoError(w.t, err)
	var rows []string
	for _, row := range cells {
		rows = append(rows, row[0])
	}
	require.NotEmpty(w.t, rows)
	return sorted(rows...)
}

// answer is a known result: a query, and its file before and after a fold.
type answer struct{ query, file, folded, columns string }

const seconds = "epoch(window_start)::BIGINT, epoch(window_end)::BIGINT, "

func grouped(window, items, keys string) string {
	return fmt.Sprintf("SELECT window_start, window_end, %s FROM TABLE(%s) GROUP BY window_start, window_end%s", items, window, keys)
}

var knownAnswers = map[string]struct {
	columns string
	late    int64
	answers []answer
}{
	"bids": {"bidtime TIMESTAMP(3), price DECIMAL(10, 2), item STRING, supplier_id STRING, WATERMARK FOR bidtime AS bidtime - INTERVAL '1' SECOND", 0, []answer{
		{grouped("TUMBLE(TABLE s, DESCRIPTOR(bidtime), INTERVAL '10' MINUTES)", "sum(price) AS sum_price", ""), "tumble", "", "sum_price::DOUBLE"},
		{grouped("TUMBLE(TABLE s, DESCRIPTOR(bidtime), INTERVAL '10' MINUTES)", "supplier_id, sum(price) AS sum_price", ", supplier_id"), "tumble_by_supplier", "", "supplier_id, sum_price::DOUBLE"},
		{grouped("HOP(TABLE s, DESCRIPTOR(bidtime), INTERVAL '5' MINUTES, INTERVAL '10' MINUTES)", "sum(price) AS sum_price", ""), "hop", "", "sum_price::DOUBLE"},
		{grouped("CUMULATE(TABLE s, DESCRIPTOR(bidtime), INTERVAL '2' MINUTES, INTERVAL '10' MINUTES)", "sum(price) AS sum_price", ""), "cumulate", "", "sum_price::DOUBLE"},
	}},
	"scores": {"team STRING, score INT, event_time TIMESTAMP, WATERMARK FOR event_time AS event_time - INTERVAL '2' MINUTE", 1, []answer{
		{grouped("TUMBLE(TABLE s, DESCRIPTOR(event_time), INTERVAL '2' MINUTE)", "team, sum(score) AS sum", ", team"), "tumble_heuristic", "tumble_perfect", "team, sum"},
		{grouped("SESSION(TABLE s PARTITION BY team, DESCRIPTOR(event_time), INTERVAL '1' MINUTE)", "team, sum(score) AS sum", ", team"), "", "session", "team, sum"},
	}},
	"random": {"id INT, k STRING, ts TIMESTAMP, v INT, WATERMARK FOR ts AS ts - INTERVAL '3' SECOND", 197, []answer{
		randomAnswer("tumble", "TUMBLE(TABLE s, DESCRIPTOR(ts), INTERVAL '10' SECOND)"),
		randomAnswer("hop", "HOP(TABLE s, DESCRIPTOR(ts), INTERVAL '5' SECOND, INTERVAL '15' SECOND)"),
		randomAnswer("cumulate", "CUMULATE(TABLE s, DESCRIPTOR(ts), INTERVAL '5' SECOND, INTERVAL '20' SECOND)"),
		randomAnswer("session", "SESSION(TABLE s PARTITION BY k, DESCRIPTOR(ts), INTERVAL '4' SECOND)"),
	}},
}

func randomAnswer(file, window string) answer {
	return answer{grouped(window, "k, count(*) AS count, sum(v) AS sum, min(v) AS min, max(v) AS max", ", k"), file, "", "k, count, sum, min, max"}
}

func TestKnownAnswers(t *testing.T) {
	for folder, known := range knownAnswers {
		t.Run(folder, func(t *testing.T) {
			t.Parallel()
			sql := fmt.Sprintf("CREATE TABLE s (%s) WITH ('connector' = 'filesystem', 'history.table' = 'db.history', 'path' = %s);",
				known.columns, duck.Literal(testdata(t, "windows/"+folder+"/input.csv")))
			for i, a := range known.answers {
				sql += fmt.Sprintf("CREATE TABLE db.sink%d AS %s;", i, a.query)
			}
			w := newWorld(t, sql)
			compare := func(i int, file string) {
				if columns := "epoch_ms(window_start), epoch_ms(window_end), " + known.answers[i].columns; file != "" {
					require.Equal(t, w.expected("windows/"+folder+"/expected_"+file+".csv", columns), w.rows(fmt.Sprint("db.sink", i), columns), file)
				}
			}
			require.Equal(t, known.late, w.run(attempt{}).Totals.Late)
			for i, a := range known.answers {
				compare(i, a.file)
			}
			if folder == "random" {
				require.Equal(t, w.expected("windows/random/expected_late_ids.csv", "id"), w.rows("job_test.s_late", "id"))
			}
			w.fold(attempt{})
			for i, a := range known.answers {
				compare(i, a.folded)
			}
		})
	}
}

func TestQuarantineExample(t *testing.T) {
	w := newWorld(t, fmt.Sprintf(`CREATE TABLE s (t TIMESTAMP, v INT, WATERMARK FOR t AS t - INTERVAL '10' SECOND)
		WITH ('connector' = 'filesystem', 'path' = %s, 'timestamp.format' = 'epoch_s', 'history.table' = 'db.history');
		CREATE TABLE db.sink AS %s`, duck.Literal(testdata(t, "windows/quarantine/input.csv")),
		grouped("TUMBLE(TABLE s, DESCRIPTOR(t), INTERVAL '10' SECOND)", "count(*) AS count, sum(v) AS sum", "")))
	w.run(attempt{})
	require.Equal(t, w.expected("windows/quarantine/expected.csv", "*"), w.rows("db.sink", seconds+"count, sum"))
	require.Equal(t, []string{"5,99"}, w.rows("job_test.s_late", "epoch(t)::INT, v"))
	require.Equal(t, []correct.Folded{{Sink: "db.sink", Windows: 1, Removed: 1, Added: 1, FilesRead: 1}}, w.fold(attempt{}))
	require.Equal(t, []string{"0,10,4,159", "10,20,3,150", "20,30,1,70"}, w.rows("db.sink", seconds+"count, sum"))
}

func TestLateCountsOfRealStreams(t *testing.T) {
	for _, stream := range []struct {
		path, columns, time, options string
		rows                         int64
		late                         map[int]int64 // by the delay in seconds
	}{
		{"phones/d-1.csv", `"S.Client.Detection.Time" TIMESTAMP, "S.Device.ID" STRING`, `"S.Client.Detection.Time"`, ", 'timestamp.format' = 'epoch_ms'",
			9600, map[int]int64{0: 1544, 1: 11, 5: 0}},
		{"earthquakes/by-updated.jsonl", "properties STRUCT<time BIGINT, mag DOUBLE>, geometry ROW<coordinates ARRAY<DOUBLE>>, ts AS epoch_ms(properties.time)", "ts", "",
			1707, map[int]int64{0: 1295, 3600: 1064, 86400: 314}},
		{"temperature/*.csv", "timestamp TIMESTAMP, value DOUBLE", "timestamp", "", 22695, map[int]int64{0: 11, 3600: 0}},
	} {
		for delay, late := range stream.late {
			t.Run(fmt.Sprint(stream.path, " ", delay), func(t *testing.T) {
				t.Parallel()
				w := newWorld(t, fmt.Sprintf(`CREATE TABLE s (%s, WATERMARK FOR %s AS %[2]s - INTERVAL '%d' SECOND) WITH ('connector' = 'filesystem', 'path' = %s%s);
					CREATE TABLE db.sink AS SELECT window_end, count(*) AS n FROM TUMBLE(TABLE s, DESCRIPTOR(%[2]s), INTERVAL '1' HOUR) GROUP BY ALL`,
					stream.columns, stream.time, delay, duck.Literal(testdata(t, "events/"+stream.path)), stream.options))
				totals := w.run(attempt{}).Totals
				require.Equal(t, []int64{stream.rows, late, 0}, []int64{totals.Read(), totals.Late, totals.Rejected})
				require.Equal(t, []string{fmt.Sprint(stream.rows - late)}, w.rows("db.sink", "sum(n)"))
				require.Equal(t, []string{fmt.Sprint(late)}, w.rows("job_test.s_late", "count(*)"))
			})
		}
	}
}
