package main

import (
	"fmt"
	"os"
)

// Compaction of 2,000 small files. Each run starts from the same snapshot.
func init() {
	registerTable(tableWorkload{"table_compact", func(b *bench) ([]line, error) {
		const (
			rowsInFile = 1000
			content    = "SELECT count(*) AS n, bit_xor(hash(id, page, amount)) AS digest FROM bench.small"
			state      = "SELECT count(*), (SELECT snapshot_id FROM bench.small.refs) FROM bench.small.files"
		)
		rows := max(b.scaled(2000), 10) * rowsInFile
		if err := os.RemoveAll(b.warehouse()); err != nil {
			return nil, err
		}
		// A partition for each file makes them in one commit, and is then taken away.
		_, want, err := b.sql(fmt.Sprintf(`CREATE TABLE bench.small PARTITIONED BY (truncate(%d, id)) AS
SELECT i AS id, '/page/' || hash(i) %% 1000 AS page, hash(i, 1) %% 10000 / 100 AS amount FROM range(%d) AS numbers(i);
ALTER TABLE bench.small DROP PARTITION FIELD truncate(%[1]d, id); %[3]s`, rowsInFile, rows, content))
		if err != nil {
			return nil, err
		}
		var before, after, start, end int
		if err := b.numbers(state, &before, &start); err != nil {
			return nil, err
		}
		var runs []usage
		for range b.runs {
			u, _, err := b.sql("CALL system.rewrite_data_files('bench.small')")
			if err != nil {
				return nil, err
			}
			_, got, err := b.sql(content)
			if err == nil {
				err = b.numbers(state, &after, &end)
			}
			if err == nil && (got != want || after >= before) {
				err = fmt.Errorf("%d files became %d, and the content %q became %q", before, after, want, got)
			}
			if err == nil {
				_, _, err = b.sql(fmt.Sprintf("CALL system.rollback_to_snapshot('bench.small', %d)", start))
			}
			if err != nil {
				return nil, err
			}
			runs = append(runs, u)
		}
		return []line{{rows: rows, step: "rewrite_data_files", usage: medians(runs), note: fmt.Sprintf("%s files become %d", grouped(before), after)}}, nil
	}})
}
