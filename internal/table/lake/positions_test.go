package lake

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"
)

// Spark writes one delete file for several data files. iceberg-go's compaction drops
// it with the first of them, which brings back the rows of the others.
func TestASharedDeleteFileStaysUntilItsLastDataFileGoes(t *testing.T) {
	table := createParts(t, openWarehouse(t, t.TempDir(), nil))
	data := slices.Concat(writeParts(t, table, `[{"n": 1}, {"n": 2}]`), writeParts(t, table, `[{"n": 3}, {"n": 4}]`))
	table = commit(t, table, Change{Add: data})

	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, positionDeleteSchema, strings.NewReader(
		fmt.Sprintf(`[{"file_path": %q, "pos": 0}, {"file_path": %q, "pos": 1}]`, data[0].Path(), "file:"+data[1].Path())))
	require.NoError(t, err)
	records, err := array.NewRecordReader(positionDeleteSchema, []arrow.RecordBatch{batch})
	require.NoError(t, err)
	staging, err := table.NewStaging()
	require.NoError(t, err)
	staged := filepath.Join(staging.Dir, "deletes")
	rows, err := WriteParquet(staged, positionDeleteSchema, records)
	require.NoError(t, err)
	p, err := table.partitioning(0)
	require.NoError(t, err)
	shared, err := staging.store(t.Context(), staged, "shared", fileRecord{Rows: rows}, p, nil, iceberg.EntryContentPosDeletes)
	require.NoError(t, err)
	table = commit(t, table, Change{Add: []DataFile{{file: shared.Build()}}})

	table = commit(t, table, Change{Remove: data[:1], Add: writeParts(t, table, `[{"n": 2}]`), Rewrite: true})
	plan, err := table.Plan(t.Context(), table.Head(), Filter{})
	require.NoError(t, err)
	deleted, err := table.Deleted(t.Context(), plan.Tasks)
	require.NoError(t, err)
	require.Equal(t, []int64{1}, slices.Collect(deleted[0].All()))
	require.Empty(t, plan.Tasks[1].PositionDeletes, "a newer file has no older deletes")

	table = commit(t, table, Change{Remove: data[1:]})
	require.Equal(t, "0", table.Head().Summary["total-delete-files"])
}
