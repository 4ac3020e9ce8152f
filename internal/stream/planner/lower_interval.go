package planner

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"serac/internal/base/eventtime"
	"serac/internal/sql/sqltree"
	"serac/internal/stream/algebra"
	"serac/internal/stream/plan"
)

// span is what some conditions say of a right row's time minus a left row's: it is at least least, and at most most.
type span struct {
	left, right *algebra.Column
	least, most int64
}

// timed lowers a join whose inputs append and whose conditions tie their times together, so that the watermark can make its rows final.
func (j *joining) timed() (part, bool) {
	right := j.pieces[0]
	if len(j.pieces) > 1 || j.left.changing || right.changing || j.AsRead {
		return part{}, false
	}
	for _, left := range j.left.cols {
		for _, own := range right.cols {
			ours, isTime := j.left.times[left]
			theirs, isToo := right.times[own]
			if !isTime || !isToo || ours.reading != theirs.reading || left.Type.Name != own.Type.Name {
				continue
			}
			switch between := j.spanOf(left, own); {
			case j.AsOf && between.most <= 0 && j.nearestBy() == own:
				return j.temporal(between), true
			case !j.AsOf && between.least != eventtime.Never && between.most != eventtime.Forever:
				return j.interval(between), true
			}
		}
	}
	return part{}, false
}

func (j *joining) spanOf(left, right *algebra.Column) span {
	s, p := span{left, right, eventtime.Never, eventtime.Forever}, j.pieces[0]
	for _, c := range j.Across(p.conditions, p.cols, j.left.cols) {
		own, known := j.offset(c.A.Tree, right, p.times)
		theirs, alsoKnown := j.offset(c.B.Tree, left, j.left.times)
		if !known || !alsoKnown {
			continue
		}
		if c.Operator == "=" || strings.HasPrefix(c.Operator, ">") {
			s.least = max(s.least, theirs[0]-own[1])
		}
		if c.Operator == "=" || c.Operator == "<" || c.Operator == "<=" {
			s.most = min(s.most, theirs[1]-own[0])
		}
	}
	return s
}

// offset gives the least and the most by which a value can be after a time column.
func (l *lowering) offset(value sqltree.Node, from *algebra.Column, times map[*algebra.Column]clock) (by [2]int64, known bool) {
	if c := l.Expr(value).Column(); c != nil {
		own, base := times[c], times[from]
		if c == from || own.windows == nil || own.windows != base.windows {
			return by, c == from
		}
		a, b := own.afterEnd(), base.afterEnd()
		return [2]int64{a[0] - b[1], a[1] - b[0]}, true
	}
	operator, operands := value.Text("function_name"), value.Arguments()
	if operator != "+" && operator != "-" || len(operands) != 2 {
		return by, false
	}
	if operator == "+" && len(l.Expr(operands[0]).Reads) == 0 {
		slices.Reverse(operands)
	}
	by, known = l.offset(operands[0], from, times)
	length, constant := l.length(operands[1], from)
	if operator == "-" {
		length = [2]int64{-length[1], -length[0]}
	}
	return [2]int64{by[0] + length[0], by[1] + length[1]}, known && constant
}

// afterEnd is the least and the most by which a bound is after the end of its window.
func (c clock) afterEnd() [2]int64 {
	if c.bound.Start {
		return [2]int64{-c.windows.Longest(), 0}
	}
	return [2]int64{c.bound.Shift, c.bound.Shift}
}

// length is the least and the most that a constant interval adds to a time. Months differ, and so do days where clocks change.
func (l *lowering) length(value sqltree.Node, to *algebra.Column) (micros [2]int64, constant bool) {
	e := l.Expr(value)
	if len(e.Reads) > 0 || isRandom(value) || calls(value, clocks) || l.TypeOf(e).Name != "INTERVAL" {
		return micros, false
	}
	found, err := l.staging.Conn.Strings(l.ctx, "SELECT 12 * year(i) + month(i), day(i), "+
		"(hour(i) * 60 + minute(i)) * 60000000 + microsecond(i) FROM (SELECT "+e.SQL+" AS i)")
	l.Check(err)
	var months, days, rest int64
	if _, err := fmt.Sscan(strings.Join(found[0], " "), &months, &days, &rest); err != nil || max(months, -months) > 12*1000 {
		return micros, false
	}
	var slack int64
	if months != 0 || days != 0 && to.Type.Name == "TIMESTAMPTZ" && l.Zone != time.UTC {
		slack = max(months, -months)*3*eventtime.Day + 2*time.Hour.Microseconds()
	}
	usual := (months*30+days)*eventtime.Day + rest
	return [2]int64{usual - slack, usual + slack}, true
}

// timedSide has a stage hold a part's rows by a time column, for so long after the watermark has passed them.
func (l *lowering) timedSide(p part, key columns, time *algebra.Column, keep int64) *plan.Side {
	s := l.side(p, key, "the rows")
	s.Time, s.Clock, s.Keep = time.Name(), p.times[time].bound, keep
	if keep > 0 && keep != eventtime.Forever {
		s.Keeps += ", for " + plan.Length(keep)
	}
	return s
}

// reading gives the name of a part of a Timed node, which it gains.
func reading(node *plan.Node, side int, span plan.Span, shift int64) string {
	node.Parts = append(node.Parts, plan.Part{Side: side, Span: span, Shift: shift})
	return slot(len(node.Parts) - 1)
}

// matching selects those of some rows whose key one of others has.
func matching(rows string, key columns, others string, theirs columns) string {
	conditions := []string{"true"}
	for i, c := range key {
		conditions = append(conditions, fmt.Sprintf("s.%s IS NOT DISTINCT FROM k.%s", c.Name(), theirs[i].Name()))
	}
	return fmt.Sprintf("SELECT s.* FROM (%s) s SEMI JOIN (%s) k ON %s", rows, others, strings.Join(conditions, " AND "))
}

// interval lowers a join within a span. A pair is final when the watermark has passed both rows,
// and what depends on all of a row's matches when it has passed the last that there could be.
func (j *joining) interval(between span) part {
	right := j.pieces[0]
	key, keys := j.keys()
	node := &plan.Node{Kind: plan.Timed, Does: "interval " + j.name() + by(key), Frees: byWatermark, ByClock: j.left.times[between.left].reading}
	after, before := max(between.most, 0), max(-between.least, 0)
	b := buckets{j, between, len(key) > 0 && !j.Correlated() && !j.Subquery()}
	pairs := !j.Correlated() && (j.Kind == algebra.Inner || j.Kind == algebra.Left || j.Kind == algebra.Full)
	keepLeft, keepRight := after, before
	var parts []string
	if pairs {
		parts = append(parts, b.join(algebra.Inner, reading(node, 0, plan.Due, 0), reading(node, 1, plan.Seen, 0), true),
			b.join(algebra.Inner, reading(node, 0, plan.Past, 0), reading(node, 1, plan.Due, 0), false))
	}
	if !pairs || j.Kind != algebra.Inner {
		keepRight = max(before, after-between.least)
		due, seen := reading(node, 0, plan.Due, after), reading(node, 1, plan.Seen, 0)
		switch seen = matching(seen, keys[0], due, key); {
		case pairs:
			parts = append(parts, b.join(algebra.Anti, due, seen, false))
		case j.Correlated() || j.Subquery():
			parts = append(parts, j.Spell([]string{due, j.restOver(seen)}, j.read))
		default:
			parts = append(parts, b.join(j.Kind, due, seen, false))
		}
	}
	if j.Kind == algebra.Full {
		keepLeft = max(after, before+between.most)
		due := reading(node, 1, plan.Due, before)
		parts = append(parts, b.unmatchedRight(matching(reading(node, 0, plan.Seen, 0), key, due, keys[0]), due))
	}
	node.Sides = []*plan.Side{j.timedSide(j.left, key, between.left, keepLeft), j.timedSide(right.part, keys[0], between.right, keepRight)}
	node.Closing = algebra.Pick(algebra.Where("("+strings.Join(parts, ") UNION ALL BY NAME (")+")", j.where), j.need)
	known := j.facts(key, keys[0])
	known.changing, known.times = false, map[*algebra.Column]clock{}
	if j.Kind != algebra.Full {
		known.times[between.left], node.Lag = clock{reading: node.ByClock}, after
	}
	if pairs && j.Kind == algebra.Inner && slices.Contains(j.need, between.right) {
		known.times[between.right], node.Lag = clock{reading: node.ByClock}, max(after, before)
	}
	return j.stage(node, j.need, known)
}

// restOver is the right input, over some rows of its one piece.
func (j *joining) restOver(rows string) string {
	return fmt.Sprintf("WITH serac_piece AS NOT MATERIALIZED (%s) SELECT * FROM (%s)", rows, strings.ReplaceAll(j.rest, "("+slot(1)+")", "(FROM serac_piece)"))
}

// buckets spells the joins of an interval join. DuckDB would compare all rows of a key with each other,
// so they are also joined by stretches of time as long as the span, of which one side's rows are in two.
type buckets struct {
	*joining
	span
	used bool
}

// bucket numbers the stretch that a time, with a shift, is in.
func (b buckets) bucket(time *algebra.Column, shift int64) string {
	return fmt.Sprintf("(epoch_us(%s) + (%d)) // %d", time.Name(), shift-eventtime.Earliest*2, max(b.most-b.least+1, 1000))
}

// bucketed gives both sides their stretches, and the join's conditions. One side's rows come twice.
func (b buckets) bucketed(left, right string, leftTwice bool) (_, _, on string) {
	if on = algebra.All(b.On); !b.used {
		return left, right, on
	}
	own, theirs := b.bucket(b.span.left, 0), "unnest([0, 1]) + "+b.bucket(b.right, -b.most)
	if leftTwice {
		own, theirs = "unnest([0, 1]) + "+b.bucket(b.span.left, b.least), b.bucket(b.right, 0)
	}
	left, right = "SELECT *, "+own+" AS serac_left FROM ("+left+")", "SELECT *, "+theirs+" AS serac_right FROM ("+right+")"
	return left, right, "serac_left = serac_right AND " + on
}

func (b buckets) join(kind algebra.JoinKind, left, right string, leftTwice bool) string {
	left, right, on := b.bucketed(left, right, leftTwice)
	return fmt.Sprintf("SELECT * FROM (%s) %s JOIN (%s) ON %s", left, kind, right, on)
}

func (b buckets) unmatchedRight(left, right string) string {
	left, right, on := b.bucketed(left, right, true)
	return fmt.Sprintf("SELECT * FROM (%s) ANTI JOIN (%s) ON %s", right, left, on)
}

// nearestBy is the column of the right input by which an ASOF join picks the nearest row, if that and the key are all that it goes by.
func (j *joining) nearestBy() *algebra.Column {
	p := j.pieces[0]
	others := slices.DeleteFunc(j.Across(j.On, p.cols, j.left.cols), algebra.Comparison.Equates)
	if len(others) != 1 || len(p.own) != len(j.On)-1 {
		return nil
	}
	return others[0].A.Column()
}

// lastOfEachTime has, of the right rows of an ASOF join with one key and time, the one that came last count.
func (j *joining) lastOfEachTime(s *plan.Side, rows string, key columns) string {
	time := j.nearestBy()
	if time == nil || s.Input.Changing {
		return rows
	}
	s.Numbered = true
	return fmt.Sprintf("SELECT * FROM (%s) QUALIFY row_number() OVER (%s) = 1", rows,
		algebra.WindowSQL(algebra.Both(key, columns{time}), nil, plan.Number+" DESC"))
}

// temporal lowers an ASOF join with the latest right row that is not after the left one. Older versions go when the watermark has passed a newer.
func (j *joining) temporal(between span) part {
	right := j.pieces[0]
	key, keys := j.keys()
	node := &plan.Node{Kind: plan.Timed, Does: j.name() + by(key), ByClock: j.left.times[between.left].reading}
	versions := j.timedSide(right.part, keys[0], between.right, eventtime.Forever)
	node.Sides = []*plan.Side{j.timedSide(j.left, key, between.left, 0), versions}
	if between.most == 0 { // an ON that looks further back needs older ones
		versions.Keeps = "the latest version of each key, and later ones," + strings.TrimPrefix(versions.Keeps, "the rows")
		versions.Reduce = fmt.Sprintf("SELECT * FROM %s QUALIFY row_number() OVER (%s) = 1", plan.Reduced,
			algebra.WindowSQL(keys[0], nil, between.right.Name()+" DESC", plan.Number+" DESC"))
	}
	due := reading(node, 0, plan.Due, 0)
	seen := matching(reading(node, 1, plan.Seen, 0), keys[0], due, key)
	node.Closing = algebra.Pick(j.over(due, j.lastOfEachTime(versions, seen, keys[0])), j.need)
	known := j.facts(key, keys[0])
	known.changing, known.times = false, map[*algebra.Column]clock{between.left: {reading: node.ByClock}}
	if len(key) == 0 && versions.Reduce != "" {
		node.Frees = byWatermark
	}
	return j.stage(node, j.need, known)
}
