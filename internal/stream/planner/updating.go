package planner

import (
	"slices"
	"strings"

	"serac/internal/sql/duck"
	"serac/internal/sql/sqltree"
	"serac/internal/stream/algebra"
	"serac/internal/stream/plan"
)

func changingAmong(nodes []*plan.Node) *plan.Node {
	if i := slices.IndexFunc(nodes, func(n *plan.Node) bool { return n.Changing }); i >= 0 {
		return nodes[i]
	}
	return nil
}

// pureTables are the table functions whose rows follow from their arguments.
var pureTables = strings.Fields("unnest range generate_series json_each json_tree")

// updates tells a node whose rows are not all final when they come, or come in no order of time.
func updates(n *plan.Node) bool {
	return slices.ContainsFunc(n.Upstream(), func(n *plan.Node) bool { return n.Changing || n.Kind == plan.Keyed })
}

// varies names what a query reads that may be different later, or is "".
func (s *staging) varies(tree sqltree.Node) (what string) {
	if lookups := s.read(tree, false); len(lookups) > 0 {
		return lookups[0].Into
	}
	tree.Walk(func(n sqltree.Node) bool {
		name := strings.ToLower(n.Child("function").Text("function_name"))
		if n.Type() == "TABLE_FUNCTION" && !slices.Contains(pureTables, name) && !strings.HasPrefix(name, "serac_") {
			what = name + "()"
		}
		return true
	})
	return what
}

// planUpdates completes a Map over changing inputs. Its table is to equal its answer over all of their rows at any time.
func (s *staging) planUpdates(node *plan.Node, tree sqltree.Node, output relation) error {
	if slices.ContainsFunc(node.Inputs, func(n *plan.Node) bool { return !n.Changing }) {
		return errDeclined
	}
	if err := s.refuseUnsteady(tree); err != nil {
		return err
	}
	node.Changing, node.Varies = true, s.varies(tree)
	if len(node.Inputs) == 1 {
		describeOrigins(node, output, tree.Has(func(n sqltree.Node) bool {
			return n.Type() == "JOIN" || n.Type() == "SET_OPERATION_NODE" || algebra.Unnests(n)
		}))
	}
	// What it gave for an old row cannot be computed again, so that must be found by its key.
	if input := node.Inputs[0]; node.Varies != "" && (input.Kind != plan.Source || node.Carrying(input.Key) == nil) {
		return errDeclined
	}
	return nil
}

// Remember has a Map that Varies keep its output, for a job that cannot replace its rows by their key.
func Remember(node *plan.Node) {
	input := node.Inputs[0]
	side := &plan.Side{Input: input, Lasts: true, Keeps: "the rows of " + input.Into}
	for i, column := range node.Carrying(input.Key) {
		side.Key, node.OutputKey = append(side.Key, input.Columns[input.Key[i]].Name), append(node.OutputKey, node.Columns[column].Name)
	}
	node.Kind, node.Sides, node.Remembers = plan.Keyed, []*plan.Side{side}, true
	node.Closing, node.Does, node.Frees = plan.Bind(node.Query, plan.Rows{input: "FROM " + plan.SlotName(0)}), "lookup in "+node.Varies, byDeletes
	side.By = strings.Join(side.Key, ", ")
}

func describeOrigins(node *plan.Node, output relation, multiplies bool) {
	for i, described := range node.Columns {
		c, _ := output.find([]string{described.Name})
		twin := slices.ContainsFunc(node.Columns[:i], func(other duck.Column) bool { return strings.EqualFold(other.Name, described.Name) })
		if c.role != carried || c.side != 0 || twin || described.Type.SQL() != node.Inputs[0].Columns[c.origin].Type.SQL() {
			c.origin = -1
		}
		node.Origins = append(node.Origins, c.origin)
		if slices.Contains(node.Inputs[0].Required, c.origin) {
			node.Required = append(node.Required, i)
		}
	}
	if !multiplies {
		node.Key = node.Carrying(node.Inputs[0].Key)
	}
}
