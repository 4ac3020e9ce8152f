package lake

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	iceio "github.com/apache/iceberg-go/io"
)

// localDisk is the local file system. iceberg-go's own never calls fsync, so a
// power cut could leave a committed table pointing at empty files.
type localDisk struct{}

func (localDisk) Open(name string) (iceio.File, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (localDisk) Remove(name string) error { return os.Remove(name) }

func (localDisk) WalkDir(root string, fn fs.WalkDirFunc) error {
	// With the separator, a root that is a symbolic link is followed.
	return filepath.WalkDir(root+string(filepath.Separator), fn)
}

func (localDisk) Create(name string) (iceio.FileWriter, error) {
	if err := makeFolder(filepath.Dir(name)); err != nil {
		return nil, err
	}
	f, err := os.Create(name)
	if err != nil {
		return nil, err
	}
	return syncedFile{f}, nil
}

func (d localDisk) WriteFile(name string, data []byte) error {
	w, err := d.Create(name)
	if err != nil {
		return err
	}
	_, err = w.Write(data)
	return errors.Join(err, w.Close())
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

// makeFolder is os.MkdirAll that also makes each new entry durable in its parent.
func makeFolder(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(dir)
	if err := makeFolder(parent); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncPath(parent)
}

func moveDurably(from, to string) error {
	if err := errors.Join(syncPath(from), makeFolder(filepath.Dir(to))); err != nil {
		return err
	}
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return syncPath(filepath.Dir(to))
}
