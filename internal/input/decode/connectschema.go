package decode

import (
	"bytes"
	"encoding/json"
	"errors"
	"strconv"
	"time"
)

// A ConnectSchema is a type of Kafka Connect, as its JSON converter spells one.
type ConnectSchema struct {
	Type string `json:"type"`
	// Name is the logical type, and Field the name that a struct has for this member.
	Name       string            `json:"name"`
	Field      string            `json:"field"`
	Parameters map[string]string `json:"parameters"`
	Fields     []*ConnectSchema  `json:"fields"`
	Items      *ConnectSchema    `json:"items"`
	Values     *ConnectSchema    `json:"values"`

	members map[string]*ConnectSchema
	clock   connectClock
	scale   int
}

// The logical types that are not times, and change what a value means.
const (
	ConnectDecimal       = "org.apache.kafka.connect.data.Decimal"
	VariableScaleDecimal = "io.debezium.data.VariableScaleDecimal"
	ConnectBits          = "io.debezium.data.Bits"
)

// A connectClock is what a logical type of time stands for. It has no unit if the type is text.
type connectClock struct {
	kind kind
	unit time.Duration
}

var connectClocks = map[string]connectClock{
	"io.debezium.time.Date":                   {kindDate, 24 * time.Hour},
	"io.debezium.time.Time":                   {kindTime, time.Millisecond},
	"io.debezium.time.MicroTime":              {kindTime, time.Microsecond},
	"io.debezium.time.NanoTime":               {kindTime, time.Nanosecond},
	"io.debezium.time.Timestamp":              {kindWallClock, time.Millisecond},
	"io.debezium.time.MicroTimestamp":         {kindWallClock, time.Microsecond},
	"io.debezium.time.NanoTimestamp":          {kindWallClock, time.Nanosecond},
	"io.debezium.time.IsoDate":                {kindDate, 0},
	"io.debezium.time.IsoTime":                {kindTime, 0},
	"io.debezium.time.IsoTimestamp":           {kindWallClock, 0},
	"io.debezium.time.ZonedTime":              {kindTime, 0},
	"io.debezium.time.ZonedTimestamp":         {kindInstant, 0},
	"org.apache.kafka.connect.data.Date":      {kindDate, 24 * time.Hour},
	"org.apache.kafka.connect.data.Time":      {kindTime, time.Millisecond},
	"org.apache.kafka.connect.data.Timestamp": {kindWallClock, time.Millisecond}, // Debezium uses it only for those
}

// ParseConnectSchema reads the "schema" of a message.
func ParseConnectSchema(text []byte) (*ConnectSchema, error) {
	t := &ConnectSchema{}
	if json.Unmarshal(text, t) != nil || t.Type == "" {
		return nil, errors.New("it is not an object with a type")
	}
	return t, t.prepare()
}

func (t *ConnectSchema) prepare() (err error) {
	if t == nil {
		return nil
	}
	t.clock, t.members = connectClocks[t.Name], map[string]*ConnectSchema{}
	if t.Name == ConnectDecimal {
		t.scale, err = strconv.Atoi(t.Parameters["scale"])
		if err != nil {
			return errors.New("a decimal has no scale")
		}
	}
	for _, field := range t.Fields {
		if field == nil {
			return errors.New("a field is null")
		}
		t.members[field.Field] = field
		if err := field.prepare(); err != nil {
			return err
		}
	}
	if err := t.Items.prepare(); err != nil {
		return err
	}
	return t.Values.prepare()
}

// TimeType names the SQL type that a logical type of time stands for, and is "" for any other.
func (t *ConnectSchema) TimeType() string {
	return map[kind]string{kindDate: "DATE", kindTime: "TIME", kindWallClock: "TIMESTAMP_NTZ", kindInstant: "TIMESTAMP"}[t.clock.kind]
}

// member is the type of a struct's field, or nil if that is not known.
func (t *ConnectSchema) member(name []byte) *ConnectSchema {
	if t == nil {
		return nil
	}
	return t.members[string(name)]
}

// keptSchemaBytes bounds the text of the schemas that a Decoder remembers.
const keptSchemaBytes = 4 << 20

// A connectCache holds parsed schemas by their bytes, since every message repeats its own.
type connectCache struct {
	last     *ConnectSchema
	lastText []byte
	byText   map[string]*ConnectSchema
	size     int
	ofAvro   map[*Avro]*ConnectSchema
}

func (c *connectCache) parse(text []byte) (*ConnectSchema, error) {
	if bytes.Equal(text, c.lastText) {
		return c.last, nil
	}
	t := c.byText[string(text)]
	if t == nil {
		var err error
		t, err = ParseConnectSchema(text)
		if err != nil {
			return nil, err
		}
		if c.byText == nil || c.size > keptSchemaBytes {
			c.byText, c.size = map[string]*ConnectSchema{}, 0
		}
		c.byText[string(text)], c.size = t, c.size+len(text)
	}
	c.last, c.lastText = t, append(c.lastText[:0], text...)
	return t, nil
}
