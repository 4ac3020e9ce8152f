package lake

import (
	"context"
	"io"
	"path/filepath"
	"strings"

	"serac/internal/storage/stores"
	"serac/internal/table/catalog"
	"serac/internal/table/filestore"
)

// FolderFile is a file that someone else wrote, outside any table.
type FolderFile = filestore.FolderFile

// ListFolder returns a folder's absolute path and every file below it, in order of name.
func (c *Catalog) ListFolder(ctx context.Context, folder string) (root string, files []FolderFile, err error) {
	return c.files.ListFolder(ctx, folder)
}

// Fetch returns a local path with a file's bytes, which for a remote file is a copy in dir.
func (c *Catalog) Fetch(ctx context.Context, f FolderFile, dir string) (string, error) {
	return c.files.Fetch(ctx, filestore.Wanted{Path: f.Path, Size: f.Size}, func() (string, error) { return dir, nil })
}

// FirstBytes returns up to n bytes from the start of a file.
func (c *Catalog) FirstBytes(ctx context.Context, f FolderFile, n int64) ([]byte, error) {
	head := make([]byte, min(n, f.Size))
	return head, c.files.ReadParts(ctx, f, func(in *io.SectionReader) error {
		_, err := in.ReadAt(head, 0)
		return err
	})
}

// Within returns the part of a path below a folder, however the two are spelled.
func (c *Catalog) Within(folder, path string) (name string, ok bool) {
	name, ok = strings.CutPrefix(c.files.Key(path)+"/", strings.TrimSuffix(c.files.Key(folder), "/")+"/")
	return strings.TrimSuffix(name, "/"), ok && c.files.Host(path) == c.files.Host(folder)
}

// FileKey is equal for two spellings of one path.
func (t *Table) FileKey(path string) string { return t.files.Host(path) + t.files.Key(path) }

// Inside reports whether the catalog's warehouse is in a folder.
func (c *Catalog) Inside(folder string) bool {
	_, inside := c.Within(withoutLinks(folder), withoutLinks(c.properties["warehouse"]))
	return inside && c.properties["warehouse"] != ""
}

// Overlaps reports whether the table would write into a folder, or take the folder's files for its own.
func (t *Table) Overlaps(folder string) bool {
	for _, own := range []string{catalog.DataFolder(t.meta), catalog.MetadataFolder(t.meta)} {
		own, folder := withoutLinks(own), withoutLinks(folder)
		_, inside := t.catalog.Within(folder, own)
		if _, around := t.catalog.Within(own, folder); inside || around {
			return true
		}
	}
	return false
}

// withoutLinks leaves a path that is not local as it is.
func withoutLinks(path string) string {
	local, ok := filestore.LocalPath(path)
	if !ok || filepath.Dir(local) == local {
		return path
	}
	return stores.WithoutLinks(local)
}
