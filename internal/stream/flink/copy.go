package flink

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"serac/internal/sql/duck"
)

// Flink's debezium-json format ignores a message's schema, cannot tell "1234" from 1234, and fails on an update with
// no old row. So changes are read as text too, and the table is the last row of each key, less those that are gone.
//
// Flink deletes only a row that it has seen, and the table may have had the row before the hand-over.
// So a key that goes is first given a stand-in. Both steps come from one record, so no checkpoint falls between them.
const (
	stepStandIn = 1
	stepGone    = 2
	stepRow     = 3
)

// Copy says that a source has Debezium's changes, and that the job only keeps a table of its rows.
type Copy struct {
	// Key has the source's columns that are its key, and Picks its column for each of the Target's.
	Key, Picks []int
	Target     Target
	// Offsets gets the partition and offset of each record, and whether it is a change.
	Offsets *Table
}

// formatOptions takes the options of a source's format out of the others, and gives them without their prefixes.
func (t *translator) formatOptions(s *Source) (rest *Source, format map[string]string) {
	copied, format := *s, map[string]string{}
	copied.Options = maps.Clone(s.Options)
	for _, key := range slices.Sorted(maps.Keys(s.Options)) {
		switch name := strings.TrimPrefix(strings.TrimPrefix(key, "value."), "debezium-json."); name {
		case "format", "schema-include", "decimal.format", "date.format", "time.format":
			format[name] = strings.ToLower(s.Options[key])
			delete(copied.Options, key)
		case "database.include", "table.include", "unavailable-value-placeholder":
			t.refuseOption(s, key, "remove it, or run the job locally")
		}
	}
	return &copied, format
}

// copy declares a changing source's table and views, and returns the inserts.
func (t *translator) copy(s *Source) (inserts []string) {
	t.at = s.Statement.Name.Pos
	rest, format := t.formatOptions(s)
	options := t.connector(rest)
	t.script.comment("The source " + s.Name + ". Its changes are read as text, and one that Flink cannot read as Serac would stops the job.")
	t.script.addWith("CREATE TEMPORARY TABLE "+s.stage("records")+" "+bracket(strings.Join([]string{
		rawColumn + " STRING", "serac_key BYTES", "serac_partition INT METADATA FROM 'partition' VIRTUAL",
		"serac_offset BIGINT METADATA FROM 'offset' VIRTUAL", "serac_arrival AS PROCTIME()",
	}, ",\n")), options)
	t.messages(s)
	t.steps(s)
	t.changes(s, format)

	table := s.Copy.Target.Table
	place := "ROW_NUMBER() OVER (PARTITION BY " + idents(table.Key) + " ORDER BY serac_arrival DESC) AS serac_place"
	last := bracket(selectFrom([]string{"*"}, bracket(selectFrom([]string{"*", place}, s.stage("changes"), "")), "serac_place = 1"))
	return []string{
		t.insertInto(table, selectFrom(table.names(), last, fmt.Sprint("serac_step <> ", stepGone)), upsert),
		t.insertInto(s.Copy.Offsets, selectFrom([]string{"serac_partition", "serac_offset", "serac_op <> 'm'"}, s.stage("messages"), "")),
	}
}

// messages declares the view that has each record's envelope. One with nothing in it has the op m, as Debezium's own messages do.
func (t *translator) messages(s *Source) {
	const empty = `'\A\s*(null|\{\s*"schema"\s*:\s*null\s*,\s*"payload"\s*:\s*null\s*\})?\s*\z'`
	payload := fmt.Sprintf("CASE WHEN JSON_VALUE(%s, 'lax $.op') IS NULL THEN JSON_QUERY(%[1]s, 'lax $.payload') END", rawColumn)
	from := bracket(selectFrom([]string{"*", asRandom(payload) + " AS serac_payload"}, s.stage("records"), ""))
	envelope := "COALESCE(serac_payload, " + rawColumn + ")"
	op := fmt.Sprintf("CASE WHEN %s IS NULL OR REGEXP(%[1]s, %s) THEN 'm'\n"+
		"  WHEN %s THEN COALESCE(JSON_VALUE(%s, 'lax $.op'), '') ELSE '' END", rawColumn, empty, isJSON(rawColumn), envelope)
	t.script.comment("RAND() only keeps Flink from working a column out at each mention.")
	t.view(s.stage("messages"), selectFrom([]string{
		rawColumn, "serac_partition", "serac_offset", "serac_arrival", asRandom(op) + " AS serac_op",
		asRandom("JSON_QUERY("+envelope+", 'lax $.before')") + " AS serac_before",
		asRandom("JSON_QUERY("+envelope+", 'lax $.after')") + " AS serac_after",
		asRandom("CASE WHEN serac_payload IS NOT NULL THEN JSON_QUERY("+rawColumn+", 'lax $.schema') END") + " AS serac_schema",
	}, from, ""))
}

// steps declares the view that has what each change does: it takes out its old key, if that goes, and then sets its new row.
func (t *translator) steps(s *Source) {
	var same []string
	for _, column := range s.Copy.Key {
		t.at = s.Statement.Columns[column].Pos
		path := literal("lax $" + t.jsonKey(s.Columns[column].Name))
		same = append(same, fmt.Sprintf("JSON_VALUE(serac_before, %s) = JSON_VALUE(serac_after, %[1]s)", path))
	}
	steps := fmt.Sprintf("CASE WHEN serac_op = 'd' THEN ARRAY[%d, %d]\n"+
		"  WHEN serac_op = 'u' AND serac_before IS NOT NULL AND (%s) IS NOT TRUE THEN ARRAY[%[1]d, %[2]d, %[4]d]\n  ELSE ARRAY[%[4]d] END",
		stepStandIn, stepGone, and(same...), stepRow)
	from := bracket(selectFrom([]string{"*", steps + " AS serac_steps"}, s.stage("messages"), "serac_op <> 'm'"))
	either := func(of func(image string) string) string {
		return asRandom(fmt.Sprintf("CASE WHEN serac_step = %d THEN %s ELSE %s END", stepRow, of("after"), of("before")))
	}
	fields := func(image string) string {
		return "JSON_QUERY(serac_schema, " + literal("lax $.fields[?(@.field=='"+image+"')].fields[*]") + ")"
	}
	t.script.comment("Flink deletes only a row that it has seen. So a key that goes has two steps: a stand-in for its row, and its end.")
	t.view(s.stage("steps"), selectFrom([]string{
		rawColumn, "serac_partition", "serac_offset", "serac_arrival", "serac_op", "serac_step", "serac_schema IS NOT NULL AS serac_typed",
		either(func(image string) string { return "serac_" + image }) + " AS serac_row", either(fields) + " AS serac_fields",
	}, from+"\nCROSS JOIN UNNEST(serac_steps) AS steps(serac_step)", ""))
}

// changes declares the view that has each step's row, as the table stores it.
func (t *translator) changes(s *Source, format map[string]string) {
	d := &changeDecoder{decoder: decoder{translator: t}, format: format, epoch: s.Options["timestamp.format"]}
	d.reject("serac_op = 't'", literal("Flink cannot empty the table for a truncate"))
	d.reject("serac_op NOT IN ('c', 'r', 'u', 'd')", literal("the record is none of Debezium's changes"))
	d.reject("(serac_row LIKE '{%') IS NOT TRUE", literal("the change lacks its row"))
	own := make([]string, len(s.Columns))
	for i, declared := range s.Statement.Columns {
		t.at = declared.Pos
		if declared.Metadata != "" {
			t.refuse("a METADATA column of a changing source", "remove it, or run the job locally")
		}
		own[i] = d.column(declared.Field(), s.Columns[i].Type, slices.Contains(s.Copy.Key, i))
	}
	target, values := &s.Copy.Target, make([]value, len(s.Copy.Picks))
	for i, column := range s.Copy.Picks {
		v, place := value{sql: own[column], typ: s.Columns[column].Type}, target.Places[i]
		if place >= 0 && !target.Table.Fields[place].Nullable && !slices.Contains(s.Copy.Key, column) {
			v.sql = fmt.Sprintf("CASE WHEN serac_step = %d THEN %s ELSE %s END", stepRow, v.sql, standIn(v.typ))
		}
		values[i] = v
	}
	var checks []string
	fault := d.once(&checks, "CASE\n"+indent(strings.Join(d.faults, "\n"))+"\nEND", "fault")
	from := s.stage("steps")
	for _, items := range [][]string{d.texts, d.types, d.encoded, d.digits, d.plain, d.values, checks} {
		if len(items) > 0 {
			from = bracket(selectFrom(append([]string{"*"}, items...), from, ""))
		}
	}
	where := "CONCAT(" + fault + ", ', at offset ', CAST(serac_offset AS STRING), ' of partition ', CAST(serac_partition AS STRING))"
	t.at = target.Pos
	t.view(s.stage("changes"),
		selectFrom(append(t.arrange(target, values), "serac_step", "serac_arrival"), from,
			orFail(fault+" IS NULL", where, "; run serac stop, and then the job with --engine local")))
}

// standIn is some value of a type.
func standIn(typ duck.Type) string {
	switch {
	case typ.Name == "VARCHAR":
		return "''"
	case isMoment(typ):
		return cast(timestampLiteral(0), typ)
	}
	return cast("0", typ)
}
