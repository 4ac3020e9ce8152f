package syntax

import (
	"strings"
	"time"
)

// Time travel becomes DuckDB's own clause, which its parse tree then carries:
//
//	t FOR TIMESTAMP AS OF x alias   →   t AS alias AT (TIMESTAMP => x)

// tableClause translates a clause on a table that DuckDB lacks, if one comes next.
func (p *parser) tableClause() (Text, bool) {
	skip := 0
	if p.sees("FOR") {
		skip = 1
	}
	kind := p.peek(skip)
	if !kind.isAny("TIMESTAMP", "SYSTEM_TIME", "VERSION", "SYSTEM_VERSION") || !p.peek(skip+1).is("AS") || !p.peek(skip+2).is("OF") ||
		!p.before(p.at).isName() || p.before(p.at).is("SELECT") {
		return Text{}, false
	}
	defer p.nest()()
	at, unit := p.pos(), "VERSION"
	if kind.isAny("TIMESTAMP", "SYSTEM_TIME") {
		unit = "TIMESTAMP"
	}
	p.at += skip + 3
	start := p.at
	p.skipValue()
	end := p.at
	p.at = start
	value := p.expression(func() bool { return p.at >= end })
	return Join(Generated(at, p.alias()+" AT ("+unit+" => "), value, Generated(at, ")")), true
}

// alias reads a table's alias, if it has one, and spells it with its AS.
func (p *parser) alias() string {
	if p.accept("AS") || p.peek(0).isName() && !p.peek(0).isAny(afterTable...) {
		return " AS " + quoteName(p.identifier("an alias"))
	}
	return ""
}

// afterTable holds the keywords that can follow a table in a FROM clause.
var afterTable = []string{
	"WHERE", "GROUP", "HAVING", "WINDOW", "QUALIFY", "ORDER", "LIMIT", "OFFSET", "FETCH", "UNION", "INTERSECT", "EXCEPT", "SELECT",
	"JOIN", "INNER", "LEFT", "RIGHT", "FULL", "CROSS", "NATURAL", "SEMI", "ANTI", "ASOF", "POSITIONAL", "ON", "USING",
	"TABLESAMPLE", "PIVOT", "UNPIVOT", "PARTITION", "WHEN", "MATCH_RECOGNIZE",
}

// skipValue passes over operands and the operators between them. An alias may
// follow with nothing to mark where it starts.
func (p *parser) skipValue() {
	for more := true; more; {
		p.accept("-")
		first := p.peek(0)
		if first.kind == endToken || first.isAny(afterTable...) || first.isAny(")", ",") {
			p.expected("a time, a snapshot id, or the name of a tag or branch")
		}
		if first.is("INTERVAL") {
			p.next()
			p.skipOperand()
			if unit := p.peek(0); unit.kind == wordToken &&
				(timeUnits[lower(unit)] > time.Microsecond && len(unit.value) > 2 || unit.isAny("MONTH", "MONTHS", "YEAR", "YEARS")) {
				p.next()
			}
		} else {
			p.skipOperand()
		}
		more = p.accept("+") || p.accept("-") || p.accept("*") || p.accept("/") || p.accept("|", "|") || p.accept("::") ||
			p.accept(".") || p.accept("AT", "TIME", "ZONE")
	}
}

func (p *parser) skipOperand() {
	if !p.sees("(") {
		if word := p.next().kind == wordToken; word && p.peek(0).kind == stringToken {
			p.next() // DATE '2026-01-01'
			return
		} else if !word || !p.sees("(") {
			return
		}
	}
	for depth := 0; !p.done(); {
		if t := p.next(); t.is("(") {
			depth++
		} else if t.is(")") {
			depth--
			if depth == 0 {
				return
			}
		}
	}
}

func lower(t token) string { return strings.ToLower(t.value) }

// AtClause finds the AT (… => value) of the table whose name starts at an offset
// of translated text. It returns the value and where the clause starts and ends.
func AtClause(text Text, name int) (value Text, start, end int) {
	file := &File{Text: text.String()}
	for at := NameEnd(file.Text, name); ; {
		t, err := scanToken(file, at)
		at = t.end
		if err != nil || t.kind == endToken {
			return Text{}, len(file.Text), len(file.Text)
		}
		if t.is("AT") {
			if arguments, end := ArgumentsAt(text, t.start); len(arguments) == 1 {
				return arguments[0].Value, t.start, end
			}
		}
	}
}
