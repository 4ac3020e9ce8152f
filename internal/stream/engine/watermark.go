package engine

import (
	"context"
	"errors"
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
		if s.state == nil || s.pinned {
			continue
		}
		if watermark := e.watermarkOf(s, clock); watermark != eventtime.Forever {
			s.reached = max(s.reached, watermark)
		}
	}
}

// watermarkOf is a time that no row which a stage has yet to get is behind, or Forever if nothing tells.
func (e *Engine) watermarkOf(s *stage, clock Clock) int64 {
	watermark, sources := eventtime.Forever, s.judgedSources()
	if !s.Waits() { // its keys age by this
		sources = s.Sources()
	}
	if s.ByClock && len(sources) > 0 {
		watermark = e.config.Now()
	} else if least, active := clock(sources); active {
		watermark = least
	}
	behind := func(input *plan.Node, bound *plan.Bound) {
		switch reached := e.byNode[input].reached; {
		case reached == eventtime.Never:
			watermark = reached
		case input.Kind == plan.Window:
			watermark = min(watermark, reached, input.Least(*bound, reached))
		default:
			watermark = min(watermark, reached-input.Lag)
		}
	}
	for _, slot := range s.Slots {
		for _, input := range waitingAmong(slot.Inputs...) {
			behind(input, slot.Clock)
		}
	}
	for _, side := range s.Sides {
		for _, input := range waitingAmong(side.Input) {
			if side.Time != "" {
				behind(input, side.Clock)
			}
		}
	}
	return watermark
}

// waitingAmong lists the stages that wait and whose rows some inputs are, or are made of by maps.
func waitingAmong(inputs ...*plan.Node) []*plan.Node {
	return slices.DeleteFunc((&plan.Node{Inputs: inputs}).Feeders(), func(n *plan.Node) bool { return !n.Waits() })
}

// Watermark is what Reach has given a node.
func (e *Engine) Watermark(node *plan.Node) int64 { return e.byNode[node].reached }

// judgedSources are those whose rows come to the stage one by one, and so must be on time for it.
func (s *stage) judgedSources() []*plan.Node {
	return slices.DeleteFunc(s.Feeders(), func(n *plan.Node) bool { return n.Kind != plan.Source })
}

// Reached is the highest watermark that a stage has from a source. A row behind it can no longer be on time.
func (e *Engine) Reached(source *plan.Node) int64 {
	reached := eventtime.Never
	for _, s := range e.stages {
		if s.Waits() && !s.ByClock && slices.Contains(s.judgedSources(), source) {
			reached = max(reached, s.reached, s.state.Closed())
		}
	}
	return reached
}

func (e *Engine) advance(ctx context.Context, clock Clock, provisional bool) error {
	e.Reach(clock)
	for _, s := range e.stages {
		err := s.op.Advance(ctx, s.reached, e.emitter(s))
		if supposer, ok := s.op.(operator.Supposer); ok && err == nil {
			err = e.suppose(ctx, s, supposer, provisional)
		}
		if err != nil {
			return e.blame(s.Node, err)
		}
	}
	return e.dropScratch(ctx)
}

// suppose gives a stage the provisional rows of its input, or none.
func (e *Engine) suppose(ctx context.Context, s *stage, op operator.Supposer, provisional bool) (err error) {
	rows := ""
	if provisional {
		defer func() { err = errors.Join(err, e.release(ctx)) }()
		if rows, err = e.provisional(ctx, e.byNode[s.Inputs[0]], plan.Rows{}); err != nil {
			return err
		}
	}
	return op.Suppose(ctx, rows, e.emitter(s))
}

// Begin gives the first state of a query that is new to a job: it notes what each stage has missed.
// highest is the greatest event time that a source has had. states has those of earlier queries, and gains these.
func Begin(q *plan.Query, highest func(source *plan.Node) int64, states map[*plan.Node]operator.Saved) (all []operator.Saved) {
	for _, node := range q.Stateful() {
		after := eventtime.Never
		for _, slot := range node.Slots {
			for _, input := range slot.Inputs {
				if !q.Refills() { // or it is given all that it has missed
					after = max(after, missed(slot.Clock, input, highest, states[input]))
				}
			}
		}
		states[node] = operator.Saved{Closed: eventtime.Never, After: after}
		all = append(all, states[node])
	}
	return all
}

// Miss has every stage of windows leave out those that may have held a row which its sources have not given. until is the latest time of one.
func (e *Engine) Miss(until func(source *plan.Node) int64) {
	for _, s := range e.stages {
		for _, slot := range s.Slots {
			for _, input := range slot.Inputs {
				state := operator.Saved{Closed: eventtime.Never, After: eventtime.Never}
				if input.Kind == plan.Window {
					state.After = e.Windows(input).After()
				}
				if !s.ByClock {
					s.windows().Miss(missed(slot.Clock, input, until, state))
				}
			}
		}
	}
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
