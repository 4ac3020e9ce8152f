package job

import (
	"bytes"
	"cmp"
	"context"
	"reflect"
	"slices"
	"time"

	"serac/internal/input/source"
	"serac/internal/session"
)

const (
	// stagedBytes is about how much memory a sink's rows take before they go to a file.
	stagedBytes = 64 << 20
	// stateBytes lets a state of narrow rows grow further than stateRows, since each trim has a fixed cost.
	stateBytes = 32 << 20
	// tick is how often the job looks at the clock when no input comes.
	tick = 50 * time.Millisecond
)

// stateRows is how much a query's state grows before its closed windows are dropped.
func (j *Job) stateRows() int64 { return cmp.Or(j.opts.StateRows, 50_000) }

// readError is the failure of a source. What was read before it is sound.
type readError struct{ error }

func (e readError) Unwrap() error { return e.error }

func (r *run) loop(ctx context.Context) error {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for !r.ended() && ctx.Err() == nil {
		s, b, err := r.next(ctx, ticker.C)
		if r.watchPartitions(); err == nil && b != nil {
			err = r.take(ctx, s, b)
		}
		if err == nil && !r.ended() && r.configured() {
			err = r.whenDue(ctx)
		}
		if err != nil {
			return err
		}
		r.report("")
	}
	return r.drain(ctx)
}

// whenDue does what goes by the clock.
func (r *run) whenDue(ctx context.Context) error {
	if r.keeper != nil {
		r.keeper.Poll(ctx)
	}
	// Commits that outlast the interval must still leave half of the time for reading.
	if time.Since(r.epochFrom) < max(r.session.Duration(session.CheckpointInterval), min(2*r.commitTook, r.commitTook+time.Minute)) && (r.opts.EpochBatches == 0 || r.batches < r.opts.EpochBatches) {
		return nil
	}
	if err := r.endEpoch(ctx, false); err != nil {
		return err
	}
	if every := r.foldInterval(); every > 0 && time.Since(r.foldFrom) >= every {
		if err := r.foldNow(ctx); err != nil {
			return err
		}
	}
	return r.refreshLookups(ctx)
}

// drain takes in, after a stop, what only this process holds.
func (r *run) drain(ctx context.Context) error {
	for _, s := range r.streams {
		if s.ended || s.traits.Replayable {
			continue
		}
		s.reader.Pause(nil)
		s.reader.Stop()
		for b := range s.reader.Batches() {
			if err := r.take(ctx, s, b); err != nil {
				return err
			}
		}
		if err := s.reader.Err(); err != nil {
			return readError{err}
		}
	}
	return nil
}

// next waits for a batch. It returns none when something else happened.
func (r *run) next(ctx context.Context, ticks <-chan time.Time) (*stream, *source.Batch, error) {
	cases := []reflect.SelectCase{
		{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(ctx.Done())},
		{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(ticks)},
	}
	streams := slices.DeleteFunc(slices.Clone(r.streams), func(s *stream) bool {
		return s.ended || r.ahead(s) || len(s.paused) > 0 && len(s.paused) == len(s.seen)
	})
	for _, s := range streams {
		if b := s.peeked; b != nil {
			s.peeked = nil
			return s, b, nil
		}
		cases = append(cases, reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(s.reader.Batches())})
	}
	chosen, value, open := reflect.Select(cases)
	if chosen < 2 {
		return nil, nil, nil
	}
	s := streams[chosen-2]
	b, err := s.receive(value.Interface().(*source.Batch), open)
	return s, b, err
}

// receive deals with the end of the input and with unfinished lines, and returns any other batch.
func (s *stream) receive(b *source.Batch, open bool) (*source.Batch, error) {
	switch {
	case !open:
		if err := s.reader.Err(); err != nil {
			return nil, readError{err}
		}
		s.ended = true
		return nil, s.endProbation()
	case b.Unfinished:
		for _, r := range inputOf(b).rejected {
			r.Raw = bytes.Clone(r.Raw)
			s.unfinished = append(s.unfinished, r)
		}
		b.Done()
		return nil, nil
	}
	return b, nil
}

func (r *run) take(ctx context.Context, s *stream, b *source.Batch) error {
	for part := range b.Parts() {
		rejected, err := r.takeIn(ctx, s, inputOf(part))
		if err != nil {
			return err
		}
		for _, r := range rejected {
			if _, decoded := slices.BinarySearch(part.Offsets, r.Offset); decoded {
				part.Refuse(r.Offset, r.Reason)
			}
		}
	}
	b.Done()
	return nil
}

// takeIn absorbs rows, and keeps the memory that they leave behind bounded.
func (r *run) takeIn(ctx context.Context, s *stream, in input) ([]rejection, error) {
	work := context.WithoutCancel(ctx)
	r.retract()
	rejected, err := r.absorb(work, s, in)
	if err != nil {
		return nil, err
	}
	r.dirty, r.batches = true, r.batches+1
	for _, q := range r.readers(s) {
		if !q.Grown(cmp.Or(r.opts.StateRows, max(r.stateRows(), stateBytes/max(q.width, 1)))) {
			continue
		}
		if err := r.deliverGathered(work, q.streams...); err != nil {
			return nil, err
		}
		if err := q.advance(work); err != nil {
			return nil, err
		}
		if err := q.failed(q.Trim(work)); err != nil {
			return nil, err
		}
	}
	for _, out := range r.sinks {
		if slices.ContainsFunc(out.writers, func(w *writer) bool { return w.bytes >= stagedBytes }) {
			if err := r.flushFull(ctx, out); err != nil {
				return nil, err
			}
		}
	}
	return rejected, nil
}

// flushFull writes on every core, since reading soon waits for so large a write.
func (r *run) flushFull(ctx context.Context, s *sink) error {
	if err := r.leaveCores(ctx, 0); err != nil {
		return err
	}
	if _, err := r.flush(ctx, s, ""); err != nil {
		return err
	}
	return r.leaveCores(ctx, 1)
}
