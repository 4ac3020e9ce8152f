package flink

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"serac/internal/sql/sqltree"
)

// overs lists the calls with an OVER clause in a SELECT's items and QUALIFY.
func overs(n sqltree.Node) (calls []sqltree.Node) {
	for _, item := range append(n.List("select_list"), n.Child("qualify")) {
		item.Walk(func(below sqltree.Node) bool {
			if below.Class() == "WINDOW" {
				calls = append(calls, below)
			}
			return below.Class() != "SUBQUERY"
		})
	}
	return calls
}

// byEventTime is the event time by which a call orders its rows first, upwards. It has no clock if there is none.
func byEventTime(call sqltree.Node, from relation) value {
	orders := call.List("orders")
	if len(orders) == 0 || orders[0].Text("type") == "DESCENDING" || from.window.Kind != "" {
		return value{}
	}
	v, _ := new(pairing).sideOf(orders[0].Child("expression"), from, relation{})
	return v
}

// timed tells a SELECT whose every OVER goes by event time.
func timed(n sqltree.Node, from relation) bool {
	calls := overs(n)
	other := func(call sqltree.Node) bool { return byEventTime(call, from).clock == "" }
	return len(calls) > 0 && !groups(n) && !slices.ContainsFunc(calls, other)
}

// sorted has a relation that is apart give each key's rows in order: by a clock, by some more keys, and then as their source had them.
// Flink's OVER takes only the clock. A pattern that every row matches takes the rest.
func (t *translator) sorted(r relation, keys []string, clock string, order []sortKey) relation {
	input := since1971(r, clock)
	r.clocks, r.columns = []string{clock}, slices.Clone(r.columns)
	keepClocks(&r, clock)
	measures := []string{"MATCH_ROWTIME() AS " + clock}
	for _, name := range r.names()[1:] {
		measures = append(measures, "A."+name+" AS "+name)
	}
	r.sql = t.matching(input, keys, clock, order, "MEASURES "+strings.Join(measures, ", ")+"\nPATTERN (A) DEFINE A AS TRUE")
	return r
}

// matching is a MATCH_RECOGNIZE of a relation that is apart. It and its input are views, since Flink cannot validate one twice.
func (t *translator) matching(r relation, keys []string, clock string, order []sortKey, rest string) string {
	by := []string{clock}
	for _, key := range order {
		by = append(by, t.extend(&r, "order", key.sql)[0]+key.direction)
	}
	rows := t.newView("pattern input", selectFrom([]string{"*"}, r.sql, ""))
	clause := bracket(partitionBy(keys) + "ORDER BY " + strings.Join(append(by, r.places...), ", ") + "\n" + rest)
	return t.newView("matches", selectFrom([]string{"*"}, rows+" MATCH_RECOGNIZE "+clause, ""))
}

func partitionBy(keys []string) string {
	if len(keys) == 0 {
		return ""
	}
	return "PARTITION BY " + strings.Join(keys, ", ") + " "
}

// overTime computes each call of a timed SELECT as a column. from is apart, and has had its WHERE. The values are by each call's SQL.
func (t *translator) overTime(n sqltree.Node, from relation) (relation, map[string]value) {
	values, sortedBy, calls := map[string]value{}, "", overs(n)
	var keys []string
	var computed []column // no name reaches them
	for _, call := range calls {
		if _, done := values[t.spelled(call)]; done {
			continue
		}
		leave := t.enter(call)
		s, eventTime := &scope{translator: t, from: from}, byEventTime(call, from)
		if eventTime.clock == "" {
			t.refuse("OVER by two event times in one SELECT", "give each a query of its own")
		}
		var partitions []string
		for _, key := range s.all(call.List("partitions")) {
			if !key.constant() {
				partitions = append(partitions, asKey(t.usable(key)).sql)
			}
		}
		order := append([]sortKey{{sql: eventTime.sql}},
			sortKeys(call.List("orders")[1:], func(n sqltree.Node) value { return t.usable(s.expression(n)) })...)
		if by := fmt.Sprint(partitions, order); by != sortedBy {
			sortedBy, keys = by, t.extend(&from, "key", partitions...)
			from.columns = append(from.columns, computed...)
			from, computed = t.sorted(from, keys, eventTime.clock, order), nil
		}
		frame := t.frame(call, &from, eventTime)
		s.over = fmt.Sprintf(" OVER (%sORDER BY %s %s)", partitionBy(keys), eventTime.clock, frame)
		s.from.retracts = !strings.Contains(frame, "UNBOUNDED")
		v := s.overCall(call)
		v = value{sql: t.extend(&from, "over", v.sql)[0], typ: v.typ}
		values[t.spelled(call)], computed = v, append(computed, column{merged: true, value: v})
		leave()
	}
	from.combined = true
	return from, values
}

// frame spells the rows that a call looks at.
func (t *translator) frame(call sqltree.Node, from *relation, eventTime value) string {
	if call.Text("exclude_clause") != "NO_OTHER" || call.Flag("ignore_nulls") || len(call.List("arg_orders")) > 0 {
		t.refuse("OVER with EXCLUDE, IGNORE NULLS or an ORDER BY among its arguments", "")
	}
	s, start, end := &scope{translator: t}, call.Text("start"), call.Text("end")
	switch arguments := call.Arguments(); call.Type() {
	case "WINDOW_ROW_NUMBER":
		return "ROWS UNBOUNDED PRECEDING"
	case "WINDOW_LAG":
		return fmt.Sprintf("ROWS %d PRECEDING", t.lagged(arguments))
	case "WINDOW_AGGREGATE":
	default:
		t.refuse(call.Text("function_name")+"() OVER (…)", "by event time, aggregates, row_number() and lag() can")
	}
	switch {
	case end == "CURRENT_ROW_ROWS" && start == "UNBOUNDED_PRECEDING":
		return "ROWS UNBOUNDED PRECEDING"
	case end == "CURRENT_ROW_ROWS" && start == "EXPR_PRECEDING_ROWS":
		return fmt.Sprintf("ROWS %d PRECEDING", t.integer(s.expression(call.Child("start_expr")), "a number of rows"))
	case end != "CURRENT_ROW_RANGE" || start != "UNBOUNDED_PRECEDING" && start != "EXPR_PRECEDING_RANGE":
		t.refuse("this frame", "one from n PRECEDING or UNBOUNDED PRECEDING to CURRENT ROW can, by ROWS or RANGE")
	case len(call.List("orders")) > 1:
		t.refuse("a RANGE, which is the default frame, by more than the event time", "add ROWS UNBOUNDED PRECEDING")
	}
	from.sql = bracket(selectFrom([]string{"*"}, from.sql, inMilliseconds(eventTime, "a RANGE")))
	if start == "UNBOUNDED_PRECEDING" {
		return "RANGE UNBOUNDED PRECEDING"
	}
	return "RANGE " + t.wholeLength(t.lengthOf(s.expression(call.Child("start_expr")), eventTime), "a RANGE") + " PRECEDING"
}

// lengthOf is a constant interval, as it moves a time.
func (t *translator) lengthOf(interval, moved value) time.Duration {
	return (&call{translator: t, result: moved.typ}).length(interval)
}

// wholeLength spells one that Flink's timed steps take.
func (t *translator) wholeLength(length time.Duration, what string) string {
	if length <= 0 || length%time.Millisecond != 0 || length > mostDays*24*time.Hour {
		t.refuse(what+" of this length", fmt.Sprintf("give it from 1 millisecond to %d days, in whole milliseconds", mostDays))
	}
	return interval(length)
}

// lagged is how many rows back lag() looks.
func (t *translator) lagged(arguments []sqltree.Node) int64 {
	if len(arguments) < 2 {
		return 1
	}
	rows := t.integer((&scope{translator: t}).expression(arguments[1]), "lag()'s number of rows")
	if rows < 1 {
		t.refuse("lag() of no earlier row", "")
	}
	return rows
}

// overCall spells a call with the scope's OVER clause.
func (s *scope) overCall(call sqltree.Node) value {
	name := strings.ToLower(call.Text("function_name"))
	switch {
	case call.Type() == "WINDOW_ROW_NUMBER":
		return value{sql: "COUNT(*)" + s.over, typ: bigint}
	case call.Type() == "WINDOW_LAG":
		return s.lag(call.Arguments())
	case aggregates[name] == nil:
		s.refuse("the function "+name+"()", "")
	}
	return s.aggregate(name, call)
}

// lag takes the first of the frame's rows. Flink's own gives rows with one time the same value.
func (s *scope) lag(arguments []sqltree.Node) value {
	v := s.usable(s.expression(arguments[0]))
	otherwise := cast("NULL", v.typ)
	if len(arguments) > 2 {
		otherwise = s.convert(s.expression(arguments[2]), v.typ).sql
	}
	return value{typ: v.typ, sql: fmt.Sprintf("CASE WHEN COUNT(*)%s > %d THEN (ARRAY_AGG(%s)%[1]s)[1] ELSE %[4]s END",
		s.over, s.lagged(arguments), v.sql, otherwise)}
}
