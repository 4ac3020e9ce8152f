package shell

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/peterh/liner"

	"serac/internal/sql/syntax"
)

// history is the file of earlier statements, one a line. With no path it keeps nothing.
type history struct{ path string }

func defaultHistory() history {
	if path, set := os.LookupEnv("SERAC_HISTORY"); set {
		return history{path}
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return history{}
	}
	return history{filepath.Join(home, ".serac_history")}
}

// load returns the newest entries, and cuts the file down once it has many more.
func (h history) load() []string {
	text, _ := os.ReadFile(h.path) // add reports a file that cannot be used
	entries := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	newest := entries[max(0, len(entries)-liner.HistoryLimit):]
	if len(entries) > 2*liner.HistoryLimit {
		_ = os.WriteFile(h.path, []byte(strings.Join(newest, "\n")+"\n"), 0o600)
	}
	return newest
}

// add appends at once, so that shells which run side by side, or are killed, lose nothing.
func (h history) add(entry string) error {
	if h.path == "" || syntax.HoldsSecret(entry) {
		return nil
	}
	f, err := os.OpenFile(h.path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = f.WriteString(entry + "\n")
	return errors.Join(err, f.Close())
}
