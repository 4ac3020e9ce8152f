package servers

import (
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// Link is a network path to a server that a test can cut.
type Link struct {
	Address string
	cut     atomic.Bool
}

// NewLink forwards a free port to a server's HOST:PORT.
func NewLink(t testing.TB, server string) *Link {
	listener, err := net.Listen("tcp", Loopback+":0")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, listener.Close()) })
	l := &Link{Address: listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go l.serve(client, server)
		}
	}()
	return l
}

// Cut makes every connection that is used from now on silent for good, as a
// failed network does. Nobody is told, so only a timeout ends the wait.
func (l *Link) Cut() { l.cut.Store(true) }

// Mend lets new connections through again.
func (l *Link) Mend() { l.cut.Store(false) }

func (l *Link) serve(client net.Conn, address string) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer func() { _ = server.Close() }()
	var lost atomic.Bool
	ended := make(chan struct{}, 2)
	for _, ends := range [][2]net.Conn{{client, server}, {server, client}} {
		go func() {
			_, _ = io.Copy(lossy{ends[0], &l.cut, &lost}, ends[1])
			ended <- struct{}{}
		}()
	}
	<-ended
}

type lossy struct {
	to        io.Writer
	cut, lost *atomic.Bool
}

func (w lossy) Write(p []byte) (int, error) {
	if w.cut.Load() || w.lost.Load() {
		w.lost.Store(true)
		return len(p), nil
	}
	return w.to.Write(p)
}
