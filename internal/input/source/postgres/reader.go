package postgres

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"serac/internal/input/connector"
	"serac/internal/input/replication"
)

// reader is as far as the goroutine that produces has come, which is ahead of the position. It outlives its connections.
type reader struct {
	*replication.Feed[head]
	source *source
	head   head
	sent   pglogrepl.LSN // of the last cut
	tables []*table
	// ahead is where the log catches up with the tables that were copied while it was followed.
	ahead pglogrepl.LSN
	// end is where a run that ends by itself does, once that is known.
	end pglogrepl.LSN
	// taken counts the changes of the transaction in hand that the feed has. A new connection gives them again.
	taken int
	// distrusted says that some table may be Due.
	distrusted bool

	// The rest are of one connection.
	sql       *pgx.Conn
	log       *pgconn.PgConn
	copiers   []*pgx.Conn
	followed  map[uint32]*table
	described map[uint32]*pglogrepl.RelationMessage // as the log last did
	awaited   []awaited
	nextLook  time.Time
	cutAt     time.Time
}

// session is one connection's work. It returns nil at the end of a run that has one.
func (r *reader) session(ctx context.Context, connected func()) (err error) {
	defer func() { err = r.source.judged(err) }()
	if r.sql, err = r.source.connect(ctx); err != nil {
		return err
	}
	defer hangUp(r.sql)
	if r.log, err = r.source.connectToLog(ctx); err != nil {
		return err
	}
	defer hangUp(r.log)
	defer r.dismissCopiers()
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r.described, r.awaited = map[uint32]*pglogrepl.RelationMessage{}, nil
	if err := r.prepare(ctx); err != nil {
		return err
	}
	if r.Shadow == nil {
		helpers.Go(func() { r.watch(ctx) })
	}
	if r.taken == 0 { // or else a transaction is to be finished first
		if err := r.begin(ctx); err != nil {
			return err
		}
	}
	if err := r.startLog(ctx); err != nil {
		return err
	}
	connected()
	helpers.Go(func() { r.confirm(ctx) })
	if err := r.follow(ctx); err != nil || r.Shadow != nil {
		return err
	}
	return r.finish(ctx)
}

// prepare checks the server, and makes the publication and the slot for a position that has none.
func (r *reader) prepare(ctx context.Context) error {
	server, err := askServer(ctx, r.sql, r.head)
	if err != nil {
		return err
	}
	if server.Slot != nil && server.Slot.Active {
		// An earlier instance of the job finds that it has been replaced when it next commits, so it is given a reason to.
		_, err := mark(ctx, r.sql)
		return errors.Join(errors.New("another process reads the slot "+r.head.Slot), err)
	}
	if err := server.faults(r.head).Err(); err != nil || r.head.LSN != 0 {
		return err
	}
	// A slot cannot read the log from before its publication.
	if server.Slot != nil && (server.Slot.Lost || server.Publishes == nil) {
		if err := pglogrepl.DropReplicationSlot(ctx, r.log, r.head.Slot, pglogrepl.DropReplicationSlotOptions{}); err != nil {
			return err
		}
		server.Slot = nil
	}
	if server.Publishes == nil {
		options := "publish_via_partition_root"
		if server.Version >= 180000 {
			options += ", publish_generated_columns = stored"
		}
		if _, err := r.sql.Exec(ctx, "CREATE PUBLICATION "+quoted(r.head.Publication)+" WITH ("+options+")"); err != nil {
			return err
		}
	}
	if server.Slot == nil {
		slow := time.AfterFunc(patience, func() { r.Logf("waiting for the database's open transactions to end, to make a slot") })
		defer slow.Stop()
		options := pglogrepl.CreateReplicationSlotOptions{Temporary: r.Shadow != nil, SnapshotAction: "NOEXPORT_SNAPSHOT"}
		if _, err := pglogrepl.CreateReplicationSlot(ctx, r.log, r.head.Slot, "pgoutput", options); err != nil {
			return err
		}
		if r.Shadow == nil {
			r.Logf("made the slot %s, for which the server keeps its log until it is read or dropped", r.head.Slot)
		}
	}
	return r.restart(ctx, server.Now)
}

// patience is how long a wait lasts before the log hears of it.
const patience = 5 * time.Second

// restart goes on from the log's present end, with every table to be copied.
func (r *reader) restart(ctx context.Context, now time.Time) error {
	for _, t := range r.tables {
		t.Due, t.Block, t.Seen, t.Whole = true, 0, nil, t.Whole && r.Shadow == nil
		r.note(t)
	}
	skips := r.Options.SkipsCopy && len(r.tables) == 0
	if err := r.look(ctx); err != nil {
		return err
	}
	for _, t := range r.tables {
		if skips {
			t.Due, t.Whole = false, true
			r.Announce(r.Options.Logged(&t.Table))
			r.note(t)
		}
	}
	lsn, err := mark(ctx, r.sql)
	r.head.LSN, r.head.AsOf = lsn, now
	return err
}

// begin copies what is due, and settles where the run ends.
func (r *reader) begin(ctx context.Context) (err error) {
	if err := r.look(ctx); err != nil {
		return err
	}
	for slices.ContainsFunc(r.tables, (*table).Waiting) {
		if err := r.copyDue(ctx); err != nil {
			return err
		}
		if err := r.look(ctx); err != nil {
			return err
		}
	}
	r.head.Copied = true
	if err := r.cut(ctx); err != nil || r.end != 0 || !r.Options.Bounded() {
		return err
	}
	if r.end, err = mark(ctx, r.sql); err != nil || r.Shadow == nil {
		return err
	}
	other, err := r.Shadow.Until(ctx, func(at *connector.Position) bool {
		h, err := connector.HeadOf[head](at)
		return err == nil && h.Copied && h.LSN >= r.end
	})
	if err != nil {
		return replication.Faultf("%w", err)
	}
	h, err := connector.HeadOf[head](other)
	if err == nil {
		r.end = h.LSN
	}
	return err
}

// note has the next position hold a table as it is now.
func (r *reader) note(t *table) { r.Note(t.number, *t) }

// cut ends a batch between transactions.
func (r *reader) cut(ctx context.Context) error {
	r.Held = r.head.LSN < r.ahead || r.head.Copied && slices.ContainsFunc(r.tables, (*table).Stale)
	return r.Cut(ctx, func(changes int64) head {
		r.head.Changes, r.sent = changes, r.head.LSN
		return r.head
	})
}

// watch measures the lag on a connection of its own.
func (r *reader) watch(ctx context.Context) {
	conn, err := r.source.connect(ctx)
	if err != nil {
		return
	}
	defer hangUp(conn)
	r.Watch(ctx, func(ctx context.Context, h head) (connector.Standing, error) {
		server, err := askServer(ctx, conn, h)
		return server.standing(h), err
	})
}

// finish has a run that ends by itself confirm its last position, which is committed after the log was read.
func (r *reader) finish(ctx context.Context) error {
	r.AfterLast(func(h head) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
		defer cancel()
		_ = r.source.with(ctx, func(conn *pgx.Conn) error { // the next run confirms it too
			for {
				_, err := conn.Exec(ctx, "SELECT pg_replication_slot_advance($1, $2::text::pg_lsn)", h.Slot, h.LSN.String())
				if codeOf(err) != objectInUse || connector.Sleep(ctx, 20*time.Millisecond) != nil {
					return err
				}
			}
		})
	})
	return nil
}
