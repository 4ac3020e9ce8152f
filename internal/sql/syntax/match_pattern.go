package syntax

import "serac/internal/sql/pattern"

// variables reads PATTERN (…).
func (m *matchParser) variables() {
	m.expect("PATTERN", "(")
	start := m.pos()
	var waiting *Pos // a greedy variable with no required one after it
	required := false
	for len(m.Variables) == 0 || !m.accept(")") {
		at := m.pos()
		m.refuseOperator()
		v := pattern.Variable{Name: m.identifier("a variable")}
		if m.variable(v.Name) >= 0 {
			m.fail(at, "%s is in the pattern twice; give this one another name, with the same condition", v.Name)
		}
		m.quantifier(&v)
		m.Variables = append(m.Variables, v)
		if v.Min > 0 {
			required, waiting = true, nil
		}
		if v.Greedy() {
			waiting = &at
		}
	}
	if !required {
		m.fail(start, "this pattern could match no rows at all; let one variable take at least one, as with + in the place of *")
	}
	if waiting != nil {
		m.fail(*waiting, "a greedy variable ends only at a row that it cannot take, so a pattern cannot end with one; "+
			"add a variable for that row, as in PATTERN (A+ B), where B needs no condition")
	}
}

func (m *matchParser) refuseOperator() {
	at := m.pos()
	switch {
	case m.sees("("):
		m.fail(at, "a pattern cannot have groups in brackets; give each variable its own quantifier")
	case m.sees("|"):
		m.fail(at, "a pattern cannot have alternatives; define one variable with OR, or join two queries with UNION ALL")
	case m.sees("PERMUTE", "("):
		m.fail(at, "PERMUTE is not supported; write a query for each order, and join them with UNION ALL")
	case m.sees("^"), m.sees("$"):
		m.fail(at, "the anchors ^ and $ are not supported; number the rows in a subquery, and test that in DEFINE")
	case m.sees("{", "-"):
		m.fail(at, "{- -} is not supported, and would change nothing in ONE ROW PER MATCH; remove it")
	}
}

func (m *matchParser) quantifier(v *pattern.Variable) {
	at := m.pos()
	v.Min, v.Max = 1, 1
	switch {
	case m.accept("*"):
		v.Min, v.Max = 0, pattern.Unbounded
	case m.accept("+"):
		v.Max = pattern.Unbounded
	case m.accept("?"):
		v.Min = 0
	case !m.sees("{", "-") && m.accept("{"):
		v.Min = 0
		if !m.sees(",") {
			v.Min = m.integer("a number of rows", 0, mostCount)
		}
		v.Max = v.Min
		if m.accept(",") {
			v.Max = pattern.Unbounded
			if !m.sees("}") {
				v.Max = m.integer("a number of rows", 0, mostCount)
			}
		}
		m.expect("}")
	default:
		return
	}
	if v.Max != pattern.Unbounded && v.Max < max(v.Min, 1) {
		m.fail(at, "in {n,m}, m must be at least n, and at least 1")
	}
	v.Reluctant = m.accept("?")
}
