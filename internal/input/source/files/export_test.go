package files

const MinParquetRowBytes = minParquetRowBytes
