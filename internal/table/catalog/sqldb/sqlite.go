package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/mattn/go-sqlite3"

	"serac/internal/table/filestore"
)

// sqlitePath accepts JDBC's spelling (jdbc:sqlite:/abs) and SQLAlchemy's
// (sqlite:///relative, sqlite:////abs).
func sqlitePath(uri string) (string, bool) {
	path, ok := strings.CutPrefix(strings.TrimPrefix(uri, "jdbc:"), "sqlite:")
	if !ok {
		return "", false
	}
	path = strings.TrimPrefix(strings.TrimPrefix(path, "///"), "file:")
	return path, path != ""
}

const sqliteBusyTimeout = time.Minute

func connectSQLite(ctx context.Context, path string, create bool) (*sql.DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	_, err = os.Stat(path)
	fresh := errors.Is(err, fs.ErrNotExist)
	switch {
	case fresh && !create:
		return nil, nil
	case fresh:
		err = filestore.MakeFolder(filepath.Dir(path))
	}
	if err != nil {
		return nil, err
	}
	// FULL, because the driver's default lets a power cut take back a commit.
	dsn := url.URL{Scheme: "file", Path: filepath.ToSlash(path),
		RawQuery: fmt.Sprintf("_busy_timeout=%d&_synchronous=FULL", sqliteBusyTimeout.Milliseconds())}
	db, err := sql.Open("sqlite3", dsn.String())
	if err != nil {
		return nil, err
	}
	if fresh {
		if err := enableWAL(ctx, db); err != nil {
			return nil, errors.Join(fmt.Errorf("create %s: %w", path, err), db.Close())
		}
	}
	return db, nil
}

// enableWAL lets readers run beside a writer. The switch ignores the busy
// timeout, so processes that start together must wait for each other here.
func enableWAL(ctx context.Context, db *sql.DB) error {
	deadline := time.Now().Add(sqliteBusyTimeout)
	for {
		_, err := db.ExecContext(ctx, "PRAGMA journal_mode = WAL")
		var failure sqlite3.Error
		if !errors.As(err, &failure) || failure.Code != sqlite3.ErrBusy || time.Now().After(deadline) {
			return err
		}
		time.Sleep(5 * time.Millisecond)
	}
}
