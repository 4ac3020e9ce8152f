package main

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"time"
)

// A schema is events of another shape and spelling, at the times of the clicks, and a question to them.
type schema struct {
	name, columns, types string
	key, aggregates      string
	record               func(c click, i int, random *rand.Rand) string
}

var agents = []string{"Mozilla/5.0 (X11; Linux x86_64; rv:133.0) Gecko/20100101 Firefox/133.0", "curl/8.11.1", "okhttp/4.12.0",
	"Mozilla/5.0 (iPhone; CPU iPhone OS 18_2 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Mobile/15E148"}

var schemas = []schema{{
	"sensors", "device STRING, reading DOUBLE, counter BIGINT, ok BOOLEAN",
	"ts: 'TIMESTAMP', device: 'VARCHAR', reading: 'DOUBLE', counter: 'BIGINT', ok: 'BOOLEAN'",
	"device", "avg(reading) AS a, max(counter) AS b",
	func(c click, i int, random *rand.Rand) string {
		return fmt.Sprintf(`{"device":"sensor-%04d","reading":%.3f,"ts":"%s","counter":%d,"ok":%t}`,
			c.page, 12+random.NormFloat64()*9, c.time.Format("2006-01-02 15:04:05.000000"), i, random.IntN(20) > 0)
	},
}, {
	"orders", "order_id BIGINT, shop INT, total DECIMAL(10, 2), coupon STRING",
	"ts: 'TIMESTAMPTZ', order_id: 'BIGINT', shop: 'INT', total: 'DECIMAL(10, 2)', coupon: 'VARCHAR'",
	"shop", "sum(total) AS a, count(coupon) AS b",
	func(c click, i int, random *rand.Rand) string {
		return fmt.Sprintf(`{"order_id": %d, "shop": %d, "total": %d.%02d, "coupon": %s, "ts": "%s"}`, 9_000_000_000+i, c.page, c.cents/25, c.cents%100,
			[]string{"null", `"WINTER"`}[random.IntN(10)/9], c.time.In(time.FixedZone("", 9*3600)).Format("2006-01-02T15:04:05.000-07:00"))
	},
}, {
	"requests", "path STRING, status INT, bytes BIGINT, agent STRING",
	"ts: 'TIMESTAMP', path: 'VARCHAR', status: 'INT', bytes: 'BIGINT', agent: 'VARCHAR'",
	"status", "count(*) AS a, sum(bytes)::BIGINT AS b",
	func(c click, _ int, random *rand.Rand) string {
		return fmt.Sprintf(`{"ts":"%s","path":"/api/items/%d?page=%d","status":%d,"bytes":%d,"agent":"%s"}`, c.time.Format(isoMillis), c.user, c.page%9,
			[]int{200, 200, 200, 200, 200, 304, 404, 500}[random.IntN(8)], c.cents*c.page/50, agents[random.IntN(len(agents))])
	},
}}

func (s schema) workload() streamWorkload {
	write := func(w io.Writer, rows int) (err error) {
		random, i := rand.New(rand.NewPCG(7, 8)), 0
		for c := range clicks(rows) {
			if _, err = io.WriteString(w, s.record(c, i, random)+"\n"); err != nil {
				break
			}
			i++
		}
		return err
	}
	return streamWorkload{
		input:  events{dataset{name: s.name + ".jsonl", write: write}, clickRows, s.columns, readJSON("{" + s.types + "}")},
		query:  fmt.Sprintf("SELECT window_start, window_end, %s, %s FROM %s GROUP BY window_start, window_end, %[1]s", s.key, s.aggregates, tenSeconds),
		result: "SELECT epoch_ms(window_start) AS start_ms, " + s.key + ", a, b FROM result",
		batch:  "SELECT epoch_ms(ts) // 10000 * 10000 AS start_ms, " + s.key + ", " + s.aggregates + " FROM events GROUP BY 1, 2",
	}
}

func init() {
	register(workload{"tumble_schemas", func(b *bench) (lines []line, err error) {
		var ratios []usage
		for _, s := range schemas {
			w := s.workload()
			more, err := w.run(b)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", s.name, err)
			}
			more[0].step = s.name + ", Serac"
			lines, ratios = slices.Concat(lines, more), append(ratios, more[1].ratio)
			_ = os.Remove(w.input.path(b, more[0].rows)) // it is made again if need be
		}
		last := &lines[len(lines)-2]
		last.figure = medians(ratios).cpu
		lines[len(lines)-1].note = "the median of the three is " + short(last.figure)
		return lines, nil
	}})
}
