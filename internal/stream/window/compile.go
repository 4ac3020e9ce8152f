package window

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"serac/internal/base/eventtime"
	"serac/internal/sql/duck"
	"serac/internal/sql/sqltree"
	"serac/internal/sql/syntax"
)

// Table is a DuckDB view that a query may read.
type Table struct {
	Columns []string
	// OnTime is set for a source: the view of the current batch without its late rows.
	OnTime string
	// EventTime is the column of a source's watermark, if it has one.
	EventTime string
}

func (t Table) relation() relation {
	r := relation{flow: static}
	if t.OnTime != "" {
		r.flow = rows
	}
	for _, name := range t.Columns {
		c := column{name: name}
		if name == t.EventTime {
			c.role = eventTime
		}
		r.columns = append(r.columns, c)
	}
	return r
}

// Compiler plans the queries of one job.
type Compiler struct {
	Conn   *duck.Conn
	Zone   *time.Location
	Tables map[string]Table // by the name of the view
	// General keeps every query off the aggregating route, the hashed one of sessions and OnlyPicks, to compare them.
	General bool
	slots   int
}

// Compile checks and plans a query whose table names are all keys of Tables. It
// creates the query's empty state. A refusal is a *syntax.Error. Stored state may
// also belong to one of the spellings, which have the same meaning.
func (c *Compiler) Compile(ctx context.Context, text syntax.Text, spellings ...syntax.Text) (*Query, error) {
	tree, err := sqltree.Parse(ctx, c.Conn, text)
	if err != nil {
		return nil, err
	}
	q := &Query{conn: c.Conn, sql: text.String(), Start: -1, End: -1, Closed: eventtime.Never, After: eventtime.Never}
	if q.Columns, err = c.Conn.Describe(ctx, q.sql); err != nil {
		if failure := (*duck.Error)(nil); errors.As(err, &failure) && strings.Contains(strings.ToLower(failure.Message), `"window_time"`) {
			failure.Message = "window functions add only window_start and window_end; for Flink's window_time, write window_end - INTERVAL 1 MILLISECOND"
		}
		return nil, sqltree.Blame(err, text)
	}
	tree[outermost] = true
	a := &analysis{binder: binder{ctx, c.Conn, tree}, text: text, tables: c.Tables}
	if err := a.inlineCTEs(); err != nil {
		return nil, err
	}
	output := a.query(tree, nil)
	if q.Streams = a.streams(tree); output.flow == static {
		a.refuse(tree, "this query reads no source, so a job has nothing to do with it; run it with serac sql")
	}
	if a.err != nil {
		return nil, a.err
	}
	q.Warnings = a.warnings
	if output.flow == rows {
		q.OnlyPicks = !c.General && c.onlyPicks(tree)
		return q, nil
	}
	q.otherPlans = append(q.otherPlans, func(ctx context.Context) (*Query, error) {
		defer func(general bool) { c.General = general }(c.General)
		c.General = true // rows serve any query
		return c.Compile(ctx, text)
	})
	for _, other := range spellings {
		q.otherPlans = append(q.otherPlans, func(ctx context.Context) (*Query, error) { return c.Compile(ctx, other) })
	}
	q.findBounds(output)
	keys := map[int]bool{0: true}
	for _, c := range output.columns {
		keys[c.key] = true
	}
	q.outputsKeys = !slices.ContainsFunc(a.calls, func(c *call) bool { return c.keys >= len(keys) })
	if err := c.plan(ctx, q, tree, a); err != nil {
		return nil, err
	}
	for _, s := range q.slots {
		if (s.zone == nil) != (q.slots[0].zone == nil) {
			return nil, syntax.Errorf(text.Pos(0), "this query windows both a TIMESTAMP and a TIMESTAMP_NTZ, whose watermarks cannot be compared; declare the event times with one type")
		}
		if err := s.create(ctx); err != nil {
			return nil, err
		}
	}
	return q, nil
}

func (c *Compiler) onlyPicks(query sqltree.Node) bool {
	from := query.Child("from_table")
	if from.Type() != "BASE_TABLE" || from["sample"] != nil || query["sample"] != nil || query["where_clause"] != nil || query["qualify"] != nil ||
		len(query.List("modifiers"))+len(query.Child("cte_map").List("map"))+len(query.List("group_expressions")) > 0 {
		return false
	}
	columns := c.Tables[from.Text("table_name")].Columns
	return !slices.ContainsFunc(query.List("select_list"), func(item sqltree.Node) bool {
		if item.Class() == "STAR" {
			return item["expr"] != nil || len(item.List("replace_list")) > 0
		}
		// current_timestamp is parsed as a column's name.
		names := item.Texts("column_names")
		return len(names) == 0 || len(names) == 1 && !slices.ContainsFunc(columns, func(name string) bool { return strings.EqualFold(name, names[0]) })
	})
}

// findBounds looks for the window's bounds among the output columns.
func (q *Query) findBounds(output relation) {
	for i, described := range q.Columns {
		same := func(c duck.Column) bool { return strings.EqualFold(c.Name, described.Name) }
		c, _ := output.find([]string{described.Name})
		if c.measure {
			q.Measures = append(q.Measures, i)
		}
		switch {
		case c.side != 0 || slices.IndexFunc(q.Columns, same) != i:
		case c.role == windowStart && q.Start < 0:
			q.Start, q.startOf = i, c.window
		case c.role == windowEnd && q.End < 0:
			q.End, q.endOf = i, c.window
		}
	}
}

// plan gives each window function a slot, and rewrites the query to read them.
func (c *Compiler) plan(ctx context.Context, q *Query, tree sqltree.Node, a *analysis) error {
	// Every call first reads a slot of rows, so that the query can be bound as a
	// whole while each call in turn tries the aggregating route.
	used := usedNames(tree)
	for _, call := range a.calls {
		s, err := c.rowSlot(ctx, call, used)
		if err != nil {
			return err
		}
		q.slots = append(q.slots, s)
		node, err := sqltree.ParseGenerated(ctx, c.Conn, "SELECT * FROM "+s.windows())
		if err != nil {
			return err
		}
		call.node.Become(node)
	}
	for i, call := range a.calls {
		if !c.General {
			if err := c.tryAggregating(ctx, q, i, call, tree); err != nil {
				return err
			}
		}
	}
	// A WITH entry that is read twice needs its state once.
	var distinct []*slot
	for _, s := range q.slots {
		if twin := slices.IndexFunc(distinct, s.sameAs); twin < 0 {
			distinct = append(distinct, s)
		} else {
			rename(tree, map[string]string{s.windows(): distinct[twin].windows()})
		}
	}
	q.slots = distinct
	var err error
	if q.sql, err = sqltree.SQL(ctx, c.Conn, tree); err != nil {
		return err
	}
	if err := q.binds(ctx); err != nil {
		reason, _, _ := strings.Cut(err.Error(), "\n") // the rest would suggest our own columns
		return syntax.Errorf(a.text.Pos(0), "this query cannot be planned for a stream: %s", reason)
	}
	return nil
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

// usedNames is every name in the query, in lower case, or nil if the query can
// reach columns without naming them.
func usedNames(tree sqltree.Node) map[string]bool {
	used, all := map[string]bool{}, false
	var aliases []string
	tree.Walk(func(n sqltree.Node) bool {
		for _, name := range slices.Concat(n.Reference(), n.Texts("using_columns")) {
			used[strings.ToLower(name)] = true
		}
		if isWindowCall(n.Child("subquery", "node")) {
			aliases = append(aliases, n.Text("alias"))
			all = all || len(n.Texts("column_name_alias")) > 0
		}
		all = all || n.Class() == "STAR" || n.Class() == "POSITIONAL_REFERENCE" || n.Text("ref_type") == "NATURAL"
		return !isWindowCall(n)
	})
	tree.Walk(func(n sqltree.Node) bool {
		all = all || slices.ContainsFunc(aliases, func(alias string) bool { return namesRow(n, alias) })
		return true
	})
	if all {
		return nil
	}
	return used
}

// namesRow tells whether a node is the bare name of a FROM item, which stands for its whole row.
func namesRow(n sqltree.Node, alias string) bool {
	names := n.Reference()
	if len(names) != 1 {
		return false
	}
	return strings.EqualFold(names[0], alias) || alias == "" && strings.HasPrefix(strings.ToLower(names[0]), "unnamed_subquery")
}

// rowSlot plans the general route: the slot keeps the rows of open windows.
func (c *Compiler) rowSlot(ctx context.Context, call *call, used map[string]bool) (*slot, error) {
	c.slots++
	s := &slot{conn: c.Conn, table: fmt.Sprint("serac_state_", c.slots), window: call.window, streams: call.streams}
	if !c.General {
		s.mostHashed = mostHashedRows
	}
	input := call.input.Clone()
	for _, stream := range call.streams {
		rename(input, map[string]string{stream: c.Tables[stream].OnTime})
	}
	// A table cannot store the nameless struct of row(0, k…).
	items := input.List("select_list")
	if keys := items[2].Arguments(); len(keys) <= 2 {
		items[2].Become(keys[len(keys)-1])
	} else {
		items[2]["function_name"], items[2]["qualified_name"] = "struct_pack", sqltree.Node{"path": []any{"struct_pack"}}
		for i, argument := range items[2].List("arguments") {
			argument["name"], argument.Child("expression")["alias"] = fmt.Sprint("k", i), fmt.Sprint("k", i)
		}
	}
	var err error
	if s.input, err = sqltree.SQL(ctx, c.Conn, input); err != nil {
		return nil, err
	}
	columns, err := c.Conn.Describe(ctx, "SELECT * FROM ("+s.input+")")
	if err != nil {
		return nil, err
	}
	if s.timeType = columns[len(columns)-2].Type.Name; s.timeType == "TIMESTAMPTZ" {
		s.zone = c.Zone
	}
	for _, column := range columns[:len(columns)-2] {
		if s.inputNames = append(s.inputNames, column.Name); !isBound(column.Name) && (used == nil || used[strings.ToLower(column.Name)]) {
			s.keys = append(s.keys, key{name: column.Name, sql: duck.Ident(column.Name)})
		}
	}
	if len(s.keys) == 0 { // the macros need a column to select
		s.keys = []key{{name: noKey, sql: "true"}}
	}
	return s, nil
}
