// Command bench measures Serac beside DuckDB's batch query on generated input,
// and prints the figures as Markdown. Run it from the project's root:
//
//	go run ./bench [-only NAME,…] [-scale 0.1] [-runs 5] [-growth 10]
//
// It treats Serac as a user does, through the built command, and must not
// import the job's packages. Each workload is one file that registers itself.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A tableWorkload measures statements on a table that it builds. It fails if an
// answer is wrong, and returns its lines of the report.
type tableWorkload struct {
	name string
	run  func(b *bench) ([]line, error)
}

var tableWorkloads []tableWorkload

func registerTable(w tableWorkload) { tableWorkloads = append(tableWorkloads, w) }

// A bench holds the flags and the place where files are made.
type bench struct {
	out    string
	scale  float64
	runs   int
	growth int
}

func main() {
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal("bench: ", err)
	}
}

func run() error {
	var b bench
	only := flag.String("only", "", "the workloads to run, separated by commas (default all)")
	flag.Float64Var(&b.scale, "scale", 1, "multiplies the size of every input")
	flag.IntVar(&b.runs, "runs", 5, "how often each engine runs; the median is shown")
	flag.IntVar(&b.growth, "growth", 10, "also measure Serac's memory on this many times the input (0 to skip)")
	flag.StringVar(&b.out, "out", "bench/out", "the folder for inputs, which are kept, and warehouses")
	flag.Parse()
	if b.scale <= 0 || b.runs < 1 || b.growth < 0 {
		return errors.New("-scale and -runs must be above 0, and -growth not below")
	}
	chosen, err := choose(*only)
	if err != nil {
		return err
	}
	if b.out, err = filepath.Abs(b.out); err != nil {
		return err
	}
	if err := b.build(); err != nil {
		return err
	}
	var lines []line
	for _, w := range tableWorkloads {
		if !slices.Contains(chosen, w.name) {
			continue
		}
		log.Print(w.name)
		more, err := w.run(&b)
		if err = errors.Join(err, os.RemoveAll(b.warehouse())); err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
		for _, l := range more {
			l.workload = w.name
			lines = append(lines, l)
		}
	}
	fmt.Print(b.report(lines))
	return nil
}

func choose(only string) ([]string, error) {
	var names []string
	for _, w := range tableWorkloads {
		names = append(names, w.name)
	}
	if only == "" {
		return names, nil
	}
	chosen := strings.Split(only, ",")
	for _, name := range chosen {
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("no workload is called %q; choose among %s", name, strings.Join(names, ", "))
		}
	}
	return chosen, nil
}
