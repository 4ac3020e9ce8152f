package sqltree

import (
	"encoding/json"

	"serac/internal/sql/pattern"
	"serac/internal/sql/syntax"
)

// PatternCall recognises a MATCH_RECOGNIZE, in the shape that package syntax gives it. It returns the clause,
// and its input: SELECT *, row_number() OVER () AS serac_n FROM t, whose from_table is what the user wrote.
func PatternCall(node Node) (clause *pattern.Clause, input Node, ok bool) {
	entries := node.Child("cte_map").List("map")
	if len(entries) != 2 || entries[0].Text("key") != pattern.Input || entries[1].Text("key") != syntax.PatternClause {
		return nil, nil, false
	}
	items := entries[1].Child("value", "query_node").List("select_list")
	if len(items) != 1 || json.Unmarshal([]byte(items[0].Child("literal").Text("text")), &clause) != nil || clause == nil {
		return nil, nil, false
	}
	return clause, entries[0].Child("value", "query_node"), true
}
