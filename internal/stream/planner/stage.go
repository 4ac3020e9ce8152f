package planner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"serac/internal/sql/duck"
	"serac/internal/sql/sqltree"
	"serac/internal/sql/syntax"
	"serac/internal/stream/plan"
)

// staging is the planning of one query. It is one stage, and one more for each window function whose input has windows of its own.
type staging struct {
	*Planner
	planned  *plan.Query
	id, into string
	at       syntax.Pos
}

// errWindowTime says that a window function must have a window_time of its own, since its input has another window's.
var errWindowTime = errors.New("window_time is needed")

func (s *staging) planQuery(ctx context.Context) error {
	written, text, columns, err := sqltree.Describe(ctx, s.Conn, s.planned.Text)
	if err != nil {
		return sqltree.Blame(err, text)
	}
	s.planned.Text = written
	tree, err := sqltree.Parse(ctx, s.Conn, written)
	if err != nil {
		return err
	}
	tree[outermost] = true
	if err := (binder{ctx, s.Conn, tree}).inlineCTEs(); err != nil {
		return err
	}
	err = s.stage(ctx, tree, &plan.Node{ID: s.id, Query: text.String(), Columns: columns})
	if errors.Is(err, errWindowTime) {
		s.nodes = s.nodes[:len(s.nodes)-len(s.planned.Stages)]
		s.planned.Text, s.planned.Stages, s.id = written.WithWindowTime(), nil, s.id+" timed"
		return s.planQuery(ctx)
	}
	return err
}

// inner makes a FROM item a stage of its own, and has the item read that.
func (s *staging) inner(ctx context.Context, item sqltree.Node) error {
	tree, err := sqltree.ParseGenerated(ctx, s.Conn, "SELECT * FROM t")
	if err != nil {
		return err
	}
	reference := tree.Child("from_table")
	if item.Type() == "SUBQUERY" { // a * would have its windows keep every column
		tree = item.Child("subquery", "node").Clone()
	} else {
		tree["from_table"] = item.Clone()
	}
	node := &plan.Node{ID: fmt.Sprint(s.id, " stage ", len(s.planned.Stages)+1)}
	if node.Query, err = spellQuery(ctx, s.Conn, tree); err != nil {
		return err
	}
	// A view or WITH entry that is read twice needs its state once.
	if twin := slices.IndexFunc(s.planned.Stages, func(other *plan.Node) bool { return other.Query == node.Query }); twin >= 0 {
		node = s.planned.Stages[twin]
	} else if err := s.addInner(ctx, tree, node); err != nil {
		return err
	}
	rename(reference, map[string]string{"t": node.Name()})
	item.Become(reference)
	return nil
}

func (s *staging) addInner(ctx context.Context, tree sqltree.Node, node *plan.Node) (err error) {
	if node.Columns, err = s.Conn.Describe(ctx, node.Query); err != nil {
		return s.unplannable(err)
	}
	if err := s.stage(ctx, tree, node); err != nil {
		return err
	}
	return s.standIn(ctx, node)
}

// stage checks a query whose WITH entries are inlined, completes its node, and adds that to the plan.
func (s *staging) stage(ctx context.Context, tree sqltree.Node, node *plan.Node) error {
	a := &analysis{binder: binder{ctx, s.Conn, tree}, staging: s}
	a.changing = changingAmong(s.read(tree, true))
	output := a.query(tree, nil)
	if output.flow == static {
		a.refuse(tree, "this query reads no source, and no table that a query above it writes, so a job has nothing to do with it; "+
			"run it with serac sql")
	}
	if a.err != nil {
		return a.err
	}
	var err error
	if a.staged {
		if node.Query, err = spellQuery(ctx, s.Conn, tree); err != nil {
			return err
		}
	}
	node.Kind, node.Pos, node.Into, node.Time = plan.Map, s.at, s.into, -1
	node.Inputs, node.Lookups = s.read(tree, true), s.read(tree, false)
	described := describeOutput(node, output)
	if a.changing != nil {
		if err := s.planUpdates(node, tree, output); err != nil {
			return err
		}
		described = relationOf(node, rows)
	}
	if output.flow == rows {
		node.OnlyPicks = !s.General && s.onlyPicks(tree)
	} else if err := s.planWindows(ctx, node, a, output); err != nil {
		return err
	}
	s.planned.Stages = append(s.planned.Stages, node)
	return s.add(ctx, node, described)
}

// describeOutput finds the node's event time, bounds and measures. It returns what another query may rely on.
func describeOutput(node *plan.Node, output relation) relation {
	result := relation{flow: output.flow}
	for i, described := range node.Columns {
		same := func(c duck.Column) bool { return strings.EqualFold(c.Name, described.Name) }
		c, _ := output.find([]string{described.Name})
		if c.measure {
			node.Measures = append(node.Measures, i)
		}
		if c.side != 0 || slices.IndexFunc(node.Columns, same) != i || c.role == eventTime && output.flow != rows {
			c.role = plain
		}
		switch c.role {
		case plain, carried:
		case eventTime:
			node.Time = i
		default:
			bound := c.bound()
			bound.Column = i
			node.Bounds = append(node.Bounds, bound)
		}
		result.columns = append(result.columns, column{name: described.Name, role: c.role, window: c.window, measure: c.measure})
	}
	rank := func(b plan.Bound) int64 { // the end, then the start, then window_time
		if b.Start && b.Window.FixedSize() {
			return 1
		} else if b.Start {
			return 1 - plan.WindowTime
		}
		return -b.Shift
	}
	slices.SortStableFunc(node.Bounds, func(a, b plan.Bound) int { return cmp.Compare(rank(a), rank(b)) })
	return result
}

func (s *staging) onlyPicks(query sqltree.Node) bool {
	from := query.Child("from_table")
	clauses := len(query.List("modifiers")) + len(query.Child("cte_map").List("map")) + len(query.List("group_expressions"))
	if from.Type() != "BASE_TABLE" || from["sample"] != nil || clauses > 0 ||
		query["sample"] != nil || query["where_clause"] != nil || query["qualify"] != nil {
		return false
	}
	input := s.known[from.Text("table_name")]
	return !slices.ContainsFunc(query.List("select_list"), func(item sqltree.Node) bool {
		if item.Class() == "STAR" {
			return item["expr"] != nil || len(item.List("replace_list")) > 0
		}
		// current_timestamp is parsed as a column's name.
		names := item.Texts("column_names")
		if len(names) != 1 {
			return len(names) == 0
		}
		_, isColumn := input.find(names)
		return !isColumn
	})
}

// unplannable is the refusal of a query that binds as the user wrote it, and not as we would run it.
func (s *staging) unplannable(err error) error {
	reason, _, _ := strings.Cut(err.Error(), "\n") // the rest would suggest our own columns
	return syntax.Errorf(s.planned.Text.Pos(0), "this query cannot be planned for a stream: %s", reason)
}

// spellQuery is a tree as DuckDB can run it.
func spellQuery(ctx context.Context, conn *duck.Conn, tree sqltree.Node) (string, error) {
	sql, err := sqltree.SQL(ctx, conn, tree)
	if err != nil {
		return "", err
	}
	return sqltree.PlannableSQL(ctx, conn, sql)
}

// rename makes a tree read other tables.
func rename(tree sqltree.Node, names map[string]string) {
	tree.Walk(func(n sqltree.Node) bool {
		if name := names[n.Text("table_name")]; n.Type() == "BASE_TABLE" && name != "" {
			n["table_name"], n["qualified_name"] = name, sqltree.Node{"path": []any{name}}
		}
		return true
	})
}
