package lake

import (
	"bytes"
	"crypto/sha256"
	"slices"
	"sync"

	"github.com/apache/iceberg-go"
)

// Decoding a small manifest or manifest list is nearly all the parsing of the Avro schema in its header, and
// commits, compaction and expiry meet the same ones again and again. So the latest are kept, by their digest:
// each file is still read, and one that is lost or damaged is noticed as before.

// decodedBytes is about the most memory that a generation of a cache takes. Each has two.
const decodedBytes = 4 << 20

var (
	decodedLists     decoded[[sha256.Size]byte, iceberg.ManifestFile]
	decodedManifests decoded[manifestKey, iceberg.ManifestEntry]
)

// A manifestKey also has what entries inherit from the list.
type manifestKey struct {
	digest                       [sha256.Size]byte
	kind                         manifestKind
	version                      int
	snapshot, sequence, firstRow int64
}

func decodeManifestList(data []byte) ([]iceberg.ManifestFile, error) {
	return decodedLists.get(sha256.Sum256(data),
		func() ([]iceberg.ManifestFile, error) { return iceberg.ReadManifestList(bytes.NewReader(data)) },
		func(m iceberg.ManifestFile) int { return 300 + 100*len(m.Partitions()) })
}

func decodeManifest(m iceberg.ManifestFile, data []byte) ([]iceberg.ManifestEntry, error) {
	key := manifestKey{sha256.Sum256(data), kindOfManifest(m), m.Version(), m.SnapshotID(), m.SequenceNum(), -1}
	if first := m.FirstRowID(); first != nil {
		key.firstRow = *first
	}
	columns := -1 // the files of a manifest have about the same
	return decodedManifests.get(key,
		func() ([]iceberg.ManifestEntry, error) {
			return iceberg.ReadManifest(m, bytes.NewReader(withContentHeader(m, data)), true)
		},
		func(e iceberg.ManifestEntry) int {
			if columns < 0 {
				columns = len(e.DataFile().ValueCounts())
			}
			return 1000 + 400*columns
		})
}

// decoded keeps the lists of items that were used last. When the young generation is full, it replaces the old one.
type decoded[K comparable, T any] struct {
	mu         sync.Mutex
	young, old map[K][]T
	bytes      int // of young
}

// get returns a slice that is the caller's own, of items that are shared.
func (d *decoded[K, T]) get(key K, decode func() ([]T, error), size func(T) int) (items []T, err error) {
	d.mu.Lock()
	items, young := d.young[key]
	if !young {
		items = d.old[key]
	}
	d.mu.Unlock()
	if young {
		return slices.Clone(items), nil
	}
	if items == nil {
		items, err = decode()
	}
	total := 200
	for _, item := range items {
		total += size(item)
	}
	if err != nil || total > decodedBytes/4 {
		return items, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.young == nil || d.bytes+total > decodedBytes {
		d.young, d.old, d.bytes = map[K][]T{}, d.young, 0
	}
	d.young[key], d.bytes = items, d.bytes+total
	return slices.Clone(items), nil
}
