package source

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
)

// positionVersion is raised when an older Serac could misread a position.
const positionVersion = 1

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A position is stored in checkpoints, so its JSON names never change.
type position struct {
	Version   int    `json:"version"`
	Connector string `json:"connector"`
	// Lines is how many lines of stdin all runs have read.
	Lines int64 `json:"lines,omitempty"`
	// Files is in the order in which they were first read. A deleted file stays,
	// so that it is not read again if it comes back.
	Files []fileMark `json:"files,omitempty"`

	index map[string]int
}

// A fileMark says how much of one file has been read.
type fileMark struct {
	Name string `json:"name"`
	prefix
	// Size and Modified are the file's at a time when it had this prefix. While
	// they stay the same, the prefix is not checked again.
	Size     int64 `json:"size"`
	Modified int64 `json:"modified_ns"`
	// End says that at that time nothing was left to read.
	End bool `json:"end,omitempty"`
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

func parsePosition(stored json.RawMessage, connector string) (position, error) {
	p := position{Version: positionVersion, Connector: connector, index: map[string]int{}}
	if len(stored) == 0 {
		return p, nil
	}
	if err := json.Unmarshal(stored, &p); err != nil {
		return p, fmt.Errorf("its stored position cannot be read: %w", err)
	}
	if p.Version != positionVersion {
		return p, fmt.Errorf("its stored position has version %d, and this Serac reads version %d; upgrade Serac", p.Version, positionVersion)
	}
	if p.Connector != connector {
		return p, fmt.Errorf("it was read with the %s connector, and cannot go on with another; give the source or the job a new name", p.Connector)
	}
	for i, mark := range p.Files {
		p.index[mark.Name] = i
	}
	return p, nil
}

func (p *position) set(mark fileMark) {
	if i, ok := p.index[mark.Name]; ok {
		p.Files[i] = mark
		return
	}
	p.index[mark.Name] = len(p.Files)
	p.Files = append(p.Files, mark)
}

func (p *position) marshal() json.RawMessage {
	data, _ := json.Marshal(p) // strings and numbers cannot fail
	return data
}
