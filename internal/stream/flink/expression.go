package flink

import (
	"fmt"
	"slices"
	"strings"

	"serac/internal/sql/duck"
	"serac/internal/sql/sqltree"
)

// column is one that an expression can name.
type column struct {
	table, name string
	// merged says that only its table's name reaches it, as after JOIN … USING.
	merged bool
	value
}

// find looks for a column by its name, and by its table's unless that is "".
func find(columns []column, table, name string) (value, bool) {
	i := slices.IndexFunc(columns, func(c column) bool {
		return strings.EqualFold(c.name, name) && (table == "" && !c.merged || table != "" && strings.EqualFold(c.table, table))
	})
	if i < 0 {
		return value{}, false
	}
	return columns[i].value, true
}

// scope translates the expressions of one SELECT, or a source's computed columns.
type scope struct {
	*translator
	from relation
	// outputs are the items of the select list so far, which later expressions may name.
	outputs []column
	// outputsFirst is for HAVING, where such a name wins over a column that is no key.
	outputsFirst bool
	keys         []string
	// floatKeys spells the keys that are floating-point numbers, each of which stands for its asKey.
	floatKeys []string
	// ranking is the one row_number() that the SELECT may have, and rankedAt its place.
	ranking  string
	rankedAt sqltree.Node
	// aggregates says that the SELECT has one.
	aggregates bool
	// updates says that its rows change as more come, and padded that its input has a row from pad.
	updates, padded bool
	// grouped says that it groups its rows.
	grouped bool
	// over is the clause of the aggregates in hand, if they have one. computed has the calls with one that are columns already, by their SQL.
	over string
	// among is a condition on the rows of the aggregates in hand, if they are of a match.
	among    string
	computed map[string]value
}

var comparisons = map[string]string{
	"COMPARE_EQUAL": "=", "COMPARE_NOTEQUAL": "<>", "COMPARE_LESSTHAN": "<", "COMPARE_GREATERTHAN": ">",
	"COMPARE_LESSTHANOREQUALTO": "<=", "COMPARE_GREATERTHANOREQUALTO": ">=",
}

func (s *scope) all(nodes []sqltree.Node) []value {
	values := make([]value, len(nodes))
	for i, n := range nodes {
		values[i] = s.expression(n)
	}
	return values
}

func (s *scope) condition(n sqltree.Node) value {
	defer s.enter(n)()
	return s.convert(s.expression(n), boolean)
}

func (s *scope) expression(n sqltree.Node) value {
	defer s.enter(n)()
	if s.isConstant(n) {
		return s.fold(s.spelled(n))
	}
	before := s.aggregates
	s.aggregates = false
	v := s.translate(n)
	v.aggregate = v.aggregate || s.aggregates
	s.aggregates = before || v.aggregate
	return s.keyed(v)
}

func (s *scope) translate(n sqltree.Node) value {
	if n.Class() == "WINDOW" && s.computed != nil {
		if v, ok := s.computed[s.spelled(n)]; ok {
			return v
		}
	}
	children := n.List("children")
	switch kind := n.Type(); kind {
	case "COLUMN_REF":
		return s.reference(n.Texts("column_names"))
	case "FUNCTION":
		return s.function(n)
	case "OPERATOR_CAST":
		return s.cast(n)
	case "CASE_EXPR":
		var conditions, results []value
		for _, check := range n.List("case_checks") {
			conditions, results = append(conditions, s.condition(check.Child("when_expr"))), append(results, s.expression(check.Child("then_expr")))
		}
		return s.choose(conditions, append(results, s.expression(n.Child("else_expr"))))
	case "OPERATOR_COALESCE":
		return s.coalesce(s.all(children))
	case "CONJUNCTION_AND", "CONJUNCTION_OR":
		var terms []value
		for _, child := range children {
			terms = append(terms, s.condition(child))
		}
		return join(strings.TrimPrefix(kind, "CONJUNCTION_"), terms...)
	case "OPERATOR_NOT":
		return not(s.condition(children[0]))
	case "OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL":
		return truth("(%s %s)", s.usable(s.expression(children[0])).sql, strings.ReplaceAll(strings.TrimPrefix(kind, "OPERATOR_"), "_", " "))
	case "COMPARE_BETWEEN":
		v := s.toCompare(s.all([]sqltree.Node{n.Child("input"), n.Child("lower"), n.Child("upper")}))
		return join("AND", s.compare(">=", v[0], v[1]), s.compare("<=", v[0], v[2]))
	case "COMPARE_IN", "COMPARE_NOT_IN":
		v := s.toCompare(s.all(children))
		var terms []value
		for _, candidate := range v[1:] {
			terms = append(terms, s.compare("=", v[0], candidate))
		}
		if kind == "COMPARE_NOT_IN" {
			return not(join("OR", terms...))
		}
		return join("OR", terms...)
	case "COMPARE_DISTINCT_FROM", "COMPARE_NOT_DISTINCT_FROM":
		v := s.toCompare(s.all([]sqltree.Node{n.Child("left"), n.Child("right")}))
		same := truth("COALESCE(%s, %s IS NULL AND %s IS NULL)", s.compare("=", v[0], v[1]).sql, v[0].sql, v[1].sql)
		if kind == "COMPARE_DISTINCT_FROM" {
			return not(same)
		}
		return same
	case "STRUCT_EXTRACT", "ARRAY_EXTRACT":
		return s.field(s.expression(children[0]), s.known(s.expression(children[1]), "a field's name"))
	case "WINDOW_ROW_NUMBER":
		return s.rowNumber(n)
	}
	if operator := comparisons[n.Type()]; operator != "" {
		return s.compare(operator, s.expression(n.Child("left")), s.expression(n.Child("right")))
	}
	switch n.Class() {
	case "WINDOW":
		s.refuse(n.Text("function_name")+"() OVER (…)",
			"only row_number() can, unless each OVER of the SELECT is ordered by the event time of rows that do not change")
	case "LAMBDA":
		// DuckDB parses a->b->>c as a->(b->>c), and turns that round later.
		if last := n.Child("expr").Clone(); last.Text("function_name") == "->>" {
			step := last.List("arguments")[0]
			step["expression"] = sqltree.Node{"class": "LAMBDA", "lhs": n.Child("lhs"), "expr": step.Child("expression")}
			return s.json("->>", last)
		}
		s.refuse("a JSON value from ->", "end the path with ->>, which gives text")
	case "SUBQUERY":
		s.refuse("a subquery here", "join it, or test it with IN or EXISTS between the ANDs of a WHERE")
	}
	s.refuse("this expression ("+strings.ToLower(strings.ReplaceAll(n.Type(), "_", " "))+")", "")
	return value{}
}

func truth(format string, args ...any) value {
	return value{sql: fmt.Sprintf(format, args...), typ: boolean}
}

func not(v value) value { return truth("(NOT %s)", v.sql) }

func join(word string, terms ...value) value {
	if len(terms) == 1 {
		return terms[0]
	}
	v := truth("(%s)", strings.Join(spellings(terms), " "+word+" "))
	if i := slices.IndexFunc(terms, func(term value) bool { return term.limit != "" }); i >= 0 && word == "AND" {
		v.limit = terms[i].limit
	}
	return v
}

func spellings(values []value) []string {
	sql := make([]string, len(values))
	for i, v := range values {
		sql[i] = v.sql
	}
	return sql
}

// reference resolves a dotted name as DuckDB does: table and column, else column, and then fields.
func (s *scope) reference(names []string) value {
	v, found, fields := value{}, false, names[1:]
	if len(names) > 1 {
		v, found = find(s.from.columns, names[0], names[1])
		if found {
			fields = names[2:]
		}
	}
	if !found {
		v, found = find(s.from.columns, "", names[0])
		if output, named := find(s.outputs, "", names[0]); named && (!found ||
			s.outputsFirst && v.bound == "" && !slices.Contains(s.keys, s.keyed(v).sql)) {
			v, found = output, true
		}
	}
	if !found && strings.EqualFold(names[0], "current_timestamp") {
		return now(nil)
	} else if !found {
		s.refuse(strings.Join(names, "."), "")
	}
	for _, name := range fields {
		v = s.field(v, name)
	}
	return v
}

func (t *translator) field(v value, name string) value {
	i := slices.IndexFunc(v.typ.Children, func(c duck.Column) bool { return strings.EqualFold(c.Name, name) })
	if v.typ.Name != "STRUCT" || i < 0 || v.constant() {
		t.refuse("this subscript", "only a STRUCT's fields can")
	}
	return value{sql: v.sql + "." + ident(v.typ.Children[i].Name), typ: v.typ.Children[i].Type}
}

func (s *scope) cast(n sqltree.Node) value {
	shape := n.Clone()
	null, err := sqltree.ParseGenerated(s.ctx, s.conn, "SELECT NULL")
	s.must(err)
	shape["child"] = null.List("select_list")[0]
	to, v := s.usable(s.fold(s.spelled(shape))).typ, s.expression(n.Child("child"))
	if n.Flag("try_cast") {
		return s.tryConvert(v, to)
	}
	return s.convert(v, to)
}

// alike converts values to the type that DuckDB would give a choice among them.
func (t *translator) alike(values []value) []value {
	return t.convertAll(values, t.typeOf("coalesce", values...))
}

// toCompare converts values to the type in which DuckDB would compare them. Past 38
// digits a choice gives up some after the point, and a comparison keeps them all.
func (t *translator) toCompare(values []value) []value {
	common := t.typeOf("coalesce", values...)
	if common.Name == "DECIMAL" {
		for _, v := range values {
			common.Scale = max(common.Scale, v.typ.Scale)
		}
	}
	return t.convertAll(values, common)
}

func (t *translator) convertAll(values []value, common duck.Type) []value {
	converted := make([]value, len(values))
	for i, v := range values {
		converted[i] = t.convert(v, common)
	}
	return converted
}

func (t *translator) compare(operator string, a, b value) value {
	both := t.toCompare([]value{a, b})
	a, b = both[0], both[1]
	if a.typ.Name == "STRUCT" {
		t.refuse("a comparison of STRUCTs", "compare their fields")
	}
	operand := func(v value) string {
		if v.constant() && !v.null && isExact(v.typ) && len(v.text) < 19 {
			return v.text
		}
		return v.sql
	}
	v := truth("(%s %s %s)", operand(a), operator, operand(b))
	if isFloat(a.typ) { // in DuckDB NaN equals itself, and is above every number
		isNaN := func(v value) string {
			if v.constant() && !v.null {
				return strings.ToUpper(fmt.Sprint(strings.HasSuffix(v.text, "nan")))
			}
			return "(CAST(" + v.sql + " AS STRING) = 'NaN')"
		}
		either := strings.Join(slices.DeleteFunc([]string{isNaN(a), isNaN(b)}, func(sql string) bool { return sql == "FALSE" }), " OR ")
		if either != "" {
			v = truth("CASE WHEN %s THEN %s %s %s ELSE %s END", either, isNaN(a), operator, isNaN(b), v.sql)
		}
	}
	if a.rank && b.constant() && slices.Contains([]string{"<", "<=", "="}, operator) {
		v.limit = b.text
	} else if b.rank && a.constant() && slices.Contains([]string{">", ">=", "="}, operator) {
		v.limit = a.text
	}
	return v
}

// choose is CASE. The last result is for ELSE.
func (t *translator) choose(conditions, results []value) value {
	results = t.alike(results)
	sql := "CASE"
	for i, condition := range conditions {
		sql += " WHEN " + condition.sql + " THEN " + results[i].sql
	}
	if last := results[len(conditions)]; !last.null {
		sql += " ELSE " + last.sql
	}
	return value{sql: sql + " END", typ: results[0].typ}
}

// coalesce is a CASE where an argument may fail, since Flink's COALESCE evaluates them all.
func (t *translator) coalesce(values []value) value {
	values = t.alike(values)
	if !slices.ContainsFunc(values[1:], func(v value) bool { return strings.Contains(v.sql, "(") && !v.constant() }) {
		return value{sql: cast("COALESCE("+strings.Join(spellings(values), ", ")+")", values[0].typ), typ: values[0].typ}
	}
	var conditions []value
	for _, v := range values[:len(values)-1] {
		conditions = append(conditions, truth("%s IS NOT NULL", v.sql))
	}
	return t.choose(conditions, values)
}
