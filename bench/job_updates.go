package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

const updateRate = 100_000 // a second

const updatesJob = `CREATE TABLE orders (id BIGINT PRIMARY KEY NOT ENFORCED, customer INT, status STRING, cents BIGINT, note STRING)
  WITH ('connector' = 'stdin', 'format' = 'debezium-json');
INSERT INTO bench.orders SELECT * FROM orders`

// Random updates from Debezium at a steady rate, with the job's own compaction, on a table and on one a tenth of its size.
func init() {
	register(workload{"job_updates", func(b *bench) (lines []line, err error) {
		updates := b.scaled(5_000_000)
		for _, size := range []int{b.scaled(20_000_000), b.scaled(2_000_000)} {
			u, err := b.updated(size, updates)
			if err != nil {
				return nil, err
			}
			lines = append(lines, line{rows: updates, step: "a table of " + grouped(size), usage: u})
			if len(lines) > 1 {
				lines[len(lines)-1].ratio = lines[0].over(u)
				continue
			}
			scans, err := b.scansOfUpdated(size)
			if err != nil {
				return nil, err
			}
			lines = append(lines, scans...)
		}
		return lines, nil
	}})
}

func (b *bench) updated(size, updates int) (usage, error) {
	path := filepath.Join(b.out, "job.sql")
	if err := errors.Join(os.RemoveAll(b.warehouse()), os.WriteFile(path, []byte(updatesJob), 0o666)); err != nil {
		return usage{}, err
	}
	if _, _, err := b.sql(fmt.Sprintf(`CREATE TABLE bench.orders (PRIMARY KEY (id) NOT ENFORCED) AS SELECT i AS id,
		(i %% 100000)::INT AS customer, 'status ' || i %% 7 AS status, 0::BIGINT AS cents, md5(i::VARCHAR)[:16] AS note
		FROM range(%d) r(i)`, size)); err != nil {
		return usage{}, err
	}
	input, feed := io.Pipe()
	touched := make([]bool, size)
	go func() { _ = feed.CloseWithError(paceUpdates(feed, touched, updates)) }()
	cmd := exec.Command(b.binary(), "run", path, "--warehouse", b.warehouse())
	cmd.Stdin = input
	u, err := measure(cmd)
	var rows, changed, last int
	err = errors.Join(err, input.Close())
	if err == nil {
		err = b.numbers("SELECT count(*), count(*) FILTER (cents > 0), max(cents) FROM bench.orders", &rows, &changed, &last)
	}
	for _, once := range touched {
		if once {
			changed--
		}
	}
	if err == nil && (rows != size || changed != 0 || last != updates) {
		err = fmt.Errorf("the table has %d rows, %d more of them changed than should be, and the update %d as its last", rows, changed, last)
	}
	return u, err
}

func paceUpdates(to io.Writer, touched []bool, updates int) error {
	w, random, start := bufio.NewWriterSize(to, 1<<16), rand.New(rand.NewPCG(1, 2)), time.Now()
	for i := 1; i <= updates; i++ {
		if i%(updateRate/100) == 0 {
			time.Sleep(time.Until(start.Add(time.Duration(i) * (time.Second / updateRate))))
		}
		id := random.IntN(len(touched))
		touched[id] = true
		if _, err := fmt.Fprintf(w, `{"before":null,"after":{"id":%d,"customer":%d,"status":"status %d","cents":%d,"note":"%016x"},`+
			`"source":{"connector":"postgresql","db":"shop","schema":"public","table":"orders","txId":%d,"lsn":%d},`+
			`"op":"u","ts_ms":1767225600000}`+"\n", id, id%100000, i%7, i, random.Uint64(), i/10, i*128); err != nil {
			return err
		}
	}
	return w.Flush()
}

// scansOfUpdated reads the table as the job's readers met it: with the median number of deleted rows, and with most.
// Their ratios are to it compacted.
func (b *bench) scansOfUpdated(size int) ([]line, error) {
	var snapshots, deleted [2]int
	if err := b.numbers(`SELECT ids[len(ids) // 2 + 1], counts[len(ids) // 2 + 1], ids[-1], counts[-1] FROM (
		SELECT list(snapshot_id ORDER BY n) AS ids, list(n ORDER BY n) AS counts FROM (
			SELECT snapshot_id, coalesce(summary['total-position-deletes']::BIGINT, 0) AS n FROM bench.orders.snapshots))`,
		&snapshots[0], &deleted[0], &snapshots[1], &deleted[1]); err != nil {
		return nil, err
	}
	if _, _, err := b.sql("CALL system.rewrite_data_files(table => 'bench.orders', options => map('rewrite-all', 'true'))"); err != nil {
		return nil, err
	}
	scan := func(name, version string) engine {
		return engine{name: name, run: func() (usage, error) {
			u, _, err := b.sql("SELECT status, count(*), sum(cents), max(note) FROM bench.orders " + version + " GROUP BY ALL")
			return u, err
		}}
	}
	engines := []engine{scan("a scan of it compacted", "")}
	for i, snapshot := range snapshots {
		engines = append(engines, scan("a scan with "+grouped(deleted[i])+" rows deleted", fmt.Sprint("VERSION AS OF ", snapshot)))
	}
	lines, err := b.compare(size, engines...)
	for i := 1; i < len(lines); i++ {
		lines[i].ratio = lines[i].over(lines[0].usage)
	}
	return lines, err
}
