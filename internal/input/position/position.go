// Package position owns the form in which a source says how far it has read, so that storing it costs
// only what changed. It must not know any connector, nor where files are kept.
//
// A position is a small head and a list of numbered entries, which may be long: the files that were read, or
// the keys of answered requests. The latest changes to the list travel with the head. When they outgrow
// it, they become a run: an immutable file, which later positions share.
package position

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// inlineBytes is how much of the list is stored with the head. A file of its own costs more than this.
const inlineBytes = 2 << 10

// Entries is part of a position's list: JSON values, by number.
type Entries map[int64]json.RawMessage

// A Position never changes, so it is shared and not copied. Nil is the beginning of the input.
type Position struct{ stored stored }

// stored is in checkpoints, so its JSON names never change.
type stored struct {
	Head json.RawMessage `json:"head"`
	// From is the lowest number that is still in the list.
	From int64 `json:"from,omitempty"`
	// Of two entries with one number, the later run's counts, and Recent's above all.
	Runs   []run   `json:"runs,omitempty"`
	Recent Entries `json:"recent,omitempty"`
}

type run struct {
	Name    string `json:"name"`
	Count   int    `json:"count"`
	Last    int64  `json:"last"` // the highest number
	content []byte // Entries as JSON
}

// A Change leads from one position to the next.
type Change struct {
	// Head replaces the head, unless it is nil.
	Head json.RawMessage
	// Set adds entries, or replaces them.
	Set Entries
	// From drops the entries with lower numbers, for good.
	From int64
}

// Head is nil at the beginning.
func (p *Position) Head() json.RawMessage {
	if p == nil {
		return nil
	}
	return p.stored.Head
}

// Entries returns the whole list, so it is for opening a source and not for each epoch.
func (p *Position) Entries() Entries {
	if p == nil {
		return Entries{}
	}
	return merge(p.stored.Runs, p.stored.Recent, p.stored.From)
}

// With returns the position after a change. Over time, each entry is written a logarithmic number of times.
func (p *Position) With(change Change) *Position {
	var next stored
	if p != nil {
		next = p.stored
	}
	if change.Head != nil {
		next.Head = change.Head
	}
	next.From = max(next.From, change.From)
	next.Runs = slices.DeleteFunc(slices.Clone(next.Runs), func(r run) bool { return r.Last < next.From })
	recent := Entries{}
	maps.Copy(recent, next.Recent)
	maps.Copy(recent, change.Set)
	next.Recent = merge(nil, recent, next.From)
	if next.Recent.bytes() > inlineBytes {
		next.seal()
	}
	return &Position{next}
}

// WithHead returns the position with another head, and the same list.
func (p *Position) WithHead(head json.RawMessage) *Position { return p.With(Change{Head: head}) }

// seal moves the recent entries to a new run, which takes in the latest runs while they are not much larger.
func (s *stored) seal() {
	kept, count := len(s.Runs), len(s.Recent)
	for kept > 0 && s.Runs[kept-1].Count <= 2*count {
		kept--
		count += s.Runs[kept].Count
	}
	entries := merge(s.Runs[kept:], s.Recent, s.From)
	content, _ := json.Marshal(entries) // they came from an encoder
	sealed := run{Name: nameOf(content), Count: len(entries), Last: slices.Max(slices.Collect(maps.Keys(entries))), content: content}
	s.Runs, s.Recent = append(s.Runs[:kept], sealed), nil
}

func nameOf(content []byte) string {
	digest := sha256.Sum256(content)
	return fmt.Sprintf("position-%x", digest[:16])
}

func merge(runs []run, recent Entries, from int64) Entries {
	all := Entries{}
	for _, r := range runs {
		var entries Entries
		_ = json.Unmarshal(r.content, &entries) // seal wrote it, and Load has checked its digest
		maps.Copy(all, entries)
	}
	maps.Copy(all, recent)
	maps.DeleteFunc(all, func(number int64, _ json.RawMessage) bool { return number < from })
	return all
}

func (e Entries) bytes() (n int) {
	for _, value := range e {
		n += len(value)
	}
	return n
}

// Equal tells whether storing one position in place of the other would change nothing.
func (p *Position) Equal(other *Position) bool {
	if p == nil || other == nil {
		return p == other
	}
	a, b := p.stored, other.stored
	return bytes.Equal(a.Head, b.Head) && a.From == b.From &&
		slices.EqualFunc(a.Runs, b.Runs, func(x, y run) bool { return x.Name == y.Name }) &&
		maps.EqualFunc(a.Recent, b.Recent, func(x, y json.RawMessage) bool { return bytes.Equal(x, y) })
}

// Files returns, by name, the files that must be stored beside the position's JSON. A name always means the same content.
func (p *Position) Files() map[string][]byte {
	files := map[string][]byte{}
	if p != nil {
		for _, r := range p.stored.Runs {
			files[r.Name] = r.content
		}
	}
	return files
}

// MarshalJSON names the position's files, and leaves out their content.
func (p *Position) MarshalJSON() ([]byte, error) { return json.Marshal(p.stored) }

// UnmarshalJSON gives a position that is whole only after Load.
func (p *Position) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &p.stored) }

// Load gives a position that was just unmarshalled the content of its Files.
func (p *Position) Load(files map[string][]byte) error {
	if p == nil {
		return nil
	}
	for i, r := range p.stored.Runs {
		if nameOf(files[r.Name]) != r.Name {
			return fmt.Errorf("its file %s is damaged", r.Name)
		}
		p.stored.Runs[i].content = files[r.Name]
	}
	return nil
}
