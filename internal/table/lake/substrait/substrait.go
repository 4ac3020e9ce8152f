// Package substrait stands in, through go.mod, for the module that holds Substrait's
// function definitions. iceberg-go parses all of them as a program starts, which took
// 0.13 s, and needs them only to filter rows. Serac leaves that to DuckDB, so this has none.
package substrait

import "embed"

//go:embed extensions
var extensions embed.FS

// GetSubstraitExtensionsFS is what substrait-go reads.
func GetSubstraitExtensionsFS() embed.FS { return extensions }
