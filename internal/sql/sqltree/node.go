// Package sqltree reads and writes DuckDB's own parse tree of a query. It knows
// the tree's shape, and nothing of what the names in it mean.
package sqltree

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Node is an object of json_serialize_sql's output. Getters return zero values
// for what is absent, also on a nil Node.
type Node map[string]any

// Type is the node's kind: SELECT_NODE, BASE_TABLE, JOIN, COMPARE_EQUAL, ….
func (n Node) Type() string { return n.Text("type") }

// Class is an expression's family: COLUMN_REF, FUNCTION, WINDOW, SUBQUERY, ….
// It is empty for what is no expression.
func (n Node) Class() string { return n.Text("class") }

// Text is a field that holds text or a number.
func (n Node) Text(key string) string {
	if number, ok := n[key].(json.Number); ok {
		return string(number)
	}
	text, _ := n[key].(string)
	return text
}

// Flag is a field that holds true or false.
func (n Node) Flag(key string) bool {
	flag, _ := n[key].(bool)
	return flag
}

// Child follows fields that hold nodes.
func (n Node) Child(keys ...string) Node {
	for _, key := range keys {
		n, _ = n[key].(Node)
	}
	return n
}

// List is a field that holds nodes.
func (n Node) List(key string) []Node { return items[Node](n[key]) }

// Texts is a field that holds names.
func (n Node) Texts(key string) []string { return items[string](n[key]) }

// SetList stores nodes in a field.
func (n Node) SetList(key string, nodes ...Node) {
	list := make([]any, len(nodes))
	for i, node := range nodes {
		list[i] = node
	}
	n[key] = list
}

func items[T any](value any) []T {
	list, _ := value.([]any)
	var typed []T
	for _, item := range list {
		if item, ok := item.(T); ok {
			typed = append(typed, item)
		}
	}
	return typed
}

// Arguments are a function's arguments.
func (n Node) Arguments() []Node {
	var arguments []Node
	for _, argument := range n.List("arguments") {
		arguments = append(arguments, argument.Child("expression"))
	}
	return arguments
}

// functionHomes are the catalogs and schemas in which DuckDB looks for a function.
var functionHomes = []string{"main", "pg_catalog", "system", "memory", "temp"}

// Reference is the dotted name that a node reads, or nil. A method call such as
// k.upper() reads k, though it is parsed as a function in a schema.
func (n Node) Reference() []string {
	if n.Text("function_name") == "" {
		return n.Texts("column_names")
	}
	path := n.Child("qualified_name").Texts("path")
	if len(path) < 2 || slices.Contains(functionHomes, strings.ToLower(path[0])) {
		return nil
	}
	return path[:len(path)-1]
}

// Qualified puts a table's name, unless that is empty, before that of a column.
func (n Node) Qualified(table string) Node {
	if names, _ := n["column_names"].([]any); table != "" {
		n["column_names"] = append([]any{table}, names...)
	}
	return n
}

// Has tells whether the node or one below it matches.
func (n Node) Has(match func(Node) bool) bool { return n.Find(match) != nil }

// Find gives the first that does, or nil.
func (n Node) Find(match func(Node) bool) (found Node) {
	n.Walk(func(below Node) bool {
		if found == nil && match(below) {
			found = below
		}
		return found == nil
	})
	return found
}

// Span is where the node stands in the parsed text, or -1, -1.
func (n Node) Span() (start, end int) {
	start, err := strconv.Atoi(n.Text("query_location"))
	if err != nil {
		return -1, -1
	}
	length, _ := strconv.Atoi(n.Text("query_location_length"))
	return start, start + length
}

// Start is the first known place in or below the node, or -1.
func (n Node) Start() int {
	first := -1
	n.Walk(func(below Node) bool {
		if start, _ := below.Span(); start >= 0 && (first < 0 || start < first) {
			first = start
		}
		return true
	})
	return first
}

// Children are the nodes directly below, in a fixed order.
func (n Node) Children() []Node {
	var children []Node
	var collect func(value any)
	collect = func(value any) {
		switch value := value.(type) {
		case Node:
			children = append(children, value)
		case []any:
			for _, item := range value {
				collect(item)
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(n)) {
		collect(n[key])
	}
	return children
}

// Walk visits the node and, where visit returns true, those below it.
func (n Node) Walk(visit func(Node) bool) {
	if n != nil && visit(n) {
		for _, child := range n.Children() {
			child.Walk(visit)
		}
	}
}

// Conjuncts splits a condition at its ANDs.
func (n Node) Conjuncts() []Node {
	if n == nil {
		return nil
	}
	if n.Type() != "CONJUNCTION_AND" {
		return []Node{n}
	}
	var conjuncts []Node
	for _, child := range n.List("children") {
		conjuncts = append(conjuncts, child.Conjuncts()...)
	}
	return conjuncts
}

// Clone is a deep copy.
func (n Node) Clone() Node { return clone(n).(Node) }

// Become replaces the node's content in place, and keeps its alias.
func (n Node) Become(other Node) {
	other = maps.Clone(other)
	for _, key := range []string{"alias", "column_name_alias", "sample"} {
		if value := n[key]; value != nil {
			other[key] = value
		}
	}
	clear(n)
	maps.Copy(n, other)
}

// clone also turns the maps of encoding/json into nodes.
func clone(value any) any {
	switch value := value.(type) {
	case map[string]any:
		return clone(Node(value))
	case Node:
		copied := make(Node, len(value))
		for key, item := range value {
			copied[key] = clone(item)
		}
		return copied
	case []any:
		copied := make([]any, len(value))
		for i, item := range value {
			copied[i] = clone(item)
		}
		return copied
	}
	return value
}

// Indexes is a field that holds lists of numbers, as group_sets does.
func (n Node) Indexes(key string) [][]int {
	var lists [][]int
	for _, numbers := range items[[]any](n[key]) {
		list := []int{}
		for _, number := range items[json.Number](numbers) {
			i, _ := number.Int64()
			list = append(list, int(i))
		}
		lists = append(lists, list)
	}
	return lists
}
