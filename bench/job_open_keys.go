package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
)

// What an epoch costs that touches 1,000 open keys, among few and among many. Key n first comes at millisecond n,
// and stays open for as many milliseconds as there are keys. So each epoch also closes the oldest.
func init() {
	register(workload{"job_open_keys", func(b *bench) (lines []line, err error) {
		for _, sessions := range []bool{false, true} {
			few, fewBytes, err := b.epochsAmongKeys(b.scaled(100_000), sessions)
			if err != nil {
				return nil, err
			}
			many, manyBytes, err := b.epochsAmongKeys(b.scaled(10_000_000), sessions)
			if err != nil {
				return nil, err
			}
			many.ratio = many.over(few.usage)
			many.note += fmt.Sprintf("; %.2f times the bytes of the line above", manyBytes/fewBytes)
			lines = append(lines, few, many)
		}
		return lines, nil
	}})
}

func (b *bench) epochsAmongKeys(keys int, sessions bool) (line, float64, error) {
	const touched, step, loaded = 1000, 200, 500_000 // step is the milliseconds, and new keys, of an epoch
	address, err := freeAddress()
	if err != nil {
		return line{}, 0, err
	}
	open := fmt.Sprintf("INTERVAL '%d' MILLISECOND", keys)
	kind, watermark, window := "tumbling", "ts - "+open, fmt.Sprintf("TUMBLE(TABLE s, DESCRIPTOR(ts), INTERVAL '%d' MILLISECOND)", step)
	if sessions {
		kind, watermark, window = "sessions", "ts", "SESSION(TABLE s PARTITION BY k, DESCRIPTOR(ts), "+open+")"
	}
	job := fmt.Sprintf(`CREATE TABLE s (ts TIMESTAMP, k STRING, WATERMARK FOR ts AS %s)
WITH ('connector' = 'http', 'listen' = '%s', 'timestamp.format' = 'epoch_ms');
CREATE TABLE bench.counts AS SELECT window_start, window_end, k, count(*) AS n FROM %s GROUP BY ALL`, watermark, address, window)

	random, next, sent := rand.New(rand.NewPCG(1, 1)), 0, 0
	send := func(ctx context.Context, fresh, again int) error {
		var body strings.Builder
		for range again { // of the newer half, so that it is still open
			key, at := next-1-random.IntN(keys/2), next
			if !sessions {
				at = key
			}
			fmt.Fprintf(&body, `{"ts":%d,"k":"visitor %d"}`+"\n", at, key)
		}
		for end := next + fresh; next < end; next++ {
			fmt.Fprintf(&body, `{"ts":%d,"k":"visitor %[1]d"}`+"\n", next)
		}
		sent += fresh + again
		return post(ctx, address, body.String(), "")
	}
	l, bytes, err := b.measureEpochs(job, 0, b.scaled(130), b.scaled(100), func(ctx context.Context, _ int) error {
		for next < keys {
			if err := send(ctx, min(loaded, keys-next), 0); err != nil {
				return err
			}
		}
		return send(ctx, step, touched-step)
	})
	if err != nil {
		return line{}, 0, err
	}
	l.step = fmt.Sprintf("%s, %s keys", kind, grouped(keys))
	var closed, counted int
	if err := b.numbers("SELECT count(*), sum(n) FROM bench.counts", &closed, &counted); err != nil {
		return line{}, 0, err
	}
	if most := next - keys; closed == 0 || closed > most || !sessions && closed < most-step || counted < closed || counted > sent {
		err = fmt.Errorf("%s: %d keys with %d events have closed, of %d that could", kind, closed, counted, most)
	}
	return l, bytes, err
}
