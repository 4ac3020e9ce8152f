package window

import (
	"slices"
	"strconv"
	"strings"

	"serac/internal/base/eventtime"
	"serac/internal/sql/duck"
	"serac/internal/sql/sqltree"
)

// call is one window function over a stream, in the shape that package syntax gives it.
type call struct {
	node    sqltree.Node // the query inside its brackets
	input   sqltree.Node // SELECT *, ts AS serac_time, row(0, k…) AS serac_key FROM t
	window  eventtime.Window
	streams []string
	keys    int // a session's PARTITION BY columns that the analysis follows
}

const inputName = "serac_input"

// Called recognises a window function, and returns its arguments and the query of its input.
func Called(node sqltree.Node) (w eventtime.Window, input sqltree.Node, ok bool) {
	entries, function := node.Child("cte_map").List("map"), node.Child("from_table", "function")
	var months int64
	numbers := []*int64{&w.Step, &w.Size, &w.Offset, &months}
	if len(entries) != 1 || entries[0].Text("key") != inputName || len(function.Arguments()) != 1+len(numbers) {
		return w, nil, false
	}
	for i, argument := range function.Arguments()[1:] {
		*numbers[i], _ = strconv.ParseInt(argument.Child("literal").Text("text"), 10, 64) // we wrote them
	}
	w.Kind, w.Months = eventtime.Kind(strings.TrimPrefix(function.Text("function_name"), "serac_")), months == 1
	return w, entries[0].Child("value", "query_node"), true
}

func isWindowCall(node sqltree.Node) bool {
	_, _, ok := Called(node)
	return ok
}

func (a *analysis) windowCall(node sqltree.Node) relation {
	c := &call{node: node, streams: a.streams(node)}
	c.window, c.input, _ = Called(node)
	a.calls = append(a.calls, c)

	input := a.from(c.input.Child("from_table"), nil, nil)
	descriptor := c.input.List("select_list")[1]
	if column, _ := input.resolve(descriptor); input.flow == windows {
		a.refuse(descriptor, "a window cannot be taken of another window's results in the same job; window the source directly, or query the first sink with serac sql")
	} else if column.role != eventTime {
		a.refuse(descriptor, "DESCRIPTOR must name the source's event time, unchanged: the column in its WATERMARK FOR ts AS ts - INTERVAL '10' SECOND")
	}
	columns := slices.DeleteFunc(input.columns, func(c column) bool { return isBound(c.name) })
	for _, key := range c.input.List("select_list")[2].Arguments() {
		if found, ok := (relation{columns: columns}).resolve(key); ok && slices.Contains(columns, found) {
			c.keys++
			columns[slices.Index(columns, found)].key = c.keys
		}
	}
	return relation{windows, append(columns,
		column{name: "window_start", role: windowStart, window: c.window},
		column{name: "window_end", role: windowEnd, window: c.window})}
}

func isBound(name string) bool {
	return strings.EqualFold(name, "window_start") || strings.EqualFold(name, "window_end")
}

// inlineCTEs puts each WITH entry in the place of its name, so that the input of a window
// function is a query by itself. A recursive entry moves there with a WITH clause of its own.
func (b binder) inlineCTEs() error {
	const inHand = "serac_in_hand"
	for _, table := range sqltree.Tables(b.root) {
		ref, body := table.Node, table.CTE.Child("value", "query_node")
		ref[inHand] = true
		recurses := table.CTE.Has(func(n sqltree.Node) bool { return n.Flag(inHand) })
		delete(ref, inHand)
		if table.CTE == nil || recurses {
			continue
		}
		if isRecursive(table.CTE) {
			var err error
			if body, err = sqltree.ParseGenerated(b.ctx, b.conn, "SELECT * FROM "+duck.Ident(table.CTE.Text("key"))); err != nil {
				return err
			}
			body.Child("cte_map").SetList("map", table.CTE)
			body[keepsWith] = true
		}
		if ref.Text("alias") == "" {
			ref["alias"] = ref.Text("table_name")
		}
		own, _ := ref["column_name_alias"].([]any)
		if declared, _ := table.CTE.Child("value")["aliases"].([]any); len(declared) > len(own) {
			ref["column_name_alias"] = slices.Concat(own, declared[len(own):])
		}
		ref.Become(sqltree.Node{"type": "SUBQUERY", "subquery": sqltree.Node{"node": body.Clone()}})
	}
	b.root.Walk(func(n sqltree.Node) bool {
		if with := n.Child("cte_map"); with != nil && !n.Flag(keepsWith) && !isWindowCall(n) {
			with.SetList("map")
		}
		return true
	})
	return nil
}

// keepsWith marks the query that stands for a recursive WITH entry.
const keepsWith = "serac_recursive"

func isRecursive(entry sqltree.Node) bool {
	return entry.Child("value", "query_node").Type() == "RECURSIVE_CTE_NODE"
}
