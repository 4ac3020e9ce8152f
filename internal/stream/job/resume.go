package job

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"serac/internal/base/eventtime"
	"serac/internal/input/source"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/operator"
	"serac/internal/stream/plan"
	"serac/internal/stream/planner"
	"serac/internal/stream/sink"
	"serac/internal/stream/sink/iceberg"
)

// A job file may change between runs. What leaves the stored state meaningful is
// accepted; the rest is refused before anything is written.

var identityOptions, startOptions = source.IdentityOptions(), source.StartOptions()

// Misfit is a change to a job file that the stored state does not fit.
type Misfit struct {
	error
	What string
}

func (m *Misfit) Unwrap() error { return m.error }

func (j *Job) changed(format string, args ...any) error {
	what := fmt.Sprintf(format, args...)
	return &Misfit{checkpoint.Stopf("job %s has committed rows, and its file has changed in a way that its stored state does not fit: %s. "+
		"Undo the change; or run `serac rewind %s --to 0` to start over; or give the job a new name and new tables", j.Name, what, j.Path), what}
}

// Resume makes j.State, the draft of the next checkpoint, from the last one and the job file.
func (j *Job) Resume(last *checkpoint.Checkpoint) error {
	if err := j.includeMirrored(last); err != nil {
		return err
	}
	j.Last = last
	j.State = &checkpoint.Checkpoint{Sources: map[string]*checkpoint.Source{}, Sinks: map[string]*checkpoint.Sink{}}
	if last != nil {
		j.State = last.Clone()
	}
	j.State.Operation, j.State.Running = "", false
	stored := *j.State
	zone := j.Session.Zone().String()
	if total := stored.Totals(); total.OnTime+total.Late > 0 && stored.Zone != zone {
		return j.changed("'table.local-time-zone' was %s, and is now %s", stored.Zone, zone)
	}
	j.State.Job, j.State.Zone, j.State.Sources = j.Name, zone, map[string]*checkpoint.Source{}
	for _, s := range j.Streams {
		if err := j.resumeStream(s, stored.Sources[s.Key()]); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(stored.Sources)) {
		if old := stored.Sources[name]; j.State.Sources[name] == nil && (old.OnTime+old.Late > 0 || old.Replay != "") {
			return j.changed("the source %s is gone", name)
		}
	}
	if err := j.resumeQueries(stored); err != nil {
		return err
	}
	for _, s := range j.Sinks {
		s.Resume(j.State)
	}
	maps.DeleteFunc(j.State.Outbox, func(key string, _ []string) bool {
		return !slices.ContainsFunc(j.Sinks, func(s sink.Sink) bool { return s.Key() == key })
	})
	return nil
}

// fitSinks checks that each table can take what is written to it.
func (j *Job) fitSinks() error {
	for _, s := range j.Tables {
		if err := s.Fit(); err != nil {
			return err
		}
	}
	return nil
}

// Describe is the source's entry in a checkpoint, before it has read anything.
func (s *Stream) Describe() *checkpoint.Source {
	d := &checkpoint.Source{
		Identity: map[string]string{}, Columns: maps.Clone(s.spelled), Delay: s.Policy.Delay, Partitions: map[string]*eventtime.Partition{},
		Changes: s.describeChanges(),
	}
	for _, key := range slices.Concat(identityOptions, startOptions) {
		if value, ok := s.Config.Shown[key]; ok {
			d.Identity[key] = value
		}
	}
	if s.EventTime >= 0 {
		d.EventTime = strings.ToLower(s.Columns[s.EventTime].Name)
	}
	return d
}

func (j *Job) resumeStream(s *Stream, old *checkpoint.Source) error {
	now := s.Describe()
	s.State, s.probation, j.State.Sources[s.Key()] = now, probation{}, now
	if old != nil {
		if old.OnTime+old.Late > 0 {
			if what := s.Difference(old); what != "" {
				return j.changed("in the source %s, %s", s.Name, what)
			}
			now.Partitions, now.History, now.UnfoldedTimes = old.Partitions, old.History, old.UnfoldedTimes
		}
		// A database's position names what was made on its server.
		sameDatabase := s.Traits.Database && sameOption("connector", old.Identity["connector"], now.Identity["connector"])
		if old.OnTime+old.Late > 0 || old.Replay != "" || sameDatabase || sameIdentity(old.Identity, now.Identity) {
			if now.Changes != nil && old.Changes != nil {
				old.Changes.Key, now.Changes = now.Changes.Key, old.Changes
			}
			now.Start, now.LastOffset, now.Replay = old.Start, old.LastOffset, old.Replay
			now.Position, now.Counts, now.Unfinished, now.Digest = old.Position, old.Counts, old.Unfinished, old.Digest
		}
	}
	if s.History == nil {
		now.History = nil
	} else if key := s.History.Sink.Key(); now.History == nil || now.History.Sink != key {
		now.History = &checkpoint.History{Sink: key, After: s.Highest()}
		if s.Traits.Changing || s.EventTime < 0 && s.HasRows() {
			now.History.Missed = now.Read()
		}
	}
	return nil
}

func sameOption(key, a, b string) bool {
	return a == b || slices.Contains(wordOptions, key) && strings.EqualFold(a, b)
}

func sameIdentity(a, b map[string]string) bool {
	differs := func(key string) bool { return !sameOption(key, a[key], b[key]) }
	return !slices.ContainsFunc(slices.Concat(identityOptions, startOptions), differs)
}

// Difference says how a source has changed for the worse, if it has.
func (s *Stream) Difference(old *checkpoint.Source) string {
	now := s.State
	for _, key := range identityOptions {
		before, had := old.Identity[key]
		if after, has := now.Identity[key]; !sameOption(key, before, after) && (had && has || key != "format") {
			what := fmt.Sprintf("'%s' was '%s', and is now '%s'", key, before, after)
			hinted, _ := s.Statement.Option(key)
			if declared, _ := s.declared.Option(key); hinted != declared {
				what += " by the hint at " + hinted.KeyPos.String()
			}
			return what
		}
	}
	for _, name := range slices.Sorted(maps.Keys(old.Columns)) {
		if after, ok := now.Columns[name]; name == planner.HiddenTime {
			continue
		} else if !ok {
			return "the column " + name + " is gone"
		} else if after != old.Columns[name] {
			return fmt.Sprintf("the column %s was %s, and is now %s", name, old.Columns[name], after)
		}
	}
	if s.expansion != nil && old.Columns[ElementColumn] == "" {
		return "each record was one row, and the new column " + s.expansion.Name + " makes a row of each element"
	}
	for _, column := range s.Statement.Columns {
		if _, known := old.Columns[strings.ToLower(column.Name)]; !known && column.NotNull {
			return "the new column " + column.Name + " is NOT NULL, which earlier rows cannot meet"
		}
	}
	if old.EventTime != now.EventTime {
		return fmt.Sprintf("the event time was %q, and is now %q", old.EventTime, now.EventTime)
	}
	return s.changesDiffer(old)
}

func (j *Job) resumeQueries(stored checkpoint.Checkpoint) error {
	left := slices.Clone(stored.Queries)
	j.State.Queries = nil
	states := map[*plan.Node]operator.Saved{}
	for _, q := range j.Queries {
		state := &checkpoint.Query{Sink: q.Writer.Sink.Key(), SQL: q.Canonical, Stages: j.begin(q, states)}
		for _, s := range q.Sources {
			state.Sources = append(state.Sources, s.Key())
		}
		started, digest := slices.ContainsFunc(q.Sources, (*Stream).HasRows), j.digest(q)
		i := slices.IndexFunc(left, func(old *checkpoint.Query) bool { return old.Sink == state.Sink && old.SQL == state.SQL })
		if i >= 0 {
			state.Filled = left[i].Filled
		}
		switch {
		case state.Filled != digest: // it is refilled
		case i >= 0 && (started || q.Refills()) && (len(left[i].Stages) > 0 || q.Windowed()):
			state.Stages, states[q.Result()] = left[i].Stages, left[i].Result()
		case started && slices.ContainsFunc(q.Stages[:len(q.Stages)-1], (*plan.Node).HasSessions):
			// The sessions that it missed the start of may end at any time, so no later window is sure to be whole.
			return j.changed("the new query into %s has a window over sessions that began before it; "+
				"write the sessions to a table of their own, and take the window of that", q.Writer.Sink)
		}
		if i >= 0 {
			left = slices.Delete(left, i, i+1)
		}
		j.State.Queries = append(j.State.Queries, state)
	}
	for _, old := range left {
		if err := j.dropQuery(old, stored); err != nil {
			return err
		}
	}
	return j.checkRefill()
}

// dropQuery deals with a stored query that the job file no longer has. If its sink has another, that is refilled or begins anew.
func (j *Job) dropQuery(old *checkpoint.Query, stored checkpoint.Checkpoint) error {
	started := slices.ContainsFunc(old.Sources, func(name string) bool { return stored.Sources[name].OnTime+stored.Sources[name].Late > 0 })
	heirs := slices.DeleteFunc(slices.Clone(j.Queries), func(q *Query) bool { return q.Writer.Sink.Key() != old.Sink })
	switch {
	case old.Filled != "":
		j.Outdate(heirs)
	case started && len(old.Stages) > 0 && !slices.ContainsFunc(heirs, j.unfilled):
		return j.changed("the windowed query into %s was edited or removed, and its open windows would be lost", strings.TrimPrefix(old.Sink, "local."))
	}
	return nil
}

// Edited tells whether the job file differs from the last checkpoint's.
func (j *Job) Edited() bool {
	if j.Last == nil || len(j.Last.Sources) != len(j.State.Sources) || len(j.Last.Sinks) != len(j.State.Sinks) ||
		!slices.EqualFunc(j.Last.Queries, j.State.Queries, func(a, b *checkpoint.Query) bool { return a.Sink == b.Sink && a.SQL == b.SQL }) {
		return true
	}
	for name, now := range j.State.Sources {
		if old := j.Last.Sources[name]; old == nil || !maps.Equal(old.Columns, now.Columns) || !sameIdentity(old.Identity, now.Identity) {
			return true
		}
	}
	return slices.ContainsFunc(j.Tables, func(s *iceberg.Sink) bool { return s.Table == nil && !s.Mirrored() || s.Outdated() })
}
