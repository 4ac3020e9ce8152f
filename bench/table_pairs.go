package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

func init() {
	register(workload{"table_pairs", func(b *bench) ([]line, error) { return b.atTwoSizes(1000, b.deletePairs) }})
}

// deletePairs runs a DELETE that spells out its keys with OR. The table is small, so the time is the planner's.
func (b *bench) deletePairs(pairs int) (line, error) {
	const rows = 100
	terms := make([]string, pairs)
	for i := range terms {
		terms[i] = fmt.Sprintf("(id = %d AND v = %[1]d)", 2*i)
	}
	if _, _, err := b.sql(fmt.Sprintf("CREATE TABLE bench.pairs AS SELECT i AS id, i AS v FROM range(%d) AS numbers(i)", rows)); err != nil {
		return line{}, err
	}
	script := filepath.Join(b.warehouse(), "pairs.sql") // it is too long for an argument
	if err := os.WriteFile(script, []byte("DELETE FROM bench.pairs WHERE "+strings.Join(terms, " OR ")), 0o666); err != nil {
		return line{}, err
	}
	u, _, err := b.sql("--file=" + script)
	if err != nil {
		return line{}, err
	}
	var left int
	err = b.numbers("SELECT count(*) FROM bench.pairs", &left)
	if want := rows - min(pairs, rows/2); err == nil && left != want {
		err = fmt.Errorf("%d rows are left, not %d", left, want)
	}
	return line{rows: pairs, step: "delete", usage: u, note: grouped(pairs) + " pairs"}, err
}
