package decode

import "bytes"

const (
	recentBits = 11
	// maxRehashes is how often a chain tries for a hash under which none of its keys collide.
	maxRehashes = 16
	odd         = 0x9e3779b97f4a7c15
)

// recentKeys finds a key that was not predicted by a hash of the text up to its colon, without scanning it.
type recentKeys struct {
	slots    [1 << recentBits]*key
	rehashes uint64
}

// slot is that of the key at b[i]. vectorValues computes the same.
func (r *recentKeys) slot(b []byte, i int) **key {
	size := max(bytes.IndexByte(b[i:min(len(b), i+maxKeyLength)], ':'), 0)
	last, mask := max(size-8, 0), uint64(1)<<(8*size)-1
	hash := (load(b, i)&mask*odd+load(b, i+last/2)&mask)*odd + load(b, i+last)&mask
	return &r.slots[hash*odd*(2*r.rehashes+3)>>(64-recentBits)]
}

// recall finds the key at b[i] if it was met lately, and makes it follow previous.
func (r *recentKeys) recall(previous *key, b []byte, i int, first bool) *key {
	if r == nil || first != (b[i] == '{') { // only an object's first key has the brace
		return nil
	}
	k := *r.slot(b, i)
	if k == nil || !k.isWholeAt(b, i) {
		return nil
	}
	previous.next = k
	return k
}

// remember lets recall find a key that is at b[i].
func (r *recentKeys) remember(k *key, b []byte, i int) {
	if other := *r.slot(b, i); other != nil && other != k && r.rehashes < maxRehashes {
		*r = recentKeys{rehashes: r.rehashes + 1}
	}
	*r.slot(b, i) = k
}
