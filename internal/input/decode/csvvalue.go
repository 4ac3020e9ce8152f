package decode

import "bytes"

// csvField adds the value of one field, given without its quotes.
func (d *Decoder) csvField(f *CSV, c *column, s []byte) bool {
	if c.kind == kindString || c.kind == kindBinary {
		if f.isNull(s) || f.null == nil && len(s) == 0 {
			return d.null(c)
		}
		return d.setText(c, s)
	}
	s = bytes.TrimSpace(s)
	if len(s) == 0 || f.isNull(s) {
		return d.null(c)
	}
	var ok bool
	switch c.kind {
	case kindInt, kindDouble, kindFloat, kindDecimal:
		ok = d.csvNumber(f, c, Narrow(s))
	case kindList, kindMap, kindStruct:
		ok = d.jsonCell(c, s)
	default:
		ok = d.setText(c, s)
	}
	if !ok && f.null == nil && isOneOf(s, "na", "n/a", "#n/a", "null", "nil", "none", "nan", "nat", `\N`, "-", "?") {
		return d.misfit(c, s, "is not of type %s; if it means no value, set 'csv.null-literal' = '%s'", c.typeName, s)
	}
	return ok
}

// jsonCell reads a nested value, which CSV can only hold as JSON text.
func (d *Decoder) jsonCell(c *column, s []byte) bool {
	d.cell = append(d.cell[:0], s...)
	for i, char := range d.cell {
		if char == '\n' {
			d.cell[i] = '\r' // space that does not end the text
		}
	}
	d.cell = terminate(d.cell)
	if scanValue(d.cell, 0, 0) != len(s) {
		return d.misfit(c, s, "is not JSON, as %s needs in CSV; mend the value or declare the column as STRING", c.typeName)
	}
	d.exactWins = true
	end := d.value(c, d.cell, 0, 0)
	d.exactWins = false
	return end >= 0
}

const decimalMend = "set 'csv.decimal-separator' to ',' or '.'"

// csvNumber reads a number that may have a decimal comma or grouped digits.
func (d *Decoder) csvNumber(f *CSV, c *column, s []byte) bool {
	if f.decimal != 0 {
		if plain, ok := ungroup(d.cell[:0], s, f.decimal); ok {
			d.cell = plain
			return d.setNumber(c, plain)
		}
		if bytes.ContainsAny(s, ".,") {
			return d.misfit(c, s, "is not a number with the decimal separator '%c'; check 'csv.decimal-separator'", f.decimal)
		}
		return d.setNumber(c, s)
	}
	// Where semicolons separate fields, 1.000 in a column of whole numbers is
	// as likely to be a thousand as to be one.
	doubtfulPoint := f.delimiter == ';' && c.kind == kindInt && bytes.IndexByte(s, '.') >= 0
	if bytes.IndexByte(s, ',') < 0 && !doubtfulPoint {
		if d.setNumber(c, s) {
			return true
		}
		if plain, grouped := ungroup(nil, s, '.'); grouped && bytes.ContainsAny(s, " '\u00a0\u202f") {
			return d.misfit(c, s, "has a thousands separator, if it is %s; %s", plain, decimalMend)
		}
		return false
	}
	withPoint, pointOK := ungroup(nil, s, '.')
	withComma, commaOK := ungroup(nil, s, ',')
	switch {
	case pointOK && commaOK:
		return d.misfit(c, s, "could be %s or %s; %s", withPoint, withComma, decimalMend)
	case doubtfulPoint && pointOK && bytes.IndexByte(s, ',') < 0:
		return d.setNumber(c, s)
	case commaOK && bytes.IndexByte(s, '.') < 0:
		return d.setNumber(c, withComma)
	case pointOK:
		// This value is clear, but a file that groups digits has others that are not.
		return d.misfit(c, s, "has a thousands separator; set 'csv.decimal-separator' = '.'")
	case commaOK:
		return d.misfit(c, s, "has a thousands separator; set 'csv.decimal-separator' = ','")
	}
	return d.setNumber(c, s)
}

// ungroup appends s as a plain numeral, if s is a number with the given decimal
// separator whose whole part is ungrouped or grouped in threes.
func ungroup(out, s []byte, decimal byte) ([]byte, bool) {
	negative, s := cutSign(s)
	if negative {
		out = append(out, '-')
	}
	lead, s := cutDigits(s)
	out = append(out, lead...)
	for _, mark := range [...]string{",", ".", " ", "'", "\u00a0", "\u202f"} {
		if mark[0] == decimal || !bytes.HasPrefix(s, []byte(mark)) {
			continue
		}
		if len(lead) == 0 || len(lead) > 3 || lead[0] == '0' {
			return out, false
		}
		for bytes.HasPrefix(s, []byte(mark)) {
			var group []byte
			group, s = cutDigits(s[len(mark):])
			if len(group) != 3 {
				return out, false
			}
			out = append(out, group...)
		}
		break
	}
	if len(s) > 0 && s[0] == decimal {
		out, s = append(out, '.'), s[1:]
	} else if len(s) > 0 && s[0]|0x20 != 'e' {
		return out, false
	}
	out = append(out, s...)
	_, ok := parseNumeral(out)
	return out, ok
}
