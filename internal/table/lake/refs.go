package lake

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"
)

// RestorePrefix starts the names of the tags that jobs keep as restore points: then come the job, a dash and the epoch.
const RestorePrefix = "serac-restore-"

// Ref is a branch or a tag. A zero limit means the table's default.
type Ref struct {
	Name       string
	Tag        bool
	SnapshotID int64
	// MaxAge is how long after its snapshot was made expiry removes the ref itself.
	MaxAge time.Duration
	// MaxSnapshotAge and MinSnapshots say how much of a branch's history expiry keeps.
	MaxSnapshotAge time.Duration
	MinSnapshots   int
}

// Refs returns the table's branches and tags by name.
func (t *Table) Refs() []Ref {
	millis := func(ms *int64) time.Duration {
		if ms == nil {
			return 0
		}
		return millisToDuration(*ms)
	}
	var refs []Ref
	for name, r := range t.meta.Refs() {
		ref := Ref{Name: name, Tag: r.SnapshotRefType == table.TagRef, SnapshotID: r.SnapshotID,
			MaxAge: millis(r.MaxRefAgeMs), MaxSnapshotAge: millis(r.MaxSnapshotAgeMs)}
		if r.MinSnapshotsToKeep != nil {
			ref.MinSnapshots = *r.MinSnapshotsToKeep
		}
		refs = append(refs, ref)
	}
	slices.SortFunc(refs, func(a, b Ref) int { return strings.Compare(a.Name, b.Name) })
	return refs
}

// millisToDuration saturates, since engines write "for ever" as the largest number.
func millisToDuration(ms int64) time.Duration {
	const longest = 1<<63 - 1
	return time.Duration(min(ms, longest/int64(time.Millisecond))) * time.Millisecond
}

// Ref returns the branch or tag with exactly this name.
func (t *Table) Ref(name string) (Ref, bool) {
	for _, ref := range t.Refs() {
		if ref.Name == name {
			return ref, true
		}
	}
	return Ref{}, false
}

func (r Ref) update() table.Update {
	kind := table.BranchRef
	if r.Tag {
		kind = table.TagRef
	}
	return table.NewSetSnapshotRefUpdate(r.Name, r.SnapshotID, kind, r.MaxAge.Milliseconds(), r.MaxSnapshotAge.Milliseconds(), r.MinSnapshots)
}

// unmoved requires a ref to be where this version has it, or still absent.
func (t *Table) unmoved(name string) table.Requirement {
	if ref, ok := t.Ref(name); ok {
		return table.AssertRefSnapshotID(name, &ref.SnapshotID)
	}
	return table.AssertRefSnapshotID(name, nil)
}

// SetRef makes one attempt to create or move a branch or tag. Moving main is a rollback.
func (t *Table) SetRef(ctx context.Context, ref Ref) (*Table, error) {
	if t.meta.SnapshotByID(ref.SnapshotID) == nil {
		return nil, t.noSnapshot(ref.SnapshotID)
	}
	if ref.Name == "" || ref.Name == MainBranch && ref.Tag {
		return nil, fmt.Errorf("a tag cannot be named %q; choose another name", ref.Name)
	}
	if now, ok := t.Ref(ref.Name); ok && now == ref {
		return t, nil
	}
	return t.apply(ctx, []table.Requirement{t.unmoved(ref.Name)}, []table.Update{ref.update()})
}

// DropRef makes one attempt to remove a branch or tag. Its snapshots stay until they expire.
func (t *Table) DropRef(ctx context.Context, name string) (*Table, error) {
	if name == MainBranch {
		return nil, fmt.Errorf("the main branch of %s cannot be dropped", t.id)
	}
	return t.apply(ctx, []table.Requirement{t.unmoved(name)}, []table.Update{table.NewRemoveSnapshotRefUpdate(name)})
}

func (t *Table) noSnapshot(id int64) error {
	return fmt.Errorf("table %s has no snapshot %d; it may have expired, and %s.snapshots lists those that are left", t.id, id, t.id)
}

// Ancestry returns a snapshot and those of its ancestors that the table still holds, newest first.
func (t *Table) Ancestry(id int64) []Snapshot {
	h := t.history()
	chain, seen := make([]Snapshot, 0, h.index[id]+1), make([]bool, len(h.snapshots))
	for i, held := h.index[id]; held && !seen[i]; i, held = h.index[*h.snapshots[i].Parent] {
		chain, seen[i] = append(chain, h.snapshots[i]), true
		if h.snapshots[i].Parent == nil {
			break
		}
	}
	return chain
}

// Head is a snapshot that became the head of main.
type Head struct {
	Snapshot int64
	Since    time.Time
}

// Heads returns the log of main's heads, oldest first.
func (t *Table) Heads() (heads []Head) {
	for entry := range t.meta.SnapshotLogs() {
		heads = append(heads, Head{entry.SnapshotID, time.UnixMilli(entry.TimestampMs).UTC()})
	}
	return heads
}

// IsRestorePoint reports whether a job made the ref.
func (r Ref) IsRestorePoint() bool { return r.Tag && strings.HasPrefix(r.Name, RestorePrefix) }

// SnapshotAsOf returns the snapshot that was the head of main at a time. Expiry
// erases the log of heads; before it starts, the answer is the newest restore
// point that is not later, whose name is returned too.
func (t *Table) SnapshotAsOf(at time.Time) (s *Snapshot, restorePoint string, err error) {
	var start time.Time
	for _, entry := range slices.Backward(slices.Collect(t.meta.SnapshotLogs())) {
		start = time.UnixMilli(entry.TimestampMs)
		if start.After(at) {
			continue
		}
		s = t.Snapshot(entry.SnapshotID)
		if s == nil {
			return nil, "", t.noSnapshot(entry.SnapshotID)
		}
		return s, "", nil
	}
	for _, ref := range t.Refs() {
		point := t.Snapshot(ref.SnapshotID)
		switch {
		case !ref.IsRestorePoint() || point == nil:
		case point.Time.After(at):
			if point.Time.Before(start) {
				start = point.Time
			}
		case s == nil || point.Time.After(s.Time):
			s, restorePoint = point, ref.Name
		}
	}
	const layout = "2006-01-02 15:04:05.000Z07:00"
	switch {
	case s != nil:
		return s, restorePoint, nil
	case start.IsZero():
		return nil, "", fmt.Errorf("table %s has no history yet", t.id)
	}
	return nil, "", fmt.Errorf("table %s has no snapshot as of %s; its history starts at %s",
		t.id, at.Format(layout), start.In(at.Location()).Format(layout))
}
