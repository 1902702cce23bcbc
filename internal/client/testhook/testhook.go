// Package testhook is how a server of package tenuretest moves the time of every
// client in its process, even one that the code under test has made for itself.
package testhook

import (
	"context"
	"sync"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
)

// Server is a test's server, as its clients see it.
type Server interface {
	// Now takes the place of clock.Now.
	Now() clock.Instant
	// WithTimeoutCause is context's function of that name, by Now.
	WithTimeoutCause(ctx context.Context, d time.Duration, cause error) (context.Context, context.CancelFunc)
	// Join adds a client, until leave is called.
	Join(Client) (leave func())
}

// Client is a client, as the test's server sees it.
type Client interface {
	// Tick does what has fallen due. It makes no call if ctx has ended.
	Tick(ctx context.Context) State
	// Skip says that Now has jumped by d.
	Skip(d time.Duration)
	// Outage returns why calls cannot be served at present, or nil.
	Outage() error
	// Redial cuts short the pause before connecting again.
	Redial()
}

// State says how far time can jump without harm to a client.
type State struct {
	// Busy means that a prompt reply is awaited.
	Busy bool
	// Next is when a lease next needs attention.
	Next clock.Instant
	// InLineUntil is when every waiter's present call has run out, or zero if none waits.
	InLineUntil clock.Instant
}

var servers sync.Map

// Register makes s the server of clients that are given addr, until forget is called.
func Register(addr string, s Server) (forget func()) {
	servers.Store(addr, s)
	return func() { servers.CompareAndDelete(addr, s) }
}

// Find returns the server at addr. Outside a test there is none.
func Find(addr string) (Server, bool) {
	found, _ := servers.Load(addr)
	s, ok := found.(Server)
	return s, ok
}
