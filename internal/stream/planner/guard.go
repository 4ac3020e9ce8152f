package planner

import (
	"fmt"
	"slices"
	"strings"

	"serac/internal/sql/duck"
	"serac/internal/sql/sqltree"
	"serac/internal/stream/plan"
)

// SQL computes an aggregate's arguments only for the rows that WHERE and the joins
// leave. A partial is computed before some of those steps, so an argument such as
// CAST(x AS INT) must not fail on a row that they will remove.

// guard keeps an aggregate's arguments from failing on such rows.
type guard struct {
	// conditions can be decided for each row at once. No argument is computed for a row that fails them.
	conditions []string
	// undecided says that more rows may go when their window closes. An argument's
	// failure is then kept as a partial of its own, and raised if its row is still there.
	undecided bool
	faults    []string // a WHEN … THEN for each argument
}

const faultState = "serac_fault"

// around computes a value only for the rows that meet the conditions, which it tries in their
// order. Inside a CASE, DuckDB also does not lift an expression that stands twice out of its TRY.
func (g *guard) around(sql string) string {
	for _, condition := range slices.Backward(append([]string{"serac_time IS NOT NULL"}, g.conditions...)) {
		sql = "CASE WHEN " + condition + " THEN " + sql + " END"
	}
	return sql
}

// guarded spells an aggregate as a batch computes it.
func (p *partials) guarded(aggregate sqltree.Node) (string, error) {
	g, aggregate := &p.guard, aggregate.Clone()
	for _, argument := range append(aggregate.Arguments(), aggregate.Child("filter")) {
		if len(g.conditions) == 0 && !g.undecided || argument.Class() == "COLUMN_REF" || !argument.Has(p.readsInput) {
			continue
		}
		sql, err := p.spell(argument)
		if err != nil {
			return "", err
		}
		if g.undecided && !calls(argument, volatile) { // which TRY refuses
			g.faults = append(g.faults, fmt.Sprintf("WHEN TRY([%s]) IS NULL THEN %s", sql, p.fault(argument, sql)))
			sql = "TRY(" + sql + ")"
		}
		wrapped, err := p.parse(g.around(sql))
		if err != nil {
			return "", err
		}
		argument.Become(wrapped)
	}
	return p.spell(aggregate)
}

func (p *partials) readsInput(n sqltree.Node) bool { return p.path(n) != nil }

// fault spells the message for a row on which an argument fails.
func (p *partials) fault(argument sqltree.Node, sql string) string {
	var inputs []string
	argument.Walk(func(n sqltree.Node) bool {
		if path := p.path(n); path != nil && !slices.Contains(inputs, duck.Dotted(path)) {
			inputs = append(inputs, duck.Dotted(path))
		}
		return true
	})
	return CannotCompute("cannot compute "+sql, inputs)
}

// CannotCompute spells a message followed by the values of some columns.
func CannotCompute(message string, inputs []string) string {
	sql, joiner := duck.Literal(message), " from "
	for _, input := range inputs {
		name := duck.Literal(joiner + strings.ReplaceAll(input, `"`, "") + " = ")
		sql, joiner = fmt.Sprintf("%s || %s || left(coalesce(to_json(%s)::VARCHAR, 'NULL'), 80)", sql, name, input), ", "
	}
	return sql
}

// faultPartial is the state that holds one of the failures, if an argument can have any.
func (g *guard) faultPartial() []plan.Partial {
	if len(g.faults) == 0 {
		return nil
	}
	return []plan.Partial{{Name: faultState, Function: "min", SQL: "min(" + g.around("CASE "+strings.Join(g.faults, " ")+" END") + ")"}}
}
