package lake

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/stretchr/testify/require"

	"serac/internal/table/catalog/hadoop"
	"serac/internal/table/filestore"
)

// These tests set up what real servers do only by chance. The suite on real ones is in interop/.

func openCatalog(t *testing.T, properties map[string]string) *Catalog {
	c, err := Open("test", properties, Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.Close()) })
	return c
}

func TestCatalogOptionsAreCheckedWithoutRepeatingSecrets(t *testing.T) {
	for want, properties := range map[string]map[string]string{
		"one of glue, hadoop, hive, rest, sql": {"type": "nessie"},
		"did you mean 's3.endpoint'?":          {"type": "hadoop", "warehouse": "s3://b", "s3.endpont": "http://127.0.0.1:1"},
		"secrets go in 'token'":                {"type": "rest", "uri": "http://me:hunter2@127.0.0.1:1"},
		"goes in 'jdbc.password'":              {"type": "sql", "warehouse": "w", "uri": "postgresql://me:hunter2/#@127.0.0.1:1/db"},
		"sslmode": {"type": "sql", "warehouse": "w",
			"uri": "postgresql+psycopg2://me:hunter2@127.0.0.1:1/db?sslmode=maybe"},
		"'thrift://host:9083'": {"type": "iceberg", "catalog-type": "hive", "uri": "127.0.0.1:1"},
	} {
		_, err := Open("test", properties, Options{})
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestAWarehouseOfFoldersIsRecognisedAndACopyIsNotChanged(t *testing.T) {
	dir, copied := t.TempDir(), t.TempDir()
	createParts(t, openCatalog(t, map[string]string{"type": "hadoop", "warehouse": dir}))
	table, err := openWarehouse(t, dir, nil).Load(t.Context(), partsID)
	require.NoError(t, err)
	require.Equal(t, "v2.metadata.json", filestore.Base(commit(t, table, Change{}).MetadataLocation()))
	require.NoFileExists(t, filepath.Join(dir, "catalog.db"))

	require.NoError(t, os.CopyFS(copied, os.DirFS(dir)))
	table, err = openWarehouse(t, copied, nil).Load(t.Context(), partsID)
	require.NoError(t, err)
	_, err = table.Commit(t.Context(), Change{})
	require.ErrorContains(t, err, "--map-path")
}

func TestAStalledHadoopWriterLearnsWhetherItsCommitLanded(t *testing.T) {
	// After 20 commits the first versions are deleted, and their names are free again.
	for _, c := range []struct {
		landsFirst bool
		others     int
	}{{false, 1}, {false, 20}, {true, 1}, {true, 20}} {
		properties := map[string]string{"type": "hadoop", "warehouse": t.TempDir()}
		stalled, other := openCatalog(t, properties), openCatalog(t, properties)
		table := createParts(t, stalled)
		stall := func(op, target string, call func() error) (err error) {
			if op != "write" || filestore.Base(target) != "v2.metadata.json" {
				return call()
			}
			if c.landsFirst {
				err = call()
			}
			head, loadErr := other.Load(t.Context(), partsID)
			require.NoError(t, loadErr)
			for range c.others {
				head = commit(t, head, Change{})
			}
			if !c.landsFirst {
				err = call()
			}
			return err
		}
		var err error
		stalled.backend, err = hadoop.Type.Open("test", properties, stalled.files.WithHook(stall))
		require.NoError(t, err)
		_, err = table.Commit(t.Context(), Change{})
		now, loadErr := table.Reload(t.Context())
		require.NoError(t, loadErr)
		if c.landsFirst {
			require.NoError(t, err)
			require.Len(t, now.Snapshots(), c.others+1)
		} else {
			require.ErrorIs(t, err, ErrConflict)
			require.Len(t, now.Snapshots(), c.others)
		}
	}
}

func TestIntColumnsAreStoredWithoutAnAnnotation(t *testing.T) {
	written := writeParts(t, createParts(t, openWarehouse(t, t.TempDir(), nil)), `[{"n": 7}]`)[0]
	f, err := file.OpenParquetFile(written.Path(), false)
	require.NoError(t, err)
	require.True(t, f.MetaData().Schema.Column(0).LogicalType().IsNone())
	require.EqualValues(t, 1, f.NumRows())
	require.Equal(t, f.MetaData().GetSourceFileSize(), written.file.FileSizeBytes())
	require.NoError(t, f.Close())
}
