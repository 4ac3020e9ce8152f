package decode

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
)

// value decodes the JSON value at b[i], which lies inside depth objects and
// arrays, and returns its end or a negative number.
func (d *Decoder) value(c *column, b []byte, i, depth int) int {
	if b[i] != '"' {
		if c.kind != kindString && b[i] <= '9' {
			if end := d.plainNumber(c, b, i); end >= 0 {
				return end
			}
		}
		return d.unquotedValue(c, b, i, depth)
	}
	switch c.kind {
	case kindString:
		if end := plainRun(b, i+1); b[end] == '"' {
			c.addShort(b[i+1 : end])
			return end + 1
		}
	case kindInstant, kindWallClock:
		if end := d.plainTimestamp(c, b, i+1); end >= 0 {
			if b[end] == '"' {
				return end + 1
			}
			c.truncate(c.n - 1)
		}
	}
	return d.stringValue(c, b, i)
}

func (d *Decoder) stringValue(c *column, b []byte, i int) int {
	end, escaped := scanString(b, i+1)
	if end < 0 {
		return end
	}
	s := b[i+1 : end-1]
	if escaped {
		text, ok := d.stringText(s)
		if !ok {
			d.misfit(c, s, "has half of a surrogate pair, which is not a character")
			return -1
		}
		s = text
	}
	ok := true
	switch {
	case c.kind == kindString && !d.Transcoded:
		c.addBytes(s)
	case c.kind != kindString && d.envelope != nil:
		ok = d.changeString(c, s)
	case c.kind == kindBinary:
		ok = d.setBase64(c, s)
	default:
		ok = d.setText(c, s)
	}
	return endIf(ok, end)
}

func endIf(ok bool, end int) int {
	if !ok {
		return -1
	}
	return end
}

func (d *Decoder) setBase64(c *column, s []byte) bool {
	decoded, err := base64.RawStdEncoding.AppendDecode(c.bytes, bytes.TrimRight(s, "="))
	if err != nil {
		return d.misfit(c, s, "is not base64, as BINARY needs in JSON; declare the column as STRING")
	}
	c.bytes = decoded
	c.addBytes(nil)
	return true
}

func (d *Decoder) unquotedValue(c *column, b []byte, i, depth int) int {
	if depth < MaxDepth {
		switch {
		case b[i] == '{' && c.kind == kindStruct:
			return d.object(c, b, i, depth+1)
		case b[i] == '{' && c.kind == kindMap, b[i] == '[' && c.kind == kindList:
			return d.entries(c, b, i, depth+1)
		}
	}
	end := scanValue(b, i, depth)
	switch {
	case end < 0:
		return end
	case b[i] == 'n':
		return endIf(d.null(c), end)
	case c.kind == kindBinary:
		return endIf(d.misfit(c, b[i:end], "is not a base64 string, as BINARY needs in JSON"), end)
	case c.kind != kindString && d.envelope != nil:
		return endIf(d.changeLiteral(c, b, i, end), end)
	}
	// A STRING column takes any value as its JSON text.
	text := b[i:end]
	if d.compacts && bytes.IndexByte(text, '\r') >= 0 {
		var compact bytes.Buffer
		_ = json.Compact(&compact, text) // it has been scanned
		text = compact.Bytes()
	}
	return endIf(d.setText(c, text), end)
}

// entries decodes the array or object at b[i] into a list or map column.
func (d *Decoder) entries(c *column, b []byte, i, depth int) int {
	closer, values := b[i]+2, c.children[len(c.children)-1]
	for i = skipSpace(b, i+1); b[i] != closer; {
		if !d.addEntry(c) {
			return -1
		}
		if c.kind == kindMap {
			_, value := scanKey(b, i)
			if value < 0 || d.stringValue(c.children[0], b, i) < 0 {
				return -1
			}
			i = value
		}
		i = d.value(values, b, i, depth)
		if i < 0 {
			return -1
		}
		i = skipSpace(b, i)
		if b[i] == closer {
			break
		}
		if b[i] != ',' {
			return -1
		}
		i = skipSpace(b, i+1)
		if b[i] == closer {
			return -1
		}
	}
	return endIf(d.endEntries(c), i+1)
}

// endEntries completes a list, or a map whose keys all differ.
func (d *Decoder) endEntries(c *column) bool {
	if keys := c.children[0]; c.kind == kindMap && !keys.nested() {
		if row := keys.firstRepeat(int(c.offsets[c.n])); row >= 0 && keys.kind == kindString {
			return d.fail(c, "the map has the key %s twice, so its value is in doubt", quote(keys.identity(row)))
		} else if row >= 0 {
			return d.fail(c, "the map has a key twice, so its value is in doubt")
		}
	}
	c.endEntries()
	return true
}

// firstRepeat returns the first row that equals an earlier one, among the rows
// from the given one on, or -1.
func (c *column) firstRepeat(from int) int {
	const fewEnoughToCompare = 16
	if c.n-from <= fewEnoughToCompare {
		for row := from + 1; row < c.n; row++ {
			for earlier := from; earlier < row; earlier++ {
				if bytes.Equal(c.identity(earlier), c.identity(row)) {
					return row
				}
			}
		}
		return -1
	}
	seen := make(map[string]bool, c.n-from)
	for row := from; row < c.n; row++ {
		if seen[string(c.identity(row))] {
			return row
		}
		seen[string(c.identity(row))] = true
	}
	return -1
}
