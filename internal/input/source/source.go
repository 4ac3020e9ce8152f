// Package source reads files, standard input, Kafka and HTTP requests as an ordered
// sequence of decoded batches, and owns the position from which a later run goes on.
//
// It must not know about event time, queries, tables or checkpoints. What the
// bytes of a record mean is left to package decode.
package source

import (
	"context"
	"fmt"
	"io"
	"maps"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
)

// Config describes one source of a job.
type Config struct {
	// Name is the source's name in the job.
	Name string
	// Columns are the physical columns. A field that is not nullable is NOT NULL.
	Columns *arrow.Schema
	// Options are the WITH options that the job does not own, with ${NAME} expanded.
	Options map[string]string
	// Shown holds the same options before expansion. Only these values are
	// ever printed or stored.
	Shown map[string]string
	// Dir is where relative paths start.
	Dir string
	// Zone is the zone of times written without one. Nil means UTC.
	Zone *time.Location
	// Stdin is what the stdin connector reads.
	Stdin io.Reader
	// BatchBytes is about how much input a batch holds. Zero means 8 MiB.
	BatchBytes int
	// PartBytes is about how much memory the rows of one part of a batch take, beyond their text. Zero means 24 MiB.
	PartBytes int
	// LinesOnly refuses a JSON file that is not JSON Lines.
	LinesOnly bool
	// Metadata maps a column's name to its METADATA key. Such a column is among
	// Columns, and the source fills it.
	Metadata map[string]string
	// Log takes news, and what the source waits for in an outage. It is called
	// from any goroutine, and may be nil.
	Log func(string)
}

// Traits are what a job must know of a source before it opens it.
type Traits struct {
	// Bounded says that the source ends by itself.
	Bounded bool
	// Replayable says that Open at an earlier position gives the same records again.
	Replayable bool
	// Answers says that bad records are reported to their sender, and never stop the job.
	Answers bool
}

// TraitsOf describes a valid Config.
func TraitsOf(cfg Config) Traits {
	switch strings.ToLower(cfg.Options["connector"]) {
	case connectorFiles:
		_, followed := cfg.Options["source.monitor-interval"]
		return Traits{Bounded: !followed, Replayable: true}
	case connectorKafka:
		mode, given := cfg.Options["scan.bounded.mode"]
		return Traits{Bounded: given && !strings.EqualFold(mode, "unbounded"), Replayable: true}
	case connectorHTTP:
		return Traits{Answers: true}
	}
	return Traits{Bounded: true}
}

// PartitionState is how far one partition has been read.
type PartitionState struct {
	// Name is the Partition of its batches.
	Name string
	// CaughtUp says that every record known to exist has been delivered and is
	// Done, and that this knowledge is fresh. It is false in an outage.
	CaughtUp bool
	// Ended says that a bounded partition has been read to its end, and is Done.
	Ended bool
	// Lag counts the records, or the bytes of files, that are known and not yet Done.
	Lag int64
}

// Reader delivers a source's records.
type Reader interface {
	// Batches are decoded in parallel and delivered in order. The channel
	// closes at the end of the input or on failure.
	Batches() <-chan *Batch
	// Err tells, once Batches has closed, why: nil at a clean end.
	Err() error
	// Position is just past the last batch whose Done was called. It
	// changes only when input is consumed.
	Position() *Position
	// Progress counts the bytes of this run. The total is 0 when unknown.
	Progress() (done, total int64)
	// Partitions is complete from the start. A new partition is listed before
	// its first batch comes.
	Partitions() []PartitionState
	// Pause stops the fetching of exactly these partitions. Batches that have
	// been fetched still come.
	Pause(partitions []string)
	// Stop takes no new input. What only this process holds is still delivered,
	// and then Batches closes with no error.
	Stop()
	// Committed says that what the last call of Position covered is now in the tables.
	Committed()
	// Close stops reading. It does not wait for a silent standard input.
	Close() error
}

// Validate checks the options and column types, without any I/O. A fault in an
// option is an *OptionError.
func Validate(cfg Config) error {
	_, err := newSettings(cfg)
	return err
}

// Probe checks what it can without consuming anything: that the path exists and
// its first file fits the columns, or that the brokers and the registry answer.
func Probe(ctx context.Context, cfg Config) error {
	s, err := newSettings(cfg)
	if err != nil {
		return err
	}
	switch s.connector {
	case connectorFiles:
		err = probeFiles(ctx, s)
	case connectorKafka:
		err = probeKafka(ctx, s, position{})
	}
	return s.named(err)
}

// Open starts reading at a position that a Reader gave earlier, or at the
// beginning if there is none. It refuses input that has changed below the position,
// or is gone above it. Once open, a Reader waits through outages until ctx ends.
func Open(ctx context.Context, cfg Config, stored *Position) (Reader, error) {
	s, err := newSettings(cfg)
	if err != nil {
		return nil, err
	}
	start, err := parsePosition(stored, s.connector)
	if err != nil {
		return nil, s.named(err)
	}
	open := map[string]func(context.Context, *pipeline) (Reader, error){
		connectorFiles: openFiles, connectorStdin: openStdin, connectorKafka: openKafka, connectorHTTP: openHTTP,
	}[s.connector]
	r, err := open(ctx, newPipeline(s, start, stored))
	return r, s.named(err)
}

// Reachable checks that a Reader opened at from would again give every record up
// to the later position to, and otherwise names what is gone. A nil to is from. It consumes
// nothing, and has nothing to say of a source that is not Replayable.
func Reachable(ctx context.Context, cfg Config, from, to *Position) error {
	s, err := newSettings(cfg)
	if err != nil {
		return err
	}
	start, err := parsePosition(from, s.connector)
	end := start
	if err == nil && to != nil {
		end, err = parsePosition(to, s.connector)
	}
	switch {
	case err != nil:
	case s.connector == connectorFiles:
		err = filesReachable(ctx, s, start.Files, end.Files)
	case s.connector == connectorKafka:
		// Permission to skip a loss covers only records that the job never had.
		s.kafka.SkipLoss = s.skipLoss && maps.Equal(start.Partitions, end.Partitions)
		err = probeKafka(ctx, s, start)
	}
	return s.named(err)
}

// named says which source an error is about.
func (s *settings) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("source %s: %w", s.Name, err)
}
