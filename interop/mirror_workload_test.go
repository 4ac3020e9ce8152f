package interop

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
)

// A workload is seeded transactions and DDL, in SQL that PostgreSQL and MySQL share.
type workload struct {
	*mirrorUser
	random *rand.Rand
	// keyless makes a table with no key able to be followed, and retype changes a column's type.
	keyless func(table string) []string
	retype  func(table, column, to string) string

	tables []string
	extra  map[string][]string // the columns that DDL may touch
	names  int
}

const accounts = 20

func (w *workload) name(prefix string) string {
	w.names++
	return fmt.Sprint(prefix, w.names)
}

func (w *workload) create() {
	table, key := w.name("t"), " PRIMARY KEY"
	if w.names%3 == 2 {
		key = ""
	}
	w.exec("CREATE TABLE " + table + " (id BIGINT" + key + ", n INT, price DECIMAL(10, 2), body TEXT)")
	if key == "" {
		w.exec(w.keyless(table)...)
	}
	w.tables = append(w.tables, table)
}

// body is now and then too large for a row, and does not compress.
func (w *workload) body() string {
	var text strings.Builder
	for range []int{1, 1, 1, 500}[w.random.IntN(4)] {
		fmt.Fprintf(&text, "%x", w.random.Uint64())
	}
	return []string{"'" + text.String() + "'", "'" + text.String() + "\t\n''é'", "NULL"}[w.random.IntN(3)]
}

func (w *workload) statement() string {
	table, id, n := w.tables[w.random.IntN(len(w.tables))], w.random.IntN(40), w.random.IntN(5)
	switch roll := w.random.IntN(10); {
	case roll < 4:
		return fmt.Sprintf("INSERT INTO %s (id, n, price, body) VALUES (%d, %d, %d.25, %s)", table, id, n, n, w.body())
	case roll < 6:
		return fmt.Sprintf("UPDATE %s SET n = %d WHERE id BETWEEN %d AND %[3]d + 8", table, n, id)
	case roll == 6 && len(w.extra[table]) > 0:
		return fmt.Sprintf("UPDATE %s SET %s = '%d' WHERE n = %d", table, w.extra[table][w.random.IntN(len(w.extra[table]))], id, n)
	case roll < 8:
		return fmt.Sprintf("UPDATE %s SET id = %d WHERE id = %d", table, w.random.IntN(40), id)
	case roll == 8:
		return fmt.Sprintf("UPDATE %s SET body = %s WHERE id = %d", table, w.body(), id)
	}
	return fmt.Sprintf("DELETE FROM %s WHERE id = %d", table, id)
}

// transaction also moves money between two tables. One that breaks a key is rolled back.
func (w *workload) transaction() {
	tx, err := w.db.Begin()
	require.NoError(w.t, err)
	amount := w.random.IntN(100)
	statements := []string{fmt.Sprintf("UPDATE debit SET n = n - %d WHERE id = %d", amount, w.random.IntN(accounts))}
	for range w.random.IntN(4) {
		statements = append(statements, w.statement())
	}
	for _, statement := range append(statements, fmt.Sprintf("UPDATE credit SET n = n + %d WHERE id = %d", amount, w.random.IntN(accounts))) {
		if _, err := tx.Exec(statement); err != nil {
			require.Contains(w.t, strings.ToLower(err.Error()), "duplicate", statement)
			require.NoError(w.t, tx.Rollback())
			return
		}
	}
	require.NoError(w.t, tx.Commit())
}

func (w *workload) alter() {
	table := w.tables[w.random.IntN(len(w.tables))]
	extra, alter := w.extra[table], "ALTER TABLE "+table
	roll, column := w.random.IntN(9), 0
	if len(extra) > 0 {
		column = w.random.IntN(len(extra))
	}
	switch {
	case roll == 0 && len(w.tables) < 6:
		w.create()
	case roll == 1:
		w.exec("TRUNCATE TABLE " + table)
	case roll < 4 && len(extra) < 5 || len(extra) == 0:
		extra = append(extra, w.name("c"))
		w.exec(alter + " ADD COLUMN " + extra[len(extra)-1] + []string{" INT", " INT DEFAULT 5"}[roll%2])
	case roll < 6:
		renamed := w.name("c")
		w.exec(alter + " RENAME COLUMN " + extra[column] + " TO " + renamed)
		extra[column] = renamed
	case roll == 6:
		w.exec(w.retype(table, extra[column], []string{"BIGINT", "VARCHAR(20)", "INT"}[w.random.IntN(3)]))
	case roll == 7:
		w.exec(alter+" DROP COLUMN "+extra[column], alter+" ADD COLUMN "+extra[column]+" INT")
	default:
		w.exec(alter + " DROP COLUMN " + extra[column])
		extra = slices.Delete(extra, column, column+1)
	}
	w.extra[table] = extra
}

// survive kills a mirror so many times under the workload. It must then equal the database, and every epoch must have whole transactions.
func (w *workload) survive(kills int) {
	w.random, w.extra = rand.New(rand.NewPCG(*seed, 15)), map[string][]string{}
	for _, table := range []string{"debit", "credit"} {
		w.exec("CREATE TABLE " + table + " (id INT PRIMARY KEY, n BIGINT)")
		for id := range accounts {
			w.exec(fmt.Sprintf("INSERT INTO %s VALUES (%d, 0)", table, id))
		}
	}
	for range 3 {
		w.create()
	}
	w.once()
	for round := range kills {
		p := w.follow()
		for until := time.Now().Add(time.Duration(300+w.random.IntN(1500)) * time.Millisecond); time.Now().Before(until); {
			w.transaction()
			if w.random.IntN(25) == 0 {
				w.alter()
			}
			time.Sleep(5 * time.Millisecond)
		}
		if round%3 == 2 {
			w.reaches(p, w.tables...)
		}
		require.False(w.t, p.Exited(), p.Output())
		p.Kill()
	}
	w.once()
	w.equal(append(w.tables, "debit", "credit")...)
	require.Contains(w.t, w.mirror(0, "--verify"), "The mirror equals the database")
	require.Equal(w.t, "0", w.sql("SELECT count(*) FROM job_mirror_m.m_rejected"))
	pairs := w.sql(`SELECT d.snapshot_id, c.snapshot_id FROM m.debit.snapshots d JOIN m.credit.snapshots c
		ON d.summary['serac.epoch'] = c.summary['serac.epoch'] WHERE d.operation <> 'replace' AND c.operation <> 'replace'
		ORDER BY d.committed_at DESC LIMIT 30`)
	var sums []string
	for pair := range strings.Lines(pairs) {
		debit, credit, _ := strings.Cut(strings.TrimSpace(pair), ",")
		sums = append(sums, fmt.Sprintf("SELECT (SELECT sum(n) FROM m.debit VERSION AS OF %s) + (SELECT sum(n) FROM m.credit VERSION AS OF %s)",
			debit, credit))
	}
	require.Greater(w.t, len(sums), 2)
	require.Equal(w.t, "0", w.sql(strings.Join(sums, " UNION ")))
}
