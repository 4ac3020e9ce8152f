package pattern

import (
	"fmt"
	"slices"
	"strings"
)

// counting are the aggregates that give 0 over no rows.
var counting = []string{"count", "count_star", "approx_count_distinct", "regr_count"}

// lookup is a join that finds some Reads for each match: those of one row, or the aggregates of one variable.
type lookup struct {
	of      Read // with no Argument, and for aggregates no Function
	columns []string
}

// span spells the number of a variable's first row, and of the row after its last.
func (c *Clause) span(variable int) (from, to string) {
	if variable == Any {
		return "serac_bound0", fmt.Sprint("serac_bound", len(c.Variables))
	}
	return fmt.Sprint("serac_bound", variable), fmt.Sprint("serac_bound", variable+1)
}

// join computes values only on the rows of matches, since on others they may fail.
func (c *Clause) join(l lookup, n int) string {
	from, to := c.span(l.of.Variable)
	rows, group := fmt.Sprintf("unnest(range(%s, %s))", from, to), " GROUP BY serac_of"
	switch l.of.Function {
	case First:
		rows, group = fmt.Sprintf("CASE WHEN %[1]s + %[3]d < %[2]s THEN %[1]s + %[3]d END", from, to, l.of.Offset), ""
	case Last:
		rows, group = fmt.Sprintf("CASE WHEN %[2]s - %[3]d > %[1]s THEN %[2]s - %[3]d - 1 END", from, to, l.of.Offset), ""
	}
	return fmt.Sprintf(`
LEFT JOIN (SELECT serac_of AS serac_of%[1]d, %[2]s FROM (SELECT serac_bound0 AS serac_of, %[3]s AS serac_row FROM serac_matches)
	JOIN serac_rows ON serac_pos = serac_row%[4]s) ON serac_of%[1]d = serac_bound0`, n, strings.Join(l.columns, ", "), rows, group)
}

// measures ends the WITH clause of a search, and selects a row for each match.
func (c *Clause) measures(more string) string {
	var lookups []lookup
	var reads []Read
	read := func(r Read) string {
		if r.Function == Last && r.Variable == Any && r.Offset == 0 {
			return r.Argument
		}
		if !slices.Contains(reads, r) {
			of := Read{Variable: r.Variable, Offset: r.Offset}
			if !r.Aggregates() {
				of.Function = r.Function
			}
			i := slices.IndexFunc(lookups, func(l lookup) bool { return l.of == of })
			if i < 0 {
				i, lookups = len(lookups), append(lookups, lookup{of: of})
			}
			lookups[i].columns = append(lookups[i].columns, fmt.Sprintf("%s AS serac_value%d", r.Argument, len(reads)))
			reads = append(reads, r)
		}
		value := fmt.Sprint("serac_value", slices.Index(reads, r))
		if slices.Contains(counting, r.Function) {
			return "coalesce(" + value + ", 0)"
		}
		return value
	}
	var items []string
	for _, key := range c.Keys {
		items = append(items, key.SQL+" AS "+quoteName(key.Name))
	}
	for _, m := range c.Measures {
		items = append(items, m.Value.spell(read)+" AS "+quoteName(m.Name))
	}
	var bounds, joins string
	for i := range len(c.Variables) + 1 {
		bounds += fmt.Sprintf(", serac_match[%d] AS serac_bound%d", 1+foundBounds+i, i)
	}
	for i, l := range lookups {
		joins += c.join(l, i)
	}
	_, end := c.span(Any)
	// serac_bound0 is selected so that an aggregate which is not known for one is refused, and does not span the matches.
	return fmt.Sprintf(`,
serac_matches AS MATERIALIZED (SELECT serac_match[%d] AS serac_ready%s FROM serac_found WHERE %s)
SELECT * EXCLUDE (serac_bound0) FROM (SELECT %s%s, serac_bound0 FROM serac_matches JOIN serac_rows ON serac_pos = %s - 1%s)`,
		1+foundReady, bounds, c.unstuck(), strings.Join(items, ", "), more, end, joins)
}

// unstuck is true, or fails for a match after which the skip rule cannot be applied.
func (c *Clause) unstuck() string {
	if c.Skip.To != ToFirst && c.Skip.To != ToLast {
		return "true"
	}
	message := fmt.Sprintf("AFTER MATCH SKIP %s %s: in one match %[2]s has no row, or that row is the match's first, so the search cannot "+
		"go on; skip to a later variable that always takes a row, or write SKIP TO NEXT ROW", c.Skip.To, c.Variables[c.Skip.Variable].Name)
	return fmt.Sprintf("CASE WHEN serac_match[%d] = %d THEN error(%s) ELSE true END", 1+foundKind, stuck, quoteText(message))
}
