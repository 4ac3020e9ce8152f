package plan

import (
	"fmt"
	"slices"
	"strings"

	"serac/internal/base/eventtime"
	"serac/internal/sql/duck"
	"serac/internal/stream/change"
)

// Side is what a Keyed or Timed node keeps of one input.
type Side struct {
	Input *Node
	// Key names the columns by which rows are found. All sides of a node that have a key have the same types in it.
	// One with none is given whole, so a change to it may change every row of the output.
	Key []string
	// Labels has, for a column, the names under which the user knows its value.
	Labels map[string][]string
	// Keeps and By say, for a user, what it holds and what its key is.
	Keeps, By string

	// Linear says that the output for some rows is that of each, put together. So only the changed ones need to be looked at.
	Linear bool
	// Passive says that a change to it counts only for later rows of the other side. That is then Passing: its rows are not kept.
	Passive, Passing bool
	// Once says that the output is the same however often a row comes.
	Once bool
	// Lasts says that its sources delete rows, so that no TTL applies to it.
	Lasts bool
	// Numbered gives each row a Number, in the order in which they come.
	Numbered bool

	// Partials, if set, stand for the rows with one Key. If the input changes, one of them is a change.Weight,
	// and Alive tells a merged row that still stands for something.
	Partials []Partial
	Alive    string
	// Reduce, if set, reads some rows as Reduced, and gives fewer that serve as well.
	// In a Timed node it is given those that the watermark has passed, and reads that from Passed.
	Reduce string

	// The rest is of a Timed node.

	// Time names the column by which rows fall due. Clock is what that holds if it comes from windows, and is otherwise nil.
	Time  string
	Clock *Bound
	// Keep is for how long a row is needed after the watermark has passed it, or Forever.
	Keep int64
}

// The names that the SQL of a Side or of a Closing may use.
const (
	Number  = "serac_n"
	Reduced = "serac_reduced"
	Passed  = "serac_passed" // one row, with the microseconds in serac_watermark
	// Ready, as the last column of a Timed node's Closing, has the microsecond that the watermark must pass for the row to be emitted.
	Ready = "serac_ready"
)

// Part is some rows of a side of a Timed node, when the watermark moves.
type Part struct {
	Side int
	Span Span
	// Shift is added to each row's time first.
	Shift int64
}

// Span is some times, as they stand to a watermark that moves.
type Span int

// The spans.
const (
	Due  Span = iota // it passes them now
	Past             // it had passed them
	Seen             // either
)

// Times are those of the part's rows, when the watermark moves from lo to hi.
func (p Part) Times(lo, hi int64) eventtime.Range {
	back := func(t int64) int64 {
		if t == eventtime.Never || t == eventtime.Forever {
			return t
		}
		return t - p.Shift
	}
	switch p.Span {
	case Past:
		lo, hi = eventtime.Never, lo
	case Seen:
		lo = eventtime.Never
	case Due:
	}
	return eventtime.Range{From: back(lo), To: back(hi)}
}

// Taken gives what the side takes of some changes to its input. The rows have a weight if that changes.
func (s *Side) Taken(batch change.Batch) string {
	if s.Input.Changing {
		batch = batch.WithWeights()
	}
	if s.Partials == nil {
		return batch.Rows
	}
	return s.grouped(batch.Rows, func(p Partial) string { return p.SQL })
}

// Shape is a query with the columns that the side keeps, but for a weight that is no partial.
func (s *Side) Shape(input string) string {
	switch {
	case s.Partials != nil:
		return s.Taken(change.Batch{Rows: input})
	case s.Numbered:
		return "SELECT *, 0::BIGINT AS " + Number + " FROM (" + input + ")"
	}
	return input
}

// Merged leaves one row of partials for each key.
func (s *Side) Merged(rows string) string {
	merged := s.grouped(rows, func(p Partial) string { return p.Merge })
	if s.Alive == "" {
		return merged
	}
	return "SELECT * FROM (" + merged + ") WHERE " + s.Alive
}

func (s *Side) grouped(rows string, spell func(Partial) string) string {
	var items []string
	for _, name := range s.Key {
		items = append(items, duck.Ident(name))
	}
	for _, p := range s.Partials {
		items = append(items, spell(p)+" AS "+p.Name)
	}
	sql := "SELECT " + strings.Join(items, ", ") + " FROM (" + rows + ")"
	if len(s.Key) == 0 {
		return sql
	}
	return sql + " GROUP BY " + duck.Idents(s.Key)
}

// Over is a node's Closing, given the rows of each of its sides or parts.
func (n *Node) Over(rows []string) string {
	entries := make([]string, len(rows))
	for i, sql := range rows {
		entries[i] = fmt.Sprintf("%s AS NOT MATERIALIZED (%s)", SlotName(i), sql)
	}
	if len(rows) == 0 {
		return n.Closing
	}
	return "WITH " + strings.Join(entries, ", ") + " SELECT * FROM (" + n.Closing + "\n)"
}

// Upstream lists the node and all that feed it, directly or not, each after those that it reads.
func (n *Node) Upstream() (nodes []*Node) {
	var visit func(*Node)
	visit = func(node *Node) {
		if !slices.Contains(nodes, node) {
			for _, input := range node.Inputs {
				visit(input)
			}
			nodes = append(nodes, node)
		}
	}
	visit(n)
	return nodes
}

// Feeders are the nodes whose rows come to this one directly, or through maps alone.
func (n *Node) Feeders() (nodes []*Node) {
	for _, input := range n.Inputs {
		if input.Kind == Map {
			nodes = append(nodes, input.Feeders()...)
		} else {
			nodes = append(nodes, input)
		}
	}
	return nodes
}

// Stateful tells a node that keeps rows from one epoch to the next.
func (n *Node) Stateful() bool { return n.Kind != Source && n.Kind != Lookup && n.Kind != Map }

// Waits tells a node that holds rows back until a watermark passes.
func (n *Node) Waits() bool { return n.Kind == Window || n.Kind == Timed }

// Reach is how far the watermark must pass the last row of a Timed node, for that to have given all.
func (n *Node) Reach() int64 {
	reach := n.Lag
	for _, part := range n.Parts {
		reach = max(reach, part.Shift)
	}
	return reach
}

// JoinsAsRead tells a node whose output depends on the epochs in which its inputs came.
func (n *Node) JoinsAsRead() bool {
	return slices.ContainsFunc(n.Sides, func(s *Side) bool { return s.Passive })
}

// MissesLate tells a node that leaves late rows out, until a fold.
func (n *Node) MissesLate() bool { return n.Waits() && !n.ByClock && !n.OnlySorts }

// Refills tells whether a node's past is corrected only by computing all of it again. That of windows over rows is corrected by parts.
func (n *Node) Refills() bool {
	return slices.ContainsFunc(n.Upstream(), func(n *Node) bool {
		windows := func(input *Node) bool { return input.Kind == Window }
		return n.Stateful() && n.Kind != Window && !n.OnlySorts || n.ByClock || n.Kind == Map && slices.ContainsFunc(n.Inputs, windows)
	})
}

// Identifier is the node's Key if that has no NULL, as a table's must not.
func (n *Node) Identifier() []int {
	if slices.ContainsFunc(n.Key, func(column int) bool { return !slices.Contains(n.Required, column) }) {
		return nil
	}
	return n.Key
}
