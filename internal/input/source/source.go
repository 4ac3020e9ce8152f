// Package source reads a job's input as an ordered sequence of decoded batches, through the connector that
// the options name. It holds the table of connectors, and is all that a job needs to import: package
// connector documents the types and calls, and package sourcetest has the tests that every connector passes.
package source

import (
	"context"
	"maps"
	"slices"

	"serac/internal/input/connector"
	"serac/internal/input/source/datagen"
	"serac/internal/input/source/files"
	"serac/internal/input/source/http"
	"serac/internal/input/source/iceberg"
	"serac/internal/input/source/kafka"
	"serac/internal/input/source/mysql"
	"serac/internal/input/source/postgres"
	"serac/internal/input/source/stdin"
)

// connectors is the one place where a connector is registered.
var connectors = connector.Table{
	files.Connector{},
	stdin.Connector{},
	kafka.Connector{},
	kafka.UpsertConnector{},
	http.Connector{},
	postgres.Connector{},
	mysql.Connector{},
	iceberg.Connector{},
	datagen.Connector{},
}

// What a job gives to a source, and gets from it.
type (
	Config         = connector.Config
	Traits         = connector.Traits
	Reader         = connector.Reader
	Batch          = connector.Batch
	Reject         = connector.Reject
	Position       = connector.Position
	PartitionState = connector.PartitionState
	OptionError    = connector.OptionError
	Shape          = connector.Shape
	Standing       = connector.Standing
	Survey         = connector.Survey
	Shadowing      = connector.Shadowing
	DatabaseReader = connector.DatabaseReader
	Followed       = connector.Followed
	Mark           = connector.Mark
	Lost           = connector.Lost
	Fault          = connector.Fault
)

// OptionNames lists every option of any connector, in order.
func OptionNames() []string { return connectors.OptionNames() }

// IsListed tells whether an option is among some names, in which # stands for any text.
func IsListed(names []string, option string) bool {
	return slices.ContainsFunc(names, func(listed string) bool { return connector.OptionMatches(listed, option) })
}

// IdentityOptions say which records a source's position counts.
func IdentityOptions() []string {
	return slices.Concat([]string{"connector"}, connectors.Collect(func(k connector.Kind) []string { return k.Identity }), []string{"format"})
}

// StartOptions say where a source begins, and so matter only until it has had a row.
func StartOptions() []string {
	return connectors.Collect(func(k connector.Kind) []string { return k.Start })
}

// WordOptions have values that are the same in any letter case.
func WordOptions() []string {
	return append(connectors.Collect(func(k connector.Kind) []string { return k.Words }), "connector", "format")
}

// Validate checks the options and column types, without any I/O. A fault in an option is an *OptionError.
func Validate(cfg Config) error {
	_, _, err := connectors.Configure(cfg)
	return err
}

// TraitsOf describes a Config that names a connector.
func TraitsOf(cfg Config) Traits {
	if c := connectors.Find(cfg.Options["connector"]); c != nil {
		return c.Traits(cfg.Options)
	}
	return Traits{}
}

// Probe checks what it can without consuming anything, such as that a path exists or that servers answer.
func Probe(ctx context.Context, cfg Config) error { return connectors.Probe(ctx, cfg) }

// Open starts reading at a position that a Reader gave earlier, or at the beginning if there is none.
func Open(ctx context.Context, cfg Config, at *Position) (Reader, error) {
	return connectors.Open(ctx, cfg, at)
}

// Reachable checks that the records between two positions can be read again, and otherwise names what is gone. A nil to is from.
func Reachable(ctx context.Context, cfg Config, from, to *Position) error {
	return connectors.Reachable(ctx, cfg, from, to)
}

// PartitionOf is the partition of the records that a history has under an origin.
func PartitionOf(cfg Config, origin string) string {
	if TraitsOf(cfg).Files {
		return files.Partition
	}
	return origin
}

// ReadsFile tells whether a source would read a file that a sink writes.
func ReadsFile(cfg Config, file string) bool { return files.Covers(cfg, file) }

// ReadsTopic is the same for a topic, and one of the sink's bootstrap servers.
func ReadsTopic(cfg Config, server, topic string) bool { return kafka.Reads(cfg, server, topic) }

// Midway tells a first position that has records before it, or had.
func Midway(start *Position) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(kafka.MarksOf(start))), func(m kafka.Mark) bool { return m.Offset > 0 })
}

// CompleteThrough is the watermark that a followed table had at a position, or "".
func CompleteThrough(at *Position) string { return iceberg.MarkOf(at).CompleteThrough }

// SkipsEarlierRows tells a first position that leaves out the rows which a followed table had by then.
func SkipsEarlierRows(start *Position) bool { return iceberg.MarkOf(start).Before }

// AfterLine moves the position of a source that is not Replayable so that the next record is numbered after a line.
func AfterLine(at *Position, connectorName string, line int64) (*Position, error) {
	return connectors.AfterLine(at, connectorName, line)
}

// Redecode decodes the kept bytes of rejected records under the present options. The batch needs no Done.
func Redecode(cfg Config, raw [][]byte, offsets []int64) (*Batch, error) {
	return connectors.Redecode(cfg, raw, offsets)
}
