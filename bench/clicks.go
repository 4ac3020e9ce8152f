package main

import (
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"strconv"
	"time"
)

const (
	clicksPerSecond = 10_000
	clickDisorder   = 2 * time.Second
	clickUsers      = 100_000
	clickPages      = 1_000
	isoMillis       = "2006-01-02T15:04:05.000Z"
)

var firstEvent = time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)

var countries = []string{"BR", "CA", "DE", "ES", "FR", "GB", "IN", "JP", "MX", "US"}

type click struct {
	time              time.Time
	user, page, cents int64
	country           string
}

// clicks yields events in arrival order. Each is up to clickDisorder behind the clock.
func clicks(rows int) iter.Seq[click] {
	return func(yield func(click) bool) {
		random := rand.New(rand.NewPCG(1, 2))
		for i := range rows {
			elapsed := time.Duration(i)*(time.Second/clicksPerSecond) - time.Duration(random.Int64N(int64(clickDisorder)))
			if !yield(click{
				time:    firstEvent.Add(elapsed).Truncate(time.Millisecond),
				user:    random.Int64N(clickUsers),
				page:    random.Int64N(clickPages),
				cents:   random.Int64N(10_000),
				country: countries[random.IntN(len(countries))],
			}) {
				return
			}
		}
	}
}

// jsonClicks has about 95 bytes a line.
var jsonClicks = dataset{name: "clicks.jsonl", write: func(w io.Writer, rows int) error {
	var line []byte
	for c := range clicks(rows) {
		line = c.time.AppendFormat(append(line[:0], `{"ts":"`...), isoMillis)
		line = strconv.AppendInt(append(line, `","user_id":`...), c.user, 10)
		line = strconv.AppendInt(append(line, `,"page":"/p/`...), c.page, 10)
		line = append(append(line, `","country":"`...), c.country...)
		line = strconv.AppendFloat(append(line, `","amount":`...), float64(c.cents)/100, 'f', -1, 64)
		line = append(line, "}\n"...)
		if _, err := w.Write(line); err != nil {
			return err
		}
	}
	return nil
}}

var csvClicks = dataset{name: "clicks.csv", write: func(w io.Writer, rows int) error {
	_, err := io.WriteString(w, "ts,user_id,page,country,amount\n")
	for c := range clicks(rows) {
		if err != nil {
			break
		}
		_, err = fmt.Fprintf(w, "%s,%d,/p/%d,%s,%g\n", c.time.Format(isoMillis), c.user, c.page, c.country, float64(c.cents)/100)
	}
	return err
}}

var parquetClicks = dataset{name: "clicks.parquet", from: &clicksInJSON}
