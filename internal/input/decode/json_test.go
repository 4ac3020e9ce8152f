package decode

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
)

func decodeLines(t *testing.T, d *Decoder, lines ...string) []string {
	t.Helper()
	d.Reset()
	d.JSONLines([]byte(strings.Join(lines, "\n")), 1)
	return outcomes(t, d)
}

func TestJSONKeys(t *testing.T) {
	d := newTestDecoder(t, Options{}, col("id", tLong), col("page", tString))
	expect(t, decodeLines(t, d,
		`{"id":1,"page":"a"}`,
		` { "page" : "b" , "x" : [1, {"id": 9}], "id" :  2 }`+"\r",
		` `,
		`{"ID":3,"p\u0061ge":"c"}`,
		`{"Id":"other","id":4,"ID":{}}`,
		`{"id":5,"id":6}`,
		`{"ID":5,"Id":6}`,
		`{"user":1,"url":"a"}`,
		`{}`,
		byteOrderMark+`{"id":7,"x":1,"x":2}`,
	),
		"1: 1|a", "2: 2|b", "4: 3|c", "5: 4|(null)", "6! id: the record has this key twice", "7! twice",
		`8! none of the record's keys ("user", "url") is a declared column ("id", "page")`, "9: (null)|(null)", "10: 7|(null)")
	if raw := string(d.Raw(1)); raw != ` { "page" : "b" , "x" : [1, {"id": 9}], "id" :  2 }` {
		t.Errorf("the raw row is %q", raw)
	}
	if raw := string(d.Rejects()[0].Raw); raw != `{"id":5,"id":6}` {
		t.Errorf("the raw reject is %q", raw)
	}
}

func TestJSONWithMoreKeysThanAreKept(t *testing.T) {
	long := strings.Repeat("k", 2*maxKeyLength)
	d := newTestDecoder(t, Options{}, col("a_name_of_some_length_1", tLong), col("a_name_of_some_length_2", tLong), col(long, tLong))
	var lines, want []string
	for i := range 2 * maxKeys {
		lines = append(lines, fmt.Sprintf(`{"a_name_of_some_length_%d":%d,"%s":7,"id%d":0}`, 1+i%2, i, long, i))
		want = append(want, fmt.Sprintf([]string{"%d: %d|(null)|7", "%d: (null)|%d|7"}[i%2], i+1, i))
	}
	expect(t, decodeLines(t, d, lines...), want...)
	if n := len(d.root.keys.byText); n > maxKeys {
		t.Errorf("%d keys are kept", n)
	}
}

// A decoder that has met no key scans each, so it shows what predicted and recalled keys must give.
func TestJSONKeysInAnyOrder(t *testing.T) {
	names := []string{"a", "ab", "a:b", "seven_1", "a_name_of_13_", "a_name_of_some_length_1", "a_name_of_some_length_2", "名前"}
	var fields []arrow.Field
	for _, name := range names[1:] {
		fields = append(fields, col(name, tLong))
	}
	random, warm := rand.New(rand.NewPCG(1, 1)), newTestDecoder(t, Options{}, fields...)
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))*random.IntN(2)] }
	accepted := 0
	for range 3000 {
		line, mark := "", "{"
		for _, i := range random.Perm(len(names))[random.IntN(len(names)):] {
			if random.IntN(30) == 0 {
				mark = pick("{", ",", "")
			}
			line, mark = line+fmt.Sprintf(`%s"%s"%s%d`, mark, names[i], pick(":", ": ", " :  "), i), pick(",", ", ", " ,")
		}
		got, want := decodeLines(t, warm, line+"}"), decodeLines(t, newTestDecoder(t, Options{}, fields...), line+"}")
		if !slices.Equal(got, want) {
			t.Fatalf("%s}: warm %q, cold %q", line, got, want)
		}
		accepted += len(warm.Offsets())
	}
	if accepted < 2000 || accepted == 3000 {
		t.Errorf("%d lines were accepted", accepted)
	}
}

func TestUnusedValuesAreCheckedInAnyOrder(t *testing.T) {
	values := strings.Fields(`0 7 10 00 01 1234567 12345678 123456789 -1 - 1.5 1. 1e3 1x true tru truee True null nul nulll false fals falsee [1] {} , "" " "é" "\n" "\x"`)
	for size := range 19 {
		text := strings.Repeat("x", size)
		for _, form := range []string{`"%s"`, `"%s`, `"%s,`, `"%s\"`, `"%s\","`, `"%s"x`, "\"%s\xff\"", "\"%s\t\"", "\"%s\t"} {
			values = append(values, fmt.Sprintf(form, text))
		}
	}
	random, warm := rand.New(rand.NewPCG(2, 2)), newTestDecoder(t, Options{}, col("used", tLong))
	for _, value := range append(values, "") {
		for range 20 {
			members := []string{`"used":5`, `"a":1`, `"b":"x"`, `"c":true`, `"a_name_of_some_length":null`, `"d":` + value}
			random.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
			line := "{" + strings.Join(members, ",") + "}"
			got := decodeLines(t, warm, line)
			if valid := json.Valid([]byte(line)) && utf8.ValidString(line); valid != slices.Equal(got, []string{"1: 5"}) || !valid && len(warm.Rejects()) != 1 {
				t.Fatalf("%s gives %q", line, got)
			}
		}
	}
}

func TestJSONSyntax(t *testing.T) {
	d := newTestDecoder(t, Options{}, col("a", tString))
	deep := func(levels int) string {
		return `{"a":"x","b":` + strings.Repeat("[", levels-1) + strings.Repeat("]", levels-1) + "}"
	}
	for line, want := range map[string]string{
		`{"a":"é\n\u00e9\ud83d\ude00\/"}`: "1: é\né😀/",
		`{"a":1.50}`:                      "1: 1.50",
		`{"a":{"b": [true]}}`:             `1: {"b": [true]}`,
		`{"a":"\ud83d"}`:                  "1! half of a surrogate pair",
		"{\"a\":\"caf\xe9\"}":             "1! set 'encoding'",
		"{\"a\":\"x\",\"b\":\"\xff\"}":    "1! byte 15 is not valid UTF-8",
		`{"a":"x","b":01}`:                "1! unexpected '1' at byte 15",
		`{"a":"x","b":NaN}`:               "1! only in quotes",
		`{"a":"x",}`:                      "1! unexpected '}'",
		`{"a":"x"`:                        "1! not closed",
		`{`:                               "1! pretty-printed",
		`{"a":"x"}{"a":"y"}`:              "1! followed by more text",
		`[{"a":"x"}]`:                     "1! JSON array",
		`a,b`:                             "1! needs 'format'",
		deep(MaxDepth):                    "1: x",
		deep(MaxDepth + 1):                "1! limit of 128 levels",
		deep(1 << 20):                     "1! limit of 128 levels",
	} {
		expect(t, decodeLines(t, d, line), want)
	}
}

func TestNestedValuesAreRolledBack(t *testing.T) {
	item := arrow.StructOf(arrow.Field{Name: "sku", Type: tString}, col("n", tInt))
	d := newTestDecoder(t, Options{},
		col("items", arrow.ListOf(item)), col("tags", arrow.MapOf(tInt, tBool)), col("blob", tBinary), arrow.Field{Name: "id", Type: tLong})
	lines := []string{
		`{"items":[{"sku":"a","n":1},null,{"SKU":"b"}],"tags":{"1":true,"2":null},"blob":"aGk=","id":1}`,
		`{"tags":{"3":false},"blob":"aGk","items":[{"sku":"c"},{"sku":"d","n":1.5}],"id":2}`,
		`{"items":[{"n":1}],"id":3}`,
		`{"tags":{"1":true,"01":true},"id":4}`,
		`{"items":[{"sku":"e"}]}`,
		`{"items":{"sku":"f"},"id":6}`,
		`{"blob":"!","id":7}`,
		`{"items":[ ],"tags":{ },"blob":null,"id":8}`,
		`{"items":[{"sku":"g"},],"id":9}`,
		`{"items":[{"sku":"h"}],"id":10}`,
	}
	for range 2 { // the second time, on used buffers
		expect(t, decodeLines(t, d, lines...),
			`1: [{"n":1,"sku":"a"},null,{"n":null,"sku":"b"}]|[{"key":1,"value":true},{"key":2,"value":null}]|aGk=|1`,
			`2! items[].n: "1.5" is not a whole number`, "3! items[].sku: has no value", "4! tags: the map has a key twice",
			"5! id: has no value, but is declared NOT NULL", "6! is not of type ARRAY", "7! not base64",
			"8: []|[]|(null)|8", "9! not valid JSON", `10: [{"n":null,"sku":"h"}]|(null)|(null)|10`)
	}
}

func TestJSONMessages(t *testing.T) {
	d := newTestDecoder(t, Options{}, col("a", tLong))
	const pretty = "{\n  \"a\": 1\n}"
	for i, message := range []string{pretty, "", "{\"a\":2}\n{\"a\":3}", `{"a":4}`} {
		d.JSONMessage([]byte(message), int64(10+i))
	}
	expect(t, outcomes(t, d), "10: 1", "11! is empty", "12! followed by more text", "13: 4")
	if raw := string(d.Raw(0)); raw != pretty {
		t.Errorf("the raw message is %q", raw)
	}
}

func TestPlainRowsAllocateNothing(t *testing.T) {
	fields := []arrow.Field{col("ts", tInstant), col("n", tInt), col("s", tString), col("x", tDouble), col("ok", tBool)}
	d := newTestDecoder(t, Options{Zone: zone(t, "Asia/Tokyo")}, fields...)
	json := terminate([]byte(`{"ts":"2026-01-05 03:04:05","n":1,"s":"東京\n","x":1e-3,"ok":true,"y":[1]}` + "\n" + `{"x":2.5,"s":"a"}`))
	csv := terminate([]byte("2026-01-05T03:04:05Z,1,\"a,b\",2.5,true\n2026/1/5 3:04,,東京,1e-3,no"))
	layout := &CSV{delimiter: ',', columns: []int{0, 1, 2, 3, 4}, named: 5, width: 5}
	if n := testing.AllocsPerRun(10, func() {
		d.Reset()
		d.JSONLines(json, 1)
		d.Reset()
		d.CSV(layout, csv, 1)
	}); n > 0 || len(d.Offsets()) != 2 {
		t.Errorf("%v allocations, %d rows", n, len(d.Offsets()))
	}
}
