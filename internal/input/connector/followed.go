package connector

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/input/decode"
)

// Mark is a state of an Iceberg table, up to which it has been read. The zero value is before its first row.
type Mark struct {
	UUID string `json:"uuid,omitempty"`
	// Snapshot is nil while the table has none. Before says that its own changes are yet to be read.
	Snapshot *int64 `json:"snapshot,omitempty"`
	Before   bool   `json:"before,omitempty"`
	// Fields has the id of each column that is read and of the fields in it, by its lower-case path.
	Fields map[string]int `json:"fields,omitempty"`
	// CompleteThrough is the watermark of the job that wrote the snapshot, if one did.
	CompleteThrough string `json:"complete_through,omitempty"`
}

// Followed is an Iceberg table that a source reads. Any error but a *Lost or a *Fault may pass, and the call is then made again.
type Followed interface {
	// Columns gives those of the table that the source declares.
	Columns(ctx context.Context) ([]arrow.Field, error)
	// Before is the mark just before a snapshot, which an id or else a tag names.
	Before(ctx context.Context, id int64, tag string) (Mark, error)
	// Changes gives the rows that the table has lost since a mark, and then those that it has gained. It returns the new mark.
	// A key that has done both gives only its new row, as an After. emit may keep a batch. With no emit, it only checks that it could.
	Changes(ctx context.Context, from Mark, emit func(decode.Op, arrow.RecordBatch) error) (Mark, error)
	// Hold asks the table's expiry to spare what comes after a mark.
	Hold(ctx context.Context, at Mark) error
}

// Lost says why the changes since a mark can no longer be told.
type Lost struct{ Reason string }

func (e *Lost) Error() string { return e.Reason }

// Fault is a failure that waiting does not mend.
type Fault struct{ Err error }

func (e *Fault) Error() string { return e.Err.Error() }
func (e *Fault) Unwrap() error { return e.Err }
