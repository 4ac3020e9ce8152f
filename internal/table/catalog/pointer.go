package catalog

import (
	"context"
	"errors"
	"io/fs"

	"github.com/apache/iceberg-go/table"

	"serac/internal/table/filestore"
)

// LoadPointed reads the metadata file that a catalog points to.
func LoadPointed(ctx context.Context, files filestore.Storage, pointer func() (string, error)) (Version, error) {
	for missing := ""; ; {
		location, err := pointer()
		if err != nil {
			return Version{}, err
		}
		meta, err := ReadMetadata(ctx, files, location)
		if errors.Is(err, fs.ErrNotExist) && location != missing {
			missing = location // a busy writer may have moved on and deleted it
			continue
		}
		return Version{Meta: meta, Location: location}, err
	}
}

// FirstVersion returns the metadata of a table that is yet to be committed.
func FirstVersion(files filestore.Storage, b Blueprint) (Version, error) {
	location, err := files.Absolute(b.Location)
	if err != nil {
		return Version{}, err
	}
	meta, err := table.NewMetadata(b.Schema, &b.Spec, b.Order, location, b.Properties)
	return Version{Meta: meta}, err
}

// CommitPointed writes the next metadata file and has swap point the catalog to it.
func CommitPointed(ctx context.Context, files filestore.Storage, p Proposal, swap func(next Version) error) (Version, error) {
	next := Version{Meta: p.Next, Location: nextMetadataLocation(p.Next, p.Base.Location)}
	if err := writeMetadata(ctx, files, next.Location, p); err != nil {
		return Version{}, NotApplied(err)
	}
	err := swap(next)
	if errors.Is(err, ErrTableExists) {
		// The winner has the same folder, where this file would look like a second table.
		_ = files.Remove(ctx, next.Location)
	}
	if err != nil {
		return Version{}, err
	}
	RemoveOldMetadata(ctx, files, p.Base.Meta, p.Next)
	return next, nil
}
