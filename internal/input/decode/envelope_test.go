package decode

import (
	"encoding/base64"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"
)

func changeDecoder(t testing.TB, format string, keyed bool, fields ...arrow.Field) *Decoder {
	opts := Options{Envelope: Envelope{Format: format}}
	if keyed {
		opts.Key = []string{"id"}
	}
	return newTestDecoder(t, opts, append([]arrow.Field{col("id", tInt)}, fields...)...)
}

// changes is outcomes with each row's Op after its offset, and the numbers of its omitted columns at its end.
func changes(t testing.TB, d *Decoder) []string {
	t.Helper()
	require.Len(t, d.Ops(), len(d.Offsets()))
	lines, row := outcomes(t, d), 0
	for i, line := range lines {
		if offset, cells, _ := strings.Cut(line, " "); strings.HasSuffix(offset, ":") {
			lines[i] = fmt.Sprint(offset, " ", append(slices.Clone(OpNames), "truncate")[d.Ops()[row]], " ", cells)
			for _, cell := range d.Omitted() {
				if cell.Row == row {
					lines[i] += fmt.Sprint(" omits ", cell.Column)
				}
			}
			row++
		}
	}
	return lines
}

func decodeChanges(t testing.TB, d *Decoder, lines ...string) []string {
	t.Helper()
	d.Reset()
	d.JSONLines([]byte(strings.Join(lines, "\n")), 1)
	return changes(t, d)
}

func event(op, before, after string) string {
	return fmt.Sprintf(`{"before":%s,"after":%s,"source":{"db":"shop","table":"items","txId":7,"lsn":90},"op":%q,"ts_ms":1}`,
		before, after, op)
}

func TestDebeziumWithAKey(t *testing.T) {
	d := changeDecoder(t, DebeziumJSON, true, arrow.Field{Name: "n", Type: tTiny})
	expect(t, decodeChanges(t, d,
		event("r", "null", `{"id":1,"n":1}`),
		event("u", "null", `{"id":1,"n":2}`),
		event("u", `{"id":1,"n":999}`, `{"id":1,"n":3}`),
		event("u", `{"id":1,"n":3}`, `{"id":1,"n":999}`),
		event("d", `{"id":1}`, "null"),
		`null`, `{"schema":null,"payload":null}`, `{"op":"m","message":{}}`,
		event("d", `{"id":null,"n":3}`, "null"),
		event("d", "null", "null"),
		event("t", "null", "null"),
		`{"schema":null,"payload":{"op":"c","after":{"N":4,"id":2}}}`,
		`{"id":3,"n":5}`, event("x", "null", "null"), event("c", "null", `{"other":1}`), event("c", "null", `{"id":1,"n":1}`)+"}",
	), "1: +I 1|1", "2: +U 1|2", "3: -U 1|(null)", "3: +U 1|3", "4! out of range", "5: -D 1|(null)", "9! the old row of the delete lacks it",
		"10! no old row", "11: truncate (null)|(null)", "12: +I 2|4", `13! no "op"`, "14! none of Debezium's", "15! none of the row's keys",
		"16! followed by more text")
	require.Equal(t, []int64{6, 7, 8}, d.Passed())
	require.Equal(t, d.Raw(2), d.Raw(3))
}

func TestDebeziumWithNoKey(t *testing.T) {
	expect(t, decodeChanges(t, changeDecoder(t, DebeziumJSON, false, col("n", tTiny)),
		event("u", `{"id":1,"n":null}`, `{"id":1,"n":2}`),
		event("u", "null", `{"id":1,"n":2}`),
		event("d", `{"id":1}`, "null"),
		event("u", `{"id":1}`, `{"id":1,"n":2}`),
		event("u", `{"id":1,"n":2}`, `{"id":1,"n":999}`),
		event("u", `{"id":1,"n":999}`, `{"id":1,"n":3}`),
		event("u", `{"id":1}`, `{"id":2}`),
	), "1: -U 1|(null)", "1: +U 1|2", "2! REPLICA IDENTITY FULL", "3! PRIMARY KEY", "4! lacks it", "5: -D 1|2", "5! out of range",
		"6: +U 1|3", "6! in the old row", "7: -U 1|(null)", "7: +U 2|(null)")
}

func TestUnavailableValuesAreOmitted(t *testing.T) {
	text, packed := `"`+Unavailable+`"`, `"`+base64.StdEncoding.EncodeToString([]byte(Unavailable))+`"`
	numbers := strings.ReplaceAll(fmt.Sprintf("%d", []byte(Unavailable)), " ", ",")
	var decimals []string
	for _, char := range []byte(Unavailable) {
		decimals = append(decimals, `"`+base64.StdEncoding.EncodeToString(big.NewInt(int64(char)*100).Bytes())+`"`)
	}
	for _, test := range []struct {
		column arrow.DataType
		value  string
	}{
		{tString, text}, {tBinary, packed}, {tString, packed}, {arrow.ListOf(tString), "[" + text + "]"}, {tString, "[" + text + "]"},
		{arrow.ListOf(tBinary), "[" + packed + "]"}, {arrow.ListOf(tLong), numbers}, {tString, numbers},
		{arrow.ListOf(tMoney), "[" + strings.Join(decimals, ",") + "]"}, {arrow.ListOf(tUUID), `["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]`},
		{arrow.MapOf(tString, tString), "{" + text + ":" + text + "}"}, {tString, fmt.Sprintf("%q", "{"+text+":"+text+"}")},
		{arrow.StructOf(col("a", tInt)), text}, {arrow.StructOf(col("a", tInt)), "{" + text + ":" + text + "}"},
	} {
		update := event("u", "null", `{"id":1,"v":`+test.value+`}`)
		expect(t, decodeChanges(t, changeDecoder(t, DebeziumJSON, true, col("v", test.column)), update), "1: +U 1|(null) omits 1")
	}
	unknown := `{"id":2,"v":` + text + `}`
	d := changeDecoder(t, DebeziumJSON, true, col("v", tString))
	expect(t, decodeChanges(t, d, event("u", `{"id":2,"v":"long"}`, unknown), event("u", `{"id":2,"v":""}`, unknown),
		event("d", unknown, "null")),
		"1: -U 2|long", "1: +U 2|long", "2: -U 2|", "2: +U 2|(null) omits 1", "3: -D 2|(null)")
	expect(t, decodeChanges(t, changeDecoder(t, DebeziumJSON, false, col("v", tString)), event("c", "null", unknown)), "1! PRIMARY KEY")
}

func TestAChangeOfKeyWithOmittedValuesIsAnUpdate(t *testing.T) {
	d := changeDecoder(t, DebeziumJSON, true, col("v", tString))
	d.Budget = 1 // and so it is in one part
	deleted, created := event("d", `{"id":1,"v":null}`, "null"), event("c", "null", `{"id":2,"v":"`+Unavailable+`"}`)
	expect(t, decodeChanges(t, d, deleted, "null", created), "1: -U 1|(null)", "3: +U 2|(null) omits 1")
	expect(t, decodeChanges(t, d, deleted, strings.Replace(created, "90", "91", 1)), "1: -D 1|(null)", "2: +I 2|(null) omits 1")
	expect(t, decodeChanges(t, d, created), "1: +I 2|(null) omits 1")
}

func TestValuesAreReadByTheirSchema(t *testing.T) {
	const money = `"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"%d"}`
	named := func(name string) string { return `"type":"int64","name":"io.debezium.` + name + `"` }
	for _, test := range []struct {
		schema, value string
		column        arrow.DataType
		want          string
	}{
		{fmt.Sprintf(money, 2), `"BNI="`, tMoney, "1234"},
		{fmt.Sprintf(money, 1), `"+y4="`, tMoney, "-12340"},
		{fmt.Sprintf(money, 2), `"BNI="`, tString, "12.34"},
		{fmt.Sprintf(money, 2), `"BNI="`, tDouble, "12.34"},
		{fmt.Sprintf(money, 2), `12.34`, tMoney, "1234"},
		{fmt.Sprintf(money, 3), `"BNI="`, tMoney, "! more decimal places"},
		{fmt.Sprintf(money, 2), `"1234"`, tMoney, "! out of range"},
		{`"type":"string"`, `"1234"`, tMoney, "123400"},
		{named("data.VariableScaleDecimal"), `{"scale":1,"value":"BNI="}`, tMoney, "12340"},
		{named("time.Date"), `-1`, tDate, "1969-12-31"},
		{named("time.Date"), `-2147472692`, tDate, "! outside the years"},
		{named("time.MicroTime"), `3600000001`, tString, "01:00:00.000001"},
		{named("time.NanoTime"), `-1`, tTime, "! not within a day"},
		{named("time.Timestamp"), `86400000`, tWallClock, "1970-01-02T00:00:00"},
		{named("time.MicroTimestamp"), `86400000000`, tInstant, "1970-01-01T15:00:00Z"},
		{named("time.IsoTimestamp"), `"1970-01-02T00:00:00Z"`, tInstant, "1970-01-01T15:00:00Z"},
		{named("time.ZonedTimestamp"), `"1970-01-02T00:00:00Z"`, tInstant, "1970-01-02T00:00:00Z"},
		{`"type":"int64"`, `86400`, tInstant, "1970-01-02T00:00:00Z"},
		{`"type":"bytes","name":"io.debezium.data.Bits","parameters":{"length":"10"}`, `"AgE="`, tString, "0100000010"},
		{`"type":"bytes","name":"io.debezium.data.Bits"`, `"AgE="`, tInt, "258"},
		{`"type":"bytes"`, `"aGk="`, tString, "hi"},
		{named("data.Json"), `"[1,\n2]"`, arrow.ListOf(tInt), "[1,2]"},
		{`"type":"array","items":{` + named("time.Date") + `}`, `[1,null]`, arrow.ListOf(tDate), `["1970-01-02",null]`},
	} {
		opts := Options{Envelope: Envelope{Format: DebeziumJSON}, Zone: zone(t, "Asia/Tokyo"), Timestamps: timeFormat(t, "epoch_s")}
		message := fmt.Sprintf(
			`{"schema":{"type":"struct","fields":[{"field":"after","type":"struct","fields":[{"field":"v",%s}]}]},"payload":%s}`,
			test.schema, event("c", "null", `{"v":`+test.value+`}`))
		got := decodeChanges(t, newTestDecoder(t, opts, col("v", test.column)), message, message)
		if strings.HasPrefix(test.want, "!") {
			expect(t, got, "1"+test.want, "2"+test.want)
		} else {
			expect(t, got, "1: +I "+test.want, "2: +I "+test.want)
		}
	}
}

func TestWithNoSchemaNothingIsGuessed(t *testing.T) {
	fields := []arrow.Field{col("price", tMoney), col("ratio", tDouble), col("day", tDate), col("clock", tTime), col("at", tInstant)}
	var lines []string
	for _, member := range []string{`"price":"BNI="`, `"price":"1234"`, `"ratio":"1234"`, `"day":1`, `"clock":1000`, `"at":86400000`} {
		lines = append(lines, event("c", "null", "{"+member+"}"))
	}
	opts := Options{Envelope: Envelope{Format: DebeziumJSON}, Zone: zone(t, "Asia/Tokyo")}
	expect(t, decodeChanges(t, newTestDecoder(t, opts, fields...), lines...), "1! 'debezium-json.decimal.format'", "2! base64 or digits",
		"3! base64 or digits", "4! 'debezium-json.date.format'", "5! 'debezium-json.time.format'", "6! 'timestamp.format'")
	opts.Envelope.Base64Decimals, opts.Envelope.EpochDays, opts.Envelope.TimeUnit = true, true, time.Millisecond
	opts.Timestamps = timeFormat(t, "epoch_ms")
	got := strings.Join(decodeChanges(t, newTestDecoder(t, opts, fields...), lines...), "\n")
	got = strings.NewReplacer("(null)", "", "|", "").Replace(got)
	expect(t, strings.Split(got, "\n"), "1: +I 1234", "2! out of range", "3! does not tell its scale", "4: +I 1970-01-02",
		"5: +I 00:00:01.000000", "6: +I 1970-01-01T15:00:00Z")
}

func TestCanal(t *testing.T) {
	message := func(kind, data, old string) string {
		return fmt.Sprintf(`{"data":%s,"database":"shop","isDdl":false,"old":%s,"table":"items","type":%q}`, data, old, kind)
	}
	fields := []arrow.Field{col("day", tDate), col("blob", tBinary)}
	mixed := message("INSERT", `[{"id":"5"},{"id":"x"},{"id":"6"}]`, "null")
	d := changeDecoder(t, CanalJSON, true, fields...)
	d.envelope.Table = regexp.MustCompile("^items$")
	expect(t, decodeChanges(t, d,
		message("INSERT", `[{"id":"1","day":"0000-00-00","blob":"\u00ff"},{"id":"2","day":"2026-01-05"}]`, "null"),
		message("UPDATE", `[{"id":"1","day":"2026-01-06"},{"id":"3","day":"2026-01-05"}]`, `[{"day":null},{"id":"2"}]`),
		message("DELETE", `[{"id":"1","day":"2026-00-00"}]`, "null"), message("ALTER", "null", "null"), mixed,
		strings.Replace(message("TRUNCATE", "null", "null"), "items", "other", 1), message("TRUNCATE", "null", "null"),
		message("UPSERT", "[]", "null"),
	), "1: +I 1|(null)|/w==", "1: +I 2|2026-01-05|(null)", "2: -U 1|(null)|(null)", "2: +U 1|2026-01-06|(null)", "2: -U 2|2026-01-05|(null)",
		"2: +U 3|2026-01-05|(null)", "3: -D 1|(null)|(null)", "5! row 2: id", "7: truncate (null)|(null)|(null)", "8! none of Canal's")
	expect(t, decodeChanges(t, changeDecoder(t, CanalJSON, false), mixed), "1: +I 5", "1: +I 6", "1! row 2: id")
}

func TestMaxwell(t *testing.T) {
	expect(t, decodeChanges(t, changeDecoder(t, MaxwellJSON, false, col("price", tMoney)),
		`{"type":"bootstrap-start","data":{}}`, `{"type":"bootstrap-insert","data":{"id":1,"price":1.50}}`, `{"type":"table-alter","old":{}}`,
		`{"type":"update","data":{"id":1,"price":2},"old":{"price":1.50}}`, `{"type":"update","data":{"id":1,"price":2},"old":{"other":1}}`,
		`{"type":"update","data":{"id":1}}`, `{"type":"delete","data":{"id":1,"price":2}}`,
	), "2: +I 1|150", "4: -U 1|150", "4: +U 1|200", "5: -U 1|200", "5: +U 1|200", "6! no old row", "7: -D 1|200")
}

func TestDebeziumAvro(t *testing.T) {
	const schema = `{"type":"record","name":"Envelope","fields":[
		{"name":"before","type":["null",{"type":"record","name":"Value","fields":[{"name":"id","type":"int"},
			{"name":"price","type":["null",{"type":"bytes","logicalType":"decimal","precision":6,"scale":2}]},
			{"name":"at","type":{"type":"long","connect.name":"io.debezium.time.MicroTimestamp"}},{"name":"note","type":"string"}]}]},
		{"name":"after","type":["null","Value"]},{"name":"op","type":"string"}]}`
	row := map[string]any{"id": 1, "price": big.NewRat(-1234, 100), "at": 1000000, "note": Unavailable}
	message := encodeAvro(t, schema, map[string]any{"before": nil, "after": row, "op": "u"})
	d := changeDecoder(t, DebeziumAvro, true, col("price", tMoney), col("at", tWallClock), col("note", tString))
	d.AvroMessage(parseAvro(t, schema), message, 0, 1)
	d.AvroMessage(parseAvro(t, schema), message[:len(message)-1], 0, 2)
	d.AvroMessage(parseAvro(t, schema), encodeAvro(t, schema, map[string]any{"before": row, "after": nil, "op": "d"}), 0, 3)
	expect(t, changes(t, d), "1: +U 1|-1234|1970-01-01T00:00:01|(null) omits 3", "2! does not follow",
		"3: -D 1|-1234|1970-01-01T00:00:01|(null)")
}

const usualUpdate = `{"before":{"id":7,"name":"lamp","price":"BNI="},"after":{"id":7,"name":"desk lamp","price":"BNM="},` +
	`"source":{"version":"3.0.0.Final","connector":"postgresql","name":"shop","ts_ms":1767225600000,"snapshot":"false","db":"shop",` +
	`"sequence":"[null,\"24023128\"]","schema":"public","table":"items","txId":556,"lsn":24023128,"xmin":null},"transaction":null,` +
	`"op":"u","ts_ms":1767225600123}` + "\n"

func usualUpdates(t testing.TB) (decode func(), bytes int) {
	d := changeDecoder(t, DebeziumJSON, true, col("name", tString), col("price", tMoney))
	d.envelope.Base64Decimals = true
	data := terminate([]byte(strings.Repeat(usualUpdate, 1000)))
	return func() {
		d.Reset()
		if d.JSONLines(data, 1); len(d.Offsets()) != 2000 {
			t.Fatal(d.Rejects())
		}
	}, len(data)
}

func TestUsualChangesAllocateNothing(t *testing.T) {
	decode, _ := usualUpdates(t)
	require.Zero(t, testing.AllocsPerRun(3, decode))
}

func BenchmarkDebezium(b *testing.B) {
	decode, size := usualUpdates(b)
	b.SetBytes(int64(size))
	for b.Loop() {
		decode()
	}
}

// FuzzEnvelopes holds every format to the rules of Op, and Debezium's one pass to its plain path, which a leading space selects.
func FuzzEnvelopes(f *testing.F) {
	for _, seed := range []string{
		usualUpdate, event("d", `{"id":1,"tags":[1]}`, "null"), event("c", "null", `{"id":1,"ID":2,"name":"`+Unavailable+`","s":{"a":1}}`),
		event("u", `{"id":1,"at":5,"day":3}`, `{"id":1,"price":{"scale":1,"value":"AQ=="},"s":"{\"a\":2}"}`),
		`{"schema":{"type":"struct","fields":[{"field":"after","fields":[{"field":"day","name":"io.debezium.time.Date"},{"field":"s"}]}]},` +
			`"payload":{"op":"c","after":{"id":1,"day":2,"s":{"a":1}}}}`,
		`{"type":"UPDATE","data":[{"id":"1"},{"id":"2","tags":"[1]"}],"old":[{"name":"a"},null]}`,
		`{"type":"update","data":{"id":1},"old":{"id":2}}`,
	} {
		f.Add(seed, true)
		f.Add(seed, false)
	}
	fields := []arrow.Field{
		col("name", tString), col("price", tMoney), col("day", tDate), col("at", tInstant), col("tags", arrow.ListOf(tInt)),
		col("s", arrow.StructOf(col("a", tInt))),
	}
	f.Fuzz(func(t *testing.T, line string, keyed bool) {
		for _, format := range []string{DebeziumJSON, CanalJSON, MaxwellJSON} {
			d := changeDecoder(t, format, keyed, fields...)
			d.envelope.Base64Decimals, d.envelope.EpochDays = true, true
			rows := func(message string) []string {
				d.Reset()
				d.JSONMessage([]byte(message), 1)
				d.JSONMessage([]byte(message), 2)
				for row, op := range d.Ops() {
					require.True(t, op != Before || d.Ops()[row+1] == After)
					require.True(t, !keyed || op == Truncate || d.Rows().Column(0).IsValid(row))
				}
				require.False(t, keyed && len(d.Rejects()) > 0 && len(d.Ops()) > 0)
				return slices.DeleteFunc(changes(t, d), func(outcome string) bool { return outcome[1] == '!' })
			}
			if !strings.HasPrefix(line, byteOrderMark) {
				require.Equal(t, rows(" "+line), rows(line))
			}
		}
	})
}
