package checkpoint

import (
	"testing"

	"github.com/stretchr/testify/require"

	"serac/internal/table/lake"
)

// chain is snapshots with these sequence numbers, newest first. The last has a parent, now expired, if cut.
func chain(cut bool, sequences ...int64) (snapshots []lake.Snapshot) {
	for i, sequence := range sequences {
		snapshot := lake.Snapshot{Sequence: sequence}
		if cut || i < len(sequences)-1 {
			snapshot.Parent = new(int64)
		}
		snapshots = append(snapshots, snapshot)
	}
	return snapshots
}

func TestDecide(t *testing.T) {
	previous := &Marker{Epoch: 4, Nonce: "a", Sequence: 2}
	for name, c := range map[string]struct {
		found      Found
		want       Decision
		unverified bool
	}{
		"as the last epoch left it":      {Found{"u", previous, chain(false, 2, 1), true}, Publish, false},
		"someone appended since":         {Found{"u", previous, chain(false, 5, 2, 1), true}, Publish, false},
		"already published":              {Found{"u", &Marker{7, "b", 3, 0}, chain(false, 4, 3, 2), true}, Done, false},
		"another table":                  {Found{"other", previous, chain(false, 2, 1), true}, Replaced, false},
		"rolled back":                    {Found{"u", previous, chain(false, 1), true}, RolledBack, false},
		"rolled back, then appended to":  {Found{"u", previous, chain(false, 3, 1), false}, RolledBack, false},
		"published, then rolled back":    {Found{"u", &Marker{7, "b", 3, 0}, chain(false, 2, 1), true}, RolledBack, false},
		"emptied":                        {Found{"u", previous, nil, false}, RolledBack, false},
		"create or replace":              {Found{"u", previous, chain(false, 4, 3), true}, Replaced, false},
		"cut off from the marked":        {Found{"u", previous, chain(true, 9), true}, RolledBack, false},
		"expired by another engine":      {Found{"u", previous, chain(true, 9), false}, Publish, true},
		"a later epoch":                  {Found{"u", &Marker{8, "c", 3, 0}, chain(false, 3, 2), true}, Superseded, false},
		"this epoch by another instance": {Found{"u", &Marker{7, "c", 3, 0}, chain(false, 3, 2), true}, Superseded, false},
		"an earlier epoch":               {Found{"u", &Marker{3, "z", 1, 0}, chain(false, 1), true}, Unknown, false},
		"marker removed":                 {Found{"u", nil, chain(false, 2, 1), false}, Unknown, false},
	} {
		decision, unverified := Decide(c.found, Sink{UUID: "u", Previous: previous}, 7, "b")
		require.Equal(t, []any{c.want, c.unverified}, []any{decision, unverified}, name)
	}
	decision, _ := Decide(Found{UUID: "u", Chain: chain(false, 1)}, Sink{UUID: "u"}, 7, "b")
	require.Equal(t, Publish, decision, "a table that the job has never written")
}
