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

// exactTypes have no two values that are equal and yet differ, as a collation, a float or an interval can make them.
var exactTypes = strings.Fields("BOOLEAN TINYINT SMALLINT INTEGER BIGINT DECIMAL DATE TIME TIMESTAMP TIMESTAMPTZ BLOB UUID")

// Net adds up the weights of equal rows, and completes some Rows with those that are left. They can be read until drop.
func Net(ctx context.Context, conn *duck.Conn, columns []duck.Column, weighted string, rows Rows) (_ Rows, drop func(), err error) {
	all := Columns(All(len(columns)))
	groups := all
	for i, column := range columns {
		if !slices.Contains(exactTypes, column.Type.Name) {
			groups += ", encode(CAST(" + Column(i) + " AS VARCHAR))"
		}
	}
	net, drop, err := tableio.Materialize(ctx, conn, fmt.Sprintf("SELECT %s, sum(%s)::BIGINT AS %s FROM (%s) GROUP BY %s HAVING %[3]s <> 0",
		all, change.Weight, Copies, weighted, groups))
	if err != nil {
		return rows, nil, err
	}
	rows.SQL = Repeated("FROM " + net + " WHERE " + Copies + " > 0")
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

// Update writes the staged rows of a writer that Updates. how says what they replace: by their weights if it is
// Counted, or else the rows with the values of its Gone, which may be any that the staged ones have. After an error they are still staged.
func (w *Writer) Update(ctx context.Context, how Rows) (err error) {
	how.Writer, how.SQL, how.Count = w, "SELECT * EXCLUDE ("+change.Weight+") FROM "+w.table, w.rows
	switch {
	case how.Counted && w.rows > 0:
		var drop func()
		if how, drop, err = Net(ctx, w.conn, w.Columns, "FROM "+w.table, how); err != nil {
			return err
		}
		defer drop()
	case how.Gone != "":
		by := Columns(how.By)
		if how.Gone, err = IfAny(ctx, w.conn, fmt.Sprintf("FROM (%s) k(%s) ANTI JOIN %s USING (%[2]s)", how.Gone, by, w.table)); err != nil {
			return err
		}
	}
	if how.Count > 0 || how.Gone != "" || how.Clear {
		if err := w.Sink.Write(ctx, how); err != nil {
			return err
		}
	}
	return w.forget(ctx)
}
