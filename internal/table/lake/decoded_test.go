package lake

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAManifestThatWasDecodedBeforeIsStillChecked(t *testing.T) {
	table := createParts(t, openWarehouse(t, t.TempDir(), nil))
	table = commit(t, table, Change{Add: writeParts(t, table, `[{"n": 1}]`)})
	manifests, err := table.manifests(t.Context(), table.meta.CurrentSnapshot())
	require.NoError(t, err)
	for _, path := range []string{manifests[0].FilePath(), table.meta.CurrentSnapshot().ManifestList} {
		files, err := table.Files(t.Context())
		require.NoError(t, err)
		require.Len(t, files, 1)
		whole, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(path, whole[:len(whole)-20], 0o666))
		_, err = table.Files(t.Context())
		require.ErrorContains(t, err, path+" is damaged")
		require.NoError(t, os.WriteFile(path, whole, 0o666))
	}
}

func TestWhatIsKeptOfDecodedFilesIsBounded(t *testing.T) {
	var cache decoded[int, int]
	decodes := 0
	get := func(key, size int) {
		items, err := cache.get(key, func() ([]int, error) { decodes++; return []int{key}, nil }, func(int) int { return size })
		require.NoError(t, err)
		require.Equal(t, []int{key}, items)
		items[0] = -1 // the slice is the caller's
	}
	for key := 1; key <= 100; key++ {
		get(key, decodedBytes/10)
		get(0, 1)
	}
	require.Equal(t, 101, decodes, "the one in constant use stays")
	require.LessOrEqual(t, len(cache.young)+len(cache.old), 20)
	get(-1, decodedBytes)
	get(-1, decodedBytes)
	require.Equal(t, 103, decodes, "a large one is not kept")
}
