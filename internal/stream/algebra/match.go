package algebra

import (
	"slices"
	"strings"

	"serac/internal/sql/duck"
	"serac/internal/sql/pattern"
	"serac/internal/sql/sqltree"
	"serac/internal/sql/syntax"
)

// Match is a MATCH_RECOGNIZE. It gives its Keys, and its Measures.
type Match struct {
	Input  Rel
	Clause *pattern.Clause
	// Fields are the input's columns that the clause may name.
	Fields         []Field
	Keys, Measures []*Column
}

func (r *Match) Inputs() []Rel      { return []Rel{r.Input} }
func (r *Match) Columns() []*Column { return slices.Concat(r.Keys, r.Measures) }

func (r *Match) Reads([]*Column) (columns []*Column) {
	for _, f := range r.Fields {
		columns = Both(columns, []*Column{f.Column})
	}
	return columns
}

func (r *Match) Spell(inputs []string, _ []*Column) string {
	return r.Result(r.Numbered(inputs[0]), r.Clause.Matches())
}

// Numbered gives rows that came in no order a pattern.Arrival that depends only on their values.
func (r *Match) Numbered(rows string) string {
	return "SELECT *, row_number() OVER (" + WindowSQL(nil, nil, Names(r.Reads(nil))...) + ") AS " + pattern.Arrival + " FROM (" + rows + ")"
}

// Over runs one of the clause's queries on some rows of the input, which have a pattern.Arrival.
func (r *Match) Over(rows, query string) string {
	items := ""
	for _, f := range r.Fields {
		items += f.Column.Name() + " AS " + duck.Ident(f.Name) + ", "
	}
	return "WITH " + pattern.Input + " AS (SELECT " + items + pattern.Arrival + " FROM (" + rows + ")) SELECT * FROM (" + query + ")"
}

// Result is Over for a query of matches, whose first columns become the step's.
func (r *Match) Result(rows, query string) string {
	return "SELECT * FROM (" + r.Over(rows, query) + ") serac_matched(" + strings.Join(Names(r.Columns()), ", ") + ")"
}

// Named is the input's column that some SQL of the clause is, or nil.
func (r *Match) Named(sql string) *Column {
	name, err := syntax.ParseName(sql, syntax.Pos{})
	at := slices.IndexFunc(r.Fields, func(f Field) bool {
		return err == nil && len(name.Parts) == 1 && strings.EqualFold(f.Name, name.Parts[0])
	})
	if at < 0 {
		return nil
	}
	return r.Fields[at].Column
}

// patternCall makes the step of a MATCH_RECOGNIZE, in the shape that package syntax gives it.
func (b *Builder) patternCall(node sqltree.Node, outer *scope) (Rel, []Field) {
	clause, input, _ := sqltree.PatternCall(node)
	rows, fields := b.from(input.Child("from_table"), outer)
	if len(Free(rows)) > 0 {
		b.GiveUp("it has a MATCH_RECOGNIZE for each row of another table")
	}
	r, names := &Match{Input: rows, Clause: clause}, map[string]bool{}
	for _, path := range syntax.Names(clause.Matches()) {
		names[strings.ToLower(path[0])] = true
	}
	for _, f := range fields {
		if !f.merged && f.Name != "" && names[strings.ToLower(f.Name)] && r.Named(duck.Ident(f.Name)) == nil {
			r.Fields = append(r.Fields, f)
		}
	}
	described := b.Describe(r.Over(r.Numbered(nulls(r.Reads(nil))), clause.Matches()))
	if names["columns"] || len(described) != len(clause.Keys)+len(clause.Measures) {
		b.GiveUp("its MATCH_RECOGNIZE has an expression that stands for several columns")
	}
	var output []Field
	for _, key := range clause.Keys {
		c := r.Named(key.SQL)
		if slices.Contains(r.Keys, c) {
			b.GiveUp("it partitions by one column under two names")
		}
		r.Keys, output = append(r.Keys, c), append(output, Field{Name: key.Name, Column: c})
	}
	for i, m := range clause.Measures {
		c := b.NewColumn(described[len(r.Keys)+i].Type, "")
		c.Measure = slices.ContainsFunc(m.Value.Terms, func(t pattern.Term) bool { return t.Read != nil && t.Read.Aggregates() })
		c.know(m.Name)
		r.Measures, output = append(r.Measures, c), append(output, Field{Name: m.Name, Column: c})
	}
	return r, output
}
