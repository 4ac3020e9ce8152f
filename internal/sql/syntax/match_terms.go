package syntax

import (
	"slices"
	"strconv"
	"strings"

	"serac/internal/sql/pattern"
)

// inMeasures stands for the variable whose condition an expression is.
const inMeasures = -1

// termReader cuts a condition or a measure into plain SQL and what reads the match.
type termReader struct {
	*matchParser
	words
	in int
}

func (m *matchParser) terms(text Text, in int) pattern.Expression {
	r := termReader{m, wordsOf(text), in}
	e := pattern.Expression{SQL: m.mark(text)}
	copied := 0
	plain := func(to int) {
		if to > copied {
			e.Terms = append(e.Terms, pattern.Term{SQL: m.mark(text.Slice(copied, to))})
		}
	}
	for i := 0; i < len(r.all); {
		term, end := r.term(i)
		if end == i {
			i++
			continue
		}
		plain(r.all[i].start)
		e.Terms, copied, i = append(e.Terms, term), r.all[end-1].end, end
	}
	plain(len(text.String()))
	return e
}

// qualifier is the variable of A.price or A.* at a token, or pattern.Any.
func (r termReader) qualifier(i int) int {
	if r.word(i).isName() && r.word(i+1).is(".") && !r.word(i-1).is(".") {
		return r.variable(r.word(i).value)
	}
	return pattern.Any
}

var navigation = []string{"first", "last", "prev", "next", "first_value", "last_value", "classifier", "match_rowtime"}

func readsMatch(function string) bool {
	return slices.Contains(navigation, function) || slices.Contains(pattern.Aggregates, function)
}

func (r termReader) refuseOthers(i int) {
	switch name := r.called(i); {
	case r.opensQuery(i):
		r.fail(r.place(i+1), "MATCH_RECOGNIZE cannot hold a subquery; join its value to the rows in a view or subquery first")
	case r.word(i).is("OVER") && r.word(i-1).is(")"):
		r.fail(r.place(i), "MATCH_RECOGNIZE cannot hold OVER; compute this in a view or subquery first")
	case name == "match_number" || name == "match_proctime":
		r.fail(r.place(i), "%s is not supported; MATCH_ROWTIME() tells matches apart by the time of their last row", strings.ToUpper(name))
	}
}

// term reads what starts at a token, and returns the token after it. That is i itself if the token is plain SQL.
func (r termReader) term(i int) (term pattern.Term, end int) {
	r.refuseOthers(i)
	if r.word(i).isAny("RUNNING", "FINAL") && readsMatch(r.called(i+1)) {
		if r.word(i).is("FINAL") && r.in != inMeasures {
			r.fail(r.place(i), "a condition sees only the rows so far; remove FINAL")
		}
		return r.term(i + 1)
	}
	if v := r.qualifier(i); v != pattern.Any {
		if !r.word(i + 2).isName() {
			r.fail(r.place(i), "name one column, as in %s.price; only count takes %[1]s.*", r.word(i).value)
		}
		return pattern.Term{Read: &pattern.Read{Function: pattern.Last, Variable: v, Argument: r.mark(r.between(i+2, i+3))}}, i + 3
	}
	name := r.called(i)
	if !readsMatch(name) {
		return term, i
	}
	end = r.closing(i+1) + 1
	switch name {
	case "classifier":
		return r.classifier(i, end), end
	case "match_rowtime":
		read := pattern.Read{Function: pattern.Last, Variable: pattern.Any, Argument: r.Order[0].SQL}
		if end > i+3 {
			argument, _ := r.onOneRow(i+2, end-1)
			read.Argument = r.mark(argument)
		}
		return pattern.Term{Read: &read}, end
	case "first", "last", "prev", "next":
		return pattern.Term{Read: r.navigate(i)}, end
	case "first_value", "last_value":
		r.fail(r.place(i), "write %s(A.price) here", strings.ToUpper(strings.TrimSuffix(name, "_value")))
	}
	if r.in != inMeasures {
		return pattern.Term{Read: r.running(i, end)}, end
	}
	return r.aggregate(i, end)
}

func (r termReader) classifier(i, end int) pattern.Term {
	if end > i+3 {
		r.fail(r.place(i+2), "CLASSIFIER takes no argument")
	}
	variable := r.in
	if variable == inMeasures { // a match is whole at a row of its last required variable
		for variable = len(r.Variables) - 1; r.Variables[variable].Min == 0; {
			variable--
		}
	}
	return pattern.Term{SQL: r.mark(Generated(r.place(i), " '"+strings.ReplaceAll(r.Variables[variable].Name, "'", "''")+"' "))}
}

// onOneRow takes the variable's name out of an argument.
func (r termReader) onOneRow(from, to int) (argument Text, variable int) {
	variable = pattern.Any
	var edits []Edit
	start := r.word(from).start
	for i := from; i < to; i++ {
		r.refuseOthers(i)
		if name := r.called(i); readsMatch(name) {
			r.fail(r.place(i), "%s cannot stand inside FIRST, LAST or an aggregate, whose argument is computed on one row", strings.ToUpper(name))
		}
		v := r.qualifier(i)
		if v == pattern.Any {
			continue
		}
		if variable != pattern.Any && v != variable {
			r.fail(r.place(i), "this argument is computed on the rows of one variable, and names %s and %s; use a call for each",
				r.Variables[variable].Name, r.Variables[v].Name)
		}
		variable, edits = v, append(edits, Edit{Start: r.word(i).start - start, End: r.word(i+2).start - start})
	}
	return r.between(from, to).Replace(edits...), variable
}

func (r termReader) navigate(i int) *pattern.Read {
	name, arguments := strings.ToUpper(r.called(i)), r.split(i+1)
	if len(arguments) != 1 && len(arguments) != 2 {
		r.fail(r.place(i), "write %s(A.price), or %[1]s(A.price, 1) for an offset", name)
	}
	read := &pattern.Read{Function: pattern.Last}
	switch name {
	case "FIRST":
		read.Function = pattern.First
	case "PREV", "NEXT":
		read.Offset = 1
	}
	if len(arguments) == 2 {
		from, to := arguments[1][0], arguments[1][1]
		n, err := strconv.Atoi(r.word(from).value)
		if err != nil || to != from+1 || r.word(from).kind != numberToken || n > mostOffset {
			r.fail(r.place(from), "an offset is a whole number from 0 to %d", mostOffset)
		}
		read.Offset = n
	}
	argument, variable := r.onOneRow(arguments[0][0], arguments[0][1])
	read.Argument, read.Variable = r.mark(argument), variable
	switch {
	case read.Offset > 0 && name == "NEXT":
		r.fail(r.place(i), "NEXT is not supported, as a match sees only its rows so far; test that row in the next variable's condition")
	case read.Offset > 0 && name == "PREV":
		r.previous(read, r.place(i))
	}
	return read
}

// previous makes a LAST of a PREV whose row is surely in the match. For any other, Flink and the standard disagree.
func (r termReader) previous(read *pattern.Read, at Pos) {
	before := 0
	switch {
	case r.in == inMeasures:
	case read.Variable == r.in || read.Variable == pattern.Any:
		read.Variable = pattern.Any
		for _, v := range r.Variables[:r.in] {
			before += v.Min
		}
	case read.Variable < r.in:
		before = r.Variables[read.Variable].Min - 1
	}
	if read.Offset > before {
		r.fail(at, "PREV can stand only in a condition, and only for a row that the match surely has; start the pattern with a variable "+
			"for that row, or write LAST(price, 1), which is NULL if there is none")
	}
}

// running reads an aggregate in a condition.
func (r termReader) running(i, end int) *pattern.Read {
	name := r.called(i)
	if !slices.Contains(pattern.Running, name) {
		r.fail(r.place(i), "a condition can use the aggregates %s; %s can stand in MEASURES", strings.Join(pattern.Running, ", "), name)
	}
	if r.word(i+2).isAny("DISTINCT", "ALL") || r.word(end).isAny("FILTER", "WITHIN") || len(r.split(i+1)) != 1 {
		r.fail(r.place(i), "an aggregate in a condition takes one argument, with no DISTINCT or FILTER; to leave rows out, use CASE in it")
	}
	argument, variable := r.onOneRow(i+2, end-1)
	if name == "count" && argument.String() == "*" {
		argument = Generated(r.place(i), "1")
	}
	return &pattern.Read{Function: name, Variable: variable, Argument: r.mark(argument)}
}

// aggregate reads one in a measure, with the clauses that follow its brackets.
func (r termReader) aggregate(i, end int) (pattern.Term, int) {
	name, bracket := r.called(i), end-1
	sorted := r.word(i+2).is("DISTINCT") || slices.ContainsFunc(r.all[i:end], func(t token) bool { return t.is("ORDER") })
	if r.word(end).is("WITHIN") && r.word(end+2).is("(") {
		end, sorted = r.closing(end+2)+1, true
	}
	if r.word(end).is("FILTER") && r.word(end+1).is("(") {
		end = r.closing(end+1) + 1
	}
	rest, variable := r.onOneRow(i+1, end)
	if slices.Contains(pattern.Ordered, name) && !sorted {
		arguments, _ := r.onOneRow(i+1, bracket)
		at := len(arguments.String())
		rest = rest.Replace(Edit{Start: at, End: at, With: Generated(r.place(i), " ORDER BY "+pattern.Position)})
	}
	return pattern.Term{Read: &pattern.Read{Function: name, Variable: variable, Argument: r.mark(Join(r.between(i, i+1), rest))}}, end
}
