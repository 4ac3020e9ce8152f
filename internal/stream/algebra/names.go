package algebra

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"serac/internal/sql/sqltree"
)

var ourNames = regexp.MustCompile(`\bserac_c\d+\b`)

// Field is a column as a query can name it.
type Field struct {
	Name   string
	Column *Column
	table  string
	// merged is a column of JOIN … USING that only its table's name reaches.
	merged bool
}

// scope is what the names of one SELECT can mean.
type scope struct {
	fields []Field
	// aliases are those of its select list.
	aliases []string
	outer   *scope
}

func hasName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

// find resolves a dotted name among the scope's own columns. What is left of it names fields of the column.
func (s *scope) find(names []string) (*Column, []string) {
	for _, f := range s.fields {
		if len(names) > 1 && strings.EqualFold(f.table, names[0]) && strings.EqualFold(f.Name, names[1]) {
			return f.Column, names[2:]
		}
	}
	for _, f := range s.fields {
		if !f.merged && strings.EqualFold(f.Name, names[0]) && (len(names) == 1 || hasFields(f.Column)) {
			return f.Column, names[1:]
		}
	}
	return nil, nil
}

func hasFields(c *Column) bool {
	return c.Type.Children != nil || c.Type.Name == "JSON" || c.Type.Name == "VARIANT"
}

func (s *scope) hasTable(name string) bool {
	return slices.ContainsFunc(s.fields, func(f Field) bool { return strings.EqualFold(f.table, name) })
}

// item is one column of a select list. Its tree has been resolved.
type item struct {
	name    string
	aliased bool
	tree    sqltree.Node
}

// resolver gives the names in one SELECT's expressions their meaning.
type resolver struct {
	*Builder
	*scope
	items []item
	// aliasFirst, if set, tells the columns whose names, outside an aggregate, mean an alias if there is one.
	aliasFirst func(*Column) bool
}

// resolve gives a copy of a tree that names only Columns. Each subquery in it has only its number.
func (r resolver) resolve(tree sqltree.Node) sqltree.Node {
	if tree == nil {
		return nil
	}
	tree = tree.Clone()
	r.visit(tree, nil)
	return tree
}

// visit is told the parameters of the lambdas that it is in.
func (r resolver) visit(n sqltree.Node, parameters []string) {
	switch n.Class() {
	case "COLUMN_REF":
		if names := n.Texts("column_names"); !hasName(parameters, names[0]) {
			if meaning := r.meaning(names); meaning != nil {
				n.Become(meaning)
			}
		}
		return
	case "STAR", "POSITIONAL_REFERENCE":
		r.GiveUp("it names columns by their place, or by a pattern")
	case "SUBQUERY":
		r.subquery(n)
	case "FUNCTION":
		r.call(n, parameters)
		return
	}
	for _, child := range n.Children() {
		r.visit(child, parameters)
	}
}

// takesLambda tells, by its name, a function in which x -> y is no JSON path.
var takesLambda = regexp.MustCompile(`(?i)(^|_)(apply|transform|filter|reduce)$`)

func (r resolver) call(n sqltree.Node, parameters []string) {
	if names := n.Reference(); names != nil { // k.upper()
		path := make([]any, len(names))
		for i, name := range names {
			path[i] = name
		}
		self := sqltree.Node{"class": "COLUMN_REF", "type": "COLUMN_REF", "alias": "", "column_names": path}
		n.SetList("arguments", append([]sqltree.Node{{"name": "", "expression": self}}, n.List("arguments")...)...)
		n["schema"], n["catalog"], n["qualified_name"] = "", "", sqltree.Node{"path": []any{n.Text("function_name")}}
	}
	if r.IsAggregate(n) {
		r.aliasFirst = nil
	}
	for _, child := range n.Children() {
		lambda := child.Child("expression")
		if lambda.Class() != "LAMBDA" || lambda.Text("syntax_type") != "LAMBDA_KEYWORD" && !takesLambda.MatchString(n.Text("function_name")) {
			r.visit(child, parameters)
			continue
		}
		own := slices.Clone(parameters)
		lambda.Child("lhs").Walk(func(parameter sqltree.Node) bool {
			own = append(own, parameter.Texts("column_names")...)
			return true
		})
		r.visit(lambda.Child("expr"), own)
	}
}

// meaning is what a name stands for, or nil if it is no column, as current_date is not.
func (r resolver) meaning(names []string) sqltree.Node {
	c, fields := r.find(names)
	alias := r.alias(names[0])
	switch {
	case c != nil && (alias == nil || len(names) > 1 || r.aliasFirst == nil || !r.aliasFirst(c)):
		return Ref(c, fields...)
	case alias != nil && len(names) == 1:
		if alias.Has(Unnests) {
			r.GiveUp("it reads the alias of an unnest")
		}
		return alias.Clone()
	}
	for s := r.scope; s != nil; s = s.outer {
		if c, fields := s.find(names); c != nil {
			return Ref(c, fields...)
		}
		if len(names) == 1 && s.hasTable(names[0]) || hasName(s.aliases, names[0]) && (len(names) == 1 || !r.anyHasTable(names[0])) {
			r.GiveUp("it reads %s as a whole row, or as an alias", names[0])
		}
	}
	return nil
}

func (r resolver) anyHasTable(name string) bool {
	for s := r.scope; s != nil; s = s.outer {
		if s.hasTable(name) {
			return true
		}
	}
	return false
}

// alias is the item with a name, or nil.
func (r resolver) alias(name string) (tree sqltree.Node) {
	for _, item := range r.items {
		if item.aliased && strings.EqualFold(item.name, name) {
			if tree != nil {
				r.GiveUp("two of its columns are called %s", name)
			}
			tree = item.tree
		}
	}
	return tree
}

// selected resolves a select list, with its stars spelled out. An item may read the aliases before it.
func (r *resolver) selected(list []sqltree.Node) {
	for _, n := range list {
		if alias := n.Text("alias"); alias != "" {
			r.aliases = append(r.aliases, alias)
		}
	}
	for _, n := range list {
		if n.Class() == "STAR" {
			r.items = append(r.items, r.star(n)...)
			continue
		}
		next := item{name: n.Text("alias"), aliased: n.Text("alias") != "", tree: r.resolve(n)}
		if names := n.Texts("column_names"); next.name == "" && len(names) > 0 {
			next.name = names[len(names)-1]
		}
		next.tree["alias"] = ""
		r.items = append(r.items, next)
	}
}

func (r resolver) star(n sqltree.Node) (items []item) {
	if n.Flag("columns") || n.Child("expr") != nil {
		r.GiveUp("it names columns by a pattern")
	}
	table := n.Text("relation_name")
	add := func(owner, name string, tree sqltree.Node) {
		names := func(n sqltree.Node) bool {
			return strings.EqualFold(n.Text("column"), name) && (n.Text("table") == "" || strings.EqualFold(n.Text("table"), owner))
		}
		if hasName(n.Texts("exclude_list"), name) || slices.ContainsFunc(n.List("qualified_exclude_list"), names) {
			return
		}
		next := item{name: name, tree: tree}
		for _, entry := range n.List("replace_list") {
			if strings.EqualFold(entry.Text("key"), name) {
				next.tree, next.aliased = r.resolve(entry.Child("value")), true
			}
		}
		for _, entry := range n.List("rename_list") {
			if names(entry.Child("key")) {
				next.name, next.aliased = entry.Text("value"), true
			}
		}
		items = append(items, next)
	}
	if table != "" && !r.hasTable(table) { // the fields of a struct
		c, _ := r.find([]string{table})
		if c == nil || c.Type.Name != "STRUCT" {
			r.GiveUp("it has %s.*", table)
		}
		for _, field := range c.Type.Children {
			add(table, field.Name, Ref(c, field.Name))
		}
		return items
	}
	for _, f := range r.fields {
		if table == "" && !f.merged || table != "" && strings.EqualFold(f.table, table) {
			add(f.table, f.Name, Ref(f.Column))
		}
	}
	return items
}

// named presents a query's columns as those of a FROM item. DuckDB numbers the names that repeat.
func named(fields []Field, ref sqltree.Node) []Field {
	fields = slices.Clone(fields)
	var taken []string
	for i := range fields {
		f := &fields[i]
		if aliases := ref.Texts("column_name_alias"); i < len(aliases) {
			f.Name = aliases[i]
			f.Column.know(f.Name)
		}
		for base, n := f.Name, 1; f.Name != "" && hasName(taken, f.Name); n++ {
			f.Name = fmt.Sprint(base, "_", n)
		}
		f.table, f.merged, taken = ref.Text("alias"), false, append(taken, f.Name)
	}
	return fields
}

// know notes a name that the user has given a column.
func (c *Column) know(name string) {
	if name == "" {
		return
	}
	if c.Shown = name; !c.Measure && !hasName(c.Labels, name) {
		c.Labels = append(c.Labels, name)
	}
}
