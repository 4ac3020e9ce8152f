package job

import (
	"slices"

	"serac/internal/input/source"
	"serac/internal/sql/syntax"
	"serac/internal/stream/sink"
)

// checkLoops refuses a job whose every epoch would feed the next. It may read a folder or a topic that it writes, if those rows do not come round.
func (j *Job) checkLoops() error {
	for _, s := range j.Streams {
		if err := j.checkFollowed(s); err != nil {
			return err
		}
		if box := j.leadsTo(s, s, map[*Stream]bool{}); box != nil {
			return box.Options.Errorf(box.Target.Option, "the source %s reads what is written to %s, so the job would feed on its own output; "+
				"write somewhere else, or have the source read less", s.Name, box.Where)
		}
	}
	return nil
}

// checkFollowed refuses a source that is one of the job's own tables.
func (j *Job) checkFollowed(s *Stream) error {
	table := j.tablesByKey[s.follows]
	if table == nil || len(table.Writers) == 0 {
		return nil
	}
	if kind := table.Writers[0].Kind; kind != "" {
		return syntax.Errorf(s.Statement.Name.Pos, "this job writes %s itself, as a %s table, so the source %s cannot follow it; "+
			"name another '%[2]s.table', or follow it in another job", table, kind, s.Name)
	}
	return syntax.Errorf(s.Statement.Name.Pos, "this job writes %s itself; remove the source %s, and select from the table by its name", table, s.Name)
}

// leadsTo is the last outlet on a way by which one source's rows reach another, or nil.
func (j *Job) leadsTo(from, to *Stream, seen map[*Stream]bool) *sink.Outbox {
	seen[from] = true
	for _, q := range j.Readers(from) {
		outlet, ok := q.Writer.Sink.(sink.Outlet)
		if !ok {
			continue
		}
		box := outlet.Box()
		if to.readsBack(box.Target) {
			return box
		}
		for _, next := range j.Streams {
			if seen[next] || !next.readsBack(box.Target) {
				continue
			}
			if last := j.leadsTo(next, to, seen); last != nil {
				return last
			}
		}
	}
	return nil
}

func (s *Stream) readsBack(target sink.Target) bool {
	return target.File != "" && source.ReadsFile(s.Config, target.File) ||
		slices.ContainsFunc(target.Brokers, func(broker string) bool { return source.ReadsTopic(s.Config, broker, target.Topic) })
}
