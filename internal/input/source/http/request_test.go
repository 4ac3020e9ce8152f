package http

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"serac/internal/input/connector"
)

// A pipeListener has one connection, which the bubble's clock governs.
type pipeListener struct {
	net.Listener
	conns chan net.Conn
}

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l.conns; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l pipeListener) Close() error { return nil }

func TestSlowCallersAreCutOff(t *testing.T) {
	for _, pause := range []time.Duration{silenceTimeout - time.Second, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			r := &reader{Pipeline: connector.NewPipeline(&connector.Settings{}, nil, nil)}
			caller, served := net.Pipe()
			l := pipeListener{conns: make(chan net.Conn, 1)}
			l.conns <- served
			close(l.conns)
			go func() { _ = (&http.Server{Handler: r}).Serve(l) }()
			go func() {
				for text := "POST / HTTP/1.1\r\nHost: h\r\nContent-Length: 1000\r\n\r\n"; ; text = "{" {
					if _, err := io.WriteString(caller, text); err != nil || connector.Sleep(t.Context(), pause) != nil {
						return
					}
				}
			}()
			start := time.Now()
			response, err := http.ReadResponse(bufio.NewReader(caller), nil)
			require.NoError(t, err)
			if taken := time.Since(start); response.StatusCode != http.StatusRequestTimeout || taken > min(pause*11, bodyTimeout+2*time.Second) || r.held != 0 {
				t.Errorf("got %s after %v, with %d bytes held", response.Status, taken, r.held)
			}
			require.NoError(t, caller.Close())
			time.Sleep(time.Second) // the server lingers before it closes
		})
	}
}
