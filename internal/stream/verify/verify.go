// Package verify compares a mirror with its database, by value, at one point of the log.
//
// No snapshot of the database is at exactly a point at which the mirror has committed. So a second, temporary mirror
// copies the database, and follows the log to the next such point. The first is only read, and may go on running.
package verify

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"serac/internal/input/source"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/job"
	"serac/internal/stream/run"
	"serac/internal/stream/sink/iceberg"
	"serac/internal/table/lake"
)

// Options say how to run the two mirrors.
type Options struct {
	// Shadow loads the temporary one, in a warehouse of its own, with a source that ends when it has caught up.
	// Both are given the options by which the real one has chosen its tables.
	Shadow func(chosen map[string]string, opts job.Options, use func(*job.Job) error) error
	// CatchUp runs the real one until it has. It is called unless that is running.
	CatchUp  func(ctx context.Context, chosen map[string]string) error
	Progress func(run.Progress)
}

// Report is what a comparison found.
type Report struct {
	Epoch  int64
	Tables []Table
	// LeftOut says what of the database the mirror does not have.
	LeftOut []string
}

// Equal tells whether every table is.
func (r *Report) Equal() bool {
	return !slices.ContainsFunc(r.Tables, func(t Table) bool { return t.Differences != nil })
}

// Table is one that was compared.
type Table struct {
	Name        string
	Rows        int64 // in the database
	Differences []string
}

// comparison is one in hand.
type comparison struct {
	Options
	real   *job.Job
	stream *job.Stream
	// epoch and tables are the real mirror's, at the point where the shadow ends.
	epoch  int64
	tables map[string]*lake.Table
}

// Mirror compares a job whose only source is a mirror.
func Mirror(ctx context.Context, real *job.Job, opts Options) (*Report, error) {
	c := &comparison{Options: opts, real: real, stream: real.Streams[0]}
	last, err := real.Store.Latest(ctx)
	if err != nil {
		return nil, err
	}
	if c.state(last) == nil {
		return nil, job.Refuse("job %s has not run in this warehouse, so there is nothing to verify; add --once to run it first", real.Name)
	}
	// It may have tables to take in, without which the shadow could not read them.
	if _, err := c.catchUpIfStopped(ctx, last); err != nil {
		return nil, err
	}
	if last, err = real.Store.Latest(ctx); err != nil {
		return nil, err
	}
	open := func(ctx context.Context, cfg source.Config, at *source.Position) (source.Reader, error) {
		cfg.Shadow = &source.Shadowing{Of: c.state(last).Position, Until: c.until}
		return source.Open(ctx, cfg, at)
	}
	var report *Report
	err = opts.Shadow(c.state(last).Changes.Chosen, job.Options{Open: open, Shadow: true}, func(shadow *job.Job) error {
		summary, err := run.Run(ctx, shadow, run.Options{Progress: opts.Progress})
		if err == nil && summary.Stopped {
			err = context.Cause(ctx)
		}
		if err == nil {
			report, err = c.compare(ctx, shadow)
		}
		return err
	})
	return report, err
}

// state is the mirror's part of a checkpoint, if it has read anything.
func (c *comparison) state(last *checkpoint.Checkpoint) *checkpoint.Source {
	if last == nil || last.Sources[c.stream.Key()] == nil || last.Sources[c.stream.Key()].Position == nil {
		return nil
	}
	return last.Sources[c.stream.Key()]
}

// until waits for the real mirror to commit a position that is reached, and holds on to its tables as they are there.
func (c *comparison) until(ctx context.Context, reached func(*source.Position) bool) (*source.Position, error) {
	for told := false; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		last, err := c.real.Store.Latest(ctx)
		if err != nil {
			return nil, err
		}
		state := c.state(last)
		if state == nil {
			return nil, job.Refuse("job %s was started over meanwhile; try again", c.real.Name)
		}
		if reached(state.Position) {
			if pinned, err := c.pin(ctx, last); err != nil || pinned {
				return state.Position, err
			}
		}
		if stopped, err := c.catchUpIfStopped(ctx, last); err != nil {
			return nil, err
		} else if !stopped && !told {
			told = true
			c.real.Log("waiting for the running mirror to commit what the database has")
		}
	}
	return nil, ctx.Err()
}

func (c *comparison) catchUpIfStopped(ctx context.Context, last *checkpoint.Checkpoint) (stopped bool, err error) {
	state := c.state(last)
	standing, err := source.StandingOf(ctx, c.stream.Config, state.Position)
	if err != nil || last.Running && (standing.Attended || time.Since(last.Time) <= unattended(state)) {
		return false, err
	}
	return true, c.CatchUp(ctx, state.Changes.Chosen)
}

// unattended is how long after its last commit a mirror that does not read the log is taken for dead. One that copies reads none.
func unattended(state *checkpoint.Source) time.Duration {
	if log := state.Changes.Log; log != nil && log.Copying != "" {
		return 5 * time.Minute
	}
	return 3 * time.Second
}

// pin loads the tables, and tells whether each holds just a checkpoint's epoch.
func (c *comparison) pin(ctx context.Context, last *checkpoint.Checkpoint) (bool, error) {
	c.epoch, c.tables = last.Epoch, map[string]*lake.Table{}
	for _, name := range c.state(last).Changes.Tables {
		table := iceberg.New(&c.real.Host, c.stream.MirroredName(name), c.stream.Statement.Pos, nil)
		if err := table.Reload(ctx); err != nil {
			return false, err
		}
		if table.Table == nil {
			continue
		}
		state, marker := last.Sinks[table.Key()], checkpoint.Look(table.Table, last.Job).Marker
		if marker != nil && marker.Epoch > last.Epoch || state != nil && state.Pending != nil && (marker == nil || marker.Epoch < last.Epoch) {
			return false, nil
		}
		c.tables[strings.ToLower(name)] = table.Table
	}
	return true, nil
}

func (c *comparison) compare(ctx context.Context, shadow *job.Job) (*Report, error) {
	s := shadow.Streams[0]
	changes := s.State.Changes
	report := &Report{Epoch: c.epoch, LeftOut: changes.Log.LeftOut}
	for _, name := range slices.Sorted(slices.Values(changes.Tables)) {
		truth := shadow.FindTable(s.MirroredName(name))
		table := Table{Name: c.stream.MirroredName(name).String()}
		if err := table.compare(ctx, shadow.Conn, truth.Table, c.tables[strings.ToLower(name)]); err != nil {
			return nil, fmt.Errorf("cannot compare %s: %w", table.Name, err)
		}
		if n := changes.Stale[name]; n > 0 {
			table.differs("%s that cannot be read; the mirror's rejected table says why", n, "row")
		}
		report.Tables = append(report.Tables, table)
	}
	for _, warning := range report.LeftOut {
		full, _, _ := strings.Cut(strings.ToLower(warning), " is left out")
		schema, name, _ := strings.Cut(full, ".")
		for _, name := range []string{schema + "_" + name, name} {
			if c.tables[name] != nil && !slices.ContainsFunc(changes.Tables, func(t string) bool { return strings.EqualFold(t, name) }) {
				differences := []string{"it is no longer followed, since " + warning}
				report.Tables = append(report.Tables, Table{Name: c.stream.MirroredName(name).String(), Differences: differences})
				break
			}
		}
	}
	return report, nil
}
