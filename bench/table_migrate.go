package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	rowsInHiveFile  = 2000
	filesInHiveDay  = 10
	hiveFileColumns = "i AS id, to_timestamp(1767225600 + i) AS ts, '/page/' || hash(i) % 1000 AS page, hash(i, 1) % 10000 / 100 AS amount"
)

// Adopting a Hive folder of 10,000 files, beside Spark's add_files, and then of fewer and more.
func init() {
	register(workload{"table_migrate", func(b *bench) (lines []line, err error) {
		folder := filepath.Join(b.out, "hive")
		defer func() { err = errors.Join(err, os.RemoveAll(folder)) }()
		files := max(b.scaled(10_000)/filesInHiveDay, 10) * filesInHiveDay
		sizes := []int{files, files / 10}
		if b.growth > 1 {
			sizes = append(sizes, files*b.growth)
		}
		for i, n := range sizes {
			stored, err := b.hiveFolder(folder, n)
			if err != nil {
				return nil, err
			}
			var read int
			engines := []engine{{name: "serac migrate", run: func() (usage, error) { return b.migrate(folder, n, &read) }}}
			if i == 0 {
				engines = append(engines, b.sparkAddFiles(folder, n))
			}
			more, err := b.compare(n*rowsInHiveFile, engines...)
			if err != nil {
				return nil, err
			}
			more[0].note = fmt.Sprintf("%s files of %.0f MB in all; %.1f MB read", grouped(n), float64(stored)/1e6, float64(read)/1e6)
			lines = append(lines, more...)
		}
		return lines, nil
	}})
}

// hiveFolder returns the folder's size. The files of one day are links to one, to spare the disk.
func (b *bench) hiveFolder(folder string, files int) (int, error) {
	sample, err := b.generate("hive.parquet", fmt.Sprintf("SELECT %s FROM range(%d) AS numbers(i)", hiveFileColumns, rowsInHiveFile))
	if err != nil {
		return 0, err
	}
	content, err := os.ReadFile(sample)
	err = errors.Join(err, os.RemoveAll(folder))
	for i := 0; i < files && err == nil; i++ {
		dir := filepath.Join(folder, "dt="+time.Date(2000, 1, 1+i/filesInHiveDay, 0, 0, 0, 0, time.UTC).Format(time.DateOnly))
		if first := filepath.Join(dir, "part-0.parquet"); i%filesInHiveDay == 0 {
			err = errors.Join(os.MkdirAll(dir, 0o777), os.WriteFile(first, content, 0o666))
		} else {
			err = os.Link(first, filepath.Join(dir, fmt.Sprintf("part-%d.parquet", i%filesInHiveDay)))
		}
	}
	return files * len(content), err
}

// migrate also finds how many bytes the process read, which Linux adds to its parent's count.
func (b *bench) migrate(folder string, files int, read *int) (usage, error) {
	if err := os.RemoveAll(b.warehouse()); err != nil {
		return usage{}, err
	}
	before := procFigure("self/io", "rchar:")
	u, err := measure(exec.Command(b.binary(), "migrate", folder, "bench.events", "--warehouse", b.warehouse()))
	*read = procFigure("self/io", "rchar:") - before
	if err != nil {
		return u, err
	}
	var gotFiles, gotRows int
	if err := b.numbers("SELECT count(*), sum(record_count) FROM bench.events.files", &gotFiles, &gotRows); err != nil {
		return u, err
	}
	if gotFiles != files || gotRows != files*rowsInHiveFile {
		return u, fmt.Errorf("the table has %d rows in %d files", gotRows, gotFiles)
	}
	return u, nil
}

// sparkAddFiles takes minutes, so it runs once however often it is asked, after a call on one day's files.
func (b *bench) sparkAddFiles(folder string, files int) engine {
	const columns = "id bigint, ts timestamp, page string, amount double"
	const call = "CALL peer.system.add_files(table => '%s', source_table => '`parquet`.`%s`')"
	return engine{name: "Spark add_files, one run", slow: true, run: sync.OnceValues(func() (usage, error) {
		day, table := b.newTable(), b.newTable()
		if _, _, err := b.sparkSQL(fmt.Sprintf("CREATE TABLE %s (%s) USING iceberg; "+
			"CREATE TABLE %s (%[2]s, dt date) USING iceberg PARTITIONED BY (dt); ", day, columns, table) +
			fmt.Sprintf(call, day, filepath.Join(folder, "dt=2000-01-01"))); err != nil {
			return usage{}, err
		}
		u, answer, err := b.sparkSQL(fmt.Sprintf(call, table, folder))
		if added, _, _ := strings.Cut(answer, ","); err == nil && added != strconv.Itoa(files) {
			err = fmt.Errorf("add_files answers %s", answer)
		}
		return u, err
	})}
}
