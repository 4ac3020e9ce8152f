package hive

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"serac/internal/input/sniff"
	"serac/internal/table/lake"
)

// ledgerKey names the table property that says what has been taken from the folder.
// The table's own files cannot: a compaction or a DELETE replaces them. It is a
// property so that it changes in the same commit, and no cleaner takes it for an orphan.
const ledgerKey = "serac.migrate.ledger"

// ledger is stored as JSON, so its names are a stored format.
type ledger struct {
	Folder string   `json:"folder"`
	Keys   []string `json:"keys"`
	// These say how the folder was read, so that later runs read it in the same way.
	Copy  bool          `json:"copy"`
	Zone  string        `json:"zone,omitempty"`
	Typed []string      `json:"typed,omitempty"` // the keys whose type the user gave
	Text  sniff.Options `json:"text"`
	// Schema is the id of the table's columns at the first run.
	Schema int `json:"schema,omitempty"`

	Snapshot int64 `json:"snapshot"`
	Sequence int64 `json:"sequence"`
	// Partitions is keyed by id. One that is gone keeps an empty entry, since a rollback can bring its rows back.
	Partitions map[string]entry `json:"partitions"`
}

// entry has the same size however many files a partition has.
type entry struct {
	Newest int64  `json:"newest,omitempty"` // the latest time of change, in microseconds
	Digest []byte `json:"digest,omitempty"`
}

func entryOf(files []lake.FolderFile) (e entry) {
	digest := sha256.New()
	for _, f := range files {
		e.Newest = max(e.Newest, f.Modified.UnixMicro())
		_, _ = fmt.Fprintln(digest, len(f.Name), f.Name, f.Size, f.Modified.UnixNano(), f.ETag) // a hash takes anything
	}
	e.Digest = digest.Sum(nil)[:9]
	return e
}

// since returns the files that came after the entry, if those before are unchanged.
func (e entry) since(files []lake.FolderFile) (added []lake.FolderFile, unchanged bool) {
	var old []lake.FolderFile
	for _, f := range files {
		if f.Modified.UnixMicro() > e.Newest {
			added = append(added, f)
		} else {
			old = append(old, f)
		}
	}
	return added, bytes.Equal(entryOf(old).Digest, e.Digest)
}

// readLedger returns nil for a table that was not migrated.
func readLedger(t *lake.Table) (l *ledger, err error) {
	text, ok := t.Properties()[ledgerKey]
	if !ok {
		return nil, nil
	}
	in, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(text)))
	if err == nil {
		err = json.NewDecoder(in).Decode(&l)
	}
	if err != nil {
		return nil, fmt.Errorf("table %s: property '%s' is damaged (%w); migrate the folder into a new table", t.Ident(), ledgerKey, err)
	}
	return l, nil
}

func (l ledger) encode(at lake.Snapshot) string {
	l.Snapshot, l.Sequence = at.ID, at.Sequence
	var packed bytes.Buffer
	out := gzip.NewWriter(&packed)
	_ = errors.Join(json.NewEncoder(out).Encode(l), out.Close()) // plain values, into memory
	return base64.StdEncoding.EncodeToString(packed.Bytes())
}

// holds reports whether main still descends from the commit that wrote the ledger.
// History that has expired is taken to.
func (l *ledger) holds(t *lake.Table) bool {
	if t.Head() == nil {
		return false
	}
	chain := t.Ancestry(t.Head().ID)
	if slices.ContainsFunc(chain, func(s lake.Snapshot) bool { return s.ID == l.Snapshot }) {
		return true
	}
	oldest := chain[len(chain)-1]
	return t.Snapshot(l.Snapshot) == nil && oldest.Parent != nil && oldest.Sequence >= l.Sequence
}

// TextOptions fills in the options with which the table was migrated from the folder, if it was.
// It refuses another zone than that migration's.
func (f *Folder) TextOptions(t *lake.Table, given sniff.Options, zone string) (sniff.Options, error) {
	l, err := readLedger(t)
	if l == nil || !f.isAt(l.Folder) {
		return given, err
	}
	return given.Over(l.Text), l.checkZone(zone)
}

func (l *ledger) checkZone(zone string) error {
	if l.Zone != "" && l.Zone != zone {
		return fmt.Errorf("the folder's times were read in %s, and would now be read in %s; add --set table.local-time-zone=%[1]s", l.Zone, zone)
	}
	return nil
}

// CheckAdopted finds a file that was written again since the table adopted it. A scan of
// the whole table reads the new bytes, while a filter still goes by the bounds of the old.
func (f *Folder) CheckAdopted(ctx context.Context, t *lake.Table) error {
	files, err := t.Files(ctx)
	if err != nil {
		return err
	}
	sizes := map[string]int64{}
	for _, file := range files {
		if name, ok := f.catalog.Within(f.Root, file.Path()); ok {
			sizes[name] = file.Bytes()
		}
	}
	var taken map[string]entry
	if l, _ := readLedger(t); l != nil && f.isAt(l.Folder) { // without one, the sizes must do
		taken = l.Partitions
	}
	for _, p := range f.Partitions {
		newest := taken[p.id()].Newest
		for _, file := range p.Files {
			if size, adopted := sizes[file.Name]; adopted && (size != file.Size || newest != 0 && file.Modified.UnixMicro() > newest) {
				return fmt.Errorf("%s has changed since table %s adopted it, so queries of the table can miss rows; "+
					"run serac migrate --sync", file.Path, t.Ident())
			}
		}
	}
	return nil
}

func (f *Folder) isAt(path string) bool {
	name, within := f.catalog.Within(f.Root, path)
	return within && name == ""
}
