package flink

import (
	"fmt"

	"serac/internal/sql/duck"
)

var numberFunctions = map[string]function{
	"+ - *": arithmetic,
	"/":     quotient,
	"//": func(c *call) value {
		if !isInteger(c.result) { // unlike /, it fails at zero
			q, a, b := quotient(c), c.as(0, c.result), c.as(1, c.result)
			return c.gives("CASE WHEN %s THEN %s END",
				orFail("("+b+" <> 0 OR "+a+" IS NULL)", cast(a, varchar)+" || ' // ' || "+cast(b, varchar), " is a division by zero"), q.sql)
		}
		// The remainder goes first, since Flink divides decimals with rounding.
		wide := duck.Type{Name: "DECIMAL", Width: wholeDigits(c.result)}
		a, b := cast(c.as(0, c.result), wide), cast(c.as(1, c.result), wide)
		return c.whole(cast(fmt.Sprintf("(%s - MOD(%[1]s, %s)) / %[2]s", a, b), hugeint))
	},
	"% mod": func(c *call) value {
		if !isInteger(c.result) {
			return c.unsupported()
		}
		return c.gives("MOD(%s, %s)", c.as(0, c.result), c.as(1, c.result))
	},
	"abs": func(c *call) value {
		if isInteger(c.result) {
			return c.whole("ABS(" + c.as(0, hugeint) + ")")
		}
		return c.gives("ABS(%s)", c.as(0, c.result))
	},
	"sign": func(c *call) value {
		return c.gives("CASE WHEN %s > 0 THEN 1 WHEN %[1]s < 0 THEN -1 WHEN %[1]s IS NOT NULL THEN 0 END", c.usable(c.args[0]).sql)
	},
	"floor":        func(c *call) value { return c.gives("FLOOR(%s)", c.toRound()) },
	"ceil ceiling": func(c *call) value { return c.gives("CEIL(%s)", c.toRound()) },
	"round":        round,
	"sqrt":         func(c *call) value { return c.gives("SQRT(%s)", c.as(0, double)) },
	"ln":           func(c *call) value { return c.gives("LN(%s)", c.as(0, double)) },
	"log10":        func(c *call) value { return c.gives("LOG10(%s)", c.as(0, double)) },
	"exp":          func(c *call) value { return c.gives("EXP(%s)", c.as(0, double)) },
	"pow power ^ **": func(c *call) value {
		return c.gives("POWER(%s, %s)", c.as(0, double), c.as(1, double))
	},
}

// whole gives an integer that was worked out in a wider type.
func (c *call) whole(sql string) value {
	if c.result.Name == "HUGEINT" {
		return c.gives("%s", sql)
	}
	return value{sql: narrow(sql, c.result), typ: c.result}
}

// quotient is never whole: DuckDB's / divides as floating-point numbers.
func quotient(c *call) value {
	if !isFloat(c.result) {
		return c.unsupported()
	}
	return c.gives("(%s / %s)", c.as(0, c.result), c.as(1, c.result))
}

func arithmetic(c *call) value {
	if len(c.args) == 1 {
		if !isExact(c.result) && !isFloat(c.result) {
			return c.unsupported()
		}
		if isInteger(c.result) {
			return c.whole(c.name + c.as(0, hugeint))
		}
		return c.gives("(%s%s)", c.name, c.as(0, c.result))
	}
	switch {
	case isMoment(c.args[0].typ) || isMoment(c.args[1].typ):
		return timeArithmetic(c)
	case isFloat(c.result):
		return c.gives("(%s %s %s)", c.as(0, c.result), c.name, c.as(1, c.result))
	case isInteger(c.result): // Flink would wrap where DuckDB fails
		wide := bigint
		if wholeDigits(c.result) > 10 {
			wide = hugeint
		}
		return c.whole(c.as(0, wide) + " " + c.name + " " + c.as(1, wide))
	case c.result.Name != "DECIMAL":
		return c.unsupported()
	}
	a, b := c.asDecimal(c.args[0]), c.asDecimal(c.args[1])
	exact := duck.Type{Name: "DECIMAL", Scale: max(a.typ.Scale, b.typ.Scale)}
	exact.Width = max(wholeDigits(a.typ), wholeDigits(b.typ)) + 1 + exact.Scale
	if c.name == "*" {
		exact.Width, exact.Scale = a.typ.Width+b.typ.Width, a.typ.Scale+b.typ.Scale
	}
	if exact.Width >= 38 && exact.Scale > 6 {
		c.refuse("decimal arithmetic of over 38 digits, with more than 6 after the point,", "Flink would round it; cast to narrower types")
	}
	exact.Width = min(exact.Width, 38)
	return c.convert(value{sql: cast(a.sql+" "+c.name+" "+b.sql, exact), typ: exact}, c.result)
}

func (c *call) asDecimal(v value) value {
	switch {
	case v.typ.Name == "DECIMAL":
		return c.usable(v)
	case v.constant() && isInteger(v.typ) && !v.null:
		return c.convert(v, duck.Type{Name: "DECIMAL", Width: min(len(v.text), 38)})
	case isInteger(v.typ):
		return c.convert(v, duck.Type{Name: "DECIMAL", Width: wholeDigits(v.typ)})
	}
	return c.convert(v, c.result)
}

// toRound is the argument of floor or ceil. A decimal gains a digit, without which Flink gives NULL for ceil(9.5).
func (c *call) toRound() string {
	if t := c.args[0].typ; t.Name == "DECIMAL" {
		t.Width = min(t.Width+1, 38)
		return c.as(0, t)
	}
	return c.as(0, c.result)
}

func round(c *call) value {
	var digits int64
	if len(c.takes(1, 2).args) == 2 {
		digits = c.integer(c.args[1], "a number of digits")
	}
	switch x := c.usable(c.args[0]).sql; {
	case digits < 0 || digits > 18:
		c.refuse(fmt.Sprintf("round() to %d digits", digits), "from 0 to 18 can")
	case isInteger(c.result):
		return c.convert(c.args[0], c.result)
	case c.result.Name == "DECIMAL":
		return c.gives("ROUND(%s, %d)", x, digits)
	}
	// DuckDB scales the binary number, where Flink would round its decimal spelling: 1.005 goes to 1.0.
	return c.gives("CASE WHEN ABS(%s * 1E%d) < 4.5E15 THEN ROUND(%[1]s * 1E%[2]d, 0) / 1E%[2]d ELSE %[1]s END", c.as(0, double), digits)
}
