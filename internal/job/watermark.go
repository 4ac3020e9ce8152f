package job

import (
	"context"
	"maps"
	"slices"

	"serac/internal/eventtime"
)

// wake returns a partition that is about to judge rows.
func (j *Job) wake(s *stream, name string) *eventtime.Partition {
	p := s.partition(name)
	reached := eventtime.Never
	for _, q := range j.readers(s) {
		reached = max(reached, q.Closed)
	}
	p.Wake(reached)
	return p
}

func (s *stream) partition(name string) *eventtime.Partition {
	if s.state.Partitions[name] == nil {
		s.state.Partitions[name] = eventtime.NewPartition()
	}
	return s.state.Partitions[name]
}

// holder is a partition and the stream that it is of. Its name is empty for a
// stream that has no partition yet.
type holder struct {
	stream    *stream
	name      string
	watermark int64
}

// lowest finds the partition that sets the watermark over some streams. It is
// false, with the watermark Never, when all are idle.
func lowest(streams []*stream) (holder, bool) {
	var holders []holder
	var partitions []*eventtime.Partition
	for _, s := range streams {
		if s.eventTime < 0 {
			continue
		}
		if !s.hasRows() && s.ended { // an empty input is passed over
			continue
		}
		if len(s.state.Partitions) == 0 {
			holders, partitions = append(holders, holder{s, "", eventtime.Never}), append(partitions, eventtime.NewPartition())
		}
		for _, name := range slices.Sorted(maps.Keys(s.state.Partitions)) {
			p := s.state.Partitions[name]
			holders, partitions = append(holders, holder{s, name, p.Watermark}), append(partitions, p)
		}
	}
	if _, i := eventtime.Lowest(partitions); i >= 0 {
		return holders[i], true
	}
	return holder{watermark: eventtime.Never}, false
}

// highest is the greatest event time that a stream has had, or Never.
func (s *stream) highest() int64 {
	highest := eventtime.Never
	for _, p := range s.state.Partitions {
		highest = max(highest, p.Highest)
	}
	return highest
}

// advance writes the windows that the query's watermark has closed.
func (q *query) advance(ctx context.Context) error {
	if !q.Windowed() {
		return nil
	}
	h, _ := lowest(q.streams)
	return q.failed(q.Advance(ctx, h.watermark, q.emit))
}

// completeThrough spells the time before which a sink has all on-time rows.
func (s *sink) completeThrough() string {
	var earliest *holder
	for _, w := range s.writers {
		h, ok := lowest(w.streams)
		if w.query != nil && w.query.Windowed() {
			h, ok = holder{stream: w.streams[0], watermark: w.query.Closed}, true
		}
		if ok && (earliest == nil || h.watermark < earliest.watermark) {
			earliest = &h
		}
	}
	if earliest == nil {
		return ""
	}
	return earliest.stream.formatTime(earliest.watermark)
}

// watermark spells the lowest watermark of the job.
func (j *Job) watermark() string {
	if h, ok := lowest(j.streams); ok {
		return h.stream.formatTime(h.watermark)
	}
	return ""
}
