package sourcetest

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/input/source"
)

// A Live is an open reader, and what it has logged.
type Live struct {
	source.Reader
	t       *testing.T
	Reasons []string // of the rejects so far

	mu  sync.Mutex
	log []string
}

// OpenLive opens a source, and closes it when the test ends.
func OpenLive(t *testing.T, cfg source.Config, from *source.Position) *Live {
	t.Helper()
	l := &Live{t: t}
	cfg.Log = func(news string) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.log = append(l.log, news)
	}
	var err error
	l.Reader, err = source.Open(t.Context(), cfg, from)
	Must(t, err)
	t.Cleanup(func() { Must(t, l.Close()) })
	return l
}

// Patience only keeps a broken test from hanging.
const Patience = time.Minute

// Until takes batches until a condition holds, and returns their records.
func (l *Live) Until(what string, holds func(records []string) bool) (records []string) {
	l.t.Helper()
	poll, deadline := time.NewTicker(2*time.Millisecond), time.After(Patience)
	defer poll.Stop()
	for !holds(records) {
		select {
		case b, open := <-l.Batches():
			if !open {
				l.t.Fatalf("waiting for %s, the reader ended after %q: %v", what, records, l.Err())
			}
			more, reasons := Describe(b)
			records, l.Reasons = append(records, more...), append(l.Reasons, reasons...)
			b.Done()
		case <-poll.C:
		case <-deadline:
			l.t.Fatalf("waiting for %s, got %q, with %+v and the log %q", what, records, l.Partitions(), l.Logged())
		}
	}
	return records
}

// CaughtUp tells whether every partition is.
func (l *Live) CaughtUp() bool {
	return !slices.ContainsFunc(l.Partitions(), func(p source.PartitionState) bool { return !p.CaughtUp })
}

// Expect takes these records and no others, and waits until nothing is left.
func (l *Live) Expect(want ...string) {
	l.t.Helper()
	got := l.Until("records", func(got []string) bool { return len(got) > len(want) || len(got) == len(want) && l.CaughtUp() })
	if !slices.Equal(got, want) {
		l.t.Fatalf("got %q\nwant %q\nthe log is %q", got, want, l.Logged())
	}
}

// Logged is the log so far.
func (l *Live) Logged() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Join(l.log, "\n")
}

// ExpectLog waits for news, before which no record may come.
func (l *Live) ExpectLog(part string) {
	l.t.Helper()
	if got := l.Until(part, func([]string) bool { return strings.Contains(l.Logged(), part) }); got != nil {
		l.t.Fatalf("got %q before the news of %q", got, part)
	}
}

// Rest takes what is left, and returns why the reader ended.
func (l *Live) Rest() (records []string, err error) {
	for b := range l.Batches() {
		more, _ := Describe(b)
		records = append(records, more...)
		b.Done()
	}
	return records, l.Err()
}

// PartBytes is a budget that a few hundred wide rows overrun.
const PartBytes = 64 << 10

// Wide gives a source so many columns that short records come in parts.
func Wide(cfg source.Config) source.Config {
	cfg.Columns, cfg.PartBytes = arrow.NewSchema(Numbered(100), nil), PartBytes
	return cfg
}

// Numbered makes the columns c0, c1 and so on.
func Numbered(count int) (fields []arrow.Field) {
	for i := range count {
		fields = append(fields, arrow.Field{Name: fmt.Sprint("c", i), Type: arrow.PrimitiveTypes.Int64, Nullable: true})
	}
	return fields
}

// ExpectSmallParts takes so many records, in order, in parts whose rows take little more than the budget.
func ExpectSmallParts(t *testing.T, r source.Reader, records int) {
	t.Helper()
	var offsets []int64
	for len(offsets) < records {
		b, open := <-r.Batches()
		if !open {
			t.Fatalf("after %d records: %v", len(offsets), r.Err())
		}
		for part := range b.Parts() {
			size := 500 * len(part.Rejects)
			for _, column := range part.Rows.Columns() {
				size += int(column.Data().SizeInBytes())
			}
			if size > 2*PartBytes {
				t.Fatalf("a part takes %d bytes", size)
			}
			offsets = append(offsets, part.Offsets...)
			for _, reject := range part.Rejects {
				offsets = append(offsets, reject.Offset)
			}
		}
		b.Done()
	}
	if len(offsets) != records || !slices.IsSorted(offsets) || offsets[records-1]-offsets[0] != int64(records-1) {
		t.Fatalf("got the offsets %v", offsets)
	}
}
