package flink

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/input/decode"
	"serac/internal/sql/duck"
	"serac/internal/table/tableio"
)

// changeDecoder reads the values of Debezium's rows. It spells each as plain text, by its schema or the source's options,
// and decodes that as any JSON. Only the spellings whose meaning to package decode is certain get a text; any other is a fault.
type changeDecoder struct {
	decoder
	format map[string]string
	epoch  string // the source's 'timestamp.format'
	// These are the items of the steps between the decoder's texts and its values.
	types, encoded, digits, plain []string
}

// cell is the SQL for what a change says of one column.
type cell struct {
	label string
	// text is NULL for an object or array. whole has any value but null, as JSON in an array.
	text, whole string
	// schema is its entry in the message's, in an array. typ and name are that entry's, or empty.
	schema, typ, name string
}

func (c cell) quoted() string { return c.whole + ` LIKE '["%'` }

// column spells a column's value. Outside the key, it is NULL in the steps of a key that goes.
func (d *changeDecoder) column(field arrow.Field, to duck.Type, inKey bool) string {
	label, row := field.Name, "serac_row"
	if spell(to, false) == "" || to.Name == "BLOB" || to.Name == "STRUCT" {
		d.refuse(fmt.Sprintf("the %s column %s of a changing source", tableio.TypeName(field), label), "run the job locally")
	}
	if !inKey {
		row = fmt.Sprintf("CASE WHEN serac_step = %d THEN serac_row END", stepRow)
	}
	path := literal("lax $" + d.jsonKey(label))
	c := cell{
		label: label, text: d.once(&d.texts, "JSON_VALUE("+row+", "+path+")", "text of "+label),
		whole:  d.once(&d.texts, "JSON_QUERY("+row+", "+path+" WITH UNCONDITIONAL ARRAY WRAPPER)", "JSON of "+label),
		schema: d.once(&d.texts, "JSON_QUERY(serac_fields, "+literal("lax $[?(@.field=='"+label+"')]")+")", "schema of "+label),
	}
	c.typ = d.once(&d.types, "COALESCE(JSON_VALUE("+c.schema+", 'lax $[0].type'), '')", "type of "+label)
	c.name = d.once(&d.types, "COALESCE(JSON_VALUE("+c.schema+", 'lax $[0].name'), '')", "logical type of "+label)

	d.reject(fmt.Sprintf("%s IS NULL AND POSITION(%s IN %s) = 0 AND REGEXP(%[3]s, %s)", c.whole, literal(`"`+label+`":`), row,
		literal(`(?iu)[{,]"`+escapeRunes([]rune(label))+`":`)), literal(label+": the row has this key in another letter case"))
	if inKey || !field.Nullable {
		d.reject(c.whole+" IS NULL AND "+row+" IS NOT NULL", literal(label+": it has no value"))
	}
	d.reject(isPlaceholder(c.text), literal(label+": the change leaves this large value out"))
	sql, fits := d.value(c, to)
	d.reject(fmt.Sprintf("%s IS NOT NULL AND (%s AND (%s <> '' OR NOT serac_typed)) IS NOT TRUE", c.whole, "("+fits+")", c.typ),
		fmt.Sprintf("CONCAT(%s, SUBSTRING(%s, 2, LEAST(CHAR_LENGTH(%[2]s) - 2, 40)), %s)", literal(label+": Flink cannot read "), c.whole,
			literal(" as "+tableio.TypeName(field))))
	return sql
}

// isPlaceholder knows it in text, in each spelling of a binary value, and in an hstore.
func isPlaceholder(text string) string {
	word := []byte(decode.Unavailable)
	return fmt.Sprintf("%s IN ('%s', '%s', '%s', '%s') OR %[1]s LIKE '{%%' AND POSITION('%[2]s' IN %[1]s) > 0", text, word,
		base64.StdEncoding.EncodeToString(word), base64.URLEncoding.EncodeToString(word), hex.EncodeToString(word))
}

// value is like scalar, for a cell.
func (d *changeDecoder) value(c cell, to duck.Type) (sql, fits string) {
	var plain, sure string
	switch {
	case to.Name == "VARCHAR":
		return c.text, c.quoted() + " AND " + c.typ + " IN ('', 'string')"
	case to.Name == "BOOLEAN":
		return "(" + c.whole + " = '[true]')", c.whole + " IN ('[true]', '[false]')"
	case isMoment(to):
		plain = d.once(&d.plain, d.plainMoment(c, to), "plain "+c.label)
		sure = plain + " >= '1583'"
	case isFloat(to): // Flink's JSON has no negative zero
		plain = d.once(&d.plain, d.plainNumber(c, to), "plain "+c.label)
		sure = fmt.Sprintf("NOT (REGEXP(%s, '\\A[0.]+(E.*)?\\z') AND REGEXP(%s, %s))", plain, rawColumn,
			literal(`"`+escapeRunes([]rune(c.label))+`"\s*:\s*-0(\.0+)?[^.\d]`))
	default: // the cast would round the places that lie past its own
		plain = d.once(&d.plain, d.plainNumber(c, to), "plain "+c.label)
		sure = fmt.Sprintf(`REGEXP(%s, '\A-?\d+(\.\d+)?(E[-+]?\d{1,3})?\z') AND `+
			`CHAR_LENGTH(REGEXP_REPLACE(%[1]s, '\A[^.]*\.?|0*(E.*)?\z', '')) - COALESCE(TRY_CAST(SPLIT_INDEX(%[1]s, 'E', 1) AS INT), 0) <= %d`,
			plain, 38-max(wholeDigits(to), 1))
	}
	sql, fits, _ = d.scalar(plain, to, "value of "+c.label)
	return sql, sure + " AND (" + fits + ")"
}

// plainNumber gives the digits of a number, of a string that is known to have digits, or of a decimal in base64.
func (d *changeDecoder) plainNumber(c cell, to duck.Type) string {
	isEncoded, isDigits := c.name+" = "+quote(decode.ConnectDecimal), c.typ+" = 'string'"
	switch format := d.format["decimal.format"]; {
	case format == "string":
		isDigits = c.typ + " IN ('', 'string')"
	case format == "base64" && isExact(to):
		isEncoded += fmt.Sprintf(" OR %s = '' AND NOT REGEXP(%s, '(?i)inf|nan')", c.typ, c.text)
	}
	if isFloat(to) {
		isDigits += fmt.Sprintf(" OR %s <> 'bytes' AND %s IN ('NaN', 'Infinity', '-Infinity')", c.typ, c.text)
	}
	encoded := d.once(&d.encoded, fmt.Sprintf("CASE WHEN %s LIKE '[{%%' THEN JSON_VALUE(%[1]s, 'lax $[0].value') WHEN %s AND (%s) THEN %s END",
		c.whole, c.quoted(), isEncoded, c.text), "base64 of "+c.label)
	scale := fmt.Sprintf("CASE WHEN %s LIKE '[{%%' THEN JSON_VALUE(%[1]s, 'lax $[0].scale') WHEN %s = '' THEN '%d' "+
		"ELSE JSON_VALUE(%s, 'lax $[0].parameters.scale') END", c.whole, c.typ, to.Scale, c.schema)
	return fmt.Sprintf("CASE WHEN %s IS NOT NULL THEN %s || 'E' || CAST(-TRY_CAST(%s AS INT) AS STRING)\n  WHEN NOT %s OR %s THEN %s END",
		encoded, d.unscaled(encoded, c.label), scale, c.quoted(), isDigits, c.text)
}

const base64Digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

// unscaled gives the digits of an integer of up to 15 bytes, from the base64 of its two's complement. Flink has no
// function for that. The sign is extended to 20 characters, and each half of those is a number of 60 bits.
func (d *changeDecoder) unscaled(encoded, label string) string {
	const half, wellFormed = 1 << 60, `'\A([A-Za-z0-9+/]{4}){0,4}[A-Za-z0-9+/]{2}(==|[A-Za-z0-9+/]=|[A-Za-z0-9+/]{2})\z'`
	negative := fmt.Sprintf(`REGEXP(%s, '\A[g-z0-9+/]')`, encoded)
	padded := d.once(&d.digits, fmt.Sprintf("CASE WHEN REGEXP(%s, %s) THEN LPAD(REPLACE(%[1]s, '=', ''), 20, IF(%[3]s, '/', 'A')) END",
		encoded, wellFormed, negative), "digits of "+label)
	number := func(from int) string {
		sum := "CAST(0 AS BIGINT)"
		for i := range 10 {
			sum = fmt.Sprintf("(%s * 64 + POSITION(SUBSTRING(%s, %d, 1) IN '%s'))", sum, padded, from+i, base64Digits[1:])
		}
		return sum
	}
	spare := fmt.Sprintf("CASE WHEN %s LIKE '%%==' THEN 16 WHEN %[1]s LIKE '%%=' THEN 4 ELSE 1 END", encoded)
	wide := duck.Type{Name: "DECIMAL", Width: 19}
	return cast(fmt.Sprintf("%s * %s + %s", cast(fmt.Sprintf("%s - IF(%s, %d, 0)", number(1), negative, half), wide),
		cast(fmt.Sprint(half, " / ", spare), wide), cast(number(11)+" / "+spare, wide)), varchar)
}

// plainMoment gives ISO 8601. A number is a wall-clock time, and so gets no zone.
func (d *changeDecoder) plainMoment(c cell, to duck.Type) string {
	const day = 24 * time.Hour
	unnamed := map[string]time.Duration{"epoch_s": time.Second, "epoch_ms": time.Millisecond, "epoch_us": time.Microsecond}[d.epoch]
	if to.Name == "DATE" {
		unnamed = map[string]time.Duration{"epoch_days": day}[d.format["date.format"]]
	}
	count, cases := "TRY_CAST("+c.text+" AS BIGINT)", ""
	add := func(condition string, unit time.Duration) {
		first, last := time.Date(1583, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro(), time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC).UnixMicro()
		factor := unit.Microseconds()
		if factor == 0 {
			cases += fmt.Sprintf("\n  WHEN %s THEN (%s - MOD(MOD(%[2]s, 1000) + 1000, 1000)) / 1000", condition, count)
			return
		}
		cases += fmt.Sprintf("\n  WHEN %s AND %s BETWEEN %d AND %d THEN %[2]s * %[5]d", condition, count, first/factor,
			(last+day.Microseconds()-1)/factor, factor)
	}
	named := func(names ...string) string { return c.name + " IN ('" + strings.Join(names, "', '") + "')" }
	add(named("io.debezium.time.Date", "org.apache.kafka.connect.data.Date"), day)
	add(named("io.debezium.time.Timestamp", "org.apache.kafka.connect.data.Timestamp"), time.Millisecond)
	add(named("io.debezium.time.MicroTimestamp"), time.Microsecond)
	add(named("io.debezium.time.NanoTimestamp"), time.Nanosecond)
	if unnamed != 0 {
		add(c.typ+" = ''", unnamed)
	}
	micros := d.once(&d.encoded, fmt.Sprintf(`CASE WHEN NOT REGEXP(%s, '\A\[-?\d+\]\z') THEN NULL%s END`, c.whole, cases), "count of "+c.label)
	return fmt.Sprintf("CASE WHEN %s IS NOT NULL THEN %s\n  WHEN %s AND %s IN ('', 'string') AND %s THEN %s END",
		micros, cast(fromMicros(micros), varchar), c.quoted(), c.typ, named("", "io.debezium.time.ZonedTimestamp"), c.text)
}
