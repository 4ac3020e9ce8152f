package tableio

import (
	"context"
	"fmt"
	"slices"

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
	options := ScanOptions{Schema: arrow.NewSchema(columns, nil)}
	if slices.ContainsFunc(now, func(task lake.Task) bool { return len(task.EqualityDeletes) > 0 }) {
		var sides [2]string
		for i, tasks := range [][]lake.Task{then, now} {
			rows, err := Read(ctx, conn, t, tasks, options)
			if err != nil {
				return "", nil, err
			}
			defer rows.Close()
			sides[i] = rows.SQL
		}
		return Materialize(ctx, conn, "("+sides[0]+") EXCEPT ALL ("+sides[1]+")")
	}
	deleted, err := t.Deleted(ctx, now)
	if err != nil {
		return "", nil, err
	}
	options.RowIDs = true
	rows, err := Read(ctx, conn, t, then, options)
	if err != nil {
		return "", nil, err
	}
	defer rows.Close()
	gone := map[string]int{} // 1 for a file that is, as a whole
	lost, err := rows.marked(ctx, conn, RowID, func(task int) (none lake.Positions) {
		path := rows.Tasks[task].File.Path()
		if at := slices.IndexFunc(now, func(other lake.Task) bool { return other.File.Path() == path }); at >= 0 {
			return deleted[at]
		}
		gone[path] = 1
		return none
	})
	if err != nil {
		return "", nil, err
	}
	lost += " OR " + rows.layerSQL(gone) + " = 1"
	return Materialize(ctx, conn, fmt.Sprintf("SELECT * EXCLUDE (%s) FROM (%s) WHERE %s", RowID, rows.SQL, lost))
}
