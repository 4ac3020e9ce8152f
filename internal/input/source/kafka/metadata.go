package kafka

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/twmb/franz-go/pkg/kgo"

	"serac/internal/input/connector"
	"serac/internal/input/source/kafka/consumer"
)

// A metadataKey is something about a Kafka record that a column can hold.
type metadataKey struct {
	types    string // as the user declares them
	fits     func(arrow.DataType) bool
	nullable bool
	add      func(array.Builder, *kgo.Record)
	// fault, if set, says why a record's value does not fit a type.
	fault func(arrow.DataType, *kgo.Record) string
}

func isOneOf(ids ...arrow.Type) func(arrow.DataType) bool {
	return func(t arrow.DataType) bool { return slices.Contains(ids, t.ID()) }
}

var (
	isText    = isOneOf(arrow.STRING)
	isBytes   = isOneOf(arrow.STRING, arrow.BINARY)
	isInteger = isOneOf(arrow.INT32, arrow.INT64)
)

var metadataKeys = map[string]*metadataKey{
	"topic":     {types: "STRING", fits: isText, add: func(b array.Builder, r *kgo.Record) { b.(*array.StringBuilder).Append(r.Topic) }},
	"partition": {types: "INT", fits: isInteger, add: func(b array.Builder, r *kgo.Record) { addInteger(b, r.Partition) }},
	"offset": {types: "BIGINT", fits: isOneOf(arrow.INT64), add: func(b array.Builder, r *kgo.Record) {
		b.(*array.Int64Builder).Append(r.Offset)
	}},
	"leader-epoch": {types: "INT", fits: isInteger, nullable: true,
		add: func(b array.Builder, r *kgo.Record) { addInteger(b, r.LeaderEpoch) }},
	"timestamp": {types: "TIMESTAMP", fits: isInstant, add: addTimestamp, fault: timestampFault},
	"timestamp-type": {types: "STRING", fits: isText, add: func(b array.Builder, r *kgo.Record) {
		b.(*array.StringBuilder).Append([]string{"NoTimestampType", "CreateTime", "LogAppendTime"}[r.Attrs.TimestampType()+1])
	}},
	"key": {
		types: "STRING or BINARY", fits: isBytes, nullable: true, add: func(b array.Builder, r *kgo.Record) { addBytes(b, r.Key) },
		fault: func(t arrow.DataType, r *kgo.Record) string { return textFault(t, r.Key) },
	},
	"headers": {types: "MAP<STRING, BINARY> or MAP<STRING, STRING>", fits: isHeaders, add: addHeaders, fault: headersFault},
}

func isInstant(t arrow.DataType) bool {
	timestamp, ok := t.(*arrow.TimestampType)
	return ok && timestamp.TimeZone != "" && timestamp.Unit == arrow.Microsecond
}

func isHeaders(t arrow.DataType) bool {
	m, ok := t.(*arrow.MapType)
	return ok && isText(m.KeyType()) && isBytes(m.ItemType()) && m.ItemField().Nullable
}

func addInteger(b array.Builder, v int32) {
	if narrow, ok := b.(*array.Int32Builder); v < 0 {
		b.AppendNull()
	} else if ok {
		narrow.Append(v)
	} else {
		b.(*array.Int64Builder).Append(int64(v))
	}
}

func addBytes(b array.Builder, v []byte) {
	if text, ok := b.(*array.StringBuilder); v == nil {
		b.AppendNull()
	} else if ok {
		text.BinaryBuilder.Append(v)
	} else {
		b.(*array.BinaryBuilder).Append(v)
	}
}

func addTimestamp(b array.Builder, r *kgo.Record) {
	b.(*array.TimestampBuilder).Append(arrow.Timestamp(r.Timestamp.UnixMicro()))
}

func timestampFault(_ arrow.DataType, r *kgo.Record) string {
	const year10000 = 253402300800
	if seconds := r.Timestamp.Unix(); seconds < 0 || seconds >= year10000 {
		return "the message has no timestamp, or one outside the years 1970 to 9999; mend its producer"
	}
	return ""
}

// addHeaders keeps the last of the headers that share a name, as Kafka's clients do.
func addHeaders(b array.Builder, r *kgo.Record) {
	entries := b.(*array.MapBuilder)
	entries.Append(true)
	for i, header := range r.Headers {
		if !slices.ContainsFunc(r.Headers[i+1:], func(later kgo.RecordHeader) bool { return later.Key == header.Key }) {
			entries.KeyBuilder().(*array.StringBuilder).Append(header.Key)
			addBytes(entries.ItemBuilder(), header.Value)
		}
	}
}

func headersFault(t arrow.DataType, r *kgo.Record) string {
	for _, header := range r.Headers {
		if !utf8.ValidString(header.Key) {
			return "the name of a header is not valid UTF-8; mend its producer"
		}
		if fault := textFault(t.(*arrow.MapType).ItemType(), header.Value); fault != "" {
			return fault
		}
	}
	return ""
}

func textFault(t arrow.DataType, v []byte) string {
	if isText(t) && !utf8.Valid(v) {
		return fmt.Sprintf("%.40q is not valid UTF-8; declare it as BINARY", v)
	}
	return ""
}

func (s *source) BindMetadata() error {
	for _, field := range s.Columns.Fields() {
		name, marked := s.Metadata[field.Name]
		key := metadataKeys[name]
		switch {
		case !marked:
		case key == nil:
			return fmt.Errorf("column %s: Kafka has no METADATA '%s'; use '%s'", field.Name, name,
				strings.Join(slices.Sorted(maps.Keys(metadataKeys)), "', '"))
		case !key.fits(field.Type):
			return fmt.Errorf("column %s: declare METADATA '%s' as %s", field.Name, name, key.types)
		case key.nullable && !field.Nullable:
			return fmt.Errorf("column %s: a message may lack its '%s'; remove NOT NULL", field.Name, name)
		}
		s.metadata = append(s.metadata, key)
	}
	return nil
}

func (s *source) metadataFault(r *kgo.Record) string {
	for i, key := range s.metadata {
		if key != nil && key.fault != nil {
			if field := s.Columns.Field(i); key.fault(field.Type, r) != "" {
				return field.Name + ": " + key.fault(field.Type, r)
			}
		}
	}
	return ""
}

// withMetadata puts the METADATA columns among the decoded ones.
func (s *source) withMetadata(b *connector.Draft, records []consumer.Record) arrow.RecordBatch {
	decoded, columns := b.Rows.Columns(), make([]arrow.Array, len(s.metadata))
	for i, key := range s.metadata {
		if key == nil {
			columns[i], decoded = decoded[0], decoded[1:]
			continue
		}
		builder := array.NewBuilder(memory.NewGoAllocator(), s.Columns.Field(i).Type)
		builder.Reserve(len(b.Offsets))
		for _, record := range records {
			for builder.Len() < len(b.Offsets) && b.Offsets[builder.Len()] == record.Offset {
				key.add(builder, record.Whole)
			}
		}
		columns[i] = builder.NewArray()
	}
	return array.NewRecordBatch(s.Columns, columns, int64(len(b.Offsets)))
}
