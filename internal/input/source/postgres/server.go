package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"serac/internal/input/connector"
	"serac/internal/input/replication"
)

// server is what the server has for a position.
type server struct {
	Version                      int
	Standby, Logical, MayPublish bool
	FreeSlots                    int
	User, Database               string
	Now                          time.Time
	LSN                          pglogrepl.LSN
	// Publishes is nil if there is no such publication, and false if it leaves out some kind of change.
	Publishes *bool
	Slot      *struct {
		Fits, Lost, Active bool
		Confirmed, Oldest  pglogrepl.LSN
	}
}

const describeServer = `SELECT json_build_object('version', current_setting('server_version_num')::int, 'standby', pg_is_in_recovery(),
	'logical', current_setting('wal_level') = 'logical', 'mayPublish', has_database_privilege(current_database(), 'CREATE'),
	'freeSlots', current_setting('max_replication_slots')::int - (SELECT count(*) FROM pg_replication_slots),
	'user', quote_ident(current_user), 'database', quote_ident(current_database()), 'now', now(),
	'lsn', CASE WHEN NOT pg_is_in_recovery() THEN pg_current_wal_flush_lsn() - '0/0' END,
	'publishes', (SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate FROM pg_publication WHERE pubname = $2),
	'slot', (SELECT json_build_object('fits', plugin = 'pgoutput' AND database = current_database(), 'active', active,
			'lost', to_jsonb(s) ->> 'wal_status' = 'lost', 'confirmed', confirmed_flush_lsn - '0/0', 'oldest', restart_lsn - '0/0')
		FROM pg_replication_slots s WHERE slot_name = $1))`

func askServer(ctx context.Context, conn *pgx.Conn, h head) (s server, err error) {
	err = conn.QueryRow(ctx, describeServer, h.Slot, h.Publication).Scan(&s)
	return s, err
}

// faults lists what keeps a position from being read, each with its mend.
func (s server) faults(h head) (faults replication.Faults) {
	add := faults.Add
	add(s.Version < 140000, "the server is older than PostgreSQL 14; upgrade it, or read it through Debezium")
	add(s.Standby, "the server is a standby; connect to the primary")
	add(!s.Logical, "its log lacks the rows; ALTER SYSTEM SET wal_level = logical, and restart the server")
	add(s.Publishes == nil && h.Borrowed, "it has no publication %s; CREATE PUBLICATION %[1]s FOR TABLE … WITH (publish_via_partition_root)",
		quoted(h.Publication))
	add(s.Publishes != nil && !*s.Publishes, "the publication leaves changes out; "+
		"ALTER PUBLICATION %s SET (publish = 'insert, update, delete, truncate')", quoted(h.Publication))
	add(s.Slot != nil && !s.Slot.Fits, "the slot %s is of another database or plugin; connect to that database, or name another slot", h.Slot)
	if h.LSN == 0 {
		add(s.Publishes == nil && !h.Borrowed && !s.MayPublish, "the user cannot make a publication; GRANT CREATE ON DATABASE %s TO %s",
			s.Database, s.User)
		add(s.Slot == nil && s.FreeSlots <= 0, "it has no free slot; drop one, or ALTER SYSTEM SET max_replication_slots and restart it")
		return faults
	}
	switch {
	case s.Slot == nil:
		add(true, "the slot %s is gone, and with it the log since %s. %s", h.Slot, h.LSN, replication.CopyAgain)
	case s.Slot.Lost:
		add(true, "the server has invalidated the slot %s (see max_slot_wal_keep_size). %s", h.Slot, replication.CopyAgain)
	case s.Slot.Confirmed > h.LSN && !s.Slot.Active: // or else the job has committed since h was read
		add(true, "the slot %s is at %s, past the job's %s: something else has read it, or the checkpoint is an old one. %s",
			h.Slot, s.Slot.Confirmed, h.LSN, replication.CopyAgain)
	case s.Publishes == nil && !h.Borrowed:
		add(true, "the publication %s is gone. %s", h.Publication, replication.CopyAgain)
	}
	return faults
}

func (s *source) tableFaults(tables []*listed, begun bool) replication.Faults {
	return replication.TableFaults(s.Options, tables, begun, "'schema-name' and 'table-name'")
}

func (s *source) Survey(ctx context.Context, at *connector.Position) (*connector.Survey, error) {
	h, known, err := s.stored(at)
	if err != nil {
		return nil, err
	}
	survey := &connector.Survey{}
	return survey, s.with(ctx, func(conn *pgx.Conn) error {
		server, err := askServer(ctx, conn, h)
		if err != nil {
			return err
		}
		faults := server.faults(h)
		log, err := s.connectToLog(ctx)
		switch {
		case err == nil:
			hangUp(log)
		case codeOf(err) == noPrivilege:
			faults = append(faults, "the user may not read the log; ALTER ROLE "+server.User+" REPLICATION")
		case server.Logical:
			faults = append(faults, "it refuses a connection to its log: "+s.Hide(s.judged(err)))
		}
		tables, err := s.list(ctx, conn, h)
		if err != nil {
			return errors.Join(faults.Err(), err)
		}
		if err := append(faults, s.tableFaults(tables, h.LSN != 0)...).Err(); err != nil {
			return err
		}
		survey.Warnings, survey.Notes = s.warnings(tables), []string{"the slot " + h.Slot + " and the publication " + h.Publication}
		if server.Slot == nil {
			survey.Notes = []string{"a slot and a publication will be made"}
		}
		for _, t := range slices.DeleteFunc(tables, func(t *listed) bool { return t.Unfit != "" }) {
			entry := s.entryFor(&known, t)
			if err := s.bind(&t.definition, entry); err != nil {
				return err
			}
			t.As = entry.As
			survey.Tables = append(survey.Tables, t.Shape())
		}
		return nil
	})
}

// entryFor finds the entry with a table's name, or adds one that is Gone.
func (s *source) entryFor(entries *[]*table, t *listed) *table {
	return replication.EntryFor(s.Options, entries, &t.Table, func(number int) *table {
		return &table{definition: t.definition, Stage: replication.Stage{Gone: true}, number: number}
	})
}

func (s server) standing(h head) connector.Standing {
	standing := connector.Standing{Attended: s.Slot != nil && s.Slot.Active}
	if s.Slot != nil && s.Slot.Oldest != 0 {
		standing.Retained = max(int64(s.LSN-s.Slot.Oldest), 0)
	}
	if h.LSN != 0 && s.LSN > h.LSN {
		standing.LagBytes, standing.Lag = int64(s.LSN-h.LSN), max(s.Now.Sub(h.AsOf), 0)
	}
	return standing
}

func (s *source) Standing(ctx context.Context, at *connector.Position) (standing connector.Standing, err error) {
	h, _, err := s.stored(at)
	if err != nil {
		return standing, err
	}
	err = s.with(ctx, func(conn *pgx.Conn) error {
		server, err := askServer(ctx, conn, h)
		if err != nil {
			return err
		}
		tables, err := s.list(ctx, conn, h)
		standing = server.standing(h)
		standing.LeftOut = s.warnings(tables)
		return errors.Join(err, server.faults(h).Err())
	})
	return standing, err
}

func (s *source) Remove(ctx context.Context, at *connector.Position) (removed []string, err error) {
	h, _, err := s.stored(at)
	if err != nil {
		return nil, err
	}
	err = s.with(ctx, func(conn *pgx.Conn) error {
		server, err := askServer(ctx, conn, h)
		if err != nil {
			return err
		}
		if server.Slot != nil && server.Slot.Fits {
			if _, err := conn.Exec(ctx, "SELECT pg_drop_replication_slot($1)", h.Slot); codeOf(err) == objectInUse {
				return fmt.Errorf("the slot %s is being read; stop the job first", h.Slot)
			} else if err != nil {
				return err
			}
			removed = append(removed, "the slot "+h.Slot)
		}
		if server.Publishes != nil && !h.Borrowed {
			if _, err := conn.Exec(ctx, "DROP PUBLICATION "+quoted(h.Publication)); err != nil {
				return err
			}
			removed = append(removed, "the publication "+h.Publication)
		}
		return nil
	})
	return removed, err
}
