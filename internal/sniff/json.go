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

	"serac/internal/decode"
)

func (s *Survey) readJSON(in *bufio.Reader) error {
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, decode.MaxRecord)
	for s.line = 1; lines.Scan(); s.line++ {
		text := bytes.Trim(lines.Bytes(), jsonSpace)
		var err error
		switch {
		case len(text) == 0:
		case !utf8.Valid(text):
			return s.notUTF8(s.line)
		case s.file.Rows == 0 && (text[0] == '[' || len(text) == 1):
			return faultf("%s is not one JSON object a line; convert an array with jq -c '.[]', and pretty-printed objects with jq -c .", s.file.Name)
		case text[0] != '{' || !json.Valid(text):
			err = faultf("%s is not a whole JSON object; mend or remove the line, or if the file is being written, try again afterwards", s.place())
		default:
			s.file.Rows++
			_, err = s.value(&s.root, text, 0)
		}
		if err != nil && !s.opts.Lenient {
			return cmp.Or(lines.Err(), err) // a failed read leaves half a line
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return faultf("%s is over %d MiB; put each object on a line of its own, as with jq -c", s.place(), decode.MaxRecord>>20)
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
			if rest, err = s.value(element, rest, depth+1); err != nil {
				return nil, err
			}
		}
		return rest[1:], nil
	case '"':
		content, rest := cutString(text)
		s.observe(c, content, jsonString)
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
	if c.origins |= from; c.origins != from && c.Odd == "" {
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
			return nil, faultf("%s has the key %q, and an earlier one is %q; names match without regard to case, so rename one", s.place(), key, member.Name)
		}
		if member.object == object && !s.opts.Lenient {
			return nil, faultf("%s has the key %q twice; remove one", s.place(), key)
		}
		member.object = object
		if rest, err = s.value(member, skipMarks(rest), depth+1); err != nil {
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

// quoteLongNumbers copies valid JSON Lines, and makes a string of each number that rounds.
func quoteLongNumbers(out io.Writer, in io.Reader) error {
	lines, w := bufio.NewScanner(in), bufio.NewWriter(out)
	lines.Buffer(nil, decode.MaxRecord)
	for lines.Scan() {
		var line []byte
		for text := lines.Bytes(); len(text) > 0; {
			n := max(1, len(text)-len(bytes.TrimLeft(text, "0123456789+-.eE")))
			if text[0] == '"' {
				_, rest := cutString(text)
				n = len(text) - len(rest)
			}
			if text[0] != '"' && rounds(text[:n]) {
				line = strconv.AppendQuote(line, string(text[:n]))
			} else {
				line = append(line, text[:n]...)
			}
			text = text[n:]
		}
		_, _ = w.Write(append(line, '\n')) // Flush reports it
	}
	return errors.Join(lines.Err(), w.Flush())
}
