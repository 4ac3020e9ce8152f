package decode

import (
	"bytes"
	"fmt"
	"unicode/utf8"
)

const byteOrderMark = "\xef\xbb\xbf"

// JSONLines decodes one object from each line of data that is not blank, until d is Full. The
// first line has the offset first. It returns the lines that are left, and the offset of those.
func (d *Decoder) JSONLines(data []byte, first int64) (rest []byte, next int64) {
	start := d.admit(data)
	i := start
	if d.envelope != nil {
		for ; i < len(d.text) && !d.Full(); first++ {
			i = d.changeLine(i, first) + 1
		}
	} else {
		for ; i < len(d.text) && d.used < d.Budget; first++ {
			i = d.jsonLine(i, first) + 1
		}
	}
	return data[min(i-start, len(data)):], first
}

// jsonLine decodes the line at d.text[start] and returns the index of its line feed.
func (d *Decoder) jsonLine(start int, offset int64) int {
	b, root := d.text, d.root
	d.folded = false
	last, end, found := &root.keys.start, start, 0
	if hasVectors {
		last, end, found = d.plainValues(jsonMarks, &root.keys, last, b, start, root.n)
	}
	switch {
	case end == start:
		end = d.jsonRow(b, start)
	case found == len(root.children) && b[end] == '}' && b[end+1] == '\n':
		root.n++
		end++
	default:
		end = lineEnd(b, d.moreMembers(root, b, start, 1, members{last, end, found}))
	}
	if end < 0 || end-start > MaxRecord {
		return d.oddLine(start, offset)
	}
	d.accept(offset, start, end)
	return end
}

func (d *Decoder) jsonRow(b []byte, i int) int {
	if i = skipSpace(b, i); b[i] != '{' {
		return -1
	}
	return lineEnd(b, d.object(d.root, b, i, 1))
}

// lineEnd finds the line feed after a value's end. It passes a failure on.
func lineEnd(b []byte, i int) int {
	if i < 0 {
		return -1
	}
	i = skipSpace(b, i)
	return endIf(b[i] == '\n', i)
}

// oddLine settles a line that jsonRow refused. Syntax errors are found here by
// the scanners alone, so that their wording cannot depend on predicted keys.
func (d *Decoder) oddLine(start int, offset int64) int {
	b := d.text
	end := start + bytes.IndexByte(b[start:], '\n')
	raw := b[start:end]
	if len(raw) > MaxRecord {
		d.reject(offset, raw, "")
		return end
	}
	// Files that were joined with cat keep their byte-order marks.
	i := skipSpace(b, end-len(bytes.TrimPrefix(raw, []byte(byteOrderMark))))
	if i == end {
		return end
	}
	if reason := syntaxError(b, start, i); reason != "" {
		d.reject(offset, raw, reason)
		return end
	}
	if d.folded || b[start] == byteOrderMark[0] {
		// With both "t" and "T" in a record, the column t means the former.
		d.rollBack()
		d.exactWins = true
		ok := d.jsonRow(b, i) >= 0
		d.exactWins = false
		if ok {
			d.accept(offset, start, end)
			return end
		}
	}
	d.reject(offset, raw, d.reason)
	return end
}

const linesMend = "JSON Lines needs one whole object on each line"

// syntaxError says why the line at b[start], whose value starts at b[i], is
// not one JSON object. It returns "" if it is.
func syntaxError(b []byte, start, i int) string {
	end := scanValue(b, i, 0)
	switch {
	case end == tooDeep:
		return fmt.Sprintf("the record nests deeper than the limit of %d levels", MaxDepth)
	case b[i] == '[' && (end >= 0 || b[^end] == '\n'):
		return "the record is a JSON array; " + linesMend + ", which jq -c '.[]' makes of an array"
	case b[i] != '{':
		line := b[i : i+bytes.IndexByte(b[i:], '\n')]
		return fmt.Sprintf("%s is not a JSON object; %s, and another format needs 'format'", quote(trimCR(line)), linesMend)
	case end >= 0:
		end = skipSpace(b, end)
		if b[end] == '\n' {
			return ""
		}
		return fmt.Sprintf("the JSON object is followed by more text at byte %d; %s", end-start+1, linesMend)
	}
	at := ^end
	if b[skipSpace(b, at)] == '\n' {
		return "the JSON object is not closed; " + linesMend + ", which jq -c . makes of a pretty-printed file"
	}
	char, size := utf8.DecodeRune(b[at:])
	if char == utf8.RuneError && size == 1 {
		return fmt.Sprintf("byte %d is not valid UTF-8; %s", at-start+1, encodingMend)
	}
	mend := ""
	if bytes.HasPrefix(b[at:], []byte("NaN")) || bytes.HasPrefix(b[at:], []byte("Infinity")) {
		mend = "; JSON has NaN and Infinity only in quotes"
	}
	return fmt.Sprintf("not valid JSON: unexpected %q at byte %d, after %s%s", char, at-start+1, quote(b[max(start, at-24):at]), mend)
}

// object decodes the object at b[i] into a struct column, and returns its end
// or a negative number. depth counts this object too.
func (d *Decoder) object(c *column, b []byte, i, depth int) int {
	return d.moreMembers(c, b, i, depth, members{previous: &c.keys.start, at: i})
}

// members is how much of an object has been read: its last key, the index after that one's value, and how many columns got one.
type members struct {
	previous  *key
	at, found int
}

// moreMembers finishes the object at b[start].
func (d *Decoder) moreMembers(c *column, b []byte, start, depth int, read members) int {
	previous, i, found, row := read.previous, read.at, read.found, c.n
	var exact map[*column]bool
	if d.exactWins {
		exact = d.exactlyNamed(c, b, start)
	}
	// A key's text starts with its brace or comma, and only the first key of an
	// object follows c.keys.start, so a predicted key is also valid syntax.
	for tried := i > start; b[i] != '}'; tried = false {
		k := previous.next
		if hasVectors && !tried && (k == nil || k.plain.kind != notPlain || !k.isAt(b, i)) {
			last, end, more := d.plainValues(jsonMarks, &c.keys, previous, b, i, row)
			if previous, k, i, found = last, last.next, end, found+more; b[i] == '}' {
				break
			}
		}
		if k == nil || !k.isWholeAt(b, i) {
			k = c.keys.recent.recall(previous, b, i, i == start)
		}
		if k != nil {
			i += len(k.text)
		} else {
			mark := skipSpace(b, i)
			if i == start {
				if closer := skipSpace(b, i+1); b[closer] == '}' {
					return d.endObject(c, closer)
				}
			} else if b[mark] == '}' {
				i = mark
				break
			} else if b[mark] != ',' {
				return -1
			}
			k, i = d.readKey(c, b, i, mark)
			if k == nil {
				return -1
			}
			if k != &c.keys.spare {
				previous.next = k
			}
		}
		previous = k
		child := k.column
		if k.folded {
			d.folded = true
			if exact[child] {
				child = nil
			}
		}
		switch {
		case child == nil:
			i = scanValue(b, i, depth)
		case child.n > row:
			d.fail(child, "the record has this key twice, so its value is in doubt")
			return -1
		case child.kind == kindString && b[i] == '"': // as value does, without the call
			if end := plainRun(b, i+1); b[end] == '"' {
				child.addShort(b[i+1 : end])
				i = end + 1
			} else {
				i = d.stringValue(child, b, i)
			}
			found++
		default:
			i = d.value(child, b, i, depth)
			found++
		}
		if i < 0 {
			return -1
		}
	}
	if found == len(c.children) {
		c.n++
		return i + 1
	}
	if found == 0 && c == d.root {
		d.reason = fmt.Sprintf("none of the record's keys (%s) is a declared column (%s); name the columns after the keys",
			listNames(d.keyNames(b, start)), listNames(c.childNames()))
		return -1
	}
	return d.endObject(c, i)
}

// endObject completes an object, closed at b[i], that left some columns out.
func (d *Decoder) endObject(c *column, i int) int {
	d.sparse = true
	for _, child := range c.children {
		if child.n == c.n && !d.null(child) {
			return -1
		}
	}
	c.n++
	return i + 1
}
