package mysql

import (
	"fmt"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"serac/internal/input/replication"
)

// facts are what the catalog says of a column.
type facts struct {
	Kind     string `json:"kind"`
	Declared string `json:"declared"`
	Charset  string `json:"charset,omitempty"`
}

// A family is the types whose values are spelled alike.
type family int

const (
	unknown family = iota
	integer
	decimal
	floating
	bits
	year
	date
	datetime
	timestamp
	clock
	chars
	octets
	enum
	set
	document
	identifier // MariaDB's UUID
	address    // MariaDB's INET4 and INET6
)

func (f family) hasText() bool { return f == chars || f == enum || f == set }

// bounds tells whether the server compares a column with a literal of one of its values just as its index does.
func (f family) bounds() bool {
	return f == integer || f == decimal || f == date || f == datetime || f == timestamp || f == chars || f == octets || f == identifier
}

// kind is one of the catalog's, with its code in the log and its usual type in a mirror.
type kind struct {
	family family
	code   byte
	stored replication.Type
}

var kinds = map[string]kind{
	"tinyint":   {integer, gomysql.MYSQL_TYPE_TINY, replication.Int},
	"smallint":  {integer, gomysql.MYSQL_TYPE_SHORT, replication.Int},
	"mediumint": {integer, gomysql.MYSQL_TYPE_INT24, replication.Int},
	"int":       {integer, gomysql.MYSQL_TYPE_LONG, replication.Int},
	"bigint":    {integer, gomysql.MYSQL_TYPE_LONGLONG, replication.BigInt},
	"decimal":   {decimal, gomysql.MYSQL_TYPE_NEWDECIMAL, ""},
	"float":     {floating, gomysql.MYSQL_TYPE_FLOAT, replication.Float},
	"double":    {floating, gomysql.MYSQL_TYPE_DOUBLE, replication.Double},
	"bit":       {bits, gomysql.MYSQL_TYPE_BIT, replication.BigInt},
	"year":      {year, gomysql.MYSQL_TYPE_YEAR, replication.Int},
	"date":      {date, gomysql.MYSQL_TYPE_DATE, replication.Date},
	"datetime":  {datetime, gomysql.MYSQL_TYPE_DATETIME2, replication.WallClock},
	"timestamp": {timestamp, gomysql.MYSQL_TYPE_TIMESTAMP2, replication.Instant},
	"time":      {clock, gomysql.MYSQL_TYPE_TIME2, replication.String},
	"char":      {chars, gomysql.MYSQL_TYPE_STRING, replication.String},
	"varchar":   {chars, gomysql.MYSQL_TYPE_VARCHAR, replication.String},
	"text":      {chars, gomysql.MYSQL_TYPE_BLOB, replication.String},
	"binary":    {octets, gomysql.MYSQL_TYPE_STRING, replication.Binary},
	"varbinary": {octets, gomysql.MYSQL_TYPE_VARCHAR, replication.Binary},
	"blob":      {octets, gomysql.MYSQL_TYPE_BLOB, replication.Binary},
	"geometry":  {octets, gomysql.MYSQL_TYPE_GEOMETRY, replication.Binary},
	"enum":      {enum, gomysql.MYSQL_TYPE_ENUM, replication.String},
	"set":       {set, gomysql.MYSQL_TYPE_SET, replication.String},
	"json":      {document, gomysql.MYSQL_TYPE_JSON, replication.String},
	"uuid":      {identifier, gomysql.MYSQL_TYPE_STRING, replication.UUID},
	"inet4":     {address, gomysql.MYSQL_TYPE_STRING, replication.String},
	"inet6":     {address, gomysql.MYSQL_TYPE_STRING, replication.String},
}

func kindOf(name string) kind {
	switch name {
	case "tinytext", "mediumtext", "longtext", "tinyblob", "mediumblob", "longblob":
		name = name[len(name)-4:]
	case "point", "linestring", "polygon", "multipoint", "multilinestring", "multipolygon", "geomcollection", "geometrycollection":
		name = "geometry"
	}
	return kinds[name]
}

// column is what it takes to spell one's values.
type column struct {
	kind
	unsigned, zeroFilled bool
	// size and scale are the numbers in its type.
	size, scale int
	toUTF8      converter
	labels      []string
	// unsure says that the catalog, which has no character of four bytes, may have spoilt a label.
	unsure bool
	// meta is what the log adds to the code: a length, or a number of digits.
	meta int
}

func (f facts) column() column {
	c := column{kind: kindOf(f.Kind), toUTF8: converters[f.Charset]}
	_, parameters, _ := strings.Cut(f.Declared, "(")
	if c.family == enum || c.family == set {
		c.labels = parseLabels(parameters)
		c.unsure = strings.Contains(parameters, "?") && (f.Charset == "utf8mb4" || strings.HasPrefix(f.Charset, "utf16") || f.Charset == "utf32")
		return c
	}
	_, _ = fmt.Sscanf(parameters, "%d,%d", &c.size, &c.scale) // a type has none, one or both
	c.unsigned, c.zeroFilled = strings.Contains(f.Declared, "unsigned"), strings.Contains(f.Declared, "zerofill")
	switch {
	case strings.Contains(f.Declared, "/*"): // MariaDB's compressed columns, and times of an old format
		c.family = unknown
	case c.family == decimal:
		c.stored = replication.Decimal(c.size, c.scale)
	case f.Kind == "bigint" && c.unsigned, c.family == bits && c.size == 64:
		c.stored = replication.Decimal(20, 0)
	case f.Kind == "int" && c.unsigned:
		c.stored = replication.BigInt
	case c.family == bits && c.size == 1:
		c.stored = replication.Boolean
	}
	return c
}

var labelEscapes = map[byte]byte{'0': 0, 'n': '\n', 'r': '\r', '\\': '\\'}

// parseLabels reads a list such as 'a','b').
func parseLabels(list string) (labels []string) {
	for i := 0; i < len(list) && list[i] == '\''; i += 2 {
		var label []byte
		for i++; i+1 < len(list) && (list[i] != '\'' || list[i+1] == '\''); i++ {
			char := list[i]
			meant, escapes := labelEscapes[list[i+1]]
			if char == '\'' {
				i++
			} else if char == '\\' && escapes {
				char, i = meant, i+1
			}
			label = append(label, char)
		}
		labels = append(labels, string(label))
	}
	return labels
}

// selected is the expression by which a column is copied.
func (c *column) selected(name string) string {
	switch {
	case c.family == floating: // or the server would round it to six digits, or to its scale
		return quoted(name) + " * 1e0"
	case c.family == bits, c.family == year, c.zeroFilled:
		return quoted(name) + " + 0"
	case c.family == address:
		return "UNHEX(HEX(" + quoted(name) + "))"
	}
	return quoted(name)
}
