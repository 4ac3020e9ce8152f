package files

import (
	"hash/crc32"

	"serac/internal/input/connector"
	"serac/internal/input/text"
)

// The head of a position is only its tag. Its list has a mark for each file, numbered from 0 in the order in
// which they were first read. A deleted file stays, so that it is not read again if it comes back.
func marksOf(at *connector.Position) ([]fileMark, error) {
	marks, _, err := connector.ListOf[fileMark](at)
	return marks, err
}

// A fileMark says how much of one file has been read. The file is known by that
// content, and Name is only where it was last seen.
type fileMark struct {
	Name string `json:"name"`
	// Gone says that Name has since been given to other content, or is known to be lost.
	Gone bool `json:"gone,omitempty"`
	text.Prefix
	fingerprint
	Document text.Document `json:"json_document,omitzero"`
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
	return fingerprint{len(head), crc32.Checksum(head, text.Castagnoli)}
}

func (f fingerprint) fits(head []byte) bool {
	return len(head) >= f.HeadBytes && f == fingerprintOf(head[:f.HeadBytes])
}

// setMark replaces a mark, or adds the next one.
func setMark(marks []fileMark, index int, mark fileMark) []fileMark {
	if index == len(marks) {
		return append(marks, mark)
	}
	marks[index] = mark
	return marks
}
