package catalog

import (
	"fmt"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"
)

func TestMetadataEncodedInPartsIsTheLibrarysAndIsNotParsedAgain(t *testing.T) {
	schema := iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "n", Type: iceberg.PrimitiveTypes.Int64})
	for _, format := range []string{"1", "2", "3"} {
		properties := iceberg.Properties{"format-version": format}
		meta, err := table.NewMetadata(schema, iceberg.UnpartitionedSpec, table.UnsortedSortOrder, "/t", properties)
		require.NoError(t, err)
		for id := int64(1); id < 6; id++ {
			s := &table.Snapshot{
				SnapshotID: id, TimestampMs: time.Now().UnixMilli() + id, ManifestList: fmt.Sprint("/t/", id),
				Summary: &table.Summary{Operation: table.OpAppend, Properties: iceberg.Properties{"note": `<"},`}},
			}
			if format != "1" {
				s.SequenceNumber = id
			}
			if format == "3" {
				s.FirstRowID, s.AddedRows = new(meta.NextRowID()), new(int64(1))
			}
			p := Proposal{Base: Version{Meta: meta, Location: fmt.Sprint("/t/v", id)}, Updates: []table.Update{
				table.NewAddSnapshotUpdate(s), table.NewSetSnapshotRefUpdate("main", id, table.BranchRef, 0, 0, 0),
			}}
			if id > 3 {
				p.Updates = append(p.Updates, table.NewRemoveSnapshotsUpdate([]int64{id - 3}, false))
			}
			p.Next, err = table.UpdateTableMetadata(meta, p.Updates, p.Base.Location)
			require.NoError(t, err)
			got, err := p.marshalNext()
			require.NoError(t, err)
			want, err := Marshal(p.Next)
			require.NoError(t, err)
			require.Equal(t, string(want), string(got))

			meta, err = ParseMetadata(got)
			require.NoError(t, err)
			require.Same(t, p.Next, meta)
			if id == 4 { // as another process would have it
				meta, err = ParseMetadata(append(got, '\n'))
				require.NoError(t, err)
				require.NotSame(t, p.Next, meta)
				require.Equal(t, p.Next.Snapshots(), meta.Snapshots())
			}
		}
	}
}
