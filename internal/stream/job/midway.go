package job

import (
	"fmt"
	"slices"

	"serac/internal/base/eventtime"
	"serac/internal/input/source"
	"serac/internal/stream/plan"
)

// A source that begins after its first record has only a part of its first windows. A row that it has missed is taken to be
// no further ahead of the first that it has read than the watermark's delay.

// noteMidway is told of a source's first position.
func (j *Job) noteMidway(s *Stream) {
	waits := slices.ContainsFunc(j.Readers(s), (*Query).MissesLate)
	if s.State.Midway = s.EventTime >= 0 && source.Midway(s.State.Start); s.State.Midway && waits && !s.SkipsPartial {
		j.Alarm(fmt.Sprintf("source %s starts in mid-topic, so its first windows lack the rows from before; to leave them out, "+
			"set '%s' = 'skip' before the job's first run", s.Name, PartialOption))
	}
}

// noteFirst is told of the first rows of a partition. Those of one that wakes after windows have closed say nothing of the start.
func (j *Job) noteFirst(s *Stream, times []int64) {
	first := slices.Index(s.judged.verdicts, eventtime.OnTime)
	if !s.State.Midway || first < 0 || j.Engine.Reached(s.Node) != eventtime.Never {
		return
	}
	if until := times[first] + s.Policy.Delay; s.State.PartialUntil == nil || until > *s.State.PartialUntil {
		s.State.PartialUntil = &until
	}
	if s.State.PartialSkipped = s.SkipsPartial; !s.SkipsPartial {
		return
	}
	j.Engine.Miss(func(node *plan.Node) int64 {
		if state := j.StreamOf(node).State; state.PartialSkipped {
			return *state.PartialUntil
		}
		return eventtime.Never
	})
}
