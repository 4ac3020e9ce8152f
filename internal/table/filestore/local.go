package filestore

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	iceio "github.com/apache/iceberg-go/io"
	"github.com/google/uuid"
)

// localDisk is the local file system. iceberg-go's own never calls fsync, so a
// power cut could leave a committed table pointing at empty files.
type localDisk struct{}

func (localDisk) open(name string) (iceio.File, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (localDisk) exists(name string) (bool, error) {
	_, err := os.Stat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func (d localDisk) put(name string, content *io.SectionReader) error {
	w, err := d.Create(name)
	if err != nil {
		return err
	}
	_, err = io.Copy(w, content)
	return errors.Join(err, w.Close())
}

// putNew links, since a rename would replace the file that is there.
func (d localDisk) putNew(name string, data []byte) error {
	draft := filepath.Join(filepath.Dir(name), uuid.NewString()+".tmp")
	defer func() { _ = os.Remove(draft) }() // nothing refers to it
	if err := d.WriteFile(draft, data); err != nil {
		return err
	}
	if err := os.Link(draft, name); err != nil {
		return err
	}
	return syncPath(filepath.Dir(name))
}

func (localDisk) remove(name string) error { return os.Remove(name) }

func (localDisk) list(folder string) (files []File, err error) {
	// With the separator, a folder that is a symbolic link is followed.
	err = filepath.WalkDir(folder+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil || !info.Mode().IsRegular() {
			return err
		}
		relative, err := filepath.Rel(folder, path)
		files = append(files, File{filepath.ToSlash(relative), info.ModTime()})
		return err
	})
	return files, err
}

func (localDisk) children(folder string) (files, folders []string, err error) {
	entries, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil, nil
	}
	for _, entry := range entries {
		isFolder := entry.IsDir()
		if entry.Type()&fs.ModeSymlink != 0 {
			target, err := os.Stat(filepath.Join(folder, entry.Name()))
			isFolder = err == nil && target.IsDir()
		}
		if isFolder {
			folders = append(folders, entry.Name())
		} else {
			files = append(files, entry.Name())
		}
	}
	return files, folders, err
}

// The exported methods are for iceberg-go's writers.

func (d localDisk) Open(name string) (iceio.File, error) { return d.open(name) }

func (d localDisk) Remove(name string) error { return d.remove(name) }

func (localDisk) Create(name string) (iceio.FileWriter, error) {
	if err := MakeFolder(filepath.Dir(name)); err != nil {
		return nil, err
	}
	f, err := os.Create(name)
	if err != nil {
		return nil, err
	}
	return syncedFile{f}, nil
}

func (d localDisk) WriteFile(name string, data []byte) error {
	return d.put(name, io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))))
}

type syncedFile struct{ *os.File }

func (f syncedFile) Close() error {
	if err := errors.Join(f.Sync(), f.File.Close()); err != nil {
		return err
	}
	return syncPath(filepath.Dir(f.Name()))
}

func syncPath(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// MakeFolder is os.MkdirAll that also makes each new entry durable in its parent.
func MakeFolder(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(dir)
	if err := MakeFolder(parent); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncPath(parent)
}

func moveDurably(from, to string) error {
	if err := errors.Join(syncPath(from), MakeFolder(filepath.Dir(to))); err != nil {
		return err
	}
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return syncPath(filepath.Dir(to))
}

// redirected writes to one local path, whatever name it is given.
type redirected struct {
	localDisk
	path string
}

func (r redirected) Create(string) (iceio.FileWriter, error) { return r.localDisk.Create(r.path) }
func (r redirected) WriteFile(_ string, data []byte) error {
	return r.localDisk.WriteFile(r.path, data)
}

// Redirected lets one of iceberg-go's writers write durably to a local path, whatever name it asks for.
func Redirected(path string) iceio.WriteFileIO { return redirected{path: path} }
