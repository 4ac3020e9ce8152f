package render

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"
)

func printed(t *testing.T, opts Options, columns []Column, arrays ...arrow.Array) string {
	var fields []arrow.Field
	for i, a := range arrays {
		fields = append(fields, arrow.Field{Name: columns[i].Name, Type: a.DataType(), Nullable: true})
	}
	batch := array.NewRecordBatch(arrow.NewSchema(fields, nil), arrays, int64(arrays[0].Len()))
	batches, err := array.NewRecordReader(batch.Schema(), []arrow.RecordBatch{batch})
	require.NoError(t, err)
	var out strings.Builder
	require.NoError(t, Rows(&out, opts, columns, batches))
	return out.String()
}

func arrayOf(t *testing.T, kind arrow.DataType, values string) arrow.Array {
	a, _, err := array.FromJSON(memory.DefaultAllocator, kind, strings.NewReader(values))
	require.NoError(t, err)
	return a
}

func TestValuesKeepEveryDigit(t *testing.T) {
	tokyo := time.FixedZone("", 9*3600)
	instant := &arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: "UTC"}
	for _, c := range []struct {
		kind             arrow.DataType
		value, csv, json string
	}{
		{arrow.PrimitiveTypes.Int64, "9007199254740993", "9007199254740993", "9007199254740993"},
		{&arrow.Decimal128Type{Precision: 38, Scale: 20}, `"-0.00000000000000000105"`, "-0.00000000000000000105", "-0.00000000000000000105"},
		{arrow.PrimitiveTypes.Float64, "159", "159.0", "159.0"},
		{arrow.PrimitiveTypes.Float32, "0.1", "0.1", "0.1"},
		{arrow.PrimitiveTypes.Float64, `"NaN"`, "NaN", `"NaN"`},
		{arrow.PrimitiveTypes.Float64, `"-Inf"`, "-Infinity", `"-Infinity"`},
		{instant, `"1969-12-31T23:59:59.5Z"`, "1970-01-01T08:59:59.5+09:00", `"1970-01-01T08:59:59.5+09:00"`},
		{&arrow.TimestampType{Unit: arrow.Microsecond}, `"2026-01-05T03:04:00"`, "2026-01-05T03:04:00", `"2026-01-05T03:04:00"`},
		{arrow.FixedWidthTypes.Date32, `"0011-03-05"`, "0011-03-05", `"0011-03-05"`},
		{arrow.BinaryTypes.Binary, `"YQD/"`, `a\x00\xFF`, `"a\\x00\\xFF"`},
		{arrow.BinaryTypes.String, `""`, `""`, `""`},
		{arrow.BinaryTypes.String, "null", "", "null"},
		{arrow.MapOf(arrow.PrimitiveTypes.Int32, arrow.ListOf(instant)), `[{"key": 1, "value": [null, "1970-01-01T00:00:00Z"]}]`,
			`"{""1"":[null,""1970-01-01T09:00:00+09:00""]}"`, `{"1":[null,"1970-01-01T09:00:00+09:00"]}`},
	} {
		a, columns := arrayOf(t, c.kind, "["+c.value+"]"), []Column{{Name: "v"}}
		require.Equal(t, "v\n"+c.csv+"\n", printed(t, Options{Format: CSV, Zone: tokyo}, columns, a))
		require.Equal(t, `{"v":`+c.json+"}\n", printed(t, Options{Format: JSON, Zone: tokyo}, columns, a))
	}
}

func TestATableAlignsWideCharacters(t *testing.T) {
	require.Equal(t, "名前   |    n\n-------+-----\n東京都 |    5\ne\u0301      | NULL\n(2 rows)\n",
		printed(t, Options{}, []Column{{Name: "名前"}, {Name: "n"}},
			arrayOf(t, arrow.BinaryTypes.String, `["東京都", "e\u0301"]`), arrayOf(t, arrow.PrimitiveTypes.Int32, "[5, null]")))
}

func TestJSONKeysDifferAndJSONValuesNest(t *testing.T) {
	a := arrayOf(t, arrow.BinaryTypes.String, `["{\"a\":\n 1}"]`)
	require.Equal(t, `{"v":{"a":1},"v_1":"{\"a\":\n 1}"}`+"\n", printed(t, Options{Format: JSON}, []Column{{"v", true}, {"v", false}}, a, a))
}

type failing struct{ Batches }

func (failing) Next() bool { return false }
func (failing) Err() error { return errors.New("broken") }

func TestAFailedQueryPrintsNoHeader(t *testing.T) {
	var out strings.Builder
	require.ErrorContains(t, Rows(&out, Options{Format: CSV}, []Column{{Name: "v"}}, failing{}), "broken")
	require.Empty(t, out.String())
}

func FuzzTextReadsBackAndNeverDrivesATerminal(f *testing.F) {
	for _, seed := range []string{"plain", "a,\"b\"\nc", "\x1b[2J\u009b\x7f", "\u202e\\u0041", "\x00\t"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		b := array.NewStringBuilder(memory.DefaultAllocator)
		b.Append(text)
		a, columns := b.NewArray(), []Column{{Name: text}}
		for _, format := range []Format{Table, CSV, JSON} {
			out := printed(t, Options{Format: format, Terminal: true}, columns, a)
			require.False(t, strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && r != '\t' && unsafe(r) }), "%q", out)
		}
		if !utf8.ValidString(text) {
			return
		}
		var object map[string]string
		require.NoError(t, json.Unmarshal([]byte(printed(t, Options{Format: JSON}, columns, a)), &object))
		require.Equal(t, map[string]string{text: text}, object)
		records, err := csv.NewReader(strings.NewReader(printed(t, Options{Format: CSV}, columns, a))).ReadAll()
		require.NoError(t, err)
		read := strings.ReplaceAll(text, "\r\n", "\n") // as encoding/csv does
		require.Equal(t, [][]string{{read}, {read}}, records)
	})
}
