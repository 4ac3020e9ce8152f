package syntax

import (
	"slices"
	"strings"
)

// levels has each dialect's operators on values, from the loosest to the tightest.
var levels = map[Dialect][][]string{
	Flink: {{"+", "-"}, {"*", "/", "%", "||"}},
	Spark: {{"|"}, {"^"}, {"&"}, {"<<", ">>>", ">>"}, {"+", "-", "||"}, {"*", "/", "%", "div"}},
}

// symbols are the operators of several characters, each before those that it starts with.
var symbols = []string{"<=>", ">>>", "<<", ">>", "<=", ">=", "<>", "!=", "==", "||", "->"}

var comparisons = map[string]string{"=": "=", "==": "=", "<>": "<>", "!=": "<>", "<": "<", "<=": "<=", ">": ">", ">=": ">=", "<=>": "<=>"}

// operator is the symbol or word that comes next.
func (p *treeParser) operator() string {
	t := p.peek(0)
	if t.kind == symbolToken {
		for _, symbol := range symbols {
			if strings.HasPrefix(p.file.Text[t.start:], symbol) {
				return symbol
			}
		}
	} else if t.kind != wordToken {
		return ""
	}
	return lower(t)
}

// takeOperator consumes the next operator if it is one of these.
func (p *treeParser) takeOperator(choices ...string) string {
	operator := p.operator()
	if !slices.Contains(choices, operator) {
		return ""
	}
	for end := p.peek(0).start + len(operator); !p.done() && p.peek(0).start < end; {
		p.next()
	}
	return operator
}

// since completes an expression that began at a token.
func (p *treeParser) since(first int, e *Expr) *Expr {
	start := p.tokens[first].start
	if e.Start, e.Written = start, p.file.Text[start:p.before(p.at).end]; e.Pos.File == nil {
		e.Pos = Pos{p.file, start}
	}
	return e
}

func applied(at Pos, name string, args ...*Expr) *Expr { return &Expr{Pos: at, Name: name, Args: args} }

func (p *treeParser) expr() *Expr {
	defer p.nest()()
	if p.dialect == DuckDB {
		return p.opaque()
	}
	return p.chain("or", func() *Expr { return p.chain("and", p.negation) })
}

func (p *treeParser) exprs() (list []*Expr) {
	for more := true; more; more = p.accept(",") {
		list = append(list, p.expr())
	}
	return list
}

func (p *treeParser) chain(word string, term func() *Expr) *Expr {
	first := p.at
	terms := []*Expr{term()}
	for p.accept(word) {
		terms = append(terms, term())
	}
	if len(terms) == 1 {
		return terms[0]
	}
	return p.since(first, &Expr{Name: word, Args: terms})
}

func (p *treeParser) negation() *Expr {
	first := p.at
	if p.accept("NOT") || p.dialect == Spark && p.takeOperator("!") != "" {
		defer p.nest()()
		return p.since(first, &Expr{Name: "not", Args: []*Expr{p.negation()}})
	}
	e := p.operand(0)
	for {
		at := p.pos()
		if name := comparisons[p.operator()]; name != "" {
			p.takeOperator(p.operator())
			e = p.since(first, applied(at, name, e, p.operand(0)))
		} else if test := p.predicate(e); test != nil {
			e = p.since(first, test)
		} else {
			return e
		}
	}
}

// predicate reads IS, IN, BETWEEN, LIKE and their kin after a value, or gives nil.
func (p *treeParser) predicate(value *Expr) (e *Expr) {
	first, at := p.at, p.pos()
	is := p.accept("IS")
	negated := p.accept("NOT")
	switch {
	case is:
		e = p.isTest(at, value)
	case p.accept("BETWEEN"):
		e = applied(at, "between")
		if !p.accept("ASYMMETRIC") && p.accept("SYMMETRIC") {
			e.Name = "between symmetric"
		}
		low := p.operand(0)
		p.expect("AND")
		e.Args = []*Expr{value, low, p.operand(0)}
	case p.accept("IN"):
		if e = applied(at, "in", value); p.seesSubquery() {
			e.Args = append(e.Args, p.primary())
			e.Name = "in subquery"
		} else {
			p.list(func() { e.Args = append(e.Args, p.expr()) })
		}
	case p.peek(0).isAny("LIKE", "ILIKE") && p.peek(1).isAny("ANY", "SOME", "ALL") && p.peek(2).is("("):
		name, word := lower(p.next()), map[bool]string{true: "and", false: "or"}[p.next().is("ALL")]
		e = applied(at, word)
		p.list(func() { e.Args = append(e.Args, negate(applied(at, name, value, p.expr()), negated)) })
		return e
	case p.peek(0).isAny("LIKE", "OVERLAPS"), p.dialect == Spark && p.peek(0).isAny("ILIKE", "RLIKE", "REGEXP"), p.sees("SIMILAR", "TO"):
		e = applied(at, lower(p.next()), value)
		p.accept("TO")
		if e.Args = append(e.Args, p.operand(0)); p.accept("ESCAPE") {
			e.Args = append(e.Args, p.operand(0))
		}
	default:
		p.at = first
		return nil
	}
	if negated && strings.HasPrefix(e.Name, "is ") {
		e.Name = "is not" + e.Name[2:]
		return e
	}
	return negate(e, negated)
}

func negate(e *Expr, negated bool) *Expr {
	if negated {
		return applied(e.Pos, "not", e)
	}
	return e
}

func (p *treeParser) isTest(at Pos, value *Expr) *Expr {
	switch {
	case p.accept("DISTINCT", "FROM"):
		return applied(at, "is distinct from", value, p.operand(0))
	case p.accept("JSON"):
		kind := &Expr{Kind: Literal, Pos: at, Name: "string", Value: p.takeOperator("value", "scalar", "array", "object")}
		return applied(at, "is_json", value, kind)
	case p.accept("UNKNOWN"):
		return applied(at, "is null", value)
	case !p.peek(0).isAny("NULL", "TRUE", "FALSE"):
		p.expected("NULL, TRUE, FALSE or DISTINCT FROM")
	}
	return applied(at, "is "+lower(p.next()), value)
}

// operand reads values joined by the operators of a level, and tighter ones.
func (p *treeParser) operand(level int) *Expr {
	if level == len(levels[p.dialect]) {
		return p.signed()
	}
	first := p.at
	e := p.operand(level + 1)
	for {
		at, operator := p.pos(), p.takeOperator(levels[p.dialect][level]...)
		if operator == "" {
			return e
		}
		e = p.since(first, applied(at, operator, e, p.operand(level+1)))
	}
}

func (p *treeParser) signed() *Expr {
	first, at := p.at, p.pos()
	if p.sees("-") && p.peek(1).kind == numberToken {
		p.next()
		e := p.number()
		e.Value = "-" + e.Value
		return p.postfix(first, p.since(first, e))
	}
	if sign := p.takeOperator("-", "+", "~"); sign != "" {
		defer p.nest()()
		return p.since(first, applied(at, sign, p.signed()))
	}
	return p.postfix(first, p.primary())
}

func (p *treeParser) postfix(first int, e *Expr) *Expr {
	for {
		switch at := p.pos(); {
		case p.accept("["):
			e = applied(at, "[]", e, p.expr())
			p.expect("]")
		case p.peek(1).isName() && p.accept("."):
			e = applied(at, ".", e)
			e.Value = p.next().value
		case p.dialect == Spark && p.accept("::"):
			e = applied(at, "cast", e)
			e.Type = p.castTarget()
		default:
			return e
		}
		p.since(first, e)
	}
}

func (p *treeParser) seesSubquery() bool {
	return p.sees("(") && (p.peek(1).isAny("SELECT", "WITH", "VALUES", "FROM", "TABLE") || p.peek(1).is("(") && p.opensTerms())
}

// opensTerms tells ((SELECT 1) UNION …) from ((SELECT 1) + 2).
func (p *treeParser) opensTerms() bool {
	w := words{all: p.tokens}
	return w.word(w.closing(p.at+1)+1).isAny("UNION", "INTERSECT", "EXCEPT", "MINUS", "ORDER", "LIMIT")
}

// bare are the functions that need no brackets.
var bare = strings.Fields("current_date current_time current_timestamp current_user localtime localtimestamp")

func (p *treeParser) primary() *Expr {
	first, t := p.at, p.peek(0)
	if t.kind == endToken {
		p.expected("an expression")
	}
	e := p.constant()
	switch {
	case e != nil:
	case p.seesSubquery():
		e = &Expr{Kind: Subquery, Query: p.bracketed()}
	case p.sees("("):
		if e = p.arguments("row"); len(e.Args) == 1 && e.Args[0].Alias == "" {
			e = e.Args[0]
		}
	case p.accept("CASE"):
		e = p.cases()
	case t.is("EXISTS") && p.peek(1).is("(") && p.peek(2).isAny("SELECT", "WITH", "VALUES", "FROM", "("):
		p.next()
		e = &Expr{Name: "exists subquery", Args: []*Expr{p.primary()}}
	case p.dialect == Flink && t.isAny("ARRAY", "MAP") && p.peek(1).is("["):
		p.at += 2
		e = &Expr{Name: lower(t), Args: p.exprs()}
		p.expect("]")
	case p.sees("$") && p.peek(1).is("SUM0"):
		p.at += 2
		e = p.function("sum0")
	case t.isName() && p.peek(1).is("("):
		e = p.function(lower(p.next()))
	case p.seesSystemFunction():
		e = p.function("system." + p.systemFunction())
	case t.is("duckdb") && p.peek(1).is(".") && p.peek(3).is("("):
		p.at += 2
		e = p.function("duckdb." + lower(p.next()))
	case t.kind == wordToken && slices.Contains(bare, lower(t)):
		e = &Expr{Name: lower(p.next())}
	case t.is("*"), t.isName() && !t.isAny(clauseWords...), t.is("WINDOW"):
		e = p.reference()
	default:
		p.expected("an expression")
	}
	return p.since(first, e)
}

func (p *treeParser) reference() *Expr {
	e := &Expr{Kind: Reference}
	for more := true; more; more = p.accept(".") {
		if p.accept("*") {
			e.Kind = Star
			if p.sees("EXCEPT", "(") && !p.peek(2).isAny("SELECT", "WITH") {
				p.next()
				e.Args = p.arguments("except").Args
			}
			break
		}
		e.Path = append(e.Path, p.identifier("a column"))
	}
	return e
}

// cases gives each condition and its result, and then that of ELSE.
func (p *treeParser) cases() *Expr {
	e := &Expr{Name: "case"}
	var subject *Expr
	if !p.sees("WHEN") {
		subject = p.expr()
	}
	for first := true; first || p.sees("WHEN"); first = false {
		at := p.pos()
		p.expect("WHEN")
		condition := applied(at, "or", p.exprs()...)
		for i := 0; subject != nil && i < len(condition.Args); i++ {
			condition.Args[i] = applied(at, "=", subject, condition.Args[i])
		}
		p.expect("THEN")
		e.Args = append(e.Args, condition, p.expr())
	}
	if p.accept("ELSE") {
		e.Args = append(e.Args, p.expr())
	}
	p.expect("END")
	return e
}

// opaque reads an expression of the default dialect, up to a comma or the next clause. In a select list its alias is part of it.
func (p *treeParser) opaque() *Expr {
	first, copied, e := p.at, p.at, &Expr{Kind: Opaque}
	var calls [][3]int // each one's part, and its tokens
	for depth := 0; !p.done() && (depth > 0 || !p.endsOpaque(p.at == first)); {
		subquery := p.seesSubquery()
		if !subquery && !p.seesGained() {
			if t := p.next(); t.isAny("(", "[", "{") {
				depth++
			} else if t.isAny(")", "]", "}") {
				depth--
			}
			continue
		}
		start, part := p.at, Part{}
		if p.at > copied {
			e.Parts = append(e.Parts, Part{Text: p.verbatim(copied)})
		}
		if subquery {
			part.Expr = p.since(start, &Expr{Kind: Subquery, Query: p.bracketed()})
		} else {
			part.Expr = p.since(start, p.function(lower(p.next())))
			calls = append(calls, [3]int{len(e.Parts), start, p.at})
		}
		e.Parts, copied = append(e.Parts, part), p.at
	}
	lambdas := words{all: p.tokens}.lambdas(first, p.at)
	for _, call := range calls {
		e.Parts[call[0]].Expr = p.within(lambdas, e.Parts[call[0]].Expr, call[1], call[2])
	}
	switch last := p.before(p.at); {
	case p.at == first:
		p.expected("an expression")
	case len(e.Parts) == 1 && copied == p.at:
		return e.Parts[0].Expr
	case p.at == first+1 && last.kind == stringToken:
		return p.since(first, &Expr{Kind: Literal, Name: "string", Value: last.value})
	case p.tokens[first].is("INTERVAL") && p.at == first+3 && last.kind == wordToken:
		p.at = first
		return p.since(first, p.constant())
	case p.at > copied:
		e.Parts = append(e.Parts, Part{Text: p.verbatim(copied)})
	}
	if name, err := ParseName(p.since(first, e).Written, e.Pos); err == nil {
		e.Path = name.Parts
	} else if last := p.before(p.at); last.isName() && (p.before(p.at-1).isName() || words{all: p.tokens}.followsOperand(p.at-1)) {
		e.Value = lower(last)
	}
	return e
}

func (p *treeParser) endsOpaque(first bool) bool {
	t, before := p.peek(0), p.before(p.at)
	switch {
	case before.isAny(".", "AS"), t.is("FROM") && before.is("DISTINCT"), t.is("GROUP") && before.is("WITHIN"):
		return false
	case t.isAny("LEFT", "RIGHT") && p.peek(1).is("("), t.is("WINDOW") && first:
		return false
	}
	return t.isAny(",", ")", "]", "}", "ASC", "DESC", "NULLS", "TO", "ROWS", "RANGE") && !p.peek(1).is("(") || t.isAny(",", ")") || t.isAny(clauseWords...)
}

func (p *treeParser) seesGained() bool {
	name, before, w := lower(p.peek(0)), p.before(p.at), words{all: p.tokens}
	switch f := p.functions[name]; {
	case !p.peek(0).isName() || !p.peek(1).is("(") || before.isAny(".", "::", "AS") || w.followsOperand(p.at):
		return false
	case f != nil:
		return f.Body.Unbound()
	case name == "array":
		return !p.peek(2).isAny("SELECT", "WITH", "FROM", "VALUES", "(")
	}
	return p.seesUnbound() || typeNames[strings.ToUpper(name)] == "" && p.gained(name)
}
