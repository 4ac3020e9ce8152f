package flink

import (
	"fmt"
	"strings"
)

var textFunctions = map[string]function{
	"||": func(c *call) value {
		if c.result.Name != "VARCHAR" {
			return c.unsupported()
		}
		return c.gives("(%s || %s)", c.as(0, varchar), c.as(1, varchar))
	},
	"concat":    func(c *call) value { return concatenate(c, "''", c.args) },
	"concat_ws": func(c *call) value { return concatenate(c, c.textAt(0), c.args[1:]) },
	// Java maps these letters by their neighbours, or to two.
	"lower lcase": func(c *call) value { return c.gives("%s", lower(c.textAt(0))) },
	"upper ucase": func(c *call) value { return c.gives("UPPER(REPLACE(%s, 'ß', 'ẞ'))", c.textAt(0)) },

	"length len char_length character_length": func(c *call) value { return c.gives("CHAR_LENGTH(%s)", c.textAt(0)) },
	"substr substring":                        substring,
	"left": func(c *call) value {
		return c.gives("SUBSTRING(%s, 1, %d)", c.textAt(0), c.count(1))
	},
	"right": func(c *call) value {
		return c.gives("SUBSTRING(%s, GREATEST(CHAR_LENGTH(%[1]s) - %d, 0) + 1)", c.textAt(0), c.count(1))
	},
	"trim ltrim rtrim": trim,
	"lpad rpad":        pad,
	"repeat":           func(c *call) value { return c.gives("REPEAT(%s, %d)", c.textAt(0), c.count(1)) },
	"replace": func(c *call) value {
		return c.gives("REPLACE(%s, %s, %s)", c.textAt(0), literal(c.needle(1)), c.textAt(2))
	},
	"split_part": func(c *call) value {
		if c.count(2) == 0 {
			c.refuse("split_part() at 0", "parts count from 1")
		}
		return c.gives("CASE WHEN %s IS NOT NULL THEN COALESCE(SPLIT_INDEX(%[1]s, %s, %d), '') END", c.textAt(0), literal(c.needle(1)),
			c.count(2)-1)
	},
	"contains":           func(c *call) value { return c.gives("(POSITION(%s IN %s) > 0)", c.textAt(1), c.textAt(0)) },
	"starts_with prefix": func(c *call) value { return c.gives("STARTSWITH(%s, %s)", c.textAt(0), c.textAt(1)) },
	"ends_with suffix":   func(c *call) value { return c.gives("ENDSWITH(%s, %s)", c.textAt(0), c.textAt(1)) },
	// Flink's POSITION counts an emoji as two.
	"strpos instr position": func(c *call) value {
		return c.gives("CASE WHEN POSITION(%s IN %s) = 0 THEN 0 ELSE CHAR_LENGTH(SPLIT_INDEX(%[2]s, %[1]s, 0)) + 1 END",
			literal(c.needle(1)), c.textAt(0))
	},
	"md5":    func(c *call) value { return c.gives("MD5(%s)", c.textAt(0)) },
	"sha256": func(c *call) value { return c.gives("SHA256(%s)", c.textAt(0)) },
}

func lower(sql string) string { return "LOWER(REPLACE(REPLACE(" + sql + ", 'İ', 'i'), 'Σ', 'σ'))" }

// count is an argument that must be a constant from 0 up.
func (c *call) count(i int) int64 {
	n := c.integer(c.args[i], c.name+"() with a count")
	if n < 0 || n > 1<<30 {
		c.refuse(fmt.Sprintf("%s() with the count %d", c.name, n), "")
	}
	return n
}

// needle is an argument that must be constant text, and not empty.
func (c *call) needle(i int) string {
	text := c.known(c.args[i], c.name+"() with text to look for")
	if text == "" {
		c.refuse(c.name+"() with empty text to look for", "")
	}
	return text
}

func concatenate(c *call, separator string, parts []value) value {
	if c.result.Name != "VARCHAR" {
		return c.unsupported()
	}
	items := []string{separator}
	for _, part := range parts {
		items = append(items, c.convert(part, varchar).sql)
	}
	return c.gives("CONCAT_WS(%s)", strings.Join(items, ", "))
}

// substring stops the job at a start below 1 or a negative length, which the engines count differently.
func substring(c *call) value {
	items, ok := []string{c.takes(2, 3).textAt(0)}, []string{}
	for i, arg := range c.args[1:] {
		least := int64(1 - i)
		if arg.constant() && c.integer(arg, "a position") < least {
			c.refuse(c.name+"() with a start below 1 or a negative length", "for the end of a text, use right()")
		}
		n := c.convert(arg, bigint).sql
		items = append(items, "CAST(LEAST("+n+", 1073741824) AS INT)")
		if arg.constant() {
			items[i+1] = fmt.Sprint(min(c.integer(arg, ""), 1<<30))
		} else {
			ok = append(ok, orFail(fmt.Sprint(n, " >= ", least), cast(n, varchar), " is a start or length that "+c.name+"() cannot take on Flink"))
		}
	}
	if len(ok) == 0 {
		return c.gives("SUBSTRING(%s)", strings.Join(items, ", "))
	}
	return c.gives("CASE WHEN %s THEN SUBSTRING(%s) END", strings.Join(ok, " AND "), strings.Join(items, ", "))
}

// trim takes off every kind of space, as DuckDB does.
func trim(c *call) value {
	class := `\p{Zs}`
	if len(c.takes(1, 2).args) == 2 {
		class = "[" + escapeRunes([]rune(c.needle(1))) + "]"
	}
	ends := map[string]string{"trim": `\A%s+|%[1]s+\z`, "ltrim": `\A%s+`, "rtrim": `%s+\z`}[c.name]
	return c.gives("REGEXP_REPLACE(%s, %s, '')", c.textAt(0), literal(fmt.Sprintf(ends, class)))
}

func pad(c *call) value {
	x, width := c.textAt(0), c.count(1)
	parts := []any{fmt.Sprintf("SUBSTRING(REPEAT(%s, %d), 1, GREATEST(%[2]d - CHAR_LENGTH(%s), 0))", literal(c.needle(2)), width, x),
		fmt.Sprintf("SUBSTRING(%s, 1, %d)", x, width)}
	if c.name == "rpad" {
		parts[0], parts[1] = parts[1], parts[0]
	}
	return c.gives("(%s || %s)", parts...)
}
