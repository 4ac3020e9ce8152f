package job

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"serac/internal/sql/duck"
)

const (
	// expandedBytes is about the size of the pieces in which a batch's rows are made. No record is cut.
	expandedBytes = 8 << 20
	// mostExpandedMiB bounds the copies that one record's other columns take, one for each element.
	mostExpandedMiB = 256
)

// elementsOf ties rows to the records that they were made of.
type elementsOf struct {
	record []int32 // for each row
	raw    func(record int) []byte
}

// expand makes the rows of some records, and hands them over in pieces.
func (e *Expansion) expand(ctx context.Context, conn *duck.Conn, in Input, take func(Input) error) error {
	records := int(in.Rows.NumRows())
	if records == 0 {
		return take(in)
	}
	computed, faults, err := e.perRecord.compute(ctx, conn, in.Rows)
	if err != nil {
		return fmt.Errorf("cannot unnest %s: %w", e.Name, err)
	}
	columns, lists := slices.Concat(in.Rows.Columns(), computed), computed[len(computed)-1].(array.ListLike)
	var copied []arrow.Array
	for i, column := range columns[:len(columns)-1] {
		if !e.usesUp(e.taken.Field(i).Name) {
			copied = append(copied, column)
		}
	}
	undecoded := in.Rejected
	for record := 0; record < records; {
		piece := Input{Partition: in.Partition, Origin: in.Origin, Where: in.Where, of: &elementsOf{raw: in.Raw}}
		chosen := make([]int8, records)
		for size := int64(0); record < records && size < expandedBytes; record++ {
			from, to := lists.ValueOffsets(record)
			copies := (to - from) * valueBytes(copied, record, record+1)
			if reason := e.fault(lists, faults, record, copies); reason != "" {
				piece.Rejected = append(piece.Rejected, in.rejection(record, reason))
				piece.Rejected[len(piece.Rejected)-1].empty = lists.IsValid(record) && from == to
				continue
			}
			chosen[record], size = 1, size+copies+valueBytes([]arrow.Array{lists}, record, record+1)
			for range to - from {
				piece.Offsets, piece.of.record = append(piece.Offsets, in.Offsets[record]), append(piece.of.record, int32(record))
			}
		}
		for len(undecoded) > 0 && (record == records || undecoded[0].Offset < in.Offsets[record]) {
			piece.Rejected, undecoded = append(piece.Rejected, undecoded[0]), undecoded[1:]
		}
		slices.SortStableFunc(piece.Rejected, byOffset)
		e.records.Set(array.NewRecordBatch(e.taken, append(columns, duck.Wrap(arrow.PrimitiveTypes.Int8, chosen)), int64(records)))
		piece.Rows, err = e.rows(ctx, conn, e.sql, len(piece.Offsets))
		e.records.Set()
		if err != nil {
			return err
		}
		if err := take(piece); err != nil {
			return err
		}
	}
	return nil
}

// fault says why a record gives no row, or is "".
func (e *Expansion) fault(lists array.ListLike, faults *array.String, record int, copies int64) string {
	switch from, to := lists.ValueOffsets(record); {
	case faults != nil && faults.IsValid(record):
		return faults.Value(record)
	case lists.IsNull(record):
		return e.Name + ": the array to unnest is missing or NULL; check that the column's name matches the data's"
	case from == to:
		return e.Name + ": the array to unnest is empty, so the record has no row"
	case copies > mostExpandedMiB<<20:
		return fmt.Sprintf("%s: a copy of the record's other columns for each of its %d elements would pass %d MiB; "+
			"send shorter arrays, or declare fewer columns", e.Name, to-from, mostExpandedMiB)
	}
	return ""
}

// rows collects a query for so many of the expansion's rows.
func (e *Expansion) rows(ctx context.Context, conn *duck.Conn, sql string, count int) (arrow.RecordBatch, error) {
	if count == 0 {
		return array.NewRecordBatch(e.schema, nil, 0), nil
	}
	columns, err := Collect(ctx, conn, sql)
	if err != nil {
		return nil, err
	}
	return array.NewRecordBatch(e.schema, columns, int64(count)), nil
}

// valueBytes is about how much memory some rows of some columns take.
func valueBytes(columns []arrow.Array, from, to int) (size int64) {
	if from == to {
		return 0
	}
	for _, column := range columns {
		size += 8 * int64(to-from)
		switch column := column.(type) {
		case array.BinaryLike:
			size += column.ValueOffset64(to-1) + int64(column.ValueLen(to-1)) - column.ValueOffset64(from)
		case array.ListLike:
			first, _ := column.ValueOffsets(from)
			_, last := column.ValueOffsets(to - 1)
			size += valueBytes([]arrow.Array{column.ListValues()}, int(first), int(last))
		case *array.Struct:
			for i := range column.NumField() {
				size += valueBytes([]arrow.Array{column.Field(i)}, from, to)
			}
		}
	}
	return size
}
