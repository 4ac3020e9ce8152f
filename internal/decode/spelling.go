package decode

// Parse reads a written time by the format's pattern, or with none as ISO 8601.
// It returns microseconds since 1970, taking a time that is not zoned for UTC.
func (f TimeFormat) Parse(s []byte) (micros int64, zoned, ok bool) {
	var m moment
	if f.pattern == "" {
		m, ok = parseISO(s)
	} else {
		m, ok = strptime(f.pattern, s)
	}
	return m.wall - m.offset, m.zoned, ok
}

// Ungroup respells a number that has this decimal separator, and perhaps grouped digits, plainly.
func Ungroup(s []byte, decimal byte) ([]byte, bool) { return ungroup(nil, s, decimal) }
