package mysql

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/korean"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// A converter gives stored text as UTF-8. For what it cannot convert it gives bytes that are no UTF-8, so that the row is rejected.
type converter func(text []byte) []byte

var converters = map[string]converter{
	"utf8mb4": asItIs, "utf8mb3": asItIs, "utf8": asItIs, "ascii": asItIs,
	"latin1": byByte(charmap.Windows1252), "latin2": byByte(charmap.ISO8859_2), "latin5": byByte(charmap.ISO8859_9),
	"latin7": byByte(charmap.ISO8859_13), "cp1250": byByte(charmap.Windows1250), "cp1251": byByte(charmap.Windows1251),
	"cp1256": byByte(charmap.Windows1256), "cp1257": byByte(charmap.Windows1257), "cp850": byByte(charmap.CodePage850),
	"cp852": byByte(charmap.CodePage852), "koi8r": byByte(charmap.KOI8R),
	"gbk": through(simplifiedchinese.GBK), "cp932": through(japanese.ShiftJIS), "euckr": through(korean.EUCKR),
	"ucs2": utf16(unicode.BigEndian), "utf16": utf16(unicode.BigEndian), "utf16le": utf16(unicode.LittleEndian),
	"utf32": through(utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)),
}

func utf16(order unicode.Endianness) converter {
	return through(unicode.UTF16(order, unicode.IgnoreBOM))
}

const noUTF8 = 0xff

func asItIs(text []byte) []byte { return text }

func byByte(m *charmap.Charmap) converter {
	return func(text []byte) []byte {
		plain := 0
		for plain < len(text) && text[plain] < utf8.RuneSelf {
			plain++
		}
		if plain == len(text) {
			return text
		}
		out := append(make([]byte, 0, 2*len(text)), text[:plain]...)
		for _, char := range text[plain:] {
			switch r := m.DecodeByte(char); {
			case r != utf8.RuneError:
				out = utf8.AppendRune(out, r)
			case char < 0xa0: // a control character, as in the server's latin1
				out = utf8.AppendRune(out, rune(char))
			default:
				out = append(out, noUTF8)
			}
		}
		return out
	}
}

func through(e encoding.Encoding) converter {
	return func(text []byte) []byte {
		out, err := e.NewDecoder().Bytes(text)
		if err == nil && bytes.ContainsRune(out, utf8.RuneError) { // which the text may really have
			back, _ := e.NewEncoder().Bytes(out) // nil if it cannot
			if !bytes.Equal(back, text) {
				return bytes.ReplaceAll(out, []byte(string(utf8.RuneError)), []byte{noUTF8})
			}
		}
		if err != nil {
			return []byte{noUTF8}
		}
		return out
	}
}
