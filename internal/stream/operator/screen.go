package operator

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"serac/internal/sql/duck"
	"serac/internal/stream/change"
	"serac/internal/stream/plan"
	"serac/internal/stream/state"
)

// AsRejected selects, from some columns of a node and serac_reason, a row as JSON and the reason. from begins with FROM.
func AsRejected(node *plan.Node, columns []duck.Column, from string) string {
	var items []string
	for _, column := range columns {
		items = append(items, duck.Literal(node.Show(column.Name))+", "+duck.Ident(column.Name))
	}
	return "SELECT json_object(" + strings.Join(items, ", ") + ")::VARCHAR, serac_reason " + from
}

func (m mapper) Probe(input *plan.Node, rows string) []string {
	return []string{m.over(plan.Rows{input: rows})}
}

func (w *window) Probe(input *plan.Node, rows string) (probes []string) {
	for _, s := range w.slots {
		if slices.Contains(s.Inputs, input) {
			probes = append(probes, s.stateOf(plan.Rows{input: rows}))
		}
	}
	return probes
}

func (o *sided) Probe(input *plan.Node, rows string) (probes []string) {
	for _, s := range o.sides {
		if s.Input == input && s.Partials != nil {
			probes = append(probes, s.Taken(change.Batch{Rows: rows}))
		}
	}
	return probes
}

// screened is the node's query over some windows of each slot, without the groups, or else the windows, whose results it fails on.
// If they are final, those are reported.
func (w *window) screened(ctx context.Context, windows []string, final bool) (string, error) {
	sql, holds := w.closing(windows), slices.ContainsFunc(w.slots, func(s *slot) bool { return s.Holds })
	if w.Reject == nil || holds {
		return sql, nil
	}
	if err := change.Try(ctx, w.Conn, sql); !change.ByData(err) {
		return sql, err
	}
	first, units, by := w.slots[0], state.NewTable(), []duck.Column{{Name: "window_end"}}
	if w.node.ByGroup {
		by = append(by, duck.Column{Name: "window_start"})
		for _, key := range first.Keys {
			by = append(by, duck.Column{Name: key.Name})
		}
	}
	var names, all, same []string
	for _, column := range by {
		names, same = append(names, column.Name), append(same, fmt.Sprintf("s.%s IS NOT DISTINCT FROM u.%[1]s", duck.Ident(column.Name)))
	}
	tables := make([]string, len(windows))
	for i, rows := range windows {
		tables[i] = state.NewTable()
		if err := first.fill(ctx, tables[i], rows); err != nil {
			return "", err
		}
		all = append(all, "SELECT "+duck.Idents(names)+" FROM "+tables[i])
	}
	if err := first.fill(ctx, units, "SELECT DISTINCT * FROM ("+strings.Join(all, " UNION ALL ")+")"); err != nil {
		return "", err
	}
	over := func(condition string) string {
		some := make([]string, len(tables))
		for i, table := range tables {
			some[i] = fmt.Sprintf("SELECT s.* FROM %s s SEMI JOIN (FROM %s WHERE %s) u ON %s", table, units, condition, strings.Join(same, " AND "))
		}
		return w.closing(some)
	}
	count, err := w.Conn.Int(ctx, "SELECT count(*) FROM "+units)
	if err != nil {
		return "", err
	}
	faults, err := change.Faults(count, -1, func(from, to int64) error { return change.Try(ctx, w.Conn, over(change.Among(from, to))) })
	if err != nil || faults == nil {
		return sql, err
	}
	if final {
		err = w.Reject(ctx, w.node, AsRejected(w.node, by, fmt.Sprintf("FROM %s JOIN %s ON %[1]s.rowid = serac_row", units, change.Reasons(faults))))
	}
	return over("rowid NOT IN (SELECT serac_row FROM " + change.Reasons(faults) + ")"), err
}
