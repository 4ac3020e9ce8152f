package decode

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

// CSVOptions are what the user said about a CSV file. The zero value leaves
// everything to the file.
type CSVOptions struct {
	Delimiter   byte
	Decimal     byte
	NullLiteral *string
	NoHeader    bool
	SkipRows    int
}

// CSV is the layout of one file. It does not change, so decoders may share it.
type CSV struct {
	// Start is the index in the file's text at which the records start.
	Start int

	delimiter byte
	spaced    bool  // a space follows each delimiter
	columns   []int // for each field, its declared column or -1
	// A record has between named and width fields. They differ when the header
	// ends in fields with no name.
	named, width int
	header       []byte
	decimal      byte
	null         *string
}

const (
	commonDelimiters = ",;\t|"
	// maxTitleLines is how many lines that are not blank may be above the header.
	maxTitleLines = 30
)

// DetectCSV finds the layout of a file from the start of its text. It returns
// nil if it needs more text, or, with atEnd, if the file has no records.
//
// The answer comes from the first line that settles it, so it is the same
// however much of the file is given and whatever is later appended.
func DetectCSV(schema *arrow.Schema, opts CSVOptions, text []byte, atEnd bool) (*CSV, error) {
	s := headerSearch{opts: opts, delimiters: commonDelimiters}
	for _, f := range schema.Fields() {
		s.declared = append(s.declared, f.Name)
	}
	if opts.Delimiter != 0 {
		s.delimiters = string(opts.Delimiter)
	}
	for start, number, tried := 0, 1, 0; start < len(text) && tried <= maxTitleLines; number++ {
		end := indexFrom(text, start, '\n')
		if end > MaxRecord {
			return nil, fmt.Errorf("no header or record ends within the first %d MiB; check 'format'", MaxRecord>>20)
		}
		if end == len(text) && !atEnd {
			return nil, nil
		}
		line := trimCR(text[start:end])
		switch {
		case number <= opts.SkipRows || len(bytes.Trim(line, " "+s.delimiters)) == 0:
		case len(line) == 5 && isOneOf(line[:4], "sep="): // Excel's hint
			if opts.Delimiter == 0 {
				s.delimiters = string(line[4:])
			}
		case opts.NoHeader:
			return s.byPosition(text, start, atEnd)
		default:
			if f, wait, err := s.byName(text, start, number, atEnd); f != nil || wait || err != nil {
				return f, err
			}
			tried++
			if tried > maxTitleLines {
				return nil, s.nearest
			}
		}
		start = end + 1
	}
	if !atEnd {
		return nil, nil
	}
	return nil, s.nearest
}

type headerSearch struct {
	opts       CSVOptions
	declared   []string
	delimiters string
	// nearest describes the line that came closest to being the header.
	nearest      error
	nearestScore [2]int
}

// try splits the record at text[start] by one delimiter. It returns no cells
// for a malformed record, and wait if the record has not ended yet.
func (s *headerSearch) try(delimiter byte, text []byte, start int, atEnd bool) (f *CSV, cells []string, end int, wait bool) {
	f = &CSV{delimiter: delimiter, decimal: s.opts.Decimal, null: s.opts.NullLiteral}
	line := text[start:indexFrom(text, start, '\n')]
	n := bytes.Count(line, []byte{delimiter})
	f.spaced = !s.opts.NoHeader && n > 0 && n == bytes.Count(line, []byte{delimiter, ' '})
	fields, end, result := f.split(nil, text, start)
	if !atEnd && (result == splitOpen || end == len(text)) {
		return f, nil, end, true
	}
	if result == splitWhole && len(fields) < maxFields {
		for _, field := range fields {
			cells = append(cells, strings.TrimSpace(string(field.text(text))))
		}
	}
	return f, cells, end, false
}

// byName returns a layout if the record at text[start] names every declared column.
func (s *headerSearch) byName(text []byte, start, number int, atEnd bool) (best *CSV, wait bool, err error) {
	var bestNames []string
	for _, delimiter := range []byte(s.delimiters) {
		f, names, end, wait := s.try(delimiter, text, start, atEnd)
		if wait {
			return nil, true, nil
		}
		var missing []string
		for _, name := range s.declared {
			if _, count := matchName(names, name); count == 0 {
				missing = append(missing, name)
			}
		}
		if len(missing) > 0 {
			s.noteMiss(number, names, missing)
		} else if len(names) > len(bestNames) {
			best, bestNames = f, names
			f.Start, f.header = min(end+1, len(text)), bytes.Clone(trimCR(text[start:end]))
		}
	}
	if best == nil {
		return nil, false, nil
	}
	best.width, best.columns = len(bestNames), slices.Repeat([]int{-1}, len(bestNames))
	for best.named = best.width; best.named > 1 && bestNames[best.named-1] == ""; {
		best.named--
	}
	for column, name := range s.declared {
		index, count := matchName(bestNames, name)
		if count > 1 {
			return nil, false, fmt.Errorf("the header on line %d has the column %q %d times; rename all but one, "+
				"or match columns by position with 'csv.header' = 'false' and 'csv.skip-rows' = '%d'", number, name, count, number)
		}
		best.columns[index] = column
	}
	return best, false, nil
}

func (s *headerSearch) noteMiss(number int, names, missing []string) {
	score := [2]int{len(s.declared) - len(missing), min(len(names), 2)}
	if s.nearest != nil && slices.Compare(score[:], s.nearestScore[:]) <= 0 {
		return
	}
	mend := "declare the columns by the header's names"
	switch {
	case strings.ToValidUTF8(strings.Join(names, ""), "") != strings.Join(names, ""):
		mend = encodingMend
	case len(names) < 2:
		mend += ", or set 'csv.field-delimiter' if the fields were not told apart"
	case score[0] == 0:
		mend += ", or set 'csv.header' = 'false' if the file has none, or 'csv.skip-rows' if it is further down"
	}
	noun := "column"
	if len(missing) > 1 {
		noun = "columns"
	}
	s.nearestScore = score
	s.nearest = fmt.Errorf("the header lacks the declared %s %s: line %d has %s; %s",
		noun, listNames(missing), number, listNames(names), mend)
}

// byPosition takes the delimiter that gives the first record one field for each column.
func (s *headerSearch) byPosition(text []byte, start int, atEnd bool) (*CSV, error) {
	var best *CSV
	most, exact := -1, 0
	for _, delimiter := range []byte(s.delimiters) {
		f, cells, _, wait := s.try(delimiter, text, start, atEnd)
		switch {
		case wait:
			return nil, nil
		case len(cells) == len(s.declared):
			exact++
			if exact == 1 {
				best = f
			}
		case exact == 0 && len(cells) > most:
			best, most = f, len(cells)
		}
	}
	if exact > 1 && len(s.declared) > 1 {
		return nil, errors.New("more than one delimiter gives the first record a field for each column; set 'csv.field-delimiter'")
	}
	best.Start, best.named, best.width = start, len(s.declared), len(s.declared)
	for column := range s.declared {
		best.columns = append(best.columns, column)
	}
	return best, nil
}
