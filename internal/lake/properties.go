package lake

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// MarkerPrefix starts the name of the property in which a job records how far it
// has written a table. Only a Change can set one.
const MarkerPrefix = "serac.marker."

// defaultProperties keep a table's metadata small however often it is committed to.
var defaultProperties = iceberg.Properties{
	table.PropertyFormatVersion:               "2",
	table.ManifestMergeEnabledKey:             "true",
	table.ManifestMinMergeCountKey:            "32",
	table.MetadataDeleteAfterCommitEnabledKey: "true",
	table.MetadataPreviousVersionsMaxKey:      "10",
	table.ParquetCompressionKey:               "zstd",
}

var (
	rowLevelModes = []string{"copy-on-write", "merge-on-read"}
	booleans      = []string{"true", "false"}

	// The properties that Serac acts on are checked when set; a typing mistake
	// would otherwise mean the default, silently.
	propertyChoices = map[string][]string{
		table.PropertyFormatVersion:               {"1", "2", "3"},
		"write.delete.mode":                       rowLevelModes,
		"write.update.mode":                       rowLevelModes,
		"write.merge.mode":                        rowLevelModes,
		"write.format.default":                    {"parquet"},
		gcKey:                                     booleans,
		table.ManifestMergeEnabledKey:             booleans,
		table.MetadataDeleteAfterCommitEnabledKey: booleans,
		table.MetadataCompressionKey:              {"none", "gzip"},
		table.ParquetCompressionKey:               {"zstd", "snappy", "gzip", "brotli", "lz4", "uncompressed"},
	}
	positiveProperties = []string{
		table.WriteTargetFileSizeBytesKey, table.ManifestTargetSizeBytesKey, table.ManifestMinMergeCountKey,
		table.MetadataPreviousVersionsMaxKey, maxSnapshotAgeKey, minSnapshotsKey, maxRefAgeKey,
	}
)

const (
	gcKey = "gc.enabled"
	// gcOwnFilesKey says that gcKey is only there to guard adopted files.
	gcOwnFilesKey = "serac.gc.own-files"
	// adoptedFromKey lists the folders of adopted files, one a line.
	adoptedFromKey = "serac.adopted-from"

	maxSnapshotAgeKey = "history.expire.max-snapshot-age-ms"
	minSnapshotsKey   = "history.expire.min-snapshots-to-keep"
	maxRefAgeKey      = "history.expire.max-ref-age-ms"
)

func checkProperties(properties map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(properties)) {
		value := properties[key]
		if err := checkNotMarker(key); err != nil {
			return err
		}
		if choices, ok := propertyChoices[key]; ok && !slices.Contains(choices, strings.ToLower(value)) {
			return fmt.Errorf("table property '%s' is '%s'; set it to %s", key, value, strings.Join(choices, " or "))
		}
		if n, err := strconv.ParseInt(value, 10, 64); slices.Contains(positiveProperties, key) && (err != nil || n < 1) {
			return fmt.Errorf("table property '%s' is '%s'; set it to a whole number above 0", key, value)
		}
		if key == table.DefaultWriteMetricsModeKey || strings.HasPrefix(key, table.MetricsModeColumnConfPrefix+".") {
			if _, ok := parseMetricsMode(value); !ok {
				return fmt.Errorf("table property '%s' is '%s'; set it to none, counts, truncate(N) or full", key, value)
			}
		}
	}
	return nil
}

func checkNotMarker(key string) error {
	if job, ok := strings.CutPrefix(key, MarkerPrefix); ok {
		return fmt.Errorf("table property '%s' records how far job %s has written, and only the job may change it; to take the job back, use serac rewind", key, job)
	}
	return nil
}

// TargetFileSize returns the size in bytes at which a writer starts the next data file.
func (t *Table) TargetFileSize() int64 {
	return t.meta.Properties().GetInt64(table.WriteTargetFileSizeBytesKey, 128<<20)
}
