package correct

import (
	"context"
	"crypto/rand"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"

	"serac/internal/base/eventtime"
	"serac/internal/sql/duck"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/job"
	"serac/internal/stream/sink/iceberg"
	"serac/internal/table/lake"
)

// Of HTTP and stdin the only copy is ours, and so it is of what a topic has dropped, or would bring back. Before a rewind takes records out of
// the history and rejected tables, it saves them with its checkpoint as one
// Parquet file, and the next run takes them in again before anything new.

// replayPlan says where the records after a checkpoint's are.
type replayPlan struct {
	name   string
	then   *checkpoint.Source
	tables map[string]*iceberg.Sink
	// to, for a source that has no one order of offsets, is the checkpoint whose snapshots have the records that are not wanted.
	to   *checkpoint.Checkpoint
	rows int64
	// rejected is how many of those are, and waitingRejected how many of them an earlier rewind has left.
	rejected, waitingRejected int64
	last                      int64 // the highest offset among them
}

// planReplay checks that every record since then is still held.
func (j *rewinder) planReplay(ctx context.Context, plan replayPlan) (replayPlan, error) {
	plan, waiting, err := j.countRecords(ctx, plan)
	name, now := plan.name, j.State.Sources[plan.name]
	want, mend := recordsSince(now, plan.then)+waiting, "its history or rejected table has lost rows"
	switch h := now.History; {
	case h == nil:
		mend = "it has no 'history.table'. `serac backfill` lets an edited query go on all the same"
	case h.Since != nil || h.After != eventtime.Never || h.Missed > 0:
		mend = "its history does not go back so far. `serac backfill` computes tables from what it has"
	case j.Last.Erased > 0 && plan.then.Read() == 0: // nothing has counted the rejected records that were erased
		want = plan.rejected + h.Held(now) + waiting - plan.waitingRejected
	}
	switch {
	case err != nil:
	case j.ahead.any() && now.History == nil:
		err = job.Refuse("%s Source %s cannot be read again, and %s; restore the newest copy, or go on with --accept",
			j.ahead.explain(j), name, mend)
	case plan.rows < want || plan.rows > want && !j.ahead.any():
		err = job.Refuse("source %s cannot be read again, and the job holds only %d of the %d records that it would have to replay: %s",
			name, plan.rows, want, mend)
	}
	return plan, err
}

// recordsSince is how many rows of the history and rejected tables a replay needs. A change has up to two, and a TRUNCATE any number.
func recordsSince(now, then *checkpoint.Source) int64 {
	if now.Changes == nil || now.History == nil {
		return now.Read() - then.Read()
	}
	rows := now.History.Rows + now.Rejected - then.Rejected + max(now.History.Missed-then.Read(), 0)
	if then.History != nil && then.History.Sink == now.History.Sink {
		rows -= then.History.Rows
	}
	return rows
}

// countRecords fills in a plan's figures, and counts the records that an earlier rewind has left waiting.
func (j *rewinder) countRecords(ctx context.Context, plan replayPlan) (_ replayPlan, waiting int64, err error) {
	err = j.withRecords(ctx, plan, func(sql, earlier string) (err error) {
		if plan.rows, plan.rejected, plan.last, err = j.tally(ctx, "("+sql+")"); err == nil && earlier != "" {
			waiting, plan.waitingRejected, _, err = j.tally(ctx, earlier)
		}
		return err
	})
	return plan, waiting, err
}

// tally counts the records of a FROM item and the rejected ones among them, and finds the highest offset.
func (j *rewinder) tally(ctx context.Context, from string) (rows, rejected, last int64, err error) {
	columns, err := job.Collect(ctx, j.Conn, "SELECT count(*), count(serac_raw), coalesce(max(_offset), 0)::BIGINT FROM "+from)
	if err != nil {
		return 0, 0, 0, err
	}
	value := func(i int) int64 { return columns[i].(*array.Int64).Value(0) }
	return value(0), value(1), value(2), nil
}

// savedNames are what the file calls a rejected record's columns, since a source may have a _raw of its own.
var savedNames = map[string]string{"_raw": "serac_raw", "_reason": "serac_reason"}

// withRecords gives a query of the records to replay, and the file of an earlier rewind that it includes.
func (j *rewinder) withRecords(ctx context.Context, plan replayPlan, use func(sql, earlier string) error) error {
	parts := []string{"SELECT NULL::BLOB AS serac_raw, NULL::VARCHAR AS serac_reason, NULL::VARCHAR AS _partition, NULL::BIGINT AS _offset"}
	now, earlier := j.State.Sources[plan.name], ""
	h := history{conn: j.Conn}
	defer h.release()
	for key, state := range j.State.Sinks {
		fields, names := state.Fields[job.OwnWriter("rejected", plan.name)], savedNames
		if now.History != nil && now.History.Sink == key {
			fields, names = state.Fields[job.OwnWriter("history", plan.name)], nil
		}
		table := plan.tables[key].Table
		if fields == nil || table == nil || writtenIn(j.State, key) == 0 {
			continue
		}
		// The job's own last snapshot has the rows even if someone has rolled the table back. A dry run has not recorded it yet.
		last := checkpoint.AsOf(table, j.Name, j.State.Epoch)
		if state.Pending == nil {
			last = table.Snapshot(state.Previous.Snapshot)
		}
		sql, err := h.scan(ctx, recordedAs(table, last, fields, names), "true", lake.Filter{})
		if err != nil {
			return err
		}
		if plan.to != nil && writtenIn(plan.to, key) > 0 {
			before, err := h.scan(ctx, recordedAs(table, checkpoint.AsOf(table, j.Name, plan.to.Epoch), fields, names), "true", lake.Filter{})
			if err != nil {
				return err
			}
			sql = fmt.Sprintf("SELECT * FROM (%s) ANTI JOIN (%s) USING (_partition, _offset)", sql, before)
		}
		parts = append(parts, sql)
	}
	if now.Replay != "" {
		if err := j.Store.Fetch(ctx, j.Store.Table().Head(), []string{now.Replay}); err != nil {
			return err
		}
		var err error
		if earlier, err = replayFile(ctx, j.Job, now.Replay); err != nil {
			return err
		}
		parts = append(parts, "SELECT * FROM "+earlier)
	}
	after := plan.then.LastOffset
	if plan.to != nil {
		after = -1
	}
	return use(fmt.Sprintf("SELECT * FROM (%s) WHERE _offset > %d", strings.Join(parts, " UNION ALL BY NAME "), after), earlier)
}

// replayFile is a FROM item for saved records.
func replayFile(ctx context.Context, j *job.Job, name string) (string, error) {
	file := "read_parquet(" + duck.Literal(filepath.Join(j.Store.Dir(), name)) + ", hive_partitioning = false, can_have_nan = true)"
	columns, err := j.Conn.Describe(ctx, "FROM "+file)
	has := func(name string) bool {
		return slices.ContainsFunc(columns, func(c duck.Column) bool { return c.Name == name })
	}
	if err != nil || has("serac_raw") {
		return file, err
	}
	// The first release saved a rejected record's bytes as _raw. Only rows of the history have a _late.
	rejected := "true"
	if has("_late") {
		rejected = "_late IS NULL"
	}
	return fmt.Sprintf("(SELECT *, CASE WHEN %s THEN _raw END AS serac_raw, _reason AS serac_reason FROM %s)", rejected, file), nil
}

func (j *rewinder) saveReplay(ctx context.Context, plan replayPlan) error {
	if plan.rows == 0 {
		return nil
	}
	plan.then.Replay = "replay-" + rand.Text()
	return j.withRecords(ctx, plan, func(sql, _ string) error {
		return j.Conn.Exec(ctx, fmt.Sprintf("COPY (%s) TO %s (FORMAT parquet, COMPRESSION zstd)",
			sql, duck.Literal(filepath.Join(j.Store.Dir(), plan.then.Replay))))
	})
}
