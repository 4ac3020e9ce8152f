package algebra

import (
	"slices"
	"strings"

	"serac/internal/sql/duck"
	"serac/internal/sql/sqltree"
	"serac/internal/sql/syntax"
)

func (b *Builder) readsStream(tree sqltree.Node) bool {
	return tree.Has(func(n sqltree.Node) bool { return n.Type() == "BASE_TABLE" && b.Table(n.Text("table_name")).Stream })
}

// from makes the steps of a FROM item. outer has what a LATERAL one can read.
func (b *Builder) from(ref sqltree.Node, outer *scope) (Rel, []Field) {
	if ref.Child("sample") != nil {
		b.GiveUp("it samples a table")
	}
	switch ref.Type() {
	case "JOIN":
		if ref.Text("alias") != "" {
			b.GiveUp("it gives a join a name")
		}
		return b.join(ref, outer)
	case "SUBQUERY":
		r, fields := b.query(ref.Child("subquery", "node"), outer)
		return r, named(fields, ref)
	case "EMPTY":
		return &Leaf{From: "SELECT 1"}, nil
	case "BASE_TABLE":
	default:
		if b.readsStream(ref) {
			b.GiveUp("it reads a stream in a PIVOT, or in a function's argument")
		}
	}
	query, item := b.parse("SELECT * FROM t"), ref.Clone()
	query["from_table"] = item
	if ref.Type() == "TABLE_FUNCTION" || ref.Type() == "EXPRESSION_LIST" {
		if !b.standsAlone(query) {
			resolver{Builder: b, scope: &scope{outer: outer}}.visit(item, nil)
		}
		if item.Has(func(n sqltree.Node) bool { return b.subqueryOf(n) != nil }) {
			b.GiveUp("it has a subquery in a function's argument")
		}
	}
	leaf, fields := b.leaf(query)
	known := b.Table(ref.Text("table_name"))
	leaf.Table, leaf.Stream = ref.Text("table_name"), known.Stream
	for i, c := range leaf.Cols {
		c.EventTime, c.Reading = i == known.Time, i == known.Reading
	}
	table := ref.Text("alias")
	if table == "" {
		table = ref.Child("function").Text("function_name")
	}
	return leaf, named(fields, sqltree.Node{"alias": table})
}

func (b *Builder) standsAlone(query sqltree.Node) bool {
	_, err := b.Conn.Describe(b.ctx, b.spell(query))
	return err == nil
}

// leaf makes one of a query that names only tables, and Columns around it.
func (b *Builder) leaf(query sqltree.Node) (*Leaf, []Field) {
	r := &Leaf{Tree: query, From: b.spell(query), Outer: b.readsOf(query)}
	var fields []Field
	for _, described := range b.Describe("SELECT serac_leaf.* FROM (" + nulls(r.Outer) + "), (" + r.From + ") serac_leaf") {
		c := b.NewColumn(described.Type, "")
		c.know(described.Name)
		r.Names, r.Cols, fields = append(r.Names, described.Name), append(r.Cols, c), append(fields, Field{Name: described.Name, Column: c})
	}
	return r, fields
}

func (b *Builder) join(ref sqltree.Node, outer *scope) (Rel, []Field) {
	left, leftFields := b.from(ref.Child("left"), outer)
	right, rightFields := b.from(ref.Child("right"), &scope{fields: leftFields, outer: outer})
	kind, method := ref.Text("join_type"), ref.Text("ref_type")
	if !slices.Contains([]string{"REGULAR", "CROSS", "NATURAL", "ASOF", "DEPENDENT"}, method) ||
		!slices.Contains([]string{"INNER", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI"}, kind) || method == "ASOF" && kind == "RIGHT" {
		b.GiveUp("it has a join of the kind %s %s", method, kind)
	}
	pairs := b.usingPairs(ref, leftFields, rightFields)
	j := &Join{Kind: JoinKind(kind), Left: left, Right: right, AsOf: method == "ASOF"}
	for i, pair := range pairs {
		operator := "="
		if j.AsOf && i == len(pairs)-1 {
			operator = ">="
		}
		j.On = append(j.On, b.Parse("%s %s %s", leftFields[pair[0]].Column.Name(), operator, rightFields[pair[1]].Column.Name()))
	}
	both := resolver{Builder: b, scope: &scope{fields: slices.Concat(leftFields, rightFields), outer: outer}}
	condition, r := both.resolve(ref.Child("condition")), Rel(j)
	marker := condition.Find(IsAsOf)
	switch {
	case kind == "INNER" && !j.AsOf && marker == nil:
		b.filter(&r, condition)
	case condition.Has(func(n sqltree.Node) bool { return b.subqueryOf(n) != nil }):
		b.GiveUp("it has a subquery in the ON of an outer join")
	default:
		for _, term := range b.factored(condition) {
			if !IsAsOf(term) {
				j.On = append(j.On, b.Expr(term))
			}
		}
	}
	if marker != nil {
		r, rightFields = b.temporal(j, marker, rightFields)
	}
	if kind == "RIGHT" {
		j.Kind, j.Left, j.Right = Left, right, left
	}
	if kind == "SEMI" || kind == "ANTI" {
		return r, leftFields
	}
	fields := b.merge(&r, kind, pairs, leftFields, slices.Clone(rightFields))
	return r, fields
}

// usingPairs finds the columns of USING or NATURAL on each side.
func (b *Builder) usingPairs(ref sqltree.Node, left, right []Field) (pairs [][2]int) {
	index := func(fields []Field, name string) int {
		return slices.IndexFunc(fields, func(f Field) bool { return !f.merged && strings.EqualFold(f.Name, name) })
	}
	using := ref.Texts("using_columns")
	for _, f := range left {
		if ref.Text("ref_type") == "NATURAL" && !f.merged && f.Name != "" && index(right, f.Name) >= 0 && !hasName(using, f.Name) {
			using = append(using, f.Name)
		}
	}
	for _, name := range using {
		pair := [2]int{index(left, name), index(right, name)}
		if pair[0] < 0 || pair[1] < 0 {
			b.GiveUp("it joins on %s, which has no name of its own", name)
		}
		pairs = append(pairs, pair)
	}
	return pairs
}

// merge lists a join's columns in the order of SELECT *, with one for each pair of USING. Each side keeps its own order, for t.*.
func (b *Builder) merge(r *Rel, kind string, pairs [][2]int, left, right []Field) (fields []Field) {
	for i, one := range left {
		at := slices.IndexFunc(pairs, func(pair [2]int) bool { return pair[0] == i })
		if at >= 0 {
			right[pairs[at][1]].merged = true
		}
		if at >= 0 && (kind == "RIGHT" || kind == "FULL") {
			value := right[pairs[at][1]].Column
			if kind == "FULL" {
				value = b.column(r, b.Parse("coalesce(%s, %s)", one.Column.Name(), value.Name()).Tree)
				value.know(one.Name)
			}
			fields, one.merged = append(fields, Field{Name: one.Name, Column: value}), true
		}
		fields = append(fields, one)
	}
	return append(fields, right...)
}

// windowCall makes the steps of a window function, in the shape that package syntax gives it.
func (b *Builder) windowCall(node sqltree.Node, outer *scope) (Rel, []Field) {
	window, input, _ := sqltree.WindowCall(node)
	r, fields := b.from(input.Child("from_table"), outer)
	names, items := resolver{Builder: b, scope: &scope{fields: fields}}, input.List("select_list")
	w := &Windows{Window: window, Time: b.column(&r, names.resolve(items[1]))}
	for _, key := range items[2].Arguments()[1:] {
		w.Keys = append(w.Keys, b.column(&r, names.resolve(key)))
	}
	bound := duck.Type{Name: "TIMESTAMP"}
	if w.Time.Type.Name == "TIMESTAMPTZ" {
		bound = w.Time.Type
	}
	w.Input, w.Start, w.End = r, b.NewColumn(bound, ""), b.NewColumn(bound, "")
	own := []Field{{Name: "window_start", Column: w.Start}, {Name: "window_end", Column: w.End}}
	if r = w; sqltree.GivesWindowTime(node) {
		last := b.Parse("make_%s(epoch_us(%s) - 1000)", strings.ToLower(bound.Name), w.End.Name())
		own = append(own, Field{Name: syntax.WindowTime, Column: b.column(&r, last.Tree)})
	}
	for _, f := range own {
		f.Column.know(f.Name)
		fields = slices.DeleteFunc(fields, func(other Field) bool { return other.merged || strings.EqualFold(other.Name, f.Name) })
	}
	return r, append(fields, own...)
}
