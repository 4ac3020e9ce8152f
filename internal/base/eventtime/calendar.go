package eventtime

import "time"

// Windows of months are laid over a calendar in which every month has 31 days, so
// that they too have one length. The days that a real month lacks take no time, like
// the hour that a clock skips.

// Month is the length of a month on that calendar.
const Month = 31 * Day

func monthStart(month int64) int64 {
	return time.Date(1970, time.January+time.Month(month), 1, 0, 0, 0, 0, time.UTC).UnixMicro()
}

// evenMonths puts a wall-clock time on that calendar.
func evenMonths(wall int64) int64 {
	year, name, _ := time.UnixMicro(wall).UTC().Date()
	month := int64(year-1970)*12 + int64(name-time.January)
	return month*Month + wall - monthStart(month)
}

// realMonths is the first wall-clock time that has reached a time of that calendar.
func realMonths(even int64) int64 {
	month := FloorDiv(even, Month)
	return min(monthStart(month)+even-month*Month, monthStart(month+1))
}
