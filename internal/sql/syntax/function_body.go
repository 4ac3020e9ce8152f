package syntax

import (
	"slices"

	"serac/internal/sql/pattern"
)

// bind finds the parameters in a function's body, and sees to it that no name there can capture one of an argument.
func (p *parser) bind(f *CreateFunction, body Text) {
	prefix := "serac_" + f.Key() + "_"
	f.body = renameLambdas(wordsOf(body), prefix)
	w := wordsOf(f.body)
	subqueryEnd, aggregate := -1, -1
	for i, t := range w.all {
		if i > subqueryEnd && w.opensQuery(i) {
			subqueryEnd = w.closing(i)
		}
		if n := f.parameterNamed(t.value); n >= 0 && w.isValue(i) {
			f.uses, f.enclosed = append(f.uses, use{n, t.start, t.end}), f.enclosed || i < subqueryEnd
		}
		name := w.called(i)
		if i > subqueryEnd && (slices.Contains(pattern.Aggregates, name) || name == "first" || name == "last" || t.is("OVER")) {
			aggregate = i
		}
	}
	if f.enclosed && aggregate >= 0 {
		p.fail(w.place(aggregate), "a function cannot have both an aggregate and a subquery that uses a parameter; make them two functions")
	}
}

// isValue tells whether the name at a token stands where a column could.
func (w words) isValue(i int) bool {
	before, after := w.word(i-1), w.word(i+1)
	switch {
	case !w.word(i).isName(), before.isAny(".", "::", "AS", "JOIN", "COLLATE", "OVER"), after.isAny("(", "=>"), after.kind == stringToken:
		return false
	case w.followsOperand(i), w.word(i-2).is("INTERVAL") && before.isName(): // a unit, or an alias
		return false
	case before.is(")"):
		return w.word(w.opening(i-1) - 1).is("ON") // DISTINCT ON (k) v
	case before.is("(") && w.word(i-2).is("EXTRACT"), after.is(":") && w.word(i+2).is("="):
		return false
	case before.is("FROM"): // a table, unless this is trim(a FROM b) or IS DISTINCT FROM b
		return w.word(i-2).is("DISTINCT") || !w.opensQuery(w.opening(i))
	case after.is(":") && before.isAny("{", ","): // a field's name
		open := w.opening(i)
		return !w.word(open).is("{") || w.word(open-1).is("MAP")
	}
	return true
}

// followsOperand tells whether a literal or a bracket ends just before a token, so that no value can start there.
func (w words) followsOperand(i int) bool {
	before := w.word(i - 1)
	return before.kind == stringToken || before.kind == numberToken || before.is(")") && !w.word(w.opening(i-1)-1).is("ON")
}
