package tableio

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow/array"

	"serac/internal/duck"
	"serac/internal/lake"
)

// PlanDelete returns the copy-on-write change that removes the rows at the head
// for which a condition is true. Nothing is committed.
func PlanDelete(ctx context.Context, conn *duck.Conn, t *lake.Table, conditionSQL string) (c lake.Change, removedRows int64, err error) {
	const standIn = 0
	where := " WHERE (" + conditionSQL + "\n)"
	filters := Filters(ctx, conn, "SELECT 1 FROM ("+StandIn(t.Schema(), standIn, false)+")"+where, t.Schema())
	target, err := Scan(ctx, conn, t, ScanOptions{Filter: filters[standIn], RowIDs: true})
	if err != nil {
		return c, 0, err
	}
	defer target.Close()
	return target.Remove(ctx, conn, t, "SELECT "+RowID+" FROM ("+target.SQL+")"+where, false)
}

// Remove returns the change that takes rows out of the table that r scans. idsSQL
// selects their RowID and runs once. Copy-on-write writes the other rows of their
// files again; merge-on-read writes delete files. Nothing is committed.
func (r *Relation) Remove(ctx context.Context, conn *duck.Conn, t *lake.Table, idsSQL string, mergeOnRead bool) (c lake.Change, rows int64, err error) {
	hits, err := r.positions(ctx, conn, idsSQL)
	if err != nil {
		return c, 0, err
	}
	var partly []source
	for i, task := range r.Tasks {
		if hits[i].Count() == 0 {
			continue
		}
		rows += hits[i].Count()
		if hits[i].AddAll(r.deleted[i]); hits[i].Count() >= task.File.Rows() {
			c.Remove = append(c.Remove, task.File)
		} else {
			partly = append(partly, source{task: task, deleted: hits[i]})
		}
	}
	var rest lake.Change
	if mergeOnRead {
		rest, err = writeDeletes(ctx, t, partly)
	} else {
		rest, err = rewriteWithout(ctx, conn, t, partly)
	}
	c.Add, c.Remove = rest.Add, append(c.Remove, rest.Remove...)
	return c, rows, err
}

// positions sorts row ids into a set for each task.
func (r *Relation) positions(ctx context.Context, conn *duck.Conn, idsSQL string) ([]lake.Positions, error) {
	ids, err := conn.Query(ctx, idsSQL)
	if err != nil {
		return nil, err
	}
	defer ids.Close()
	hits := make([]lake.Positions, len(r.Tasks))
	for ids.Next() {
		for _, id := range ids.RecordBatch().Column(0).(*array.Int64).Int64Values() {
			hits[id>>positionBits].Add(id & (1<<positionBits - 1))
		}
	}
	return hits, ids.Err()
}

func writeDeletes(ctx context.Context, t *lake.Table, files []source) (c lake.Change, err error) {
	if len(files) == 0 {
		return c, nil
	}
	staging, err := t.NewStaging()
	if err != nil {
		return c, err
	}
	defer func() { err = errors.Join(err, staging.Close()) }()
	for _, f := range files {
		part, err := staging.StoreDeletes(ctx, f.task, f.deleted)
		if err != nil {
			return c, err
		}
		c.Add, c.Remove = append(c.Add, part.Add...), append(c.Remove, part.Remove...)
	}
	return c, nil
}

func rewriteWithout(ctx context.Context, conn *duck.Conn, t *lake.Table, files []source) (c lake.Change, err error) {
	for _, group := range groupBy(files, func(f source) string { return provisionalPrefix(f.task.File) }) {
		tasks, deleted := make([]lake.Task, len(group)), make([]lake.Positions, len(group))
		for i, f := range group {
			tasks[i], deleted[i] = f.task, f.deleted
		}
		survivors, err := read(ctx, conn, t, tasks, deleted, ScanOptions{})
		if err != nil {
			return c, err
		}
		written, err := Write(ctx, conn, t, survivors.SQL, WriteOptions{NamePrefix: provisionalPrefix(tasks[0].File)})
		survivors.Close()
		if err != nil {
			return c, err
		}
		c.Add, c.Remove = append(c.Add, written...), slices.Concat(c.Remove, lake.FilesOf(tasks))
	}
	return c, nil
}

// provisionalPrefix returns the NamePrefix that a provisional file was written with, and "" for any other.
func provisionalPrefix(f lake.DataFile) string {
	const unique = len("00000000-0000-0000-0000-000000000000.parquet")
	if name := f.Name(); strings.HasPrefix(name, ProvisionalPrefix) {
		return name[:max(len(ProvisionalPrefix), len(name)-unique)]
	}
	return ""
}

// CountRows returns how many rows files hold once their deletes are applied.
func CountRows(ctx context.Context, conn *duck.Conn, t *lake.Table, tasks []lake.Task) (int64, error) {
	var rows int64
	var withDeletes []lake.Task
	for _, task := range tasks {
		if len(task.PositionDeletes)+len(task.EqualityDeletes) > 0 {
			withDeletes = append(withDeletes, task)
		} else {
			rows += task.File.Rows()
		}
	}
	if len(withDeletes) == 0 {
		return rows, nil
	}
	r, err := Read(ctx, conn, t, withDeletes, ScanOptions{})
	if err != nil {
		return 0, err
	}
	defer r.Close()
	n, err := conn.Int(ctx, "SELECT count(*) FROM ("+r.SQL+")")
	return rows + n, err
}

var scratchTables atomic.Int64

// Materialize runs a query once into a temporary table, which spills to disk when it must.
func Materialize(ctx context.Context, conn *duck.Conn, selectSQL string) (name string, drop func(), err error) {
	name = fmt.Sprint("temp._serac_scratch_", scratchTables.Add(1))
	if err := conn.Exec(ctx, "CREATE TEMP TABLE "+name+" AS "+selectSQL); err != nil {
		return "", nil, withoutOffset(err)
	}
	return name, func() { _ = conn.Exec(context.WithoutCancel(ctx), "DROP TABLE "+name) }, nil // or it goes with the connection
}
