package main

import (
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
)

// wideClicks is the clicks in another shape: 30 fields, nested, with escapes and Japanese text.
// Each record has its keys in an order of its own, and lacks some.
var wideClicks = events{
	dataset: dataset{name: "wide.jsonl", write: writeWide},
	rows:    2_000_000,
	columns: clickColumns + ", title STRING, device ROW<os STRING, width BIGINT>",
	scan:    readJSON(strings.TrimSuffix(clickTypes, "}") + ", title: 'VARCHAR', device: 'STRUCT(os VARCHAR, width BIGINT)'}"),
}

var titles = []string{`東京の天気予報`, `\"新着\" ニュース一覧`, `Caf\u00e9 menu\tand prices`, `C:\\Users\\guest`, `商品の詳細ページ\n在庫あり`, `Search results`}

func writeWide(w io.Writer, rows int) error {
	random := rand.New(rand.NewPCG(5, 6))
	var fields []string
	for c := range clicks(rows) {
		fields = append(fields[:0], `"ts":"`+c.time.Format(isoMillis)+`"`, fmt.Sprintf(`"page":"/ページ/%d"`, c.page),
			fmt.Sprintf(`"amount":%g`, float64(c.cents)/100))
		sometimes := func(format string, args ...any) {
			if random.IntN(10) > 0 {
				fields = append(fields, fmt.Sprintf(format, args...))
			}
		}
		sometimes(`"user_id":%d`, c.user)
		sometimes(`"country":"%s"`, c.country)
		sometimes(`"title":"%s"`, titles[random.IntN(len(titles))])
		sometimes(`"device":{"width":%d,"os":"os-%d","touch":%t}`, 320+random.IntN(2000), random.IntN(5), random.IntN(2) == 0)
		sometimes(`"geo":{"lat":%.4f,"lon":%.4f,"place":{"name":"大阪市","zip":null}}`, random.Float64()*90, random.Float64()*180)
		sometimes(`"tags":["a%d","b%d"]`, random.IntN(50), random.IntN(50))
		for i := range 7 {
			sometimes(`"metric_%d":%d`, i, random.IntN(100_000))
			sometimes(`"label_%d":"v%x"`, i, random.Uint32())
			sometimes(`"flag_%d":%t`, i, random.IntN(2) == 0)
		}
		random.Shuffle(len(fields), func(i, j int) { fields[i], fields[j] = fields[j], fields[i] })
		if _, err := io.WriteString(w, "{"+strings.Join(fields, ",")+"}\n"); err != nil {
			return err
		}
	}
	return nil
}
