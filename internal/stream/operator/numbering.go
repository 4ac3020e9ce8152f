package operator

import (
	"bytes"
	"hash/maphash"
	"math/bits"
)

// numbering gives each distinct key the next number. Unlike a map it allocates nothing for a key.
type numbering struct {
	seed    maphash.Seed
	slots   []int32 // a key's number plus one, or 0
	bytes   []byte
	offsets []int32
}

// newNumbering has room for so many keys.
func newNumbering(most int) *numbering {
	return &numbering{seed: maphash.MakeSeed(), slots: make([]int32, 1<<bits.Len(uint(most+most/2))), offsets: []int32{0}}
}

func (n *numbering) count() int { return len(n.offsets) - 1 }

func (n *numbering) of(key []byte) int32 {
	for at := maphash.Bytes(n.seed, key); ; at++ {
		slot := &n.slots[at&uint64(len(n.slots)-1)]
		if *slot == 0 {
			n.bytes = append(n.bytes, key...)
			n.offsets = append(n.offsets, int32(len(n.bytes)))
			*slot = int32(n.count())
		} else if !bytes.Equal(n.bytes[n.offsets[*slot-1]:n.offsets[*slot]], key) {
			continue
		}
		return *slot - 1
	}
}
