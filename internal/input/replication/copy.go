package replication

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// Rows takes the copied rows of one range.
type Rows struct {
	text  []byte
	count int64
	limit int
	send  func(*Rows) error
}

// Write adds one row: a line with no Op, and with its line feed.
func (r *Rows) Write(line []byte) (int, error) {
	r.text, r.count = append(r.text, line...), r.count+1
	if len(r.text) < r.limit {
		return len(line), nil
	}
	return len(line), r.send(r)
}

// piece is some rows of a range, and says whether they are its last.
type piece struct {
	text   []byte
	rows   int64
	number int
	last   bool
}

// buffers holds the memory of pieces that the job is through with.
var buffers sync.Pool

func buffer() []byte {
	if text, ok := buffers.Get().(*[]byte); ok {
		return (*text)[:0]
	}
	return nil
}

// CopyRanges has up to Copiers workers read a table's ranges, and submits their rows as batches that are Open.
// fresh says that no row has the key of an earlier one. After each batch, progress is told how many of
// the first ranges are whole, and how many rows there have been. A range that fits a batch never keeps its reader waiting.
func (f *Feed[H]) CopyRanges(
	ctx context.Context, layout *Layout, ranges int, fresh bool,
	read func(ctx context.Context, worker, number int, out *Rows) error, progress func(done int, rows int64) error,
) (rows int64, err error) {
	if err := f.Spill(ctx); err != nil {
		return 0, err
	}
	reading, cancel := context.WithCancel(ctx)
	defer cancel()
	workers, reading := errgroup.WithContext(reading)
	pieces, next := make(chan piece), atomic.Int64{}
	for worker := range min(f.Options.Copiers, ranges) {
		workers.Go(func() error {
			for number := int(next.Add(1)) - 1; number < ranges; number = int(next.Add(1)) - 1 {
				if err := f.readRange(reading, pieces, number, func(out *Rows) error { return read(reading, worker, number, out) }); err != nil {
					return err
				}
			}
			return nil
		})
	}
	failed := make(chan error, 1)
	go func() {
		failed <- workers.Wait()
		close(pieces)
	}()
	done, whole := 0, map[int]bool{}
	for p := range pieces {
		if err != nil {
			continue
		}
		for whole[p.number] = p.last; whole[done]; done++ {
			delete(whole, done)
		}
		rows += p.rows
		err = f.submit(ctx, layout, p.text, p.rows, fresh)
		if err == nil {
			err = progress(done, rows)
		}
		if err != nil {
			cancel()
		}
	}
	if failure := <-failed; err == nil {
		err = failure
	}
	return rows, err
}

func (f *Feed[H]) readRange(ctx context.Context, pieces chan<- piece, number int, read func(*Rows) error) error {
	send := func(r *Rows, last bool) error {
		select {
		case pieces <- piece{r.text, r.count, number, last}:
		case <-ctx.Done():
			return ctx.Err()
		}
		r.text, r.count = nil, 0
		return nil
	}
	out := &Rows{text: buffer(), limit: 2 * f.BatchBytes, send: func(r *Rows) error { return send(r, false) }}
	if err := read(out); err != nil {
		return err
	}
	return send(out, true)
}
