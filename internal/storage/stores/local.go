package stores

import "path/filepath"

// WithoutLinks resolves the symbolic links in as much of a local path as exists.
func WithoutLinks(path string) string {
	if real, err := filepath.EvalSymlinks(path); err == nil {
		return real
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(WithoutLinks(parent), filepath.Base(path))
	}
	return path
}
