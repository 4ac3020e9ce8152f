package correct

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"serac/internal/input/source"
	"serac/internal/sql/duck"
	"serac/internal/stream/job"
)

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

// replayStream takes them in partition by partition. Each has its own watermark, and holds the queries back until its turn.
// Files share one, and come in the order of their latest rows.
func replayStream(ctx context.Context, r *job.Intake, s *job.Stream) error {
	work := context.WithoutCancel(ctx)
	saved, err := replayFile(work, r.Job, s.State.Replay)
	if err != nil {
		return err
	}
	order := "_partition"
	if s.Traits.Changing {
		order = "min(" + job.SequenceColumn + "), " + order
	} else if s.EventTime >= 0 {
		order = "max(" + duck.Ident(s.Columns[s.EventTime].Name) + ") FILTER (NOT _late), " + order
	}
	all, err := withColumns(work, r.Conn, saved, append([]duck.Column{
		{Name: "_late", Type: duck.Type{Name: "BOOLEAN"}}, {Name: job.SequenceColumn, Type: duck.Type{Name: "BIGINT"}},
	}, s.Columns...))
	if err != nil {
		return err
	}
	origins, err := r.Conn.Strings(work, "SELECT _partition FROM "+all+" GROUP BY _partition ORDER BY "+order)
	for _, origin := range origins {
		if s.EventTime >= 0 {
			s.Partition(source.PartitionOf(s.Config, origin[0])).Idle = false
		}
	}
	for i := 0; err == nil && i < len(origins); i++ {
		own := "(FROM " + saved + " WHERE _partition = " + duck.Literal(origins[i][0]) + ")"
		if s.Traits.Changing {
			err = replayChanges(ctx, r, s, own, origins[i][0])
		} else {
			err = replayOrigin(ctx, r, s, own, origins[i][0])
		}
	}
	return err
}

// replayOrigin merges the saved rows with the rejected records that now decode,
// and reads them back in order through the Parquet decoder, which fits them to the declared columns.
func replayOrigin(ctx context.Context, r *job.Intake, s *job.Stream, saved, origin string) error {
	work, partition := context.WithoutCancel(ctx), source.PartitionOf(s.Config, origin)
	mended, raws, err := redecode(ctx, r, s, saved, origin)
	if err != nil {
		return err
	}
	defer mended.Close()
	all, err := inOrder(work, r.Conn, s, saved, mended.SQL())
	if err != nil {
		return err
	}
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
		Name: s.Name, Columns: s.SavedSchema(), Options: options, Shown: options, Dir: r.Store.Dir(), Zone: s.Config.Zone,
	}, nil)
	if err != nil {
		return err
	}
	original := offsets[0].(*array.Int64).Int64Values()
	for b := range reader.Batches() {
		in := job.Input{
			Partition: partition, Origin: origin, Rows: b.Rows, Where: func(offset int64) string { return fmt.Sprint(origin, " record ", offset) },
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
		if err := r.TakeSaved(ctx, s, in); err != nil {
			return errors.Join(err, reader.Close())
		}
		b.Done()
	}
	return errors.Join(reader.Err(), reader.Close())
}

// inOrder ends a query, after its FROM, for the rows to replay.
func inOrder(ctx context.Context, conn *duck.Conn, s *job.Stream, saved, mended string) (string, error) {
	parts := []string{"SELECT * FROM " + saved + " WHERE serac_raw IS NULL", "SELECT * FROM " + mended}
	order := "_offset"
	if e := s.Expansion(); e != nil {
		is, row := e.RejectedElement("serac_raw", "serac_reason")
		parts = append(parts, fmt.Sprintf("SELECT _offset, unnest(serac_row) FROM (SELECT _offset, %s AS serac_row FROM %s WHERE %s) "+
			"WHERE serac_row IS NOT NULL", row, saved, is))
		order += fmt.Sprintf(", CASE WHEN count(*) OVER (PARTITION BY _offset) = count(DISTINCT %s) OVER (PARTITION BY _offset) THEN %[1]s END",
			job.ElementColumn)
	}
	all := "(" + strings.Join(append(parts, "SELECT NULL::BOOLEAN AS _late WHERE false"), " UNION ALL BY NAME ") + ")"
	// The records of a JSON array may share a line, and their order is not stored. This one gives each the verdict that it had.
	order += ", _late"
	columns, err := conn.Describe(ctx, "FROM "+all)
	for _, column := range columns {
		if s.EventTime >= 0 && strings.EqualFold(column.Name, s.Columns[s.EventTime].Name) {
			order += ", " + duck.Ident(column.Name)
		}
	}
	return all + " ORDER BY " + order, err
}

// redecode tries the saved rejected records under the present options. It rejects
// again those that still fail, and returns the rest with their bytes by offset.
func redecode(ctx context.Context, r *job.Intake, s *job.Stream, saved, origin string) (*duck.Relation, map[int64][]byte, error) {
	schema := arrow.NewSchema(append(s.Config.Columns.Fields(), arrow.Field{Name: "_offset", Type: arrow.PrimitiveTypes.Int64}), nil)
	element, row := "false", "NULL"
	if e := s.Expansion(); e != nil {
		element, row = e.RejectedElement("serac_raw", "serac_reason")
	}
	rejected := fmt.Sprintf("SELECT serac_raw, _offset, serac_reason, %s FROM %s WHERE serac_raw IS NOT NULL AND NOT (%[1]s AND %[3]s IS "+
		"NOT NULL) "+
		"ORDER BY _offset", element, saved, row)
	columns, err := job.Collect(context.WithoutCancel(ctx), r.Conn, rejected)
	if err != nil || columns == nil {
		return r.Conn.DB().Register(schema), nil, err
	}
	still := job.Input{Partition: source.PartitionOf(s.Config, origin), Origin: origin}
	keep := func(reject source.Reject) {
		still.Rejected = append(still.Rejected, job.Rejection{
			Reject: reject, Origin: origin, Where: fmt.Sprint(origin, " record ", reject.Offset),
		})
	}
	var records [][]byte
	var offsets []int64
	raws, reasons := map[int64][]byte{}, map[int64]string{}
	for i, offset := range columns[1].(*array.Int64).Int64Values() {
		raw, reason := columns[0].(*array.Binary).Value(i), columns[2].(*array.String).Value(i)
		if columns[3].(*array.Boolean).Value(i) { // an element that no longer fits the columns
			keep(source.Reject{Offset: offset, Raw: raw, Reason: reason})
			continue
		}
		records, offsets, raws[offset], reasons[offset] = append(records, raw), append(offsets, offset), raw, reason
	}
	b, err := source.Redecode(s.Config, records, offsets)
	if err != nil {
		return nil, nil, err
	}
	still.Rows = b.Rows.NewSlice(0, 0)
	for _, reject := range b.Rejects {
		reject.Reason = cmp.Or(reject.Reason, reasons[reject.Offset])
		keep(reject)
	}
	slices.SortStableFunc(still.Rejected, func(a, b job.Rejection) int { return cmp.Compare(a.Offset, b.Offset) })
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
