package flink

import (
	"slices"
	"strconv"
	"strings"

	"serac/internal/base/eventtime"
	"serac/internal/sql/sqltree"
)

// aggregated tells an expression with an aggregate of its own SELECT.
func aggregated(n sqltree.Node) (found bool) {
	n.Walk(func(below sqltree.Node) bool {
		found = found || below.Class() == "FUNCTION" && aggregates[strings.ToLower(below.Text("function_name"))] != nil
		return below.Class() != "SUBQUERY"
	})
	return found
}

// groups tells a SELECT with a GROUP BY or an aggregate.
func groups(n sqltree.Node) bool {
	return len(n.List("group_expressions")) > 0 || n.Text("aggregate_handling") == "FORCE_AGGREGATES" || n.Child("having") != nil ||
		slices.ContainsFunc(n.List("select_list"), aggregated)
}

// groupsAll tells a SELECT that makes one group of all its rows.
func groupsAll(n sqltree.Node) bool {
	isKey := func(item sqltree.Node) bool {
		return !aggregated(item) && item.Has(func(n sqltree.Node) bool { return n.Class() == "COLUMN_REF" || n.Class() == "STAR" })
	}
	return groups(n) && len(n.List("group_expressions")) == 0 &&
		(n.Text("aggregate_handling") != "FORCE_AGGREGATES" || !slices.ContainsFunc(n.List("select_list"), isKey))
}

// pad adds a row that no aggregate counts to an input that is apart. Without one, Flink's grouping of no rows would give none.
func (s *scope) pad() {
	var nulls []string
	for _, c := range s.from.columns {
		if !c.typeless() {
			nulls = append(nulls, cast("NULL", c.typ))
		}
	}
	s.from.sql = bracket(selectFrom([]string{"*", "TRUE AS serac_counts"}, s.from.sql, "") +
		"\nUNION ALL\nSELECT " + strings.Join(append(nulls, "FALSE"), ", "))
	s.padded, s.updates = true, true
}

// grouping spells the GROUP BY clause, if there is one.
func (s *scope) grouping(n sqltree.Node, distinct bool) string {
	var keys []value
	if distinct || n.Text("aggregate_handling") == "FORCE_AGGREGATES" {
		for _, c := range s.outputs {
			if !c.aggregate && !c.rank {
				keys = append(keys, c.value)
			}
		}
	}
	for _, key := range n.List("group_expressions") {
		if len(n.Indexes("group_sets")) > 1 {
			defer s.enter(key)()
			s.refuse("GROUPING SETS, ROLLUP or CUBE", "write a query for each grouping")
		}
		if i, err := strconv.Atoi(key.Child("literal").Text("text")); err == nil && key.Child("literal").Text("kind") == "INTEGER" {
			keys = append(keys, s.outputs[i-1].value)
		} else {
			keys = append(keys, s.expression(key))
		}
	}
	if keys == nil || s.padded {
		return ""
	}
	inWindows := s.inWindows(keys, "GROUP BY")
	if inWindows {
		s.keys = s.from.carried()
	} else {
		s.from, s.outputs, s.updates = s.from.untimed(), untimed(s.outputs), true
	}
	carried := len(s.keys)
	for _, key := range keys {
		if (key.bound == "" || !inWindows) && !key.constant() && !slices.Contains(s.keys, key.sql) {
			s.keys = append(s.keys, s.usable(key).sql)
			if isFloat(key.typ) && !key.canonical {
				s.floatKeys = append(s.floatKeys, key.sql)
			}
		}
	}
	if s.keys == nil {
		s.refuse("a grouping by constants alone", "leave the GROUP BY out")
	}
	if from := s.from; from.window.Kind == eventtime.Session && (from.grouped || from.ranked ||
		!slices.Equal(sorted(s.keys[carried:]), sorted(from.sessionKeys))) {
		s.refuse("a grouping of sessions by other keys than their PARTITION BY, or a second one,",
			"group by window_start, window_end and just those keys")
	}
	if s.from.sifted != nil { // Flink would apply it first, and so find other sessions
		defer s.enter(s.from.sifted)()
		s.refuse("a WHERE on other columns than a grouped SESSION's keys", "write it as FILTER (WHERE …) on each aggregate, with a HAVING")
	}
	return "\nGROUP BY " + strings.Join(s.keys, ", ")
}

func sorted(texts []string) []string { return slices.Compact(slices.Sorted(slices.Values(texts))) }

// inWindows tells whether a clause's keys keep windows apart, so that adding the bound that they lack changes nothing.
func (s *scope) inWindows(keys []value, clause string) bool {
	has := func(bound string) bool {
		return slices.ContainsFunc(keys, func(key value) bool { return key.bound == bound })
	}
	w := s.from.window
	inWindows := w.Kind != "" && (has(endColumn) || has(startColumn) && w.FixedSize())
	if inWindows && w.Kind == eventtime.Session && !has(startColumn) || !inWindows && !s.anew {
		s.refuse("this "+clause, "name both window_start and window_end in it, unchanged")
	}
	return inWindows
}
