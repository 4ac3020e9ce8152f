// Package eventtime holds the rules of time: watermarks, lateness and the
// bounds of windows. Times are microseconds since 1970. Everything here is a
// plain function of its inputs: no I/O, clock, goroutine or cgo.
package eventtime

import (
	"math"
	"time"
)

const (
	// Never is below every time: the watermark before the first row.
	Never int64 = math.MinInt64
	// Earliest is the lowest event time, about 10,000 years back. It keeps window arithmetic from overflowing.
	Earliest = -10_000 * 365 * Day
	// Day is 24 hours.
	Day int64 = 24 * hour

	second int64 = 1_000_000
	hour         = 3600 * second
)

// WallClockLayout spells a time that has no zone.
const WallClockLayout = "2006-01-02T15:04:05.999999"

// Grid cuts time into numbered panes. Every window of TUMBLE, HOP and CUMULATE
// is a run of whole panes.
type Grid struct {
	Width, Offset int64
	// Zone, if set, lays the grid over that zone's wall clock. A pane then
	// stretches over a repeated hour, and is empty within a skipped one.
	Zone *time.Location
	// Months counts every month as a Month.
	Months bool
}

// Even tells whether all panes are equally long.
func (g Grid) Even() bool { return g.Zone == nil && !g.Months }

// Bound is when a pane starts. It never decreases with the pane's number.
func (g Grid) Bound(pane int64) int64 {
	wall := pane*g.Width + g.Offset
	if g.Months {
		wall = realMonths(wall)
	}
	if g.Zone == nil {
		return wall
	}
	// The first instant whose wall clock has reached that time. No zone is 26 h from UTC.
	for from := wall - 26*hour; ; {
		local := time.UnixMicro(from).In(g.Zone)
		_, offset := local.Zone()
		_, end := local.ZoneBounds()
		instant := max(from, wall-int64(offset)*second)
		// ZoneBounds can name a past end on the last day of a leap year.
		if end.IsZero() || !end.After(local) || instant < end.UnixMicro() {
			return instant
		}
		from = end.UnixMicro()
	}
}

// Pane is the one that holds a time: Bound(pane) <= t < Bound(pane+1).
func (g Grid) Pane(t int64) int64 {
	wall := t
	if g.Zone != nil {
		wall = Wall(t, g.Zone)
	}
	if g.Months {
		wall = evenMonths(wall)
	}
	pane := FloorDiv(wall-g.Offset, g.Width)
	if g.Zone == nil {
		return pane
	}
	// In a repeated hour the clock has already been further. The step doubles
	// so that a fine grid is not walked pane by pane.
	for step := int64(1); step > 0; {
		if g.Bound(pane+step) <= t {
			pane, step = pane+step, step*2
		} else {
			step /= 2
		}
	}
	return pane
}

// Wall is what a zone's clock shows at an instant, counted as if it were UTC.
func Wall(instant int64, zone *time.Location) int64 {
	_, offset := time.UnixMicro(instant).In(zone).Zone()
	return instant + int64(offset)*second
}

// FloorDiv rounds down, also before 1970. The divisor is positive.
func FloorDiv(a, b int64) int64 {
	if a%b < 0 {
		return a/b - 1
	}
	return a / b
}
