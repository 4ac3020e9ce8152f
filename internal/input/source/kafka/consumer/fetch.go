package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"serac/internal/base/trouble"
)

const (
	// A broker answers once it has fetchMinBytes, or after fetchWait. That merges a trickle of records.
	fetchWait           = 100 * time.Millisecond
	fetchMinBytes       = 64 << 10
	fetchPartitionBytes = 2 << 20
	fetchMaxBytes       = 16 << 20
	// idleWait is the pause of a fetcher that has nothing to ask for.
	idleWait = 5 * time.Millisecond
	// faultWait is the pause of a partition whose fetch was refused.
	faultWait = 250 * time.Millisecond
)

// An ask is one partition's part of a fetch request, as things stood when it was sent.
type ask struct {
	*partition
	at   place
	from Mark
	to   int64
}

// stale tells that the partition has moved on since, so that the answer is of no use.
func (a ask) stale() bool {
	return a.fetched != a.from || a.loss != nil || a.id != a.at.id || a.end != a.to
}

// follow makes sure that a broker is fetched from. The caller holds the lock.
func (c *Consumer) follow(ctx context.Context, broker int32) {
	if broker >= 0 && !c.fetchers[broker] {
		c.fetchers[broker] = true
		c.workers.Go(func() { c.fetchFrom(ctx, broker) })
	}
}

// fetchFrom runs for as long as a broker leads one of the partitions.
func (c *Consumer) fetchFrom(ctx context.Context, broker int32) {
	subject := fmt.Sprintf("Kafka broker %d", broker)
	call := &trouble.Call{Part: subject}
	defer call.Answered() // if it is still wanted, another goroutine finds that out
	for wait, backOff := time.Duration(0), time.Duration(0); sleep(ctx, wait); {
		asks, leads := c.due(broker)
		if !leads {
			c.report(subject, nil)
			return
		}
		wait = idleWait
		if asks == nil {
			continue
		}
		call.Asked()
		err := c.fetch(ctx, broker, asks)
		if ctx.Err() != nil {
			return
		}
		c.report(subject, err)
		if err == nil {
			call.Answered()
			wait, backOff = 0, 0
			continue
		}
		call.Failed(c.words(err))
		c.mu.Lock()
		for _, a := range asks {
			a.asked = time.Time{}
		}
		c.mu.Unlock()
		nudge(c.refresh)
		backOff = min(2*backOff+100*time.Millisecond, 2*time.Second)
		wait = backOff
	}
}

// due lists what to ask a broker for. A broker fills its answer in the order of the
// request, so the partition that has gone longest without records is first.
func (c *Consumer) due(broker int32) (asks []ask, leads bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	for _, p := range c.partitions {
		if p.leader != broker {
			continue
		}
		leads = true
		if !p.paused && p.loss == nil && p.fetched.Offset < p.end && p.bytes < c.RunBytes && c.held < heldBytes && now.After(p.retryAt) {
			asks = append(asks, ask{p, p.place, p.fetched, p.end})
		}
	}
	c.fetchers[broker] = leads
	slices.SortStableFunc(asks, func(a, b ask) int { return a.served.Compare(b.served) })
	return asks, leads
}

// fetchByName is a fetch in the last version that has the topics' names. Some brokers offer later ones, and give no topic an ID.
type fetchByName struct{ *kmsg.FetchRequest }

func (fetchByName) MaxVersion() int16 { return 12 }

func (c *cluster) request(ctx context.Context, broker int32, asks []ask) (*kmsg.FetchResponse, error) {
	request := kmsg.NewPtrFetchRequest()
	request.IsolationLevel, request.SessionEpoch = 1, -1 // committed records only; no fetch session
	request.MaxWaitMillis, request.MinBytes, request.MaxBytes = int32(fetchWait.Milliseconds()), fetchMinBytes, fetchMaxBytes
	for i, a := range asks {
		if i == 0 || a.at.topic != asks[i-1].at.topic {
			request.Topics = append(request.Topics, kmsg.FetchRequestTopic{Topic: a.at.topic, TopicID: a.at.id})
		}
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.LastFetchedEpoch, p.PartitionMaxBytes = a.at.number, a.from.Offset, a.from.Epoch, fetchPartitionBytes
		topic := &request.Topics[len(request.Topics)-1]
		topic.Partitions = append(topic.Partitions, p)
	}
	var versioned kmsg.Request = request
	if slices.ContainsFunc(asks, func(a ask) bool { return a.at.storedID() == "" }) {
		versioned = fetchByName{request}
	}
	answer, err := c.client.Broker(int(broker)).Request(ctx, versioned)
	if err != nil {
		return nil, err
	}
	response := answer.(*kmsg.FetchResponse)
	return response, kerr.ErrorForCode(response.ErrorCode)
}

func (c *Consumer) fetch(ctx context.Context, broker int32, asks []ask) error {
	sent := time.Now()
	response, err := c.request(ctx, broker, asks)
	if err != nil {
		return err
	}
	// A response names its topics by ID or by name, depending on its version.
	answers, size := map[place]*kmsg.FetchResponseTopicPartition{}, 0
	for _, t := range response.Topics {
		for i, p := range t.Partitions {
			answers[place{topic: t.Topic, id: t.TopicID, number: p.Partition}] = &t.Partitions[i]
			size += len(p.RecordBatches)
		}
	}
	for _, a := range asks {
		answer := answers[place{id: a.at.id, number: a.at.number}]
		if answer == nil {
			answer = answers[place{topic: a.at.topic, number: a.at.number}]
		}
		if answer == nil {
			continue
		}
		err := c.absorb(ctx, a, answer, sent)
		if err == nil {
			err = c.crossHole(ctx, a, answer, response.ThrottleMillis == 0 && size < fetchMaxBytes/2)
		}
		c.report(a.at.name, err)
		if err != nil {
			c.mu.Lock()
			a.asked, a.retryAt = time.Time{}, time.Now().Add(faultWait)
			c.mu.Unlock()
			nudge(c.refresh)
		}
	}
	return nil
}

// absorb takes in the answer for one partition. An error is a reason to ask again.
func (c *Consumer) absorb(ctx context.Context, a ask, answer *kmsg.FetchResponseTopicPartition, sent time.Time) error {
	err := kerr.ErrorForCode(answer.ErrorCode)
	if errors.Is(err, kerr.OffsetOutOfRange) || err == nil && answer.DivergingEpoch.EndOffset >= 0 {
		return c.findLoss(ctx, a, answer)
	} else if err != nil {
		return err
	}
	c.mu.Lock()
	full := c.held >= heldBytes
	c.mu.Unlock()
	after := a.from
	var pieces []piece
	if !full { // or else it is fetched again: what compressed records unpack to has no other bound
		u := unpacker{from: a.from.Offset, end: a.to, runBytes: c.RunBytes, whole: c.WholeRecords}
		pieces, after.Offset, err = u.unpack(a.at, answer)
		if err != nil {
			return err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if a.stale() {
		return nil
	}
	if answer.HighWatermark >= a.from.Offset { // a broker that is behind the job does not know the end
		a.high, a.asked = answer.HighWatermark, sent
	}
	after.Offset = min(after.Offset, a.end)
	if after.Offset > a.from.Offset {
		after.TopicID, after.Epoch = a.at.storedID(), epochAt(answer.RecordBatches, after.Offset-1)
		c.advance(a.partition, after, pieces)
	}
	return nil
}

// advance holds the records that lie before a mark. The caller holds the lock.
func (c *Consumer) advance(p *partition, after Mark, pieces []piece) {
	p.served = time.Now()
	if !p.waiting() {
		p.since = p.served
	}
	for _, more := range pieces {
		p.pieces, p.bytes, c.held = append(p.pieces, more), p.bytes+more.size, c.held+more.size
	}
	p.fetched = after
	nudge(c.arrived)
}

// findLoss looks into an offset that the broker does not have.
func (c *Consumer) findLoss(ctx context.Context, a ask, answer *kmsg.FetchResponseTopicPartition) error {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	s, err := c.survey(ctx, []place{a.at})
	if err != nil {
		return err
	}
	loss := lossAt(a.at, a.from, s.first[0], s.last[0])
	if at := answer.DivergingEpoch.EndOffset; answer.ErrorCode == 0 && at < a.from.Offset {
		loss = truncation(a.at, a.from, at)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case a.stale():
	case loss != nil:
		c.lose(a.partition, loss)
	case a.from.Epoch >= 0:
		// The offset is there, so it is only the epoch that the broker does not know.
		c.advance(a.partition, Mark{a.from.TopicID, a.from.Offset, -1}, nil)
	default:
		return kerr.OffsetOutOfRange
	}
	return nil
}
