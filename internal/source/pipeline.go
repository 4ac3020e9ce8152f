package source

import (
	"context"
	"encoding/json"
	"runtime"
	"sync"

	"serac/internal/decode"
)

// maxQueued bounds the batches that wait behind the next one, and with that
// the memory of a source on a machine with many cores.
const maxQueued = 3

// A pipeline is the Reader of every connector. One goroutine cuts the input
// into batches, each batch is decoded by a goroutine of its own, and a third
// hands them over in the order in which they were cut.
type pipeline struct {
	*settings
	queue   chan *Batch
	out     chan *Batch
	cancel  context.CancelFunc
	stopped chan struct{}
	total   int64

	mu       sync.Mutex
	position position
	// refreshed are marks of files that were only touched. They enter the
	// position with the first new input, so that an idle run changes nothing.
	refreshed []fileMark
	done      int64
	free      []*slot
	err       error
}

// A slot is the memory of one batch.
type slot struct {
	input   []byte
	decoder *decode.Decoder
}

func newPipeline(s *settings, start position) *pipeline {
	return &pipeline{
		settings: s,
		position: start,
		queue:    make(chan *Batch, min(runtime.GOMAXPROCS(0)-1, maxQueued)),
		out:      make(chan *Batch),
		stopped:  make(chan struct{}),
	}
}

func (p *pipeline) start(ctx context.Context, produce func(context.Context) error) {
	ctx, p.cancel = context.WithCancel(ctx)
	produced := make(chan error, 1)
	go func() {
		produced <- produce(ctx)
		close(p.queue)
	}()
	go func() {
		err := p.deliver(ctx)
		p.cancel()
		if produceErr := <-produced; err == nil {
			err = produceErr
		}
		p.mu.Lock()
		p.err = p.named(err)
		p.mu.Unlock()
		close(p.out)
		close(p.stopped)
	}()
}

func (p *pipeline) deliver(ctx context.Context) error {
	for b := range p.queue {
		if err := <-b.decoded; err != nil {
			return err
		}
		select {
		case p.out <- b:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// submit queues a batch, and fills it in the background by calling work.
func (p *pipeline) submit(ctx context.Context, b *Batch, work func(*decode.Decoder) error) error {
	b.pipeline, b.decoded = p, make(chan error, 1)
	go func() {
		err := work(b.slot.decoder)
		if err == nil {
			b.collect()
		}
		b.decoded <- err
	}()
	select {
	case p.queue <- b:
		return ctx.Err()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// takeSlot never waits: the queue bounds the read-ahead, and the job may hold
// as many batches as it likes.
func (p *pipeline) takeSlot() *slot {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.free) - 1; last >= 0 {
		s := p.free[last]
		p.free = p.free[:last]
		return s
	}
	return &slot{decoder: p.newDecoder()}
}

func (p *pipeline) returnSlot(s *slot) {
	s.decoder.Reset()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.free = append(p.free, s)
}

func (p *pipeline) finish(b *Batch) {
	p.returnSlot(b.slot)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done = b.progress
	if b.advance == nil {
		return
	}
	for _, mark := range p.refreshed {
		p.position.set(mark)
	}
	p.refreshed = nil
	b.advance(&p.position)
}

func (p *pipeline) Batches() <-chan *Batch { return p.out }

func (p *pipeline) Err() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.err
}

func (p *pipeline) Position() json.RawMessage {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.position.marshal()
}

func (p *pipeline) Progress() (done, total int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.done, p.total
}

func (p *pipeline) Close() error {
	p.cancel()
	<-p.stopped
	return nil
}
