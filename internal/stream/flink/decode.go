package flink

import (
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/sql/duck"
	"serac/internal/table/tableio"
)

// Flink's JSON format truncates 1.9 to 1, and at a bad record either fails for ever or
// drops it unseen. So a record is read as text, and decoded in SQL by Serac's rules.

const (
	rawColumn = "serac_raw"
	isoDate   = `\A\d{4}-\d\d-\d\d`
	isoClock  = `[T ]([01]\d|2[0-3]):\d\d:\d\d(\.\d{1,9})?`
	isoZone   = `(Z|[+-][01]\d(:?(00|30|45))?)`
)

// parseMoment reads ISO 8601. The result means something only where it is not NULL and valid holds.
func (t *translator) parseMoment(x string, to duck.Type) (sql, valid string) {
	local := fmt.Sprintf(`TRY_CAST(REPLACE(REGEXP_EXTRACT(%s, '.{10}[T \d:.]*', 0), 'T', ' ') AS TIMESTAMP(6))`, x)
	clock := map[string]string{"DATE": `[T ]00:00:00(\.0+)?`, "TIMESTAMP": isoClock, "TIMESTAMPTZ": isoClock + isoZone + "?"}[to.Name]
	// Flink would read 30 February as the 28th.
	valid = fmt.Sprintf(`REGEXP(%s, '%s(%s)?\z') AND (SUBSTRING(%[1]s, 9, 2) < '29' OR CAST(TRY_CAST(SUBSTRING(%[1]s, 1, 10) AS TIMESTAMP(0)) AS STRING) = SUBSTRING(%[1]s, 1, 10) || ' 00:00:00')`, x, isoDate, clock)
	if to.Name != "TIMESTAMPTZ" {
		return cast(local, to), valid
	}
	// The zone becomes hours, as +0930 does +09.5, with one mention of the text: each may parse the record again.
	zone := fmt.Sprintf(`RPAD(REPLACE(REPLACE(REGEXP_EXTRACT(%s, '\A.{19}[\d.]*([Z+-].*)', 1), 'Z', '+'), ':', ''), 5, '0')`, x)
	hours := "TRY_CAST(REPLACE(REPLACE(REPLACE(" + zone + " || '!', '00!', ''), '30!', '.5'), '45!', '.75') AS DOUBLE)"
	if offset, fixed := t.zoneOffset(); fixed {
		hours = fmt.Sprintf("COALESCE(%s, %v)", hours, offset.Hours())
	}
	return cast(fmt.Sprintf("%s - CAST(%s * 60 AS INT) * INTERVAL '1' MINUTE", local, hours), instant), valid
}

// decoder reads one source's fields, in two steps: texts from the record, and values from those.
type decoder struct {
	*translator
	timeFormat string
	// inline spells each value as one expression, with no steps.
	inline bool
	// texts and values are the items of each step's SELECT.
	texts, values []string
	// faults are the WHEN clauses that give the reason for rejecting a record.
	faults []string
}

// once adds a column to a step. Flink would copy its expression to each place that
// names it, unless it takes it for random.
func (d *decoder) once(step *[]string, sql, name string) string {
	if d.inline {
		return sql
	}
	*step = append(*step, asRandom(sql)+" AS "+ident(name))
	return ident(name)
}

func (d *decoder) reject(condition, reason string) {
	d.faults = append(d.faults, "WHEN "+condition+"\n  THEN "+reason)
}

// decode spells a field's value. It means nothing in a record that has a fault.
func (d *decoder) decode(field arrow.Field, parent, label string) string {
	to, err := duck.TypeOf(field.Type)
	if err != nil || spell(to, false) == "" || to.Name == "BLOB" {
		d.refuse(fmt.Sprintf("the %s column %s", tableio.TypeName(field), label), "declare it STRING, which takes any JSON value as text")
	}
	path := parent + d.jsonKey(field.Name)
	scalar, nested := fmt.Sprintf("JSON_VALUE(%s, %s)", rawColumn, literal("lax "+path)), fmt.Sprintf("JSON_QUERY(%s, %s)", rawColumn,
		literal("lax "+path))
	x, sql := d.once(&d.texts, scalar, "text of "+label), ""
	absent := x + " IS NULL AND " + nested + " IS NULL"
	switch to.Name {
	case "VARCHAR":
		sql = fmt.Sprintf("CASE WHEN %s IS NULL THEN %s ELSE %[1]s END", x, nested)
		if d.inline {
			sql = "COALESCE(" + scalar + ", " + nested + ")"
		}
	case "STRUCT":
		d.reject(fmt.Sprintf("%s IS NOT NULL OR %s LIKE '[%%'", x, nested), literal(label+": it is not an object"))
		var fields []string
		for _, child := range field.Type.(*arrow.StructType).Fields() {
			if !child.Nullable {
				d.refuse("the NOT NULL field "+label+"."+child.Name, "")
			}
			fields = append(fields, d.decode(child, path, label+"."+child.Name))
		}
		sql = fmt.Sprintf("CASE WHEN %s IS NOT NULL THEN %s END", nested, cast("ROW("+strings.Join(fields, ", ")+")", to))
	default:
		d.reject(x+" IS NULL AND "+nested+" IS NOT NULL", literal(label+": an object or array is not "+tableio.TypeName(field)))
		var fits, expected string
		sql, fits, expected = d.scalar(x, to, "value of "+label)
		d.reject(fmt.Sprintf("%s IS NOT NULL AND (%s) IS NOT TRUE", x, fits),
			fmt.Sprintf(`CONCAT(%s, SUBSTRING(%s, 1, 80), %s)`, literal(label+`: "`), x, literal(`" is not `+expected)))
	}
	// Serac matches keys in any letter case, and Flink's paths in one. A NULL would be a silent loss.
	key := escapeRunes([]rune(field.Name))
	d.reject(fmt.Sprintf("%s IS NULL AND POSITION(%s IN %s) = 0 AND REGEXP(%[3]s, %s)", x, literal(`"`+field.Name+`"`), rawColumn,
		literal(`(?iu)[{,]\s*"`+key+`"\s*:`)),
		literal(label+": the record has this key in another letter case, which Flink does not match; declare the column as the records spell it"))
	if !field.Nullable {
		d.reject(absent, literal(label+": it is NOT NULL, and has no value"))
	}
	return sql
}

// scalar converts a text. fits is the condition that nothing was rounded, wrapped or guessed.
func (d *decoder) scalar(x string, to duck.Type, name string) (sql, fits, expected string) {
	expected = tableio.UserTypeName(to)
	digits, isEpoch := map[string]int{"epoch_s": 6, "epoch_ms": 3, "epoch_us": 0}[d.timeFormat]
	switch {
	case isExact(to):
		wide := duck.Type{Name: "DECIMAL", Width: 38, Scale: 38 - max(wholeDigits(to), 1)}
		exact := d.once(&d.values, "TRY_CAST("+x+" AS "+spell(wide, false)+")", name)
		return cast(exact, to), cast(cast(exact, to), wide) + " = " + exact, expected
	case isFloat(to):
		sql = d.once(&d.values, "TRY_CAST("+x+" AS "+spell(to, false)+")", name)
		// Java reads 1d as a number, and one that is too large as infinity.
		return sql, fmt.Sprintf(`%s IN ('NaN', 'Infinity', '-Infinity') OR ABS(%s) <= 1.7976931348623157E308 AND REGEXP(%[1]s, '\A[-+\d.eE]+\z')`, x, sql), expected
	case to.Name == "BOOLEAN":
		sql = d.once(&d.values, "TRY_CAST("+x+" AS BOOLEAN)", name)
		return sql, sql + " IS NOT NULL", expected
	case isEpoch && to.Name != "DATE":
		us := fmt.Sprintf("CAST(FLOOR(TRY_CAST(%s AS DECIMAL(%d, 9)) * %s) AS BIGINT)", x, 26-digits, powerOfTen(digits))
		sql = fromMicros(us)
		if d.inline && digits == 3 { // the watermark needs no more, and this mentions the text once
			sql = fromMillis(fmt.Sprintf("CAST(FLOOR(TRY_CAST(%s AS DECIMAL(23, 9))) AS BIGINT)", x))
		}
		sql = d.once(&d.values, "TRY_"+sql, name)
		return sql, sql + " IS NOT NULL", "a number in the format " + d.timeFormat
	}
	sql, fits = d.parseMoment(x, to)
	sql = d.once(&d.values, sql, name)
	examples := map[string]string{"DATE": "a date such as 2026-01-05", "TIMESTAMP": "a time such as 2026-01-05T03:04:05",
		"TIMESTAMPTZ": "a time such as 2026-01-05T03:04:05Z"}
	return sql, sql + " IS NOT NULL AND " + fits, examples[to.Name]
}
