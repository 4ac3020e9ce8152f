package planner

import (
	"fmt"
	"slices"
	"strings"

	"serac/internal/sql/sqltree"
	"serac/internal/stream/plan"
)

// refuseUnkeepable finds what has no one answer over a stream, or none that could be kept.
func (s *staging) refuseUnkeepable(tree sqltree.Node) (err error) {
	if len(s.read(tree, true)) == 0 {
		return s.refusal(tree, "this query reads no source, and no table that a query above it writes, so a job has nothing to do with it; "+
			"run it with serac sql")
	}
	tree.Walk(func(n sqltree.Node) bool {
		modifier := func(kind string) int {
			return slices.IndexFunc(n.List("modifiers"), func(m sqltree.Node) bool { return m.Type() == kind })
		}
		switch {
		case !n.Flag(keepsWith) && n.Child("sample") == nil && n.Text("ref_type") != "POSITIONAL" && modifier("LIMIT_MODIFIER") < 0:
		case len(s.read(n, true)) == 0:
		case n.Flag(keepsWith):
			err = s.refusal(n, "a recursive query cannot read a stream, since each change would start it anew; "+
				"recurse in a subquery on one row's values, or write the stream to a table and query that with serac sql")
		case n.Child("sample") != nil:
			err = s.refusal(n, "a stream cannot be sampled; filter it, as with WHERE hash(id) %% 100 = 0")
		case n.Text("ref_type") == "POSITIONAL":
			err = s.refusal(n, "a stream cannot be joined by position; join on a column")
		case modifier("ORDER_MODIFIER") < 0:
			err = s.refusal(n.List("modifiers")[modifier("LIMIT_MODIFIER")],
				"LIMIT with no ORDER BY could keep any rows of a stream; add ORDER BY, to say which")
		}
		return err == nil
	})
	return err
}

// warnOfOwnLookups names the tables that the query looks rows up in, and that one above it writes.
func (s *staging) warnOfOwnLookups() {
	for _, stage := range s.planned.Stages {
		for _, lookup := range stage.Lookups {
			if table := s.written[lookup.ID]; table != nil && len(table.queries) > 0 {
				s.warn(0, fmt.Sprintf("%s is joined to a source, so each row looks it up as it was after the last epoch, and is not corrected "+
					"when this job changes it; for a join that follows it, put its query in a view, and read that", lookup.Into))
			}
		}
	}
}

// clockWords are parsed as names of columns, and read the clock where no column has the name.
var clockWords = strings.Fields("current_date current_time current_timestamp localtime localtimestamp")

// refuseUnsteady finds, in an updating query, a value that differs each time.
func (s *staging) refuseUnsteady(tree sqltree.Node) error {
	value := s.unsteady(tree, tree)
	if value == nil {
		return nil
	}
	return s.refusal(value, "this query updates and deletes rows, and this has another value each time, "+
		"so the table could not equal its query; compute it where the table is read, "+
		"or use PROCTIME(), max(PROCTIME()) in a grouping, or a hash() of the row")
}

// unsteady finds such a value in a part of a query, or gives nil.
func (s *staging) unsteady(part, query sqltree.Node) sqltree.Node {
	isColumn := func(names []string) bool {
		return slices.ContainsFunc(slices.Concat(s.read(query, true), s.read(query, false)), func(input *plan.Node) bool {
			_, found := s.known[input.Name()].find(names)
			return found
		})
	}
	return part.Find(func(n sqltree.Node) bool {
		names := n.Texts("column_names")
		return functionIn(n, clocks) && (n.Text("function_name") != "age" || len(n.Arguments()) < 2) ||
			functionIn(n, volatile) && n.Text("function_name") != "error" ||
			len(names) == 1 && slices.Contains(clockWords, strings.ToLower(names[0])) && !isColumn(names)
	})
}
