package render

import (
	"bufio"
	"bytes"
	"encoding/json"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
)

type csvPrinter struct {
	out        *bufio.Writer
	values     values
	terminal   bool
	special    string // what calls for quotes, starting with the delimiter
	line, cell []byte
}

func newCSV(out *bufio.Writer, v values, columns []Column, opts Options) *csvPrinter {
	p := &csvPrinter{out: out, values: v, terminal: opts.Terminal, special: ",\"\r\n"}
	if opts.Tabs {
		p.special = "\t" + p.special[1:]
	}
	for c, column := range columns {
		p.field(c, []byte(column.Name), false)
	}
	p.endLine()
	return p
}

// field quotes empty text, which tells it from NULL.
func (p *csvPrinter) field(column int, text []byte, null bool) {
	if column > 0 {
		p.line = append(p.line, p.special[0])
	}
	if p.terminal {
		text = []byte(Safe(string(text)))
	}
	if null || len(text) > 0 && !bytes.ContainsAny(text, p.special) {
		p.line = append(p.line, text...)
		return
	}
	p.line = append(append(append(p.line, '"'), bytes.ReplaceAll(text, []byte(`"`), []byte(`""`))...), '"')
}

func (p *csvPrinter) endLine() {
	p.line = append(p.line, '\n')
	emit(p.out, p.line)
	p.line = p.line[:0]
}

func (p *csvPrinter) row(columns []arrow.Array, i int) {
	for c, column := range columns {
		null := isNull(column, i)
		p.cell = p.cell[:0]
		if !null {
			p.cell = p.values.text(p.cell, column, i)
		}
		p.field(c, p.cell, null)
	}
	p.endLine()
}

func (*csvPrinter) end(bool) {}

type jsonPrinter struct {
	out     *bufio.Writer
	values  values
	columns []Column
	keys    [][]byte
	line    []byte
}

func newJSON(out *bufio.Writer, v values, columns []Column) *jsonPrinter {
	p := &jsonPrinter{out: out, values: v, columns: columns}
	// A reader would keep only one of two equal keys.
	taken := map[string]bool{}
	for _, column := range columns {
		name := column.Name
		for n := 1; taken[name]; n++ {
			name = column.Name + "_" + strconv.Itoa(n)
		}
		taken[name] = true
		p.keys = append(p.keys, append(quote(nil, name), ':'))
	}
	return p
}

func (p *jsonPrinter) row(columns []arrow.Array, i int) {
	p.line = append(p.line[:0], '{')
	for c, column := range columns {
		if c > 0 {
			p.line = append(p.line, ',')
		}
		p.line = append(p.line, p.keys[c]...)
		var compact bytes.Buffer
		if p.columns[c].JSON && !isNull(column, i) && json.Compact(&compact, p.values.text(nil, column, i)) == nil {
			p.line = escapeControls(p.line, compact.String())
		} else {
			p.line = p.values.json(p.line, column, i)
		}
	}
	p.line = append(p.line, '}', '\n')
	emit(p.out, p.line)
}

func (*jsonPrinter) end(bool) {}
