package consumer

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// What a Record, a kgo.Record and a header cost beyond their text.
const recordBytes, wholeBytes, headerBytes = 40, 160, 40

// A Record is what most jobs need of a message. A kgo.Record has so many pointers
// that holding them costs the collector as much time as decoding their values.
type Record struct {
	Offset int64
	Value  []byte
	// Whole is set for a tombstone, and for every message under Options.WholeRecords.
	Whole *kgo.Record
}

// A piece is consecutive records that go into one Run.
type piece struct {
	records []Record
	sent    int   // bytes of keys and values
	size    int   // bytes of memory
	epoch   int32 // of the last record
}

// An unpacker turns one partition's part of an answer into pieces.
type unpacker struct {
	from, end int64 // the offsets that are wanted
	runBytes  int
	whole     bool

	pieces []piece
	room   []Record
}

var (
	decompressor = kgo.DefaultDecompressor()
	castagnoli   = crc32.MakeTable(crc32.Castagnoli)
)

// unpack returns the committed records, and the offset to ask for next.
func (u unpacker) unpack(at place, answer *kmsg.FetchResponseTopicPartition) ([]piece, int64, error) {
	if direct := u; !u.whole && len(answer.AbortedTransactions) == 0 {
		if next, ok := direct.plainBatches(answer.RecordBatches); ok {
			return direct.pieces, next, nil
		}
	}
	next, err := u.anyBatches(at, answer)
	return u.pieces, next, err
}

// anyBatches leaves the work to franz-go. It defines the result, with which plainBatches must agree.
func (u *unpacker) anyBatches(at place, answer *kmsg.FetchResponseTopicPartition) (next int64, err error) {
	got, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{
		Offset: u.from, IsolationLevel: kgo.ReadCommitted(), Topic: at.topic, Partition: at.number,
	}, answer, decompressor, nil)
	u.room = make([]Record, len(got.Records))
	for _, r := range got.Records {
		record, more := Record{Offset: r.Offset, Value: r.Value}, 0
		for _, header := range r.Headers {
			more += headerBytes + len(header.Key) + len(header.Value)
		}
		if u.whole || r.Value == nil {
			record.Whole, more = r, more+wholeBytes
		}
		u.add(record, r.LeaderEpoch, len(r.Key)+len(r.Value), more)
	}
	return next, got.Err
}

func (u *unpacker) add(r Record, epoch int32, sent, more int) {
	if r.Offset >= u.end {
		return
	}
	if len(u.pieces) == 0 || u.pieces[len(u.pieces)-1].size >= u.runBytes {
		u.pieces = append(u.pieces, piece{records: u.room[:0]})
	}
	p := &u.pieces[len(u.pieces)-1]
	p.records, u.room = append(p.records, r), u.room[1:]
	p.sent, p.size, p.epoch = p.sent+sent, p.size+recordBytes+sent+more, epoch
}

// The layout of a record batch, in the format that Kafka has had since 0.11.
const (
	lengthAt, leaderEpochAt, magicAt, checkedFrom, lastDeltaAt = 8, 12, 16, 21, 23

	codecBits, controlBit = 0x07, 0x20
	// mostRecords bounds what the counts in headers can make us allocate.
	mostRecords = 1 << 20
)

// plainBatches reads batches of which none is aborted, with no kgo.Record for each message.
// It gives up at anything unusual: an older format, a tombstone, times days apart, or damage.
func (u *unpacker) plainBatches(in []byte) (next int64, ok bool) {
	var batches []kmsg.RecordBatch
	count := 0
	for len(in) > magicAt+1 {
		length := leaderEpochAt + int64(binary.BigEndian.Uint32(in[lengthAt:]))
		if length > int64(len(in)) {
			break // a broker cuts the last batch where the answer is full
		}
		var b kmsg.RecordBatch
		if in[magicAt] != 2 || b.ReadFrom(in[:length]) != nil || int32(crc32.Checksum(in[checkedFrom:length], castagnoli)) != b.CRC ||
			b.FirstOffset < 0 || b.NumRecords < 0 || int(b.NumRecords) > mostRecords-count {
			return 0, false
		}
		batches, count, in = append(batches, b), count+int(b.NumRecords), in[length:]
	}
	u.room = make([]Record, count)
	for _, b := range batches {
		if last := b.FirstOffset + int64(b.LastOffsetDelta); last >= u.from {
			if !u.plainBatch(&b) {
				return 0, false
			}
			u.from = max(u.from, last+1)
		}
	}
	return u.from, true
}

func (u *unpacker) plainBatch(b *kmsg.RecordBatch) bool {
	in, err := decompressor.Decompress(b.Records, kgo.CompressionCodecType(b.Attributes&codecBits))
	if err != nil {
		return false
	}
	i := 0
	for range b.NumRecords {
		length, start := number(in, i)
		if length <= 0 || length > len(in)-start {
			return false
		}
		record := in[:start+length]
		_, i = number(record, start+1) // the attributes and the time
		delta, at := number(record, i)
		key, at := field(record, at)
		size, at := field(record, at)
		end := at
		headers, at := number(record, at)
		for n := 0; n < headers && at <= len(record); n++ {
			_, at = field(record, at)
			_, at = field(record, at)
		}
		i = len(record)
		if at != i || size < 0 || headers < 0 {
			return false
		}
		if offset := b.FirstOffset + int64(delta); offset >= u.from {
			u.from = offset + 1
			if b.Attributes&controlBit == 0 {
				u.add(Record{Offset: offset, Value: in[end-size : end : end]}, b.PartitionLeaderEpoch, max(key, 0)+size, headers*headerBytes+i-end-1)
			}
		}
	}
	return true
}

// number reads a zigzag varint of up to 28 bits at in[i], and returns its end. After
// damage or a longer number, here and in field, the end is past that of in.
func number(in []byte, i int) (n, end int) {
	for shift := 0; i < len(in) && shift < 28; shift += 7 {
		n, i = n|int(in[i]&0x7f)<<shift, i+1
		if in[i-1] < 0x80 {
			return n>>1 ^ -(n & 1), i
		}
	}
	return 0, len(in) + 1
}

// field passes over bytes that follow their size, which is negative for NULL.
func field(in []byte, i int) (size, end int) {
	size, i = number(in, i)
	return size, i + max(size, 0)
}

// epochAt returns the leader's epoch of the record batch that covers an offset, or -1.
// The records cannot tell, since the batch may be aborted or empty.
func epochAt(batches []byte, offset int64) int32 {
	for len(batches) >= lastDeltaAt+4 && batches[magicAt] == 2 {
		first := int64(binary.BigEndian.Uint64(batches))
		if first <= offset && offset-first <= int64(binary.BigEndian.Uint32(batches[lastDeltaAt:])) {
			return int32(binary.BigEndian.Uint32(batches[leaderEpochAt:]))
		}
		batches = batches[min(leaderEpochAt+int64(binary.BigEndian.Uint32(batches[lengthAt:])), int64(len(batches))):]
	}
	return -1
}
