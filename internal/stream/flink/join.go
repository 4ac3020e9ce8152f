package flink

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"serac/internal/base/eventtime"
	"serac/internal/sql/sqltree"
	"serac/internal/sql/syntax"
)

// pairing is a join as the user wrote it, or a subquery that acts as one.
type pairing struct {
	// kind is INNER, LEFT, RIGHT, FULL, SEMI or ANTI.
	kind        string
	left, right func(reading) relation
	// on is the conjuncts of its condition, and where those of the clause that filters its rows.
	on, where []sqltree.Node
	using     []string
	natural   bool
	// asOf says that it takes the right side's latest row, and at is the time of that if the condition does not tell.
	asOf bool
	at   sqltree.Node
	// nested says that the right side is a subquery, whose names win. also gives one more term of the condition.
	nested bool
	also   func(left, both *scope) []value
}

func (p *pairing) filters() bool { return p.kind == "SEMI" || p.kind == "ANTI" }

func (t *translator) joinOf(ref sqltree.Node, where []sqltree.Node, r reading) relation {
	p := &pairing{kind: ref.Text("join_type"), on: ref.Child("condition").Conjuncts(), using: ref.Texts("using_columns")}
	switch method := ref.Text("ref_type"); method {
	case "REGULAR", "CROSS", "NATURAL", "ASOF":
		p.natural, p.asOf = method == "NATURAL", method == "ASOF"
	default:
		t.refuse("this kind of join", "join ON a condition")
	}
	if i := slices.IndexFunc(p.on, func(n sqltree.Node) bool { return n.Text("function_name") == syntax.AsOf }); i >= 0 {
		p.asOf, p.at = true, p.on[i].Arguments()[0]
		p.on = slices.Delete(p.on, i, i+1)
	}
	if p.kind == "INNER" && !p.asOf {
		p.where = where
	}
	p.left = func(r reading) relation { return t.from(ref.Child("left"), where, r) }
	p.right = func(r reading) relation { return t.from(ref.Child("right"), p.where, r) }
	return t.join(p, r)
}

// over is the scope of the condition.
func (p *pairing) over(t *translator, left, right relation) *scope {
	if p.nested {
		left, right = right, left
	}
	return &scope{translator: t, from: relation{columns: slices.Concat(left.columns, right.columns)}}
}

// join translates one by the kind that its sides and its condition make it.
func (t *translator) join(p *pairing, r reading) relation {
	var left, right relation
	var inWindows, inInterval bool
	t.trial(func() {
		left, right = p.left(r), p.right(r)
		if p.natural {
			p.using = nil
			for _, c := range left.columns {
				if _, shared := find(right.columns, "", c.name); shared && !c.merged {
					p.using = append(p.using, c.name)
				}
			}
		}
		inWindows = !p.asOf && t.inWindows(p, left, right)
		left, _ = t.apart(left, "")
		right, _ = t.apart(right, "")
		_, inInterval = t.intervalOf(p, left, right)
	})
	if inWindows {
		return t.windowJoin(p, p.left(r), p.right(r))
	}
	t.mustBeAnew("this join", "join two streams ON their window_start and window_end")
	if p.asOf || inInterval {
		r.onTime = true
	} else {
		left, _ = t.apart(p.left(r).untimed(), "")
		right, _ = t.apart(p.right(r).untimed(), "")
		result := t.joined(p, left, right, nil)
		result.retracts = result.retracts || p.kind != "INNER" && p.kind != "SEMI"
		return result
	}
	left, _ = t.apart(p.left(r), "")
	right, _ = t.apart(p.right(r), "")
	if p.asOf {
		return t.temporalJoin(p, left, right)
	}
	return t.intervalJoin(p, left, right)
}

// terms translates the condition. The sides are apart.
func (t *translator) terms(p *pairing, left, right relation) (terms []value) {
	both := p.over(t, left, right)
	for _, name := range p.using {
		l, _ := find(left.columns, "", name)
		r, _ := find(right.columns, "", name)
		terms = append(terms, t.compare("=", l, r))
	}
	for _, conjunct := range p.on {
		terms = append(terms, both.condition(conjunct))
	}
	if p.also != nil {
		terms = append(terms, p.also(&scope{translator: t, from: left}, both)...)
	}
	return terms
}

// joined spells the join of two sides that are apart, with some terms of ours in its condition. It carries nothing.
func (t *translator) joined(p *pairing, left, right relation, ours []string) relation {
	condition := cmp.Or(strings.Join(slices.Concat(ours, spellings(t.terms(p, left, right))), "\n  AND "), "TRUE")
	result := relation{columns: t.joinedColumns(p, left, right), combined: true, retracts: left.retracts || right.retracts}
	if p.filters() {
		result.sql = t.filter(p, left, right, condition)
	} else {
		result.sql = joinOn(left.sql, p.kind, right.sql, condition)
	}
	return result
}

func joinOn(left, kind, right, condition string) string {
	return bracket(selectFrom([]string{"*"}, fmt.Sprintf("%s %s JOIN %s\nON %s", left, kind, right, condition), ""))
}

// filter is a semi or anti join. An inner join finds the rows that match, and a second looks each row up among those.
// Flink's EXISTS takes no OR, and would judge a source's rows a second time.
func (t *translator) filter(p *pairing, left, right relation, condition string) string {
	own, matched := t.extend(&left, "row", rowText(left.columns))[0], t.newName("row")
	rows := t.newView("filtered", selectFrom([]string{"*"}, left.sql, ""))
	pairs, items, same := joinOn(rows, "INNER", right.sql, condition), []string{named(own, matched)}, []string{own + " = " + matched}
	for _, bound := range left.bounds {
		name := t.newName("carried")
		items, same = append(items, named(bound, name)), append(same, bound+" = "+name)
	}
	matches := selectFrom(items, pairs, "") + "\nGROUP BY " + strings.Join(append(left.bounds, own), ", ")
	if left.bounds == nil && !left.retracts && !right.retracts { // to Flink a grouping updates its rows
		place := "ROW_NUMBER() OVER (PARTITION BY " + own + " ORDER BY serac_arrival) AS serac_place"
		matches = selectFrom(items, bracket(selectFrom([]string{own, place}, arriving(pairs), "")), "serac_place = 1")
	}
	if p.kind == "SEMI" {
		return joinOn(rows, "INNER", bracket(matches), and(same...))
	}
	return bracket(selectFrom([]string{"*"}, joinOn(rows, "LEFT", bracket(matches), and(same...)), matched+" IS NULL"))
}

// joinedColumns lists a join's columns in the order of SELECT *.
func (t *translator) joinedColumns(p *pairing, left, right relation) []column {
	if p.filters() {
		return slices.Clone(left.columns)
	}
	var columns []column
	for side, r := range []relation{left, right} {
		for _, c := range r.columns {
			shared := !c.merged && slices.ContainsFunc(p.using, func(name string) bool { return strings.EqualFold(name, c.name) })
			if shared && side == 0 && (p.kind == "RIGHT" || p.kind == "FULL") {
				v, _ := find(right.columns, "", c.name)
				if p.kind == "FULL" {
					v = t.coalesce([]value{c.value, v})
				}
				columns, c.merged = append(columns, column{name: c.name, value: v}), true
			}
			c.merged = c.merged || shared && side == 1
			columns = append(columns, c)
		}
	}
	return columns
}

// inWindows tells a join that keeps different windows apart.
func (t *translator) inWindows(p *pairing, left, right relation) bool {
	if left.window.Kind == "" || right.window.Kind == "" {
		return false
	}
	same := func(l, r value) bool {
		return l.bound == r.bound && (l.bound == endColumn || l.bound == startColumn && left.window == right.window && left.window.FixedSize())
	}
	found := slices.ContainsFunc(p.using, func(name string) bool {
		l, _ := find(left.columns, "", name)
		r, _ := find(right.columns, "", name)
		return same(l, r)
	})
	for _, conjunct := range slices.Concat(p.on, p.where) {
		if kind := conjunct.Type(); kind == "COMPARE_EQUAL" || kind == "COMPARE_NOT_DISTINCT_FROM" {
			a, aRight := p.sideOf(conjunct.Child("left"), left, right)
			b, bRight := p.sideOf(conjunct.Child("right"), left, right)
			found = found || aRight != bRight && same(a, b)
		}
	}
	if found && (left.window != right.window || left.window.Kind == eventtime.Session) {
		t.refuse("a join of sessions, or of two kinds or sizes of window,", "write each side to a table, and join those with serac sql")
	}
	return found
}

// sideOf finds the column that an expression is, if it is one, and tells whether the right side has it.
func (p *pairing) sideOf(n sqltree.Node, left, right relation) (v value, isRight bool) {
	names := n.Texts("column_names")
	if len(names) == 0 || len(names) > 2 {
		return value{}, false
	}
	table, name := strings.Join(names[:len(names)-1], ""), names[len(names)-1]
	l, inLeft := find(left.columns, table, name)
	if r, inRight := find(right.columns, table, name); inRight && (!inLeft || p.nested) {
		return r, true
	}
	return l, false
}

// windowJoin is a join of the same windows, which Flink knows by both of their bounds.
func (t *translator) windowJoin(p *pairing, left, right relation) relation {
	l, ofLeft := t.apart(left, "")
	r, ofRight := t.apart(right, "")
	l.bounds = []string{ofLeft[startColumn], ofLeft[endColumn]}
	result := t.joined(p, l, r, []string{ofLeft[startColumn] + " = " + ofRight[startColumn], ofLeft[endColumn] + " = " + ofRight[endColumn]})
	result.window = left.window
	if p.kind != "FULL" {
		result.clocks = left.clocks[:min(len(left.clocks), len(right.clocks))]
	}
	items := []string{"*"}
	for _, name := range result.carried() {
		either := "COALESCE(" + ofLeft[name] + ", " + ofRight[name] + ")"
		items = append(items, named(cmp.Or(map[string]string{"RIGHT": ofRight[name], "FULL": either}[p.kind], ofLeft[name]), name))
	}
	result.sql = bracket(selectFrom(items, result.sql, ""))
	// The bounds of a side that is in every row are the join's own.
	bounds := map[string]value{}
	for i, c := range left.columns {
		if c.bound != "" && p.kind != "RIGHT" && p.kind != "FULL" {
			bounds[l.columns[i].sql] = c.value
		}
	}
	for i, c := range right.columns {
		if c.bound != "" && (p.kind == "INNER" || p.kind == "RIGHT") {
			bounds[r.columns[i].sql] = c.value
		}
	}
	for i, c := range untimed(result.columns) {
		if bound, ok := bounds[c.sql]; ok {
			c.value = bound
		}
		if len(result.clocks) == 0 {
			c.clock = ""
		}
		result.columns[i] = c
	}
	return result
}
