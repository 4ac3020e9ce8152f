package hive

import (
	"errors"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// tape is a connection that reads one text and keeps what is written.
type tape struct {
	net.Conn
	in  io.Reader
	out strings.Builder
}

func (t *tape) Read(p []byte) (int, error)  { return t.in.Read(p) }
func (t *tape) Write(p []byte) (int, error) { return t.out.Write(p) }

func FuzzThriftRecordsKeepWhatTheyRead(f *testing.F) {
	encode := func(t testing.TB, r record) string {
		written := &tape{}
		conn := newThriftConn(written)
		require.NoError(t, errors.Join(conn.write(t.Context(), r), conn.wire.Flush(t.Context())))
		return written.out.String()
	}
	f.Add(encode(f, record{1: "a", 2: int64(7), 3: listOf(record{1: true, 2: 1.5}), 40: fromStringMap(map[string]string{"k": "v"})}))
	f.Fuzz(func(t *testing.T, text string) {
		first, err := newThriftConn(&tape{in: strings.NewReader(text)}).readRecord(t.Context(), 0)
		if err != nil {
			return
		}
		again, err := newThriftConn(&tape{in: strings.NewReader(encode(t, first))}).readRecord(t.Context(), 0)
		require.NoError(t, err)
		require.Len(t, again, len(first))
		require.Equal(t, encode(t, first), encode(t, again))
	})
}
