package position

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func entry(n int) json.RawMessage { return fmt.Appendf(nil, `{"name":"%0100d"}`, n) }

// A shelf keeps files as a checkpoint does, and counts the bytes that it is given.
type shelf struct {
	files   map[string][]byte
	written int
}

func (s *shelf) store(t *testing.T, p *Position) []byte {
	record, err := json.Marshal(p)
	require.NoError(t, err)
	s.written += len(record)
	for name, content := range p.Files() {
		if s.files[name] == nil {
			s.written += len(content)
		}
	}
	s.files = p.Files()
	return record
}

func TestAPositionIsItsChangesInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var p *Position
	var s shelf
	want, from, next := Entries{}, int64(0), int64(0)
	for step := range 300 {
		change := Change{Head: fmt.Append(nil, step), Set: Entries{}}
		for range random.IntN(1 << random.IntN(7)) {
			number := min(from+random.Int64N(2*(next-from)+1), next)
			change.Set[number], next = entry(random.Int()), max(next, number+1)
		}
		if random.IntN(20) == 0 {
			from += random.Int64N(next - from + 1)
			change.From = from
		}
		before, had := p, maps.Clone(want)
		p = p.With(change)
		require.Equal(t, had, before.Entries(), "an earlier position stays as it was")
		require.False(t, p.Equal(before))
		maps.Copy(want, change.Set)
		maps.DeleteFunc(want, func(number int64, _ json.RawMessage) bool { return number < from })

		read := new(Position)
		require.NoError(t, json.Unmarshal(s.store(t, p), read))
		require.NoError(t, read.Load(s.files))
		require.True(t, read.Equal(p) && read.Equal(p.With(Change{})))
		require.Equal(t, want, read.Entries())
		if step%3 == 0 {
			p = read
		}
	}
}

func TestStoringAChangeCostsLittleMoreAfterTwentyTimesTheEntries(t *testing.T) {
	var p *Position
	var s shelf
	var cost []int
	for n := range 21_000 {
		if n%1000 == 0 {
			cost, s.written = append(cost, s.written), 0
		}
		p = p.With(Change{Head: []byte("{}"), Set: Entries{int64(n): entry(n)}})
		s.store(t, p)
		require.LessOrEqual(t, len(s.files), 10)
	}
	total := 0
	for _, bytes := range cost {
		total += bytes
	}
	require.Less(t, total/20, 2*cost[1])
}

func TestDroppedEntriesLeaveTheFiles(t *testing.T) {
	var p *Position
	for n := range int64(5000) {
		p = p.With(Change{Head: []byte("{}"), Set: Entries{n: entry(0)}, From: n - 99})
	}
	require.Len(t, p.Entries(), 100)
	var s shelf
	s.store(t, p)
	require.Less(t, s.written, 300*len(entry(0)))
}

func TestADamagedFileIsNoticed(t *testing.T) {
	change := Change{Head: []byte("{}"), Set: Entries{}}
	for n := range 100 {
		change.Set[int64(n)] = entry(n)
	}
	var s shelf
	read := new(Position)
	require.NoError(t, json.Unmarshal(s.store(t, new(Position).With(change)), read))
	for name, content := range s.files {
		s.files[name] = content[1:]
	}
	require.ErrorContains(t, read.Load(s.files), "is damaged")
}
