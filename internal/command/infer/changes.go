package infer

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/input/decode"
	"serac/internal/input/sniff"
)

// setChanges drafts the source for a sample of changes. It has no event time, since its rows are never late.
func (d *draft) setChanges(s *sniff.Survey) {
	c := s.Changes
	d.changes, d.guesses, d.records = c, nil, s.Rows()
	if c.Topic != "" {
		d.options = nil
		d.set("connector", "kafka")
		d.set("topic", c.Topic)
		d.set("properties.bootstrap.servers", "localhost:9092")
		d.guess("the brokers are at localhost:9092")
	}
	d.set("format", c.Format)
	if len(c.Others) > 0 {
		d.set(c.Format+".database.include", regexp.QuoteMeta(c.Database))
		d.set(c.Format+".table.include", regexp.QuoteMeta(c.Table))
		d.guess("the table is %s.%s, the sample's first; for each of %s, declare another source",
			c.Database, c.Table, strings.Join(c.Others, ", "))
	}
	var sampled []*sniff.Column
	for _, column := range s.Columns {
		if !slices.ContainsFunc(c.Declared, func(f arrow.Field) bool { return f.Name == column.Name }) {
			column.Walk(func(inner *sniff.Column) { sampled = append(sampled, inner) })
		}
	}
	d.setPattern(sampled)
	d.noteDoubts(sampled)
	d.columns = sniff.Fields(s.Columns)
	for i, column := range d.columns {
		if j := slices.IndexFunc(c.Declared, func(f arrow.Field) bool { return f.Name == column.Name }); j >= 0 {
			d.columns[i] = c.Declared[j]
		}
	}
	if c.Format == decode.DebeziumJSON && len(sampled) > 0 {
		d.guess("with no schema, a number may be a date or a time, and a string a decimal in base64; for those, declare the type and set " +
			"'timestamp.format', 'debezium-json.date.format' or 'debezium-json.decimal.format'")
	}
	for _, name := range c.Key {
		if !slices.ContainsFunc(d.columns, func(f arrow.Field) bool { return strings.EqualFold(f.Name, name) }) {
			c.Key = nil
		}
	}
}

// keyText ends the list of columns: with the key, or with a comment that asks for one.
func (d *draft) keyText() string {
	var names []string
	for _, name := range d.changes.Key {
		names = append(names, quoted(name))
	}
	if names != nil {
		return ",\n  PRIMARY KEY (" + strings.Join(names, ", ") + ") NOT ENFORCED"
	}
	var t jobText
	t.line("")
	t.comment("  ", "The sample does not tell the key. With none, every update and delete needs its whole old row. If there is one, add:")
	likely := max(slices.IndexFunc(d.columns, func(f arrow.Field) bool { return strings.EqualFold(f.Name, "id") }), 0)
	t.comment("  ", ", PRIMARY KEY (%s) NOT ENFORCED", quoted(d.columns[likely].Name))
	return strings.TrimSuffix(t.String(), "\n")
}

// name is that of the source and of its table.
func (d *draft) name(file string) string {
	if d.changes == nil {
		return sourceName(file)
	}
	return sourceName(cmp.Or(d.changes.Table, file))
}
