package consumer

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"serac/internal/base/trouble"
)

// discover keeps the partitions and their leaders up to date.
func (c *Consumer) discover(ctx context.Context) {
	for sleep(ctx, min(faultWait, c.discovery)) {
		select {
		case <-c.refresh:
		case <-time.After(c.discovery):
		case <-ctx.Done():
			return
		}
		err := c.lookUp(ctx)
		if ctx.Err() != nil {
			return
		}
		call := &trouble.Call{Part: "Kafka at " + c.Shown("properties.bootstrap.servers")}
		if c.report(call.Part, err); err == nil {
			call.Answered()
		} else {
			call.Failed(c.words(err))
			nudge(c.refresh)
		}
	}
}

func (c *Consumer) lookUp(ctx context.Context) error {
	asking, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	places, missing := c.places(asking)
	strange, leaderless := c.relead(ctx, places)
	if strange != nil {
		s, err := c.survey(asking, strange)
		if err != nil {
			return err
		}
		for _, news := range c.admit(ctx, s) {
			c.Log(news)
		}
	}
	if missing == nil && leaderless != "" {
		return found("%s has no leader (%s)", leaderless, kerr.LeaderNotAvailable.Message)
	}
	return missing
}

// relead notes the leaders of known partitions. It returns the places that are
// new or belong to a new topic of a known name.
func (c *Consumer) relead(ctx context.Context, places []place) (strange []place, leaderless string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	known := make(map[string]*partition, len(c.partitions))
	for _, p := range c.partitions {
		known[p.name] = p
	}
	for _, at := range places {
		switch p := known[at.name]; {
		case p == nil && c.bounded():
		case p == nil || at.replaces(Mark{TopicID: p.storedID()}):
			strange = append(strange, at)
		default:
			p.place = at
			if at.leader < 0 {
				leaderless = at.name
			}
			c.follow(ctx, at.leader)
		}
	}
	return strange, leaderless
}

func (c *Consumer) admit(ctx context.Context, s survey) (news []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.partitions
	for i, at := range s.places {
		c.follow(ctx, at.leader)
		if index := slices.IndexFunc(before, func(p *partition) bool { return p.name == at.name }); index >= 0 {
			p := before[index]
			old := Mark{TopicID: p.storedID(), Offset: p.fetched.Offset}
			p.place, p.high, p.loss = at, s.last[i], nil
			if c.bounded() {
				p.end = min(p.end, s.last[i])
			}
			c.lose(p, lossAt(at, old, s.first[i], s.last[i]))
			continue
		}
		topicKnown := slices.ContainsFunc(before, func(p *partition) bool { return p.topic == at.topic && p.fetched.TopicID == at.storedID() })
		start, readBefore := c.stored[at.name]
		if !readBefore {
			start = firstMark(at, s.first[i], topicKnown)
		}
		c.lose(c.add(at, start, math.MaxInt64, s.last[i]), lossAt(at, start, s.first[i], s.last[i]))
		news = append(news, fmt.Sprintf("found the new partition %s, and reads it from offset %d", at.name, start.Offset))
	}
	return news
}

// An outage is something that the consumer keeps failing to reach.
type outage struct{ since, told time.Time }

const (
	// patience keeps an ordinary change of leader out of the log.
	patience = time.Second
	reminder = time.Minute
)

// report logs the start and the end of an outage, and now and then that it lasts.
func (c *Consumer) report(subject string, err error) {
	var news string
	c.mu.Lock()
	switch t := c.troubles[subject]; {
	case err == nil && t != nil:
		delete(c.troubles, subject)
		if !t.told.IsZero() {
			news = fmt.Sprintf("no longer waiting for %s, after %v", subject, time.Since(t.since).Round(time.Second))
		}
	case err == nil:
	case t == nil:
		c.troubles[subject] = &outage{since: time.Now()}
	case time.Since(t.since) >= patience && time.Since(t.told) >= reminder:
		t.told, news = time.Now(), fmt.Sprintf("waiting for %s: %s", subject, c.words(err))
	}
	c.mu.Unlock()
	if news != "" {
		c.Log(news)
	}
}
