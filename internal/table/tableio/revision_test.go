package tableio

import (
	"testing"

	"github.com/stretchr/testify/require"

	"serac/internal/table/lake"
)

func TestALaterLayerOfAnUpsertWins(t *testing.T) {
	f := newFixture(t)
	for name, properties := range map[string]map[string]string{
		"positions": {}, "vectors": {"format-version": "3"}, "copies": {"write.merge.mode": "copy-on-write"},
	} {
		rows := func(ids, version string) string {
			return "SELECT 'it''s ' || id AS k, DATE '2026-01-01' + id % 2 AS d, '" + version + "' AS v FROM unnest([" + ids + "]) u(id)"
		}
		table := f.create(name, rows("1, 2, 3, 4", "old"), lake.Definition{Key: []string{"k", "d"}, Properties: properties})
		var layers []Layer
		for _, query := range []string{rows("2, 3, 5", "first"), rows("6", "lost"), rows("3, 6", "second")} {
			files, err := Write(t.Context(), f.conn, table, query, WriteOptions{})
			require.NoError(t, err)
			layers = append(layers, Layer{Key: table.Key(), Files: files})
		}
		revision := Revise(table, lake.Change{})
		require.NoError(t, revision.Apply(t.Context(), f.conn, layers...))
		change, err := revision.Change(t.Context(), f.conn)
		require.NoError(t, err)
		got, err := f.conn.Text(t.Context(), "SELECT string_agg(v, ' ' ORDER BY k) FROM ("+f.scan(f.commit(table, change), ScanOptions{}).SQL+")")
		require.NoError(t, err)
		require.Equal(t, "old first second old first second", got, name)
	}
}
