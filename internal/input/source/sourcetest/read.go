// Package sourcetest has the one suite that every connector passes, and the helpers of a connector's own tests.
package sourcetest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"serac/internal/input/source"
)

// Columns are those of every source under test, unless it says otherwise.
var Columns = arrow.NewSchema([]arrow.Field{
	{Name: "id", Type: arrow.PrimitiveTypes.Int8, Nullable: true},
	{Name: "name", Type: arrow.BinaryTypes.String, Nullable: true},
}, nil)

// Must ends the test at an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Describe lists a batch's records in order: "place: cells" for a row,
// "place! raw" for a reject and "place? raw" for an unfinished one.
func Describe(b *source.Batch) (records, reasons []string) {
	for part := range b.Parts() {
		more, why := describePart(part)
		records, reasons = append(records, more...), append(reasons, why...)
	}
	return records, reasons
}

func describePart(b *source.Batch) (records, reasons []string) {
	rejects := b.Rejects
	flush := func(below int64) {
		for ; len(rejects) > 0 && rejects[0].Offset < below; rejects = rejects[1:] {
			mark := map[bool]string{false: "!", true: "?"}[b.Unfinished]
			records = append(records, fmt.Sprintf("%s %d%s %.40s", b.Origin, rejects[0].Offset, mark, rejects[0].Raw))
			reasons = append(reasons, rejects[0].Reason)
		}
	}
	for row, offset := range b.Offsets {
		flush(offset)
		var cells []string
		for _, values := range b.Rows.Columns() {
			cells = append(cells, values.ValueStr(row))
		}
		records = append(records, fmt.Sprintf("%s %d: %.40s", b.Origin, offset, strings.Join(cells, "|")))
	}
	flush(1 << 62)
	return records, reasons
}

// Spelled is a position as a checkpoint's record has it.
func Spelled(p *source.Position) string {
	text, _ := json.Marshal(p)
	return string(text)
}

// Parsed is the reverse of Spelled.
func Parsed(t testing.TB, text string) (p *source.Position) {
	Must(t, json.Unmarshal([]byte(text), &p))
	return p
}

// A Run is what one reader delivered.
type Run struct {
	Records, Reasons []string
	Position         *source.Position
	Err              error
}

// Read reads to the end, or stops after a number of batches if that is not negative.
func Read(t testing.TB, cfg source.Config, from *source.Position, batches int) Run {
	t.Helper()
	r, err := source.Open(t.Context(), cfg, from)
	if err != nil {
		return Run{Position: from, Err: err}
	}
	var result Run
	for ; batches != 0; batches-- {
		b, ok := <-r.Batches()
		if !ok {
			result.Err = r.Err()
			break
		}
		if int(b.Rows.NumRows()) != len(b.Offsets) || !b.Rows.Schema().Equal(cfg.Columns) {
			t.Fatalf("%d offsets for %v", len(b.Offsets), b.Rows)
		}
		records, reasons := Describe(b)
		result.Records, result.Reasons = append(result.Records, records...), append(result.Reasons, reasons...)
		b.Done()
		if done, total := r.Progress(); done <= 0 && total == 0 && len(b.Offsets) > 0 || total > 0 && done > total {
			t.Fatalf("progress is %d of %d", done, total)
		}
	}
	result.Position = r.Position()
	Must(t, r.Close())
	return result
}

// ReadAll reads to the end.
func ReadAll(t testing.TB, cfg source.Config, from *source.Position) Run {
	t.Helper()
	return Read(t, cfg, from, -1)
}

// Expect needs these records and no error, and returns the position after them.
func (r Run) Expect(t testing.TB, want ...string) *source.Position {
	t.Helper()
	if r.Err != nil || !slices.Equal(r.Records, want) {
		t.Fatalf("got %q, %v\nwant %q", r.Records, r.Err, want)
	}
	return r.Position
}

// ExpectError needs an error with all of these parts.
func ExpectError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got the error %v, want one with %q", err, part)
		}
	}
}

// Compressions pack a text, by the extension of a file.
var Compressions = map[string]func(testing.TB, string) string{
	"": func(_ testing.TB, s string) string { return s },
	".gz": func(t testing.TB, s string) string {
		var out bytes.Buffer
		return through(t, gzip.NewWriter(&out), s, &out)
	},
	".zst": func(t testing.TB, s string) string {
		var out bytes.Buffer
		w, err := zstd.NewWriter(&out, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<16))
		Must(t, err)
		return through(t, w, s, &out)
	},
}

func through(t testing.TB, w io.WriteCloser, s string, out *bytes.Buffer) string {
	_, err := io.WriteString(w, s)
	Must(t, err)
	Must(t, w.Close())
	return out.String()
}

// Sorted is for records of several partitions.
func (r Run) Sorted() Run {
	slices.Sort(r.Records)
	return r
}

// NewSource makes a source from options, which come in pairs.
func NewSource(options ...string) source.Config {
	cfg := source.Config{Name: "s", Columns: Columns, Options: map[string]string{}}
	for pair := range slices.Chunk(options, 2) {
		cfg.Options[pair[0]] = pair[1]
	}
	return cfg
}
