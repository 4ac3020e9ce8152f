package correct

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"serac/internal/input/source"
	"serac/internal/sql/duck"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/job"
	"serac/internal/stream/sink/iceberg"
	"serac/internal/table/lake"
)

// Of HTTP and stdin, the only copy is ours. Before a rewind takes records out of
// the history and rejected tables, it saves them with its checkpoint as one
// Parquet file, and the next run takes them in again before anything new.

// replayPlan says where the records after a checkpoint's are.
type replayPlan struct {
	name   string
	then   *checkpoint.Source
	tables map[string]*iceberg.Sink
	rows   int64
	last   int64 // the highest offset among them
}

// planReplay checks that every record since then is still held.
func (j *rewinder) planReplay(
	ctx context.Context, name string, then *checkpoint.Source, tables map[string]*iceberg.Sink,
) (replayPlan, error) {
	plan, waiting, err := j.countRecords(ctx, replayPlan{name: name, then: then, tables: tables})
	now := j.State.Sources[name]
	want, mend := now.Read()+waiting-then.Read(), "its history or rejected table has lost rows"
	if now.History == nil {
		mend = "it has no 'history.table'"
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

// countRecords fills in a plan's figures, and counts the records that an earlier rewind has left waiting.
func (j *rewinder) countRecords(ctx context.Context, plan replayPlan) (_ replayPlan, waiting int64, err error) {
	err = j.withRecords(ctx, plan, func(sql, earlier string) (err error) {
		if plan.rows, err = j.Conn.Int(ctx, "SELECT count(*) FROM ("+sql+")"); err != nil {
			return err
		}
		plan.last, err = j.Conn.Int(ctx, "SELECT coalesce(max(_offset), 0) FROM ("+sql+")")
		if err != nil || earlier == "" {
			return err
		}
		waiting, err = j.Conn.Int(ctx, "SELECT count(*) FROM "+earlier)
		return err
	})
	return plan, waiting, err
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
		if fields == nil || table == nil || state.Previous == nil {
			continue
		}
		// The job's own last snapshot has the rows even if someone has rolled the table back.
		sql, err := h.scan(ctx, recordedAs(table, table.Snapshot(state.Previous.Snapshot), fields, names), "true", lake.Filter{})
		if err != nil {
			return err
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
	return use(fmt.Sprintf("SELECT * FROM (%s) WHERE _offset > %d", strings.Join(parts, " UNION ALL BY NAME "), plan.then.LastOffset), earlier)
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

// Replay takes in the records that a rewind has saved.
func Replay(ctx context.Context, r *job.Intake) error {
	for _, s := range r.Streams {
		if s.State.Replay == "" {
			continue
		}
		if err := replayStream(ctx, r, s); err != nil {
			return fmt.Errorf("cannot replay the records of %s that a rewind took back: %w", s.Name, err)
		}
		s.State.Replay, r.Dirty = "", true
	}
	return nil
}

// replayStream merges the saved rows with the rejected records that now decode,
// and reads them back in order through the Parquet decoder, which fits them to the declared columns.
func replayStream(ctx context.Context, r *job.Intake, s *job.Stream) error {
	work := context.WithoutCancel(ctx)
	saved, err := replayFile(work, r.Job, s.State.Replay)
	if err != nil {
		return err
	}
	origin, err := r.Conn.Text(work, "SELECT min(_partition) FROM "+saved)
	if err != nil {
		return err
	}
	mended, raws, err := redecode(ctx, r, s, saved, origin)
	if err != nil {
		return err
	}
	defer mended.Close()
	all := fmt.Sprintf("(SELECT * FROM %s WHERE serac_raw IS NULL UNION ALL BY NAME SELECT * FROM %s) ORDER BY _offset", saved, mended.SQL())
	offsets, err := job.Collect(work, r.Conn, "SELECT _offset FROM "+all)
	if err != nil || offsets == nil {
		return err
	}
	path := filepath.Join(r.Store.Dir(), "rows.parquet")
	if err := r.Conn.Exec(work, "COPY (SELECT * FROM "+all+") TO "+duck.Literal(path)); err != nil {
		return err
	}
	options := map[string]string{"connector": "filesystem", "path": filepath.Base(path)}
	reader, err := source.Open(work, source.Config{
		Name: s.Name, Columns: s.Config.Columns, Options: options, Shown: options, Dir: r.Store.Dir(), Zone: s.Config.Zone,
	}, nil)
	if err != nil {
		return err
	}
	original := offsets[0].(*array.Int64).Int64Values()
	for b := range reader.Batches() {
		in := job.Input{
			Partition: origin, Origin: origin, Rows: b.Rows, Where: func(offset int64) string { return fmt.Sprint(origin, " record ", offset) },
		}
		for _, row := range b.Offsets {
			in.Offsets = append(in.Offsets, original[row-1])
		}
		in.Raw = func(row int) []byte {
			if raw, ok := raws[in.Offsets[row]]; ok {
				return raw
			}
			return b.Raw(row)
		}
		for _, reject := range b.Rejects {
			reject.Offset = original[reject.Offset-1]
			in.Rejected = append(in.Rejected, job.Rejection{Reject: reject, Origin: origin, Where: in.Where(reject.Offset)})
		}
		if _, err := r.TakeIn(ctx, s, in); err != nil {
			return errors.Join(err, reader.Close())
		}
		b.Done()
	}
	return errors.Join(reader.Err(), reader.Close())
}

// redecode tries the saved rejected records under the present options. It rejects
// again those that still fail, and returns the rest with their bytes by offset.
func redecode(ctx context.Context, r *job.Intake, s *job.Stream, saved, origin string) (*duck.Relation, map[int64][]byte, error) {
	schema := arrow.NewSchema(append(s.Config.Columns.Fields(), arrow.Field{Name: "_offset", Type: arrow.PrimitiveTypes.Int64}), nil)
	rejected := "SELECT serac_raw, _offset, serac_reason FROM " + saved + " WHERE serac_raw IS NOT NULL ORDER BY _offset"
	columns, err := job.Collect(context.WithoutCancel(ctx), r.Conn, rejected)
	if err != nil || columns == nil {
		return r.Conn.DB().Register(schema), nil, err
	}
	offsets, raws := columns[1].(*array.Int64).Int64Values(), map[int64][]byte{}
	records := make([][]byte, len(offsets))
	for i, offset := range offsets {
		records[i] = columns[0].(*array.Binary).Value(i)
		raws[offset] = records[i]
	}
	b, err := source.Redecode(s.Config, records, offsets)
	if err != nil {
		return nil, nil, err
	}
	still := job.Input{Partition: origin, Origin: origin, Rows: b.Rows.NewSlice(0, 0)}
	for _, reject := range b.Rejects {
		if i, _ := slices.BinarySearch(offsets, reject.Offset); reject.Reason == "" {
			reject.Reason = columns[2].(*array.String).Value(i)
		}
		still.Rejected = append(still.Rejected, job.Rejection{
			Reject: reject, Origin: origin, Where: fmt.Sprint(origin, " record ", reject.Offset),
		})
	}
	// They are taken out of their order, so they say nothing of how the source starts.
	traits := s.Traits
	s.Traits.Answers = true
	_, err = r.TakeIn(ctx, s, still)
	s.Traits = traits
	rows := int(b.Rows.NumRows())
	batch := array.NewRecordBatch(schema, append(slices.Clone(b.Rows.Columns()), duck.Wrap(arrow.PrimitiveTypes.Int64, b.Offsets)),
		int64(rows))
	return r.Conn.DB().Register(schema, batch), raws, err
}
