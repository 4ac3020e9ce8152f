package decode

import "bytes"

// jsonMembers walks the members of an object or the elements of an array, and checks them on its way.
type jsonMembers struct {
	b    []byte
	name []byte
	// at and end bound the current value. After the last, end is that of the whole, or negative if it is not valid.
	at, end int
	closer  byte
	// known is an object that has been checked before, and so is only compared.
	known []byte
}

func membersAt(b []byte, i int) jsonMembers { return walkAt(b, i, '{') }

func elementsAt(b []byte, i int) jsonMembers { return walkAt(b, i, '[') }

func walkAt(b []byte, i int, opener byte) jsonMembers {
	if b[i] != opener {
		return jsonMembers{end: -1}
	}
	return jsonMembers{b: b, end: i + 1, closer: opener + 2}
}

func (m *jsonMembers) next() bool {
	if m.closer == 0 || m.end < 0 {
		return false
	}
	b := m.b
	i := skipSpace(b, m.end)
	switch {
	case b[i] == m.closer:
		m.end, m.closer = i+1, 0
		return false
	case m.at > 0 && b[i] != ',':
		m.end = -1
		return false
	case m.at > 0:
		i = skipSpace(b, i+1)
	}
	if m.closer == '}' {
		closed, value := scanKey(b, i)
		if value < 0 {
			m.end = -1
			return false
		}
		m.name, i = b[i+1:closed-1], value
		if bytes.IndexByte(m.name, '\\') >= 0 {
			m.name, _ = unescape(nil, m.name) // with half of a character, it is no name that is looked for
		}
	}
	m.at, m.end = i, i+len(m.known)
	if len(m.known) == 0 || !bytes.HasPrefix(b[i:], m.known) {
		m.end = scanValue(b, i, 1)
	}
	return m.end >= 0
}

// value is the index of the current value, or 0 if that is null.
func (m *jsonMembers) value() int {
	if m.b[m.at] == 'n' {
		return 0
	}
	return m.at
}

// memberOf finds a member of the object at b[i]. It returns 0 if that is missing or null.
func memberOf(b []byte, i int, name string) (at, end int) {
	for m := membersAt(b, i); m.next(); {
		if string(m.name) == name && m.value() > 0 {
			return m.at, m.end
		}
	}
	return 0, 0
}

// stringAt is the text of the checked string at b[i], until the next call. It is nil for any other value, and for the index 0.
func (d *Decoder) stringAt(b []byte, i int) []byte {
	if i == 0 || b[i] != '"' {
		return nil
	}
	end, escaped := scanString(b, i+1)
	if !escaped {
		return b[i+1 : end-1]
	}
	if text, ok := d.stringText(b[i+1 : end-1]); ok {
		return text
	}
	return nil
}
