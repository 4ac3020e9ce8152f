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
	"serac/internal/stream/window"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

// A fold replaces every row of a window. Rows that someone else put in the table,
// such as a backfill, would go with them, so the job notes their window bounds
// while it can still tell them from its own.

const mostForeignRanges = 64

// noteForeign looks at the rows that others added to a sink since the job last wrote it.
func (j *Job) noteForeign(ctx context.Context, s *sink, state *checkpoint.Sink) error {
	if len(s.writers) != 1 || s.writers[0].query == nil || s.writers[0].query.Bound() < 0 {
		return nil
	}
	w := s.writers[0]
	id, fields := state.Fields[w.id][w.columnKey(w.query.Bound())], s.table.Schema().Fields()
	at := lake.FieldIndex(fields, id)
	if at < 0 || fields[at].Type.ID() != arrow.TIMESTAMP {
		return nil
	}
	tasks, err := j.foreignFiles(ctx, s.table, state.Previous)
	if err != nil || len(tasks) == 0 {
		return err
	}
	relation, err := tableio.Read(ctx, j.conn, s.table, tasks, tableio.ScanOptions{})
	if err != nil {
		return err
	}
	defer relation.Close()
	hours, err := j.conn.Strings(ctx, fmt.Sprintf("SELECT min(t), max(t) FROM (SELECT epoch_us(%s) AS t FROM (%s)) WHERE t IS NOT NULL GROUP BY t // %d",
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
		if checkpoint.EpochOf(snapshot, j.Name) > 0 || since != nil && j.byFlink(snapshot) {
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

// mayReplace refuses a correction that would take someone else's rows.
func (q *query) mayReplace(c window.Correction) error {
	for _, theirs := range q.writer.sink.state.ForeignBounds {
		if i := slices.IndexFunc(c.Ranges, func(r eventtime.Range) bool { return r.From < theirs.To && theirs.From < r.To }); i >= 0 {
			return refuse("the job is not its only writer: someone else added rows with a %s around %s, which the fold would replace too. Give the query a table of its own",
				q.Columns[c.Column].Name, q.streams[0].formatTime(max(theirs.From, c.Ranges[i].From)))
		}
	}
	return nil
}
