// Package source reads files and standard input as an ordered sequence of
// decoded batches, and owns the position from which a later run goes on.
//
// It must not know about event time, queries, tables or checkpoints. What the
// bytes of a record mean is left to package decode.
package source

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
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
}

// Reader delivers a source's records.
type Reader interface {
	// Batches are decoded in parallel and delivered in order. The channel
	// closes at the end of the input or on failure.
	Batches() <-chan *Batch
	// Err tells, once Batches has closed, why: nil at a clean end.
	Err() error
	// Position is just past the last batch whose Done was called. Its bytes
	// change only when input is consumed.
	Position() json.RawMessage
	// Progress counts the bytes of this run. The total is 0 when unknown.
	Progress() (done, total int64)
	// Close stops reading. It does not wait for a silent standard input.
	Close() error
}

// Validate checks the options and column types, without any I/O. A fault in an
// option is an *OptionError.
func Validate(cfg Config) error {
	_, err := newSettings(cfg)
	return err
}

// Probe checks that the path exists and that the first file's header fits the
// columns. It never reads standard input.
func Probe(ctx context.Context, cfg Config) error {
	s, err := newSettings(cfg)
	if err != nil || s.connector == connectorStdin {
		return err
	}
	return s.named(probeFiles(ctx, s))
}

// Open starts reading at a position that a Reader gave earlier, or at the
// beginning if there is none. It refuses a file that has changed below its
// read position. Reading stops when ctx ends.
func Open(ctx context.Context, cfg Config, stored json.RawMessage) (Reader, error) {
	s, err := newSettings(cfg)
	if err != nil {
		return nil, err
	}
	start, err := parsePosition(stored, s.connector)
	if err != nil {
		return nil, s.named(err)
	}
	p := newPipeline(s, start)
	if s.connector == connectorStdin {
		p.start(ctx, p.readStdin)
		return p, nil
	}
	plan, err := planFiles(ctx, s, start)
	if err != nil {
		return nil, s.named(err)
	}
	p.total, p.refreshed = plan.total(), plan.refreshed
	p.start(ctx, func(ctx context.Context) error { return p.readFiles(ctx, plan.pending) })
	return p, nil
}

// named says which source an error is about.
func (s *settings) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("source %s: %w", s.Name, err)
}
