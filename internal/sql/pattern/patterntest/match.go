package patterntest

import (
	"fmt"
	"slices"
	"strings"
)

// Matches gives the clause's result as sorted lines of CSV.
func (c Clause) Matches(rows []Row) (lines []string) {
	byKey := map[int][]Row{}
	for _, row := range rows {
		byKey[row.K] = append(byKey[row.K], row)
	}
	for _, rows := range byKey {
		for len(rows) > 0 {
			match, skipped := c.shortest(rows), 1
			if match != nil {
				lines = append(lines, measure(match))
				switch c.skip {
				case "PAST LAST ROW":
					skipped = len(match.all())
				case "TO FIRST":
					skipped = len(match[:c.skipTo].all())
				case "TO LAST":
					skipped = len(match[:c.skipTo+1].all()) - 1
				}
			}
			rows = rows[skipped:]
		}
	}
	slices.Sort(lines)
	return lines
}

// shortest is the match that starts at the first row, if any.
func (c Clause) shortest(rows []Row) (best taken) {
	if c.within > 0 {
		rows = slices.DeleteFunc(slices.Clone(rows), func(row Row) bool { return row.Second >= rows[0].Second+c.within })
	}
	var try func(t taken, i, at int)
	try = func(t taken, i, at int) {
		if i == len(c.variables) {
			if best == nil || at < len(best.all()) {
				best = t
			}
			return
		}
		if best != nil && at >= len(best.all()) {
			return
		}
		v, more := c.variables[i], slices.Clone(t)
		holds := at < len(rows)
		if holds {
			more[i] = append(slices.Clone(t[i]), rows[at])
			holds = v.holds(more)
		}
		leaves := len(t[i]) >= v.least && (!v.greedy || !holds)
		if leaves && v.reluctant {
			try(t, i+1, at)
		}
		if holds && len(t[i]) < v.most {
			try(more, i, at+1)
		}
		if leaves && !v.reluctant {
			try(t, i+1, at)
		}
	}
	try(make(taken, len(c.variables)), 0, 0)
	return best
}

func measure(t taken) string {
	all := t.all()
	total, _, _ := sum(t[1])
	var cells []string
	for _, n := range []int{all[0].K, all[0].ID, all[len(all)-1].ID, len(t[0]), len(t[1]), total, value(t[0], -2), value(t[1], 0)} {
		cells = append(cells, strings.TrimPrefix(fmt.Sprint(n), "-1"))
	}
	return strings.Join(cells, ",")
}
