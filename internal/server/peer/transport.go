// Package peer carries what the members of a cluster send each other:
// envelopes on one raw connection in each direction, and snapshots and other
// calls over HTTP/2, so that nothing large can hold up a heartbeat.
package peer

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/gen/peerv1/peerv1connect"
	"github.com/tenure-lease/tenure/internal/server/engine"
)

// Config is what a transport is made from.
type Config struct {
	Identity durable.Identity
	Dialer   Dialer
	Archive  Archive
	Log      *slog.Logger
}

// Node is the engine that a transport serves.
type Node interface {
	Receive(*node.Envelope)
	ReceiveSnapshot(*node.Envelope, *lease.Table)
	View() *engine.View
}

// Stats counts what a transport has done since it was made.
type Stats struct {
	// Sent and Received count envelopes, and Writes the batches in which they left.
	Sent, Received, Writes uint64
	// Unsent counts envelopes dropped because a peer was slow or out of reach.
	Unsent uint64
	// Refused counts malformed and foreign envelopes and calls.
	Refused uint64
}

// Transport is one member's side of the network. It is an engine.Network.
type Transport struct {
	config Config
	// node is set before attached is closed.
	node     Node
	attached chan struct{}
	// Snapshots have connections of their own, so that calls never queue behind them.
	calls, snapshots *http.Client

	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup

	mu       sync.Mutex
	outbound map[endpoint]*outbound
	inbound  map[endpoint]*inbound

	sent, received, writes, unsent, refused atomic.Uint64
}

// endpoint is one process of a peer. A copy of the peer has its id at another
// address, and must not take its connections. With no address, it is the one that the cluster knows.
type endpoint struct {
	id   registry.NodeID
	addr string
}

// New returns a transport that queues what it is given until Attach.
func New(config Config) *Transport {
	t := &Transport{
		config:   config,
		attached: make(chan struct{}),
		outbound: map[endpoint]*outbound{},
		inbound:  map[endpoint]*inbound{},
	}
	t.calls, t.snapshots = config.Dialer.client(t.introduction()), config.Dialer.client(t.introduction())
	t.ctx, t.stop = context.WithCancel(context.Background())
	return t
}

// Attach gives the transport its engine, which could not be made without it.
// It must come before Handler and URL are used.
func (t *Transport) Attach(n Node) {
	t.node = n
	close(t.attached)
}

func (t *Transport) awaitNode(ctx context.Context) error {
	select {
	case <-t.attached:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Client returns the client for calls to other members.
func (t *Transport) Client() *http.Client { return t.calls }

// URL returns the base of a peer's routes, if its address is known.
func (t *Transport) URL(id registry.NodeID) (string, bool) {
	addr := t.addrOf(id)
	return t.config.Dialer.URL(addr), addr != ""
}

// addrOf prefers what a peer says of itself. The registry cannot learn of a new
// address, or tell a node that it was removed, without that. The core's word
// comes before a connection's, which may be from a copy of the peer.
func (t *Transport) addrOf(id registry.NodeID) string {
	var member node.MemberStatus
	for _, m := range t.node.View().Members {
		if m.ID == id {
			member = m
		}
	}
	if member.Reachable && member.Report.PeerAddr != "" {
		return member.Report.PeerAddr
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	newest := inbound{}
	for from, in := range t.inbound {
		if from.id == id && from.addr != "" && in.since.After(newest.since) {
			newest, member.PeerAddr = *in, from.addr
		}
	}
	return member.PeerAddr
}

// Handler serves the peer port to members of this cluster. Routes that are not
// the transport's own go to rest.
func (t *Transport) Handler(rest http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc(envelopePath, t.accept)
	mux.Handle(peerv1connect.NewSnapshotServiceHandler(snapshotService{t}, connect.WithReadMaxBytes(node.MaxEnvelopeBytes)))
	mux.Handle("/", rest)
	cluster := t.config.Identity.Cluster
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch caller, needed := CallerOf(r), t.node.View().Version; {
		case caller.Cluster != cluster:
			t.refuse(w, "this is the peer port of a node of cluster %s, to which the caller does not belong", cluster)
		case caller.Knows < needed:
			// The core must hear of it, to stop sending it heartbeats.
			t.node.Receive(&node.Envelope{Cluster: cluster, From: caller.From, To: t.config.Identity.Node, Knows: caller.Knows})
			t.refuse(w, "the cluster is at version %d, and the calling node knows only version %d: upgrade it", needed, caller.Knows)
		default:
			mux.ServeHTTP(w, r)
		}
	})
}

// refuse answers with a status that a forwarded call takes as "try elsewhere".
func (t *Transport) refuse(w http.ResponseWriter, format string, args ...any) {
	t.refused.Add(1)
	http.Error(w, fmt.Sprintf(format, args...), http.StatusServiceUnavailable)
}

// Stats returns the figures so far.
func (t *Transport) Stats() Stats {
	return Stats{Sent: t.sent.Load(), Received: t.received.Load(), Writes: t.writes.Load(), Unsent: t.unsent.Load(), Refused: t.refused.Load()}
}

// enter admits a handler for which Close must wait. It then calls workers.Done.
func (t *Transport) enter() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil {
		return false
	}
	t.workers.Add(1)
	return true
}

// Close drops the transport's connections, and returns once it no longer uses
// its archive. Close the HTTP server first, which ends snapshots on their way in.
func (t *Transport) Close() {
	t.mu.Lock()
	t.stop()
	t.mu.Unlock()
	t.workers.Wait()
	t.calls.CloseIdleConnections()
	t.snapshots.CloseIdleConnections()
}
