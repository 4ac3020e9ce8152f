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

	"serac/internal/input/decode"
	"serac/internal/input/source"
	"serac/internal/sql/duck"
	"serac/internal/stream/job"
)

// changeReplay takes a changing source's saved records in. Their order matters, so a rejected one that now decodes is put in its place.
type changeReplay struct {
	*job.Intake
	stream *job.Stream
	origin string
	// rejected are those still to come. final says of each that it must stay rejected.
	rejected []source.Reject
	final    []bool
}

func replayChanges(ctx context.Context, r *job.Intake, s *job.Stream, saved, origin string) error {
	work, c := context.WithoutCancel(ctx), &changeReplay{Intake: r, stream: s, origin: origin}
	saved, err := withColumns(work, r.Conn, saved, append([]duck.Column{
		{Name: job.OpColumn, Type: duck.Type{Name: "VARCHAR"}}, {Name: job.SequenceColumn, Type: duck.Type{Name: "BIGINT"}},
	}, s.Columns...))
	if err != nil {
		return err
	}
	// Half of an update may have been taken, and must not be taken twice.
	records, err := job.Collect(work, r.Conn, fmt.Sprintf("SELECT serac_raw, _offset, serac_reason, "+
		"_offset IN (SELECT _offset FROM %s WHERE serac_raw IS NULL) FROM %[1]s WHERE serac_raw IS NOT NULL ORDER BY _offset", saved))
	if err != nil {
		return err
	}
	for i := 0; records != nil && i < records[0].Len(); i++ {
		c.rejected = append(c.rejected, source.Reject{
			Raw: records[0].(*array.Binary).Value(i), Offset: records[1].(*array.Int64).Value(i), Reason: records[2].(*array.String).Value(i),
		})
		halfTaken, decoded := records[3].(*array.Boolean).Value(i), strings.HasSuffix(c.rejected[i].Reason, job.ValueLost)
		c.final = append(c.final, s.Traits.Database || halfTaken || decoded)
	}
	changes := saved + " WHERE serac_raw IS NULL ORDER BY " + job.SequenceColumn
	places, err := job.Collect(work, r.Conn, fmt.Sprintf("SELECT _offset, (list_position(['%s', '%s', '%s', '%s'], %s) - 1)::TINYINT FROM %s",
		decode.OpNames[0], decode.OpNames[1], decode.OpNames[2], decode.OpNames[3], job.OpColumn, changes))
	if err == nil && places != nil {
		err = c.takeRows(ctx, changes, places[0].(*array.Int64).Int64Values(), places[1].(*array.Int8).Int8Values())
	}
	if err != nil {
		return err
	}
	return c.takeRejected(ctx, len(c.rejected))
}

// withColumns is a FROM item with NULL for those of some columns that it lacks.
func withColumns(ctx context.Context, conn *duck.Conn, from string, wanted []duck.Column) (string, error) {
	columns, err := conn.Describe(ctx, "FROM "+from)
	items := "*"
	for _, column := range wanted {
		if !slices.ContainsFunc(columns, func(c duck.Column) bool { return strings.EqualFold(c.Name, column.Name) }) {
			items += ", NULL::" + column.Type.SQL() + " AS " + duck.Ident(column.Name)
		}
	}
	return "(SELECT " + items + " FROM " + from + ")", err
}

// takeRows reads the history's rows back through the Parquet decoder, which fits them to the declared columns.
func (c *changeReplay) takeRows(ctx context.Context, changes string, offsets []int64, ops []int8) error {
	work, path := context.WithoutCancel(ctx), filepath.Join(c.Store.Dir(), "rows.parquet")
	if err := c.Conn.Exec(work, "COPY (SELECT * FROM "+changes+") TO "+duck.Literal(path)); err != nil {
		return err
	}
	fields := c.stream.Config.Columns.Fields()
	for i := range fields { // a delete may have only its key
		fields[i].Nullable = true
	}
	options := map[string]string{"connector": "filesystem", "path": filepath.Base(path)}
	reader, err := source.Open(work, source.Config{
		Name: c.stream.Name, Columns: arrow.NewSchema(fields, nil), Options: options, Shown: options,
		Dir: c.Store.Dir(), Zone: c.stream.Config.Zone,
	}, nil)
	if err != nil {
		return err
	}
	for b := range reader.Batches() {
		for part := range b.Parts() {
			if err := c.takePart(ctx, part, offsets, ops); err != nil {
				return errors.Join(err, reader.Close())
			}
		}
		b.Done()
	}
	return errors.Join(reader.Err(), reader.Close())
}

func (c *changeReplay) takePart(ctx context.Context, b *source.Batch, offsets []int64, ops []int8) error {
	whole := c.input(b.Rows)
	for _, row := range b.Offsets {
		whole.Offsets, whole.Ops = append(whole.Offsets, offsets[row-1]), append(whole.Ops, decode.Op(ops[row-1]))
	}
	for _, reject := range b.Rejects {
		reject.Offset = offsets[reject.Offset-1]
		whole.Rejected = append(whole.Rejected, c.rejection(reject))
	}
	for from := 0; from < len(whole.Offsets) || whole.Rejected != nil; {
		to := len(whole.Offsets)
		if from < to {
			earlier, _ := slices.BinarySearchFunc(c.rejected, whole.Offsets[from]+1, func(r source.Reject, offset int64) int {
				return cmp.Compare(r.Offset, offset)
			})
			if err := c.takeRejected(ctx, earlier); err != nil {
				return err
			}
		}
		if len(c.rejected) > 0 {
			to, _ = slices.BinarySearch(whole.Offsets, c.rejected[0].Offset)
			to = max(to, from)
		}
		in := c.input(b.Rows.NewSlice(int64(from), int64(to)))
		in.Offsets, in.Ops, in.Rejected = whole.Offsets[from:to], whole.Ops[from:to], whole.Rejected
		if _, err := c.TakeIn(ctx, c.stream, in); err != nil {
			return err
		}
		from, whole.Rejected = to, nil
	}
	return nil
}

// takeRejected tries the next so many under the present options.
func (c *changeReplay) takeRejected(ctx context.Context, n int) error {
	if n == 0 {
		return nil
	}
	var raws [][]byte
	var offsets []int64
	var still []job.Rejection
	for i, reject := range c.rejected[:n] {
		if c.final[i] {
			still = append(still, c.rejection(reject))
		} else {
			raws, offsets = append(raws, reject.Raw), append(offsets, reject.Offset)
		}
	}
	c.rejected, c.final = c.rejected[n:], c.final[n:]
	b, err := source.Redecode(c.stream.Config, raws, offsets)
	if err != nil {
		return err
	}
	in := c.input(b.Rows)
	in.Offsets, in.Ops, in.Omitted, in.Rejected = b.Offsets, b.Ops, b.Omitted, still
	for _, reject := range b.Rejects {
		in.Rejected = append(in.Rejected, c.rejection(reject))
	}
	slices.SortStableFunc(in.Rejected, func(a, b job.Rejection) int { return cmp.Compare(a.Offset, b.Offset) })
	_, err = c.TakeIn(ctx, c.stream, in)
	return err
}

func (c *changeReplay) input(rows arrow.RecordBatch) job.Input {
	return job.Input{Partition: c.origin, Origin: c.origin, Rows: rows}
}

func (c *changeReplay) rejection(reject source.Reject) job.Rejection {
	return job.Rejection{Reject: reject, Origin: c.origin, Where: fmt.Sprint(c.origin, " record ", reject.Offset)}
}
