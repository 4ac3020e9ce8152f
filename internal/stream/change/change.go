// Package change is what passes from one stage of a job to the next: batches of
// rows with weights. It does no I/O, and knows no stage.
package change

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"serac/internal/sql/duck"
)

// Weight is the column of a weighted batch: +1 for a row that is added, and -1 for one that is taken back.
// Where rows are netted or kept, it says how many equal ones a row stands for.
const Weight = "serac_weight"

// Batch is some changes to one relation. Batches apply in the order in which they are emitted.
type Batch struct {
	// Rows is a SELECT with the relation's columns. It is valid only during the call that is given it.
	Rows string
	// Weighted says that Weight follows them. Otherwise every row is added.
	Weighted bool
	// Late says that the rows came behind the watermark, so that no window counts them before a fold.
	Late bool
	// Recurs says that the same SELECT will come again with other rows, so that its plan is worth keeping.
	Recurs bool
}

// Emit takes a batch.
type Emit func(context.Context, Batch) error

// Weigh gives each row of a query one weight.
func Weigh(rows string, weight int) string {
	return fmt.Sprintf("SELECT *, %d::INTEGER AS %s FROM (%s)", weight, Weight, rows)
}

// WithWeights is the same changes as a weighted batch.
func (b Batch) WithWeights() Batch {
	if !b.Weighted {
		b.Rows, b.Weighted = Weigh(b.Rows, 1), true
	}
	return b
}

// Through gives the changes to a query that treats each row by itself. query spells it over some rows.
func (b Batch) Through(query func(rows string) string) Batch {
	if !b.Weighted {
		b.Rows = query(b.Rows)
		return b
	}
	signed := func(weight int) string {
		return Weigh(query(fmt.Sprintf("SELECT * EXCLUDE (%s) FROM (%s) WHERE %[1]s = %[3]d", Weight, b.Rows, weight)), weight)
	}
	b.Rows = signed(-1) + " UNION ALL " + signed(+1)
	return b
}

// Net adds up the weights of the rows that agree in some columns, and leaves out those that come to nothing.
// Values that are equal and yet differ stay apart, as the two zeros do. collated says that texts may be such.
func Net(columns []duck.Column, weighted string, collated bool) string {
	var names, groups []string
	for _, column := range columns {
		name := duck.Ident(column.Name)
		names = append(names, name)
		switch {
		case column.Type.Name == "DOUBLE" || column.Type.Name == "FLOAT":
			groups = append(groups, fmt.Sprintf("%s = 0 AND signbit(%[1]s)", name))
		case !Exact(column.Type, collated):
			groups = append(groups, "encode(CAST("+name+" AS VARCHAR))")
		}
	}
	return fmt.Sprintf("SELECT * FROM (SELECT %s, sum(%s)::INTEGER AS %[2]s FROM (%s) GROUP BY %s) WHERE %[2]s <> 0",
		strings.Join(names, ", "), Weight, weighted, strings.Join(slices.Concat(names, groups), ", "))
}

var exactTypes = strings.Fields(`BOOLEAN TINYINT SMALLINT INTEGER BIGINT HUGEINT UTINYINT USMALLINT UINTEGER UBIGINT DECIMAL
	DATE TIME TIMESTAMP TIMESTAMPTZ BLOB UUID LIST STRUCT`)

// Exact tells a type that has no two values which are equal and yet differ, as a collation, a float or an interval can make them.
func Exact(t duck.Type, collated bool) bool {
	inexact := func(child duck.Column) bool { return !Exact(child.Type, collated) }
	return t.Name == "VARCHAR" && !collated || slices.Contains(exactTypes, t.Name) && !slices.ContainsFunc(t.Children, inexact)
}

// Singly gives netted rows as often as their weights say, with weights of 1 and -1.
func Singly(netted string) string {
	return fmt.Sprintf("SELECT * FROM (%s) WHERE abs(%s) = 1 UNION ALL SELECT * EXCLUDE (serac_copy) REPLACE (sign(%[2]s) AS %[2]s) "+
		"FROM (SELECT *, unnest(range(abs(%[2]s))) AS serac_copy FROM (%[1]s) WHERE abs(%[2]s) > 1)", netted, Weight)
}

// Added gives the netted rows with a positive weight as often as that says, and without it.
func Added(netted string) string {
	return fmt.Sprintf("SELECT * EXCLUDE (%s) FROM (%s) WHERE %[1]s > 0", Weight, Singly(netted))
}
