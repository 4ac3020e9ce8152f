package sniff

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/input/decode"
	"serac/internal/sql/syntax"
)

// Column is what was seen of one column, or of one field or element inside another.
type Column struct {
	Name     string
	Path     string // the dotted name
	Children []*Column
	// Kind is set by Finish. A caller may change it before Select.
	Kind *Kind
	// Rival is a kind that fits every value too, and reads some differently.
	Rival *Kind
	// Odd names the value that makes the column text.
	Odd     string
	Unnamed bool // the header has no name for it
	Values  int64

	word       string // the one of nullWords that it has
	byName     map[string]*Column
	origins    origin
	running    []runner
	misfits    map[arrow.Type]string // for each type, a value that is none of it
	fitted     int64                 // the values before Odd, and the numbers after it
	commas     bool
	padded     bool  // a value has space around it
	escaped    bool  // it has hiveNull
	fullWidth  bool  // a value has such digits or signs
	uncastable bool  // a value is a time that only our parser reads
	wide       bool  // it is an object with too many keys to be a STRUCT
	object     int64 // the last object that had it as a key
}

// runner is a kind that may still be the column's.
type runner struct {
	*Kind
	misses int64
}

// maxFields is how many keys an object may have before they are taken for data.
const maxFields = 1000

// nullWords are how people and programs write that there is no value.
var nullWords = []string{"NA", "N/A", "n/a", "#N/A", "null", "NULL", "Null", "None", "NaT", "-"}

// hiveNull is nobody's text, so it is NULL in any column, and beside any other word.
const hiveNull = `\N`

func (s *Survey) child(parent *Column, name string) *Column {
	c := parent.byName[name]
	if c != nil {
		return c
	}
	if parent.byName == nil {
		parent.byName = map[string]*Column{}
	}
	if i := slices.IndexFunc(parent.Children, func(c *Column) bool { return strings.EqualFold(c.Name, name) }); i >= 0 {
		c = parent.Children[i]
	} else {
		c = &Column{Name: name, Path: strings.TrimPrefix(parent.Path+"."+name, ".")}
		parent.Children = append(parent.Children, c)
	}
	parent.byName[name] = c
	return c
}

func (s *Survey) observe(c *Column, text []byte, from origin) {
	if from == cell {
		if s.opts.NullLiteral != nil && string(text) == *s.opts.NullLiteral {
			return
		}
		trimmed := bytes.TrimSpace(text)
		c.padded, text = c.padded || len(trimmed) < len(text), trimmed
		if len(text) == 0 {
			return
		}
		if s.opts.NullLiteral == nil && len(text) <= 4 && text[len(text)-1]-'0' > 9 {
			if string(text) == hiveNull {
				c.escaped = true
				return
			}
			if i := slices.Index(nullWords, string(text)); i >= 0 && (c.word == "" || c.word == nullWords[i]) {
				c.word = nullWords[i]
				return
			}
		}
	}
	c.Values++
	if c.origins == 0 {
		c.misfits = map[arrow.Type]string{}
		settled := s.settled(c)
		for _, k := range s.kinds {
			if settled.allows(k) {
				c.running = append(c.running, runner{Kind: k})
			}
		}
	}
	c.origins |= from
	if c.Odd != "" && from&(cell|jsonNumber) != 0 && isDouble(text) {
		c.fitted++
	}
	if len(c.running) == 0 {
		return
	}
	written := text
	text = decode.Narrow(text)
	c.fullWidth = c.fullWidth || len(text) != len(written)
	c.commas = c.commas || bytes.IndexByte(text, ',') >= 0
	left := c.running[:0]
	for _, r := range c.running {
		if r.from&from == 0 || len(text) == 0 || !r.fits(text) {
			r.misses++
			if r.misses == 1 && r.Pattern == "" && r.Decimal == 0 {
				c.misfits[r.Type.ID()] = s.place() + " has " + shown(written)
			}
		}
		// A job sets a row with a bad time aside, so a few must not hide the event time.
		if r.misses == 0 || s.opts.Lenient && r.IsTime() && (r.misses <= 20 || r.misses*10 <= c.Values) {
			left = append(left, r)
		}
	}
	c.running = left
	if c.Odd == "" && !slices.ContainsFunc(left, func(r runner) bool { return r.misses == 0 }) {
		c.Odd, c.fitted = fmt.Sprintf("%s has %s", s.place(), shown(written)), c.Values-1
	}
	c.uncastable = c.uncastable || len(left) > 0 && left[0].IsTime() && !castable(written)
}

func shown(text []byte) string {
	if len(text) > 60 {
		return fmt.Sprintf("%q…", bytes.ToValidUTF8(text[:60], nil))
	}
	return fmt.Sprintf("%q", text)
}

// settle chooses the kinds of a column and of those inside it.
func (s *Survey) settle(c *Column) {
	switch {
	case c.origins == jsonObject && len(c.Children) > 0 && !c.wide:
		c.Kind = Object
	case c.origins == jsonArray:
		c.Kind = Array
	default:
		c.Children = nil
		s.settleValue(c)
	}
	for _, child := range c.Children {
		s.settle(child)
		if child.needsParser() && !s.opts.Lenient {
			child.KeepText() // DuckDB cannot apply our parser inside another value
		}
	}
}

func (c *Column) needsParser() bool { return c.Kind.IsTime() && (c.Kind.Pattern != "" || c.uncastable) }

func (s *Survey) settleValue(c *Column) {
	c.running = slices.DeleteFunc(c.running, func(r runner) bool {
		// With no comma anywhere, 10.100.200.101 is no number.
		return r.misses > max(c.Values/10, min(c.Values/4, 1)) ||
			r.Decimal == ',' && !c.commas && s.opts.Decimal == 0 && s.settled(c).Decimal == 0
	})
	if len(c.running) == 0 || c.origins&(jsonObject|jsonArray) != 0 {
		c.Kind = Text
		if c.origins&^(cell|jsonString) != 0 {
			c.Kind = JSON
		}
		switch {
		case c.wide:
			s.note("%s has over %d different keys, so it is kept as JSON text", c.Path, maxFields)
		case c.Odd != "" && (c.fitted*2 >= c.Values || c.Kind == JSON):
			s.note("%s is kept as text, since %s", c.Path, c.Odd)
		}
		return
	}
	best := slices.MinFunc(c.running, func(a, b runner) int { return int(a.misses - b.misses) })
	c.Kind = best.Kind
	for _, other := range c.running {
		if other.misses == best.misses && other != best &&
			(best.Decimal == '.' && other.Decimal == ',' || best.Pattern != "" && other.Pattern == swapped(best.Pattern)) {
			c.Rival = other.Kind
		}
	}
	switch {
	case c.Rival != nil && c.Kind.Decimal != 0:
		c.Kind, c.Odd = Text, "its commas may mark decimals or thousands; give --decimal-separator"
	case c.Rival != nil && !s.opts.Lenient:
		c.Kind, c.Odd = Text, fmt.Sprintf("its days and months could be in either order; give --timestamp-format '%s' or '%s'",
			best.Pattern, c.Rival.Pattern)
	case c.Kind.Decimal == ',' && s.opts.Decimal == 0:
		s.note("%s is read as numbers with a decimal comma", c.Path)
	case c.Kind.Decimal == '.' && s.opts.Decimal == 0:
		s.note("%s is read as numbers with grouped thousands", c.Path)
	}
	if c.Kind == Text {
		s.note("%s is kept as text, since %s", c.Path, c.Odd)
	}
}

// swapped exchanges the day and the month of a pattern that starts with one of them.
func swapped(pattern string) string {
	if strings.HasPrefix(pattern, "%Y") {
		return pattern
	}
	return strings.NewReplacer("%d", "%m", "%m", "%d").Replace(pattern)
}

// Misfit names a value that keeps the column from being of a type, as "a.csv line 7 has …".
func (c *Column) Misfit(t arrow.Type) string {
	if c.Rival != nil {
		return c.Odd
	}
	return cmp.Or(c.misfits[t], c.Odd)
}

// NullWords are the texts, such as NA, that stand among the values of Kind for no value.
func (c *Column) NullWords() (words []string) {
	if c.word != "" && c.Kind != Text {
		words = append(words, c.word)
	}
	if c.escaped {
		words = append(words, hiveNull)
	}
	return words
}

// Walk visits the column and all inside it.
func (c *Column) Walk(visit func(*Column)) {
	visit(c)
	for _, child := range c.Children {
		child.Walk(visit)
	}
}

// Field is the column as a table would hold it. As in a job, a time with no zone is an instant.
func (c *Column) Field() arrow.Field {
	f := arrow.Field{Name: c.Name, Type: c.Kind.Type, Nullable: true}
	switch {
	case c.Kind == Object:
		f.Type = arrow.StructOf(Fields(c.Children)...)
	case c.Kind == Array:
		f.Type = arrow.ListOfField(c.Children[0].Field())
	case f.Type.ID() == arrow.TIMESTAMP:
		f.Type = syntax.Instant
	}
	return f
}

// Fields is Field for each column.
func Fields(columns []*Column) []arrow.Field {
	fields := make([]arrow.Field, len(columns))
	for i, c := range columns {
		fields[i] = c.Field()
	}
	return fields
}
