package flink

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"serac/internal/sql/duck"
)

var (
	boolean   = duck.Type{Name: "BOOLEAN"}
	bigint    = duck.Type{Name: "BIGINT"}
	hugeint   = duck.Type{Name: "HUGEINT"}
	double    = duck.Type{Name: "DOUBLE"}
	varchar   = duck.Type{Name: "VARCHAR"}
	blob      = duck.Type{Name: "BLOB"}
	date      = duck.Type{Name: "DATE"}
	wallClock = duck.Type{Name: "TIMESTAMP"}
	instant   = duck.Type{Name: "TIMESTAMPTZ"}
)

var typeNames = map[string]string{
	"BOOLEAN": "BOOLEAN", "TINYINT": "TINYINT", "SMALLINT": "SMALLINT", "INTEGER": "INT", "BIGINT": "BIGINT", "HUGEINT": "DECIMAL(38, 0)",
	"FLOAT": "FLOAT", "DOUBLE": "DOUBLE", "VARCHAR": "STRING", "BLOB": "BYTES", "DATE": "DATE", "TIMESTAMP": "TIMESTAMP(6)",
	"TIMESTAMPTZ": "TIMESTAMP(6)",
}

// integerDigits is the most that each integer type has.
var integerDigits = map[string]int{"TINYINT": 3, "SMALLINT": 5, "INTEGER": 10, "BIGINT": 19, "HUGEINT": 38}

func isInteger(t duck.Type) bool { return integerDigits[t.Name] > 0 }
func isExact(t duck.Type) bool   { return isInteger(t) || t.Name == "DECIMAL" }
func isFloat(t duck.Type) bool   { return t.Name == "FLOAT" || t.Name == "DOUBLE" }
func isMoment(t duck.Type) bool {
	return t.Name == "DATE" || t.Name == "TIMESTAMP" || t.Name == "TIMESTAMPTZ"
}

// wholeDigits is how many an exact type has before the point.
func wholeDigits(t duck.Type) int { return integerDigits[t.Name] + t.Width - t.Scale }

// spell gives Flink's name for a type, in a query or as a table stores it. It is "" if there is none.
func spell(t duck.Type, stored bool) string {
	switch {
	case t.Name == "TIMESTAMPTZ" && stored:
		return "TIMESTAMP_LTZ(6)"
	case t.Name == "DECIMAL":
		return fmt.Sprintf("DECIMAL(%d, %d)", t.Width, t.Scale)
	case t.Name != "STRUCT":
		return typeNames[t.Name]
	}
	fields := make([]string, len(t.Children))
	for i, field := range t.Children {
		name := spell(field.Type, stored)
		if name == "" {
			return ""
		}
		fields[i] = ident(field.Name) + " " + name
	}
	return "ROW<" + strings.Join(fields, ", ") + ">"
}

func cast(sql string, to duck.Type) string { return "CAST(" + sql + " AS " + spell(to, false) + ")" }

// asRandom has the same value, but Flink's planner takes it for a random one.
func asRandom(sql string) string { return "CASE WHEN RAND() >= 0 THEN " + sql + " END" }

// ident quotes a name.
func ident(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

func idents(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = ident(name)
	}
	return strings.Join(quoted, ", ")
}

// quote quotes an option's key or value.
func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// literal quotes text in an expression. Escapes keep it from a terminal, from the SQL
// client's reading of lines, and from whatever fills in a script's variables.
func literal(text string) string {
	escaped, plain := "", true
	for i, r := range text {
		variable := r == '$' && i+1 < len(text) && (text[i+1] == '{' || text[i+1] == '_' || unicode.IsLetter(rune(text[i+1])))
		switch {
		case unicode.IsControl(r) || variable:
			escaped, plain = escaped+fmt.Sprintf(`\%04X`, r), false
		case r == '\\':
			escaped += `\005C`
		default:
			escaped += string(r)
		}
	}
	if plain {
		return quote(text)
	}
	return "U&" + quote(escaped)
}

func timestampLiteral(micros int64) string {
	return "TIMESTAMP '" + time.UnixMicro(micros).UTC().Format("2006-01-02 15:04:05.999999") + "'"
}

// mostDays is the longest interval that Flink can spell.
const mostDays = 999

// interval spells a length of whole milliseconds that is not negative. Flink's leading field has two digits unless told.
func interval(d time.Duration) string {
	for i, unit := range []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second} {
		if name := []string{"DAY", "HOUR", "MINUTE", "SECOND"}[i]; d%unit == 0 && d/unit < 100 {
			return fmt.Sprintf("INTERVAL '%d' %s", d/unit, name)
		}
	}
	if d < time.Minute {
		return "INTERVAL '" + strconv.FormatFloat(d.Seconds(), 'f', 3, 64) + "' SECOND"
	}
	return fmt.Sprintf("INTERVAL '%d %s' DAY(3) TO SECOND(3)", d/(24*time.Hour), time.Time{}.Add(d%(24*time.Hour)).Format("15:04:05.000"))
}

// plus moves a timestamp.
func plus(sql string, d time.Duration) string {
	switch days := d / (24 * time.Hour); {
	case max(days, -days) > mostDays:
		return plus(fmt.Sprintf("(%s + %d * INTERVAL '1' DAY)", sql, days), d%(24*time.Hour))
	case d > 0:
		return "(" + sql + " + " + interval(d) + ")"
	case d < 0:
		return "(" + sql + " - " + interval(-d) + ")"
	}
	return sql
}

// powerOfTen is an exact literal.
func powerOfTen(n int) string { return "1" + strings.Repeat("0", n) }

// Flink SQL cannot raise an error, but a failed cast quotes its input. rootCause takes the message out again.
const raiseMark = "serac: "

// orFail is a condition that stops the job where ok is false. subject is text about the row, and is NULL only where ok is.
func orFail(ok, subject, complaint string) string {
	return fmt.Sprintf("(%s OR CAST(CONCAT(%s, %s, %s) AS INT) = 0)", ok, quote(raiseMark), subject, literal(complaint))
}
