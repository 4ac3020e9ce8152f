package lake

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"time"

	"serac/internal/table/catalog"
)

// Retry runs attempt again for as long as it ends in ErrConflict, within reason.
// Each attempt must start from a version that it loads itself.
func Retry(ctx context.Context, attempt func() error) error {
	const attempts = 200
	for n := 1; ; n++ {
		err := attempt()
		if !errors.Is(err, ErrConflict) {
			return err
		}
		if n == attempts {
			return fmt.Errorf("%w, %d times in a row; nothing was changed, so try again when it is less busy", err, n)
		}
		// At random, so that writers who met once do not meet again.
		select {
		case <-time.After(rand.N(2 * time.Millisecond << min(n, 7))):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Land is Commit for a caller with no way of its own to recover: after an error
// that leaves the outcome open, it reloads and looks for the snapshot.
func (t *Table) Land(ctx context.Context, c Change) (*Table, error) {
	var proposed *Snapshot
	properties := c.Properties
	c.Properties = func(s Snapshot) map[string]string {
		proposed = &s
		if properties == nil {
			return nil
		}
		return properties(s)
	}
	after, err := t.Commit(ctx, c)
	if err == nil || t.catalog == nil || errors.Is(err, context.Canceled) {
		return after, err
	}
	// Even after a conflict: a client that sends a request twice can lose to itself.
	now, loadErr := t.Reload(context.WithoutCancel(ctx))
	switch {
	case loadErr == nil && proposed != nil && now.Snapshot(proposed.ID) != nil:
		return now, nil
	case loadErr == nil && proposed == nil && errors.Is(err, fs.ErrNotExist) && now.MetadataLocation() != t.MetadataLocation():
		return nil, fmt.Errorf("commit table %s: %w", t.id, ErrConflict) // and the head that it built on has expired
	case proposed == nil, errors.Is(err, ErrConflict), errors.Is(err, ErrTableExists):
		return nil, err
	case errors.Is(err, catalog.ErrNotApplied):
		return nil, fmt.Errorf("%w; %v", err, catalog.ErrNotApplied)
	}
	return nil, fmt.Errorf("%w; %w", err, mayLand{proposed.ID, t.id})
}

// mayLand is the end of an error that leaves a commit's outcome open.
type mayLand struct {
	snapshot int64
	table    Ident
}

func (e mayLand) Error() string {
	return fmt.Sprintf("the change may still land, so look for snapshot %d in %s.snapshots before repeating it", e.snapshot, e.table)
}
