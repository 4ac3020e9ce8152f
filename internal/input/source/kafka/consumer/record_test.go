package consumer

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// sealed appends a batch with its length and checksum.
func sealed(out []byte, b kmsg.RecordBatch) []byte {
	b.Magic = 2
	b.Length = int32(len(b.AppendTo(nil)) - leaderEpochAt)
	b.CRC = int32(crc32.Checksum(b.AppendTo(nil)[checkedFrom:], castagnoli))
	return b.AppendTo(out)
}

func appendRecord(out []byte, r kmsg.Record) []byte {
	body := r.AppendTo(nil)[1:] // without its length, which is still zero
	return append(binary.AppendVarint(out, int64(len(body))), body...)
}

// randomBatches has the gaps and empty batches of a compacted topic, and transaction markers.
func randomBatches(t *testing.T, random *rand.Rand) (out []byte, end int64) {
	text := func() []byte { return bytes.Repeat([]byte{byte(random.Int())}, random.IntN(1+random.IntN(300))) }
	for epoch := range 1 + random.Int32N(6) {
		b := kmsg.RecordBatch{FirstOffset: end + random.Int64N(2), PartitionLeaderEpoch: epoch, NumRecords: random.Int32N(100)}
		for range b.NumRecords {
			r := kmsg.Record{OffsetDelta: b.LastOffsetDelta, TimestampDelta64: random.Int64N(1e6) - 1e3, Value: text()}
			if random.IntN(2) == 0 {
				r.Key = text()
			}
			for range random.IntN(3) {
				r.Headers = append(r.Headers, kmsg.Header{Key: string(text()), Value: [][]byte{nil, text()}[random.IntN(2)]})
			}
			b.Records, b.LastOffsetDelta = appendRecord(b.Records, r), b.LastOffsetDelta+1+random.Int32N(2)
		}
		codecs := []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()}
		compressor, err := kgo.DefaultCompressor(codecs[random.IntN(len(codecs))])
		require.NoError(t, err)
		if compressor != nil && b.NumRecords > 0 {
			packed, codec := compressor.Compress(new(bytes.Buffer), b.Records)
			b.Records, b.Attributes = packed, int16(codec)
		}
		if random.IntN(6) == 0 {
			b.Attributes |= controlBit
		}
		out, end = sealed(out, b), b.FirstOffset+int64(b.LastOffsetDelta)+1
	}
	return out, end
}

type unpacked struct {
	Records []Record
	Sent    int
	Next    int64
}

func flatten(pieces []piece, next int64) unpacked {
	all := unpacked{Next: next}
	for _, p := range pieces {
		all.Records, all.Sent = append(all.Records, p.records...), all.Sent+p.sent
	}
	return all
}

// readsDirectly tells whether plainBatches takes some batches, and checks it against franz-go if so.
func readsDirectly(t *testing.T, direct unpacker, batches []byte) bool {
	library := direct
	next, ok := direct.plainBatches(batches)
	if !ok {
		return false
	}
	want, err := library.anyBatches(place{}, &kmsg.FetchResponseTopicPartition{RecordBatches: batches})
	require.NoError(t, err)
	require.Equal(t, flatten(library.pieces, want), flatten(direct.pieces, next))
	for _, p := range direct.pieces {
		if epoch := epochAt(batches, p.records[len(p.records)-1].Offset); epoch >= 0 {
			require.Equal(t, epoch, p.epoch)
		}
	}
	return true
}

func TestPlainBatchesAgreeWithTheLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		batches, end := randomBatches(t, random)
		if random.IntN(2) == 0 {
			batches = batches[:random.IntN(len(batches))]
		}
		require.True(t, readsDirectly(t, unpacker{from: random.Int64N(end) / 2, end: end - random.Int64N(end)/2, runBytes: 1 + random.IntN(9000)}, batches))
	}
}

func TestUnusualBatchesAreLeftToTheLibrary(t *testing.T) {
	one := func(r kmsg.Record) []byte {
		return sealed(nil, kmsg.RecordBatch{NumRecords: 1, Attributes: 0x10, ProducerID: 4, Records: appendRecord(nil, r)})
	}
	unpack := func(answer kmsg.FetchResponseTopicPartition) (unpacked, error) {
		pieces, next, err := unpacker{end: 9, runBytes: 99}.unpack(place{}, &answer)
		return flatten(pieces, next), err
	}
	got, err := unpack(kmsg.FetchResponseTopicPartition{RecordBatches: one(kmsg.Record{Key: []byte("gone")})})
	require.NoError(t, err)
	require.Equal(t, "gone", string(got.Records[0].Whole.Key), "a tombstone")

	old := one(kmsg.Record{Value: []byte("v"), TimestampDelta64: 1 << 40})
	got, err = unpack(kmsg.FetchResponseTopicPartition{RecordBatches: old})
	require.NoError(t, err)
	require.Equal(t, unpacked{[]Record{{Value: []byte("v")}}, 1, 1}, got)

	plain := one(kmsg.Record{Value: []byte("v")})
	got, err = unpack(kmsg.FetchResponseTopicPartition{RecordBatches: plain, AbortedTransactions: []kmsg.FetchResponseTopicPartitionAbortedTransaction{{ProducerID: 4}}})
	require.NoError(t, err)
	require.Equal(t, unpacked{Next: 1}, got, "an aborted transaction")

	plain[len(plain)-2]++
	_, err = unpack(kmsg.FetchResponseTopicPartition{RecordBatches: plain})
	require.ErrorContains(t, err, "crc")
}

// FuzzPlainBatches gives any bytes a right checksum, so that they are parsed.
func FuzzPlainBatches(f *testing.F) {
	first := appendRecord(nil, kmsg.Record{Key: []byte("k"), Value: []byte("v"), Headers: []kmsg.Header{{Key: "h"}}})
	f.Add(appendRecord(first, kmsg.Record{OffsetDelta: 2, Value: []byte{}}), uint8(2), int8(2), int16(0), uint8(0))
	f.Fuzz(func(t *testing.T, records []byte, count uint8, lastDelta int8, attributes int16, from uint8) {
		batch := kmsg.RecordBatch{FirstOffset: 3, NumRecords: int32(count), LastOffsetDelta: int32(lastDelta), Attributes: attributes, Records: records}
		readsDirectly(t, unpacker{from: int64(from), end: 200, runBytes: 100}, sealed(nil, batch))
	})
}
