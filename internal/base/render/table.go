package render

import (
	"bufio"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

// measuredRows is how many rows decide the columns' widths. A wider value after
// them is printed whole, out of line.
const measuredRows = 2000

// widestColumn keeps one long value from padding every other row.
const widestColumn = 120

type tablePrinter struct {
	out     *bufio.Writer
	values  values
	held    [][]string // the header and the rows that wait for the widths
	widths  []int
	numeric []bool
	rows    int64
}

func newTable(out *bufio.Writer, v values, columns []Column) *tablePrinter {
	header := make([]string, len(columns))
	for c, column := range columns {
		header[c] = oneLine(column.Name)
	}
	v.spaced = true
	return &tablePrinter{out: out, values: v, held: [][]string{header}, numeric: make([]bool, len(columns))}
}

func (p *tablePrinter) row(columns []arrow.Array, i int) {
	cells := make([]string, len(columns))
	for c, column := range columns {
		p.numeric[c] = isNumber(column.DataType())
		cells[c] = "NULL"
		if !isNull(column, i) {
			cells[c] = oneLine(string(p.values.text(nil, column, i)))
		}
	}
	p.rows++
	if p.widths != nil {
		p.print(cells)
	} else {
		p.held = append(p.held, cells)
		if p.rows == measuredRows {
			p.release()
		}
	}
}

func (p *tablePrinter) release() {
	p.widths = make([]int, len(p.numeric))
	rules := make([]string, len(p.widths))
	for c := range p.widths {
		for _, cells := range p.held {
			p.widths[c] = max(p.widths[c], min(Width(cells[c]), widestColumn))
		}
		rules[c] = strings.Repeat("-", p.widths[c])
	}
	p.print(p.held[0])
	emit(p.out, []byte(strings.Join(rules, "-+-")+"\n"))
	for _, cells := range p.held[1:] {
		p.print(cells)
	}
	p.held = nil
}

func (p *tablePrinter) print(cells []string) {
	var line []byte
	for c, cell := range cells {
		padding := strings.Repeat(" ", max(0, p.widths[c]-Width(cell)))
		if c > 0 {
			line = append(line, " | "...)
		}
		switch {
		case p.numeric[c]:
			line = append(append(line, padding...), cell...)
		case c < len(cells)-1:
			line = append(append(line, cell...), padding...)
		case cell == "" && c > 0:
			line = line[:len(line)-1]
		default:
			line = append(line, cell...)
		}
	}
	emit(p.out, append(line, '\n'))
}

func (p *tablePrinter) end(complete bool) {
	if p.widths == nil {
		p.release()
	}
	if complete {
		emit(p.out, []byte("("+Count(p.rows, "row")+")\n"))
	}
}

// Count spells a number of things, such as "1 row" or "12,000 rows".
func Count[N int | int64](n N, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return Grouped(int64(n)) + " " + thing + "s"
}

// Grouped spells a number with its digits in threes.
func Grouped(n int64) string {
	digits := fmt.Sprint(n)
	for at := len(digits) - 3; at > 0 && digits[at-1] != '-'; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

// Bytes spells a size to three digits, in units of 1,024.
func Bytes(bytes int64) string {
	n, unit := float64(bytes), 0
	for ; n >= 1024 && unit < 5; unit++ {
		n /= 1024
	}
	figure := strconv.FormatFloat(n, 'g', 3, 64)
	if n >= 100 {
		figure = Grouped(int64(math.Round(n)))
	}
	return figure + " " + []string{"B", "KB", "MB", "GB", "TB", "PB"}[unit]
}
