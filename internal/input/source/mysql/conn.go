package mysql

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
)

// conn is a connection that has logged in. It reads packets itself, since the library would copy
// each twice and parse each number, and cannot tell a pause in the log from a broken connection.
type conn struct {
	socket net.Conn
	in     *bufio.Reader
	// limit is how long the server may be silent.
	limit  time.Duration
	packet []byte
	maria  bool
	// release stops the watch on its context.
	release func() bool
}

var (
	errGarbled = errors.New("the server sent a message that cannot be read")
	errHungUp  = errors.New("the server has closed the connection")
)

// longestPacket is followed by the rest of its message.
const longestPacket = 1<<24 - 1

// Read is for the buffer alone.
func (c *conn) Read(p []byte) (int, error) {
	if err := c.socket.SetReadDeadline(time.Now().Add(c.limit)); err != nil {
		return 0, err
	}
	n, err := c.socket.Read(p)
	if err == io.EOF {
		err = errHungUp
	}
	return n, err
}

// hangUp says goodbye if it can, since a server counts and logs the connections that end without.
func (c *conn) hangUp() {
	c.release()
	_ = c.send(gomysql.COM_QUIT, nil)
	_ = c.socket.Close()
}

func (c *conn) send(command byte, data []byte) error {
	if err := c.socket.SetWriteDeadline(time.Now().Add(connectLimit)); err != nil {
		return err
	}
	_, err := c.socket.Write(append(append(binary.LittleEndian.AppendUint32(nil, uint32(len(data)+1)), command), data...))
	return err
}

// stirs tells whether a message begins within some time.
func (c *conn) stirs(within time.Duration) (bool, error) {
	limit := c.limit
	c.limit = within
	_, err := c.in.Peek(1)
	c.limit = limit
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return false, nil
	}
	return err == nil, err
}

// next gives a message, which is not empty, and is valid until the next call.
func (c *conn) next() ([]byte, error) {
	c.packet = c.packet[:0]
	if cap(c.packet) > longestPacket {
		c.packet = nil
	}
	for length := longestPacket; length == longestPacket; {
		header, err := c.in.Peek(4)
		if err != nil {
			return nil, err
		}
		length = int(little(header[:3]))
		_, _ = c.in.Discard(4) // they are in the buffer
		from := len(c.packet)
		c.packet = slices.Grow(c.packet, length)[:from+length]
		if _, err := io.ReadFull(c.in, c.packet[from:]); err != nil {
			return nil, err
		}
	}
	const beforeText = 9
	switch p := c.packet; {
	case len(p) == 0, p[0] == gomysql.ERR_HEADER && len(p) < beforeText:
		return nil, errGarbled
	case p[0] == gomysql.ERR_HEADER:
		return nil, &gomysql.MyError{Code: uint16(little(p[1:3])), State: string(p[4:beforeText]), Message: string(p[beforeText:])}
	}
	return slices.Clip(c.packet), nil
}

func isEnd(packet []byte) bool { return packet[0] == gomysql.EOF_HEADER && len(packet) < 9 }

// each runs a statement, and passes on each row, in which nil is NULL. If take fails, the connection is of no more use.
func (c *conn) each(statement string, take func(row [][]byte) error) error {
	if err := c.send(gomysql.COM_QUERY, []byte(statement)); err != nil {
		return err
	}
	packet, err := c.next()
	if err != nil || packet[0] == gomysql.OK_HEADER {
		return err
	}
	for err == nil && !isEnd(packet) { // the columns' names and types
		packet, err = c.next()
	}
	for row := [][]byte(nil); err == nil; err = take(row) {
		packet, err = c.next()
		if err != nil || isEnd(packet) {
			break
		}
		for row = row[:0]; len(packet) > 0; {
			value, _, n, err := gomysql.LengthEncodedString(packet)
			if err != nil {
				return errGarbled
			}
			if value == nil && packet[0] == 0 {
				value = packet[:0]
			} else if packet[0] == nullValue {
				value = nil
			}
			row, packet = append(row, value), packet[n:]
		}
	}
	return err
}

const nullValue = 0xfb

// ask gives all the rows of a statement, with "" for NULL.
func (c *conn) ask(statement string) (rows [][]string, err error) {
	err = c.each(statement, func(row [][]byte) error {
		texts := make([]string, len(row))
		for i, value := range row {
			texts[i] = string(value)
		}
		rows = append(rows, texts)
		return nil
	})
	return rows, err
}

// one is ask for a statement that has one row.
func (c *conn) one(statement string) ([]string, error) {
	rows, err := c.ask(statement)
	if err != nil {
		return nil, err
	}
	if len(rows) != 1 {
		return nil, errors.New("the server has no answer to " + statement)
	}
	return rows[0], nil
}

// named is ask for a statement whose rows are a name and a value.
func (c *conn) named(statement string) (map[string]string, error) {
	rows, err := c.ask(statement)
	values := map[string]string{}
	for _, row := range rows {
		values[strings.ToLower(row[0])] = row[1]
	}
	return values, err
}

func (c *conn) exec(statements ...string) error {
	for _, statement := range statements {
		if _, err := c.ask(statement); err != nil {
			return err
		}
	}
	return nil
}

func quoted(parts ...string) string {
	names := make([]string, len(parts))
	for i, part := range parts {
		names[i] = "`" + strings.ReplaceAll(part, "`", "``") + "`"
	}
	return strings.Join(names, ".")
}

// literal relies on the session's sql_mode.
func literal(text string) string {
	return "'" + strings.ReplaceAll(strings.ReplaceAll(text, `\`, `\\`), "'", "''") + "'"
}

// little and big read an unsigned number of up to eight bytes, whose first is its lowest or its highest.
func little(b []byte) (n uint64) {
	for i, part := range b {
		n |= uint64(part) << (8 * i)
	}
	return n
}

func big(b []byte) (n uint64) {
	for _, part := range b {
		n = n<<8 | uint64(part)
	}
	return n
}

// packed reads a number that says its own length.
func packed(b []byte) (n int, rest []byte) {
	number, _, length := gomysql.LengthEncodedInt(b)
	return int(number), b[length:]
}
