package files_test

import (
	"encoding/binary"
	"encoding/json"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	. "serac/internal/input/source/sourcetest"
)

func TestINT96HoldsEveryYear(t *testing.T) {
	columns := func(at arrow.DataType) []arrow.Field {
		inner := arrow.StructOf(arrow.Field{Name: "l", Type: arrow.ListOf(at), Nullable: true})
		return []arrow.Field{
			{Name: "s", Type: inner, Nullable: true}, {Name: "id", Type: arrow.PrimitiveTypes.Int64, Nullable: true},
			{Name: "at", Type: at, Nullable: true}, {Name: "m", Type: arrow.MapOf(arrow.BinaryTypes.String, at), Nullable: true},
		}
	}
	const rows = `[{"at":"2001-01-01T23:59:59.999999Z","id":1,"m":[{"key":"k","value":"2002-01-01T00:00:00Z"}],` +
		`"s":{"l":[null,"2001-01-01T00:00:00Z","1969-12-31T23:59:59.5Z"]}},{"at":null,"id":2,"m":null,"s":null}`
	file := parquetFrom(t, columns(arrow.FixedWidthTypes.Timestamp_ns), rows+`,{"at":"2003-01-01T00:00:00Z"}]`,
		pqarrow.WithDeprecatedInt96Timestamps(true), pqarrow.WithStoreSchema())
	stored := func(day uint32) string { return string(binary.LittleEndian.AppendUint32(nil, day)) }
	// The writer cannot spell these days, so their Julian numbers are put in place of others.
	for written, day := range map[uint32]uint32{2451911: 5373484, 2452276: 1721426, 2452641: 1<<32 - 1} {
		file = strings.ReplaceAll(file, stored(written), stored(day))
	}
	cfg := newConfig(t, "a.parquet")
	cfg.Columns = arrow.NewSchema(columns(arrow.FixedWidthTypes.Timestamp_us), nil)
	write(t, cfg, "a.parquet", file)
	l := OpenLive(t, cfg, nil)
	b := <-l.Batches()
	Must(t, l.Err())
	text, err := json.Marshal(b.Rows)
	Must(t, err)
	var sorted any
	Must(t, json.Unmarshal(text, &sorted))
	want := strings.NewReplacer("2001-01-01", "9999-12-31", "2002-01-01", "0001-01-01").Replace(rows) + "]"
	if got, _ := json.Marshal(sorted); string(got) != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if len(b.Rejects) != 1 || !strings.Contains(b.Rejects[0].Reason, "outside the years 1 to 9999") {
		t.Errorf("the rejects are %v", b.Rejects)
	}
}
