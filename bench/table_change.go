package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const changedContent = "SELECT count(*) AS n, bit_xor(hash(id, page, amount)) AS digest FROM "

// A change is one statement on the table peer.bench.changed, which Serac and Spark each run from the same snapshot.
type change struct {
	rows int
	// prepare makes the table, and want selects the rows that it must end with.
	prepare, statement, want string
	// files is the most data files that it may end with.
	files int
}

func numbered(rows int) string {
	return fmt.Sprintf("SELECT i AS id, '/page/' || hash(i) %% 1000 AS page, "+
		"hash(i, 1) %% 10000 / 100 AS amount FROM range(%d) AS numbers(i)", rows)
}

func (b *bench) change(c change) ([]line, error) {
	sql := func(statements string) (usage, string, error) { return b.sql(b.peerCatalog() + statements) }
	if err := os.RemoveAll(filepath.Join(b.peerWarehouse(), "bench")); err != nil {
		return nil, err
	}
	_, want, err := sql(c.prepare + "; " + changedContent + "(" + c.want + ")")
	if err != nil {
		return nil, err
	}
	var start int
	if err := b.numbers(b.peerCatalog()+"SELECT snapshot_id FROM peer.bench.changed.refs", &start); err != nil {
		return nil, err
	}
	checked := func(u usage, _ string, err error) (usage, error) {
		if err != nil {
			return u, err
		}
		var files int
		_, got, err := sql(changedContent + "peer.bench.changed")
		err = errors.Join(err, b.numbers(b.peerCatalog()+"SELECT count(*) FROM peer.bench.changed.files", &files))
		if err == nil && (got != want || files > c.files) {
			err = fmt.Errorf("the table has %d files, and holds %q for %q", files, got, want)
		}
		_, _, undone := sql(fmt.Sprintf("CALL peer.system.rollback_to_snapshot('bench.changed', %d)", start))
		return u, errors.Join(err, undone)
	}
	return b.compare(c.rows, engine{name: "Serac", run: func() (usage, error) { return checked(sql(c.statement)) }},
		warmed("Spark", func() (usage, error) { return checked(b.sparkSQL(c.statement)) }))
}

func init() {
	register(workload{"table_compact", func(b *bench) ([]line, error) {
		const rowsInFile = 1000
		rows := max(b.scaled(2000), 10) * rowsInFile
		// A partition for each file makes them in one commit, and is then taken away.
		return b.change(change{rows: rows, files: 1, want: numbered(rows),
			statement: "CALL peer.system.rewrite_data_files('bench.changed')", prepare: fmt.Sprintf(
				"CREATE TABLE peer.bench.changed PARTITIONED BY (truncate(%d, id)) AS %s; "+
					"ALTER TABLE peer.bench.changed DROP PARTITION FIELD truncate(%[1]d, id)", rowsInFile, numbered(rows))})
	}})
	const files = 10
	partitioned := func(rows int) string {
		return fmt.Sprintf("CREATE TABLE peer.bench.changed PARTITIONED BY (truncate(%d, id)) AS %s", rows/files, numbered(rows))
	}
	register(workload{"table_delete", func(b *bench) ([]line, error) {
		rows := b.scaled(1_000_000) * files
		condition := fmt.Sprint("id = ", rows/2+1)
		return b.change(change{rows: rows, files: 2 * files, prepare: partitioned(rows),
			statement: "DELETE FROM peer.bench.changed WHERE " + condition,
			want:      numbered(rows) + " WHERE " + strings.Replace(condition, "=", "<>", 1)})
	}})
	// One row in a hundred, spread over every file: half of them updates, and half new.
	register(workload{"table_merge", func(b *bench) ([]line, error) {
		rows := b.scaled(1_000_000) * files
		updates := fmt.Sprintf("SELECT i AS id, 'merged' AS page, 1.5::DOUBLE AS amount FROM range(0, %d, 200) AS numbers(i)", 2*rows)
		return b.change(change{rows: rows, files: 5 * files, prepare: partitioned(rows) + "; CREATE TABLE peer.bench.updates AS " + updates,
			statement: "MERGE INTO peer.bench.changed t USING peer.bench.updates u ON t.id = u.id " +
				"WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *",
			want: numbered(rows) + " WHERE i % 200 <> 0 UNION ALL " + updates})
	}})
}
