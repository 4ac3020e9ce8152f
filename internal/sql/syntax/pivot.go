package syntax

import "strings"

// OpenPivot is a column after PIVOT … ON that has no IN list. DuckDB runs such a
// query as several statements, of which it gives no parse tree, so the caller
// looks the values up and writes the list.
type OpenPivot struct {
	// Values is a query for the column's values, in order.
	Values Text
	// End is where the list belongs.
	End int
}

// FirstOpenPivot finds the first such column to end in translated text, so an inner one comes before its outer one.
func FirstOpenPivot(text Text) (first OpenPivot, found bool) {
	sql := text.String()
	if !strings.Contains(strings.ToUpper(sql), "PIVOT") {
		return first, false
	}
	tokens, _ := lex(&File{Text: sql}) // it was lexed before
	// until returns the next token at the same depth that is one of these, or that closes the depth.
	until := func(i int, words ...string) int {
		for depth := 0; i < len(tokens); i++ {
			t := tokens[i]
			if depth == 0 && (t.isAny(words...) || t.isAny(")", "]", "}")) {
				break
			} else if t.isAny("(", "[", "{") {
				depth++
			} else if t.isAny(")", "]", "}") {
				depth--
			}
		}
		return i
	}
	between := func(from, to int) Text { return text.Slice(tokens[from].start, tokens[to-1].end) }
	for i, t := range tokens {
		on := 0
		if t.is("PIVOT") && (i == 0 || tokens[i-1].isAny("(", ")")) {
			on = until(i+1, "ON", "JOIN")
		}
		if on <= i+1 || on >= len(tokens) || !tokens[on].is("ON") {
			continue
		}
		var with Text
		if tokens[0].is("WITH") && until(0, "PIVOT") == i {
			with = between(0, i)
		}
		for start := on + 1; start < len(tokens); {
			end := until(start, ",", "USING", "GROUP", "ORDER", "LIMIT")
			if end > start && until(start, "IN") >= end && (!found || tokens[end-1].end < first.End) {
				values := Join(with, between(start, end).Wrap(" SELECT CAST(v AS VARCHAR) FROM (SELECT DISTINCT (", ") AS v FROM "),
					between(i+1, on).Wrap("", ") WHERE v IS NOT NULL ORDER BY 1"))
				first, found = OpenPivot{values, tokens[end-1].end}, true
			}
			start = end + 1
			if end == len(tokens) || !tokens[end].is(",") {
				break
			}
		}
	}
	return first, found
}
