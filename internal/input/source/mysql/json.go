package mysql

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
)

// The log has MySQL's JSON as it is stored. It is spelled here as SELECT spells it, to the byte.

// The types of stored values.
const (
	jsonSmallObject = iota
	jsonLargeObject
	jsonSmallArray
	jsonLargeArray
	jsonLiteral
	jsonInt16
	jsonUint16
	jsonInt32
	jsonUint32
	jsonInt64
	jsonUint64
	jsonDouble
	jsonString
	jsonOpaque = 15
)

func appendDocument(text, data []byte) []byte {
	if len(data) == 0 { // what a NOT NULL column has if it was given nothing
		return append(text, "null"...)
	}
	return appendJSON(text, data[0], data[1:])
}

func appendJSON(text []byte, kind byte, data []byte) []byte {
	switch kind {
	case jsonSmallObject, jsonLargeObject, jsonSmallArray, jsonLargeArray:
		return appendContainer(text, kind, data)
	case jsonLiteral:
		return append(text, [...]string{"null", "true", "false"}[data[0]]...)
	case jsonInt16:
		return strconv.AppendInt(text, int64(int16(little(data[:2]))), 10)
	case jsonInt32:
		return strconv.AppendInt(text, int64(int32(little(data[:4]))), 10)
	case jsonInt64:
		return strconv.AppendInt(text, int64(little(data[:8])), 10)
	case jsonUint16, jsonUint32, jsonUint64:
		return strconv.AppendUint(text, little(data[:2<<((kind-jsonUint16)/2)]), 10)
	case jsonDouble:
		return appendJSONDouble(text, math.Float64frombits(little(data[:8])))
	case jsonString:
		return appendJSONString(text, counted(data))
	case jsonOpaque:
		return appendOpaque(text, data[0], counted(data[1:]))
	}
	panic(garbled("a JSON value is of an unknown type"))
}

func counted(data []byte) []byte {
	length, n := binary.Uvarint(data)
	return data[n : n+int(length)]
}

// appendContainer reads a count and a size, an entry for each key, and one for each value. That has the value itself if it fits.
func appendContainer(text []byte, kind byte, data []byte) []byte {
	width, brackets := 2, "[]"
	if kind == jsonLargeObject || kind == jsonLargeArray {
		width = 4
	}
	count, keys := int(little(data[:width])), data[2*width:]
	values := keys
	if kind <= jsonLargeObject {
		brackets, values = "{}", keys[count*(width+2):]
	}
	text = append(text, brackets[0])
	for i := range count {
		if i > 0 {
			text = append(text, ", "...)
		}
		if kind <= jsonLargeObject {
			key := keys[i*(width+2):]
			text = append(appendJSONString(text, data[little(key[:width]):][:little(key[width:width+2])]), ": "...)
		}
		entry := values[i*(width+1):]
		inner, value := entry[0], entry[1:1+width]
		if inlined := inner >= jsonLiteral && (inner <= jsonUint16 || width == 4 && inner <= jsonUint32); !inlined {
			value = data[max(little(value), 1):]
		}
		text = appendJSON(text, inner, value)
	}
	return append(text, brackets[1])
}

var jsonEscapes = [256]byte{'"': '"', '\\': '\\', '\b': 'b', '\f': 'f', '\n': 'n', '\r': 'r', '\t': 't'}

func appendJSONString(text, value []byte) []byte {
	text = append(text, '"')
	for _, char := range value {
		switch {
		case jsonEscapes[char] != 0:
			text = append(text, '\\', jsonEscapes[char])
		case char < ' ':
			text = fmt.Appendf(text, `\u%04x`, char)
		default:
			text = append(text, char)
		}
	}
	return append(text, '"')
}

// appendJSONDouble has an exponent only for what is below 1e-15, or whole and at least 1e15.
func appendJSONDouble(text []byte, f float64) []byte {
	size, whole := math.Abs(f), f == math.Trunc(f)
	switch {
	case size != 0 && size < 1e-15, size >= 1e15 && whole:
		digits, exponent, _ := bytes.Cut(strconv.AppendFloat(nil, f, 'e', -1, 64), []byte("e"))
		return append(append(append(text, digits...), 'e'), bytes.TrimPrefix(exponent, []byte("+"))...)
	case whole:
		return append(strconv.AppendFloat(text, f, 'f', -1, 64), ".0"...)
	}
	return strconv.AppendFloat(text, f, 'f', -1, 64)
}

// appendOpaque spells a value of one of SQL's types. A time has 24 bits for its microseconds.
func appendOpaque(text []byte, code byte, data []byte) []byte {
	if code == gomysql.MYSQL_TYPE_NEWDECIMAL {
		text, _ = appendDecimal(text, data[2:], int(data[0]), int(data[1]))
		return text
	}
	text = append(text, '"')
	const fraction = 1<<24 - 1
	switch n := int64(little(data[:min(len(data), 8)])); code {
	case gomysql.MYSQL_TYPE_DATE:
		text = appendDate(text, n>>46/13, n>>46%13, n>>41&31)
	case gomysql.MYSQL_TYPE_DATETIME, gomysql.MYSQL_TYPE_TIMESTAMP:
		text = appendDatetime(text, n>>24, n&fraction, 6)
	case gomysql.MYSQL_TYPE_TIME:
		if n < 0 {
			text, n = append(text, '-'), -n
		}
		text = appendClock(text, n>>24, n&fraction, 6)
	default:
		const perLine = 57
		for text = fmt.Appendf(text, "base64:type%d:", code); len(data) > perLine; data = data[perLine:] {
			text = append(base64.StdEncoding.AppendEncode(text, data[:perLine]), `\n`...)
		}
		text = base64.StdEncoding.AppendEncode(text, data)
	}
	return append(text, '"')
}
