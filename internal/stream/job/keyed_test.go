package job_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/internal/stream/correct"
	"serac/internal/stream/job"
	"serac/internal/table/lake"
	"serac/internal/table/maintain"
)

const updates = `CREATE TABLE s (id INT, part STRING, v INT) WITH ('connector' = 'filesystem', 'path' = 'in.jsonl', 'history.table' = 'db.history');
	CREATE VIEW parts AS SELECT * FROM (VALUES ('a'), ('b'), ('c')) p(part);`

// latest is a table with a key, whose rows move between partitions, and a query that leaves a row out when v is 0.
func latest(properties, query string) string {
	return updates + "CREATE TABLE db.sink (id BIGINT PRIMARY KEY NOT ENFORCED, part STRING, v INT) PARTITIONED BY (part) TBLPROPERTIES (" +
		properties + "); INSERT INTO db.sink " + query
}

const (
	filtered = "SELECT * FROM s WHERE v <> 0"
	joined   = "SELECT id, part, v FROM parts JOIN s USING (part) WHERE v IN (1, 2, 3, 4, 5, 6, 7, 8, 9)"
)

// model is the last row of each key.
type model map[int]string

func (m model) update(w *world, random *rand.Rand, rows, keys int) {
	var lines []string
	for range rows {
		id, part, v := random.IntN(keys), string(rune('a'+random.IntN(3))), random.IntN(10)
		lines = append(lines, fmt.Sprintf(`{"id":%d,"part":%q,"v":%d}`, id, part, v))
		if v != 0 {
			m[id] = fmt.Sprintf("%d,%s,%d", id, part, v)
		}
	}
	w.append("in.jsonl", lines...)
}

func (m model) verify(w *world) {
	w.t.Helper()
	require.Equal(w.t, sorted(slices.Collect(maps.Values(m))...), w.rows("db.sink", "id, part, v"), w.note)
}

// deletes lists the names of a table's delete files, none of which may go by equality.
func (w *world) deletes(name string) (names []string) {
	table := w.table(name)
	plan, err := table.Plan(context.Background(), table.Head(), lake.Filter{})
	require.NoError(w.t, err)
	for _, task := range plan.Tasks {
		require.Empty(w.t, task.EqualityDeletes)
		for _, file := range task.PositionDeletes {
			names = append(names, file.Name())
		}
	}
	return names
}

func TestATableWithAKeyHasTheLastRowOfEach(t *testing.T) {
	for i, c := range []struct{ properties, query, deletes string }{
		{"'format-version' = '2'", filtered, ".parquet"},
		{"'format-version' = '3'", joined, ".puffin"},
		{"'write.merge.mode' = 'copy-on-write'", filtered, ""},
	} {
		t.Run(c.properties, func(t *testing.T) {
			t.Parallel()
			w, m, random := newWorld(t, latest(c.properties, c.query)), model{}, rand.New(rand.NewPCG(uint64(i), 11))
			m.update(w, random, 200, 150)
			w.run(attempt{})
			m.verify(w)
			first, epoch := maps.Clone(m), w.status().Epoch
			m.update(w, random, 20, 150)
			w.run(attempt{})
			m.verify(w)
			require.Equal(t, c.deletes != "", len(w.deletes("db.sink")) > 0)
			require.Contains(t, strings.Join(w.deletes("db.sink"), " "), c.deletes)

			require.NoError(t, w.rewind(attempt{}, correct.Target{Epoch: &epoch}))
			first.verify(w)
			m.update(w, random, 100, 150)
			w.run(attempt{Options: job.Options{BatchBytes: 1 + random.IntN(300), EpochBatches: 2, Log: func(line string) { t.Error(line) }}})
			m.verify(w)

			receipt, err := w.erase(attempt{}, "id < 40")
			require.NoError(t, err)
			require.NotEmpty(t, receipt.Tables)
			maps.DeleteFunc(m, func(id int, _ string) bool { return id < 40 })
			m.verify(w)
		})
	}
}

func TestACompactionLandsThoughItsRowsWereReplacedMeanwhile(t *testing.T) {
	for i, properties := range []string{"'format-version' = '2'", "'format-version' = '3'", "'write.merge.mode' = 'copy-on-write'"} {
		t.Run(properties, func(t *testing.T) {
			t.Parallel()
			w, m, random := newWorld(t, "SET 'maintenance.enabled' = 'false';"+latest(properties, filtered)), model{}, rand.New(rand.NewPCG(uint64(i), 12))
			m.update(w, random, 90, 1000)
			w.run(attempt{Options: job.Options{BatchBytes: 300, EpochBatches: 1}})
			before, conn := w.table("db.sink"), w.session.Duck()
			compaction, err := maintain.Compact(t.Context(), conn, before, maintain.CompactOptions{All: true})
			require.NoError(t, err)
			for range 2 {
				m.update(w, random, 60, 1000)
				w.run(attempt{})
			}
			_, stale, err := compaction.Commit(t.Context(), conn, w.table("db.sink"), nil)
			require.NoError(t, err)
			require.False(t, stale)
			m.verify(w)
			m.update(w, random, 60, 1000)
			w.run(attempt{})
			m.verify(w)
		})
	}
}

func TestAJobCompactsItsDeletesAway(t *testing.T) {
	t.Parallel()
	w, m, random := newWorld(t, latest("'format-version' = '2'", filtered)), model{}, rand.New(rand.NewPCG(1, 13))
	m.update(w, random, 600, 500)
	w.run(attempt{})
	original, err := w.table("db.sink").Files(t.Context())
	require.NoError(t, err)
	m.update(w, random, 300, 500)
	w.run(attempt{Options: job.Options{BatchBytes: 350, EpochBatches: 1, Log: func(line string) { t.Error(line) }}})
	m.verify(w)
	files, err := w.table("db.sink").Files(t.Context())
	require.NoError(t, err)
	for _, file := range files {
		require.False(t, slices.ContainsFunc(original, func(f lake.DataFile) bool { return f.Path() == file.Path() }))
	}
}

// Among the disturbances, another engine compacts between the checkpoint and the publishing.
func TestFaultSweepOfATableWithAKey(t *testing.T) {
	sql, want := latest("'format-version' = '2'", filtered), model{}
	prepare := func(m model) func(*world) {
		return func(w *world) {
			random := rand.New(rand.NewPCG(1, 14))
			m.update(w, random, 20, 12)
			w.run(attempt{})
			m.update(w, random, 10, 12)
		}
	}
	prepare(want)(newWorld(t, sql))
	sweep(t, sql, func(w *world) { prepare(model{})(w) }, (*world).try, want.verify)
}
