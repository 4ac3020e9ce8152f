package decode

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Debezium's Avro is respelled as Connect's JSON with its schema, so that the two formats cannot differ in a rule or a value.

// avroChange is AvroMessage for Debezium's envelope.
func (d *Decoder) avroChange(schema *Avro, message []byte, start int, offset int64) {
	e, r := d.envelope, &d.avro
	r.rest, r.steps, r.broken = message[start:], 4*len(message)+1<<16, len(message) > MaxRecord
	e.transcoded = terminate(r.appendJSON(e.transcoded[:0], schema, 0))
	e.text, e.offset, e.start, e.end = e.transcoded, offset, 0, 0
	broken := r.broken || len(r.rest) > 0
	r.rest = nil
	if broken {
		d.Refuse(message, offset, "the message does not follow the Avro schema that it names; "+
			"check that 'debezium-avro-confluent.url' is the producer's registry")
		return
	}
	if e.text[0] == 'n' {
		d.pass(offset)
		return
	}
	parts, end := e.split(0)
	if end < 0 {
		d.Refuse(message, offset, "the message is not an Avro record, or has text that is not valid UTF-8; check 'format'")
	} else if !d.openEnvelope(parts, e.schemas.fromAvro(schema)) {
		d.Refuse(message, offset, d.reason)
	}
}

func (r *avroReader) appendJSON(out []byte, t *Avro, depth int) []byte {
	r.broken = r.broken || depth >= MaxDepth || len(out) > 4*MaxRecord
	if !r.step() {
		return out
	}
	switch t.kind {
	case avroBoolean:
		data := r.take(1)
		r.broken = r.broken || data[0] > 1
		return strconv.AppendBool(out, !r.broken && data[0] == 1)
	case avroInt, avroLong:
		return strconv.AppendInt(out, r.long(), 10)
	case avroFloat:
		if data := r.take(4); !r.broken {
			return appendJSONFloat(out, float64(math.Float32frombits(binary.LittleEndian.Uint32(data))), 32)
		}
	case avroDouble:
		if data := r.take(8); !r.broken {
			return appendJSONFloat(out, math.Float64frombits(binary.LittleEndian.Uint64(data)), 64)
		}
	case avroString:
		return appendString(out, r.take(r.long()))
	case avroBytes:
		return append(base64.StdEncoding.AppendEncode(append(out, '"'), r.take(r.long())), '"')
	case avroFixed:
		return append(base64.StdEncoding.AppendEncode(append(out, '"'), r.take(int64(t.size))), '"')
	case avroEnum:
		if symbol := r.index(len(t.symbols)); !r.broken {
			return appendString(out, []byte(t.symbols[symbol]))
		}
	case avroUnion:
		if branch := r.index(len(t.children)); !r.broken {
			return r.appendJSON(out, t.children[branch], depth)
		}
	case avroRecord:
		out = append(out, '{')
		for i, field := range t.children {
			out = append(r.appendJSON(append(appendString(out, []byte(t.names[i])), ':'), field, depth+1), ',')
			if r.broken {
				break
			}
		}
		return closeJSON(out, '}')
	case avroArray, avroMap:
		return r.appendEntries(out, t, depth)
	}
	return append(out, "null"...)
}

func (r *avroReader) appendEntries(out []byte, t *Avro, depth int) []byte {
	opener := byte('[')
	if t.kind == avroMap {
		opener = '{'
	}
	out = append(out, opener)
	for n := r.block(); n > 0; n = r.block() {
		for ; n > 0 && !r.broken; n-- {
			if t.kind == avroMap {
				out = append(appendString(out, r.take(r.long())), ':')
			}
			out = append(r.appendJSON(out, t.children[0], depth+1), ',')
		}
	}
	return closeJSON(out, opener+2)
}

// closeJSON ends an object or array whose members each have a comma after them.
func closeJSON(out []byte, closer byte) []byte {
	if out[len(out)-1] == ',' {
		out = out[:len(out)-1]
	}
	return append(out, closer)
}

func appendJSONFloat(out []byte, v float64, size int) []byte {
	if math.IsNaN(v) || math.IsInf(v, 0) {
		return append(appendFloat(append(out, '"'), v, size), '"')
	}
	return appendFloat(out, v, size)
}

// fromAvro gives Connect's type for a writer's. It is nil for a union of several, whose values are then read as without a schema.
func (c *connectCache) fromAvro(t *Avro) *ConnectSchema {
	if known, ok := c.ofAvro[t]; ok {
		return known
	}
	if c.ofAvro == nil {
		c.ofAvro = map[*Avro]*ConnectSchema{}
	}
	if t.kind == avroUnion {
		branches := slices.DeleteFunc(slices.Clone(t.children), func(branch *Avro) bool { return branch.kind == avroNull })
		c.ofAvro[t] = nil
		if len(branches) == 1 {
			delete(c.ofAvro, t) // the branch may lead back here
			c.ofAvro[t] = c.fromAvro(branches[0])
		}
		return c.ofAvro[t]
	}
	own := &ConnectSchema{
		Name: t.connectName, scale: t.scale, clock: cmp.Or(connectClocks[t.connectName], clockOfAvro(t.logical)),
		Parameters: t.connectParameters, members: map[string]*ConnectSchema{},
	}
	c.ofAvro[t] = own
	switch t.kind {
	case avroBytes, avroFixed:
		own.Type = "bytes"
		if t.logical == "decimal" {
			own.Name = ConnectDecimal
		} else if own.Name == ConnectDecimal {
			var err error
			own.scale, err = strconv.Atoi(own.Parameters["scale"])
			if err != nil {
				own.scale = math.MaxInt32 // which rejects its values
			}
		}
	case avroArray:
		own.Items = c.fromAvro(t.children[0])
	case avroMap:
		own.Values = c.fromAvro(t.children[0])
	case avroRecord:
		for i, name := range t.names {
			own.members[name] = c.fromAvro(t.children[i])
		}
	}
	return own
}

func clockOfAvro(logical string) connectClock {
	switch unit, layout := avroClock(logical); {
	case unit == 0:
		return connectClock{}
	case layout == time.DateOnly:
		return connectClock{kindDate, unit}
	case layout == timeOfDay:
		return connectClock{kindTime, unit}
	case strings.HasPrefix(logical, "local-"):
		return connectClock{kindWallClock, unit}
	default:
		return connectClock{kindInstant, unit}
	}
}
