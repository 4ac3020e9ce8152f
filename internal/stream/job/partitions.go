package job

import (
	"slices"
	"time"

	"serac/internal/base/eventtime"
	"serac/internal/input/source"
)

// watchPartitions applies what the readers know to the watermarks: a new
// partition holds its queries back, an idle one does not, and one that runs far
// ahead is paused.
func (r *run) watchPartitions() {
	type silent struct {
		partition *eventtime.Partition
		since     time.Time
	}
	var idling []silent
	now := r.opts.Now()
	for _, s := range r.streams {
		s.seen = s.reader.Partitions()
		for _, seen := range s.seen {
			if s.eventTime < 0 {
				break
			}
			if _, known := s.quiet[seen.Name]; !known || seen.Lag > 0 {
				r.dirty = r.dirty || s.state.Partitions[seen.Name] == nil || s.partition(seen.Name).Idle
				r.wake(s, seen.Name)
			}
			p, since := s.partition(seen.Name), s.quiet[seen.Name]
			timedOut := r.live && s.idleTimeout > 0 && (seen.CaughtUp || seen.Ended) && now.Sub(since) >= s.idleTimeout
			if !p.Idle && (timedOut || seen.Ended && p.Highest == eventtime.Never) {
				idling = append(idling, silent{p, since})
			}
		}
	}
	// One at a time, in the order in which they fell silent: the last still moves the watermark.
	slices.SortStableFunc(idling, func(a, b silent) int { return a.since.Compare(b.since) })
	for _, next := range idling {
		for _, q := range r.queries {
			q.reach()
		}
		next.partition.Idle, r.dirty = true, true
	}
	r.pauseLeaders()
}

// pauseLeaders keeps state small in a backfill. While a query's state is large
// and its slowest partition has a backlog, partitions that are more than a window
// ahead of that one wait.
func (r *run) pauseLeaders() {
	paused := map[*stream][]string{}
	for _, q := range r.queries {
		slowest, ok := lowest(q.streams)
		if !ok || q.Rows() < 2*r.stateRows() || !slices.ContainsFunc(slowest.stream.seen, func(p source.PartitionState) bool {
			return p.Name == slowest.name && !p.CaughtUp && !p.Ended
		}) {
			continue
		}
		lead := int64(0)
		for _, step := range q.Steps() {
			lead = max(lead, step.Window.Size)
		}
		for _, s := range q.streams {
			for name, p := range s.state.Partitions {
				if !p.Idle && p.Watermark != eventtime.Never && p.Watermark-lead > slowest.watermark {
					paused[s] = append(paused[s], name)
				}
			}
		}
	}
	for _, s := range r.streams {
		if names := slices.Compact(slices.Sorted(slices.Values(paused[s]))); !slices.Equal(names, s.paused) {
			s.paused = names
			s.reader.Pause(names)
		}
	}
}

// ahead tells whether other files should be read first. Reading the source that
// is furthest behind keeps the state of a join small.
func (r *run) ahead(s *stream) bool {
	own, timed := lowest([]*stream{s})
	return timed && slices.ContainsFunc(r.streams, func(other *stream) bool {
		theirs, timed := lowest([]*stream{other})
		return timed && other.batchFiles() && !other.ended && theirs.watermark < own.watermark
	})
}
