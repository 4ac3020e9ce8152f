package planner_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/internal/sql/sqltree"
	"serac/internal/sql/syntax"
	"serac/internal/stream/engine/enginetest"
	"serac/internal/stream/planner"
)

func TestAggregatesAreDuckDBs(t *testing.T) {
	r := enginetest.Open(t, "UTC")
	functions, err := r.Conn.Strings(t.Context(), "SELECT DISTINCT function_name, macro_definition FROM duckdb_functions() WHERE internal AND function_type IN ('aggregate', 'macro')")
	require.NoError(t, err)
	names := map[string]bool{}
	for size := -1; size < len(names); { // a macro may call another
		size = len(names)
		for _, function := range functions {
			words := strings.Fields(syntax.Canonical(function[1]))
			found := len(words) == 0
			for i := 1; i < len(words) && !slices.Contains(words, "select"); i++ {
				found = found || words[i] == "(" && names[words[i-1]]
			}
			if found {
				names[function[0]] = true
			}
		}
	}
	require.Equal(t, slices.Sorted(maps.Keys(names)), planner.Aggregates)
}

func TestUnsteadyFunctionsAreDuckDBs(t *testing.T) {
	r := enginetest.Open(t, "UTC")
	named := func(condition string) []string {
		return r.Lines("SELECT DISTINCT function_name FROM duckdb_functions() WHERE function_name NOT LIKE 'serac%' AND " + condition)
	}
	require.Equal(t, named("stability = 'VOLATILE'"), planner.Volatile)
	require.Subset(t, named("true"), planner.Clocks)
	fixedInAJob := []string{"current_database", "current_schema", "current_schemas", "current_setting", "getvariable", "in_search_path"}
	require.Subset(t, slices.Concat(planner.Clocks, fixedInAJob), named("stability = 'CONSISTENT_WITHIN_QUERY'"))
}

func TestAnyKeywordMayBeginATablesName(t *testing.T) {
	r := enginetest.Open(t, "UTC")
	for _, keyword := range r.Lines("SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category <> 'unreserved'") {
		tree, err := sqltree.Parse(t.Context(), r.Conn, r.Text("SELECT 1 FROM "+keyword+"."+keyword+" ORDER BY ALL"))
		require.NoError(t, err, keyword)
		require.Equal(t, []string{keyword, keyword}, sqltree.Tables(tree)[0].Path())
	}
}
