package shadow

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/sql/duck"
	"serac/internal/sql/syntax"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

// Runs is the table of verdicts, in the catalog of each table that is compared.
var Runs = lake.Ident{Namespace: []string{"serac_shadow"}, Name: "runs"}

// Record appends a verdict to Runs, and sets its Days.
func Record(ctx context.Context, conn *duck.Conn, t *lake.Table, r *Result, at time.Time) error {
	var snapshot lake.Value
	if r.Snapshot != nil {
		snapshot = *r.Snapshot
	}
	text, long := arrow.BinaryTypes.String, arrow.PrimitiveTypes.Int64
	var fields []arrow.Field
	var values []string
	for _, column := range []struct {
		name  string
		t     arrow.DataType
		value lake.Value
	}{
		{"checked_at", syntax.Instant, at.UnixMicro()}, {"table_name", text, r.Table}, {"folder", text, r.Folder},
		{"equal", arrow.FixedWidthTypes.Boolean, r.Equal},
		{"partitions", long, int64(r.Partitions)}, {"differing_partitions", long, int64(len(r.Differences))},
		{"folder_rows", long, r.FolderRows}, {"table_rows", long, r.TableRows}, {"condition", text, r.Where},
		{"not_compared", text, strings.Join(r.NotCompared, ", ")}, {"snapshot_id", long, snapshot}, {"table_uuid", text, t.UUID()},
	} {
		fields = append(fields, arrow.Field{Name: column.name, Type: column.t, Nullable: true})
		values = append(values, tableio.Literal(column.t, column.value))
	}
	var runs *lake.Table
	err := lake.Retry(ctx, func() (err error) {
		runs, err = t.Catalog().Load(ctx, Runs)
		if errors.Is(err, lake.ErrNoTable) {
			runs, err = t.Catalog().Stage(ctx, Runs, lake.Definition{Schema: arrow.NewSchema(fields, nil)})
		}
		var change lake.Change
		if err == nil {
			change.Add, err = tableio.Write(ctx, conn, runs, "SELECT "+strings.Join(values, ", "), tableio.WriteOptions{})
		}
		if err == nil {
			runs, err = runs.Land(ctx, change)
		}
		if errors.Is(err, lake.ErrTableExists) {
			return lake.ErrConflict // another run was quicker
		}
		return err
	})
	if err == nil {
		r.Days, err = equalDays(ctx, conn, runs, t.UUID(), r.Folder)
	}
	if err != nil {
		return fmt.Errorf("keep the verdict in %s: %w", Runs, err)
	}
	return nil
}

// equalDays counts back from the latest run, over the calendar days of the session's
// zone, to the last difference or the first day with no run.
func equalDays(ctx context.Context, conn *duck.Conn, runs *lake.Table, uuid, folder string) (int, error) {
	scan, err := tableio.Scan(ctx, conn, runs, tableio.ScanOptions{})
	if err != nil {
		return 0, err
	}
	defer scan.Close()
	days, err := conn.Int(ctx, fmt.Sprintf(`WITH ours AS (FROM (%s) WHERE table_uuid = %s AND folder = %s),
		days AS (SELECT DISTINCT CAST(checked_at AS DATE) AS day FROM ours
			WHERE checked_at > coalesce((SELECT max(checked_at) FROM ours WHERE NOT equal), '-infinity'))
		SELECT count(*) FROM (FROM days QUALIFY max(day) OVER () - day = row_number() OVER (ORDER BY day DESC) - 1)`,
		scan.SQL, duck.Literal(uuid), duck.Literal(folder)))
	return int(days), err
}
