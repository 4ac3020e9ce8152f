package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// A DELETE that spells out its keys with OR, at one and ten times the number of them. The table is
// small, so the time is the planner's. Each step runs once, and its rows are the pairs of values.
func init() {
	register(workload{"table_pairs", func(b *bench) (lines []line, err error) {
		const rows = 100
		for _, times := range []int{1, 10} {
			terms := make([]string, times*b.scaled(1000))
			for i := range terms {
				terms[i] = fmt.Sprintf("(id = %d AND v = %[1]d)", 2*i)
			}
			_, _, err := b.sql(fmt.Sprintf("CREATE OR REPLACE TABLE bench.pairs AS SELECT i AS id, i AS v FROM range(%d) AS numbers(i)", rows))
			if err != nil {
				return nil, err
			}
			script := filepath.Join(b.warehouse(), "pairs.sql") // it is too long for an argument
			if err := os.WriteFile(script, []byte("DELETE FROM bench.pairs WHERE "+strings.Join(terms, " OR ")), 0o666); err != nil {
				return nil, err
			}
			u, _, err := b.sql("--file=" + script)
			if err != nil {
				return nil, err
			}
			var left int
			if err := b.numbers("SELECT count(*) FROM bench.pairs", &left); err != nil {
				return nil, err
			}
			if want := rows - min(len(terms), rows/2); left != want {
				return nil, fmt.Errorf("%d rows are left, not %d", left, want)
			}
			lines = append(lines, line{rows: len(terms), step: fmt.Sprintf("delete by %s pairs", grouped(len(terms))), usage: u})
		}
		return lines, nil
	}})
}
