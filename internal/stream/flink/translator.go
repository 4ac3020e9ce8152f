package flink

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"serac/internal/sql/duck"
	"serac/internal/sql/sqltree"
	"serac/internal/sql/syntax"
	"serac/internal/table/tableio"
)

// value is a translated expression. Its type in Flink is always spell of its type in
// DuckDB, so every implicit cast is DuckDB's and none is Flink's.
type value struct {
	sql string
	typ duck.Type

	// source is DuckDB's SQL for a constant, and text its value: microseconds for a time or interval.
	source, text string
	null         bool

	// bound is window_start or window_end, if the value is that unchanged.
	bound string
	// clock is the column that Flink knows for an event time, if the value is that but for its microseconds, and ahead of it by so much.
	clock string
	ahead time.Duration
	// canonical says that equal values of it have the same bits; see asKey.
	canonical bool
	// aggregate says that it has one in it. rank says that it is a row_number().
	aggregate, rank bool
	// limit is the constant by which it bounds a row_number() from above, or "".
	limit string
}

func (v value) constant() bool { return v.source != "" }

// translator holds what all of a job's expressions share. Its methods refuse by
// panicking with a failure, which Translate recovers.
type translator struct {
	ctx     context.Context
	conn    *duck.Conn
	job     *Job
	options Options
	// text is the SQL in hand, and at the place of the expression in hand.
	text syntax.Text
	at   syntax.Pos
	// shift is by how much Flink's event time is behind the true one; see chooseShift.
	shift time.Duration
	// foldable names the functions whose result follows from their arguments.
	foldable map[string]bool
	script   *Script
	// peers is from findPeers.
	peers map[*Source][]*Source
	// writers counts the INSERTs into each table.
	writers map[*Table]int
	// views and names count those that have been made.
	views, names int
	// tree is the query in hand, and anew says that it is computed so. readings counts where it names each source.
	tree     sqltree.Node
	anew     bool
	readings map[sourceReading]int
	// counting has each grouping of the query in hand add rowsColumn.
	counting bool
}

type failure struct{ error }

func (t *translator) must(err error) {
	if err != nil {
		panic(failure{err})
	}
}

// refuse names what has no exact translation, with a mend if there is one.
func (t *translator) refuse(what, mend string) {
	if mend == "" {
		mend = "docs/scale-out.md lists what can"
	}
	t.must(syntax.Errorf(t.at, "%s cannot run on Flink with the same result; %s", what, mend))
}

// enter makes a node the place of refusals, until the returned function is called.
func (t *translator) enter(n sqltree.Node) func() {
	before := t.at
	if start, _ := n.Span(); start >= 0 {
		t.at = t.text.Pos(start)
	} else if start = n.Start(); start >= 0 {
		t.at = t.text.Pos(start)
	}
	return func() { t.at = before }
}

// parse reads the text in hand, and refuses what the translation would otherwise pass over.
func (t *translator) parse() sqltree.Node {
	tree, err := sqltree.Parse(t.ctx, t.conn, t.text)
	t.must(err)
	tree.Walk(func(n sqltree.Node) bool {
		defer t.enter(n)()
		switch name, owner := n.Text("function_name"), n.Text("schema"); {
		case n.Class() == "COLLATE":
			t.refuse("COLLATE", "to ignore letter case, compare with lower()")
		case n.Child("sample") != nil:
			t.refuse("a sample", "")
		case n.Flag("export_state"):
			t.refuse("EXPORT_STATE", "")
		case name != "" && owner != "" && !strings.EqualFold(owner, "main"): // x.f(y) is f(x, y)
			t.refuse(fmt.Sprintf("%s.%s()", owner, name), fmt.Sprintf("write %s(%s, …)", name, owner))
		}
		return true
	})
	return tree
}

func (t *translator) loadFunctions() {
	rows, err := t.conn.Strings(t.ctx, `SELECT function_name FROM duckdb_functions() WHERE internal GROUP BY 1
		HAVING bool_and(function_type = 'scalar' AND stability = 'CONSISTENT')`)
	t.must(err)
	t.foldable = map[string]bool{}
	for _, row := range rows {
		t.foldable[row[0]] = true
	}
}

// typeOf asks DuckDB what a function gives for some values.
func (t *translator) typeOf(function string, values ...value) duck.Type {
	arguments, columns := make([]string, len(values)), []string{"1"}
	for i, v := range values {
		arguments[i] = v.source
		if !v.constant() {
			arguments[i] = fmt.Sprint("c", i)
			columns = append(columns, fmt.Sprintf("NULL::%s AS c%d", v.typ.SQL(), i))
		}
	}
	described, err := t.conn.Describe(t.ctx, fmt.Sprintf("SELECT %s(%s) FROM (SELECT %s)", function, strings.Join(arguments, ", "),
		strings.Join(columns, ", ")))
	if err != nil {
		t.must(t.ctx.Err())
		t.refuse("this mix of types", "cast the values to one type")
	}
	return described[0].Type
}

// spelled is DuckDB's SQL for an expression.
func (t *translator) spelled(n sqltree.Node) string {
	query, err := sqltree.ParseGenerated(t.ctx, t.conn, "SELECT 1")
	t.must(err)
	n = n.Clone()
	n["alias"] = ""
	query.SetList("select_list", n)
	sql, err := sqltree.SQL(t.ctx, t.conn, query)
	t.must(err)
	return strings.TrimPrefix(sql, "SELECT ")
}

// isConstant tells an expression that DuckDB can work out now.
func (t *translator) isConstant(n sqltree.Node) bool {
	constant := true
	n.Walk(func(below sqltree.Node) bool {
		switch below.Class() {
		case "COLUMN_REF", "STAR", "SUBQUERY", "WINDOW", "POSITIONAL_REFERENCE":
			constant = false
		case "FUNCTION":
			constant = constant && t.foldable[strings.ToLower(below.Text("function_name"))]
		}
		return constant
	})
	return constant
}

// fold has DuckDB evaluate a constant. One that Flink has no type for gets no SQL.
func (t *translator) fold(source string) value {
	described, err := t.conn.Describe(t.ctx, "SELECT "+source)
	t.must(err)
	v, text := value{typ: described[0].Type, source: source}, "CAST(v AS VARCHAR)"
	if isMoment(v.typ) || v.typ.Name == "INTERVAL" {
		text = "epoch_us(v)"
	}
	rows, err := t.conn.Strings(t.ctx, "SELECT v IS NULL, "+text+" FROM (SELECT "+source+" AS v)")
	if err != nil {
		t.must(syntax.Errorf(t.at, "%v", err))
	}
	v.null, v.text = rows[0][0] == "true", rows[0][1]
	switch name := v.typ.Name; {
	case spell(v.typ, false) == "":
	case v.null:
		v.sql = cast("NULL", v.typ)
	case name == "VARCHAR":
		v.sql = literal(v.text)
	case name == "BOOLEAN":
		v.sql = strings.ToUpper(v.text)
	case name == "INTEGER" && v.text[0] != '-':
		v.sql = v.text
	case isExact(v.typ) && len(v.text) < 19:
		v.sql = cast(v.text, v.typ)
	case isExact(v.typ) || isFloat(v.typ): // as text, since Flink's parser limits and rounds numbers
		v.sql = cast(quote(strings.NewReplacer("inf", "Infinity", "-nan", "NaN", "nan", "NaN").Replace(v.text)), v.typ)
	case isMoment(v.typ) && v.text != "":
		v.sql = cast(timestampLiteral(t.integer(v, "")), v.typ)
	}
	return v
}

// usable refuses a value that Flink has no type for.
func (t *translator) usable(v value) value {
	if v.sql == "" || spell(v.typ, false) == "" {
		t.refuse("a value of type "+tableio.UserTypeName(v.typ), "")
	}
	return v
}

// known is the text of an argument that must be a constant.
func (t *translator) known(v value, what string) string {
	if !v.constant() || v.null {
		t.refuse(what+" that is not a constant", "write it as one")
	}
	return v.text
}

func (t *translator) integer(v value, what string) int64 {
	n, err := strconv.ParseInt(t.known(v, what), 10, 64)
	if err != nil {
		t.refuse(what+" that is not a whole number", "write it as one")
	}
	return n
}

// zoneOffset is how far the job's clocks are ahead of UTC, if that has not changed since 1970.
func (t *translator) zoneOffset() (offset time.Duration, fixed bool) {
	epoch := time.Unix(0, 0).In(t.job.Zone)
	_, seconds := epoch.Zone()
	_, end := epoch.ZoneBounds()
	return time.Duration(seconds) * time.Second, end.IsZero()
}

// localOffset is zoneOffset, for something that depends on the zone.
func (t *translator) localOffset(what string) time.Duration {
	offset, fixed := t.zoneOffset()
	if !fixed {
		t.refuse(fmt.Sprintf("%s in %s, whose clocks have changed since 1970,", what, t.job.Zone),
			"set 'table.local-time-zone' to UTC or a fixed zone such as 'Etc/GMT-1'")
	}
	return offset
}
