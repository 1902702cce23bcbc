// Package rpc carries a client's calls to the nodes that its pool chooses, over
// HTTP: batches on a stream, single calls, and server streams. Behind a proxy that
// cannot carry streams, it makes plain calls of them.
package rpc

import (
	"context"
	"crypto/tls"
	"net"
	"sync/atomic"

	"github.com/tenure-lease/tenure/internal/client/credentials"
	"github.com/tenure-lease/tenure/internal/client/pool"
	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1/tenurev1connect"
	"github.com/tenure-lease/tenure/internal/transport/dial"
)

// Patience is how long a call goes on trying while no server can answer.
const Patience = pool.Patience

// Caller decides whether errors name flags or fields. The tenure command sets it
// as it starts, for the Go clients that it makes too.
var Caller = dial.Program

// Config says how to reach a cluster.
type Config struct {
	// Endpoints are as pool.ParseEndpoints takes them.
	Endpoints []string
	// TLS, if set, turns TLS on for endpoints that have no scheme.
	TLS *tls.Config
	// Key is an access key. White space around it is ignored.
	Key string
	// Files take the place of Key, and of their parts of TLS.
	Files credentials.Files
	// Batches keeps a batch stream to each node, for the pool's batched calls.
	// A watch needs it too, to learn whether a proxy holds streams back.
	Batches bool
	// These are as in pool.Config.
	OnOutage, OnWarning, OnUnreachable func(error)

	// These, if set, replace the system's in tests.
	Resolver *dial.Resolver
	Connect  func(ctx context.Context, addr string) (net.Conn, error)
	Network  pool.Network
	Now      func() clock.Instant
}

// Server is one node's services. Its method expressions, such as Server.Get,
// tell Call and Stream what to call.
type Server struct {
	tenurev1connect.LeaseServiceClient
	tenurev1connect.AdminServiceClient
}

// Client calls one cluster. It is safe for concurrent use.
type Client struct {
	Pool *pool.Pool

	unanswered atomic.Bool
}

// Unanswered reports whether any attempt of a Call may still be carried out,
// though the call has returned.
func (c *Client) Unanswered() bool { return c.unanswered.Load() }

// New checks cfg, and starts connecting.
func New(cfg Config) (*Client, error) {
	c := new(Client)
	secrets, err := credentials.Load(cfg.Key, cfg.TLS, cfg.Files, func(err error) { c.Pool.Warn(err) })
	if err != nil {
		return nil, err
	}
	endpoints, err := pool.ParseEndpoints(cfg.Endpoints, secrets.HasTLS())
	if err != nil {
		return nil, err
	}
	if cfg.Now == nil {
		cfg.Now = clock.Now
	}
	c.Pool = pool.New(pool.Config{
		Endpoints: endpoints, Now: cfg.Now, SinglesOnly: !cfg.Batches, KeyMayChange: secrets.Followed().Key != "",
		OnOutage: cfg.OnOutage, OnWarning: cfg.OnWarning, OnUnreachable: cfg.OnUnreachable,
	})
	if cfg.Network == nil {
		cfg.Network = &network{pool: c.Pool, secrets: secrets, resolver: cfg.Resolver, connect: cfg.Connect, batches: cfg.Batches}
	}
	c.Pool.Start(cfg.Network)
	return c, nil
}

// Close fails new calls, and closes the connections that no call is using.
func (c *Client) Close() { c.Pool.Close() }
