package engine

import (
	"context"
	"slices"

	"serac/internal/base/eventtime"
	"serac/internal/stream/operator"
	"serac/internal/stream/plan"
)

// Clock gives the watermark over some sources. It is false if all of their partitions are idle.
type Clock func(sources []*plan.Node) (watermark int64, active bool)

// Reach moves the stages' watermarks, which never go back. It closes no window.
func (e *Engine) Reach(clock Clock) {
	for _, s := range e.stages {
		if s.state == nil {
			continue
		}
		watermark := eventtime.Forever
		if least, active := clock(s.judgedSources()); active {
			watermark = least
		}
		for _, slot := range s.Slots {
			for _, input := range slot.Inputs {
				if slot.Clock != nil { // no row that the input has yet to give is behind this
					reached := e.byNode[input].reached
					watermark = min(watermark, reached, input.Least(*slot.Clock, reached))
				}
			}
		}
		if watermark != eventtime.Forever {
			s.reached = max(s.reached, watermark)
		}
	}
}

// Watermark is what Reach has given a node.
func (e *Engine) Watermark(node *plan.Node) int64 { return e.byNode[node].reached }

// judgedSources are those whose rows come to the stage one by one, and so must be on time for it.
func (s *stage) judgedSources() (sources []*plan.Node) {
	for _, input := range s.Inputs {
		if input.Kind != plan.Window {
			sources = append(sources, input.Sources()...)
		}
	}
	return sources
}

// Reached is the highest watermark that a stage has from a source. A row behind it can no longer be on time.
func (e *Engine) Reached(source *plan.Node) int64 {
	reached := eventtime.Never
	for _, s := range e.stages {
		if s.state != nil && slices.Contains(s.judgedSources(), source) {
			reached = max(reached, s.reached, s.state.Closed())
		}
	}
	return reached
}

func (e *Engine) advance(ctx context.Context, clock Clock) error {
	e.Reach(clock)
	for _, s := range e.stages {
		if err := s.op.Advance(ctx, s.reached, e.emitter(s)); err != nil {
			return blame(s.Node, err)
		}
	}
	return nil
}

// Begin gives the first state of a query that is new to a job: it notes what each stage has missed.
// highest is the greatest event time that a source has had. states has those of earlier queries, and gains these.
func Begin(q *plan.Query, highest func(source *plan.Node) int64, states map[*plan.Node]operator.Saved) (all []operator.Saved) {
	for _, node := range q.Stages {
		if node.Kind != plan.Window {
			continue
		}
		after := eventtime.Never
		for _, slot := range node.Slots {
			for _, input := range slot.Inputs {
				after = max(after, missed(slot.Clock, input, highest, states[input]))
			}
		}
		states[node] = operator.Saved{Closed: eventtime.Never, After: after}
		all = append(all, states[node])
	}
	return all
}

// missed is the greatest time that an input has given already, or never will.
func missed(clock *plan.Bound, input *plan.Node, highest func(*plan.Node) int64, state operator.Saved) int64 {
	time := eventtime.Never
	if clock == nil {
		for _, source := range input.Sources() {
			time = max(time, highest(source))
		}
		return time
	}
	if state.After != eventtime.Never {
		time = state.After + input.Longest()
	}
	time = max(time, state.Closed)
	switch {
	case time == eventtime.Never:
		return time
	case clock.Start:
		return time - 1
	}
	return time + clock.Shift
}
