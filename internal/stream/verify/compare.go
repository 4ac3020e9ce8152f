package verify

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/base/render"
	"serac/internal/sql/duck"
	"serac/internal/stream/change"
	"serac/internal/stream/sink"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

func (t *Table) differs(format string, n int64, noun string, more ...any) {
	t.Differences = append(t.Differences, fmt.Sprintf(format, append([]any{render.Count(n, noun)}, more...)...))
}

// compare finds how a mirror's table, which may be nil, differs from the true one.
func (t *Table) compare(ctx context.Context, conn *duck.Conn, truth, mirrored *lake.Table) error {
	wanted, err := tableio.Scan(ctx, conn, truth, tableio.ScanOptions{})
	if err != nil {
		return err
	}
	defer wanted.Close()
	if t.Rows, err = conn.Int(ctx, "SELECT count(*) FROM ("+wanted.SQL+")"); err != nil {
		return err
	}
	if mirrored == nil {
		t.Differences = []string{"the mirror has no such table"}
		return nil
	}
	columns, err := t.sharedColumns(truth, mirrored)
	if err != nil || len(columns) == 0 {
		return err
	}
	held, err := tableio.Scan(ctx, conn, mirrored, tableio.ScanOptions{})
	if err != nil {
		return err
	}
	defer held.Close()
	side := func(rows string, weight int) string {
		items := make([]string, len(columns))
		for i, column := range columns {
			items[i] = "t." + duck.Ident(column.Name) + " AS " + sink.Column(i)
		}
		return fmt.Sprintf("SELECT %s, %d AS %s FROM (%s) t", strings.Join(items, ", "), weight, change.Weight, rows)
	}
	net, drop, err := sink.Net(ctx, conn, columns, false, side(wanted.SQL, 1)+" UNION ALL "+side(held.SQL, -1), sink.Rows{})
	if err != nil {
		return err
	}
	defer drop()
	if err := t.note(ctx, conn, "it lacks %s of the database's, such as %s", net.SQL, columns, truth.Key()); err != nil || net.Gone == "" {
		return err
	}
	return t.note(ctx, conn, "it has %s that the database does not, such as %s", sink.Repeated(net.Gone), columns, truth.Key())
}

// sharedColumns are those that both tables have, in one type or with the mirror's wider. Any other is a difference.
func (t *Table) sharedColumns(truth, mirrored *lake.Table) ([]duck.Column, error) {
	wanted, err := duck.ColumnsOf(truth.Schema().Fields())
	if err != nil {
		return nil, err
	}
	held, err := duck.ColumnsOf(mirrored.Schema().Fields())
	if err != nil {
		return nil, err
	}
	var shared []duck.Column
	for i, column := range wanted {
		at := slices.IndexFunc(held, func(c duck.Column) bool { return c.Name == column.Name })
		if at >= 0 && (held[at].Type.SQL() == column.Type.SQL() || lake.Widens(truth.Schema().Field(i).Type, mirrored.Schema().Field(at).Type)) {
			shared = append(shared, held[at])
		} else {
			t.Differences = append(t.Differences, "it lacks the column "+column.Name+" "+column.Type.SQL())
		}
	}
	for _, column := range held {
		if !slices.ContainsFunc(shared, func(c duck.Column) bool { return c.Name == column.Name }) {
			t.Differences = append(t.Differences, "it has the column "+column.Name+" "+column.Type.SQL()+", which the database does not")
		}
	}
	return shared, nil
}

// note tells of some rows, if there are any, and shows the key of the first, or else its values.
func (t *Table) note(ctx context.Context, conn *duck.Conn, format, rows string, columns []duck.Column, key []arrow.Field) error {
	var shown []string
	for i, column := range columns {
		if len(key) == 0 || slices.ContainsFunc(key, func(f arrow.Field) bool { return f.Name == column.Name }) {
			shown = append(shown, duck.Literal(column.Name+" = ")+" || coalesce(left("+sink.Column(i)+"::VARCHAR, 40), 'NULL')")
		}
	}
	n, err := conn.Int(ctx, "SELECT count(*) FROM ("+rows+")")
	if err != nil || n == 0 {
		return err
	}
	example, err := conn.Text(ctx, "SELECT min(concat_ws(', ', NULL, "+strings.Join(append(shown, "NULL"), ", ")+")) FROM ("+rows+")")
	t.differs(format, n, "row", example)
	return err
}
