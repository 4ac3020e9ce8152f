package job_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/stretchr/testify/require"
	"github.com/twmb/avro/ocf"

	"serac/internal/sql/duck"
	"serac/internal/sql/syntax"
	"serac/internal/stream/correct"
	"serac/internal/stream/job"
	"serac/internal/table/lake"
)

// The marker sorts last and is short, so that it is whole in files' bounds.
const marker = "zz-secret"

func (w *world) erase(a attempt, where string) (receipt *correct.Receipt, err error) {
	condition, err := syntax.ParseExpression(&syntax.File{Text: where})
	require.NoError(w.t, err)
	err = w.with(a, func(j *job.Job) error {
		receipt, err = correct.Erase(context.Background(), j, correct.Erasure{Where: condition, Containing: marker}, agree)
		return err
	})
	return receipt, err
}

// unpack gives a Parquet or Avro file's content with its compression undone.
func unpack(t *testing.T, path string, data []byte) []byte {
	switch filepath.Ext(path) {
	case ".parquet":
		reader, err := file.NewParquetReader(bytes.NewReader(data))
		require.NoError(t, err, path)
		data = bytes.Clone(data)
		for group := range reader.NumRowGroups() {
			for column := range reader.RowGroup(group).NumColumns() {
				pages, err := reader.RowGroup(group).GetColumnPageReader(column)
				require.NoError(t, err, path)
				for pages.Next() {
					data = append(data, pages.Page().Data()...)
				}
			}
		}
	case ".avro":
		reader, err := ocf.NewReader(bytes.NewReader(data))
		require.NoError(t, err, path)
		for {
			var record any
			if err := reader.Decode(&record); err == io.EOF {
				break
			} else {
				require.NoError(t, err, path)
			}
			data = fmt.Appendf(data, "%s", record)
		}
	}
	return data
}

// holders lists the files of the warehouse that have the marker in their name or content.
func (w *world) holders() (paths []string) {
	require.NoError(w.t, filepath.WalkDir(filepath.Join(w.dir, "warehouse"), func(path string, entry fs.DirEntry, err error) error {
		var data []byte
		if err == nil && !entry.IsDir() {
			data, err = os.ReadFile(path)
		}
		if err == nil && (strings.Contains(path, marker) || !entry.IsDir() && bytes.Contains(unpack(w.t, path, data), []byte(marker))) {
			paths = append(paths, strings.TrimPrefix(path, w.dir))
		}
		return err
	}))
	return paths
}

func secret(times ...int) []string {
	return strings.Split(strings.ReplaceAll(strings.Join(ones(times...), "\n"), `"a"`, `"`+marker+`"`), "\n")
}

const erasable = simpleSource + tumbling + `
	CREATE TABLE db.by_key PARTITIONED BY (k) AS SELECT window_start, window_end, k, median(v) AS total
	FROM TUMBLE(TABLE s, DESCRIPTOR(t), INTERVAL '10' SECOND) GROUP BY ALL;`

// plant puts the marker in results, history, a tag, both quarantines, open windows and old checkpoints.
func plant(w *world) {
	w.append("in.jsonl", append(ones(1), secret(2, 11)...)...)
	w.run(attempt{})
	history := w.table("db.history")
	_, err := history.SetRef(context.Background(), lake.Ref{Name: "audit", Tag: true, SnapshotID: history.Head().ID})
	require.NoError(w.t, err)
	w.append("in.jsonl", append(secret(21, 3), `{"k":"`+marker+`"`, "broken")...)
	w.feed(22, 4)
}

func TestEraseLeavesTheValueNowhere(t *testing.T) {
	t.Parallel()
	w := newWorld(t, erasable)
	plant(w)
	for _, place := range []string{"/history/data", "/history/metadata", "/by_key/data", "/s_late/", "/s_rejected/", "/checkpoints/data"} {
		require.Contains(t, strings.Join(w.holders(), "\n"), place)
	}

	receipt, err := w.erase(attempt{}, "k = "+duck.Literal(marker))
	require.NoError(t, err)
	require.Empty(t, w.holders())
	var erased []string
	for _, table := range receipt.Tables {
		erased = append(erased, fmt.Sprint(table.Table, " ", table.Rows))
	}
	require.Equal(t, []string{"db.by_key 3", "db.history 4", "job_test.s_late 1", "job_test.s_rejected 1"}, erased)
	require.Contains(t, strings.Join(receipt.Beyond, "\n"), "db.sink lacks the condition's columns")
	require.Equal(t, []string{"0,10,2", "10,20,1", "20,30,1"}, w.rows("db.sink", totals), "closed totals stay, and open ones are rebuilt")
	require.Equal(t, []string{"broken"}, w.rows("job_test.s_rejected", "decode(_raw)"))
	_, tagged := w.table("db.history").Ref("audit")
	require.True(t, tagged)

	require.ErrorContains(t, w.rewind(attempt{}, epoch(2)), "erased")
	w.feed(31)
	for range 2 { // and again after a rewind to the start, though the file still has the erased rows
		w.fold(attempt{})
		require.Equal(t, []string{"0,a", "20,a", "30,a"}, w.rows("db.by_key", "epoch(window_start)::INT, k"))
		require.Empty(t, w.holders())
		require.NoError(t, w.rewind(attempt{}, epoch(0)))
		w.run(attempt{})
	}
}

func TestErasingPartOfAnOpenSessionLosesNoOtherRow(t *testing.T) {
	for name, source := range map[string]string{"history": simpleSource, "none": strings.Replace(simpleSource, ", 'history.table' = 'db.history'", "", 1)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, source+`CREATE TABLE db.sink AS SELECT window_start, window_end, count(k) + 0 * median(v)::INT AS total
				FROM SESSION(TABLE s, DESCRIPTOR(t), INTERVAL '5' SECOND) GROUP BY ALL`)
			w.append("in.jsonl", ones(-20, 0)[0], ones(0)[0], secret(4)[0])
			w.feed(8)
			_, err := w.erase(attempt{}, "k = "+duck.Literal(marker))
			require.NoError(t, err)
			w.feed(9)
			require.Equal(t, []string{"-20,-15,1", "0,5,1", "8,14,2"}, w.rows("db.sink", totals))
			require.Empty(t, w.holders())
		})
	}
}

func TestEraseAfterAFoldKeepsTheFoldedRows(t *testing.T) {
	t.Parallel()
	w := newWorld(t, simpleSource+tumbling)
	w.feed(5, 1)
	w.fold(attempt{})
	w.append("in.jsonl", secret(6)...)
	w.feed(2)
	_, err := w.erase(attempt{}, "k = "+duck.Literal(marker))
	require.NoError(t, err)
	require.Equal(t, []string{"0,10,3"}, w.rows("db.sink", totals))
}

func TestFaultSweepOfErase(t *testing.T) {
	sweep(t, erasable, plant, func(w *world, a attempt) error {
		_, err := w.erase(a, "k = "+duck.Literal(marker))
		return err
	}, func(w *world) {
		require.Equal(t, []string{"0,10,2", "10,20,1", "20,30,1"}, w.rows("db.sink", totals), w.note)
		w.run(attempt{})
		require.Empty(t, w.holders(), w.note)
		require.Equal(t, []string{"0,10,2", "10,20,1", "20,30,1"}, w.rows("db.sink", totals), w.note)
		require.Equal(t, []string{"1", "8", "9"}, w.rows("db.history", "_offset"), w.note)
	})
}

func TestTheNextRunFinishesAnErase(t *testing.T) {
	t.Parallel()
	w := newWorld(t, erasable)
	plant(w)
	checkpoints := 0
	_, err := w.erase(attempt{Options: job.Options{Attempts: 1}, hook: func(op, target string, call func() error) error {
		if op == "commit" && checkpoints == 2 { // the takeover, and the erasure itself
			return errInjected
		}
		if op == "commit" && strings.Contains(target, "checkpoints") {
			checkpoints++
		}
		return call()
	}}, "k = "+duck.Literal(marker))
	require.ErrorIs(t, err, errInjected)
	require.Len(t, w.rows("db.history", "*"), 7)
	w.run(attempt{})
	require.Empty(t, w.holders())
	require.Len(t, w.rows("db.history", "*"), 3)
}

func TestEraseLeavesTablesInWhichANameMeansSomethingElse(t *testing.T) {
	t.Parallel()
	w := newWorld(t, strings.Replace(simpleSource, "v INT", "v INT, user AS k", 1)+`
		CREATE TABLE db.sink AS SELECT window_start, count(v) AS v FROM TUMBLE(TABLE s, DESCRIPTOR(t), INTERVAL '10' SECOND) GROUP BY ALL`)
	w.append("in.jsonl", `{"t":1,"k":"dave","v":2}`, `{"t":2,"k":"b","v":1}`, `{"t":11,"k":"b","v":2}`, `{"t":21,"k":"b","v":1}`)
	w.run(attempt{})
	for _, where := range []string{"user LIKE 'd%'", "v = 2"} {
		_, err := w.erase(attempt{}, where)
		require.NoError(t, err)
		require.Equal(t, []string{"0,2", "10,1", "20,1"}, w.rows("db.sink", "epoch(window_start)::INT, v"), where)
	}
	require.Equal(t, []string{"2", "4"}, w.rows("db.history", "_offset"))
}

func TestAFoldReplacesSessionsThatWereWrittenWithErasedRows(t *testing.T) {
	t.Parallel()
	w := newWorld(t, simpleSource+`CREATE TABLE db.sink AS SELECT window_start, window_end, count(*) AS total
		FROM SESSION(TABLE s, DESCRIPTOR(t), INTERVAL '5' SECOND) GROUP BY ALL`)
	w.append("in.jsonl", ones(0)[0], secret(4)[0], ones(8)[0], secret(12)[0])
	w.feed(100)
	_, err := w.erase(attempt{}, "k = "+duck.Literal(marker))
	require.NoError(t, err)
	require.Equal(t, []string{"0,17,4", "100,105,1"}, w.rows("db.sink", totals))
	w.feed(1)
	w.fold(attempt{})
	require.Equal(t, []string{"0,6,2", "100,105,1", "8,13,1"}, w.rows("db.sink", totals))
}

func TestEraseKeepsOthersUnfinishedLinesProvisional(t *testing.T) {
	t.Parallel()
	w := newWorld(t, strings.Replace(simpleSource, "'in.jsonl'", "'in'", 1)+tumbling)
	w.append("in/a.jsonl", ones(1)...)
	for name, half := range map[string]string{"in/b.jsonl": `{"t":2,"k":"` + marker, "in/c.jsonl": `{"t":3,"v":1,"k":"c`} {
		require.NoError(t, os.WriteFile(filepath.Join(w.dir, name), []byte(half), 0o644))
	}
	w.run(attempt{})
	_, err := w.erase(attempt{}, "k = "+duck.Literal(marker))
	require.NoError(t, err)
	require.Equal(t, []string{`{"t":3,"v":1,"k":"c`}, w.rows("job_test.s_rejected", "decode(_raw)"))

	require.NoError(t, os.Remove(filepath.Join(w.dir, "in/b.jsonl")))
	w.append("in/c.jsonl", `"}`)
	w.run(attempt{})
	require.Empty(t, w.rows("job_test.s_rejected", "*"))
	require.Equal(t, []string{"0,10,2"}, w.rows("db.sink", totals))
}

func TestEraseAfterProvisionalRowsWereCompactedInWithOthers(t *testing.T) {
	t.Parallel()
	w := newWorld(t, erasable)
	plant(w)
	w.rewrite("db.by_key")
	_, err := w.erase(attempt{}, "k = "+duck.Literal(marker))
	require.NoError(t, err)
	require.Empty(t, w.holders())
	require.Equal(t, []string{"0,a", "20,a"}, w.rows("db.by_key", "epoch(window_start)::INT, k"))
}
