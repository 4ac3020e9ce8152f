// Package object lists, reads and writes objects by their addresses, in the same way for every store.
// A Driver speaks to one kind of store. The package must not know any such kind, a table or a source.
package object

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"

	"serac/internal/base/reword"
)

// Info describes a stored object.
type Info struct {
	URL      string
	Size     int64
	Modified time.Time
	ETag     string // changes whenever the object is replaced
}

// Address is SCHEME://BUCKET/KEY. It is not percent-decoded: a %20 in a partition folder is part of its key.
type Address struct{ URL, Bucket, Key string }

func split(path string) Address {
	_, rest, _ := strings.Cut(path, "://")
	bucket, key, _ := strings.Cut(rest, "/")
	return Address{path, bucket, key}
}

// Range is part of an object. To a Driver, the zero Range is all of it.
type Range struct{ Offset, Length int64 }

// End is the offset after the last byte.
func (r Range) End() int64 { return r.Offset + r.Length }

// Driver makes the calls of one kind of store, and repeats those that fail in passing. It is safe for concurrent use.
//
// Its errors name the address. One is fs.ErrNotExist only when the store said so of
// an object, and fs.ErrPermission when trying again cannot help.
type Driver interface {
	Stat(ctx context.Context, at Address) (Info, error)
	// Get gives ErrChanged unless the object has the ETag, if one is given.
	Get(ctx context.Context, at Address, etag string, part Range) (Download, error)
	// List gives the objects whose keys start with at.Key, with their keys in place of URLs.
	// With a delimiter, keys that have one further on are given as prefixes instead.
	List(ctx context.Context, at Address, delimiter string) (objects []Info, prefixes []string, err error)
	// Put stores an object whole, or not at all. With onlyNew it gives ErrChanged if there is one.
	Put(ctx context.Context, at Address, content *io.SectionReader, onlyNew bool) error
	Remove(ctx context.Context, at Address) error
}

// Download is an answer whose bytes are still to be read.
type Download struct {
	Body         io.ReadCloser
	Length       *int64 // of the body
	ContentRange string // HTTP's header, if the body is a part
	Modified     time.Time
	ETag         string
}

// Store reaches any bucket of one kind of store with one set of credentials. Its errors are a Driver's.
type Store struct{ driver Driver }

// NewStore returns the store behind a driver.
func NewStore(d Driver) *Store { return &Store{d} }

// Stat describes one object.
func (s *Store) Stat(ctx context.Context, path string) (Info, error) {
	at := split(path)
	if at.Key == "" {
		return Info{}, reword.Error(fs.ErrNotExist, path+" is a bucket, not an object")
	}
	info, err := s.driver.Stat(ctx, at)
	info.URL = path
	return info, err
}

// List returns every object whose address starts with prefix, spelled as prefix is.
func (s *Store) List(ctx context.Context, prefix string) ([]Info, error) {
	objects, _, err := s.list(ctx, prefix, "")
	return objects, err
}

// Children returns the objects directly in a folder, and the names of the folders in it.
func (s *Store) Children(ctx context.Context, folder string) (objects []Info, folders []string, err error) {
	return s.list(ctx, strings.TrimRight(folder, "/")+"/", "/")
}

func (s *Store) list(ctx context.Context, prefix, delimiter string) (objects []Info, folders []string, err error) {
	at := split(prefix)
	listed, prefixes, err := s.driver.List(ctx, at, delimiter)
	if err != nil {
		return nil, nil, err
	}
	root := strings.TrimSuffix(strings.TrimSuffix(prefix, at.Key), "/") + "/"
	for _, o := range listed {
		if !strings.HasSuffix(o.URL, "/") { // not the marker of a folder
			o.URL = root + o.URL
			objects = append(objects, o)
		}
	}
	for _, p := range prefixes {
		folders = append(folders, strings.TrimSuffix(strings.TrimPrefix(p, at.Key), "/"))
	}
	return objects, folders, nil
}

// Put stores an object whole, or not at all.
func (s *Store) Put(ctx context.Context, path string, content io.ReaderAt, size int64) error {
	return s.driver.Put(ctx, split(path), io.NewSectionReader(content, 0, size), false)
}

// PutNew stores an object unless one with other content is there, which gives fs.ErrExist.
func (s *Store) PutNew(ctx context.Context, path string, data []byte) error {
	err := s.driver.Put(ctx, split(path), io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), true)
	if !errors.Is(err, ErrChanged) {
		return err
	}
	// A request whose answer was lost is repeated, so the object may be ours.
	f, err := s.Open(ctx, path)
	if err != nil {
		return err
	}
	stored, err := io.ReadAll(f)
	err = errors.Join(err, f.Close())
	if err == nil && !bytes.Equal(stored, data) {
		return fmt.Errorf("%s: %w", path, fs.ErrExist)
	}
	return err
}

// Remove deletes an object. One that is gone already is no error.
func (s *Store) Remove(ctx context.Context, path string) error {
	at := split(path)
	if at.Key == "" { // the same request would delete the bucket
		return Refusal(at, "it is a bucket, not an object")
	}
	if err := s.driver.Remove(ctx, at); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
