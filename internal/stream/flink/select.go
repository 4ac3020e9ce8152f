package flink

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"serac/internal/base/eventtime"
	"serac/internal/sql/sqltree"
)

// asKey spells a value to group by. Flink compares keys by their bits, so it would
// keep 0 apart from -0, and one NaN from another.
func asKey(v value) value {
	if !isFloat(v.typ) || v.canonical || v.constant() {
		return v
	}
	v.canonical, v.sql = true, fmt.Sprintf("CASE CAST(%s AS STRING) WHEN '-0.0' THEN %s WHEN 'NaN' THEN %s ELSE %[1]s END", v.sql,
		cast("0", v.typ), cast("'NaN'", v.typ))
	return v
}

// keyed spells a value as the GROUP BY does, if it is one of the keys.
func (s *scope) keyed(v value) value {
	if slices.Contains(s.floatKeys, v.sql) {
		return asKey(v)
	}
	return v
}

// selectAndGroup translates a SELECT up to its GROUP BY. The items must spell each
// key as that does, so they are translated again once a floating-point key is found.
func (t *translator) selectAndGroup(n sqltree.Node, from relation) (s *scope, where, grouping string) {
	for floatKeys := []string(nil); ; floatKeys = s.floatKeys {
		s = &scope{translator: t, from: from, floatKeys: floatKeys}
		where = s.selectList(n)
		grouping = s.grouping(n, s.modifiers(n))
		if len(s.floatKeys) == len(floatKeys) {
			return s, where, grouping
		}
	}
}

// selectList translates the items, and returns the WHERE clause.
func (s *scope) selectList(n sqltree.Node) (where string) {
	for _, item := range n.List("select_list") {
		if item.Class() == "STAR" {
			for _, c := range s.star(item) {
				c.value = s.keyed(c.value)
				s.outputs = append(s.outputs, c)
			}
			continue
		}
		name := item.Text("alias")
		if names := item.Texts("column_names"); name == "" && len(names) > 0 {
			name = names[len(names)-1]
		} else if name == "" {
			name = s.spelled(item)
		}
		s.outputs = append(s.outputs, column{name: name, value: s.expression(item)})
	}
	if clause := n.Child("where_clause"); clause != nil {
		condition := s.condition(clause)
		where = condition.sql
		if condition.limits {
			s.from.unlimited = nil
		}
		if s.from.window.Kind == eventtime.Session && !s.from.grouped && !s.wholeSessions(clause) {
			s.from.sifted = clause
		}
	}
	s.checkLimited(s.from)
	return where
}

// wholeSessions tells whether a condition looks only at what a session's rows share.
func (s *scope) wholeSessions(condition sqltree.Node) bool {
	whole := true
	condition.Walk(func(n sqltree.Node) bool {
		if n.Class() == "COLUMN_REF" {
			v := s.expression(n)
			whole = whole && (v.bound != "" || slices.Contains(s.from.sessionKeys, v.sql))
		}
		return whole
	})
	return whole
}

func (s *scope) star(n sqltree.Node) []column {
	defer s.enter(n)()
	table := n.Text("relation_name")
	columns := slices.DeleteFunc(slices.Clone(s.from.columns), func(c column) bool {
		return table != "" && !strings.EqualFold(c.table, table) ||
			slices.ContainsFunc(n.Texts("exclude_list"), func(name string) bool { return strings.EqualFold(name, c.name) })
	})
	if len(columns) == 0 || n.Flag("columns") || n.Child("expr") != nil ||
		len(n.List("replace_list"))+len(n.List("rename_list"))+len(n.List("qualified_exclude_list")) > 0 {
		s.refuse("this form of *", "name the columns")
	}
	return columns
}

// modifiers tells whether the SELECT is DISTINCT. Its order changes nothing, and a job has no LIMIT.
func (s *scope) modifiers(n sqltree.Node) (distinct bool) {
	for _, modifier := range n.List("modifiers") {
		if modifier.Type() == "DISTINCT_MODIFIER" {
			distinct = true
			if len(modifier.List("distinct_on_targets")) > 0 || s.aggregates || s.ranking != "" || n.Child("qualify") != nil ||
				len(n.List("group_expressions")) > 0 {
				s.refuse("DISTINCT with ON, GROUP BY or row_number()", "use row_number() alone, or put the rest in a subquery")
			}
		}
	}
	return distinct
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
	if keys == nil {
		return ""
	}
	bounds := map[string]bool{}
	s.keys = []string{startColumn, endColumn}
	for _, key := range keys {
		bounds[key.bound] = true
		if key.bound == "" && !key.constant() && !slices.Contains(s.keys, key.sql) {
			s.keys = append(s.keys, s.usable(key).sql)
			if isFloat(key.typ) && !key.canonical {
				s.floatKeys = append(s.floatKeys, key.sql)
			}
		}
	}
	s.needBounds(bounds, "GROUP BY")
	if from := s.from; from.window.Kind == eventtime.Session && (from.grouped || from.ranked ||
		!slices.Equal(sorted(s.keys[2:]), sorted(from.sessionKeys))) {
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

// needBounds makes sure that adding the bound that a clause lacks changes nothing. The job's own check leaves only this case.
func (s *scope) needBounds(named map[string]bool, clause string) {
	if !named[startColumn] && !named[endColumn] || s.from.window.Kind == eventtime.Session && (!named[startColumn] || !named[endColumn]) {
		s.refuse("this "+clause, "name both window_start and window_end in it, unchanged")
	}
}

// project names the outputs for the query around this one, and returns the items that compute them.
func (s *scope) project(groups bool) (result relation, items []string) {
	result, items = s.from, []string{timeColumn}
	result.columns, result.sessionKeys, result.unlimited = nil, slices.Clone(s.from.sessionKeys), s.rankedAt
	result.grouped, result.ranked = result.grouped || groups, result.ranked || s.ranking != ""
	if result.window.Kind != "" {
		items = []string{startColumn, endColumn}
	}
	if s.counting && groups {
		items = append(items, "COUNT(*) AS "+rowsColumn)
	} else if s.counting && result.grouped {
		items = append(items, rowsColumn)
	}
	var taken []string
	for _, c := range s.outputs {
		switch {
		case c.bound != "":
		case c.null && spell(c.typ, false) == "": // it gets its type from where it goes
		default:
			name := safeName(c.name)
			for slices.Contains(taken, name) {
				name += "_"
			}
			taken, items = append(taken, name), append(items, named(s.usable(c.value).sql, ident(name)))
			if i := slices.Index(s.from.sessionKeys, c.sql); i >= 0 {
				result.sessionKeys[i] = ident(name)
			}
			c.value = value{sql: ident(name), typ: c.typ, rank: c.rank && s.rankedAt != nil}
		}
		result.columns = append(result.columns, c)
	}
	return result, items
}

// safeName keeps a column's name on one line, and apart from those that Flink or the translation adds.
func safeName(name string) string {
	name = strings.NewReplacer("\n", `\n`, "\r", `\r`).Replace(name)
	if lower := strings.ToLower(name); strings.HasPrefix(lower, "window_") || strings.HasPrefix(lower, "serac_") {
		return "_" + name
	}
	return name
}
