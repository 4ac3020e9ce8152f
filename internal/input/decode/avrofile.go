package decode

import (
	"bytes"
	"compress/bzip2"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
)

const (
	avroMagic = "Obj\x01"
	// maxAvroBlock holds before decompression and after it. Writers make blocks of about 64 KB.
	maxAvroBlock = 256 << 20
)

// An AvroFault says what is wrong with a container file that is not merely cut off.
type AvroFault struct{ What, Mend string }

func (f AvroFault) Error() string { return f.What + "; " + f.Mend }

func damagedAvro(why string) error {
	return AvroFault{"this Avro file is damaged, since " + why, "replace it with a good copy"}
}

// An AvroFile reads a container file, and never takes a byte beyond the header or block that is asked for.
// Its errors are an AvroFault, io.ErrUnexpectedEOF, or those of its input.
type AvroFile struct {
	Schema *Avro
	in     byteReader
	unpack func(stored []byte) ([]byte, error)
	marker []byte
}

type byteReader struct{ io.Reader }

func (r byteReader) ReadByte() (byte, error) {
	var b [1]byte
	_, err := io.ReadFull(r, b[:])
	return b[0], err
}

// long reads a number, and returns io.EOF only if not a byte of it is there.
func (r byteReader) long() (int64, error) {
	var digits []byte
	for len(digits) < binary.MaxVarintLen64 {
		b, err := r.ReadByte()
		if err != nil && digits != nil {
			err = noEOF(err)
		}
		if digits = append(digits, b); err != nil || b < 0x80 {
			n, _ := binary.Varint(digits)
			return n, err
		}
	}
	return 0, damagedAvro("a number has no end")
}

func noEOF(err error) error {
	if err == io.EOF {
		return io.ErrUnexpectedEOF
	}
	return err
}

// take gets memory as the bytes come, since a damaged length may be any.
func (r byteReader) take(n int64) ([]byte, error) {
	if n < 0 || n > maxAvroBlock {
		return nil, damagedAvro(fmt.Sprintf("a block or a value claims %d bytes, and may have %d MiB", n, maxAvroBlock>>20))
	}
	data := bytes.NewBuffer(make([]byte, 0, min(n, 1<<20)+bytes.MinRead))
	_, err := io.CopyN(data, r, n)
	return data.Bytes(), noEOF(err)
}

func (r byteReader) sized() ([]byte, error) {
	n, err := r.long()
	if err != nil {
		return nil, noEOF(err)
	}
	return r.take(n)
}

// OpenAvroFile reads the header.
func OpenAvroFile(in io.Reader) (f *AvroFile, err error) {
	f = &AvroFile{in: byteReader{in}}
	magic, err := f.in.take(int64(len(avroMagic)))
	if !bytes.HasPrefix([]byte(avroMagic), magic) {
		return nil, AvroFault{fmt.Sprintf("this is not an Avro container file, since it starts with %q", magic), "check its name and 'format'"}
	} else if err != nil {
		return nil, err
	}
	settings, err := f.readSettings()
	if err == nil {
		f.marker, err = f.in.take(16)
	}
	if err != nil {
		return nil, noEOF(err)
	}
	if f.Schema, err = ParseAvro(settings["avro.schema"]); err != nil {
		return nil, damagedAvro("its schema is not valid: " + err.Error())
	}
	f.unpack, err = avroCodec(settings["avro.codec"])
	return f, err
}

func (f *AvroFile) readSettings() (map[string]string, error) {
	settings := map[string]string{}
	for {
		count, err := f.in.long()
		if count < 0 { // and then their size
			count = -count
			_, err = f.in.long()
		}
		if err != nil || count == 0 {
			return settings, err
		}
		for range count {
			name, err := f.in.sized()
			if err != nil {
				return nil, err
			}
			value, err := f.in.sized()
			if err != nil {
				return nil, err
			}
			settings[string(name)] = string(value)
		}
	}
}

var errLargeBlock = fmt.Errorf("it has over %d MiB", maxAvroBlock>>20)

func avroCodec(name string) (func([]byte) ([]byte, error), error) {
	readAll := func(in io.Reader) ([]byte, error) {
		data, err := io.ReadAll(io.LimitReader(in, maxAvroBlock+1))
		if len(data) > maxAvroBlock {
			err = errLargeBlock
		}
		return data, err
	}
	switch name {
	case "", "null":
		return func(stored []byte) ([]byte, error) { return stored, nil }, nil
	case "deflate":
		inflater := flate.NewReader(nil)
		return func(stored []byte) ([]byte, error) {
			if err := inflater.(flate.Resetter).Reset(bytes.NewReader(stored), nil); err != nil {
				return nil, err
			}
			return readAll(inflater)
		}, nil
	case "bzip2":
		return func(stored []byte) ([]byte, error) { return readAll(bzip2.NewReader(bytes.NewReader(stored))) }, nil
	case "snappy":
		return unsnappy, nil
	case "zstandard":
		// With a concurrency of one, the decoder has no goroutine and needs no Close.
		decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxAvroBlock))
		return func(stored []byte) ([]byte, error) { return decoder.DecodeAll(stored, nil) }, err
	}
	return nil, AvroFault{fmt.Sprintf("this Avro file has the codec %.20q", name), "write it with deflate, snappy, zstandard, bzip2 or none"}
}

func unsnappy(stored []byte) ([]byte, error) {
	end := max(len(stored)-crc32.Size, 0)
	if size, err := snappy.DecodedLen(stored[:end]); err == nil && size > maxAvroBlock {
		return nil, errLargeBlock
	}
	data, err := snappy.Decode(nil, stored[:end])
	if err == nil && crc32.ChecksumIEEE(data) != binary.BigEndian.Uint32(stored[end:]) {
		err = errors.New("its checksum is wrong")
	}
	return data, err
}

// Block appends the records of the next block, all or none, and tells how many bytes they have. It returns io.EOF after the last.
func (f *AvroFile) Block(records [][]byte) (_ [][]byte, size int, err error) {
	count, err := f.in.long()
	if err != nil {
		return records, 0, err
	}
	stored, err := f.in.sized()
	if err != nil {
		return records, 0, err
	}
	if marker, err := f.in.take(int64(len(f.marker))); err != nil {
		return records, 0, err
	} else if !bytes.Equal(marker, f.marker) {
		return records, 0, damagedAvro("a block does not end in the file's marker")
	}
	data, err := f.unpack(stored)
	if err != nil {
		return records, 0, damagedAvro("a block does not unpack: " + err.Error())
	}
	// Only the schema tells where a record ends, so after one that is broken no other can be found.
	r, all := avroReader{rest: data, steps: 4*len(data) + 1<<20, broken: count < 0}, records
	for ; count > 0 && !r.broken; count-- {
		record := r.rest
		r.skip(f.Schema, 0)
		all = append(all, record[:len(record)-len(r.rest)])
	}
	if r.broken || len(r.rest) > 0 {
		return records, 0, damagedAvro("the records of a block do not follow its schema")
	}
	return all, len(data), nil
}

// CheckAvro says why no record of a schema can give a row.
func (d *Decoder) CheckAvro(schema *Avro) error {
	if schema.kind != avroRecord && schema.kind != avroUnion {
		return errors.New("its schema is not a record, so it has no fields to read; write each value as a field of a record")
	}
	plan := d.planAvro(schema, d.root)
	for _, p := range append(plan.parts, plan) {
		if p.fault != "" && plan.kind != avroUnion {
			return errors.New(p.fault)
		}
	}
	return nil
}
