// Package sniff finds the layout and the types of CSV and JSON files that
// come with no schema, and spells the query by which DuckDB then reads them.
//
// DuckDB's own detection samples, turns long ids into doubles and can take rows for
// titles, all without a word. So every value is looked at here, a type is chosen
// only if it changes none, and DuckDB is left nothing to guess.
// The package must not know tables or jobs.
package sniff

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"serac/internal/input/decode"
)

// Format is a way to store rows in a file.
type Format string

// The formats.
const (
	CSV       Format = "csv"
	JSONLines Format = "json"
	Parquet   Format = "parquet"
)

// FormatOf returns the format that a name's extension stands for, or none, and that of its compression.
func FormatOf(name string) (format Format, compression string) {
	name = strings.ToLower(name)
	compression = map[string]string{".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd"}[path.Ext(name)]
	if compression != "" {
		name = strings.TrimSuffix(name, path.Ext(name))
	}
	return map[string]Format{
		".csv": CSV, ".tsv": CSV, ".json": JSONLines, ".jsonl": JSONLines, ".ndjson": JSONLines, ".parquet": Parquet, ".parq": Parquet,
	}[path.Ext(name)], compression
}

// Options are what the user says about the files. The zero value leaves all to them.
// A migrated table stores them as JSON, so their names are a stored format.
type Options struct {
	Format      Format
	Encoding    string // a WHATWG label
	Delimiter   byte
	Decimal     byte
	Header      *bool
	Columns     []string // names, in place of a header's
	SkipRows    int
	NullLiteral *string
	TimeFormat  string // a strptime pattern
	// Settled is what earlier files showed, by the column's lower-case name.
	Settled map[string]Spelling `json:",omitempty"`
	// Lenient is for files that a job will read: it passes over bad records, and may guess.
	Lenient bool
}

// Over takes from earlier options what these leave open.
func (o Options) Over(earlier Options) Options {
	if o.Columns == nil {
		o.Columns = earlier.Columns
	}
	return Options{
		Format: cmp.Or(o.Format, earlier.Format), Encoding: cmp.Or(o.Encoding, earlier.Encoding),
		Delimiter: cmp.Or(o.Delimiter, earlier.Delimiter),
		Decimal:   cmp.Or(o.Decimal, earlier.Decimal), Header: cmp.Or(o.Header, earlier.Header), Columns: o.Columns,
		SkipRows:    cmp.Or(o.SkipRows, earlier.SkipRows),
		NullLiteral: cmp.Or(o.NullLiteral, earlier.NullLiteral), TimeFormat: cmp.Or(o.TimeFormat, earlier.TimeFormat), Settled: earlier.Settled,
	}
}

// Check refuses options that no file could have.
func (o Options) Check() error {
	if _, err := htmlindex.Get(cmp.Or(o.Encoding, "utf-8")); err != nil {
		return errors.New("--encoding takes a WHATWG label, such as windows-1252 or shift_jis")
	}
	if _, err := decode.ParseTimeFormat(o.TimeFormat); o.TimeFormat != "" && (err != nil || !strings.Contains(o.TimeFormat, "%")) {
		return errors.New("--timestamp-format takes a strptime pattern with a year, a month and a day, such as '%d/%m/%Y %H:%M:%S'")
	}
	if !slices.Contains([]Format{"", CSV, JSONLines, Parquet}, o.Format) {
		return errors.New("--from is csv, json or parquet")
	}
	return nil
}

// Survey gathers what some files of one format hold.
type Survey struct {
	Columns []*Column // after Finish
	Files   []*File
	// Changes is set if the options are Lenient and the records are changes. The Columns are then those of their rows.
	Changes *Changes
	// Notes tell each choice that the user may want to overrule.
	Notes []string
	// Progress, if set, is told of the bytes that are read.
	Progress func(bytes int64)

	opts    Options
	kinds   []*Kind
	root    Column
	file    *File
	line    int
	blanks  int64
	scratch []byte
	objects int64
}

// File is one file's layout.
type File struct {
	Name  string // for messages
	Local string // where DuckDB reads it
	Rows  int64

	Delimiter byte
	Header    bool
	Titles    int // the lines above the header or the first row

	columns        []*Column // for each field of a CSV record
	compression    string
	spaced, quoted bool
	longest        int64
	// DuckDB reads a copy, in UTF-8 and without the ranges in omit, if there is any,
	// if it was recoded, if it has JSON numbers that would be rounded, or if its JSON is not in lines.
	recoded, rounded, document bool
	omit                       [][2]int64
	body                       int64 // where the rows start
}

// New starts a survey. The options must have a Format and pass Check.
func New(opts Options) *Survey { return &Survey{opts: opts, kinds: candidates(opts)} }

func (s *Survey) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(s.Notes, text) {
		s.Notes = append(s.Notes, text)
	}
}

func (s *Survey) place() string { return fmt.Sprintf("%s line %d", s.file.Name, s.line) }

// Add reads all of one local file, which messages call by name.
func (s *Survey) Add(ctx context.Context, local, name string) error {
	s.file = &File{Name: name, Local: local}
	s.Files = append(s.Files, s.file)
	return s.open(ctx, s.file, s.Progress, func(in *bufio.Reader) error {
		if s.opts.Format == CSV {
			return s.readCSV(in)
		}
		return s.readJSON(in)
	})
}

// Finish chooses each column's kind.
func (s *Survey) Finish() error {
	if s.Changes != nil {
		s.Changes.finish()
	}
	for _, c := range s.root.Children {
		s.settle(c)
		if !c.Unnamed || c.Values > 0 { // a delimiter at the end of each line makes no column
			s.Columns = append(s.Columns, c)
		}
	}
	if s.blanks > 0 {
		s.note("lines with no value in any field are not rows; passed over: %d", s.blanks)
	}
	if len(s.Columns) == 0 {
		return fmt.Errorf("%s has no columns; is it empty?", s.Files[0].Name)
	}
	return nil
}

// Rows counts the records of all files.
func (s *Survey) Rows() (rows int64) {
	for _, f := range s.Files {
		rows += f.Rows
	}
	return rows
}

// headSize is how much of a file settles its layout.
const headSize = 256 << 10

// open gives read a file's text: unpacked, in UTF-8, and with lines that end in a line feed.
func (s *Survey) open(ctx context.Context, f *File, progress func(int64), read func(*bufio.Reader) error) error {
	stored, err := os.Open(f.Local)
	if err != nil {
		return err
	}
	defer func() { _ = stored.Close() }() // it was only read
	in := bufio.NewReader(watched{ctx, stored, progress})
	var text io.Reader = in
	switch magic, _ := in.Peek(4); {
	case bytes.HasPrefix(magic, []byte{0x1f, 0x8b}):
		f.compression = "gzip"
		text, err = gzip.NewReader(in)
	case bytes.Equal(magic, []byte{0x28, 0xb5, 0x2f, 0xfd}):
		var unpacked *zstd.Decoder
		unpacked, err = zstd.NewReader(in)
		if err == nil {
			defer unpacked.Close()
		}
		f.compression, text = "zstd", unpacked
	}
	if err == nil {
		in, err = s.decoded(f, bufio.NewReader(text))
	}
	if err == nil {
		err = read(in)
	}
	if _, placed := errors.AsType[fault](err); err != nil && !placed && ctx.Err() == nil {
		return fmt.Errorf("%s is cut off or damaged (%w); if it is being written, try again afterwards", f.Name, err)
	}
	return err
}

func (s *Survey) decoded(f *File, in *bufio.Reader) (*bufio.Reader, error) {
	var text io.Reader = in
	if first, _ := in.Peek(1); s.opts.Encoding != "" || len(first) == 1 && (first[0] == 0xef || first[0] >= 0xfe) {
		var decoder transform.Transformer = transform.Nop
		if encoding, err := htmlindex.Get(s.opts.Encoding); err == nil && encoding != unicode.UTF8 {
			decoder = encoding.NewDecoder()
		}
		f.recoded, text = true, transform.NewReader(in, unicode.BOMOverride(decoder))
	}
	in = bufio.NewReaderSize(text, headSize)
	head, err := in.Peek(headSize)
	switch {
	case err != nil && err != io.EOF:
		return nil, err
	case bytes.IndexByte(head[:min(len(head), 512)], 0) >= 0:
		return nil, faultf("%s is not text; Serac reads CSV and JSON Lines, plain or packed with gzip or zstd. "+
			"For UTF-16, give --encoding utf-16le", f.Name)
	case bytes.IndexByte(head, '\r') >= 0 && bytes.IndexByte(head, '\n') < 0:
		f.recoded, in = true, bufio.NewReaderSize(lineFeeds{in}, headSize)
	}
	return in, nil
}

// fault is an error in a file's content, which names its place.
type fault struct{ error }

func faultf(format string, args ...any) error { return fault{fmt.Errorf(format, args...)} }

type watched struct {
	ctx      context.Context
	in       io.Reader
	progress func(int64)
}

func (w watched) Read(p []byte) (int, error) {
	n, err := w.in.Read(p)
	if w.progress != nil {
		w.progress(int64(n))
	}
	return n, cmp.Or(w.ctx.Err(), err)
}

// lineFeeds reads a file whose lines end in a carriage return alone.
type lineFeeds struct{ io.Reader }

func (r lineFeeds) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	copy(p, bytes.ReplaceAll(p[:n], []byte("\r"), []byte("\n")))
	return n, err
}
