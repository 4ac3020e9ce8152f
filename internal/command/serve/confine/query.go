package confine

import (
	_ "embed"
	"regexp"
	"slices"
	"strings"

	"serac/internal/base/suggest"
	"serac/internal/sql/sqltree"
	"serac/internal/sql/syntax"
)

// functionList has those of DuckDB's functions that read only their arguments, the clock or a random number.
// A function that a later DuckDB adds is refused until it is listed.
//
//go:embed functions.txt
var functionList string

var (
	functions = strings.Fields(functionList) // in order
	// tableFunctions make rows of their arguments, or of a table that is named as any other is.
	tableFunctions = strings.Fields("changelog changes generate_series json_each json_tree range repeat repeat_row unnest")
	windows        = strings.Fields("serac_cumulate serac_hop serac_session serac_tumble")
	queries        = strings.Fields("SELECT_NODE SET_OPERATION_NODE RECURSIVE_CTE_NODE")
	sources        = strings.Fields("BASE_TABLE EMPTY EXPRESSION_LIST JOIN PIVOT SHOW_REF SUBQUERY TABLE_FUNCTION")
	// outerName matches what DuckDB would take for a file, or for a view of its own, wherever no WITH entry of that name is in its reach.
	outerName = regexp.MustCompile(`(?i)[./\\]|^(duckdb|sqlite|pragma|pg)_`)
)

// checkQuery refuses each kind of query, FROM item and function that is not listed.
func checkQuery(text syntax.Text, tree sqltree.Node) error {
	var visit func(n, parent sqltree.Node) error
	visit = func(n, parent sqltree.Node) error {
		if fault := faultOf(n, parent); fault != "" {
			return refuse(text.Pos(n.Start()), "%s", fault)
		}
		children := n.Children()
		if n.Type() == "TABLE_FUNCTION" { // whose name has been judged
			children = n.Child("function").Children()
		}
		for _, child := range children {
			if err := visit(child, n); err != nil {
				return err
			}
		}
		return nil
	}
	return visit(tree, nil)
}

func faultOf(n, parent sqltree.Node) string {
	for _, entry := range n.Child("cte_map").List("map") {
		if outerName.MatchString(entry.Text("key")) {
			return "the name " + entry.Text("key") + " could be taken for a file or a system view; give the WITH entry another"
		}
	}
	items := []sqltree.Node{n.Child("from_table"), n.Child("source")}
	if n.Type() == "JOIN" {
		items = append(items, n.Child("left"), n.Child("right"))
	}
	if slices.ContainsFunc(items, func(item sqltree.Node) bool { return item != nil && !slices.Contains(sources, item.Type()) }) {
		return "a client cannot have this in FROM; name a table, or write a subquery"
	}
	switch kind := n.Type(); {
	case (n["cte_map"] != nil || strings.HasSuffix(kind, "_NODE")) && !slices.Contains(queries, kind):
		return "only a query can stand here; run a change as a statement of its own"
	case kind == "SHOW_REF" && n.Child("query") == nil:
		return "only a query can stand here; run SHOW as a statement of its own"
	case kind == "TABLE_FUNCTION":
		return tableFunctionFault(n.Child("function"), parent)
	case n.Text("function_name") != "":
		return functionFault(strings.ToLower(n.Text("function_name")))
	}
	return ""
}

func tableFunctionFault(call, query sqltree.Node) string {
	name := strings.ToLower(call.Text("function_name"))
	if slices.Contains(tableFunctions, name) {
		return ""
	}
	// A window function looks its first argument up as a name, so that must be the entry which package syntax puts beside it.
	if _, _, ok := sqltree.WindowCall(query); ok && slices.Contains(windows, name) && query.Child("from_table").Type() == "TABLE_FUNCTION" {
		first := call.Arguments()[0]
		plain := !slices.ContainsFunc(call.List("arguments"), func(a sqltree.Node) bool {
			return a.Text("name") != "" || a.Child("expression").Text("alias") != ""
		})
		if plain && first.Class() == "CONSTANT" && first.Child("literal").Text("text") == "serac_input" {
			return ""
		}
	}
	return "a client reads tables, and cannot call " + name + " in FROM; it can call " + strings.Join(tableFunctions, ", ") +
		" and the window functions. To read a file, make a table of it with serac sql"
}

func functionFault(name string) string {
	_, listed := slices.BinarySearch(functions, name)
	if listed || strings.HasPrefix(name, "serac_") && name != "serac_marked" && name != "serac_push" {
		return ""
	}
	fault := "there is no function " + name + " for clients"
	if nearest := suggest.Nearest(name, functions); nearest != "" {
		return fault + "; did you mean " + nearest + "?"
	}
	return fault + "; they have those of serac sql that read no file or setting"
}
