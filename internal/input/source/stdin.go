package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"
)

const (
	// maxBatchAge is how long input waits for a batch to fill.
	maxBatchAge = 100 * time.Millisecond
	// pieces is how many reads may be done and not yet used.
	pieces = 4
	// stopGrace is how long a stop waits for a read that may never return.
	stopGrace = 250 * time.Millisecond
)

// errStopped ends a stream that was stopped before its end.
var errStopped = errors.New("stopped")

func openStdin(ctx context.Context, p *pipeline) (Reader, error) {
	p.partition, p.holds = connectorStdin, true
	p.start(ctx, p.readStdin)
	return p, nil
}

func (p *pipeline) readStdin(ctx context.Context) error {
	if err := p.readStream(ctx); err != nil && !errors.Is(err, errStopped) {
		return fmt.Errorf("%s: %w", connectorStdin, withoutPath(err))
	}
	return nil
}

func (p *pipeline) readStream(ctx context.Context) error {
	if p.Stdin == nil {
		return errors.New("there is no standard input")
	}
	var read atomic.Int64
	stream := newPacedReader(ctx, p)
	stored := &stoppableReader{Reader: countingReader{p.Stdin, &read}, stopping: p.stopping}
	go stream.pump(func() (*text, error) { return openText(stored, p.encoding) })

	earlier := p.position.Lines // no batch exists yet that could move it
	in := &textInput{cutter: cutter{text: stream, size: p.BatchBytes}, earlier: earlier, counts: true}
	in.label = func(b *Batch, after prefix, _ bool) {
		stream.deadline = nil // the next batch ages from its own first byte
		lines := in.nextOffset() - 1
		if after.Open && !in.document.Is {
			lines++
		}
		b.Partition, b.Origin, b.progress = connectorStdin, connectorStdin, read.Load()
		b.advance = func(p *position) { p.Lines = lines }
	}
	if ok, err := in.readHead(p.settings, p.formatOf("")); !ok || err != nil {
		return err
	}
	in.transcoded = stream.transcoded.Load()
	return p.readRecords(ctx, in)
}

// A pacedReader reads a stream whose Read may block for ever. It returns
// errPause maxBatchAge after the first byte since the last pause, and the
// context's error when that ends.
type pacedReader struct {
	ctx        context.Context
	pipeline   *pipeline
	filled     chan piece
	empty      chan []byte
	current    piece
	deadline   <-chan time.Time
	transcoded atomic.Bool
}

type piece struct {
	memory, unread []byte
	err            error
}

func newPacedReader(ctx context.Context, p *pipeline) *pacedReader {
	r := &pacedReader{ctx: ctx, pipeline: p, filled: make(chan piece, pieces), empty: make(chan []byte, pieces)}
	for range pieces {
		r.empty <- make([]byte, peekSize)
	}
	return r
}

// pump does all the blocking reads. Nothing waits for it: after a Close it
// ends with the next read that returns.
func (r *pacedReader) pump(open func() (*text, error)) {
	t, err := open()
	if err != nil {
		r.filled <- piece{err: err}
		return
	}
	r.transcoded.Store(t.transcoded)
	for err == nil && r.ctx.Err() == nil {
		select {
		case memory := <-r.empty:
			var n int
			n, err = t.Read(memory)
			r.filled <- piece{memory, memory[:n], err}
		case <-r.ctx.Done():
		}
	}
}

// A stoppableReader ends a stream at the first line break after a stop, so that
// no record is cut in two and whoever reads the pipe next starts at a record.
// The buffers above it are then read to their end.
type stoppableReader struct {
	io.Reader
	stopping context.Context
	midLine  bool
}

func (r *stoppableReader) Read(p []byte) (int, error) {
	if r.stopping.Err() != nil {
		if !r.midLine {
			return 0, errStopped
		}
		p = p[:min(len(p), 1)]
	}
	n, err := r.Reader.Read(p)
	if n > 0 {
		r.midLine = p[n-1] != '\n'
	}
	return n, err
}

func (r *pacedReader) Read(p []byte) (int, error) {
	for len(r.current.unread) == 0 {
		if r.current.err != nil {
			return 0, r.current.err
		}
		if r.current.memory != nil {
			r.empty <- r.current.memory
			r.current.memory = nil
		}
		if err := r.wait(); err != nil {
			return 0, err
		}
	}
	if r.deadline == nil {
		r.deadline = time.After(maxBatchAge)
	}
	n := copy(p, r.current.unread)
	r.current.unread = r.current.unread[n:]
	return n, nil
}

// wait takes the next piece.
func (r *pacedReader) wait() error {
	r.pipeline.setDrained(r.deadline == nil && len(r.filled) == 0)
	defer r.pipeline.setDrained(false)
	var silence <-chan time.Time
	for stopping := r.pipeline.stopping.Done(); ; {
		select {
		case r.current = <-r.filled:
			return nil
		case <-r.deadline:
			r.deadline = nil
			return errPause
		case <-stopping:
			stopping, silence = nil, time.After(stopGrace)
		case <-silence:
			if len(r.filled) == 0 {
				return errStopped
			}
			stopping = r.pipeline.stopping.Done()
		case <-r.ctx.Done():
			return r.ctx.Err()
		}
	}
}
