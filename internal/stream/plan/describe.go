package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"serac/internal/base/eventtime"
	"serac/internal/base/render"
)

// Reads names, for a user, what one of a query's stages takes its changes from.
func (q *Query) Reads(stage *Node) string {
	var names []string
	for _, input := range q.Origins(stage) {
		name := input.Into
		if i := slices.Index(q.Stateful(), input); i >= 0 {
			name = fmt.Sprint("stage ", i+1)
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return strings.Join(names, ", ")
}

// Origins lists a stage's inputs. The query's own maps, which a user is not shown, stand for their inputs.
func (q *Query) Origins(stage *Node) (nodes []*Node) {
	for _, input := range stage.Inputs {
		if input.Kind == Map && slices.Contains(q.Stages, input) {
			nodes = append(nodes, q.Origins(input)...)
		} else {
			nodes = append(nodes, input)
		}
	}
	return nodes
}

// Does says in a line what one of a query's stateful stages does.
func (q *Query) Does(stage *Node) string {
	switch {
	case stage.Follows:
		return stage.Does
	case stage.Kind != Window:
		return stage.Does + " over " + q.Reads(stage)
	}
	var windows []string
	for _, slot := range stage.Slots {
		if text := slot.Windows(); !slices.Contains(windows, text) {
			windows = append(windows, text)
		}
	}
	return strings.Join(windows, " and ") + " over " + q.Reads(stage)
}

// Windows describes the slot's window function.
func (s *Slot) Windows() string {
	w := s.Window
	length := func(micros int64) string {
		if w.Months && micros%eventtime.Month == 0 {
			return render.Count(micros/eventtime.Month, "month")
		}
		return Length(micros)
	}
	text := strings.ToUpper(string(w.Kind))
	switch {
	case s.Holds:
		return "the same windows"
	case w.Kind == eventtime.Session:
		text += " with a gap of " + length(w.Size)
	case w.Kind == eventtime.Tumble:
		text += " of " + length(w.Size)
	default:
		text += " of " + length(w.Size) + ", every " + length(w.Step)
	}
	if w.Offset != 0 {
		text += ", offset by " + length(w.Offset)
	}
	return text
}

// Keeps describes the slot's state.
func (s *Slot) Keeps() string {
	var names []string
	for _, key := range s.Keys {
		if key.Name != NoKey {
			names = append(names, key.Name)
		}
	}
	switch keys := strings.Join(names, ", "); {
	case s.Holds:
		return "the rows of " + s.Inputs[0].Into + ", until every input has closed their window"
	case !s.Aggregating:
		return "the rows of open windows (general route), with " + strings.TrimSuffix("their time, "+keys, ", ")
	case keys == "":
		return "partial aggregates (aggregating route)"
	default:
		return "partial aggregates for each " + keys + " (aggregating route)"
	}
}

// Length spells microseconds in the largest unit that divides them.
func Length(micros int64) string {
	for i, unit := range []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second, time.Millisecond} {
		if n := unit.Microseconds(); micros%n == 0 && (micros != 0 || unit == time.Second) {
			return fmt.Sprintf("%d %s", micros/n, []string{"d", "h", "min", "s", "ms"}[i])
		}
	}
	return fmt.Sprintf("%d us", micros)
}
