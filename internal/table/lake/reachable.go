package lake

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"serac/internal/table/catalog"
)

// FileKind is the part that a file plays in a table.
type FileKind int

// The kinds of file.
const (
	KindData FileKind = iota
	KindPositionDeletes
	KindEqualityDeletes
	KindManifest
	KindManifestList
	KindStatistics
	KindMetadata
)

// StoredFile is a file in a table's storage.
type StoredFile struct {
	Path     string
	Kind     FileKind  // for a file that the table refers to
	Modified time.Time // for a file that was listed
}

// fileSet is keyed by PathMap.key.
type fileSet map[string]StoredFile

func (t *Table) note(set fileSet, path string, kind FileKind) {
	if path != "" {
		set[t.files.Key(path)] = StoredFile{Path: path, Kind: kind}
	}
}

// listsOf notes snapshots' manifest lists, manifests and statistics, and returns the manifests by path.
func (t *Table) listsOf(ctx context.Context, snapshots []table.Snapshot, set fileSet) (map[string]iceberg.ManifestFile, error) {
	all := map[string]iceberg.ManifestFile{}
	ids := map[int64]bool{}
	for i, s := range snapshots {
		manifests, err := t.manifests(ctx, &snapshots[i])
		if err != nil {
			return nil, err
		}
		ids[s.SnapshotID] = true
		t.note(set, s.ManifestList, KindManifestList)
		for _, m := range manifests {
			if _, seen := all[m.FilePath()]; !seen {
				all[m.FilePath()] = m
				t.note(set, m.FilePath(), KindManifest)
			}
		}
	}
	for s := range t.meta.Statistics() {
		if ids[s.SnapshotID] {
			t.note(set, s.StatisticsPath, KindStatistics)
		}
	}
	for s := range t.meta.PartitionStatistics() {
		if ids[s.SnapshotID] {
			t.note(set, s.StatisticsPath, KindStatistics)
		}
	}
	return all, nil
}

// contentOf notes the files that manifests list as live.
func (t *Table) contentOf(ctx context.Context, manifests map[string]iceberg.ManifestFile, set fileSet) error {
	for _, m := range manifests {
		entries, err := t.entries(ctx, m)
		if err != nil {
			return err
		}
		for _, e := range entries {
			t.note(set, e.DataFile().FilePath(), FileKind(e.DataFile().ContentType())) // the first three kinds are in the format's order
		}
	}
	return nil
}

// reachable returns every file that this version refers to.
func (t *Table) reachable(ctx context.Context) (fileSet, error) {
	set := fileSet{}
	t.note(set, t.loaded.Location, KindMetadata)
	for old := range t.meta.PreviousFiles() {
		t.note(set, old.MetadataFile, KindMetadata)
	}
	manifests, err := t.listsOf(ctx, t.meta.Snapshots(), set)
	if err != nil {
		return nil, err
	}
	return set, t.contentOf(ctx, manifests, set)
}

// Owns reports whether a file is inside the table's own folders. Any other was
// adopted, and is never ours to delete; iceberg-go deletes those too.
func (t *Table) Owns(path string) bool { return t.ownership()(path) }

func (t *Table) ownership() func(path string) bool {
	own, adopted := []string{catalog.DataFolder(t.meta), catalog.MetadataFolder(t.meta)}, t.adoptedFolders()
	return func(path string) bool {
		holds := func(folder string) bool { return t.files.Inside(folder, path) }
		return slices.ContainsFunc(own, holds) && !slices.ContainsFunc(adopted, holds)
	}
}

// owned keeps the files that the table Owns, in order of path.
func (t *Table) owned(set fileSet) (files []StoredFile) {
	owns := t.ownership()
	for _, key := range slices.Sorted(maps.Keys(set)) {
		if owns(set[key].Path) {
			files = append(files, set[key])
		}
	}
	return files
}

// CheckDeletable refuses a table whose files are shared with another.
func (t *Table) CheckDeletable() error {
	if properties := t.meta.Properties(); strings.EqualFold(properties[gcKey], "false") && properties[gcOwnFilesKey] != "true" {
		return fmt.Errorf("table %s has 'gc.enabled' = 'false', so its files may belong to another table too; "+
			"set it to 'true' if they do not", t.id)
	}
	return nil
}

// DeleteFiles removes files from storage, and local folders that this leaves empty.
func (t *Table) DeleteFiles(ctx context.Context, files []StoredFile) error {
	if err := t.CheckDeletable(); err != nil {
		return err
	}
	for _, f := range files {
		if err := t.files.Remove(ctx, f.Path); err != nil {
			return fmt.Errorf("delete a file of table %s: %w", t.id, err)
		}
		// Only a staging folder is sure to get no new file in the meantime.
		if local, ok := t.files.Local(f.Path); ok {
			for dir := filepath.Dir(local); IsStaged(dir+"/") && os.Remove(dir) == nil; {
				dir = filepath.Dir(dir)
			}
		}
	}
	return nil
}

// Purge drops the table and deletes the files in its own folders that it refers to.
func (t *Table) Purge(ctx context.Context) (deleted int, err error) {
	if err := t.CheckDeletable(); err != nil {
		return 0, err
	}
	set, err := t.reachable(ctx)
	if err != nil {
		return 0, err
	}
	if err := t.catalog.Drop(ctx, t.id); err != nil {
		return 0, err
	}
	files := t.owned(set)
	if err := t.DeleteFiles(ctx, files); err != nil {
		return 0, err
	}
	if root, ok := t.files.Local(t.Location()); ok {
		t.RemoveEmptyFolders()
		_ = os.Remove(root) // unless something else is in it
	}
	return len(files), nil
}

// RemoveEmptyFolders clears a local table of folders with no file, whose names can hold partition values.
func (t *Table) RemoveEmptyFolders() {
	if root, ok := t.files.Local(t.Location()); ok {
		removeEmptyFolders(filepath.Join(root, "data"))
		removeEmptyFolders(filepath.Join(root, "metadata"))
	}
}

func removeEmptyFolders(dir string) {
	entries, err := os.ReadDir(dir)
	if info, statErr := os.Lstat(dir); errors.Join(err, statErr) != nil || info.Mode()&fs.ModeSymlink != 0 {
		return
	}
	for _, entry := range entries {
		if entry.IsDir() {
			removeEmptyFolders(filepath.Join(dir, entry.Name()))
		}
	}
	_ = os.Remove(dir) // it fails if anything is left
}
