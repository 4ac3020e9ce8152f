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

// EndsBetween tells whether moving a watermark from one time to a later one can
// close a window.
func (w Window) EndsBetween(from, to int64, zone *time.Location) bool {
	if to <= from {
		return false
	}
	if w.Kind == Session || from == Never {
		return true
	}
	grid := w.Grid(zone)
	return grid.Pane(from) != grid.Pane(to)
}
