package planner

import (
	"fmt"
	"slices"
	"strings"

	"serac/internal/sql/duck"
	"serac/internal/stream/algebra"
	"serac/internal/stream/change"
	"serac/internal/stream/plan"
)

// joining is the lowering of a join or subquery. Its right input is cut into the largest pieces that
// stand by themselves, each of which is a side, and what is left above them runs in the stage.
type joining struct {
	*lowering
	*algebra.Join
	where      []algebra.Expr
	need, read columns // read has those of the conditions too
	left       part
	pieces     []*piece
	// rest is the right input over the pieces' slots, which count from 1. mixes says that it looks at several rows.
	rest  string
	mixes bool
}

// piece is a side of a join, and the conditions that every row of it must meet to count.
type piece struct {
	part
	conditions []algebra.Expr
	// own and theirs are the values of it and of the left input that must be equal.
	own, theirs []algebra.Expr
}

func (l *lowering) join(r *algebra.Join, where []algebra.Expr, need columns) part {
	j := &joining{lowering: l, Join: r, where: where, need: need, read: algebra.Both(need, algebra.ReadIn(where))}
	needs := algebra.Needs(r, j.read)
	if !algebra.Streams(r.Right) && l.variesIn(r.Right) != "" { // only the row that changes is to be looked up again
		needs[0] = algebra.Both(needs[0], l.keysIn(r.Left))
	}
	j.left = l.streaming(l.lower(r.Left, needs[0]), r.Left)
	switch {
	case algebra.Streams(r.Right):
		j.rest = j.cut(r.Right, needs[1], r.On)
	case r.Kind != algebra.Full:
		return j.lookUp(algebra.Spell(r.Right, needs[1]))
	default:
		j.pieces, j.rest = []*piece{{part: l.streaming(l.lower(r.Right, needs[1]), r.Right), conditions: r.On}}, slot(1)
	}
	for _, p := range j.pieces {
		j.findKey(p)
	}
	if timed, ok := j.timed(); ok {
		return timed
	}
	return j.keyed()
}

// keysIn lists those of a step's columns that are in the key of a changing stream below it.
func (l *lowering) keysIn(r algebra.Rel) (key columns) {
	algebra.Has(r, func(r algebra.Rel) bool {
		if leaf, ok := r.(*algebra.Leaf); ok && l.table(leaf.Table).Changing {
			for _, i := range l.table(leaf.Table).Key {
				key = append(key, leaf.Cols[i])
			}
		}
		return false
	})
	return algebra.Among(r.Columns(), key)
}

// cut spells a part of the right input. conditions are those directly above it.
func (j *joining) cut(r algebra.Rel, need columns, conditions []algebra.Expr) string {
	switch {
	case !algebra.Streams(r):
		j.mixes = j.mixes || j.variesIn(r) != ""
		return algebra.Spell(r, need)
	case len(algebra.Free(r)) == 0:
		j.pieces = append(j.pieces, &piece{part: j.lower(r, need), conditions: conditions})
		return algebra.Pick(slot(len(j.pieces)), need)
	}
	conditions = nil
	switch step := r.(type) {
	case *algebra.Filter:
		conditions = step.Conditions
	case *algebra.Extend, *algebra.Union, *algebra.Shared:
	default:
		j.mixes = true
	}
	var inputs []string
	for i, needed := range algebra.Needs(r, need) {
		inputs = append(inputs, j.cut(r.Inputs()[i], needed, conditions))
	}
	return algebra.Pick(r.Spell(inputs, need), need)
}

// over is the join's rows, from those of its two inputs.
func (j *joining) over(left, right string) string {
	return algebra.Where(j.Spell([]string{left, right}, j.read), j.where)
}

// lookUp lowers a join with what reads no stream. If that may change, and old rows must be taken back, the output is kept.
func (j *joining) lookUp(right string) part {
	if time, isTime := j.left.times[j.At]; isTime {
		j.left = j.held(j.left, j.At, time, nil, "temporal join, until the time of a row has come")
	}
	p := j.left
	p.unique = p.unique && j.keepsEachOnce()
	what := j.variesIn(j.Right)
	if !p.changing || what == "" && !j.AsOf {
		return p.then(j.over(p.sql, right), j.need)
	}
	key := p.cols
	if j.left.unique && algebra.Within(p.key, p.cols) {
		key = p.key
	}
	node := &plan.Node{Kind: plan.Keyed, Does: strings.TrimSuffix("lookup in "+what, " in "), Sides: []*plan.Side{j.side(j.left, key, "the rows")}}
	cols := j.remembering(node, key, j.need)
	node.Closing = algebra.Pick(j.over(slot(0), right), cols)
	return j.stage(node, cols, p.facts).picking(j.need)
}

// keepsEachOnce tells the kinds of join that give no left row twice.
func (j *joining) keepsEachOnce() bool {
	return j.Subquery() || j.AsOf || j.Kind == algebra.Semi || j.Kind == algebra.Anti
}

var numbers = strings.Fields("TINYINT SMALLINT INTEGER BIGINT HUGEINT UTINYINT USMALLINT UINTEGER UBIGINT DECIMAL FLOAT DOUBLE")

// findKey finds a piece's equalities with the left input whose two values can be given one type, and compared as the query does.
func (j *joining) findKey(p *piece) {
	collates := strings.Contains(strings.ToUpper(j.planned.Text.String()), "COLLATE") ||
		slices.ContainsFunc(j.streamsIn(j.left.sql+p.sql), func(n *plan.Node) bool { return n.Collated })
	for _, c := range j.Across(p.conditions, p.cols, j.left.cols) {
		if !c.Equates() {
			continue
		}
		own, theirs := j.TypeOf(c.A), j.TypeOf(c.B)
		switch {
		case collates && strings.Contains(own.SQL(), "VARCHAR"):
			continue
		case own.SQL() == theirs.SQL():
		case slices.Contains(numbers, own.Name) && slices.Contains(numbers, theirs.Name):
			common := j.TypeOf(j.Parse("coalesce(%s, %s)", c.A.SQL, c.B.SQL))
			c.A, c.B = j.as(c.A, own, common), j.as(c.B, theirs, common)
		default:
			continue
		}
		p.own, p.theirs = append(p.own, c.A), append(p.theirs, c.B)
	}
}

func (l *lowering) as(e algebra.Expr, from, to duck.Type) algebra.Expr {
	if from.SQL() == to.SQL() {
		return e
	}
	return l.Parse("CAST(%s AS %s)", e.SQL, to.SQL())
}

// withKey has a part give some values as columns.
func (l *lowering) withKey(p part, values []algebra.Expr) (part, columns) {
	var key columns
	var defs []algebra.Def
	for _, e := range values {
		c := e.Column()
		if c == nil || slices.Contains(key, c) {
			defs = append(defs, l.Define(e))
			c = defs[len(defs)-1].Out
		}
		key = append(key, c)
	}
	return p.extended(defs...), key
}

// keys gives the left input and each piece the columns of the key that they share. A piece that lacks it has none.
func (j *joining) keys() (left columns, pieces []columns) {
	var common []algebra.Expr
	index := func(p *piece, value algebra.Expr) int {
		return slices.IndexFunc(p.theirs, func(e algebra.Expr) bool { return e.SQL == value.SQL })
	}
	for _, p := range j.pieces {
		if shared := slices.DeleteFunc(slices.Clone(common), func(e algebra.Expr) bool { return index(p, e) < 0 }); len(shared) > 0 {
			common = shared
		} else if common == nil {
			common = p.theirs
		}
	}
	j.left, left = j.withKey(j.left, common)
	pieces = make([]columns, len(j.pieces))
	for i, p := range j.pieces {
		var own []algebra.Expr
		for at, value := range common {
			if len(j.pieces) > 1 {
				at = index(p, value)
			}
			if at >= 0 {
				own = append(own, p.own[at])
			}
		}
		if len(own) == len(common) {
			p.part, pieces[i] = j.withKey(p.part, own)
		}
	}
	return left, pieces
}

// keyed lowers the join as one that updates.
func (j *joining) keyed() part {
	j.left = j.settled(j.left)
	for _, p := range j.pieces {
		p.part = j.settled(p.part)
	}
	key, keys := j.keys()
	node := &plan.Node{Kind: plan.Keyed, Does: j.name() + by(key), Sides: []*plan.Side{j.side(j.left, key, "the rows")}}
	// A subquery that is run for a row which has gone, with the rows that came since, might give two where one is wanted.
	node.Sides[0].Linear = j.Kind != algebra.Full && (j.Kind != algebra.Scalar || !j.Correlated())
	known := j.facts(key, keys[0])
	counts := j.mixes || j.Kind != algebra.Semi && j.Kind != algebra.Anti && j.Kind != algebra.Exists && j.Kind != algebra.Any
	for i, p := range j.pieces {
		s := j.side(p.part, keys[i], "the rows")
		s.Linear, s.Passive = j.Kind == algebra.Inner && !j.Correlated(), j.AsRead
		s.Once = !counts && !j.General && !slices.ContainsFunc(p.cols, func(c *algebra.Column) bool { return !change.Exact(c.Type, s.Input.Collated) })
		node.Sides, known.changing = append(node.Sides, s), known.changing || p.changing
	}
	cols := j.need
	if j.AsRead {
		j.asRead(node, &known)
	} else if j.mixes || j.AsOf || j.General && j.Kind != algebra.Full {
		cols, known.changing = j.remembering(node, key, cols), true
	}
	if j.AsOf && !j.Correlated() {
		j.rest = j.lastOfEachTime(node.Sides[1], slot(1), keys[0])
	}
	node.Closing = algebra.Pick(j.over(slot(0), j.rest), cols)
	return j.stage(node, cols, known).picking(j.need)
}

// asRead has a stage look each left row up once, in the right ones as they stand, and not keep it.
func (j *joining) asRead(node *plan.Node, known *facts) {
	if j.left.changing {
		j.GiveUp("the rows on its left can be taken back")
	}
	left := node.Sides[0]
	left.Passing, left.Lasts, left.Keeps, left.By, known.changing = true, true, "no row"+strings.TrimPrefix(left.Keeps, "the rows"), "", false
	node.Sides[1].Linear = false
}

// facts gives what is known of the join's rows, from the columns by which its inputs are joined.
func (j *joining) facts(leftKey, rightKey columns) facts {
	left, right := j.left.facts, j.pieces[0].facts
	known := facts{changing: left.changing || j.Kind != algebra.Inner && j.Kind != algebra.Semi || j.Correlated()}
	switch {
	case j.Kind == algebra.Full:
		return known
	case j.keepsEachOnce(), !j.Correlated() && right.unique && algebra.Within(right.key, rightKey):
		known.unique, known.key = left.unique, left.key
	case j.Correlated():
	case j.Kind == algebra.Inner && left.unique && algebra.Within(left.key, leftKey):
		known.unique, known.key = right.unique, right.key
	default:
		known.unique, known.key = left.unique && right.unique, slices.Concat(left.key, right.key)
	}
	if known.required = left.required; j.Kind != algebra.Inner || j.Correlated() {
		return known
	}
	known.required = algebra.Both(left.required, right.required)
	return j.filterFacts(part{facts: known}, j.On).facts
}

func (j *joining) name() string {
	switch {
	case j.Subquery():
		return "subquery"
	case j.Correlated():
		return "LATERAL join"
	case j.AsRead:
		return "lookup"
	case j.AsOf:
		return "temporal join"
	}
	return fmt.Sprint(j.Kind, " JOIN")
}
