package main

import (
	"context"
	"time"
)

// system starts a cluster of one product.
type system struct {
	name  string
	start func(ctx context.Context, l *lab, nodes int) (cluster, error)
}

// cluster is a running system. Each is used in the fastest way that is honest.
type cluster interface {
	processes() servers
	leader(ctx context.Context) (*server, error)
	// connect returns a client with a connection of its own. One that is to
	// outlive the leader says so.
	connect(ctx context.Context, survivor bool) (client, error)
}

// client is the least that a system must do. Every method checks its result, so
// a refusal is an error, and an error ends the benchmark.
type client interface {
	// cycle acquires a free name and releases it.
	cycle(ctx context.Context, name string) error
	close()
}

// leaseClient is a client of a system that has leases of its own.
type leaseClient interface {
	client
	// contender returns a function that waits for name, calls inside and releases.
	contender(ctx context.Context, name string, inside func()) (func(context.Context) error, error)
	// leave takes a lease of its own on name, and never renews or releases it.
	leave(ctx context.Context, name string, ttl time.Duration) error
	// grant is the quickest way to take a free name.
	grant(ctx context.Context, name string) error
	// read finds name held.
	read(ctx context.Context, name string, mode readMode) error
	// watch returns once it is watching. It calls gone each time that a name
	// under prefix, acquired after that, is freed.
	watch(ctx context.Context, prefix string, gone func()) error
	// renewals returns the highest rate of renewals that it can keep up.
	renewals(ctx context.Context, l *lab) (perSecond float64, err error)
}

type readMode int

const (
	fastestLinearizable readMode = iota
	byRoundTrip
	stale
)

// holder is the label, or the value, stored with each lease.
const holder = "bench-host:12345"
