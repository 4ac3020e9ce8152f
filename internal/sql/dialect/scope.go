package dialect

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"serac/internal/sql/duck"
	"serac/internal/sql/syntax"
)

// scope is what the names of an expression can mean.
type scope struct {
	outer *scope
	// caller is the scope of a function's call. The body cannot name its columns, but the arguments do.
	caller *scope
	with   []entry
	items  []*item
	// outputs are the items of the select list so far, and aliased those of the default dialect that end with their name.
	outputs, aliased []output
	variables        map[string]*value // by lower-case name
	groups           []*syntax.Expr
	frames           []*syntax.Over
	window           *groupWindow
	// only, if set, is a condition on the rows of each aggregate.
	only *value
	// matching says that a column may follow the name of a pattern's variable.
	matching bool
}

// entry is one of a WITH clause.
type entry struct {
	name  string
	sql   *value // with its name
	facts factsOf
}

// item is one of a FROM clause.
type item struct {
	alias   string
	columns func() []column
}

type column struct {
	duck.Column
	facts facts
}

type output struct {
	name  string
	value *value
}

func (s *scope) variable(name string) *value {
	for ; s != nil; s = s.outer {
		if v := s.variables[strings.ToLower(name)]; v != nil {
			return v
		}
	}
	return nil
}

func (s *scope) inMatch() bool { return s != nil && (s.matching || s.outer.inMatch()) }

func (s *scope) entry(name string) *entry {
	for ; s != nil; s = s.outer {
		for _, e := range slices.Backward(s.with) {
			if strings.EqualFold(e.name, name) {
				return &e
			}
		}
	}
	return nil
}

// found is the column at the start of a dotted name, of which it has used one or two parts.
type found struct {
	name  string
	used  int
	facts facts
	typ   func() duck.Type
}

// column looks in the nearest FROM clause first, and there for a table's name before a column's.
func (c *call) column(path []string) *found {
	for s := c.scope; s != nil; s = s.outer {
		for used := min(len(path), 3); used > 0; used-- {
			for _, it := range s.items {
				if used > 1 && !strings.EqualFold(it.alias, path[used-2]) && (!s.matching || used > 2 || it.find(path[0]) != nil) {
					continue
				}
				if col := it.find(path[used-1]); col != nil {
					return &found{col.Name, used, col.facts, func() duck.Type { return col.Type }}
				}
			}
		}
		for _, o := range s.outputs {
			if strings.EqualFold(o.name, path[0]) {
				return &found{o.name, 1, o.value.facts, func() duck.Type { return c.typeOf(o.value) }}
			}
		}
	}
	return nil
}

func (it *item) find(name string) *column {
	for _, col := range it.columns() {
		if strings.EqualFold(col.Name, name) {
			return &col
		}
	}
	return nil
}

// expanded is a call with the columns, or a struct's fields, in the place of each star.
func (c *call) expanded(e *syntax.Expr) *syntax.Expr {
	copied := *e
	copied.Args = nil
	for _, arg := range e.Args {
		if arg.Kind != syntax.Star {
			copied.Args = append(copied.Args, arg)
		} else if e.Name != "count" || e.Distinct {
			for _, path := range c.pathsOf(arg) {
				copied.Args = append(copied.Args, &syntax.Expr{Kind: syntax.Reference, Pos: arg.Pos, Path: path})
			}
		}
	}
	return &copied
}

func (c *call) pathsOf(star *syntax.Expr) (paths [][]string) {
	for _, it := range c.scope.items {
		if n := len(star.Path); n == 0 || strings.EqualFold(it.alias, star.Path[n-1]) {
			for _, col := range it.columns() {
				paths = append(paths, slices.DeleteFunc([]string{it.alias, col.Name}, func(part string) bool { return part == "" }))
			}
		}
	}
	if paths == nil && star.Path != nil {
		for _, f := range c.typeOf(c.reference(star.Path)).Children {
			paths = append(paths, append(slices.Clone(star.Path), f.Name))
		}
	}
	return paths
}

// columnsOf describes an item of a FROM clause, which may name anything in a scope.
func (t *translator) columnsOf(s *scope, from *value) []duck.Column {
	return t.describeIn(s, spelled(from.at, "SELECT * FROM $1", from))
}

// typeIn asks for the type of an expression that reads a scope.
func (t *translator) typeIn(s *scope, v *value) duck.Type {
	for s.items == nil && s.with == nil && s.aliased == nil && s.around() != nil {
		s = s.around()
	}
	query := spelled(v.at, "SELECT $1", append(s.aliasedFor(v), v))
	if s.items != nil {
		query = spelled(v.at, "$1 FROM $2 GROUP BY ALL", query, standIns(v.at, s))
	}
	columns := t.describeIn(&scope{outer: s.around(), with: s.with}, query)
	return columns[len(columns)-1].Type
}

// aliasedFor gives the earlier items of the select list that an expression may read, and those that they may.
func (s *scope) aliasedFor(v *value) (items []*value) {
	text := strings.ToLower(v.String())
	for _, o := range slices.Backward(s.aliased) {
		isColumn := func(it *item) bool { return it.find(o.name) != nil }
		if hasWord(text, o.name) && !slices.ContainsFunc(s.items, isColumn) {
			items, text = slices.Insert(items, 0, o.value), text+" "+strings.ToLower(o.value.String())
		}
	}
	return items
}

// hasWord compiles no pattern for the many words that are not in the text at all.
func hasWord(text, word string) bool {
	return strings.Contains(text, word) && regexp.MustCompile(`(^|\W)`+regexp.QuoteMeta(word)+`($|\W)`).MatchString(text)
}

func (s *scope) around() *scope {
	if s.outer != nil {
		return s.outer
	}
	return s.caller
}

func (t *translator) describeIn(s *scope, query *value) []duck.Column {
	for ; s != nil; s = s.around() {
		if s.items != nil {
			query = spelled(query.at, "SELECT serac_inner.* FROM $1, LATERAL ($2) AS serac_inner", standIns(query.at, s), query)
		}
		for _, e := range slices.Backward(s.with) {
			query = spelled(query.at, "WITH RECURSIVE $1 SELECT * FROM ($2)", e.sql, query)
		}
	}
	return t.describe(query)
}

// standIns is a FROM clause of NULLs with the names and types of a scope's.
func standIns(at syntax.Pos, s *scope) *value {
	var tables []*value
	for _, it := range s.items {
		var nulls []*value
		for _, col := range it.columns() {
			nulls = append(nulls, spelled(at, "CAST(NULL AS $1) AS $2", col.Type, duck.Ident(col.Name)))
		}
		tables = append(tables, spelled(at, "(SELECT $1)$2", nulls, alias(it.alias, nil)))
	}
	return joined(at, ", ", tables)
}

func alias(name string, columns []string) string {
	switch {
	case columns != nil && name == "":
		return alias("serac_item", columns)
	case columns != nil:
		return alias(name, nil) + "(" + duck.Idents(columns) + ")"
	case name != "":
		return " AS " + duck.Ident(name)
	}
	return ""
}

// newItem describes one, when it is first needed. names replace those of its first columns.
func newItem(name string, names []string, known factsOf, describe func() []duck.Column) *item {
	return &item{name, sync.OnceValue(func() (columns []column) {
		for i, c := range describe() {
			if columns = append(columns, column{c, known.of(c.Name)}); i < len(names) {
				columns[i].Name = names[i]
			}
		}
		return columns
	})}
}
