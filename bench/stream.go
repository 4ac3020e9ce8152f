package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"serac/internal/sql/duck"
)

// events is a dataset as the table "events", whose first column is its event time, ts.
type events struct {
	dataset
	rows    int    // at scale 1
	columns string // after ts
	// scan is how DuckDB reads it, with the schema given.
	scan func(path string) string
}

type view struct{ name, query string }

// A streamWorkload is one question, put to Serac as a job and to its peers.
type streamWorkload struct {
	name  string
	input events
	views []view
	// query is the job's, which Flink takes as it is. result reads its table back, as "result".
	query, result string
	// batch is DuckDB's query, with the columns of result.
	batch   string
	onFlink bool
	// beside is another job of ours to compare with.
	beside *streamWorkload
	// spark is the query over "events" on Spark, if that is to run it.
	spark string
	// first also measures one core and Pathway, and grows a larger input.
	first, grows bool
}

func registerStream(w streamWorkload) { register(workload{w.name, w.run}) }

func (w streamWorkload) job(options string) string {
	job := "CREATE TABLE events (ts TIMESTAMP, " + w.input.columns + ", WATERMARK FOR ts AS ts - INTERVAL '2' SECOND) WITH (" +
		options + ");\n"
	for _, v := range w.views {
		job += "CREATE VIEW " + v.name + " AS " + v.query + ";\n"
	}
	return job + "CREATE TABLE bench.result AS " + w.query
}

func fromFile(path string) string {
	return "'connector' = 'filesystem', 'path' = " + duck.Literal(path)
}

// batchOver is DuckDB's query on an input file.
func (w streamWorkload) batchOver(path string) string {
	tables := []string{"events AS (FROM " + w.input.scan(path) + ")"}
	for _, v := range w.views {
		tables = append(tables, v.name+" AS ("+v.query+")")
	}
	return "WITH " + strings.Join(tables, ", ") + " FROM (" + w.batch + ")"
}

// freshJob runs a job from nothing, with every setting at its default.
func (b *bench) freshJob(job string, wrapper ...string) (usage, error) {
	path := filepath.Join(b.out, "job.sql")
	if err := errors.Join(os.RemoveAll(b.warehouse()), os.WriteFile(path, []byte(job), 0o666)); err != nil {
		return usage{}, err
	}
	words := append(wrapper, b.binary(), "run", path, "--warehouse", b.warehouse())
	return measure(exec.Command(words[0], words[1:]...))
}

func (w streamWorkload) run(b *bench) ([]line, error) {
	rows := b.scaled(w.input.rows)
	input, err := w.input.file(b, rows)
	if err != nil {
		return nil, err
	}
	job, answer := w.job(fromFile(input)), filepath.Join(b.out, "duckdb.parquet")
	engines := []engine{{name: "Serac", run: func() (usage, error) { return b.freshJob(job) }}, {name: "DuckDB", run: func() (usage, error) {
		u, err := b.duckDB("COPY (" + w.batchOver(input) + ") TO " + duck.Literal(answer))
		if err == nil {
			err = b.sameResult(w.result, "bench.result", answer)
		}
		return u, err
	}}}
	if w.onFlink {
		engines = append(engines, b.onFlink(w, fromFile(input), answer))
	}
	if w.spark != "" {
		engines = append(engines, b.onSpark(w, "CREATE OR REPLACE TEMPORARY VIEW events (ts TIMESTAMP, "+w.input.columns+") USING json "+
			"OPTIONS (path "+duck.Literal(input)+")", answer))
	}
	if w.first {
		engines = append(engines, engine{name: "Pathway", slow: true, run: func() (usage, error) { return b.tumbleOnPathway(input) }})
	}
	if w.beside != nil {
		engines = append(engines, engine{name: "Serac's tumbling", run: func() (usage, error) {
			return b.freshJob(w.beside.job(fromFile(input)))
		}})
	}
	if w.first && runtime.GOOS == "linux" {
		engines = append(engines, engine{name: "Serac on one core", run: func() (usage, error) {
			return b.freshJob(job, "taskset", "--cpu-list", "0")
		}})
	}
	lines, err := b.compare(rows, engines...)
	if err == nil && w.first && runtime.GOOS == "linux" {
		// With one core busy for a time s and both for the rest, the CPU time is twice the wall time less s.
		two, one := lines[0].usage, &lines[len(lines)-1]
		one.note = fmt.Sprintf("two cores are %.2f times as fast; %.0f%% of their work leaves the other core idle",
			one.wall/two.wall, 100*max(2*two.wall-two.cpu, 0)/two.cpu)
	}
	if err != nil || !w.grows {
		return lines, err
	}
	return b.grown(lines, w.input.dataset, func(input string) string { return w.job(fromFile(input)) })
}

const tenTimes = "on a larger input"

// grown adds a run of a job on a larger input to its lines.
func (b *bench) grown(lines []line, data dataset, job func(input string) string) ([]line, error) {
	if b.growth < 2 {
		return lines, nil
	}
	rows := lines[0].rows * b.growth
	input, err := data.file(b, rows)
	if err != nil {
		return nil, err
	}
	u, err := b.freshJob(job(input))
	return append(lines, line{rows: rows, step: tenTimes, usage: u, ratio: u.over(lines[0].usage)}), err
}

// sameResult compares a query over a table, which it calls "result", with a Parquet file.
func (b *bench) sameResult(query, table, parquet string) error {
	var answers [2]*os.File
	for i, query := range []string{"WITH result AS (FROM " + table + ") FROM (" + query + ")",
		"FROM read_parquet(" + duck.Literal(parquet) + ")"} {
		f, err := os.Create(filepath.Join(b.out, fmt.Sprintf("answer%d.csv", i)))
		if err != nil {
			return err
		}
		defer func() { _ = f.Close() }() // it is read back at once
		cmd := exec.Command(b.binary(), "sql", b.peerCatalog()+query+" ORDER BY ALL", "--format", "csv", "--warehouse", b.warehouse())
		cmd.Stdout, answers[i] = f, f
		if _, err := measure(cmd); err != nil {
			return err
		}
		if _, err := f.Seek(0, 0); err != nil {
			return err
		}
	}
	return sameAnswer(answers[0], answers[1])
}

// inDialects compares the job under each dialect with itself under none.
func (w streamWorkload) inDialects(b *bench) (lines []line, err error) {
	rows := b.scaled(w.input.rows)
	input, err := w.input.file(b, rows)
	if err != nil {
		return nil, err
	}
	under := func(name, setting string) engine {
		job := setting + strings.Replace(w.job(fromFile(input)), "ts TIMESTAMP", "ts TIMESTAMP_LTZ", 1)
		return engine{name: name, run: func() (usage, error) { return b.freshJob(job) }}
	}
	for _, dialect := range []string{"'flink'", "'spark'"} {
		more, err := b.compare(rows, under(dialect, "SET 'table.sql-dialect' = "+dialect+";"), under("the default", ""))
		if err != nil {
			return nil, err
		}
		lines = append(lines, more...)
	}
	return lines, nil
}
