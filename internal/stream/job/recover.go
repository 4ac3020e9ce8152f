package job

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"serac/internal/sql/syntax"
	"serac/internal/stream/checkpoint"
	"serac/internal/table/lake"
)

func (j *Job) publisher() checkpoint.Publisher {
	return checkpoint.Publisher{Store: j.store, Conn: j.conn, Warn: j.opts.Log}
}

// check makes sure that a table, nil if it is gone, is as the last checkpoint expects.
func (j *Job) check(ctx context.Context, name string, state *checkpoint.Sink, table *lake.Table) (owed bool, err error) {
	if table == nil {
		return false, j.unlessOvertaken(ctx, checkpoint.Broken(name, "was dropped or renamed"))
	}
	return j.publisher().Check(ctx, j.last, state, table)
}

// read loads the newest checkpoint and fits the job file to it. It writes nothing.
func (j *Job) read(ctx context.Context) error {
	last, err := j.store.Latest(ctx)
	if err != nil {
		return err
	}
	for _, s := range j.sinks {
		if err := s.reload(ctx); err != nil {
			return err
		}
	}
	return j.resume(last)
}

// recover finishes the last epoch, whoever began it, and checks every table.
func (j *Job) recover(ctx context.Context) error {
	if err := j.retry(ctx, "read the checkpoint", j.read); err != nil {
		return err
	}
	if err := j.refuseOnFlink(); err != nil {
		return err
	}
	if err := j.publish(ctx, true); err != nil {
		return err
	}
	if err := j.fitSinks(); err != nil {
		return j.retry(ctx, "read the checkpoint", func(ctx context.Context) error { return j.unlessOvertaken(ctx, err) })
	}
	return nil
}

// publish gives each table what the last checkpoint owes it. With all, it also
// checks the tables that are owed nothing.
func (j *Job) publish(ctx context.Context, all bool) error {
	for _, key := range slices.Sorted(maps.Keys(j.state.Sinks)) {
		state := j.state.Sinks[key]
		s, inUse, err := j.storedSink(state)
		if state.Pending == nil && (!all || !inUse || state.Previous == nil) {
			continue
		}
		if err != nil {
			return err
		}
		if err := j.publishTo(ctx, s, state); err != nil {
			return err
		}
	}
	return nil
}

func (j *Job) publishTo(ctx context.Context, s *sink, state *checkpoint.Sink) error {
	return j.retry(ctx, "commit to "+s.String(), func(ctx context.Context) error {
		if err := s.reload(ctx); err != nil {
			return err
		}
		if s.table == nil {
			_, err := j.check(ctx, s.String(), state, nil)
			return err
		}
		table, err := j.publisher().Publish(ctx, j.last, state, s.table)
		if err != nil {
			return err
		}
		if s.table = table; state.Pending != nil && state.Pending.Reset == nil {
			if err := j.noteForeign(ctx, s, state); err != nil {
				return err
			}
		}
		state.Settle(table, j.Name)
		return nil
	})
}

// storedSink finds a checkpoint's table, which the job file may no longer write.
func (j *Job) storedSink(state *checkpoint.Sink) (s *sink, inUse bool, err error) {
	name, err := j.tableName(syntax.Name{Parts: state.Name})
	if err != nil {
		return nil, false, err
	}
	if s := j.findSink(name); s != nil {
		return s, len(s.writers) > 0, nil
	}
	return &sink{tableName: name}, false, nil
}

// recommit commits the last checkpoint, which must be published, again as a new
// epoch. That takes the job over: any other instance fails its next commit.
func (j *Job) recommit(ctx context.Context) error {
	next := &checkpoint.Checkpoint{Job: j.Name, Sources: map[string]*checkpoint.Source{}, Sinks: map[string]*checkpoint.Sink{}}
	if j.last != nil {
		next = j.last.Clone()
	}
	next.Operation, next.Running, next.Scrub, next.Scrubbing = "", false, j.state.Scrub, j.state.Scrubbing
	next.Flink = j.state.Flink
	for key := range next.Sinks {
		settled := *j.state.Sinks[key]
		next.Sinks[key] = &settled
	}
	return j.commitCheckpoint(ctx, next)
}

// commitCheckpoint is the commit point of an epoch.
func (j *Job) commitCheckpoint(ctx context.Context, next *checkpoint.Checkpoint) error {
	next.Epoch, next.Nonce, next.Time = max(j.epoch(), j.ahead.last())+1, rand.Text(), j.opts.Now().UTC()
	err := j.retry(ctx, "commit the checkpoint", func(ctx context.Context) error { return j.store.Commit(ctx, next, watermarkOf(next)) })
	if err == nil {
		j.last = next
	}
	return err
}

func (j *Job) epoch() int64 {
	if j.last == nil {
		return 0
	}
	return j.last.Epoch
}

const seizeAttempts = 50

// seize recovers the job and takes it over, if wanted then says so. It goes round
// again while a running instance commits in between.
func (j *Job) seize(ctx context.Context, wanted func() (bool, error)) (seized bool, err error) {
	for attempt := 0; ; attempt++ {
		if err = j.recover(ctx); err == nil {
			if seized, err = wanted(); err == nil && seized {
				if err = j.recommit(ctx); err == nil {
					err = j.scrub(ctx)
				}
			}
		}
		if !errors.Is(err, checkpoint.ErrFenced) || attempt == seizeAttempts {
			return seized, err
		}
		if err := j.store.Discard(); err != nil {
			return false, err
		}
		time.Sleep(jitter(10 * time.Millisecond))
	}
}

// restore loads the open windows and the lookup tables into DuckDB.
func (j *Job) restore(ctx context.Context) error {
	if names := j.state.StateFiles(); len(names) > 0 {
		if err := j.retry(ctx, "read the open windows", func(ctx context.Context) error { return j.store.Fetch(ctx, j.store.Table().Head(), names) }); err != nil {
			return err
		}
	}
	for i, q := range j.queries {
		state := j.state.Queries[i].Windows
		if len(state.Slots) == 0 {
			q.After = state.After
		} else if err := q.Restore(context.WithoutCancel(ctx), state, j.store.Dir()); err != nil {
			return fmt.Errorf("the query into %s: %w. Run `serac rewind %s --to 0` to start over", q.writer.sink, err, j.opts.Path)
		}
	}
	return j.refreshLookups(ctx)
}

func (j *Job) refreshLookups(ctx context.Context) error {
	for _, l := range j.lookups {
		if err := j.retry(ctx, "read "+l.String(), func(ctx context.Context) error { return l.refresh(ctx, j.conn) }); err != nil {
			return err
		}
	}
	return nil
}
