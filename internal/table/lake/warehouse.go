package lake

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"serac/internal/table/catalog/hadoop"
	"serac/internal/table/filestore"
)

// DefaultCatalog is the name of the catalog inside a warehouse folder.
const DefaultCatalog = "local"

// OpenWarehouse returns the default catalog of a warehouse folder. The folder
// and its catalog.db appear with the first write, unless Spark keeps a Hadoop
// warehouse there, which is then the catalog.
func OpenWarehouse(dir string, opts Options) (*Catalog, error) {
	local, ok := filestore.LocalPath(dir)
	if !ok {
		return nil, fmt.Errorf("warehouse %s is not a local folder, which catalog.db needs; reach it with CREATE CATALOG", dir)
	}
	dir, err := filepath.Abs(local)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return nil, fmt.Errorf("warehouse %s is a file; name a folder", dir)
	}
	if _, err := os.Stat(filepath.Join(dir, "catalog.db")); errors.Is(err, fs.ErrNotExist) && hadoop.HoldsTables(dir) {
		return Open(DefaultCatalog, map[string]string{"type": "hadoop", "warehouse": dir}, opts)
	}
	return Open(DefaultCatalog, map[string]string{
		"type": "sql", "uri": "sqlite:" + filepath.Join(dir, "catalog.db"), "warehouse": dir,
	}, opts)
}
