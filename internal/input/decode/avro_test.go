package decode

import (
	"math/big"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/twmb/avro"
)

func parseAvro(t testing.TB, schema string) *Avro {
	t.Helper()
	parsed, err := ParseAvro(schema)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

// encodeAvro uses another implementation, so that a misreading of the format cannot cancel out.
func encodeAvro(t testing.TB, schema string, value any) []byte {
	t.Helper()
	data, err := avro.MustParse(schema).Encode(value)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestAvroValues(t *testing.T) {
	noon := time.Date(2026, 1, 5, 12, 0, 0, 500e6, time.UTC)
	const money = `{"type":"bytes","logicalType":"decimal","precision":9,"scale":3}`
	for _, test := range []struct {
		writer string
		value  any
		column arrow.DataType
		want   string
	}{
		{`"long"`, -7, tTiny, "1: -7"},
		{`"long"`, 300, tTiny, "1! v: "},
		{`"int"`, 3, tDouble, "1: 3"},
		{`"double"`, 1.9, tInt, "1! v: "},
		{`"float"`, float32(0.5), tMoney, "1: 50"},
		{`"boolean"`, true, tBool, "1: true"},
		{`["null","string"]`, nil, tString, "1: (null)"},
		{`["null","string"]`, "12", tInt, "1: 12"},
		{`"bytes"`, []byte{0xff}, tString, "1! not valid UTF-8"},
		{`{"type":"enum","name":"E","symbols":["a","b"]}`, "b", tString, "1: b"},
		{money, big.NewRat(-1234, 100), tMoney, "1: -1234"},
		{money, big.NewRat(1, 8), tMoney, "1! v: "},
		{`{"type":"fixed","name":"U","size":16}`, [16]byte{1}, tUUID, "1: 01000000-0000-0000-0000-000000000000"},
		{`{"type":"long","logicalType":"timestamp-millis"}`, noon, tInstant, "1: 2026-01-05T12:00:00.5Z"},
		{`{"type":"long","logicalType":"timestamp-nanos"}`, noon, tString, "1: 2026-01-05T12:00:00.5Z"},
		{`{"type":"long","logicalType":"local-timestamp-micros"}`, noon.UnixMicro(), tInstant, "1: 2026-01-05T03:00:00.5Z"},
		{`{"type":"long","logicalType":"timestamp-millis"}`, int64(1) << 60, tInstant, "1! outside the years"},
		{`"long"`, noon.UnixMilli(), tInstant, "1! 'timestamp.format'"},
		{`{"type":"int","logicalType":"date"}`, -1, tDate, "1: 1969-12-31"},
		{`{"type":"int","logicalType":"time-millis"}`, 61_000, tString, "1: 00:01:01"},
		{`{"type":"array","items":["null","int"]}`, []any{1, nil}, arrow.ListOf(tLong), "1: [1,null]"},
		{`{"type":"array","items":"int"}`, []int{1}, tString, "1! the writer's schema has an ARRAY"},
		{`{"type":"map","values":"int"}`, map[string]int{"7": 1}, arrow.MapOf(tInt, tInt), `1: [{"key":7,"value":1}]`},
	} {
		schema := `{"type":"record","name":"R","fields":[{"name":"v","type":` + test.writer + `},{"name":"last","type":"int"}]}`
		message := encodeAvro(t, schema, map[string]any{"v": test.value, "last": 9})
		d := newTestDecoder(t, Options{Zone: zone(t, "Asia/Tokyo")}, col("v", test.column))
		d.AvroMessage(parseAvro(t, schema), message, 0, 1)
		expect(t, outcomes(t, d), test.want)

		d = newTestDecoder(t, Options{}, col("last", tInt))
		for i, variant := range [][]byte{message, message[:len(message)-1], append(message[:len(message):len(message)], 0)} {
			d.AvroMessage(parseAvro(t, schema), variant, 0, int64(i))
		}
		expect(t, outcomes(t, d), "0: 9", "1! does not follow", "2! does not follow")
	}
}

const avroChain = `{"type":"record","name":"Link","namespace":"a","fields":[{"name":"number","aliases":["id"],"type":"long"},
	{"name":"tags","type":{"type":"map","values":{"type":"array","items":"null"}}},{"name":"next","type":["null","Link"]}]}`

var chainColumns = []arrow.Field{col("id", tInt), col("next", arrow.StructOf(col("Number", tString), col("dropped", tInt)))}

func TestAvroRecordsMatchByNameAndAlias(t *testing.T) {
	d, schema := newTestDecoder(t, Options{}, chainColumns...), parseAvro(t, avroChain)
	d.AvroMessage(schema, []byte{2, 0, 2, 4, 0, 2, 6, 0, 0}, 0, 1)
	d.AvroMessage(schema, []byte{2, 2, 0, 0xfe, 0xff, 0xff, 0xff, 0xff, 0x7f, 0, 0, 0}, 0, 2) // a trillion nulls
	d.AvroMessage(parseAvro(t, `{"type":"record","name":"R","fields":[{"name":"other","type":"int"}]}`), []byte{0}, 0, 3)
	d.AvroMessage(parseAvro(t, `{"type":"record","name":"R","fields":[{"name":"id","type":"int"},{"name":"r","type":"R"}]}`), []byte{0}, 0, 4)
	expect(t, outcomes(t, d), `1: 1|{"Number":"2","dropped":null}`, "2! does not follow", "3! none of the writer's fields", "4! does not follow")
}

func TestCSVMessages(t *testing.T) {
	d, layout := newTestDecoder(t, Options{}, col("a", tInt), col("b", tString)), MessageCSV(2, CSVOptions{})
	for i, message := range []string{"1,\"x\ny\"\n", "2,x\n3,y", "", "4", "5,z"} {
		d.CSVMessage(layout, []byte(message), int64(i))
	}
	expect(t, outcomes(t, d), "0: 1|x\ny", "1! more than one line", "2! is empty", "3! 1 field", "4: 5|z")
}

// FuzzMessages checks that any message gives one outcome, and harms no other.
func FuzzMessages(f *testing.F) {
	f.Add(avroChain, []byte{2, 0, 2, 4, 0, 2, 6, 0, 0})
	f.Add(`{"type":"record","name":"R","fields":[{"name":"id","type":["double","boolean",{"type":"fixed","name":"F","size":2,"logicalType":"decimal","scale":1}]}]}`, []byte{4, 0, 10})
	f.Add(`"int"`, []byte("{\"id\":\n1}"))
	f.Add(`[]`, []byte("1,\"{}\"\r\n"))
	f.Fuzz(func(t *testing.T, text string, message []byte) {
		d, count := newTestDecoder(t, Options{}, chainColumns...), 3
		if schema, err := ParseAvro(text); err == nil {
			d.AvroMessage(schema, message, 0, 0)
			count++
		}
		d.JSONMessage(message, 1)
		d.CSVMessage(MessageCSV(2, CSVOptions{}), message, 2)
		d.JSONMessage([]byte(`{"id":5}`), 3)
		if got := outcomes(t, d); len(got) != count || got[count-1] != "3: 5|(null)" {
			t.Errorf("got %q", got)
		}
	})
}
