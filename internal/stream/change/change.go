// Package change is what passes from one stage of a job to the next: batches of
// rows with weights. It does no I/O, and knows no stage.
package change

import (
	"context"
	"fmt"
)

// Weight is the column of a weighted batch: +1 for a row that is added, and -1 for one that is taken back.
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

// Through gives the changes to a query that treats each row by itself. query spells it over some rows.
func (b Batch) Through(query func(rows string) string) Batch {
	if !b.Weighted {
		b.Rows = query(b.Rows)
		return b
	}
	signed := func(weight int) string {
		rows := fmt.Sprintf("SELECT * EXCLUDE (%s) FROM (%s) WHERE %[1]s = %[3]d", Weight, b.Rows, weight)
		return fmt.Sprintf("SELECT *, %d::TINYINT AS %s FROM (%s)", weight, Weight, query(rows))
	}
	b.Rows = signed(-1) + " UNION ALL " + signed(+1)
	return b
}
