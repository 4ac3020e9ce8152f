// Package pattern gives MATCH_RECOGNIZE its meaning, which is Flink's, as SQL for DuckDB and two functions
// on numbers that the SQL calls. It evaluates no expression, parses no SQL, and knows no table or stream.
//
// A pattern is a row of variables, each with a count. So a match is told by its bounds: the number of its
// first row, and for each variable the number of the row after those that it took.
package pattern

import "strings"

// Clause is a MATCH_RECOGNIZE. All of its SQL is in DuckDB's dialect.
type Clause struct {
	Keys      []Key
	Order     []Sort // at least one
	Measures  []Measure
	Skip      Skip
	Variables []Variable
	Within    int64 // microseconds, or 0. A match's last row comes less than this after its first
}

// Key is a column of PARTITION BY.
type Key struct {
	SQL, Name string
}

// Sort is an item of ORDER BY. Direction is what follows its expression, such as DESC NULLS LAST.
type Sort struct {
	SQL, Direction string
}

// Descending tells whether the highest comes first.
func (s Sort) Descending() bool { return strings.HasPrefix(s.Direction, "DESC") }

// Measure is a column of the result.
type Measure struct {
	Name  string
	Value Expression
}

// Skip is AFTER MATCH SKIP: where the search goes on.
type Skip struct {
	To       Target
	Variable int // for ToFirst and ToLast
}

// Target is a kind of Skip.
type Target string

// The targets, as they are written after SKIP.
const (
	ToNextRow   Target = "TO NEXT ROW"
	PastLastRow Target = "PAST LAST ROW"
	ToFirst     Target = "TO FIRST"
	ToLast      Target = "TO LAST"
)

// Unbounded is the Max of * and +.
const Unbounded = -1

// Variable is a name in PATTERN, with its quantifier and its condition, which is empty if it takes any row.
type Variable struct {
	Name      string
	Min, Max  int
	Reluctant bool
	Define    Expression
}

// Greedy tells that a row which meets the variable's condition cannot go to a later variable in its place.
// Flink gives no row back. Its ? is only a preference.
func (v Variable) Greedy() bool { return !v.Reluctant && v.Min != v.Max && v.Max != 1 }

// Expression is a condition or a measure.
type Expression struct {
	// SQL is the whole of it as it was written, with its variables, FIRST and LAST.
	SQL string
	// Terms are its parts in order. A column in plain SQL is that of the last row so far.
	Terms []Term
}

// Term is plain SQL, or else reads the rows of the match.
type Term struct {
	SQL  string `json:",omitempty"`
	Read *Read  `json:",omitempty"`
}

// Any is the Variable of a Read of all the rows of a match.
const Any = -1

// The Functions of a Read that are not aggregates. A.price is a Last.
const (
	First = "FIRST"
	Last  = "LAST"
)

// Read is a value from the rows that a variable has taken.
type Read struct {
	Function string // First, Last, or an aggregate's name in lower case
	Variable int
	Offset   int // of First and Last
	// Argument is computed on one row, and names no variable. An aggregate of MEASURES has its whole call here.
	Argument string
}

// Aggregates tells a Read of several rows.
func (r Read) Aggregates() bool { return r.Function != First && r.Function != Last }

// Running are the aggregates that a condition can use.
var Running = []string{"count", "sum", "avg", "min", "max"}

// Aggregates are DuckDB's, macros included.
var Aggregates = strings.Fields(`any_value approx_count_distinct approx_quantile approx_top_k arbitrary arg_max arg_max_null
	arg_max_nulls_last arg_min arg_min_null arg_min_nulls_last argmax argmin array_agg avg bit_and bit_or bit_xor bitstring_agg
	bool_and bool_or corr count count_if count_star countif covar_pop covar_samp entropy favg fsum geomean geometric_mean group_concat
	histogram histogram_exact json_group_array json_group_object kahan_sum kurtosis kurtosis_pop list listagg mad max max_by mean
	median min min_by mode product quantile quantile_cont quantile_disc regr_avgx regr_avgy regr_count regr_intercept regr_r2
	regr_slope regr_sxx regr_sxy regr_syy reservoir_quantile sem skewness stddev stddev_pop stddev_samp string_agg sum sumkahan
	var_pop var_samp variance wavg weighted_avg`)

// Ordered are the aggregates whose value depends on the order of their rows.
var Ordered = strings.Fields(`any_value arbitrary arg_max arg_max_null arg_max_nulls_last arg_min arg_min_null arg_min_nulls_last
	argmax argmin array_agg group_concat list listagg max_by min_by mode string_agg`)

// Position is the column by which an Ordered aggregate sorts the rows of a match.
const Position = "serac_pos"

// spell writes an expression, with some SQL for each Read.
func (e Expression) spell(read func(Read) string) string {
	var sql strings.Builder
	for _, term := range e.Terms {
		if term.Read != nil {
			sql.WriteString(" (" + read(*term.Read) + ") ")
		}
		sql.WriteString(term.SQL)
	}
	return sql.String()
}

// condition spells a variable's as true or false.
func (v Variable) condition(read func(Read) string) string {
	if len(v.Define.Terms) == 0 {
		return "true"
	}
	return "CASE WHEN (" + v.Define.spell(read) + ") THEN true ELSE false END"
}

// required is the last variable that must take a row. A match is whole as soon as that has enough.
func required(variables []Variable) int {
	last := len(variables) - 1
	for last > 0 && variables[last].Min == 0 {
		last--
	}
	return last
}

func quoteName(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

func quoteText(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
