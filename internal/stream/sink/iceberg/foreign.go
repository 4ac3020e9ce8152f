package iceberg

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
func (s *Sink) NoteForeign(ctx context.Context, conn *duck.Conn) error {
	if s.refills() {
		tasks, err := s.foreignFiles(ctx)
		if len(tasks) > 0 {
			s.State.ForeignBounds = []eventtime.Range{eventtime.Always}
		}
		return err
	}
	if len(s.Writers) != 1 || s.Writers[0].Bound < 0 {
		return nil
	}
	w, state := s.Writers[0], s.State
	id, fields := state.Fields[w.ID][w.ColumnKey(w.Bound)], s.Table.Schema().Fields()
	at := lake.FieldIndex(fields, id)
	if at < 0 || fields[at].Type.ID() != arrow.TIMESTAMP {
		return nil
	}
	tasks, err := s.foreignFiles(ctx)
	if err != nil || len(tasks) == 0 {
		return err
	}
	relation, err := tableio.Read(ctx, conn, s.Table, tasks, tableio.ScanOptions{})
	if err != nil {
		return err
	}
	defer relation.Close()
	hours, err := conn.Strings(ctx, fmt.Sprintf("SELECT min(t), max(t) FROM (SELECT epoch_us(%s) AS t FROM (%s)) "+
		"WHERE t IS NOT NULL GROUP BY t // %d",
		duck.Ident(fields[at].Name), relation.SQL, eventtime.Day/24))
	for _, hour := range hours { // DuckDB spelled the numbers
		from, _ := strconv.ParseInt(hour[0], 10, 64)
		last, _ := strconv.ParseInt(hour[1], 10, 64)
		state.ForeignBounds = append(state.ForeignBounds, eventtime.Range{From: from, To: last + 1})
	}
	state.ForeignBounds = eventtime.Coarsen(state.ForeignBounds, mostForeignRanges)
	return err
}

func (s *Sink) refills() bool {
	return slices.ContainsFunc(s.Writers, func(w *Writer) bool { return w.Refills })
}

// foreignFiles lists the files by which others grew the table after its marker, or all that it had before the job.
func (s *Sink) foreignFiles(ctx context.Context) (tasks []lake.Task, err error) {
	table, since := s.Table, s.State.Previous
	found := checkpoint.Look(table, s.host.Name)
	chain, marked := found.Chain, found.Marker != nil
	belowOurs := false
	for i, snapshot := range chain {
		if since != nil && snapshot.Sequence <= since.Sequence {
			break
		}
		if checkpoint.EpochOf(snapshot, s.host.Name) > 0 || since != nil && s.host.ByFlink(snapshot) {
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
