package sniff

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/input/decode"
	"serac/internal/sql/syntax"
)

// origin is how a file spells a value. Only CSV leaves its type open.
type origin uint8

const (
	cell origin = 1 << iota
	jsonString
	jsonNumber
	jsonBool
	jsonObject
	jsonArray
)

// Kind is one way to read a column's text as values.
type Kind struct {
	// Type is nil for an object or an array, whose type is in its column's children.
	Type    arrow.DataType
	Pattern string // strptime's, for a date or time whose spelling needs one
	Decimal byte   // the separator of a number that is not spelled plainly

	from origin
	fits func(text []byte) bool
}

// The kinds that no spelling distinguishes.
var (
	Text   = &Kind{Type: arrow.BinaryTypes.String}
	JSON   = &Kind{Type: arrow.BinaryTypes.String} // values of several types, kept as their JSON text
	uncast = &Kind{Type: arrow.BinaryTypes.String} // see KeepDigits
	Object = &Kind{}
	Array  = &Kind{}
)

// IsTime reports whether the kind is a date or a timestamp.
func (k *Kind) IsTime() bool {
	return k.Type != nil && (k.Type.ID() == arrow.DATE32 || k.Type.ID() == arrow.TIMESTAMP)
}

// candidates lists the kinds that the options allow, best first.
func candidates(opts Options) []*Kind {
	long, double := arrow.PrimitiveTypes.Int64, arrow.PrimitiveTypes.Float64
	kinds := []*Kind{
		{Type: arrow.FixedWidthTypes.Boolean, from: cell | jsonBool, fits: func(s []byte) bool {
			return bytes.EqualFold(s, []byte("true")) || bytes.EqualFold(s, []byte("false"))
		}},
		{Type: long, from: cell | jsonNumber, fits: isInteger},
	}
	if opts.Format == JSONLines {
		kinds = append(kinds, &Kind{Type: double, from: jsonNumber, fits: isExact})
	} else if opts.Decimal != ',' {
		kinds = append(kinds, &Kind{Type: double, from: cell, fits: isDouble})
	}
	for _, decimal := range []byte(".,") {
		if opts.Decimal == 0 || opts.Decimal == decimal {
			kinds = append(kinds, separated(long, decimal, opts, isInteger), separated(double, decimal, opts, isDouble))
		}
	}
	patterns := slices.Concat([]string{""}, commonPatterns(opts.Lenient))
	if opts.TimeFormat != "" {
		patterns = []string{opts.TimeFormat, ""}
	}
	for _, pattern := range patterns {
		kinds = append(kinds, timeKinds(pattern, opts.Lenient)...)
	}
	return kinds
}

// isInteger refuses what a number would spell otherwise, such as 007 and +49.
func isInteger(s []byte) bool {
	digits := bytes.TrimPrefix(s, []byte("-"))
	if len(digits) == 0 || digits[0] == '0' && len(s) > 1 || len(skipDigits(digits)) > 0 {
		return false
	}
	if len(digits) > 18 {
		_, err := strconv.ParseInt(string(s), 10, 64)
		return err == nil
	}
	return true
}

func skipDigits(s []byte) []byte {
	for len(s) > 0 && s[0]-'0' <= 9 {
		s = s[1:]
	}
	return s
}

// isDouble also refuses ids such as 12E5.
func isDouble(s []byte) bool {
	return isExact(s) && (bytes.ContainsAny(s[1:], "+-.") || !bytes.ContainsAny(s, "eE"))
}

// isExact refuses a number that a DOUBLE would change.
func isExact(s []byte) bool {
	const alwaysExact = 15
	number := bytes.TrimPrefix(s, []byte("-"))
	rest := skipDigits(number)
	whole := number[:len(number)-len(rest)]
	switch {
	case len(whole) > 1 && whole[0] == '0':
		return false
	case len(rest) == 0:
		return len(whole) > 0 && len(whole) <= alwaysExact
	case string(s) == "NaN" || string(number) == "Infinity":
		return true
	}
	var fraction []byte
	if after, ok := bytes.CutPrefix(rest, []byte(".")); ok {
		rest = skipDigits(after)
		fraction = after[:len(after)-len(rest)]
		if len(fraction) == 0 {
			return false
		}
	}
	if len(rest) == 0 && len(whole)+len(fraction) <= alwaysExact {
		return true
	}
	if len(rest) > 0 && (rest[0]|0x20 != 'e') {
		return false
	}
	value, err := strconv.ParseFloat(string(number), 64)
	digits := strings.Trim(string(whole)+string(fraction), "0")
	if err != nil || digits == "" {
		return err == nil
	}
	// Either the shortest spelling, or one to a set number of digits.
	return slices.ContainsFunc([]int{-1, len(digits) - 1}, func(precision int) bool {
		back, _, _ := strings.Cut(strconv.FormatFloat(value, 'e', precision, 64), "e")
		return strings.Replace(back, ".", "", 1) == digits
	})
}

// separated is a number with a decimal comma or grouped digits. Unless the user
// names the separator, groups with spaces are more likely a phone number.
func separated(t arrow.DataType, decimal byte, opts Options, fits func([]byte) bool) *Kind {
	return &Kind{Type: t, Decimal: decimal, from: cell, fits: func(s []byte) bool {
		if bytes.IndexByte(s, ',') < 0 && bytes.IndexByte(s, '.') < 0 && fits(s) {
			return true
		}
		if s[0] == '+' || opts.Decimal == 0 && bytes.ContainsAny(s, " \u00a0\u202f") && !bytes.Contains(s, []byte{decimal}) {
			return false
		}
		plain, ok := decode.Ungroup(s, decimal)
		return ok && fits(plain)
	}}
}

// commonPatterns lists the spellings of time that are tried unasked. A year of two
// digits is only ever a guess.
func commonPatterns(guess bool) (patterns []string) {
	dates := []string{"%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y"}
	if guess {
		dates = append(dates, "%d/%m/%y", "%m/%d/%y", "%d-%b-%y")
	}
	for _, date := range dates {
		for _, clock := range []string{"", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"} {
			patterns = append(patterns, date+clock)
		}
	}
	return patterns
}

func timeKinds(pattern string, lenient bool) (kinds []*Kind) {
	format := timeFormat(pattern)
	add := func(t arrow.DataType, accepts func(decode.Time) bool) {
		kinds = append(kinds, &Kind{Type: t, Pattern: pattern, from: cell | jsonString, fits: func(s []byte) bool {
			time, ok := format.Parse(s)
			return ok && accepts(time) && (lenient || !hasNanoseconds(s))
		}})
	}
	hasClock := strings.Contains(pattern, "%H") || strings.Contains(pattern, "%I") || strings.Contains(pattern, "%T") ||
		strings.Contains(pattern, "%R")
	if !hasClock {
		add(arrow.FixedWidthTypes.Date32, func(t decode.Time) bool { return !t.Timed })
	}
	if hasClock || pattern == "" {
		add(syntax.WallClock, func(t decode.Time) bool { return !t.Zoned })
	}
	if pattern == "" || strings.Contains(strings.ToLower(pattern), "%z") {
		add(syntax.Instant, func(decode.Time) bool { return true })
	}
	return kinds
}

// hasNanoseconds looks for digits below a microsecond. No other part of a time has so many after a point or a comma.
func hasNanoseconds(s []byte) bool {
	mark := bytes.LastIndexAny(s, ".,")
	fraction := s[mark+1:]
	fraction = fraction[:len(fraction)-len(skipDigits(fraction))]
	return mark >= 0 && len(bytes.TrimRight(fraction, "0")) > 6
}

// castable reports whether DuckDB's casts read a time as we do, which is faster.
func castable(s []byte) bool {
	t, _ := decode.TimeFormat{}.Parse(s)
	if !t.ISO || s[4] != '-' && s[4] != '/' || bytes.ContainsAny(s, ",[MmtzG\u00a0\u202f") {
		return false
	}
	clock := bytes.IndexByte(s, ':')
	return !t.Zoned || clock > 0 && len(s) > clock+3 && s[clock+3] == ':' &&
		!bytes.Contains(s, []byte(" +")) && !bytes.Contains(s, []byte(" -"))
}
