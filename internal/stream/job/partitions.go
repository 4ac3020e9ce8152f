package job

import (
	"slices"
	"time"

	"serac/internal/base/eventtime"
	"serac/internal/input/source"
	"serac/internal/stream/plan"
)

// watchPartitions applies what the readers know to the watermarks: a new
// partition holds its queries back, an idle one does not, and one that runs far
// ahead is paused.
func (r *Intake) watchPartitions() {
	type silent struct {
		partition *eventtime.Partition
		since     time.Time
	}
	var idling []silent
	now := r.Now()
	for _, s := range r.Streams {
		s.seen = s.reader.Partitions()
		for _, seen := range s.seen {
			if s.EventTime < 0 {
				break
			}
			if _, known := s.quiet[seen.Name]; !known || seen.Lag > 0 {
				r.Dirty = r.Dirty || s.State.Partitions[seen.Name] == nil || s.Partition(seen.Name).Idle
				r.wake(s, seen.Name)
			}
			p, since := s.Partition(seen.Name), s.quiet[seen.Name]
			timedOut := r.Live && s.IdleTimeout > 0 && (seen.CaughtUp || seen.Ended) && now.Sub(since) >= s.IdleTimeout
			if !p.Idle && (timedOut || seen.Ended && p.Highest == eventtime.Never) {
				idling = append(idling, silent{p, since})
			}
		}
	}
	// One at a time, in the order in which they fell silent: the last still moves the watermark.
	slices.SortStableFunc(idling, func(a, b silent) int { return a.since.Compare(b.since) })
	for _, next := range idling {
		r.Engine.Reach(r.Clock)
		next.partition.Idle, r.Dirty = true, true
	}
	r.pauseLeaders()
}

// idleUnread keeps the partitions of a topic that is no longer read from holding any query back.
func (s *Stream) idleUnread() {
	seen := s.reader.Partitions()
	for name, p := range s.State.Partitions {
		if s.FromKafka() && !slices.ContainsFunc(seen, func(p source.PartitionState) bool { return p.Name == name }) {
			p.Idle = true
		}
	}
}

// pauseLeaders keeps state small in a backfill. While a query's state is large
// and its slowest partition has a backlog, partitions that are more than a window
// ahead of that one wait.
func (r *Intake) pauseLeaders() {
	paused := map[*Stream][]string{}
	for _, q := range r.Queries {
		slowest, ok := lowest(q.Sources)
		waiting := slices.DeleteFunc(q.Stateful(), func(stage *plan.Node) bool { return !stage.Waits() || stage.ByClock })
		if !ok || r.Engine.Rows(waiting...) < 2*r.stateRows() || !slices.ContainsFunc(slowest.stream.seen, func(p source.PartitionState) bool {
			return p.Name == slowest.name && !p.CaughtUp && !p.Ended
		}) {
			continue
		}
		lead := int64(0)
		for _, stage := range q.Stages {
			lead = max(lead, stage.Longest())
		}
		for _, s := range q.Sources {
			for name, p := range s.State.Partitions {
				if !p.Idle && p.Watermark != eventtime.Never && p.Watermark-lead > slowest.watermark {
					paused[s] = append(paused[s], name)
				}
			}
		}
	}
	for _, s := range r.Streams {
		if names := slices.Compact(slices.Sorted(slices.Values(paused[s]))); !slices.Equal(names, s.paused) {
			s.paused = names
			s.reader.Pause(names)
		}
	}
}

// ahead tells whether other files should be read first. Reading the source that
// is furthest behind keeps the state of a join small.
func (r *Intake) ahead(s *Stream) bool {
	own, timed := lowest([]*Stream{s})
	return timed && slices.ContainsFunc(r.Streams, func(other *Stream) bool {
		theirs, timed := lowest([]*Stream{other})
		return timed && other.batchFiles() && !other.ended && theirs.watermark < own.watermark
	})
}
