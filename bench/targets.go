package main

import (
	"fmt"
	"slices"
	"strings"
)

// A subject is a workload as the table shows it.
type subject struct {
	name, title string
	goals       []goal
}

// A goal is the most that a figure should be, on the lines whose step has some text, or with none on those of Serac's usual run.
type goal struct {
	text, step string
	most       float64
	peer       string // by the start of its name, if the figure is a ratio to it
	wall       bool
	own        func(line) float64
}

const anyStep = "*"

func (g goal) measured(own line, peers []line) (figure float64, applies bool) {
	if g.step == "" && own.step != "Serac" || g.step != anyStep && !strings.Contains(own.step, g.step) {
		return 0, false
	}
	if g.own != nil {
		return g.own(own), g.own(own) > 0
	}
	at := slices.IndexFunc(peers, func(l line) bool { return strings.HasPrefix(l.step, g.peer) })
	switch {
	case at < 0:
		return 0, false
	case g.wall:
		return peers[at].ratio.wall, true
	}
	return peers[at].ratio.cpu, true
}

func (g goal) on(step string) goal { g.step = step; return g }

func of(most float64, peer string) goal {
	return goal{text: fmt.Sprint(most, " of ", peer), most: most, peer: peer}
}

func wallOf(most float64, peer string) goal {
	return goal{text: fmt.Sprint("wall ", most, " of ", peer), most: most, peer: peer, wall: true}
}

func limit(format string, most float64, own func(line) float64) goal {
	return goal{text: fmt.Sprintf(format, most), most: most, own: own}
}

func cpu(most float64) goal  { return limit("%v CPU s", most, func(l line) float64 { return l.cpu }) }
func peak(most float64) goal { return limit("%v MB", most, func(l line) float64 { return l.peakMB }) }
func ratio(most float64) goal {
	return limit("ratio %v", most, func(l line) float64 { return l.ratio.cpu })
}
func noted(format string, most float64) goal {
	return limit(format, most, func(l line) float64 { return l.figure })
}

// subjects are in the order of the table, and of a run.
var subjects = []subject{
	{"tumble_json", "Tumbling count and sum, from JSON", []goal{of(0.5, "DuckDB"), of(0.04, "Flink"), peak(180), peak(300).on(tenTimes)}},
	{"tumble_schemas", "The same on other schemas", []goal{noted("a median of %v", 0.5).on(", Serac")}},
	{"tumble_csv", "From CSV", []goal{of(0.6, "DuckDB")}},
	{"tumble_parquet", "From Parquet", []goal{of(1.5, "DuckDB")}},
	{"tumble_wide", "From JSON of 30 fields: nested, escapes, Japanese, keys missing and shuffled", []goal{of(0.6, "DuckDB")}},
	{"dialects", "Tumbling from JSON, under a dialect", []goal{of(1.05, "the default").on(anyStep)}},
	{"hop", "Hop, 60 s every 10 s", []goal{of(1.3, "Serac's tumbling")}},
	{"sessions", "Sessions of 100,000 users", []goal{of(0.04, "Flink")}},
	{"distinct", "`count(DISTINCT user_id)`", []goal{of(0.08, "Flink")}},
	{"load", "JSON to a table partitioned by day, beside DuckDB's `COPY`", []goal{of(0.7, "DuckDB")}},
	{"kafka_tumble", "Kafka, tumbling", []goal{of(0.2, "Flink")}},
	{"kafka_plain", "Kafka, no window", []goal{of(0.1, "Flink")}},
	{"kafka_protobuf", "Kafka, tumbling, from Protobuf", []goal{of(1, "JSON")}},
	{"kafka_to_kafka", "Kafka to Kafka, exactly once", []goal{of(0.2, "Flink")}},
	{"nexmark", "Nexmark", []goal{of(0.25, "Flink").on("q"), noted("a mean of %v", 0.1).on("q")}},
	{"job_join", "A three-way join and a grouping, over Debezium JSON", []goal{of(3, "DuckDB").on("first load"), of(1, "Pathway").on("first load"),
		noted("%v of DuckDB", 0.1).on("changes"), ratio(2).on("changes")}},
	{"job_join_state", "A two-way join, all of it held as state", []goal{peak(1074).on("1 GB")}},
	{"ten_rows", "Ten rows, start to exit", []goal{limit("%v s", 0.1, func(l line) float64 { return l.wall }), wallOf(0.05, "Flink")}},
	{"job_fresh", "A closed window", []goal{noted("p99 of %v ms", 250).on("every 100ms")}},
	{"job_one_row", "An epoch of one row", []goal{noted("%v ms", 25).on("no window")}},
	{"job_open_keys", "An epoch that touches 1,000 open keys", []goal{ratio(2).on("keys")}},
	{"job_files_read", "An epoch after many files", nil},
	{"job_keys", "Ten million open keys", []goal{cpu(12).on("once")}},
	{"job_follow", "Following a table that gains a file", []goal{ratio(2).on("files")}},
	{"job_fold", "Corrections", []goal{noted("%v", 1.5).on("backfill")}},
	{"job_updates", "Random updates from Debezium JSON, with compaction", []goal{ratio(2).on("a table of"), of(0.2, "Flink").on("a table of"), ratio(1.5).on("a scan with")}},
	{"mirror_copy", "A mirror's first copy of PostgreSQL", []goal{wallOf(1.5, "COPY")}},
	{"mirror_backlog", "Its backlog of updates, inserts and deletes", []goal{wallOf(1.43, "pg_recvlogical")}},
	{"mirror_transaction", "A mirror", []goal{peak(600).on("transaction")}},
	{"mirror_fresh", "A commit in the database", []goal{noted("p99 of %v ms", 2000).on("second")}},
	{"table_compact", "Compacting 2,000 files", []goal{wallOf(0.33, "Spark")}},
	{"table_compact_deletes", "Compacting 500 partitions of four small files, each with deletes", []goal{cpu(3)}},
	{"table_partitions", "A commit to 1,000 partitions", []goal{noted("%v ms", 0.8)}},
	{"table_delete", "Deleting one row", []goal{wallOf(0.33, "Spark")}},
	{"table_merge", "`MERGE` of 1%", []goal{wallOf(0.33, "Spark"), cpu(3), peak(500)}},
	{"table_group", "A grouped query", []goal{of(1.2, "DuckDB")}},
	{"table_day", "One day of it, opening 1 of 20 files", nil},
	{"table_remote", "Two of 30 columns from S3, 30 ms away", []goal{wallOf(2, "local disk"), noted("%v times the bytes", 1.3)}},
	{"table_migrate", "Adopting a Hive folder", nil},
	{"memory", "Under `'memory.limit'`", []goal{noted("%v", 1.1).on(anyStep)}},
	{"table_memory", "A table far larger than `'memory.limit'`", nil},
	{"job_fold_days", "One late row a day, in a table partitioned by day", nil},
	{"job_fold_scattered", "Late rows scattered over 29 days", nil},
	{"job_fold_sessions", "Late rows in sessions", nil},
	{"job_endless_session", "One endless session", nil},
	{"job_small_files", "Files of ten rows, with a history", nil},
	{"table_pairs", "Pairs joined with `OR`", nil},
	{"job_sparse", "Sparse records, `'memory.limit'` 512 MB", nil},
	{"serve_small", "`serac serve`, one small query", []goal{noted("p50 %v ms", 10).on(anyStep), wallOf(2, "DuckDB").on(anyStep)}},
	{"serve_clients", "The same from 100 clients at once", nil},
	{"serve_stream", "A whole table to one client", []goal{peak(300).on(anyStep)}},
}
