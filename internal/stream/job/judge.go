package job

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"serac/internal/base/eventtime"
	"serac/internal/input/source"
	"serac/internal/sql/duck"
	"serac/internal/sql/syntax"
	"serac/internal/stream/checkpoint"
)

// judged is what the job adds to each decoded row. The buffers serve every batch.
type judged struct {
	verdicts []eventtime.Verdict
	missed   []int64 // for a late row, the watermark that it missed
	origins  []int32 // which of a delivery's origins it has
}

func timestampType(instants bool) arrow.DataType {
	if instants {
		return syntax.Instant
	}
	return syntax.WallClock
}

func judgedFields(instants bool) []arrow.Field {
	return []arrow.Field{
		{Name: "serac_verdict", Type: arrow.PrimitiveTypes.Int8},
		{Name: "serac_missed", Type: timestampType(instants)},
		{Name: "serac_offset", Type: arrow.PrimitiveTypes.Int64},
		{Name: "serac_origin", Type: arrow.PrimitiveTypes.Int32},
	}
}

// rejection is a row of a rejected table.
type rejection struct {
	source.Reject
	origin, where string
}

// input is a run of one partition's records, from a reader or from the job's own tables.
type input struct {
	partition, origin string
	rows              arrow.RecordBatch
	offsets           []int64
	rejected          []rejection
	raw               func(row int) []byte
	where             func(offset int64) string
}

func inputOf(b *source.Batch) input {
	in := input{partition: b.Partition, origin: b.Origin, rows: b.Rows, offsets: b.Offsets, raw: b.Raw, where: b.Where}
	for _, reject := range b.Rejects {
		in.rejected = append(in.rejected, rejection{reject, b.Origin, b.Where(reject.Offset)})
	}
	return in
}

// absorb judges the rows, and hands each to the queries and tables that it
// belongs in. It returns those that were rejected.
func (j *Job) absorb(ctx context.Context, s *stream, b input) ([]rejection, error) {
	rejected, counts := slices.Clone(b.rejected), checkpoint.Counts{}
	var judged arrow.RecordBatch
	if rows := int(b.rows.NumRows()); rows > 0 {
		columns := slices.Clone(b.rows.Columns())
		var faults *array.String
		if s.computed != nil {
			computed, failed, err := s.computed.compute(ctx, j.conn, b.rows)
			if err != nil {
				return nil, fmt.Errorf("source %s: %w", s.name, err)
			}
			columns, faults = append(columns, computed...), failed
		}
		late, refused := j.judge(s, b, columns, faults)
		rejected = append(rejected, refused...)
		counts.Late, counts.Unfolded, counts.OnTime = int64(late), int64(late), int64(rows-late-len(refused))

		columns = append(columns, duck.Wrap(arrow.PrimitiveTypes.Int8, s.judged.verdicts),
			duck.Wrap(timestampType(s.instants()), s.judged.missed), duck.Wrap(arrow.PrimitiveTypes.Int64, b.offsets),
			duck.Wrap(arrow.PrimitiveTypes.Int32, s.judged.origins))
		judged = array.NewRecordBatch(s.schema, columns, int64(rows))
	}
	slices.SortFunc(rejected, func(a, b rejection) int { return cmp.Compare(a.Offset, b.Offset) })
	counts.Rejected = int64(len(rejected))
	if err := s.checkProbation(b, rejected); err != nil {
		return nil, err
	}
	s.state.Counts = s.state.Plus(counts)
	if counts.OnTime+counts.Late > 0 {
		if err := j.deliverOrGather(ctx, s, delivery{judged, []string{b.origin}, counts}); err != nil {
			return nil, err
		}
	}
	if !s.traits.Replayable {
		s.state.LastOffset = max(s.state.LastOffset, b.lastOffset())
	}
	return rejected, j.reject(ctx, s, rejected)
}

func (in input) lastOffset() (last int64) {
	if n := len(in.offsets); n > 0 {
		last = in.offsets[n-1]
	}
	if n := len(in.rejected); n > 0 {
		last = max(last, in.rejected[n-1].Offset)
	}
	return last
}

// judge fills in s.judged, moves the partition's watermark, and returns the rows that it rejects.
func (j *Job) judge(s *stream, b input, columns []arrow.Array, faults *array.String) (late int, rejected []rejection) {
	rows := int(b.rows.NumRows())
	verdicts := slices.Grow(s.judged.verdicts[:0], rows)[:rows]
	clear(verdicts)
	s.judged = judged{verdicts, slices.Grow(s.judged.missed[:0], rows)[:rows], slices.Grow(s.judged.origins[:0], rows)[:rows]}
	refused := 0
	for i := 0; faults != nil && i < rows; i++ {
		if faults.IsValid(i) {
			verdicts[i], refused = eventtime.Rejected, refused+1
		}
	}
	var times *array.Timestamp
	if s.eventTime >= 0 {
		times = columns[s.schema.FieldIndices(s.columns[s.eventTime].Name)[0]].(*array.Timestamp)
		for i := 0; times.NullN() > 0 && i < rows; i++ {
			if times.IsNull(i) {
				verdicts[i] = eventtime.Rejected
			}
		}
		horizon := j.opts.Now().Add(s.maxAhead).UnixMicro()
		if !s.instants() {
			horizon = eventtime.Wall(horizon, j.session.Zone())
		}
		values := arrow.GetData[int64](arrow.GetBytes(times.TimestampValues()))
		late, refused = j.wake(s, b.partition).Judge(s.policy, horizon, values, verdicts, s.judged.missed)
		s.remember(values, late)
	}
	for i := 0; len(rejected) < refused; i++ {
		if verdicts[i] != eventtime.Rejected {
			continue
		}
		var reason string
		if faults != nil && faults.IsValid(i) {
			reason = faults.Value(i)
		} else {
			reason = j.timeFault(s, times, i)
		}
		rejected = append(rejected, rejection{source.Reject{Offset: b.offsets[i], Raw: bytes.Clone(b.raw(i)), Reason: reason}, b.origin, b.where(b.offsets[i])})
	}
	return late, rejected
}

func (j *Job) timeFault(s *stream, times *array.Timestamp, row int) string {
	name := s.columns[s.eventTime].Name
	if times.IsNull(row) {
		return name + ": the event time is missing or NULL; check that the column's name matches the data's"
	}
	t := int64(times.Value(row))
	if t < eventtime.Earliest {
		return name + ": the event time is too far in the past to be real; check its unit"
	}
	mend := fmt.Sprintf("if the data has local times, set '%s' (it is %s); if they are right, raise '%s'", "table.local-time-zone", j.session.Zone(), maxAheadOption)
	if time.UnixMicro(t).Year() > 3000 {
		mend = "check its unit ('timestamp.format' = 'epoch_s', 'epoch_ms' or 'epoch_us')"
	}
	return fmt.Sprintf("%s: %s is more than %v ahead of the clock; %s", name, s.formatTime(t), s.maxAhead, mend)
}

// formatTime spells an event time or watermark. Never is empty.
func (s *stream) formatTime(t int64) string {
	if t == eventtime.Never {
		return ""
	}
	if s.instants() {
		return time.UnixMicro(t).UTC().Format(time.RFC3339Nano)
	}
	return time.UnixMicro(t).UTC().Format(eventtime.WallClockLayout)
}

// rowWidth is about how many bytes a row of some columns takes.
func rowWidth(columns ...arrow.Array) (width int64) {
	for _, column := range columns {
		width += int64(column.Data().SizeInBytes())/int64(column.Len()) + 16
	}
	return width
}

var rejectedSchema = arrow.NewSchema([]arrow.Field{
	{Name: "_raw", Type: arrow.BinaryTypes.Binary, Nullable: true},
	{Name: "_reason", Type: arrow.BinaryTypes.String, Nullable: true},
	{Name: "_partition", Type: arrow.BinaryTypes.String, Nullable: true},
	{Name: "_offset", Type: arrow.PrimitiveTypes.Int64, Nullable: true},
}, nil)

// reject stages rows for the rejected table.
func (j *Job) reject(ctx context.Context, s *stream, rejected []rejection) error {
	if len(rejected) == 0 {
		return nil
	}
	builder := array.NewRecordBuilder(memory.DefaultAllocator, rejectedSchema)
	defer builder.Release()
	for _, r := range rejected {
		builder.Field(0).(*array.BinaryBuilder).Append(r.Raw)
		builder.Field(1).(*array.StringBuilder).Append(string(bytes.ToValidUTF8([]byte(r.Reason), []byte("?"))))
		builder.Field(2).(*array.StringBuilder).Append(r.origin)
		builder.Field(3).(*array.Int64Builder).Append(r.Offset)
	}
	batch := builder.NewRecordBatch()
	defer batch.Release()
	relation := j.conn.DB().Register(rejectedSchema, batch)
	defer relation.Close()
	return s.rejected.stage(ctx, "SELECT * FROM "+relation.SQL(), rowWidth(batch.Columns()...))
}
