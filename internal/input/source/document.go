package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"serac/internal/input/decode"
)

// A document is how far JSON that is not in lines has been read: an array, or pretty-printed objects.
// It is stored in checkpoints. Its zero value stands for any other text.
type document struct {
	decode.Document
	Is bool `json:"is"`
}

// jsonRecords are those of a document that wait to be decoded.
type jsonRecords struct {
	text       []byte
	transcoded bool
	places     []jsonPlace
}

type jsonPlace struct {
	start, end int32
	offset     int64
}

// jsonPlaceBytes is the size of a jsonPlace.
const jsonPlaceBytes = 16

// split finds whole records until it has passed limit or has most, and returns how much text they and what stands between them take.
func (r *jsonRecords) split(at *decode.Document, limit, most int) (length int) {
	for length < limit && len(r.places) < most {
		start, end := at.Next(r.text[length:])
		if start == end {
			return length + start
		}
		r.places = append(r.places, jsonPlace{start: int32(length + start), end: int32(length + end)})
		length += end
	}
	return length
}

// count gives the records consecutive offsets. Those of stdin and HTTP must differ, since a rewind replays by them.
func (r *jsonRecords) count(first int64) {
	for i := range r.places {
		r.places[i].offset = first + int64(i)
	}
}

// number gives each record the line on which it starts.
func (r *jsonRecords) number(line int64) {
	var from int32
	for i, place := range r.places {
		line += countLines(r.text[from:place.start])
		r.places[i].offset, from = line, place.start
	}
}

func (r *jsonRecords) decode(d *decode.Decoder) (more bool) {
	d.Transcoded = r.transcoded
	for ; len(r.places) > 0 && !d.Full(); r.places = r.places[1:] {
		d.JSONRecord(r.text[r.places[0].start:r.places[0].end], r.places[0].offset)
	}
	return len(r.places) > 0
}

// readDocument is readRecords for a document.
func (p *pipeline) readDocument(ctx context.Context, in *textInput) error {
	for {
		b := &Batch{workspace: p.takeWorkspace(), unit: "line", earlier: in.earlier}
		in.moveTo(b.workspace.input)
		records, first := in.documentRecords(), in.nextOffset()
		if in.counts {
			b.unit = "record"
		}
		if records.text == nil {
			return p.endDocument(ctx, in, b)
		}
		if in.counts {
			records.count(first)
		} else {
			records.number(first)
		}
		after := in.consumed
		after.add(records.text)
		b.workspace.input, in.counted = in.cut(len(records.text), after), in.counted+int64(len(records.places))
		end := in.atEnd() && len(in.buffer) == 0 && !in.document.InArray
		in.label(b, in.consumed, end)
		if err := p.submitParts(ctx, b, records.decode); err != nil || end {
			return err
		}
	}
}

// documentRecords finds the next run of records. It has no text if none can be consumed.
func (in *textInput) documentRecords() *jsonRecords {
	for in.fill(in.size); ; in.more() {
		records := &jsonRecords{text: in.buffer, transcoded: in.transcoded}
		if length := records.split(&in.document.Document, in.size, maxBatchLines); length > 0 {
			// Whole records that are left must not wait for more text.
			records.text, in.paused = in.buffer[:length], len(records.places) == maxBatchLines || len(in.buffer) > in.size
			return records
		}
		if in.err != nil || len(in.buffer) > decode.MaxRecord {
			return &jsonRecords{}
		}
	}
}

// endDocument reports what follows the last whole record.
func (p *pipeline) endDocument(ctx context.Context, in *textInput, b *Batch) error {
	reject := Reject{Offset: in.nextOffset(), Raw: append([]byte{}, bytes.TrimRight(in.buffer, "\r\n")...)}
	switch err := in.failure(); {
	case len(in.buffer) > decode.MaxRecord:
		place := fmt.Sprint(b.unit, " ", reject.Offset-in.earlier)
		return unreadable{fmt.Errorf("the JSON value at %s is over %d MiB, or is not closed", place, decode.MaxRecord>>20),
			"if the records are in an array inside it, take that out, as with jq .NAME"}
	case errors.Is(err, errStopped) && len(in.buffer) > 0:
		reject.Reason = stoppedEarly
	case err != nil:
		return err
	case len(in.buffer) > 0:
		reject.Reason = "the text ends before this JSON value is closed"
	case in.document.InArray:
		reject.Reason = "the text ends before the JSON array is closed, so later records may be missing"
	}
	if b.Unfinished = in.canGrow; reject.Reason == "" || in.followed && b.Unfinished {
		in.waiting = reject.Reason != ""
		p.returnWorkspace(b.workspace)
		return nil
	}
	b.Rejects, in.counted = []Reject{reject}, in.counted+1
	in.drop(len(in.buffer))
	in.document.InArray = false
	in.label(b, in.consumed, true)
	return p.submit(ctx, b, noWork)
}

// nextOffset is that of what the buffer starts with.
func (in *textInput) nextOffset() int64 {
	if in.counts && in.document.Is {
		return in.earlier + in.counted + 1
	}
	return in.earlier + in.consumed.Lines + 1
}
