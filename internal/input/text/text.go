// Package text cuts JSON and CSV that come as a stream of bytes into batches, for any connector: it unpacks and
// transcodes them, finds the ends of records, and counts what has been consumed. It must not know where the bytes come from.
package text

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"serac/internal/input/connector"
)

const (
	// PeekSize is how much is read at a time.
	PeekSize = 64 << 10
	// maxZstdWindow is the most that the zstd program, too, accepts unasked.
	maxZstdWindow = 128 << 20

	utf8Mark = "\xef\xbb\xbf"
)

// Text is the content of a file or stream as UTF-8 with line feeds. Bytes that
// are already meant as UTF-8 pass unchecked, so that a reject can keep them.
type Text struct {
	io.Reader
	// Start is where the text begins in the stored bytes, or -1 if it is not
	// stored as it is.
	Start      int64
	Transcoded bool
}

// Open looks no further ahead than the first line, so it suits a slow stream.
func Open(stored io.Reader, e encoding.Encoding) (*Text, error) {
	in, compressed, err := Decompress(stored)
	if err != nil {
		return nil, err
	}
	t := &Text{}
	switch {
	case startsWith(in, utf8Mark):
		n, _ := in.Discard(len(utf8Mark)) // they are buffered
		t.Start = int64(n)
	case e != nil || startsWith(in, "\xff\xfe") || startsWith(in, "\xfe\xff"):
		if e == nil {
			e = unicode.UTF8
		}
		in = bufio.NewReaderSize(&stickyReader{Reader: transform.NewReader(in, unicode.BOMOverride(e.NewDecoder()))}, PeekSize)
		t.Transcoded = true
	}
	t.Reader = in
	bareCR := endsLinesWithCR(in)
	if bareCR {
		t.Reader = crReader{in}
	}
	if compressed || t.Transcoded || bareCR {
		t.Start = -1
	}
	return t, nil
}

// Decompress goes by the first bytes, since a stream has no name.
func Decompress(stored io.Reader) (in *bufio.Reader, compressed bool, err error) {
	in = bufio.NewReaderSize(&stickyReader{Reader: stored}, PeekSize)
	var inner io.Reader
	switch {
	case startsWith(in, "\x1f\x8b"):
		inner, err = gzip.NewReader(in)
	case startsWith(in, "\x28\xb5\x2f\xfd"), startsWith(in, "\x50\x2a\x4d\x18"): // pzstd starts with a skippable frame
		// With a concurrency of one, the decoder has no goroutine and needs no Close.
		inner, err = zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
	default:
		return in, false, nil
	}
	if err != nil {
		return nil, true, decompressionError(err)
	}
	return bufio.NewReaderSize(&stickyReader{Reader: inner, explain: decompressionError}, PeekSize), true, nil
}

// ErrCompression is within the error of compressed data that is damaged or cut off.
var ErrCompression = errors.New("the compressed data")

// An Interruption is an error of the reader underneath that says nothing of the bytes, and so is passed on as it is.
type Interruption string

func (e Interruption) Error() string { return string(e) }

// ErrStopped ends a stream that was stopped before its end.
const ErrStopped Interruption = "stopped"

// Unreadable is the fault of a file that is waited for while files are followed.
type Unreadable struct {
	Cause error
	Mend  string
}

func (e Unreadable) Unwrap() error { return e.Cause }

func (e Unreadable) Error() string { return e.Cause.Error() + "; " + e.Mend }

// Incomplete is the fault of a file that may still be being written.
func Incomplete(cause error) error {
	return Unreadable{cause, "if it is still being written, run the job again when it is whole"}
}

func decompressionError(err error) error {
	if errors.As(err, new(Interruption)) {
		return err
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return Incomplete(fmt.Errorf("%w is cut off", ErrCompression))
	}
	return fmt.Errorf("%w is damaged (%w); replace it with a good copy", ErrCompression, connector.WithoutPath(err))
}

// startsWith asks for one byte at a time, so that it never waits for a byte
// that cannot change the answer.
func startsWith(in *bufio.Reader, prefix string) bool {
	for n := 1; n <= len(prefix); n++ {
		if head, _ := in.Peek(n); string(head) != prefix[:n] {
			return false
		}
	}
	return true
}

// endsLinesWithCR reports whether the first line ends in a carriage return
// alone, as in the Macintosh CSV that Excel still offers.
func endsLinesWithCR(in *bufio.Reader) bool {
	for n := 1; ; n = in.Buffered() + 1 {
		if _, err := in.Peek(n); err != nil {
			return false
		}
		head, _ := in.Peek(in.Buffered())
		if end := bytes.IndexAny(head, "\r\n"); end >= 0 {
			if rest := bytes.TrimLeft(head[end:], "\r"); len(rest) > 0 {
				return rest[0] != '\n'
			}
		}
	}
}

type crReader struct{ io.Reader }

func (r crReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	for i, c := range p[:n] {
		if c == '\r' {
			p[i] = '\n'
		}
	}
	return n, err
}

// A stickyReader repeats its first error, which bufio's Peek would use up.
type stickyReader struct {
	io.Reader
	explain func(error) error
	err     error
}

func (r *stickyReader) Read(p []byte) (n int, _ error) {
	if r.err == nil {
		n, r.err = r.Reader.Read(p)
		if r.err != nil && r.err != io.EOF && r.explain != nil {
			r.err = r.explain(r.err)
		}
	}
	return n, r.err
}

// A CountingReader adds what passes through it to a count.
type CountingReader struct {
	io.Reader
	Count *atomic.Int64
}

func (r CountingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.Count.Add(int64(n))
	return n, err
}
