package main

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// A result holds one workload's medians.
type result struct {
	name          string
	rows          int
	serac, duckDB usage
	grown         usage // Serac's one run on the larger input
}

// compare runs the engines in turn, so that a busy spell on the machine costs both.
func (b *bench) compare(w workload) (result, error) {
	r := result{name: w.name, rows: max(int(float64(w.rows)*b.scale), 1)}
	input, err := w.input.file(b.out, r.rows)
	if err != nil {
		return r, err
	}
	var serac, duckDB []usage
	for i := range b.runs {
		ours, err := b.runSerac(w, input)
		if err != nil {
			return r, err
		}
		theirs, err := b.runPeer(w, input)
		if err != nil {
			return r, err
		}
		if err := b.checkAnswers(w); err != nil {
			return r, err
		}
		log.Printf("%s %d/%d: Serac %.2f CPU s, DuckDB %.2f", w.name, i+1, b.runs, ours.cpu, theirs.cpu)
		serac, duckDB = append(serac, ours), append(duckDB, theirs)
	}
	r.serac, r.duckDB = medians(serac), medians(duckDB)
	if b.growth > 1 {
		if input, err = w.input.file(b.out, r.rows*b.growth); err != nil {
			return r, err
		}
		r.grown, err = b.runSerac(w, input)
		err = errors.Join(err, os.Remove(input)) // too large to leave behind
	}
	return r, err
}

func (b *bench) checkAnswers(w workload) error {
	ours := filepath.Join(b.out, "serac.csv")
	if err := b.query(w.result, ours); err != nil {
		return err
	}
	got, err := os.Open(ours)
	if err != nil {
		return err
	}
	want, err := os.Open(b.peerAnswer())
	if err != nil {
		return errors.Join(err, got.Close())
	}
	return errors.Join(sameAnswer(got, want), got.Close(), want.Close())
}

// sameAnswer compares two CSV files with headers. It streams them because a
// child's peak memory, as Linux reports it, is never below its parent's.
func sameAnswer(serac, duckDB io.Reader) error {
	ours, theirs := csv.NewReader(serac), csv.NewReader(duckDB)
	for line := 1; ; line++ {
		got, gotErr := ours.Read()
		want, wantErr := theirs.Read()
		switch {
		case gotErr != nil && gotErr != io.EOF || wantErr != nil && wantErr != io.EOF:
			return errors.Join(gotErr, wantErr)
		case got == nil && want == nil && line <= 2:
			return errors.New("both answers are empty")
		case got == nil && want == nil:
			return nil
		case !slices.EqualFunc(got, want, sameCell):
			return fmt.Errorf("the answers differ on line %d: Serac has %q, DuckDB %q", line, got, want)
		}
	}
}

// sameCell lets sums of DOUBLE differ by their rounding, and nothing else.
func sameCell(a, b string) bool {
	if a == b || !strings.Contains(a+b, ".") {
		return a == b
	}
	x, errX := strconv.ParseFloat(a, 64)
	y, errY := strconv.ParseFloat(b, 64)
	return errX == nil && errY == nil && math.Abs(x-y) <= 1e-9*math.Abs(y)
}
