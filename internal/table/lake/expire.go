package lake

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// Retention is what a table's properties say about keeping history. MaxRefAge is 0 for no limit.
type Retention struct {
	MaxSnapshotAge, MaxRefAge time.Duration
	MinSnapshots              int
}

// Retention returns the table's limits, or Iceberg's defaults.
func (t *Table) Retention() Retention {
	properties := t.meta.Properties()
	return Retention{
		MaxSnapshotAge: millisToDuration(properties.GetInt64(maxSnapshotAgeKey, (5 * 24 * time.Hour).Milliseconds())),
		MaxRefAge:      millisToDuration(properties.GetInt64(maxRefAgeKey, 0)),
		MinSnapshots:   max(1, properties.GetInt(minSnapshotsKey, 1)),
	}
}

// RemoveSnapshots makes one attempt to take snapshots and refs out of the table's
// history. It deletes no file: see FilesDroppedSince.
func (t *Table) RemoveSnapshots(ctx context.Context, ids []int64, refs []string) (*Table, error) {
	var requirements []table.Requirement
	for _, ref := range t.Refs() {
		requirements = append(requirements, t.unmoved(ref.Name))
	}
	var updates []table.Update
	for _, name := range refs {
		updates = append(updates, table.NewRemoveSnapshotRefUpdate(name))
	}
	if len(ids) > 0 {
		updates = append(updates, table.NewRemoveSnapshotsUpdate(ids, false))
	}
	if len(updates) == 0 {
		return t, nil
	}
	return t.apply(ctx, requirements, updates)
}

// FilesDroppedSince returns the files that only snapshots of an earlier version
// needed: those in the table's own folders, and the paths of the adopted ones.
func (t *Table) FilesDroppedSince(ctx context.Context, earlier *Table) (own []StoredFile, adopted []string, err error) {
	dropped, err := t.droppedSince(ctx, earlier)
	for _, f := range dropped {
		if !t.Owns(f.Path) {
			adopted = append(adopted, f.Path)
		}
	}
	slices.Sort(adopted)
	return t.owned(dropped), adopted, err
}

func (t *Table) droppedSince(ctx context.Context, earlier *Table) (fileSet, error) {
	expired := slices.DeleteFunc(earlier.meta.Snapshots(), func(s table.Snapshot) bool { return t.meta.SnapshotByID(s.SnapshotID) != nil })
	if len(expired) == 0 || t.UUID() != earlier.UUID() {
		return nil, nil
	}
	dropped, kept := fileSet{}, fileSet{}
	droppedManifests := map[string]iceberg.ManifestFile{}
	for i := range expired {
		// Expiry is how a table gets rid of a snapshot whose files are lost.
		manifests, err := earlier.listsOf(ctx, expired[i:i+1], dropped)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		maps.Copy(droppedManifests, manifests)
	}
	keptManifests, err := t.listsOf(ctx, t.meta.Snapshots(), kept)
	if err != nil {
		return nil, err
	}
	for path := range keptManifests {
		delete(droppedManifests, path)
	}
	for path, m := range droppedManifests {
		if err := earlier.contentOf(ctx, map[string]iceberg.ManifestFile{path: m}, dropped); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	if len(droppedManifests) > 0 {
		if err := t.contentOf(ctx, keptManifests, kept); err != nil {
			return nil, err
		}
	}
	maps.DeleteFunc(dropped, func(key string, _ StoredFile) bool { return kept[key].Path != "" })
	return dropped, nil
}
