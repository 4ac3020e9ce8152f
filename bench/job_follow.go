package main

import (
	"errors"
	"fmt"
	"os"
)

// What a follower spends on one new file must not grow with the files that the table has.
func init() {
	register(workload{"job_follow", func(b *bench) (lines []line, err error) {
		for _, files := range []int{b.scaled(100), b.scaled(10_000)} {
			l, err := b.followOneFile(files)
			if err := errors.Join(err, os.RemoveAll(b.warehouse())); err != nil {
				return nil, err
			}
			lines = append(lines, l)
		}
		lines[1].ratio = lines[1].over(lines[0].usage)
		return lines, nil
	}})
}

func (b *bench) followOneFile(files int) (line, error) {
	const job = `CREATE TABLE s (k BIGINT, v BIGINT) WITH ('connector' = 'iceberg', 'table' = 'bench.wide');
CREATE TABLE bench.total AS SELECT sum(v) AS n FROM s`
	if _, _, err := b.sql(fmt.Sprintf("CREATE TABLE bench.wide PARTITIONED BY (k) AS SELECT i AS k, 1::BIGINT AS v FROM range(%d) AS numbers(i)", files)); err != nil {
		return line{}, err
	}
	if _, err := b.jobCommand("run", job); err != nil {
		return line{}, err
	}
	var runs []usage
	for range b.runs {
		_, _, err := b.sql("INSERT INTO bench.wide VALUES (0, 1)")
		u, failure := b.jobCommand("run", job)
		if err := errors.Join(err, failure); err != nil {
			return line{}, err
		}
		runs = append(runs, u)
	}
	var counted int
	err := b.numbers("SELECT n FROM bench.total", &counted)
	if err == nil && counted != files+len(runs) {
		err = fmt.Errorf("%d of %d rows are counted", counted, files+len(runs))
	}
	return line{rows: 1, step: "after " + grouped(files) + " files", usage: medians(runs)}, err
}
