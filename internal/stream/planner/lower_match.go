package planner

import (
	"fmt"
	"slices"
	"strings"

	"serac/internal/base/eventtime"
	"serac/internal/sql/sqltree"
	"serac/internal/stream/algebra"
	"serac/internal/stream/plan"
)

func isPatternCall(n sqltree.Node) bool {
	_, _, ok := sqltree.PatternCall(n)
	return ok
}

const matchRecognize = "MATCH_RECOGNIZE"

// hasMatches tells a node whose rows come from a MATCH_RECOGNIZE.
func hasMatches(node *plan.Node) bool {
	return slices.ContainsFunc(node.Feeders(), func(n *plan.Node) bool { return strings.HasPrefix(n.Does, matchRecognize) })
}

// refuseUnsteadyPatterns finds a value that differs each time in a MATCH_RECOGNIZE, which looks at a row again in each step.
func (s *staging) refuseUnsteadyPatterns(tree sqltree.Node) (err error) {
	tree.Walk(func(n sqltree.Node) bool {
		if !isPatternCall(n) || len(s.read(n, true)) == 0 {
			return err == nil
		}
		if value := s.unsteady(n.Child("from_table"), n); value != nil {
			err = s.refusal(value, "this has another value each time, and MATCH_RECOGNIZE may look at a row more than once; "+
				"compute it in a view or subquery first")
		}
		return err == nil
	})
	return err
}

// match lowers a MATCH_RECOGNIZE. It is timed if its rows only come, and it takes them in the order of a time that a watermark is about.
func (l *lowering) match(r *algebra.Match, need columns) part {
	input := l.lower(r.Input, r.Reads(nil))
	node := &plan.Node{Does: matchRecognize + by(r.Keys)}
	known := facts{required: algebra.Among(input.required, r.Keys)}
	time := r.Named(r.Clause.Order[0].SQL)
	if _, isTime := input.times[time]; isTime && !input.changing && !r.Clause.Order[0].Descending() {
		return l.timedMatch(r, node, input, time, known, need)
	}
	input = l.settled(input)
	s, rows := l.side(input, r.Keys, "the rows"), slot(0)
	if s.Numbered = !input.changing; input.changing {
		rows = r.Numbered(rows)
	}
	node.Kind, node.Sides, known.changing = plan.Keyed, []*plan.Side{s}, true
	cols := l.remembering(node, r.Keys, need)
	node.Closing = algebra.Pick(r.Result(rows, r.Clause.Matches()), cols)
	return l.stage(node, cols, known).picking(need)
}

// never is later than any row's time by this. So such a row falls due only at the end of the input.
const never = 1 << 61

// timedMatch searches again, in each step, the partitions that have a new row, or a start whose time is up.
func (l *lowering) timedMatch(r *algebra.Match, node *plan.Node, input part, time *algebra.Column, known facts, need columns) part {
	c := r.Clause
	s := l.timedSide(input, r.Keys, time, eventtime.Forever)
	s.Numbered, s.Keeps = true, "the rows of open matches"+strings.TrimPrefix(s.Keeps, "the rows")
	s.Reduce = fmt.Sprintf("SELECT * FROM %s WHERE %s IN (%s)", plan.Reduced, plan.Number,
		r.Over("FROM "+plan.Reduced, c.Needed("(SELECT serac_watermark FROM "+plan.Passed+")")))
	node.Kind, node.Sides, node.Gated, node.ByClock = plan.Timed, []*plan.Side{s}, true, input.times[time].reading
	expiry := int64(never)
	if c.Within > 0 {
		expiry, node.Frees = c.Within-1, byWatermark
	}
	due := reading(node, 0, plan.Due, 0) + " UNION ALL " + reading(node, 0, plan.Due, expiry)
	matches := r.Result(matching(reading(node, 0, plan.Seen, 0), r.Keys, due, r.Keys), c.Closing())
	node.Closing = "SELECT " + strings.Join(append(algebra.Names(need), plan.Ready), ", ") + " FROM (" + matches + ")"
	if len(need) == 0 {
		node.Closing = "SELECT true AS serac_none, " + plan.Ready + " FROM (" + matches + ")"
	}
	lag, bounded := c.Lag()
	known.times, node.Lag = map[*algebra.Column]clock{}, lag
	for i, m := range c.Measures {
		if bounded && r.Named(c.OfLastRow(m.Value)) == time {
			known.times[r.Measures[i]] = clock{reading: node.ByClock}
			known.required = append(known.required, r.Measures[i])
		}
	}
	return l.stage(node, need, known)
}
