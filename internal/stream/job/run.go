package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"serac/internal/session"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/upkeep"
	"serac/internal/table/lake"
)

// RunOptions shape one run.
type RunOptions struct {
	// KeepOpen writes no provisional rows at the end of the input.
	KeepOpen bool
	// Progress is called often, on the job's goroutine.
	Progress func(Progress)
}

// run is one execution of a job.
type run struct {
	*Job
	RunOptions
	keeper  *upkeep.Keeper // nil if maintenance is off
	live    bool           // a source never ends
	started time.Time
	before  checkpoint.Counts
	threads int64 // the most that DuckDB may have

	ensured    bool
	dirty      bool // the epoch in hand has something to commit
	batches    int  // in the epoch in hand
	epochFrom  time.Time
	foldFrom   time.Time
	commitTook time.Duration
}

// Run reads the sources until they end or ctx does, and commits what it has read.
func (j *Job) Run(ctx context.Context, opts RunOptions) (*Summary, error) {
	r := &run{Job: j, RunOptions: opts, started: time.Now()}
	defer j.Close()
	for _, warning := range j.warnings {
		j.opts.Log("warning: " + warning)
	}
	for _, s := range j.streams {
		r.live, j.patient = r.live || !s.traits.Bounded, j.patient || !s.traits.Bounded || !s.traits.Replayable
	}
	work, err := j.seize(ctx, func() (bool, error) { return r.findWork(ctx) })
	if err != nil {
		return nil, err
	}
	if r.before = j.state.Totals(); !work {
		return r.summary(ctx, false), nil
	}
	for _, warning := range j.unkept() {
		j.opts.Log(warning)
	}
	if j.session.Bool(session.MaintenanceEnabled) {
		r.keeper = &upkeep.Keeper{Job: j.Name, DB: j.conn.DB(), Policy: cmp.Or(j.opts.Upkeep, upkeep.Default), Log: j.opts.Log}
		defer r.keeper.Close()
	}
	if err := r.begin(ctx); err != nil {
		return nil, err
	}
	if err := r.end(ctx, r.loop(ctx)); err != nil {
		return nil, err
	}
	return r.summary(ctx, true), nil
}

// batchFiles tells files that are read to their end, and so never keep the job waiting.
func (s *stream) batchFiles() bool {
	return s.traits.Bounded && s.config.Options["connector"] == "filesystem"
}

func (j *Job) open(ctx context.Context, s *stream) (err error) {
	if s.reader, err = j.opts.Open(context.WithoutCancel(ctx), s.config, s.state.Position); err == nil && s.state.Position == nil {
		s.state.Start = s.reader.Position()
	}
	return err
}

// findWork tells whether the run has anything to do. Unchanged input must write nothing.
func (r *run) findWork(ctx context.Context) (bool, error) {
	if r.foldInterval() > 0 {
		if err := r.foldable(r.queries); err != nil {
			return false, err
		}
	}
	work := r.edited() || r.state.Scrubbing || r.foldInterval() > 0 && r.state.Totals().Unfolded > 0
	for _, s := range r.streams {
		if s.closeReader(); !s.traits.Bounded || !s.traits.Replayable {
			work = true
			continue
		}
		if err := r.open(ctx, s); err != nil {
			return false, err
		}
		for !s.ended && s.peeked == nil && ctx.Err() == nil {
			select {
			case b, open := <-s.reader.Batches():
				var err error
				if s.peeked, err = s.receive(b, open); err != nil {
					return false, err
				}
			case <-ctx.Done():
			}
		}
		work = work || s.peeked != nil
	}
	return work || !r.KeepOpen && r.provisionalDue(), nil
}

// begin readies a job that has been taken over.
func (r *run) begin(ctx context.Context) (err error) {
	if r.threads, err = r.conn.Int(context.WithoutCancel(ctx), "SELECT current_setting('threads')"); err != nil {
		return err
	}
	if err := r.restore(ctx); err != nil {
		return err
	}
	r.dirty, r.epochFrom, r.foldFrom, r.state.Running = r.edited(), time.Now(), time.Now(), true
	if err := r.replay(ctx); err != nil {
		return err
	}
	for _, s := range r.streams {
		if s.reader == nil {
			if err := r.open(ctx, s); err != nil {
				return err
			}
		}
	}
	if err := r.leaveCores(ctx, 1); err != nil {
		return err
	}
	r.onWait = r.report
	r.watchPartitions()
	if r.live { // so that the tables exist, and a start such as 'latest-offset' is resolved once
		r.dirty = true
		return r.endEpoch(ctx, false)
	}
	return nil
}

// leaveCores keeps DuckDB off some cores. While input is read and decoded, a thread of its own on that core would only contend.
func (r *run) leaveCores(ctx context.Context, cores int) error {
	return r.conn.Exec(context.WithoutCancel(ctx), fmt.Sprint("SET GLOBAL threads = ", min(r.threads, int64(max(runtime.GOMAXPROCS(0)-cores, 1)))))
}

// end commits what the loop has read, and then reports the failure of a source, if any.
func (r *run) end(ctx context.Context, failure error) error {
	if unread := (readError{}); failure != nil && !errors.As(failure, &unread) {
		return failure
	}
	if !r.ended() && !r.configured() {
		for _, s := range r.streams {
			if !s.traits.Replayable { // its rejected records would be lost in silence
				failure = errors.Join(failure, s.endProbation())
			}
		}
		return failure
	}
	complete := failure == nil && r.ended() && ctx.Err() == nil
	provisional := complete && !r.KeepOpen && r.provisionalDue()
	r.state.Running, r.dirty = false, r.dirty || r.last.Running
	if err := r.leaveCores(ctx, 0); err != nil {
		return errors.Join(failure, err)
	}
	if err := r.endEpoch(ctx, provisional); err != nil || !complete {
		return errors.Join(failure, err)
	}
	if r.foldInterval() > 0 {
		if err := r.foldNow(ctx); err != nil {
			return err
		}
	}
	if r.keeper != nil {
		r.keeper.Drain(ctx)
	}
	return nil
}

func (r *run) ended() bool {
	return !slices.ContainsFunc(r.streams, func(s *stream) bool { return !s.ended })
}

func (r *run) provisionalDue() bool {
	return !r.state.Ended || slices.ContainsFunc(r.streams, func(s *stream) bool { return s.state.Digest != s.unfinishedDigest() })
}

// configured is false while a source that ends may yet turn out to be
// misconfigured. One that may stay silent must not keep other sources from committing.
func (r *run) configured() bool {
	return !slices.ContainsFunc(r.streams, func(s *stream) bool {
		return !s.hasRows() && !s.ended && s.traits.Bounded && (s.traits.Replayable || s.probation.rejected > 0 && len(r.streams) == 1)
	})
}

// endEpoch commits, unless nothing is new.
func (r *run) endEpoch(ctx context.Context, provisional bool) error {
	r.epochFrom, r.batches, r.commitTook = time.Now(), 0, 0
	for _, s := range r.streams {
		if position := s.reader.Position(); !position.Equal(s.state.Position) {
			s.state.Position, r.dirty = position, true
		}
	}
	if r.dirty || provisional {
		if err := r.ensureTables(ctx); err != nil {
			return err
		}
		if err := r.commitWith(ctx, r.openWindows(provisional)); err != nil {
			return err
		}
		r.commitTook = time.Since(r.epochFrom)
	}
	for _, s := range r.streams {
		s.reader.Committed()
	}
	if r.keeper != nil && (r.dirty || provisional) && ctx.Err() == nil {
		var tables []*lake.Table
		for _, s := range r.sinks {
			if s.state != nil && s.state.Previous != nil {
				tables = append(tables, s.table)
			}
		}
		r.keeper.AfterEpoch(context.WithoutCancel(ctx), r.store.Table(), tables)
	}
	r.dirty = false
	return nil
}

// openWindows is what the epoch in hand does about provisional rows, if anything.
func (r *run) openWindows(inputEnded bool) func(context.Context) error {
	switch {
	case inputEnded:
		return r.writeProvisional
	case r.state.Ended: // nothing has been read since
		return nil
	}
	r.retract()
	r.state.Early = r.session.Bool(session.EarlyFire)
	return r.renewProvisional
}

func (j *Job) foldInterval() time.Duration { return j.session.Duration(session.FoldInterval) }

// foldNow folds within a run, just after a commit. A refusal does not stop the job.
func (r *run) foldNow(ctx context.Context) error {
	r.foldFrom = time.Now()
	folded, err := r.fold(ctx)
	if refusal := (*Refusal)(nil); errors.As(err, &refusal) {
		r.opts.Log(err.Error())
		return nil
	}
	for _, sink := range folded {
		r.opts.Log("folded late rows into " + sink.String())
	}
	return err
}
