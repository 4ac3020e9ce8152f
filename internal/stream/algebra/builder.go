package algebra

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"serac/internal/sql/duck"
	"serac/internal/sql/sqltree"
)

// Builder makes the steps of one query. Its methods are called within Do.
type Builder struct {
	Conn *duck.Conn
	// Table tells of one by its name, and Versions gives the name of its versions, or "" if it has none.
	Table    func(name string) Table
	Versions func(name string) string
	// IsAggregate tells a call of one.
	IsAggregate func(sqltree.Node) bool
	// Refusal makes the error for a part of the query.
	Refusal func(at sqltree.Node, reason string) error

	ctx      context.Context
	columns  map[string]*Column
	spelled  map[string]string // by the printed tree
	template sqltree.Node
	// subqueries are those that stand in resolved expressions, by their number.
	subqueries []*Join
	// Unsorted has the ORDER BY clauses that have no effect.
	Unsorted []sqltree.Node
	order    []Order // of the last of them, if it has only plain columns
	// sorts are all of the ORDER BY clauses.
	sorts []sqltree.Node
	// takesOrder says that some step may depend on the order of its rows.
	takesOrder bool
}

// Unsure is why a query was not taken apart.
type Unsure struct{ Reason string }

func (u *Unsure) Error() string { return u.Reason }

// failure carries an error out of Do.
type failure struct{ error }

// Do runs some work, and returns the error that ended it, if any.
func (b *Builder) Do(ctx context.Context, work func()) (err error) {
	defer func() {
		switch thrown := recover().(type) {
		case nil:
		case failure:
			err = thrown.error
		default:
			panic(thrown)
		}
	}()
	b.ctx, b.columns, b.spelled = ctx, map[string]*Column{}, map[string]string{}
	b.template = b.parse("SELECT 1")
	work()
	return nil
}

// Check ends the work with an error, unless that is nil.
func (*Builder) Check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

// GiveUp ends the work with an Unsure.
func (b *Builder) GiveUp(format string, args ...any) { b.Check(&Unsure{fmt.Sprintf(format, args...)}) }

// Refuse ends the work with a Refusal.
func (b *Builder) Refuse(at sqltree.Node, reason string) { b.Check(b.Refusal(at, reason)) }

// Describe binds a query of our own. One that does not bind shows that a name was not understood.
func (b *Builder) Describe(sql string) []duck.Column {
	columns, err := b.Conn.Describe(b.ctx, sql)
	if err != nil && b.ctx.Err() == nil {
		b.GiveUp("a part of it does not stand by itself")
	}
	b.Check(err)
	return columns
}

func (b *Builder) parse(sql string) sqltree.Node {
	tree, err := sqltree.ParseGenerated(b.ctx, b.Conn, sql)
	b.Check(err)
	return tree
}

func (b *Builder) spell(query sqltree.Node) string {
	sql, err := sqltree.SQL(b.ctx, b.Conn, query)
	b.Check(err)
	return sql
}

// Parse makes an expression of our own.
func (b *Builder) Parse(format string, args ...any) Expr {
	return b.Expr(b.parse("SELECT " + fmt.Sprintf(format, args...)).List("select_list")[0])
}

// Expr spells a tree whose names have been resolved.
func (b *Builder) Expr(tree sqltree.Node) Expr {
	e := Expr{Tree: tree.Clone()}
	e.Tree["alias"] = ""
	e.Reads = b.readsOf(e.Tree)
	if c := e.Column(); c != nil {
		e.SQL = c.Name()
		return e
	}
	key := fmt.Sprint(e.Tree)
	if b.spelled[key] == "" {
		b.template.SetList("select_list", e.Tree)
		b.spelled[key] = strings.TrimPrefix(b.spell(b.template), "SELECT ")
	}
	e.SQL = b.spelled[key]
	return e
}

func (b *Builder) readsOf(tree sqltree.Node) (columns []*Column) {
	tree.Walk(func(n sqltree.Node) bool {
		if names := n.Texts("column_names"); len(names) > 0 && b.columns[names[0]] != nil {
			columns = Both(columns, []*Column{b.columns[names[0]]})
		}
		return true
	})
	return columns
}

// Ref is the tree that reads a column, or one of its fields.
func Ref(c *Column, fields ...string) sqltree.Node {
	names := []any{c.Name()}
	for _, field := range fields {
		names = append(names, field)
	}
	return sqltree.Node{"class": "COLUMN_REF", "type": "COLUMN_REF", "alias": "", "column_names": names}
}

// NewColumn makes one that no step has yet.
func (b *Builder) NewColumn(t duck.Type, shown string) *Column {
	return &Column{Type: t, Shown: shown, builder: b}
}

// nulls is a query with some columns, for their types.
func nulls(columns []*Column) string {
	var items []string
	for _, c := range columns {
		items = append(items, "NULL::"+TypeSQL(c.Type)+" AS "+c.Name())
	}
	return "SELECT " + listOr(items)
}

// TypeOf asks DuckDB for an expression's.
func (b *Builder) TypeOf(e Expr) duck.Type {
	if c := e.Column(); c != nil {
		return c.Type
	}
	described := b.Describe("SELECT " + e.SQL + " FROM (" + nulls(e.Reads) + ")")
	if len(described) != 1 {
		b.GiveUp("one of its expressions gives several columns")
	}
	return described[0].Type
}

// Binds tells whether DuckDB accepts an expression of our own over some columns.
func (b *Builder) Binds(sql string, reads []*Column) bool {
	_, err := b.Conn.Describe(b.ctx, "SELECT "+sql+" FROM ("+nulls(reads)+")")
	return err == nil
}

// Define makes a column of an expression.
func (b *Builder) Define(e Expr) Def {
	d := Def{b.NewColumn(b.TypeOf(e), b.Show(e.SQL)), e}
	d.Out.Measure = b.IsAggregate(e.Tree) || slices.ContainsFunc(e.Reads, func(c *Column) bool { return c.Measure })
	return d
}

// Show puts the names that the user knows in a text.
func (b *Builder) Show(text string) string {
	return ourNames.ReplaceAllStringFunc(text, func(name string) string {
		if c := b.columns[name]; c != nil {
			return c.Shown
		}
		return name
	})
}

// column gives the column of a step that has a tree's value. If there is none, the step gains it.
func (b *Builder) column(r *Rel, tree sqltree.Node) *Column {
	b.attach(r, tree)
	e := b.Expr(tree)
	if c := e.Column(); c != nil && slices.Contains((*r).Columns(), c) {
		return c
	}
	if tree.Has(Unnests) {
		b.GiveUp("it unnests outside its select list")
	}
	for below, ok := (*r).(*Extend); ok; below, ok = below.Input.(*Extend) {
		if at := slices.IndexFunc(below.Defs, func(d Def) bool { return d.SQL == e.SQL }); at >= 0 {
			return below.Defs[at].Out
		}
	}
	d := b.Define(e)
	*r = &Extend{Input: *r, Defs: []Def{d}}
	return d.Out
}

// Unnests tells a call that makes several rows of one.
func Unnests(n sqltree.Node) bool {
	name := strings.ToLower(n.Text("function_name"))
	return slices.Contains([]string{"unnest", "unlist", "generate_subscripts", "regexp_split_to_table"}, name)
}

// lift replaces each outermost part of a tree for which find gives a column.
func lift(tree sqltree.Node, find func(sqltree.Node) *Column) {
	tree.Walk(func(n sqltree.Node) bool {
		if n.Class() == "" {
			return true
		}
		c := find(n)
		if c != nil {
			n.Become(Ref(c))
		}
		return c == nil
	})
}
