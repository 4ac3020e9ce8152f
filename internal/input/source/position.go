package source

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"

	stored "serac/internal/input/position"
	"serac/internal/input/source/kafka"
)

// positionVersion is raised when an older Serac could misread a position.
const positionVersion = 1

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Position is how far a source has been read.
type Position = stored.Position

// A position is the head of a Position, whose JSON names never change, and its list.
type position struct {
	Version   int    `json:"version"`
	Connector string `json:"connector"`
	// Lines is how many lines of stdin or HTTP bodies all runs have read.
	Lines int64 `json:"lines,omitempty"`
	// Files is in the order in which they were first read. A deleted file stays,
	// so that it is not read again if it comes back.
	Files []fileMark `json:"-"`
	// Keys is the digests of the latest idempotency keys, oldest first.
	Keys []byte `json:"-"`
	// change has what was done to Files or Keys since the last Position. The first key's number is its From.
	change stored.Change
	// Partitions is Kafka's, by name. Skipped is the latest losses that it went past.
	Partitions map[string]kafka.Mark `json:"partitions,omitempty"`
	Skipped    []kafka.Loss          `json:"skipped,omitempty"`
}

// A fileMark says how much of one file has been read. The file is known by that
// content, and Name is only where it was last seen.
type fileMark struct {
	Name string `json:"name"`
	// Gone says that Name has since been given to other content, or is known to be lost.
	Gone bool `json:"gone,omitempty"`
	prefix
	fingerprint
	Document document `json:"json_document,omitzero"`
	// Size and Modified are the file's at a time when it had this prefix. While
	// they stay the same, the prefix is not checked again.
	Size     int64 `json:"size"`
	Modified int64 `json:"modified_ns"`
	// End says that at that time nothing was left to read.
	End bool `json:"end,omitempty"`
}

// A fingerprint covers a file's text up to the end of its first record. It finds
// the few files that may have a prefix, without reading all of each.
type fingerprint struct {
	HeadBytes int    `json:"head_bytes,omitempty"`
	HeadCRC   uint32 `json:"head_crc32c,omitempty"`
}

func fingerprintOf(head []byte) fingerprint {
	return fingerprint{len(head), crc32.Checksum(head, castagnoli)}
}

func (f fingerprint) fits(head []byte) bool {
	return len(head) >= f.HeadBytes && f == fingerprintOf(head[:f.HeadBytes])
}

// A prefix is the part of a file's text that has been consumed. The text is
// what is left after decompression and conversion to UTF-8.
//
// A Parquet file cannot grow, so there Bytes and CRC cover the whole file and
// Lines counts the rows consumed.
type prefix struct {
	Bytes int64  `json:"bytes"`
	Lines int64  `json:"lines"` // line feeds
	CRC   uint32 `json:"crc32c"`
	// Open says that the prefix ends in a record with no line feed.
	Open bool `json:"open,omitempty"`
}

func parsePosition(at *Position, connector string) (position, error) {
	p := position{Version: positionVersion, Connector: connector}
	if at == nil {
		return p, nil
	}
	if err := json.Unmarshal(at.Head(), &p); err != nil {
		return p, fmt.Errorf("its stored position cannot be read: %w", err)
	}
	if p.Version != positionVersion {
		return p, fmt.Errorf("its stored position has version %d, and this Serac reads version %d; upgrade Serac", p.Version, positionVersion)
	}
	if p.Connector != connector {
		return p, fmt.Errorf("it was read with the %s connector, and cannot go on with another; give the source or the job a new name", p.Connector)
	}
	entries := at.Entries()
	for i, number := range slices.Sorted(maps.Keys(entries)) {
		var err error
		if connector == connectorFiles {
			p.Files = append(p.Files, fileMark{})
			err = json.Unmarshal(entries[number], &p.Files[i])
		} else {
			var key []byte
			err = json.Unmarshal(entries[number], &key)
			p.Keys, p.change.From = append(p.Keys, key...), number-int64(i)
		}
		if err != nil {
			return p, fmt.Errorf("its stored position cannot be read: %w", err)
		}
	}
	return p, nil
}

// set notes an entry of the list.
func (p *position) set(number int64, entry any) {
	if p.change.Set == nil {
		p.change.Set = stored.Entries{}
	}
	p.change.Set[number], _ = json.Marshal(entry) // strings and numbers cannot fail
}

// setMark replaces a mark, or adds the next one.
func setMark(marks []fileMark, index int, mark fileMark) []fileMark {
	if index == len(marks) {
		return append(marks, mark)
	}
	marks[index] = mark
	return marks
}
