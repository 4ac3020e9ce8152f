package window

import (
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"serac/internal/base/eventtime"
	"serac/internal/sql/duck"
)

// Finding sessions by hashing their keys takes a tenth of the time of the macro's
// three sorts, but cannot spill. Past these bounds, the macro does it.
const (
	mostHashedRows     = 1 << 21
	mostHashedKeyBytes = 32 << 20
)

var boundsSchema = arrow.NewSchema([]arrow.Field{
	{Name: "serac_first", Type: arrow.PrimitiveTypes.Int64}, {Name: "serac_end", Type: arrow.PrimitiveTypes.Int64},
}, nil)

// tag sets s.tagged to the slot's rows with their sessions' bounds. release must follow.
func (s *slot) tag(ctx context.Context) error {
	if s.rows <= s.mostHashed {
		spans, keys, fits, err := s.spans(ctx)
		if err != nil {
			return err
		}
		if fits {
			starts, ends := eventtime.Sessions(spans, keys, s.window.Size)
			columns := []arrow.Array{duck.Wrap(arrow.PrimitiveTypes.Int64, starts), duck.Wrap(arrow.PrimitiveTypes.Int64, ends)}
			s.bounds = s.conn.DB().Register(boundsSchema, array.NewRecordBatch(boundsSchema, columns, int64(len(spans))))
			s.tagged = "(FROM " + s.table + " POSITIONAL JOIN " + s.bounds.SQL() + ")"
			return nil
		}
	}
	s.tagged = s.table + "_sessions"
	return s.conn.Exec(ctx, fmt.Sprintf("CREATE OR REPLACE TABLE %s AS SELECT * FROM serac_sessions('%s', %d)", s.tagged, s.table, s.window.Size))
}

// spans reads the slot in the order of its rows, and numbers its keys. Sort keys
// are equal exactly when DuckDB would put their values in one partition. The empty
// text keeps the sort key of a small type from being a number.
func (s *slot) spans(ctx context.Context) (spans []eventtime.Span, keys int, fits bool, err error) {
	rows, err := s.conn.Query(ctx, "SELECT create_sort_key(serac_key, 'ASC NULLS LAST', '', 'ASC NULLS LAST'), epoch_us(serac_time), serac_last FROM "+s.table)
	if err != nil {
		return nil, 0, false, err
	}
	defer rows.Close()
	spans, numbers := make([]eventtime.Span, 0, s.rows), newNumbering(int(s.rows))
	for rows.Next() && len(numbers.bytes) <= mostHashedKeyBytes {
		batch := rows.RecordBatch()
		sortKeys, lasts := batch.Column(0).(*array.Binary), batch.Column(2).(*array.Int64).Int64Values()
		for i, first := range batch.Column(1).(*array.Int64).Int64Values() {
			spans = append(spans, eventtime.Span{First: first, Last: lasts[i], Key: numbers.of(sortKeys.Value(i))})
		}
	}
	return spans, numbers.count(), int64(len(spans)) == s.rows, rows.Err()
}

func (s *slot) release(ctx context.Context) error {
	tagged, bounds := s.tagged, s.bounds
	if s.tagged, s.bounds = "", nil; bounds != nil {
		bounds.Close()
	} else if tagged != "" {
		return s.conn.Exec(ctx, "DROP TABLE IF EXISTS "+tagged)
	}
	return nil
}

// panePartials groups a batch by key and by panes one gap wide. The rows of such a
// pane are all in one session, so that needs no sort.
func (s *slot) panePartials(columns, alias string) string {
	pane, _ := s.paneOf(eventtime.Grid{Width: s.window.Size})
	return fmt.Sprintf(`SELECT %s AS serac_time, serac_last, * EXCLUDE (serac_p, serac_first, serac_last)
		FROM (SELECT %s AS serac_p, serac_key%s, min(epoch_us(serac_time)) AS serac_first, max(epoch_us(serac_time)) AS serac_last
			FROM (%s)%s%s)`, s.timeAt("serac_first"), pane, columns, s.input, alias, s.groupBy(2))
}

// mergeSessions leaves one partial for each session and key.
func (s *slot) mergeSessions(ctx context.Context, columns string) error {
	if err := s.tag(ctx); err != nil {
		return err
	}
	err := s.rewrite(ctx, fmt.Sprintf("SELECT %s AS serac_time, serac_end - %d AS serac_last, serac_key%s FROM %s%s",
		s.timeAt("serac_first"), s.window.Size, columns, s.tagged, s.groupBy(3)))
	if err != nil {
		return err
	}
	return s.release(ctx)
}
