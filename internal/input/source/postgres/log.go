package postgres

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"serac/internal/input/connector"
	"serac/internal/input/decode"
	"serac/internal/input/replication"
)

const (
	// quiet is how long the log is silent before what has been read is cut.
	quiet = 20 * time.Millisecond
	// confirmEvery is well within any wal_sender_timeout.
	confirmEvery = 500 * time.Millisecond
)

func (r *reader) startLog(ctx context.Context) error {
	names := "publication_names '" + strings.ReplaceAll(quoted(r.head.Publication), "'", "''") + "'"
	return pglogrepl.StartReplication(ctx, r.log, r.head.Slot, r.head.LSN,
		pglogrepl.StartReplicationOptions{PluginArgs: []string{"proto_version '1'", names}})
}

// confirm lets the server forget what is in a checkpoint, and tells it that we are alive while the job takes no batch.
func (r *reader) confirm(ctx context.Context) {
	defer func() { _ = r.log.Conn().Close() }() // which ends a read or a write that waits
	for pause := time.Duration(0); connector.Sleep(ctx, pause) == nil; pause = confirmEvery {
		// The library would confirm a write position too, if it were given no flush position.
		update := pglogrepl.StandbyStatusUpdate{WALWritePosition: r.Durable().LSN, ReplyRequested: true}
		if pglogrepl.SendStandbyStatusUpdate(ctx, r.log, update) != nil {
			return
		}
	}
}

// transaction is the one that the log is in.
type transaction struct {
	*pglogrepl.BeginMessage
	changes int
	// described is the relation that the log did just now. Before a partitioned table's row, that is its partition.
	described uint32
	old       []value
	new       []value
}

// follow reads the log until the run's end, if it has one.
func (r *reader) follow(ctx context.Context) error {
	var tx transaction
	frontend, renewed := r.log.Frontend(), time.Time{}
	for !r.reachedEnd(&tx) {
		if time.Since(renewed) > quiet/2 {
			renewed = time.Now()
			if err := r.log.Conn().SetReadDeadline(renewed.Add(quiet)); err != nil {
				return err
			}
		}
		message, err := frontend.Receive()
		silent := errors.Is(err, os.ErrDeadlineExceeded)
		switch m := message.(type) {
		case *pgproto3.CopyData:
			err = r.take(ctx, &tx, m.Data)
		case *pgproto3.ErrorResponse:
			err = pgconn.ErrorResponseToPgError(m)
		case *pgproto3.CopyDone, *pgproto3.CommandComplete:
			err = errors.New("the server is shutting down")
		}
		if silent {
			err = nil
		}
		if err == nil && tx.BeginMessage == nil && r.taken == 0 {
			err = r.between(ctx, silent)
		}
		if err != nil {
			return err
		}
	}
	if r.Shadow != nil && r.head.LSN < r.ahead {
		return replication.Faultf("a table was altered meanwhile; try again")
	}
	return r.cut(ctx)
}

func (r *reader) reachedEnd(tx *transaction) bool {
	if r.Shadow != nil && tx.BeginMessage != nil {
		return tx.FinalLSN >= r.end
	}
	return r.end != 0 && r.head.LSN >= r.end && tx.BeginMessage == nil && (r.Shadow != nil || r.head.LSN >= r.ahead)
}

// between does what must not be done within a transaction.
func (r *reader) between(ctx context.Context, silent bool) error {
	r.arrive()
	now := time.Now()
	if r.end == 0 && now.After(r.nextLook) {
		if err := r.look(ctx); err != nil {
			return err
		}
	}
	if r.distrusted {
		if err := r.copyDue(ctx); err != nil {
			return err
		}
	}
	r.Held = r.head.LSN < r.ahead
	moved := r.head.LSN != r.sent || r.Unsent()
	if r.Due() || moved && !r.Held && (silent || now.Sub(r.cutAt) > confirmEvery) {
		r.cutAt = now
		return r.cut(ctx)
	}
	return nil
}

var errGarbled = errors.New("the server sent a message that cannot be read")

func (r *reader) take(ctx context.Context, tx *transaction, data []byte) error {
	const header = 25
	switch {
	case len(data) > 0 && data[0] == pglogrepl.PrimaryKeepaliveMessageByteID:
		alive, err := pglogrepl.ParsePrimaryKeepaliveMessage(data[1:])
		// Every commit before this place has been sent, so the slot moves on while only other tables are written.
		if err == nil && tx.BeginMessage == nil && r.taken == 0 && alive.ServerWALEnd > r.head.LSN {
			r.head.LSN, r.head.AsOf = alive.ServerWALEnd, alive.ServerTime.UTC()
		}
		return err
	case len(data) <= header || data[0] != pglogrepl.XLogDataByteID:
		return errGarbled
	}
	data = data[header:]
	if kind := data[0]; kind == 'I' || kind == 'U' || kind == 'D' {
		return r.takeRow(ctx, tx, data) // the library would allocate for each value
	}
	message, err := pglogrepl.Parse(data)
	switch m := message.(type) {
	case *pglogrepl.BeginMessage:
		tx.BeginMessage, tx.changes = m, 0
	case *pglogrepl.CommitMessage:
		tx.BeginMessage, r.taken, r.head.LSN, r.head.AsOf = nil, 0, m.TransactionEndLSN, m.CommitTime.UTC()
	case *pglogrepl.RelationMessage:
		r.described[m.RelationID], tx.described = m, m.RelationID
		if t := r.followed[m.RelationID]; t != nil {
			t.layout = nil
		}
	case *pglogrepl.TruncateMessage:
		tx.described = 0
		for _, oid := range m.RelationIDs {
			err = errors.Join(err, r.change(ctx, tx, oid, func(t *table) error {
				r.Truncate(t.layout)
				return nil
			}))
		}
	}
	return err
}

// change calls add for one that its table does not have yet.
func (r *reader) change(ctx context.Context, tx *transaction, oid uint32, add func(*table) error) error {
	if tx.BeginMessage == nil {
		return errGarbled
	}
	t, partition := r.followed[oid], tx.described
	tx.changes, tx.described = tx.changes+1, 0
	if tx.changes <= r.taken || t == nil || t.Due || t.Seen.saw(tx.BeginMessage) {
		return nil
	}
	if t.Partitioned && partition != 0 && !slices.ContainsFunc(t.Leaves, func(l leaf) bool { return l.OID == partition }) {
		r.Logf("%s is copied again, since the log has rows of a partition that was not seen empty", t.String())
		r.distrust(t)
		return nil
	}
	if logged := r.described[oid]; t.layout == nil && logged != nil {
		if err := r.match(ctx, t, logged); err != nil || t.Due || t.Gone {
			return err
		}
	}
	if t.layout == nil {
		return errGarbled
	}
	if err := add(t); err != nil {
		return err
	}
	r.taken = tx.changes
	if r.Full() {
		return r.Spill(ctx)
	}
	return nil
}

// value is one of a logged row's: text, NULL, or a large one that its update did not change.
type value struct {
	kind byte
	text []byte
}

func (r *reader) takeRow(ctx context.Context, tx *transaction, data []byte) error {
	if len(data) < 6 {
		return errGarbled
	}
	return r.change(ctx, tx, binary.BigEndian.Uint32(data[1:]), func(t *table) error {
		tx.old, tx.new = tx.old[:0], tx.new[:0]
		rest, hasOld := data[5:], data[5] != 'N'
		if hasOld {
			tx.old, rest = readRow(tx.old, rest[1:])
		}
		if data[0] != 'D' && len(rest) > 0 {
			tx.new, _ = readRow(tx.new, rest[1:])
		}
		if hasOld && len(tx.old) != len(t.Columns) || data[0] != 'D' && len(tx.new) != len(t.Columns) {
			return fmt.Errorf("%s: %w", t.String(), errGarbled)
		}
		for i, v := range tx.new { // a large value is never NULL, so the old row has it unless that is only the key
			if hasOld && v.kind == pglogrepl.TupleDataTypeToast && tx.old[i].kind == pglogrepl.TupleDataTypeText {
				tx.new[i] = tx.old[i]
			}
		}
		r.Change(t.layout, func(text []byte) []byte {
			switch {
			case data[0] == 'I':
				return appendRow(text, decode.Insert, tx.new)
			case data[0] == 'D':
				return appendRow(text, decode.Delete, tx.old)
			case hasOld:
				text = appendRow(text, decode.Before, tx.old)
			}
			return appendRow(text, decode.After, tx.new)
		})
		return nil
	})
}

// readRow gives fewer values than the row has if the data ends too soon.
func readRow(row []value, data []byte) (_ []value, rest []byte) {
	if len(data) < 2 {
		return row, nil
	}
	count := int(binary.BigEndian.Uint16(data))
	row, data = slices.Grow(row, count), data[2:]
	for len(row) < count && len(data) > 0 {
		v := value{kind: data[0]}
		data = data[1:]
		if v.kind == pglogrepl.TupleDataTypeText {
			if len(data) < 4 || int(binary.BigEndian.Uint32(data)) > len(data)-4 {
				return row, nil
			}
			end := 4 + int(binary.BigEndian.Uint32(data))
			v.text, data = data[4:end], data[end:]
		}
		row = append(row, v)
	}
	return row, data
}

func appendRow(text []byte, op decode.Op, row []value) []byte {
	text = decode.AppendOp(text, op)
	for _, v := range row {
		switch v.kind {
		case pglogrepl.TupleDataTypeText:
			text = decode.AppendValue(text, v.text)
		case pglogrepl.TupleDataTypeToast:
			text = decode.AppendOmitted(text)
		default:
			text = decode.AppendNull(text)
		}
	}
	return append(text, '\n')
}
