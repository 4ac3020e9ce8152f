// Package algebra turns a query's parse tree into single relational steps over columns that each have
// a name of their own, and spells any of them as SQL again. It must not know how a step is kept on a stream.
//
// It follows DuckDB's rules for names. Where it is not sure of them it gives up, and never guesses.
package algebra

import (
	"fmt"
	"slices"
	"strings"

	"serac/internal/base/eventtime"
	"serac/internal/sql/duck"
	"serac/internal/sql/sqltree"
	"serac/internal/sql/syntax"
)

// Column is one value of a row, wherever that goes. A step that passes it on unchanged has the same Column.
type Column struct {
	Type duck.Type
	// Shown is what to call it for a user. Labels are the names under which they know the value of a source's row.
	Shown  string
	Labels []string
	// Measure marks a count, a sum or the like, and what is computed from one.
	Measure bool
	// EventTime and Reading mark a stream's event time, and the time at which its rows were read.
	EventTime, Reading bool

	builder *Builder
	name    string
}

// Name is what SQL calls it.
func (c *Column) Name() string {
	if c.name == "" {
		c.name = fmt.Sprint("serac_c", len(c.builder.columns)+1)
		c.builder.columns[c.name] = c
	}
	return c.name
}

// Names lists those of some columns.
func Names(columns []*Column) (names []string) {
	for _, c := range columns {
		names = append(names, c.Name())
	}
	return names
}

// Within tells whether all of some columns are among others.
func Within(some, others []*Column) bool { return len(Among(some, others)) == len(some) }

// Among gives those of some columns that are among others.
func Among(some, others []*Column) []*Column {
	return slices.DeleteFunc(slices.Clone(some), func(c *Column) bool { return !slices.Contains(others, c) })
}

// Both lists each column of some lists once.
func Both(lists ...[]*Column) (columns []*Column) {
	for _, c := range slices.Concat(lists...) {
		if !slices.Contains(columns, c) {
			columns = append(columns, c)
		}
	}
	return columns
}

// Expr is an expression over Columns, with no subquery.
type Expr struct {
	Tree  sqltree.Node
	SQL   string
	Reads []*Column
}

// Column is the one that the expression is, or nil.
func (e Expr) Column() *Column {
	if len(e.Tree.Texts("column_names")) == 1 && len(e.Reads) == 1 {
		return e.Reads[0]
	}
	return nil
}

// Def is a new column and its value.
type Def struct {
	Out *Column
	Expr
}

// Wanted gives the definitions of some columns.
func Wanted(defs []Def, need []*Column) []Def {
	return slices.DeleteFunc(slices.Clone(defs), func(d Def) bool { return !slices.Contains(need, d.Out) })
}

// Outs lists the columns that some definitions make.
func Outs(defs []Def) (columns []*Column) {
	for _, d := range defs {
		columns = append(columns, d.Out)
	}
	return columns
}

// ReadBy lists the columns that some definitions read.
func ReadBy(defs []Def) (columns []*Column) {
	for _, d := range defs {
		columns = Both(columns, d.Reads)
	}
	return columns
}

// ReadIn lists the columns that some expressions read.
func ReadIn(exprs []Expr) (columns []*Column) {
	for _, e := range exprs {
		columns = Both(columns, e.Reads)
	}
	return columns
}

// Items spells definitions for a select list, each after a comma.
func Items(defs []Def) (items string) {
	for _, d := range defs {
		items += ", " + d.SQL + " AS " + d.Out.Name()
	}
	return items
}

// All spells that every one of some conditions holds.
func All(conditions []Expr) string {
	terms := []string{"true"}
	for _, c := range conditions {
		terms = append(terms, "("+c.SQL+")")
	}
	return strings.Join(terms[min(1, len(conditions)):], " AND ")
}

// Where selects the rows of a query that meet some conditions.
func Where(sql string, conditions []Expr) string {
	if len(conditions) == 0 {
		return sql
	}
	return "SELECT * FROM (" + sql + ") WHERE " + All(conditions)
}

// Pick selects some columns of a query. With none, it has one that nothing reads.
func Pick(sql string, columns []*Column) string {
	return "SELECT " + listOr(Names(columns)) + " FROM (" + sql + ")"
}

func listOr(items []string) string {
	if len(items) == 0 {
		return "true AS serac_none"
	}
	return strings.Join(items, ", ")
}

// Rel is a step and all that it reads.
type Rel interface {
	Inputs() []Rel
	Columns() []*Column
	// Reads lists the columns that the step itself reads to give some of its own. They may be of a query around it.
	Reads(need []*Column) []*Column
	// Spell gives at least those columns, from a query for each input.
	Spell(inputs []string, need []*Column) string
}

// Needs lists, for each input of a step, the columns that it must give.
func Needs(r Rel, need []*Column) (needs [][]*Column) {
	read := slices.Concat(need, r.Reads(need))
	for _, input := range r.Inputs() {
		read = append(read, Free(input)...)
	}
	for _, input := range r.Inputs() {
		needs = append(needs, Among(input.Columns(), read))
	}
	return needs
}

// Spell gives just some columns of a step and all that it reads.
func Spell(r Rel, need []*Column) string {
	var inputs []string
	for i, columns := range Needs(r, need) {
		inputs = append(inputs, Spell(r.Inputs()[i], columns))
	}
	return Pick(r.Spell(inputs, need), need)
}

// Free lists the columns of a query around it that a step, or one below it, reads.
func Free(r Rel) []*Column {
	read, given := r.Reads(r.Columns()), []*Column(nil)
	for _, input := range r.Inputs() {
		read, given = Both(read, Free(input)), append(given, input.Columns()...)
	}
	return slices.DeleteFunc(slices.Clone(read), func(c *Column) bool { return slices.Contains(given, c) })
}

// Has tells whether a step or one below it matches.
func Has(r Rel, match func(Rel) bool) bool {
	return match(r) || slices.ContainsFunc(r.Inputs(), func(input Rel) bool { return Has(input, match) })
}

// Streams tells whether a step reads one.
func Streams(r Rel) bool {
	return Has(r, func(r Rel) bool { leaf, ok := r.(*Leaf); return ok && leaf.Stream })
}

// Leaf is a FROM item that is not looked into: a stream, or anything that reads none.
type Leaf struct {
	// Table is its name, if it is just a table or a stream.
	Table  string
	Stream bool
	// Tree is a query of all its columns. From is that as SQL, and Names what it calls them.
	Tree  sqltree.Node
	From  string
	Names []string
	Cols  []*Column
	Outer []*Column
}

func (*Leaf) Inputs() []Rel               { return nil }
func (r *Leaf) Columns() []*Column        { return r.Cols }
func (r *Leaf) Reads([]*Column) []*Column { return r.Outer }

func (r *Leaf) Spell(_ []string, need []*Column) string {
	var items []string
	for _, c := range need {
		items = append(items, "serac_leaf."+duck.Ident(r.Names[slices.Index(r.Cols, c)])+" AS "+c.Name())
	}
	return "SELECT " + listOr(items) + " FROM (" + r.From + ") serac_leaf"
}

// Filter keeps the rows that meet all of some conditions.
type Filter struct {
	Input      Rel
	Conditions []Expr
}

func (r *Filter) Inputs() []Rel                             { return []Rel{r.Input} }
func (r *Filter) Columns() []*Column                        { return r.Input.Columns() }
func (r *Filter) Reads([]*Column) []*Column                 { return ReadIn(r.Conditions) }
func (r *Filter) Spell(inputs []string, _ []*Column) string { return Where(inputs[0], r.Conditions) }

// Extend adds columns.
type Extend struct {
	Input Rel
	Defs  []Def
	// Unnests says that some of them make several rows of one, and so count even if nothing reads them.
	Unnests bool
}

func (r *Extend) Inputs() []Rel                  { return []Rel{r.Input} }
func (r *Extend) Columns() []*Column             { return slices.Concat(r.Input.Columns(), Outs(r.Defs)) }
func (r *Extend) Reads(need []*Column) []*Column { return ReadBy(r.computed(need)) }

func (r *Extend) computed(need []*Column) []Def {
	if r.Unnests {
		return r.Defs
	}
	return Wanted(r.Defs, need)
}

func (r *Extend) Spell(inputs []string, need []*Column) string {
	return "SELECT *" + Items(r.computed(need)) + " FROM (" + inputs[0] + ")"
}

// Aggregate gives a row for each value of some keys, or with no key always one row. Each definition is a call of an aggregate.
type Aggregate struct {
	Input Rel
	Keys  []*Column
	Defs  []Def
}

func (r *Aggregate) Inputs() []Rel      { return []Rel{r.Input} }
func (r *Aggregate) Columns() []*Column { return slices.Concat(r.Keys, Outs(r.Defs)) }
func (r *Aggregate) Reads(need []*Column) []*Column {
	return Both(r.Keys, ReadBy(Wanted(r.Defs, need)))
}

func (r *Aggregate) Spell(inputs []string, need []*Column) string {
	return Grouped(inputs[0], r.Keys, Items(Wanted(r.Defs, need)))
}

// Grouped selects some keys of a query, and then items that aggregate.
func Grouped(sql string, keys []*Column, items string) string {
	if len(keys) == 0 {
		return "SELECT count(*) AS serac_none" + items + " FROM (" + sql + ")"
	}
	names := strings.Join(Names(keys), ", ")
	return "SELECT " + names + items + " FROM (" + sql + ") GROUP BY " + names
}

// Order is one item of an ORDER BY.
type Order struct {
	Column     *Column
	Descending bool
	// SQL spells it.
	SQL string
}

// Over adds calls of window functions that have one PARTITION BY and one ORDER BY.
type Over struct {
	Input     Rel
	Partition []*Column
	Order     []Order
	Defs      []Def
	// Picks says that it stands for a LIMIT or a DISTINCT ON.
	Picks bool
}

func (r *Over) Inputs() []Rel                  { return []Rel{r.Input} }
func (r *Over) Columns() []*Column             { return slices.Concat(r.Input.Columns(), Outs(r.Defs)) }
func (r *Over) Reads(need []*Column) []*Column { return ReadBy(Wanted(r.Defs, need)) }

func (r *Over) Spell(inputs []string, need []*Column) string {
	return "SELECT *" + Items(Wanted(r.Defs, need)) + " FROM (" + inputs[0] + ")"
}

// Union has all rows of its branches.
type Union struct {
	Branches []Rel
	// From has, for each branch, its column for each of Cols, or nil for a NULL.
	From [][]*Column
	Cols []*Column
}

func (r *Union) Inputs() []Rel      { return r.Branches }
func (r *Union) Columns() []*Column { return r.Cols }

func (r *Union) Reads(need []*Column) (columns []*Column) {
	for branch := range r.Branches {
		for _, c := range need {
			if from := r.Source(branch, c); from != nil {
				columns = append(columns, from)
			}
		}
	}
	return columns
}

// Source is the column of a branch that one of the union's is made of, or nil.
func (r *Union) Source(branch int, c *Column) *Column { return r.From[branch][slices.Index(r.Cols, c)] }

func (r *Union) Spell(inputs []string, need []*Column) string {
	parts := make([]string, len(inputs))
	for branch, input := range inputs {
		var items []string
		for _, c := range need {
			value := "NULL"
			if from := r.Source(branch, c); from != nil {
				value = from.Name()
			}
			if from := r.Source(branch, c); from == nil || from.Type.SQL() != c.Type.SQL() {
				value = "CAST(" + value + " AS " + TypeSQL(c.Type) + ")"
			}
			items = append(items, value+" AS "+c.Name())
		}
		parts[branch] = "SELECT " + listOr(items) + " FROM (" + input + ")"
	}
	return strings.Join(parts, " UNION ALL ")
}

// TypeSQL spells a type, also that of a bare NULL.
func TypeSQL(t duck.Type) string {
	if t.Name == "NULL" {
		return `"NULL"`
	}
	return t.SQL()
}

// Shared is a step that several others read. It is computed once, with all of Cols.
type Shared struct {
	Input Rel
	Cols  []*Column
}

func (r *Shared) Inputs() []Rel                           { return []Rel{r.Input} }
func (r *Shared) Columns() []*Column                      { return r.Cols }
func (r *Shared) Reads([]*Column) []*Column               { return r.Cols }
func (*Shared) Spell(inputs []string, _ []*Column) string { return inputs[0] }

// Windows is a window function: each row comes once for each window that it is in.
type Windows struct {
	Input      Rel
	Window     eventtime.Window
	Time       *Column
	Keys       []*Column // of a session
	Start, End *Column
}

func (r *Windows) Inputs() []Rel             { return []Rel{r.Input} }
func (r *Windows) Columns() []*Column        { return append(slices.Clone(r.Input.Columns()), r.Start, r.End) }
func (r *Windows) Reads([]*Column) []*Column { return Both([]*Column{r.Time}, r.Keys) }

// Sessions tells the kind of window that depends on the other rows.
func (r *Windows) Sessions() bool { return r.Window.Kind == eventtime.Session }

func (r *Windows) Spell(inputs []string, _ []*Column) string {
	return fmt.Sprintf("WITH serac_input AS (SELECT *, %s AS serac_time, row(%s) AS serac_key FROM (%s)) "+
		"SELECT *, window_start AS %s, window_end AS %s FROM serac_%s('serac_input', %s)",
		r.Time.Name(), strings.Join(append([]string{"0"}, Names(r.Keys)...), ", "), inputs[0],
		r.Start.Name(), r.End.Name(), r.Window.Kind, syntax.WindowArguments(r.Window))
}
