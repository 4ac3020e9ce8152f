package job

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"serac/internal/input/decode"
	"serac/internal/input/source"
	"serac/internal/sql/duck"
	"serac/internal/stream/sink"
)

// A database's log leaves out a large value that an update did not change. It is that of the
// row before: an earlier change that waits, or the copy's row. After a change of key, that has the old key.

// completed gives a replica's changes with those values put in. One whose row is not known is rejected.
func (j *Job) completed(ctx context.Context, r *replica, changes string, held *scratch) (string, error) {
	if len(r.omitted) == 0 {
		return changes, nil
	}
	work, key := context.WithoutCancel(ctx), sink.Columns(r.key)
	table, err := held.table(work, j.Conn, "SELECT *, dense_rank() OVER (ORDER BY "+key+") AS serac_key FROM ("+changes+")")
	if err != nil {
		return "", err
	}
	steps, err := Collect(work, j.Conn, "SELECT serac_n, serac_op, serac_key FROM "+table+" ORDER BY serac_n")
	if err != nil {
		return "", err
	}
	numbers, keys := steps[0].(*array.Int64).Int64Values(), steps[2].(*array.Int64).Int64Values()
	t := traceOmitted(numbers, steps[1].(*array.Int8).Int8Values(), keys, r.omitted)
	relation := j.Conn.DB().Register(traceSchema, t.batch())
	defer relation.Close()
	wanted := fmt.Sprintf("SELECT DISTINCT %s, -serac_key AS serac_n FROM %s WHERE -serac_key IN (SELECT source FROM %s)",
		key, table, relation.SQL())
	stored, err := j.findInCopy(ctx, r, r.key, "SELECT "+key+" FROM ("+wanted+")", false, held)
	if err != nil {
		return "", err
	}
	sources := fmt.Sprintf("(FROM %s UNION ALL BY NAME FROM %s JOIN (%s) USING (%s))", table, stored, wanted, key)
	for _, column := range slices.Compact(slices.Sorted(slices.Values(t.columns))) {
		err := j.Conn.Exec(work, fmt.Sprintf("UPDATE %s t SET %s = s.%[2]s FROM %s o JOIN %s s ON s.serac_n = o.source "+
			"WHERE o.number = t.serac_n AND o.col = %d", table, sink.Column(int(column)), relation.SQL(), sources, column))
		if err != nil {
			return "", err
		}
	}
	lost := fmt.Sprintf("serac_n IN (SELECT number FROM %s o ANTI JOIN %s s ON s.serac_n = o.source)", relation.SQL(), sources)
	return "SELECT * EXCLUDE (serac_key) FROM " + table, j.rejectLost(work, r, table, lost)
}

// rejectLost takes the changes that meet a condition out of a table of them.
func (j *Job) rejectLost(ctx context.Context, r *replica, table, lost string) error {
	members := make([]string, len(r.columns))
	for i, column := range r.columns {
		members[i] = duck.Ident(column.Name) + " := " + sink.Column(i)
	}
	rows, err := j.Conn.Strings(ctx, fmt.Sprintf("SELECT serac_n, serac_offset, %s, to_json(struct_pack(%s)) FROM %s WHERE %s ORDER BY 1",
		delivery{origins: r.origins}.origin(), strings.Join(members, ", "), table, lost))
	if err != nil || len(rows) == 0 {
		return err
	}
	var rejected []Rejection
	for _, row := range rows { // DuckDB spelled the numbers
		number, _ := strconv.ParseInt(row[0], 10, 64)
		offset, _ := strconv.ParseInt(row[1], 10, 64)
		reason := r.columns[r.omitted[number][0]].Name + ": the change leaves this large value out, and its row is not known; " +
			"update the value, copy the table again, or give it REPLICA IDENTITY FULL"
		rejected = append(rejected, Rejection{Reject: source.Reject{Offset: offset, Raw: []byte(row[3]), Reason: reason}, Origin: row[2]})
	}
	if err := j.Conn.Exec(ctx, "DELETE FROM "+table+" WHERE "+lost); err != nil {
		return err
	}
	r.stream.State.OnTime -= int64(len(rejected))
	return j.rejectChanges(ctx, r, rejected)
}

// trace says where each omitted value is: in the change with a number, in the copy's row of a negated key, or, for 0, nowhere.
type trace struct {
	numbers, sources []int64
	columns          []int32
}

var traceSchema = arrow.NewSchema([]arrow.Field{
	{Name: "number", Type: arrow.PrimitiveTypes.Int64}, {Name: "source", Type: arrow.PrimitiveTypes.Int64},
	{Name: "col", Type: arrow.PrimitiveTypes.Int32},
}, nil)

func (t trace) batch() arrow.RecordBatch {
	return array.NewRecordBatch(traceSchema, []arrow.Array{
		duck.Wrap(arrow.PrimitiveTypes.Int64, t.numbers), duck.Wrap(arrow.PrimitiveTypes.Int64, t.sources),
		duck.Wrap(arrow.PrimitiveTypes.Int32, t.columns),
	}, int64(len(t.numbers)))
}

// version is a row as it stands: its values are those of one source, but for some columns.
type version struct {
	source int64
	others map[int]int64
}

// traceOmitted walks changes in their order. Their keys are numbered from 1.
func traceOmitted(numbers []int64, ops []int8, keys []int64, omitted map[int64][]int) (t trace) {
	rows := map[int64]version{}
	var previous version
	for i, number := range numbers {
		op := decode.Op(ops[i])
		own, changed := rows[keys[i]]
		if !changed {
			own = version{source: -keys[i]}
		}
		if op != decode.After || i == 0 || decode.Op(ops[i-1]) != decode.Before {
			previous = own
		}
		if !op.Adds() {
			rows[keys[i]] = version{}
			continue
		}
		next := version{source: number}
		for _, column := range omitted[number] {
			source, elsewhere := previous.others[column]
			if !elsewhere {
				source = previous.source
			}
			t.numbers, t.sources, t.columns = append(t.numbers, number), append(t.sources, source), append(t.columns, int32(column))
			if next.others == nil {
				next.others = map[int]int64{}
			}
			next.others[column] = source
		}
		rows[keys[i]] = next
	}
	return t
}
