package files

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"serac/internal/input/connector"
)

// errNoFiles is a path that does not exist, or a glob that matches nothing.
var errNoFiles = errors.New("no such file or folder")

// errNoFolder says that the folder around such a path is missing too.
var errNoFolder = fmt.Errorf("%w", errNoFiles)

// listLocal returns the files under the source's path, and those beside them that
// are named as if they had been rotated out of it.
func listLocal(s *source) (map[string]entry, error) {
	root, pattern := s.Locate(s.path), []string(nil)
	info, err := os.Stat(root)
	if err != nil && strings.ContainsAny(s.path, globMarks) {
		root, pattern = splitGlob(s.path)
		root = s.Locate(root)
		info, err = os.Stat(root)
	}
	l := lister{found: map[string]entry{}}
	switch {
	case pattern == nil && (errors.Is(err, fs.ErrNotExist) || err == nil && info.Mode().IsRegular()):
		err = l.single(s, root, info)
	case errors.Is(err, fs.ErrNotExist):
		err = errNoFolder
	case err != nil:
	case !info.IsDir():
		err = errors.New("neither a file nor a folder; read a pipe with 'connector' = 'stdin'")
	default:
		err = l.visit("", root, info, pattern, nil)
		if err == nil && pattern != nil && l.inside == 0 {
			err = errNoFiles
		}
	}
	return l.found, err
}

// single adds a path's one file, if info is not nil, and its rotated files.
func (l *lister) single(s *source, location string, info fs.FileInfo) error {
	folder, live := filepath.Split(location)
	siblings, err := os.ReadDir(cmp.Or(folder, ".")) // one that may not be listed has none to offer
	if errors.Is(err, fs.ErrNotExist) {
		return errNoFolder
	}
	name := live
	if shown := filepath.Base(s.Show("path")); strings.Contains(shown, "${") {
		name = shown
	}
	for _, sibling := range siblings {
		if !strings.HasPrefix(sibling.Name(), strings.TrimSuffix(live, path.Ext(live))) {
			continue
		}
		if r, ok := parseRotation(sibling.Name()); ok && r.live == live && name == live {
			l.addOutside(sibling.Name(), folder+sibling.Name())
		} else if ok && r.live == live {
			l.addOutside(strings.TrimSuffix(name+"."+r.tag, ".")+r.compression, folder+sibling.Name())
		}
	}
	if info == nil {
		return errNoFiles
	}
	l.add(name, location, info)
	return nil
}

const globMarks = "*?["

// splitGlob separates the folder in which a glob starts from its patterns.
func splitGlob(glob string) (root string, pattern []string) {
	glob = path.Clean(filepath.ToSlash(glob))
	end := strings.LastIndexByte(glob[:max(strings.IndexAny(glob, globMarks), 0)], '/') + 1
	return glob[:end], strings.Split(glob[end:], "/")
}

type lister struct {
	found  map[string]entry
	inside int
}

func storableName(name string) string {
	if !utf8.ValidString(name) {
		return strconv.Quote(name) // or JSON would store another name, and the file be new for ever
	}
	return name
}

func (l *lister) add(name, location string, info fs.FileInfo) {
	name = storableName(name)
	l.found[name] = entry{name: name, location: location, stamp: stampOf(info), info: info}
	l.inside++
}

func (l *lister) addOutside(name, location string) {
	name = storableName(name)
	if info, err := os.Stat(location); err == nil && info.Mode().IsRegular() && l.found[name].info == nil {
		l.found[name] = entry{name: name, location: location, stamp: stampOf(info), info: info, outside: true}
	}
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
		return fmt.Errorf("%s: %w", cmp.Or(name, "."), connector.WithoutPath(err))
	}
	for _, child := range children {
		matched, err := path.Match(step, child.Name())
		if err != nil {
			return err
		}
		if isHidden(child.Name()) && !isHidden(step) {
			continue
		}
		childName, childLocation := path.Join(name, child.Name()), filepath.Join(location, child.Name())
		if !matched {
			if r, ok := parseRotation(child.Name()); ok && len(rest) == 0 {
				matched, _ = path.Match(step, r.live)
				if matched {
					l.addOutside(childName, childLocation)
				}
			}
			continue
		}
		childInfo, err := os.Stat(childLocation)
		if errors.Is(err, fs.ErrNotExist) {
			continue // removed meanwhile, or a link to nothing
		} else if err != nil {
			return fmt.Errorf("%s: %w", childName, connector.WithoutPath(err))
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
