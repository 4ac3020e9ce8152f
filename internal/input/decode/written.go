package decode

import (
	"bytes"
	"slices"
	"time"
)

// oneOf passes over the first of some words that is next, and the spaces around it.
func (c *cursor) oneOf(words ...string) bool {
	c.spaces()
	found := slices.ContainsFunc(words, c.word)
	c.spaces()
	return found
}

// gap passes over what stands between the parts of a date with a month's name.
func (c *cursor) gap() { c.rest = bytes.TrimLeft(c.rest, " \u00a0\u202f,-/.") }

func (c *cursor) monthName() int {
	c.gap()
	month := 1 + c.name(12, func(i int) string { return time.Month(i + 1).String() })
	if month == int(time.September) {
		c.word("t")
	}
	c.gap()
	return month
}

func (c *cursor) ordinalDay() int {
	dayOfMonth := c.number(1, 2, 31)
	_ = slices.ContainsFunc([]string{"st", "nd", "rd", "th"}, c.word)
	return dayOfMonth
}

// parseWritten reads the spellings that people and other programs use, and that leave no doubt: the
// year has four digits, and either comes first or stands beside a month's name. timed says that there is a clock.
func parseWritten(s []byte) (m moment, timed, ok bool) {
	in := cursor{rest: s}
	weekday := in.name(7, func(i int) string { return time.Weekday(i).String() })
	if in.failed {
		in.failed, weekday = false, -1
	} else {
		in.gap()
	}
	var year, month, dayOfMonth int
	switch digits, _ := cutDigits(in.rest); len(digits) {
	case 4:
		year, month, dayOfMonth = in.yearFirst()
	case 0: // Jan 5, 2026
		month, dayOfMonth = in.monthName(), in.ordinalDay()
		in.require(!isDigit(in.peek()))
		in.gap()
		digits, _ = cutDigits(in.rest)
		if len(digits) <= 2 { // Jan 5 03:04:05 UTC 2026
			m.wall, timed = in.clock(), true
			if !isDigit(in.peek()) {
				m.offset, m.zoned = in.zone(), true
			}
			in.spaces()
		}
		year = in.number(4, 4, 9999)
	default: // 5 Jan 2026
		dayOfMonth = in.ordinalDay()
		in.oneOf("of")
		month, year = in.monthName(), in.number(4, 4, 9999)
	}
	if read := s[:len(s)-len(in.rest)]; len(read) > 0 && isDigit(read[len(read)-1]) {
		in.require(!isDigit(in.peek()))
	}
	if len(in.rest) > 0 && !timed {
		in.oneOf(",", ":", "t")
		in.oneOf("at")
		m.wall, timed = in.writtenClock(), true
		in.spaces()
		if len(in.rest) > 0 {
			m.offset, m.zoned = in.zone(), true
		}
	}
	date, ok := midnight(year, month, dayOfMonth)
	in.require(weekday < 0 || weekday == int(time.UnixMicro(date).UTC().Weekday()))
	m.wall += date
	return m, timed, ok && in.finished()
}

// yearFirst reads 2026年1月5日, 2026년 1월 5일, 2026. 1. 5. or 2026-Jan-05, and a weekday such as (月).
func (c *cursor) yearFirst() (year, month, dayOfMonth int) {
	year = c.number(4, 4, 9999)
	mark := string(c.peek())
	switch named := bytes.TrimLeft(c.rest, " ,-/."); {
	case c.oneOf("年", "년"):
		month = c.number(1, 2, 12)
		c.require(c.oneOf("月", "월"))
		dayOfMonth = c.number(1, 2, 31)
		c.require(c.oneOf("日", "일", "号"))
	case len(named) > 0 && !isDigit(named[0]):
		month, dayOfMonth = c.monthName(), c.ordinalDay()
	default:
		c.require(isDateMark(c.peek()) && c.oneOf(mark))
		month = c.number(1, 2, 12)
		c.require(c.oneOf(mark))
		dayOfMonth = c.number(1, 2, 31)
		c.take('.')
	}
	if after := *c; after.oneOf("(") {
		after.require(after.oneOf("月", "火", "水", "木", "金", "土", "日", "월", "화", "수", "목", "금", "토", "일") && after.oneOf(")"))
		*c = after
	}
	return year, month, dayOfMonth
}

// writtenClock reads what clock does, and the likes of 15時4分5秒 and 오후 3:04.
func (c *cursor) writtenClock() int64 {
	japanese := bytes.HasPrefix(c.rest, []byte("午"))
	pm := c.oneOf("午後", "下午", "오후")
	halved := pm || c.oneOf("午前", "上午", "오전")
	var micros int64
	if _, after := cutDigits(c.rest); bytes.HasPrefix(after, []byte(":")) {
		micros = c.clock()
	} else {
		micros = int64(c.number(1, 2, 23)) * hour
		c.require(c.oneOf("時", "时", "点", "시"))
		if isDigit(c.peek()) {
			micros += int64(c.number(1, 2, 59)) * minute
			c.require(c.oneOf("分", "분"))
		}
		if isDigit(c.peek()) {
			micros += int64(c.number(1, 2, 59)) * second
			c.require(c.oneOf("秒", "초"))
		}
	}
	if halved { // Japanese writers disagree on whether 午後12時 is noon or midnight
		c.require(micros < 12*hour || !japanese && micros < 13*hour)
		micros %= 12 * hour
	}
	if pm {
		micros += 12 * hour
	}
	return micros
}
