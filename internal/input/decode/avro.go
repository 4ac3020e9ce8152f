package decode

import (
	"cmp"
	"encoding/binary"
	"fmt"
)

// An avroPlan reads one of the writer's types into one column.
type avroPlan struct {
	*Avro
	column  *column     // nil if the value is passed over
	parts   []*avroPlan // one for each child of the type
	missing []*column   // a struct's fields that the writer lacks
	fault   string      // why no value of the type fits the column
}

// avroReader is the message in hand.
type avroReader struct {
	rest []byte
	// steps bounds the work, since a few bytes can spell a billion empty values.
	steps  int
	broken bool
	use    avroUse
	plan   *avroPlan
	plans  map[avroUse]*avroPlan
}

// An avroUse is what a plan is for: one schema may be that of a key and of a value.
type avroUse struct {
	schema *Avro
	root   *column
}

// AvroMessage decodes a message whose data, written with a schema, starts at an index.
func (d *Decoder) AvroMessage(schema *Avro, message []byte, start int, offset int64) {
	if d.envelope != nil {
		d.avroChange(schema, message, start, offset)
		return
	}
	r := &d.avro
	if use := (avroUse{schema, d.root}); use != r.use {
		if r.plans == nil {
			r.plans = map[avroUse]*avroPlan{}
		}
		if r.plans[use] == nil {
			r.plans[use] = d.planAvro(schema, d.root)
		}
		r.use, r.plan = use, r.plans[use]
	}
	r.rest, r.steps, r.broken = message[start:], 4*len(message)+1<<16, false
	fits := len(message) <= MaxRecord && d.avroValue(r.plan)
	switch {
	case r.broken || fits && len(r.rest) > 0:
		d.Refuse(message, offset, "the message does not follow the Avro schema that it names; "+
			"check that 'avro-confluent.url' is the producer's registry")
	case !fits:
		d.Refuse(message, offset, d.reason)
	default:
		d.accept(offset, 0, 0)
	}
	r.rest = nil
}

// planAvro ends on a recursive schema too, because the columns end.
func (d *Decoder) planAvro(t *Avro, c *column) *avroPlan {
	p := &avroPlan{Avro: t, column: c}
	switch {
	case t.kind == avroUnion:
		for _, branch := range t.children {
			p.parts = append(p.parts, d.planAvro(branch, c))
		}
	case t.kind == avroRecord && c.kind == kindStruct:
		d.planFields(p)
	case t.kind == avroArray && c.kind == kindList, t.kind == avroMap && c.kind == kindMap:
		p.parts = []*avroPlan{d.planAvro(t.children[0], c.children[len(c.children)-1])}
	case c == d.root:
		p.fault = "the message is not an Avro record, so it has no fields to read"
	case t.kind >= avroArray || c.nested() && t.kind != avroNull:
		shape := cmp.Or(map[avroKind]string{avroArray: "an ARRAY", avroMap: "a MAP", avroRecord: "a STRUCT"}[t.kind], "a single value")
		p.fault = fmt.Sprintf("%s: is declared as %s, but the writer's schema has %s; declare it as the writer has it", c.path, c.typeName, shape)
	}
	return p
}

func (d *Decoder) planFields(p *avroPlan) {
	for _, field := range p.children {
		p.parts = append(p.parts, &avroPlan{Avro: field})
	}
	for _, child := range p.column.children {
		switch index, count := p.field(child.name); {
		case count == 0:
			p.missing = append(p.missing, child)
		case count > 1 || p.parts[index].column != nil:
			p.fault = fmt.Sprintf("%s: it is in doubt which field of the writer's schema this is; "+
				"declare each field once, as the writer spells it", child.path)
		default:
			p.parts[index] = d.planAvro(p.children[index], child)
		}
	}
	if p.column == d.root && len(p.missing) == len(d.root.children) {
		p.fault = fmt.Sprintf("none of the writer's fields (%s) is a declared column (%s); name the columns after the fields",
			listNames(p.names), listNames(d.root.childNames()))
	}
}

func (d *Decoder) avroValue(p *avroPlan) bool {
	r, c := &d.avro, p.column
	switch {
	case c == nil:
		r.skip(p.Avro, 0)
		return !r.broken
	case !r.step():
		return false
	case p.fault != "":
		d.reason = p.fault
		return false
	}
	switch p.kind {
	case avroNull:
		return d.null(c)
	case avroUnion:
		branch := r.index(len(p.parts))
		return !r.broken && d.avroValue(p.parts[branch])
	case avroArray, avroMap:
		return d.avroEntries(p)
	case avroRecord:
		for _, part := range p.parts {
			if !d.avroValue(part) {
				return false
			}
		}
		for _, child := range p.missing {
			if !d.null(child) {
				return false
			}
		}
		c.n++
		return true
	}
	return d.avroScalar(p.Avro, c) && !r.broken
}

func (d *Decoder) avroEntries(p *avroPlan) bool {
	r := &d.avro
	for n := r.block(); n > 0; n = r.block() {
		for range n {
			if !d.addEntry(p.column) {
				return false
			}
			if p.kind == avroMap && !d.setText(p.column.children[0], r.take(r.long())) || !d.avroValue(p.parts[0]) {
				return false
			}
		}
	}
	return !r.broken && d.endEntries(p.column)
}

func (r *avroReader) step() bool {
	r.steps--
	r.broken = r.broken || r.steps < 0
	return !r.broken
}

func (r *avroReader) long() int64 {
	v, n := binary.Varint(r.rest)
	if n <= 0 {
		r.broken = true
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

func (r *avroReader) take(n int64) (data []byte) {
	if n < 0 || n > int64(len(r.rest)) {
		r.broken = true
		return nil
	}
	data, r.rest = r.rest[:n], r.rest[n:]
	return data
}

func (r *avroReader) index(count int) int {
	i := r.long()
	r.broken = r.broken || i < 0 || i >= int64(count)
	return int(i)
}

// block returns how many items follow. A negative count is followed by their size.
func (r *avroReader) block() int64 {
	n := r.long()
	if n < 0 {
		n = -n
		r.long()
	}
	r.broken = r.broken || n < 0 || n > int64(r.steps)
	if r.broken {
		return 0
	}
	return n
}

func (r *avroReader) skip(t *Avro, depth int) {
	r.broken = r.broken || depth > MaxDepth
	if !r.step() {
		return
	}
	switch t.kind {
	case avroBoolean:
		r.take(1)
	case avroInt, avroLong, avroEnum:
		r.long()
	case avroFloat:
		r.take(4)
	case avroDouble:
		r.take(8)
	case avroBytes, avroString:
		r.take(r.long())
	case avroFixed:
		r.take(int64(t.size))
	case avroUnion:
		if branch := r.index(len(t.children)); !r.broken {
			r.skip(t.children[branch], depth)
		}
	case avroRecord:
		for _, field := range t.children {
			r.skip(field, depth+1)
		}
	case avroArray, avroMap:
		for n := r.block(); n > 0; n = r.block() {
			for ; n > 0 && !r.broken; n-- {
				if t.kind == avroMap {
					r.take(r.long())
				}
				r.skip(t.children[0], depth+1)
			}
		}
	}
}
