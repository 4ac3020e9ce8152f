package main

import (
	"errors"
	"fmt"
	"os"

	"serac/internal/sql/duck"
)

// Ten million keys in one open window, under a 'memory.limit' of 512 MB, over two runs.
func init() {
	register(workload{"job_keys", func(b *bench) (lines []line, err error) {
		keys := b.scaled(10_000_000)
		folder := b.out + "/keys"
		if err := errors.Join(os.RemoveAll(b.warehouse()), os.RemoveAll(folder), os.Mkdir(folder, 0o777)); err != nil {
			return nil, err
		}
		job := `SET 'memory.limit' = '512 MB';
CREATE TABLE visits (ts TIMESTAMP, visitor STRING, cents BIGINT, WATERMARK FOR ts AS ts)
  WITH ('connector' = 'filesystem', 'path' = ` + duck.Literal(folder) + `);
CREATE TABLE bench.visitors AS SELECT window_start, visitor, count(*) AS visits, sum(cents) AS total
FROM TUMBLE(TABLE visits, DESCRIPTOR(ts), INTERVAL '1' DAY) GROUP BY ALL`
		for pass, step := range []struct {
			name  string
			flags []string
		}{{"each key once", []string{"--keep-open"}}, {"resume, each key again, write", nil}} {
			if _, err := b.generate(fmt.Sprintf("keys/%d.parquet", pass), fmt.Sprintf(
				"SELECT to_timestamp(1735689600 + %d) AS ts, md5(i::VARCHAR) AS visitor, "+
					"i AS cents FROM range(%d) AS numbers(i)", pass, keys)); err != nil {
				return nil, err
			}
			u, err := b.jobCommand("run", job, step.flags...)
			if err != nil {
				return nil, err
			}
			lines = append(lines, line{rows: keys, step: step.name, usage: u, note: "'memory.limit' = '512 MB'"})
		}
		var rows, right int
		if err := b.numbers("SELECT count(*), count(*) FILTER (WHERE visits = 2 AND visitor = md5((total // 2)::VARCHAR)) FROM "+
			"bench.visitors", &rows, &right); err != nil {
			return nil, err
		}
		if rows != keys || right != keys {
			return nil, fmt.Errorf("the table has %d rows, of which %d are right", rows, right)
		}
		return lines, os.RemoveAll(folder)
	}})
}
