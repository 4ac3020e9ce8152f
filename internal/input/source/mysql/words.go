package mysql

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// A word is a piece of a statement.
type word struct {
	kind wordKind
	text string
	// escapes says that it is in quotes and has a backslash.
	escapes bool
}

type wordKind int

const (
	bare wordKind = iota
	inQuotes
	text
	mark
)

func (w word) is(keyword string) bool { return w.kind == bare && strings.EqualFold(w.text, keyword) }

type words []word

// wordsOf drops comments, but not those that a server runs.
func wordsOf(sql string) (all words) {
	inWord := func(char byte) bool {
		return char >= utf8.RuneSelf || char == '_' || char == '$' || char >= '0' && char <= '9' || char|' ' >= 'a' && char|' ' <= 'z'
	}
	for runs := false; sql != ""; {
		switch char := sql[0]; {
		case char <= ' ' || char == ';':
			sql = sql[1:]
		case strings.HasPrefix(sql, "/*!"), strings.HasPrefix(sql, "/*M!"):
			sql, runs = strings.TrimLeft(sql[strings.IndexByte(sql, '!')+1:], "0123456789"), true
		case strings.HasPrefix(sql, "/*"):
			_, sql, _ = strings.Cut(sql[2:], "*/")
		case runs && strings.HasPrefix(sql, "*/"):
			sql, runs = sql[2:], false
		case char == '#', strings.HasPrefix(sql, "--") && (len(sql) == 2 || sql[2] <= ' '):
			_, sql, _ = strings.Cut(sql, "\n")
		case char == '`' || char == '"' || char == '\'':
			var w word
			w, sql = quotedWord(sql)
			all = append(all, w)
		case inWord(char):
			end := 1
			for end < len(sql) && inWord(sql[end]) {
				end++
			}
			all, sql = append(all, word{text: sql[:end]}), sql[end:]
		default:
			all, sql = append(all, word{kind: mark, text: sql[:1]}), sql[1:]
		}
	}
	return all
}

func quotedWord(sql string) (w word, rest string) {
	quote, end := sql[0], 1
	for ; end < len(sql) && (sql[end] != quote || end+1 < len(sql) && sql[end+1] == quote); end++ {
		if sql[end] == '\\' && quote != '`' {
			w.escapes = true
			end++
		} else if sql[end] == quote {
			end++
		}
	}
	end = min(end, len(sql))
	w.kind, w.text = inQuotes, strings.ReplaceAll(sql[1:end], sql[:1]+sql[:1], sql[:1])
	if quote == '\'' {
		w.kind = text
	}
	return w, sql[min(end+1, len(sql)):]
}

// take drops some keywords if they come next.
func (w *words) take(keywords ...string) bool {
	if len(*w) < len(keywords) || !slices.EqualFunc((*w)[:len(keywords)], keywords, word.is) {
		return false
	}
	*w = (*w)[len(keywords):]
	return true
}

func (w *words) takeAny(keywords ...string) bool {
	return slices.ContainsFunc(keywords, func(keyword string) bool { return w.take(keyword) })
}

func (w *words) takeIf() bool { return w.take("IF", "EXISTS") || w.take("IF", "NOT", "EXISTS") }

func (w words) has(keywords ...string) bool {
	return slices.ContainsFunc(w, func(w word) bool { return slices.ContainsFunc(keywords, w.is) })
}

func (w words) escape() bool { return slices.ContainsFunc(w, func(w word) bool { return w.escapes }) }

// name takes at least one word, if there is any.
func (w *words) name(database string) name {
	dot := word{kind: mark, text: "."}
	switch all := *w; {
	case len(all) == 0:
		return name{}
	case len(all) > 2 && all[1] == dot:
		*w = all[3:]
		return name{all[0].text, all[2].text}
	case len(all) > 1 && all[0] == dot:
		*w = all[2:]
		return name{database, all[1].text}
	default:
		*w = all[1:]
		return name{database, all[0].text}
	}
}

// clauses splits at the commas that are in no brackets.
func (w words) clauses() (clauses []words) {
	depth, from := 0, 0
	for i, each := range w {
		switch {
		case each.kind != mark:
		case each.text == "(":
			depth++
		case each.text == ")":
			depth--
		case each.text == "," && depth == 0:
			clauses, from = append(clauses, w[from:i]), i+1
		}
	}
	return append(clauses, w[from:])
}
