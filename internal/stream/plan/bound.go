package plan

import (
	"slices"
	"time"

	"serac/internal/base/eventtime"
)

// Bound is a value that follows from a row's window: its start, or its end plus Shift.
type Bound struct {
	Column int
	Start  bool
	Shift  int64
	Window eventtime.Window
}

// WindowTime is the Shift of window_time.
const WindowTime = -1000

// Values covers what the bound is in the windows with some ends.
func (b Bound) Values(ends []eventtime.Range, zone *time.Location) []eventtime.Range {
	if !b.Start {
		return eventtime.Shift(ends, b.Shift)
	}
	starts := make([]eventtime.Range, len(ends))
	for i, r := range ends {
		starts[i] = b.Window.StartsOf(r, zone)
	}
	return eventtime.Merge(starts, 0)
}

// Ends covers the ends of the windows in which the bound has some values.
func (b Bound) Ends(values []eventtime.Range, zone *time.Location) []eventtime.Range {
	if !b.Start {
		return eventtime.Shift(values, -b.Shift)
	}
	ends := make([]eventtime.Range, len(values))
	for i, r := range values {
		ends[i] = b.Window.EndsOver(r, zone)
	}
	return eventtime.Merge(ends, 0)
}

// Least is the least value that a bound has in the windows of a node that a watermark leaves open.
func (n *Node) Least(b Bound, watermark int64) int64 {
	switch {
	case watermark == eventtime.Never:
		return watermark
	case b.Start:
		return b.Window.OpenFrom(watermark, n.Zone)
	case n.HasSessions():
		return watermark + b.Shift
	case b.Shift != 0 && n.inMilliseconds():
		return (eventtime.FloorDiv(watermark, 1000)+1)*1000 + b.Shift
	}
	return watermark + 1 + b.Shift
}

// HasSessions tells whether some of the node's windows are sessions.
func (n *Node) HasSessions() bool { return slices.ContainsFunc(n.Slots, (*Slot).Sessions) }

// inMilliseconds tells whether every window ends on a whole millisecond.
func (n *Node) inMilliseconds() bool {
	return !slices.ContainsFunc(n.Slots, func(s *Slot) bool {
		if s.Holds {
			return !s.Inputs[0].inMilliseconds()
		}
		return s.Window.Step%1000 != 0 || s.Window.Size%1000 != 0 || s.Window.Offset%1000 != 0
	})
}

// Longest is how long one of the node's windows can be, or a session's gap. A day can last 25 hours.
func (n *Node) Longest() (longest int64) {
	for _, s := range n.Slots {
		switch size := s.Window.Size; {
		case s.Holds:
		case s.Sessions():
			longest = max(longest, size)
		default:
			longest = max(longest, size+min(size/24, time.Hour.Microseconds()))
		}
	}
	return longest
}

// Bound is the column by which a correction finds a window's rows, or -1.
func (n *Node) Bound() int {
	if len(n.Bounds) == 0 {
		return -1
	}
	return n.Bounds[0].Column
}

// Closers are the columns in which the rows of windows with different ends differ.
func (n *Node) Closers() (columns []int) {
	for _, b := range n.Bounds {
		if !b.Start || b.Window.FixedSize() {
			columns = append(columns, b.Column)
		}
	}
	return columns
}

// OpenRows tells the node's rows of the windows that a watermark leaves open: those whose
// column is at least a time. The column is -1 if the node has no bound that tells.
func (n *Node) OpenRows(watermark int64) (column int, from int64) {
	if len(n.Bounds) == 0 || n.Bounds[0].Start && !n.Bounds[0].Window.FixedSize() {
		return -1, 0
	}
	return n.Bounds[0].Column, n.Least(n.Bounds[0], watermark)
}

// Unfoldable says what keeps a table's rows from being matched to the node's windows, or "".
func (n *Node) Unfoldable() string {
	has := func(start bool) bool {
		return slices.ContainsFunc(n.Bounds, func(b Bound) bool { return b.Start == start })
	}
	sessions := slices.ContainsFunc(n.Slots, func(s *Slot) bool { return s.Sessions() && !s.Holds })
	switch {
	case sessions && (!has(true) || !has(false) || !n.OutputsKeys):
		return "it does not output window_start, window_end and the session's PARTITION BY columns unchanged; add them to its SELECT"
	case len(n.Bounds) == 0:
		return "it outputs neither window_start nor window_end unchanged; add one to its SELECT"
	}
	return ""
}
