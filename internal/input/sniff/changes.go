package sniff

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/input/decode"
)

// Changes is what the envelopes of a sample tell, if its records are changes of rows. Only its first table is looked at.
type Changes struct {
	Format          string
	Database, Table string
	// Others are the other tables in the sample.
	Others []string
	Key    []string
	// Topic is set if the records are Kafka's messages, as kcat -J prints them.
	Topic string
	// Declared has the columns whose types the envelopes give.
	Declared []arrow.Field

	schema []byte // the last that was read
	named  bool
}

// envelope has the members of every format. Any may have another type in a record that is no change.
type envelope struct {
	Schema, Payload, Before, After, Data json.RawMessage
	Op, Type, Database, Table            string
	Source                               struct{ DB, Table string }
	IsDdl                                *bool
	PkNames                              []string
	MysqlType                            map[string]string
	PrimaryKeyColumns                    []string `json:"primary_key_columns"`
	Ts                                   json.Number

	Topic             string
	Partition, Offset *int64
	Key               json.RawMessage
}

func isObject(text []byte) bool { return bytes.HasPrefix(text, []byte("{")) }

// unquoted takes JSON out of a string, if it is in one.
func unquoted(text []byte) []byte {
	var inner string
	if json.Unmarshal(text, &inner) == nil {
		return []byte(inner)
	}
	return text
}

// openEnvelope takes off kcat's wrapping, and that of a schema.
func openEnvelope(text []byte) (e envelope) {
	_ = json.Unmarshal(text, &e) // a member of another type stays empty
	if e.Topic != "" && e.Partition != nil && e.Offset != nil && e.Payload != nil {
		message := openEnvelope(unquoted(e.Payload))
		message.Topic, message.Key = e.Topic, unquoted(e.Key)
		return message
	}
	e.Topic, e.Key = "", nil
	if e.Op == "" && e.Schema != nil && isObject(e.Payload) {
		_ = json.Unmarshal(e.Payload, &e) // as above
	}
	return e
}

func (e *envelope) format() string {
	maxwell := slices.Contains([]string{"insert", "update", "delete"}, e.Type) && isObject(e.Data) ||
		strings.HasPrefix(e.Type, "bootstrap-") || strings.HasPrefix(e.Type, "table-") || strings.HasPrefix(e.Type, "database-")
	switch {
	case len(e.Op) == 1 && strings.Contains("crudtm", e.Op) && (isObject(e.Before) || isObject(e.After) || e.Source.DB != ""):
		return decode.DebeziumJSON
	case e.IsDdl != nil && e.Type != "":
		return decode.CanalJSON
	case maxwell && e.Database != "" && e.Ts != "":
		return decode.MaxwellJSON
	}
	return ""
}

// rows are those of an envelope that show what values its table has.
func (e *envelope) rows(format string, first bool) (rows []json.RawMessage) {
	switch {
	case format == decode.CanalJSON:
		_ = json.Unmarshal(e.Data, &rows) // a statement has none
	case format == decode.MaxwellJSON && (e.Type == "bootstrap-insert" || !strings.Contains(e.Type, "-")):
		rows = append(rows, e.Data)
	case format == decode.DebeziumJSON && !isObject(e.After) && first: // an old row may have made-up values beside its key
		rows = append(rows, e.Before)
	case format == decode.DebeziumJSON:
		rows = append(rows, e.After)
	}
	return slices.DeleteFunc(rows, func(row json.RawMessage) bool { return !isObject(row) })
}

// record observes a valid JSON object. For a job, the first tells whether they are changes.
func (s *Survey) record(text []byte) error {
	if s.opts.Lenient && (s.Changes != nil || len(s.root.Children) == 0) {
		e := openEnvelope(text)
		if format := e.format(); s.Changes == nil && format != "" {
			s.Changes = &Changes{Format: format, Topic: e.Topic}
		}
		if tombstone := string(e.Payload) == "null" && e.Schema != nil; s.Changes != nil || tombstone {
			return s.change(&e)
		}
	}
	_, err := s.value(&s.root, text, 0)
	return err
}

func (s *Survey) change(e *envelope) error {
	c := s.Changes
	if c == nil || e.format() != c.Format {
		return nil
	}
	rows := e.rows(c.Format, len(s.root.Children) == 0)
	database, table := cmp.Or(e.Database, e.Source.DB), cmp.Or(e.Table, e.Source.Table)
	if !c.named && len(rows) > 0 {
		c.Database, c.Table, c.named = database, table, true
	}
	if name := database + "." + table; table != "" && !slices.Contains(c.Others, name) {
		c.Others = append(c.Others, name)
	}
	if len(rows) == 0 || database != c.Database || table != c.Table {
		return nil
	}
	if c.Key == nil {
		c.Key = slices.Concat(e.PkNames, e.PrimaryKeyColumns)
	}
	if c.Key == nil {
		c.Key = keyColumns(e.Key)
	}
	c.declare(e)
	for _, row := range rows {
		if _, err := s.value(&s.root, row, 0); err != nil {
			return err
		}
	}
	return nil
}

// keyColumns reads the key of a Kafka message: Debezium's, with or without a schema, or Maxwell's.
func keyColumns(key []byte) (names []string) {
	var members map[string]json.RawMessage
	if json.Unmarshal(key, &members) != nil {
		return nil
	}
	if members["schema"] != nil && isObject(members["payload"]) {
		return keyColumns(members["payload"])
	}
	all := slices.Sorted(maps.Keys(members))
	for _, name := range all {
		if column, found := strings.CutPrefix(name, "pk."); found {
			names = append(names, column)
		}
	}
	if names != nil || members["_uuid"] != nil { // which Maxwell makes up for a table with no key
		return names
	}
	return all
}

// declare takes in the types that an envelope gives. Those of a later one win, since a table's types only widen.
func (c *Changes) declare(e *envelope) {
	set := func(f arrow.Field) {
		if i := slices.IndexFunc(c.Declared, func(known arrow.Field) bool { return known.Name == f.Name }); i >= 0 {
			c.Declared[i] = f
		} else {
			c.Declared = append(c.Declared, f)
		}
	}
	for name, text := range e.MysqlType {
		set(arrow.Field{Name: name, Type: mysqlType(text), Nullable: true})
	}
	if !isObject(e.Schema) || bytes.Equal(e.Schema, c.schema) {
		return
	}
	c.schema = e.Schema
	schema, err := decode.ParseConnectSchema(e.Schema)
	if err != nil {
		return // the job says so, of each such record
	}
	for _, member := range schema.Fields {
		if member.Field == "after" {
			for _, f := range connectFields(member) {
				set(f)
			}
		}
	}
}

// finish leaves in Others only the tables that are not the sample's first.
func (c *Changes) finish() {
	c.Others = slices.DeleteFunc(c.Others, func(name string) bool { return name == c.Database+"."+c.Table })
}
