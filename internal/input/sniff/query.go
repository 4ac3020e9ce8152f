package sniff

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"serac/internal/input/decode"
	"serac/internal/sql/duck"
	"serac/internal/sql/syntax"
)

// FileColumn is the last column of Select. It holds the Local path of the row's file.
const FileColumn = "_serac_file"

// Select returns the query for all rows, with each column read as its Kind. The
// copies that some files need are made in dir.
func (s *Survey) Select(ctx context.Context, conn *duck.Conn, dir string) (string, error) {
	for _, c := range s.Columns {
		if !c.needsParser() {
			continue
		}
		if err := c.Kind.registerTime(ctx, conn); err != nil {
			return "", err
		}
	}
	var layouts []string
	paths := map[string][]string{}
	for _, f := range s.Files {
		if f.Rows == 0 && (len(layouts) > 0 || f != s.Files[len(s.Files)-1]) {
			continue
		}
		if err := s.tidy(ctx, f, dir); err != nil {
			return "", err
		}
		layout := s.selectJSON(f)
		if s.opts.Format == CSV {
			layout = s.selectCSV(f)
		}
		if paths[layout] == nil {
			layouts = append(layouts, layout)
		}
		paths[layout] = append(paths[layout], duck.Path(f.Local))
	}
	for _, c := range s.Columns {
		for _, word := range c.NullWords() {
			s.note("%s in %s is read as NULL", word, c.Path)
		}
	}
	for i, layout := range layouts {
		layouts[i] = strings.Replace(layout, filesMark, "["+strings.Join(paths[layout], ", ")+"]", 1)
	}
	return strings.Join(layouts, " UNION ALL "), nil
}

// filesMark is in no SQL that duck's quoting gives.
const filesMark = "\x00files"

// tidy puts a copy with nothing but its rows in place of a file that DuckDB could misread.
func (s *Survey) tidy(ctx context.Context, f *File, dir string) error {
	if !f.recoded && !f.rounded && !f.document && f.Titles == 0 && len(f.omit) == 0 {
		return nil
	}
	out, err := os.CreateTemp(dir, "text-")
	if err != nil {
		return err
	}
	var copyErr error
	err = s.open(ctx, f, nil, func(in *bufio.Reader) (err error) {
		if f.rounded || f.document {
			copyErr = copyAsLines(out, newRecords(in, f.document))
			return nil
		}
		var at int64
		for _, gap := range append([][2]int64{{0, f.body}}, f.omit...) {
			_, copyErr = io.CopyN(out, in, gap[0]-at)
			if copyErr != nil {
				return nil
			}
			if _, err := in.Discard(int(gap[1] - gap[0])); err != nil {
				return err
			}
			at = gap[1]
		}
		_, copyErr = io.Copy(out, in)
		return nil
	})
	f.Local, f.compression, f.body = out.Name(), "", 0
	return errors.Join(err, copyErr, out.Close())
}

func (f *File) commonOptions() string {
	return fmt.Sprintf("auto_detect = false, hive_partitioning = false, filename = '%s', compression = '%s'", FileColumn,
		cmp.Or(f.compression, "uncompressed"))
}

func (s *Survey) selectCSV(f *File) string {
	var items, fields []string
	for i := range max(len(f.columns), 1) {
		fields = append(fields, fmt.Sprintf("f%d: 'VARCHAR'", i))
	}
	for _, c := range s.Columns {
		value := "CAST(NULL AS VARCHAR)"
		if i := slices.Index(f.columns, c); i >= 0 {
			value = s.cellSQL(f, c, fmt.Sprint("f", i))
		}
		items = append(items, c.parsed(value)+" AS "+duck.Ident(c.Name))
	}
	// Where all text is in quotes, "" is no sign of an empty string. Strict mode refuses mixed line ends.
	query := fmt.Sprintf(`SELECT %s, %s FROM read_csv(%s, %s, columns = {%s}, delim = %s, quote = '"', escape = '"', header = %t, `+
		`allow_quoted_nulls = %t, strict_mode = false, max_line_size = %d)`, strings.Join(items, ", "), FileColumn, filesMark, f.commonOptions(),
		strings.Join(fields, ", "), duck.Literal(string(cmp.Or(f.Delimiter, ','))), f.body > 0, f.quoted, max(2e6, 2*f.longest))
	if len(fields) == 1 { // where DuckDB takes a blank line for a row
		query += " WHERE f0 IS NOT NULL"
	}
	return query
}

// cellSQL is a field's text, or NULL.
func (s *Survey) cellSQL(f *File, c *Column, value string) string {
	nullIf := func(text string) { value = "nullif(" + value + ", " + duck.Literal(text) + ")" }
	if f.spaced {
		value = "ltrim(" + value + ", ' ')"
		nullIf("")
	}
	if s.opts.NullLiteral != nil {
		value = "coalesce(" + value + ", '')"
		nullIf(*s.opts.NullLiteral)
	}
	if c.Kind != Text {
		if c.padded {
			value = `regexp_replace(` + value + `, '^[\s\v\x85\pZ]+|[\s\v\x85\pZ]+$', '', 'g')`
		}
		nullIf("")
	}
	for _, word := range c.NullWords() {
		nullIf(word)
	}
	return value
}

// wideLetters are all that decode.Narrow turns into ASCII.
var wideLetters = func() string {
	letters := "−\u3000"
	for letter := '！'; letter <= '～'; letter++ {
		letters += string(letter)
	}
	return letters
}()

// parsed turns text into a value of the column's kind.
func (c *Column) parsed(text string) string {
	value := text
	if c.fullWidth && c.Kind != Text && !c.Kind.IsTime() {
		value = "translate(" + value + ", " + duck.Literal(wideLetters) + ", " + duck.Literal(string(decode.Narrow([]byte(wideLetters)))) + ")"
	}
	switch k := c.Kind; {
	case k == Text:
		return value
	case c.needsParser():
		micros := k.timeFunction() + "(encode(" + value + "))"
		value = "make_timestamp(" + micros + ")"
		if k.Type == syntax.Instant { // a value with no zone is in the session's
			zoned := k.timeFunction() + "_zoned(encode(" + text + ")) = 1"
			value = "if(" + zoned + ", make_timestamptz(" + micros + "), CAST(" + value + " AS TIMESTAMPTZ))"
		}
	case k.Decimal != 0:
		value = fmt.Sprintf(`replace(regexp_replace(%s, '[^-+\w%c]', '', 'g'), ',', '.')`, value, k.Decimal)
	}
	return "CAST(" + value + " AS " + c.sqlType() + ")"
}

func (c *Column) sqlType() string {
	switch c.Kind {
	case JSON:
		return "JSON"
	case Array:
		return c.Children[0].sqlType() + "[]"
	case Object:
		members := make([]string, len(c.Children))
		for i, child := range c.Children {
			members[i] = duck.Ident(child.Name) + " " + child.sqlType()
		}
		return "STRUCT(" + strings.Join(members, ", ") + ")"
	}
	t, _ := duck.TypeOf(c.Kind.Type) // every kind has one
	return t.SQL()
}

func (s *Survey) selectJSON(f *File) string {
	items, fields := make([]string, len(s.Columns)), make([]string, len(s.Columns))
	for i, c := range s.Columns {
		name := duck.Ident(c.Name)
		items[i], fields[i] = name, name+": "+duck.Literal(c.sqlType())
		if c.needsParser() {
			items[i], fields[i] = c.parsed(name)+" AS "+name, name+": 'VARCHAR'"
		}
	}
	return fmt.Sprintf("SELECT %s, %s FROM read_json(%s, %s, format = 'newline_delimited', records = true, columns = {%s})",
		strings.Join(items, ", "), FileColumn, filesMark, f.commonOptions(), strings.Join(fields, ", "))
}

// KeepText has the column read as it is written. JSON other than a string is read as its text.
func (c *Column) KeepText() { c.Kind, c.Children = Text, nil }

// KeepDigits is KeepText for a column that will be cast, so its words for NULL still hold.
func (c *Column) KeepDigits() { c.Kind, c.Children = uncast, nil }
