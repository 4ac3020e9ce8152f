package syntax

import (
	"github.com/apache/arrow-go/v18/arrow"
)

// Kind is that of an Expr.
type Kind int

// The kinds.
const (
	// Applied is a function or an operator, with its Name in lower case, and Args.
	Applied Kind = iota
	// Literal has a Value, and its type's word as Name: string, number, bytes, boolean, null, date, time, a timestamp's or interval.
	Literal
	// Reference names a column by its Path, and Star all columns under one.
	Reference
	Star
	Subquery
	// Lambda has its parameters as Path, and its body as its one argument.
	Lambda
	// Opaque is an expression of the default dialect, of which only the Parts with another's meaning are read.
	// Its Value is its last word, if that may be an alias.
	Opaque
	// InLambda is a part of one that stands in a lambda. It has the parameters as Path, and as Args itself and their list,
	// or nothing if it reads a parameter whose type cannot be told.
	InLambda
)

// Expr is an expression as Flink or Spark reads it.
type Expr struct {
	Kind Kind
	Pos  Pos
	// Written is its text, which begins at the offset Start.
	Written     string
	Start       int
	Name, Value string
	Path        []string
	Args        []*Expr
	Parts       []Part
	Query       *Query
	// Type is a cast's, or the one that a JSON function returns.
	Type *Type
	// Units are those of an interval, each in lower case: one, or the two of DAY TO SECOND.
	Units []string
	// Alias is the name that AS gives a field.
	Alias string
	// Clauses has a JSON function's, such as "on error".
	Clauses map[string]*Expr
	// Defined is set if the function is the user's.
	Defined *CreateFunction

	// The rest belong to an aggregate. Nulls is "ignore", "respect" or empty.
	Distinct bool
	Nulls    string
	Filter   *Expr
	Order    []Sort
	Over     *Over
}

// Part is some text, a query in its place, or an expression.
type Part struct {
	Text  Text
	Query *Query
	Expr  *Expr
}

// Type is the target of a cast.
type Type struct {
	Arrow arrow.DataType
	// Length is the number in brackets after text's, bytes' or a time's name, or -1. Padded tells CHAR and BINARY.
	Length int
	Padded bool

	sql string
}

// Sort is an item of ORDER BY. Nulls is "FIRST", "LAST" or empty.
type Sort struct {
	Value      *Expr
	Descending bool
	Nulls      string
}

// Over is a window of rows. Name is the one that it refers to, or in a WINDOW clause, defines.
type Over struct {
	Name      string
	Partition []*Expr
	Order     []Sort
	Frame     []Part
}

// Query is the terms of a query, with the set operators between them.
type Query struct {
	Pos       Pos
	Recursive bool
	With      []Entry
	Terms     []*Term
	Operators []string
	Order     []Sort
	// Limit has what follows ORDER BY.
	Limit Text
}

// Entry is one of a WITH clause. Head is its text up to the query.
type Entry struct {
	Head  Text
	Name  string
	Names []string
	Query *Query
}

// Term is a Query in brackets, Values, or else a SELECT.
type Term struct {
	Pos    Pos
	Query  *Query
	Values [][]*Expr

	Distinct               bool
	Items                  []Item
	From                   []*Source
	Where, Having, Qualify *Expr
	// GroupBy has calls of rollup, cube, "grouping sets" and row among its expressions.
	GroupBy []*Expr
	Windows []*Over
}

// Item is one of a select list, with its alias, or the several of a generator.
type Item struct {
	Value *Expr
	Names []string
}

// Source is an item of FROM: a table with a Name, a Query, a Generator of rows, a join in brackets, or else its Body.
type Source struct {
	Pos Pos
	// Join has the words before it, such as "," or "LEFT JOIN".
	Join      string
	Name      Name
	Query     *Query
	Generator *Expr
	Nested    []*Source
	// Body is the text of a table or table function, with any hint and AS OF a constant. Windowed tells a window function.
	Body     []Part
	Windowed bool
	// AsOf is FOR SYSTEM_TIME AS OF a time of each row.
	AsOf Text
	// Outer keeps a row for which the generator gives none.
	Lateral, Outer, Ordinality bool

	// Reshaped is a MATCH_RECOGNIZE, PIVOT or UNPIVOT of it.
	Reshaped *Reshaped
	Alias    string
	Names    []string
	On       *Expr
	Using    []string
}

// Reshaped is a clause that makes other rows of a table's.
type Reshaped struct {
	// Kind is "match_recognize", "pivot" or "unpivot", and Alias the input's.
	Kind, Alias string
	// Parts is the text of any but a PIVOT.
	Parts []Part
	// A PIVOT computes Measures for each of Values that its Key has.
	Measures, Values []Item
	Key              *Expr
}

// TreeReader reads a text again, as a tree. Its methods return an *Error.
type TreeReader struct {
	Text Text
	// Dialect gives the grammar.
	Dialect Dialect
	// Gained tells the functions that are read in the default dialect. Everything else stays Opaque there.
	Gained func(name string) bool
}

type treeParser struct {
	*parser
	gained func(string) bool
}

func read[T any](r TreeReader, part func(*treeParser) T) (tree T, err error) {
	defer catch(&err)
	o := r.Text.origin
	p := &treeParser{&parser{file: o.file, tokens: o.tokens, dialect: r.Dialect, functions: o.functions}, r.Gained}
	if tree = part(p); !p.done() {
		p.expected("an operator, or the next clause")
	}
	return tree, nil
}

// Query reads a query.
func (r TreeReader) Query() (*Query, error) { return read(r, (*treeParser).query) }

// Sources reads the items of a FROM clause.
func (r TreeReader) Sources() ([]*Source, error) { return read(r, (*treeParser).sources) }

// Expression reads an expression, or a function's body that is a query.
func (r TreeReader) Expression() (*Expr, error) {
	return read(r, func(p *treeParser) *Expr {
		if p.peek(0).isAny("SELECT", "WITH") {
			return &Expr{Kind: Subquery, Pos: p.pos(), Query: p.query()}
		}
		return p.expr()
	})
}

// ParseFormula reads an expression of ours in a dialect.
func ParseFormula(text string, d Dialect) (*Expr, error) {
	file := &File{Text: text}
	tokens, err := d.lex(file, 0, "")
	if err != nil {
		return nil, err
	}
	return TreeReader{Text: Text{origin: &origin{file: file, tokens: tokens}}, Dialect: d}.Expression()
}

// castTarget reads a type.
func (p *parser) castTarget() *Type {
	t := &Type{Length: -1, Padded: p.peek(0).isAny("CHAR", "BINARY")}
	if first := p.at; p.peek(1).is("(") && p.peek(2).kind == numberToken && p.peek(3).is(")") {
		p.at += 2
		t.Length, p.at = p.integer("a length or precision", 0, 1<<31-1), first
	}
	t.Arrow, t.sql = p.dataType()
	p.accept("NOT", "NULL")
	return t
}

// digitsSince finds each "name TIMESTAMP(n)" from a token on.
func (p *parser) digitsSince(first int) map[string]int {
	digits, w := map[string]int{}, words{all: p.tokens}
	for i := first; i < p.at && p.dialect == Flink; i++ {
		if w.word(i).isAny("TIMESTAMP", "TIMESTAMP_LTZ") && w.word(i-1).isName() && w.word(i+1).is("(") && len(w.word(i+2).value) == 1 {
			digits[lower(w.word(i-1))] = int(w.word(i + 2).value[0] - '0')
		}
	}
	return digits
}

// verbatim is the text from a token up to the next one to be read, with the hints after it.
func (p *treeParser) verbatim(first int) (text Text) {
	for _, t := range p.tokens[first:p.at] {
		end, _ := skipSpace(p.file.Text, t.end)
		word := p.copy(t.start, t.end)
		if t.kind == stringToken && p.dialect == Spark {
			word = Generated(Pos{p.file, t.start}, quoteText(t.value))
		}
		if text.pieces = append(text.pieces, word.pieces...); end > t.end {
			text.pieces = append(text.pieces, p.copy(t.end, end).pieces...)
		}
	}
	return text.Wrap("", "\n")
}
