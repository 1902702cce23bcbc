package rpc

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"strings"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/client/credentials"
	"github.com/tenure-lease/tenure/internal/client/pool"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1/tenurev1connect"
	"github.com/tenure-lease/tenure/internal/transport/dial"
	"github.com/tenure-lease/tenure/internal/transport/protocol"
)

// network is the pool.Network of real nodes.
type network struct {
	pool     *pool.Pool
	secrets  *credentials.Source
	resolver *dial.Resolver
	batches  bool
}

// target has the credentials as they are now.
func (n *network) target(e pool.Endpoint) dial.Target {
	return dial.Target{Addr: e.Addr, IP: e.IP, TLS: tlsFor(e.TLS, n.secrets.TLS()), Resolver: n.resolver}
}

func (n *network) Resolve(ctx context.Context, e pool.Endpoint) ([]netip.Addr, error) {
	return n.resolver.Resolve(ctx, e.Addr)
}

func (n *network) Explain(ctx context.Context, e pool.Endpoint, err error) error {
	failure := n.target(e).Explain(ctx, Caller, err)
	if failure.Cause == dial.Other || failure.Cause == dial.TimedOut && n.batches {
		failure.Advice = strings.TrimPrefix(failure.Advice+"; a proxy in between must carry HTTP/2 streams both ways, unbuffered", "; ")
	}
	return failure
}

// Open makes connections of its own for each stream, so that a load balancer
// chooses a node afresh.
func (n *network) Open(ctx context.Context, e pool.Endpoint) pool.Stream {
	s := &session{ctx: ctx, pool: n.pool, endpoint: e}
	s.singles = newTransport(n.secrets.Key, true, func(ctx context.Context, _ string, _ bool) (net.Conn, error) {
		return n.target(e).Dial(ctx, "h2")
	})
	context.AfterFunc(ctx, s.singles.Close)
	if n.batches {
		s.Stream = n.openBatches(ctx, e)
	} else {
		s.Stream = newProbe(ctx, s.singles, e)
	}
	return s
}

// openBatches shares its connection with nothing, so that no slow watch can hold up a renewal.
func (n *network) openBatches(ctx context.Context, e pool.Endpoint) pool.Stream {
	transport := newTransport(n.secrets.Key, false, func(context.Context, string, bool) (net.Conn, error) {
		conn, err := n.target(e).Dial(ctx, "h2")
		if secure, ok := conn.(interface{ NetConn() net.Conn }); ok {
			// Nothing less frees a write to a server that has stopped reading.
			context.AfterFunc(ctx, func() { secure.NetConn().Close() })
		} else if err == nil {
			context.AfterFunc(ctx, func() { conn.Close() })
		}
		return conn, err
	})
	return tenurev1connect.NewBatchServiceClient(transport, e.URL(), protocol.Uncompressed(), protocol.BatchCodec()).Calls(ctx)
}

// session is the stream to one node, and the way for single calls to it.
type session struct {
	pool.Stream
	ctx      context.Context
	pool     *pool.Pool
	endpoint pool.Endpoint
	singles  *Transport
}

// Do refuses another cluster's answer, which a load balancer could bring at any time.
func (s *session) Do(req *http.Request) (*http.Response, error) {
	res, err := s.singles.Do(req)
	if err != nil {
		return nil, err
	}
	if err := s.pool.Identify(s.endpoint, res.Header.Get(protocol.ClusterHeader)); err != nil {
		res.Body.Close()
		return nil, err
	}
	return res, nil
}

// attempt makes a pool.Single's Attempt from a call to a Server.
func attempt(call func(Server) (served bool, err error)) func(pool.Stream) (bool, error) {
	return func(stream pool.Stream) (served bool, err error) {
		s := stream.(*session)
		served, err = call(Server{
			tenurev1connect.NewLeaseServiceClient(s, s.endpoint.URL(), protocol.Uncompressed()),
			tenurev1connect.NewAdminServiceClient(s, s.endpoint.URL(), protocol.Uncompressed()),
		})
		// Behind a load balancer, a new connection may find a node with room.
		if s.ctx.Err() != nil || connect.CodeOf(err) == connect.CodeResourceExhausted {
			s.singles.Close()
		}
		return served, err
	}
}
