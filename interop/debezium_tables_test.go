package interop

import (
	"slices"
	"strings"
)

// A debeziumColumn has a type in the database, and one in the source. Its values are text, or in debeziumLarge SQL.
type debeziumColumn struct {
	name, stored, declared string
	values                 []string
	// needsSchema says that a message with none does not tell what its value means.
	needsSchema bool
}

func typed(name, stored, declared string, values ...string) debeziumColumn {
	return debeziumColumn{name: name, stored: stored, declared: declared, values: values}
}

func (c debeziumColumn) onlyWithSchema() debeziumColumn {
	c.needsSchema = true
	return c
}

// read casts a literal, which has a value as the database spells it in JSON.
func (c debeziumColumn) read(literal string) string {
	switch {
	case c.declared == "BINARY":
		return "unhex(substr(" + literal + ", 3))"
	case strings.HasSuffix(c.declared, ">"):
		literal += "::JSON"
	}
	return "CAST(" + literal + " AS " + c.declared + ")"
}

const someUUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"

var debeziumTypes = []debeziumColumn{
	typed("id", "BIGINT PRIMARY KEY", "BIGINT"),
	typed("flag", "BOOLEAN", "BOOLEAN", "true", "false"),
	typed("small", "SMALLINT", "INT", "-32768", "0"),
	typed("usual", "INT DEFAULT 5", "INT", "1"),
	typed("single", "REAL", "FLOAT", "0.1", "-Infinity", "3.4e38"),
	typed("twice", "DOUBLE PRECISION", "DOUBLE", "0.1", "NaN", "5e-324"),
	typed("price", "NUMERIC(12, 2)", "DECIMAL(12, 2)", "141183.92", "-0.01", "0"),
	typed("wide", "NUMERIC(38, 10)", "DECIMAL(38, 10)", "-1234567890123456789012345678.0123456789", "1e-10"),
	typed("free", "NUMERIC", "DECIMAL(20, 5)", "1.5", "-12345.67891", "1e10"),
	typed("words", "TEXT", "STRING", "東京 \"quoted\" \\ \n😀", "", "null"),
	typed("padded", "CHAR(4)", "STRING", "a"),
	typed("mood", "mood", "STRING", "glad", "sad"),
	typed("address", "INET", "STRING", "192.0.2.1"),
	typed("bits", "BIT(10)", "STRING", "0000000101", "1000000000").onlyWithSchema(),
	typed("day", "DATE", "DATE", "2026-01-05", "1969-12-31", "0001-01-01"),
	typed("clock", "TIME", "TIME", "23:59:59.999999", "00:00:00", "12:00:00.5"),
	typed("clock3", "TIME(3)", "TIME", "01:02:03.456").onlyWithSchema(),
	typed("wall", "TIMESTAMP", "TIMESTAMP_NTZ", "2026-01-05 03:04:05.678901", "1969-12-31 23:59:59.5", "9999-12-31 23:59:59"),
	typed("wall3", "TIMESTAMP(3)", "TIMESTAMP_NTZ", "1900-01-05 03:04:05.678").onlyWithSchema(),
	typed("moment", "TIMESTAMPTZ", "TIMESTAMP", "2026-01-05 03:04:05.678901+09", "1969-12-31 23:59:59Z"),
	typed("token", "UUID", "UUID", someUUID),
	typed("doc", "JSON", "STRING", `{"a": [1, 2.5], "b": null}`, `7`),
	typed("point", "JSONB", "STRUCT<x: INT, tags: ARRAY<STRING>>", `{"x": 1, "tags": ["a", null]}`),
	typed("bytes", "BYTEA", "BINARY", `\x00ff10`, `\x`),
	typed("counts", "INT[]", "ARRAY<INT>", "{1,NULL,-3}", "{}", "{7}"),
	typed("tags", "TEXT[]", "ARRAY<STRING>", `{a,"b, c",NULL,"NULL"}`),
	typed("prices", "NUMERIC(6, 2)[]", "ARRAY<DECIMAL(6, 2)>", "{1.5,-2}"),
	typed("frees", "NUMERIC[]", "ARRAY<DECIMAL(9, 3)>", "{1.5,-2,NULL}"),
	typed("days", "DATE[]", "ARRAY<DATE>", "{2026-01-05,1969-12-31}"),
	typed("walls", "TIMESTAMP[]", "ARRAY<TIMESTAMP_NTZ>", "{2026-01-05 03:04:05.678901}"),
	typed("moments", "TIMESTAMPTZ[]", "ARRAY<TIMESTAMP>", "{2026-01-05 03:04:05+09}"),
	typed("tokens", "UUID[]", "ARRAY<UUID>", "{"+someUUID+"}"),
}

// debeziumLarge has a value that is stored out of line in each type that Debezium has a placeholder for.
var debeziumLarge = []debeziumColumn{
	typed("id", "INT PRIMARY KEY", "INT"),
	typed("n", "INT NOT NULL", "INT", "0"),
	typed("body", "TEXT NOT NULL", "STRING", large),
	typed("doc", "JSONB", "STRING", "jsonb_build_object('a', "+large+")"),
	typed("bytes", "BYTEA", "BINARY", "decode("+large+", 'hex')"),
	typed("counts", "INT[]", "ARRAY<INT>", many("(random() * 1e9)::int")),
	typed("longs", "BIGINT[]", "ARRAY<BIGINT>", many("(random() * 1e18)::bigint")),
	typed("tags", "TEXT[]", "ARRAY<STRING>", "ARRAY["+large+"]"),
	typed("tokens", "UUID[]", "ARRAY<UUID>", many("gen_random_uuid()")),
}

func many(element string) string {
	return "(SELECT array_agg(" + element + ") FROM generate_series(1, 700))"
}

// bag has no key. It and whole log their old rows.
var debeziumTables = map[string][]debeziumColumn{
	"types":   debeziumTypes,
	"docs":    debeziumLarge,
	"whole":   append(slices.Clone(debeziumLarge[:3]), typed("doubles", "FLOAT8[]", "ARRAY<DOUBLE>", many("random()"))),
	"bag":     {typed("v", "TEXT", "STRING"), typed("price", "NUMERIC(6, 2)", "DECIMAL(6, 2)")},
	"emptied": {typed("id", "INT PRIMARY KEY", "INT")},
}
