package mysql

import (
	"bytes"
	"context"
	"errors"
	"io"
	"runtime"
	"slices"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	binlog "github.com/go-mysql-org/go-mysql/replication"
	"github.com/google/uuid"
	"github.com/klauspost/compress/zstd"

	"serac/internal/input/replication"
)

// transaction is the one that the log is in, or was in when its connection broke.
type transaction struct {
	id gtid
	// open says that it has begun on this connection, and alone that its first statement is all of it.
	open, alone bool
	// events counts those with rows that this connection has given, and taken is the last that the feed has.
	events, taken int
	// server is the id of the one that sent them, and written the tables that they are of.
	server  string
	written []*table
	// tables has those that it has described and that take it, by the log's numbers.
	tables map[uint64]*table
	// xa is set if it is to be prepared, and so may never commit.
	xa *preparation
}

func (tx *transaction) interrupt() { tx.open, tx.xa = false, nil }

// takeGuarded is take for an event that may be shorter than it says.
func (r *reader) takeGuarded(ctx context.Context, e event, at place) (err error) {
	defer func() {
		switch failure := recover(); failure.(type) {
		case nil:
		case runtime.Error, garbled:
			err = replication.Faultf("the %v before byte %d of %s cannot be read (%v). %s",
				e.kind, at.Offset, at.File, failure, replication.CopyAgain)
		default:
			panic(failure)
		}
	}()
	err = r.take(ctx, e)
	if !r.tx.open && r.tx.taken == 0 {
		r.head.Place = at
	}
	return err
}

// garbled is what a function that reads the log panics with, if no index is out of range.
type garbled string

func (r *reader) take(ctx context.Context, e event) error {
	switch e.kind {
	case binlog.GTID_EVENT, binlog.GTID_TAGGED_LOG_EVENT, binlog.MARIADB_GTID_EVENT:
		return r.takeGTID(e)
	case binlog.ANONYMOUS_GTID_EVENT:
		return replication.Faultf("the log has a transaction with no GTID; keep gtid_mode ON. %s", replication.CopyAgain)
	case binlog.INCIDENT_EVENT:
		return replication.Faultf("the server has noted that its log lacks some changes; see its error log. %s", replication.CopyAgain)
	case binlog.QUERY_EVENT, binlog.MARIADB_QUERY_COMPRESSED_EVENT, binlog.EXECUTE_LOAD_QUERY_EVENT:
		return r.takeStatement(ctx, e)
	case binlog.XID_EVENT:
		r.commit(e)
	case binlog.XA_PREPARE_LOG_EVENT:
		return r.takePrepare(ctx, e)
	case binlog.TRANSACTION_PAYLOAD_EVENT:
		return r.takeCompressed(ctx, e.body)
	case binlog.HEARTBEAT_EVENT, binlog.HEARTBEAT_LOG_EVENT_V2, binlog.ROTATE_EVENT, binlog.STOP_EVENT, binlog.FORMAT_DESCRIPTION_EVENT,
		binlog.PREVIOUS_GTIDS_EVENT, binlog.ROWS_QUERY_EVENT, binlog.IGNORABLE_EVENT, binlog.INTVAR_EVENT, binlog.RAND_EVENT,
		binlog.USER_VAR_EVENT, binlog.BEGIN_LOAD_QUERY_EVENT, binlog.APPEND_BLOCK_EVENT, binlog.DELETE_FILE_EVENT,
		binlog.TRANSACTION_CONTEXT_EVENT, binlog.VIEW_CHANGE_EVENT, binlog.MARIADB_ANNOTATE_ROWS_EVENT,
		binlog.MARIADB_BINLOG_CHECKPOINT_EVENT, binlog.MARIADB_GTID_LIST_EVENT, binlog.MARIADB_START_ENCRYPTION_EVENT:
	default:
		_, hasRows := rowForms[e.kind]
		switch known := hasRows || e.kind == binlog.TABLE_MAP_EVENT; {
		case !known && e.flags&binlog.LOG_EVENT_IGNORABLE_F != 0:
		case !known || !r.tx.open:
			panic(garbled("it is of an unknown kind, or in no transaction"))
		case r.tx.xa != nil:
			r.keep(e)
		case hasRows:
			return r.takeRows(ctx, e)
		default:
			return r.takeDescription(e.body)
		}
	}
	return nil
}

// mariaPrepares is the flag of a GTID whose transaction ends with XA PREPARE.
const mariaPrepares = 64

func (r *reader) takeGTID(e event) error {
	next := transaction{open: true, alone: true, server: r.server.settings["server_id"], tables: r.tx.tables}
	switch e.kind {
	case binlog.GTID_EVENT:
		next.id = gtid{source: uuid.UUID(e.body[1:17]), number: little(e.body[17:25])}
	case binlog.GTID_TAGGED_LOG_EVENT:
		var tagged binlog.GtidTaggedLogEvent
		if err := tagged.Decode(e.body); err != nil {
			panic(garbled(err.Error()))
		}
		next.id = gtid{source: uuid.UUID(tagged.SID), tag: tagged.Tag, number: uint64(tagged.GNO)}
	default:
		next.id = gtid{maria: true, number: little(e.body[:8]), domain: uint32(little(e.body[8:12])), server: e.server}
		next.alone = e.body[12]&binlog.BINLOG_MARIADB_FL_STANDALONE != 0
		if e.body[12]&mariaPrepares != 0 {
			next.xa = &preparation{}
		}
	}
	switch last := r.tx; {
	case last.open:
		panic(garbled("the transaction before it has no end"))
	case r.read.has(next.id):
		return replication.Faultf("the log has a transaction numbered %d after a later one, as when two servers write in one domain; "+
			"give each its own gtid_domain_id, and set gtid_strict_mode. %s", next.id.number, replication.CopyAgain)
	case last.id == next.id:
		next.taken, next.written = last.taken, last.written
	default:
		r.giveUpTransaction()
	}
	if next.tables == nil {
		next.tables = map[uint64]*table{}
	}
	clear(next.tables)
	r.tx = next
	return nil
}

// giveUpTransaction undoes what the feed has of one that will not come again as it did.
func (r *reader) giveUpTransaction() {
	for _, t := range r.tx.written {
		r.copyAgain(t, "another server took over within a transaction")
	}
	r.tx = transaction{}
}

func (r *reader) commit(e event) {
	if !r.tx.open {
		return
	}
	r.read.add(r.tx.id)
	r.tx, r.moved, r.head.AsOf = transaction{tables: r.tx.tables}, true, time.Unix(e.time, 0).UTC()
}

func (r *reader) takeStatement(ctx context.Context, e event) error {
	const fixed, fixedOfLoad = 13, 26
	start := fixed
	if e.kind == binlog.EXECUTE_LOAD_QUERY_EVENT {
		start = fixedOfLoad
	}
	rest, failed := e.body[start+int(little(e.body[11:13])):], little(e.body[9:11]) != 0
	database, sql := rest[:e.body[8]], rest[int(e.body[8])+1:]
	if e.kind == binlog.MARIADB_QUERY_COMPRESSED_EVENT {
		sql = inflated(sql)
	}
	if string(sql) == "BEGIN" {
		r.tx.alone = false
		return nil
	}
	switch s := readStatement(string(sql), string(database)); {
	case !r.tx.open && s.effect != harmless:
		panic(garbled("it is in no transaction"))
	case s.effect == begins:
		r.tx.alone = false
	case s.effect == beginsXA:
		r.tx.alone, r.tx.xa = false, &preparation{}
	case s.effect == commits:
		r.tx.alone = true
	case s.effect == rollsBack, s.effect == rollsBackPart: // logged rows are undone, if the transaction also wrote what cannot be
		r.missed(r.tx.written, "a transaction was rolled back after it had logged rows")
		r.tx.alone = s.effect == rollsBack
		if r.tx.xa != nil {
			r.tx.xa.drop()
		}
	case s.effect == commitsXA, s.effect == rollsBackXA:
		if err := r.settle(ctx, xidIn(s.words), s.effect == commitsXA); err != nil {
			return err
		}
	case s.effect == writes && r.tx.xa != nil && s.concerns(r.server.database):
		r.tx.xa.tables = append(r.tx.xa.tables, anyTable)
		r.tx.xa.drop()
	default:
		if err := r.obey(s, failed || e.flags&binlog.LOG_EVENT_THREAD_SPECIFIC_F != 0); err != nil {
			return err
		}
	}
	if r.tx.alone {
		r.commit(e)
	}
	return nil
}

func inflated(data []byte) []byte {
	out, err := gomysql.DecompressMariadbData(data)
	if err != nil {
		panic(garbled(err.Error()))
	}
	return out
}

// takeCompressed reads the events of MySQL's compressed transaction one by one, since they may not fit in memory together.
func (r *reader) takeCompressed(ctx context.Context, body []byte) error {
	compression := binlog.ZSTD
	field, body := packed(body)
	for ; field != binlog.OTW_PAYLOAD_HEADER_END_MARK; field, body = packed(body) {
		length, rest := packed(body)
		if field == binlog.OTW_PAYLOAD_COMPRESSION_TYPE_FIELD {
			compression, _ = packed(rest)
		}
		body = rest[length:]
	}
	var in io.Reader = bytes.NewReader(body)
	if compression == binlog.ZSTD {
		if r.unzip == nil {
			r.unzip, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)) // the option is valid, and starts no goroutine
		}
		if err := r.unzip.Reset(in); err != nil {
			panic(garbled(err.Error()))
		}
		in = r.unzip
	}
	for data := make([]byte, binlog.EventHeaderSize); ; data = data[:binlog.EventHeaderSize] {
		_, err := io.ReadFull(in, data)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if size := int(little(data[9:13])); err == nil {
			data = slices.Grow(data, max(size-len(data), 0))[:size]
			_, err = io.ReadFull(in, data[binlog.EventHeaderSize:])
		}
		if err != nil {
			panic(garbled(err.Error()))
		}
		if err := r.take(ctx, eventOf(slices.Clip(data))); err != nil {
			return err
		}
	}
}
