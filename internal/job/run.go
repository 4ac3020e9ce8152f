package job

import (
	"bytes"
	"context"
	"reflect"
	"slices"
	"time"

	"serac/internal/checkpoint"
	"serac/internal/session"
	"serac/internal/source"
)

// RunOptions shape one run.
type RunOptions struct {
	// KeepOpen writes no provisional rows at the end of the input.
	KeepOpen bool
	// Progress is called often, on the job's goroutine.
	Progress func(Progress)
}

const (
	// stateRows is how much a query's state grows before its closed windows are dropped.
	stateRows = 50_000
	// stagedBytes is about how much memory a sink's rows take before they go to a file.
	stagedBytes = 64 << 20
	// tick is how often the job looks at the clock when no input comes.
	tick = 50 * time.Millisecond
)

// run is one execution of a job.
type run struct {
	*Job
	RunOptions
	started   time.Time
	before    checkpoint.Counts
	ensured   bool
	dirty     bool // the epoch in hand has something to commit
	batches   int  // in the epoch in hand
	epochFrom time.Time
}

// Run reads the sources until they end or ctx does, and commits what it has read.
func (j *Job) Run(ctx context.Context, opts RunOptions) (*Summary, error) {
	r := &run{Job: j, RunOptions: opts, started: time.Now()}
	defer j.Close()
	work, err := j.seize(ctx, func() (bool, error) { return r.findWork(ctx) })
	if err != nil {
		return nil, err
	}
	r.before = j.state.Totals()
	if !work {
		return r.summary(ctx, false), nil
	}
	if err := j.restore(ctx); err != nil {
		return nil, err
	}
	for _, s := range j.streams {
		if s.reader == nil {
			if err := s.open(ctx); err != nil {
				return nil, err
			}
		}
	}
	r.dirty, r.epochFrom = j.edited(), time.Now()
	if err := r.loop(ctx); err != nil {
		return nil, err
	}
	provisional := r.ended() && !r.KeepOpen && r.provisionalDue()
	if provisional || r.dirty && (r.ended() || r.configured()) {
		if err := r.endEpoch(ctx, provisional); err != nil {
			return nil, err
		}
	}
	return r.summary(ctx, true), nil
}

// replayable tells a source that can be opened again at the same position.
func (s *stream) replayable() bool { return s.config.Options["connector"] == "filesystem" }

func (s *stream) open(ctx context.Context) (err error) {
	s.reader, err = source.Open(context.WithoutCancel(ctx), s.config, s.state.Position)
	return err
}

// findWork tells whether the run has anything to do. Unchanged input must write nothing.
func (r *run) findWork(ctx context.Context) (bool, error) {
	work := r.edited()
	for _, s := range r.streams {
		if s.closeReader(); !s.replayable() {
			work = true
			continue
		}
		if err := s.open(ctx); err != nil {
			return false, err
		}
		for !s.ended && s.peeked == nil {
			b, open := <-s.reader.Batches()
			var err error
			if s.peeked, err = s.receive(b, open); err != nil {
				return false, err
			}
		}
		work = work || s.peeked != nil
	}
	return work || !r.KeepOpen && r.provisionalDue(), nil
}

// receive deals with the end of the input and with unfinished lines, and returns any other batch.
func (s *stream) receive(b *source.Batch, open bool) (*source.Batch, error) {
	switch {
	case !open:
		if err := s.reader.Err(); err != nil {
			return nil, err
		}
		s.ended = true
		return nil, s.endProbation()
	case b.Unfinished:
		for _, r := range rejections(b) {
			r.Raw = bytes.Clone(r.Raw)
			s.unfinished = append(s.unfinished, r)
		}
		b.Done()
		return nil, nil
	}
	return b, nil
}

func (r *run) ended() bool {
	return !slices.ContainsFunc(r.streams, func(s *stream) bool { return !s.ended })
}

func (r *run) provisionalDue() bool {
	return !r.state.Ended || slices.ContainsFunc(r.streams, func(s *stream) bool { return s.state.Digest != s.unfinishedDigest() })
}

// configured is false while a source may yet turn out to be misconfigured.
func (r *run) configured() bool {
	return !slices.ContainsFunc(r.streams, func(s *stream) bool {
		return !s.hasRows() && !s.ended && (s.replayable() || s.probation.rejected > 0)
	})
}

func (r *run) loop(ctx context.Context) error {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	interval := r.session.Duration(session.CheckpointInterval)
	for !r.ended() && ctx.Err() == nil {
		s, b, err := r.next(ctx, ticker.C)
		if err == nil && b != nil {
			err = r.take(ctx, s, b)
		}
		if err != nil {
			return err
		}
		due := time.Since(r.epochFrom) >= interval || r.opts.EpochBatches > 0 && r.batches >= r.opts.EpochBatches
		if due && !r.ended() && r.configured() {
			if err := r.endEpoch(ctx, false); err != nil {
				return err
			}
			if err := r.refreshLookups(ctx); err != nil {
				return err
			}
		}
		if r.Progress != nil {
			r.Progress(r.progress())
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
	streams := slices.DeleteFunc(slices.Clone(r.streams), func(s *stream) bool { return s.ended || r.ahead(s) })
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

// ahead tells whether files should be read first. Reading the source that is
// furthest behind keeps the state of a join small.
func (r *run) ahead(s *stream) bool {
	own, timed := lowest([]*stream{s})
	return timed && slices.ContainsFunc(r.streams, func(other *stream) bool {
		theirs, timed := lowest([]*stream{other})
		return timed && other.replayable() && !other.ended && theirs.watermark < own.watermark
	})
}

// take absorbs a batch, and keeps the memory that it leaves behind bounded.
func (r *run) take(ctx context.Context, s *stream, b *source.Batch) error {
	work := context.WithoutCancel(ctx)
	if r.state.Ended {
		r.retract()
	}
	if err := r.absorb(work, s, b); err != nil {
		return err
	}
	b.Done()
	r.dirty, r.batches = true, r.batches+1
	for _, q := range r.readers(s) {
		if !q.Grown(stateRows) {
			continue
		}
		if err := q.advance(work); err != nil {
			return err
		}
		if err := q.failed(q.Trim(work)); err != nil {
			return err
		}
	}
	for _, out := range r.sinks {
		if slices.ContainsFunc(out.writers, func(w *writer) bool { return w.bytes >= stagedBytes }) {
			if _, err := r.flush(ctx, out, ""); err != nil {
				return err
			}
		}
	}
	return nil
}

// endEpoch commits, unless nothing is new.
func (r *run) endEpoch(ctx context.Context, provisional bool) error {
	r.epochFrom, r.batches = time.Now(), 0
	if !r.dirty && !provisional {
		return nil
	}
	if err := r.ensureTables(ctx); err != nil {
		return err
	}
	r.dirty = false
	return r.commit(ctx, provisional)
}
