package flink

import (
	"fmt"
	"math"
	"strconv"

	"serac/internal/sql/duck"
	"serac/internal/table/tableio"
)

// convert is DuckDB's CAST.
func (t *translator) convert(v value, to duck.Type) value {
	switch {
	case v.typ.SQL() == to.SQL():
		return t.usable(v)
	case v.constant():
		return t.usable(t.fold("CAST(" + v.source + " AS " + to.SQL() + ")"))
	case isInteger(v.typ) && isInteger(to) && wholeDigits(to) < wholeDigits(v.typ):
		return value{sql: narrow(v.sql, to), typ: to}
	}
	sql, ok := t.conversion(v, to)
	if ok != "" {
		sql = fmt.Sprintf("CASE WHEN %s THEN %s END", orFail(ok, cast(v.sql, varchar), " cannot be cast to "+tableio.UserTypeName(to)), sql)
	}
	return value{sql: sql, typ: to}
}

// tryConvert is DuckDB's TRY_CAST.
func (t *translator) tryConvert(v value, to duck.Type) value {
	if v.typ.Name == "VARCHAR" && isMoment(to) {
		t.refuse("TRY_CAST of text to a time", "it would give NULL for spellings that Serac reads; use CAST, "+
			"or declare the source's column with that type")
	}
	sql, ok := t.conversion(v, to)
	if ok != "" {
		sql = fmt.Sprintf("CASE WHEN %s THEN %s END", ok, sql)
	}
	return value{sql: sql, typ: to}
}

// narrow casts a whole number to a smaller type. From a number Flink would wrap it; from text it fails.
// Without the CONCAT, its planner takes the text out again.
func narrow(sql string, to duck.Type) string { return cast("CONCAT("+cast(sql, varchar)+", '')", to) }

// conversion spells a cast, and the condition under which it succeeds, if it may not.
func (t *translator) conversion(v value, to duck.Type) (sql, ok string) {
	x, from := t.usable(v).sql, v.typ
	switch {
	case from.SQL() == to.SQL():
		return x, ""
	case to.Name == "VARCHAR":
		return t.asText(v), ""
	case from.Name == "BOOLEAN" && (isInteger(to) || isFloat(to)):
		return cast("CAST("+x+" AS INT)", to), ""
	case isExact(from) && to.Name == "BOOLEAN":
		return "(" + x + " <> 0)", ""
	case from.Name == "DOUBLE" && to.Name == "FLOAT":
		return cast(x, to), fmt.Sprintf("(ABS(%s) <= 3.4028234663852886E38 OR CAST(%[1]s AS STRING) IN ('NaN', 'Infinity', '-Infinity'))", x)
	case (isExact(from) || isFloat(from)) && isFloat(to):
		return cast(x, to), ""
	case isExact(from) && isExact(to):
		return exactConversion(x, from, to)
	case isFloat(from) && isExact(to) && wholeDigits(to)+to.Scale <= 19:
		return floatConversion(cast(x, double), to)
	case from.Name == "VARCHAR" && isExact(to) && to.Scale <= 18 && wholeDigits(to) < 20:
		return exactConversion("TRY_CAST(TRIM("+numeral(x)+") AS DECIMAL(38, 18))", duck.Type{Name: "DECIMAL", Width: 38, Scale: 18}, to)
	case from.Name == "VARCHAR" && (isFloat(to) || to.Name == "BOOLEAN"):
		sql = parseFloatOrBoolean(x, to)
		return sql, sql + " IS NOT NULL"
	case from.Name == "VARCHAR" && isMoment(to):
		sql, ok = t.parseMoment(x, to)
		return sql, sql + " IS NOT NULL AND " + ok
	case isMoment(from) && isMoment(to):
		return t.fromWallClock(t.onWallClock(v), to), ""
	}
	t.refuse(fmt.Sprintf("a cast from %s to %s", tableio.UserTypeName(from), tableio.UserTypeName(to)), "")
	return "", ""
}

// exactConversion rounds half away from zero. Where the result does not fit, Flink would give NULL or wrap it.
func exactConversion(x string, from, to duck.Type) (sql, ok string) {
	rounds := to.Scale < from.Scale
	if rounds {
		x = fmt.Sprintf("ROUND(%s, %d)", x, to.Scale)
	}
	switch digits := wholeDigits(to); {
	case wholeDigits(from) < digits || wholeDigits(from) == digits && !rounds && (!isInteger(to) || isInteger(from) || to.Name == "HUGEINT"):
	case to.Name == "DECIMAL":
		ok = fmt.Sprintf("(%s > -%s AND %[1]s < %[2]s)", x, decimalLiteral(powerOfTen(digits)))
	default:
		bits := map[string]int{"TINYINT": 7, "SMALLINT": 15, "INTEGER": 31, "BIGINT": 63}[to.Name]
		ok = fmt.Sprintf("(%s > %s AND %[1]s < %[3]s)", x, decimalLiteral("-"+strconv.FormatUint(1<<bits+1, 10)),
			decimalLiteral(strconv.FormatUint(1<<bits, 10)))
	}
	return cast(x, to), ok
}

// decimalLiteral spells a whole number that may be too long for Flink's parser.
func decimalLiteral(digits string) string {
	if len(digits) < 19 {
		return digits
	}
	return fmt.Sprintf("CAST('%s' AS DECIMAL(%d, 0))", digits, min(len(digits), 38))
}

// floatConversion rounds half to even for an integer, and away from zero for a DECIMAL, as DuckDB does.
func floatConversion(x string, to duck.Type) (sql, ok string) {
	if to.Name == "DECIMAL" {
		scaled := fmt.Sprintf("%s * 1E%d", x, to.Scale)
		unit := strconv.FormatFloat(math.Pow10(-to.Scale), 'f', to.Scale, 64)
		return cast(fmt.Sprintf("CAST(CAST(ROUND(%s, 0) AS BIGINT) AS DECIMAL(19, 0)) * %s", scaled, unit), to),
			fmt.Sprintf("ABS(%s) + 5E-1 < 1E%d", scaled, min(to.Width, 18))
	}
	limit := map[string]string{"TINYINT": "1.275E2", "SMALLINT": "3.27675E4", "INTEGER": "2.1474836475E9",
		"BIGINT": "9.223372036854775807E18"}[to.Name]
	return cast(fmt.Sprintf("CASE WHEN %s - FLOOR(%[1]s) = 5E-1 THEN 2 * ROUND(%[1]s / 2, 0) ELSE ROUND(%[1]s, 0) END", x), to),
		fmt.Sprintf("ABS(%s + 5E-1) - 5E-1 < %s", x, limit)
}

// numeral readies text for Java, which would read the digits of any script, and not 1_000.
func numeral(x string) string {
	return fmt.Sprintf(`REGEXP_REPLACE(REGEXP_REPLACE(%s, '[^\p{ASCII}]', '?'), '(?<=\d)_(?=\d)', '')`, x)
}

// parseFloatOrBoolean gives NULL for bad text. Java would read 1d as a number, and not inf.
func parseFloatOrBoolean(x string, to duck.Type) string {
	if isFloat(to) {
		x = fmt.Sprintf(`REGEXP_REPLACE(REGEXP_REPLACE(REGEXP_REPLACE(%s, '(?i)inf(inity)?', 'Infinity'), '(?i)nan', 'NaN'), '[dDFxX]|f(?!i)', '?')`, numeral(x))
	}
	return "TRY_CAST(" + x + " AS " + spell(to, false) + ")"
}

func (t *translator) asText(v value) string {
	text := cast(v.sql, varchar)
	switch name := v.typ.Name; {
	case name == "BOOLEAN":
		return "LOWER(" + text + ")"
	case name == "DATE", isExact(v.typ) && wholeDigits(v.typ) > 0:
		return text
	case isMoment(v.typ):
		text = fmt.Sprintf(`REGEXP_REPLACE(CAST(%s AS STRING), '\.?0{0,6}\z', '')`, t.onWallClock(v))
		if name == "TIMESTAMPTZ" {
			offset := int(t.localOffset("a time as text").Minutes())
			zone := fmt.Sprintf("%+03d", offset/60)
			if offset%60 != 0 {
				zone += fmt.Sprintf(":%02d", max(offset, -offset)%60)
			}
			text = "CONCAT(" + text + ", " + quote(zone) + ")"
		}
		return text
	}
	t.refuse(tableio.UserTypeName(v.typ)+" as text", "the engines spell it differently; cast a number to DECIMAL first")
	return ""
}

// store converts a value for a table's column. A table never rounds, so a cast that could is refused.
func (t *translator) store(v value, name string, to duck.Type) string {
	from := v.typ
	switch {
	case from.SQL() == to.SQL(), v.null, to.Name == "VARCHAR":
	case isExact(from) && isExact(to) && to.Scale >= from.Scale:
	case isFloat(to) && (isFloat(from) || from.Name == "DECIMAL" || to.Name == "DOUBLE" && isInteger(from) && wholeDigits(from) < 16):
	case isMoment(from) && isMoment(to) && to.Name != "DATE":
	default:
		t.refuse(fmt.Sprintf("storing a %s in the %s column %s", tableio.UserTypeName(from), tableio.UserTypeName(to), name),
			"cast it in the query")
	}
	sql := t.convert(v, to).sql
	if stored := spell(to, true); stored != spell(to, false) {
		return "CAST(" + sql + " AS " + stored + ")"
	}
	return sql
}
