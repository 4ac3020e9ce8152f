package lake

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"math/big"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"
	"github.com/google/uuid"
)

// Value is one value of a column, in a form that widening the column does not change:
//
//	nil       NULL
//	bool      boolean
//	int64     int and long; days, microseconds or nanoseconds for dates and times
//	float64   float and double
//	*big.Int  a decimal's digits, without the point
//	string    string
//	[]byte    binary, fixed and uuid
type Value = any

// toValue converts what iceberg-go returns for a literal or a partition value.
func toValue(v any) Value {
	switch v := v.(type) {
	case iceberg.Literal:
		return toValue(v.Any())
	case int:
		return int64(v)
	case int32:
		return int64(v)
	case iceberg.Date:
		return int64(v)
	case iceberg.Time:
		return int64(v)
	case iceberg.Timestamp:
		return int64(v)
	case iceberg.TimestampNano:
		return int64(v)
	case float32:
		return float64(v)
	case iceberg.Decimal:
		return v.Val.BigInt()
	case uuid.UUID:
		return v[:]
	case [16]byte:
		return v[:]
	}
	return v
}

// toLiteral reports false when v is not a value of the type.
func toLiteral(t iceberg.Type, v Value) (iceberg.Literal, bool) {
	switch v := v.(type) {
	case bool:
		return iceberg.BoolLiteral(v), t == iceberg.PrimitiveTypes.Bool
	case int64:
		switch t.(type) {
		case iceberg.Int32Type:
			return iceberg.Int32Literal(v), v == int64(int32(v))
		case iceberg.DateType:
			return iceberg.DateLiteral(v), v == int64(int32(v))
		case iceberg.Int64Type:
			return iceberg.Int64Literal(v), true
		case iceberg.TimeType:
			return iceberg.TimeLiteral(v), true
		case iceberg.TimestampType, iceberg.TimestampTzType:
			return iceberg.TimestampLiteral(v), true
		case iceberg.TimestampNsType, iceberg.TimestampTzNsType:
			return iceberg.TimestampNsLiteral(v), true
		}
	case float64:
		if t == iceberg.PrimitiveTypes.Float32 {
			return iceberg.Float32Literal(v), true
		}
		return iceberg.Float64Literal(v), t == iceberg.PrimitiveTypes.Float64
	case *big.Int:
		if d, ok := t.(iceberg.DecimalType); ok && v.BitLen() < 128 {
			return iceberg.DecimalLiteral{Val: decimal128.FromBigInt(v), Scale: d.Scale()}, true
		}
	case string:
		return iceberg.StringLiteral(v), t == iceberg.PrimitiveTypes.String
	case []byte:
		switch t.(type) {
		case iceberg.BinaryType:
			return iceberg.BinaryLiteral(v), true
		case iceberg.FixedType:
			return iceberg.FixedLiteral(v), true
		case iceberg.UUIDType:
			id, err := uuid.FromBytes(v)
			return iceberg.UUIDLiteral(id), err == nil
		}
	}
	return nil, false
}

// encodeValue gives the bytes that manifests hold for a bound.
func encodeValue(t iceberg.Type, v Value) ([]byte, error) {
	literal, ok := toLiteral(t, v)
	if !ok {
		return nil, fmt.Errorf("%v is not a value of type %s", v, t)
	}
	data, err := literal.MarshalBinary()
	return append([]byte{}, data...), err
}

// decodeValue reads a bound, or returns nil if it makes no sense for the type.
// It goes by length, because bounds written before a column was widened keep
// their old size, on which iceberg-go's decoder fails.
func decodeValue(t iceberg.Type, data []byte) Value {
	if data == nil {
		return nil
	}
	switch t.(type) {
	case iceberg.BooleanType:
		if len(data) == 1 {
			return data[0] != 0
		}
	case iceberg.Int32Type, iceberg.Int64Type, iceberg.DateType:
		if len(data) == 4 {
			return int64(int32(binary.LittleEndian.Uint32(data)))
		}
		if len(data) == 8 {
			return int64(binary.LittleEndian.Uint64(data))
		}
	case iceberg.TimeType, iceberg.TimestampType, iceberg.TimestampTzType, iceberg.TimestampNsType, iceberg.TimestampTzNsType:
		if len(data) == 8 {
			return int64(binary.LittleEndian.Uint64(data))
		}
	case iceberg.Float32Type, iceberg.Float64Type:
		if len(data) == 4 {
			return float64(math.Float32frombits(binary.LittleEndian.Uint32(data)))
		}
		if len(data) == 8 {
			return math.Float64frombits(binary.LittleEndian.Uint64(data))
		}
	case iceberg.DecimalType:
		if len(data) > 0 {
			return signedBigEndian(data)
		}
	case iceberg.StringType:
		return string(data)
	case iceberg.BinaryType, iceberg.FixedType, iceberg.UUIDType:
		return bytes.Clone(data)
	}
	return nil
}

func signedBigEndian(data []byte) *big.Int {
	n := new(big.Int).SetBytes(data)
	if data[0]&0x80 != 0 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(data))))
	}
	return n
}

// compareValues reports false when the two have no order: a NULL, a NaN, or different kinds.
func compareValues(a, b Value) (order int, ok bool) {
	switch a := a.(type) {
	case bool:
		if b, ok := b.(bool); ok {
			return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)), true // "false" < "true"
		}
	case int64:
		b, ok := b.(int64)
		return cmp.Compare(a, b), ok
	case float64:
		b, ok := b.(float64)
		return cmp.Compare(a, b), ok && !math.IsNaN(a) && !math.IsNaN(b)
	case string:
		b, ok := b.(string)
		return cmp.Compare(a, b), ok
	case []byte:
		b, ok := b.([]byte)
		return bytes.Compare(a, b), ok
	case *big.Int:
		if b, ok := b.(*big.Int); ok {
			return a.Cmp(b), true
		}
	}
	return 0, false
}

const microsPerHour = 3_600_000_000

// transformValue gives the partition value for a value of the source column. It
// reports false when the result does not fit its type, where iceberg-go's wraps around.
func transformValue(transform iceberg.Transform, source iceberg.Type, v Value) (result Value, ok bool) {
	if v == nil {
		return nil, true
	}
	literal, ok := toLiteral(source, v)
	if !ok {
		return nil, false
	}
	out := transform.Apply(iceberg.Optional[iceberg.Literal]{Val: literal, Valid: true})
	if !out.Valid {
		_, void := transform.(iceberg.VoidTransform)
		return nil, void
	}
	result = toValue(out.Val)
	n, _ := v.(int64)
	got, whole := result.(int64)
	switch t := transform.(type) {
	case iceberg.HourTransform:
		return result, n < 0 == (got < 0)
	case iceberg.TruncateTransform:
		return result, !whole || got <= n && uint64(n-got) < uint64(t.Width) && got%int64(t.Width) == 0
	}
	return result, true
}
