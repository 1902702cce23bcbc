package rpc

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/client/credentials"
	"github.com/tenure-lease/tenure/internal/client/pool"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/transport/dial"
)

// network is the pool.Network of real nodes.
type network struct {
	pool     *pool.Pool
	secrets  *credentials.Source
	resolver *dial.Resolver
	connect  func(ctx context.Context, addr string) (net.Conn, error)
	batches  bool
	timeouts timeouts
	// streamed has the addresses whose last connection carried a stream.
	streamed sync.Map
	// noUpgrade has those at which it is no use to ask for one.
	noUpgrade sync.Map
}

// target has the credentials as they are now.
func (n *network) target(e pool.Endpoint) dial.Target {
	return dial.Target{Addr: e.Addr, IP: e.IP, TLS: tlsFor(e.TLS, n.secrets.TLS()), Resolver: n.resolver, Connect: n.connect}
}

func (n *network) Resolve(ctx context.Context, e pool.Endpoint) ([]netip.Addr, error) {
	return n.resolver.Resolve(ctx, e.Addr)
}

func (n *network) Explain(ctx context.Context, e pool.Endpoint, err error) error {
	return n.target(e).Explain(ctx, Caller, err)
}

// Open makes connections of its own for each stream, so that a load balancer
// chooses a node afresh.
func (n *network) Open(ctx context.Context, e pool.Endpoint) (pool.Stream, *tenurev1.Topology, error) {
	var first *trial
	if n.batches {
		switch stream, topology, err := n.upgrade(ctx, e); {
		case err == nil:
			n.streamed.Store(e.Addr, struct{}{})
			return &session{Stream: stream, ctx: ctx, direct: n.link(ctx, e, http2, maxSingleConns), polls: make(slots, maxPolls)}, topology, nil
		case !errors.Is(err, errNotUpgraded):
			return nil, nil, err
		}
		first = n.tryStream(ctx, e)
	} else {
		first = n.tryProbe(ctx, e)
	}
	way, err := n.fallback(ctx, e, first)
	if err != nil {
		return nil, nil, err
	}
	s := &session{ctx: ctx, direct: first.link, polls: make(slots, maxPolls)}
	if n.batches {
		s.direct = n.link(ctx, e, http2, maxSingleConns)
	}
	if way == nil {
		n.streamed.Store(e.Addr, struct{}{})
		s.Stream = first.stream
		return s, first.topology, nil
	}
	n.streamed.Delete(e.Addr)
	s.proxied = n.link(ctx, e, way.version, maxSingleConns)
	if n.batches {
		s.plain = newPlain(ctx, way, n.link(ctx, e, way.version, maxUrgentConns), n.link(ctx, e, way.version, maxBulkConns), &n.timeouts)
		s.Stream = s.plain
		go s.plain.awaitStream(first, func() *trial { return n.tryStream(ctx, e) })
	} else {
		first.cancel()
		s.Stream = newProbe(ctx, s.proxied)
	}
	return s, way.topology, nil
}

// session is the stream to one node, and the way for single calls to it.
type session struct {
	pool.Stream
	ctx context.Context
	// Single calls take proxied, if there is one, until plain has found a stream.
	direct, proxied *link
	plain           *plain
	polls           slots
}

// mustPoll reports whether streams fail to get through.
func (s *session) mustPoll() bool {
	return s.proxied != nil && (s.plain == nil || s.plain.stream.Load() == nil)
}

// attempt makes a pool.Single's Attempt from a call to a Server.
func attempt(call func(Server) (served bool, err error)) func(pool.Stream) (bool, error) {
	return attemptIn(func(_ *session, server Server) (bool, error) { return call(server) })
}

func attemptIn(call func(*session, Server) (served bool, err error)) func(pool.Stream) (bool, error) {
	return func(stream pool.Stream) (served bool, err error) {
		s := stream.(*session)
		singles := s.direct
		if s.mustPoll() {
			singles = s.proxied
		}
		served, err = call(s, singles.server())
		// Behind a load balancer, a new connection may find a node with room.
		if s.ctx.Err() != nil || connect.CodeOf(err) == connect.CodeResourceExhausted {
			singles.transport.Close()
		}
		return served, err
	}
}
