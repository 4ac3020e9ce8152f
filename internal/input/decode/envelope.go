package decode

import (
	"bytes"
	"regexp"
	"time"
)

// In a format of changes a record is an envelope around rows. It gives none, one, two or many, which share its offset.
// A source with no key may also get a reject for a record that gave some of its rows.

// The formats of changes.
const (
	DebeziumJSON = "debezium-json"
	DebeziumAvro = "debezium-avro-confluent"
	CanalJSON    = "canal-json"
	MaxwellJSON  = "maxwell-json"
)

// Envelope says how records wrap their rows. With no Format they are the rows.
type Envelope struct {
	Format string
	// Database and Table, if set, must match the names in a record, or it is passed over.
	Database, Table *regexp.Regexp
	// Placeholder is what Debezium sends for a value that it does not have. Nil means Unavailable.
	Placeholder []byte

	// These say what Debezium's values mean where no schema does.
	Base64Decimals, StringDecimals bool
	EpochDays                      bool
	TimeUnit                       time.Duration
}

// An envelopeReader is what a Decoder needs for a format of changes.
type envelopeReader struct {
	Envelope
	debezium    bool
	timestamps  TimeFormat
	unavailable placeholder
	places      map[string]int // of the columns, by name
	schemas     connectCache
	source      column // has no children, and passes over Debezium's source by its predicted keys

	// The record in hand.
	text       []byte
	offset     int64
	start, end int
	old, new   rowImage

	deletedRow    int    // the number of rows just after Debezium's last delete, or 0
	deletedSource []byte // and its source
	passed        []int64

	binary, embedded, transcoded []byte // scratch
}

func (d *Decoder) expectEnvelopes(opts Envelope) {
	e := &envelopeReader{
		Envelope: opts, debezium: opts.Format == DebeziumJSON || opts.Format == DebeziumAvro, timestamps: d.format,
		unavailable: newPlaceholder(opts.Placeholder), places: map[string]int{}, source: column{kind: kindStruct},
	}
	for i, c := range d.root.children {
		e.places[c.name] = i
	}
	e.old.cells, e.new.cells = make([]imageCell, len(d.root.children)), make([]imageCell, len(d.root.children))
	if e.debezium && d.zone.location != time.UTC {
		d.format.epoch = false // Debezium's numbers are wall-clock times, which the fast path would take for instants
	}
	d.envelope = e
}

// Passed has the offsets of the records of changes that gave neither a row nor a reject, such as tombstones.
func (d *Decoder) Passed() []int64 {
	if d.envelope == nil {
		return nil
	}
	return d.envelope.passed
}

func (d *Decoder) pass(offset int64) {
	d.envelope.passed = append(d.envelope.passed, offset)
	d.used += ValueBytes
}

// changeLine is jsonLine for a format of changes.
func (d *Decoder) changeLine(start int, offset int64) int {
	e, b := d.envelope, d.text
	if e.debezium {
		if end := d.plainDebezium(b, start, offset); end >= 0 {
			return end
		}
		d.rollBack()
	}
	end := start + bytes.IndexByte(b[start:], '\n')
	raw := b[start:end]
	switch i := skipSpace(b, end-len(bytes.TrimPrefix(raw, []byte(byteOrderMark)))); {
	case len(raw) > MaxRecord:
		d.reject(offset, raw, "")
	case i == end:
	case string(bytes.TrimRight(b[i:end], jsonSpace)) == "null":
		d.pass(offset)
	default:
		e.text, e.offset, e.start, e.end = b, offset, start, end
		parts, after := e.split(i)
		if after < 0 || skipSpace(b, after) != end {
			d.reject(offset, raw, syntaxError(b, start, i))
		} else if !d.openEnvelope(parts, nil) {
			d.reject(offset, raw, d.reason)
		}
	}
	return end
}

// envelopeParts has the index of each member that a format uses, or 0 if it is missing or null.
type envelopeParts struct {
	wrapped                               bool // it has a payload, even one that is null
	schema, schemaEnd, payload            int
	before, after, source, op             int
	data, old, kind, ddl, database, table int
}

// split checks the object at e.text[i], and returns its parts and its end, which is negative if it is not valid.
func (e *envelopeReader) split(i int) (p envelopeParts, end int) {
	m := membersAt(e.text, i)
	m.known = e.schemas.lastText
	for m.next() {
		at := m.value()
		switch string(m.name) {
		case "schema":
			p.schema, p.schemaEnd = at, m.end
		case "payload":
			p.payload, p.wrapped = at, true
		case "before":
			p.before = at
		case "after":
			p.after = at
		case "source":
			p.source = at
		case "op":
			p.op = at
		case "data":
			p.data = at
		case "old":
			p.old = at
		case "type":
			p.kind = at
		case "isDdl":
			p.ddl = at
		case "database":
			p.database = at
		case "table":
			p.table = at
		}
	}
	return p, m.end
}

// openEnvelope adds the rows of the record in hand. If it fails, it leaves only those that are given beside the reject.
func (d *Decoder) openEnvelope(p envelopeParts, schema *ConnectSchema) (ok bool) {
	rows := len(d.offsets)
	switch d.envelope.Format {
	case CanalJSON:
		ok = d.canal(p)
	case MaxwellJSON:
		ok = d.maxwell(p)
	default:
		ok = d.debezium(p, schema)
	}
	if ok && len(d.offsets) == rows {
		d.pass(d.envelope.offset)
	}
	if !ok && d.keyed {
		d.keepRows(rows)
	}
	return ok
}

// includes applies the filters to the names at two indexes of b.
func (d *Decoder) includes(b []byte, database, table int) bool {
	e := d.envelope
	return (e.Database == nil || e.Database.Match(d.stringAt(b, database))) && (e.Table == nil || e.Table.Match(d.stringAt(b, table)))
}

// refuseRecord is fail for a reason that is about no column.
func (d *Decoder) refuseRecord(reason string) bool {
	d.reason = reason
	return false
}
