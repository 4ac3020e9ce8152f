package dialect

import (
	"fmt"
	"slices"
	"strings"

	"serac/internal/sql/duck"
	"serac/internal/sql/syntax"
)

// relation is a translated query.
type relation struct {
	*value
	facts factsOf
	// nulls tells which of its first columns are a NULL of no type, which DuckDB describes as an INTEGER.
	nulls []bool
}

func (r relation) isNull(column int) bool { return column < len(r.nulls) && r.nulls[column] }

func (t *translator) query(outer *scope, q *syntax.Query) relation {
	s, with := t.entries(outer, q)
	var terms []relation
	var inner *scope
	for _, term := range q.Terms {
		var r relation
		r, inner = t.term(s, term)
		terms = append(terms, r)
	}
	if len(terms) > 1 {
		terms = t.unite(s, terms)
	}
	body := &value{at: q.Pos}
	for i, term := range terms {
		if i > 0 {
			body.add(" " + q.Operators[i-1] + " ")
		}
		body.add(term.value)
	}
	nulls := terms[0].nulls
	if inner == nil || len(terms) > 1 { // ORDER BY names the result's columns
		result := newItem("", nil, terms[0].facts, func() []duck.Column { return t.columnsOf(s, spelled(q.Pos, "($1)", body)) })
		inner, nulls = &scope{outer: s, items: []*item{result}}, nil
	}
	order := t.at(inner, q.Pos).orderBy(q.Order)
	return relation{spelled(q.Pos, "$1$2$3 $4", with, body, order, q.Limit), terms[0].facts, nulls}
}

// entries translates a WITH clause.
func (t *translator) entries(outer *scope, q *syntax.Query) (*scope, *value) {
	s := &scope{outer: outer}
	var all []*value
	for _, e := range q.With {
		add := func(within *scope, body *syntax.Query) entry {
			r := t.query(within, body)
			known := r.facts
			if e.Names != nil {
				known = factsIn(newItem("", e.Names, r.facts, func() []duck.Column { return t.columnsOf(within, spelled(q.Pos, "($1)", r.value)) }))
			}
			return entry{e.Name, spelled(q.Pos, "$1($2)", e.Head, r.value), known}
		}
		within := &scope{outer: outer, with: slices.Clone(s.with)}
		if q.Recursive && len(e.Query.Terms) > 1 { // its first term says what it holds
			first := add(within, &syntax.Query{Pos: q.Pos, With: e.Query.With, Terms: e.Query.Terms[:1]})
			within = &scope{outer: within, with: []entry{first}}
		}
		s.with = append(s.with, add(within, e.Query))
		all = append(all, s.with[len(s.with)-1].sql)
	}
	if all == nil {
		return s, &value{}
	}
	return s, spelled(q.Pos, "WITH $1$2 ", map[bool]string{true: "RECURSIVE "}[q.Recursive], all)
}

func factsIn(items ...*item) factsOf {
	return func(name string) facts {
		for _, it := range items {
			if col := it.find(name); col != nil {
				return col.facts
			}
		}
		return facts{}
	}
}

// unite gives the terms of a set operation the types that their columns have in common.
func (t *translator) unite(s *scope, terms []relation) []relation {
	if t.native {
		return terms
	}
	var columns [][]*value
	for i, term := range terms {
		for n, col := range t.columnsOf(s, spelled(term.at, "($1)", term.value)) {
			if i == 0 {
				columns = append(columns, nil)
			}
			if n < len(columns) && !term.isNull(n) {
				columns[n] = append(columns[n], nullOf(term.at, col.Type))
			}
		}
	}
	united := slices.Clone(terms)
	for i, term := range terms {
		c := t.at(s, term.at)
		united[i] = c.converted(term, func(n int, _ string, v *value) *value {
			if n >= len(columns) || term.isNull(n) || columns[n] == nil {
				return v
			} else if to := c.commonOf(columns[n]).typ; !isExact(to) || !isExact(v.typ) { // DuckDB widens those alike
				return c.cast(v, to)
			}
			return v
		})
	}
	return united
}

// converted is a query with some of its columns changed. If none is, it is the query itself.
func (c *call) converted(r relation, convert func(n int, name string, v *value) *value) relation {
	var items []*value
	var names []string
	changed := false
	for n, col := range c.columnsOf(c.scope, c.sql("($1)", r.value)) {
		names = append(names, fmt.Sprint("serac_", n))
		v := columnNamed(c.at, names[n], col.Type)
		v.facts, v.name = r.facts.of(col.Name), names[n]
		to := convert(n, col.Name, v)
		items, changed = append(items, c.sql("$1 AS $2", to, duck.Ident(col.Name))), changed || to != v
	}
	if changed {
		r.value = c.sql("SELECT $1 FROM ($2)$3", items, r.value, alias("", names))
	}
	return r
}

func (t *translator) term(outer *scope, term *syntax.Term) (relation, *scope) {
	switch {
	case term.Query != nil:
		r := t.query(outer, term.Query)
		r.value = spelled(term.Pos, "($1)", r.value)
		return r, nil
	case term.Values != nil:
		return t.at(outer, term.Pos).values(term.Values), nil
	}
	s := &scope{outer: outer}
	c := t.at(s, term.Pos)
	from := c.from(term.From)
	where := c.clause(" WHERE ", term.Where)
	if s.window = c.findGroupWindow(term); s.window != nil {
		from, where = c.windowed(term, from, where)
	}
	s.groups, s.frames = term.GroupBy, term.Windows
	items, nulls := c.selectList(term.Items)
	having, qualify := c.clause(" HAVING ", term.Having), c.clause(" QUALIFY ", term.Qualify)
	groups := c.groupBy(term)
	known := func(name string) facts {
		if i := slices.IndexFunc(s.outputs, func(o output) bool { return strings.EqualFold(o.name, name) }); i >= 0 {
			return s.outputs[i].value.facts
		}
		return factsIn(s.items...)(name)
	}
	head := map[bool]string{true: "SELECT DISTINCT ", false: "SELECT "}[term.Distinct]
	return relation{c.sql("$1$2$3$4$5$6$7", head, items, from, where, groups, having, qualify), known, nulls}, s
}

func (c *call) listed(words string, items []*value) *value {
	if len(items) == 0 {
		return &value{}
	}
	return c.sql("$1$2", words, items)
}

func (c *call) clause(words string, e *syntax.Expr) *value {
	if e == nil {
		return &value{}
	}
	return c.sql("$1$2", words, c.expr(c.scope, e))
}

// values names its columns as the engine does.
func (c *call) values(rows [][]*syntax.Expr) relation {
	columns := make([][]*value, len(rows[0]))
	for _, row := range rows {
		if len(row) != len(columns) || len(row) == 0 {
			c.refuse("each row of VALUES must have %d values, as the first has", len(columns))
		}
		for i, e := range row {
			columns[i] = append(columns[i], c.expr(c.scope, e))
		}
	}
	var names []string
	for i := range columns {
		if names = append(names, fmt.Sprint("col", i)); !c.native {
			columns[i], names[i] = c.alike(columns[i]...), c.unnamed("col", i)
		}
	}
	lines := make([]*value, len(rows))
	for r := range rows {
		var cells []*value
		for _, column := range columns {
			cells = append(cells, column[r])
		}
		lines[r] = c.sql("($1)", cells)
	}
	known := func(name string) facts {
		return columns[max(slices.IndexFunc(names, func(n string) bool { return strings.EqualFold(n, name) }), 0)][0].facts
	}
	return relation{value: c.sql("SELECT * FROM (VALUES $1)$2", lines, alias("", names)), facts: known}
}

// unnamed is what the engine calls a column or field by its place.
func (c *call) unnamed(prefix string, i int) string {
	if c.rules == flink {
		return fmt.Sprint("EXPR$", i)
	}
	return fmt.Sprint(prefix, i+1)
}

// selectList also tells which of its first items are a NULL of no type.
func (c *call) selectList(list []syntax.Item) (items []*value, nulls []bool) {
	counted := true
	for i, it := range list {
		e := it.Value
		switch {
		case e.Kind == syntax.Star:
			items, counted = append(items, c.star(e)), false
		case e.Kind == syntax.Opaque:
			if items = append(items, c.expr(c.scope, e)); e.Value != "" {
				c.scope.aliased = append(c.scope.aliased, output{e.Value, items[len(items)-1]})
			}
		case c.generates(e):
			generated := c.generated(e, it.Names, false, false)
			items, counted = append(items, generated...), false
		default:
			v, name := c.expr(c.scope, e), c.nameOf(it, i)
			if c.scope.outputs = append(c.scope.outputs, output{name, v}); counted {
				nulls = append(nulls, v.null && v.typ.Name == void.Name)
			}
			if v.name != name {
				v = c.sql("$1 AS $2", v, duck.Ident(name))
			}
			items = append(items, v)
		}
	}
	return items, nulls
}

func (c *call) nameOf(it syntax.Item, i int) string {
	switch e := it.Value; {
	case len(it.Names) > 1:
		c.fail(e.Pos, "only a generator, such as explode, has several names")
	case len(it.Names) == 1:
		return it.Names[0]
	case e.Kind == syntax.Reference:
		return e.Path[len(e.Path)-1]
	case e.Name == ".":
		return e.Value
	case c.rules == flink && !c.native:
		return c.unnamed("", i)
	}
	return strings.Join(strings.Fields(it.Value.Written), " ")
}

func (c *call) star(e *syntax.Expr) *value {
	v := c.sql("*")
	if e.Path != nil {
		v = c.sql("$1.*", duck.Dotted(e.Path))
	}
	var excluded []*value
	for _, column := range e.Args {
		excluded = append(excluded, c.sql("$1", duck.Dotted(column.Path)))
	}
	if excluded != nil {
		return c.sql("$1 EXCLUDE ($2)", v, excluded)
	}
	return v
}

func isAll(e *syntax.Expr) bool {
	return e.Kind == syntax.Reference && strings.EqualFold(e.Written, "ALL")
}

func (c *call) groupBy(term *syntax.Term) *value {
	var keys []*value
	for _, e := range term.GroupBy {
		if w := c.scope.window; w == nil || e != w.call {
			keys = append(keys, c.grouping(e))
		}
	}
	if w := c.scope.window; w != nil {
		keys = append(keys, w.bounds(c))
	}
	return c.listed(" GROUP BY ", keys)
}

func isGroupingSet(e *syntax.Expr) bool {
	return e.Kind == syntax.Applied && slices.Contains([]string{"rollup", "cube", "grouping sets", "row"}, e.Name)
}

func (c *call) grouping(e *syntax.Expr) *value {
	switch {
	case isAll(e):
		return c.sql("ALL")
	case !isGroupingSet(e):
		return c.expr(c.scope, e)
	}
	var keys []*value
	for _, arg := range e.Args {
		keys = append(keys, c.grouping(arg))
	}
	return c.sql("$1($2)", strings.TrimPrefix(e.Name, "row"), keys)
}

// orderBy puts NULLs where both engines do, below every value.
func (c *call) orderBy(order []syntax.Sort) *value {
	var items []*value
	for _, o := range order {
		direction, nulls := "", o.Nulls
		if o.Descending {
			direction = " DESC"
		} else if nulls == "" && !c.native {
			nulls = "FIRST"
		}
		if nulls != "" {
			direction += " NULLS " + nulls
		}
		if isAll(o.Value) {
			items = append(items, c.sql("ALL$1", direction))
		} else {
			items = append(items, c.sql("$1$2", c.expr(c.scope, o.Value), direction))
		}
	}
	return c.listed(" ORDER BY ", items)
}

func (c *call) frame(o *syntax.Over) *value {
	return c.sql("($1$2 $3)", c.listed("PARTITION BY ", c.exprs(c.scope, o.Partition)), c.orderBy(o.Order), c.parts(c.scope, c.at, o.Frame))
}
