package decode

import "bytes"

// A field is a piece of a CSV record, without its quotes.
type field struct {
	start, end int
	escaped    bool // it has doubled quotes
}

func (f field) text(b []byte) []byte {
	if f.escaped {
		return bytes.ReplaceAll(b[f.start:f.end], []byte(`""`), []byte(`"`))
	}
	return b[f.start:f.end]
}

type outcome uint8

const (
	splitWhole    outcome = iota
	splitOpen             // the text ends inside quotes
	splitStray            // a quote is opened and never properly closed
	splitTrailing         // text follows a closing quote
)

// maxFields bounds the memory that one record's fields take.
const maxFields = 1 << 16

// split finds the fields of the record at b[start], and its end: a line feed
// or len(b). A quote is special only at the start of a field.
//
// A record spans lines only if it is well formed, within MaxRecord, and has as
// many fields as the header. Any other ends with its first line, so that a
// stray quote costs one line and not the rest of the file.
func (f *CSV) split(fields []field, b []byte, start int) ([]field, int, outcome) {
	lineEnd := indexFrom(b, start, '\n')
	fields, end, result := f.splitFields(fields[:0], b[:min(len(b), start+MaxRecord+1)], start, lineEnd)
	switch {
	case end <= lineEnd && result != splitOpen:
		return fields, lineEnd, result
	case end-start > MaxRecord:
		return fields, lineEnd, splitStray
	case result == splitOpen:
		return fields, lineEnd, splitOpen
	case result != splitWhole || !f.fits(len(fields)):
		return fields, lineEnd, splitStray
	}
	return fields, end, splitWhole
}

func (f *CSV) splitFields(fields []field, b []byte, i, lineEnd int) ([]field, int, outcome) {
	for ; ; i++ {
		for f.spaced && i < len(b) && b[i] == ' ' {
			i++
		}
		next := field{start: i}
		if i < len(b) && b[i] == '"' {
			next, i = closeQuote(b, i+1)
			if i < 0 {
				return fields, len(b), splitOpen
			}
			for i < len(b) && b[i] != f.delimiter && (b[i] == ' ' || b[i] == '\r') {
				i++
			}
			if i < len(b) && b[i] != f.delimiter && b[i] != '\n' {
				return fields, i, splitTrailing
			}
		} else {
			for i < len(b) && b[i] != f.delimiter && b[i] != '\n' {
				i++
			}
			next.end = i
			if i == len(b) || b[i] == '\n' {
				next.end = next.start + len(trimCR(b[next.start:i]))
			}
		}
		if len(fields) < maxFields {
			fields = append(fields, next)
		}
		// Giving up on a record that is already too wide keeps a file full of
		// stray quotes from being scanned once for each line.
		if i == len(b) || b[i] == '\n' || i > lineEnd && f.width > 0 && len(fields) > f.width {
			return fields, i, splitWhole
		}
	}
}

// closeQuote reads a quoted field from after its opening quote, and returns
// the index after the closing one, or -1.
func closeQuote(b []byte, i int) (field, int) {
	f := field{start: i}
	for {
		i = indexFrom(b, i, '"')
		if i == len(b) {
			return f, -1
		}
		if i+1 == len(b) || b[i+1] != '"' {
			f.end = i
			return f, i + 1
		}
		f.escaped = true
		i += 2
	}
}

// indexFrom returns the index of the next c, or len(b).
func indexFrom(b []byte, i int, c byte) int {
	if n := bytes.IndexByte(b[i:], c); n >= 0 {
		return i + n
	}
	return len(b)
}

// fits reports whether a record may have n fields. While the header is still
// being looked for, any number will do.
func (f *CSV) fits(n int) bool { return f.width == 0 || f.named <= n && n <= f.width }

// Cut returns how much of text, which starts with a record, is records that
// have ended in a line feed. It stops at the first one that ends at or after
// limit. atEnd says that no more text follows for now.
func (f *CSV) Cut(text []byte, limit int, atEnd bool) int {
	var fields []field
	done := 0
	for done < limit {
		// Lines without a quote are records, and need no closer look.
		stop := min(indexFrom(text, min(limit-1, len(text)), '\n')+1, len(text))
		quote := indexFrom(text[:stop], done, '"')
		done += bytes.LastIndexByte(text[done:quote], '\n') + 1
		if quote == stop {
			break
		}
		var end int
		var result outcome
		fields, end, result = f.split(fields, text, done)
		open := result == splitOpen || result == splitStray && f.undecided(text, done)
		if end == len(text) || open && (!atEnd || !f.recordFollows(text[end+1:])) {
			break
		}
		done = end + 1
	}
	return done
}

// undecided reports whether the record at text[start] runs to the end of text,
// so that more text could still make it whole.
func (f *CSV) undecided(text []byte, start int) bool {
	if len(text)-start > MaxRecord {
		return false
	}
	_, end, _ := f.splitFields(nil, text, start, start)
	return end == len(text)
}

// recordFollows tells a stray quote from a quoted field that is still being
// written when the input ends: after a stray one come ordinary records.
func (f *CSV) recordFollows(text []byte) bool {
	for line := range bytes.Lines(text) {
		if line[len(line)-1] == '\n' && f.fits(1+bytes.Count(line, []byte{f.delimiter})) {
			return true
		}
	}
	return false
}
