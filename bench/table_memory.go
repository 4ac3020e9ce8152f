package main

import (
	"fmt"
	"os"
)

// Writes, compaction and queries on a table whose files are ten times 'memory.limit'.
// Each step runs once. A smaller scale keeps the limit, which DuckDB needs to work at all.
func init() {
	register(workload{"table_memory", func(b *bench) (lines []line, err error) {
		const limitMB = 128
		rows := b.scaled(1400) * 10_000
		if err := os.RemoveAll(b.warehouse()); err != nil {
			return nil, err
		}
		count := func(rows, changed int) string { return fmt.Sprintf("n,changed\n%d,%d\n", rows, changed) }
		const counting = "SELECT count(*) AS n, count(*) FILTER (WHERE payload = '') AS changed FROM bench.large"
		for _, step := range []struct{ name, statement, want string }{
			{"create", fmt.Sprintf(`CREATE TABLE bench.large PARTITIONED BY (days(ts)) AS SELECT i AS id,
  to_timestamp(1767225600 + i %% 10 * 86400) AS ts,
  sha256(i::VARCHAR) || sha256((-i)::VARCHAR) || sha256(i || '.') AS payload FROM range(%d) AS numbers(i)`, rows), ""},
			{"grouped query", "SELECT count(*) AS n FROM (SELECT id, max(payload) AS m FROM bench.large GROUP BY id) WHERE m > ''",
				fmt.Sprintf("n\n%d\n", rows)},
			{"update in every file", "UPDATE bench.large SET payload = '' WHERE id % 1000 < 10", ""},
			{"compaction", "CALL system.rewrite_data_files(table => 'bench.large', options => map('rewrite-all', 'true'))", ""},
			{"scan", counting, count(rows, rows/100)},
		} {
			u, got, err := b.sql(step.statement, "--set", fmt.Sprintf("memory.limit=%d MB", limitMB))
			if err == nil && step.want != "" && got != step.want {
				err = fmt.Errorf("the answer is %q, not %q", got, step.want)
			}
			if err != nil {
				return nil, fmt.Errorf("%s: %w", step.name, err)
			}
			lines = append(lines, line{rows: rows, step: step.name, usage: u})
		}
		var size int
		if err := b.numbers("SELECT sum(file_size_in_bytes) FROM bench.large.files", &size); err != nil {
			return nil, err
		}
		if b.scale >= 1 && size < 10*limitMB<<20 {
			return nil, fmt.Errorf("the table has only %d bytes, which is not ten times the limit", size)
		}
		lines[0].note = fmt.Sprintf("%s MB of Parquet; 'memory.limit' = '%d MB'; one run a step", grouped(size/1e6), limitMB)
		return lines, nil
	}})
}
