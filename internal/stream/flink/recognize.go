package flink

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"serac/internal/sql/duck"
	"serac/internal/sql/pattern"
	"serac/internal/sql/sqltree"
	"serac/internal/sql/syntax"
)

// matcher translates one MATCH_RECOGNIZE. Its input is apart, and gains a column for each value that FIRST or LAST reads.
type matcher struct {
	*translator
	*pattern.Clause
	input relation
	// present is a column that is true in every row.
	present string
}

func variableName(i int) string { return fmt.Sprint("V", i) }

// qualified is a column in the rows of a variable, or of the whole match.
func qualified(variable int, name string) string {
	if variable == pattern.Any {
		return name
	}
	return variableName(variable) + "." + name
}

// parsed is the tree of a piece of the clause, which has no place of its own in the job file.
func (m *matcher) parsed(sql string) sqltree.Node {
	text := m.text
	defer func() { m.text = text }()
	m.text = syntax.Generated(m.at, "SELECT "+sql)
	tree := m.parse()
	tree.Walk(func(n sqltree.Node) bool {
		delete(n, "query_location")
		return true
	})
	return tree.List("select_list")[0]
}

func (m *matcher) onRow(sql string) value {
	return (&scope{translator: m.translator, from: m.input}).expression(m.parsed(sql))
}

func (t *translator) recognize(clause *pattern.Clause, input sqltree.Node, r reading) relation {
	t.mustBeAnew("this MATCH_RECOGNIZE", "")
	r.onTime = true
	m := &matcher{translator: t, Clause: clause}
	defer t.enter(input.Child("from_table"))()
	rows := t.from(input.Child("from_table"), nil, r)
	m.input, _ = t.apart(rows, "")
	eventTime := m.onRow(m.Order[0].SQL)
	if eventTime.clock == "" || m.Order[0].Descending() || rows.window.Kind != "" {
		t.refuse("MATCH_RECOGNIZE in this order", "start its ORDER BY with the event time of rows that do not change")
	}
	m.checkOneAnswer()
	m.input = since1971(m.input, eventTime.clock)
	m.present = t.extend(&m.input, "present", eventTime.sql+" IS NOT NULL")[0]

	result := relation{combined: true}
	var keys []string
	for _, key := range m.Keys {
		v := asKey(t.usable(m.onRow(key.SQL)))
		keys = append(keys, t.extend(&m.input, key.Name, v.sql)...)
		result.columns = append(result.columns, column{name: key.Name, value: value{sql: keys[len(keys)-1], typ: v.typ}})
	}
	measures := []string{m.present + " AS " + t.newName("matched")} // a query may select none
	for _, measure := range m.Measures {
		v := m.expression(measure.Value)
		if !v.typeless() {
			name := t.newName(measure.Name)
			measures, v = append(measures, named(t.usable(v).sql, name)), value{sql: name, typ: v.typ}
		}
		result.columns = append(result.columns, column{name: measure.Name, value: v})
	}
	rest := "MEASURES " + strings.Join(measures, ",\n  ") + "\n" + m.rules(eventTime)
	order := []sortKey{{sql: eventTime.sql}}
	for _, sort := range m.Order[1:] {
		item := sqltree.Node{"type": map[bool]string{true: "DESCENDING"}[sort.Descending()]}
		if strings.HasSuffix(sort.Direction, "NULLS FIRST") {
			item["null_order"] = "NULLS FIRST"
		}
		order = append(order, sortKeys([]sqltree.Node{item}, func(sqltree.Node) value { return t.usable(m.onRow(sort.SQL)) })...)
	}
	result.sql = t.matching(m.input, keys, eventTime.clock, order, rest)
	return result
}

// rules spells the clause from AFTER MATCH on.
func (m *matcher) rules(eventTime value) string {
	sql := "AFTER MATCH SKIP " + string(m.Skip.To)
	if m.Skip.To == pattern.ToFirst || m.Skip.To == pattern.ToLast {
		sql += " " + variableName(m.Skip.Variable)
	}
	var variables, conditions []string
	for i, v := range m.Variables {
		condition := "TRUE"
		if len(v.Define.Terms) > 0 {
			condition = "(" + m.convert(m.expression(v.Define), boolean).sql + ") IS TRUE"
		}
		variables, conditions = append(variables, variableName(i)+quantifier(v)), append(conditions, variableName(i)+" AS "+condition)
	}
	sql += "\nPATTERN (" + strings.Join(variables, " ") + ")"
	if m.Within > 0 {
		m.input.sql = bracket(selectFrom([]string{"*"}, m.input.sql, inMilliseconds(eventTime, "WITHIN")))
		sql += " WITHIN " + m.wholeLength(time.Duration(m.Within)*time.Microsecond, "WITHIN")
	}
	return sql + "\nDEFINE " + strings.Join(conditions, ",\n  ")
}

func quantifier(v pattern.Variable) string {
	reluctant := map[bool]string{true: "?"}[v.Reluctant]
	switch {
	case v.Min == 1 && v.Max == 1:
		return ""
	case v.Min == v.Max:
		return fmt.Sprintf("{%d}", v.Min)
	case v.Max == pattern.Unbounded:
		return fmt.Sprintf("{%d,}", v.Min) + reluctant
	}
	return fmt.Sprintf("{%d,%d}", v.Min, v.Max) + reluctant
}

// checkOneAnswer refuses a pattern of which one start can have several matches. Flink picks among those by the order of a heap.
func (m *matcher) checkOneAnswer() {
	forked, varies := "", false
	for i, v := range m.Variables {
		last, counted := i == len(m.Variables)-1, v.Min == v.Max
		looksBack := slices.ContainsFunc(v.Define.Terms, func(term pattern.Term) bool {
			r := term.Read
			return r != nil && (r.Function != pattern.Last || r.Offset > 0 || r.Variable != i && r.Variable != pattern.Any)
		})
		switch {
		case forked != "" && (!counted || looksBack):
			m.refuse("a pattern in which "+v.Name+" follows "+forked+", which may take a row or leave it,",
				"give "+v.Name+" a fixed count and a condition on its own row alone, or make "+forked+" greedy")
		case v.Min == 0 && (last || i > 0 && m.Variables[i-1].Greedy() || v.Max == 1 && v.Reluctant):
			m.refuse("the optional variable "+v.Name, "write a query with it and one without")
		case v.Greedy() && len(v.Define.Terms) == 0:
			m.refuse("the greedy variable "+v.Name+", which has no condition,", "give it one in DEFINE")
		case !counted && !v.Greedy():
			forked = v.Name
		}
		varies = varies || !counted
	}
	ends := func(s *Source) bool { return s.Bounded && reads(m.tree, s) }
	if varies && m.Within == 0 && slices.ContainsFunc(m.job.Sources, ends) { // Flink keeps a match back while an earlier start is open
		m.refuse("a pattern of no fixed length over an input that ends", "add WITHIN, so that its last matches are written")
	}
}

// expression translates a condition or a measure.
func (m *matcher) expression(e pattern.Expression) value {
	var sql string
	var reads []column
	for _, term := range e.Terms {
		if term.Read != nil {
			reads = append(reads, column{name: fmt.Sprint("serac read ", len(reads)), value: m.read(*term.Read)})
			sql += " " + duck.Ident(reads[len(reads)-1].name) + " "
		}
		sql += term.SQL
	}
	return (&scope{translator: m.translator, from: relation{columns: append(reads, m.input.columns...)}}).expression(m.parsed(sql))
}

func (m *matcher) read(r pattern.Read) value {
	if r.Function == pattern.First || r.Function == pattern.Last {
		v := m.usable(m.onRow(r.Argument))
		name := v.sql
		if !slices.Contains(m.input.names(), name) { // Flink would compute it from NULLs where there is no such row
			name = m.extend(&m.input, "value", v.sql)[0]
		}
		return value{sql: fmt.Sprintf("%s(%s, %d)", r.Function, qualified(r.Variable, name), r.Offset), typ: v.typ}
	}
	call := m.parsed(r.Argument)
	if !strings.EqualFold(call.Text("function_name"), r.Function) && call.Text("function_name") != "count_star" {
		call = m.parsed(r.Function + "(" + r.Argument + ")") // that of a condition has just its argument
	}
	name := strings.ToLower(call.Text("function_name"))
	if aggregates[name] == nil || call.Flag("distinct") {
		m.refuse("this "+r.Function+"() in MATCH_RECOGNIZE", "")
	}
	s := &scope{translator: m.translator, from: relation{columns: slices.Clone(m.input.columns)}, among: qualified(r.Variable, m.present)}
	for i, c := range s.from.columns {
		if !c.typeless() {
			s.from.columns[i].sql = qualified(r.Variable, c.sql)
		}
	}
	v := s.aggregate(name, call)
	return value{sql: v.sql, typ: v.typ}
}
