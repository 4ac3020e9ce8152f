package planner

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"serac/internal/sql/duck"
	"serac/internal/sql/macros"
	"serac/internal/sql/sqltree"
	"serac/internal/sql/syntax"
	"serac/internal/stream/plan"
)

// slotting gives a Window its slots, and rewrites its query to read them.
type slotting struct {
	*analysis
	node *plan.Node
}

func (s *staging) planWindows(ctx context.Context, node *plan.Node, a *analysis, output relation) error {
	keys := map[int]bool{0: true}
	for _, c := range output.columns {
		keys[c.key] = true
	}
	node.Kind, node.OutputsKeys = plan.Window, !slices.ContainsFunc(a.calls, func(c *call) bool { return c.keys >= len(keys) })
	var byClock []bool
	for _, c := range a.calls {
		byClock = append(byClock, c.byClock)
	}
	for _, ref := range a.held {
		byClock = append(byClock, s.known[ref.Text("table_name")].ByClock)
	}
	if node.ByClock = byClock[0]; slices.Contains(byClock, !node.ByClock) { // no one watermark closes both
		return errDeclined
	}
	w := &slotting{a, node}
	// Every call first reads a slot of rows, so that the query can be bound as a
	// whole while each call in turn tries the aggregating route.
	used := usedNames(a.root)
	for _, call := range a.calls {
		if err := w.addRowSlot(call, used); err != nil {
			return err
		}
	}
	for _, ref := range a.held {
		if err := w.addHoldingSlot(ref); err != nil {
			return err
		}
	}
	for i, call := range a.calls {
		if s.General {
			break
		}
		if err := w.tryAggregating(i, call); err != nil {
			return err
		}
	}
	w.shareTwins()
	if err := w.spellClosing(); err != nil {
		return s.unplannable(err)
	}
	for _, slot := range node.Slots {
		if (slot.TimeType == "TIMESTAMPTZ") != (node.Slots[0].TimeType == "TIMESTAMPTZ") {
			return syntax.Errorf(s.planned.Text.Pos(0), "this query windows both a TIMESTAMP and a TIMESTAMP_NTZ, "+
				"whose watermarks cannot be compared; declare the event times with one type")
		}
	}
	if node.Slots[0].TimeType == "TIMESTAMPTZ" {
		node.Zone = s.Zone
	}
	return nil
}

// shareTwins keeps the state of a WITH entry that is read twice only once.
func (w *slotting) shareTwins() {
	var distinct []*plan.Slot
	names := map[string]string{}
	for i, slot := range w.node.Slots {
		twin := slices.IndexFunc(distinct, func(other *plan.Slot) bool { return reflect.DeepEqual(slot, other) })
		if twin < 0 {
			twin, distinct = len(distinct), append(distinct, slot)
		}
		names[plan.SlotName(i)] = plan.SlotName(twin)
	}
	rename(w.root, names)
	w.node.Slots = distinct
}

// spellClosing sets the node's Closing, and checks that it gives the columns of the user's query.
func (w *slotting) spellClosing() (err error) {
	if w.node.Closing, err = spellQuery(w.ctx, w.conn, w.root); err != nil {
		return err
	}
	var entries []string
	for i, slot := range w.node.Slots {
		rows, bounds := slot.Select("serac_time", 1, "", slot.Input), ", serac_time AS window_start, serac_time AS window_end"
		if slot.Holds {
			bounds = ""
		}
		entries = append(entries, fmt.Sprintf("%s AS (SELECT * EXCLUDE (serac_time)%s FROM (%s))", plan.SlotName(i), bounds, rows))
	}
	sql, err := sqltree.PlannableSQL(w.ctx, w.conn, "WITH "+strings.Join(entries, ", ")+" SELECT * FROM ("+w.node.Closing+")")
	if err != nil {
		return err
	}
	columns, err := w.conn.Describe(w.ctx, sql)
	if err == nil && !slices.EqualFunc(columns, w.node.Columns, func(a, b duck.Column) bool { return a.Type.SQL() == b.Type.SQL() }) {
		err = errors.New("its columns would change type")
	}
	return err
}

// addRowSlot plans the general route: the slot keeps the rows of open windows.
func (w *slotting) addRowSlot(call *call, used map[string]bool) (err error) {
	slot := &plan.Slot{Window: call.window, Inputs: w.read(call.input, true), Clock: call.clock}
	input := call.input.Clone()
	// A table cannot store the nameless struct of row(0, k…).
	items := input.List("select_list")
	items[2].Walk(func(n sqltree.Node) bool {
		slot.By = strings.TrimSpace(slot.By + " " + strings.ToLower(strings.Join(n.Reference(), ".")))
		return true
	})
	if keys := items[2].Arguments(); len(keys) <= 2 {
		items[2].Become(keys[len(keys)-1])
	} else {
		items[2]["function_name"], items[2]["qualified_name"] = "struct_pack", sqltree.Node{"path": []any{"struct_pack"}}
		for i, argument := range items[2].List("arguments") {
			argument["name"], argument.Child("expression")["alias"] = fmt.Sprint("k", i), fmt.Sprint("k", i)
		}
	}
	if slot.Input, err = spellQuery(w.ctx, w.conn, input); err != nil {
		return err
	}
	columns, err := w.conn.Describe(w.ctx, "SELECT * FROM ("+slot.Input+")")
	if err != nil {
		return w.unplannable(err)
	}
	slot.TimeType = columns[len(columns)-2].Type.Name
	for _, column := range columns[:len(columns)-2] {
		if call.gives(column.Name) {
			continue
		}
		call.columns = append(call.columns, column.Name)
		if used == nil || used[strings.ToLower(column.Name)] {
			slot.Keys = append(slot.Keys, plan.Key{Name: column.Name, SQL: duck.Ident(column.Name)})
			slot.Reads = append(slot.Reads, strings.ToLower(column.Name))
		}
	}
	if len(slot.Keys) == 0 { // the macros need a column to select
		slot.Keys = []plan.Key{{Name: plan.NoKey, SQL: "true"}}
	}
	reading, err := sqltree.ParseGenerated(w.ctx, w.conn, "SELECT * FROM "+plan.SlotName(len(w.node.Slots)))
	if err != nil {
		return err
	}
	reading["select_list"] = call.node["select_list"]
	call.node.Become(reading)
	w.node.Slots = append(w.node.Slots, slot)
	return nil
}

// addHoldingSlot has the query read another node's windows from a slot. Their serac_time is
// the last watermark that leaves them open.
func (w *slotting) addHoldingSlot(ref sqltree.Node) error {
	input := w.known[ref.Text("table_name")]
	column, _ := input.OpenRows(0)
	if column < 0 {
		return errDeclined
	}
	bound, value := input.Bounds[0], duck.Ident(input.Columns[column].Name)
	slot := &plan.Slot{
		Window: bound.Window, Holds: true, Inputs: []*plan.Node{input.Node}, Clock: &plan.Bound{Shift: -1},
		TimeType: input.Columns[column].Type.Name,
	}
	if input.HasSessions() {
		slot.Clock.Shift = 0
	}
	end := fmt.Sprintf("epoch_us(%s) - (%d)", value, bound.Shift)
	if bound.Start {
		panes := bound.Window.Grid(input.Zone)
		end = fmt.Sprintf("serac_bound(serac_pane(epoch_us(%s), %s) + %d, %[2]s)",
			value, macros.GridArguments(panes), bound.Window.Size/panes.Width)
	}
	slot.Input = fmt.Sprintf("SELECT *, make_%s(%s + (%d)) AS serac_time, 0 AS serac_key FROM %s",
		slot.TimeType, end, slot.Clock.Shift, duck.Ident(input.Name()))
	columns, err := w.conn.Describe(w.ctx, "FROM "+duck.Ident(input.Name()))
	for _, c := range columns {
		slot.Keys = append(slot.Keys, plan.Key{Name: c.Name, SQL: duck.Ident(c.Name)})
		slot.Reads = append(slot.Reads, strings.ToLower(c.Name))
	}
	rename(ref, map[string]string{input.Name(): plan.SlotName(len(w.node.Slots))})
	w.node.Slots = append(w.node.Slots, slot)
	return err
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
