package follow

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"serac/internal/input/decode"
	"serac/internal/sql/duck"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

// batchBytes is about how large a batch grows. DuckDB's own have 2,048 rows, and each costs the job a statement.
const batchBytes = 4 << 20

// read emits the net effect of some steps. Rows that a rewrite only moved, or whose other columns changed, cancel.
func (f Table) read(ctx context.Context, t *lake.Table, schema *arrow.Schema, steps []step, emit func(decode.Op, arrow.RecordBatch) error) error {
	var deltas []lake.Delta
	var added []lake.Task
	for _, s := range steps {
		delta, err := s.delta(ctx, t)
		if err != nil {
			return err
		}
		deltas, added = append(deltas, delta), append(added, delta.Added...)
	}
	conn, err := f.DB.Connect()
	if err != nil {
		return err
	}
	defer conn.Close()
	var names []string
	for _, field := range schema.Fields() {
		names = append(names, field.Name)
	}
	columns := duck.Idents(names)
	if !slices.ContainsFunc(deltas, func(d lake.Delta) bool { return len(d.Removed)+len(d.After) > 0 }) {
		rows, err := tableio.Read(ctx, conn, t, added, tableio.ScanOptions{Schema: schema})
		if err != nil {
			return err
		}
		defer rows.Close()
		return stream(ctx, conn, "SELECT "+columns+" FROM ("+rows.SQL+")", decode.Insert, emit)
	}
	changes, err := tableio.ReadChangelog(ctx, conn, t, deltas)
	if err != nil {
		return err
	}
	defer changes.Close()
	net, drop, err := tableio.Materialize(ctx, conn, fmt.Sprintf("SELECT %s, CAST(sum(CASE %s WHEN 'INSERT' THEN 1 ELSE -1 END) AS BIGINT) AS serac_weight "+
		"FROM (%s) GROUP BY %[1]s HAVING serac_weight <> 0", columns, tableio.ChangeColumns[0], changes.SQL))
	if err != nil {
		return err
	}
	defer drop()
	for _, part := range f.parts(net) {
		sql := fmt.Sprintf("SELECT %s FROM (SELECT *, unnest(range(abs(serac_weight))) AS serac_copy FROM (%s))", columns, part.rows)
		if err := stream(ctx, conn, sql, part.op, emit); err != nil {
			return err
		}
	}
	return nil
}

// part is those of a net change's rows that do one thing.
type part struct {
	op   decode.Op
	rows string
}

// parts divides a net change. A key that gets a new row is not deleted first, so that it keeps the old one if that is rejected.
func (f Table) parts(net string) []part {
	gone, come := "FROM "+net+" WHERE serac_weight < 0", "FROM "+net+" WHERE serac_weight > 0"
	if f.Key == nil {
		return []part{{decode.Delete, gone}, {decode.Insert, come}}
	}
	join := func(rows, kind, others string) string {
		return fmt.Sprintf("FROM (%s) %s JOIN (%s) USING (%s)", rows, kind, others, duck.Idents(f.Key))
	}
	return []part{{decode.Delete, join(gone, "ANTI", come)}, {decode.After, join(come, "SEMI", gone)}, {decode.Insert, join(come, "ANTI", gone)}}
}

// stream emits a query's rows, in batches of their own memory.
func stream(ctx context.Context, conn *duck.Conn, sql string, op decode.Op, emit func(decode.Op, arrow.RecordBatch) error) error {
	rows, err := conn.Query(ctx, sql)
	if err != nil {
		return err
	}
	defer rows.Close()
	pieces := make([][]arrow.Array, rows.Schema().NumFields())
	var count int64
	var bytes uint64
	flush := func() (err error) {
		columns := make([]arrow.Array, len(pieces))
		for i := range pieces {
			if err == nil {
				columns[i], err = array.Concatenate(pieces[i], memory.DefaultAllocator)
			}
			for _, piece := range pieces[i] {
				piece.Release()
			}
			pieces[i] = nil
		}
		if err == nil {
			err = emit(op, array.NewRecordBatch(rows.Schema(), columns, count))
		}
		count, bytes = 0, 0
		return err
	}
	for rows.Next() {
		for i, column := range rows.RecordBatch().Columns() {
			column.Retain()
			pieces[i], bytes = append(pieces[i], column), bytes+column.Data().SizeInBytes()
		}
		if count += rows.RecordBatch().NumRows(); bytes >= batchBytes {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	if count > 0 {
		if err := flush(); err != nil {
			return err
		}
	}
	return rows.Err()
}
