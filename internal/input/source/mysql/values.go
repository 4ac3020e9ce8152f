package mysql

import (
	"bytes"
	"encoding/hex"
	"math"
	"net/netip"
	"strconv"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"serac/internal/input/decode"
)

// A value must be spelled the same from the copy and from the log, since a row with no key is found by all of its values.
// Each function here that takes a line adds a tab and a value to it. Those that read the log panic on bytes that end too soon.

const utc = "+00"

// copied adds a value as the server gives it for the column's expression.
func (c *column) copied(line, value []byte) []byte {
	switch c.family {
	case chars, enum, set, octets, address:
		return c.appendBytes(line, value)
	case floating:
		if f, err := strconv.ParseFloat(string(value), 64); err == nil {
			return appendFloat(append(line, '\t'), f)
		}
	case timestamp:
		return append(decode.AppendValue(line, value), utc...)
	}
	return decode.AppendValue(line, value)
}

func appendFloat(text []byte, f float64) []byte { return strconv.AppendFloat(text, f, 'g', -1, 64) }

// appendBytes adds a value that both the copy and the log have as it is stored.
func (c *column) appendBytes(line, value []byte) []byte {
	switch {
	case c.family == octets:
		return hex.AppendEncode(append(line, "\t\\\\x"...), value)
	case c.family == address:
		ip, _ := netip.AddrFromSlice(value) // it has 4 or 16 bytes
		return ip.AppendTo(append(line, '\t'))
	case c.family == identifier:
		line = append(line, '\t')
		for _, length := range []int{4, 2, 2, 2} {
			line, value = append(hex.AppendEncode(line, value[:length]), '-'), value[length:]
		}
		return hex.AppendEncode(line, value)
	case c.code == gomysql.MYSQL_TYPE_STRING:
		return decode.AppendValue(line, bytes.TrimRight(c.toUTF8(value), " "))
	}
	return decode.AppendValue(line, c.toUTF8(value))
}

var integerBytes = [...]int{
	gomysql.MYSQL_TYPE_TINY: 1, gomysql.MYSQL_TYPE_SHORT: 2, gomysql.MYSQL_TYPE_INT24: 3, gomysql.MYSQL_TYPE_LONG: 4,
	gomysql.MYSQL_TYPE_LONGLONG: 8,
}

// logged adds the value at the start of some bytes of the log, and returns the rest of them.
func (c *column) logged(line, data []byte) (_, rest []byte) {
	switch c.family {
	case chars, octets, address, identifier, document:
		return c.loggedString(line, data)
	case enum, set:
		return decode.AppendValue(line, c.labelled(little(data[:c.meta]))), data[c.meta:]
	}
	line = append(line, '\t')
	switch c.family {
	case integer:
		n := integerBytes[c.code]
		if c.unsigned {
			return strconv.AppendUint(line, little(data[:n]), 10), data[n:]
		}
		return strconv.AppendInt(line, int64(little(data[:n])<<(64-8*n))>>(64-8*n), 10), data[n:]
	case decimal:
		return appendDecimal(line, data, c.size, c.scale)
	case floating:
		if c.code == gomysql.MYSQL_TYPE_FLOAT {
			return appendFloat(line, float64(math.Float32frombits(uint32(little(data[:4]))))), data[4:]
		}
		return appendFloat(line, math.Float64frombits(little(data[:8]))), data[8:]
	case bits:
		n := (c.size + 7) / 8
		return strconv.AppendUint(line, big(data[:n]), 10), data[n:]
	case year:
		if data[0] == 0 {
			return append(line, '0'), data[1:]
		}
		return strconv.AppendInt(line, 1900+int64(data[0]), 10), data[1:]
	case date:
		n := int64(little(data[:3]))
		return appendDate(line, n>>9, n>>5&15, n&31), data[3:]
	}
	return c.loggedTime(line, data)
}

func (c *column) loggedString(line, data []byte) (_, rest []byte) {
	prefix := c.meta
	if c.code == gomysql.MYSQL_TYPE_STRING || c.code == gomysql.MYSQL_TYPE_VARCHAR {
		prefix = 1 + min(c.meta>>8, 1)
	}
	end := prefix + int(little(data[:prefix]))
	value, rest := data[prefix:end:end], data[end:]
	switch {
	case c.family == document:
		return decode.AppendValue(line, appendDocument(nil, value)), rest
	case c.code == gomysql.MYSQL_TYPE_STRING && c.family != chars: // the log drops the zeros at its end
		value = append(value, make([]byte, c.meta-len(value))...)
	}
	return c.appendBytes(line, value), rest
}

func (c *column) labelled(n uint64) (text []byte) {
	if c.family == enum && n > 0 { // 0 is what a lax sql_mode stores for a wrong label
		return []byte(c.labels[n-1])
	}
	for i := 0; n > 0; i, n = i+1, n>>1 {
		if n&1 == 0 {
			continue
		}
		if len(text) > 0 {
			text = append(text, ',')
		}
		text = append(text, c.labels[i]...)
	}
	return text
}

// loggedTime reads whole seconds, and then a byte for each two digits of the fraction.
func (c *column) loggedTime(line, data []byte) (_, rest []byte) {
	fractionBytes := (c.meta + 1) / 2
	unit := powersOfTen[6-2*fractionBytes]
	switch c.family {
	case datetime:
		end := 5 + fractionBytes
		return appendDatetime(line, int64(big(data[:5]))-1<<39, int64(big(data[5:end]))*unit, c.meta), data[end:]
	case timestamp:
		end, fields := 4+fractionBytes, int64(0)
		seconds, micros := int64(big(data[:4])), int64(big(data[4:end]))*unit
		if seconds != 0 || micros != 0 {
			t := time.Unix(seconds, 0).UTC()
			y, month, day := t.Date()
			hour, minute, second := t.Clock()
			fields = int64(y*13+int(month))<<22 | int64(day<<17|hour<<12|minute<<6|second)
		}
		return append(appendDatetime(line, fields, micros, c.meta), utc...), data[end:]
	}
	// All the bytes of a TIME are one number, which is offset by half of its range.
	end, shift := 3+fractionBytes, 8*fractionBytes
	n := int64(big(data[:end])) - 1<<(8*end-1)
	if n < 0 {
		line, n = append(line, '-'), -n
	}
	return appendClock(line, n>>shift, n&(1<<shift-1)*unit, c.meta), data[end:]
}

var powersOfTen = [...]int64{1, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9}

// appendPadded writes at least so many digits.
func appendPadded(text []byte, n int64, digits int) []byte {
	for ; digits > 1 && n < powersOfTen[digits-1]; digits-- {
		text = append(text, '0')
	}
	return strconv.AppendInt(text, n, 10)
}

func appendDate(text []byte, y, month, day int64) []byte {
	return appendPadded(append(appendPadded(append(appendPadded(text, y, 4), '-'), month, 2), '-'), day, 2)
}

// appendClock takes six bits each for the second and the minute, and above them the hour.
func appendClock(text []byte, fields, micros int64, digits int) []byte {
	text = appendPadded(append(appendPadded(append(appendPadded(text, fields>>12, 2), ':'), fields>>6&63, 2), ':'), fields&63, 2)
	if digits == 0 {
		return text
	}
	return appendPadded(append(text, '.'), micros/powersOfTen[6-digits], digits)
}

// appendDatetime takes 17 bits for the clock, 5 for the day, and above them the months, of which a year has 13.
func appendDatetime(text []byte, fields, micros int64, digits int) []byte {
	text = appendDate(text, fields>>22/13, fields>>22%13, fields>>17&31)
	return appendClock(append(text, ' '), fields&(1<<17-1), micros, digits)
}

var digitBytes = [...]int{0, 1, 1, 2, 2, 3, 3, 4, 4, 4}

// appendDecimal reads groups of nine digits, which count outward from the point. The first bit is
// set unless the number is negative, and then all the others are inverted.
func appendDecimal(text, data []byte, precision, scale int) (_, rest []byte) {
	negative, first := data[0]&0x80 == 0, true
	digits := make([]byte, 0, 96)
	group := func(count int) {
		length := digitBytes[count]
		n := big(data[:length])
		if first {
			n, first = n^1<<(8*length-1), false
		}
		if negative {
			n ^= 1<<(8*length) - 1
		}
		digits, data = appendPadded(digits, int64(n), count), data[length:]
	}
	whole := precision - scale
	for left := whole; left > 0; left -= (left-1)%9 + 1 {
		group((left-1)%9 + 1)
	}
	for left := scale; left > 0; left -= 9 {
		group(min(left, 9))
	}
	if negative && len(bytes.TrimLeft(digits, "0")) > 0 {
		text = append(text, '-')
	}
	significant := bytes.TrimLeft(digits[:whole], "0")
	if len(significant) == 0 {
		text = append(text, '0')
	}
	text = append(text, significant...)
	if scale > 0 {
		text = append(append(text, '.'), digits[whole:]...)
	}
	return text, data
}
