package syntax

import (
	"slices"
	"strings"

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

// renameLambdas puts a prefix before each name that a lambda or a list comprehension binds.
func renameLambdas(w words, prefix string) Text {
	renamed := map[int]bool{}
	for i, t := range w.all {
		open := w.opening(i)
		if open < 0 || !t.is("LAMBDA") && (!t.is("FOR") || !w.word(open).is("[")) {
			continue
		}
		var names []string
		last := i - 1
		for more := true; more && w.word(last+2).isName(); more = w.word(last + 1).is(",") {
			last += 2
			names, renamed[last] = append(names, lower(w.word(last))), true
		}
		scopes := [][2]int{{last + 2, w.nextOf(last+2, ",")}}
		if t.is("FOR") { // its list is outside
			scopes = [][2]int{{open + 1, i}, {w.nextOf(last+3, "IF"), w.closing(open)}}
		}
		for _, scope := range scopes {
			for j := scope[0]; j < scope[1]; j++ {
				renamed[j] = renamed[j] || slices.Contains(names, lower(w.word(j))) && w.isValue(j)
			}
		}
	}
	var edits []Edit
	for i, t := range w.all {
		if name := lower(t); renamed[i] && !strings.HasPrefix(name, "serac_") {
			edits = append(edits, Edit{t.start, t.end, Generated(w.place(i), quoteName(prefix+name))})
		}
	}
	return w.text.Replace(edits...)
}
