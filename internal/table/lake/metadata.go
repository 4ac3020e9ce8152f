package lake

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
	"github.com/klauspost/compress/zstd"
)

func (s storage) readMetadata(ctx context.Context, location string) (table.Metadata, error) {
	data, err := s.read(ctx, location)
	if err != nil {
		return nil, err
	}
	var meta table.Metadata
	if data, err = decompress(data); err == nil {
		meta, err = table.ParseMetadataBytes(quoteLongDefaults(data))
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not Iceberg table metadata that Serac can read: %w", location, err)
	}
	return meta, nil
}

func decompress(data []byte) ([]byte, error) {
	switch {
	case bytes.HasPrefix(data, []byte{0x1f, 0x8b}):
		r, err := gzip.NewReader(bytes.NewReader(data))
		if err != nil {
			return nil, err
		}
		return io.ReadAll(r)
	case bytes.HasPrefix(data, []byte{0x28, 0xb5, 0x2f, 0xfd}):
		r, err := zstd.NewReader(nil)
		if err != nil {
			return nil, err
		}
		defer r.Close()
		return r.DecodeAll(data, nil)
	}
	return data, nil
}

func (s storage) writeMetadata(ctx context.Context, location string, meta table.Metadata) error {
	data, err := encodeMetadata(location, meta)
	if err != nil {
		return err
	}
	return s.write(ctx, location, data)
}

func encodeMetadata(location string, meta table.Metadata) ([]byte, error) {
	data, err := json.Marshal(meta)
	if data = unquoteLongDefaults(data); err != nil || !strings.HasSuffix(location, ".gz.metadata.json") {
		return data, err
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err = w.Write(data)
	err = errors.Join(err, w.Close())
	return packed.Bytes(), err
}

// iceberg-go decodes a column's default as a float64, which changes a long number.
// Such numbers pass through it as text with a tag.
const longDefaultTag = "exact number "

var (
	longDefault   = regexp.MustCompile(`("(?:initial|write)-default"\s*:\s*)(-?\d{16,})(\s*[,}])`)
	quotedDefault = regexp.MustCompile(`("(?:initial|write)-default":)"` + longDefaultTag + `(-?\d+)"`)
)

func quoteLongDefaults(data []byte) []byte {
	if !bytes.Contains(data, []byte(`-default"`)) {
		return data
	}
	return longDefault.ReplaceAll(data, []byte(`$1"`+longDefaultTag+`$2"$3`))
}

func unquoteLongDefaults(data []byte) []byte {
	if !bytes.Contains(data, []byte(longDefaultTag)) {
		return data
	}
	return quotedDefault.ReplaceAll(data, []byte(`$1$2`))
}

func metadataFolder(meta table.Metadata) string {
	return meta.Properties().Get(table.WriteMetadataPathKey, joinPath(meta.Location(), "metadata"))
}

func dataFolder(meta table.Metadata) string {
	return meta.Properties().Get(table.WriteDataPathKey, joinPath(meta.Location(), "data"))
}

func nextMetadataLocation(meta table.Metadata, previous string) string {
	number := 0
	name := strings.TrimPrefix(baseName(previous), "v")
	if end := strings.IndexAny(name, "-."); end > 0 {
		if n, err := strconv.Atoi(name[:end]); err == nil {
			number = n + 1
		}
	}
	suffix := ".metadata.json"
	if strings.EqualFold(meta.Properties()[table.MetadataCompressionKey], "gzip") {
		suffix = ".gz" + suffix
	}
	return joinPath(metadataFolder(meta), fmt.Sprintf("%05d-%s%s", number, uuid.NewString(), suffix))
}

func isMetadataFile(path string) bool {
	return strings.HasSuffix(path, ".metadata.json") || strings.HasSuffix(path, ".metadata.json.gz")
}

// removeOldMetadata deletes the metadata files that a commit pushed out of the
// log. The commit has landed, so a failure here only leaves an orphan.
func (s storage) removeOldMetadata(ctx context.Context, before, after table.Metadata) {
	if !after.Properties().GetBool(table.MetadataDeleteAfterCommitEnabledKey, false) {
		return
	}
	kept := slices.Collect(after.PreviousFiles())
	for old := range before.PreviousFiles() {
		if !slices.Contains(kept, old) {
			_ = s.remove(ctx, old.MetadataFile)
		}
	}
}

// freeLocation returns the preferred folder for a new table, or one beside it
// when a dropped or renamed table still has its files there. Two tables in one
// folder would each take the other's files for orphans.
func (s storage) freeLocation(ctx context.Context, preferred string) (string, error) {
	files, err := s.list(ctx, joinPath(preferred, "metadata"))
	if err != nil {
		return "", err
	}
	if slices.ContainsFunc(files, func(f listedFile) bool { return isMetadataFile(f.path) }) {
		return preferred + "-" + uuid.NewString()[:8], nil
	}
	return preferred, nil
}
