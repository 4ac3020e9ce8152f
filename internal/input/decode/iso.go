package decode

import "bytes"

// A cursor reads the parts of a written time. A failure is remembered, so
// that a parser can read on and check once.
type cursor struct {
	rest   []byte
	failed bool
}

func (c *cursor) finished() bool { return !c.failed && len(c.rest) == 0 }

func (c *cursor) require(ok bool) { c.failed = c.failed || !ok }

func (c *cursor) peek() byte {
	if len(c.rest) == 0 {
		return 0
	}
	return c.rest[0]
}

// take passes over one byte if it is next.
func (c *cursor) take(b byte) bool {
	if len(c.rest) == 0 || c.rest[0] != b {
		return false
	}
	c.rest = c.rest[1:]
	return true
}

// word passes over a word if it is next, in any case.
func (c *cursor) word(w string) bool {
	if len(c.rest) < len(w) || !isOneOf(c.rest[:len(w)], w) {
		return false
	}
	c.rest = c.rest[len(w):]
	return true
}

func (c *cursor) spaces() {
	c.rest = bytes.TrimLeft(c.rest, " \u00a0\u202f")
}

// number reads between fewest and most digits, whose value is at most limit.
func (c *cursor) number(fewest, most, limit int) int {
	v, n := 0, 0
	for ; n < most && n < len(c.rest) && isDigit(c.rest[n]); n++ {
		v = v*10 + int(c.rest[n]-'0')
	}
	c.rest = c.rest[n:]
	c.require(n >= fewest && v <= limit)
	return v
}

// fraction reads the digits of a part of a second, and cuts them to microseconds.
func (c *cursor) fraction() int64 {
	var digits []byte
	digits, c.rest = cutDigits(c.rest)
	c.require(len(digits) > 0)
	var micros int64
	for i, digit := range digits[:min(len(digits), 6)] {
		micros += int64(digit-'0') * powersOfTen[5-i]
	}
	return micros
}

// clock reads 3:04, 15:04:05.678 or 3:04 PM.
func (c *cursor) clock() int64 {
	h := c.number(1, 2, 23)
	c.require(c.take(':'))
	micros := int64(c.number(2, 2, 59)) * minute
	if c.take(':') {
		micros += c.seconds()
	}
	c.spaces()
	if pm := c.word("pm"); pm || c.word("am") {
		h = c.hourOfDay(h, pm)
	}
	return int64(h)*hour + micros
}

func (c *cursor) seconds() int64 {
	micros := int64(c.number(2, 2, 59)) * second
	if c.take('.') || c.take(',') {
		micros += c.fraction()
	}
	return micros
}

func (c *cursor) hourOfDay(h int, pm bool) int {
	c.require(h >= 1 && h <= 12)
	if pm {
		return h%12 + 12
	}
	return h % 12
}

// offset reads +01, +0100, +01:00 or +01:00:00.
func (c *cursor) offset() int64 {
	negative := c.take('-')
	c.require(negative || c.take('+'))
	micros := int64(c.number(2, 2, 23)) * hour
	if colon := c.take(':'); colon || isDigit(c.peek()) {
		micros += int64(c.number(2, 2, 59)) * minute
		if colon && c.take(':') {
			micros += int64(c.number(2, 2, 59)) * second
		}
	}
	if negative {
		return -micros
	}
	return micros
}

// zone reads an offset or a name of UTC. Other abbreviations, such as CST,
// mean different things in different countries.
func (c *cursor) zone() int64 {
	if c.word("z") {
		return 0
	}
	if (c.word("utc") || c.word("gmt")) && c.peek() != '+' && c.peek() != '-' {
		return 0
	}
	return c.offset()
}

func isDateMark(b byte) bool { return b == '-' || b == '/' || b == '.' }

// parseISO reads the spellings that leave no doubt: those that start with the year.
func parseISO(s []byte) (m moment, ok bool) {
	in := cursor{rest: s}
	year := in.number(4, 4, 9999)
	var month, dayOfMonth int
	var clock int64
	if mark := in.peek(); isDateMark(mark) {
		in.take(mark)
		month = in.number(1, 2, 12)
		in.require(in.take(mark))
		dayOfMonth = in.number(1, 2, 31)
		if len(in.rest) > 0 {
			in.require(in.word("t") || in.take(' '))
			in.spaces()
			clock = in.clock()
		}
	} else {
		// 20260131T140500. Without its T it would be a bare number.
		month, dayOfMonth = in.number(2, 2, 12), in.number(2, 2, 31)
		in.require(in.word("t"))
		clock = int64(in.number(2, 2, 23))*hour + int64(in.number(2, 2, 59))*minute
		if isDigit(in.peek()) {
			clock += in.seconds()
		}
	}
	in.spaces()
	if len(in.rest) > 0 {
		m.offset, m.zoned = in.zone(), true
		// Java adds the region, as in +01:00[Europe/Paris]; the offset says it all.
		if in.peek() == '[' && bytes.IndexByte(in.rest, ']') == len(in.rest)-1 {
			in.rest = nil
		}
	}
	m.wall, ok = midnight(year, month, dayOfMonth)
	m.wall += clock
	return m, ok && in.finished()
}
