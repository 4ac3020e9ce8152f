package decode

import "strings"

// These bound a keyChain when keys are data, such as ids.
const (
	maxKeys      = 1024
	maxKeyLength = 256
)

// A key is all the text from the end of one value to the start of the next,
// such as `, "page": `. Programs write their keys in a steady order, so the
// key that came next last time is tried first, in two word comparisons.
type key struct {
	words, masks [4]uint64 // the first 32 bytes of text
	text         string
	next         *key
	column       *column // nil when no column has this name
	folded       bool    // the column's name is in another case
	plain        plainRule
	place        int // in CSV, how many fields end with this one
}

func newKey(text string) *key {
	k := &key{text: text}
	for j, char := range []byte(text[:min(len(text), 32)]) {
		k.words[j/8] |= uint64(char) << (j % 8 * 8)
		k.masks[j/8] |= 0xff << (j % 8 * 8)
	}
	return k
}

// A keyChain holds the keys that one declared struct has met.
type keyChain struct {
	start  key // its next is the first key of the last object
	byText map[string]*key
	recent *recentKeys
	spare  key // stands for any key that is not kept
}

func (k *key) isAt(b []byte, i int) bool {
	s := b[i : i+16]
	return load(s, 0)&k.masks[0] == k.words[0] && load(s, 8)&k.masks[1] == k.words[1]
}

// isWholeAt compares more than isAt's sixteen bytes, and sees that no more space follows.
func (k *key) isWholeAt(b []byte, i int) bool {
	end := i + len(k.text)
	return k.isAt(b, i) && end < len(b) && (len(k.text) <= 16 || string(b[i:end]) == k.text) && b[end] > ' '
}

// readKey reads the key whose brace or comma is at b[mark], after space from
// b[i]. It returns nil if there is none.
func (d *Decoder) readKey(c *column, b []byte, i, mark int) (*key, int) {
	open := skipSpace(b, mark+1)
	closed, end := scanKey(b, open)
	if end < 0 {
		return nil, end
	}
	chain, text := &c.keys, b[i:end]
	if chain.byText == nil {
		chain.byText, chain.recent = map[string]*key{}, new(recentKeys)
	}
	if k := chain.byText[string(text)]; k != nil {
		chain.recent.remember(k, b, i)
		return k, end
	}
	k := &chain.spare
	if len(chain.byText) < maxKeys && len(text) <= maxKeyLength {
		k = newKey(string(text))
		chain.byText[k.text] = k
	}
	k.column, k.folded = nil, false
	if name, ok := d.stringText(b[open+1 : closed-1]); ok {
		k.column, k.folded = c.child(name)
	}
	if !k.folded && k.text != "" && len(k.text) <= 32 {
		k.plain = d.plainRuleOf(k.column)
	}
	return k, end
}

func (c *column) child(name []byte) (match *column, folded bool) {
	for _, child := range c.children {
		if child.name == string(name) {
			return child, false
		}
		if match == nil && strings.EqualFold(child.name, string(name)) {
			match = child
		}
	}
	return match, match != nil
}

// stringText unescapes the inside of a scanned string, into a buffer that the
// next call reuses.
func (d *Decoder) stringText(s []byte) (text []byte, ok bool) {
	d.unescaped, ok = unescape(d.unescaped[:0], s)
	return d.unescaped, ok
}

// keyNames lists the keys of the object at b[i], as far as it is valid.
func (d *Decoder) keyNames(b []byte, i int) []string {
	var names []string
	for i = skipSpace(b, i); b[i] == '{' || b[i] == ','; i = skipSpace(b, i) {
		open := skipSpace(b, i+1)
		closed, value := scanKey(b, open)
		if value < 0 {
			break
		}
		if name, ok := d.stringText(b[open+1 : closed-1]); ok {
			names = append(names, string(name))
		}
		i = scanValue(b, value, 0)
		if i < 0 {
			break
		}
	}
	return names
}

// exactlyNamed returns the columns that the object at b[i] names in their declared case.
func (d *Decoder) exactlyNamed(c *column, b []byte, i int) map[*column]bool {
	named := map[*column]bool{}
	for _, name := range d.keyNames(b, i) {
		if child, folded := c.child([]byte(name)); child != nil && !folded {
			named[child] = true
		}
	}
	return named
}
