package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"serac/internal/sql/duck"
)

// atTwoSizes measures a step at a size and at ten times that, and gives the larger's ratio to the smaller.
func (b *bench) atTwoSizes(size int, step func(size int) (line, error)) (lines []line, err error) {
	for _, n := range []int{b.scaled(size), 10 * b.scaled(size)} {
		if err := os.RemoveAll(b.warehouse()); err != nil {
			return nil, err
		}
		l, err := step(n)
		if err != nil {
			return nil, err
		}
		lines = append(lines, l)
	}
	lines[1].ratio = lines[1].over(lines[0].usage)
	return lines, nil
}

// foldScattered runs a job on rows spread evenly over some days, and folds in late ones that are spread likewise.
func (b *bench) foldScattered(window string, days, rows, late int) (line, error) {
	input, err := b.generate("scattered.parquet", fmt.Sprintf(`SELECT to_timestamp(1600000000 + CASE WHEN i < %d THEN i * %d // %[1]d
  ELSE (i - %[1]d) * (%[2]d - 43200) // %[3]d + hash(i) %% 60 END) AS ts, i %% 5 AS k
  FROM range(%[1]d + %[3]d) AS numbers(i)`, rows, days*86400, late))
	if err != nil {
		return line{}, err
	}
	job := `CREATE TABLE s (ts TIMESTAMP, k BIGINT, WATERMARK FOR ts AS ts)
WITH ('connector' = 'filesystem', 'history.table' = 'bench.history', 'path' = ` + duck.Literal(input) + `);
CREATE TABLE bench.counts PARTITIONED BY (days(window_start)) AS SELECT window_start, window_end, k, count(*) AS n
  FROM ` + window + ` GROUP BY ALL`
	if _, err := b.jobCommand("run", job); err != nil {
		return line{}, err
	}
	fold, err := b.jobCommand("fold", job)
	var counted int
	err = errors.Join(err, b.numbers("SELECT sum(n) FROM bench.counts", &counted))
	if err == nil && counted != rows+late {
		err = fmt.Errorf("after the fold, %d of %d events are counted", counted, rows+late)
	}
	return line{rows: rows, step: "fold", usage: fold, note: fmt.Sprintf("%s late rows in %s days", grouped(late), grouped(days))},
		errors.Join(err, os.Remove(input))
}

// Work whose cost must grow no faster than its size.
func init() {
	const (
		minutes  = "TUMBLE(TABLE s, DESCRIPTOR(ts), INTERVAL '1' MINUTE)"
		sessions = "SESSION(TABLE s PARTITION BY k, DESCRIPTOR(ts), INTERVAL '10' SECOND)"
	)
	register(workload{"job_fold_days", func(b *bench) ([]line, error) {
		return b.atTwoSizes(100, func(days int) (line, error) { return b.foldScattered(minutes, days, 100*days, days) })
	}})
	register(workload{"job_fold_scattered", func(b *bench) ([]line, error) {
		return b.atTwoSizes(400, func(late int) (line, error) { return b.foldScattered(minutes, 29, 100_000, late) })
	}})
	register(workload{"job_fold_sessions", func(b *bench) ([]line, error) {
		return b.atTwoSizes(29, func(days int) (line, error) { return b.foldScattered(sessions, days, 3500*days, 70*days) })
	}})
	register(workload{"job_endless_session", func(b *bench) ([]line, error) { return b.atTwoSizes(200_000, b.endlessSession) }})
	register(workload{"job_small_files", func(b *bench) ([]line, error) { return b.atTwoSizes(1000, b.smallFiles) }})
}

// endlessSession gives one key a row in every gap, and reports what its open session keeps.
func (b *bench) endlessSession(rows int) (line, error) {
	input, err := b.generate("endless.parquet", fmt.Sprintf("SELECT to_timestamp(1600000000 + i) AS ts FROM range(%d) AS numbers(i)", rows))
	if err != nil {
		return line{}, err
	}
	job := `CREATE TABLE s (ts TIMESTAMP, WATERMARK FOR ts AS ts) WITH ('connector' = 'filesystem', 'path' = ` + duck.Literal(input) + `);
CREATE TABLE bench.counts AS SELECT window_start, window_end, count(*) AS n
  FROM SESSION(TABLE s, DESCRIPTOR(ts), INTERVAL '1' SECOND) GROUP BY ALL`
	run, err := b.jobCommand("run", job)
	if err != nil {
		return line{}, err
	}
	var counted, stored int
	err = b.numbers("SELECT max(n), (SELECT sum(file_size_in_bytes) FROM job_job.checkpoints.files) FROM bench.counts", &counted, &stored)
	if err == nil && counted != rows {
		err = fmt.Errorf("the session counts %d of %d events", counted, rows)
	}
	return line{rows: rows, step: "a checkpoint of " + grouped(stored) + " bytes", usage: run}, errors.Join(err, os.Remove(input))
}

// smallFiles runs a job with a history on files of ten rows.
func (b *bench) smallFiles(files int) (line, error) {
	folder := filepath.Join(b.out, "small")
	if err := errors.Join(os.RemoveAll(folder), os.Mkdir(folder, 0o777)); err != nil {
		return line{}, err
	}
	for file := range files {
		var text []byte
		for row := range 10 {
			text = fmt.Appendf(text, `{"ts":%d,"k":"k%d"}`+"\n", 1600000000+10*file+row, row)
		}
		if err := os.WriteFile(filepath.Join(folder, fmt.Sprintf("%06d.jsonl", file)), text, 0o666); err != nil {
			return line{}, err
		}
	}
	run, err := b.jobCommand("run", `CREATE TABLE s (ts TIMESTAMP, k STRING, WATERMARK FOR ts AS ts)
WITH ('connector' = 'filesystem', 'timestamp.format' = 'epoch_s', 'history.table' = 'bench.history', 'path' = `+duck.Literal(folder)+`);
CREATE TABLE bench.counts AS SELECT window_start, k, count(*) AS n FROM TUMBLE(TABLE s, DESCRIPTOR(ts), INTERVAL '1' HOUR) GROUP BY ALL`)
	if err != nil {
		return line{}, err
	}
	var counted, named int
	err = b.numbers("SELECT sum(n), (SELECT count(DISTINCT _partition) FROM bench.history) FROM bench.counts", &counted, &named)
	if err == nil && (counted != 10*files || named != files) {
		err = fmt.Errorf("%d events are counted, from %d of %d files", counted, named, files)
	}
	return line{rows: 10 * files, step: grouped(files) + " files", usage: run}, errors.Join(err, os.RemoveAll(folder))
}
