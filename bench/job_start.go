package main

import (
	"errors"
	"testing"
	"time"

	"serac/interop/servers"
)

// A job of ten rows from start to exit, beside Flink's from a cluster that is not up yet.
func init() {
	register(workload{"ten_rows", func(b *bench) ([]line, error) {
		const rows = 10
		w := tumbling("", clicksInJSON)
		input, err := jsonClicks.file(b, rows)
		if err != nil {
			return nil, err
		}
		answer, err := b.generate("duckdb.parquet", w.batchOver(input))
		if err != nil {
			return nil, err
		}
		return b.compare(rows, engine{name: "Serac", run: func() (usage, error) {
			u, err := b.freshJob(w.job(fromFile(input)))
			return u, errors.Join(err, b.sameResult(w.result, "bench.result", answer))
		}}, engine{name: "Flink, from cold", slow: true, run: func() (u usage, err error) {
			var owner servers.Owner
			defer owner.Close()
			var flink *servers.FlinkCluster
			start, table := time.Now(), b.newTable()
			if err := owner.Do(func(t testing.TB) { flink = startFlink(t) }); err != nil {
				return u, err
			}
			u, err = during(flink.PIDs(), func() error { _, err := flink.SQL(b.flinkJob(w, fromFile(input), table)...); return err })
			if err != nil {
				return u, err
			}
			u.cpu, u.wall = 0, time.Since(start).Seconds()
			for _, pid := range flink.PIDs() {
				u.cpu += cpuSeconds(pid)
			}
			return u, b.sameResult(w.result, table, answer)
		}})
	}})
}
