package decode

import (
	"bytes"
	"strings"

	"golang.org/x/text/width"
)

// A Time is what a written date or time says.
type Time struct {
	// Micros counts from 1970, taking a time that is not Zoned for UTC.
	Micros int64
	Zoned  bool
	// Timed says that it has a time of day. It is known only without a pattern.
	Timed bool
	// ISO says that it is in digits, and starts with the year.
	ISO bool
}

// Parse reads a written time by the format's pattern, or with none in any spelling that leaves no doubt.
func (f TimeFormat) Parse(s []byte) (t Time, ok bool) {
	var m moment
	if f.pattern != "" {
		m, ok = byPattern(f.pattern, s)
	} else {
		m, t.ISO = parseISO(s)
		t.Timed, ok = len(s) > len("2026-01-05"), t.ISO
	}
	if !ok && f.pattern == "" {
		m, t.Timed, ok = parseOther(s)
	}
	t.Micros, t.Zoned = m.wall-m.offset, m.zoned
	return t, ok
}

// DatePart is the start of a pattern, before the space and the hour that follow its date. It is the whole of any other.
func DatePart(pattern string) string {
	for _, hour := range []string{" %H", " %I"} {
		pattern, _, _ = strings.Cut(pattern, hour)
	}
	return pattern
}

func byPattern(pattern string, s []byte) (moment, bool) {
	if m, ok := strptime(pattern, s); ok || isASCII(s) {
		return m, ok
	}
	return strptime(string(Narrow([]byte(pattern))), Narrow(s))
}

// parseOther reads what parseISO does not.
func parseOther(s []byte) (m moment, timed, ok bool) {
	s = Narrow(s)
	m, ok = parseISO(s)
	if ok {
		return m, len(s) > len("2026-01-05"), true
	}
	return parseWritten(s)
}

// Narrow spells full-width digits, letters and signs, and the minus of typesetters, in ASCII.
func Narrow(s []byte) []byte {
	if isASCII(s) {
		return s
	}
	return bytes.ReplaceAll(width.Fold.Bytes(s), []byte("−"), []byte("-"))
}

// Ungroup respells a number that has this decimal separator, and perhaps grouped digits, plainly.
func Ungroup(s []byte, decimal byte) ([]byte, bool) { return ungroup(nil, s, decimal) }
