package decode

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
)

var (
	tString    = arrow.BinaryTypes.String
	tBinary    = arrow.BinaryTypes.Binary
	tBool      = arrow.FixedWidthTypes.Boolean
	tTiny      = arrow.PrimitiveTypes.Int8
	tSmall     = arrow.PrimitiveTypes.Int16
	tInt       = arrow.PrimitiveTypes.Int32
	tLong      = arrow.PrimitiveTypes.Int64
	tFloat     = arrow.PrimitiveTypes.Float32
	tDouble    = arrow.PrimitiveTypes.Float64
	tMoney     = &arrow.Decimal128Type{Precision: 6, Scale: 2}
	tWide      = &arrow.Decimal128Type{Precision: 38, Scale: 2}
	tDate      = arrow.FixedWidthTypes.Date32
	tTime      = arrow.FixedWidthTypes.Time64us
	tInstant   = arrow.FixedWidthTypes.Timestamp_us
	tWallClock = &arrow.TimestampType{Unit: arrow.Microsecond}
	tUUID      = extensions.NewUUIDType()
)

func col(name string, t arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: t, Nullable: true}
}

func newTestDecoder(t testing.TB, opts Options, fields ...arrow.Field) *Decoder {
	t.Helper()
	d, err := New(arrow.NewSchema(fields, nil), opts)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

// outcomes lists rows as "offset: a|b" and rejects as "offset! reason", by offset.
func outcomes(t testing.TB, d *Decoder) []string {
	t.Helper()
	record := d.Rows()
	if err := array.ValidateRecordFull(record); err != nil {
		t.Fatal(err)
	}
	var lines []string
	rejects := d.Rejects()
	flush := func(below int64) {
		for ; len(rejects) > 0 && rejects[0].Offset < below; rejects = rejects[1:] {
			lines = append(lines, fmt.Sprintf("%d! %s", rejects[0].Offset, rejects[0].Reason))
		}
	}
	for row, offset := range d.Offsets() {
		flush(offset)
		var cells []string
		for _, values := range record.Columns() {
			if values.Len() != len(d.Offsets()) {
				t.Fatalf("a column has %d values for %d rows", values.Len(), len(d.Offsets()))
			}
			if decimals, ok := values.(*array.Decimal128); ok && values.IsValid(row) {
				cells = append(cells, decimals.Value(row).BigInt().String())
			} else {
				cells = append(cells, values.ValueStr(row))
			}
		}
		lines = append(lines, fmt.Sprintf("%d: %s", offset, strings.Join(cells, "|")))
	}
	flush(1 << 62)
	return lines
}

// expect compares outcomes. A wanted reject needs only a part of its reason.
func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(g, w string) bool {
		offset, part, isReject := strings.Cut(w, "! ")
		return g == w || isReject && strings.HasPrefix(g, offset+"! ") && strings.Contains(g, part)
	}) {
		t.Errorf("got\n\t%s\nwant\n\t%s", strings.Join(got, "\n\t"), strings.Join(want, "\n\t"))
	}
}

func zone(t testing.TB, name string) *time.Location {
	t.Helper()
	location, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	return location
}

func timeFormat(t testing.TB, s string) TimeFormat {
	t.Helper()
	format, err := ParseTimeFormat(s)
	if err != nil {
		t.Fatal(err)
	}
	return format
}

// expectValues reads each text as a JSON string, as a CSV field and, if it is
// one, as a JSON number. A want that starts with "!" is a part of a reason.
func expectValues(t *testing.T, dataType arrow.DataType, opts Options, wants map[string]string) {
	t.Helper()
	for text, want := range wants {
		t.Run(dataType.Name()+" "+text, func(t *testing.T) {
			d := newTestDecoder(t, opts, col("v", dataType))
			d.JSONLines(fmt.Appendf(nil, `{"v":"%s"}`, text), 1)
			d.CSV(&CSV{delimiter: '|', columns: []int{0}, named: 1, width: 1}, []byte(text), 2)
			if padded := terminate([]byte(text)); scanNumber(padded, 0) == len(text) {
				d.JSONLines(fmt.Appendf(nil, `{"v":%s}`, text), 3)
			}
			got := outcomes(t, d)
			var all []string
			for i := range max(len(got), 2) {
				if part, isReject := strings.CutPrefix(want, "!"); isReject {
					all = append(all, fmt.Sprintf("%d! %s", i+1, part))
				} else {
					all = append(all, fmt.Sprintf("%d: %s", i+1, want))
				}
			}
			expect(t, got, all...)
		})
	}
}

func TestNumbersAreNeverRoundedOrWrapped(t *testing.T) {
	expectValues(t, tInt, Options{}, map[string]string{
		"12": "12", "-0": "0", "1.0": "1", "1e3": "1000", "120e-1": "12", "+7": "7", "007": "7", " 5 ": "5",
		"2147483647": "2147483647", "-2147483648": "-2147483648", "0e999999999999": "0",
		"1.9": `!v: "1.9" is not a whole number`, "2147483648": "!out of range for INT", "1e999999999999": "!out of range",
		"1.0000000000000000000000000000000000000000001": "!not a whole number",
		"0x10": "!not a number", "1_000": "!not a number", "12abc": "!not a number", "1e": "!not a number", ".": "!not a number",
	})
	expectValues(t, tTiny, Options{}, map[string]string{"-128": "-128", "127": "127", "128": "!TINYINT"})
	expectValues(t, tSmall, Options{}, map[string]string{"-32768": "-32768", "32768": "!SMALLINT"})
	expectValues(t, tLong, Options{}, map[string]string{
		"9223372036854775807": "9223372036854775807", "-9223372036854775808": "-9223372036854775808",
		"9007199254740993.0": "9007199254740993", "9223372036854775808": "!out of range", "18446744073709551617": "!out of range",
		"340282366920938463463374607431768211457": "!out of range",
	})
	expectValues(t, tDouble, Options{}, map[string]string{
		"0.1": "0.1", "-0.0": "-0", ".5": "0.5", "1E-7": "1e-07", "0.30000000000000004": "0.30000000000000004",
		"NaN": "NaN", "-Infinity": "-Inf", "1e309": "!out of range for DOUBLE", "0x1p2": "!not a number",
	})
	expectValues(t, tFloat, Options{}, map[string]string{"0.1": "0.1", "-2.5": "-2.5", "1e39": "!out of range for FLOAT"})
	expectValues(t, tMoney, Options{}, map[string]string{
		"12.3": "1230", "-9999.99": "-999999", "0.500": "50", "1e2": "10000", "10000": "!larger precision", "0.125": "!more decimal places",
	})
	nines := strings.Repeat("9", 36)
	expectValues(t, tWide, Options{}, map[string]string{"-" + nines + ".99": "-" + nines + "99", nines + "9": "!larger precision"})
}

func TestOtherFlatTypes(t *testing.T) {
	expectValues(t, tBool, Options{}, map[string]string{"true": "true", "FALSE": "false", "1": "true", "no": "false", "2": "!neither"})
	const id = "123e4567-e89b-12d3-a456-426614174000"
	expectValues(t, tUUID, Options{}, map[string]string{id: id, "123E4567E89B12D3A456426614174000": id, id[1:]: "!not a UUID"})
	expectValues(t, tDate, Options{}, map[string]string{
		"2024-02-29": "2024-02-29", "1969/12/31": "1969-12-31", "2026-01-05 00:00:00": "2026-01-05",
		"2026-02-29": "!not a date", "2026-01-05 10:00": "!has a time of day", "03/04/2026": "!never guessed", "20260105": "!not a date",
	})
	expectValues(t, tTime, Options{}, map[string]string{"3:04": "03:04:00.000000", "12:00:01.5 am": "00:00:01.500000", "24:00": "!not a time of day"})
}

func TestTimestamps(t *testing.T) {
	expectValues(t, tInstant, Options{}, map[string]string{
		"2026-01-05T03:04:05Z":                    "2026-01-05T03:04:05Z",
		"2026-01-05 03:04:05.123456789":           "2026-01-05T03:04:05.123456Z",
		"1969-12-31T23:59:59.9999999Z":            "1969-12-31T23:59:59.999999Z",
		"2026-01-05T03:04:05+0100":                "2026-01-05T02:04:05Z",
		"2026-01-05 03:04:05-05":                  "2026-01-05T08:04:05Z",
		"2026-01-05 03:04:05 +05:30":              "2026-01-04T21:34:05Z",
		"2026-01-05 03:04:05 UTC":                 "2026-01-05T03:04:05Z",
		"2026-01-05T03:04:05+01:00[Europe/Paris]": "2026-01-05T02:04:05Z",
		"2026/1/5 3:04":                           "2026-01-05T03:04:00Z",
		"2026/1/5 3:04 PM":                        "2026-01-05T15:04:00Z",
		"20260105T030405Z":                        "2026-01-05T03:04:05Z",
		"2026-01-05":                              "2026-01-05T00:00:00Z",
		"1767225600":                              "!is a number; set 'timestamp.format'",
		"03/04/2026 10:00":                        "!never guessed",
		"2026-01-05 03:04:05 CST":                 "!not a time",
		"2026-04-31T00:00:00Z":                    "!not a time",
		"2026-01-05T24:00:00Z":                    "!not a time",
		"2026-01-05T03:04:05Zx":                   "!not a time",
	})
	berlin := Options{Zone: zone(t, "Europe/Berlin")}
	expectValues(t, tInstant, berlin, map[string]string{
		"2026-07-01 12:00:00":  "2026-07-01T10:00:00Z",
		"2026-07-01T12:00:00Z": "2026-07-01T12:00:00Z",
		"2026-03-29 01:59:59":  "2026-03-29T00:59:59Z",
		"2026-03-29 02:30:00":  "!does not exist in Europe/Berlin",
		"2026-03-29 03:00:00":  "2026-03-29T01:00:00Z",
		"2026-10-25 02:30:00":  "2026-10-25T00:30:00Z",
		"2026-10-25 03:00:00":  "2026-10-25T02:00:00Z",
	})
	expectValues(t, tWallClock, berlin, map[string]string{
		"2026-03-29 02:30:00":       "2026-03-29T02:30:00",
		"2026-03-29T02:30:00Z":      "!has a time zone",
		"2026-03-29 02:30:00+01:00": "!has a time zone",
	})
}

func TestTimestampFormats(t *testing.T) {
	for format, wants := range map[string]map[string]string{
		"epoch_s": {
			"1767225600": "2026-01-01T00:00:00Z", "1767225600.25": "2026-01-01T00:00:00.25Z", "1.7672256e9": "2026-01-01T00:00:00Z",
			"-0.0000001": "1969-12-31T23:59:59.999999Z", "1767225600000": "!check the unit", "2026-01-01T00:00:00Z": "2026-01-01T00:00:00Z",
		},
		"epoch_ms":            {"-1": "1969-12-31T23:59:59.999Z", "1767225600123": "2026-01-01T00:00:00.123Z"},
		"epoch_us":            {"1767225600000001": "2026-01-01T00:00:00.000001Z", "1767225600000000000": "!check the unit"},
		"%d/%m/%Y %H:%M":      {"03/04/2026 5:06": "2026-04-03T05:06:00Z", "04/13/2026 5:06": "!matches 'timestamp.format'"},
		"%D %I:%M:%S.%f %p":   {"03/04/69 12:06:07.5 AM": "1969-03-04T00:06:07.5Z", "03/04/68 1:06:07.5 pm": "2068-03-04T13:06:07.5Z"},
		"%d/%b/%Y:%T %z":      {"10/Oct/2000:13:55:36 -0700": "2000-10-10T20:55:36Z"},
		"%a, %-d %B %Y %R %Z": {"Mon, 5 January 2026 03:04 GMT": "2026-01-05T03:04:00Z"},
		"%Y%m%d%H%M%S":        {"20260105030405": "2026-01-05T03:04:05Z"},
		"%Y-%d-%m %H:%M:%S":   {"2026-03-04 00:00:00": "2026-04-03T00:00:00Z"},
		"%Y.%j":               {"2024.366": "2024-12-31T00:00:00Z", "2025.366": "!matches"},
		"%Y年%m月%d日 %H時%M分":    {"2026年1月5日 3時04分": "2026-01-05T03:04:00Z"},
	} {
		expectValues(t, tInstant, Options{Timestamps: timeFormat(t, format)}, wants)
	}
	expectValues(t, tInstant, Options{Zone: zone(t, "Asia/Tokyo"), Timestamps: timeFormat(t, "%FT%TZ")},
		map[string]string{"2026-01-05T03:04:05Z": "2026-01-05T03:04:05Z"})
	for _, bad := range []string{"yyyy-MM-dd", "epoch", "%F %Q", "%F %", "%b %d %T", "%F %I:%M", "%Y-%M-%d"} {
		if _, err := ParseTimeFormat(bad); err == nil {
			t.Errorf("the pattern %q is accepted", bad)
		}
	}
}

func TestMidnightAgreesWithPackageTime(t *testing.T) {
	for _, year := range []int{1, 1900, 1969, 2000, 2024, 2026, 9999} {
		for month := time.January; month <= time.December; month++ {
			for dayOfMonth := range 33 {
				want := time.Date(year, month, dayOfMonth, 0, 0, 0, 0, time.UTC)
				got, ok := midnight(year, int(month), dayOfMonth)
				if ok != (want.Month() == month) || ok && got != want.UnixMicro() {
					t.Errorf("%d %s %d: got %d, %v", dayOfMonth, month, year, got, ok)
				}
			}
		}
	}
}

func TestUnreadableTypeIsRefused(t *testing.T) {
	_, err := New(arrow.NewSchema([]arrow.Field{col("a", arrow.StructOf(col("b", arrow.PrimitiveTypes.Uint8)))}, nil), Options{})
	if err == nil || !strings.Contains(err.Error(), "a.b") {
		t.Errorf("got %v", err)
	}
}
