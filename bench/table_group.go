package main

// A grouped query over a whole table, beside DuckDB on the same Parquet files.
func init() {
	register(workload{"table_group", func(b *bench) ([]line, error) {
		rows := b.scaled(20_000_000)
		if err := b.createClicks(rows); err != nil {
			return nil, err
		}
		files, err := b.dataFiles("bench.clicks")
		if err != nil {
			return nil, err
		}
		return b.besideDuckDB(rows, "SELECT page, country, count(*) AS clicks, sum(amount) AS total FROM %s GROUP BY ALL ORDER BY 1, 2",
			"bench.clicks", files)
	}})
}
