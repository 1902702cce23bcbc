package rpc_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1/tenurev1connect"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
	"github.com/tenure-lease/tenure/internal/transport/dial"
	"github.com/tenure-lease/tenure/internal/transport/protocol"
)

// node grants anything to the holder named by its Authorization header, unless
// it has a refusal. Its watches break, or fall silent, after one state.
type node struct {
	tenurev1connect.UnimplementedLeaseServiceHandler
	cluster  string
	refusal  connect.Code
	silent   bool
	acquires atomic.Int32
	lastID   atomic.Value
}

func (n *node) Acquire(_ context.Context, req *connect.Request[tenurev1.AcquireRequest]) (*connect.Response[tenurev1.AcquireResponse], error) {
	n.acquires.Add(1)
	n.lastID.Store(req.Msg.RequestId)
	if n.refusal != 0 {
		return nil, connect.NewError(n.refusal, errors.New("not now"))
	}
	return connect.NewResponse(&tenurev1.AcquireResponse{Lease: &tenurev1.Lease{Holder: req.Header().Get("Authorization")}}), nil
}

func (n *node) Watch(ctx context.Context, _ *connect.Request[tenurev1.WatchRequest], stream *connect.ServerStream[tenurev1.WatchResponse]) error {
	for _, kind := range []tenurev1.WatchResponse_Kind{tenurev1.WatchResponse_synced, tenurev1.WatchResponse_alive} {
		if err := stream.Send(&tenurev1.WatchResponse{Kind: kind}); err != nil {
			return err
		}
	}
	if n.silent {
		<-ctx.Done()
	}
	return connect.NewError(connect.CodeUnavailable, errors.New("exiting"))
}

func (n *node) unstarted(t *testing.T) *httptest.Server {
	_, handler := tenurev1connect.NewLeaseServiceHandler(n)
	s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(protocol.ClusterHeader, n.cluster)
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(s.Close)
	return s
}

func (n *node) start(t *testing.T) string { return n.startAt(t, "127.0.0.1:0") }

func listen(t *testing.T, addr string) net.Listener {
	listener, err := net.Listen("tcp", addr)
	if errors.Is(err, syscall.EADDRNOTAVAIL) {
		t.Skip("this system has one loopback address")
	} else if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

func (n *node) startAt(t *testing.T, addr string) string {
	s := n.unstarted(t)
	s.Listener.Close()
	s.Listener = listen(t, addr)
	s.Config.Protocols = new(http.Protocols)
	s.Config.Protocols.SetUnencryptedHTTP2(true)
	s.Start()
	return s.URL
}

// frozen returns an address that takes connections, and never reads them.
func frozen(t *testing.T) string { return listen(t, "127.0.0.1:0").Addr().String() }

func client(t *testing.T, cfg rpc.Config) *rpc.Client {
	c, err := rpc.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func acquire(t *testing.T, cfg rpc.Config) (*tenurev1.AcquireResponse, error) {
	return rpc.Call(t.Context(), client(t, cfg), rpc.Server.Acquire, &tenurev1.AcquireRequest{Name: "job"})
}

func TestCallMovesOnWithTheSameRequestID(t *testing.T) {
	t.Parallel()
	leaderless, well := &node{refusal: connect.CodeUnavailable}, &node{}
	if _, err := acquire(t, rpc.Config{Endpoints: []string{testenv.FreeAddr(t), frozen(t), leaderless.start(t), well.start(t)}}); err != nil {
		t.Fatal(err)
	}
	if first, second := leaderless.lastID.Load(), well.lastID.Load(); second == "" || first != nil && first != second {
		t.Errorf("the request ids were %q and %q", first, second)
	}
}

func TestLimitOnEveryNodeIsFinal(t *testing.T) {
	t.Parallel()
	full := &node{refusal: connect.CodeResourceExhausted}
	if _, err := acquire(t, rpc.Config{Endpoints: []string{full.start(t)}}); connect.CodeOf(err) != full.refusal || full.acquires.Load() != 1 {
		t.Errorf("got %v after %d calls", err, full.acquires.Load())
	}
}

func TestMixOfClustersIsRefusedBeforeAnyChange(t *testing.T) {
	t.Parallel()
	a, b := &node{cluster: "a"}, &node{cluster: "b"}
	_, err := acquire(t, rpc.Config{Endpoints: []string{a.start(t), b.start(t)}})
	if connect.CodeOf(err) != connect.CodeInvalidArgument || a.acquires.Load()+b.acquires.Load() != 0 {
		t.Errorf("got %v", err)
	}
}

func TestTLSAndKey(t *testing.T) {
	t.Parallel()
	s := (&node{}).unstarted(t)
	s.EnableHTTP2 = true
	s.StartTLS()
	trust := &tls.Config{RootCAs: s.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs}
	res, err := acquire(t, rpc.Config{Endpoints: []string{s.Listener.Addr().String()}, TLS: trust, Key: "secret\n"})
	if got := res.GetLease().GetHolder(); got != "Bearer secret" {
		t.Errorf("the server saw %q: %v", got, err)
	}
	if _, err := rpc.New(rpc.Config{Key: "two\nlines"}); err == nil || strings.Contains(err.Error(), "lines") {
		t.Errorf("a key of two lines gave %v", err)
	}
}

func TestWatchStartsAfreshAfterABreakOrSilence(t *testing.T) {
	t.Parallel()
	c := client(t, rpc.Config{Endpoints: []string{(&node{silent: true}).start(t), (&node{}).start(t)}})
	var kinds []tenurev1.WatchResponse_Kind
	for msg, err := range rpc.Watch(t.Context(), c, &tenurev1.WatchRequest{}) {
		if err != nil {
			t.Fatal(err)
		}
		if kinds = append(kinds, msg.Kind); len(kinds) == 5 {
			break
		}
	}
	if got := fmt.Sprint(kinds); got != "[synced reset synced reset synced]" {
		t.Errorf("got %s", got)
	}
}

// standsFor returns a resolver whose every name stands for 127.0.0.n, for each n.
func standsFor(delay time.Duration, hosts ...byte) *dial.Resolver {
	return &dial.Resolver{Lookup: func(context.Context, string) (addrs []netip.Addr, _ error) {
		time.Sleep(delay)
		for _, n := range hosts {
			addrs = append(addrs, netip.AddrFrom4([4]byte{127, 0, 0, n}))
		}
		return addrs, nil
	}}
}

func freePort(t *testing.T) string { return strings.TrimPrefix(testenv.FreeAddr(t), "127.0.0.1") }

func TestSlowNameForSeveralNodesNotAllWell(t *testing.T) {
	t.Parallel()
	port, well := freePort(t), &node{}
	listen(t, "127.0.0.3"+port)
	(&node{refusal: connect.CodeUnavailable}).startAt(t, "127.0.0.4"+port)
	well.startAt(t, "127.0.0.5"+port)
	_, err := acquire(t, rpc.Config{Endpoints: []string{"db" + port}, Resolver: standsFor(dial.ConnectLimit+200*time.Millisecond, 2, 3, 4, 5)})
	if err != nil || well.acquires.Load() != 1 {
		t.Errorf("got %v", err)
	}
}

func TestNameForTwoClustersIsRefused(t *testing.T) {
	t.Parallel()
	port := freePort(t)
	(&node{cluster: "a"}).startAt(t, "127.0.0.2"+port)
	(&node{cluster: "b"}).startAt(t, "127.0.0.3"+port)
	_, err := acquire(t, rpc.Config{Endpoints: []string{"db" + port}, Resolver: standsFor(0, 2, 3)})
	if connect.CodeOf(err) != connect.CodeInvalidArgument || !strings.Contains(err.Error(), "at 127.0.0.3") {
		t.Errorf("got %v", err)
	}
}
