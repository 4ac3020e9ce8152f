package flink

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"serac/internal/sql/duck"
	"serac/internal/sql/sqltree"
	"serac/internal/stream/plan"
)

// A partition that was idle is judged against the job's watermark. At a restart Flink's windows remember that, and
// CURRENT_WATERMARK does not, so a row could pass the judge and be dropped by its window. SQL can store a watermark
// only as the time of a row whose timer it has fired. So where a partition can be idle:
//
//   - The source's watermark is an event time itself, and the delay is added after the judge.
//   - Each time that it passes goes to the judge as a tick, which is there before the next checkpoint.
//   - A tick takes another path than the rows, and may overtake some. So the last one judges only rows that were
//     seen after it was made. Others get the last that was made before the restart, which every tick carries.

// earlierTick tells that the last tick was made before a row was seen. A restart takes longer than the margin, which is for unequal clocks.
const earlierTick = "serac_made_last + INTERVAL '1' SECOND < serac_seen"

// idles tells a source whose partitions can be idle.
func (s *Source) idles() bool { return s.EventTime >= 0 && s.Idle > 0 && !s.Bounded && s.fromKafka() }

// ticked tells a source that needs ticks.
func (t *translator) ticked(s *Source) bool {
	return t.options.Edition > 0 && s.Awaited && slices.ContainsFunc(t.peers[s], (*Source).idles)
}

// findPeers groups the sources that some step waits for together. While one is idle that step goes by the others, so
// they share their ticks, and with those a watermark. Each source is among its own peers.
func (t *translator) findPeers(trees []sqltree.Node) {
	t.peers = map[*Source][]*Source{}
	for _, s := range t.job.Sources {
		t.peers[s] = []*Source{s}
	}
	joins := func(n sqltree.Node) bool { return n.Type() == "JOIN" || n.Class() == "SUBQUERY" }
	for i, q := range t.job.Queries {
		for _, stage := range q.Stages {
			if !stage.Waits() || !q.Refills() && !trees[i].Has(joins) { // on Flink each side of a UNION ALL has its own windows
				continue
			}
			group := slices.DeleteFunc(slices.Clone(t.job.Sources), func(s *Source) bool {
				return !slices.ContainsFunc(t.peers[s], func(peer *Source) bool {
					return slices.ContainsFunc(stage.Sources(), func(node *plan.Node) bool { return node.Name() == peer.View })
				})
			})
			for _, s := range group {
				t.peers[s], t.at = group, q.Target.Pos
				if s.Bounded && slices.ContainsFunc(group, (*Source).idles) {
					t.refuse("a step that waits for "+s.Name+", which ends, and for a source that can be idle",
						"set 'scan.watermark.idle-timeout' = '0 s' on the others")
				}
			}
		}
	}
}

// running spells the greatest of a column's values so far.
func running(column, partition string) string {
	return asRandom("MAX(" + column + ") OVER (" + partition + "ORDER BY serac_arrival ROWS UNBOUNDED PRECEDING)")
}

func arriving(rows string) string {
	return bracket(selectFrom([]string{"*", "PROCTIME() AS serac_arrival"}, rows, ""))
}

// ticks declares the view of some peers' ticks. The rows that come before any watermark tell it of a restart.
func (t *translator) ticks(peers []*Source) {
	var times, first []string
	none := cast("NULL", wallClock)
	for _, s := range peers {
		times = append(times, selectFrom([]string{timeColumn}, s.stage("highest"), ""))
		first = append(first, selectFrom([]string{timeColumn, none, none, cast("serac_seen", wallClock)}, s.stage("highest"),
			"CURRENT_WATERMARK("+timeColumn+") IS NULL"))
	}
	t.view(peers[0].stage("times"), strings.Join(times, "\nUNION ALL\n"))
	passed := selectFrom([]string{startColumn, lastColumn},
		fmt.Sprintf("TABLE(TUMBLE(TABLE %s, DESCRIPTOR(%s), %s))", peers[0].stage("times"), timeColumn, interval(time.Millisecond)), "") +
		"\nGROUP BY window_start, window_end, window_time"
	from := bracket(selectFrom([]string{
		named(lastColumn, timeColumn), cast(startColumn, wallClock) + " AS serac_tick", cast("LOCALTIMESTAMP", wallClock) + " AS serac_made",
		none + " AS serac_seen",
	}, bracket(passed), "") + "\nUNION ALL\n" + strings.Join(first, "\nUNION ALL\n"))
	last := []string{"*", running("serac_tick", "") + " AS serac_reached", running("serac_made", "") + " AS serac_made_last"}
	from = bracket(selectFrom(last, arriving(from), ""))
	from = bracket(selectFrom([]string{"*", running("CASE WHEN "+earlierTick+" THEN serac_reached END", "") + " AS serac_before"}, from, ""))
	t.script.comment("Flink forgets its watermark at a restart. So each time that it passes is a tick, and the last one is kept as state.")
	t.view(peers[0].stage("ticks"), selectFrom([]string{timeColumn, "serac_tick", "serac_made", "serac_before"},
		from, "serac_tick IS NOT NULL"))
}

// withTicks gives a source's rows what the ticks so far have told.
// Each lane gets every tick, and a partition that is added later shares one.
func (t *translator) withTicks(s *Source, names []string) string {
	lanes := make([]string, cmp.Or(len(s.Partitions), t.options.Parallelism))
	for i := range lanes {
		lanes[i] = fmt.Sprint(i)
	}
	rows := []string{timeColumn, fmt.Sprintf("MOD(serac_partition, %d) AS serac_lane", len(lanes))}
	ticks := []string{timeColumn, "serac_lane"}
	for _, name := range []string{"serac_tick", "serac_made", "serac_before"} {
		rows, ticks = append(rows, named(cast("NULL", wallClock), name)), append(ticks, name)
	}
	types := []duck.Type{{Name: "INTEGER"}, bigint}
	for _, c := range s.Columns {
		types = append(types, c.Type)
	}
	for _, typ := range append(types, varchar, blob, wallClock, wallClock) {
		ticks = append(ticks, cast("NULL", typ))
	}
	spread := selectFrom([]string{"*", asRandom("ARRAY["+strings.Join(lanes, ", ")+"]") + " AS serac_lanes"},
		t.peers[s][0].stage("ticks"), "")
	both := selectFrom(slices.Concat(rows, names, []string{"serac_highest", "serac_seen"}), s.stage("highest"), "") + "\nUNION ALL\n" +
		selectFrom(ticks, bracket(spread)+"\nCROSS JOIN UNNEST(serac_lanes) AS lanes(serac_lane)", "")
	const byLane = "PARTITION BY serac_lane "
	t.view(s.stage("reached"), selectFrom([]string{
		"*", running("serac_tick", byLane) + " AS serac_reached", running("serac_made", byLane) + " AS serac_made_last",
		running("serac_before", byLane) + " AS serac_restored",
	}, arriving(bracket(both)), ""))
	return bracket(selectFrom([]string{"*"}, s.stage("reached"), "serac_tick IS NULL"))
}

// trailing selects some of the judged rows, under a watermark that trails ours.
// Only an interval join can hold one back; this one matches no row.
func (t *translator) trailing(s *Source, names []string, judged, where string) string {
	if !t.ticked(s) {
		return selectFrom(names, judged, where)
	}
	rows := selectFrom(append(slices.Clone(names), "serac_partition AS serac_lane"), judged, where)
	none := selectFrom([]string{timeColumn + " AS serac_no_time", "serac_partition AS serac_no_lane"}, judged, "serac_offset < 0")
	return selectFrom(names, fmt.Sprintf("%s LEFT JOIN %s\nON serac_lane = serac_no_lane AND serac_no_time BETWEEN %s AND %[3]s",
		bracket(rows), bracket(none), plus(timeColumn, -s.Delay-trail)), "")
}
