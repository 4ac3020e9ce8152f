package sniff

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"serac/internal/base/render"
	"serac/internal/input/decode"
)

const (
	hiveDelimiter    = '\x01'
	commonDelimiters = ",;\t|" + string(hiveDelimiter)
	headRecords      = 200
)

// record is one of the first in a file.
type record struct {
	cells []string
	line  int
	end   int64
}

func newReader(in io.Reader, delimiter byte) *csv.Reader {
	r := csv.NewReader(in)
	r.Comma, r.FieldsPerRecord = rune(delimiter), -1
	return r
}

func filled(cells []string) (n int) {
	for _, c := range cells {
		if strings.TrimSpace(c) != "" {
			n++
		}
	}
	return n
}

// firstRecords also returns the number of fields that most of them have, and how many do.
func firstRecords(head []byte, delimiter byte, skip int) (records []record, width, agree int) {
	r := newReader(bytes.NewReader(head), delimiter)
	r.LazyQuotes, r.TrimLeadingSpace = true, delimiter != '\t' && delimiter != ' '
	widths := map[int]int{}
	for len(records) < headRecords {
		cells, err := r.Read()
		if err != nil {
			break
		}
		if line, _ := r.FieldPos(0); line > skip && filled(cells) > 0 {
			records = append(records, record{cells, line, r.InputOffset()})
			widths[len(cells)]++
			if len(cells) > 1 && widths[len(cells)] >= agree {
				width, agree = len(cells), widths[len(cells)]
			}
		}
	}
	// A comma in one name of a list does not make a second column.
	if len(records) > 0 && len(records[0].cells) == 1 && (agree < 2 || len(records[len(records)-1].cells) == 1 && agree < widths[1]) ||
		width == 0 {
		return records, 1, 0
	}
	return records, width, agree
}

// layOut finds the delimiter and the first record that is not a title.
func (s *Survey) layOut(head []byte) (rows []record, err error) {
	f, delimiters, skip := s.file, commonDelimiters, s.opts.SkipRows
	if hint, _, _ := bytes.Cut(head, []byte("\n")); len(bytes.TrimRight(hint, "\r")) == 5 && bytes.EqualFold(hint[:4], []byte("sep=")) {
		delimiters, skip = string(hint[4:5]), max(skip, 1) // Excel's
	}
	if s.opts.Delimiter != 0 {
		delimiters = string(s.opts.Delimiter)
	}
	var width, agree int
	for _, delimiter := range []byte(delimiters) {
		if records, w, n := firstRecords(head, delimiter, skip); f.Delimiter == 0 || cmp.Or(n-agree, w-width) > 0 {
			f.Delimiter, rows, width, agree = delimiter, records, w, n
		}
	}
	for s.opts.SkipRows == 0 && len(rows) > 1 && width > 1 && isTitle(rows, width, s.opts) {
		s.note("%s line %d is taken for a title, and passed over: %s", f.Name, rows[0].line, shown([]byte(rows[0].cells[0])))
		rows = rows[1:]
	}
	if len(rows) > 0 && len(rows[0].cells) != width && !s.opts.Lenient {
		return nil, faultf("%s line %d has %d fields, and most lines have %d; "+
			"give --skip-rows if the header is further down, or --delimiter if it is not %q",
			f.Name, rows[0].line, len(rows[0].cells), width, f.Delimiter)
	}
	return rows, nil
}

// isTitle looks at the first record. A spreadsheet pads a title to the table's width.
func isTitle(rows []record, width int, opts Options) bool {
	cells := rows[0].cells
	if len(cells) != width {
		return filled(cells) == 1 || len(cells) <= width/2
	}
	headless := opts.Columns != nil || opts.Header != nil && !*opts.Header
	// A header with unnamed columns is followed by rows, and a title by a fuller line of names.
	return !headless && filled(cells) <= width/2 && strings.TrimSpace(cells[0]) != "" &&
		slices.ContainsFunc(rows[1:min(len(rows), 6)], func(r record) bool {
			return filled(r.cells) > filled(cells) && (filled(cells) == 1 && width > 2 || !slices.ContainsFunc(r.cells, looksLikeValue))
		})
}

func looksLikeValue(text string) bool {
	s := []byte(strings.TrimSpace(text))
	t, _ := decode.TimeFormat{}.Parse(s)
	return len(s) > 0 && (len(skipDigits(s)) == 0 || isDouble(s) || t.ISO || string(s) == hiveNull)
}

// rowSign says what about the first record suggests that it is no header, if anything does.
func (s *Survey) rowSign(rows []record) string {
	first := rows[0].cells
	if i := slices.IndexFunc(first, looksLikeValue); i >= 0 {
		return fmt.Sprintf("%q", first[i])
	}
	if s.file.Delimiter == hiveDelimiter {
		return "Hive's delimiter"
	}
	if s.opts.Lenient { // a wrong guess would drop the names, where a doubt only asks for --header
		return ""
	}
	for _, r := range rows[1:] {
		for i, text := range r.cells {
			if len(r.cells) == len(first) && text == first[i] && strings.TrimSpace(text) != "" && !slices.Equal(r.cells, first) {
				return fmt.Sprintf("%q as line %d does", text, r.line)
			}
		}
	}
	return ""
}

// readHeader gives each field its column.
func (s *Survey) readHeader(head []byte, rows []record) error {
	f, first := s.file, rows[0]
	switch sign := s.rowSign(rows); {
	case s.opts.Header != nil:
		f.Header = *s.opts.Header
	case s.opts.Columns != nil:
	case sign != "" && !s.opts.Lenient:
		return faultf("%s line %d has %s, so it may be a row and not a header; "+
			"name the columns with --columns a,b,c, or give --header if it is one",
			f.Name, first.line, sign)
	case sign != "":
		s.note("line %d has %s, so it is taken for a row; give --header if it names the columns, or name them with --columns", first.line, sign)
	default:
		f.Header = true
	}
	if s.opts.Columns != nil && len(s.opts.Columns) != len(first.cells) {
		return faultf("%s line %d has %d fields, and --columns has %d names", f.Name, first.line, len(first.cells), len(s.opts.Columns))
	}
	known := len(s.root.Children)
	for i, name := range first.cells {
		if s.opts.Columns != nil {
			name = s.opts.Columns[i]
		} else if !f.Header {
			name = ""
		}
		name = strings.TrimSpace(name)
		if !utf8.ValidString(name) {
			return s.notUTF8(first.line)
		}
		c := s.child(&s.root, cmp.Or(name, fmt.Sprint("column", i+1)))
		c.Unnamed = name == "" && f.Header
		if slices.Contains(f.columns, c) {
			return faultf("%s line %d names the column %s twice; rename one, or give --header --columns a,b,c", f.Name, first.line, name)
		}
		f.columns = append(f.columns, c)
	}
	if known > 0 && len(s.root.Children) == known+len(f.columns) {
		return faultf("%s line %d names none of the columns of the files before it; "+
			"if the files have no header, name the columns with --columns a,b,c", f.Name, first.line)
	}
	var start int
	for range first.line - 1 {
		start += bytes.IndexByte(head[start:], '\n') + 1
	}
	line := head[start:first.end]
	n := bytes.Count(line, []byte{f.Delimiter})
	f.spaced = f.Header && n > 0 && n == bytes.Count(line, []byte{f.Delimiter, ' '})
	f.Titles, f.body, f.quoted = first.line-1, int64(start), f.Header && line[0] == '"'
	if f.Header {
		f.body, s.line = first.end, first.line
		return s.checkQuotes(line)
	}
	return nil
}

func (s *Survey) notUTF8(line int) error {
	return faultf("%s line %d is not UTF-8; name its encoding, as in --encoding windows-1252", s.file.Name, line)
}

func (s *Survey) readCSV(in *bufio.Reader) error {
	f := s.file
	head, _ := in.Peek(headSize) // open has seen any error
	if len(head) == headSize {
		head = head[:bytes.LastIndexByte(head, '\n')+1]
		if len(head) == 0 {
			return faultf("%s has no line break in its first %d KiB; is it CSV?", f.Name, headSize>>10)
		}
	}
	rows, err := s.layOut(head)
	if err != nil || len(rows) == 0 {
		return err
	}
	if err := s.readHeader(head, rows); err != nil {
		return err
	}
	above := bytes.Count(head[:f.body], []byte("\n"))
	if _, err := in.Discard(int(f.body)); err != nil {
		return err
	}
	raw := &recorder{in: in}
	r := newReader(raw, f.Delimiter)
	r.ReuseRecord, r.LazyQuotes, r.TrimLeadingSpace = true, true, f.spaced && f.Delimiter != '\t'
	for {
		start := r.InputOffset()
		cells, err := r.Read()
		if err == io.EOF {
			return nil
		}
		if errors.Is(err, errTooLong) {
			return faultf("%s has a record of over %d MiB after line %d; is a quote not closed?", f.Name, decode.MaxRecord>>20, s.line)
		}
		if err != nil {
			return err
		}
		s.line, _ = r.FieldPos(0)
		s.line += above
		text := raw.take(r.InputOffset() - start)
		if blank := len(text) - len(bytes.TrimLeft(text, "\r\n")); len(f.columns) == 1 { // where it is also how a NULL is written
			s.blanks += int64(bytes.Count(text[:blank], []byte("\n")))
		}
		f.longest = max(f.longest, int64(len(text)))
		if filled(cells) == 0 {
			s.blanks, f.omit = s.blanks+1, append(f.omit, [2]int64{f.body + start, f.body + r.InputOffset()})
		} else if !utf8.Valid(text) {
			return s.notUTF8(s.line)
		} else if err := s.row(cells, text); err != nil && !s.opts.Lenient {
			return err
		}
	}
}

func (s *Survey) row(cells []string, text []byte) error {
	f := s.file
	if err := s.checkQuotes(text); err != nil {
		return err
	}
	if len(cells) != len(f.columns) {
		return faultf("%s has %s, and line %d has %d; mend or remove the line, and put quotes around a value with %q in it",
			s.place(), render.Count(len(cells), "field"), f.Titles+1, len(f.columns), f.Delimiter)
	}
	if f.Header && slices.EqualFunc(cells, f.columns, func(text string, c *Column) bool { return text == c.Name }) {
		return faultf("%s repeats the header; remove the line", s.place())
	}
	f.Rows++
	for i, text := range cells {
		s.scratch = append(s.scratch[:0], text...)
		s.observe(f.columns[i], s.scratch, cell)
	}
	return nil
}

// checkQuotes checks the fields that start with a quote. The reader is lazy so that
// it takes 5" nail for text, and would also let one stray quote swallow many rows.
func (s *Survey) checkQuotes(text []byte) error {
	open := func() error {
		return faultf("%s has a quote that does not close its field; inside quotes, write a quote twice", s.place())
	}
	text, delimiter := bytes.TrimRight(text, "\r\n"), s.file.Delimiter
	blank := text[:len(text)-len(bytes.TrimLeft(text, "\r\n"))] // the lines that the reader passed over
	text = text[bytes.LastIndexByte(blank, '\n')+1:]
	for at := 0; ; at++ {
		plain, _, quoted := bytes.Cut(text[at:], []byte(`"`))
		if bytes.IndexByte(plain, '\r') >= 0 { // which ends a record for DuckDB, and not for the reader
			return faultf("%s has a carriage return within it; remove that, or put its field in quotes", s.place())
		}
		if !quoted {
			return nil
		}
		at += len(plain)
		before := text[:at]
		if s.file.spaced {
			before = bytes.TrimRight(before, " ")
		}
		if len(before) > 0 && before[len(before)-1] != delimiter {
			continue
		}
		for doubled := true; doubled; {
			n := bytes.IndexByte(text[at+1:], '"')
			if n < 0 {
				return open()
			}
			at += n + 1
			doubled = at+1 < len(text) && text[at+1] == '"'
			if doubled {
				at++
			}
		}
		if at+1 < len(text) && text[at+1] != delimiter {
			return open()
		}
	}
}

var errTooLong = errors.New("a record is too long")

// recorder keeps what has been read until it is taken.
type recorder struct {
	in   io.Reader
	kept bytes.Buffer
}

func (r *recorder) Read(p []byte) (int, error) {
	if r.kept.Len() > decode.MaxRecord {
		return 0, errTooLong
	}
	n, err := r.in.Read(p)
	r.kept.Write(p[:n])
	return n, err
}

func (r *recorder) take(n int64) []byte { return r.kept.Next(int(n)) }
