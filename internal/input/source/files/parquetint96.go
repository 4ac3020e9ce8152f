package files

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
)

// arrow-go reads INT96 as nanoseconds, and so fails outside the years 1677 to 2262, which leaves out the
// 9999-12-31 that stands for "never". It is told that they are twelve plain bytes, which Parquet stores alike.

// int96AsBytes returns a footer that says so, and which leaf columns it is true of. If there is none, both are nil.
func int96AsBytes(ctx context.Context, footer *metadata.FileMetaData) (_ *metadata.FileMetaData, leaves []int, err error) {
	for i := range footer.Schema.NumColumns() {
		if footer.Schema.Column(i).PhysicalType() == parquet.Types.Int96 {
			leaves = append(leaves, i)
		}
	}
	if leaves == nil {
		return nil, nil, nil
	}
	for _, element := range footer.FileMetaData.Schema {
		if element.Type != nil && retype(element.Type) {
			element.TypeLength = new(int32(parquet.Int96SizeBytes))
		}
	}
	for _, group := range footer.RowGroups {
		for _, chunk := range group.Columns {
			retype(&chunk.MetaData.Type)
		}
	}
	stored, err := footer.Serialize(ctx)
	if err == nil {
		footer, err = metadata.NewFileMetaData(stored, nil)
	}
	return footer, leaves, err
}

// retype is generic because the library keeps its type of types to itself.
func retype[T ~int64](physical *T) bool {
	is := *physical == T(parquet.Types.Int96)
	if is {
		*physical = T(parquet.Types.FixedLenByteArray)
	}
	return is
}

// withTimes makes timestamps of the INT96 values in a field's data, at any depth.
func (f *parquetFile) withTimes(field pqarrow.SchemaField, data arrow.ArrayData) arrow.ArrayData {
	if field.IsLeaf() && slices.Contains(f.int96, field.ColIndex) {
		return int96Times(array.NewFixedSizeBinaryData(data)).Data()
	}
	children, changed := slices.Clone(data.Children()), false
	for i, child := range children {
		children[i] = f.withTimes(field.Children[i], child)
		changed = changed || children[i] != child
	}
	if !changed {
		return data
	}
	fields := slices.Clone(data.DataType().(arrow.NestedType).Fields())
	for i := range fields {
		fields[i].Type = children[i].DataType()
	}
	var t arrow.DataType
	switch old := data.DataType().(type) {
	case *arrow.StructType:
		t = arrow.StructOf(fields...)
	case *arrow.MapType:
		entry := fields[0].Type.(*arrow.StructType)
		t = arrow.MapOfFields(entry.Field(0), entry.Field(1))
	case *arrow.LargeListType:
		t = arrow.LargeListOfField(fields[0])
	case *arrow.FixedSizeListType:
		t = arrow.FixedSizeListOfField(old.Len(), fields[0])
	default:
		t = arrow.ListOfField(fields[0])
	}
	return array.NewData(t, data.Len(), data.Buffers(), children, data.NullN(), data.Offset())
}

// int96Times reads the nanoseconds of a day, and then that day's Julian number.
func int96Times(stored *array.FixedSizeBinary) arrow.Array {
	const epochDay, dayMicros, farDays = 2_440_588, 86_400_000_000, 100_000_000
	times := array.NewTimestampBuilder(memory.DefaultAllocator, arrow.FixedWidthTypes.Timestamp_us.(*arrow.TimestampType))
	times.Reserve(stored.Len())
	for row := range stored.Len() {
		if stored.IsNull(row) {
			times.AppendNull()
			continue
		}
		value := stored.Value(row)
		days := min(int64(binary.LittleEndian.Uint32(value[8:]))-epochDay, farDays) // which is rejected, and does not wrap
		times.Append(arrow.Timestamp(days*dayMicros + int64(binary.LittleEndian.Uint64(value))/1000))
	}
	return times.NewArray()
}
