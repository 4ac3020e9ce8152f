package servers

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"testing"
)

// Owner stands in for a test, for servers that outlive one or that a program starts.
type Owner struct {
	testing.TB // nil: only what this package calls is defined

	mu       sync.Mutex
	cleanups []func()
	failure  error
}

// Do runs a function that takes a test, and returns what has failed so far.
func (o *Owner) Do(f func(t testing.TB)) error {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f(o)
	}()
	<-done
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.failure
}

// Close stops the servers and removes their folders.
func (o *Owner) Close() {
	for _, cleanup := range slices.Backward(o.cleanups) {
		_ = o.Do(func(testing.TB) { cleanup() }) // Do has reported any failure that matters
	}
	o.cleanups = nil
}

// The methods of testing.TB.

func (o *Owner) Helper()         {}
func (o *Owner) Name() string    { return "servers" }
func (o *Owner) FailNow()        { runtime.Goexit() }
func (o *Owner) Log(args ...any) { fmt.Fprintln(os.Stderr, args...) }

func (o *Owner) Cleanup(f func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.cleanups = append(o.cleanups, f)
}

func (o *Owner) Failed() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.failure != nil
}

func (o *Owner) Errorf(format string, args ...any) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.failure = errors.Join(o.failure, fmt.Errorf(format, args...))
}

func (o *Owner) Fatalf(format string, args ...any) {
	o.Errorf(format, args...)
	o.FailNow()
}

func (o *Owner) TempDir() string {
	dir, err := os.MkdirTemp("", "serac-server-")
	if err != nil {
		o.Fatalf("%v", err)
	}
	o.Cleanup(func() { _ = os.RemoveAll(dir) }) // it is temporary
	return dir
}
