package algebra

import (
	"fmt"
	"slices"
	"strconv"

	"serac/internal/sql/duck"
	"serac/internal/sql/sqltree"
)

// number is the field that stands for the body of a subquery in a resolved tree.
const number = "serac_subquery"

var boolean = duck.Type{Name: "BOOLEAN"}

// subquery takes a subquery's body out of its tree. It becomes a step when the rows that it is for are known.
func (r resolver) subquery(n sqltree.Node) {
	body, fields := r.query(n.Child("subquery", "node"), r.scope)
	j := &Join{Right: body}
	for _, f := range fields {
		j.Values = append(j.Values, f.Column)
	}
	switch n.Text("subquery_type") {
	case "SCALAR":
		j.Kind = Scalar
	case "EXISTS":
		j.Kind, j.Values = Exists, nil
	case "ANY":
		j.Kind, j.Comparison = Any, comparisons[n.Text("comparison_type")]
	default:
		r.GiveUp("it has a subquery of the kind %s", n.Text("subquery_type"))
	}
	delete(n, "subquery")
	n[number], r.subqueries = strconv.Itoa(len(r.subqueries)), append(r.subqueries, j)
}

// subqueryOf is the one that a node stands for, or nil.
func (b *Builder) subqueryOf(n sqltree.Node) *Join {
	i, err := strconv.Atoi(n.Text(number))
	if err != nil {
		return nil
	}
	return b.subqueries[i]
}

// attach has a step gain a column for each subquery of a tree, and has the tree read those.
func (b *Builder) attach(r *Rel, tree sqltree.Node) {
	for _, child := range tree.Children() {
		b.attach(r, child)
	}
	pending := b.subqueryOf(tree)
	if pending == nil {
		return
	}
	j := *pending
	if j.Kind == Any {
		j.Tested = b.Expr(tree.Child("child"))
	}
	if j.Kind == Any && j.Comparison == "=" && len(j.Values) == 1 && len(Free(j.Right)) == 0 && Streams(j.Right) {
		tree.Become(b.in(r, j.Tested, &Shared{j.Right, j.Values}))
		return
	}
	tree.Become(Ref(b.apply(r, j)))
}

// apply adds a subquery to a step, and gives its column.
func (b *Builder) apply(r *Rel, j Join) *Column {
	j.Left, j.Out = *r, b.NewColumn(boolean, "a subquery")
	if j.Kind == Scalar {
		j.Out.Type, j.Out.Measure = j.Values[0].Type, j.Values[0].Measure
	}
	*r = &j
	return j.Out
}

// in spells x IN (values) so that a new value touches only the rows that equal it. The rest of the answer,
// NULL or false, depends only on whether there is any value and any NULL, which seldom changes.
func (b *Builder) in(r *Rel, tested Expr, values *Shared) sqltree.Node {
	value := values.Cols[0].Name()
	found := b.apply(r, Join{Kind: Exists, Right: &Filter{values, []Expr{b.Parse("%s = (%s)", value, tested.SQL)}}})
	all, some := b.Define(b.Parse("count(*)")), b.Define(b.Parse("count(%s)", value))
	state := b.Define(b.Parse("CASE WHEN %s = 0 THEN 'none' WHEN %[1]s > %s THEN 'null' ELSE 'some' END", all.Out.Name(), some.Out.Name()))
	summary := &Extend{Input: &Aggregate{Input: values, Defs: []Def{all, some}}, Defs: []Def{state}}
	has := b.apply(r, Join{Kind: Scalar, Right: summary, Values: []*Column{state.Out}})
	return b.Parse("CASE WHEN %s THEN true WHEN %s = 'none' THEN false WHEN %[2]s = 'null' OR (%s) IS NULL THEN NULL ELSE false END",
		found.Name(), has.Name(), tested.SQL).Tree
}

// filter has a step keep the rows that meet a resolved condition, which may be nil.
func (b *Builder) filter(r *Rel, condition sqltree.Node) {
	var conditions []Expr
	for _, term := range b.factored(condition) {
		if j := b.subqueryOf(term); j != nil && j.Kind == Any {
			b.asExists(r, term, *j)
		}
		b.attach(r, term)
		conditions = append(conditions, b.Expr(term))
	}
	if conditions != nil {
		*r = &Filter{*r, conditions}
	}
}

// asExists respells x op ANY (…) where NULL and false come to the same.
func (b *Builder) asExists(r *Rel, term sqltree.Node, j Join) {
	b.attach(r, term.Child("child"))
	tested := []sqltree.Node{term.Child("child")}
	if len(j.Values) > 1 {
		if tested = term.Child("child").Arguments(); len(tested) != len(j.Values) || j.Comparison != "=" {
			return
		}
	}
	matches := &Filter{Input: j.Right}
	for i, value := range j.Values {
		matches.Conditions = append(matches.Conditions, b.Parse("(%s) %s %s", b.Expr(tested[i]).SQL, j.Comparison, value.Name()))
	}
	term.Become(Ref(b.apply(r, Join{Kind: Exists, Right: matches})))
}

// factored splits a condition at its ANDs, and takes out of an OR the terms that all of its branches have. A join's key may be one.
func (b *Builder) factored(condition sqltree.Node) (terms []sqltree.Node) {
	for _, term := range condition.Conjuncts() {
		if branches := term.List("children"); term.Type() == "CONJUNCTION_OR" {
			for _, common := range branches[0].Conjuncts() {
				lacks := func(branch sqltree.Node) bool {
					return !slices.ContainsFunc(branch.Conjuncts(), func(n sqltree.Node) bool { return sqltree.Equal(n, common) })
				}
				if common.Class() == "COMPARISON" && !slices.ContainsFunc(branches, lacks) {
					terms = append(terms, common.Clone())
				}
			}
		}
		terms = append(terms, term)
	}
	return terms
}

// integer is the value of a constant that is a whole number.
func integer(n sqltree.Node) (value int64, ok bool) {
	if n.Child("literal").Text("kind") != "INTEGER" {
		return 0, false
	}
	_, err := fmt.Sscan(n.Child("literal").Text("text"), &value)
	return value, err == nil
}

// Integer is the value of an expression that is just a whole number.
func (e Expr) Integer() (int64, bool) { return integer(e.Tree) }
