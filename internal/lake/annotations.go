package lake

import (
	"context"
	"encoding/binary"
	"errors"
	"os"

	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
)

// plainInts rewrites a Parquet file's footer so that its 32-bit integers have no
// annotation. It says nothing new, but with it Spark's vectorised reader (Iceberg
// 1.11) fails on the file once the column has been widened to bigint.
func plainInts(ctx context.Context, path string) error {
	in, err := file.OpenParquetFile(path, false)
	if err != nil {
		return err
	}
	footer := in.MetaData()
	if err := in.Close(); err != nil {
		return err
	}
	changed := false
	for _, column := range footer.FileMetaData.Schema {
		if column.ConvertedType != nil && schema.ConvertedType(*column.ConvertedType) == schema.ConvertedTypes.Int32 {
			column.ConvertedType, column.LogicalType, changed = nil, nil, true
		}
	}
	if !changed {
		return nil
	}
	tail, err := footer.Serialize(ctx)
	if err != nil {
		return err
	}
	const trailer = 8 // the footer's length and the magic
	tail = append(binary.LittleEndian.AppendUint32(tail, uint32(len(tail))), "PAR1"...)
	out, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	info, err := out.Stat()
	if err == nil {
		err = out.Truncate(info.Size() - trailer - int64(footer.Size()))
	}
	if err == nil {
		_, err = out.Write(tail)
	}
	return errors.Join(err, out.Close())
}
