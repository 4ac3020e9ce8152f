package flink

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"serac/internal/base/eventtime"
	"serac/internal/sql/sqltree"
	"serac/internal/sql/syntax"
)

func (t *translator) windowed(w eventtime.Window, input sqltree.Node, r reading) relation {
	r.onTime = true
	s := &scope{translator: t, from: t.from(input.Child("from_table"), nil, r)}
	items := input.List("select_list")
	eventTime, table, keys := s.expression(items[1]), s.from.sql, spellings(s.all(items[2].Arguments()[1:]))
	if eventTime.clock == "" || eventTime.ahead != 0 || s.from.window.Kind != "" {
		t.refuse("a window of these rows", "only the event time of a source, or of an interval or temporal join, can be windowed")
	}
	where := ""
	if w.Kind == eventtime.Session { // its bounds would be cut to milliseconds
		where = inMilliseconds(eventTime, "a SESSION")
	}
	if where != "" || strings.HasPrefix(table, "(") {
		table = t.newView("window input", selectFrom([]string{"*"}, table, where))
	}
	for _, key := range keys {
		if i := slices.IndexFunc(s.from.columns, func(c column) bool { return c.sql == key }); i < 0 {
			t.refuse("a session's PARTITION BY of a field", "select the field as a column in a view")
		} else if isFloat(s.from.columns[i].typ) {
			t.refuse("a session's PARTITION BY of a floating-point number", "cast it to DECIMAL in a view")
		}
	}
	if len(keys) > 0 {
		table += " PARTITION BY (" + strings.Join(keys, ", ") + ")"
	}
	lengths := interval(time.Duration(w.Size) * time.Microsecond)
	if w.Kind == eventtime.Hop || w.Kind == eventtime.Cumulate {
		lengths = interval(time.Duration(w.Step)*time.Microsecond) + ", " + lengths
	}
	result := relation{window: w, sessionKeys: keys, combined: s.from.combined,
		sql: fmt.Sprintf("TABLE(%s(TABLE %s, DESCRIPTOR(%s), %s))", strings.ToUpper(string(w.Kind)), table, eventTime.clock, lengths)}
	result.columns = slices.DeleteFunc(untimed(s.from.columns), func(c column) bool {
		return strings.EqualFold(c.name, startColumn) || strings.EqualFold(c.name, endColumn)
	})
	for _, bound := range []string{startColumn, endColumn} {
		v := value{sql: plus(cast(bound, wallClock), t.shift), typ: eventTime.typ, bound: bound}
		if t.anew && (bound == endColumn || w.FixedSize()) { // an interval join may follow
			result.clocks, v.clock, v.ahead = []string{lastColumn}, lastColumn, time.Millisecond
			if bound == startColumn {
				v.ahead -= time.Duration(w.Size) * time.Microsecond
			}
		}
		result.columns = append(result.columns, column{name: bound, value: v})
	}
	return result
}

// alignment is where a window function's windows may start: at offset, plus any number of periods.
type alignment struct {
	offset, period time.Duration
	at             syntax.Pos
}

// windowsOf checks a query's window functions, and returns how each is aligned in UTC.
func (t *translator) windowsOf(tree sqltree.Node) (all []alignment) {
	tree.Walk(func(n sqltree.Node) bool {
		w, _, ok := sqltree.WindowCall(n)
		if !ok {
			return true
		}
		defer t.enter(n.Child("from_table", "function"))()
		if sqltree.GivesWindowTime(n) {
			t.refuse("window_time", "write window_end - INTERVAL 1 MILLISECOND")
		}
		if w.Months {
			t.refuse("a window of months", "window by the day, and add the days up by month when you read them")
		}
		if w.Step%1000 != 0 || w.Size%1000 != 0 || w.Offset%1000 != 0 {
			t.refuse("a window that is not in whole milliseconds", "")
		}
		if w.Size/eventtime.Day > mostDays {
			t.refuse(fmt.Sprintf("a window of over %d days", mostDays), "")
		}
		if w.Kind == eventtime.Hop && w.Size%w.Step != 0 {
			t.refuse("a HOP whose size is no multiple of its slide", "change one of the two")
		}
		a := alignment{time.Duration(w.Offset) * time.Microsecond, time.Duration(w.Step) * time.Microsecond, t.at}
		if w.Kind == eventtime.Cumulate {
			a.period = time.Duration(w.Size) * time.Microsecond
		}
		if w.Kind == eventtime.Session {
			a.period = time.Millisecond
		} else if w.Size%eventtime.Day == 0 && t.readsInstants(tree) {
			a.offset -= t.localOffset("a window of whole days")
		}
		all = append(all, a)
		return true
	})
	return all
}

// readsInstants tells whether a query's event times are instants. A job refuses one that has both kinds.
func (t *translator) readsInstants(tree sqltree.Node) bool {
	return slices.ContainsFunc(t.job.Sources, func(s *Source) bool {
		return reads(tree, s) && s.EventTime >= 0 && s.Columns[s.EventTime].Type.Name == "TIMESTAMPTZ"
	})
}

func reads(tree sqltree.Node, s *Source) bool {
	return slices.ContainsFunc(sqltree.Tables(tree), func(table sqltree.Table) bool { return s.View == table.Node.Text("table_name") })
}

// chooseShift finds by how much to move event times so that every window starts at
// a multiple of its period. Flink's own offsets lose rows that are on time.
func (t *translator) chooseShift(all []alignment) {
	misfit := 0
	for _, candidate := range append([]alignment{{period: 1}}, all...) {
		t.shift = candidate.offset % candidate.period
		i := slices.IndexFunc(all, func(a alignment) bool { return (a.offset-t.shift)%a.period != 0 })
		misfit = max(misfit, i)
		if i < 0 {
			return
		}
	}
	t.at = all[misfit].at
	t.refuse("a window that is offset from the job's others", "give it a job of its own")
}
