package algebra

import (
	"fmt"
	"slices"
	"strings"

	"serac/internal/sql/sqltree"
)

// JoinKind is how a join treats a left row and the right rows that match it.
type JoinKind string

// The kinds of join. The last three are subqueries: they add one column to each left row.
const (
	Inner  JoinKind = "INNER"
	Left   JoinKind = "LEFT"
	Full   JoinKind = "FULL"
	Semi   JoinKind = "SEMI"
	Anti   JoinKind = "ANTI"
	Scalar JoinKind = "scalar"
	Exists JoinKind = "EXISTS"
	Any    JoinKind = "ANY"
)

// Join is any step with two inputs. The right one may read columns of the left.
type Join struct {
	Kind        JoinKind
	Left, Right Rel
	On          []Expr
	// AsOf says that a left row matches only the nearest right one, by the inequality among the conditions.
	AsOf bool
	// AsRead says that a left row matches the right ones as they stand when it comes.
	AsRead bool
	// At, if set, is the time of a left row as of which the right input is read. That is known for sure only once the time has come.
	At *Column

	// Out is the column that a subquery adds, and Values are those that it selects.
	Out    *Column
	Values []*Column
	// Tested is compared with each of them, in a subquery of the kind Any.
	Tested     Expr
	Comparison string
}

// Subquery tells the kinds that add a column.
func (r *Join) Subquery() bool { return r.Out != nil }

// plain tells an inner join whose inputs can change places.
func (r *Join) plain() bool { return r.Kind == Inner && !r.AsOf && !r.AsRead && r.At == nil }

// Correlated tells whether the right input reads columns of the left.
func (r *Join) Correlated() bool { return len(Among(Free(r.Right), r.Left.Columns())) > 0 }

func (r *Join) Inputs() []Rel { return []Rel{r.Left, r.Right} }

func (r *Join) Columns() []*Column {
	switch {
	case r.Subquery():
		return append(slices.Clone(r.Left.Columns()), r.Out)
	case r.Kind == Semi || r.Kind == Anti:
		return r.Left.Columns()
	}
	return slices.Concat(r.Left.Columns(), r.Right.Columns())
}

func (r *Join) Reads([]*Column) []*Column { return Both(ReadIn(r.On), r.Values, r.Tested.Reads) }

func (r *Join) Spell(inputs []string, _ []*Column) string {
	left, right := inputs[0], inputs[1]
	if !r.Subquery() {
		kind := string(r.Kind)
		if r.AsOf {
			kind = "ASOF " + kind
		}
		return fmt.Sprintf("SELECT * FROM (%s) %s JOIN (%s) ON %s", left, kind, right, All(r.On))
	}
	value := "(" + Pick(right, r.Values) + ")"
	switch r.Kind {
	case Exists:
		value = "EXISTS " + value
	case Any:
		value = fmt.Sprintf("(%s) %s ANY %s", r.Tested.SQL, r.Comparison, value)
	default:
	}
	return fmt.Sprintf("SELECT *, (%s) AS %s FROM (%s)", value, r.Out.Name(), left)
}

// comparisons spells each type of DuckDB's.
var comparisons = map[string]string{
	"COMPARE_EQUAL": "=", "COMPARE_NOTEQUAL": "<>", "COMPARE_LESSTHAN": "<", "COMPARE_GREATERTHAN": ">",
	"COMPARE_LESSTHANOREQUALTO": "<=", "COMPARE_GREATERTHANOREQUALTO": ">=", "COMPARE_NOT_DISTINCT_FROM": NotDistinct,
}

// NotDistinct is the equality under which NULL equals NULL.
const NotDistinct = "IS NOT DISTINCT FROM"

// Comparison is a condition of the form A op B.
type Comparison struct {
	A, B     Expr
	Operator string
}

// Flipped is the same condition as B op A.
func (c Comparison) Flipped() Comparison {
	if c.Operator != "<>" {
		c.Operator = strings.NewReplacer("<", ">", ">", "<").Replace(c.Operator)
	}
	c.A, c.B = c.B, c.A
	return c
}

// Equates tells the two kinds of equality.
func (c Comparison) Equates() bool { return c.Operator == "=" || c.Operator == NotDistinct }

// Comparisons lists those among some conditions, each in both directions. A BETWEEN is two.
func (b *Builder) Comparisons(conditions []Expr) (found []Comparison) {
	add := func(left, right sqltree.Node, operator string) {
		c := Comparison{b.Expr(left), b.Expr(right), operator}
		found = append(found, c, c.Flipped())
	}
	for _, condition := range conditions {
		switch n := condition.Tree; {
		case n.Class() == "COMPARISON" && comparisons[n.Type()] != "":
			add(n.Child("left"), n.Child("right"), comparisons[n.Type()])
		case n.Type() == "COMPARE_BETWEEN":
			add(n.Child("input"), n.Child("lower"), ">=")
			add(n.Child("input"), n.Child("upper"), "<=")
		}
	}
	return found
}

// Across lists the comparisons of a value of some columns, as A, with one of others.
func (b *Builder) Across(conditions []Expr, some, others []*Column) []Comparison {
	return slices.DeleteFunc(b.Comparisons(conditions), func(c Comparison) bool {
		return len(c.A.Reads) == 0 || len(c.B.Reads) == 0 || !Within(c.A.Reads, some) || !Within(c.B.Reads, others)
	})
}
