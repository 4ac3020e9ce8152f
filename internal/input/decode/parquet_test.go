package decode

import (
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

func TestParquetConversions(t *testing.T) {
	nanos, millis := arrow.FixedWidthTypes.Timestamp_ns, &arrow.TimestampType{Unit: arrow.Millisecond}
	pair := arrow.StructOf(col("A", tLong), col("b", tString))
	for name, test := range map[string]struct {
		stored, declared arrow.DataType
		values           string
		want             []string
	}{
		"same":           {tLong, tLong, `[1,null]`, []string{"1: 1", "2: (null)"}},
		"wider":          {tInt, tLong, `[-1,null]`, []string{"1: -1", "2: (null)"}},
		"narrower":       {tLong, tTiny, `[1,128,3]`, []string{"1: 1", `2! v: "128" is out of range`, "3: 3"}},
		"double to int":  {tDouble, tLong, `[4611686018427387904,1.9]`, []string{"1: 4611686018427387904", "2! not a whole number"}},
		"decimal":        {tWide, tMoney, `["-0.05","10000.00"]`, []string{"1: -5", "2! larger precision"}},
		"text to time":   {tString, tInstant, `["2026-01-05 09:00","x"]`, []string{"1: 2026-01-05T00:00:00Z", "2! not a time"}},
		"number to time": {tLong, tInstant, `[1767225600]`, []string{"1! 'timestamp.format'"}},
		"nanoseconds":    {nanos, tInstant, `[-1]`, []string{"1: 1969-12-31T23:59:59.999999Z"}},
		"wall clock":     {millis, tInstant, `[0]`, []string{"1: 1969-12-31T15:00:00Z"}},
		"zone lost":      {tInstant, tWallClock, `[0]`, []string{"1! has a time zone"}},
		"bytes to text":  {tBinary, tString, `["aGk=","/w=="]`, []string{"1: hi", "2! not valid UTF-8"}},
		"dictionary":     {&arrow.DictionaryType{IndexType: tInt, ValueType: tString}, tString, `["a",null,"a"]`, []string{"1: a", "2: (null)", "3: a"}},
		"struct to text": {pair, tString, `[{"A":1,"b":"\""}]`, []string{`1: {"A":1,"b":"\""}`}},
		"map": {arrow.MapOf(tString, tLong), arrow.MapOf(tString, tInt), `[[{"key":"k","value":1}],null]`,
			[]string{`1: [{"key":"k","value":1}]`, "2: (null)"}},
		"list of structs": {arrow.ListOf(pair), arrow.ListOf(arrow.StructOf(col("a", tTiny))), `[[{"A":1},{"A":999}],[{"A":2},null]]`,
			[]string{"1! v[].a", `2: [{"a":2},null]`}},
		"missing field": {pair, arrow.StructOf(col("c", tInt)), `[]`, []string{`0! lacks the declared column "v.c"`}},
		"other shape":   {tLong, arrow.ListOf(tLong), `[]`, []string{"0! declared as ARRAY"}},
	} {
		t.Run(name, func(t *testing.T) {
			values, _, err := array.FromJSON(memory.DefaultAllocator, test.stored, strings.NewReader(test.values))
			if err != nil {
				t.Fatal(err)
			}
			record := array.NewRecordBatch(arrow.NewSchema([]arrow.Field{col("V", test.stored)}, nil), []arrow.Array{values}, -1)
			d := newTestDecoder(t, Options{Zone: zone(t, "Asia/Tokyo")}, col("v", test.declared))
			if err := d.Parquet(record, 1); err != nil {
				expect(t, []string{"0! " + err.Error()}, test.want...)
				return
			}
			expect(t, outcomes(t, d), test.want...)
		})
	}
}

func TestParquetRejectKeepsItsRow(t *testing.T) {
	schema := arrow.NewSchema([]arrow.Field{col("id", tLong), col("at", tInstant), col("tags", arrow.ListOf(tString))}, nil)
	record, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(`[{"at":0,"tags":["a"]},{"id":2}]`))
	if err != nil {
		t.Fatal(err)
	}
	d := newTestDecoder(t, Options{}, arrow.Field{Name: "id", Type: tLong}, col("at", tInstant))
	if err := d.Parquet(record, 7); err != nil {
		t.Fatal(err)
	}
	expect(t, outcomes(t, d), "7! NOT NULL", "8: 2|(null)")
	expect(t, []string{string(d.Rejects()[0].Raw), string(d.Raw(0))},
		`{"id":null,"at":"1970-01-01T00:00:00Z","tags":["a"]}`, `{"id":2,"at":null,"tags":null}`)
}
