package decode

import (
	"bytes"
	"fmt"
	"math/bits"
)

// CSV decodes the records in data, which holds no header. Its first line has
// the offset first, and a record has the offset of the line it starts on. It stops and returns as JSONLines does.
func (d *Decoder) CSV(f *CSV, data []byte, first int64) (rest []byte, next int64) {
	from := d.admit(data)
	b, start := d.text, from
	// These change how plain-looking fields are read.
	plain := !f.spaced && f.decimal != ',' && !d.Transcoded && bytes.IndexByte([]byte(commonDelimiters), f.delimiter) >= 0
	for ; start < len(b) && !d.Full(); first++ {
		if plain {
			if end := d.plainRecord(f, b, start); end >= 0 {
				d.root.n++
				d.accept(first, start, end)
				start = end + 1
				continue
			}
			d.rollBack()
		}
		end := d.csvRecord(f, b, start, first)
		first += int64(bytes.Count(b[start:end], []byte("\n")))
		start = end + 1
	}
	return data[min(start-from, len(data)):], first
}

// plainRecord decodes a record in one pass, and returns the index of its line
// feed. It returns -1 for anything unusual, which csvRecord then settles.
func (d *Decoder) plainRecord(f *CSV, b []byte, start int) int {
	keys := d.keysOf(f)
	i, content := start, false
	for n := 0; n < len(f.columns); n++ {
		if previous := &keys[n]; previous.next.plain.kind != notPlain {
			last, end, _ := d.plainValues(d.csv.marks, nil, previous, b, i, d.root.n)
			if n, content, i = last.place, content || end > i, end; n == len(f.columns) {
				break
			}
		}
		index := f.columns[n]
		if n > 0 {
			if b[i] != f.delimiter {
				return -1
			}
			i++
		}
		stop := f.delimiter
		quoted := b[i] == '"'
		if quoted {
			stop = '"'
			i++
		}
		from := i
		if index < 0 {
			i, _ = fieldRun(b, i, stop)
		} else {
			i = d.plainField(f, d.root.children[index], b, i, stop)
			if i < 0 {
				return -1
			}
		}
		content = content || i > from && b[from] > ' '
		if quoted {
			if b[i] != '"' {
				return -1
			}
			i++
		}
	}
	end := i
	if b[end] == '\r' {
		end++
	}
	if b[end] != '\n' || !content || end-start > MaxRecord || f.isHeader(b[start:i]) {
		return -1
	}
	return end
}

// csvKeys has, after one that starts the chain, a key for each field of a layout: the delimiter before it.
type csvKeys struct {
	of    *CSV
	keys  []key
	marks *marks
}

func (d *Decoder) keysOf(f *CSV) []key {
	if d.csv.of != f {
		d.chainKeys(f)
	}
	return d.csv.keys
}

func (d *Decoder) chainKeys(f *CSV) {
	keys := make([]key, len(f.columns)+1)
	for n, index := range f.columns {
		k := &keys[n+1]
		if n > 0 {
			*k = *newKey(string(f.delimiter))
		}
		if keys[n].next, k.place = k, n+1; index >= 0 && f.null == nil {
			k.column = d.root.children[index]
			if k.plain = d.plainRuleOf(k.column); k.plain.kind == plainText {
				k.plain.kind = plainBareText
			}
		}
	}
	d.csv = csvKeys{f, keys, newMarks(f.delimiter, f.delimiter, '\n', false)}
}

// plainField decodes the field at b[i], which ends at stop or with its line.
func (d *Decoder) plainField(f *CSV, c *column, b []byte, i int, stop byte) int {
	end := -1
	switch {
	case c.kind == kindString:
		if end, ascii := fieldRun(b, i, stop); ascii && end > i && !f.isNull(b[i:end]) {
			c.addShort(b[i:end])
			return end
		}
	case (c.kind == kindInstant || c.kind == kindWallClock) && !d.format.epoch:
		end = d.plainTimestamp(c, b, i)
	default:
		end = d.plainNumber(c, b, i)
	}
	if end >= 0 {
		if (b[end] == stop || b[end] == '\n' || b[end] == '\r') && !f.isNull(b[i:end]) {
			return end
		}
		c.truncate(c.n - 1)
	}
	end, _ = fieldRun(b, i, stop)
	return endIf(d.csvField(f, c, b[i:end]), end)
}

// fieldRun returns the index of the first stop, line feed or carriage return,
// and whether the text before it is ASCII.
func fieldRun(b []byte, i int, stop byte) (end int, ascii bool) {
	var seen uint64
	for stops := lowBits * uint64(stop); ; i += 8 {
		w := load(b, i)
		m := ((w ^ stops - lowBits) | (w ^ lowBits*'\n' - lowBits) | (w ^ lowBits*'\r' - lowBits)) &^ w & highBits
		if m != 0 {
			seen |= w & (m ^ (m - 1))
			return i + bits.TrailingZeros64(m)>>3, seen&highBits == 0
		}
		seen |= w
	}
}

func (f *CSV) isNull(s []byte) bool { return f.null != nil && string(s) == *f.null }

// isHeader spots the header again, as in files joined with cat. With a single
// column it could be a value.
func (f *CSV) isHeader(record []byte) bool { return bytes.Equal(record, f.header) && f.width > 1 }

// csvRecord decodes or rejects the record at b[start], and returns the index
// of its line feed.
func (d *Decoder) csvRecord(f *CSV, b []byte, start int, offset int64) int {
	fields, end, result := f.split(d.fields, b, start)
	d.fields = fields
	raw := b[start:end]
	switch {
	case len(raw) > MaxRecord:
		d.reason = ""
	case result == splitTrailing:
		d.reason = fmt.Sprintf("field %d has text after its closing quote; write a quote inside quotes as two", len(fields)+1)
	case result != splitWhole:
		d.reason = "a quote opens a field and is not closed; close it, and write a quote inside quotes as two"
	case f.isBlank(raw, b, fields):
		return end
	case f.isHeader(trimCR(bytes.TrimPrefix(raw, []byte(byteOrderMark)))):
		d.reason = "the record repeats the header; give each file to the source separately"
	case !f.fits(len(fields)):
		d.reason = f.widthReason(len(fields))
	case d.csvFields(f, b, fields):
		d.root.n++
		d.accept(offset, start, end)
		return end
	}
	d.reject(offset, raw, d.reason)
	return end
}

// isBlank is true of an empty line and of ";;;", a spreadsheet's empty row. A
// lone "" is how a file of one column writes an empty value.
func (f *CSV) isBlank(raw, b []byte, fields []field) bool {
	for _, field := range fields {
		if len(bytes.Trim(b[field.start:field.end], " \t\r")) > 0 {
			return false
		}
	}
	return len(fields) < maxFields && (f.width > 1 || bytes.IndexByte(raw, '"') < 0)
}

func (f *CSV) widthReason(n int) string {
	want, mend := f.named, "every column needs a field, even an empty one"
	if n > f.width {
		want, mend = f.width, fmt.Sprintf("put quotes around values that contain %q", f.delimiter)
	}
	count := fmt.Sprintf("%d fields", n)
	switch n {
	case 1:
		count, mend = "1 field", mend+"; check 'csv.field-delimiter'"
	case maxFields:
		count += " or more"
	}
	if f.header == nil {
		return fmt.Sprintf("the record has %s, but %d columns are declared; %s", count, want, mend)
	}
	return fmt.Sprintf("the record has %s, but the header has %d; %s", count, want, mend)
}

func (d *Decoder) csvFields(f *CSV, b []byte, fields []field) bool {
	for n, field := range fields {
		if index := f.columns[n]; index >= 0 && !d.csvField(f, d.root.children[index], field.text(b)) {
			return false
		}
	}
	return true
}
