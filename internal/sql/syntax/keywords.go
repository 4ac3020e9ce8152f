package syntax

import (
	"slices"
	"strings"
)

// notNames are the keywords with which DuckDB lets no dotted name begin. Left out are those
// that end an expression, since a method call may follow them: CASE … END.upper().
var notNames = strings.Fields(`all analyse analyze and anti any array as asc asof asymmetric at authorization binary both by case cast
	check collate collation column concurrently constraint create cross default deferrable desc describe distinct do else except fetch for
	foreign freeze from full glob group having ilike in initially inner intersect into is isnull join lambda lateral leading left like limit
	natural not notnull offset on only or order outer overlaps pivot pivot_longer pivot_wider placing positional primary qualify references
	returning right select semi show similar some summarize symmetric table tablesample then to trailing union unique unpack unpivot using
	variadic verbose when where window with`)

// seesKeywordAsName tells whether a keyword begins a dotted name here, as in default.t.
func (p *parser) seesKeywordAsName() bool {
	if !p.peek(1).is(".") || !p.peek(2).isName() {
		return false
	}
	t := p.peek(0)
	return slices.Contains(notNames, lower(t)) || t.isAny("END", "NULL", "TRUE", "FALSE") && p.before(p.at).isAny("FROM", "JOIN", "TABLE")
}
