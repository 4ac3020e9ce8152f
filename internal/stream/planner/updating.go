package planner

import (
	"slices"
	"strings"

	"serac/internal/sql/duck"
	"serac/internal/sql/sqltree"
	"serac/internal/sql/syntax"
	"serac/internal/stream/plan"
)

func changingAmong(nodes []*plan.Node) *plan.Node {
	if i := slices.IndexFunc(nodes, func(n *plan.Node) bool { return n.Changing }); i >= 0 {
		return nodes[i]
	}
	return nil
}

// clockWords are parsed as names of columns, and read the clock where no column has the name.
var clockWords = strings.Fields("current_date current_time current_timestamp localtime localtimestamp")

// pureTables are the table functions whose rows follow from their arguments.
var pureTables = strings.Fields("unnest range generate_series json_each json_tree")

// planUpdates completes a Map over changing inputs. Its table is to equal its answer over all of their rows at any time.
func (s *staging) planUpdates(node *plan.Node, tree sqltree.Node, output relation) error {
	refuse := func(at sqltree.Node, format string, args ...any) error {
		return syntax.Errorf(s.planned.Text.Pos(max(at.Start(), 0)), format, args...)
	}
	changing := changingAmong(node.Inputs)
	if i := slices.IndexFunc(node.Inputs, func(n *plan.Node) bool { return !n.Changing }); i >= 0 {
		return refuse(tree, "%s updates and deletes rows, and %s only adds them, so one query cannot read both; give each a table of its own",
			changing.Into, node.Inputs[i].Into)
	}
	node.Changing = true
	var unsteady sqltree.Node
	multiplies := false
	tree.Walk(func(n sqltree.Node) bool {
		if functionIn(n, clocks) && (n.Text("function_name") != "age" || len(n.Arguments()) < 2) ||
			functionIn(n, volatile) && n.Text("function_name") != "error" || s.readsClock(n, node) {
			unsteady = n
		}
		name := strings.ToLower(n.Child("function").Text("function_name"))
		if n.Type() == "TABLE_FUNCTION" && !slices.Contains(pureTables, name) {
			node.Varies = name + "()"
		}
		multiplies = multiplies || n.Type() == "JOIN" || n.Type() == "SET_OPERATION_NODE" ||
			functionIn(n, []string{"unnest", "unlist", "generate_subscripts", "regexp_split_to_table"})
		return true
	})
	if unsteady != nil {
		return refuse(unsteady, "%s updates and deletes rows, and this has another value each time, so the table could not equal its query; "+
			"compute it where the table is read", changing.Into)
	}
	if len(node.Lookups) > 0 {
		node.Varies = node.Lookups[0].Into
	}
	if len(node.Inputs) == 1 {
		describeOrigins(node, output, multiplies)
	}
	return nil
}

func (s *staging) readsClock(n sqltree.Node, node *plan.Node) bool {
	names := n.Texts("column_names")
	return len(names) == 1 && slices.Contains(clockWords, strings.ToLower(names[0])) &&
		!slices.ContainsFunc(node.Inputs, func(input *plan.Node) bool {
			_, isColumn := s.known[input.Name()].find(names)
			return isColumn
		})
}

func describeOrigins(node *plan.Node, output relation, multiplies bool) {
	for i, described := range node.Columns {
		c, _ := output.find([]string{described.Name})
		twin := slices.ContainsFunc(node.Columns[:i], func(other duck.Column) bool { return strings.EqualFold(other.Name, described.Name) })
		if c.role != carried || c.side != 0 || twin || described.Type.SQL() != node.Inputs[0].Columns[c.origin].Type.SQL() {
			c.origin = -1
		}
		node.Origins = append(node.Origins, c.origin)
	}
	if !multiplies {
		node.Key = node.Carrying(node.Inputs[0].Key)
	}
}
