// Package syntax parses the statements and clauses that DuckDB does not know,
// and keeps the place of every byte. Expressions and SELECT bodies stay text,
// translated into DuckDB's dialect. It knows no table and runs nothing.
package syntax

import (
	"fmt"
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

// File is SQL as the user wrote it. Name is empty for text that is in no file.
type File struct {
	Name, Text string
}

// Pos is a place in a file. The zero value is no place.
type Pos struct {
	File   *File
	Offset int
}

// Error is invalid SQL. It prints the user's line with a caret.
type Error struct {
	Pos     Pos
	Message string
}

// Errorf makes an *Error at a place.
func Errorf(at Pos, format string, args ...any) error {
	return &Error{Pos: at, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string {
	if e.Pos.File == nil {
		return e.Message
	}
	text := e.Pos.File.Text
	offset := min(e.Pos.Offset, len(text))
	start := strings.LastIndexByte(text[:offset], '\n') + 1
	end := len(text)
	if n := strings.IndexAny(text[offset:], "\r\n"); n >= 0 {
		end = offset + n
	}
	masked := maskSecrets(text)
	before, after := printable(masked[start:offset]), printable(masked[offset:end])
	const reach = 100 // characters on each side of the caret
	if len(before) > reach {
		before = append([]rune("..."), before[len(before)-reach:]...)
	}
	if len(after) > reach {
		after = append(after[:reach], []rune("...")...)
	}
	return fmt.Sprintf("%s: %s\n  %s%s\n  %s^", e.Pos, e.Message, string(before), string(after), strings.Repeat(" ", cells(before)))
}

// String is the file's name and the line.
func (p Pos) String() string {
	if p.File == nil {
		return ""
	}
	line := 1 + strings.Count(p.File.Text[:min(p.Offset, len(p.File.Text))], "\n")
	return strings.TrimSpace(fmt.Sprintf("%s line %d", p.File.Name, line))
}

func printable(text string) []rune {
	return []rune(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text))
}

// cells is how wide text is on a terminal.
func cells(text []rune) int {
	n := len(text)
	for _, r := range text {
		if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			n++
		}
	}
	return n
}
