package consumer

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// lastCopyWait is how long Close waits for the group's offsets to be stored.
const lastCopyWait = 3 * time.Second

// A groupCopy stores committed offsets in the consumer group, for the tools that
// show lag. Nothing depends on it, so it never holds reading up.
type groupCopy struct {
	newest  chan kadm.Offsets // holds at most the one that is next
	closing chan struct{}
	closed  chan struct{}
	cancel  context.CancelFunc
	once    sync.Once
}

// Commit copies marks to the consumer group, in the background. It has one caller at a time.
func (c *Consumer) Commit(marks map[string]Mark) {
	if c.group == "" {
		return
	}
	offsets := kadm.Offsets{}
	c.mu.Lock()
	for _, p := range c.partitions {
		if mark, ok := marks[p.name]; ok && !p.replaces(mark) {
			offsets.AddOffset(p.topic, p.number, mark.Offset, mark.Epoch)
		}
	}
	c.mu.Unlock()
	select {
	case <-c.lagCopy.newest:
	default:
	}
	c.lagCopy.newest <- offsets
}

func (g *groupCopy) start(c *Consumer) {
	ctx, cancel := context.WithCancel(context.Background())
	g.newest, g.closing, g.closed, g.cancel = make(chan kadm.Offsets, 1), make(chan struct{}), make(chan struct{}), cancel
	go func() {
		defer close(g.closed)
		g.run(ctx, c)
	}()
}

func (g *groupCopy) run(ctx context.Context, c *Consumer) {
	var offsets kadm.Offsets
	var retry <-chan time.Time
	for closing := false; !closing; {
		select {
		case offsets = <-g.newest:
		case <-retry:
		case <-g.closing:
			closing = true
			if len(g.newest) > 0 {
				offsets = <-g.newest
			}
		}
		retry = nil
		if len(offsets) == 0 {
			continue
		}
		err := c.admin.CommitAllOffsets(ctx, c.group, offsets)
		if errors.Is(err, kerr.UnknownMemberID) {
			err = found("other consumers are members of it; give the job a group of its own")
		}
		c.report("the group "+c.Shown("properties.group.id")+" to take a copy of the offsets (reading goes on)", err)
		if err == nil {
			offsets = nil
		} else {
			retry = time.After(2 * time.Second)
		}
	}
}

func (g *groupCopy) finish() {
	g.once.Do(func() { close(g.closing) })
	timer := time.AfterFunc(lastCopyWait, g.cancel)
	<-g.closed
	timer.Stop()
	g.cancel()
}
