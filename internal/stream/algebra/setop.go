package algebra

import (
	"fmt"
	"slices"
	"strings"

	"serac/internal/sql/sqltree"
)

// setOperation makes a union of the branches. What compares their rows is a grouping of that, which counts each branch's.
func (b *Builder) setOperation(node sqltree.Node, outer *scope) (Rel, []Field) {
	kind, all := node.Text("setop_type"), node.Flag("setop_all")
	union, fields := b.union(node.List("children"), kind == "UNION_BY_NAME", outer)
	keys := slices.Clone(union.Cols)
	switch {
	case strings.HasPrefix(kind, "UNION") && all:
		return union, fields
	case strings.HasPrefix(kind, "UNION"):
		return &Aggregate{Input: union, Keys: keys}, fields
	}
	branch, counts := b.Define(b.Parse("0")).Out, []Def(nil)
	union.Cols = append(union.Cols, branch)
	for i := range union.Branches {
		tag := b.Define(b.Parse("%d", i))
		union.Branches[i], union.From[i] = &Extend{Input: union.Branches[i], Defs: []Def{tag}}, append(union.From[i], tag.Out)
		counts = append(counts, b.Define(b.Parse("count(*) FILTER (WHERE %s = %d)", branch.Name(), i)))
	}
	names := Names(Outs(counts))
	copies := "least(" + strings.Join(names, ", ") + ")"
	if kind == "EXCEPT" && all {
		copies = strings.Join(names, " - ")
	} else if kind == "EXCEPT" {
		copies = fmt.Sprintf("if(%s = 0, %s, 0)", strings.Join(names[1:], " + "), names[0])
	}
	r := Rel(&Filter{&Aggregate{Input: union, Keys: keys, Defs: counts}, []Expr{b.Parse("%s > 0", copies)}})
	if all {
		r = &Extend{Input: r, Defs: []Def{b.Define(b.Parse("unnest(range(%s))", copies))}, Unnests: true}
	}
	return r, fields
}

func (b *Builder) union(children []sqltree.Node, byName bool, outer *scope) (*Union, []Field) {
	union := &Union{}
	var fields []Field
	var branches [][]Field
	for i, child := range children {
		r, own := b.query(child, outer)
		union.Branches, branches = append(union.Branches, r), append(branches, own)
		for _, f := range own {
			if f.Name == "" && byName {
				b.GiveUp("it unites by name a column that has none")
			}
			if i == 0 || byName && indexOf(fields, f.Name) < 0 {
				fields = append(fields, Field{Name: f.Name})
			}
		}
	}
	var typed []string
	for _, own := range branches {
		from, items := make([]*Column, len(fields)), slices.Repeat([]string{"NULL"}, len(fields))
		for i, f := range own {
			if byName {
				i = indexOf(fields, f.Name)
			}
			from[i], items[i] = f.Column, "NULL::"+TypeSQL(f.Column.Type)
		}
		union.From, typed = append(union.From, from), append(typed, "SELECT "+strings.Join(items, ", "))
	}
	for i, described := range b.Describe(strings.Join(typed, " UNION ALL ")) {
		c := b.NewColumn(described.Type, "")
		c.Measure = slices.ContainsFunc(union.From, func(from []*Column) bool { return from[i] != nil && from[i].Measure })
		c.EventTime = !slices.ContainsFunc(union.From, func(from []*Column) bool { return from[i] == nil || !from[i].EventTime })
		c.Reading = !slices.ContainsFunc(union.From, func(from []*Column) bool { return from[i] == nil || !from[i].Reading })
		c.know(fields[i].Name)
		union.Cols, fields[i].Column = append(union.Cols, c), c
	}
	return union, fields
}

func indexOf(fields []Field, name string) int {
	return slices.IndexFunc(fields, func(f Field) bool { return strings.EqualFold(f.Name, name) })
}
