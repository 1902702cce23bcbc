package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/client/pool"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1/tenurev1connect"
	"github.com/tenure-lease/tenure/internal/transport/protocol"
)

const (
	// streamHeadStart is how long a stream may be silent on an open connection
	// before a plain call is tried beside it.
	streamHeadStart = 150 * time.Millisecond
	// provenHeadStart takes its place where a stream has worked before. Silence there
	// is more likely a crowd that is reconnecting, which plain calls would swell.
	provenHeadStart = 1500 * time.Millisecond
	// http2HeadStart is the same for HTTP/2 and HTTP/1.1. It is longer since that
	// takes another connection, and a proxy without HTTP/2 usually hangs up at once.
	http2HeadStart = time.Second
)

// trial is a try at the way of reaching an endpoint that is preferred.
type trial struct {
	link            *link
	cancel          context.CancelFunc
	connected, done chan struct{}
	// These are set once done is closed.
	stream   pool.Stream
	topology *tenurev1.Topology
	err      error
}

// tryStream shares its connection with no call, so that no slow watch can hold up a renewal.
func (n *network) tryStream(ctx context.Context, e pool.Endpoint) *trial {
	ctx, cancel := context.WithCancel(ctx)
	transport := newTransport(n.secrets.Key, false, func(context.Context, string, bool) (net.Conn, error) {
		conn, err := n.target(e).Dial(ctx, string(http2))
		if err == nil {
			context.AfterFunc(ctx, func() { closeAtOnce(conn) })
		}
		return conn, err
	})
	l := &link{transport: transport, endpoint: e, pool: n.pool, greets: true}
	return startTrial(l, cancel, func() pool.Stream {
		return tenurev1connect.NewBatchServiceClient(l, e.URL(), protocol.Uncompressed(), protocol.BatchCodec()).Calls(ctx)
	})
}

func (n *network) tryProbe(ctx context.Context, e pool.Endpoint) *trial {
	ctx, cancel := context.WithCancel(ctx)
	l := n.link(ctx, e, http2, maxSingleConns)
	return startTrial(l, cancel, func() pool.Stream { return newProbe(ctx, l) })
}

func startTrial(l *link, cancel context.CancelFunc, open func() pool.Stream) *trial {
	t := &trial{link: l, cancel: cancel, connected: make(chan struct{}), done: make(chan struct{})}
	connected := sync.OnceFunc(func() { close(t.connected) })
	l.transport.onConnect = connected
	go func() {
		t.stream = open()
		t.topology, t.err = pool.Greet(t.stream)
		close(t.done)
		connected()
	}()
	return t
}

// await reports whether the trial is done within d.
func (t *trial) await(d time.Duration) bool {
	select {
	case <-t.done:
		return true
	case <-time.After(d):
		return false
	}
}

// decisive reports whether the trial is done, and plain calls would do no better.
func (t *trial) decisive() bool {
	select {
	case <-t.done:
	default:
		return false
	}
	socket, _ := errors.AsType[*net.OpError](t.err)
	return t.err == nil || connect.IsWireError(t.err) || isAboutKey(t.err) || pool.IsStranger(t.err) ||
		socket != nil && socket.Op == "dial" || errors.As(t.err, new(*tls.CertificateVerificationError))
}

// plainWay is how a plain call has reached a node.
type plainWay struct {
	version  httpVersion
	topology *tenurev1.Topology
	// old means that the node has no RenewMany.
	old bool
}

// fallback returns nil once first has succeeded, or else the way to use instead.
// Silence proves nothing, since a frozen node is silent too. Only an answer to a
// plain call that was sent later shows that something holds the first back.
func (n *network) fallback(ctx context.Context, e pool.Endpoint, first *trial) (*plainWay, error) {
	headStart := http2HeadStart
	if _, proven := n.streamed.Load(e.Addr); proven {
		headStart = provenHeadStart
	} else if n.batches {
		headStart = streamHeadStart
	}
	if <-first.connected; first.await(headStart) && first.decisive() {
		return nil, first.err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		if <-first.done; first.decisive() {
			cancel()
		}
	}()
	began := time.Now()
	way, err := n.findPlainWay(ctx, e, first)
	switch {
	case err == nil:
		first.await(min(time.Since(began), headStart)) // A slow node may answer both at once, in either order.
	case !isPage(err) && !connect.IsWireError(err) && !isAboutKey(err) && !pool.IsStranger(err):
		<-first.done
		return nil, first.err
	}
	if first.decisive() {
		return nil, first.err
	}
	return way, err
}

func (n *network) findPlainWay(ctx context.Context, e pool.Endpoint, first *trial) (*plainWay, error) {
	var page error
	if n.batches {
		soon, cancel := context.WithTimeout(ctx, http2HeadStart)
		defer cancel()
		way, err := n.knock(soon, *first.link, http2)
		if err == nil || pool.IsStranger(err) || connect.IsWireError(err) && soon.Err() == nil {
			return way, err
		} else if isPage(err) {
			page = err
		}
	}
	way, err := n.knock(ctx, *n.link(ctx, e, http1, 1), http1)
	if err != nil && page != nil {
		err = page
	}
	return way, err
}

// knock renews no leases, which needs no leader and, like the stream, a good key.
func (n *network) knock(ctx context.Context, l link, version httpVersion) (*plainWay, error) {
	l.greets = true
	ctx, call := connect.NewClientContext(ctx)
	renewMany := connect.NewClient[tenurev1.RenewManyRequest, tenurev1.RenewManyResponse](&l, l.endpoint.URL()+tenurev1connect.LeaseServiceRenewManyProcedure, protocol.Uncompressed())
	res, err := renewMany.CallUnary(ctx, connect.NewRequest(new(tenurev1.RenewManyRequest)))
	cluster := call.ResponseHeader().Get(protocol.ClusterHeader)
	switch {
	case err == nil:
		cluster = res.Header().Get(protocol.ClusterHeader)
	case cluster == "", n.batches && (isAboutKey(err) || pool.IsTransient(connect.CodeOf(err))):
		return nil, err
	}
	return &plainWay{version, anyNode(cluster, true), isUnknownCall(err)}, nil
}
