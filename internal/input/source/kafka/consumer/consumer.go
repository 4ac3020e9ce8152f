package consumer

import (
	"context"
	"io"
	"slices"
	"sync"
	"time"
)

const (
	// heldBytes is how much may be fetched and not yet taken by Next.
	heldBytes = 32 << 20
	// fresh is for how long the answer to a fetch says where a partition ends.
	fresh = time.Second
)

// A Consumer fetches from all brokers at once, and hands out runs of records.
type Consumer struct {
	*cluster
	cancel  context.CancelFunc
	workers sync.WaitGroup
	refresh chan struct{} // asks for the partitions and their leaders to be looked up
	arrived chan struct{} // tells Next to look again
	lagCopy groupCopy
	stored  map[string]Mark // at the start, also of partitions that the brokers did not list then

	mu         sync.Mutex
	partitions []*partition
	fetchers   map[int32]bool
	held       int
	failure    error
	troubles   map[string]*outage
}

// A partition's records pass three points: fetched, taken by Next, and Done.
type partition struct {
	place
	fetched, taken, done Mark
	end                  int64 // reading stops before this offset
	inFlight             int   // runs that are taken and not Done
	paused               bool

	pieces []piece // between taken and fetched
	bytes  int
	since  time.Time // when fetched passed taken
	loss   *Loss     // comes after the records, and stops fetching until it is taken
	resume Mark      // after the loss

	high    int64     // the offset of the next record to be written, committed or not
	asked   time.Time // when the fetch that told high was sent; zero after a fault
	served  time.Time // when it last got records
	retryAt time.Time
	empty   int // fetches in a row that found nothing below the end of the partition
}

// A Run is consecutive records of one partition. It has none if only markers
// or aborted records were passed, or if it reports a loss.
type Run struct {
	Partition string
	Topic     string // which may be a secret
	Records   []Record
	Bytes     int64 // of their keys and values
	Loss      *Loss
	After     Mark

	of *partition
}

// State is how far one partition has been read.
type State struct {
	Name            string
	CaughtUp, Ended bool
	Lag             int64
}

// Open starts fetching at the stored marks, or where the start mode says if there
// are none. It returns the mark of every partition.
func Open(ctx context.Context, o *Options, stored map[string]Mark) (*Consumer, map[string]Mark, error) {
	cl, err := connect(o)
	if err != nil {
		return nil, nil, err
	}
	var s survey
	var marks []Mark
	var ends []int64
	err = cl.insist(ctx, func(ctx context.Context) (err error) {
		s, err = cl.survey(ctx, nil)
		if err != nil {
			return err
		}
		marks, err = cl.starts(ctx, s, stored)
		if err != nil {
			return err
		}
		ends, err = cl.ends(ctx, s)
		if err != nil || o.SkipLoss {
			return err
		}
		return s.loss(marks)
	})
	if err != nil {
		cl.client.Close()
		return nil, nil, err
	}
	c := &Consumer{
		cluster: cl, stored: stored, refresh: make(chan struct{}, 1), arrived: make(chan struct{}, 1),
		fetchers: map[int32]bool{}, troubles: map[string]*outage{},
	}
	ctx, c.cancel = context.WithCancel(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	all := map[string]Mark{}
	for i, at := range s.places {
		all[at.name] = marks[i]
		p := c.add(at, marks[i], ends[i], s.last[i])
		c.lose(p, lossAt(at, marks[i], s.first[i], s.last[i]))
		c.follow(ctx, at.leader)
	}
	c.workers.Go(func() { c.discover(ctx) })
	c.lagCopy.start(c)
	return c, all, nil
}

func (c *Consumer) add(at place, start Mark, end, high int64) *partition {
	p := &partition{place: at, fetched: start, taken: start, done: start, end: end, high: high}
	c.partitions = append(c.partitions, p)
	return p
}

// lose stops the consumer, or queues the loss behind the records that came before it.
func (c *Consumer) lose(p *partition, loss *Loss) {
	switch {
	case loss == nil || p.loss != nil:
		return
	case c.SkipLoss:
		p.loss, p.resume = loss, Mark{p.storedID(), loss.To, -1}
	case c.failure == nil:
		c.failure = loss
	}
	nudge(c.arrived)
}

func nudge(signal chan struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

func (p *partition) waiting() bool { return p.fetched != p.taken || p.loss != nil }

// Next waits for a run. It returns io.EOF when all partitions have ended.
func (c *Consumer) Next(ctx context.Context) (*Run, error) {
	for {
		run, wait, err := c.pick()
		if run != nil || err != nil {
			return run, err
		}
		select {
		case <-c.arrived:
		case <-time.After(wait):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// pick takes the run that has waited longest, among those worth taking.
func (c *Consumer) pick() (run *Run, wait time.Duration, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.failure != nil {
		return nil, 0, c.failure
	}
	// Each run has a fixed cost, so with more partitions each waits longer to fill.
	linger := min(time.Duration(len(c.partitions))*5*time.Millisecond+40*time.Millisecond, time.Second)
	var best *partition
	wait, err = time.Minute, io.EOF
	for _, p := range c.partitions {
		if p.waiting() || p.fetched.Offset < p.end {
			err = nil
		}
		if !p.waiting() {
			continue
		}
		left := linger - time.Since(p.since)
		if left > 0 && p.bytes < c.RunBytes && c.held < heldBytes/2 && p.fetched.Offset < p.end {
			wait = min(wait, left)
		} else if best == nil || p.since.Before(best.since) {
			best = p
		}
	}
	if best == nil {
		return nil, wait, err
	}
	return c.take(best), 0, nil
}

func (c *Consumer) take(p *partition) *Run {
	run := &Run{Partition: p.name, Topic: p.topic, After: p.fetched, of: p}
	count, bytes := 0, 0
	for _, next := range p.pieces {
		if count == 0 {
			run.Records = slices.Clip(next.records)
		} else if bytes+next.size <= c.RunBytes {
			run.Records = append(run.Records, next.records...)
		} else {
			break
		}
		count, bytes, run.Bytes = count+1, bytes+next.size, run.Bytes+int64(next.sent)
	}
	switch {
	case count < len(p.pieces):
		run.After.Offset, run.After.Epoch = run.Records[len(run.Records)-1].Offset+1, p.pieces[count-1].epoch
	case p.fetched == p.taken:
		run.Loss, run.After, p.fetched, p.loss = p.loss, p.resume, p.resume, nil
	}
	p.pieces = slices.Delete(p.pieces, 0, count)
	p.taken, p.bytes, c.held = run.After, p.bytes-bytes, c.held-bytes
	p.inFlight++
	return run
}

// Done says that a run has been dealt with. Runs must be done in order.
func (c *Consumer) Done(run *Run) {
	c.mu.Lock()
	defer c.mu.Unlock()
	run.of.done = run.After
	run.of.inFlight--
}

// States describes each partition. One with an open transaction is not caught up,
// since its records exist and will come.
func (c *Consumer) States() []State {
	c.mu.Lock()
	defer c.mu.Unlock()
	states := make([]State, len(c.partitions))
	for i, p := range c.partitions {
		quiet := p.inFlight == 0 && !p.waiting()
		s := State{Name: p.name, Ended: quiet && p.done.Offset >= p.end, Lag: max(min(p.high, p.end)-p.done.Offset, 0)}
		s.CaughtUp = s.Ended || quiet && s.Lag == 0 && time.Since(p.asked) < fresh
		states[i] = s
	}
	return states
}

// Pause stops the fetching of exactly these partitions.
func (c *Consumer) Pause(names []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	names = slices.Sorted(slices.Values(names))
	for _, p := range c.partitions {
		_, p.paused = slices.BinarySearch(names, p.name)
	}
}

// Close waits briefly for the group's last offsets to be stored.
func (c *Consumer) Close() {
	c.cancel()
	c.lagCopy.finish()
	c.client.Close()
	c.workers.Wait()
}
