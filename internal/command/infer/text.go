package infer

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/base/render"
	"serac/internal/sql/duck"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

// lateShare is the share of the sample that the chosen delay may leave late, so that one wrong clock does not set it.
const lateShare = 0.001

// jobText gathers the lines of a job file.
type jobText struct{ strings.Builder }

func (t *jobText) line(format string, args ...any) {
	t.WriteString(fmt.Sprintf(format, args...) + "\n")
}

// comment keeps the sample's own text from ending the comment.
func (t *jobText) comment(indent, format string, args ...any) {
	t.line("%s-- %s", indent, strings.ReplaceAll(render.Safe(fmt.Sprintf(format, args...)), "\n", " "))
}

func (d *draft) text(file string) string {
	name := d.name(file)
	var timeColumn, computed string
	if c := d.eventTime; c != nil {
		timeColumn, computed = d.declareEventTime()
		if c.unit != "" {
			d.guess("%s is read as %s, which puts it between %s and %s", c.name(), c.unit, moment(c.earliest), moment(c.latest))
		}
	}
	var t jobText
	d.heading(&t, file)
	t.line("\nCREATE TABLE %s (", name)
	var items []string
	for _, f := range d.columns {
		items = append(items, "  "+quoted(f.Name)+" "+typeText(f, "  "))
	}
	if computed != "" {
		items = append(items, "  "+timeColumn+" AS "+computed)
	}
	if d.eventTime != nil {
		items = append(items, d.watermark(quoted(timeColumn)))
		d.set("history.table", "db."+name)
	}
	key := ""
	if d.changes != nil {
		key = d.keyText()
	}
	t.line("%s%s\n) WITH (", strings.Join(items, ",\n"), key)
	items = nil
	for _, o := range d.options {
		items = append(items, "  "+duck.Literal(o[0])+" = "+duck.Literal(o[1]))
	}
	t.line("%s\n);\n", strings.Join(items, ",\n"))
	if d.eventTime == nil {
		t.line("CREATE TABLE db.%s AS SELECT * FROM %[1]s;", name)
		return t.String()
	}
	unit, partitions := "minute", "days"
	switch span := float64(d.eventTime.latest-d.eventTime.earliest) / float64(day.Microseconds()); {
	case span > 365:
		unit, partitions = "day", "years"
	case span > 30:
		unit, partitions = "day", "months"
	case span > 0.5:
		unit = "hour"
	}
	t.comment("", "Every row goes to db.%s. This query is one to start from.", name)
	t.line("CREATE TABLE db.%s_per_%s PARTITIONED BY (%s(window_start)) AS", name, unit, partitions)
	t.line("SELECT window_start, window_end, count(*) AS events")
	t.line("FROM TABLE(TUMBLE(TABLE %s, DESCRIPTOR(%s), INTERVAL '1' %s))", name, quoted(timeColumn), strings.ToUpper(unit))
	t.line("GROUP BY window_start, window_end;")
	return t.String()
}

func (d *draft) heading(t *jobText, file string) {
	t.comment("", "Inferred from all %s of %s.", render.Count(cmp.Or(d.records, d.rows+d.rejected), "record"), filepath.Base(file))
	for _, guess := range d.guesses {
		t.comment("", "Guess: %s.", guess)
	}
	if d.rejected > 0 {
		t.comment("", "The job will reject %s, first %s", render.Count(d.rejected, "record"), d.firstReject)
	}
	if c := d.eventTime; d.changes != nil {
		t.comment("", "The records are changes of rows, and the table follows them.")
	} else if c == nil {
		t.comment("", "No column holds a time for most rows, so there is no watermark and no window. "+
			"For text that does, give --timestamp-format.")
	} else if timeless := d.rows - c.times - c.implausible; timeless > 0 {
		t.comment("", "The job will reject %s whose %s is missing, or over an hour ahead of the clock.",
			render.Count(timeless, "record"), c.name())
	}
	if d.opts.Zone != time.UTC {
		t.line("\nSET 'table.local-time-zone' = %s;", duck.Literal(d.opts.Zone.String()))
	} else if d.zoneless {
		t.comment("", "Guess: times with no zone are in UTC; otherwise give --set table.local-time-zone=ZONE.")
	}
}

func moment(micros int64) string { return time.UnixMicro(micros).UTC().Format(time.RFC3339) }

// watermark shows what the choice of a delay costs, and makes it.
func (d *draft) watermark(column string) string {
	c := d.eventTime
	first := func(enough func(late int64) bool) (step int) {
		for step < len(delays)-1 && !enough(c.lateAt(step)) {
			step++
		}
		return step
	}
	chosen := first(func(late int64) bool { return float64(late) <= lateShare*float64(c.times) })
	complete := first(func(late int64) bool { return late == 0 })
	var t jobText
	t.line("")
	t.comment("  ", "A longer delay leaves fewer rows late, and closes each window that much later.")
	t.comment("  ", "%10s  %s", "delay", "late rows in the sample")
	for step, delay := range delays[:complete+1] {
		if step == chosen-1 || step == chosen || step == complete ||
			slices.Contains([]time.Duration{0, time.Second, time.Minute, time.Hour, day}, delay) {
			n, unit := inUnits(delay)
			line := fmt.Sprintf("%10s  %6.2f%%  %s", render.Count(n, strings.ToLower(unit)), 100*float64(c.lateAt(step))/float64(c.times),
				render.Count(c.lateAt(step), "row"))
			if step == chosen {
				line += "  <- chosen"
			}
			t.comment("  ", "%s", line)
		}
	}
	switch {
	case complete == 0:
		t.comment("  ", "Guess: live input is in order too. A sample that was sorted hides its disorder.")
	case c.times > 1 && delays[chosen].Microseconds()*2 > c.latest-c.earliest && c.lateAt(0)*2 > c.times:
		t.comment("  ", "Guess: the file is in the order of arrival. Its disorder spans most of it, as when it is sorted by something else.")
	}
	n, unit := inUnits(delays[chosen])
	return fmt.Sprintf("%s  WATERMARK FOR %s AS %[2]s - INTERVAL '%d' %s", t.String(), column, n, unit)
}

func inUnits(delay time.Duration) (int64, string) {
	switch {
	case delay >= day:
		return int64(delay / day), "DAY"
	case delay >= time.Hour:
		return int64(delay / time.Hour), "HOUR"
	case delay >= time.Minute:
		return int64(delay / time.Minute), "MINUTE"
	}
	return int64(delay / time.Second), "SECOND"
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// sourceName is never one of SQL's own words.
func sourceName(file string) string {
	stem, _, _ := strings.Cut(strings.ToLower(filepath.Base(file)), ".")
	name := strings.Trim(notInName.ReplaceAllString(stem, "_"), "_")
	if name == "" || quoted(name) != name {
		name = strings.TrimSuffix("events_"+name, "_")
	}
	return name
}

// reserved are the words that DuckDB or a column's definition would not take for a name.
var reserved = strings.Fields(`
	all analyse analyze and anti any array as asc asof asymmetric at authorization between binary both by case cast check collate
	collation column columns concurrently constraint create cross default deferrable desc describe distinct do else end except false
	fetch for foreign freeze from full generated glob grant group having ilike in initially inner intersect interval into is isnull
	join lambda lateral leading left like limit map natural not notnull null offset on only or order outer overlaps pivot pivot_longer
	pivot_wider placing positional primary qualify references returning right row select semi show similar some struct summarize
	symmetric table tablesample then to trailing true try_cast union unique unpack unpivot using values variadic verbose watermark when
	where window with`)

func quoted(name string) string {
	if slices.Contains(reserved, strings.ToLower(name)) {
		return "`" + name + "`"
	}
	return tableio.QuoteIfNeeded(name)
}

// typeText puts each field of a long STRUCT on a line of its own.
func typeText(f arrow.Field, indent string) string {
	text := tableio.TypeName(f)
	if len(text) <= 60 || f.Type.ID() != arrow.STRUCT {
		return text
	}
	var members []string
	for _, child := range lake.Children(f.Type) {
		members = append(members, indent+"  "+tableio.QuoteIfNeeded(child.Name)+": "+typeText(child, indent+"  "))
	}
	return "STRUCT<\n" + strings.Join(members, ",\n") + "\n" + indent + ">"
}
