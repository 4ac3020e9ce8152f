package decode

import (
	"bytes"
	"slices"
)

// A database's rows come as PostgreSQL's COPY spells them: a line each, with tabs between the values,
// \N for NULL, and a backslash before a tab, line break or backslash. A line of its log starts
// with a letter for its Op and a tab, and has \U for a value that an update did not repeat.

// Tabbed is the layout of such lines.
type Tabbed struct {
	// Columns has the schema's column for each value of a line, or -1. Every column is among them.
	Columns []int
	// Logged says that lines start with an Op. The others are inserts.
	Logged bool
}

const opLetters = "IBADT"

// AppendOp starts a line of a log.
func AppendOp(line []byte, op Op) []byte { return append(line, opLetters[op]) }

// AppendNull adds a NULL to a line of a log.
func AppendNull(line []byte) []byte { return append(line, "\t\\N"...) }

// AppendOmitted adds a value that an update did not repeat.
func AppendOmitted(line []byte) []byte { return append(line, "\t\\U"...) }

var tabbedEscapes = [256]byte{'\\': '\\', '\t': 't', '\n': 'n', '\r': 'r'}

// AppendValue adds a value's text.
func AppendValue(line, text []byte) []byte {
	line = append(line, '\t')
	from := 0
	for i, char := range text {
		if escape := tabbedEscapes[char]; escape != 0 {
			line, from = append(append(line, text[from:i]...), '\\', escape), i+1
		}
	}
	return append(line, text[from:]...)
}

// TabbedLines decodes whole lines, and numbers their changes from first. The two lines of an update are one change.
func (d *Decoder) TabbedLines(f *Tabbed, data []byte, first int64) {
	if len(data) == 0 {
		return
	}
	for at := d.admit(data); at < len(d.text); first++ {
		at = d.tabbedChange(f, at, first)
	}
}

// tabbedChange returns where the next starts. With a key, a change is taken whole or not at all, and its
// row stays as it was. With none, each row is taken if it can be: one that was rejected when it came is not there to remove.
func (d *Decoder) tabbedChange(f *Tabbed, start int, offset int64) (next int) {
	rows, reason := len(d.offsets), ""
	next = start
	for op := Before; op == Before; {
		at := next
		op = Insert
		if f.Logged {
			op, at = Op(bytes.IndexByte([]byte(opLetters), d.text[next])), next+2
		}
		if op == Truncate {
			d.acceptTruncate(offset, next, next+1)
			return at
		}
		end, ok := d.tabbedRow(f, at, op)
		if ok {
			d.acceptChange(op, offset, start, end)
		} else {
			d.rollBack()
			reason = d.reason
		}
		next = end + 1
	}
	if reason == "" {
		return next
	}
	if d.keyed {
		d.keepRows(rows)
	}
	d.rejects = append(d.rejects, Reject{offset, d.text[start:min(next-1, start+MaxRecord)], reason})
	return next
}

// tabbedRow adds the values of a line, and returns where that ends.
func (d *Decoder) tabbedRow(f *Tabbed, i int, op Op) (end int, ok bool) {
	b := d.text
	end = i + bytes.IndexByte(b[i:], '\n')
	for _, column := range f.Columns {
		if i > end {
			d.reason = "the row has fewer values than its table has columns"
			return end, false
		}
		if column >= 0 {
			if after := d.plainTabbed(d.root.children[column], b, i); after >= 0 {
				i = after + 1
				continue
			}
		}
		length := bytes.IndexByte(b[i:end], '\t')
		if length < 0 {
			length = end - i
		}
		if column >= 0 && !d.tabbedCell(column, b[i:i+length], op) {
			return end, false
		}
		i += length + 1
	}
	return end, true
}

// plainTabbed adds the value at b[i] and returns its end, if it is of the commonest kinds. Otherwise it adds nothing and returns -1.
func (d *Decoder) plainTabbed(c *column, b []byte, i int) int {
	end := -1
	switch c.kind {
	case kindString:
		end = plainRun(b, i)
		if b[end] != '\t' && b[end] != '\n' {
			return -1
		}
		c.addShort(b[i:end])
		return end
	case kindInt, kindDouble, kindFloat, kindDecimal:
		end = d.plainNumber(c, b, i)
	case kindInstant, kindWallClock:
		end = d.plainTimestamp(c, b, i)
	}
	if end >= 0 && b[end] != '\t' && b[end] != '\n' {
		c.truncate(c.n - 1)
		return -1
	}
	return end
}

func (d *Decoder) tabbedCell(column int, text []byte, op Op) bool {
	c := d.root.children[column]
	rows, ok := c.n, false
	switch string(text) {
	case `\N`:
		ok = d.null(c)
	case `\U`:
		if op.Adds() && d.keyed && !c.inKey {
			d.omit(column)
			return true
		}
		d.fail(c, "the log leaves this value out; run ALTER TABLE … REPLICA IDENTITY FULL")
	default:
		ok = d.databaseValue(c, unescapeTabbed(text))
	}
	if !ok && !op.Adds() && d.keyed && !c.inKey { // the key is enough to find the row
		c.truncate(rows)
		c.addNull()
		return true
	}
	return ok
}

var tabbedUnescapes = [256]byte{'t': '\t', 'n': '\n', 'r': '\r', 'b': '\b', 'f': '\f', 'v': '\v'}

func unescapeTabbed(text []byte) []byte {
	if !slices.Contains(text, '\\') {
		return text
	}
	out := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		char := text[i]
		if char == '\\' && i+1 < len(text) {
			i++
			char = text[i]
			if meant := tabbedUnescapes[char]; meant != 0 {
				char = meant
			}
		}
		out = append(out, char)
	}
	return out
}
