package source

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// A live is an open reader, and what it has logged.
type live struct {
	Reader
	t       *testing.T
	reasons []string

	mu  sync.Mutex
	log []string
}

func openLive(t *testing.T, cfg Config, from *Position) *live {
	t.Helper()
	l := &live{t: t}
	cfg.Log = func(news string) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.log = append(l.log, news)
	}
	var err error
	l.Reader, err = Open(t.Context(), cfg, from)
	must(t, err)
	t.Cleanup(func() { must(t, l.Close()) })
	return l
}

// patience only keeps a broken test from hanging.
const patience = time.Minute

// until takes batches until a condition holds, and returns their records.
func (l *live) until(what string, holds func(records []string) bool) (records []string) {
	l.t.Helper()
	poll, deadline := time.NewTicker(2*time.Millisecond), time.After(patience)
	defer poll.Stop()
	for !holds(records) {
		select {
		case b, open := <-l.Batches():
			if !open {
				l.t.Fatalf("waiting for %s, the reader ended after %q: %v", what, records, l.Err())
			}
			more, reasons := describe(b)
			records, l.reasons = append(records, more...), append(l.reasons, reasons...)
			b.Done()
		case <-poll.C:
		case <-deadline:
			l.t.Fatalf("waiting for %s, got %q, with %+v and the log %q", what, records, l.Partitions(), l.logged())
		}
	}
	return records
}

func (l *live) caughtUp() bool {
	return !slices.ContainsFunc(l.Partitions(), func(p PartitionState) bool { return !p.CaughtUp })
}

// expect takes these records and no others, and waits until nothing is left.
func (l *live) expect(want ...string) {
	l.t.Helper()
	got := l.until("records", func(got []string) bool { return len(got) > len(want) || len(got) == len(want) && l.caughtUp() })
	if !slices.Equal(got, want) {
		l.t.Fatalf("got %q\nwant %q\nthe log is %q", got, want, l.logged())
	}
}

func (l *live) logged() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Join(l.log, "\n")
}

// expectLog waits for news, before which no record may come.
func (l *live) expectLog(part string) {
	l.t.Helper()
	if got := l.until(part, func([]string) bool { return strings.Contains(l.logged(), part) }); got != nil {
		l.t.Fatalf("got %q before the news of %q", got, part)
	}
}

// rest takes what is left, and returns why the reader ended.
func (l *live) rest() (records []string, err error) {
	for b := range l.Batches() {
		more, _ := describe(b)
		records = append(records, more...)
		b.Done()
	}
	return records, l.Err()
}

func liveConfig(options ...string) Config {
	cfg := Config{Name: "s", Columns: testColumns, Options: map[string]string{}}
	for pair := range slices.Chunk(options, 2) {
		cfg.Options[pair[0]] = pair[1]
	}
	return cfg
}
