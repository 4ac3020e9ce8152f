package job

import (
	"context"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"serac/internal/base/eventtime"
	"serac/internal/input/decode"
	"serac/internal/input/source"
	"serac/internal/sql/duck"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/plan"
	"serac/internal/stream/sink"
	"serac/internal/stream/sink/iceberg"
)

// A replica is one table whose rows change: a source, or a table of a mirror. Its rows as they stand are in an
// Iceberg table, its copy, which is the only state that it has. Changes wait in memory, and are applied together.
type replica struct {
	stream *Stream
	name   string
	// node is what queries read it as. A mirrored table has none unless one does.
	node *plan.Node
	// versions is nil unless a temporal join reads it.
	versions *plan.Node

	columns []duck.Column
	key     []int
	schema  *arrow.Schema // of a waiting batch: the columns as if staged, and then changeColumns

	copy *iceberg.Writer
	// picks has the replica's column for each of the copy's writer.
	picks []int
	// query is the one whose table is the copy, if that is not the replica's own.
	query *Query

	// Of a mirrored table, shape is the last that the reader gave, and planned the one that node has.
	shape, planned *source.Shape
	// had are the numbers of the planned columns that it has had in this run.
	had []int

	backlog
}

// backlog is the changes that wait: they have been read and not applied. They are numbered in order.
type backlog struct {
	sink.Retained
	rows, bytes int64
	// known says that some may be of rows that the copy has.
	known   bool
	omitted map[int64][]int // by number, the columns
	origins []string
}

var changeColumns = []arrow.Field{
	{Name: "serac_op", Type: arrow.PrimitiveTypes.Int8},
	{Name: "serac_n", Type: arrow.PrimitiveTypes.Int64},
	{Name: "serac_offset", Type: arrow.PrimitiveTypes.Int64},
	{Name: "serac_origin", Type: arrow.PrimitiveTypes.Int32},
}

func (r *replica) setColumns(schema *arrow.Schema, key []string) (err error) {
	fields := schema.Fields()
	r.key = indexesOf(fields, key)
	if r.columns, err = duck.ColumnsOf(fields); err != nil {
		return err
	}
	for i := range fields {
		fields[i].Name, fields[i].Nullable = sink.Column(i), true
	}
	r.schema = arrow.NewSchema(append(fields, changeColumns...), nil)
	return nil
}

func indexesOf(fields []arrow.Field, names []string) (indexes []int) {
	for _, name := range names {
		indexes = append(indexes, slices.IndexFunc(fields, func(f arrow.Field) bool { return strings.EqualFold(f.Name, name) }))
	}
	return indexes
}

// takeChanges takes a changing source's records into the epoch in hand, and returns the rejections.
func (r *Intake) takeChanges(ctx context.Context, s *Stream, in Input) ([]Rejection, error) {
	rows := int(in.Rows.NumRows())
	if in.Shape == nil && rows+len(in.Rejected) == 0 {
		return nil, nil
	}
	r.outdate()
	r.Dirty, r.Batches = true, r.Batches+1
	table, err := r.replicaOf(ctx, s, in)
	if err != nil {
		return nil, err
	}
	s.judged.verdicts = make([]eventtime.Verdict, rows)
	if err := s.checkProbation(in, in.Rejected); err != nil {
		return nil, err
	}
	s.State.LastOffset = max(s.State.LastOffset, in.lastOffset())
	for from := 0; from < rows; {
		to := from + slices.Index(in.Ops[from:], decode.Truncate)
		if to < from {
			table.add(in, from, rows)
			break
		}
		table.add(in, from, to)
		if err := r.Land(); err != nil {
			return nil, err
		}
		if err := r.truncate(ctx, table, in.Origin, in.Offsets[to]); err != nil {
			return nil, err
		}
		from = to + 1
	}
	if err := r.rejectChanges(context.WithoutCancel(ctx), table, in.Rejected); err != nil {
		return nil, err
	}
	return in.Rejected, r.makeRoom(ctx)
}

// add has some rows of a batch wait.
func (r *replica) add(in Input, from, to int) {
	if from == to {
		return
	}
	state := r.stream.State
	if len(r.origins) == 0 || r.origins[len(r.origins)-1] != in.Origin {
		r.origins = append(r.origins, in.Origin)
	}
	numbers, first := make([]int64, to-from), state.Changes.Sequence+1
	for i, op := range in.Ops[from:to] {
		numbers[i] = first + int64(i)
		if op != decode.Before {
			state.OnTime++
		}
	}
	state.Changes.Sequence += int64(to - from)
	for _, cell := range in.Omitted {
		if cell.Row >= from && cell.Row < to {
			if r.omitted == nil {
				r.omitted = map[int64][]int{}
			}
			r.omitted[numbers[cell.Row-from]] = append(r.omitted[numbers[cell.Row-from]], cell.Column)
		}
	}
	columns := slices.Clone(in.Rows.NewSlice(int64(from), int64(to)).Columns())
	width := rowWidth(in.Rows.Columns()...)
	columns = append(columns, duck.Wrap(arrow.PrimitiveTypes.Int8, in.Ops[from:to]), duck.Wrap(arrow.PrimitiveTypes.Int64, numbers),
		duck.Wrap(arrow.PrimitiveTypes.Int64, in.Offsets[from:to]),
		duck.Wrap(arrow.PrimitiveTypes.Int32, slices.Repeat([]int32{int32(len(r.origins))}, to-from)))
	r.Add(array.NewRecordBatch(r.schema, columns, int64(to-from)))
	r.rows, r.bytes, r.known = r.rows+int64(to-from), r.bytes+in.Rows.NumRows()*width+batchBytes, r.known || !in.Fresh
}

// batchBytes is about what a batch takes beside its rows.
const batchBytes = 16 << 10

// rejectChanges counts and stages changes that cannot be applied.
func (j *Job) rejectChanges(ctx context.Context, r *replica, rejected []Rejection) error {
	if len(rejected) == 0 {
		return nil
	}
	state := r.stream.State
	state.Counts = state.Plus(checkpoint.Counts{Rejected: int64(len(rejected))})
	if state.Changes.Stale == nil {
		state.Changes.Stale = map[string]int64{}
	}
	state.Changes.Stale[r.name] += int64(len(rejected))
	return j.reject(ctx, r.stream, rejected)
}

// makeRoom applies the changes of the replicas that have most, while all together have too many.
func (r *Intake) makeRoom(ctx context.Context) error {
	for {
		var total int64
		var largest *replica
		for table := range r.replicas() {
			total += table.bytes
			if largest == nil || table.bytes > largest.bytes {
				largest = table
			}
		}
		if total < r.waitingBytes() {
			return r.flushIfFull(ctx)
		}
		if err := r.onEveryCore(ctx, func() error { return r.apply(ctx, largest) }); err != nil {
			return err
		}
	}
}

// waitingBytes is about how much memory the waiting changes take before some are applied.
func (j *Job) waitingBytes() int64 {
	if j.StateRows > 0 {
		return j.StateRows * batchBytes
	}
	if heap := j.Session.HeapBytes(); heap > 0 {
		return min(2*stagedBytes, heap/2)
	}
	return 2 * stagedBytes
}
