package connector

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

// A Pipeline is the Reader of every connector, which embeds it and replaces what it does another way.
// One goroutine cuts the input into batches, each batch is decoded by a goroutine of its own, and a third
// hands them over in the order in which they were cut.
type Pipeline struct {
	*Settings
	queue   chan *Batch
	out     chan *Batch
	cancel  context.CancelFunc
	stopped chan struct{}
	// Partition is the name of the only one, unless the connector has several.
	Partition string
	// Covered, if set, is called by Position with the lock held, so that a connector knows what Committed will mean.
	Covered func()
	// Stopping ends with a call of Stop.
	Stopping context.Context
	stop     context.CancelFunc

	// The lock guards the rest, and may guard a connector's own fields too.
	sync.Mutex
	Total    int64         // bytes of this run, or 0 if unknown
	inFlight int           // batches that are submitted and not yet Done
	Drained  bool          // the producer has submitted all that is known to exist
	ended    bool          // and there will be no more
	resumed  chan struct{} // nil unless paused
	head     any           // the connector's, which Advance changes
	list     List
	stored   *Position
	moved    bool // head or list has changed since stored
	done     int64
	free     []*Workspace
	err      error
}

// A Workspace is the memory of one batch, which later ones use again.
type Workspace struct {
	Input   []byte
	Scratch any // the connector's own
	Decoder *decode.Decoder
}

// NewPipeline starts at a position, whose head the connector has decoded into what head points to.
func NewPipeline(s *Settings, at *Position, head any) *Pipeline {
	return &Pipeline{
		Settings: s,
		head:     head,
		stored:   at,
		moved:    true,
		queue:    make(chan *Batch, min(runtime.GOMAXPROCS(0)-1, maxQueued)),
		out:      make(chan *Batch),
		stopped:  make(chan struct{}),
	}
}

// Start runs produce, which submits batches until the input or its context ends. Stop ends that
// context only for a source that is Replayable; any other must watch Stopping, and drop nothing.
func (p *Pipeline) Start(ctx context.Context, produce func(context.Context) error) {
	ctx, p.cancel = context.WithCancel(ctx)
	p.Stopping, p.stop = context.WithCancel(ctx)
	produced := make(chan error, 1)
	go func() {
		var err error
		if !p.connector.Traits(p.Options).Replayable {
			err = produce(ctx)
		} else {
			err = produce(p.Stopping)
			if p.Stopping.Err() != nil {
				err = ctx.Err()
			}
		}
		p.Lock()
		p.ended = err == nil && p.Stopping.Err() == nil
		p.Unlock()
		produced <- err
		close(p.queue)
	}()
	go func() {
		err := p.deliver(ctx)
		p.cancel()
		if produceErr := <-produced; err == nil {
			err = produceErr
		}
		p.Lock()
		p.err = p.Named(err)
		p.Unlock()
		close(p.out)
		close(p.stopped)
	}()
}

func (p *Pipeline) deliver(ctx context.Context) error {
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

// Submit queues a batch, and fills it in the background by calling work, if there is any.
func (p *Pipeline) Submit(ctx context.Context, b *Draft, work func(*decode.Decoder) error) error {
	b.pipeline, b.decoded = p, make(chan error, 1)
	p.Lock()
	p.inFlight++
	p.Drained = false
	resumed := p.resumed
	p.Unlock()
	if resumed != nil {
		select {
		case <-resumed:
		case <-p.Stopping.Done():
		}
	}
	go func() {
		var err error
		if work != nil {
			err = work(b.Decoder)
		}
		if err == nil {
			b.collect()
		}
		b.decoded <- err
	}()
	select {
	case p.queue <- &b.Batch:
		return ctx.Err()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// SubmitParts is Submit for records that may take several parts.
func (p *Pipeline) SubmitParts(ctx context.Context, b *Draft, fill Filler) error {
	return p.Submit(ctx, b, func(d *decode.Decoder) error {
		b.ahead = p.partAfter(fill, d)
		return nil
	})
}

// NewDraft begins a batch, whose offsets count some unit. It must be submitted or discarded.
func (p *Pipeline) NewDraft(unit string) *Draft { return newDraft(p.takeWorkspace(), unit) }

// Discard gives back the memory of a draft.
func (p *Pipeline) Discard(b *Draft) { p.returnWorkspace(b.Workspace) }

// takeWorkspace never waits: the queue bounds the read-ahead, and the job may hold
// as many batches as it likes.
func (p *Pipeline) takeWorkspace() *Workspace {
	p.Lock()
	defer p.Unlock()
	if last := len(p.free) - 1; last >= 0 {
		s := p.free[last]
		p.free = p.free[:last]
		return s
	}
	return &Workspace{Decoder: p.NewDecoder()}
}

func (p *Pipeline) returnWorkspace(s *Workspace) {
	s.Decoder.Reset()
	p.Lock()
	defer p.Unlock()
	p.free = append(p.free, s)
}

func (p *Pipeline) finish(b *Draft) {
	defer p.returnWorkspace(b.Workspace)
	p.Lock()
	defer p.Unlock()
	p.done = b.Progress
	p.inFlight--
	if b.Advance != nil {
		b.Advance(&p.list)
		p.moved = true
	}
}

func (p *Pipeline) Batches() <-chan *Batch { return p.out }

func (p *Pipeline) Err() error {
	p.Lock()
	defer p.Unlock()
	return p.err
}

func (p *Pipeline) Position() *Position {
	p.Lock()
	defer p.Unlock()
	if p.Covered != nil {
		p.Covered()
	}
	if p.moved {
		p.list.change.Head, _ = json.Marshal(p.head) // plain data cannot fail
		p.stored, p.list, p.moved = p.stored.With(p.list.change), List{}, false
	}
	return p.stored
}

func (p *Pipeline) Progress() (done, total int64) {
	p.Lock()
	defer p.Unlock()
	return p.done, p.Total
}

// SetDrained takes the lock to set Drained.
func (p *Pipeline) SetDrained(drained bool) {
	p.Lock()
	defer p.Unlock()
	p.Drained = drained
}

func (p *Pipeline) Partitions() []PartitionState {
	p.Lock()
	defer p.Unlock()
	state := PartitionState{Name: p.Partition, Ended: p.ended && p.inFlight == 0}
	state.CaughtUp = state.Ended || p.Drained && p.inFlight == 0
	if !state.CaughtUp {
		state.Lag = max(p.Total-p.done, 0)
	}
	return []PartitionState{state}
}

func (p *Pipeline) Pause(partitions []string) {
	p.Lock()
	defer p.Unlock()
	switch paused := slices.Contains(partitions, p.Partition); {
	case paused && p.resumed == nil:
		p.resumed = make(chan struct{})
	case !paused && p.resumed != nil:
		close(p.resumed)
		p.resumed = nil
	}
}

func (p *Pipeline) Stop() { p.stop() }

func (p *Pipeline) Committed() {}

func (p *Pipeline) Close() error {
	p.cancel()
	<-p.stopped
	return nil
}
