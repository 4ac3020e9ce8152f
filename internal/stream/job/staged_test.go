package job_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/internal/sql/duck"
	"serac/internal/stream/correct"
	"serac/internal/stream/job"
	"serac/internal/stream/querygen"
	"serac/internal/table/tableio"
)

// A join of a database with events, and a grouping of that; a timed query; and a total of windows.
var stagedQueries = map[string]string{
	"db.sink": "SELECT part, count(e.id) AS events, sum(n) AS n FROM s LEFT JOIN e ON e.id = s.id GROUP BY part",
	"db.next": "SELECT a.ts, b.id FROM e a LEFT JOIN e b ON b.ts > a.ts AND b.ts <= a.ts + INTERVAL 2 SECOND AND a.id < b.id",
	"db.most": "SELECT max(n) AS n FROM (SELECT count(*) AS n FROM TUMBLE(TABLE e, DESCRIPTOR(ts), INTERVAL '5' SECOND) GROUP BY window_end)",
}

// staged is a job with some of those. Its events are a second apart, and every ninth is late.
type staged struct {
	database
	tables []string
	events []string // as rows of VALUES, with whether each is late
}

func newStaged(w *world, keyed bool, tables ...string) *staged {
	s := &staged{database: database{keyed: keyed, random: rand.New(rand.NewPCG(9, 27))}, tables: tables}
	w.sql = s.source(", 'current.table' = 'db.s'") + "CREATE TABLE e (ts TIMESTAMP, id INT, WATERMARK FOR ts AS ts) " +
		"WITH ('connector' = 'filesystem', 'path' = 'e.jsonl', 'timestamp.format' = 'epoch_s', 'history.table' = 'db.e');"
	for _, table := range tables {
		w.sql += "CREATE TABLE " + table + " AS " + stagedQueries[table] + ";"
	}
	return s
}

func (s *staged) grow(w *world, n int) {
	s.log(w, n)
	for range n {
		second, id := 1_700_000_000+len(s.events), s.random.IntN(25)
		late := len(s.events)%9 == 8
		if late {
			second -= 7
		}
		s.events = append(s.events, fmt.Sprintf("(to_timestamp(%d), %d, %t)", second, id, late))
		w.append("e.jsonl", fmt.Sprintf(`{"ts":%d,"id":%d}`, second, id))
	}
}

// verify compares each table with its batch answer over the rows that meet a condition. Only a query that waits lacks unfolded rows.
func (s *staged) verify(w *world, condition string, folded bool) {
	w.t.Helper()
	items := []string{"(NULL::INT, '', 0)"}
	for _, i := range s.rows {
		items = append(items, fmt.Sprintf("(%d, %s, %d)", i.id, duck.Literal(i.part), i.n))
	}
	for _, table := range s.tables {
		w.requireAnswer(table, fmt.Sprintf("WITH s AS (FROM (VALUES %s) v(id, part, n) WHERE id IS NOT NULL AND %s), "+
			"e AS (FROM (VALUES %s) v(ts, id, late) WHERE %[2]s AND (NOT late OR %[4]t)) %s",
			strings.Join(items, ", "), condition, strings.Join(s.events, ", "), folded || table == "db.sink", stagedQueries[table]))
	}
}

func TestStagedQueriesFollowEveryCorrection(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	s := newStaged(w, true, "db.sink", "db.next", "db.most")
	s.grow(w, 30)
	w.run(quietly(t, job.Options{}))
	s.verify(w, "true", false)
	then, epoch := *s, w.status().Epoch
	then.rows = append([]item{}, s.rows...)

	w.rewrite("db.next") // its provisional rows are then among the others
	w.append("changes.jsonl", `{"op":"t"}`)
	s.rows = nil
	s.grow(w, 30)
	w.run(quietly(t, job.Options{BatchBytes: 700, EpochBatches: 3, StateRows: 1}))
	s.verify(w, "true", false)

	require.NoError(t, w.rewind(attempt{}, correct.Target{Epoch: &epoch}))
	then.verify(w, "true", false)
	w.run(quietly(t, job.Options{}))
	require.Len(t, w.fold(attempt{}), 2)
	s.verify(w, "true", true)

	// An edit has it computed again in the epoch that also takes new rows.
	w.sql = strings.Replace(w.sql, "AND a.id < b.id", "AND b.id > a.id", 1)
	s.grow(w, 2)
	w.run(quietly(t, job.Options{}))
	w.fold(attempt{})
	s.verify(w, "true", true)

	w.rewrite("db.next")
	_, err := w.erase(attempt{}, "id < 9")
	require.NoError(t, err)
	s.verify(w, "id >= 9", true)
}

func TestFaultSweepOfStagedQueries(t *testing.T) {
	prepare := func(w *world) *staged {
		s := newStaged(w, false, "db.sink")
		s.grow(w, 12)
		w.run(attempt{})
		s.grow(w, 4)
		return s
	}
	model := newWorld(t, "")
	s := prepare(model)
	sweep(t, model.sql, func(w *world) { prepare(w) }, (*world).try, func(w *world) { s.verify(w, "true", false) })
}

// The two corrections that compute a query again take long to sweep, so only the long form does.
func TestFaultSweepOfRefills(t *testing.T) {
	if !*everyCall {
		t.Skip("give -every-call")
	}
	prepare := func(w *world) *staged {
		s := newStaged(w, true, "db.sink", "db.next")
		s.grow(w, 12)
		w.run(attempt{})
		return s
	}
	model := newWorld(t, "")
	s := prepare(model)
	sweep(t, model.sql, func(w *world) { prepare(w) }, func(w *world, a attempt) error {
		if err := w.tryFold(a); err != nil {
			return err
		}
		_, err := w.erase(a, "id < 9")
		return err
	}, func(w *world) { s.verify(w, "id >= 9", true) })
}

// Package engine tries many more of these queries. Here they also meet decoding, copies, restarts and tables.
func TestGeneratedUpdatingQueriesEqualBatch(t *testing.T) {
	for seed := range (*seeds + 3) / 4 {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(uint64(seed), 6))
			w, events, changes := newWorld(t, ""), querygen.Events(random, 24), querygen.Changes(random, 3, 8)
			source := generatedSource + "CREATE TABLE c (" + querygen.Columns + ") " +
				"WITH ('connector' = 'filesystem', 'path' = 'changes.jsonl', 'format' = 'debezium-json');"
			w.append("in.jsonl")
			w.append("changes.jsonl")
			queries := w.acceptable(source+"CREATE TABLE db.s AS FROM s; CREATE TABLE db.c AS FROM c;", 4, func() string { return querygen.Any(random) })
			for step, changed := range changes {
				w.append("in.jsonl", events[step*8:][:8]...)
				for _, c := range changed {
					w.append("changes.jsonl", map[int]string{1: `{"op":"c","after":`, -1: `{"op":"d","before":`}[c.Weight]+c.Row+"}")
				}
				w.run(attempt{Options: job.Options{BatchBytes: 1 + random.IntN(900), StateRows: 1 + random.Int64N(20)}})
				table := w.table("db.c")
				copied, err := tableio.Scan(t.Context(), w.session.Duck(), table, tableio.ScanOptions{})
				require.NoError(t, err)
				require.NoError(t, w.session.Duck().Exec(t.Context(), "CREATE OR REPLACE TABLE c AS "+copied.SQL))
				copied.Close()
				for i, query := range queries {
					w.requireBatchAnswer(fmt.Sprint("db.sink", i), query)
				}
			}
		})
	}
}
