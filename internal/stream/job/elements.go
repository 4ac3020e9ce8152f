package job

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"serac/internal/base/eventtime"
	"serac/internal/sql/duck"
)

// A rejected element is stored as its row in JSON, since its record's bytes would be copied for each, and
// would bring the good elements back when replayed. A record with no good element keeps its own bytes.

// rejectElements fills in the rejections of a piece's rows, which are in order. judged is those rows.
func (s *Stream) rejectElements(
	ctx context.Context, conn *duck.Conn, in Input, judged arrow.RecordBatch, refused []Rejection,
) ([]Rejection, error) {
	s.batch.Set(judged)
	defer s.batch.Set()
	columns, err := Collect(ctx, conn, fmt.Sprintf("SELECT %s, to_json(serac_row)::VARCHAR FROM (SELECT %s FROM %s WHERE serac_verdict = "+
		"%d) AS serac_row",
		ElementColumn, casts(s.expansion.numberFirst()), s.batch.SQL(), eventtime.Rejected))
	if err != nil {
		return nil, err
	}
	numbers, texts := columns[0].(*array.Int32), columns[1].(*array.String)
	var rejected []Rejection
	for i := 0; i < len(refused); i++ {
		r := refused[i]
		r.Raw, r.Reason = []byte(texts.Value(i)), fmt.Sprintf("element %d: %s", numbers.Value(i), r.Reason)
		if whole := in.of.wholeRecord(refused[i:]); numbers.Value(i) == 1 && whole > 0 {
			r.Raw, r.Reason = bytes.Clone(in.of.raw(int(in.of.record[r.row]))), "no element is good; "+r.Reason
			i += whole - 1
		}
		rejected = append(rejected, r)
	}
	return rejected, nil
}

// wholeRecord counts the first of some rejections if they are of every row from there to the end of its record, or is 0.
func (of *elementsOf) wholeRecord(refused []Rejection) int {
	if of.record == nil { // they were replayed
		return 0
	}
	first := refused[0].row
	end, _ := slices.BinarySearch(of.record, of.record[first]+1)
	if rows := end - first; rows <= len(refused) && refused[rows-1].row == end-1 {
		return rows
	}
	return 0
}

func (e *Expansion) numberFirst() []duck.Column {
	last := len(e.columns) - 1
	return slices.Concat(e.columns[last:], e.columns[:last])
}

// RejectedElement spells two values of a row of a rejected table: whether it is of one
// element, and then that element's row as a struct, which is NULL if it does not fit the columns.
func (e *Expansion) RejectedElement(raw, reason string) (is, row string) {
	is = fmt.Sprintf(`(starts_with(%s, 'element ') AND %s[:12] = '{"%s":'::BLOB)`, reason, raw, ElementColumn)
	t := duck.Type{Name: "STRUCT", Children: e.columns}
	return is, fmt.Sprintf("TRY(decode(%s)::JSON::%s::%s)", raw, blobsAsText(t).SQL(), t.SQL())
}

// blobsAsText is a type as its JSON is read. DuckDB escapes bytes on the way there, and unescapes them only from text.
func blobsAsText(t duck.Type) duck.Type {
	if t.Name == "BLOB" {
		return duck.Type{Name: "VARCHAR"}
	}
	t.Children = slices.Clone(t.Children)
	for i := range t.Children {
		t.Children[i].Type = blobsAsText(t.Children[i].Type)
	}
	return t
}

// SavedSchema is that of the rows that TakeSaved takes. Those of a source that unnests
// are elements, or else whole records, which have no ElementColumn.
func (s *Stream) SavedSchema() *arrow.Schema {
	if s.expansion == nil {
		return s.Config.Columns
	}
	return s.expansion.saved
}

// TakeSaved is TakeIn for rows that come from the job's own tables.
func (r *Intake) TakeSaved(ctx context.Context, s *Stream, in Input) error {
	e, rows := s.expansion, int(in.Rows.NumRows())
	if e == nil || rows == 0 {
		_, err := r.TakeIn(ctx, s, in)
		return err
	}
	numbers := in.Rows.Column(int(in.Rows.NumCols()) - 1)
	for from, to := 0, 0; from < rows; from = to {
		for to < rows && numbers.IsNull(to) == numbers.IsNull(from) {
			to++
		}
		run, slice := in, in.Rows.NewSlice(int64(from), int64(to))
		run.Offsets, run.Raw = in.Offsets[from:to], func(row int) []byte { return in.Raw(from + row) }
		if to < rows {
			run.Rejected = nil
		}
		var err error
		if numbers.IsNull(from) {
			run.Rows = array.NewRecordBatch(s.Config.Columns, slice.Columns()[:s.Config.Columns.NumFields()], slice.NumRows())
		} else {
			saved := r.Conn.DB().Register(e.saved, slice)
			run.of = &elementsOf{}
			run.Rows, err = e.rows(context.WithoutCancel(ctx), r.Conn, "SELECT "+casts(e.columns)+" FROM "+saved.SQL(), to-from)
			saved.Close()
		}
		if err != nil {
			return err
		}
		if _, err := r.TakeIn(ctx, s, run); err != nil {
			return err
		}
	}
	return nil
}
