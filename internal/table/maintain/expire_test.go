package maintain

import (
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	"serac/internal/table/lake"
)

func TestRetention(t *testing.T) {
	catalog, err := lake.OpenWarehouse(t.TempDir(), lake.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, catalog.Close()) })
	table, err := catalog.Create(t.Context(), lake.Ident{Namespace: []string{"db"}, Name: "t"}, lake.Definition{
		Schema: arrow.NewSchema([]arrow.Field{{Name: "n", Type: arrow.PrimitiveTypes.Int32}}, nil),
	})
	require.NoError(t, err)
	// main is 0 to 4. A tag for 30 days is at 1, and a branch that keeps two snapshots goes from 2 to 5 and 6.
	var ids []int64
	commit := func(branch string) {
		table, err = table.Commit(t.Context(), lake.Change{Branch: branch})
		require.NoError(t, err)
		ids = append(ids, table.Snapshots()[len(ids)].ID)
	}
	for range 5 {
		commit("")
	}
	const day = 24 * time.Hour
	for _, ref := range []lake.Ref{{Name: "tag", Tag: true, SnapshotID: ids[1], MaxAge: 30 * day},
		{Name: "branch", SnapshotID: ids[2], MinSnapshots: 2}} {
		table, err = table.SetRef(t.Context(), ref)
		require.NoError(t, err)
	}
	commit("branch")
	commit("branch")

	start := table.Snapshot(ids[0]).Time
	for name, c := range map[string]struct {
		opts    ExpireOptions
		after   time.Duration
		expired []int
		refs    []string
	}{
		"young snapshots stay":       {after: 4 * day},
		"five days by default":       {after: 6 * day, expired: []int{0, 2, 3}},
		"retain_last is for main":    {opts: ExpireOptions{RetainLast: 3}, after: 6 * day, expired: []int{0}},
		"older_than is exclusive":    {opts: ExpireOptions{OlderThan: table.Snapshot(ids[3]).Time}, expired: []int{0, 2}},
		"a tag has its own lifetime": {after: 31 * day, expired: []int{0, 1, 2, 3}, refs: []string{"tag"}},
		"ids alone take no other":    {opts: ExpireOptions{IDs: ids[3:4]}, after: 31 * day, expired: []int{3}},
	} {
		e, err := PlanExpiry(table, c.opts, start.Add(c.after))
		require.NoError(t, err, name)
		var want []int64
		for _, i := range c.expired {
			want = append(want, ids[i])
		}
		require.Equal(t, want, e.Snapshots, name)
		require.Equal(t, c.refs, e.Refs, name)
	}
	_, err = PlanExpiry(table, ExpireOptions{IDs: ids[1:2]}, start)
	require.ErrorContains(t, err, "while tag points at it")
}
