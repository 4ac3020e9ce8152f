package eventtime

import "time"

// Kind is the name of a window function, in lower case.
type Kind string

// The four kinds of window.
const (
	Tumble   Kind = "tumble"
	Hop      Kind = "hop"
	Cumulate Kind = "cumulate"
	Session  Kind = "session"
)

// Window is the arguments of a window function. Step is HOP's slide or
// CUMULATE's step, and otherwise equals Size. A session's Size is its gap.
type Window struct {
	Kind               Kind
	Step, Size, Offset int64
	// Months says that the size is in months. Each Month of the three lengths is then one of the calendar.
	Months bool
}

// Grid is the window's panes. zone is nil when event times are wall-clock times.
func (w Window) Grid(zone *time.Location) Grid {
	width, rest := w.Size, w.Step
	for rest != 0 {
		width, rest = rest, width%rest
	}
	if w.Size%Day != 0 || zone == time.UTC {
		zone = nil
	}
	return Grid{Width: width, Offset: w.Offset, Zone: zone, Months: w.Months}
}

// FixedSize tells whether a window's start determines its end.
func (w Window) FixedSize() bool { return w.Kind == Tumble || w.Kind == Hop }

// OpenFrom is the start of the earliest window that a watermark leaves open:
// rows before it are in closed windows only. It does not apply to sessions.
func (w Window) OpenFrom(watermark int64, zone *time.Location) int64 {
	if watermark == Never {
		return Never
	}
	grid := w.Grid(zone)
	pane, step, size := grid.Pane(watermark), w.Step/grid.Width, w.Size/grid.Width
	if w.Kind == Cumulate {
		return grid.Bound(FloorDiv(pane, size) * size)
	}
	return grid.Bound((FloorDiv(pane-size, step) + 1) * step)
}

// EndsOver covers the ends of the windows that hold some times. It does not apply to sessions.
func (w Window) EndsOver(times Range, zone *time.Location) Range {
	grid, ends := w.Grid(zone), Range{From: Never, To: Forever}
	step, size := w.Step/grid.Width, w.Size/grid.Width
	if times.From != Never {
		first := grid.Pane(times.From) + 1
		if w.Kind != Cumulate {
			first = (FloorDiv(first-1-size, step)+1)*step + size
		}
		ends.From = grid.Bound(first)
	}
	if times.To != Forever {
		if w.Kind == Cumulate {
			step = size
		}
		ends.To = grid.Bound(FloorDiv(grid.Pane(times.To-1), step)*step+size) + 1
	}
	return ends
}

// StartsOf covers the starts of the windows with some ends, and no others of a FixedSize. It does not apply to sessions.
func (w Window) StartsOf(ends Range, zone *time.Location) Range {
	starts := ends
	if ends.From != Never {
		starts.From = w.OpenFrom(ends.From-1, zone)
	}
	switch {
	case ends.To == Forever:
	case w.Kind == Cumulate:
		starts.To = w.OpenFrom(ends.To-2, zone) + 1
	default:
		starts.To = w.OpenFrom(ends.To-1, zone)
	}
	return starts
}
