package algebra

import (
	"slices"

	"serac/internal/sql/duck"
	"serac/internal/sql/sqltree"
	"serac/internal/sql/syntax"
)

// Table is what is known of a stream or a table, by the indexes of its columns. One that it lacks is -1.
type Table struct {
	Stream, Changing bool
	// Time has its event time, and Reading the time at which each row was read.
	Time, Reading int
	Key           []int
}

// The columns that the versions of a table have after its own.
const (
	// Of an Iceberg table: a row was there from one time until another. No snapshot tells of the times before Since.
	From  = "serac_from"
	Until = "serac_until"
	Since = "serac_since"
	// Of a changing source: each change, in the order of Sequence, has a time From, and leaves its row Alive or not.
	Alive    = "serac_alive"
	Sequence = "serac_sequence"
)

// IsAsOf tells the condition that stands for FOR SYSTEM_TIME AS OF in the ON of a join.
func IsAsOf(n sqltree.Node) bool { return n.Text("function_name") == syntax.AsOf }

// temporal makes the steps of a join with the right input as it was at a time of the left row. Its conditions are in On.
func (b *Builder) temporal(j *Join, marker sqltree.Node, fields []Field) (Rel, []Field) {
	if j.Kind != Inner && j.Kind != Left || j.AsOf || j.Correlated() {
		b.Refuse(marker, "FOR SYSTEM_TIME AS OF needs a JOIN or a LEFT JOIN, with the table on the right")
	}
	time := marker.Arguments()[0]
	if reads := b.readsOf(time); len(reads) == 0 || !Within(reads, j.Left.Columns()) {
		b.Refuse(marker, "FOR SYSTEM_TIME AS OF takes a time of the rows on the left of the join")
	}
	at := b.column(&j.Left, time)
	leaf, isLeaf := j.Right.(*Leaf)
	switch {
	case at.Reading:
		j.AsRead = Streams(j.Right)
		return j, fields
	case Streams(j.Right):
		return b.asOfVersions(j, marker, at, fields)
	case !isLeaf || leaf.Table == "" || b.Versions(leaf.Table) == "":
		b.Refuse(marker, "only an Iceberg table has snapshots that tell what it held at an event time; "+
			"join the table itself, or use FOR SYSTEM_TIME AS OF PROCTIME(), or an ASOF JOIN on a time of its own")
	}
	added := b.toVersions(leaf)
	known := b.Parse("CASE WHEN %s < (SELECT max(%s) FROM (%s)) THEN error(%s || %[1]s || %[5]s) ELSE true END", at.Name(), Since, leaf.From,
		duck.Literal("a temporal join needs its table as it was at "), duck.Literal(", and the snapshots of that time have expired; "+
			"keep snapshots for longer, leave such rows out with a WHERE, or use FOR SYSTEM_TIME AS OF PROCTIME()"))
	j.Left, j.At = &Extend{Input: j.Left, Defs: []Def{b.Define(known)}}, at
	j.On = append(j.On, b.Parse("%s >= %s", at.Name(), added[From].Name()), b.Parse("%s < %s", at.Name(), added[Until].Name()))
	checked := j.Left.(*Extend).Defs[0].Out
	j.Left = &Filter{j.Left, []Expr{b.Expr(Ref(checked))}}
	return j, fields
}

// toVersions has a leaf read the versions of its table, and gives the columns that it gains.
func (b *Builder) toVersions(leaf *Leaf) map[string]*Column {
	name := b.Versions(leaf.Table)
	versions, _ := b.leaf(b.parse("SELECT * FROM " + duck.Ident(name)))
	added := map[string]*Column{}
	for i := len(leaf.Cols); i < len(versions.Cols); i++ {
		added[versions.Names[i]], versions.Cols[i].Labels = versions.Cols[i], nil
	}
	copy(versions.Cols, leaf.Cols)
	versions.Table, versions.Stream = name, leaf.Stream
	*leaf = *versions
	return added
}

// versions are all that the rows of a relation have been.
type versions struct {
	rel Rel
	// key, unless nil, tells the rows apart. Each is as its last version before a time says, if that meets alive.
	key   []*Column
	time  *Column
	alive []Expr
}

// versionsOf finds those of a stream, of its latest row for each key, or of a changing source.
func (b *Builder) versionsOf(r Rel, marker sqltree.Node) versions {
	var above []Rel
	base := r
	for below := true; below; {
		switch step := base.(type) {
		case *Filter, *Extend:
			above, base = append(above, step), step.Inputs()[0]
		default:
			below = false
		}
	}
	v, found := b.versionsAtBase(base, above, marker)
	if !found {
		at := slices.IndexFunc(r.Columns(), func(c *Column) bool { return c.EventTime })
		if at < 0 {
			b.Refuse(marker, "nothing tells since when each row on the right holds; give its source a WATERMARK, or use FOR SYSTEM_TIME AS OF PROCTIME()")
		}
		return versions{rel: r, time: r.Columns()[at]}
	}
	for _, step := range slices.Backward(above) {
		if extend, ok := step.(*Extend); ok && !extend.Unnests {
			v.rel = &Extend{Input: v.rel, Defs: extend.Defs}
		} else if filter, ok := step.(*Filter); ok {
			v.alive = append(v.alive, filter.Conditions...)
		} else {
			b.Refuse(marker, "the right side of a temporal join has one row for each key; unnest after the join")
		}
	}
	return v
}

func (b *Builder) versionsAtBase(base Rel, above []Rel, marker sqltree.Node) (v versions, found bool) {
	switch step := base.(type) {
	case *Over:
		place := step.Defs[0]
		first := func(r Rel) bool {
			filter, ok := r.(*Filter)
			return ok && slices.ContainsFunc(b.Comparisons(filter.Conditions), func(c Comparison) bool {
				n, _ := c.B.Integer()
				return c.A.Column() == place.Out && (n == 1 && (c.Operator == "=" || c.Operator == "<=") || n == 2 && c.Operator == "<")
			})
		}
		if len(step.Defs) > 1 || place.Tree.Type() != "WINDOW_ROW_NUMBER" || len(step.Order) != 1 || !step.Order[0].Descending ||
			!slices.ContainsFunc(above, first) {
			b.Refuse(marker, "a view with an OVER has versions only if it keeps the latest row of each key: "+
				"QUALIFY row_number() OVER (PARTITION BY key ORDER BY time DESC) = 1")
		}
		one := &Extend{Input: step.Input, Defs: []Def{{place.Out, b.Parse("1::BIGINT")}}}
		return versions{rel: one, key: append([]*Column{}, step.Partition...), time: step.Order[0].Column}, true
	case *Leaf:
		table := b.Table(step.Table)
		if !table.Changing {
			return v, false
		}
		if table.Key == nil || b.Versions(step.Table) == "" {
			b.Refuse(marker, "the versions of changing rows need a source with a PRIMARY KEY, and a WATERMARK on the time since which each "+
				"holds; declare one, or use FOR SYSTEM_TIME AS OF PROCTIME()")
		}
		for _, i := range table.Key {
			v.key = append(v.key, step.Cols[i])
		}
		added := b.toVersions(step)
		// A change holds from no earlier than the one before it, whatever time it has.
		order := []Order{{Column: added[Sequence], SQL: added[Sequence].Name()}}
		since := b.Define(b.Parse("max(%s) OVER (%s)", added[From].Name(), WindowSQL(v.key, order)))
		last := b.Define(b.Parse("row_number() OVER (%s)", WindowSQL(append(slices.Clone(v.key), since.Out), nil, order[0].SQL+" DESC")))
		since.Out.Shown, v.time, v.alive = "the time of a version", since.Out, []Expr{b.Expr(Ref(added[Alive]))}
		v.rel = &Over{Input: step, Partition: v.key, Order: order, Defs: []Def{since}}
		v.rel = &Over{Input: v.rel, Partition: append(slices.Clone(v.key), since.Out), Defs: []Def{last}, Picks: true,
			Order: []Order{{Column: added[Sequence], Descending: true, SQL: order[0].SQL + " DESC"}}}
		v.rel = &Filter{v.rel, []Expr{b.Parse("%s = 1", last.Out.Name())}}
		return v, true
	}
	return v, false
}

// asOfVersions finds each left row's version by the key, and only then asks whether that meets the other conditions.
func (b *Builder) asOfVersions(j *Join, marker sqltree.Node, at *Column, fields []Field) (Rel, []Field) {
	v := b.versionsOf(j.Right, marker)
	conditions, others := j.On, v.alive
	j.Right, j.AsOf, j.On = v.rel, true, []Expr{b.Parse("%s >= %s", at.Name(), v.time.Name())}
	var equated []*Column
	for _, condition := range conditions {
		across := b.Across([]Expr{condition}, v.rel.Columns(), j.Left.Columns())
		if len(across) == 1 && across[0].Equates() && (v.key == nil || slices.Contains(v.key, across[0].A.Column())) {
			j.On, equated = append(j.On, condition), append(equated, across[0].A.Column())
		} else {
			others = append(others, condition)
		}
	}
	if missing := slices.IndexFunc(v.key, func(c *Column) bool { return !slices.Contains(equated, c) }); missing >= 0 {
		b.Refuse(marker, "a temporal join finds a row by its key; add an equality with "+v.key[missing].Shown+" to its ON")
	}
	if others == nil || j.Kind == Inner {
		return filtered(j, others), fields
	}
	nulled, fields := &Extend{Input: j}, slices.Clone(fields)
	for i, f := range fields {
		d := b.Define(b.Parse("CASE WHEN %s THEN %s END", All(others), f.Column.Name()))
		d.Out.know(f.Name)
		nulled.Defs, fields[i].Column = append(nulled.Defs, d), d.Out
	}
	return nulled, fields
}
