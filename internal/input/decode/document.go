package decode

import (
	"bytes"
	"cmp"
	"strings"
)

const jsonSpace = " \t\r\n"

// HeadBytes is the most that IsDocument looks at.
const HeadBytes = 64 << 10

// IsDocument tells, by the start of JSON text, whether its records are in an array or spread over lines.
// JSON Lines whose first line is broken is neither. settled is false if more text could change the answer.
func IsDocument(head []byte) (document, settled bool) {
	document, settled = isDocument(head[:min(len(head), HeadBytes)])
	return document, settled || len(head) >= HeadBytes
}

func isDocument(head []byte) (document, settled bool) {
	first, indent, rest, whole := firstLine(head)
	second, secondIndent, _, _ := firstLine(rest)
	if len(first) == 0 {
		return false, false
	}
	open := strings.IndexByte("[{,:", first[len(first)-1]) >= 0
	switch inside := bytes.TrimLeft(first[1:], jsonSpace); {
	case first[0] == '{' && (!whole || !open):
		return false, whole
	case first[0] == '{':
		member := len(inside) == 0 && bytes.IndexAny(second, `"}`) == 0
		return len(second) == 0 || member || secondIndent > indent, len(second) > 0
	case first[0] != '[':
		return false, true
	case len(inside) == 0:
		return len(second) == 0 || second[0] == '{' || second[0] == ']', len(second) > 0
	case inside[0] != '{' && inside[0] != ']':
		return false, true
	}
	return open || !bytes.HasPrefix(second, []byte("{")), whole && open || len(second) > 0
}

// firstLine cuts off the first line that is not blank, without the space around it.
func firstLine(text []byte) (line []byte, indent int, rest []byte, whole bool) {
	start := len(text) - len(bytes.TrimLeft(text, jsonSpace))
	line, rest, whole = bytes.Cut(text[start:], []byte("\n"))
	return bytes.TrimRight(line, jsonSpace), start - bytes.LastIndexByte(text[:start], '\n') - 1, rest, whole
}

// A Document is a place between the records of JSON that is not in lines: objects one after another, each
// alone or in an array. The zero value is its start. It is stored in checkpoints, so its JSON names never change.
type Document struct {
	InArray bool `json:"in_array,omitempty"`
	// Indent counts the spaces that the current line starts with, and InLine says that something has followed them.
	Indent int  `json:"indent,omitempty"`
	InLine bool `json:"in_line,omitempty"`
}

func (p *Document) pass(char byte) {
	switch {
	case char == '\n':
		p.Indent, p.InLine = 0, false
	case char > ' ':
		p.InLine = true
	case !p.InLine:
		p.Indent++
	}
}

// Next finds the next record at text[start:end], and moves past it. If none has ended, end is start,
// and it has moved that far. A record is found by its brackets alone, and need not be valid.
func (p *Document) Next(text []byte) (start, end int) {
	for ; start < len(text); start++ {
		switch char := text[start]; {
		case char == '[' && !p.InArray, char == ']' && p.InArray:
			p.InArray = !p.InArray
		case char != ',' && strings.IndexByte(jsonSpace, char) < 0:
			after := *p
			length := after.passRecord(text[start:])
			if length > 0 {
				*p = after
			}
			return start, start + length
		}
		p.pass(text[start])
	}
	return start, start
}

// passRecord returns the length of the record that text starts with, or 0 if it has not ended.
func (p *Document) passRecord(text []byte) int {
	open, indent, lineStart, last := make([]byte, 0, 16), p.Indent, 0, byte(0)
	next := 0 // the first line that looks like the start of another record
	for i := 0; i < len(text); i++ {
		char := text[i]
		switch {
		case i > 0 && len(open) == 0 && (char == ',' || char == '\n' || char == ']'):
			return i
		case char == '{' && len(open) > 0 && !p.InLine && p.Indent <= indent:
			next = cmp.Or(next, lineStart)
			if last != ':' && (open[len(open)-1] == '{' || last != '[' && last != ',') {
				// No value can stand here, so this record has lost its end.
				p.Indent = 0
				return next
			}
		}
		p.pass(char)
		switch char {
		case '\n':
			lineStart = i + 1
		case '"':
			i = stringEnd(text, i+1) - 1
		case '{', '[':
			open = append(open, char)
		case '}', ']':
			if len(open) <= 1 {
				return i + 1
			}
			open = open[:len(open)-1]
		}
		if char > ' ' {
			last = char
		}
	}
	return 0
}

// stringEnd returns the index after a string's closing quote, or else that of its line's end.
func stringEnd(text []byte, i int) int {
	for escaped := false; i < len(text) && text[i] != '\n'; i++ {
		if text[i] == '"' && !escaped {
			return i + 1
		}
		escaped = text[i] == '\\' && !escaped
	}
	return i
}

// JSONRecord decodes a record that a Document has found.
func (d *Decoder) JSONRecord(record []byte, offset int64) {
	rejects := len(d.rejects)
	d.compacts = true
	d.JSONMessage(record, offset)
	d.compacts = false
	if len(d.rejects) == rejects {
		return
	}
	reason := &d.rejects[rejects].Reason
	*reason, _, _ = strings.Cut(*reason, "; "+linesMend)
	if bytes.IndexByte(record, '\r') < 0 {
		*reason = strings.ReplaceAll(*reason, `\r`, `\n`) // as JSONMessage spells a line break
	}
}
