package decode

import "math/bits"

// When keys come in no steady order, the processor cannot guess what kind of value is next, and
// its wrong guesses cost more than the reading. So the code here computes where a scanner would branch.

const (
	recentBits = 11
	// maxRehashes is how often a chain tries for a hash under which none of its keys collide.
	maxRehashes = 16
)

// recentKeys finds a key by a hash of the text up to its colon, without scanning it.
type recentKeys struct {
	slots    [1 << recentBits]*key
	rehashes uint64
}

// recall finds the key at b[i] if it was met lately, and makes it follow previous. It passes over
// such keys while no column wants them and their values are short. It returns the last key that it
// passed, and then the next with its value's index, or nil with the index at which it stopped.
func (r *recentKeys) recall(previous *key, b []byte, i int, first bool) (passed, k *key, at int) {
	if r == nil || first != (b[i] == '{') { // only an object's first key has the brace
		return previous, nil, i
	}
	for {
		s := (*[Padding]byte)(b[i : i+Padding])
		low, high := load(s[:], 0), load(s[:], 8)
		early, late := colons(low), colons(high)
		// The end comes from the text, so that the processor can go on before the key has been fetched.
		hash, end := hashToColon(low, high, early, late), i+firstMarked(early, late)+1
		if early|late == 0 {
			hash, end = furtherToColon(b, i, hash)
		}
		k := *r.slot(hash)
		if k == nil || (low&k.masks[0]^k.words[0])|(high&k.masks[1]^k.words[1]) != 0 || len(k.text) > 16 && !k.isLongAt(b, i) {
			return previous, nil, i
		}
		if b[end] <= ' ' {
			end = skipSpace(b, end)
		}
		if end-i != len(k.text) {
			return previous, nil, i
		}
		predicted := previous.next == k
		previous.next = k
		if k.column != nil || predicted {
			return previous, k, end
		}
		// At most one of these is not zero: the size of plain text in quotes, of a whole number, or of a word.
		s = (*[Padding]byte)(b[end : end+Padding])
		word, text := load(s[:], 0), firstMarked(specials(load(s[:], 1)), specials(load(s[:], 9)))
		digits, quoted := leadingDigits(word), one(byte(word) == '"')
		size := (text+2)&-quoted | digits | 4*(one(uint32(word) == wordTrue)|one(uint32(word) == wordNull)) | 5*one(word<<24 == wordFalse<<24)
		if quoted&one(s[(text+1)%Padding] != '"') != 0 || one(byte(word) == '0')&one(digits > 1) != 0 || size == 0 || s[size&(Padding-1)] != ',' {
			return previous, k, end
		}
		previous, i = k, end+size
	}
}

const (
	wordTrue  = 't' | 'r'<<8 | 'u'<<16 | 'e'<<24
	wordNull  = 'n' | 'u'<<8 | 'l'<<16 | 'l'<<24
	wordFalse = 'f' | 'a'<<8 | 'l'<<16 | 's'<<24 | 'e'<<32
)

func one(b bool) int {
	if b {
		return 1
	}
	return 0
}

// firstMarked counts the bytes of two words before the first that has a bit set, up to 15.
func firstMarked(low, high uint64) int {
	none := -one(low == 0)
	return none&8 + bits.TrailingZeros64(low|(high|1<<63)&uint64(none))>>3
}

// colons has its lowest bit in the word's first colon.
func colons(word uint64) uint64 {
	word ^= lowBits * ':'
	return (word - lowBits) &^ word & highBits
}

const odd = 0x9e3779b97f4a7c15

// hashToColon takes two words and their colons.
func hashToColon(low, high, early, late uint64) uint64 {
	return low&(early^(early-1))*odd + high&(late^(late-1))&-uint64(one(early == 0))
}

// furtherToColon goes on after sixteen bytes with no colon, and returns the index after it.
func furtherToColon(b []byte, i int, hash uint64) (uint64, int) {
	end := i + 16
	for found := uint64(0); found == 0 && end+8 <= min(len(b), i+maxKeyLength); end += bits.TrailingZeros64(found) >> 3 {
		word := load(b, end)
		found = colons(word)
		hash = hash*odd + word&(found^(found-1))
	}
	return hash, end + 1
}

func (r *recentKeys) slot(hash uint64) **key {
	return &r.slots[hash*(odd*(2*r.rehashes+3))>>(64-recentBits)]
}

// remember lets recall find a key that is at b[i].
func (r *recentKeys) remember(k *key, b []byte, i int) {
	low, high := load(b, i), load(b, i+8)
	hash := hashToColon(low, high, colons(low), colons(high))
	if colons(low)|colons(high) == 0 {
		hash, _ = furtherToColon(b, i, hash)
	}
	if other := *r.slot(hash); other != nil && other != k && r.rehashes < maxRehashes {
		*r = recentKeys{rehashes: r.rehashes + 1}
	}
	*r.slot(hash) = k
}
