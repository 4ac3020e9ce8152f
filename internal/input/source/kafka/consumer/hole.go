package consumer

import (
	"context"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A broker that has offsets may still answer a fetch with nothing. Before Kafka 3.9 it does
// so for ever where compaction has emptied the end of a partition, and a tiered store does so
// while it loads. No count of such answers tells the two apart, so the broker is asked what it has.

// emptyFetches is after how many empty answers the rest of a partition is looked into, and again.
const emptyFetches = 5

// crossHole passes over the end of a partition if there is evidence that it has no records.
// An error is a reason to ask again. roomy says that the broker had no limit to keep it from sending any.
func (c *Consumer) crossHole(ctx context.Context, a ask, answer *kmsg.FetchResponseTopicPartition, roomy bool) error {
	end := min(answer.LastStableOffset, a.to)
	c.mu.Lock()
	if len(answer.RecordBatches) > 0 || end <= a.from.Offset {
		a.empty = 0
	} else if roomy {
		a.empty++
	}
	empty := a.empty
	c.mu.Unlock()
	if empty < emptyFetches {
		return nil
	}
	if empty%emptyFetches != 0 || !c.isHole(ctx, a.at, a.from.Offset, answer.LastStableOffset) {
		return found("the broker has the offsets %d to %d, but sends no records", a.from.Offset, end-1)
	}
	c.mu.Lock()
	stale := a.stale()
	if !stale {
		a.empty = 0
		c.advance(a.partition, Mark{a.from.TopicID, end, -1}, nil)
	}
	c.mu.Unlock()
	if !stale {
		c.Log(fmt.Sprintf("%s has no records at the offsets %d to %d, which compaction has removed", a.at.name, a.from.Offset, end-1))
	}
	return nil
}

// isHole tells whether compaction has left no record from an offset to a partition's end. A question that fails counts as no.
func (c *cluster) isHole(ctx context.Context, at place, from, end int64) bool {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	answers := func(offset int64, records bool) bool {
		sent, err := c.sends(ctx, at, offset)
		return err == nil && sent == records
	}
	if !c.compacted(ctx, at.topic) || !answers(end-1, false) {
		return false
	}
	// The index of times is no part of fetching, and knows of records that are still being loaded.
	newest, err := c.newestRecord(ctx, at, from)
	if err != nil || newest >= from {
		return false
	}
	// Later records may have older times. So the broker must also show that it can send now, and still send nothing.
	return (newest < 0 || answers(newest, true)) && answers(from, false) && answers(end-1, false)
}

// sends tells whether a fetch at an offset brings anything.
func (c *cluster) sends(ctx context.Context, at place, offset int64) (bool, error) {
	response, err := c.request(ctx, at.leader, []ask{{at: at, from: Mark{Offset: offset, Epoch: -1}}})
	if err != nil {
		return false, err
	}
	if response.ThrottleMillis > 0 || len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return false, kerr.RequestTimedOut
	}
	answer := response.Topics[0].Partitions[0]
	return len(answer.RecordBatches) > 0, kerr.ErrorForCode(answer.ErrorCode)
}

// newestRecord returns the offset of the record with the latest time, or -1 if there is none.
// It stops early at a record whose offset is enough.
func (c *cluster) newestRecord(ctx context.Context, at place, enough int64) (int64, error) {
	newest := int64(-1)
	for low, high := int64(0), int64(math.MaxInt64); low < high && newest < enough; {
		middle := low + (high-low)/2
		offsets, err := c.offsets(ctx, []place{at}, middle, true)
		if err != nil {
			return 0, err
		}
		if offsets[0] < 0 {
			high = middle
		} else {
			newest, low = offsets[0], middle+1
		}
	}
	return newest, nil
}
