// Package flink translates a planned job into Flink SQL that gives the same
// tables, and talks to a cluster's REST interfaces. What it cannot translate
// exactly it refuses, at the user's own text. It must not know how a job runs
// locally, nor read or write a table.
//
// Flink's session is always in UTC, and an instant is a TIMESTAMP(6) that holds its
// time in UTC. It becomes a TIMESTAMP_LTZ only on its way into a table.
package flink

import (
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/session"
	"serac/internal/sql/duck"
	"serac/internal/sql/syntax"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/plan"
)

// Job is what the translation needs of a job that has been planned.
type Job struct {
	Name     string
	Zone     *time.Location
	Interval time.Duration // between checkpoints
	Catalogs []Catalog
	Tables   []*Table
	Sources  []*Source
	Queries  []Query
}

// Catalog is an Iceberg catalog, as its Java library takes it.
type Catalog struct {
	Name       string
	Properties []session.Property
}

// Table is an Iceberg table.
type Table struct {
	// ID is the job's own name for it.
	ID                       string
	Catalog, Namespace, Name string
	Fields                   []arrow.Field
	Key                      []string
	// Missing says that it has yet to be created.
	Missing bool
}

// Target is where rows go.
type Target struct {
	Table *Table
	// Places has the index among the table's fields of each column, or -1 for one that is not stored.
	Places []int
	Pos    syntax.Pos
}

// Source is a source with its rules of time.
type Source struct {
	Name string
	// View is the name by which queries read it.
	View      string
	Statement *syntax.CreateTable
	Columns   []duck.Column // as in Statement
	// UTC names the computed columns whose time counts from the epoch.
	UTC map[string]bool
	// Options are expanded, and Shown are as written. Dir is where relative paths start.
	Options, Shown map[string]string
	Dir            string
	Bounded        bool

	EventTime             int // among Columns, or -1
	Delay, MaxAhead, Idle time.Duration
	// Anew says that a query which is computed anew reads it, and Awaited that one waits for its watermark.
	Anew, Awaited bool

	History, Late, Rejected *Target
	// Copy is set for a source of changes, which is then the job's only one, and has no query.
	Copy *Copy

	// Partitions is where a job that is handed over had come to. Without any, the source's options say where to start.
	Partitions map[int]Partition
	// Floor is the least watermark of any partition, or Never.
	Floor  int64
	Replay checkpoint.Replay
}

// Partition is the offset of a Kafka partition's next record, and its watermark or Never.
type Partition struct{ Offset, Watermark int64 }

// Query is one INSERT. If it Refills, its table starts empty, and is computed anew from all records since the job began.
type Query struct {
	*plan.Query
	Target Target
	// Closed and After are those of its saved state: which windows not to write.
	Closed, After int64
}

// Edition counts the changes to the script of a job that an earlier release could run. A savepoint fits only its own script.
// The first added the ticks.
const Edition = 1

// Options shape one submission.
type Options struct {
	Edition     int
	Parallelism int
	// StateDir is where Flink keeps checkpoints and savepoints.
	StateDir string
	// From is a savepoint or checkpoint to start from.
	From string
	// Settings are more of Flink's own, which win over ours.
	Settings []session.Property
}
