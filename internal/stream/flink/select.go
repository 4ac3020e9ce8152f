package flink

import (
	"fmt"
	"slices"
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
func (s *scope) selectAndGroup(n sqltree.Node) (done *scope, where, grouping string) {
	for floatKeys := []string(nil); ; floatKeys = done.floatKeys {
		done = new(*s)
		done.floatKeys = floatKeys
		where = done.selectList(n)
		grouping = done.grouping(n, done.modifiers(n))
		if len(done.floatKeys) == len(floatKeys) {
			return done, where, grouping
		}
	}
}

// selectList translates the items, and returns the WHERE clause.
func (s *scope) selectList(n sqltree.Node) (where string) {
	for _, item := range n.List("select_list") {
		if item.Class() == "STAR" {
			for _, c := range s.star(item) {
				c.value, c.merged = s.keyed(c.value), false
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
	return s.where(n)
}

func (s *scope) where(n sqltree.Node) (where string) {
	if clause := n.Child("where_clause"); clause != nil {
		condition := s.condition(clause)
		where = condition.sql
		if condition.limit != "" && s.from.unlimited != nil && s.from.window.Kind == "" {
			place := s.from.columns[slices.IndexFunc(s.from.columns, func(c column) bool { return c.rank })].sql
			rows := bracket(selectFrom([]string{"*", where + " AS serac_kept"}, s.from.sql, ""))
			s.from.sql, where = top(s.from.names(), rows, place, condition.limit), ""
		}
		if condition.limit != "" {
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
		return table != "" && !strings.EqualFold(c.table, table) || table == "" && c.merged ||
			slices.ContainsFunc(n.Texts("exclude_list"), func(name string) bool { return strings.EqualFold(name, c.name) })
	})
	if len(columns) == 0 || n.Flag("columns") || n.Child("expr") != nil ||
		len(n.List("replace_list"))+len(n.List("rename_list"))+len(n.List("qualified_exclude_list")) > 0 {
		s.refuse("this form of *", "name the columns")
	}
	return columns
}

// modifiers tells whether the SELECT is DISTINCT.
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

// project names the outputs for the query around this one, and returns the items that compute them. rankedAt is their row_number(), if any.
func (s *scope) project(groups bool, rankedAt sqltree.Node) (result relation, items []string) {
	result = s.from
	if s.updates {
		result, s.outputs = result.untimed(), untimed(s.outputs)
	}
	result.columns, result.sessionKeys, result.unlimited = nil, slices.Clone(result.sessionKeys), rankedAt
	result.grouped, result.ranked = result.grouped || groups, result.ranked || s.ranking != ""
	result.combined, result.retracts = result.combined || result.grouped || result.ranked, result.retracts || s.updates
	items = result.carried()
	if s.counting && groups {
		items = append(items, "COUNT(*) AS "+rowsColumn)
	} else if s.counting && result.grouped {
		items = append(items, rowsColumn)
	}
	var taken []string
	for _, c := range s.outputs {
		switch {
		case c.bound != "" || c.typeless():
		default:
			name := safeName(c.name)
			for slices.Contains(taken, name) {
				name += "_"
			}
			taken, items = append(taken, name), append(items, named(s.usable(c.value).sql, ident(name)))
			if i := slices.Index(s.from.sessionKeys, c.sql); i >= 0 && !s.updates {
				result.sessionKeys[i] = ident(name)
			}
			c.value = value{sql: ident(name), typ: c.typ, rank: c.rank && rankedAt != nil, clock: c.clock, ahead: c.ahead}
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
