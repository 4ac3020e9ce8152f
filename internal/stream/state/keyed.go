package state

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"serac/internal/sql/duck"
)

// indexedRows is the size from which a run is read by an index. A smaller one is quicker to scan.
const indexedRows = 1 << 14

// index has, for each row of a run, 32 bits of its key's hash and then its number, in order.
// DuckDB's own index would take 38 bytes a row, and cannot spill either.
type index []uint64

const hashOfKey = "(hash(" + Key + ") >> 32)::BIGINT"

// Gather fills a table with every row of the keys that a query has. Rows of a few other keys may come too, all of each.
func (s *Store) Gather(ctx context.Context, table, keys string) error {
	found, err := Integers(ctx, s.conn, "SELECT DISTINCT "+hashOfKey+" FROM ("+keys+")")
	if err != nil {
		return err
	}
	var parts []string
	var relations []*duck.Relation
	defer func() {
		for _, relation := range relations {
			relation.Close()
		}
	}()
	among := func(rows, value string, values []int64) {
		schema := arrow.NewSchema([]arrow.Field{{Name: "n", Type: arrow.PrimitiveTypes.Int64}}, nil)
		batch := array.NewRecordBatch(schema, []arrow.Array{duck.Wrap(arrow.PrimitiveTypes.Int64, values)}, int64(len(values)))
		relation := s.conn.DB().Register(schema, batch)
		relations = append(relations, relation)
		parts = append(parts, fmt.Sprintf("SELECT * EXCLUDE (serac_row) FROM (%s) WHERE %s IN (FROM %s)", rows, value, relation.SQL()))
	}
	numbered := func(rows string) string { return strings.Replace(rows, "*", "*, rowid AS serac_row", 1) }
	for _, r := range s.runs {
		if r.stored < indexedRows || s.hasColumn("rowid") {
			among(numbered(s.live(r)), hashOfKey, found[0])
			continue
		}
		rows, err := s.find(ctx, r, found[0])
		if err != nil {
			return err
		}
		if len(rows) > 0 {
			among(numbered(s.live(r)), "serac_row", rows)
		}
	}
	among(numbered("SELECT * FROM "+s.head), hashOfKey, found[0])
	return s.conn.Exec(ctx, "CREATE OR REPLACE TABLE "+table+" AS "+strings.Join(parts, " UNION ALL "))
}

func (s *Store) hasColumn(name string) bool {
	return slices.ContainsFunc(s.columns, func(c duck.Column) bool { return strings.EqualFold(c.Name, name) })
}

// find gives the numbers of a run's rows whose keys have some hashes.
func (s *Store) find(ctx context.Context, r *run, hashes []int64) (rows []int64, err error) {
	if err := s.sort(ctx, r); err != nil {
		return nil, err
	}
	if r.index == nil {
		if r.index, err = s.indexOf(ctx, r); err != nil {
			return nil, err
		}
	}
	for _, hash := range hashes {
		at, _ := slices.BinarySearch(r.index, uint64(hash)<<32)
		for ; at < len(r.index) && r.index[at]>>32 == uint64(hash); at++ {
			rows = append(rows, int64(uint32(r.index[at])))
		}
	}
	return rows, nil
}

func (s *Store) indexOf(ctx context.Context, r *run) (index, error) {
	rows, err := s.conn.Query(ctx, "SELECT "+hashOfKey+", rowid FROM "+r.table)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	entries := make(index, 0, r.stored)
	for rows.Next() {
		numbers := rows.RecordBatch().Column(1).(*array.Int64).Int64Values()
		for i, hash := range rows.RecordBatch().Column(0).(*array.Int64).Int64Values() {
			entries = append(entries, uint64(hash)<<32|uint64(numbers[i]))
		}
	}
	slices.Sort(entries)
	return entries, rows.Err()
}

// Integers runs a query of BIGINT columns, and gives each column. What stands for a NULL is undefined.
func Integers(ctx context.Context, conn *duck.Conn, sql string) ([][]int64, error) {
	rows, err := conn.Query(ctx, sql)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	columns := make([][]int64, len(rows.Columns()))
	for rows.Next() {
		for i, column := range rows.RecordBatch().Columns() {
			columns[i] = append(columns[i], column.(*array.Int64).Int64Values()...)
		}
	}
	return columns, rows.Err()
}
