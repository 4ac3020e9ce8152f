package source

import (
	"context"
	"encoding/binary"
	"io"
	"maps"
	"slices"
	"strings"

	"golang.org/x/text/encoding"

	"serac/internal/input/decode"
	"serac/internal/input/source/kafka"
)

const (
	// keptLosses bounds the position. The rejected table has them all.
	keptLosses = 100
	// avroHeader is a zero byte and the ID of the writer's schema.
	avroHeader = 5
)

type kafkaReader struct {
	*pipeline
	consumer *kafka.Consumer
	schemas  *registry // nil unless the format is Avro
	layout   *decode.CSV
	read     int64
	covered  map[string]kafka.Mark // by the last Position
}

func probeKafka(ctx context.Context, s *settings, start position) error {
	if _, err := openRegistry(ctx, s); err != nil {
		return err
	}
	return kafka.Reachable(ctx, &s.kafka, start.Partitions)
}

// Compacted tells whether the brokers remove single records from a Kafka source's one topic, which Reachable cannot see.
func Compacted(ctx context.Context, cfg Config) (bool, error) {
	s, err := newSettings(cfg)
	if err != nil {
		return false, err
	}
	compacted, err := kafka.Compacted(ctx, &s.kafka, strings.TrimSpace(cfg.Options["topic"]))
	return compacted, s.named(err)
}

func openKafka(ctx context.Context, p *pipeline) (Reader, error) {
	schemas, err := openRegistry(ctx, p.settings)
	if err != nil {
		return nil, err
	}
	consumer, marks, err := kafka.Open(ctx, &p.kafka, p.position.Partitions)
	if err != nil {
		return nil, err
	}
	// The marks of a topic that is no longer read stay, in case it is again.
	all := map[string]kafka.Mark{}
	maps.Copy(all, p.position.Partitions)
	maps.Copy(all, marks)
	p.position.Partitions, p.moved = all, true
	r := &kafkaReader{pipeline: p, consumer: consumer, schemas: schemas}
	if p.format == formatCSV {
		r.layout = decode.MessageCSV(p.payload.NumFields(), p.csv)
	}
	p.start(ctx, r.produce)
	return r, nil
}

func (r *kafkaReader) produce(ctx context.Context) error {
	for {
		run, err := r.consumer.Next(ctx)
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		writers, err := r.writersOf(ctx, run)
		if err != nil {
			return err
		}
		left := run.Records
		err = r.submitParts(ctx, r.batchOf(run), func(d *decode.Decoder) bool {
			left = r.decode(d, left, writers)
			return len(left) > 0
		})
		if err != nil {
			return err
		}
	}
}

func (r *kafkaReader) batchOf(run *kafka.Run) *Batch {
	r.read += run.Bytes
	b := &Batch{Partition: run.Partition, Origin: run.Partition, workspace: r.takeWorkspace(), unit: "offset", progress: r.read}
	if run.Loss != nil {
		r.logf("%s; going on at offset %d, since 'scan.on-data-loss' is 'skip'", run.Loss.What, run.Loss.To)
		b.Rejects = []Reject{{Offset: run.Loss.From, Raw: []byte{}, Reason: "records were skipped: " + run.Loss.What}}
	}
	b.raw = func(row int) []byte {
		i, _ := slices.BinarySearchFunc(run.Records, b.Offsets[row], func(record kafka.Record, offset int64) int { return int(record.Offset - offset) })
		return run.Records[i].Value
	}
	if len(r.Metadata) > 0 {
		b.complete = func() { b.Rows = r.withMetadata(b, run.Records) }
	}
	b.advance = func(p *position) {
		if p.Partitions[run.Partition] = run.After; run.Loss != nil {
			p.Skipped = append(p.Skipped[max(len(p.Skipped)+1-keptLosses, 0):], *run.Loss)
		}
		r.consumer.Done(run)
	}
	return b
}

func schemaID(value []byte) (id uint32, ok bool) {
	if len(value) < avroHeader || value[0] != 0 {
		return 0, false
	}
	return binary.BigEndian.Uint32(value[1:]), true
}

// writersOf fetches the schemas that records name, and waits for the registry if need be.
func (r *kafkaReader) writersOf(ctx context.Context, run *kafka.Run) (map[uint32]writerSchema, error) {
	if r.schemas == nil {
		return nil, nil
	}
	writers := map[uint32]writerSchema{}
	for _, record := range run.Records {
		id, ok := schemaID(record.Value)
		if _, known := writers[id]; ok && !known {
			var err error
			if writers[id], err = r.schemas.schema(ctx, schemaKey{run.Topic, id}); err != nil {
				return nil, err
			}
		}
	}
	return writers, nil
}

// decode returns the records for which d has no room.
func (r *kafkaReader) decode(d *decode.Decoder, records []kafka.Record, writers map[uint32]writerSchema) []kafka.Record {
	var transcoder *encoding.Decoder
	if d.Transcoded = r.encoding != nil; d.Transcoded {
		transcoder = r.encoding.NewDecoder()
	}
	for i, record := range records {
		if d.Full() {
			return records[i:]
		}
		value, offset := record.Value, record.Offset
		if value == nil {
			if !r.skipTombstones {
				d.Refuse(append([]byte{}, record.Whole.Key...), offset,
					"the message is a tombstone, which has a key (kept here) and no value; to pass over them, set 'scan.tombstones' = 'skip'")
			}
			continue
		}
		if fault := r.metadataFault(record.Whole); fault != "" {
			d.Refuse(value, offset, fault)
			continue
		}
		if transcoder != nil {
			value, _ = transcoder.Bytes(value) // invalid bytes become U+FFFD, which d rejects
		}
		switch id, framed := schemaID(record.Value); {
		case r.schemas != nil && !framed:
			d.Refuse(value, offset, "the message does not start with a zero byte and a schema's ID, as Confluent's Avro does; check 'format'")
		case r.schemas != nil && writers[id].avro == nil:
			d.Refuse(value, offset, writers[id].fault)
		case r.schemas != nil:
			d.AvroMessage(writers[id].avro, value, avroHeader, offset)
		case framed && transcoder == nil:
			d.Refuse(value, offset, "the message starts with a zero byte, as those of a schema registry do; for Avro, set 'format' = 'avro-confluent'")
		case r.layout != nil:
			d.CSVMessage(r.layout, value, offset)
		default:
			d.JSONMessage(value, offset)
		}
	}
	return nil
}

func (r *kafkaReader) Partitions() []PartitionState {
	var states []PartitionState
	for _, state := range r.consumer.States() {
		states = append(states, PartitionState(state))
	}
	return states
}

func (r *kafkaReader) Pause(partitions []string) { r.consumer.Pause(partitions) }

func (r *kafkaReader) Position() *Position {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.moved {
		r.covered = maps.Clone(r.position.Partitions)
	}
	return r.storedPosition()
}

func (r *kafkaReader) Committed() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.covered != nil {
		r.consumer.Commit(r.covered)
	}
}

func (r *kafkaReader) Close() error {
	err := r.pipeline.Close()
	r.consumer.Close()
	return err
}
