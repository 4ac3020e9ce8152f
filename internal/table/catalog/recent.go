package catalog

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"reflect"
	"slices"
	"sync"

	"github.com/apache/iceberg-go/table"
)

// A job loads and commits its tables in each epoch, and nearly all of their metadata is the same snapshots each
// time. So the latest metadata of each table is kept. It is found by the digest of its JSON and never by a name:
// every load still asks the catalog and reads the file, and gets just what parsing that would give.

const (
	recentTables = 64
	recentBytes  = 16 << 20 // of JSON
)

type recentMetadata struct {
	meta   table.Metadata
	digest [sha256.Size]byte
	bytes  int
	// snapshots has the JSON of each, by id, if the metadata was encoded here.
	snapshots map[int64][]byte
}

var recent struct {
	sync.Mutex
	tables []recentMetadata // the latest first
}

func findRecent(match func(recentMetadata) bool) recentMetadata {
	recent.Lock()
	defer recent.Unlock()
	if i := slices.IndexFunc(recent.tables, match); i >= 0 {
		return recent.tables[i]
	}
	return recentMetadata{}
}

func (r recentMetadata) keep() {
	recent.Lock()
	defer recent.Unlock()
	var kept []recentMetadata
	total := 0
	for i, other := range append([]recentMetadata{r}, recent.tables...) {
		if (i == 0 || other.meta.TableUUID() != r.meta.TableUUID()) && total+other.bytes <= recentBytes && len(kept) < recentTables {
			kept, total = append(kept, other), total+other.bytes
		}
	}
	recent.tables = kept
}

// ParseMetadata decodes table metadata, with every digit of its defaults.
func ParseMetadata(data []byte) (table.Metadata, error) {
	digest := sha256.Sum256(data)
	if found := findRecent(func(r recentMetadata) bool { return r.digest == digest }); found.meta != nil {
		return found.meta, nil
	}
	meta, err := table.ParseMetadataBytes(quoteLongDefaults(data))
	if err == nil {
		recentMetadata{meta: meta, digest: digest, bytes: len(data)}.keep()
	}
	return meta, err
}

// everyday are the updates of a write and of upkeep. What they give is the same in memory as when parsed.
var everyday = []string{
	table.UpdateAddSnapshot, table.UpdateRemoveSnapshots, table.UpdateSetSnapshotRef, table.UpdateRemoveSnapshotRef, table.UpdateSetProperties,
}

// marshalNext is Marshal of the next metadata, which encodes only the snapshots that the base lacks.
func (p Proposal) marshalNext() ([]byte, error) {
	unusual := func(u table.Update) bool { return !slices.Contains(everyday, u.Action()) }
	if p.Base.Location == "" || slices.ContainsFunc(p.Updates, unusual) {
		return Marshal(p.Next)
	}
	rest, snapshots := withoutSnapshots(p.Next)
	data, err := Marshal(rest)
	if err != nil {
		return nil, err
	}
	base := findRecent(func(r recentMetadata) bool { return r.meta == p.Base.Meta })
	next := recentMetadata{meta: p.Next, snapshots: make(map[int64][]byte, len(snapshots))}
	data = slices.Grow(bytes.TrimSuffix(data, []byte("}")), base.bytes+1024)
	data = append(data, `,"snapshots":[`...)
	for i, s := range snapshots {
		encoded := base.snapshots[s.SnapshotID]
		if encoded == nil {
			encoded, err = json.Marshal(s)
		}
		if err != nil {
			return nil, err
		}
		if i > 0 {
			data = append(data, ',')
		}
		data, next.snapshots[s.SnapshotID] = append(data, encoded...), encoded
	}
	data = append(data, "]}"...)
	next.digest, next.bytes = sha256.Sum256(data), len(data)
	next.keep()
	return data, nil
}

// withoutSnapshots takes apart metadata that was built by updates. iceberg-go's types are private, and it encodes them only whole.
func withoutSnapshots(meta table.Metadata) (rest any, snapshots []table.Snapshot) {
	whole := reflect.ValueOf(meta).Elem()
	clone := reflect.New(whole.Type())
	clone.Elem().Set(whole)
	list := clone.Elem().FieldByName("SnapshotList")
	snapshots = list.Interface().([]table.Snapshot)
	list.SetZero()
	return clone.Interface(), snapshots
}
