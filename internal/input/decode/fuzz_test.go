package decode

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

var jsonSeeds = []string{
	`{"s":"a","n":1,"x":1.5,"l":[1,2],"o":{"s":"b"}}`,
	`{"s": "\u00e9\ud83d\ude00\\", "skipped_with_a_long_name": [{"a": null}, true, -0.1e+2], "n": -12}`,
	`{"o":{"s":"é","z":{}},"l":[],"x":"2","S":1,"s":null}`,
	`{"t":"2026-01-05T03:04:05.678+01:00","m":{"a":1,"b":2},"n":1.0}`,
	`{"a":10,"b":"text","c":false,"n":1}`,
	`{"c":null,"b":"","a":0,"n":1}`,
}

// FuzzJSON holds the decoder to encoding/json, and a decoder that predicts
// keys from an earlier line to one that has seen nothing.
func FuzzJSON(f *testing.F) {
	for _, a := range jsonSeeds {
		for _, b := range jsonSeeds {
			f.Add(a, b)
		}
	}
	fields := []arrow.Field{
		col("s", tString), col("n", tLong), col("x", tDouble), col("l", arrow.ListOf(tLong)),
		col("o", arrow.StructOf(col("s", tString))), col("t", tInstant), col("m", arrow.MapOf(tString, tInt)),
	}
	f.Fuzz(func(t *testing.T, earlier, line string) {
		if strings.Contains(line, "\n") || strings.HasPrefix(line, byteOrderMark) || strings.Trim(line, " \t\r") == "" {
			t.Skip()
		}
		cold, warm := newTestDecoder(t, Options{}, fields...), newTestDecoder(t, Options{}, fields...)
		for _, seen := range []string{line, earlier, line, earlier} { // a key is recalled once it has been met out of order
			decodeLines(t, warm, seen)
		}
		got := decodeLines(t, cold, line)
		if again := decodeLines(t, warm, line); !slices.Equal(got, again) || len(got) != 1 {
			t.Fatalf("cold %q, warm %q", got, again)
		}
		var object map[string]json.RawMessage
		valid := json.Unmarshal([]byte(line), &object) == nil && object != nil && utf8.ValidString(line)
		text := terminate([]byte(line))
		if reason := syntaxError(text, 0, skipSpace(text, 0)); (reason == "") != valid && !strings.Contains(reason, "levels") {
			t.Fatalf("valid is %v, and the reason %q", valid, reason)
		}
		if rejects := cold.Rejects(); len(rejects) > 0 {
			if rejects[0].Reason == "" {
				t.Fatal("a reject has no reason")
			}
			return
		}
		if !valid {
			t.Fatalf("accepted as %q", got)
		}
		row := cold.Rows()
		checkValue(t, object["s"], row.Column(0).(*array.String))
		checkValue(t, object["n"], row.Column(1).(*array.Int64))
		checkValue(t, object["x"], row.Column(2).(*array.Float64))
	})
}

// checkValue compares the first value with what encoding/json makes of raw, if anything.
func checkValue[T comparable](t *testing.T, raw json.RawMessage, values interface {
	Value(int) T
	IsNull(int) bool
}) {
	t.Helper()
	var want *T
	if json.Unmarshal(raw, &want) == nil && (values.IsNull(0) != (want == nil) || want != nil && values.Value(0) != *want) {
		t.Fatalf("%s is read as %v", raw, values.Value(0))
	}
}

// FuzzCSV holds the decoder to encoding/csv wherever that accepts the text,
// the one-pass path to the plain one, and text cut anywhere to text read whole.
func FuzzCSV(f *testing.F) {
	for _, seed := range []string{
		"a,b,c\n1,2.5,é\r\n", "\"a\nb\",\"\"\"\",\n,,\nx,y,z", "\"a,b,c\nd,e,f\n\"g\",h,i\n", "a\"b,\"c\" ,d\n\"e\"f,,\n",
		"1,2026-01-05T03:04:05Z,x\n\"-2\",\"2026-01-05 03:04:05.5\",\n",
	} {
		f.Add(seed, uint8(3))
	}
	empty := "\x00 no field is this"
	layout := &CSV{delimiter: ',', columns: []int{0, 1, 2}, named: 3, width: 3, null: &empty}
	f.Fuzz(func(t *testing.T, text string, step uint8) {
		if text == "" {
			t.Skip()
		}
		typed := []arrow.Field{col("a", tInt), col("b", tInstant), col("c", tString)}
		fast, plain, cut := newTestDecoder(t, Options{}, typed...), newTestDecoder(t, Options{}, typed...), newTestDecoder(t, Options{}, typed...)
		fast.CSV(layout, []byte(text), 1)
		plain.admit([]byte(text))
		for start := 0; start < len(plain.text); {
			start = plain.csvRecord(layout, plain.text, start, int64(1+bytes.Count(plain.text[:start], []byte("\n")))) + 1
		}
		done := 0
		for seen := 0; seen < len(text); seen += 1 + int(step) {
			if n := layout.Cut([]byte(text[done:seen]), seen-done, false); n > 0 {
				cut.CSV(layout, []byte(text[done:done+n]), int64(1+strings.Count(text[:done], "\n")))
				done += n
			}
		}
		cut.CSV(layout, []byte(text[done:]), int64(1+strings.Count(text[:done], "\n")))
		if want := outcomes(t, plain); !slices.Equal(outcomes(t, fast), want) || !slices.Equal(outcomes(t, cut), want) {
			t.Fatalf("plain %q\nfast %q\ncut %q", want, outcomes(t, fast), outcomes(t, cut))
		}
		compareWithStandardCSV(t, layout, text)
	})
}

func compareWithStandardCSV(t *testing.T, layout *CSV, text string) {
	standard := csv.NewReader(strings.NewReader(text))
	standard.FieldsPerRecord = 3
	want, err := standard.ReadAll()
	// encoding/csv drops a carriage return inside quotes, which is data.
	if err != nil || strings.Contains(text, "\r") || !utf8.ValidString(text) || strings.Contains(text, *layout.null) {
		return
	}
	want = slices.DeleteFunc(want, func(cells []string) bool { return strings.Trim(strings.Join(cells, ""), " \t") == "" })
	d := newTestDecoder(t, Options{}, col("a", tString), col("b", tString), col("c", tString))
	d.CSV(layout, []byte(text), 1)
	if !slices.EqualFunc(outcomes(t, d), want, func(got string, cells []string) bool {
		_, got, _ = strings.Cut(got, ": ")
		return got == strings.Join(cells, "|")
	}) {
		t.Fatalf("got %q, want %q", outcomes(t, d), want)
	}
}

// readValue returns the words of text as a column reads it. The fast path, if
// it takes all of the text, must give the same.
func readValue(t *testing.T, dataType arrow.DataType, opts Options, text string) (words []uint64, ok bool) {
	d := newTestDecoder(t, opts, col("plain", dataType), col("fast", dataType))
	plain, fast := d.root.children[0], d.root.children[1]
	ok = d.setText(plain, []byte(text))
	b := terminate([]byte(text + "\n"))
	end := d.plainNumber(fast, b, 0)
	if end < 0 && fast.kind == kindInstant {
		end = d.plainTimestamp(fast, b, 0)
	}
	if end == len(text) && !slices.Equal(fast.words, plain.words) {
		t.Fatalf("%s: fast %v, plain %v", dataType, fast.words, plain.words)
	}
	return plain.words, ok
}

func FuzzNumber(f *testing.F) {
	for _, seed := range []string{"0", "-12", "1.50", "9007199254740993", "123456789012345678", "-1.5e3", "0.000001", "16777217.1", "9999.99"} {
		f.Add(seed)
	}
	numeral := regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?$`)
	f.Fuzz(func(t *testing.T, text string) {
		integer, isInteger := readValue(t, tLong, Options{}, text)
		double, isDouble := readValue(t, tDouble, Options{}, text)
		single, isSingle := readValue(t, tFloat, Options{}, text)
		money, isMoney := readValue(t, tMoney, Options{}, text)
		readValue(t, tInstant, Options{Timestamps: timeFormat(t, "epoch_ms")}, text)
		want, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
		if isDouble && (err != nil || double[0] != math.Float64bits(want)) {
			t.Fatalf("DOUBLE is %v, and strconv says %v, %v", math.Float64frombits(double[0]), want, err)
		}
		if !numeral.MatchString(text) {
			return
		}
		want32, err32 := strconv.ParseFloat(text, 32)
		if isDouble != (err == nil) || isSingle != (err32 == nil) || isSingle && uint32(single[0]) != math.Float32bits(float32(want32)) {
			t.Fatalf("FLOAT is %v, and strconv says %v, %v", single, want32, err32)
		}
		exact, _ := new(big.Rat).SetString(text)
		if fits := exact.IsInt() && exact.Num().IsInt64(); fits != isInteger || fits && int64(integer[0]) != exact.Num().Int64() {
			t.Fatalf("BIGINT is %v", integer)
		}
		cents := exact.Mul(exact, big.NewRat(100, 1))
		if fits := cents.IsInt() && cents.Num().CmpAbs(big.NewInt(1e6)) < 0; fits != isMoney || fits && int64(money[0]) != cents.Num().Int64() {
			t.Fatalf("DECIMAL is %v", money)
		}
	})
}

// FuzzTimestampText compares with package time on the text that both accept.
func FuzzTimestampText(f *testing.F) {
	for _, seed := range []string{"2026-01-05T03:04:05Z", "1969-12-31T23:59:59.9999999-07:30", "2024-02-29 03:04:05", "2026/1/5 3:04 pm", "20260105T0304+01"} {
		f.Add(seed, "%d/%b/%Y %I:%M:%S.%f %p %z")
	}
	berlin := Options{Zone: zone(f, "Europe/Berlin")}
	f.Fuzz(func(t *testing.T, text, pattern string) {
		got, ok := readValue(t, tInstant, berlin, text)
		if want, err := time.Parse(time.RFC3339Nano, text); ok && err == nil && int64(got[0]) != want.UnixMicro() {
			t.Fatalf("got %v, want %v", time.UnixMicro(int64(got[0])), want)
		}
		if format, err := ParseTimeFormat(pattern); err == nil {
			readValue(t, tInstant, Options{Timestamps: format}, text)
		}
	})
}

// FuzzTimestampRoundTrip reads back what package time writes.
func FuzzTimestampRoundTrip(f *testing.F) {
	for _, seed := range []int64{0, -1, 1774746000_000000, 1792890000_000000, 1325239200_000000, 1775315700_000000} {
		f.Add(seed, int16(330))
	}
	zones := []*time.Location{zone(f, "Europe/Berlin"), zone(f, "Pacific/Apia"), zone(f, "Australia/Lord_Howe")}
	f.Fuzz(func(t *testing.T, micros int64, offset int16) {
		instant := time.UnixMicro(micros % (200 * 365 * day))
		fixed := instant.In(time.FixedZone("", int(offset)%(24*60)*60))
		for pattern, layout := range map[string]string{
			"epoch_us":                    time.RFC3339Nano,
			"%a %e %b %Y %I:%M:%S.%f%p%z": "Mon _2 Jan 2006 3:04:05.000000PM-0700",
			"%Y%j %T,%f %z":               "2006002 15:04:05,000000 Z07:00",
		} {
			got, _ := readValue(t, tInstant, Options{Timestamps: timeFormat(t, pattern)}, fixed.Format(layout))
			if fmt.Sprint(got) != fmt.Sprint([]uint64{uint64(instant.UnixMicro())}) {
				t.Fatalf("%s is read as %v", fixed.Format(layout), got)
			}
		}
		const wall = "2006-01-02 15:04:05.000000"
		for _, z := range zones {
			text := instant.In(z).Format(wall)
			got, ok := readValue(t, tInstant, Options{Zone: z}, text)
			if !ok || int64(got[0]) > instant.UnixMicro() || time.UnixMicro(int64(got[0])).In(z).Format(wall) != text {
				t.Fatalf("%s in %s is read as %v", text, z, got)
			}
		}
	})
}
