// Package dial opens connections that fail when the other side falls silent. A
// limit on silence, unlike one on a whole call, suits a large download as well
// as a small request. The package must not know any protocol above HTTP.
package dial

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"serac/internal/base/trouble"
)

// TimeoutProperty sets how long a server may stay silent, in milliseconds.
const TimeoutProperty = "socket-timeout-ms"

// Dialer opens connections on which no read or write waits longer than Timeout.
type Dialer struct {
	Timeout time.Duration
	// Part, if set, is the name under which package trouble is told of the server.
	Part string
}

// The parts that tables depend on.
const (
	Store   = "the object store"
	Catalog = "the catalog"
)

// FromProperties returns the dialer that TimeoutProperty asks for.
func FromProperties(part string, properties map[string]string) (Dialer, error) {
	text, given := properties[TimeoutProperty]
	if !given {
		return Dialer{30 * time.Second, part}, nil
	}
	ms, err := strconv.ParseInt(text, 10, 32)
	if err != nil || ms < 1 {
		return Dialer{}, fmt.Errorf("'%s' is '%s'; set it to a whole number of milliseconds above 0", TimeoutProperty, text)
	}
	return Dialer{time.Duration(ms) * time.Millisecond, part}, nil
}

// DialContext is net.Dialer's.
func (d Dialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	call := &trouble.Call{Part: d.Part}
	call.Asked()
	c, err := (&net.Dialer{Timeout: d.Timeout}).DialContext(ctx, network, address)
	if err != nil && !errors.Is(err, context.Canceled) {
		call.Failed(causeOf(err))
	}
	if call.Dropped(); err != nil {
		return nil, err
	}
	return &conn{Conn: c, timeout: d.Timeout, call: call}, nil
}

// causeOf leaves the address out, which may have come from the environment.
func causeOf(err error) string {
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return lookup.Err
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		return failed.Err.Error()
	}
	return "it has closed the connection"
}

// Configure makes a transport use the dialer.
func (d Dialer) Configure(t *http.Transport) {
	t.DialContext, t.MaxIdleConnsPerHost = d.DialContext, 16
	// The pool must drop an idle connection before its pending read times out.
	t.IdleConnTimeout = d.Timeout / 2
	// Under HTTP/2, other calls' traffic would hide one call's silence.
	t.ForceAttemptHTTP2 = false
}

// HTTPClient follows no redirect, which could lead to a host that the user did not name.
func (d Dialer) HTTPClient() *http.Client {
	t := &http.Transport{Proxy: http.ProxyFromEnvironment}
	d.Configure(t)
	return &http.Client{Transport: t, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

type conn struct {
	net.Conn
	timeout time.Duration
	call    *trouble.Call
	asked   atomic.Bool // it has been written to since it was last read
}

func (c *conn) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(c.timeout)); err != nil {
		return 0, err
	}
	n, err := c.Conn.Read(p)
	if asked := c.asked.Swap(false); asked && n > 0 {
		c.call.Answered()
	} else if asked && err != nil {
		c.call.Failed(causeOf(err))
	}
	return n, err
}

// Write also extends a read that is waiting, since no answer is due during an upload.
func (c *conn) Write(p []byte) (int, error) {
	if err := c.SetDeadline(time.Now().Add(c.timeout)); err != nil {
		return 0, err
	}
	c.call.Asked()
	c.asked.Store(true)
	return c.Conn.Write(p)
}

func (c *conn) Close() error {
	c.asked.Store(false)
	c.call.Dropped()
	return c.Conn.Close()
}
