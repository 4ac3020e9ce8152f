// Package consumer reads the committed records of Kafka partitions from exact offsets,
// and owns the offsets from which a later run goes on.
//
// It sends its own fetch requests through franz-go's connections instead of using
// that library's consumer, which does not tell when a fetch found nothing, nor how far
// it got past markers and aborted records. Idleness and bounded reads need both.
//
// It must not know what the bytes of a record mean, nor about batches or checkpoints.
package consumer

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"serac/internal/sql/syntax"
	"serac/internal/storage/kafkaclient"
)

const (
	modeEarliest  = "earliest-offset"
	modeLatest    = "latest-offset"
	modeGroup     = "group-offsets"
	modeTimestamp = "timestamp"
	modeSpecific  = "specific-offsets"
	modeUnbounded = "unbounded"
)

// Options are a source's parsed options, and what its reader needs from around it.
type Options struct {
	kafkaclient.Options
	Log func(string)
	// SkipLoss goes on past records that are gone.
	SkipLoss bool
	// RunBytes is about how much a Run holds.
	RunBytes int
	// WholeRecords keeps each message's key, headers and time too.
	WholeRecords bool

	topics        []string
	pattern       *regexp.Regexp
	group         string
	start, end    bound
	groupFallback string
	discovery     time.Duration
}

// A bound is where reading starts or ends.
type bound struct {
	mode    string
	millis  int64
	offsets map[string]int64 // by "topic/3", or by "/3" if no topic is named
}

// Parsers has a parser for each option. Their errors never repeat the value.
var Parsers = map[string]func(o *Options, value string) error{
	"topic": func(o *Options, v string) error {
		for topic := range strings.SplitSeq(v, ";") {
			topic = strings.TrimSpace(topic)
			if !topicName.MatchString(topic) || slices.Contains(o.topics, topic) {
				return errors.New("name one topic, or several with ';' between them, each once")
			}
			o.topics = append(o.topics, topic)
		}
		return nil
	},
	"topic-pattern": func(o *Options, v string) (err error) {
		o.pattern, err = regexp.Compile("^(?:" + v + ")$")
		if err != nil {
			return errors.New("use a regular expression such as 'orders-.*'")
		}
		return nil
	},
	"properties.group.id": func(o *Options, v string) error { o.group = v; return nil },
	"properties.isolation.level": func(_ *Options, v string) error {
		return kafkaclient.OneOf(new(string), v, "read_committed")
	},
	"properties.auto.offset.reset": func(o *Options, v string) error {
		return kafkaclient.OneOf(&o.groupFallback, v, "earliest", "latest", "none")
	},
	"scan.startup.mode": func(o *Options, v string) error {
		return kafkaclient.OneOf(&o.start.mode, v, modeEarliest, modeLatest, modeGroup, modeTimestamp, modeSpecific)
	},
	"scan.bounded.mode": func(o *Options, v string) error {
		return kafkaclient.OneOf(&o.end.mode, v, modeLatest, modeGroup, modeTimestamp, modeSpecific, modeUnbounded)
	},
	"scan.startup.timestamp-millis": func(o *Options, v string) error { return o.start.setMillis(v) },
	"scan.bounded.timestamp-millis": func(o *Options, v string) error { return o.end.setMillis(v) },
	"scan.startup.specific-offsets": func(o *Options, v string) error { return o.start.setOffsets(v) },
	"scan.bounded.specific-offsets": func(o *Options, v string) error { return o.end.setOffsets(v) },
	"scan.topic-partition-discovery.interval": func(o *Options, v string) (err error) {
		o.discovery, err = syntax.ParseDuration(v)
		if err != nil || o.discovery <= 0 {
			return errors.New("use a length of time above zero, such as '5 s'")
		}
		return nil
	},
}

var (
	topicName      = regexp.MustCompile(`^[\w.-]{1,249}$`)
	specificOffset = regexp.MustCompile(`^(?:topic:([\w.-]+),)?partition:(\d{1,9}),offset:(\d{1,18})$`)
)

func (b *bound) setMillis(v string) (err error) {
	b.millis, err = strconv.ParseInt(v, 10, 64)
	if err != nil || b.millis < 0 {
		return errors.New("use milliseconds since 1970, such as '1767225600000'")
	}
	return nil
}

func (b *bound) setOffsets(v string) error {
	b.offsets = map[string]int64{}
	for item := range strings.SplitSeq(strings.ReplaceAll(v, " ", ""), ";") {
		m := specificOffset.FindStringSubmatch(item)
		if m == nil {
			return errors.New("use the form 'partition:0,offset:42;partition:1,offset:300'; with several topics, start each part with 'topic:NAME,'")
		}
		number, _ := strconv.Atoi(m[2]) // the pattern has checked both
		b.offsets[partitionName(m[1], int32(number))], _ = strconv.ParseInt(m[3], 10, 64)
	}
	return nil
}

// Check looks at the options together. It returns the one that is at fault.
func (o *Options) Check(given func(option string) bool) (option string, err error) {
	o.discovery = cmp.Or(o.discovery, 5*time.Second)
	switch {
	case o.topics == nil && o.pattern == nil:
		return "connector", errors.New("this connector needs 'topic' or 'topic-pattern'")
	case o.topics != nil && o.pattern != nil:
		return "topic-pattern", errors.New("give either this or 'topic'")
	case o.groupFallback != "" && o.start.mode != modeGroup:
		return "properties.auto.offset.reset", errors.New(
			"this only says where 'scan.startup.mode' = 'group-offsets' starts a partition that the group has no offset for; " +
				"a lost offset is never reset, unless 'scan.on-data-loss' = 'skip'")
	}
	for i, b := range []bound{o.start, o.end} {
		prefix := []string{"scan.startup.", "scan.bounded."}[i]
		if b.mode == modeGroup && o.group == "" {
			return prefix + "mode", errors.New("this mode needs 'properties.group.id'")
		}
		for _, need := range [][2]string{{modeTimestamp, prefix + "timestamp-millis"}, {modeSpecific, prefix + modeSpecific}} {
			if b.mode == need[0] && !given(need[1]) {
				return prefix + "mode", fmt.Errorf("this mode needs '%s'", need[1])
			} else if b.mode != need[0] && given(need[1]) {
				return need[1], fmt.Errorf("this option needs '%smode' = '%s'", prefix, need[0])
			}
		}
	}
	return o.Options.Check(given)
}

func (o *Options) bounded() bool { return o.end.mode != "" && o.end.mode != modeUnbounded }

// Reads tells whether a topic is one of those that are named, or that the pattern takes.
func (o *Options) Reads(topic string) bool {
	return slices.Contains(o.topics, topic) || o.pattern != nil && o.pattern.MatchString(topic)
}

// label is a topic's name in messages, tables and positions: never the value of
// an environment variable.
func (o *Options) label(topic string) string {
	i, shown := slices.Index(o.topics, topic), strings.Split(o.Shown("topic"), ";")
	switch {
	case i < 0:
		return topic
	case len(shown) == len(o.topics):
		return strings.TrimSpace(shown[i])
	}
	return fmt.Sprintf("%s[%d]", o.Shown("topic"), i+1)
}

func partitionName(topic string, number int32) string { return fmt.Sprintf("%s/%d", topic, number) }
