package kafka

import (
	"context"
	"encoding/binary"
	"io"
	"maps"
	"slices"

	"golang.org/x/text/encoding"

	"serac/internal/input/connector"
	"serac/internal/input/decode"
	"serac/internal/input/source/kafka/consumer"
)

const (
	// keptLosses bounds the position. The rejected table has them all.
	keptLosses = 100
	// avroHeader is a zero byte and the ID of the writer's schema.
	avroHeader = 5
)

type reader struct {
	*connector.Pipeline
	source   *source
	head     *head
	consumer *consumer.Consumer
	schemas  *registry // nil unless the format is Avro
	layout   *decode.CSV
	read     int64
	covered  map[string]consumer.Mark // by the last Position
}

func (s *source) Open(ctx context.Context, at *connector.Position) (connector.Reader, error) {
	head, err := connector.HeadOf[head](at)
	if err != nil {
		return nil, err
	}
	schemas, err := openRegistry(ctx, s)
	if err != nil {
		return nil, err
	}
	opened, marks, err := consumer.Open(ctx, &s.brokers, head.Partitions)
	if err != nil {
		return nil, err
	}
	// The marks of a topic that is no longer read stay, in case it is again.
	all := map[string]consumer.Mark{}
	maps.Copy(all, head.Partitions)
	maps.Copy(all, marks)
	head.Partitions = all
	p := connector.NewPipeline(s.Settings, at, head)
	r := &reader{Pipeline: p, source: s, head: head, consumer: opened, schemas: schemas}
	p.Covered = func() { r.covered = maps.Clone(head.Partitions) }
	if p.Format == connector.CSV {
		r.layout = decode.MessageCSV(p.Payload.NumFields(), p.CSV)
	}
	p.Start(ctx, r.produce)
	return r, nil
}

func (r *reader) produce(ctx context.Context) error {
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
		err = r.SubmitParts(ctx, r.batchOf(run), func(d *decode.Decoder) bool {
			left = r.decode(d, left, writers)
			return len(left) > 0
		})
		if err != nil {
			return err
		}
	}
}

func (r *reader) batchOf(run *consumer.Run) *connector.Draft {
	r.read += run.Bytes
	b := r.NewDraft("offset")
	b.Partition, b.Origin, b.Progress = run.Partition, run.Partition, r.read
	if run.Loss != nil {
		r.Logf("%s; going on at offset %d, since 'scan.on-data-loss' is 'skip'", run.Loss.What, run.Loss.To)
		b.Rejects = []connector.Reject{{Offset: run.Loss.From, Raw: []byte{}, Reason: "records were skipped: " + run.Loss.What}}
	}
	b.RawRow = func(row int) []byte {
		i, _ := slices.BinarySearchFunc(run.Records, b.Offsets[row], func(record consumer.Record, offset int64) int {
			return int(record.Offset - offset)
		})
		return run.Records[i].Value
	}
	if len(r.Metadata) > 0 {
		b.Complete = func() { b.Rows = r.source.withMetadata(b, run.Records) }
	}
	b.Advance = func(*connector.List) {
		r.head.Partitions[run.Partition] = run.After
		if run.Loss != nil {
			r.head.Skipped = append(r.head.Skipped[max(len(r.head.Skipped)+1-keptLosses, 0):], *run.Loss)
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
func (r *reader) writersOf(ctx context.Context, run *consumer.Run) (map[uint32]writerSchema, error) {
	if r.schemas == nil {
		return nil, nil
	}
	writers := map[uint32]writerSchema{}
	for _, record := range run.Records {
		id, ok := schemaID(record.Value)
		if _, known := writers[id]; ok && !known {
			var err error
			writers[id], err = r.schemas.schema(ctx, schemaKey{run.Topic, id})
			if err != nil {
				return nil, err
			}
		}
	}
	return writers, nil
}

// decode returns the records for which d has no room.
func (r *reader) decode(d *decode.Decoder, records []consumer.Record, writers map[uint32]writerSchema) []consumer.Record {
	var transcoder *encoding.Decoder
	d.Transcoded = r.Encoding != nil
	if d.Transcoded {
		transcoder = r.Encoding.NewDecoder()
	}
	for i, record := range records {
		if d.Full() {
			return records[i:]
		}
		value, offset := record.Value, record.Offset
		if value == nil {
			if !r.source.skipTombstones {
				d.Refuse(append([]byte{}, record.Whole.Key...), offset,
					"the message is a tombstone, which has a key (kept here) and no value; to pass over them, set 'scan.tombstones' = 'skip'")
			}
			continue
		}
		if fault := r.source.metadataFault(record.Whole); fault != "" {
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
			d.Refuse(value, offset,
				"the message starts with a zero byte, as those of a schema registry do; for Avro, set 'format' = 'avro-confluent'")
		case r.layout != nil:
			d.CSVMessage(r.layout, value, offset)
		default:
			d.JSONMessage(value, offset)
		}
	}
	return nil
}

func (r *reader) Partitions() []connector.PartitionState {
	var states []connector.PartitionState
	for _, state := range r.consumer.States() {
		states = append(states, connector.PartitionState(state))
	}
	return states
}

func (r *reader) Pause(partitions []string) { r.consumer.Pause(partitions) }

func (r *reader) Committed() {
	r.Lock()
	defer r.Unlock()
	if r.covered != nil {
		r.consumer.Commit(r.covered)
	}
}

func (r *reader) Close() error {
	err := r.Pipeline.Close()
	r.consumer.Close()
	return err
}
