package sink

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"serac/internal/sql/duck"
	"serac/internal/stream/change"
	"serac/internal/table/tableio"
)

// Copies is the column that says how many equal rows one stands for.
const Copies = "serac_copies"

// Repeated selects each row of a query as often as its Copies say, and without them.
func Repeated(counted string) string {
	return fmt.Sprintf("SELECT * EXCLUDE (serac_copy) FROM (SELECT * EXCLUDE (%s), unnest(range(%[1]s)) AS serac_copy FROM (%s))",
		Copies, counted)
}

// Columns lists those with some indexes as they are staged.
func Columns(indexes []int) string {
	names := make([]string, len(indexes))
	for i, index := range indexes {
		names[i] = Column(index)
	}
	return strings.Join(names, ", ")
}

// All is the indexes of so many columns.
func All(columns int) []int {
	indexes := make([]int, columns)
	for i := range indexes {
		indexes[i] = i
	}
	return indexes
}

// Net adds up the weights of equal rows, and completes some Rows with those that are left. They can be read until drop.
// collated says that texts may have a collation.
func Net(ctx context.Context, conn *duck.Conn, columns []duck.Column, collated bool, weighted string, rows Rows) (Rows, func(), error) {
	all, staged := Columns(All(len(columns))), slices.Clone(columns)
	for i := range staged {
		staged[i].Name = Column(i)
	}
	net, drop, err := tableio.Materialize(ctx, conn, fmt.Sprintf("SELECT %s, %s::BIGINT AS %s FROM (%s)",
		all, change.Weight, Copies, change.Net(staged, weighted, collated)))
	if err != nil {
		return rows, nil, err
	}
	rows.SQL = change.Added(fmt.Sprintf("SELECT %s, %s AS %s FROM %s", all, Copies, change.Weight, net))
	rows.Count, err = conn.Int(ctx, fmt.Sprintf("SELECT coalesce(sum(greatest(%s, 0)), 0)::BIGINT FROM %s", Copies, net))
	if err == nil {
		rows.By, rows.Counted = All(len(columns)), true
		rows.Gone, err = IfAny(ctx, conn, fmt.Sprintf("SELECT %s, -%s AS %[2]s FROM %[3]s WHERE %[3]s.%[2]s < 0", all, Copies, net))
	}
	if err != nil {
		drop()
	}
	return rows, drop, err
}

// IfAny is a query, or "" if it has no row.
func IfAny(ctx context.Context, conn *duck.Conn, sql string) (string, error) {
	n, err := conn.Int(ctx, "SELECT count(*) FROM (FROM ("+sql+") LIMIT 1)")
	if n == 0 {
		return "", err
	}
	return sql, err
}

// StageChanges adds changes to a writer that Updates.
func (w *Writer) StageChanges(ctx context.Context, batch change.Batch, width int64) error {
	w.takesBack = w.takesBack || batch.Weighted
	return w.Stage(ctx, batch.WithWeights().Rows, width)
}

// Update writes the staged rows of a writer that Updates. They replace rows by their weights, and also the
// rows with the values of how's Gone, which may be any that the staged ones have. After an error they are still staged.
func (w *Writer) Update(ctx context.Context, how Rows) (err error) {
	how.Writer, how.SQL, how.Count = w, "SELECT * EXCLUDE ("+change.Weight+") FROM "+w.table, w.rows
	if w.takesBack && w.rows > 0 {
		var drop func()
		if how, drop, err = Net(ctx, w.conn, w.Columns, w.Collated, "FROM "+w.table, how); err != nil {
			return err
		}
		defer drop()
	}
	if w.Key != nil {
		how = w.byKey(how)
	}
	if how.Gone != "" && !how.Counted {
		by := Columns(how.By)
		if how.Gone, err = IfAny(ctx, w.conn, fmt.Sprintf("FROM (%s) k(%s) ANTI JOIN (%s) USING (%[2]s)", how.Gone, by, how.SQL)); err != nil {
			return err
		}
	}
	if how.Count > 0 || how.Gone != "" {
		if err := w.Sink.Write(ctx, how); err != nil {
			return err
		}
	}
	return w.forget(ctx)
}

// byKey has the rows that go found by the writer's Key alone.
func (w *Writer) byKey(how Rows) Rows {
	columns := Columns(w.Key)
	if how.By, how.Counted = w.Key, !w.Forgets; how.Counted {
		columns += ", " + Copies
	}
	if how.Gone != "" {
		how.Gone = "SELECT " + columns + " FROM (" + how.Gone + ")"
	}
	return how
}

// Clear takes every row out of the writer's sink.
func (w *Writer) Clear(ctx context.Context) error {
	if err := w.Sink.Write(ctx, Rows{Writer: w, Clear: true, SQL: "FROM " + w.table + " LIMIT 0"}); err != nil {
		return err
	}
	return w.forget(ctx)
}
