package flink

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"serac/internal/base/eventtime"
)

// Flink judges lateness by window, against one watermark. Serac judges each row against its own
// partition's. So the script keeps each partition's highest event time as state of its own, and windows
// only the rows that pass. Flink's watermark just closes windows, and trails ours so as to drop no row.
const trail = 2 * time.Millisecond

// lag is how far the watermark of a source's records is behind their event time.
func (t *translator) lag(s *Source) time.Duration {
	if t.ticked(s) {
		return 0
	}
	return s.Delay + trail
}

// judgedItems are what the judge passes on of a decoded record.
func (s *Source) judgedItems() []string {
	items := []string{timeColumn, "serac_partition", "serac_offset"}
	for _, c := range s.relation(false, false).columns {
		items = append(items, c.sql)
	}
	return append(items, "serac_fault", "CASE WHEN serac_fault IS NOT NULL THEN serac_bytes END AS serac_rejected")
}

// withHighest adds the highest event time of the record's partition. CURRENT_WATERMARK must be read after its shuffle, where it is
// the job's. Flink would move it into each reader, which knows only its own, but never merges a step
// with a random column that is used twice.
func (s *Source) withHighest() []string {
	items := s.judgedItems()
	highest := fmt.Sprintf("MAX(CASE WHEN serac_fault IS NULL THEN %s END)\nOVER (PARTITION BY serac_partition ORDER BY serac_arrival "+
		"ROWS UNBOUNDED PRECEDING)", items[3+s.EventTime])
	return append(items, asRandom(highest)+" AS serac_highest")
}

// judged declares the view that has each row's watermark, and returns its name.
func (t *translator) judged(s *Source) string {
	items, from := s.judgedItems(), s.stage("decoded")
	if s.EventTime >= 0 {
		items[len(items)-1] = "serac_rejected"
		if t.ticked(s) {
			from = t.withTicks(s, items[1:])
		} else {
			from = bracket(selectFrom(s.withHighest(), from, ""))
		}
		items = append(items, t.watermark(s)+" AS serac_watermark")
		t.script.comment("A row is late below its partition's watermark, or below the job's if its partition had been idle.")
	}
	t.view(s.stage("judged"), selectFrom(items, from, ""))
	return s.stage("judged")
}

// watermark spells the one that judges a row.
func (t *translator) watermark(s *Source) string {
	own := plus("serac_highest", -s.Delay)
	ofJob := func(sql string) string { return "COALESCE(" + plus(sql, t.shift+t.lag(s)-s.Delay) + ", " + own + ")" }
	marks := []string{own, ofJob("CURRENT_WATERMARK(" + timeColumn + ")")}
	if t.ticked(s) {
		marks = append(marks, ofJob("CASE WHEN "+earlierTick+" THEN serac_reached ELSE serac_restored END"))
	}
	floor := func(_ int, p Partition) string {
		if p.Watermark == eventtime.Never {
			return never
		}
		return timestampLiteral(p.Watermark)
	}
	if slices.ContainsFunc(slices.Collect(maps.Values(s.Partitions)), func(p Partition) bool { return p.Watermark != eventtime.Never }) {
		marks = append(marks, byPartition(s.Partitions, floor, floor(0, Partition{Watermark: s.Floor})))
	}
	for i, mark := range marks {
		marks[i] = cast(mark, wallClock)
	}
	return "GREATEST" + bracket(strings.Join(marks, ",\n"))
}
