package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"serac/internal/input/decode"
)

const (
	// keptKeys is how many idempotency keys a position remembers.
	keptKeys = 10_000
	keySize  = 16
	// maxWaiting bounds the callers that wait for a commit.
	maxWaiting     = 4096
	maxConnections = 2 * maxWaiting
	// gatherTime is how long a small request waits for others to share its batch.
	gatherTime = 20 * time.Millisecond
	// lastAnswers is how long Close waits for answers to be sent.
	lastAnswers = 2 * time.Second
)

// A keyDigest stands for an idempotency key, which may itself be private.
type keyDigest [keySize]byte

// A post is an accepted request. It goes from queued to done with its batch, to
// covered with a Position, and is answered when that is Committed.
type post struct {
	text       []byte       // whole lines
	records    *jsonRecords // of a body that is a document, whose lines are then these
	layout     *decode.CSV
	transcoded bool
	lines      int64
	key        *keyDigest
	size       int // of the memory that it holds

	first    int64 // the offset of its first line
	outcome  outcome
	answered chan struct{}
}

// An outcome is the body of the answer 200.
type outcome struct {
	Accepted    int    `json:"accepted"`
	Rejected    int    `json:"rejected"`
	FirstReason string `json:"first_reason,omitempty"`
	Duplicate   bool   `json:"duplicate,omitempty"`
}

type httpReader struct {
	*pipeline
	server    *http.Server
	arrived   chan struct{}
	closed    chan struct{}
	closeOnce sync.Once
	unpacking chan struct{} // bounds the bodies that are being decompressed

	// The pipeline's lock guards the rest.
	queued, done, covered []*post
	// keys has those of the position, with no post, and those that are not yet committed.
	keys     map[keyDigest]*post
	held     int // bytes of bodies
	waiting  int
	refusing bool
}

func openHTTP(ctx context.Context, p *pipeline) (Reader, error) {
	if len(p.position.Keys)%keySize != 0 {
		return nil, errors.New("its stored position is damaged")
	}
	listener, err := net.Listen("tcp", p.listen)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %s; stop what listens there, or change 'listen'", p.shown("listen"), p.explain(err))
	}
	r := &httpReader{
		pipeline: p, arrived: make(chan struct{}, 1), closed: make(chan struct{}), unpacking: make(chan struct{}, 2),
		keys: map[keyDigest]*post{},
	}
	for key := range slices.Chunk(p.position.Keys, keySize) {
		r.keys[keyDigest(key)] = nil
	}
	r.server = &http.Server{
		Handler: r, ReadHeaderTimeout: headerTimeout, ReadTimeout: bodyTimeout, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: log.New(io.Discard, "", 0),
	}
	served := make(chan error, 1)
	p.partition, p.holds = connectorHTTP, true
	p.start(ctx, func(ctx context.Context) error { return r.produce(ctx, served) })
	go func() { served <- r.server.Serve(netutil.LimitListener(listener, maxConnections)) }()
	address := p.shown("listen")
	if address == p.listen || strings.HasSuffix(p.listen, ":0") {
		address = listener.Addr().String()
	}
	p.logf("listening on http://%s", address)
	return r, nil
}

func (r *httpReader) produce(ctx context.Context, served <-chan error) error {
	lines, read := r.position.Lines, int64(0) // no batch exists yet that could move it
	for {
		posts, last := r.takeQueued()
		if len(posts) > 0 {
			for _, p := range posts {
				p.first, lines, read = lines+1, lines+p.lines, read+int64(len(p.text))
			}
			if err := r.submitPosts(ctx, posts, lines, read); err != nil {
				return err
			}
			continue
		}
		if last {
			return nil
		}
		select {
		case <-r.arrived:
			_ = sleep(r.stopping, gatherTime) // a stop only cuts it short
		case <-r.stopping.Done():
		case err := <-served:
			return fmt.Errorf("the listener failed: %s", r.explain(err))
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

// takeQueued returns the posts of the next batch. A post is never split, so that
// it is committed whole or not at all. last says that no more will be accepted.
func (r *httpReader) takeQueued() (posts []*post, last bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.refusing = r.stopping.Err() != nil
	count := 0
	for size, lines := 0, int64(0); count < len(r.queued) && size < r.BatchBytes && lines < maxBatchLines; count++ {
		size, lines = size+len(r.queued[count].text), lines+r.queued[count].lines
	}
	posts, r.queued = r.queued[:count:count], r.queued[count:]
	r.drained = count == 0
	return posts, r.refusing
}

func (r *httpReader) submitPosts(ctx context.Context, posts []*post, lines, read int64) error {
	b := &Batch{Partition: connectorHTTP, Origin: connectorHTTP, workspace: r.takeWorkspace(), unit: "line", progress: read}
	b.leave = func() { tally(b, posts) }
	b.advance = func(at *position) {
		at.Lines = lines
		for _, p := range posts {
			r.remember(at, p.key)
			r.held, p.text, p.records = r.held-p.size, nil, nil
		}
		r.done = append(r.done, posts...)
	}
	var left []filler
	for _, p := range posts {
		left = append(left, p.filler())
	}
	return r.submitParts(ctx, b, func(d *decode.Decoder) bool {
		for len(left) > 0 && !d.Full() && !left[0](d) {
			left = left[1:]
		}
		return len(left) > 0
	})
}

func (p *post) filler() filler {
	switch {
	case p.records != nil:
		p.records.count(p.first)
		return p.records.decode
	case p.layout != nil:
		return lines(p.layout, p.transcoded, p.text[p.layout.Start:], p.first+countLines(p.text[:p.layout.Start]))
	}
	return lines(nil, p.transcoded, p.text, p.first)
}

// tally gives each post its share of one part's rows and rejects.
func tally(b *Batch, posts []*post) {
	rejects := slices.Concat(b.Rejects, b.refusals)
	slices.SortStableFunc(rejects, func(x, y Reject) int { return cmp.Compare(x.Offset, y.Offset) })
	rejects = slices.CompactFunc(rejects, func(x, y Reject) bool { return x.Offset == y.Offset })
	rows := b.Offsets
	for _, p := range posts {
		end := p.first + p.lines
		count, _ := slices.BinarySearch(rows, end)
		own, unit := rows[:count], "line"
		if p.records != nil {
			unit = "record"
		}
		p.outcome.Accepted += count
		for rows = rows[len(own):]; len(rejects) > 0 && rejects[0].Offset < end; rejects = rejects[1:] {
			if p.outcome.Rejected++; p.outcome.Rejected == 1 {
				p.outcome.FirstReason = fmt.Sprintf("%s %d: %s", unit, rejects[0].Offset-p.first+1, rejects[0].Reason)
			}
			if _, decoded := slices.BinarySearch(own, rejects[0].Offset); decoded {
				p.outcome.Accepted--
			}
		}
	}
}

// remember adds a key to the position, and forgets the oldest beyond the bound.
func (r *httpReader) remember(at *position, key *keyDigest) {
	if key == nil {
		return
	}
	at.set(at.change.From+int64(len(at.Keys)/keySize), key[:])
	for at.Keys = append(at.Keys, key[:]...); len(at.Keys) > keptKeys*keySize; at.Keys = at.Keys[keySize:] {
		delete(r.keys, keyDigest(at.Keys))
		at.change.From++
	}
}

// enqueue accepts a post. It returns the post to wait for instead if the key has been
// seen, which is nil if that one is committed.
func (r *httpReader) enqueue(p *post) (original *post, err *refusal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if p.key != nil {
		if original, seen := r.keys[*p.key]; seen {
			r.held -= p.size
			return original, nil
		}
	}
	switch {
	case r.refusing || r.stopping.Err() != nil:
		err = errStopping
	case r.waiting >= maxWaiting:
		err = errFull
	}
	if err != nil {
		r.held -= p.size
		return nil, err
	}
	if p.key != nil {
		r.keys[*p.key] = p
	}
	r.queued, r.waiting, r.drained = append(r.queued, p), r.waiting+1, false
	select {
	case r.arrived <- struct{}{}:
	default:
	}
	return p, nil
}

func (r *httpReader) Position() *Position {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.covered, r.done = append(r.covered, r.done...), nil
	return r.storedPosition()
}

func (r *httpReader) Committed() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range r.covered {
		if p.key != nil && r.keys[*p.key] == p {
			r.keys[*p.key] = nil
		}
		close(p.answered)
	}
	r.waiting, r.covered = r.waiting-len(r.covered), nil
}

func (r *httpReader) Close() error {
	err := r.pipeline.Close()
	r.closeOnce.Do(func() { close(r.closed) })
	ctx, cancel := context.WithTimeout(context.Background(), lastAnswers)
	defer cancel()
	if r.server.Shutdown(ctx) != nil {
		_ = r.server.Close() // only callers that are still sending are left
	}
	return err
}
