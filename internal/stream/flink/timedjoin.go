package flink

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"serac/internal/sql/sqltree"
)

// timeTerm is a comparison of an event time of each side: the right one's clock, less the left one's, is about operator by.
type timeTerm struct {
	left, right value
	operator    string
	by          time.Duration
}

var mirrored = map[string]string{"=": "=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}

// moved reads an expression as an event time plus a constant. Its value has no clock if it is something else.
func (t *translator) moved(p *pairing, n sqltree.Node, left, right relation) (v value, isRight bool, by time.Duration) {
	sign, arguments := map[string]time.Duration{"+": 1, "-": -1}[n.Text("function_name")], n.Arguments()
	if sign == 0 || len(arguments) != 2 {
		v, isRight = p.sideOf(n, left, right)
		return v, isRight, v.ahead
	}
	if sign > 0 && t.isConstant(arguments[0]) {
		slices.Reverse(arguments)
	}
	if !t.isConstant(arguments[1]) {
		return value{}, false, 0
	}
	length := t.fold(t.spelled(arguments[1]))
	if v, isRight, by = t.moved(p, arguments[0], left, right); v.clock == "" || length.typ.Name != "INTERVAL" {
		return value{}, false, 0
	}
	return v, isRight, by + sign*t.lengthOf(length, v)
}

// timeTerms lists what a conjunct says of the two sides' event times.
func (t *translator) timeTerms(p *pairing, conjunct sqltree.Node, left, right relation) (terms []timeTerm) {
	defer t.enter(conjunct)()
	add := func(x sqltree.Node, operator string, y sqltree.Node) {
		a, aRight, aBy := t.moved(p, x, left, right)
		b, bRight, bBy := t.moved(p, y, left, right)
		switch {
		case a.clock == "" || b.clock == "" || aRight == bRight || mirrored[operator] == "":
		case a.typ.Name != b.typ.Name:
			t.refuse("a comparison of a wall-clock event time with an instant", "declare both with one type")
		case aRight:
			terms = append(terms, timeTerm{b, a, operator, bBy - aBy})
		default:
			terms = append(terms, timeTerm{a, b, mirrored[operator], aBy - bBy})
		}
	}
	if conjunct.Type() == "COMPARE_BETWEEN" {
		add(conjunct.Child("input"), ">=", conjunct.Child("lower"))
		add(conjunct.Child("input"), "<=", conjunct.Child("upper"))
	} else if operator := comparisons[conjunct.Type()]; operator != "" {
		add(conjunct.Child("left"), operator, conjunct.Child("right"))
	}
	return terms
}

// span is how far an interval join's right clock can be ahead of its left one.
type span struct {
	left, right string
	least, most time.Duration
}

// intervalOf finds bounds on both sides of the distance between two event times. The sides are apart.
func (t *translator) intervalOf(p *pairing, left, right relation) (_ span, bounded bool) {
	var terms []timeTerm
	for _, name := range p.using {
		l, _ := find(left.columns, "", name)
		if r, _ := find(right.columns, "", name); l.clock != "" && r.clock != "" && l.typ.Name == r.typ.Name {
			terms = append(terms, timeTerm{l, r, "=", l.ahead - r.ahead})
		}
	}
	for _, conjunct := range slices.Concat(p.on, p.where) {
		terms = append(terms, t.timeTerms(p, conjunct, left, right)...)
	}
	for _, lower := range terms {
		for _, upper := range terms {
			same := lower.left.clock == upper.left.clock && lower.right.clock == upper.right.clock
			if same && lower.operator[0] != '<' && upper.operator[0] != '>' {
				return span{lower.left.clock, lower.right.clock, lower.by, upper.by}, true
			}
		}
	}
	return span{}, false
}

// since1971 stops the job at an earlier event time. Flink's timed steps take the start of 1970 for their first watermark.
func since1971(r relation, clock string) relation {
	ok := orFail(cast(clock, wallClock)+" >= TIMESTAMP '1971-01-01 00:00:00'", cast(clock, varchar),
		" is before 1971, and Flink's timed joins and OVER would lose its row; run the job locally")
	r.sql = bracket(selectFrom([]string{"*"}, r.sql, ok))
	return r
}

// inMilliseconds stops the job at a finer event time, for a step that goes by Flink's clock alone.
func inMilliseconds(eventTime value, step string) string {
	return orFail("DATE_FORMAT("+eventTime.sql+", 'SSSSSS') LIKE '%000'", cast(eventTime.sql, varchar),
		" is finer than a millisecond, which "+step+" on Flink cannot be; compute the event time with date_trunc('millisecond', …)")
}

// onlyClock leaves a relation that is apart one clock. Flink's joins take no more.
func onlyClock(r relation, clock string) relation {
	r.clocks, r.places, r.columns = []string{clock}, nil, slices.Clone(r.columns)
	for i, c := range r.columns {
		if c.clock != clock {
			r.columns[i].clock = ""
		}
	}
	r.sql = bracket(selectFrom(r.names(), r.sql, ""))
	return since1971(r, clock)
}

// keepClocks leaves a join's rows the clocks of the sides that are in every row.
func keepClocks(result *relation, clocks ...string) {
	result.clocks = clocks
	for i, c := range result.columns {
		if !slices.Contains(clocks, c.clock) {
			result.columns[i].clock = ""
		}
	}
}

// intervalJoin gives Flink bounds on its clocks, which are cut to milliseconds. They are a little wide, and the user's own decide.
func (t *translator) intervalJoin(p *pairing, left, right relation) relation {
	s, _ := t.intervalOf(p, left, right)
	if p.kind == "SEMI" { // Flink has no such join that lets rows go
		left, _ = t.apart(left.untimed(), "")
		right, _ = t.apart(right.untimed(), "")
		return t.joined(p, left, right, nil)
	}
	least, most := s.least.Truncate(time.Millisecond)-trail, max(s.least, s.most).Truncate(time.Millisecond)+trail
	// Flink holds its watermark back by the wider bound, and gives a row with no match just after its own. The first must be more.
	switch p.kind {
	case "LEFT", "ANTI":
		least = min(least, -most-trail)
	case "RIGHT":
		most = max(most, -least+trail)
	}
	left, right = onlyClock(left, s.left), onlyClock(right, s.right)
	bounds := []string{fmt.Sprintf("%s BETWEEN %s AND %s", s.right, plus(s.left, least), plus(s.left, most))}
	if p.kind == "ANTI" {
		outer := *p
		outer.kind = "LEFT"
		result := t.joined(&outer, left, right, bounds)
		left.sql, left.combined = bracket(selectFrom(left.names(), result.sql, s.right+" IS NULL")), true
		return left
	}
	result := t.joined(p, left, right, bounds)
	keepClocks(&result, map[string][]string{"INNER": {s.left, s.right}, "LEFT": {s.left}, "RIGHT": {s.right}}[p.kind]...)
	return result
}

// temporalJoin gives each left row the right side's latest row of its key. The sides are apart.
func (t *translator) temporalJoin(p *pairing, left, right relation) relation {
	if p.kind != "INNER" && p.kind != "LEFT" {
		t.refuse("a temporal "+p.kind+" JOIN", "use JOIN or LEFT JOIN")
	}
	times, leftKeys, rightKeys := t.temporalTerms(p, left, right)
	if times.left.clock == "" || times.right.clock == "" || times.operator != "<=" || times.by != 0 || times.left.ahead != times.right.ahead {
		t.refuse("this temporal join", "join the source of the versions itself, and no view of its latest rows, "+
			"FOR SYSTEM_TIME AS OF the left side's event time, or by an ASOF JOIN with o.ts >= r.ts")
	}
	// A left row's microseconds do not matter while the versions have none.
	right.sql = bracket(selectFrom([]string{"*"}, right.sql, inMilliseconds(times.right, "a version in a temporal join")))
	keys := t.extend(&right, "key", rightKeys...)
	// Flink's temporal join would take two NULLs for equal.
	right.sql = bracket(selectFrom([]string{"*"}, right.sql, strings.Join(keys, " IS NOT NULL AND ")+" IS NOT NULL"))
	// Flink passes over a version that is older than the last, so they must come in order.
	right = t.sorted(right, keys, times.right.clock, nil)
	left = onlyClock(left, times.left.clock)
	place := fmt.Sprintf("ROW_NUMBER() OVER (PARTITION BY %s ORDER BY %s DESC) AS serac_place", strings.Join(keys, ", "), times.right.clock)
	latest := selectFrom(append(right.names(), keys...), bracket(selectFrom([]string{"*", place}, right.sql, "")), "serac_place = 1")
	versions := t.newView("versions", latest)
	condition := t.extend(&left, "key", leftKeys...)
	for i, key := range keys {
		condition[i] += " = " + key
	}
	result := relation{columns: t.joinedColumns(p, left, right), combined: true}
	result.sql = bracket(selectFrom([]string{"*"}, fmt.Sprintf("%s AS probes %s JOIN %s FOR SYSTEM_TIME AS OF probes.%s\nON %s",
		left.sql, p.kind, versions, times.left.clock, and(condition...)), ""))
	keepClocks(&result, times.left.clock)
	return result
}

// temporalTerms splits a temporal join's condition into its times and its keys.
func (t *translator) temporalTerms(p *pairing, left, right relation) (times timeTerm, leftKeys, rightKeys []string) {
	addKey := func(l, r value) {
		both := t.toCompare([]value{l, r})
		if isFloat(both[0].typ) || both[0].typ.Name == "STRUCT" {
			t.refuse("a temporal join on a floating-point number or a STRUCT", "cast the key to DECIMAL or STRING")
		}
		leftKeys, rightKeys = append(leftKeys, both[0].sql), append(rightKeys, both[1].sql)
	}
	if p.at != nil {
		times.left, _ = p.sideOf(p.at, left, relation{})
		if i := slices.IndexFunc(right.columns, func(c column) bool { return c.clock != "" }); i >= 0 {
			times.right, times.operator = right.columns[i].value, "<="
		}
	}
	for i, name := range p.using {
		l, _ := find(left.columns, "", name)
		if r, _ := find(right.columns, "", name); i == len(p.using)-1 && p.at == nil {
			times = timeTerm{l, r, "<=", 0}
		} else {
			addKey(l, r)
		}
	}
	both := p.over(t, left, right)
	for _, conjunct := range p.on {
		leave := t.enter(conjunct)
		a, b := conjunct.Child("left"), conjunct.Child("right")
		if p.reads(a, left, right) == 2 {
			a, b = b, a
		}
		if conjunct.Type() == "COMPARE_EQUAL" && p.reads(a, left, right) == 1 && p.reads(b, left, right) == 2 {
			addKey(both.expression(a), both.expression(b))
		} else if terms := t.timeTerms(p, conjunct, left, right); len(terms) == 1 && times.operator == "" {
			times = terms[0]
		} else {
			t.refuse("this condition in a temporal join", "leave only equal keys and the event times in its ON, and put the rest in WHERE")
		}
		leave()
	}
	if leftKeys == nil {
		t.refuse("a temporal join with no key", "add one to its condition, as in ON o.currency = r.currency")
	}
	if times.left.typ.Name != times.right.typ.Name {
		times = timeTerm{}
	}
	return times, leftKeys, rightKeys
}

// reads has the bit 1 if an expression names columns of the left side, and 2 if of the right.
func (p *pairing) reads(n sqltree.Node, left, right relation) (sides int) {
	n.Walk(func(below sqltree.Node) bool {
		switch v, isRight := p.sideOf(below, left, right); {
		case below.Class() != "COLUMN_REF":
		case isRight:
			sides |= 2
		case v.sql != "":
			sides |= 1
		default:
			sides = 3
		}
		return true
	})
	return sides
}
