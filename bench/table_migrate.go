package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"serac/interop/servers"
)

const (
	rowsInHiveFile  = 2000
	filesInHiveDay  = 10
	hiveFileColumns = "i AS id, to_timestamp(1767225600 + i) AS ts, '/page/' || hash(i) % 1000 AS page, hash(i, 1) % 10000 / 100 AS amount"
)

// Adopting a Hive folder of 10,000 files, beside Spark's add_files, and then of fewer and more.
func init() {
	registerTable(tableWorkload{"table_migrate", func(b *bench) (lines []line, err error) {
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
			engines := []engine{{"serac migrate", func() (usage, error) { return b.migrate(folder, n, &read) }}}
			if i == 0 {
				engines = append(engines, sparkAddFiles(folder, n))
			}
			more, err := b.compare(n*rowsInHiveFile, engines...)
			if err != nil {
				return nil, err
			}
			more[0].note = fmt.Sprintf("%s files of %.0f MB in all; %.1f MB read", grouped(n), float64(stored)/1e6, float64(read)/1e6)
			if lines = append(lines, more...); i == 0 {
				lines[1].note = "One run, in a session that is up already"
			}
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
	if *read = procFigure("self/io", "rchar:") - before; err != nil {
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

// procFigure is 0 where there is no /proc.
func procFigure(file, label string) int {
	text, _ := os.ReadFile("/proc/" + file)
	_, rest, _ := bytes.Cut(text, []byte(label))
	var n int
	_, _ = fmt.Sscan(string(rest), &n)
	return n
}

func cpuSeconds(pid int) (seconds float64) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if fields := strings.Fields(string(text)); len(fields) > 14 {
		for _, field := range fields[13:15] {
			ticks, _ := strconv.ParseFloat(field, 64)
			seconds += ticks / 100
		}
	}
	return seconds
}

// sparkAddFiles leaves out the start of the JVM, and a first call on one day's files.
// It takes minutes, so it runs once however often it is asked.
func sparkAddFiles(folder string, files int) engine {
	return engine{"Spark add_files", sync.OnceValues(func() (u usage, err error) {
		var owner servers.Owner
		defer owner.Close()
		err = owner.Do(func(t testing.TB) {
			spark := servers.Spark(t, "spark.master=local[*]", "spark.sql.shuffle.partitions="+strconv.Itoa(runtime.NumCPU()),
				"spark.sql.catalog.bench=org.apache.iceberg.spark.SparkCatalog", "spark.sql.catalog.bench.type=hadoop", "spark.sql.catalog.bench.warehouse=file://"+t.TempDir())
			const columns = "id bigint, ts timestamp, page string, amount double"
			const call = "CALL bench.system.add_files(table => 'db.%s', source_table => '`parquet`.`%s`')"
			spark.SQL(t, "CREATE TABLE bench.db.day ("+columns+") USING iceberg; CREATE TABLE bench.db.events ("+columns+", dt date) USING iceberg PARTITIONED BY (dt)")
			spark.SQL(t, fmt.Sprintf(call, "day", filepath.Join(folder, "dt=2000-01-01")))
			start, cpu := time.Now(), cpuSeconds(spark.PID)
			answer := spark.SQL(t, fmt.Sprintf(call, "events", folder))
			u = usage{cpuSeconds(spark.PID) - cpu, time.Since(start).Seconds(), float64(procFigure(fmt.Sprint(spark.PID, "/status"), "VmHWM:")) * 1024 / 1e6}
			if added, _, _ := strings.Cut(answer, ","); added != strconv.Itoa(files) {
				t.Errorf("add_files answers %s", answer)
			}
		})
		return u, err
	})}
}
