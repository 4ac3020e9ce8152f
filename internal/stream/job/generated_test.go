package job_test

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/internal/sql/duck"
	"serac/internal/sql/sqltree"
	"serac/internal/sql/syntax"
	"serac/internal/stream/job"
	"serac/internal/stream/querygen"
	"serac/internal/stream/run"
	"serac/internal/table/tableio"
)

var generatedSource = fmt.Sprintf(`CREATE VIEW dim AS %s; CREATE TABLE s (%s, WATERMARK FOR ts AS ts - INTERVAL '%d' SECOND)
	WITH ('connector' = 'filesystem', 'path' = 'in.jsonl');`, querygen.Lookup, querygen.Columns, querygen.DelaySeconds)

// acceptable makes a job of some sources and so many drawn queries that check accepts, into db.sink0, db.sink1, ….
func (w *world) acceptable(sources string, count int, draw func() string) (accepted []string) {
	whole := sources
	for len(accepted) < count {
		query := draw()
		statement := fmt.Sprintf("\nCREATE TABLE db.sink%d AS %s;", len(accepted), query)
		w.sql = sources + statement
		err := w.with(attempt{}, func(j *job.Job) error {
			_, _, err := run.Check(w.t.Context(), j)
			return err
		})
		if err != nil {
			require.ErrorAs(w.t, err, new(*syntax.Error), query)
			continue
		}
		accepted, whole = append(accepted, query), whole+statement
	}
	w.sql = whole
	return accepted
}

// Package engine tries many more of these queries. Here they also meet check, decoding, restarts and tables.
func TestGeneratedQueriesEqualBatch(t *testing.T) {
	for seed := range (*seeds + 1) / 2 {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(uint64(seed), 4))
			w, events := newWorld(t, ""), querygen.Events(random, 40)
			w.append("in.jsonl")
			accepted := w.acceptable(generatedSource, 6, func() string { return querygen.Query(random) })
			for _, part := range [][]string{events[:25], events[25:]} {
				w.append("in.jsonl", part...)
				w.run(attempt{Options: job.Options{BatchBytes: 1 + random.IntN(900), EpochBatches: 8, StateRows: 1 + random.Int64N(20)}})
			}
			for i, query := range accepted {
				w.requireBatchAnswer(fmt.Sprint("db.sink", i), query)
			}
		})
	}
}

// requireBatchAnswer compares a table with a query that DuckDB runs on the whole input file.
func (w *world) requireBatchAnswer(name, query string) {
	w.table(name)
	require.NoError(w.t, w.session.Duck().Exec(w.t.Context(), fmt.Sprintf(`CREATE OR REPLACE VIEW dim AS %s; CREATE OR REPLACE VIEW s AS FROM read_json(%s,
		columns = {ts: 'TIMESTAMPTZ', k: 'TEXT', v: 'INT', g: 'TEXT', x: 'TEXT', p: 'STRUCT(a INT, tag TEXT)'})`,
		querygen.Lookup, duck.Literal(filepath.Join(w.dir, "in.jsonl")))))
	w.requireAnswer(name, query)
}

// requireAnswer compares a table with a query.
func (w *world) requireAnswer(name, query string) {
	w.t.Helper()
	table, ctx := w.table(name), w.t.Context()
	conn := w.session.Duck()
	statements, err := syntax.Parse(&syntax.File{Text: query})
	require.NoError(w.t, err)
	_, batch, _, err := sqltree.Describe(ctx, conn, statements[0].(*syntax.Select).Query)
	require.NoError(w.t, err)
	stored, err := tableio.Scan(ctx, conn, table, tableio.ScanOptions{})
	require.NoError(w.t, err)
	defer stored.Close()
	answer := func(sql string) string {
		text, err := conn.Text(ctx, "SELECT string_agg(r::VARCHAR, chr(10) ORDER BY r::VARCHAR) FROM ("+sql+") r")
		require.NoError(w.t, err, query)
		return strings.TrimSpace(text)
	}
	require.Equal(w.t, answer(batch.String()), answer(stored.SQL), query)
}
