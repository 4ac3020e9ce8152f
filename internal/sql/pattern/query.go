package pattern

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Input is the name under which every query of this package reads its rows. The caller defines it.
const Input = "serac_pattern_input"

// Arrival is a column of Input that the caller must give: a number that orders the rows which ORDER BY does not.
const Arrival = "serac_n"

// AtEnd is the time at which a start is decided if only the end of the input can do that.
const AtEnd = 1<<63 - 2

// Matches is the query of the clause's result.
func (c *Clause) Matches() string {
	return c.search(search{timed: c.Within > 0}) + c.measures("")
}

// Closing is Matches for rows whose first ORDER BY is their event time. It has one more column, serac_ready: the
// time in microseconds by which the match, and every start that could have skipped it, was decided.
// If that is before a watermark, and Input has every row before that watermark, no later row can change it.
func (c *Clause) Closing() string {
	return c.search(search{timed: true, ready: true}) + c.measures(", serac_ready")
}

// Needed selects the Arrival of the rows that Closing still needs, given all those before a watermark, which is SQL for
// microseconds. They are those of each partition from the first start that is not skipped, and not yet decided.
func (c *Clause) Needed(watermark string) string {
	return c.search(search{timed: true, ready: true, open: true}) + fmt.Sprintf(`
SELECT %s FROM serac_rows JOIN (
	SELECT serac_part, min(serac_match[%d]) AS serac_from FROM serac_found WHERE serac_match[%d] >= %s GROUP BY serac_part
) USING (serac_part) WHERE serac_pos >= serac_from`, Arrival, 1+foundBounds, 1+foundReady, watermark)
}

// Lag is how long after the time of its last row a match can be ready, if that is bounded.
func (c *Clause) Lag() (micros int64, bounded bool) {
	_, exact := fixed(c.Variables[:required(c.Variables)])
	// Where a row has one place to go, whatever came before, no start can overtake an earlier one.
	depths, scanned := c.depths()
	if exact || c.Skip.To == ToNextRow || scanned && slices.Max(depths) == 0 && !c.forks() {
		return 0, true
	}
	return c.Within, c.Within > 0
}

// OfLastRow is the SQL that an expression computes on the last row of a match, or "" if it reads other rows.
func (c *Clause) OfLastRow(e Expression) string {
	if len(e.Terms) != 1 {
		return ""
	}
	r := e.Terms[0].Read
	if r == nil {
		return e.Terms[0].SQL
	}
	if r.Function == Last && r.Offset == 0 && (r.Variable == Any || r.Variable == required(c.Variables)) {
		return r.Argument
	}
	return ""
}

// search is what a query needs to know of each start.
type search struct {
	timed bool // rows have times
	ready bool // starts that fail are timed too
	open  bool // and given
}

// search spells a WITH clause. Its serac_rows are the input, numbered through all partitions, each of which is known by
// the number of its first row. Its serac_found has a list for each start that the skip rule reaches: see foundKind.
func (c *Clause) search(s search) string {
	p := program{Skip: c.Skip, Within: c.Within, Open: s.open}
	for _, v := range c.Variables {
		p.Variables = append(p.Variables, Variable{Min: v.Min, Max: v.Max, Reluctant: v.Reluctant})
	}
	if depths, ok := c.depths(); ok {
		p.Depths = depths
		return "WITH " + c.scan(p, s)
	}
	return "WITH RECURSIVE " + c.recurse(p, s)
}

// rows spells serac_rows, with some more columns, which can use the window serac_order.
func (c *Clause) rows(s search, more string) string {
	var order []string
	for _, key := range c.Keys {
		order = append(order, key.SQL)
	}
	part, where := "1", ""
	if len(order) > 0 {
		part = "rank() OVER (ORDER BY " + strings.Join(order, ", ") + ")"
	}
	for _, sort := range c.Order {
		order = append(order, sort.SQL+" "+sort.Direction)
	}
	if s.timed {
		where = " WHERE " + c.clock(s) + " IS NOT NULL"
	}
	return fmt.Sprintf(`serac_rows AS MATERIALIZED (
	SELECT *, %s AS serac_part, row_number() OVER serac_order AS serac_pos, %s AS serac_clock%s
	FROM %s%s WINDOW serac_order AS (ORDER BY %s, %s))`, part, c.clock(s), more, Input, where, strings.Join(order, ", "), Arrival)
}

// clock spells a row's time in microseconds.
func (c *Clause) clock(s search) string {
	if !s.timed {
		return "0::BIGINT"
	}
	return "serac_pattern_time(" + c.Order[0].SQL + ")"
}

// program is what the functions need to know of a clause.
type program struct {
	Variables []Variable
	Skip      Skip
	Within    int64
	Depths    []int // see Clause.depths
	Open      bool
}

func (p program) literal() string {
	text, _ := json.Marshal(p) // it is plain data
	return quoteText(string(text))
}

func parseProgram(text string) (p program, err error) {
	if err := json.Unmarshal([]byte(text), &p); err != nil || len(p.Variables) == 0 {
		return p, errors.New("only MATCH_RECOGNIZE can call this function")
	}
	return p, nil
}
