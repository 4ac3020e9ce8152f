package main

import (
	"fmt"
	"io"
	"math/rand/v2"
	"time"
)

// An online auction, after the description of the Nexmark benchmark. Of 50 events, one is a new
// person, three are auctions and 46 are bids. Half of the bids go to a hot auction, and three
// in four come from a hot bidder; which ones are hot moves on every hundred ids.
var auctions = events{
	dataset: dataset{name: "auctions.jsonl", write: writeAuctions},
	rows:    5_000_000,
	columns: "person ROW<id BIGINT, name STRING, city STRING>, auction ROW<id BIGINT, seller BIGINT, category BIGINT, reserve BIGINT>, " +
		"bid ROW<auction BIGINT, bidder BIGINT, price BIGINT, channel STRING>",
	scan: readJSON(`{ts: 'TIMESTAMP', person: 'STRUCT(id BIGINT, name VARCHAR, city VARCHAR)',
  auction: 'STRUCT(id BIGINT, seller BIGINT, category BIGINT, reserve BIGINT)',
  bid: 'STRUCT(auction BIGINT, bidder BIGINT, price BIGINT, channel VARCHAR)'}`),
}

func writeAuctions(w io.Writer, rows int) error {
	random := rand.New(rand.NewPCG(3, 4))
	var people, items int64
	pick := func(newest, active int64, hotShare float64) int64 {
		if random.Float64() < hotShare {
			return newest / 100 * 100
		}
		return newest - random.Int64N(min(newest, active))
	}
	for i := range rows {
		var event string
		switch {
		case i%50 == 0:
			people++
			event = fmt.Sprintf(`"person":{"id":%d,"name":"user-%x","city":"%s"}`, people, random.Uint32(), countries[random.IntN(len(countries))])
		case i%50 <= 3:
			items++
			event = fmt.Sprintf(`"auction":{"id":%d,"seller":%d,"category":%d,"reserve":%d}`, items, pick(people, 1000, 0.75),
				random.IntN(5), random.IntN(1_000_000))
		default:
			event = fmt.Sprintf(`"bid":{"auction":%d,"bidder":%d,"price":%d,"channel":"channel-%d"}`,
				pick(items, 100, 0.5), pick(people, 1000, 0.75), random.IntN(100_000_000), random.IntN(100))
		}
		at := firstEvent.Add(time.Duration(i) * (time.Second / clicksPerSecond))
		if _, err := fmt.Fprintf(w, `{"ts":"%s",%s}`+"\n", at.Format(isoMillis), event); err != nil {
			return err
		}
	}
	return nil
}

var auctionViews = []view{
	{"people", "SELECT ts, e.person.id AS id, e.person.name AS name FROM events AS e WHERE e.person.id IS NOT NULL"},
	{"auctions", "SELECT ts, e.auction.seller AS seller FROM events AS e WHERE e.auction.id IS NOT NULL"},
	{"bids", "SELECT ts, e.bid.auction AS auction, e.bid.bidder AS bidder, " +
		"e.bid.price AS price FROM events AS e WHERE e.bid.auction IS NOT NULL"},
}

func init() {
	const (
		bounds   = "window_start, window_end"
		sameTime = "a.window_start = b.window_start AND a.window_end = b.window_end"
		counts   = "SELECT " + bounds + ", auction, count(*) AS bids FROM TABLE(HOP(TABLE bids, DESCRIPTOR(ts), INTERVAL '2' SECOND, " +
			"INTERVAL '10' SECOND)) GROUP BY " + bounds + ", auction"
		startMS = "epoch_ms(ts) // 10000 * 10000 AS start_ms"
	)
	tumble := func(table string) string {
		return "TABLE(TUMBLE(TABLE " + table + ", DESCRIPTOR(ts), INTERVAL '10' SECOND))"
	}
	for _, w := range []streamWorkload{{
		name: "nexmark_q5", // the auctions with the most bids
		query: "SELECT a.window_start, a.window_end, a.auction, a.bids FROM (" + counts + ") AS a JOIN (SELECT " + bounds +
			", max(bids) AS most FROM (" + counts + ") GROUP BY " + bounds +
			") AS b ON " + sameTime + " AND a.bids >= b.most",
		result: "SELECT epoch_ms(window_start) AS start_ms, auction, bids FROM result",
		batch: `SELECT pane - back AS start_ms, auction, sum(n) AS bids
  FROM (SELECT epoch_ms(ts) // 2000 * 2000 AS pane, auction, count(*) AS n FROM bids GROUP BY 1, 2),
  range(0, 10000, 2000) AS panes(back) GROUP BY 1, 2 QUALIFY sum(n) = max(sum(n)) OVER (PARTITION BY start_ms)`,
	}, {
		name: "nexmark_q7", // the highest bids
		query: "SELECT a.window_start, a.window_end, a.auction, a.bidder, a.price FROM (SELECT * FROM " + tumble("bids") +
			") AS a JOIN (SELECT " + bounds + ", max(price) AS price FROM " + tumble("bids") +
			" GROUP BY " + bounds + ") AS b ON " + sameTime + " AND a.price = b.price",
		result: "SELECT epoch_ms(window_start) AS start_ms, auction, bidder, price FROM result",
		batch: "WITH b AS MATERIALIZED (SELECT " + startMS + ", auction, bidder, price FROM bids) " +
			"SELECT * FROM b WHERE (start_ms, price) IN (SELECT start_ms, max(price) FROM b GROUP BY 1)",
	}, {
		name: "nexmark_q8", // new people who opened an auction
		query: "SELECT a.window_start, a.window_end, a.id, a.name FROM (SELECT " + bounds + ", id, name FROM " + tumble("people") +
			" GROUP BY " + bounds + ", id, name) AS a JOIN (SELECT " +
			bounds + ", seller FROM " + tumble("auctions") + " GROUP BY " + bounds + ", seller) AS b ON " + sameTime + " AND a.id = b.seller",
		result: "SELECT epoch_ms(window_start) AS start_ms, id, name FROM result",
		batch:  "SELECT DISTINCT " + startMS + ", id, name FROM people WHERE (start_ms, id) IN (SELECT " + startMS + ", seller FROM auctions)",
	}, {
		name: "nexmark_q11", // the bids in each session of a bidder
		query: "SELECT " + bounds + ", bidder, count(*) AS events FROM TABLE(SESSION(TABLE bids PARTITION BY bidder, DESCRIPTOR(ts), " +
			"INTERVAL '10' SECOND)) GROUP BY " + bounds + ", bidder",
		result: "SELECT epoch_ms(window_start) AS start_ms, bidder, events FROM result",
		batch:  sessionsOf("bidder", "bids", 10_000),
	}} {
		w.input, w.views, w.onFlink = auctions, auctionViews, true
		registerStream(w)
	}
}
