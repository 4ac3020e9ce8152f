package dialect

import (
	"cmp"
	"encoding/hex"
	"math/big"
	"regexp"
	"slices"
	"strings"

	"serac/internal/sql/duck"
	"serac/internal/sql/syntax"
)

// expr translates an expression.
func (t *translator) expr(s *scope, e *syntax.Expr) (v *value) {
	c := t.at(s, e.Pos)
	switch e.Kind {
	case syntax.Literal:
		return c.literal(e)
	case syntax.Reference:
		return c.reference(e.Path)
	case syntax.Subquery:
		query := t.query(s, e.Query)
		v = c.sql("($1)", query.value)
		v.varies, v.queries, v.find = true, true, func() duck.Type { return t.columnsOf(s, v)[0].Type }
	case syntax.Opaque:
		v = c.opaque(e)
	case syntax.InLambda:
		v = c.inLambda(e)
	case syntax.Applied:
		v = t.apply(s, e)
	default:
		t.fail(e.Pos, "%s cannot stand here", e.Written)
	}
	return v.complete()
}

// complete marks a value as a whole expression, without changing one that others share.
func (v *value) complete() *value {
	if v.whole {
		return v
	}
	copied := *v
	copied.whole = true
	return &copied
}

func (t *translator) exprs(s *scope, list []*syntax.Expr) (values []*value) {
	for _, e := range list {
		values = append(values, t.expr(s, e))
	}
	return values
}

// parts translates what is not text among some.
func (t *translator) parts(s *scope, at syntax.Pos, parts []syntax.Part) *value {
	v := &value{at: at}
	for _, p := range parts {
		switch {
		case p.Query != nil:
			v.add(spelled(at, "($1) ", t.query(s, p.Query).value))
		case p.Expr != nil:
			v.add(spelled(at, "$1 ", t.expr(s, p.Expr)))
		default:
			v.add(p.Text)
		}
	}
	return v
}

// opaque is an expression of the default dialect. It may be a select list's item, alias and all, or a keyword such as ALL.
func (c *call) opaque(e *syntax.Expr) *value {
	if len(e.Path) == 1 && c.scope.variable(e.Path[0]) != nil {
		return c.scope.variable(e.Path[0])
	}
	v := c.parts(c.scope, e.Pos, e.Parts)
	if _, isNumber := new(big.Rat).SetString(e.Written); isNumber || strings.EqualFold(e.Written, "true") || strings.EqualFold(e.Written, "false") {
		v.varies = false
	}
	if e.Path != nil {
		v.name = e.Path[len(e.Path)-1]
	}
	v.find = func() duck.Type { return c.typeIn(c.scope, v) }
	return v
}

// inLambda translates what can read a lambda's parameters, which stand in the way of columns of the same names.
func (c *call) inLambda(e *syntax.Expr) *value {
	if c.translated = true; e.Args == nil {
		c.refuse("this function cannot read the parameter of such a lambda; call it first, in list_transform(the list, lambda x: …)")
	}
	return c.expr(&scope{outer: c.scope, items: []*item{newItem("", nil, nil, func() (columns []duck.Column) {
		types := []duck.Type{void, bigint}
		if list := c.typeOf(c.expr(c.scope, e.Args[1])); list.Children != nil {
			types[0] = element(list)
		}
		for i, name := range e.Path {
			columns = append(columns, duck.Column{Name: name, Type: types[min(i, 1)]})
		}
		return columns
	})}}, e.Args[0])
}

var numberForm = regexp.MustCompile(`^-?(\d*)(\.(\d*))?(e[-+]?\d+)?([a-z]*)$`)

func (c *call) literal(e *syntax.Expr) *value {
	switch e.Name {
	case "string":
		return textLiteral(c.at, e.Value)
	case "boolean":
		return typedLiteral(c.at, e.Value, boolean)
	case "null":
		return nullOf(c.at, void)
	case "bytes":
		return c.sql("unhex('$1')", hex.EncodeToString([]byte(e.Value))).is(binary)
	case "number":
		return c.numeral(strings.ReplaceAll(e.Value, "_", ""))
	case "interval":
		return c.intervalLiteral(e.Value, e.Units)
	}
	to := map[string]duck.Type{"date": date, "time": timeOfDay, "timestamp": c.timestamp, "timestamp_ltz": instant, "timestamp_ntz": wall}[e.Name]
	v := c.evaluated(c.tryCast(textLiteral(c.at, e.Value), to))
	if v.literal == nil {
		c.refuse("'%s' is no %s", e.Value, c.shown(to))
	}
	if _, fraction, _ := strings.Cut(e.Value, "."); c.rules == flink {
		v.coarse = 6 - len(fraction)
	}
	return v
}

func (c *call) numeral(written string) *value {
	parts := numberForm.FindStringSubmatch(written)
	if parts == nil {
		c.refuse("%s is no number", written)
	}
	digits, fraction, exponent, suffix := strings.TrimLeft(parts[1], "0"), parts[3], parts[4], parts[5]
	plain := strings.TrimSuffix(written, suffix)
	whole, _ := new(big.Int).SetString(plain, 10)
	to, suffixed := map[string]duck.Type{"l": bigint, "s": smallint, "y": tinyint, "d": double, "f": float}[suffix]
	if c.rules == flink && digits == "" && strings.Trim(fraction, "0") == "" { // it has no literal for minus zero
		plain = strings.TrimPrefix(plain, "-")
	}
	switch {
	case suffixed:
	case exponent != "" && suffix == "":
		to = double
	case exponent != "" || len(digits)+len(fraction) > mostDigits:
		c.refuse("write this number with at most %d digits, and no exponent", mostDigits)
	case suffix == "" && whole != nil && whole.IsInt64():
		to = map[bool]duck.Type{true: integer, false: bigint}[whole.Int64() == int64(int32(whole.Int64()))]
		plain = whole.String()
	case c.rules == flink:
		to = decimal(max(len(digits), 1)+len(fraction), len(fraction))
	default:
		to = decimal(len(digits)+len(fraction), len(fraction))
	}
	return typedLiteral(c.at, plain, to)
}

// reference reads a variable or a column, and then its fields.
func (c *call) reference(path []string) *value {
	v, used := c.scope.variable(path[0]), 1
	if v == nil {
		v, used = c.groupWindow(path)
	}
	if v != nil {
		return c.fields(v, path[used:])
	}
	if c.rules == flink && len(path) == 1 && strings.EqualFold(path[0], "pi") && c.column(path) == nil {
		return c.sql("pi()")
	}
	v = c.sql("$1", duck.Dotted(path))
	v.varies, v.whole, v.name = true, true, path[len(path)-1]
	found := c.column(path)
	if found == nil { // DuckDB knows some more, and says which it does not
		v.find = func() duck.Type { return c.typeIn(c.scope, v) }
		if t, hidden := hiddenColumns[strings.ToLower(v.name)]; hidden {
			v.find = func() duck.Type { return t }
		}
		return v
	}
	v = c.sql("$1", duck.Dotted(path[:found.used]))
	v.varies, v.whole, v.name, v.facts, v.find = true, true, found.name, found.facts, found.typ
	return c.fields(v, path[found.used:])
}

func (c *call) fields(v *value, names []string) *value {
	for _, name := range names {
		v = c.field(v, name)
	}
	return v
}

// field reads a struct's. In Spark it also reads a map's key, and the field of each struct in an array.
func (c *call) field(v *value, name string) *value {
	switch t := c.typeOf(v); {
	case t.Name == "MAP" && c.rules == spark:
		return c.sql("$1[$2]", v, c.cast(textLiteral(c.at, name), t.Children[0].Type)).is(element(t))
	case t.Name == "LIST" && c.rules == spark:
		return c.each(v, func(e *value) *value { return c.field(e, name) })
	case t.Name == "STRUCT":
		i := slices.IndexFunc(t.Children, func(f duck.Column) bool { return strings.EqualFold(f.Name, name) })
		if i < 0 {
			break
		}
		template := map[bool]string{true: "$1.$2", false: "($1).$2"}[v.name != ""]
		field := c.sql(template, v, duck.Ident(t.Children[i].Name)).is(t.Children[i].Type)
		if field.facts = v.fields.of(name); v.name != "" {
			field.name = cmp.Or(t.Children[i].Name, name)
		}
		return field
	}
	c.refuse("%s has no field %s", c.shown(v.typ), name)
	return nil
}

// each computes something of every element of a list.
func (c *call) each(list *value, of func(element *value) *value) *value {
	e := c.parameter("e", element(c.typeOf(list)))
	c.depth++
	defer func() { c.depth-- }()
	result := of(e).complete()
	return c.sql("list_transform($1, lambda $2: $3)", list, e.String(), result).is(listOf(c.typeOf(result)))
}

// record makes a struct.
func (c *call) record(names []string, values []*value) *value {
	t, items := duck.Type{Name: "STRUCT"}, make([]*value, len(values))
	for i, v := range values {
		t.Children = append(t.Children, duck.Column{Name: names[i], Type: c.typeOf(v)})
		items[i] = c.sql("$1 := $2", duck.Ident(names[i]), v)
	}
	v := c.sql("struct_pack($1)", items).is(t)
	v.fields = func(name string) facts {
		return values[max(slices.IndexFunc(names, func(n string) bool { return strings.EqualFold(n, name) }), 0)].facts
	}
	return v
}

// fieldsOf lists a struct's, with their names.
func (c *call) fieldsOf(v *value) (names []string, values []*value) {
	for _, f := range c.typeOf(v).Children {
		names, values = append(names, f.Name), append(values, c.field(v, f.Name))
	}
	return names, values
}

// navigation has the functions of MATCH_RECOGNIZE, which package syntax reads later.
var navigation = []string{"first", "last", "prev", "next", "classifier", "match_rowtime", "match_proctime"}

func (c *call) navigate() *value {
	c.args = c.exprs(c.scope, c.e.Args)
	v := c.sql("$1($2)", c.name, c.args)
	switch v.varies = true; {
	case len(c.args) > 0:
		c.typeOf(c.args[0])
		return v.like(c.args[0])
	case c.name == "classifier":
		return v.is(text)
	}
	return v.is(c.timestamp).with(facts{coarse: 3})
}
