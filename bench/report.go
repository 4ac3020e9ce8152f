package main

import (
	"fmt"
	"runtime"
	"strings"

	"serac/internal/base/render"
	"serac/internal/sql/duck"
)

func (b *bench) report(lines []line) string {
	var out strings.Builder
	out.WriteString("| Workload | Rows | Engine or step | CPU s | Wall s | Peak MB | Serac ÷ this: CPU | Wall | Note |\n" +
		"|---|--:|---|--:|--:|--:|--:|--:|---|\n")
	for i, l := range lines {
		name, ratio := l.workload, " | "
		if i > 0 && lines[i-1].workload == name {
			name = ""
		}
		if l.ratio != (usage{}) {
			ratio = fmt.Sprintf("%.3g | %.3g", l.ratio.cpu, l.ratio.wall)
		}
		fmt.Fprintf(&out, "| %s | %s | %s | %.2f | %.2f | %.0f | %s | %s |\n", name, grouped(l.rows), l.step, l.cpu, l.wall, l.peakMB,
			ratio, l.note)
	}
	fmt.Fprintf(&out, "\nMedians of %d runs (Flink and Spark: %d) on %d cores, %s/%s, with %s and DuckDB %s.\n",
		b.runs, min(b.runs, b.slowRuns), runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version(), duck.Version())
	return out.String()
}

func grouped(n int) string { return render.Grouped(int64(n)) }
