package mysql

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	binlog "github.com/go-mysql-org/go-mysql/replication"

	"serac/internal/input/replication"
)

const (
	// quiet is how long the log is silent before what has been read is cut.
	quiet = 20 * time.Millisecond
	// cutEvery is how often the position moves while only other tables are written.
	cutEvery = 500 * time.Millisecond
	// A server with nothing to send says so at each heartbeat, and a connection that is silent for much longer is broken.
	heartbeat    = time.Second
	silenceLimit = 60 * time.Second
)

// askForLog has the server send the transactions that are not in a set. For the id 0, it stops at the log's end.
func (c *conn) askForLog(after *gtids, id uint32) error {
	// Naming any checksum says that we know of them. Each file tells its own.
	settings := fmt.Sprintf("SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE', "+
		"@master_heartbeat_period = %d, @source_heartbeat_period = %[1]d", heartbeat)
	if c.maria {
		settings += ", @mariadb_slave_capability = 4, @slave_gtid_strict_mode = 1, @slave_connect_state = " + literal(after.String())
	}
	if err := c.exec(settings); err != nil {
		return err
	}
	const firstEvent = 4
	order, flags := binary.LittleEndian, binlog.BINLOG_DUMP_NEVER_STOP
	if id == 0 {
		flags = binlog.BINLOG_DUMP_NON_BLOCK
	}
	if c.maria {
		return c.send(gomysql.COM_BINLOG_DUMP, order.AppendUint32(order.AppendUint16(order.AppendUint32(nil, firstEvent), flags), id))
	}
	set := after.listed.Encode()
	request := order.AppendUint32(order.AppendUint32(order.AppendUint16(nil, flags), id), 0) // a file's name of no length
	return c.send(gomysql.COM_BINLOG_DUMP_GTID, append(order.AppendUint32(order.AppendUint64(request, firstEvent), uint32(len(set))), set...))
}

// An event is a piece of the log. Its body is valid until the next is read.
type event struct {
	kind   binlog.EventType
	time   int64
	server uint32
	flags  uint16
	body   []byte
}

func eventOf(data []byte) event {
	return event{
		time: int64(little(data[:4])), kind: binlog.EventType(data[4]), server: uint32(little(data[5:9])), flags: uint16(little(data[17:19])),
		body: data[binlog.EventHeaderSize:],
	}
}

// stream is one connection's log.
type stream struct {
	*conn
	checksums bool
	// at is the end of the last event.
	at place
}

// next gives an event, without its checksum.
func (s *stream) next() (event, error) {
	packet, err := s.conn.next()
	switch {
	case err != nil:
		return event{}, err
	case isEnd(packet):
		return event{}, errors.New("the server is shutting down")
	case len(packet) <= binlog.EventHeaderSize:
		return event{}, errGarbled
	}
	data := packet[1:]
	e, end := eventOf(data), len(data)-crc32.Size
	if e.kind == binlog.FORMAT_DESCRIPTION_EVENT {
		s.checksums = binlog.BinlogChecksum(data[end-1]) == binlog.BINLOG_CHECKSUM_ALG_CRC32
	} else if s.checksums {
		if len(e.body) < crc32.Size || crc32.ChecksumIEEE(data[:end]) != uint32(little(data[end:])) {
			return e, errors.New("an event of the log does not have its checksum")
		}
		e.body = data[binlog.EventHeaderSize:end:end]
	}
	if offset := int64(little(data[13:17])); e.kind == binlog.ROTATE_EVENT && len(e.body) > 8 {
		s.at = place{string(e.body[8:]), int64(little(e.body[:8]))}
	} else if offset != 0 {
		s.at.Offset = offset
	}
	return e, nil
}

// follow reads the log until the run's end, if it has one.
func (r *reader) follow(ctx context.Context, log *conn) error {
	log.limit = silenceLimit
	s, heard := &stream{conn: log}, time.Now()
	r.tx.interrupt()
	for silent := false; ; {
		if !r.tx.open && r.tx.taken == 0 {
			if ended, err := r.between(ctx, silent); ended || err != nil {
				return err
			}
		}
		if log.in.Buffered() == 0 {
			if !silent {
				heard = time.Now()
			}
			stirs, err := log.stirs(quiet)
			if err != nil {
				return err
			}
			silent = !stirs
			if silent && time.Since(heard) > silenceLimit {
				return fmt.Errorf("the server has sent nothing for %v", silenceLimit)
			}
			if silent {
				continue
			}
		}
		e, err := s.next()
		if err != nil {
			return err
		}
		if err := r.takeGuarded(ctx, e, s.at); err != nil {
			return err
		}
	}
}

// between does what must not be done within a transaction, and tells whether the run has ended.
func (r *reader) between(ctx context.Context, silent bool) (ended bool, err error) {
	r.resolveDoubts()
	now, arrived := time.Now(), r.end != nil && r.read.covers(r.end)
	// DDL often comes in a burst, and one look serves for all of it.
	curious := r.outdated && (silent || arrived || now.Sub(r.lookedAt) > time.Second) || r.end == nil && now.After(r.nextLook)
	if r.distrusted || curious {
		if err := r.catchUp(ctx); err != nil {
			return false, err
		}
	}
	r.Held = r.holds()
	switch {
	case arrived && r.Held && r.Shadow != nil:
		return false, replication.Faultf("a table was altered meanwhile; try again")
	case arrived && !r.Held:
		return true, r.cut(ctx)
	case r.Due(), (r.moved || r.Unsent()) && !r.Held && (silent || now.Sub(r.cutAt) > cutEvery):
		return false, r.cut(ctx)
	}
	return false, nil
}
