package decode

import (
	"encoding/base64"
	"fmt"
	"math"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// renderRow writes a Parquet row as JSON, since it has no bytes of its own.
func (d *Decoder) renderRow(row int) []byte {
	record := d.parquet.record
	return appendObject(nil, record.Schema().Fields(), record.Column, row)
}

// appendText spells a value that is not NULL as a CSV field would.
func appendText(out []byte, values arrow.Array, row int) []byte {
	switch values := values.(type) {
	case *array.String:
		return append(out, values.Value(row)...)
	case interface{ Value(int) []byte }:
		return append(out, values.Value(row)...)
	case *array.Int64:
		return strconv.AppendInt(out, values.Value(row), 10)
	case *array.Float64:
		return appendFloat(out, values.Value(row), 64)
	case *array.Float32:
		return appendFloat(out, float64(values.Value(row)), 32)
	case *array.Decimal128:
		return appendDecimal(out, values.Value(row).BigInt().String(), int(values.DataType().(*arrow.Decimal128Type).Scale))
	case *array.Timestamp:
		t := values.DataType().(*arrow.TimestampType)
		if t.TimeZone == "" {
			return values.Value(row).ToTime(t.Unit).AppendFormat(out, "2006-01-02T15:04:05.999999999")
		}
		return values.Value(row).ToTime(t.Unit).AppendFormat(out, time.RFC3339Nano)
	case *array.Struct, array.ListLike:
		return appendJSON(out, values, row)
	}
	return append(out, values.ValueStr(row)...)
}

// appendFloat writes a whole number with all its digits: the shortest spelling
// of 2^62 is another integer.
func appendFloat(out []byte, v float64, size int) []byte {
	if v == math.Trunc(v) && math.Abs(v) < 1e19 {
		return strconv.AppendFloat(out, v, 'f', 0, 64)
	}
	return strconv.AppendFloat(out, v, 'g', -1, size)
}

// appendDecimal places the point itself, since arrow-go goes through a float.
func appendDecimal(out []byte, digits string, scale int) []byte {
	if scale <= 0 {
		out = append(out, digits...)
		if scale < 0 {
			out = fmt.Appendf(out, "e%d", -scale)
		}
		return out
	}
	if digits[0] == '-' {
		out, digits = append(out, '-'), digits[1:]
	}
	digits = fmt.Sprintf("%0*s", scale+1, digits)
	return fmt.Appendf(out, "%s.%s", digits[:len(digits)-scale], digits[len(digits)-scale:])
}

func appendJSON(out []byte, values arrow.Array, row int) []byte {
	if values.IsNull(row) || values.DataType().ID() == arrow.NULL {
		return append(out, "null"...)
	}
	switch values := values.(type) {
	case *array.Dictionary:
		return appendJSON(out, values.Dictionary(), values.GetValueIndex(row))
	case *array.Struct:
		return appendObject(out, values.DataType().(*arrow.StructType).Fields(), values.Field, row)
	case array.ListLike:
		return appendEntries(out, values, row)
	case interface{ Value(int) []byte }:
		return append(base64.StdEncoding.AppendEncode(append(out, '"'), values.Value(row)), '"')
	}
	text, id := appendText(nil, values, row), values.DataType().ID()
	if id == arrow.BOOL || arrow.IsInteger(id) || arrow.IsDecimal(id) || arrow.IsFloating(id) && !isFloatWord(text) {
		return append(out, text...)
	}
	return appendString(out, text)
}

func appendObject(out []byte, fields []arrow.Field, column func(int) arrow.Array, row int) []byte {
	out = append(out, '{')
	for i, f := range fields {
		if i > 0 {
			out = append(out, ',')
		}
		out = appendJSON(append(appendString(out, []byte(f.Name)), ':'), column(i), row)
	}
	return append(out, '}')
}

func appendEntries(out []byte, values array.ListLike, row int) []byte {
	brackets, items := "[]", values.ListValues()
	pairs, isMap := values.(*array.Map)
	if isMap {
		brackets, items = "{}", pairs.Items()
	}
	out = append(out, brackets[0])
	start, end := values.ValueOffsets(row)
	for entry := int(start); entry < int(end); entry++ {
		if entry > int(start) {
			out = append(out, ',')
		}
		if isMap {
			out = append(appendString(out, appendText(nil, pairs.Keys(), entry)), ':')
		}
		out = appendJSON(out, items, entry)
	}
	return append(out, brackets[1])
}

// appendString leaves invalid UTF-8 as it is, so that a rejected row loses nothing.
func appendString(out, s []byte) []byte {
	out = append(out, '"')
	for _, c := range s {
		switch {
		case c == '"' || c == '\\':
			out = append(out, '\\', c)
		case c < ' ' || c == utf8.RuneSelf-1:
			out = fmt.Appendf(out, `\u%04x`, c)
		default:
			out = append(out, c)
		}
	}
	return append(out, '"')
}
