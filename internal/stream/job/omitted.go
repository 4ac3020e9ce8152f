package job

import (
	"context"
	"fmt"
	"maps"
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
	stored, err := j.rowsBefore(ctx, r, table, held)
	if err != nil {
		return "", err
	}
	steps, err := Collect(work, j.Conn, fmt.Sprintf("SELECT serac_n, serac_op, serac_key, "+
		"CASE WHEN -serac_key IN (SELECT serac_n FROM %s) THEN -serac_key ELSE 0 END FROM %s ORDER BY serac_n", stored, table))
	if err != nil {
		return "", err
	}
	int64s := func(i int) []int64 { return steps[i].(*array.Int64).Int64Values() }
	t := traceOmitted(int64s(0), steps[1].(*array.Int8).Int8Values(), int64s(2), int64s(3), r.omitted)
	relation := j.Conn.DB().Register(traceSchema, t.batch())
	defer relation.Close()
	sources := fmt.Sprintf("(FROM %s UNION ALL BY NAME FROM %s)", table, stored)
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

// rowsBefore is a FROM item with the copy's rows that a table of changes may need values of. Each has its negated key as serac_n.
func (j *Job) rowsBefore(ctx context.Context, r *replica, table string, held *scratch) (string, error) {
	numbers, key := slices.Collect(maps.Keys(r.omitted)), sink.Columns(r.key)
	schema := arrow.NewSchema(traceSchema.Fields()[:1], nil)
	partial := j.Conn.DB().Register(schema,
		array.NewRecordBatch(schema, []arrow.Array{duck.Wrap(arrow.PrimitiveTypes.Int64, numbers)}, int64(len(numbers))))
	*held = append(*held, partial.Close)
	wanted := fmt.Sprintf("(SELECT DISTINCT %s, -serac_key AS serac_n FROM %s WHERE serac_n + (serac_op = %d)::INT IN (FROM %s))",
		key, table, decode.Before, partial.SQL())
	stored, err := j.findInCopy(ctx, r, r.key, "SELECT "+key+" FROM "+wanted, false, held)
	return fmt.Sprintf("(FROM %s JOIN %s USING (%s))", stored, wanted, key), err
}

// ValueLost ends the reason of a change that was rejected as a decoded row, and so cannot be read again.
const ValueLost = ": the change leaves this large value out, and its row is not known; " +
	"update the value, copy the table again, or give it REPLICA IDENTITY FULL"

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
		reason := r.columns[r.omitted[number][0]].Name + ValueLost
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

// traceOmitted walks changes in their order. Their keys are numbered from 1, and stored has the source of each one's row in the copy.
func traceOmitted(numbers []int64, ops []int8, keys, stored []int64, omitted map[int64][]int) (t trace) {
	rows := map[int64]version{}
	var previous version
	for i, number := range numbers {
		op := decode.Op(ops[i])
		own, changed := rows[keys[i]]
		if !changed {
			own = version{source: stored[i]}
		}
		// If the new key has a row, the change has come twice, and the old key may be another row's by now.
		if op != decode.After || i == 0 || decode.Op(ops[i-1]) != decode.Before || own.source != 0 {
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
