package job_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/internal/stream/correct"
	"serac/internal/stream/job"
	"serac/internal/table/maintain"
)

// item is a row of a database, whose changes a test logs as Debezium would.
type item struct {
	id, n      int
	part, body string
}

func (i item) json(body string) string {
	return fmt.Sprintf(`{"id":%d,"part":%q,"n":%d,"body":%q}`, i.id, i.part, i.n, body)
}

func (i item) String() string { return fmt.Sprintf("%d,%s,%d,%s", i.id, i.part, i.n, i.body) }

// database has its rows in no order. Unless it is keyed they may repeat.
type database struct {
	keyed  bool
	rows   []item
	random *rand.Rand
}

func (d *database) free(id int) bool {
	return !d.keyed || !slices.ContainsFunc(d.rows, func(i item) bool { return i.id == id })
}

// old is a row as an update or delete tells it: with a key, only that.
func (d *database) old(i item) string {
	if d.keyed {
		return fmt.Sprintf(`{"id":%d}`, i.id)
	}
	return i.json(i.body)
}

func (d *database) change() string {
	r := d.random
	next := item{r.IntN(25), r.IntN(4), string(rune('a' + r.IntN(3))), fmt.Sprint("text", r.IntN(3))}
	at := r.IntN(max(len(d.rows), 1))
	switch roll := r.IntN(100); {
	case roll == 0:
		d.rows = nil
		return `{"op":"t"}`
	case roll < 45 && d.free(next.id) || len(d.rows) == 0:
		d.rows = append(d.rows, next)
		return `{"op":"c","after":` + next.json(next.body) + "}"
	case roll < 85:
		before := d.rows[at]
		if roll%3 > 0 || !d.free(next.id) {
			next.id = before.id
		}
		body := next.body
		if d.keyed && roll%2 == 0 {
			next.body, body = before.body, "__debezium_unavailable_value"
		}
		d.rows[at] = next
		return `{"op":"u","before":` + d.old(before) + `,"after":` + next.json(body) + "}"
	}
	before := d.rows[at]
	d.rows = slices.Delete(d.rows, at, at+1)
	return `{"op":"d","before":` + d.old(before) + "}"
}

func (d *database) log(w *world, changes int) {
	lines := make([]string, changes)
	for i := range lines {
		lines[i] = d.change()
	}
	w.append("changes.jsonl", lines...)
}

func (d *database) source(options string) string {
	key := map[bool]string{true: " PRIMARY KEY NOT ENFORCED"}[d.keyed]
	return "CREATE TABLE s (id INT" + key + ", part STRING, n INT, body STRING) " +
		"WITH ('connector' = 'filesystem', 'path' = 'changes.jsonl', 'format' = 'debezium-json'" + options + ");"
}

// An updating is a query's table, and the rows that it has for one of the database's.
type updating struct {
	table, sql, columns string
	rows                func(item) []string
}

func only(holds bool, rows ...string) []string {
	if holds {
		return rows
	}
	return nil
}

var (
	wholeCopy = updating{"db.sink", "CREATE TABLE db.sink PARTITIONED BY (part) AS SELECT * FROM s;", "*",
		func(i item) []string { return []string{i.String()} }}
	updatings = []updating{
		wholeCopy,
		{"db.some", "CREATE TABLE db.some TBLPROPERTIES ('format-version' = '3') AS SELECT body, id FROM s WHERE n > 1;", "*",
			func(i item) []string { return only(i.n > 1, fmt.Sprint(i.body, ",", i.id)) }},
		{"db.bag", "CREATE TABLE db.bag AS SELECT part COLLATE NOCASE AS part, CASE n WHEN 0 THEN -0.0::DOUBLE WHEN 1 THEN 0 END AS z FROM s;",
			"part, coalesce(z::VARCHAR, 'none')", func(i item) []string { return []string{i.part + "," + []string{"-0.0", "0.0", "none", "none"}[i.n]} }},
		{"db.chained", "CREATE TABLE db.chained TBLPROPERTIES ('write.merge.mode' = 'copy-on-write') AS SELECT upper(part) AS p FROM db.bag;", "*",
			func(i item) []string { return []string{strings.ToUpper(i.part)} }},
		{"db.many", "CREATE TABLE db.many AS SELECT id, unnest(range(n)) AS i FROM s;", "*",
			func(i item) (rows []string) {
				for n := range i.n {
					rows = append(rows, fmt.Sprint(i.id, ",", n))
				}
				return rows
			}},
		{"db.both", "CREATE TABLE db.both (part STRING, n INT); INSERT INTO db.both (part) SELECT part FROM s; " +
			"INSERT INTO db.both SELECT part, n FROM s WHERE n < 2;", "part, coalesce(n, 7)",
			func(i item) []string { return append(only(i.n < 2, fmt.Sprint(i.part, ",", i.n)), i.part+",7") }},
	}
)

func jobOf(d *database, options string, queries ...updating) string {
	sql := d.source(options)
	for _, q := range queries {
		sql += q.sql
	}
	return sql
}

func (d *database) verify(w *world, queries ...updating) {
	w.t.Helper()
	for _, q := range queries {
		want := []string{}
		for _, row := range d.rows {
			want = append(want, q.rows(row)...)
		}
		require.Equal(w.t, sorted(want...), w.rows(q.table, q.columns), "%s %s", q.table, w.note)
	}
}

// quietly fails a test at any warning, such as that a row to take out was not there.
func quietly(t *testing.T, options job.Options) attempt {
	options.Log = func(line string) { require.Regexp(t, "no longer kept|is computed again as the job starts", line) }
	return attempt{Options: options}
}

func TestUpdatingQueriesEqualTheirBatch(t *testing.T) {
	for seed := range uint64(max(*seeds/2, 2)) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			d := &database{keyed: seed%2 == 0, random: rand.New(rand.NewPCG(seed, 21))}
			w := newWorld(t, jobOf(d, "", updatings...))
			d.log(w, 60)
			w.run(quietly(t, job.Options{}))
			d.verify(w, updatings...)
			then, epoch := *d, w.status().Epoch
			then.rows = slices.Clone(d.rows)

			d.log(w, 50) // several layers in each epoch
			w.run(quietly(t, job.Options{BatchBytes: 700, EpochBatches: 4, StateRows: 1}))
			d.verify(w, updatings...)

			require.NoError(t, w.rewind(attempt{}, correct.Target{Epoch: &epoch}))
			then.verify(w, updatings...)
			d.log(w, 10)
			w.run(quietly(t, job.Options{}))
			d.verify(w, updatings...)
			w.deletes("db.sink")
		})
	}
}

func TestAHistoryHasEveryChangeInOrder(t *testing.T) {
	t.Parallel()
	d := &database{keyed: true, random: rand.New(rand.NewPCG(4, 22))}
	w := newWorld(t, jobOf(d, ", 'history.table' = 'db.history'", wholeCopy))
	for range 2 {
		d.log(w, 150)
		w.run(quietly(t, job.Options{BatchBytes: 4000}))
	}
	rows := map[string]string{}
	for _, change := range w.rows("db.history", "lpad(_sequence::VARCHAR, 9, '0'), _op, id, concat_ws(',', id, part, n, body)") {
		fields := strings.SplitN(change, ",", 4)
		_, there := rows[fields[2]]
		require.True(t, there || fields[1][0] == '+', change)
		delete(rows, fields[2])
		if fields[1][0] == '+' {
			rows[fields[2]] = fields[3]
		}
	}
	require.Equal(t, sorted(slices.Collect(maps.Values(rows))...), w.rows("db.sink", "*"))
	d.verify(w, wholeCopy)
}

func TestAnEditedQueryIsComputedAgainFromTheCopy(t *testing.T) {
	t.Parallel()
	d := &database{keyed: true, random: rand.New(rand.NewPCG(5, 23))}
	w := newWorld(t, "")
	reshaped := updating{"db.sink", "CREATE TABLE db.sink PARTITIONED BY (part) AS SELECT id, part, n + 1 AS n, body FROM s WHERE n > 0;", "*",
		func(i item) []string { return only(i.n > 0, item{i.id, i.n + 1, i.part, i.body}.String()) }}
	swapped := updating{"db.sink", "INSERT INTO db.sink SELECT id, body, n, part FROM s;", "*",
		func(i item) []string { return []string{item{i.id, i.n, i.body, i.part}.String()} }}
	// The copy is the sink, then a table of its own, and then the sink again, in two ways.
	for i, queries := range [][]updating{{wholeCopy}, updatings[:4], {reshaped}, {wholeCopy, updatings[1]}, {swapped, updatings[2]}} {
		w.sql, w.note = jobOf(d, "", queries...), fmt.Sprint("edit ", i)
		if i != 2 { // an edit is work, even with no new input
			d.log(w, 25)
		}
		w.run(quietly(t, job.Options{}))
		d.verify(w, queries...)
	}
	require.False(t, w.run(attempt{}).Worked)
}

func TestAChangeOfKeyThatComesTwiceKeepsItsOwnLargeValue(t *testing.T) {
	t.Parallel()
	d := &database{keyed: true, rows: []item{{1, 0, "a", "second"}, {2, 0, "a", "first"}}}
	w := newWorld(t, jobOf(d, "", wholeCopy))
	w.append("changes.jsonl", `{"op":"c","after":`+d.rows[0].json("first")+"}")
	for range 2 {
		w.append("changes.jsonl", `{"op":"d","before":{"id":1},"source":{"lsn":7}}`,
			`{"op":"c","after":`+d.rows[1].json("__debezium_unavailable_value")+`,"source":{"lsn":7}}`,
			`{"op":"c","after":`+d.rows[0].json("second")+"}")
		w.run(attempt{})
		d.verify(w, wholeCopy)
	}
}

func TestAnErasureReachesWhatItsRowsHaveFed(t *testing.T) {
	t.Parallel()
	d := &database{keyed: true, random: rand.New(rand.NewPCG(6, 24))}
	w := newWorld(t, jobOf(d, ", 'history.table' = 'db.history'", updatings[:4]...))
	d.log(w, 80)
	w.run(attempt{})
	receipt, err := w.erase(attempt{}, "id < 12")
	require.NoError(t, err)
	require.Contains(t, strings.Join(receipt.Beyond, "\n"), "will bring them back")
	d.rows = slices.DeleteFunc(d.rows, func(i item) bool { return i.id < 12 })
	d.verify(w, updatings[:4]...)
	require.Equal(t, []string{"0"}, w.rows("db.history", "count(*) FILTER (id < 12)"))
}

func TestACompactionOfEqualRowsLandsThoughSomeWentMeanwhile(t *testing.T) {
	t.Parallel()
	d, bag := &database{random: rand.New(rand.NewPCG(7, 25))}, updatings[2]
	w := newWorld(t, "SET 'maintenance.enabled' = 'false';"+jobOf(d, "", bag))
	d.log(w, 60)
	w.run(attempt{Options: job.Options{BatchBytes: 3000, EpochBatches: 1}})
	before, conn := w.table("db.bag"), w.session.Duck()
	compaction, err := maintain.Compact(t.Context(), conn, before, maintain.CompactOptions{All: true})
	require.NoError(t, err)
	d.log(w, 15)
	w.run(attempt{})
	require.NotEmpty(t, w.deletes("db.bag"))
	_, stale, err := compaction.Commit(t.Context(), conn, w.table("db.bag"), nil)
	require.NoError(t, err)
	require.False(t, stale)
	d.verify(w, bag)
}

// Among the disturbances, another engine compacts between the checkpoint and the publishing.
func TestFaultSweepOfChanges(t *testing.T) {
	queries := []updating{wholeCopy, updatings[2]}
	prepare := func(w *world) *database {
		d := &database{keyed: true, random: rand.New(rand.NewPCG(8, 26))}
		w.sql = jobOf(d, "", queries...)
		d.log(w, 25)
		w.run(attempt{})
		d.log(w, 8)
		return d
	}
	model := newWorld(t, "")
	d := prepare(model)
	sweep(t, model.sql, func(w *world) { prepare(w) }, (*world).try, func(w *world) { d.verify(w, queries...) })
}
