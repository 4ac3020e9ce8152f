package checkpoint

import (
	"encoding/base64"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/internal/input/position"
	"serac/internal/table/lake"
)

// newStores returns a function that opens one job's store anew, as a start does.
func newStores(t *testing.T) func() *Store {
	catalog, err := lake.Open("local", map[string]string{"type": "hadoop", "warehouse": t.TempDir()}, lake.Options{})
	require.NoError(t, err)
	return func() *Store {
		s := Open(catalog, "clicks", filepath.Join(t.TempDir(), "parts"))
		require.NoError(t, s.Discard())
		return s
	}
}

// plant commits a record as another release would have.
func plant(t *testing.T, s *Store, record string) {
	require.NoError(t, s.create(t.Context()))
	file, err := s.upload(t.Context(), recordName, []byte(record))
	require.NoError(t, err)
	_, err = s.table.Commit(t.Context(), stamp(lake.Change{Add: []lake.DataFile{file}}, &Checkpoint{Job: "clicks", Epoch: 1, Nonce: "a"}, ""))
	require.NoError(t, err)
}

func TestACheckpointOfANewerFormatIsRefused(t *testing.T) {
	s := newStores(t)()
	plant(t, s, fmt.Sprintf(`{"format":%d,"nonce":"a","sources":[]}`, Format+1))
	_, err := s.Latest(t.Context())
	require.ErrorAs(t, err, new(*Stop))
	require.ErrorContains(t, err, "job clicks was last run by a newer Serac")
}

func marks(from, to int64) position.Change {
	change := position.Change{Head: []byte("{}"), Set: position.Entries{}}
	for i := from; i < to; i++ {
		change.Set[i] = fmt.Appendf(nil, `{"name":"%d.jsonl","crc32c":%d}`, i, uint32(i*i*2654435761))
	}
	return change
}

func TestAnEpochStoresOnlyWhatAPositionGained(t *testing.T) {
	ctx, open := t.Context(), newStores(t)
	var positions []*position.Position
	commit := func(s *Store, p *position.Position) (added int) {
		positions = append(positions, p)
		// Two sources of one folder have the same files.
		c := &Checkpoint{Job: "clicks", Epoch: int64(len(positions)), Sources: map[string]*Source{"a": {Position: p}, "b": {Position: p}}}
		require.NoError(t, s.Commit(ctx, c.Clone(), ""))
		_, err := fmt.Sscan(s.Table().Head().Summary["added-files-size"], &added)
		require.NoError(t, err)
		return added
	}
	s := open()
	whole := commit(s, new(position.Position).With(marks(0, 20_000)))
	require.Less(t, commit(s, positions[0].With(marks(20_000, 20_100))), whole/20)

	s = open()
	last, err := s.Latest(ctx)
	require.NoError(t, err)
	require.Less(t, commit(s, last.Sources["a"].Position.With(marks(20_100, 20_101))), whole/20)
	commit(s, positions[2].With(marks(20_101, 40_000)))

	// A rewind commits an old epoch's position, whose files the head no longer has.
	old, err := s.At(ctx, AsOf(s.Table(), "clicks", 2))
	require.NoError(t, err)
	commit(s, old.Sources["a"].Position)
	s = open()
	_, err = s.Latest(ctx)
	require.NoError(t, err)
	for i, count := range []int64{20_000, 20_100, 20_101, 40_000, 20_100} {
		c, err := s.At(ctx, AsOf(s.Table(), "clicks", int64(i+1)))
		require.NoError(t, err)
		require.Equal(t, marks(0, count).Set, c.Sources["b"].Position.Entries())
	}
}

func TestThePositionsOfFormat1AreUpgraded(t *testing.T) {
	ctx, open := t.Context(), newStores(t)
	want := marks(0, 500).Set
	var files []string
	for i := range int64(len(want)) {
		files = append(files, string(want[i]))
	}
	encoded := func(key string) string { return `"` + base64.StdEncoding.EncodeToString([]byte(key)) + `"` }
	const a, b = "aaaaaaaaaaaaaaaa", "bbbbbbbbbbbbbbbb"
	plant(t, open(), `{"format":1,"job":"clicks","epoch":1,"nonce":"a","sources":{
		"files":{"on_time":7,"start":{"connector":"filesystem"},"position":{"connector":"filesystem","files":[`+strings.Join(files, ",")+`]}},
		"http":{"position":{"connector":"http","lines":2,"idempotency_keys":`+encoded(a+b)+`}}}}`)
	for range 2 { // as it was left, and as the next epoch stores it
		s := open()
		c, err := s.Latest(ctx)
		require.NoError(t, err)
		files, http := c.Sources["files"], c.Sources["http"]
		require.Equal(t, want, files.Position.Entries())
		require.JSONEq(t, `{"connector":"filesystem"}`, string(files.Position.Head()))
		require.JSONEq(t, `{"connector":"filesystem"}`, string(files.Start.Head()))
		require.EqualValues(t, 7, files.OnTime)
		require.Equal(t, position.Entries{0: []byte(encoded(a)), 1: []byte(encoded(b))}, http.Position.Entries())
		require.JSONEq(t, `{"connector":"http","lines":2}`, string(http.Position.Head()))
		require.Nil(t, http.Start)
		c.Epoch++
		require.NoError(t, s.Commit(ctx, c, ""))
	}
}
