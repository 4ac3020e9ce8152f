package lake

import (
	"context"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
)

// This file has what an erasure needs: the places where rows outlive their deletion.

// HasTraces reports whether a snapshot's manifests describe files that are no part
// of it, or it has equality deletes. Both hold values of rows that are gone.
func (t *Table) HasTraces(ctx context.Context, s *Snapshot) (bool, error) {
	if s == nil {
		return false, nil
	}
	stored := t.meta.SnapshotByID(s.ID)
	manifests, err := t.manifests(ctx, stored)
	if err != nil || slices.ContainsFunc(manifests, listsRemovedFiles) {
		return true, err
	}
	manifests = slices.DeleteFunc(manifests, func(m iceberg.ManifestFile) bool { return m.ManifestContent() == iceberg.ManifestContentData })
	_, deletes, err := t.plan(ctx, manifests, Filter{})
	return slices.ContainsFunc(deletes, func(d DataFile) bool { return len(d.EqualityIDs()) > 0 }), err
}

// FilesWithValues returns the data files and equality delete files of every snapshot, in order of path.
func (t *Table) FilesWithValues(ctx context.Context) ([]DataFile, error) {
	manifests, err := t.listsOf(ctx, t.meta.Snapshots(), fileSet{})
	if err != nil {
		return nil, err
	}
	byPath := map[string]DataFile{}
	for _, m := range manifests {
		entries, err := t.entries(ctx, m)
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			if f := fileOf(e); f.file.ContentType() != iceberg.EntryContentPosDeletes {
				byPath[f.Path()] = f
			}
		}
	}
	files := make([]DataFile, 0, len(byPath))
	for _, path := range slices.Sorted(maps.Keys(byPath)) {
		files = append(files, byPath[path])
	}
	return files, nil
}

// LooseFile describes a Parquet file that no manifest lists, well enough to read it.
func (t *Table) LooseFile(path string) (DataFile, error) {
	b, err := t.buildFile(fileRecord{Path: path, Spec: t.meta.DefaultPartitionSpec()}, iceberg.EntryContentData)
	if err != nil {
		return DataFile{}, err
	}
	return DataFile{file: b.Build()}, nil
}

// DroppedColumns names the columns that the table once had, which older files still hold.
func (t *Table) DroppedColumns() []string {
	current := t.meta.CurrentSchema()
	dropped := map[string]bool{}
	for _, schema := range t.meta.Schemas() {
		for _, id := range schema.FieldIDs() {
			if _, kept := current.FindFieldByID(id); !kept {
				name, _ := schema.FindColumnName(id)
				dropped[name] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(dropped))
}

// OldMetadata returns the table's own metadata files of earlier versions, which nothing needs.
func (t *Table) OldMetadata() []StoredFile {
	set := fileSet{}
	for old := range t.meta.PreviousFiles() {
		t.note(set, old.MetadataFile, KindMetadata)
	}
	return t.owned(set)
}

const fenceKey = "serac.fence"

// FenceWriters makes one attempt at a commit after which files that were
// unreferenced in this version can be deleted whatever their age: a statement that
// wrote one of them now loses its commit, and KeepsFilesWrittenFor makes it start again.
func (t *Table) FenceWriters(ctx context.Context) (*Table, error) {
	return t.apply(ctx, []table.Requirement{t.unmoved(MainBranch)},
		[]table.Update{table.NewSetPropertiesUpdate(iceberg.Properties{fenceKey: uuid.NewString()})})
}

// KeepsFilesWrittenFor reports whether files written for an earlier version can still be committed to this one.
func (t *Table) KeepsFilesWrittenFor(earlier *Table) bool {
	return t.UUID() == earlier.UUID() && t.meta.Properties()[fenceKey] == earlier.meta.Properties()[fenceKey]
}
