package control

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/input/source/kafka"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/job"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

// A copy does not show how far its topic has been read, so Flink also writes each record's offset, to a table that lasts for one
// hand-over. The job goes on from offsets that the copy is sure to cover. To apply a change again does no harm, since there is a key
// and Flink applies only whole rows. So the job can come back however it ended, and even if that table is lost.

var offsetsSchema = arrow.NewSchema([]arrow.Field{
	{Name: "topic_partition", Type: arrow.PrimitiveTypes.Int32, Nullable: true},
	{Name: "record_offset", Type: arrow.PrimitiveTypes.Int64, Nullable: true},
	{Name: "is_change", Type: arrow.FixedWidthTypes.Boolean, Nullable: true},
}, nil)

// copies tells a job that was handed over with a changing source, whatever its file says now.
func (j *Control) copies() bool {
	for _, s := range j.Last.Sources {
		if s.Changes != nil {
			return true
		}
	}
	return false
}

func (j *Control) offsetsIdent() lake.Ident {
	return lake.Ident{Namespace: j.Store.Ident().Namespace, Name: "flink_offsets"}
}

// loadOffsets gives nil if there is no such table.
func (j *Control) loadOffsets(ctx context.Context) (*lake.Table, error) {
	table, err := j.Store.Catalog().Load(ctx, j.offsetsIdent())
	if errors.Is(err, lake.ErrNoTable) {
		return nil, nil
	}
	return table, err
}

func (j *Control) dropOffsets(ctx context.Context) error {
	table, err := j.loadOffsets(ctx)
	if err != nil || table == nil {
		return err
	}
	if table.CheckDeletable() != nil {
		return table.Catalog().Drop(ctx, table.Ident())
	}
	_, err = table.Purge(ctx)
	return err
}

func (j *Control) renewOffsets(ctx context.Context) error {
	if err := j.dropOffsets(ctx); err != nil {
		return err
	}
	_, err := j.Store.Catalog().Create(ctx, j.offsetsIdent(), lake.Definition{Schema: offsetsSchema, Properties: map[string]string{
		"write.metadata.delete-after-commit.enabled": "true", "write.parquet.compression-codec": "zstd",
	}})
	return err
}

// recordsOnFlink is for a status, and is 0 if it cannot be told.
func (j *Control) recordsOnFlink(ctx context.Context) int64 {
	table, _ := j.loadOffsets(ctx)
	return rowsIn(table)
}

// checkpointOf is the last of Flink's checkpoints that a snapshot holds, or 0 if Flink did not write it.
func checkpointOf(snapshot lake.Snapshot) int64 {
	id, _ := strconv.ParseInt(snapshot.Summary["flink.max-committed-checkpoint-id"], 10, 64)
	return id
}

// covered is the newest snapshot of the offsets whose changes are all in the copy, or nil. Each table commits by itself, so after
// a failure the offsets may be some checkpoints ahead. The newest snapshots come first, and handOver is the copy's sequence number then.
func covered(offsets, copied []lake.Snapshot, handOver int64) *lake.Snapshot {
	var reached int64
	for _, snapshot := range copied {
		if reached == 0 && snapshot.Sequence > handOver {
			reached = checkpointOf(snapshot)
		}
	}
	for _, snapshot := range offsets {
		if id := checkpointOf(snapshot); id > 0 && id <= reached {
			return &snapshot
		}
	}
	return nil
}

// takeInChanges moves a changing source's position and counts past the changes that Flink is known to have applied.
func (j *Control) takeInChanges(ctx context.Context, s *job.Stream) error {
	copied, err := j.StoredTable(j.State.Sinks[s.State.Changes.Copy.Sink])
	if err != nil {
		return err
	}
	if err := copied.Reload(ctx); err != nil {
		return err
	}
	if err := copied.Check(ctx); err != nil {
		return err
	}
	if hasAny(*copied.Table.Head(), "total-equality-deletes") {
		j.Log(fmt.Sprintf("%s has Flink's equality deletes, which some engines cannot read. A local run compacts them away in time; "+
			"to do it now: CALL system.rewrite_data_files(table => '%[1]s', options => map('rewrite-all', 'true'))", copied))
	}
	table, err := j.loadOffsets(ctx)
	if err != nil || table == nil {
		return err
	}
	snapshot := covered(checkpoint.Look(table, j.Name).Chain, checkpoint.Look(copied.Table, j.Name).Chain, copied.State.Previous.Sequence)
	if snapshot == nil {
		return nil
	}
	relation, err := tableio.Scan(ctx, j.Conn, table, tableio.ScanOptions{Snapshot: snapshot})
	if err != nil {
		return err
	}
	defer relation.Close()
	// An offset that is there twice means that Flink went back to an older savepoint, and may not have caught up again. Then none counts.
	rows, err := j.Conn.Strings(ctx, "SELECT topic_partition, max(record_offset) + 1, count(*) FILTER (is_change) FROM ("+relation.SQL+") "+
		"GROUP BY 1 QUALIFY bool_and(count(*) = count(DISTINCT record_offset)) OVER ()")
	offsets := map[string]int64{}
	for _, row := range rows { // DuckDB spelled the numbers
		changes, _ := strconv.ParseInt(row[2], 10, 64)
		offsets[partitionName(s, row[0])], _ = strconv.ParseInt(row[1], 10, 64)
		s.State.OnTime += changes
	}
	s.State.Position = kafka.MovedTo(s.State.Position, offsets)
	return err
}

// partitionName is orders/3 for the partition 3.
func partitionName(s *job.Stream, number string) string {
	return strings.TrimSpace(s.Config.Shown["topic"]) + "/" + number
}
