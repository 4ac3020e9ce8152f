package hive

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"

	"github.com/apache/thrift/lib/go/thrift"
)

// record is a Thrift struct by field number. Unlike a generated type, it keeps the
// fields of every metastore version when a table is read and written back.
//
// A value is a bool, int8, int16, int32, int64, float64, string, record or *collection.
type record map[int16]any

// collection is a list, set or map. A map's items are key, value, key, value…
type collection struct {
	kind, key, element thrift.TType
	items              []any
}

func field[T any](r record, number int16) T {
	value, _ := r[number].(T)
	return value
}

func itemsOf[T any](value any) (items []T) {
	if c, ok := value.(*collection); ok {
		for _, item := range c.items {
			if typed, ok := item.(T); ok {
				items = append(items, typed)
			}
		}
	}
	return items
}

func listOf[T any](items ...T) *collection {
	c := &collection{kind: thrift.LIST, element: thriftType(*new(T))}
	for _, item := range items {
		c.items = append(c.items, item)
	}
	return c
}

func toStringMap(value any) map[string]string {
	m := map[string]string{}
	for items := itemsOf[string](value); len(items) >= 2; items = items[2:] {
		m[items[0]] = items[1]
	}
	return m
}

func fromStringMap(m map[string]string) *collection {
	c := &collection{kind: thrift.MAP, key: thrift.STRING, element: thrift.STRING}
	for key, value := range m {
		c.items = append(c.items, key, value)
	}
	return c
}

func thriftType(value any) thrift.TType {
	switch value := value.(type) {
	case bool:
		return thrift.BOOL
	case int8:
		return thrift.BYTE
	case int16:
		return thrift.I16
	case int32:
		return thrift.I32
	case int64:
		return thrift.I64
	case float64:
		return thrift.DOUBLE
	case string:
		return thrift.STRING
	case *collection:
		return value.kind
	}
	return thrift.STRUCT
}

// thriftConn speaks the binary protocol, in which structs and collections need no closing call.
type thriftConn struct {
	net.Conn
	wire *thrift.TBinaryProtocol
}

func newThriftConn(conn net.Conn) thriftConn {
	return thriftConn{conn, thrift.NewTBinaryProtocolConf(thrift.NewStreamTransportRW(conn), nil)}
}

// call returns the result struct: field 0 is the value, and any other is a declared exception.
func (c thriftConn) call(ctx context.Context, method string, arguments ...any) (record, error) {
	// The library would take a timeout under a context with a deadline as a reason to wait on.
	ctx = context.WithoutCancel(ctx)
	in := record{}
	for i, argument := range arguments {
		in[int16(i+1)] = argument
	}
	if err := errors.Join(c.wire.WriteMessageBegin(ctx, method, thrift.CALL, 1), c.write(ctx, in), c.wire.Flush(ctx)); err != nil {
		return nil, err
	}
	_, kind, _, err := c.wire.ReadMessageBegin(ctx)
	if err != nil {
		return nil, err
	}
	out, err := c.readRecord(ctx, 0)
	if err == nil && kind != thrift.REPLY {
		err = fmt.Errorf("%s failed: %s", method, field[string](out, 1))
	}
	return out, err
}

func (c thriftConn) write(ctx context.Context, value any) (err error) {
	switch value := value.(type) {
	case bool:
		return c.wire.WriteBool(ctx, value)
	case int8:
		return c.wire.WriteByte(ctx, value)
	case int16:
		return c.wire.WriteI16(ctx, value)
	case int32:
		return c.wire.WriteI32(ctx, value)
	case int64:
		return c.wire.WriteI64(ctx, value)
	case float64:
		return c.wire.WriteDouble(ctx, value)
	case string:
		return c.wire.WriteString(ctx, value)
	case record:
		for _, number := range slices.Sorted(maps.Keys(value)) {
			if err := errors.Join(c.wire.WriteFieldBegin(ctx, "", thriftType(value[number]), number), c.write(ctx, value[number])); err != nil {
				return err
			}
		}
		return c.wire.WriteFieldStop(ctx)
	case *collection:
		if value.kind == thrift.MAP {
			err = c.wire.WriteMapBegin(ctx, value.key, value.element, len(value.items)/2)
		} else {
			err = c.wire.WriteListBegin(ctx, value.element, len(value.items))
		}
		for i := 0; i < len(value.items) && err == nil; i++ {
			err = c.write(ctx, value.items[i])
		}
		return err
	}
	return fmt.Errorf("a %T has no Thrift type", value)
}

func (c thriftConn) readRecord(ctx context.Context, depth int) (record, error) {
	for r := (record{}); ; {
		_, kind, number, err := c.wire.ReadFieldBegin(ctx)
		if err != nil || kind == thrift.STOP {
			return r, err
		}
		r[number], err = c.read(ctx, kind, depth+1)
		if err != nil {
			return nil, err
		}
	}
}

func (c thriftConn) read(ctx context.Context, kind thrift.TType, depth int) (_ any, err error) {
	if depth > thrift.DEFAULT_RECURSION_DEPTH {
		return nil, errors.New("the answer is nested too deeply")
	}
	all, size := &collection{kind: kind}, 0
	switch kind {
	case thrift.BOOL:
		return c.wire.ReadBool(ctx)
	case thrift.BYTE:
		return c.wire.ReadByte(ctx)
	case thrift.I16:
		return c.wire.ReadI16(ctx)
	case thrift.I32:
		return c.wire.ReadI32(ctx)
	case thrift.I64:
		return c.wire.ReadI64(ctx)
	case thrift.DOUBLE:
		return c.wire.ReadDouble(ctx)
	case thrift.STRING:
		return c.wire.ReadString(ctx)
	case thrift.STRUCT:
		return c.readRecord(ctx, depth)
	case thrift.LIST, thrift.SET:
		all.element, size, err = c.wire.ReadListBegin(ctx)
	case thrift.MAP:
		all.key, all.element, size, err = c.wire.ReadMapBegin(ctx)
		size *= 2
	default:
		return nil, fmt.Errorf("the answer holds the unknown type %d", kind)
	}
	for i := 0; i < size && err == nil; i++ {
		itemKind := all.element
		if kind == thrift.MAP && i%2 == 0 {
			itemKind = all.key
		}
		var item any
		item, err = c.read(ctx, itemKind, depth+1)
		all.items = append(all.items, item)
	}
	return all, err
}
