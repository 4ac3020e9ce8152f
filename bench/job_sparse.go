package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

const sparseLimitMB = 512

// A sparseCase is short records of a source with many columns, which take far more memory decoded than stored.
type sparseCase struct {
	name          string
	rows, columns int
	history       bool
	// feed readies the input and the command, and returns the source's options and what to do while the job runs.
	feed func(b *bench, rows int, cmd *exec.Cmd) (options string, during func() error, err error)
}

var (
	sparseLines = dataset{name: "sparse.jsonl", write: func(w io.Writer, rows int) (err error) {
		for i := 0; i < rows && err == nil; i++ {
			_, err = fmt.Fprintf(w, `{"t":%d,"c%d":1}`+"\n", 1767225600+i/100, i%100)
		}
		return err
	}}
	emptyLines = dataset{name: "empty.jsonl", write: func(w io.Writer, rows int) error {
		_, err := io.WriteString(w, strings.Repeat("{}\n", rows))
		return err
	}}
)

func init() {
	register(workload{"job_sparse", func(b *bench) (lines []line, err error) {
		for _, c := range []sparseCase{
			{"file", 25_000, 500, false, sparseFile(sparseLines)},
			{"file, with history", 25_000, 500, true, sparseFile(sparseLines)},
			{"file of {}", 100_000, 500, false, sparseFile(emptyLines)},
			{"Parquet", 25_000, 500, false, sparseParquet},
			{"stdin", 25_000, 500, false, sparseStdin},
			{"Kafka", 25_000, 500, false, sparseKafka},
			{"four HTTP requests", 400_000, 100, false, sparseHTTP},
		} {
			for _, times := range []int{1, 10} {
				rows := b.scaled(c.rows/4) * 4 * times
				u, err := c.run(b, rows)
				if err != nil {
					return nil, fmt.Errorf("%s: %w", c.name, err)
				}
				lines = append(lines, line{rows: rows, step: fmt.Sprintf("%s, %d columns", c.name, c.columns), usage: u})
			}
		}
		lines[0].note = fmt.Sprintf("'memory.limit' = '%d MB'; one run a step", sparseLimitMB)
		return lines, nil
	}})
}

func (c sparseCase) run(b *bench, rows int) (usage, error) {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	path := filepath.Join(b.out, "job.sql")
	cmd := exec.CommandContext(ctx, b.binary(), "run", path, "--warehouse", b.warehouse())
	cmd.Cancel = func() error { return errors.Join(cmd.Process.Signal(syscall.SIGTERM), os.ErrProcessDone) } // so its own status counts
	options, during, err := c.feed(b, rows, cmd)
	if err != nil {
		return usage{}, err
	}
	columns := "t TIMESTAMP"
	for i := range c.columns {
		columns += fmt.Sprintf(", c%d %s", i, []string{"BIGINT", "STRING"}[i%2])
	}
	counted := "bench.result"
	if c.history {
		columns, options, counted = columns+", WATERMARK FOR t AS t", options+", 'history.table' = 'bench.history'", "bench.history"
	}
	job := fmt.Sprintf(`SET 'memory.limit' = '%d MB'; CREATE TABLE s (%s) WITH (%s, 'timestamp.format' = 'epoch_s');
CREATE TABLE bench.result AS SELECT t, c0 + 1 AS next FROM s`, sparseLimitMB, columns, options)
	if err := errors.Join(os.RemoveAll(b.warehouse()), os.WriteFile(path, []byte(job), 0o666)); err != nil {
		return usage{}, err
	}
	var beside errgroup.Group
	if during != nil {
		beside.Go(func() error { defer stop(); return during() })
	}
	u, err := measure(cmd)
	var stored int
	err = errors.Join(err, beside.Wait())
	if err == nil {
		err = b.numbers("SELECT count(*) FROM "+counted, &stored)
	}
	if err == nil && stored != rows {
		err = fmt.Errorf("%d of %d rows are stored", stored, rows)
	}
	return u, err
}

func sparseFile(d dataset) func(*bench, int, *exec.Cmd) (string, func() error, error) {
	return func(b *bench, rows int, _ *exec.Cmd) (string, func() error, error) {
		path, err := d.file(b, rows)
		return fromFile(path), nil, err
	}
}

func sparseParquet(b *bench, rows int, _ *exec.Cmd) (string, func() error, error) {
	items := "to_timestamp(1767225600 + i // 100) AS t"
	for i := range 500 {
		items += fmt.Sprintf(", NULL::%s AS c%d", []string{"BIGINT", "VARCHAR"}[i%2], i)
	}
	path, err := b.generate("sparse.parquet", fmt.Sprintf("SELECT %s FROM range(%d) AS numbers(i)", items, rows))
	return fromFile(path), nil, err
}

func sparseText(rows int) []byte {
	var text bytes.Buffer
	_ = sparseLines.write(&text, rows) // into memory
	return text.Bytes()
}

func sparseStdin(_ *bench, rows int, cmd *exec.Cmd) (string, func() error, error) {
	cmd.Stdin = bytes.NewReader(sparseText(rows))
	return "'connector' = 'stdin'", nil, nil
}

// The broker is an imitation, since only the job's memory is of interest.
func sparseKafka(b *bench, rows int, _ *exec.Cmd) (string, func() error, error) {
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "sparse"))
	if err != nil {
		return "", nil, err
	}
	b.Cleanup(broker.Close)
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.ListenAddrs()...))
	if err != nil {
		return "", nil, err
	}
	defer client.Close()
	sent := kgo.AbortingFirstErrPromise(client)
	for value := range bytes.Lines(sparseText(rows)) {
		client.Produce(context.Background(), &kgo.Record{Topic: "sparse", Value: value}, sent.Promise())
	}
	const options = "'connector' = 'kafka', 'topic' = 'sparse', 'scan.bounded.mode' = 'latest-offset', 'properties.bootstrap.servers' = '%s'"
	return fmt.Sprintf(options, broker.ListenAddrs()[0]), nil, sent.Err()
}

func sparseHTTP(_ *bench, rows int, _ *exec.Cmd) (string, func() error, error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	address, body := free.Addr().String(), sparseText(rows/4)
	post := func() (err error) {
		for range 600 { // until the job listens, and has room
			var response *http.Response
			response, err = http.Post("http://"+address, "application/json", bytes.NewReader(body))
			if err == nil {
				err = errors.Join(errors.New(response.Status), response.Body.Close())
				if response.StatusCode == http.StatusOK {
					return nil
				}
			}
			time.Sleep(100 * time.Millisecond)
		}
		return err
	}
	return "'connector' = 'http', 'listen' = '" + address + "'", func() error {
		var callers errgroup.Group
		for range 4 {
			callers.Go(post)
		}
		return callers.Wait()
	}, free.Close()
}
