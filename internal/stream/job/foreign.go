package job

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/base/eventtime"
	"serac/internal/sql/duck"
	"serac/internal/stream/checkpoint"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

// A fold replaces every row of a window. Rows that someone else put in the table,
// such as a backfill, would go with them, so the job notes their window bounds
// while it can still tell them from its own.

const mostForeignRanges = 64

// NoteForeign looks at the rows that others added to a sink since the job last wrote it.
func (j *Job) NoteForeign(ctx context.Context, s *Sink, state *checkpoint.Sink) error {
	if len(s.Writers) != 1 || s.Writers[0].Query == nil || s.Writers[0].Query.Bound() < 0 {
		return nil
	}
	w := s.Writers[0]
	id, fields := state.Fields[w.ID][w.ColumnKey(w.Query.Bound())], s.Table.Schema().Fields()
	at := lake.FieldIndex(fields, id)
	if at < 0 || fields[at].Type.ID() != arrow.TIMESTAMP {
		return nil
	}
	tasks, err := j.foreignFiles(ctx, s.Table, state.Previous)
	if err != nil || len(tasks) == 0 {
		return err
	}
	relation, err := tableio.Read(ctx, j.Conn, s.Table, tasks, tableio.ScanOptions{})
	if err != nil {
		return err
	}
	defer relation.Close()
	hours, err := j.Conn.Strings(ctx, fmt.Sprintf("SELECT min(t), max(t) FROM (SELECT epoch_us(%s) AS t FROM (%s)) WHERE t IS NOT NULL GROUP BY t // %d",
		duck.Ident(fields[at].Name), relation.SQL, eventtime.Day/24))
	for _, hour := range hours { // DuckDB spelled the numbers
		from, _ := strconv.ParseInt(hour[0], 10, 64)
		last, _ := strconv.ParseInt(hour[1], 10, 64)
		state.ForeignBounds = append(state.ForeignBounds, eventtime.Range{From: from, To: last + 1})
	}
	state.ForeignBounds = eventtime.Coarsen(state.ForeignBounds, mostForeignRanges)
	return err
}

// foreignFiles lists the files by which others grew a table after a marker, or all that it had before the job.
func (j *Job) foreignFiles(ctx context.Context, table *lake.Table, since *checkpoint.Marker) (tasks []lake.Task, err error) {
	found := checkpoint.Look(table, j.Name)
	chain, marked := found.Chain, found.Marker != nil
	belowOurs := false
	for i, snapshot := range chain {
		if since != nil && snapshot.Sequence <= since.Sequence {
			break
		}
		if checkpoint.EpochOf(snapshot, j.Name) > 0 || since != nil && j.ByFlink(snapshot) {
			belowOurs = true
			continue
		}
		added, _ := strconv.ParseInt(snapshot.Summary["added-records"], 10, 64)
		deleted, _ := strconv.ParseInt(snapshot.Summary["deleted-records"], 10, 64)
		base := since == nil && (belowOurs || !marked)
		if !base && (added <= deleted || snapshot.Operation == "replace") {
			continue
		}
		plan, err := table.Plan(ctx, &chain[i], lake.Filter{})
		if err != nil || base {
			return append(tasks, plan.Tasks...), err
		}
		tasks = append(tasks, slices.DeleteFunc(plan.Tasks, func(task lake.Task) bool { return task.File.Sequence() != snapshot.Sequence })...)
	}
	return tasks, nil
}

// ByFlink tells a snapshot that Flink wrote while it had the job.
func (j *Job) ByFlink(snapshot lake.Snapshot) bool {
	return j.Last != nil && j.Last.Flink != nil && snapshot.Summary["flink.job-id"] != ""
}
