package decode

import (
	"errors"
	"strings"
	"time"
)

// TimeFormat is a spelling of timestamps that is read besides ISO 8601. The
// zero value adds none.
type TimeFormat struct {
	epoch      bool
	epochShift int // decimal places from the unit to microseconds
	pattern    string
}

const directives = "YymdejHIMSfgnpbhBaAzZ%"

var shorthands = strings.NewReplacer(
	"%%", "%%", "%F", "%Y-%m-%d", "%T", "%H:%M:%S", "%R", "%H:%M", "%D", "%m/%d/%y", "%:z", "%z", "%-", "%")

// ParseTimeFormat reads the 'timestamp.format' option. Its errors do not
// repeat the value, which may have come from the environment.
func ParseTimeFormat(s string) (TimeFormat, error) {
	if shift, ok := map[string]int{"epoch_s": 6, "epoch_ms": 3, "epoch_us": 0}[strings.ToLower(s)]; ok {
		return TimeFormat{epoch: true, epochShift: shift}, nil
	}
	if !strings.Contains(s, "%") {
		return TimeFormat{}, errors.New("use 'epoch_s', 'epoch_ms', 'epoch_us' or a strptime pattern such as '%d/%m/%Y %H:%M:%S'")
	}
	pattern := shorthands.Replace(strings.TrimSpace(s))
	// Taken as mere text, a closing Z would leave a UTC time to be read as local.
	for _, utc := range []string{"Z", "UTC", "GMT"} {
		if start, ok := strings.CutSuffix(pattern, utc); ok && !strings.HasSuffix(start, "%") && !strings.Contains(start, "%z") {
			pattern = start + "%z"
		}
	}
	used := ""
	for i := 0; i < len(pattern); i++ {
		if pattern[i] != '%' {
			continue
		}
		i++
		if i == len(pattern) || strings.IndexByte(directives, pattern[i]) < 0 {
			return TimeFormat{}, errors.New("after % a pattern may have only one of " + directives + "FTRD")
		}
		used += pattern[i : i+1]
	}
	has := func(any string) bool { return strings.ContainsAny(used, any) }
	switch {
	case !has("Yy") || !has("j") && (!has("mbhB") || !has("de")):
		return TimeFormat{}, errors.New("a pattern needs a year (%Y), a month (%m) and a day (%d)")
	case has("I") != has("p"):
		return TimeFormat{}, errors.New("a pattern needs both %I and %p for a 12-hour clock, or %H alone")
	}
	return TimeFormat{pattern: pattern}, nil
}

// strptime reads s by a pattern that ParseTimeFormat has checked.
func strptime(pattern string, s []byte) (moment, bool) {
	in := cursor{rest: s}
	var t timeParts
	for i := 0; i < len(pattern) && !in.failed; i++ {
		switch pattern[i] {
		case '%':
			i++
			t.read(&in, pattern[i])
		case ' ':
			in.spaces()
		default:
			in.require(in.take(pattern[i]))
		}
	}
	if t.twelveHour {
		t.hour = in.hourOfDay(t.hour, t.pm)
	}
	if t.dayOfYear > 0 {
		date := time.Date(t.year, time.January, t.dayOfYear, 0, 0, 0, 0, time.UTC)
		in.require(date.Year() == t.year)
		t.month, t.day = int(date.Month()), date.Day()
	}
	wall, ok := midnight(t.year, t.month, t.day)
	wall += int64(t.hour)*hour + int64(t.minute)*minute + int64(t.second)*second + t.micros
	return moment{wall, t.offset, t.zoned}, ok && in.finished()
}

type timeParts struct {
	year, month, day, dayOfYear int
	hour, minute, second        int
	micros, offset              int64
	twelveHour, pm, zoned       bool
}

func (t *timeParts) read(in *cursor, directive byte) {
	switch directive {
	case 'Y':
		t.year = in.number(4, 4, 9999)
	case 'y':
		t.year = 1969 + (in.number(2, 2, 99)+31)%100 // POSIX: 69 is 1969, 68 is 2068
	case 'm':
		t.month = in.number(1, 2, 12)
	case 'b', 'h', 'B':
		t.month = 1 + in.name(12, func(i int) string { return time.Month(i + 1).String() })
	case 'd', 'e':
		in.spaces()
		t.day = in.number(1, 2, 31)
	case 'j':
		t.dayOfYear = in.number(1, 3, 366)
	case 'a', 'A':
		in.name(7, func(i int) string { return time.Weekday(i).String() })
	case 'H', 'I':
		t.hour = in.number(1, 2, 23)
	case 'p':
		t.twelveHour, t.pm = true, in.word("pm")
		in.require(t.pm || in.word("am"))
	case 'M':
		t.minute = in.number(1, 2, 59)
	case 'S':
		t.second = in.number(1, 2, 59)
	case 'f', 'g', 'n':
		t.micros = in.fraction()
	case 'z', 'Z':
		t.offset, t.zoned = t.offset+in.zone(), true
	default:
		in.require(in.take(directive))
	}
}

// name reads one of n English names, whole or as its first three letters.
func (c *cursor) name(n int, nameOf func(int) string) int {
	for i := range n {
		if name := nameOf(i); c.word(name) || c.word(name[:3]) {
			return i
		}
	}
	c.failed = true
	return 0
}
