package consumer

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
)

// A Mark is where the reading of one partition goes on. It is stored in
// checkpoints, so its JSON names never change.
type Mark struct {
	TopicID string `json:"topic_id,omitempty"`
	Offset  int64  `json:"offset"`
	// Epoch is the leader's epoch of the record before Offset, or -1. With it a
	// broker can tell that its log is no longer the one that was read.
	Epoch int32 `json:"leader_epoch"`
}

// A Loss is a break in a partition: reading had reached From, and goes on at To.
type Loss struct {
	Partition string `json:"partition"`
	From      int64  `json:"from"`
	To        int64  `json:"to"`
	// What says what happened, as a sentence.
	What string `json:"what"`
}

func (l *Loss) Error() string {
	return l.What + "; to go on without those records and have the gap recorded, set 'scan.on-data-loss' = 'skip'"
}

// LossIn is the one that an error of Open or Reachable reports, or nil.
func LossIn(err error) *Loss {
	found, _ := errors.AsType[finding](err)
	loss, _ := found.error.(*Loss)
	return loss
}

// lossAt returns what lies between a mark and the offsets that a partition now has, or nil.
func lossAt(p place, m Mark, first, end int64) *Loss {
	loss := &Loss{Partition: p.name, From: m.Offset, To: first}
	switch {
	case p.replaces(m):
		loss.What = fmt.Sprintf("%s is not the partition that was read: its topic was deleted and created again, or this is another cluster, "+
			"so whatever the old one had from offset %d on is gone", p.name, m.Offset)
	case m.Offset < first:
		loss.What = fmt.Sprintf("%s no longer has the offsets %d to %d, which retention or a deletion has removed", p.name, m.Offset, first-1)
	case m.Offset > end && p.storedID() == "":
		// With no ID to tell, a new topic is the likelier cause, and all of it is unread.
		loss.What = fmt.Sprintf("%s was read up to offset %d but now ends at %d: it was truncated or created again", p.name, m.Offset, end)
	case m.Offset > end:
		return truncation(p, m, end)
	default:
		return nil
	}
	return loss
}

func truncation(p place, m Mark, at int64) *Loss {
	return &Loss{p.name, m.Offset, at, fmt.Sprintf(
		"%s was read up to offset %d, but the brokers have lost what it had from offset %d on, as after an unclean leader election", p.name,
		m.Offset, at)}
}

// A survey is the source's partitions, with the offsets that they have.
type survey struct {
	places      []place
	first, last []int64 // last is the offset that the next record will get
}

func (c *cluster) survey(ctx context.Context, places []place) (s survey, err error) {
	s.places = places
	if places == nil {
		s.places, err = c.places(ctx)
		if err != nil {
			return s, err
		}
	}
	s.first, err = c.offsets(ctx, s.places, atStart, false)
	if err == nil {
		s.last, err = c.offsets(ctx, s.places, atEnd, false)
	}
	return s, err
}

// firstMark is where a partition starts that appeared after the job's first run.
// One that was added to a known topic has had offset 0 since then, so anything
// that it lacks is a loss.
func firstMark(p place, first int64, topicKnown bool) Mark {
	if topicKnown {
		first = 0
	}
	return Mark{p.storedID(), first, -1}
}

// starts returns the mark of each partition, from those stored or else from the start mode.
func (c *cluster) starts(ctx context.Context, s survey, stored map[string]Mark) ([]Mark, error) {
	marks := make([]Mark, len(s.places))
	if len(stored) > 0 {
		for i, p := range s.places {
			var known bool
			marks[i], known = stored[p.name]
			if !known {
				sibling, topicKnown := stored[partitionName(c.label(p.topic), 0)]
				marks[i] = firstMark(p, s.first[i], topicKnown && !p.replaces(sibling))
			}
		}
		return marks, nil
	}
	if c.start.mode == "" && c.group != "" {
		offsets, err := c.groupOffsets(ctx, s.places)
		if err != nil {
			return nil, err
		}
		if slices.Max(offsets) >= 0 {
			return nil, found("this job is new, but the group %s already has offsets; set 'scan.startup.mode' to 'group-offsets' "+
				"to go on from them, or to 'earliest-offset' to read everything", c.Shown("properties.group.id"))
		}
	}
	offsets, err := c.resolve(ctx, s, c.start, "scan.startup")
	for i := 0; err == nil && i < len(marks); i++ {
		marks[i] = (Mark{s.places[i].storedID(), offsets[i], -1})
		if offsets[i] > s.last[i] {
			err = found("%s ends at offset %d, so it cannot start at %d; check 'scan.startup.mode'", s.places[i].name, s.last[i], offsets[i])
		}
	}
	return marks, err
}

// ends returns the offset before which this run stops, for each partition.
func (c *cluster) ends(ctx context.Context, s survey) ([]int64, error) {
	if !c.bounded() {
		return slices.Repeat([]int64{math.MaxInt64}, len(s.places)), nil
	}
	return c.resolve(ctx, s, c.end, "scan.bounded")
}

func (c *cluster) resolve(ctx context.Context, s survey, b bound, option string) ([]int64, error) {
	// This is asked before a time is, so that a record that comes in between is not passed over.
	latest, err := c.offsets(ctx, s.places, atEnd, true)
	if err != nil {
		return nil, err
	}
	var offsets, fallback []int64
	var lack string
	switch b.mode {
	case modeLatest:
		return latest, nil
	case modeTimestamp:
		offsets, err = c.offsets(ctx, s.places, b.millis, true)
		fallback = latest
	case modeGroup:
		offsets, err = c.groupOffsets(ctx, s.places)
		lack = "the group has no offset for %s"
		if option == "scan.startup" {
			fallback = map[string][]int64{"earliest": s.first, "latest": latest}[c.groupFallback]
			lack += "; set 'properties.auto.offset.reset' to 'earliest' or 'latest'"
		}
	case modeSpecific:
		lack = "'" + option + ".specific-offsets' has no offset for %s; " +
			"name each partition, and with several topics start each part with 'topic:NAME,'"
		for _, p := range s.places {
			offset, ok := b.offsets[partitionName(p.topic, p.number)]
			if !ok && len(c.topics) == 1 {
				offset, ok = b.offsets[partitionName("", p.number)]
			}
			if !ok {
				offset = -1
			}
			offsets = append(offsets, offset)
		}
	default:
		return s.first, nil
	}
	for i := 0; err == nil && i < len(offsets); i++ {
		if offsets[i] < 0 && fallback == nil {
			err = found(lack, s.places[i].name)
		} else if offsets[i] < 0 {
			offsets[i] = fallback[i]
		}
	}
	return offsets, err
}

func (s survey) loss(marks []Mark) error {
	for i, p := range s.places {
		if loss := lossAt(p, marks[i], s.first[i], s.last[i]); loss != nil {
			return finding{loss}
		}
	}
	return nil
}

// Reachable checks that the brokers answer and still have everything from the
// stored marks on. With no marks, it only checks that the topics can be read.
func Reachable(ctx context.Context, o *Options, stored map[string]Mark) error {
	c, err := connect(o)
	if err != nil {
		return err
	}
	defer c.client.Close()
	return c.insist(ctx, func(ctx context.Context) error {
		s, err := c.survey(ctx, nil)
		if err != nil || len(stored) == 0 || c.SkipLoss {
			return err
		}
		marks, err := c.starts(ctx, s, stored)
		if err != nil {
			return err
		}
		return s.loss(marks)
	})
}

// Compacted tells whether the brokers remove single records from a topic.
func Compacted(ctx context.Context, o *Options, topic string) (bool, error) {
	c, err := connect(o)
	if err != nil {
		return false, err
	}
	defer c.client.Close()
	return c.compacted(ctx, topic), nil
}
