package text

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"serac/internal/input/connector"
	"serac/internal/input/decode"
)

// A Document is how far JSON that is not in lines has been read: an array, or pretty-printed objects.
// It is stored in checkpoints. Its zero value stands for any other text.
type Document struct {
	decode.Document
	Is bool `json:"is"`
}

// Records are those of a document that wait to be decoded.
type Records struct {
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

// SplitDocument finds up to most records of a text that is all there, and tells whether its JSON is closed after them.
func SplitDocument(text []byte, transcoded bool, most int) (records *Records, closed bool) {
	var at decode.Document
	records = &Records{text: text, transcoded: transcoded}
	length := records.split(&at, len(text), most)
	return records, length == len(text) && !at.InArray
}

// Len is the number of records that wait.
func (r *Records) Len() int { return len(r.places) }

// Bytes is the memory that they take, beyond their text.
func (r *Records) Bytes() int { return cap(r.places) * jsonPlaceBytes }

// split finds whole records until it has passed limit or has most, and returns how much text they and what stands between them take.
func (r *Records) split(at *decode.Document, limit, most int) (length int) {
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

// Count gives the records consecutive offsets. Those of a stream must differ, since a rewind replays by them.
func (r *Records) Count(first int64) {
	for i := range r.places {
		r.places[i].offset = first + int64(i)
	}
}

// number gives each record the line on which it starts.
func (r *Records) number(line int64) {
	var from int32
	for i, place := range r.places {
		line += CountLines(r.text[from:place.start])
		r.places[i].offset, from = line, place.start
	}
}

// Decode is a connector.Filler.
func (r *Records) Decode(d *decode.Decoder) (more bool) {
	d.Transcoded = r.transcoded
	for ; len(r.places) > 0 && !d.Full(); r.places = r.places[1:] {
		d.JSONRecord(r.text[r.places[0].start:r.places[0].end], r.places[0].offset)
	}
	return len(r.places) > 0
}

// deliverDocument is Deliver for a document.
func (in *Input) deliverDocument(ctx context.Context, p *connector.Pipeline) error {
	for {
		b := in.newDraft(p)
		in.moveTo(b.Input)
		records, first := in.documentRecords(), in.NextOffset()
		if in.Counts {
			b.Unit = "record"
		}
		if records.text == nil {
			return in.endDocument(ctx, p, b)
		}
		if in.Counts {
			records.Count(first)
		} else {
			records.number(first)
		}
		after := in.Consumed
		after.add(records.text)
		b.Input, in.counted = in.cut(len(records.text), after), in.counted+int64(len(records.places))
		end := in.Exhausted()
		in.Label(b, in.Consumed, end)
		if err := p.SubmitParts(ctx, b, records.Decode); err != nil || end {
			return err
		}
	}
}

// documentRecords finds the next run of records. It has no text if none can be consumed.
func (in *Input) documentRecords() *Records {
	for in.fill(in.size); ; in.more() {
		records := &Records{text: in.buffer, transcoded: in.Transcoded}
		if length := records.split(&in.Document.Document, in.size, MaxBatchLines); length > 0 {
			// Whole records that are left must not wait for more text.
			records.text, in.paused = in.buffer[:length], len(records.places) == MaxBatchLines || len(in.buffer) > in.size
			return records
		}
		if in.err != nil || len(in.buffer) > decode.MaxRecord {
			return &Records{}
		}
	}
}

// endDocument reports what follows the last whole record.
func (in *Input) endDocument(ctx context.Context, p *connector.Pipeline, b *connector.Draft) error {
	reject := connector.Reject{Offset: in.NextOffset(), Raw: append([]byte{}, bytes.TrimRight(in.buffer, "\r\n")...)}
	switch err := in.failure(); {
	case len(in.buffer) > decode.MaxRecord:
		place := fmt.Sprint(b.Unit, " ", reject.Offset-in.Earlier)
		return Unreadable{fmt.Errorf("the JSON value at %s is over %d MiB, or is not closed", place, decode.MaxRecord>>20),
			"if the records are in an array inside it, take that out, as with jq .NAME"}
	case errors.Is(err, ErrStopped) && len(in.buffer) > 0:
		reject.Reason = stoppedEarly
	case err != nil:
		return err
	case len(in.buffer) > 0:
		reject.Reason = "the text ends before this JSON value is closed"
	case in.Document.InArray:
		reject.Reason = "the text ends before the JSON array is closed, so later records may be missing"
	}
	b.Unfinished = in.CanGrow
	if reject.Reason == "" || in.Followed && b.Unfinished {
		in.Waiting = reject.Reason != ""
		p.Discard(b)
		return nil
	}
	b.Rejects, in.counted = []connector.Reject{reject}, in.counted+1
	in.drop(len(in.buffer))
	in.Document.InArray = false
	in.Label(b, in.Consumed, true)
	return p.Submit(ctx, b, nil)
}

// NextOffset is that of what the buffer starts with.
func (in *Input) NextOffset() int64 {
	if in.Counts && in.Document.Is {
		return in.Earlier + in.counted + 1
	}
	return in.Earlier + in.Consumed.Lines + 1
}
