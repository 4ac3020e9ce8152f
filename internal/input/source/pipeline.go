package source

import (
	"context"
	"encoding/json"
	"runtime"
	"slices"
	"sync"

	"serac/internal/input/decode"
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
	// partition is the name of the only one, unless the connector has several.
	partition string
	// holds says that the input cannot be read again, so that Stop must not drop any.
	holds    bool
	stopping context.Context
	stop     context.CancelFunc

	mu       sync.Mutex
	total    int64
	inFlight int           // batches that are submitted and not yet Done
	drained  bool          // the producer has submitted all that is known to exist
	ended    bool          // and there will be no more
	resumed  chan struct{} // nil unless paused
	position position
	stored   *Position
	moved    bool // position has changed since stored
	done     int64
	free     []*workspace
	err      error
}

// A workspace is the memory of one batch.
type workspace struct {
	input   []byte
	flat    []flatBuffers // of Parquet
	decoder *decode.Decoder
}

func newPipeline(s *settings, start position, stored *Position) *pipeline {
	return &pipeline{
		settings: s,
		position: start,
		stored:   stored,
		moved:    stored == nil,
		queue:    make(chan *Batch, min(runtime.GOMAXPROCS(0)-1, maxQueued)),
		out:      make(chan *Batch),
		stopped:  make(chan struct{}),
	}
}

func (p *pipeline) start(ctx context.Context, produce func(context.Context) error) {
	ctx, p.cancel = context.WithCancel(ctx)
	p.stopping, p.stop = context.WithCancel(ctx)
	produced := make(chan error, 1)
	go func() {
		var err error
		if p.holds {
			err = produce(ctx)
		} else if err = produce(p.stopping); p.stopping.Err() != nil {
			err = ctx.Err()
		}
		p.mu.Lock()
		p.ended = err == nil && p.stopping.Err() == nil
		p.mu.Unlock()
		produced <- err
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
	p.mu.Lock()
	p.inFlight++
	p.drained = false
	resumed := p.resumed
	p.mu.Unlock()
	if resumed != nil {
		select {
		case <-resumed:
		case <-p.stopping.Done():
		}
	}
	go func() {
		err := work(b.workspace.decoder)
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

// submitParts is submit for records that may take several parts.
func (p *pipeline) submitParts(ctx context.Context, b *Batch, fill filler) error {
	return p.submit(ctx, b, func(d *decode.Decoder) error {
		b.ahead = p.partAfter(fill, d)
		return nil
	})
}

// takeWorkspace never waits: the queue bounds the read-ahead, and the job may hold
// as many batches as it likes.
func (p *pipeline) takeWorkspace() *workspace {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.free) - 1; last >= 0 {
		s := p.free[last]
		p.free = p.free[:last]
		return s
	}
	return &workspace{decoder: p.newDecoder()}
}

func (p *pipeline) returnWorkspace(s *workspace) {
	s.decoder.Reset()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.free = append(p.free, s)
}

func (p *pipeline) finish(b *Batch) {
	defer p.returnWorkspace(b.workspace)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done = b.progress
	p.inFlight--
	if b.advance != nil {
		b.advance(&p.position)
		p.moved = true
	}
}

func (p *pipeline) Batches() <-chan *Batch { return p.out }

func (p *pipeline) Err() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.err
}

func (p *pipeline) Position() *Position {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.storedPosition()
}

// storedPosition is Position for a caller that holds the lock.
func (p *pipeline) storedPosition() *Position {
	if p.moved {
		p.position.change.Head, _ = json.Marshal(p.position) // strings and numbers cannot fail
		p.stored, p.position.change.Set, p.moved = p.stored.With(p.position.change), nil, false
	}
	return p.stored
}

func (p *pipeline) Progress() (done, total int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.done, p.total
}

func (p *pipeline) setDrained(drained bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.drained = drained
}

func (p *pipeline) Partitions() []PartitionState {
	p.mu.Lock()
	defer p.mu.Unlock()
	state := PartitionState{Name: p.partition, Ended: p.ended && p.inFlight == 0}
	if state.CaughtUp = state.Ended || p.drained && p.inFlight == 0; !state.CaughtUp {
		state.Lag = max(p.total-p.done, 0)
	}
	return []PartitionState{state}
}

func (p *pipeline) Pause(partitions []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch paused := slices.Contains(partitions, p.partition); {
	case paused && p.resumed == nil:
		p.resumed = make(chan struct{})
	case !paused && p.resumed != nil:
		close(p.resumed)
		p.resumed = nil
	}
}

func (p *pipeline) Stop() { p.stop() }

func (p *pipeline) Committed() {}

func (p *pipeline) Close() error {
	p.cancel()
	<-p.stopped
	return nil
}
