// Package blackhole is the sink that counts rows and drops them.
package blackhole

import (
	"context"

	"serac/internal/sql/duck"
	"serac/internal/sql/syntax"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/sink"
)

type hole struct {
	sink.Declared
	sink.Tally
}

// Open implements sink.Open.
func Open(_ *sink.Host, table *syntax.CreateTable) (sink.Sink, error) {
	declared, err := sink.Declare(table, "blackhole")
	return &hole{Declared: declared}, err
}

func (h *hole) Explain() string {
	return h.String() + " (a blackhole: its rows are counted and dropped)"
}

func (h *hole) Write(_ context.Context, rows sink.Rows) error {
	h.Count(rows)
	return nil
}

func (h *hole) Retract() { h.Replace() }

// It is never owed anything.

func (*hole) Resume(*checkpoint.Checkpoint)             {}
func (*hole) Prepare(context.Context, string) error     { return nil }
func (*hole) Publish(context.Context, *duck.Conn) error { return nil }
