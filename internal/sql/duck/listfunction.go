package duck

import (
	"fmt"
	"unsafe"

	"github.com/duckdb/duckdb-go/v2/mapping"
)

// ListFunc prepares, from a text, a function that makes any number of lists from one row's lists. That gets
// those without a copy, none empty and all of one length. ListFunc may run on several threads, and what it returns on one.
type ListFunc func(spec string) (func(lists [][]int64, emit func([]int64)), error)

// RegisterList makes f the SQL function name(VARCHAR, BIGINT[], …) → BIGINT[][]. The text must be a constant, and no element NULL.
func (db *DB) RegisterList(name string, f ListFunc) error {
	text, bigint := mapping.CreateLogicalType(mapping.TypeVarchar), mapping.CreateLogicalType(mapping.TypeBigInt)
	list := mapping.CreateListType(bigint)
	lists := mapping.CreateListType(list)
	defer func() {
		for _, t := range []mapping.LogicalType{text, bigint, list, lists} {
			mapping.DestroyLogicalType(&t)
		}
	}()
	return db.register(name, f, func(function mapping.ScalarFunction) {
		mapping.ScalarFunctionAddParameter(function, text)
		mapping.ScalarFunctionSetVarargs(function, list)
		mapping.ScalarFunctionSetReturnType(function, lists)
	})
}

// listEntry is duckdb_list_entry.
type listEntry struct{ offset, length uint64 }

func callList(f ListFunc, arguments []mapping.Vector, result mapping.Vector, rows int, isValid func(int) bool) (err error) {
	defer func() { // SQL can call it with anything
		if r := recover(); r != nil {
			err = fmt.Errorf("these lists do not suit the function: %v", r)
		}
	}()
	var run func([][]int64, func([]int64))
	var inner []listEntry
	var numbers []int64
	emit := func(list []int64) {
		inner = append(inner, listEntry{uint64(len(numbers)), uint64(len(list))})
		numbers = append(numbers, list...)
	}
	entries, elements := make([][]listEntry, len(arguments)-1), make([][]int64, len(arguments)-1)
	for i, argument := range arguments[1:] {
		entries[i] = values[listEntry](argument, rows)
		elements[i] = values[int64](mapping.ListVectorGetChild(argument), int(mapping.ListVectorGetSize(argument)))
	}
	lists, outer := make([][]int64, len(entries)), values[listEntry](result, rows)
	for row := range rows {
		first := len(inner)
		if isValid(row) {
			if run == nil {
				if run, err = f(string(values[blob](arguments[0], rows)[row].bytes())); err != nil {
					return err
				}
			}
			for i := range lists {
				lists[i] = elements[i][entries[i][row].offset:][:entries[i][row].length]
			}
			run(lists, emit)
		}
		outer[row] = listEntry{uint64(first), uint64(len(inner) - first)}
	}
	child, err := fillList(result, inner)
	if err == nil {
		_, err = fillList(child, numbers)
	}
	return err
}

// fillList sets the elements of all the lists in a vector, and returns the vector that holds them.
func fillList[T any](list mapping.Vector, elements []T) (mapping.Vector, error) {
	size := mapping.IdxT(len(elements))
	if mapping.ListVectorReserve(list, size) == mapping.StateError || mapping.ListVectorSetSize(list, size) == mapping.StateError {
		return list, fmt.Errorf("out of memory for %d bytes of lists", uintptr(size)*unsafe.Sizeof(elements[0]))
	}
	child := mapping.ListVectorGetChild(list)
	copy(values[T](child, len(elements)), elements)
	return child, nil
}
