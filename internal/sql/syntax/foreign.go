package syntax

import "strings"

// Foreign is a statement in Spark's dialect, as the user wrote it.
type Foreign struct {
	Start
	Text string
}

// ParseForeign reads statements that are meant for Spark. It parses only those
// that Spark lacks: CREATE CATALOG, and SET with a quoted key or a time zone.
func ParseForeign(file *File) (statements []Statement, err error) {
	defer catch(&err)
	for at := 0; at < len(file.Text); {
		start, _ := skipSpace(file.Text, at)
		end, err := foreignEnd(file, start)
		if err != nil {
			return nil, err
		}
		at = end + 1
		if start == end {
			continue
		}
		p := &parser{file: file}
		for t, err := scanToken(file, start); err == nil && t.kind != endToken && t.end <= end; t, err = scanToken(file, t.end) {
			p.tokens = append(p.tokens, t)
		}
		if !p.sees("CREATE", "CATALOG") && !p.sees("SET", "TIME", "ZONE") && (!p.sees("SET") || p.peek(1).kind != stringToken) {
			statements = append(statements, &Foreign{Start{Pos: Pos{file, start}}, file.Text[start:end]})
			continue
		}
		statements = append(statements, p.statement())
		if !p.done() {
			p.expected("; to end the statement")
		}
	}
	return statements, nil
}

// foreignEnd finds a statement's semicolon. In Spark's text a backslash escapes a quote.
func foreignEnd(file *File, at int) (int, error) {
	text := file.Text
	for ; ; at++ {
		var closed bool
		at, closed = skipSpace(text, at)
		if !closed {
			return 0, Errorf(Pos{file, at}, "this comment has no closing */")
		}
		if at == len(text) || text[at] == ';' {
			return at, nil
		}
		quote, open := text[at], at
		if !strings.ContainsRune("'\"`", rune(quote)) {
			continue
		}
		raw := quote == '`' || at > 0 && text[at-1]|0x20 == 'r' && (at == 1 || wordLength(text[at-2:at]) < 2)
		for at++; at < len(text) && text[at] != quote; at++ {
			if text[at] == '\\' && !raw {
				at++
			}
		}
		if at >= len(text) {
			return 0, Errorf(Pos{file, open}, "this text has no closing %c", quote)
		}
	}
}
