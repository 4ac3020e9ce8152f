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
	"syscall"
	"time"

	iceio "github.com/apache/iceberg-go/io"
)

// remoteIO returns the store that holds a path which is not on the local disk.
type remoteIO func(ctx context.Context, path string) (iceio.IO, error)

func remoteFromProperties(properties map[string]string) remoteIO {
	return func(ctx context.Context, path string) (iceio.IO, error) {
		store, err := iceio.LoadFS(ctx, properties, path)
		if errors.Is(err, iceio.ErrIOSchemeNotFound) {
			return nil, fmt.Errorf("%s is in a store that Serac cannot reach; if the table was copied here, give --map-path OLD=NEW", path)
		}
		return store, err
	}
}

// storage is the one way to a table's files. It takes paths as metadata records
// them, applies the path map, and puts each call through the hook.
type storage struct {
	hook   Hook
	paths  PathMap
	remote remoteIO
}

// resolve returns the store that holds a path, and the path within it.
func (s storage) resolve(ctx context.Context, path string) (iceio.IO, string, error) {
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
		return store.Open(name)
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
	return s.hook.run("write", path, func() error { return s.copyTo(ctx, path, bytes.NewReader(data)) })
}

func (s storage) copyTo(ctx context.Context, path string, content io.Reader) error {
	store, name, err := s.resolve(ctx, path)
	if err != nil {
		return err
	}
	writable, ok := store.(iceio.WriteFileIO)
	if !ok {
		return fmt.Errorf("the store that holds %s is read-only", path)
	}
	w, err := writable.Create(name)
	if err != nil {
		return err
	}
	_, err = io.Copy(w, content)
	return errors.Join(err, w.Close())
}

// move stores a finished local file durably under path.
func (s storage) move(ctx context.Context, from, path string) error {
	return s.hook.run("write", path, func() error {
		if to, ok := s.local(path); ok {
			if err := moveDurably(from, to); !errors.Is(err, syscall.EXDEV) {
				return err
			}
		}
		f, err := os.Open(from)
		if err != nil {
			return err
		}
		return errors.Join(s.copyTo(ctx, path, f), f.Close(), os.Remove(from))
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

func (s storage) exists(ctx context.Context, path string) (bool, error) {
	return hooked(s.hook, "stat", path, func() (bool, error) {
		store, name, err := s.resolve(ctx, path)
		if err != nil {
			return false, err
		}
		f, err := store.Open(name)
		if errors.Is(err, fs.ErrNotExist) {
			return false, nil
		}
		if err != nil {
			return false, err
		}
		return true, f.Close()
	})
}

// remove deletes a file. One that is gone already is no error.
func (s storage) remove(ctx context.Context, path string) error {
	return s.hook.run("remove", path, func() error {
		store, name, err := s.resolve(ctx, path)
		if err == nil {
			err = store.Remove(name)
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
		listable, ok := store.(iceio.ListableIO)
		if !ok {
			return nil, fmt.Errorf("the store that holds %s cannot list files", folder)
		}
		err = listable.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			var info fs.FileInfo
			if err == nil {
				info, err = entry.Info()
			}
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			if err != nil || !info.Mode().IsRegular() {
				return errors.Join(err, ctx.Err())
			}
			relative, err := filepath.Rel(withoutHost(root), withoutHost(path))
			files = append(files, listedFile{joinPath(folder, filepath.ToSlash(relative)), info.ModTime()})
			return err
		})
		return files, err
	})
}

// reader adapts storage to the few library calls that open files themselves.
type reader struct {
	ctx   context.Context
	files storage
}

func (r reader) Open(name string) (iceio.File, error) { return r.files.open(r.ctx, name) }
func (r reader) Remove(string) error                  { return errors.ErrUnsupported }
