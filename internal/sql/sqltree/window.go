package sqltree

import (
	"context"
	"strconv"
	"strings"

	"serac/internal/base/eventtime"
	"serac/internal/sql/duck"
	"serac/internal/sql/syntax"
)

// WindowCall recognises a window function, in the shape that package syntax gives it. It returns
// its arguments, and its input: SELECT *, ts AS serac_time, row(0, k…) AS serac_key FROM t.
func WindowCall(node Node) (w eventtime.Window, input Node, ok bool) {
	entries, function := node.Child("cte_map").List("map"), node.Child("from_table", "function")
	var months int64
	numbers := []*int64{&w.Step, &w.Size, &w.Offset, &months}
	if len(entries) != 1 || entries[0].Text("key") != "serac_input" || len(function.Arguments()) != 1+len(numbers) {
		return w, nil, false
	}
	for i, argument := range function.Arguments()[1:] {
		*numbers[i], _ = strconv.ParseInt(argument.Child("literal").Text("text"), 10, 64) // we wrote them
	}
	w.Kind, w.Months = eventtime.Kind(strings.TrimPrefix(function.Text("function_name"), "serac_")), months == 1
	return w, entries[0].Child("value", "query_node"), true
}

// GivesWindowTime tells whether a window function has the column window_time.
func GivesWindowTime(call Node) bool { return len(call.List("select_list")) > 1 }

// Describe binds a query, and returns its columns and its text as DuckDB can run it. Its window
// functions gain window_time only if it needs that to bind, so that it takes no name from another column.
// written is the query with just that change.
func Describe(ctx context.Context, conn *duck.Conn, query syntax.Text) (written, text syntax.Text, columns []duck.Column, err error) {
	text, err = Plannable(ctx, conn, query)
	if err != nil {
		return query, query, nil, err
	}
	columns, err = conn.Describe(ctx, text.String())
	if err == nil {
		return query, text, columns, nil
	}
	timed := query.WithWindowTime()
	if timed.String() != query.String() && strings.Contains(strings.ToLower(query.String()), syntax.WindowTime) {
		return Describe(ctx, conn, timed)
	}
	if text.String() == query.String() {
		return query, query, nil, err
	}
	if _, fault := conn.Describe(ctx, query.String()); fault != nil { // it is pointed out in the user's own text
		return query, query, nil, fault
	}
	return query, text, nil, err
}

// Equal tells whether two expressions are the same but for their places, aliases and the letter case of names.
func Equal(a, b Node) bool { return equal(a, b, false) }

func equal(a, b any, isName bool) bool {
	switch a := a.(type) {
	case Node:
		b, ok := b.(Node)
		for key, value := range a {
			isName := key == "column_names" || key == "function_name" || key == "path"
			ok = ok && (key == "alias" || strings.HasPrefix(key, "query_location") || equal(value, b[key], isName))
		}
		return ok
	case []any:
		b, ok := b.([]any)
		ok = ok && len(a) == len(b)
		for i := 0; ok && i < len(a); i++ {
			ok = equal(a[i], b[i], isName)
		}
		return ok
	case string:
		b, ok := b.(string)
		return ok && (a == b || isName && strings.EqualFold(a, b))
	}
	return a == b
}
