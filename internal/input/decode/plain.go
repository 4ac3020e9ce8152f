package decode

// Most values need no escape, and follow the text that they followed in the last record. plainValues reads those with
// vector instructions, and leaves any other as it found it. Where the processor lacks them, no value counts as plain.

// plainKind is how plainValues may read the value after a key.
type plainKind uint8

const (
	notPlain plainKind = iota
	plainText
	plainBareText // CSV's
	plainTime
	plainBool
	plainUnwanted
	plainDouble
	plainScaled // a whole number, a decimal or an epoch: so many times a power of ten
)

// plainRule is all that plainValues needs to know of a column's type.
type plainRule struct {
	kind            plainKind
	scale, min, max int64
}

// plainRuleOf is that of a column, or of nil for a value that none wants.
func (d *Decoder) plainRuleOf(c *column) plainRule {
	isTime := c != nil && (c.kind == kindInstant || c.kind == kindWallClock)
	switch {
	case !hasVectors:
	case c == nil:
		return plainRule{kind: plainUnwanted}
	case c.kind == kindString:
		return plainRule{kind: plainText}
	case c.kind == kindBool:
		return plainRule{kind: plainBool}
	case c.kind == kindDouble:
		return plainRule{kind: plainDouble}
	case c.kind == kindInt:
		return plainRule{plainScaled, 0, c.min, c.max}
	case c.kind == kindDecimal:
		limit := powersOfTen[min(c.precision, maxPlainDigits)] - 1
		return plainRule{plainScaled, int64(c.scale), -limit, limit}
	case isTime && d.format.epoch:
		return plainRule{plainScaled, int64(d.format.epochShift), minMicros, maxMicros}
	case isTime && d.format.pattern == "":
		return plainRule{kind: plainTime}
	}
	return plainRule{}
}

// marks are the characters of a format.
type marks struct {
	special      [32]byte // what ends plain text, beside a quote, a control character or a byte beyond ASCII
	next, closer byte     // what may follow a value
	quotes       bool     // as in JSON, a time has them and null is a word
}

func newMarks(special, next, closer byte, quotes bool) *marks {
	m := &marks{next: next, closer: closer, quotes: quotes}
	for i := range m.special {
		m.special[i] = special
	}
	return m
}

var jsonMarks = newMarks('\\', ',', '}', true)

// plainValues adds a row's values, from the key after previous on, which is at b[i], for as long as they are plain and their
// columns have room. It returns the last key that it read, the index after its value, and how many columns got one.
// Given a chain, it goes on through keys that come out of their order.
func (d *Decoder) plainValues(m *marks, chain *keyChain, previous *key, b []byte, i, row int) (last *key, end, found int) {
	if cap(b)-len(b) < Padding || b[len(b)-1] != '\n' { // that stops every step, and none loads more than Padding
		return previous, i, 0
	}
	last, size, found := vectorValues(m, &d.zone, chain, previous, &b[i], row)
	return last, i + size, found
}
