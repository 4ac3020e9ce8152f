package job

import (
	"maps"
	"slices"

	"serac/internal/base/eventtime"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/plan"
	"serac/internal/stream/sink"
)

// wake returns a partition that is about to judge rows.
func (j *Job) wake(s *Stream, name string) *eventtime.Partition {
	p := s.Partition(name)
	p.Wake(j.Engine.Reached(s.Node))
	s.quiet[name] = j.Now()
	return p
}

// Partition finds or adds a partition's watermark.
func (s *Stream) Partition(name string) *eventtime.Partition {
	if s.State.Partitions[name] == nil {
		s.State.Partitions[name] = eventtime.NewPartition()
	}
	return s.State.Partitions[name]
}

// holder is a partition and the stream that it is of. Its name is empty for a
// stream that has no partition yet.
type holder struct {
	stream    *Stream
	name      string
	watermark int64
}

// lowest finds the partition that sets the watermark over some streams. It is
// false, with the watermark Never, when all are idle.
func lowest(streams []*Stream) (holder, bool) {
	var holders []holder
	var partitions []*eventtime.Partition
	for _, s := range streams {
		if s.EventTime < 0 {
			continue
		}
		if !s.HasRows() && s.ended { // an empty input is passed over
			continue
		}
		if len(s.State.Partitions) == 0 {
			holders, partitions = append(holders, holder{s, "", eventtime.Never}), append(partitions, eventtime.NewPartition())
		}
		for _, name := range slices.Sorted(maps.Keys(s.State.Partitions)) {
			p := s.State.Partitions[name]
			holders, partitions = append(holders, holder{s, name, p.Watermark}), append(partitions, p)
		}
	}
	if _, i := eventtime.Lowest(partitions); i >= 0 {
		return holders[i], true
	}
	return holder{watermark: eventtime.Never}, false
}

// Highest is the greatest event time that a stream has had, or Never.
func (s *Stream) Highest() int64 {
	highest := eventtime.Never
	for _, p := range s.State.Partitions {
		highest = max(highest, p.Highest)
	}
	return highest
}

// timedAmong is the first of some streams that has an event time, or else the first.
func timedAmong(streams []*Stream) *Stream {
	return streams[max(slices.IndexFunc(streams, func(s *Stream) bool { return s.EventTime >= 0 }), 0)]
}

// completeThrough spells the time before which a sink has all on-time rows.
func (j *Job) completeThrough(s sink.Sink) string {
	var earliest *holder
	for _, w := range j.writersOf(s) {
		h, ok := lowest(w.streams)
		if w.query != nil && slices.ContainsFunc(w.query.Result().Upstream(), func(n *plan.Node) bool { return n.Waits() && !n.ByClock }) {
			h, ok = holder{stream: timedAmong(w.streams), watermark: w.query.Closed()}, true
		}
		if ok && (earliest == nil || h.watermark < earliest.watermark) {
			earliest = &h
		}
	}
	if earliest == nil {
		return ""
	}
	return earliest.stream.FormatTime(earliest.watermark)
}

// WatermarkOf spells the lowest watermark of a job's partitions that are not idle, or else of all.
func WatermarkOf(c *checkpoint.Checkpoint) string {
	var streams []*Stream
	var idlest holder
	for name, state := range c.Sources {
		s := storedStream(name, state, c.Ended)
		streams = append(streams, s)
		for _, p := range state.Partitions {
			if p.Highest != eventtime.Never && (idlest.stream == nil || p.Watermark < idlest.watermark) {
				idlest = holder{stream: s, watermark: p.Watermark}
			}
		}
	}
	if h, ok := lowest(streams); ok {
		return h.stream.FormatTime(h.watermark)
	} else if idlest.stream != nil {
		return idlest.stream.FormatTime(idlest.watermark)
	}
	return ""
}
