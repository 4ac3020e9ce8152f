package job

import (
	"cmp"
	"context"
	"io"
	"slices"
	"time"
)

// InTransaction tells that the epoch in hand has a part of a database's transaction, and so cannot end.
func (r *Intake) InTransaction() bool {
	return slices.ContainsFunc(r.Streams, func(s *Stream) bool { return s.open })
}

// stopGrace is how long a stop waits for a transaction to end, before it leaves the epoch to the next run.
const stopGrace = 2 * time.Second

func (r *Intake) finishTransaction(ctx context.Context) error {
	var timeout <-chan time.Time
	if !slices.ContainsFunc(r.Streams, func(s *Stream) bool { return !s.Traits.Replayable }) {
		timeout = time.After(stopGrace)
	}
	for _, s := range r.Streams {
		for s.open {
			select {
			case b, open := <-s.reader.Batches():
				if !open {
					return readError{cmp.Or(s.reader.Err(), io.ErrUnexpectedEOF)}
				}
				if err := r.take(ctx, s, b); err != nil {
					return err
				}
			case <-timeout:
				return nil
			}
		}
	}
	return nil
}
