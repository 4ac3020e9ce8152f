package flink

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"serac/internal/sql/sqltree"
)

// sortKey is one of an ORDER BY. Its direction is "" or " DESC".
type sortKey struct{ sql, direction string }

func sortKeys(orders []sqltree.Node, translate func(sqltree.Node) value) (keys []sortKey) {
	for _, item := range orders {
		v := translate(item.Child("expression"))
		if v.constant() || v.bound != "" {
			continue
		}
		// NULLs are placed by a key of their own: the engines' defaults differ.
		keys = append(keys, sortKey{v.sql + " IS NULL", map[bool]string{true: " DESC"}[item.Text("null_order") == "NULLS FIRST"]})
		direction := map[bool]string{true: " DESC"}[item.Text("type") == "DESCENDING"]
		if isFloat(v.typ) {
			keys = append(keys, sortKey{"CAST(" + v.sql + " AS STRING) = 'NaN'", direction})
		}
		keys = append(keys, sortKey{v.sql, direction})
	}
	return keys
}

func (s *scope) numbering(partitions []string, keys []sortKey) string {
	if keys == nil {
		s.refuse("row_number() with no ORDER BY", "say which row comes first")
	}
	order := make([]string, len(keys))
	for i, key := range keys {
		order[i] = key.sql + key.direction
	}
	return fmt.Sprintf("ROW_NUMBER() OVER (%sORDER BY %s)", partitionBy(partitions), strings.Join(order, ", "))
}

// rowNumber is one within each window, or else one that changes as rows come.
func (s *scope) rowNumber(n sqltree.Node) value {
	keys := s.all(n.List("partitions"))
	inWindows := s.inWindows(keys, "PARTITION BY")
	var partitions []string
	if inWindows {
		partitions = []string{startColumn, endColumn}
	}
	for _, key := range keys {
		if (key.bound == "" || !inWindows) && !key.constant() {
			partitions = append(partitions, asKey(s.usable(key)).sql)
		}
	}
	order := sortKeys(n.List("orders"), func(n sqltree.Node) value {
		v := s.usable(s.expression(n))
		if !inWindows {
			v.bound = ""
		}
		return v
	})
	if !inWindows && !s.grouped && order != nil {
		order = append(order, s.tieBreak(n.List("orders")[0])...)
	}
	sql := s.numbering(partitions, order)
	if s.ranking != "" && s.ranking != sql {
		s.refuse("a second row_number() in one SELECT", "")
	}
	s.ranking, s.rankedAt, s.updates = sql, n, s.updates || !inWindows
	return value{sql: sql, typ: bigint, rank: true}
}

// tieBreak orders equal rows as their source had them. Under a time that descends, as for the latest row, the later one is first.
func (s *scope) tieBreak(first sqltree.Node) (keys []sortKey) {
	latest := first.Text("type") == "DESCENDING" && strings.HasPrefix(s.expression(first.Child("expression")).typ.Name, "TIMESTAMP")
	for _, place := range s.from.places {
		keys = append(keys, sortKey{place, map[bool]string{true: " DESC"}[latest]})
	}
	return keys
}

// top selects the ranked rows that have serac_kept, of which none has a place after last. Flink takes a Top 1 by several keys for
// one that never changes, and loses track of one that starts after the first place. So it gets a Top 2 at least, and the
// condition passes through an UNNEST, which keeps it from being made the rank's own.
func top(names []string, ranked, place, last string) string {
	if n, _ := strconv.ParseInt(last, 10, 64); n < 2 {
		last = "2"
	}
	first := bracket(selectFrom([]string{"*", "ARRAY[serac_kept] AS serac_verdicts"}, ranked, place+" <= "+last))
	return bracket(selectFrom(names, first+"\nCROSS JOIN UNNEST(serac_verdicts) AS verdicts(serac_verdict)", "serac_verdict"))
}

func modifier(n sqltree.Node, kind string) sqltree.Node {
	for _, m := range n.List("modifiers") {
		if m.Type() == kind {
			return m
		}
	}
	return nil
}

func limitOf(n sqltree.Node) sqltree.Node { return modifier(n, "LIMIT_MODIFIER") }

// orderItems adds what a query with a LIMIT is ordered by to its outputs, after the first so many.
func (s *scope) orderItems(n sqltree.Node) (shown int) {
	shown = len(s.outputs)
	if limitOf(n) == nil {
		return shown
	}
	for _, item := range modifier(n, "ORDER_MODIFIER").List("orders") {
		by := item.Child("expression")
		v, isOutput := find(s.outputs[:shown], "", strings.Join(by.Texts("column_names"), "."))
		if i, err := strconv.Atoi(by.Child("literal").Text("text")); err == nil && by.Child("literal").Text("kind") == "INTEGER" {
			v = s.outputs[i-1].value
		} else if by.Class() == "STAR" {
			s.refuse("ORDER BY ALL with a LIMIT", "name the columns")
		} else if !isOutput || by.Class() != "COLUMN_REF" {
			v = s.expression(by)
		}
		s.outputs = append(s.outputs, column{name: "order", value: v})
	}
	return shown
}

// limited keeps the rows of a LIMIT. The relation's columns after the first so many are from orderItems.
func (t *translator) limited(n sqltree.Node, r relation, shown int) relation {
	limit := limitOf(n)
	if limit == nil {
		return r
	}
	defer t.enter(limit)()
	t.mustBeAnew("this LIMIT", "")
	if limit.Text("limit_type") != "ROW_COUNT" || limit.Child("limit") == nil {
		t.refuse("a LIMIT that is not a number of rows", "write it as one")
	}
	r, _ = t.apart(r.untimed(), "")
	s, by := &scope{translator: t}, r.columns[shown:]
	skipped := int64(0)
	if limit.Child("offset") != nil {
		skipped = t.integer(s.expression(limit.Child("offset")), "an OFFSET")
	}
	keys := sortKeys(modifier(n, "ORDER_MODIFIER").List("orders"), func(sqltree.Node) (v value) {
		v, by = t.usable(by[0].value), by[1:]
		return v
	})
	place := t.extend(&r, "place", s.numbering(nil, keys))[0]
	r.columns, r.retracts = slices.Clip(r.columns[:shown]), true
	last := fmt.Sprint(skipped + t.integer(s.expression(limit.Child("limit")), "a LIMIT"))
	kept := fmt.Sprintf("%s > %d AND %[1]s <= %[3]s AS serac_kept", place, skipped, last)
	r.sql = top(r.names(), bracket(selectFrom([]string{"*", kept}, r.sql, "")), place, last)
	return r
}
