package checkpoint

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/internal/table/lake"
)

func TestACheckpointOfANewerFormatIsRefused(t *testing.T) {
	ctx, warehouse := t.Context(), t.TempDir()
	catalog, err := lake.Open("local", map[string]string{"type": "hadoop", "warehouse": warehouse}, lake.Options{})
	require.NoError(t, err)
	s := Open(catalog, "clicks", filepath.Join(t.TempDir(), "parts"))
	require.NoError(t, s.Discard())
	require.NoError(t, s.Commit(ctx, &Checkpoint{Job: "clicks", Epoch: 1, Nonce: "a"}, ""))
	c, err := s.Latest(ctx)
	require.NoError(t, err)
	require.Equal(t, Format, c.Format)

	c.Format, c.Epoch = Format+1, 2
	change, err := s.arrange(ctx, c)
	require.NoError(t, err)
	_, err = s.table.Commit(ctx, stamp(change, c, ""))
	require.NoError(t, err)
	_, err = s.Latest(ctx)
	require.ErrorAs(t, err, new(*Stop))
	require.ErrorContains(t, err, "job clicks was last run by a newer Serac")
}
