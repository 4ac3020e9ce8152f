// Package kafka is the connector of Kafka's topics. It turns the messages that package consumer
// fetches into rows, with their METADATA columns and the schemas of a registry.
package kafka

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"serac/internal/input/connector"
	"serac/internal/input/decode"
	"serac/internal/input/source/kafka/consumer"
	"serac/internal/storage/kafkaclient"
)

// Connector is 'kafka'.
type Connector struct{}

// Kind describes it.
func (Connector) Kind() connector.Kind {
	return connector.Kind{
		Name: "kafka", Formats: append(connector.TextFormats(), formatAvro, decode.DebeziumAvro, formatProtobuf, formatProtobufFramed, formatJSONFramed),
		Identity: []string{"topic", "topic-pattern", connector.ValueFormat, "key.format"},
		Start:    []string{"properties.bootstrap.servers", "scan.startup.mode", "scan.startup.specific-offsets", "scan.startup.timestamp-millis"},
		Words: []string{
			"scan.startup.mode", "scan.bounded.mode", "scan.tombstones", "scan.on-data-loss", connector.ValueFormat, "key.format", "value.fields-include",
		},
	}
}

// Traits tells a read that has an end.
func (Connector) Traits(options map[string]string) connector.Traits {
	mode, given := options["scan.bounded.mode"]
	return connector.Traits{Bounded: given && !strings.EqualFold(mode, "unbounded"), Replayable: true, Changing: connector.HasChanges(options)}
}

// New reads JSON unless it is told otherwise.
func (Connector) New(s *connector.Settings) connector.Source {
	s.Format = connector.JSON
	return newSource(s, false)
}

type source struct {
	*connector.Settings
	brokers        consumer.Options
	key, value     format // the key's has no name unless it fills columns
	halves         decode.Halves
	upserts        bool
	skipTombstones bool
	metadata       []*metadataKey // for each of Columns; nil for one of the payload
}

func newSource(s *connector.Settings, upserts bool) *source {
	return &source{
		Settings: s, upserts: upserts,
		key: format{prefix: keyPrefix, suffix: "-key", text: &connector.Settings{}}, value: format{suffix: "-value", text: s},
	}
}

func (s *source) Parsers() connector.Parsers {
	parsers := s.formatParsers()
	for _, name := range slices.Collect(maps.Keys(parsers)) {
		if name != "encoding" && name != "timestamp.format" { // these are the key's too
			parsers[connector.ValuePrefix+name] = parsers[name]
		}
	}
	parsers[connector.ValueFormat] = nil // the table of connectors parses it
	parsers["scan.on-data-loss"] = func(v string) error { return connector.Either(&s.brokers.SkipLoss, v, "fail", "skip") }
	if !s.upserts {
		parsers["scan.tombstones"] = func(v string) error { return connector.Either(&s.skipTombstones, v, "reject", "skip") }
	}
	maps.Copy(parsers, s.keyParsers())
	for name, parse := range consumer.Parsers {
		parsers[name] = func(v string) error { return parse(&s.brokers, v) }
	}
	for name, parse := range kafkaclient.Parsers {
		parsers[name] = func(v string) error { return parse(&s.brokers.Options, v) }
	}
	return parsers
}

// formatParsers are those of a message's value.
func (s *source) formatParsers() connector.Parsers {
	parsers := s.TextOptions()
	if !s.upserts {
		parsers = s.TextAndChangeOptions()
		maps.Copy(parsers, s.EnvelopeOptions(decode.DebeziumAvro))
		maps.Copy(parsers, s.value.registry.Parsers(decode.DebeziumAvro))
	}
	maps.Copy(parsers, s.value.schemaParsers())
	delete(parsers, "csv.skip-rows") // a message is one record
	return parsers
}

func (s *source) Check() error {
	s.value.name = s.Format
	if err := cmp.Or(s.checkKeyOptions(), s.dealColumns(), s.key.check(s.Settings), s.value.check(s.Settings)); err != nil {
		return err
	}
	switch header, changes := s.Spelled("csv.header"), connector.HasChanges(s.Options); {
	case s.value.hasOwnEncoding() && s.Given("encoding"):
		return s.OptionError("encoding", "the text of this format is always UTF-8; remove this option")
	case s.Given(header) && !s.CSV.NoHeader:
		return s.OptionError(header, "a message is one record and has no header; its fields match the columns by position")
	case changes && s.Given("scan.tombstones") && !s.skipTombstones:
		return s.OptionError("scan.tombstones", "in a format of changes a tombstone only follows a delete, and is skipped; remove this option")
	case changes:
		s.skipTombstones = true
	}
	b := &s.brokers
	b.Shown, b.Explain, b.Dir, b.RunBytes, b.WholeRecords = s.Show, s.Explain, s.Dir, s.BatchBytes, len(s.Metadata) > 0
	b.WholeRecords = b.WholeRecords || s.halves.ExceptKey
	b.Log = func(news string) { s.Logf("%s", news) }
	if name, err := b.Check(s.Given); err != nil {
		return s.OptionError(name, err.Error())
	}
	return nil
}

// Probe checks that the brokers and the registry answer.
func (s *source) Probe(ctx context.Context) error { return s.reach(ctx, nil) }

func (s *source) Reachable(ctx context.Context, from, to *connector.Position) error {
	start, err := connector.HeadOf[head](from)
	if err != nil {
		return err
	}
	// Permission to skip a loss covers only records that the job never had.
	stays := maps.Equal(start.Partitions, MarksOf(to))
	s.brokers.SkipLoss = s.brokers.SkipLoss && stays
	err = s.reach(ctx, start.Partitions)
	if loss := consumer.LossIn(err); loss != nil && !stays {
		return errors.New(loss.What)
	}
	return err
}

func (s *source) reach(ctx context.Context, marks map[string]Mark) error {
	if _, _, err := s.openFormats(ctx); err != nil {
		return err
	}
	return consumer.Reachable(ctx, &s.brokers, marks)
}

// Compacted tells whether the brokers remove single records from a source's one topic, which Reachable cannot see.
func Compacted(ctx context.Context, cfg connector.Config) (bool, error) {
	settings, configured, err := connector.Table{Connector{}, UpsertConnector{}}.Configure(cfg)
	if err != nil {
		return false, err
	}
	compacted, err := consumer.Compacted(ctx, &configured.(*source).brokers, strings.TrimSpace(cfg.Options["topic"]))
	return compacted, settings.Named(err)
}

// Reads tells whether a source reads a topic through a bootstrap server, which is spelled as kafkaclient's Servers are.
func Reads(cfg connector.Config, server, topic string) bool {
	_, configured, err := connector.Table{Connector{}, UpsertConnector{}}.Configure(cfg)
	if err != nil {
		return false
	}
	brokers := &configured.(*source).brokers
	return slices.Contains(brokers.Servers(), server) && brokers.Reads(topic)
}

// Mark is how far one partition has been read.
type Mark = consumer.Mark

// A position is all head.
type head struct {
	connector.Tag
	Partitions map[string]Mark `json:"partitions,omitempty"` // by name
	// Skipped is the latest losses that the source went past.
	Skipped []consumer.Loss `json:"skipped,omitempty"`
}

// MarksOf reads a position, by partition. That of another connector has no mark.
func MarksOf(at *connector.Position) map[string]Mark {
	h, err := connector.HeadOf[head](at)
	if err != nil || h.Connector != (Connector{}).Kind().Name && h.Connector != (UpsertConnector{}).Kind().Name {
		return nil
	}
	return h.Partitions
}

// MovedTo is a position with some of its partitions at other offsets.
func MovedTo(at *connector.Position, offsets map[string]int64) *connector.Position {
	h, err := connector.HeadOf[head](at)
	if err != nil || len(offsets) == 0 {
		return at
	}
	for name, offset := range offsets {
		h.Partitions[name] = Mark{TopicID: h.Partitions[name].TopicID, Offset: offset, Epoch: -1}
	}
	moved, _ := json.Marshal(h) // it is plain data
	return at.WithHead(moved)
}
