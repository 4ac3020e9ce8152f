package job

import (
	"maps"

	"serac/internal/base/eventtime"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/plan"
)

// ExpireHistories has the epoch in hand delete the days of history that lie further behind their source's watermark than its retention.
// A late row for such a day is written all the same, counts for nothing, and goes with the next day. The last epoch must have landed.
func (j *Job) ExpireHistories() {
	for _, s := range j.Streams {
		since, due := j.expiry(s)
		if !due {
			continue
		}
		h, table := s.State.History, s.History.Sink
		table.Remove = append(table.Remove, checkpoint.Rows{
			Field: s.History.Field(s.EventTime), Ranges: []eventtime.Range{{From: eventtime.Never, To: since}},
		})
		h.Since = &since
		maps.DeleteFunc(h.Days, func(day, _ int64) bool { return day*eventtime.Day < since })
	}
}

// ExpiryDue tells whether ExpireHistories has anything to do.
func (j *Job) ExpiryDue() bool {
	for _, s := range j.Streams {
		if _, due := j.expiry(s); due {
			return true
		}
	}
	return false
}

// expiry is the first day's start that a source's history is to keep.
func (j *Job) expiry(s *Stream) (since int64, due bool) {
	if s.Retention == nil || s.History.Sink.State.Previous == nil || s.History.Field(s.EventTime) == 0 {
		return 0, false
	}
	watermark, known := j.SettledClock([]*plan.Node{s.Node})
	if !known || watermark == eventtime.Never {
		return 0, false
	}
	since = eventtime.FloorDiv(watermark-s.Retention.Microseconds(), eventtime.Day) * eventtime.Day
	for day := range s.State.History.Days {
		due = due || day*eventtime.Day < since
	}
	return since, due
}

// expired tells a time whose day has been deleted from the source's history.
func (s *Stream) expired(time int64) bool {
	h := s.State.History
	return h != nil && h.Since != nil && time < *h.Since
}
