package lake

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"serac/internal/storage/s3"
)

// FolderFile is a file that someone else wrote, outside any table.
type FolderFile struct {
	Path     string
	Name     string // the part of Path below the folder that was listed
	Size     int64
	Modified time.Time
	ETag     string // empty on the local disk
}

// ListFolder returns a folder's absolute path and every file below it, in order of name.
func (c *Catalog) ListFolder(ctx context.Context, folder string) (root string, files []FolderFile, err error) {
	if _, local := localPath(folder); !local && !s3.IsURL(folder) {
		return "", nil, fmt.Errorf("%s is in a store that Serac cannot reach; give a local folder or s3://BUCKET/FOLDER", folder)
	}
	if root, err = c.files.absolute(folder); err != nil {
		return "", nil, err
	}
	root = strings.TrimRight(root, "/")
	files, err = hooked(c.files.hook, "list", root, func() (files []FolderFile, err error) {
		store, resolved, err := c.files.resolve(ctx, root+"/")
		if err != nil {
			return nil, err
		}
		remote, ok := store.(objectStore)
		if !ok {
			return walkLinks(ctx, resolved, "", nil)
		}
		objects, err := remote.objects.List(ctx, resolved)
		for _, o := range objects {
			files = append(files, FolderFile{Name: o.URL[len(resolved):], Size: o.Size, Modified: o.Modified, ETag: o.ETag})
		}
		return files, err
	})
	for i := range files {
		files[i].Path = root + "/" + files[i].Name
	}
	slices.SortFunc(files, func(a, b FolderFile) int { return strings.Compare(a.Name, b.Name) })
	return root, files, err
}

// walkLinks follows symbolic links, as the engines that read such a folder do.
func walkLinks(ctx context.Context, root, below string, above []fs.FileInfo) (files []FolderFile, err error) {
	entries, err := os.ReadDir(filepath.Join(root, below))
	if errors.Is(err, fs.ErrNotExist) && below != "" {
		return nil, nil // a writer has just removed it
	}
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		name := path.Join(below, entry.Name())
		info, err := os.Stat(filepath.Join(root, name))
		switch {
		case errors.Is(err, fs.ErrNotExist) && entry.Type()&fs.ModeSymlink == 0:
		case err != nil:
			return nil, err
		case info.Mode().IsRegular():
			files = append(files, FolderFile{Name: name, Size: info.Size(), Modified: info.ModTime()})
		case slices.ContainsFunc(above, func(parent fs.FileInfo) bool { return os.SameFile(parent, info) }):
			return nil, fmt.Errorf("%s is a link to a folder above it; remove the link", filepath.Join(root, name))
		case info.IsDir():
			inside, err := walkLinks(ctx, root, name, append(above, info))
			if err != nil {
				return nil, err
			}
			files = append(files, inside...)
		}
	}
	return files, ctx.Err()
}

// Fetch returns a local path with a file's bytes, which for a remote file is a copy in dir.
func (c *Catalog) Fetch(ctx context.Context, f FolderFile, dir string) (string, error) {
	return c.files.fetch(ctx, f.Path, func() (string, error) { return dir, nil })
}

// readParts opens a listed file for reads at an offset. Unlike open, it starts no download.
func (c *Catalog) readParts(ctx context.Context, f FolderFile, read func(*io.SectionReader) error) error {
	return c.files.hook.run("read", f.Path, func() error {
		store, name, err := c.files.resolve(ctx, f.Path)
		if err != nil {
			return err
		}
		if remote, ok := store.(objectStore); ok {
			return read(io.NewSectionReader(remote.objects.Reader(ctx, s3.Object{URL: name, Size: f.Size, ETag: f.ETag}), 0, f.Size))
		}
		in, err := store.open(name)
		if err != nil {
			return err
		}
		return errors.Join(read(io.NewSectionReader(in, 0, f.Size)), in.Close())
	})
}

// FirstBytes returns up to n bytes from the start of a file.
func (c *Catalog) FirstBytes(ctx context.Context, f FolderFile, n int64) ([]byte, error) {
	head := make([]byte, min(n, f.Size))
	return head, c.readParts(ctx, f, func(in *io.SectionReader) error {
		_, err := in.ReadAt(head, 0)
		return err
	})
}

// Within returns the part of a path below a folder, however the two are spelled.
func (c *Catalog) Within(folder, path string) (name string, ok bool) {
	name, ok = strings.CutPrefix(c.files.paths.key(path)+"/", strings.TrimSuffix(c.files.paths.key(folder), "/")+"/")
	return strings.TrimSuffix(name, "/"), ok && c.files.host(path) == c.files.host(folder)
}

// Inside reports whether the catalog's warehouse is in a folder.
func (c *Catalog) Inside(folder string) bool {
	_, inside := c.Within(withoutLinks(folder), withoutLinks(c.properties["warehouse"]))
	return inside && c.properties["warehouse"] != ""
}

// Overlaps reports whether the table would write into a folder, or take the folder's files for its own.
func (t *Table) Overlaps(folder string) bool {
	for _, own := range []string{dataFolder(t.meta), metadataFolder(t.meta)} {
		own, folder := withoutLinks(own), withoutLinks(folder)
		_, inside := t.catalog.Within(folder, own)
		if _, around := t.catalog.Within(own, folder); inside || around {
			return true
		}
	}
	return false
}

// withoutLinks resolves the symbolic links in as much of a local path as exists.
func withoutLinks(path string) string {
	local, ok := localPath(path)
	if !ok || filepath.Dir(local) == local {
		return path
	}
	if resolved, err := filepath.EvalSymlinks(local); err == nil {
		return resolved
	}
	return filepath.Join(withoutLinks(filepath.Dir(local)), filepath.Base(local))
}
