package source

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// This file is all that knows where a source's files are kept: listFiles finds
// them and entry.open reads one.

// An entry is a file that a source's path covers.
type entry struct {
	name     string // relative to the path; the one that is stored and printed
	location string
	stamp
}

// A stamp changes whenever a file is written.
type stamp struct{ size, modified int64 }

func stampOf(info fs.FileInfo) stamp { return stamp{info.Size(), info.ModTime().UnixNano()} }

// A file is an open entry. Bytes appended after it was opened are left to the next run.
type file struct {
	io.ReaderAt
	io.Closer
	stamp
}

func (f *file) from(offset int64) *io.SectionReader {
	return io.NewSectionReader(f, offset, f.size-offset)
}

// close ignores the error, which cannot matter after reading.
func (f *file) close() { _ = f.Close() }

func (e entry) open() (*file, error) {
	f, err := os.Open(e.location)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return &file{f, f, stampOf(info)}, nil
}

// withoutPath drops the full path from an error of the operating system, since
// it may hold the value of an environment variable.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// errNoFiles is a path that does not exist, or a glob that matches nothing.
var errNoFiles = errors.New("no such file or folder")

// listFiles returns the files under the source's path in natural order.
func listFiles(s *settings) ([]entry, error) {
	root, pattern := s.locate(s.path), []string(nil)
	info, err := os.Stat(root)
	if err != nil && strings.ContainsAny(s.path, globMarks) {
		root, pattern = splitGlob(s.path)
		root = s.locate(root)
		info, err = os.Stat(root)
	}
	l := lister{found: map[string]entry{}}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = errNoFiles
	case err != nil:
	case info.Mode().IsRegular() && pattern == nil:
		name := filepath.Base(root)
		if shown := filepath.Base(s.shown("path")); strings.Contains(shown, "${") {
			name = shown
		}
		l.add(name, root, info)
	case !info.IsDir():
		err = errors.New("neither a file nor a folder; read a pipe with 'connector' = 'stdin'")
	default:
		if err = l.visit("", root, info, pattern, nil); err == nil && pattern != nil && len(l.found) == 0 {
			err = errNoFiles
		}
	}
	if err != nil {
		hint := ""
		if errors.Is(err, errNoFiles) && !filepath.IsAbs(s.path) {
			hint = " (a relative path starts at the job file's folder)"
		}
		return nil, fmt.Errorf("'path' = '%s': %w%s", s.shown("path"), withoutPath(err), hint)
	}
	entries := make([]entry, 0, len(l.found))
	for _, e := range l.found {
		entries = append(entries, e)
	}
	slices.SortFunc(entries, func(a, b entry) int { return compareNames(a.name, b.name) })
	return entries, nil
}

func (s *settings) locate(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(cmp.Or(s.Dir, "."), name)
}

const globMarks = "*?["

// splitGlob separates the folder in which a glob starts from its patterns.
func splitGlob(glob string) (root string, pattern []string) {
	glob = path.Clean(filepath.ToSlash(glob))
	end := strings.LastIndexByte(glob[:max(strings.IndexAny(glob, globMarks), 0)], '/') + 1
	return glob[:end], strings.Split(glob[end:], "/")
}

type lister struct{ found map[string]entry }

func (l *lister) add(name, location string, info fs.FileInfo) {
	if !utf8.ValidString(name) {
		name = strconv.Quote(name) // or JSON would store another name, and the file be new for ever
	}
	l.found[name] = entry{name, location, stampOf(info)}
}

// visit adds what matches pattern at or below location; with no pattern left,
// that is everything. above holds the folders on the way here.
func (l *lister) visit(name, location string, info fs.FileInfo, pattern []string, above []fs.FileInfo) error {
	if !info.IsDir() {
		if info.Mode().IsRegular() && (len(pattern) == 0 || len(pattern) == 1 && pattern[0] == "**") {
			l.add(name, location, info)
		}
		return nil
	}
	if slices.ContainsFunc(above, func(folder fs.FileInfo) bool { return os.SameFile(folder, info) }) {
		return nil // a link back up
	}
	step, rest := "*", pattern
	if len(pattern) > 0 && pattern[0] != "**" {
		step, rest = pattern[0], pattern[1:]
	} else if len(pattern) > 1 {
		if err := l.visit(name, location, info, pattern[1:], above); err != nil {
			return err
		}
	}
	children, err := os.ReadDir(location)
	if err != nil {
		return fmt.Errorf("%s: %w", cmp.Or(name, "."), withoutPath(err))
	}
	for _, child := range children {
		matched, err := path.Match(step, child.Name())
		if err != nil {
			return err
		}
		if !matched || isHidden(child.Name()) && !isHidden(step) {
			continue
		}
		childName, childLocation := path.Join(name, child.Name()), filepath.Join(location, child.Name())
		childInfo, err := os.Stat(childLocation)
		if errors.Is(err, fs.ErrNotExist) {
			continue // removed meanwhile, or a link to nothing
		} else if err != nil {
			return fmt.Errorf("%s: %w", childName, withoutPath(err))
		}
		if err := l.visit(childName, childLocation, childInfo, rest, append(above, info)); err != nil {
			return err
		}
	}
	return nil
}

func isHidden(name string) bool { return strings.HasPrefix(name, "_") || strings.HasPrefix(name, ".") }

// compareNames orders names as people do: a run of digits counts as a number.
func compareNames(a, b string) int {
	for x, y := a, b; x != "" && y != ""; {
		order := cmp.Compare(x[0], y[0])
		restX, restY := strings.TrimLeft(x, "0123456789"), strings.TrimLeft(y, "0123456789")
		if len(restX) < len(x) && len(restY) < len(y) {
			m, n := strings.TrimLeft(x[:len(x)-len(restX)], "0"), strings.TrimLeft(y[:len(y)-len(restY)], "0")
			order = cmp.Or(cmp.Compare(len(m), len(n)), cmp.Compare(m, n))
			x, y = restX, restY
		} else {
			x, y = x[1:], y[1:]
		}
		if order == 0 && (x == "" || y == "") {
			order = cmp.Compare(len(x), len(y))
		}
		if order != 0 {
			return order
		}
	}
	return cmp.Compare(a, b)
}
