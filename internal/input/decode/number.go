package decode

import (
	"bytes"
	"math"
	"math/bits"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

const (
	// maxPlainDigits is how many digits always fit an int64.
	maxPlainDigits = 18
	maxPrecision   = 38
)

var powersOfTen = func() (p [maxPlainDigits + 1]int64) {
	p[0] = 1
	for i := 1; i < len(p); i++ {
		p[i] = p[i-1] * 10
	}
	return p
}()

func isDigit(c byte) bool { return c-'0' <= 9 }

// leadingDigits counts the digits at the start of a word. Unlike a loop, it gives
// the processor no branch to guess wrongly when lengths vary.
func leadingDigits(w uint64) int {
	w ^= lowBits * '0'
	return bits.TrailingZeros64((w|(w+lowBits*(0x80-10)))&highBits) >> 3
}

// eightDigits returns the value and count of the digits at the start of a word.
func eightDigits(w uint64) (int64, int) {
	n := leadingDigits(w)
	w = w & (lowBits * 0x0f) << uint(64-8*n) * (10<<8 + 1) >> 8 & 0x00ff00ff00ff00ff * (100<<16 + 1) >> 16 & 0x0000ffff0000ffff
	return int64(w * (10000<<32 + 1) >> 32), n
}

// moreDigits goes on with a run at b[start] whose first eight digits made v. Past maxPlainDigits, v is meaningless.
func moreDigits(b []byte, start int, v int64) (int64, int) {
	for i := start + 8; ; i += 8 {
		rest, n := eightDigits(load(b, i))
		v = v*powersOfTen[n] + rest
		if n < 8 {
			return v, i + n - start
		}
	}
}

// plainNumber adds the number at b[i] if it is short, has no exponent and
// plainly fits, and returns its end. Otherwise it adds nothing and returns -1,
// which leaves the number to setText. It accepts only what JSON allows.
func (d *Decoder) plainNumber(c *column, b []byte, i int) int {
	negative := b[i] == '-'
	if negative {
		i++
	}
	v, whole := eightDigits(load(b, i))
	if whole == 8 {
		v, whole = moreDigits(b, i, v)
	}
	if whole == 0 || b[i] == '0' && whole > 1 {
		return -1
	}
	fraction := 0
	i += whole
	if b[i] == '.' {
		var rest int64
		rest, fraction = eightDigits(load(b, i+1))
		if fraction == 8 {
			rest, fraction = moreDigits(b, i+1, rest)
		}
		if fraction == 0 || fraction > maxPlainDigits {
			return -1
		}
		v, i = v*powersOfTen[fraction]+rest, i+1+fraction
	}
	if whole+fraction > maxPlainDigits || b[i]|0x20 == 'e' {
		return -1
	}
	signed, sign := v, uint64(0)
	if negative {
		signed, sign = -v, 1
	}
	switch c.kind {
	case kindInt:
		if fraction > 0 || signed < c.min || signed > c.max {
			return -1
		}
		c.addWord(uint64(signed))
	case kindDouble:
		// Both operands are exact, so the quotient is correctly rounded.
		if v > 1<<53 {
			return -1
		}
		c.addWord(math.Float64bits(float64(v)/float64(powersOfTen[fraction])) | sign<<63)
	case kindFloat:
		if v > 1<<24 || fraction > 10 {
			return -1
		}
		c.addWord(uint64(math.Float32bits(float32(v)/float32(powersOfTen[fraction]))) | sign<<31)
	case kindDecimal:
		if fraction > c.scale || whole+c.scale > min(c.precision, maxPlainDigits) {
			return -1
		}
		signed *= powersOfTen[c.scale-fraction]
		c.addPair(uint64(signed), uint64(signed>>63))
	case kindInstant, kindWallClock:
		shift := d.format.epochShift
		if !d.format.epoch || fraction > shift || whole+shift > maxPlainDigits {
			return -1
		}
		signed *= powersOfTen[shift-fraction]
		if !inCalendar(signed) {
			return -1
		}
		c.addWord(uint64(signed))
	default:
		return -1
	}
	return i
}

// A numeral is a decimal number as written, with any number of digits.
type numeral struct {
	negative        bool
	whole, fraction []byte
	exponent        int
}

func parseNumeral(s []byte) (n numeral, ok bool) {
	n.negative, s = cutSign(s)
	n.whole, s = cutDigits(s)
	if len(s) > 0 && s[0] == '.' {
		n.fraction, s = cutDigits(s[1:])
	}
	if len(s) > 0 && s[0]|0x20 == 'e' {
		negative, rest := cutSign(s[1:])
		var digits []byte
		digits, s = cutDigits(rest)
		if len(digits) == 0 {
			return n, false
		}
		for _, c := range digits {
			// No record has enough digits to make up for a larger exponent.
			n.exponent = min(n.exponent*10+int(c-'0'), 2*MaxRecord)
		}
		if negative {
			n.exponent = -n.exponent
		}
	}
	return n, len(s) == 0 && len(n.whole)+len(n.fraction) > 0
}

func cutSign(s []byte) (negative bool, rest []byte) {
	if len(s) > 0 && (s[0] == '-' || s[0] == '+') {
		return s[0] == '-', s[1:]
	}
	return false, s
}

func cutDigits(s []byte) (digits, rest []byte) {
	i := 0
	for i < len(s) && isDigit(s[i]) {
		i++
	}
	return s[:i], s[i:]
}

// scaled returns the number times 10^scale, cut toward zero. It is exact if
// only zeros were cut, and fits if it has at most precision digits.
func (n numeral) scaled(scale, precision int) (v decimal128.Num, exact, fits bool) {
	kept := len(n.whole) + n.exponent + scale
	var hi, lo uint64
	used := 0
	push := func(digit byte) {
		if used > 0 || digit > 0 {
			used++
		}
		top, low := bits.Mul64(lo, 10)
		var carry uint64
		lo, carry = bits.Add64(low, uint64(digit), 0)
		hi = hi*10 + top + carry
	}
	exact = true
	for _, part := range [...][]byte{n.whole, n.fraction} {
		for _, c := range part {
			if kept > 0 {
				push(c - '0')
			} else if c != '0' {
				exact = false
			}
			kept--
		}
	}
	for ; kept > 0 && used > 0 && used <= precision; kept-- {
		push(0)
	}
	v = decimal128.New(int64(hi), lo)
	if n.negative {
		v = v.Negate()
	}
	return v, exact, used <= precision
}

func toInt64(v decimal128.Num) (int64, bool) {
	low := int64(v.LowBits())
	return low, v.HighBits() == low>>63
}

func (d *Decoder) setNumber(c *column, s []byte) bool {
	s = Narrow(s)
	n, ok := parseNumeral(s)
	if c.kind == kindDouble || c.kind == kindFloat {
		ok = ok || isFloatWord(s)
	}
	if !ok {
		return d.misfit(c, s, "is not a number; mend the value or declare the column as STRING")
	}
	switch c.kind {
	case kindInt:
		wide, exact, fits := n.scaled(0, maxPrecision)
		v, fits64 := toInt64(wide)
		if !exact {
			return d.misfit(c, s, "is not a whole number, as %s needs; declare the column as DOUBLE or DECIMAL", c.typeName)
		}
		if !fits || !fits64 || v < c.min || v > c.max {
			return d.misfit(c, s, "is out of range for %s; declare a wider type", c.typeName)
		}
		c.addWord(uint64(v))
	case kindDecimal:
		v, exact, fits := n.scaled(c.scale, c.precision)
		if !exact {
			return d.misfit(c, s, "has more decimal places than %s holds; declare a larger scale", c.typeName)
		}
		if !fits {
			return d.misfit(c, s, "is out of range for %s; declare a larger precision", c.typeName)
		}
		c.addPair(v.LowBits(), uint64(v.HighBits()))
	case kindFloat:
		v, err := strconv.ParseFloat(string(s), 32)
		if err != nil {
			return d.misfit(c, s, "is out of range for FLOAT; declare the column as DOUBLE")
		}
		c.addWord(uint64(math.Float32bits(float32(v))))
	default:
		v, err := strconv.ParseFloat(string(s), 64)
		if err != nil {
			return d.misfit(c, s, "is out of range for DOUBLE; declare the column as STRING")
		}
		c.addWord(math.Float64bits(v))
	}
	return true
}

func isFloatWord(s []byte) bool {
	_, unsigned := cutSign(s)
	return bytes.EqualFold(s, []byte("nan")) || isOneOf(unsigned, "inf", "infinity")
}
