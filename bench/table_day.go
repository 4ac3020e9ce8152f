package main

import (
	"fmt"
	"os"
	"strings"
)

// A query on one day. The other days' files are deleted first, so it fails if it opens any.
func init() {
	register(workload{"table_day", func(b *bench) ([]line, error) {
		rows := b.scaled(20_000_000)
		if err := b.createClicks(rows); err != nil {
			return nil, err
		}
		files, err := b.dataFiles("bench.clicks")
		if err != nil {
			return nil, err
		}
		var ofDay []string
		for _, path := range files {
			if strings.Contains(path, "/ts_day=2026-01-10/") {
				ofDay = append(ofDay, path)
			} else if err := os.Remove(path); err != nil {
				return nil, err
			}
		}
		lines, err := b.besideDuckDB(rows, `SELECT page, count(*) AS clicks, sum(amount) AS total FROM %s
WHERE ts >= '2026-01-10 00:00:00+00' AND ts < '2026-01-11 00:00:00+00' GROUP BY ALL ORDER BY 1`, "bench.clicks", ofDay)
		if err != nil {
			return nil, err
		}
		lines[0].note, lines[1].note = fmt.Sprintf("opens %d of %d files", len(ofDay), len(files)), "given only that day's files"
		return lines, nil
	}})
}
