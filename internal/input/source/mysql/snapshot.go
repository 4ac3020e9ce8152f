package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"serac/internal/input/connector"
)

// Both servers log a transaction before they let its rows be seen. MySQL counts it in gtid_executed
// only after that. MariaDB counts it at once, but tells how much of its log a snapshot has.

const startSnapshot = "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"

// visible gives transactions whose work every later statement sees. They include all that have been read.
func (r *reader) visible(ctx context.Context, c *conn) (*gtids, error) {
	for {
		logged, err := c.logged()
		if err != nil {
			return nil, err
		}
		if logged.covers(r.read) && c.maria {
			if _, _, err := c.snapshotAfterLog(ctx); err != nil {
				return nil, err
			}
			return logged, c.exec("COMMIT")
		}
		if logged.covers(r.read) {
			return logged, nil
		}
		if err := connector.Sleep(ctx, quiet); err != nil {
			return nil, err
		}
	}
}

// snapshotAfterLog starts a snapshot of MariaDB that has all that is in its log. It gives where
// the snapshot ends, and whether that is just where the log did.
func (c *conn) snapshotAfterLog(ctx context.Context) (at place, level bool, err error) {
	status, err := c.logStatus()
	if err != nil || status == nil {
		return at, false, cmp.Or(err, errors.New("the server keeps no binlog"))
	}
	if err := c.awaitXA(ctx); err != nil {
		return at, false, err
	}
	for {
		if err := c.exec(startSnapshot); err != nil {
			return at, false, err
		}
		snapshot, err := c.named("SHOW SESSION STATUS LIKE 'binlog_snapshot_%'")
		at = place{snapshot["binlog_snapshot_file"], number(snapshot["binlog_snapshot_position"])}
		if err != nil || !at.before(placeOf(status)) {
			return at, at == placeOf(status), err
		}
		if err := connector.Sleep(ctx, time.Millisecond); err != nil {
			return at, false, err
		}
	}
}

// awaitXA gives the prepared transactions a second to end. MariaDB does not keep their commits in step with its snapshots.
func (c *conn) awaitXA(ctx context.Context) error {
	waiting, err := c.ask("XA RECOVER")
	for deadline := time.Now().Add(time.Second); err == nil && len(waiting) > 0 && time.Now().Before(deadline); {
		if err := connector.Sleep(ctx, quiet); err != nil {
			return err
		}
		var now [][]string
		now, err = c.ask("XA RECOVER")
		waiting = slices.DeleteFunc(waiting, func(row []string) bool {
			return !slices.ContainsFunc(now, func(other []string) bool { return slices.Equal(row, other) })
		})
	}
	return err
}

// snapshot starts one on a connection. Of the transactions that wrote a table, it gives exactly those that the snapshot sees.
func (r *reader) snapshot(ctx context.Context, c *conn, t *table) (*gtids, error) {
	if !c.maria {
		return r.snapshotUnderLock(ctx, c, t)
	}
	before, err := c.logged()
	if err != nil {
		return nil, err
	}
	at, level, err := c.snapshotAfterLog(ctx)
	if err != nil {
		return nil, err
	}
	after, err := c.logged()
	if err != nil || level && before.covers(after) {
		return before, err
	}
	t.Before = before
	// The server reads the file up to there, which is why it is not always asked.
	seen, err := c.askGTIDs(fmt.Sprintf("BINLOG_GTID_POS(%s, %d)", literal(at.File), at.Offset))
	if err == nil && !seen.covers(before) {
		err = fmt.Errorf("the server cannot tell the GTIDs of %s at %d", at.File, at.Offset)
	}
	return seen, err
}

// snapshotUnderLock has the table's writers wait while the snapshot starts. They also wait
// while the lock does, for an earlier writer, so that is given up after a second and tried later.
func (r *reader) snapshotUnderLock(ctx context.Context, c *conn, t *table) (*gtids, error) {
	locker, err := r.copier(ctx, 1)
	if err != nil {
		return nil, err
	}
	if _, err := r.visible(ctx, c); err != nil {
		return nil, err
	}
	waiting := "waiting for the transactions that are writing " + t.String() + " to end, to copy it"
	slow := time.AfterFunc(patience, func() { r.Logf("%s", waiting) })
	defer slow.Stop()
	for pause := time.Second; ; pause = min(2*pause, 30*time.Second) {
		err = locker.exec("SET lock_wait_timeout = 1", "LOCK TABLES "+t.quoted()+" READ")
		if code := codeOf(err); code != gomysql.ER_LOCK_WAIT_TIMEOUT && code != gomysql.ER_LOCK_DEADLOCK {
			break
		}
		if err := connector.Sleep(ctx, pause); err != nil {
			return nil, err
		}
	}
	if err != nil {
		return nil, err
	}
	if err := c.exec(startSnapshot); err != nil {
		return nil, err
	}
	seen, err := c.logged()
	if err != nil {
		return nil, err
	}
	return seen, locker.exec("UNLOCK TABLES", "SET lock_wait_timeout = 120")
}
