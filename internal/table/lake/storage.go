package lake

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	iceio "github.com/apache/iceberg-go/io"
	"golang.org/x/sync/errgroup"
)

// store is the local disk or S3.
type store interface {
	open(name string) (iceio.File, error)
	exists(name string) (bool, error)
	put(name string, content *io.SectionReader) error
	// putNew makes a file appear whole, or gives fs.ErrExist.
	putNew(name string, data []byte) error
	remove(name string) error
	// list gives paths within the folder.
	list(folder string) ([]listedFile, error)
	children(folder string) (files, folders []string, err error)
}

// remoteIO returns the store that holds a path which is not on the local disk.
type remoteIO func(ctx context.Context, path string) (store, error)

// storage is the one way to a table's files. It takes paths as metadata records
// them, applies the path map, and puts each call through the hook.
type storage struct {
	hook   Hook
	paths  PathMap
	remote remoteIO
}

// resolve returns the store that holds a path, and the path within it.
func (s storage) resolve(ctx context.Context, path string) (store, string, error) {
	if err := ctx.Err(); err != nil {
		return nil, "", err
	}
	path, _ = s.paths.apply(path)
	if _, ok := localPath(path); ok {
		return localDisk{}, path, nil
	}
	store, err := s.remote(ctx, path)
	return store, path, err
}

// local returns where a path is on this machine, if it is.
func (s storage) local(path string) (string, bool) {
	path, _ = s.paths.apply(path)
	return localPath(path)
}

// absolute makes a location that a user typed fit to be recorded.
func (s storage) absolute(location string) (string, error) {
	local, ok := localPath(location)
	if _, mapped := s.paths.apply(location); !ok || mapped {
		return location, nil
	}
	return filepath.Abs(local)
}

func (s storage) open(ctx context.Context, path string) (iceio.File, error) {
	f, err := hooked(s.hook, "read", path, func() (iceio.File, error) {
		store, name, err := s.resolve(ctx, path)
		if err != nil {
			return nil, err
		}
		return store.open(name)
	})
	return f, explainMissing(path, err)
}

func explainMissing(path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s: %w; if the table was copied or moved, give --map-path OLD=NEW", path, fs.ErrNotExist)
	}
	return err
}

func (s storage) read(ctx context.Context, path string) ([]byte, error) {
	f, err := s.open(ctx, path)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(f)
	return data, errors.Join(err, f.Close())
}

// write stores a new file durably.
func (s storage) write(ctx context.Context, path string, data []byte) error {
	return s.hook.run("write", path, func() error { return s.copyTo(ctx, path, bytes.NewReader(data), int64(len(data))) })
}

// writeNew is write for a name that writers race for. The losers get fs.ErrExist.
func (s storage) writeNew(ctx context.Context, path string, data []byte) error {
	return s.hook.run("write", path, func() error {
		store, name, err := s.resolve(ctx, path)
		if err != nil {
			return err
		}
		return store.putNew(name, data)
	})
}

// folderMarker keeps an empty folder in a store that has no folders.
const folderMarker = ".namespace"

// keepFolder makes a folder exist though it is empty.
func (s storage) keepFolder(ctx context.Context, folder string) error {
	if local, ok := s.local(folder); ok {
		return makeFolder(local)
	}
	return s.write(ctx, joinPath(folder, folderMarker), nil)
}

func (s storage) copyTo(ctx context.Context, path string, content io.ReaderAt, size int64) error {
	store, name, err := s.resolve(ctx, path)
	if err != nil {
		return err
	}
	return store.put(name, io.NewSectionReader(content, 0, size))
}

// move stores a finished local file durably under path.
func (s storage) move(ctx context.Context, from, path string) error {
	return s.hook.run("write", path, func() error {
		if to, ok := s.local(path); ok {
			if err := moveDurably(from, to); !errors.Is(err, syscall.EXDEV) {
				return err
			}
		}
		info, err := os.Stat(from)
		if err != nil {
			return err
		}
		f, err := os.Open(from)
		if err != nil {
			return err
		}
		return errors.Join(s.copyTo(ctx, path, f, info.Size()), f.Close(), os.Remove(from))
	})
}

// fetch returns a local path with the file's bytes, which for a remote file is a copy in dir.
func (s storage) fetch(ctx context.Context, path string, dir func() (string, error)) (string, error) {
	if local, ok := s.local(path); ok {
		return local, explainMissing(path, s.hook.run("read", path, func() error {
			_, err := os.Stat(local)
			return err
		}))
	}
	folder, err := dir()
	if err != nil {
		return "", err
	}
	from, err := s.open(ctx, path)
	if err != nil {
		return "", err
	}
	to, err := os.CreateTemp(folder, "*.parquet")
	if err != nil {
		return "", errors.Join(err, from.Close())
	}
	_, err = io.Copy(to, from)
	return to.Name(), errors.Join(err, to.Close(), from.Close())
}

// fetchAll is fetch for files that Serac can read. Downloads overlap, since a
// small one is mostly waiting; a hook sees its calls in order.
func (s storage) fetchAll(ctx context.Context, files []DataFile, dir func() (string, error)) ([]string, error) {
	for _, f := range files {
		if err := f.readable(); err != nil {
			return nil, err
		}
	}
	paths, dir := make([]string, len(files)), sync.OnceValues(dir)
	group, ctx := errgroup.WithContext(ctx)
	if group.SetLimit(8); s.hook != nil {
		group.SetLimit(1)
	}
	for i, f := range files {
		group.Go(func() (err error) {
			if err = ctx.Err(); err == nil {
				paths[i], err = s.fetch(ctx, f.Path(), dir)
			}
			return err
		})
	}
	return paths, group.Wait()
}

func (s storage) exists(ctx context.Context, path string) (bool, error) {
	return hooked(s.hook, "stat", path, func() (bool, error) {
		store, name, err := s.resolve(ctx, path)
		if err != nil {
			return false, err
		}
		return store.exists(name)
	})
}

// remove deletes a file. One that is gone already is no error.
func (s storage) remove(ctx context.Context, path string) error {
	return s.hook.run("remove", path, func() error {
		store, name, err := s.resolve(ctx, path)
		if err == nil {
			err = store.remove(name)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}

type listedFile struct {
	path     string // spelled with the prefix that was listed
	modified time.Time
}

// list returns every file under a folder, or none if there is no such folder.
func (s storage) list(ctx context.Context, folder string) ([]listedFile, error) {
	return hooked(s.hook, "list", folder, func() (files []listedFile, err error) {
		store, root, err := s.resolve(ctx, folder)
		if err != nil {
			return nil, err
		}
		files, err = store.list(root)
		for i := range files {
			files[i].path = joinPath(folder, files[i].path)
		}
		return files, errors.Join(err, ctx.Err())
	})
}

// children returns the names directly in a folder, or none if there is no such folder.
func (s storage) children(ctx context.Context, folder string) (files, folders []string, err error) {
	both, err := hooked(s.hook, "list", folder, func() (both [2][]string, err error) {
		store, name, err := s.resolve(ctx, folder)
		if err == nil {
			both[0], both[1], err = store.children(name)
		}
		return both, err
	})
	return both[0], both[1], err
}

// reader adapts storage to the few library calls that open files themselves.
type reader struct {
	ctx   context.Context
	files storage
}

func (r reader) Open(name string) (iceio.File, error) { return r.files.open(r.ctx, name) }
func (r reader) Remove(string) error                  { return errors.ErrUnsupported }
