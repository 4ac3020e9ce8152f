package decode

import (
	"math"
	"time"
)

const (
	second = int64(1_000_000)
	minute = 60 * second
	hour   = 60 * minute
	day    = 24 * hour

	// The years 1 to 9999, which every engine that reads the tables can hold.
	minMicros = -62135596800 * second
	maxMicros = 253402300800*second - 1
)

func inCalendar(micros int64) bool { return minMicros <= micros && micros <= maxMicros }

func floorDiv(a, b int64) int64 {
	q := a / b
	if a%b < 0 {
		q--
	}
	return q
}

// A moment is a wall-clock time in microseconds, with the offset written beside it.
type moment struct {
	wall, offset int64
	zoned        bool
}

// midnight returns the start of a date, if there is such a date.
func midnight(year, month, dayOfMonth int) (int64, bool) {
	if year < 1 || month < 1 || month > 12 || dayOfMonth < 1 {
		return 0, false
	}
	start, end := daysBefore[month-1], daysBefore[month]
	if year%4 == 0 && (year%100 != 0 || year%400 == 0) && month >= 2 {
		end++
		if month > 2 {
			start++
		}
	}
	past := year - 1
	days := past*365 + past/4 - past/100 + past/400 + start + dayOfMonth - 1
	return minMicros + int64(days)*day, dayOfMonth <= end-start
}

// daysBefore counts the days of a common year before each month, and in all.
var daysBefore = [13]int{0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365}

func (d *Decoder) parseMoment(s []byte) (moment, bool) {
	if d.format.pattern != "" {
		if m, ok := byPattern(d.format.pattern, s); ok {
			return m, true
		}
	}
	m, ok := parseISO(s)
	if !ok {
		m, _, ok = parseOther(s)
	}
	return m, ok
}

func (d *Decoder) setTimestamp(c *column, s []byte) bool {
	n, isNumber := parseNumeral(Narrow(s))
	if isNumber && d.format.epoch {
		return d.setEpoch(c, s, n)
	}
	m, ok := d.parseMoment(s)
	switch {
	case !ok && d.format.pattern != "":
		return d.misfit(c, s, "is not a time that matches 'timestamp.format'; mend the value or the pattern")
	case !ok && isNumber:
		return d.misfit(c, s, "is a number; set 'timestamp.format' to 'epoch_s', 'epoch_ms' or 'epoch_us'")
	case !ok:
		return d.misfit(c, s, "is not a time like 2026-01-31 14:05:00; %s", patternMend(s))
	}
	return d.addMoment(c, s, m)
}

func patternMend(s []byte) string {
	if digits, rest := cutDigits(s); len(digits) > 0 && len(digits) <= 2 && len(rest) > 1 && isDateMark(rest[0]) && isDigit(rest[1]) {
		return "the order of day and month is never guessed, so set 'timestamp.format', for example to '%d/%m/%Y %H:%M:%S' or '%m/%d/%Y %H:%M:%S'"
	}
	return "mend the value or set 'timestamp.format' to a strptime pattern"
}

func (d *Decoder) addMoment(c *column, s []byte, m moment) bool {
	micros := m.wall - m.offset
	if c.kind == kindWallClock && m.zoned {
		return d.misfit(c, s, "has a time zone, which a wall-clock type would lose; declare the column as TIMESTAMP_LTZ")
	}
	if c.kind == kindInstant && !m.zoned {
		var ok bool
		micros, ok = d.zone.instant(m.wall)
		if !ok {
			return d.misfit(c, s, "does not exist in %s, where the clocks skipped it; check 'table.local-time-zone'", d.zone.location)
		}
	}
	c.addWord(uint64(micros))
	return true
}

func (d *Decoder) setEpoch(c *column, s []byte, n numeral) bool {
	wide, exact, fits := n.scaled(d.format.epochShift, maxPlainDigits)
	micros, _ := toInt64(wide)
	if !exact && n.negative {
		micros-- // cut toward the past, as dropping digits from a written time does
	}
	if !fits || !inCalendar(micros) {
		return d.misfit(c, s, "is outside the years 1 to 9999; check the unit in 'timestamp.format'")
	}
	c.addWord(uint64(micros))
	return true
}

func (d *Decoder) setDate(c *column, s []byte) bool {
	m, ok := d.parseMoment(s)
	if !ok && d.format.pattern != "" {
		m, ok = byPattern(DatePart(d.format.pattern), s)
	}
	if !ok {
		return d.misfit(c, s, "is not a date like 2026-01-31; %s", patternMend(s))
	}
	if m.wall%day != 0 {
		return d.misfit(c, s, "has a time of day, which DATE would lose; declare the column as TIMESTAMP")
	}
	c.addWord(uint64(m.wall / day))
	return true
}

func (d *Decoder) setTime(c *column, s []byte) bool {
	in := cursor{rest: Narrow(s)}
	micros := in.writtenClock()
	if !in.finished() {
		return d.misfit(c, s, "is not a time of day like 14:05:00; mend the value or declare the column as STRING")
	}
	c.addWord(uint64(micros))
	return true
}

// minuteCache holds the last "2026-01-31T14:05" that a column saw. Neighbouring
// events nearly always share it, which saves the calendar arithmetic.
type minuteCache struct {
	text  [2]uint64
	wall  int64
	valid bool
	// offsetText is the last "+09:00", in the high bytes.
	offsetText uint64
	offset     int64
}

// plainTimestamp adds the RFC 3339 or SQL time at b[i] and returns its end, or
// adds nothing and returns -1. The caller checks that the value ends there.
func (d *Decoder) plainTimestamp(c *column, b []byte, i int) int {
	if d.format.pattern != "" || len(b)-i < 20 {
		return -1
	}
	s := b[i:]
	if text := [2]uint64{load(s, 0), load(s, 8)}; text != c.minute.text || !c.minute.valid {
		wall, ok := plainMinute(s)
		if !ok {
			return -1
		}
		c.minute.text, c.minute.wall, c.minute.valid = text, wall, true
	}
	if s[16] != ':' || s[17]-'0' > 5 || !isDigit(s[18]) {
		return -1
	}
	micros := c.minute.wall + int64((s[17]-'0')*10+s[18]-'0')*second
	n := 19
	if s[n] == '.' {
		var fraction int64
		for n++; isDigit(s[n]) && n < 26; n++ {
			fraction = fraction*10 + int64(s[n]-'0')
		}
		if n == 20 {
			return -1
		}
		micros += fraction * powersOfTen[26-n]
		for isDigit(s[n]) {
			n++
		}
	}
	ok := true
	switch {
	case c.kind == kindWallClock:
	case s[n] == 'Z':
		n++
	case s[n] == '+' || s[n] == '-':
		in := cursor{rest: s[n:]}
		offset := in.offset()
		if size := len(s) - n - len(in.rest); size == 6 && !in.failed {
			c.minute.offsetText, c.minute.offset = load(s, n)<<16, offset
		}
		micros, n, ok = micros-offset, len(s)-len(in.rest), !in.failed
	default:
		micros, ok = d.zone.instant(micros)
	}
	if !ok {
		return -1
	}
	c.addWord(uint64(micros))
	return i + n
}

func plainMinute(s []byte) (int64, bool) {
	ok := s[4] == '-' && s[7] == '-' && (s[10] == 'T' || s[10] == ' ') && s[13] == ':'
	pair := func(i int) int {
		ok = ok && isDigit(s[i]) && isDigit(s[i+1])
		return int(s[i]-'0')*10 + int(s[i+1]-'0')
	}
	year, month, dayOfMonth, h, m := pair(0)*100+pair(2), pair(5), pair(8), pair(11), pair(14)
	if !ok || h > 23 || m > 59 {
		return 0, false
	}
	wall, ok := midnight(year, month, dayOfMonth)
	return wall + int64(h)*hour + int64(m)*minute, ok
}

// localZone turns wall-clock times into instants.
type localZone struct {
	location *time.Location
	// Wall-clock times in [from, to) are known to have this offset.
	from, to, offset int64
}

func newLocalZone(location *time.Location) localZone {
	if location == nil || location == time.UTC {
		return localZone{location: time.UTC, from: math.MinInt64, to: math.MaxInt64}
	}
	return localZone{location: location}
}

// instant fails for a time that the clocks skipped. Of a time that happened
// twice it takes the first, as Spark and Flink do.
func (z *localZone) instant(wall int64) (int64, bool) {
	if z.from <= wall && wall < z.to {
		return wall - z.offset, true
	}
	return z.lookUp(wall)
}

func (z *localZone) lookUp(wall int64) (int64, bool) {
	start := floorDiv(wall, day) * day
	before, during, after := z.offsetAt(start-day), z.offsetAt(start+day/2), z.offsetAt(start+2*day)
	if before == during && during == after {
		z.from, z.to, z.offset = start, start+day, during
		return wall - during, true
	}
	for _, offset := range [...]int64{before, during, after} {
		if z.offsetAt(wall-offset) == offset {
			return wall - offset, true
		}
	}
	return 0, false
}

func (z *localZone) offsetAt(instant int64) int64 {
	_, seconds := time.UnixMicro(instant).In(z.location).Zone()
	return int64(seconds) * second
}
