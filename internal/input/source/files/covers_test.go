package files_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/internal/input/source/files"
	. "serac/internal/input/source/sourcetest"
)

func TestCovers(t *testing.T) {
	dir := t.TempDir()
	Must(t, os.Mkdir(filepath.Join(dir, "in"), 0o700))
	Must(t, os.Symlink("in", filepath.Join(dir, "link")))
	for pair, want := range map[string]bool{
		"in in/a.csv": true, "./in/ in/deep/a.csv": true, ". out/a.csv": true, "link in/a.csv": true, "in link/new/a.csv": true,
		"in/*.csv in/a.csv": true, "*/*.csv out/a.csv": true, "**/*.csv out/dt=/a.csv": true, "in/* in/deep/a.csv": true,
		"out/dt=2026* out/dt=/a.csv": true, "out/dt=1 out/dt=/a.csv": true, "s3a://b/in s3://b/in/a.csv": true, "s3://b/*/*.csv s3://b/in/a.csv": true,

		"in input/a.csv": false, "in/*.csv in/a.jsonl": false, "in/*.csv in/deep/a.csv": false, "in in/_out/a.csv": false,
		"in/b.csv in/a.csv": false, "in/deep in/a.csv": false, "s3://b/in s3://c/in/a.csv": false, "/ s3://b/a.csv": false,
	} {
		path, file, _ := strings.Cut(pair, " ")
		cfg := NewSource("connector", "filesystem", "path", path)
		if cfg.Dir = dir; !strings.Contains(file, "://") {
			file = filepath.Join(dir, file)
		}
		require.Equal(t, want, files.Covers(cfg, file), pair)
	}
}
