package lake

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// RewriteManifests makes one attempt to merge main's manifests into as few as hold them,
// ordered by partition. It commits nothing if they are that few already, and none misleads.
func (t *Table) RewriteManifests(ctx context.Context) (after *Table, replaced, written int, err error) {
	old, err := t.manifests(ctx, t.meta.CurrentSnapshot())
	if err != nil {
		return nil, 0, 0, err
	}
	byKind := map[manifestKind][]iceberg.ManifestFile{}
	for _, m := range old {
		byKind[kindOfManifest(m)] = append(byKind[kindOfManifest(m)], m)
	}
	for kind, manifests := range byKind {
		needed, err := t.needRewriting(ctx, manifests)
		if err != nil {
			return nil, 0, 0, err
		}
		if !needed {
			delete(byKind, kind)
		}
	}
	if len(byKind) == 0 {
		return t, 0, 0, nil
	}
	kept := slices.DeleteFunc(slices.Clone(old), func(m iceberg.ManifestFile) bool { return byKind[kindOfManifest(m)] != nil })
	replaced = len(old) - len(kept)
	after, err = t.commit(ctx, Change{}, func(parent, s *table.Snapshot) (manifests []iceberg.ManifestFile, err error) {
		for _, kind := range sortedKinds(byKind) {
			merged, err := t.mergeManifests(ctx, s.SnapshotID, kind, byKind[kind])
			if err != nil {
				return nil, err
			}
			manifests = append(manifests, merged...)
		}
		written = len(manifests)
		s.Summary = summarize(parent, Change{Rewrite: true, Summary: map[string]string{
			"manifests-created": strconv.Itoa(written), "manifests-replaced": strconv.Itoa(replaced), "manifests-kept": strconv.Itoa(len(kept)),
		}}, nil)
		return append(manifests, kept...), nil
	})
	return after, replaced, written, err
}

func (t *Table) needRewriting(ctx context.Context, manifests []iceberg.ManifestFile) (bool, error) {
	files := 0
	for _, m := range manifests {
		n, _ := liveFiles(m)
		files += max(n, 0)
	}
	if len(manifests) > files/entriesPerManifest+1 {
		return true, nil
	}
	for _, m := range manifests {
		if wrong, err := t.misleads(ctx, m); wrong || err != nil {
			return wrong, err
		}
	}
	return false, nil
}

func (t *Table) mergeManifests(
	ctx context.Context, snapshotID int64, kind manifestKind, manifests []iceberg.ManifestFile,
) ([]iceberg.ManifestFile, error) {
	p, err := t.partitioning(int(kind.spec))
	if err != nil {
		return nil, err
	}
	var all []iceberg.ManifestEntry
	partitions := map[iceberg.ManifestEntry][]Value{}
	for _, m := range slices.Backward(manifests) {
		entries, err := t.entries(ctx, m)
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			all, partitions[e] = append(all, e), p.valuesOf(fileOf(e))
		}
	}
	slices.SortStableFunc(all, func(a, b iceberg.ManifestEntry) int {
		return slices.CompareFunc(partitions[a], partitions[b], func(a, b Value) int {
			if order, ok := compareValues(a, b); ok {
				return order
			}
			return cmp.Compare(strconv.FormatBool(a != nil), strconv.FormatBool(b != nil))
		})
	})
	return t.writeManifests(ctx, snapshotID, kind, manifestDraft{existing: all})
}
