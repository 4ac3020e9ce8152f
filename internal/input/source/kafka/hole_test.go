package kafka_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	. "serac/internal/input/source/sourcetest"
)

// compactedTopic creates the topic c, with a batch for each record. Their times are so many milliseconds after now.
func (b *broker) compactedTopic(times ...int) (records []string) {
	Must(b.t, b.CreateTopic("c", 1, map[string]string{"cleanup.policy": "compact"}))
	now := time.Now()
	for id, millis := range times {
		record := message(0, id)
		record.Topic, record.Key, record.Timestamp = "c", fmt.Append(nil, id), now.Add(time.Duration(millis)*time.Millisecond)
		b.put(record)
		records = append(records, fmt.Sprintf("c/0 %d: %[1]d|x", id))
	}
	return records
}

// withhold answers the fetches at some offsets with nothing, and says where the partition ends.
func (b *broker) withhold(end int64, at func(offset int64) bool) {
	b.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		b.KeepControl()
		topic, p := request.(*kmsg.FetchRequest).Topics[0], kmsg.NewFetchResponseTopicPartition()
		p.HighWatermark, p.LastStableOffset = end, end
		response := request.ResponseKind().(*kmsg.FetchResponse)
		response.Topics = []kmsg.FetchResponseTopic{
			{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: []kmsg.FetchResponseTopicPartition{p}},
		}
		return response, nil, at(topic.Partitions[0].FetchOffset)
	})
}

func TestKafkaWaitsForAStoreThatIsLoading(t *testing.T) {
	for name, test := range map[string]struct {
		times   []int
		loading func(offset int64) bool
	}{
		"the backlog":                {[]int{1, 2, 3, 4}, func(offset int64) bool { return offset >= 1 }},
		"all but the end, same time": {[]int{1, 1, 1, 1}, func(offset int64) bool { return offset == 1 || offset == 2 }},
		"everything, older times":    {[]int{4, 3, 2, 1}, func(int64) bool { return true }},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBroker(t, 1)
			records := b.compactedTopic(test.times...)
			var loaded atomic.Bool
			b.withhold(4, func(offset int64) bool { return !loaded.Load() && test.loading(offset) })
			from := []string{"topic", "c", "scan.startup.mode", "specific-offsets", "scan.startup.specific-offsets", "partition:0,offset:1"}
			l := OpenLive(t, b.bounded(from...), nil)
			l.ExpectLog("the broker has the offsets 1 to 3, but sends no records")
			if l.CaughtUp() {
				t.Error("caught up with a backlog")
			}
			loaded.Store(true)
			got, err := l.Rest()
			Run{Records: got, Err: err}.Expect(t, records[1:]...)
		})
	}
}

func TestKafkaEndsWhereCompactionHasEmptiedTheRest(t *testing.T) {
	for _, times := range [][]int{{}, {1, 3, 2}} {
		t.Run(fmt.Sprint(times), func(t *testing.T) {
			b := newBroker(t, 1)
			records := b.compactedTopic(times...)
			b.withhold(9, func(offset int64) bool { return offset >= int64(len(times)) })
			toTheEnd := []string{"topic", "c", "scan.bounded.mode", "specific-offsets", "scan.bounded.specific-offsets", "partition:0,offset:9"}
			l := OpenLive(t, b.config(toTheEnd...), nil)
			got, err := l.Rest()
			Run{Records: got, Err: err}.Expect(t, records...)
			if want := fmt.Sprintf("no records at the offsets %d to 8", len(times)); !strings.Contains(l.Logged(), want) {
				t.Errorf("the log is %q", l.Logged())
			}
		})
	}
}

func TestKafkaNeverTakesAnUncompactedTopicToHaveAHole(t *testing.T) {
	b := newBroker(t, 1)
	b.withhold(9, func(int64) bool { return true })
	OpenLive(t, b.config(), nil).ExpectLog("sends no records")
}

func TestKafkaAnAnswerWithNoEndIsNotBeingCaughtUp(t *testing.T) {
	b := newBroker(t, 1)
	b.send(0, 1)
	var answered atomic.Int32
	b.withhold(-1, func(int64) bool { return answered.Add(1) > 0 })
	l := OpenLive(t, b.config(), nil)
	l.Until("some answers", func([]string) bool { return answered.Load() > 2 })
	if state := l.Partitions()[0]; state.CaughtUp || state.Lag != 1 {
		t.Errorf("the state is %+v", state)
	}
}

func TestKafkaATopicThatWasOutOfSightGoesOnAtItsMark(t *testing.T) {
	b := newBroker(t, 1)
	Must(t, b.CreateTopic("u", 1, nil))
	b.put(&kgo.Record{Topic: "u", Value: []byte(`{"id":1}`)})
	cfg := b.bounded("topic-pattern", "t|u", "scan.topic-partition-discovery.interval", "20 ms")
	delete(cfg.Options, "topic")
	position := ReadAll(t, cfg, nil).Expect(t, "u/0 0: 1|(null)")
	b.put(&kgo.Record{Topic: "u", Value: []byte(`{"id":2}`)})

	all, err := kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), b.client)
	Must(t, err)
	var seen atomic.Bool
	b.ControlKey(int16(kmsg.Metadata), func(request kmsg.Request) (kmsg.Response, error, bool) {
		b.KeepControl()
		some := *all
		some.Version, some.Topics = request.GetVersion(), nil
		for _, topic := range all.Topics {
			if *topic.Topic == "t" {
				some.Topics = append(some.Topics, topic)
			}
		}
		return &some, nil, !seen.Load()
	})
	delete(cfg.Options, "scan.bounded.mode")
	l := OpenLive(t, cfg, position)
	seen.Store(true)
	l.Expect("u/0 1: 2|(null)")
}

// Such a broker offers the versions of other requests that name topics by ID only.
func TestKafkaWithoutTopicIDs(t *testing.T) {
	for name, versions := range map[string]func() *kversion.Versions{"old": kversion.V2_7_0, "new": kversion.Stable} {
		t.Run(name, func(t *testing.T) {
			offered := versions()
			offered.SetMaxKeyVersion(int16(kmsg.Metadata), 9)
			b := newBroker(t, 2, kfake.MaxVersions(offered))
			b.send(0, 1)
			cfg := b.bounded("properties.group.id", "g")
			l := OpenLive(t, cfg, nil)
			l.Until("the record", func(got []string) bool { return len(got) == 1 })
			position := l.Position()
			l.Committed()
			Must(t, l.Close())
			b.send(0, 2)
			b.send(1, 3)
			ReadAll(t, cfg, position).Sorted().Expect(t, "t/0 1: 2|x", "t/1 0: 3|x")
			cfg.Options["scan.startup.mode"] = "group-offsets"
			ReadAll(t, cfg, nil).Sorted().Expect(t, "t/0 1: 2|x", "t/1 0: 3|x")
		})
	}
}
