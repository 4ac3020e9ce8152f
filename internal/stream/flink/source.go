package flink

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"serac/internal/base/eventtime"
	"serac/internal/sql/syntax"
)

// never is before every event time.
const never = "TIMESTAMP '0001-01-02 00:00:00'"

// stage names the table or one of the views that a source becomes.
func (s *Source) stage(name string) string { return ident(s.Name + " " + name) }

// relation is a source as queries read it. One that is computed anew gets every record since the job began.
func (s *Source) relation(onTime, anew bool) relation {
	r, name := relation{clocks: []string{timeColumn}}, map[bool]string{false: "rows", true: "on time"}[onTime]
	if anew {
		name, r.places = "all "+name, []string{"serac_partition", "serac_offset"}
	}
	r.sql = s.stage(name)
	for _, c := range s.Columns {
		r.columns = append(r.columns, column{name: c.Name, value: value{sql: ident(safeName(c.Name)), typ: c.Type}})
	}
	if s.EventTime >= 0 {
		r.columns[s.EventTime].clock = timeColumn
	}
	return r
}

// metadataColumns are what Flink's Kafka connector has of a message, with their declarations.
var metadataColumns = map[string]string{
	"partition": "INT", "offset": "BIGINT", "topic": "STRING", "timestamp": "TIMESTAMP_LTZ(3)", "timestamp-type": "STRING",
	"leader-epoch": "INT",
}

func metadataColumn(key string) string { return "serac_" + strings.ReplaceAll(key, "-", "_") }

// columns spells a source's columns over the table of its records.
func (t *translator) columns(s *Source, d *decoder) (values []value) {
	in := &scope{translator: t}
	for i, declared := range s.Statement.Columns {
		v := value{typ: s.Columns[i].Type}
		switch t.at = declared.Pos; {
		case !declared.Computed.Empty():
			values = append(values, v)
			continue
		case declared.Metadata == "":
			v.sql = d.decode(declared.Field(), "$", declared.Name)
		case declared.Metadata == "key" || metadataColumns[declared.Metadata] != "":
			v.sql = cast(metadataColumn(declared.Metadata), v.typ)
		default:
			t.refuse("METADATA '"+declared.Metadata+"'", "")
		}
		values, in.from.columns = append(values, v), append(in.from.columns, column{name: declared.Name, value: v})
	}
	for i, declared := range s.Statement.Columns {
		if declared.Computed.Empty() {
			continue
		}
		t.text, t.at = declared.Computed.Wrap("SELECT ", ""), declared.Pos
		v := in.expression(t.parse().List("select_list")[0])
		if s.UTC[declared.Name] {
			v = value{sql: t.convert(v, wallClock).sql, typ: instant}
		}
		values[i] = value{sql: t.convert(v, s.Columns[i].Type).sql, typ: s.Columns[i].Type}
		in.from.columns = append(in.from.columns, column{name: declared.Name, value: values[i]})
	}
	return values
}

// read declares a source's table, and the view of its columns.
func (t *translator) read(s *Source) {
	t.at = s.Statement.Name.Pos
	if s.Delay%time.Millisecond != 0 {
		t.at = s.Statement.Watermark.Pos
		t.refuse("a delay that is not in whole milliseconds", "")
	}
	t.records(s)
	t.decoded(s)
}

// source declares a source's table and views, and returns the inserts into its own tables.
func (t *translator) source(s *Source) (inserts []string) {
	if !t.ticked(s) {
		t.read(s)
	} else if peers := t.peers[s]; peers[0] == s {
		for _, peer := range peers {
			t.read(peer)
			t.view(peer.stage("highest"), selectFrom(append(peer.withHighest(), "LOCALTIMESTAMP AS serac_seen"), peer.stage("decoded"), ""))
		}
		t.ticks(peers)
	}
	own, fresh := s.relation(false, false).columns, s.fresh()
	values, names := make([]value, len(own)), []string{timeColumn}
	for i, c := range own {
		values[i], names = c.value, append(names, c.sql)
	}
	judged := t.judged(s)
	t.script.comment("Queries with no window see every decoded row.")
	t.view(s.stage("rows"), selectFrom([]string{"*"}, judged, and("serac_fault IS NULL", fresh)))
	if s.Anew {
		t.script.comment("Queries that are computed anew also see those that are read again.")
		t.view(s.stage("all rows"), selectFrom([]string{"*"}, judged, "serac_fault IS NULL"))
	}
	place := []value{{sql: s.origin(), typ: varchar}, {sql: "serac_offset", typ: bigint}}
	insert := func(target *Target, from, where string, values ...value) {
		if target != nil {
			t.at = target.Pos
			inserts = append(inserts, t.insertInto(target.Table, selectFrom(t.arrange(target, append(slices.Clone(values), place...)), from, where)))
		}
	}
	isLate := truth("FALSE")
	if s.EventTime >= 0 {
		eventTime := values[s.EventTime]
		isLate = truth("(%s < serac_watermark)", eventTime.sql)
		onTime := func(again string) string {
			if fresh == "" {
				return "serac_fault IS NULL AND " + eventTime.sql + " >= serac_watermark"
			}
			again = strings.Join(append([]string{again}, outside(s.Replay.Late)...), "\n  AND ")
			return fmt.Sprintf("serac_fault IS NULL AND CASE WHEN %s THEN %s >= serac_watermark ELSE %s END", fresh, eventTime.sql, again)
		}
		open := "FALSE"
		if s.Replay.OpenFrom != eventtime.Forever {
			open = eventTime.sql + " >= " + timestampLiteral(s.Replay.OpenFrom)
		}
		t.script.comment("Windows see those that are on time.")
		t.view(s.stage("on time"), t.trailing(s, names, judged, onTime(open)))
		if s.Anew {
			t.view(s.stage("all on time"), t.trailing(s, append(names, "serac_partition", "serac_offset"), judged, onTime("TRUE")))
		}
		insert(s.Late, s.stage("rows"), isLate.sql, append(slices.Clone(values), value{sql: "serac_watermark", typ: eventTime.typ})...)
	}
	insert(s.History, s.stage("rows"), "", append(values, isLate)...)
	insert(s.Rejected, judged, and("serac_fault IS NOT NULL", fresh), value{sql: "serac_rejected", typ: blob},
		value{sql: "serac_fault", typ: varchar})
	return inserts
}

func and(terms ...string) string {
	return strings.Join(slices.DeleteFunc(terms, func(term string) bool { return term == "" }), " AND ")
}

// byPartition is a CASE that gives each listed partition its own SQL.
func byPartition[T any](of map[int]T, sql func(int, T) string, otherwise string) string {
	if len(of) == 0 {
		return otherwise
	}
	cases := "CASE serac_partition"
	for _, number := range slices.Sorted(maps.Keys(of)) {
		cases += fmt.Sprintf(" WHEN %d THEN %s", number, sql(number, of[number]))
	}
	return cases + " ELSE " + otherwise + " END"
}

// fresh is the condition that a record is not one that is read again, or "" if none is.
func (s *Source) fresh() string {
	if len(s.Replay.From) == 0 {
		return ""
	}
	return "serac_offset >= " + byPartition(s.Replay.From,
		func(number int, _ int64) string { return fmt.Sprint(s.Partitions[number].Offset) }, "0")
}

// outside gives the conditions that a record has none of some offsets.
func outside(offsets map[int][]eventtime.Range) (terms []string) {
	for _, number := range slices.Sorted(maps.Keys(offsets)) {
		for _, r := range offsets[number] {
			terms = append(terms, fmt.Sprintf("NOT (serac_partition = %d AND serac_offset BETWEEN %d AND %d)", number, r.From, r.To-1))
		}
	}
	return terms
}

// horizon is the latest event time that is believed, moved as the time that it is compared with.
func (t *translator) horizon(s *Source, shift time.Duration) string {
	ahead := s.MaxAhead.Truncate(time.Millisecond) - shift
	if s.Columns[s.EventTime].Type.Name == "TIMESTAMP" {
		ahead += t.localOffset("a wall-clock event time")
	}
	return plus("LOCALTIMESTAMP", ahead)
}

// records declares the table of a source's records.
func (t *translator) records(s *Source) {
	options := t.connector(s)
	lines := []string{rawColumn + " STRING"}
	if s.fromKafka() {
		lines = append(lines, "serac_key BYTES")
		for _, key := range slices.Sorted(maps.Keys(metadataColumns)) {
			if key == "partition" || key == "offset" ||
				slices.ContainsFunc(s.Statement.Columns, func(c syntax.Column) bool { return c.Metadata == key }) {
				lines = append(lines, fmt.Sprintf("%s %s METADATA FROM '%s' VIRTUAL", metadataColumn(key), metadataColumns[key], key))
			}
		}
	} else {
		lines = append(lines, "serac_key AS CAST(NULL AS BYTES)", "serac_partition AS 0", "serac_offset AS CAST(NULL AS BIGINT)")
	}
	lines = append(lines, "serac_arrival AS PROCTIME()")
	if s.EventTime < 0 {
		lines = append(lines, timeColumn+" AS "+never)
	} else {
		d := &decoder{translator: t, timeFormat: s.Options["timestamp.format"], inline: true}
		eventTime := t.columns(s, d)[s.EventTime].sql
		t.at = s.Statement.Watermark.Pos
		// A record that is read again holds the watermark back, since late ones that were folded must get into their windows.
		believed := and(s.fresh(), timeColumn+" <= "+t.horizon(s, t.shift))
		lines = append(lines, fmt.Sprintf("%s AS CAST(COALESCE(%s, %s) AS TIMESTAMP(3))", timeColumn, plus(eventTime, -t.shift), never),
			fmt.Sprintf("WATERMARK FOR %s AS CASE WHEN %s THEN %s ELSE %s END", timeColumn, believed, plus(timeColumn, -t.lag(s)), never))
	}
	t.script.comment("The source " + s.Name + ". Its records are read as text, so that one that cannot be decoded is kept with a reason.")
	if len(s.Replay.From) > 0 && s.Anew {
		t.script.comment("It starts where the job began, for the queries that are computed anew.")
	} else if len(s.Replay.From) > 0 {
		t.script.comment("It starts early, to fill the windows that were open at the hand-over.")
	}
	t.script.addWith("CREATE TEMPORARY TABLE "+s.stage("records")+" "+bracket(strings.Join(lines, ",\n")), options)
}

// decoded declares the view of a source's columns, with the reason for rejecting a record.
func (t *translator) decoded(s *Source) {
	d := &decoder{translator: t, timeFormat: s.Options["timestamp.format"]}
	d.reject(rawColumn+" IS NULL", literal("the message is a tombstone, which has a key (kept here) and no value"))
	d.reject("NOT (REGEXP("+rawColumn+`, '\A\s*\{') AND `+isJSON(rawColumn)+")", literal("the record is not a JSON object"))
	values := t.columns(s, d)
	var checks []string
	fault := d.once(&checks, "CASE\n"+indent(strings.Join(d.faults, "\n"))+"\nEND", "fault in a column")
	d.faults = nil
	d.reject(fault+" IS NOT NULL", fault)
	items := []string{timeColumn, "serac_arrival", "serac_partition", "serac_offset"}
	for i, c := range s.relation(false, false).columns {
		if !s.Statement.Columns[i].Computed.Empty() { // it must not fail on a record that is rejected anyway
			values[i].sql = fmt.Sprintf("CASE WHEN %s IS NULL THEN %s END", fault, values[i].sql)
		}
		items = append(items, named(values[i].sql, c.sql))
	}
	if s.EventTime >= 0 {
		name, eventTime := s.Columns[s.EventTime].Name, values[s.EventTime].sql
		d.reject(eventTime+" IS NULL", literal(name+": the event time is missing"))
		d.reject(eventTime+" > "+t.horizon(s, 0), literal(name+": the event time is too far ahead of the clock; see 'watermark.max-ahead'"))
	}
	items = append(items, "CASE\n"+indent(strings.Join(d.faults, "\n"))+"\nEND AS serac_fault",
		"COALESCE(CAST("+rawColumn+" AS BYTES), serac_key, x'') AS serac_bytes")
	var wanted []string
	if !s.fromKafka() {
		wanted = append(wanted, "NOT REGEXP("+rawColumn+`, '\A\s*\z')`)
	} else if strings.EqualFold(s.Options["scan.tombstones"], "skip") {
		wanted = append(wanted, rawColumn+" IS NOT NULL")
	}
	wanted = append(wanted, outside(s.Replay.Skip)...)
	t.script.comment("A value that does not fit its column rejects the record. " +
		"RAND() only keeps Flink from working a column out at each mention.")
	from := bracket(selectFrom(append([]string{"*"}, d.texts...), s.stage("records"), strings.Join(wanted, "\n  AND ")))
	from = bracket(selectFrom(append([]string{"*"}, d.values...), from, ""))
	from = bracket(selectFrom(append([]string{"*"}, checks...), from, ""))
	t.view(s.stage("decoded"), selectFrom(items, from, ""))
}
