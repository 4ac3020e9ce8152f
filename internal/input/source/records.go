package source

import (
	"bytes"
	"context"
	"errors"

	"serac/internal/input/decode"
)

// A textInput is one file, or stdin, that is being read as JSON or CSV.
type textInput struct {
	cutter
	transcoded bool
	// earlier is added to line numbers to make offsets.
	earlier int64
	// counts says that the offsets of a document count its records, of which counted have been consumed.
	counts  bool
	counted int64
	// canGrow says that a later run may find the last line continued.
	canGrow bool
	// followed says that this run will look again, so that such a line is left for then.
	// waiting tells afterwards that one was.
	followed, waiting bool
	// needsBreak says that a CSV record with no line break is never taken to be whole.
	needsBreak bool
	// label gives a batch its origin and progress, and the position after the
	// given prefix. end says that nothing is left.
	label func(b *Batch, after prefix, end bool)
}

// readHead finds the layout of CSV or JSON. It reports whether there may be records.
func (in *textInput) readHead(s *settings, format string) (bool, error) {
	for ; ; in.more() {
		var settled bool
		var err error
		if format == formatCSV {
			head := in.buffer
			if in.needsBreak && in.atEnd() {
				head = head[:bytes.LastIndexByte(head, '\n')+1]
			}
			in.layout, err = decode.DetectCSV(s.Columns, s.csv, head, in.atEnd() || errors.Is(in.err, errStopped))
			settled = in.layout != nil
		} else {
			// A stream that pauses after a whole array is not kept waiting for another line.
			in.document.Is, settled = decode.IsDocument(in.buffer)
			settled = settled || in.err != nil || in.paused && bytes.HasSuffix(in.buffer, []byte("]\n"))
			if settled && in.document.Is && s.LinesOnly {
				err = errors.New("on Flink, JSON needs one object on each line; convert the file with serac convert")
			}
		}
		if err == nil && !settled {
			err = in.failure()
		}
		if err != nil || settled || in.atEnd() {
			return settled, err
		}
	}
}

const stoppedEarly = "the job was stopped before the end of this record had come"

// lines fills decoders from whole lines of JSON, or of CSV if there is a layout.
func lines(layout *decode.CSV, transcoded bool, data []byte, first int64) filler {
	return func(d *decode.Decoder) bool {
		if d.Transcoded = transcoded; layout != nil {
			data, first = d.CSV(layout, data, first)
		} else {
			data, first = d.JSONLines(data, first)
		}
		return len(data) > 0
	}
}

func noWork(*decode.Decoder) error { return nil }

// readRecords delivers the rest of an input whose head has been read.
func (p *pipeline) readRecords(ctx context.Context, in *textInput) error {
	if in.document.Is {
		return p.readDocument(ctx, in)
	}
	if in.layout != nil {
		if err := in.skipTo(ctx, int64(in.layout.Start)); err != nil {
			return err
		}
	}
	for delivered := false; ; delivered = true {
		b := &Batch{workspace: p.takeWorkspace(), unit: "line", earlier: in.earlier}
		in.moveTo(b.workspace.input)
		first := in.nextOffset()
		data := in.records()
		fill := func(*decode.Decoder) bool { return false }
		var end bool
		if data != nil {
			b.workspace.input = data
			fill = lines(in.layout, in.transcoded, data, first)
			end = in.atEnd() && len(in.buffer) == 0
		} else {
			var err error
			if end, err = in.remainder(ctx, b, first); err != nil {
				return err
			}
			in.waiting = in.followed && b.Unfinished
			// A batch with nothing in it still records that the file has been read.
			if in.waiting || !delivered && b.Rejects == nil && len(b.workspace.decoder.Offsets()) == 0 {
				p.returnWorkspace(b.workspace)
				return nil
			}
		}
		in.label(b, in.consumed, end)
		if err := p.submitParts(ctx, b, fill); err != nil || end {
			return err
		}
	}
}

// remainder fills b with what is not a run of whole records: a line over the
// limit, or whatever follows the last record. It reports whether the input ends there.
func (in *textInput) remainder(ctx context.Context, b *Batch, offset int64) (end bool, err error) {
	if len(in.buffer) > decode.MaxRecord {
		reject := decode.Oversized(offset, in.buffer)
		reject.Raw = bytes.Clone(reject.Raw)
		b.Rejects = []Reject{reject}
		if in.skipLine(ctx) {
			in.paused = true
			return false, nil
		}
		b.Unfinished = in.canGrow
		return true, errors.Join(in.failure(), ctx.Err())
	}
	if err := in.failure(); errors.Is(err, errStopped) && len(bytes.TrimSpace(in.buffer)) > 0 {
		// "12" may be the start of "125", so the fragment is kept but never decoded.
		b.Rejects = []Reject{{Offset: offset, Raw: bytes.Clone(in.buffer), Reason: stoppedEarly}}
		in.drop(len(in.buffer))
		return true, nil
	} else if err != nil {
		return true, err
	}
	b.workspace.input = in.buffer
	tail, d := bytes.Clone(in.buffer), b.workspace.decoder
	lines(in.layout, in.transcoded, tail, offset)(d)
	if in.needsBreak && in.layout != nil && len(d.Offsets()) > 0 {
		d.Reset()
		d.Refuse(tail, offset, "the file ends in this record with no line break, so its last value may be cut short")
	}
	if rejects := d.Rejects(); len(rejects) > 0 {
		b.Rejects = []Reject{{Offset: offset, Raw: bytes.TrimRight(tail, "\r\n"), Reason: rejects[0].Reason}}
		b.Unfinished = in.canGrow
		d.Reset()
	} else if len(d.Offsets()) == 0 {
		return true, nil // a blank start of a line is left for what may follow it
	}
	in.consumed.add(tail)
	return true, nil
}
