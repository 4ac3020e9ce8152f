package kafka

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/input/connector"
	"serac/internal/input/decode"
	"serac/internal/input/source/kafka/consumer"
)

const formatRaw = "raw"

// UpsertConnector is 'upsert-kafka': a message is the row of its key, and one with no value deletes that row.
type UpsertConnector struct{}

// Kind describes it.
func (UpsertConnector) Kind() connector.Kind {
	kind := Connector{}.Kind()
	kind.Name, kind.Formats = "upsert-kafka", []string{connector.JSON, connector.CSV, formatAvro}
	kind.Identity, kind.Words = append(kind.Identity, "key.format"), append(kind.Words, "key.format", "value.fields-include")
	return kind
}

// Traits are those of a topic, and always Changing.
func (UpsertConnector) Traits(options map[string]string) connector.Traits {
	traits := Connector{}.Traits(options)
	traits.Changing = true
	return traits
}

// New has no default formats.
func (UpsertConnector) New(s *connector.Settings) connector.Source {
	return &source{Settings: s, upserts: &upsertOptions{}}
}

type upsertOptions struct {
	decode.Upserts
	keyFormat string
	// keyText takes the key's options for CSV.
	keyText     connector.Settings
	keyRegistry registryOptions
}

func (u *upsertOptions) parsers(s *connector.Settings) connector.Parsers {
	parsers := connector.Parsers{
		"key.format": func(v string) error {
			u.keyFormat = strings.ToLower(v)
			if !slices.Contains([]string{connector.JSON, connector.CSV, formatAvro, formatRaw}, u.keyFormat) {
				return errors.New("use 'json', 'csv', 'avro-confluent' or 'raw'")
			}
			return nil
		},
		"key.fields-prefix": func(v string) error {
			u.KeyPrefix = v
			return nil
		},
		"value.fields-include": func(v string) error { return connector.Either(&u.ExceptKey, v, "ALL", "EXCEPT_KEY") },
	}
	maps.Copy(parsers, u.keyRegistry.parsers(s, "key."+formatAvro))
	text := u.keyText.TextOptions()
	for _, name := range []string{"csv.field-delimiter", "csv.null-literal", "csv.decimal-separator"} {
		parsers["key."+name] = text[name]
	}
	return parsers
}

func (u *upsertOptions) check(s *connector.Settings) error {
	needs := func(what string) error {
		return &connector.OptionError{Option: "connector", Message: "the upsert-kafka connector needs " + what}
	}
	switch {
	case len(s.Key) == 0:
		return needs("the columns of its messages' keys; declare PRIMARY KEY (…) NOT ENFORCED")
	case u.keyFormat == "":
		return needs("'key.format': 'json', 'csv', 'avro-confluent' or 'raw'")
	case s.Format == "":
		return needs("'value.format': 'json', 'csv' or 'avro-confluent'")
	case u.keyFormat == formatAvro && u.keyRegistry.url == nil:
		return s.OptionError("key.format", "this format needs 'key.avro-confluent.url', the address of the schema registry")
	case u.KeyPrefix != "" && !u.ExceptKey:
		return s.OptionError("key.fields-prefix", "this option needs 'value.fields-include' = 'EXCEPT_KEY'")
	}
	for _, name := range slices.Sorted(maps.Keys(s.Options)) {
		rest, ofKey := strings.CutPrefix(name, "key.")
		if format, _, nested := strings.Cut(rest, "."); ofKey && nested && format != u.keyFormat {
			return s.OptionError(name, fmt.Sprintf("this option needs 'key.format' = '%s'", format))
		}
	}
	s.ExpectUpserts(u.Upserts)
	return u.checkColumns(s)
}

func (u *upsertOptions) checkColumns(s *connector.Settings) error {
	var fields []arrow.Field
	if s.Columns != nil {
		fields = s.Columns.Fields()
	}
	for _, name := range s.Key {
		i := slices.IndexFunc(fields, func(f arrow.Field) bool {
			_, marked := s.Metadata[f.Name]
			return !marked && strings.EqualFold(f.Name, name)
		})
		switch {
		case i < 0:
			return s.OptionError("key.format", fmt.Sprintf("the key's column %s is not read from the message; declare it with a type alone", name))
		case !strings.HasPrefix(fields[i].Name, u.KeyPrefix):
			return s.OptionError("key.fields-prefix", fmt.Sprintf("the key's column %s does not start with this; rename it", name))
		case u.keyFormat == formatRaw && (len(s.Key) > 1 || !isBytes(fields[i].Type)):
			return s.OptionError("key.format", "this format needs a key of one STRING or BINARY column; for a number in digits, use 'csv'")
		}
	}
	return nil
}

// upsert decodes one message.
func (r *reader) upsert(d *decode.Decoder, record consumer.Record, key, value *messages) {
	decodeKey := func() {
		if record.Whole.Key == nil {
			d.Refuse(nil, record.Offset, "there is nothing; give every message a key")
			return
		}
		key.decode(d, record.Whole.Key, record.Offset)
	}
	if record.Value == nil {
		d.Upsert(rawOf(record), record.Offset, decodeKey, nil)
		return
	}
	d.Upsert(record.Value, record.Offset, decodeKey, func() { value.decode(d, record.Value, record.Offset) })
}
