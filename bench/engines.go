package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"time"

	"serac/internal/duck"
)

// duckDBCommand makes this program run one statement, so that DuckDB is
// measured in a process of its own, as Serac is.
const duckDBCommand = "duckdb"

// usage is what one process took.
type usage struct {
	cpu, wall float64 // seconds
	peakMB    float64
}

func measure(cmd *exec.Cmd) (usage, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	start := time.Now()
	if err := cmd.Run(); err != nil {
		return usage{}, fmt.Errorf("%s %s: %w\n%s", filepath.Base(cmd.Path), cmd.Args[1], err, &stderr)
	}
	state := cmd.ProcessState
	peak := float64(state.SysUsage().(*syscall.Rusage).Maxrss)
	if runtime.GOOS != "darwin" {
		peak *= 1024 // only macOS counts in bytes
	}
	return usage{(state.UserTime() + state.SystemTime()).Seconds(), time.Since(start).Seconds(), peak / 1e6}, nil
}

func medians(runs []usage) usage {
	median := func(of func(usage) float64) float64 {
		var values []float64
		for _, u := range runs {
			values = append(values, of(u))
		}
		slices.Sort(values)
		return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
	}
	return usage{
		cpu:    median(func(u usage) float64 { return u.cpu }),
		wall:   median(func(u usage) float64 { return u.wall }),
		peakMB: median(func(u usage) float64 { return u.peakMB }),
	}
}

func (b *bench) binary() string     { return filepath.Join(b.out, "serac") }
func (b *bench) warehouse() string  { return filepath.Join(b.out, "warehouse") }
func (b *bench) peerAnswer() string { return filepath.Join(b.out, "duckdb.csv") }

func (b *bench) build() error {
	if err := os.MkdirAll(b.out, 0o777); err != nil {
		return err
	}
	_, err := measure(exec.Command("go", "build", "-o", b.binary(), "serac/cmd/serac"))
	return err
}

// runSerac runs the job from nothing, with every setting at its default.
func (b *bench) runSerac(w workload, input string) (usage, error) {
	job := filepath.Join(b.out, w.name+".sql")
	if err := errors.Join(os.RemoveAll(b.warehouse()), os.WriteFile(job, []byte(w.job(input)), 0o666)); err != nil {
		return usage{}, err
	}
	return measure(exec.Command(b.binary(), "run", job, "--warehouse", b.warehouse()))
}

// query saves the result of a statement over the last run's tables as CSV.
func (b *bench) query(statement, path string) error {
	out, err := os.Create(path)
	if err != nil {
		return err
	}
	cmd := exec.Command(b.binary(), "sql", statement, "--format", "csv", "--warehouse", b.warehouse())
	cmd.Stdout = out
	_, err = measure(cmd)
	return errors.Join(err, out.Close())
}

func (b *bench) runPeer(w workload, input string) (usage, error) {
	self, err := os.Executable()
	if err != nil {
		return usage{}, err
	}
	statement := fmt.Sprintf("COPY (%s) TO %s (HEADER)", w.query(input), duck.Literal(b.peerAnswer()))
	return measure(exec.Command(self, duckDBCommand, statement))
}

func runDuckDB(statement string) error {
	db, err := duck.Open(duck.Config{})
	if err != nil {
		return err
	}
	defer db.Close()
	conn, err := db.Connect()
	if err != nil {
		return err
	}
	defer conn.Close()
	return conn.Exec(context.Background(), statement)
}
