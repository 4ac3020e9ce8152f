package files

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"serac/internal/input/connector"
	"serac/internal/storage/stores"
)

// Covers tells whether a source would read a file that is yet to be written. That is an absolute path or a store's address.
// A folder of it whose name ends in "=" stands for those of every value of a partition column.
func Covers(cfg connector.Config, file string) bool {
	settings, configured, err := connector.Table{Connector{}}.Configure(cfg)
	if err != nil {
		return false
	}
	read := configured.(*source).path
	if stores.IsURL(read) != stores.IsURL(file) {
		return false
	}
	if stores.IsURL(read) {
		root, pattern := rootOf(withUsualScheme(read))
		return under(root, pattern, withUsualScheme(file))
	}
	root, pattern := read, []string(nil)
	info, err := os.Stat(settings.Locate(read))
	if err != nil {
		root, pattern = rootOf(read)
	} else if !info.IsDir() {
		return false
	}
	if root, err = filepath.Abs(settings.Locate(root)); err != nil {
		return false
	}
	return under(root, pattern, file) || under(stores.WithoutLinks(root), pattern, stores.WithoutLinks(file))
}

// rootOf is splitGlob for a path that may be no glob.
func rootOf(path string) (root string, pattern []string) {
	if strings.ContainsAny(path, globMarks) {
		return splitGlob(path)
	}
	return path, nil
}

// withUsualScheme spells an address as a path that starts with the first scheme of its store.
func withUsualScheme(address string) string {
	kind, _ := stores.KindOf(address)
	_, rest, _ := strings.Cut(address, "://")
	return kind.Schemes[0] + ":/" + rest
}

func under(root string, pattern []string, file string) bool {
	split := func(path string) []string { return strings.FieldsFunc(path, func(r rune) bool { return r == '/' }) }
	parts := split(file)
	anyValue := func(steps []string) (general []string) {
		for _, step := range steps {
			if column, _, found := strings.Cut(step, "="); found && slices.Contains(parts, column+"=") {
				step = column + "="
			}
			general = append(general, step)
		}
		return general
	}
	start := anyValue(split(root))
	return len(start) <= len(parts) && slices.Equal(start, parts[:len(start)]) && covers(anyValue(pattern), parts[len(start):])
}
