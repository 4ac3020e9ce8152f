package main

import (
	"fmt"
	"runtime"
	"strings"

	"serac/internal/duck"
)

func (b *bench) report(results []result, lines []line) string {
	var out strings.Builder
	if len(results) > 0 {
		out.WriteString("| Workload | Rows | Engine | CPU s | Wall s | Peak MB |\n|---|--:|---|--:|--:|--:|\n")
	}
	for _, r := range results {
		row := func(rows int, engine string, u usage) {
			fmt.Fprintf(&out, "| %s | %s | %s | %.2f | %.2f | %.0f |\n", r.name, grouped(rows), engine, u.cpu, u.wall, u.peakMB)
		}
		row(r.rows, "Serac", r.serac)
		row(r.rows, "DuckDB", r.duckDB)
		fmt.Fprintf(&out, "| %s | | Serac ÷ DuckDB | %.2f | %.2f | %.2f |\n",
			r.name, r.serac.cpu/r.duckDB.cpu, r.serac.wall/r.duckDB.wall, r.serac.peakMB/r.duckDB.peakMB)
		if b.growth > 1 {
			row(r.rows*b.growth, "Serac, one run", r.grown)
		}
	}
	if len(lines) > 0 {
		out.WriteString("\n| Table workload | Rows | Step | CPU s | Wall s | Peak MB | Note |\n|---|--:|---|--:|--:|--:|---|\n")
	}
	for _, l := range lines {
		rows, peak := grouped(l.rows), fmt.Sprintf("%.0f", l.peakMB)
		if l.rows == 0 { // a ratio
			rows, peak = "", fmt.Sprintf("%.2f", l.peakMB)
		}
		fmt.Fprintf(&out, "| %s | %s | %s | %.2f | %.2f | %s | %s |\n", l.workload, rows, l.step, l.cpu, l.wall, peak, l.note)
	}
	fmt.Fprintf(&out, "\nMedians of %d runs on %d cores, %s/%s, with %s and DuckDB %s.\n",
		b.runs, runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version(), duck.Version())
	return out.String()
}

func grouped(n int) string {
	if n < 1000 {
		return fmt.Sprint(n)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}
