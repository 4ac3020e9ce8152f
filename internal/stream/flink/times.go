package flink

import (
	"fmt"
	"strings"
	"time"

	"serac/internal/base/eventtime"
	"serac/internal/sql/duck"
)

var timeFunctions = map[string]function{
	"now get_current_timestamp": now,
	"date_part datepart":        func(c *call) value { return c.part(strings.ToLower(c.known(c.args[0], "a part of a date")), c.args[1]) },
	"year quarter month week day dayofmonth dayofweek isodow dayofyear hour minute second": func(c *call) value {
		return c.part(c.name,
			c.args[0])
	},
	"date_trunc datetrunc": func(c *call) value {
		return c.gives("%s", c.fromWallClock(c.truncate(c.unit(), c.onWallClock(c.args[1])), c.result))
	},
	"date_diff datediff": difference,
	"time_bucket":        bucket,
	"strftime":           format,
	"epoch":              func(c *call) value { return c.gives("(CAST(%s AS DOUBLE) / 1E6)", micros(c.moment(0))) },
	"epoch_us":           func(c *call) value { return c.gives("%s", micros(c.moment(0))) },
	"epoch_ms": func(c *call) value {
		if isMoment(c.result) {
			return c.gives("%s", fromMillis(c.as(0, bigint)))
		}
		return c.gives("ROUND(CAST(%s AS DECIMAL(19, 0)) * 0.001, 0)", micros(c.moment(0)))
	},
	"to_timestamp": func(c *call) value {
		return c.gives("%s", fromMicros(c.convert(value{sql: "(" + c.as(0, double) + " * 1E6)", typ: double}, bigint).sql))
	},
	"make_timestamp": func(c *call) value { return c.gives("%s", fromMicros(c.takes(1, 1).as(0, bigint))) },
}

func now(*call) value { return value{sql: cast("CURRENT_TIMESTAMP", instant), typ: instant} }

// moment is an argument that must be a date or timestamp, as a timestamp.
func (c *call) moment(i int) string {
	if !isMoment(c.args[i].typ) {
		c.unsupported()
	}
	if c.args[i].typ.Name == "DATE" {
		return cast(c.args[i].sql, wallClock)
	}
	return c.usable(c.args[i]).sql
}

// onWallClock is a date or timestamp as the job's clocks show it.
func (t *translator) onWallClock(v value) string {
	switch v.typ.Name {
	case "TIMESTAMPTZ":
		return plus(v.sql, t.localOffset("the local time of an instant"))
	case "TIMESTAMP":
		return v.sql
	case "DATE":
		return cast(v.sql, wallClock)
	}
	t.refuse("a time function of a value that is no date or timestamp", "")
	return ""
}

func (t *translator) fromWallClock(sql string, to duck.Type) string {
	switch to.Name {
	case "TIMESTAMPTZ":
		return plus(sql, -t.localOffset("the instant of a local time"))
	case "DATE":
		return dateOf(sql)
	}
	return sql
}

// dateOf goes by way of text: Flink's cast gives the next day for a time before 1970.
func dateOf(sql string) string { return cast("SUBSTRING(CAST("+sql+" AS STRING), 1, 10)", date) }

func days(sql string) string {
	return "CAST(TIMESTAMPDIFF(DAY, DATE '1970-01-01', " + dateOf(sql) + ") AS BIGINT)"
}

// seconds and micros count from the epoch. Flink's own functions stop at milliseconds,
// and take a date such as 0001-01-01 for one of the Julian calendar.
func seconds(sql string) string {
	return fmt.Sprintf("(%s * 86400 + UNIX_TIMESTAMP('1970-01-01' || SUBSTRING(CAST(%s AS STRING), 11, 9)))", days(sql), sql)
}

func micros(sql string) string {
	return fmt.Sprintf("(%s * 1000000 + CAST(DATE_FORMAT(%s, 'SSSSSS') AS BIGINT))", seconds(sql), sql)
}

func fromMillis(sql string) string { return cast("TO_TIMESTAMP_LTZ("+sql+", 3)", wallClock) }

func fromMicros(sql string) string {
	fraction := fmt.Sprintf("MOD(MOD(%s, 1000000) + 1000000, 1000000)", sql)
	return cast(fmt.Sprintf("FROM_UNIXTIME((%s - %s) / 1000000) || '.' || LPAD(CAST(%[2]s AS STRING), 6, '0')", sql, fraction), wallClock)
}

var parts = map[string]string{
	"year": "YEAR(%s)", "quarter": "QUARTER(%s)", "month": "MONTH(%s)", "week": "WEEK(%s)", "day": "DAYOFMONTH(%s)",
	"dayofmonth": "DAYOFMONTH(%s)",
	"dow":        "DAYOFWEEK(%s) - 1", "dayofweek": "DAYOFWEEK(%s) - 1", "isodow": "MOD(DAYOFWEEK(%s) + 5, 7) + 1", "doy": "DAYOFYEAR(%s)",
	"dayofyear": "DAYOFYEAR(%s)",
	"hour":      "CAST(DATE_FORMAT(%s, 'H') AS INT)", "minute": "CAST(DATE_FORMAT(%s, 'm') AS INT)", "second": "CAST(DATE_FORMAT(%s, 's') AS INT)",
}

func (c *call) part(name string, v value) value {
	if name == "epoch" {
		return c.gives("(CAST(%s AS DOUBLE) / 1E6)", micros(c.moment(1)))
	}
	if parts[name] == "" {
		c.refuse("the part "+name+" of a time", "")
	}
	sql := c.onWallClock(v)
	if !strings.Contains(parts[name], "DATE_FORMAT") {
		sql = dateOf(sql)
	}
	return value{sql: cast(fmt.Sprintf(parts[name], sql), c.result), typ: c.result}
}

// unit is the first argument, in the singular.
func (c *call) unit() string {
	return strings.TrimSuffix(strings.ToLower(c.known(c.args[0], "a unit of time")), "s")
}

func (c *call) truncate(unit, sql string) string {
	patterns := map[string]string{
		"year": "yyyy-01-01", "month": "yyyy-MM-01", "day": "yyyy-MM-dd", "hour": "yyyy-MM-dd HH:00:00", "minute": "yyyy-MM-dd HH:mm:00",
		"second": "yyyy-MM-dd HH:mm:ss", "millisecond": "yyyy-MM-dd HH:mm:ss.SSS",
	}
	switch day := dateOf(sql); {
	case unit == "week":
		return cast(fmt.Sprintf("TIMESTAMPADD(DAY, -CAST(MOD(DAYOFWEEK(%s) + 5, 7) AS INT), %[1]s)", day), wallClock)
	case unit == "quarter":
		return cast("FLOOR("+day+" TO QUARTER)", wallClock)
	case patterns[unit] == "":
		c.refuse(c.name+"() with the unit "+unit, "")
	}
	return cast(fmt.Sprintf("DATE_FORMAT(%s, '%s')", sql, patterns[unit]), wallClock)
}

// difference counts the boundaries between two times, where TIMESTAMPDIFF counts whole units.
func difference(c *call) value {
	unit, ends := c.unit(), c.alike(c.args[1:])
	count := func(v value) string {
		sql := c.onWallClock(v)
		switch length := map[string]int{"hour": 3600, "minute": 60, "second": 1}[unit]; {
		case length > 0:
			return fmt.Sprintf("%s / %d", seconds(c.truncate(unit, sql)), length)
		case unit == "millisecond":
			return micros(c.truncate(unit, sql)) + " / 1000"
		case unit == "day":
			return days(sql)
		case unit == "month":
			return fmt.Sprintf("(YEAR(%s) * 12 + MONTH(%[1]s))", dateOf(sql))
		case unit != "year":
			c.refuse(c.name+"() with the unit "+unit, "")
		}
		return "YEAR(" + dateOf(sql) + ")"
	}
	return c.gives("%s - %s", count(ends[1]), count(ends[0]))
}

// length is a constant interval of whole milliseconds.
func (c *call) length(v value) time.Duration {
	n := c.integer(v, "an interval")
	calendar := c.fold(fmt.Sprintf("[year(%s) * 12 + month(%[1]s), day(%[1]s)]", v.source)).text
	if !strings.HasPrefix(calendar, "[0,") || n%1000 != 0 || max(n, -n) > 100_000*eventtime.Day {
		c.refuse("an interval of months, of centuries or of less than a millisecond", "")
	}
	if calendar != "[0, 0]" && c.result.Name == "TIMESTAMPTZ" {
		c.localOffset("an interval of days")
	}
	return time.Duration(n) * time.Microsecond
}

func timeArithmetic(c *call) value {
	a, b, sign := 0, 1, map[string]time.Duration{"+": 1, "-": -1}[c.name]
	if !isMoment(c.args[0].typ) {
		a, b = 1, 0
	}
	switch left, right := c.args[a].typ, c.args[b].typ; {
	case right.Name == "INTERVAL":
		return c.gives("%s", plus(c.moment(a), sign*c.length(c.args[b])))
	case left.Name == "DATE" && right.Name == "DATE":
		return c.gives("%s - %s", days(c.args[a].sql), days(c.args[b].sql))
	case left.Name == "DATE" && isInteger(right):
		return c.gives("TIMESTAMPADD(DAY, %s%s, %s)", c.name, c.as(b, duck.Type{Name: "INTEGER"}), c.args[a].sql)
	}
	return c.unsupported()
}

// bucket takes the widths that divide a day, for which DuckDB's origin makes no difference.
func bucket(c *call) value {
	width := c.takes(2, 2).length(c.args[0])
	if width <= 0 || 24*time.Hour%width != 0 || c.result.Name == "DATE" {
		c.refuse("time_bucket() with this width", "one that divides a day can")
	}
	x := micros(c.moment(1))
	return c.gives("%s", fromMillis(fmt.Sprintf("(%s - MOD(MOD(%[1]s, %d) + %[2]d, %[2]d)) / 1000", x, width.Microseconds())))
}

var directives = map[string]string{"Y": "yyyy", "y": "yy", "m": "MM", "d": "dd", "j": "DDD", "H": "HH", "I": "hh", "M": "mm",
	"S": "ss", "g": "SSS", "f": "SSSSSS"}

// format takes the numeric directives. Names would follow the language of the cluster's machines.
func format(c *call) value {
	if !isMoment(c.args[0].typ) {
		return c.unsupported()
	}
	x, text := c.onWallClock(c.args[0]), c.known(c.args[1], "a format")
	items := []string{"SUBSTRING(CAST(" + x + " AS STRING), 1, 0)"} // NULL for NULL, whatever the format
	for text != "" {
		plain, rest, found := strings.Cut(text, "%")
		if plain != "" {
			items = append(items, literal(plain))
		}
		if !found {
			break
		}
		text = rest[1:]
		if rest[0] == '%' {
			items = append(items, "'%'")
		} else if pattern := directives[rest[:1]]; pattern != "" {
			items = append(items, fmt.Sprintf("DATE_FORMAT(%s, '%s')", x, pattern))
		} else {
			c.refuse("strftime() with %"+rest[:1], "%Y %y %m %d %j %H %I %M %S %g and %f can")
		}
	}
	return c.gives("CONCAT(%s)", strings.Join(items, ", "))
}
