package maintain

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"serac/internal/table/lake"
)

// marker is the snapshot through which a job has written a table.
type marker struct {
	job      string
	Sequence int64       `json:"sequence"`
	Snapshot json.Number `json:"snapshot"`
}

func markers(t *lake.Table) (all []marker, err error) {
	properties := t.Properties()
	for _, key := range slices.Sorted(maps.Keys(properties)) {
		if job, ok := strings.CutPrefix(key, lake.MarkerPrefix); ok {
			m := marker{job: job}
			if err := json.Unmarshal([]byte(properties[key]), &m); err != nil {
				return nil, fmt.Errorf("table %s: property '%s' is damaged, so what job %s needs is unknown: %w", t.Ident(), key, job, err)
			}
			all = append(all, m)
		}
	}
	return all, nil
}

// snapshot returns the marked snapshot, or nil if the table no longer holds it.
func (m marker) snapshot(t *lake.Table) *lake.Snapshot {
	id, _ := m.Snapshot.Int64()
	return t.Snapshot(id)
}
