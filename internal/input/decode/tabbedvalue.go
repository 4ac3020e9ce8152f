package decode

import (
	"bytes"
	"encoding/hex"
	"slices"
)

// Substitutions says which values, that no table can hold, have been read as others since the last call.
func (d *Decoder) Substitutions() []string {
	defer func() { d.substitutions = nil }()
	return d.substitutions
}

func (d *Decoder) substitute(c *column, what string) {
	if note := c.path + ": " + what; !slices.Contains(d.substitutions, note) {
		d.substitutions = append(d.substitutions, note)
	}
}

// databaseValue adds a value as PostgreSQL or MySQL spells it.
func (d *Decoder) databaseValue(c *column, s []byte) bool {
	switch c.kind {
	case kindBinary:
		if digits, isHex := bytes.CutPrefix(s, []byte(`\x`)); isHex {
			if decoded, err := hex.AppendDecode(d.cell[:0], digits); err == nil {
				d.cell, s = decoded, decoded
			}
		}
	case kindDecimal:
		if isFloatWord(s) && !c.required {
			d.substitute(c, string(s)+" is stored as NULL")
			return d.null(c)
		}
	case kindDate, kindInstant, kindWallClock:
		return d.databaseTime(c, s)
	case kindList:
		if bounds, elements, bounded := bytes.Cut(s, []byte("]={")); bounded && !bytes.ContainsAny(bounds, `{"`) {
			d.substitute(c, "an array that does not start at 1 is stored as one that does")
			s = s[len(s)-len(elements)-1:]
		}
		if len(s) > 0 && s[0] == '{' {
			return d.array(c, s, 0) >= 0
		}
		return d.jsonCell(c, s)
	case kindMap, kindStruct:
		return d.jsonCell(c, s)
	}
	return d.setText(c, s)
}

func (d *Decoder) databaseTime(c *column, s []byte) bool {
	unit := int64(1)
	if c.kind == kindDate {
		unit = day
	}
	m, ok := parseISO(s)
	switch {
	case ok && c.kind != kindDate:
		return d.addMoment(c, s, m)
	case ok && m.wall%day == 0:
		c.addWord(uint64(m.wall / day))
	case ok:
		return d.setDate(c, s)
	case c.inKey && bytes.HasSuffix(s, []byte("infinity")): // a substitute could be another row's key
		return d.misfit(c, s, "cannot be part of a key; read the table as a source of its own, with this column as STRING")
	case string(s) == "infinity":
		d.substitute(c, "infinity is stored as the end of the year 9999")
		c.addWord(uint64(maxMicros / unit))
	case string(s) == "-infinity":
		d.substitute(c, "-infinity is stored as the start of the year 1")
		c.addWord(uint64(minMicros / unit))
	case len(s) >= 10 && s[4] == '-' && (string(s[:4]) == "0000" || string(s[5:7]) == "00" || string(s[8:10]) == "00") && !c.required:
		d.substitute(c, "a date with a zero year, month or day is stored as NULL")
		return d.null(c)
	default:
		return d.misfit(c, s, "is no date of the years 1 to 9999; correct it in the database")
	}
	return true
}

// array adds the PostgreSQL array that starts at s[i], and returns its end, or -1.
func (d *Decoder) array(c *column, s []byte, i int) int {
	element := c.children[0]
	for i++; i < len(s) && s[i] != '}'; {
		if !d.addEntry(c) {
			return -1
		}
		if nested := s[i] == '{'; nested != (element.kind == kindList) {
			d.misfit(c, s, "has another number of dimensions than its column; declare the column with as many as its values have")
			return -1
		} else if nested {
			i = d.array(element, s, i)
		} else {
			i = d.arrayElement(element, s, i)
		}
		if i < 0 {
			return -1
		}
		if i < len(s) && s[i] == ',' {
			i++
		}
	}
	if i >= len(s) {
		d.misfit(c, s, "is not an array; declare the column as STRING")
		return -1
	}
	c.endEntries()
	return i + 1
}

func (d *Decoder) arrayElement(c *column, s []byte, i int) int {
	if s[i] != '"' {
		length := bytes.IndexAny(s[i:], ",}")
		if length < 0 {
			return len(s)
		}
		if string(s[i:i+length]) == "NULL" {
			return endIf(d.null(c), i+length)
		}
		return endIf(d.databaseValue(c, s[i:i+length]), i+length)
	}
	var text []byte
	for i++; i < len(s) && s[i] != '"'; i++ {
		if s[i] == '\\' && i+1 < len(s) {
			i++
		}
		text = append(text, s[i])
	}
	return endIf(d.databaseValue(c, text), i+1)
}
