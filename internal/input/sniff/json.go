package sniff

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"unicode/utf8"

	"serac/internal/input/decode"
)

// records yields the lines of JSON Lines, or the records of an array or of pretty-printed JSON.
type records struct {
	*bufio.Scanner
	line, next int // where the current record starts, and the text after it
	at         decode.Document
}

func newRecords(in io.Reader, document bool) *records {
	r := &records{Scanner: bufio.NewScanner(in), next: 1}
	r.Buffer(nil, decode.MaxRecord)
	r.Split(func(text []byte, atEnd bool) (advance int, record []byte, err error) {
		start, end := 0, 0
		if document {
			start, end = r.at.Next(text)
			if start == end && atEnd {
				end = len(text)
			}
			advance = end
			if start < end {
				record = text[start:end]
			}
		} else {
			advance, record, err = bufio.ScanLines(text, atEnd)
		}
		r.line = r.next + bytes.Count(text[:start], []byte("\n"))
		r.next += bytes.Count(text[:advance], []byte("\n"))
		return advance, record, err
	})
	return r
}

func (s *Survey) readJSON(in *bufio.Reader) error {
	head, _ := in.Peek(decode.HeadBytes) // open has seen any error
	s.file.document, _ = decode.IsDocument(head)
	unit := "line"
	if s.file.document {
		unit = "record"
	}
	lines := newRecords(in, s.file.document)
	for lines.Scan() {
		s.line = lines.line
		text := bytes.Trim(lines.Bytes(), jsonSpace)
		var err error
		switch {
		case len(text) == 0:
		case !utf8.Valid(text):
			return s.notUTF8(s.line)
		case s.file.Rows == 0 && text[0] == '[':
			return faultf("%s is an array, and not of objects, so it has no names for columns", s.place())
		case text[0] != '{' || !json.Valid(text):
			err = faultf("%s is not a whole JSON object; mend or remove the %s, or if the file is being written, try again afterwards",
				s.place(), unit)
		default:
			s.file.Rows++
			err = s.record(text)
		}
		if err != nil && !s.opts.Lenient {
			return cmp.Or(lines.Err(), err) // a failed read leaves half a line
		}
	}
	s.line = lines.next
	switch {
	case errors.Is(lines.Err(), bufio.ErrTooLong):
		return faultf("%s has a JSON value of over %d MiB; if the records are in an array inside it, take that out, as with jq .NAME",
			s.place(), decode.MaxRecord>>20)
	case lines.Err() == nil && lines.at.InArray && !s.opts.Lenient:
		return faultf("%s ends before its JSON array is closed; if it is being written, try again afterwards", s.file.Name)
	}
	return lines.Err()
}

const jsonSpace = " \t\r\n"

// skipMarks passes over what stands between the parts of valid JSON.
func skipMarks(text []byte) []byte {
	for text[0] <= ' ' || text[0] == ',' || text[0] == ':' {
		text = text[1:]
	}
	return text
}

// value observes the valid JSON value that text starts with, and returns what follows it.
func (s *Survey) value(c *Column, text []byte, depth int) (rest []byte, err error) {
	if depth > decode.MaxDepth {
		return nil, faultf("%s nests more than %d levels deep", s.place(), decode.MaxDepth)
	}
	switch text[0] {
	case '{':
		s.container(c, jsonObject, text)
		return s.members(c, text[1:], depth)
	case '[':
		s.container(c, jsonArray, text)
		element := s.child(c, "element")
		for rest = skipMarks(text[1:]); rest[0] != ']'; rest = skipMarks(rest) {
			rest, err = s.value(element, rest, depth+1)
			if err != nil {
				return nil, err
			}
		}
		return rest[1:], nil
	case '"':
		content, rest := cutString(text)
		if s.Changes == nil || string(content) != decode.Unavailable && !bytes.HasPrefix(content, []byte("0000-00-00")) {
			s.observe(c, content, jsonString)
		}
		return rest, nil
	}
	end := bytes.IndexAny(text, ",]}"+jsonSpace)
	switch text[0] {
	case 'n':
	case 't', 'f':
		s.observe(c, text[:end], jsonBool)
	default:
		s.file.rounded = s.file.rounded || rounds(text[:end])
		s.observe(c, text[:end], jsonNumber)
	}
	return text[end:], nil
}

func (s *Survey) container(c *Column, from origin, text []byte) {
	c.origins |= from
	if c.origins != from && c.Odd == "" {
		c.Odd = s.place() + " has " + shown(text)
	}
	c.Values++
}

func (s *Survey) members(c *Column, text []byte, depth int) (rest []byte, err error) {
	s.objects++
	object := s.objects
	for rest = skipMarks(text); rest[0] != '}'; rest = skipMarks(rest) {
		var key []byte
		key, rest = cutString(rest)
		member := c.byName[string(key)]
		switch {
		case member != nil:
		case len(c.Children) < maxFields && len(key) > 0:
			member = s.child(c, string(key))
		case depth > 0:
			c.wide, member = true, &Column{Name: string(key), origins: jsonString}
		default:
			return nil, faultf("%s has an empty key, or the objects have over %d different keys, so they cannot be columns", s.place(), maxFields)
		}
		if member.Name != string(key) && !s.opts.Lenient {
			return nil, faultf("%s has the key %q, and an earlier one is %q; names match without regard to case, so rename one", s.place(),
				key, member.Name)
		}
		if member.object == object && !s.opts.Lenient {
			return nil, faultf("%s has the key %q twice; remove one", s.place(), key)
		}
		member.object = object
		rest, err = s.value(member, skipMarks(rest), depth+1)
		if err != nil {
			return nil, err
		}
	}
	return rest[1:], nil
}

func cutString(text []byte) (content, rest []byte) {
	end, escaped := 1, false
	for ; text[end] != '"'; end++ {
		if text[end] == '\\' {
			end, escaped = end+1, true
		}
	}
	var unescaped string
	if escaped && json.Unmarshal(text[:end+1], &unescaped) == nil {
		return []byte(unescaped), text[end+1:]
	}
	return text[1:end], text[end+1:]
}

// rounds reports whether DuckDB would lose digits of a number even in reading it as text.
func rounds(number []byte) bool {
	return len(number) > 15 && bytes.ContainsAny(number, ".eE") && !isExact(number)
}

// copyAsLines writes valid records as JSON Lines, and makes a string of each number that rounds.
func copyAsLines(out io.Writer, lines *records) error {
	w := bufio.NewWriter(out)
	var line []byte
	for lines.Scan() {
		line = line[:0]
		for text := lines.Bytes(); len(text) > 0; {
			n := max(1, len(text)-len(bytes.TrimLeft(text, "0123456789+-.eE")))
			if text[0] == '"' {
				_, rest := cutString(text)
				n = len(text) - len(rest)
			}
			if text[0] != '"' && rounds(text[:n]) {
				line = strconv.AppendQuote(line, string(text[:n]))
			} else if text[0] > ' ' {
				line = append(line, text[:n]...)
			}
			text = text[n:]
		}
		_, _ = w.Write(append(line, '\n')) // Flush reports it
	}
	return errors.Join(lines.Err(), w.Flush())
}
