package decode

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"
)

var plainFields = []arrow.Field{
	col("s", tString), col("n", tLong), col("a_name_of_twenty_bytes", tInt), col("x", tDouble),
	col("d", &arrow.Decimal128Type{Precision: 6, Scale: 2}), col("t", tInstant), col("w", &arrow.TimestampType{Unit: arrow.Microsecond}),
	col("f", arrow.FixedWidthTypes.Boolean), col("o", tInstant), col("ns", tString), col("nd", &arrow.Decimal128Type{Precision: 30, Scale: 20}),
}

const (
	plainJSON = `{"s":"some text","n":-12345678901,"a_name_of_twenty_bytes":2147483647,"x":-0.125,"u":"ab","v":10,"d":1234.5,` +
		`"t":"2026-01-05T03:04:05.678Z","w":"2026-01-05 03:04:59","f":false,"o":"2026-01-05T03:04:05-09:30","ns":null,"nd":null,` +
		`"yes":true,"no":false,"none":null,"spaced": 7}`
	plainCSV = `some text,-12345678901,2147483647,-0.125,1234.5,2026-01-05 03:04:05.678,2026-01-05 03:04:59,true,2026-01-05T03:04:05+01:00,null,0`
)

// expectPlainAgrees holds a decoder that has just read usual lines, and so tries plainValues, to one that does not.
func expectPlainAgrees(t *testing.T, json, csv string) {
	zone, err := time.LoadLocation("Asia/Tokyo")
	require.NoError(t, err)
	fresh := func() *Decoder { return newTestDecoder(t, Options{Zone: zone}, plainFields...) }
	cold, warm := fresh(), fresh()
	decodeLines(t, warm, strings.Repeat(plainJSON+"\n", 9))
	twice := json + "\n" + plainJSON // what a refused line leaves behind would show in the next
	require.Equal(t, decodeLines(t, cold, json), decodeLines(t, warm, json), json)
	require.Equal(t, decodeLines(t, fresh(), twice), decodeLines(t, warm, twice), json)

	layout := &CSV{delimiter: ',', columns: []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10}, named: 11, width: 11}
	cold, warm = fresh(), fresh()
	warm.CSV(layout, []byte(strings.Repeat(plainCSV+"\n", 9)), 1)
	warm.Reset()
	warm.CSV(layout, []byte(csv), 1)
	if cold.admit([]byte(csv)); csv != "" {
		cold.csvRecord(layout, cold.text, 0, 1)
	}
	require.Equal(t, outcomes(t, cold), outcomes(t, warm), csv)
}

func TestPlainValuesAreReadAsAnyOthers(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const characters = "0001959..--+e \"\\,:}Zé\t\r"
	mutated := func(line string) string {
		for range 1 + random.IntN(2) {
			at := random.IntN(len(line))
			line = line[:at] + strings.Repeat(string([]rune(characters)[random.IntN(len(characters)-1)]), random.IntN(3)) +
				line[min(at+random.IntN(4), len(line)):]
		}
		return line
	}
	for range 3000 {
		expectPlainAgrees(t, mutated(plainJSON), mutated(plainCSV))
		members := strings.Split(plainJSON[1:len(plainJSON)-1], ",")
		random.Shuffle(len(members)-1, func(i, j int) { members[i+1], members[j+1] = members[j+1], members[i+1] })
		expectPlainAgrees(t, mutated("{"+strings.Join(members, ",")+"}"), plainCSV)
	}
	for _, value := range strings.Fields(`, " "" """ "a,b" "a"b" "\" "é" 0 00 01 10 -1 1. 1.5 1e3 t true truee true` + "\x00" + ` null false fals [] {}`) {
		for _, key := range []string{`"u":`, `"spaced": `, `"spaced":  `} {
			expectPlainAgrees(t, `{"s":"",`+key+value+`,"n":1,`+key+value+`}`, plainCSV)
		}
	}
}

func FuzzPlainValues(f *testing.F) {
	f.Add(plainJSON, plainCSV)
	f.Fuzz(func(t *testing.T, json, csv string) {
		if strings.Contains(json+csv, "\n") {
			t.Skip()
		}
		expectPlainAgrees(t, json, csv)
	})
}

func BenchmarkUsualLines(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	var json, csv []byte
	for i := range 50_000 {
		values := []any{time.UnixMilli(int64(i)).UTC().Format("2006-01-02T15:04:05.000Z"), random.IntN(100_000), random.IntN(1000), float64(random.IntN(10_000)) / 100}
		json = fmt.Appendf(json, `{"t":"%s","n":%d,"s":"/p/%d","c":"DE","x":%g}`+"\n", values...)
		csv = fmt.Appendf(csv, "%s,%d,/p/%d,DE,%g\n", values...)
	}
	json, csv = terminate(json), terminate(csv)
	d := newTestDecoder(b, Options{}, col("t", tInstant), col("n", tLong), col("s", tString), col("c", tString), col("x", tDouble))
	layout := &CSV{delimiter: ',', columns: []int{0, 1, 2, 3, 4}, named: 5, width: 5}
	for name, read := range map[string]func(){"json": func() { d.JSONLines(json, 1) }, "csv": func() { d.CSV(layout, csv, 1) }} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				d.Reset()
				read()
			}
			require.Len(b, d.Offsets(), 50_000)
		})
	}
}
