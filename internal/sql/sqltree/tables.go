package sqltree

import (
	"maps"
	"strings"

	"serac/internal/sql/duck"
	"serac/internal/sql/syntax"
)

// Table is a name in a FROM clause.
type Table struct {
	Node Node // the BASE_TABLE
	// CTE is the entry of a WITH clause that the name refers to, or nil.
	CTE Node
}

// Path is the parts of the dotted name.
func (t Table) Path() []string { return t.Node.Child("qualified_name").Texts("path") }

// Name is the name with its place in the user's file.
func (t Table) Name(text syntax.Text) syntax.Name {
	start, _ := t.Node.Span()
	return syntax.Name{Parts: t.Path(), Pos: text.Pos(start)}
}

// Replace is the edit of the parsed text that puts another FROM item, such as a
// query in brackets, in the name's place. The old name stays as its alias.
func (t Table) Replace(text syntax.Text, item syntax.Text) syntax.Edit {
	start, _ := t.Node.Span()
	sql := text.String()
	if alias := t.Node.Text("alias"); alias == "" {
		item = item.Wrap("", " AS "+duck.Ident(t.Node.Text("table_name")))
	} else if end := syntax.NameEnd(sql, start); strings.HasPrefix(strings.TrimSpace(sql[end:]), ":") {
		start = end + strings.IndexByte(sql[end:], ':') + 1 // alias: name
	}
	return syntax.Edit{Start: start, End: syntax.NameEnd(sql, start), With: item.Wrap(" ", " ")}
}

// Tables lists the names in all FROM clauses of a query. The names inside a
// WITH entry come before those that refer to it.
func Tables(query Node) []Table {
	var tables []Table
	var visit func(n Node, scope map[string]Node)
	visit = func(n Node, scope map[string]Node) {
		if n.Type() == "BASE_TABLE" {
			table := Table{Node: n}
			if path := table.Path(); len(path) == 1 {
				table.CTE = scope[strings.ToLower(path[0])]
			}
			tables = append(tables, table)
		}
		for _, entry := range n.Child("cte_map").List("map") {
			inner := scope
			scope = map[string]Node{}
			maps.Copy(scope, inner)
			scope[strings.ToLower(entry.Text("key"))] = entry
			if entry.Child("value", "query_node").Type() == "RECURSIVE_CTE_NODE" {
				inner = scope
			}
			visit(entry, inner)
		}
		rest := maps.Clone(n)
		delete(rest, "cte_map")
		for _, child := range rest.Children() {
			visit(child, scope)
		}
	}
	visit(query, nil)
	return tables
}
