package sniff

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/input/decode"
	"serac/internal/input/text"
)

// Avro is a container file. It tells its own types, and so is never surveyed.
const Avro Format = "avro"

// AvroColumns returns the columns for a file's fields, and the names of the fields that no column can hold.
func AvroColumns(path string) (columns []arrow.Field, rest []string, err error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = f.Close() }() // it was only read
	in, _, err := text.Decompress(f)
	var container *decode.AvroFile
	if err == nil {
		container, err = decode.OpenAvroFile(in)
	}
	if info, failed := f.Stat(); failed == nil && info.Size() == 0 && err != nil {
		err = errors.New("this file is empty, so it has no Avro schema; name one that has been written")
	} else if err == io.ErrUnexpectedEOF {
		err = errors.New("this Avro file is cut off in its header; if it is being written, try again afterwards")
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	if columns, rest = container.Schema.Columns(); columns == nil {
		return nil, nil, fmt.Errorf("%s: its schema is not a record with a field that a column can hold; write it as such records", path)
	}
	return columns, rest, nil
}
