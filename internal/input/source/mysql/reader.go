package mysql

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"

	"serac/internal/input/connector"
	"serac/internal/input/replication"
)

// reader is as far as the goroutine that produces has come, which is ahead of the position. It outlives its connections.
type reader struct {
	*replication.Feed[head]
	source *source
	head   head
	// read is what the head's GTIDs will be at the next cut, and moved says that they differ.
	read   *gtids
	moved  bool
	tables []*table
	// ahead is where the log catches up with the tables that were copied while it was followed, or nil once it has.
	ahead *gtids
	// end is where a run that ends by itself does, once that is known.
	end      *gtids
	tx       transaction
	unzip    *zstd.Decoder
	prepared map[string]*preparation
	// doubted has the tables that differ from the catalog, each with the transactions among which a statement should say why.
	doubted map[*table]*gtids
	// distrusted says that some table may be Due, and outdated that the catalog may have another table or right.
	distrusted, outdated bool

	// The rest are of one connection.
	sql      *conn
	server   *server
	copiers  []*conn
	followed map[string]*table
	lookedAt time.Time
	nextLook time.Time
	cutAt    time.Time
}

// patience is how long a wait lasts before the log hears of it.
const patience = 5 * time.Second

// session is one connection's work. It returns nil at the end of a run that has one.
func (r *reader) session(ctx context.Context, connected func()) (err error) {
	defer func() { err = r.source.judged(err) }()
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if r.sql, err = r.source.connect(ctx); err != nil {
		return err
	}
	defer r.sql.hangUp()
	if err := r.prepare(ctx); err != nil {
		return err
	}
	if r.Shadow == nil {
		helpers.Go(func() { r.watch(ctx) })
	}
	if r.tx.taken == 0 { // or else a transaction is to be finished first
		if err := r.begin(ctx); err != nil {
			return err
		}
	}
	log, err := r.source.connect(ctx)
	if err != nil {
		return err
	}
	defer log.hangUp()
	if err := log.askForLog(r.read, r.head.ServerID); err != nil {
		return err
	}
	connected()
	return r.follow(ctx, log)
}

// prepare checks the server, and finds a start for a position that has none.
func (r *reader) prepare(ctx context.Context) error {
	v, err := r.source.askServer(r.sql)
	if err != nil {
		return err
	}
	r.head.GTIDs = r.read.String()
	faults, err := r.source.examine(ctx, r.sql, v, r.head)
	if err != nil {
		return err
	}
	if faults != nil {
		return faults.Err()
	}
	r.server = v
	if !r.head.Begun {
		return r.restart(ctx)
	}
	return r.allowForFailover()
}

// allowForFailover gives up what came from transactions that the server does not have, or would send in other pieces.
func (r *reader) allowForFailover() error {
	logged, err := r.sql.logged()
	if err != nil {
		return err
	}
	for _, t := range r.tables {
		if !t.Gone && (!logged.covers(t.Seen) || !logged.covers(t.Until)) {
			r.copyAgain(t, "its copy has transactions that this server lacks")
			t.After = nil
		}
	}
	if r.tx.server != r.server.settings["server_id"] {
		r.giveUpTransaction()
	}
	if !logged.covers(r.ahead) {
		r.ahead = logged
	}
	if !logged.covers(r.end) {
		r.end = nil
	}
	clear(r.doubted)
	return nil
}

// restart goes on from the log's present end, with every table to be copied.
func (r *reader) restart(ctx context.Context) (err error) {
	for _, t := range r.tables {
		t.Due, t.After, t.Whole = true, nil, t.Whole && r.Shadow == nil
		r.note(t)
	}
	skips := r.Options.SkipsCopy && !slices.ContainsFunc(r.tables, func(t *table) bool { return t.Whole || t.Seen != nil }) && r.Shadow == nil
	start, err := r.visible(ctx, r.sql)
	if err != nil {
		return err
	}
	r.read, r.head.Place, r.head.AsOf = start, r.server.end, time.Now().UTC()
	if err := r.look(); err != nil {
		return err
	}
	if skips { // the definitions may be later than the start, and then a statement before this point says so
		if r.ahead, err = r.sql.logged(); err != nil {
			return err
		}
		for _, t := range r.tables {
			t.Due, t.Whole = false, true
			r.Announce(r.layoutOf(t))
			r.note(t)
		}
	}
	r.head.Begun = true
	return nil
}

// begin copies what is due, and settles where the run ends.
func (r *reader) begin(ctx context.Context) (err error) {
	if err := r.catchUp(ctx); err != nil {
		return err
	}
	// A new time has the job commit, by which an instance that has been replaced finds that out.
	r.head.Copied, r.head.AsOf = true, r.head.AsOf.Add(time.Microsecond)
	if err := r.cut(ctx); err != nil || r.end != nil || !r.Options.Bounded() {
		return err
	}
	end, err := r.sql.logged()
	if err != nil || r.Shadow == nil {
		r.end = end
		return err
	}
	reached := func(at *connector.Position) bool {
		settled := r.source.settledAt(at)
		return settled != nil && settled.covers(end)
	}
	other, err := r.Shadow.Until(ctx, reached)
	if err != nil {
		return replication.Faultf("%w", err)
	}
	r.end = r.source.settledAt(other)
	return nil
}

// settledAt gives the transactions whose work, and no other, all tables have at a position. It is nil if there are no such.
func (s *source) settledAt(at *connector.Position) *gtids {
	h, tables, err := s.stored(at)
	if err != nil || !h.Copied {
		return nil
	}
	read, err := parseGTIDs(h.GTIDs)
	if err != nil || slices.ContainsFunc(tables, func(t *table) bool { return !t.Gone && (t.Due || !read.covers(t.Until)) }) {
		return nil
	}
	return read
}

// catchUp looks at the catalog, and copies tables until none is due.
func (r *reader) catchUp(ctx context.Context) error {
	defer r.dismissCopiers()
	for {
		if err := r.look(); err != nil {
			return err
		}
		if !slices.ContainsFunc(r.tables, (*table).Waiting) {
			r.distrusted = false
			return nil
		}
		if err := replication.CopyEach(r.Feed, r.tables, func(t *table, waiting int) error { return r.copyTable(ctx, t, waiting) }); err != nil {
			return err
		}
	}
}

// note has the next position hold a table as it is now.
func (r *reader) note(t *table) { r.Note(t.number, *t) }

// holds tells whether some table is ahead of the log, or behind it.
func (r *reader) holds() bool {
	if r.read.covers(r.ahead) {
		r.ahead = nil
	}
	return r.ahead != nil || r.head.Copied && r.distrusted && slices.ContainsFunc(r.tables, (*table).Stale)
}

// cut ends a batch between transactions.
func (r *reader) cut(ctx context.Context) error {
	r.Held, r.cutAt = r.holds(), time.Now()
	return r.Cut(ctx, func(changes int64) head {
		r.head.Changes, r.head.GTIDs, r.head.Prepared, r.moved = changes, r.read.String(), r.preparedTables(), false
		return r.head
	})
}

// watch measures the lag on a connection of its own.
func (r *reader) watch(ctx context.Context) {
	var c *conn
	r.Watch(ctx, func(ctx context.Context, h head) (standing connector.Standing, err error) {
		if c == nil {
			if c, err = r.source.connect(ctx); err != nil {
				return standing, err
			}
		}
		if standing, err = c.standing(h); err != nil {
			c.hangUp()
			c = nil
		}
		return standing, err
	})
	if c != nil {
		c.hangUp()
	}
}
