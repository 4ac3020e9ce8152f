package tableio

import (
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/sql/duck"
	"serac/internal/table/lake"
)

// PlanCatchUp completes the change of a compaction that some rows have been deleted under. then has the files that
// it read, as they were, and now those of them that the table still has. It finds the copies of those rows by the
// table's key, or else by all of their values, and tells whether that found just them.
func PlanCatchUp(ctx context.Context, conn *duck.Conn, t *lake.Table, c lake.Change, then, now []lake.Task) (lake.Change, bool, error) {
	m := Match{Columns: t.Key()}
	if len(m.Columns) == 0 {
		m = Match{Columns: t.Schema().Fields(), Counted: true}
	}
	lost, drop, err := lostRows(ctx, conn, t, m.Columns, then, now)
	if err != nil {
		return c, false, err
	}
	defer drop()
	wanted, err := conn.Int(ctx, "SELECT count(*) FROM "+lost)
	if err != nil {
		return c, false, err
	}
	m.SQL = "FROM " + lost
	if m.Counted {
		m.SQL = Counting(m.SQL, namesOf(m.Columns), m.Columns, "count(*)")
	}
	r, copies := Revise(t, c), make([]lake.Task, len(c.Add))
	for i, f := range c.Add {
		copies[i].File = f
	}
	rows, err := r.Read(ctx, conn, copies, m.Columns)
	if err != nil {
		return c, false, err
	}
	defer rows.Close()
	found, err := r.hit(ctx, conn, rows, m.among(rows.SQL, "true"))
	if err != nil || found != wanted {
		return c, false, err
	}
	c, err = r.Change(ctx, conn)
	return c, true, err
}

// lostRows makes a table of some columns of the rows that files had then, and do not have now.
func lostRows(ctx context.Context, conn *duck.Conn, t *lake.Table, columns []arrow.Field, then, now []lake.Task) (string, func(), error) {
	var sides [2]string
	for i, tasks := range [][]lake.Task{then, now} {
		rows, err := Read(ctx, conn, t, tasks, ScanOptions{Schema: arrow.NewSchema(columns, nil), RowIDs: true})
		if err != nil {
			return "", nil, err
		}
		defer rows.Close()
		places := map[string]int{} // of each file among then, so that a row has one id on both sides
		for place, task := range then {
			places[task.File.Path()] = place + 1
		}
		sides[i] = fmt.Sprintf("SELECT * REPLACE ((%s::BIGINT << %d) + (%s & %d) AS %[3]s) FROM (%[5]s)",
			rows.layerSQL(places), positionBits, RowID, int64(1)<<positionBits-1, rows.SQL)
	}
	return Materialize(ctx, conn, fmt.Sprintf("SELECT * EXCLUDE (%s) FROM (%s) ANTI JOIN (%s) USING (%[1]s)", RowID, sides[0], sides[1]))
}
