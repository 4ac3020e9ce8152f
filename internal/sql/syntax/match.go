package syntax

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"serac/internal/base/suggest"
	"serac/internal/sql/pattern"
)

// MATCH_RECOGNIZE becomes a query that package pattern writes, in a shape that sqltree.PatternCall recognises:
//
//	(WITH serac_pattern_input AS (SELECT *, row_number() OVER () AS serac_n FROM t), serac_pattern AS (SELECT 'the clause, as JSON')
//	 SELECT * FROM (…))

// PatternClause is the name of the WITH entry that holds the clause.
const PatternClause = "serac_pattern"

// mostCount bounds a quantifier, and mostOffset the offset of FIRST and LAST.
const (
	mostCount  = 10_000
	mostOffset = 100
)

// matchParser reads one clause. Package pattern gets a mark in the place of each piece of the user's text.
type matchParser struct {
	*parser
	pattern.Clause
	marked []Text
	table  string // the name or alias of the input
}

// findMatches notes, for the first token of each table that a MATCH_RECOGNIZE follows, where that word is.
func (p *parser) findMatches() map[int]int {
	found := map[int]int{}
	starts := []int{-1} // of the latest table, at each depth
	for i, t := range p.tokens {
		last := len(starts) - 1
		switch {
		case t.isAny("(", "[", "{"):
			starts = append(starts, i+1)
		case t.isAny(")", "]", "}") && last > 0:
			starts = starts[:last]
		case t.isAny("FROM", "JOIN", ","):
			starts[last] = i + 1
		case t.is("MATCH_RECOGNIZE") && i+1 < len(p.tokens) && p.tokens[i+1].is("("):
			if _, twice := found[starts[last]]; twice || starts[last] < 0 || starts[last] == i {
				p.fail(Pos{p.file, t.start}, "MATCH_RECOGNIZE follows one table, or a query in brackets, as in FROM t MATCH_RECOGNIZE (…)")
			}
			found[starts[last]] = i
		}
	}
	return found
}

func (p *parser) seesMatch() bool {
	_, ok := p.matches[p.at]
	return ok
}

// match translates a table and its MATCH_RECOGNIZE.
func (p *parser) match() Text {
	defer p.nest()()
	word := p.matches[p.at]
	delete(p.matches, p.at)
	input := p.expression(func() bool { return p.at >= word })
	m := &matchParser{parser: p}
	if name := p.before(p.at); name.isName() {
		m.table = name.value
	}
	at := p.pos()
	p.expect("MATCH_RECOGNIZE", "(")
	m.clause()
	p.expect(")")
	encoded, _ := json.Marshal(m.Clause) // it is plain data
	plain := markInJSON.ReplaceAllStringFunc(string(encoded), func(mark string) string {
		n, _ := strconv.Atoi(markInJSON.FindStringSubmatch(mark)[1])
		text, _ := json.Marshal(m.marked[n].String())
		return string(text[1 : len(text)-1])
	})
	return Join(Generated(at, "(WITH "+pattern.Input+" AS (SELECT *, row_number() OVER () AS "+pattern.Arrival+" FROM "), input,
		Generated(at, "), "+PatternClause+" AS (SELECT '"+strings.ReplaceAll(plain, "'", "''")+"') SELECT * FROM ("),
		m.unmark(m.Matches(), at), Generated(at, "))"))
}

var markInJSON = regexp.MustCompile(`\\u0000(\d+)\\u0000`)

// mark gives equal texts one mark, so that they are computed once. No SQL has a NUL.
func (m *matchParser) mark(text Text) string {
	n := slices.IndexFunc(m.marked, func(other Text) bool { return other.String() == text.String() })
	if n < 0 {
		n, m.marked = len(m.marked), append(m.marked, text)
	}
	return "\x00" + strconv.Itoa(n) + "\x00"
}

func (m *matchParser) unmark(sql string, at Pos) Text {
	var texts []Text
	for i, part := range strings.Split(sql, "\x00") {
		if n, _ := strconv.Atoi(part); i%2 == 1 {
			texts = append(texts, m.marked[n])
		} else {
			texts = append(texts, Generated(at, part))
		}
	}
	return Join(texts...)
}

// seesPart tells whether the next part of the clause begins here.
func (m *matchParser) seesPart() bool {
	return !m.before(m.at).is(".") && (m.sees("ORDER", "BY") || m.sees("MEASURES") || m.sees("ONE", "ROW") || m.sees("ALL", "ROWS") ||
		m.sees("AFTER", "MATCH") || m.sees("PATTERN", "("))
}

func (m *matchParser) clause() {
	at := m.pos()
	for more := m.accept("PARTITION", "BY"); more; more = m.accept(",") {
		m.key()
	}
	if !m.accept("ORDER", "BY") {
		m.expected("ORDER BY, which says in what order the rows are matched")
	}
	for more := true; more; more = m.accept(",") {
		m.sort()
	}
	var measures []Text
	for more := m.accept("MEASURES"); more; more = m.accept(",") {
		measures = append(measures, m.expression(func() bool { return m.sees("AS") || m.sees(",") || m.seesPart() }))
		if !m.accept("AS") {
			m.expected("AS and the measure's name")
		}
		m.Measures = append(m.Measures, pattern.Measure{Name: m.columnName()})
	}
	if len(m.Keys)+len(m.Measures) == 0 {
		m.fail(at, "a match would have no columns; add MEASURES, as in MEASURES A.id AS id")
	}
	if m.sees("ALL", "ROWS") {
		m.fail(m.pos(), "ALL ROWS PER MATCH is not supported; write ONE ROW PER MATCH, and collect the rows with a measure such as list(A.id)")
	}
	m.accept("ONE", "ROW", "PER", "MATCH")
	skipTo := m.skip()
	m.variables()
	m.checkSkip(skipTo)
	m.within()
	if m.sees("SUBSET") {
		m.fail(m.pos(), "SUBSET is not supported; name each variable, or none for all the rows of the match")
	}
	for more := m.accept("DEFINE"); more; more = m.accept(",") {
		m.define()
	}
	for i, text := range measures {
		m.Measures[i].Value = m.terms(text, inMeasures)
	}
}

// columnName reads the name of one more column of the result.
func (m *matchParser) columnName() string {
	at, name := m.pos(), m.identifier("a column's name")
	if slices.ContainsFunc(m.Keys, func(k pattern.Key) bool { return strings.EqualFold(k.Name, name) }) ||
		slices.ContainsFunc(m.Measures, func(o pattern.Measure) bool { return strings.EqualFold(o.Name, name) }) {
		m.fail(at, "a match already has a column %s, from PARTITION BY or MEASURES; rename or remove this one", name)
	}
	return name
}

// skipTable passes over the input's name before a column's.
func (m *matchParser) skipTable() {
	if m.peek(1).is(".") && strings.EqualFold(m.peek(0).value, m.table) {
		m.at += 2
	}
}

func (m *matchParser) key() {
	m.skipTable()
	at, name := m.pos(), m.columnName()
	if !m.sees(",") && !m.seesPart() {
		m.fail(at, "PARTITION BY takes names of columns here; compute this in a view or subquery first")
	}
	m.Keys = append(m.Keys, pattern.Key{SQL: m.mark(Generated(at, quoteName(name))), Name: name})
}

func (m *matchParser) sort() {
	m.skipTable()
	value := m.expression(func() bool { return m.peek(0).isAny(",", "ASC", "DESC", "NULLS") || m.seesPart() })
	direction := "ASC"
	if !m.accept("ASC") && m.accept("DESC") {
		direction = "DESC"
	}
	if m.accept("NULLS", "FIRST") {
		direction += " NULLS FIRST"
	} else {
		m.accept("NULLS", "LAST")
	}
	m.Order = append(m.Order, pattern.Sort{SQL: m.mark(value), Direction: direction})
}

// skip reads AFTER MATCH, and returns the variable that it names, if any.
func (m *matchParser) skip() (variable token) {
	m.Skip.To = pattern.ToNextRow
	if !m.accept("AFTER", "MATCH") {
		return variable
	}
	m.expect("SKIP")
	switch {
	case m.accept("TO", "NEXT", "ROW"):
		return variable
	case m.accept("PAST", "LAST", "ROW"):
		m.Skip.To = pattern.PastLastRow
		return variable
	case m.accept("TO", "FIRST"):
		m.Skip.To = pattern.ToFirst
	case m.accept("TO", "LAST"), m.accept("TO"):
		m.Skip.To = pattern.ToLast
	default:
		m.expected("PAST LAST ROW, TO NEXT ROW, TO FIRST A or TO LAST A")
	}
	m.identifier("a variable")
	return m.before(m.at)
}

func (m *matchParser) checkSkip(name token) {
	if !name.isName() {
		return
	}
	at := Pos{m.file, name.start}
	m.Skip.Variable = m.known(name.value, at)
	if v := m.Variables[0]; m.Skip.Variable == 0 && (m.Skip.To == pattern.ToFirst || v.Max == 1) {
		m.fail(at, "this is the first row of the match, so the search would never move on; write SKIP TO NEXT ROW")
	}
}

// variable finds one by its name, or gives pattern.Any.
func (m *matchParser) variable(name string) int {
	return slices.IndexFunc(m.Variables, func(v pattern.Variable) bool { return strings.EqualFold(v.Name, name) })
}

func (m *matchParser) known(name string, at Pos) int {
	i := m.variable(name)
	if i < 0 {
		var names []string
		for _, v := range m.Variables {
			names = append(names, v.Name)
		}
		m.fail(at, "PATTERN has no variable %s; %s", name, suggest.Hint(name, names))
	}
	return i
}

func (m *matchParser) within() {
	at := m.pos()
	if !m.accept("WITHIN") {
		return
	}
	if m.Within = m.interval().Microseconds(); m.Within <= 0 {
		m.fail(at, "this interval must be longer than zero")
	}
	if m.Order[0].Descending() {
		m.fail(at, "WITHIN needs the rows in the order of their time; remove DESC from the first item of ORDER BY")
	}
}

func (m *matchParser) define() {
	at := m.pos()
	i := m.known(m.identifier("a variable"), at)
	if len(m.Variables[i].Define.Terms) > 0 {
		m.fail(at, "%s is defined twice; join the conditions with AND", m.Variables[i].Name)
	}
	m.expect("AS")
	m.Variables[i].Define = m.terms(m.expression(func() bool { return m.sees(",") }), i)
}
