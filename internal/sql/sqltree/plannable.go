package sqltree

import (
	"context"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"serac/internal/sql/duck"
	"serac/internal/sql/syntax"
)

// Plannable respells a query that DuckDB's planner would get wrong, or take too long over.
// Any other is returned as it is. One with a long chain of conditions loses its places in the user's file.
func Plannable(ctx context.Context, conn *duck.Conn, text syntax.Text) (syntax.Text, error) {
	lower := strings.ToLower(text.String())
	if strings.Contains(lower, "parquet") {
		tree, err := Parse(ctx, conn, text)
		if err != nil {
			return text, err
		}
		text = text.Replace(keepNaN(text, tree)...)
	}
	if len(connective.FindAllStringIndex(lower, longChain)) < longChain {
		return text, nil
	}
	tree, err := Parse(ctx, conn, text)
	if err != nil {
		return text, err
	}
	r := regrouping{text: text}
	r.group, err = ParseGenerated(ctx, conn, "SELECT CASE WHEN true THEN true ELSE false END")
	if err != nil {
		return text, err
	}
	r.visit(tree, false)
	if r.err != nil || !r.changed {
		return text, r.err
	}
	sql, err := SQL(ctx, conn, tree)
	return syntax.Generated(text.Pos(0), sql), err
}

// PlannableSQL is Plannable for a query of our own.
func PlannableSQL(ctx context.Context, conn *duck.Conn, sql string) (string, error) {
	text, err := Plannable(ctx, conn, syntax.Generated(syntax.Pos{}, sql))
	return text.String(), err
}

// PlannableCondition is Plannable for a condition of which only being true matters.
func PlannableCondition(ctx context.Context, conn *duck.Conn, condition syntax.Text) (syntax.Text, error) {
	return plannablePart(ctx, conn, "SELECT 1 WHERE ", condition)
}

// PlannableValue is Plannable for an expression.
func PlannableValue(ctx context.Context, conn *duck.Conn, value syntax.Text) (syntax.Text, error) {
	return plannablePart(ctx, conn, "SELECT ", value)
}

func plannablePart(ctx context.Context, conn *duck.Conn, before string, part syntax.Text) (syntax.Text, error) {
	query := part.Wrap(before+"(", "\n)")
	respelled, err := Plannable(ctx, conn, query)
	if err != nil || respelled.String() == query.String() {
		return part, err
	}
	return respelled.Slice(len(before), len(respelled.String())), nil
}

var parquetName = regexp.MustCompile(`(?i)\.parquet(\.gz|\.zst)?$|\.parquet\?`)

// keepNaN tells every read of Parquet files that their bounds may leave NaN out, as most writers'
// do. DuckDB otherwise skips or passes whole row groups by them, and answers max() from them.
func keepNaN(text syntax.Text, tree Node) (edits []syntax.Edit) {
	const option = "can_have_nan"
	for _, t := range Tables(tree) {
		name := t.Node.Text("table_name")
		start, _ := t.Node.Span()
		if t.CTE != nil || start < 0 || len(t.Path()) != 1 || !parquetName.MatchString(name) {
			continue
		}
		if !strings.ContainsAny(name, "*?[") { // as DuckDB names the file's rows
			t.Node["table_name"], _, _ = strings.Cut(strings.TrimLeft(filepath.Base(name), "."), ".")
		}
		edits = append(edits, t.Replace(text, syntax.Generated(text.Pos(start), "read_parquet("+duck.Literal(name)+", "+option+" = true)")))
	}
	tree.Walk(func(n Node) bool {
		name := strings.ToLower(n.Child("function").Text("function_name"))
		start, _ := n.Span()
		if n.Type() != "TABLE_FUNCTION" || start < 0 || name != "read_parquet" && name != "parquet_scan" {
			return true
		}
		arguments, end := syntax.ArgumentsAt(text, start)
		given := slices.ContainsFunc(arguments, func(a syntax.Argument) bool {
			return a.Name == option || strings.HasPrefix(strings.ToLower(a.Value.String()), option)
		})
		if len(arguments) > 0 && !given {
			added := ", " + option + " = true"
			if strings.HasSuffix(strings.TrimSpace(text.String()[:end-1]), ",") {
				added = added[1:]
			}
			edits = append(edits, syntax.Edit{Start: end - 1, End: end - 1, With: syntax.Generated(text.Pos(start), added)})
		}
		return true
	})
	return edits
}

// DuckDB's planner compares each term of a chain of ANDs or ORs with every other. So a long
// chain is cut into groups, each inside a CASE that the planner does not open.
const (
	longChain = 128
	groupSize = 16
	// mostTerms limits a chain that cannot be cut, because a CASE would make its NULL false.
	mostTerms = 1000
	// mostGrouped limits one that can: each term still takes the planner a millisecond and 100 KB.
	mostGrouped = 10_000
)

const useIn = "list the values with IN, as in (a, b) IN ((1, 2), (3, 4))"

// refuseEndless finds by its words a query that is past the limit, since even its parse tree would take seconds.
func refuseEndless(text syntax.Text) error {
	sql := text.String()
	if len(sql) < mostGrouped*len(" AND OR") {
		return nil
	}
	counts := map[string]int{}
	for _, name := range syntax.Names(sql) {
		counts[strings.ToLower(name[0])]++
	}
	if min(counts["and"], counts["or"]) < mostGrouped {
		return nil
	}
	return syntax.Errorf(text.Pos(0), "this statement has %d ORs of ANDs, and the limit is %d; %s", counts["or"]+1, mostGrouped, useIn)
}

var connective = regexp.MustCompile(`\b(and|or)\b`)

// choosing names the fields that hold a condition which only chooses rows.
var choosing = []string{"where_clause", "having", "qualify", "condition", "when_expr"}

type regrouping struct {
	text    syntax.Text
	group   Node // a query with the CASE
	changed bool
	err     error
}

// visit is told whether a node only chooses rows, so that NULL and false come to the same.
func (r *regrouping) visit(n Node, chooses bool) {
	if chooses {
		negateTerms(n)
	}
	terms := n.List("children")
	if n.Class() == "CONJUNCTION" && chooses {
		for _, term := range terms {
			r.visit(term, true)
		}
		r.regroup(n, terms)
		return
	}
	if n.Type() == "CONJUNCTION_OR" && len(terms) > mostTerms && slices.ContainsFunc(terms, isChain) {
		r.refuse(n, "this OR has %d terms, and outside a plain WHERE, ON or WHEN it can have %d", len(terms), mostTerms)
		return
	}
	rest := Node{}
	for key, value := range n {
		if condition := n.Child(key); condition != nil && slices.Contains(choosing, key) {
			r.visit(condition, true)
		} else {
			rest[key] = value
		}
	}
	for _, child := range rest.Children() {
		r.visit(child, false)
	}
}

func (r *regrouping) refuse(chain Node, format string, args ...any) {
	r.err = syntax.Errorf(r.text.Pos(chain.Start()), format+"; "+useIn, args...)
}

// negateTerms turns NOT before a long chain into a chain of NOTs.
func negateTerms(n Node) {
	inner := n.List("children")
	if n.Type() != "OPERATOR_NOT" || !isChain(inner[0]) || len(inner[0].List("children")) < longChain {
		return
	}
	chain, terms := inner[0], inner[0].List("children")
	for i, term := range terms {
		terms[i] = maps.Clone(n)
		terms[i].SetList("children", term)
	}
	chain["type"] = map[string]string{"CONJUNCTION_OR": "CONJUNCTION_AND", "CONJUNCTION_AND": "CONJUNCTION_OR"}[chain.Type()]
	chain.SetList("children", terms...)
	n.Become(chain)
}

func isChain(n Node) bool { return n.Class() == "CONJUNCTION" }

func (r *regrouping) regroup(chain Node, terms []Node) {
	var plain, costly []Node
	for _, term := range terms {
		// Equalities cost little, and the planner needs them for joins and to skip row groups.
		if term.Type() == "COMPARE_EQUAL" || term.Class() == "SUBQUERY" {
			plain = append(plain, term)
		} else {
			costly = append(costly, term)
		}
	}
	if len(costly) < longChain {
		return
	}
	if len(costly) > mostGrouped {
		r.refuse(chain, "this condition has %d terms, and the limit is %d", len(costly), mostGrouped)
		return
	}
	for len(costly) > groupSize {
		var groups []Node
		for part := range slices.Chunk(costly, groupSize) {
			inner := Node{"class": "CONJUNCTION", "type": chain.Type(), "alias": ""}
			inner.SetList("children", part...)
			group := r.group.List("select_list")[0].Clone()
			group.List("case_checks")[0]["when_expr"] = inner
			groups = append(groups, group)
		}
		costly = groups
	}
	chain.SetList("children", append(plain, costly...)...)
	r.changed = true
}
