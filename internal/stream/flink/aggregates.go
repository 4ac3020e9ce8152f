package flink

import (
	"fmt"
	"slices"
	"strings"

	"serac/internal/sql/duck"
	"serac/internal/sql/sqltree"
)

// aggregation is a call of an aggregate.
type aggregation struct {
	call
	// filter is a condition, and over a clause.
	distinct, filter, over string
	// inMatch says that it is of a match's rows.
	inMatch bool
}

// of spells one of Flink's aggregates with the call's DISTINCT and FILTER.
func (a *aggregation) of(function, argument string) string {
	switch {
	case a.filter == "":
	case a.over == "" && !a.inMatch:
		return function + "(" + a.distinct + argument + ") FILTER (WHERE " + a.filter + ")"
	case argument == "*": // there Flink takes no FILTER
		argument = "CASE WHEN " + a.filter + " THEN 1 END"
	default:
		argument = "CASE WHEN " + a.filter + " THEN " + argument + " END"
	}
	return function + "(" + a.distinct + argument + ")" + a.over
}

var aggregates = map[string]func(*aggregation) value{
	"count_star": count, "count": count,
	"count_if": countIf, "countif": countIf,
	"sum": sum, "avg": average, "mean": average,
	"min": minOrMax, "max": minOrMax, "bool_and": minOrMax, "bool_or": minOrMax,
	"var_pop": spread, "var_samp": spread, "variance": spread, "stddev_pop": spread, "stddev_samp": spread, "stddev": spread,
}

func (s *scope) aggregate(name string, n sqltree.Node) value {
	outputsFirst := s.outputsFirst
	s.outputsFirst = false
	defer func() { s.outputsFirst = outputsFirst }()
	a := &aggregation{call: call{translator: s.translator, name: name, args: s.all(n.Arguments())}, over: s.over}
	a.takes(0, 1).result = s.typeOf(duck.Ident(name), a.args...)
	if n.Flag("distinct") {
		a.distinct, a.args[0] = "DISTINCT ", asKey(a.takes(1, 1).args[0])
	}
	for _, key := range []string{"filter", "filter_expr"} {
		if filter := n.Child(key); filter != nil {
			a.filter = s.condition(filter).sql
		}
	}
	a.filter, a.inMatch = and(s.among, a.filter), s.among != ""
	if s.padded {
		a.filter = and("serac_counts", a.filter)
	}
	if s.from.retracts && slices.Contains([]string{"sum", "avg", "mean"}, name) && isFloat(a.args[0].typ) {
		s.refuse(name+"() of floating-point numbers that also leave it",
			"Flink would subtract them, and keep their rounding; cast them to DECIMAL")
	}
	if len(a.args) == 1 && len(a.args[0].typ.Children) > 0 && (name != "count" || a.distinct != "") || spell(a.result, false) == "" {
		a.unsupported()
	}
	v := aggregates[name](a)
	v.aggregate = true
	return v
}

func count(a *aggregation) value {
	if len(a.args) == 0 {
		return value{sql: a.of("COUNT", "*"), typ: bigint}
	}
	return value{sql: a.of("COUNT", a.usable(a.args[0]).sql), typ: bigint}
}

func countIf(a *aggregation) value {
	return a.gives("%s", a.of("SUM", cast("CAST("+a.as(0, boolean)+" AS INT)", bigint)))
}

// sum adds integers as decimals: Flink's sum has its argument's type, and wraps.
func sum(a *aggregation) value {
	if !isExact(a.args[0].typ) && !isFloat(a.args[0].typ) {
		return a.unsupported()
	}
	return value{sql: a.of("SUM", a.as(0, a.result)), typ: a.result}
}

// units is an exact argument as a whole number of its last digit.
func (a *aggregation) units() (sql string, scale int) {
	v := a.usable(a.args[0])
	scale = v.typ.Scale
	if scale == 0 {
		return a.as(0, hugeint), 0
	}
	if v.typ.Width+scale >= 37 && scale > 6 {
		a.unsupported()
	}
	return cast(v.sql+" * "+powerOfTen(scale), hugeint), scale
}

// average divides an exact sum once, as DuckDB does. Flink's own would truncate integers.
func average(a *aggregation) value {
	switch t := a.args[0].typ; {
	case isFloat(t):
		return a.gives("%s", a.of("AVG", a.as(0, double)))
	case !isExact(t):
		return a.unsupported()
	}
	units, scale := a.units()
	return a.gives("(CAST(%s AS DOUBLE) / (%s * 1E%d))", a.of("SUM", units), a.of("COUNT", a.args[0].sql), scale)
}

func minOrMax(a *aggregation) value {
	function := map[string]string{"min": "MIN", "max": "MAX", "bool_and": "MIN", "bool_or": "MAX"}[a.name]
	if a.result.Name == "BLOB" {
		return a.unsupported()
	}
	x := a.as(0, a.result)
	a.distinct = ""
	if !isFloat(a.result) {
		return value{sql: a.of(function, x), typ: a.result}
	}
	// To DuckDB NaN is above every number. To Flink it is whatever came first.
	isNaN := "CAST(" + x + " AS STRING) = 'NaN'"
	return value{sql: fmt.Sprintf("CASE WHEN %s THEN %s ELSE %s END", a.of(function, isNaN), cast("'NaN'", a.result),
		a.of(function, "CASE WHEN NOT "+isNaN+" THEN "+x+" END")), typ: a.result}
}

// spread works from exact sums. Flink's own variance subtracts rounded ones, and can lose every digit.
func spread(a *aggregation) value {
	const mostDigits = 12
	if t := a.args[0].typ; !isExact(t) || wholeDigits(t)+t.Scale > mostDigits || a.distinct != "" {
		a.refuse(a.name+"() of this argument", fmt.Sprintf("cast it to INT, or to a DECIMAL of at most %d digits, "+
			"and leave out any DISTINCT", mostDigits))
	}
	units, scale := a.units()
	n, lost := a.of("COUNT", a.args[0].sql), 1
	if strings.HasSuffix(a.name, "_pop") {
		lost = 0
	}
	excess := fmt.Sprintf("(%s * %s - %s * %[3]s)", n, a.of("SUM", units+" * "+units), a.of("SUM", units))
	sql := fmt.Sprintf("CAST(%s AS DOUBLE) / %s / (%[2]s - %d) / 1E%d", excess, n, lost, 2*scale)
	if strings.HasPrefix(a.name, "stddev") {
		sql = "SQRT(" + sql + ")"
	}
	return a.gives("CASE WHEN %s <= %d THEN NULL WHEN %s THEN %s END", n, lost,
		orFail(excess+" IS NOT NULL", cast(n, varchar), " rows are too many for "+a.name+"() on Flink"), sql)
}
