// Package source reads files and standard input as an ordered sequence of
// decoded batches, and owns the position from which a later run goes on.
//
// It must not know about event time, queries, tables or checkpoints. What the
// bytes of a record mean is left to package decode.
package source

import (
	"context"
	"encoding/json"
	"errors"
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

type Batch struct {
	Partition  string
	Origin     string
	Rows       arrow.RecordBatch
	Offsets    []int64
	Rejects    []Reject
	Unfinished bool
}
type Reject struct {
	Offset int64
	Raw    []byte
	Reason string
}

func (b *Batch) Raw(row int) []byte        { return nil }
func (b *Batch) Where(offset int64) string { return b.Origin }
func (b *Batch) Done()                     {}

type OptionError struct{ Option, Message string }

func (e *OptionError) Error() string      { return e.Message }
func OptionNames() []string               { return []string{"connector", "path", "format"} }
func Validate(Config) error               { return nil }
func Probe(context.Context, Config) error { return errors.ErrUnsupported }
func Open(context.Context, Config, json.RawMessage) (Reader, error) {
	return nil, errors.ErrUnsupported
}
