package duck

import (
	"os"
	"path/filepath"
	"syscall"
	"time"
)

const tempPattern = "serac-scratch-*"

// makeTempDir makes a folder that stays locked while this process lives, and
// removes those that killed processes left: spilled rows can be many gigabytes.
func makeTempDir() (dir string, unlock func(), err error) {
	others, _ := filepath.Glob(filepath.Join(os.TempDir(), tempPattern))
	for _, other := range others {
		// A new folder is unlocked for a moment.
		if info, err := os.Lstat(other); err != nil || !info.IsDir() || time.Since(info.ModTime()) < time.Minute {
			continue
		}
		if unlock, err := lockDir(other); err == nil {
			_ = os.RemoveAll(other) // it may be another user's
			unlock()
		}
	}
	dir, err = os.MkdirTemp("", tempPattern)
	if err != nil {
		return "", nil, err
	}
	unlock, err = lockDir(dir)
	return dir, unlock, err
}

func lockDir(dir string) (unlock func(), err error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	unlock = func() { _ = f.Close() }
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}
