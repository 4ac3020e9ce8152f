package decode

import (
	"bytes"
	"cmp"
	"slices"
)

// A message is a record whose bounds its transport knows, so it may hold line
// breaks. Each message gives exactly one row or one reject, unless it is an envelope.

const emptyMessage = "the message is empty"

// Refuse rejects a message as it is.
func (d *Decoder) Refuse(message []byte, offset int64, reason string) {
	d.rollBack()
	d.used += rejectBytes + len(reason)
	if len(message) > MaxRecord {
		d.rejects = append(d.rejects, Oversized(offset, message))
		return
	}
	d.rejects = append(d.rejects, Reject{offset, message, reason})
}

// admitCopy adds a message and a line feed to d.text, and returns where it starts there.
func (d *Decoder) admitCopy(message []byte) int {
	if len(d.owned) == 0 {
		d.owned = append(d.owned, d.text...)
	}
	start := len(d.owned)
	if room := len(message) + 1 + Padding; cap(d.owned)-start < room {
		d.owned = slices.Grow(d.owned, max(room, start))
	}
	d.owned = append(append(d.owned, message...), '\n')
	d.text = d.owned
	return start
}

// JSONMessage decodes one object.
func (d *Decoder) JSONMessage(message []byte, offset int64) {
	start, outcomes := d.admitCopy(message), len(d.offsets)+len(d.rejects)
	text := d.text[start : start+len(message)]
	broken := bytes.IndexByte(text, '\n') >= 0
	// A carriage return is space between tokens and an error in a string, as a
	// line feed would be, but does not end the record.
	for i := 0; broken && i < len(text); i++ {
		if text[i] == '\n' {
			text[i] = '\r'
		}
	}
	if d.envelope != nil {
		d.changeLine(start, offset)
	} else {
		d.jsonLine(start, offset)
	}
	if broken {
		copy(text, message)
	}
	if len(d.offsets)+len(d.rejects) == outcomes && d.envelope == nil {
		d.Refuse(message, offset, emptyMessage)
	}
}

// MessageCSV is the layout of messages: no header, and a field for each column.
func MessageCSV(columns int, opts CSVOptions) *CSV {
	f := &CSV{delimiter: cmp.Or(opts.Delimiter, ','), decimal: opts.Decimal, null: opts.NullLiteral, named: columns, width: columns}
	for column := range columns {
		f.columns = append(f.columns, column)
	}
	return f
}

// CSVMessage decodes one record.
func (d *Decoder) CSVMessage(f *CSV, message []byte, offset int64) {
	start, rows, rejects := d.admitCopy(bytes.TrimRight(message, "\r\n")), len(d.offsets), len(d.rejects)
	end := d.csvRecord(f, d.text, start, offset)
	reason := emptyMessage
	switch {
	case len(d.rejects) > rejects:
		reason = d.rejects[rejects].Reason
	case end < len(d.text)-1:
		reason = "the message has more than one line; send each record, and no header, as a message of its own"
	case len(d.offsets) > rows:
		return
	}
	d.offsets, d.spans, d.rejects = d.offsets[:rows], d.spans[:rows], d.rejects[:rejects]
	d.Refuse(message, offset, reason)
}
