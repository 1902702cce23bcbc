package rpc_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1/tenurev1connect"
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

func (n *node) handler() http.Handler {
	_, handler := tenurev1connect.NewLeaseServiceHandler(n)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(protocol.ClusterHeader, n.cluster)
		handler.ServeHTTP(w, r)
	})
}

func (n *node) start(m *memory) string { return m.serve(&http.Server{Handler: n.handler()}, true) }

// frozen returns an address that takes connections, and never answers.
func frozen(m *memory) string {
	addr, l := m.listen()
	m.t.Cleanup(func() { l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go func() { _, _ = io.Copy(io.Discard, conn) }() // As a socket's buffer would.
			m.t.Cleanup(func() { conn.Close() })
		}
	}()
	return addr
}

// nowhere refuses connections.
const nowhere = "127.0.0.99:1"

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
	inMemory(t, func(t *testing.T, m *memory) {
		leaderless, well := &node{refusal: connect.CodeUnavailable}, &node{}
		if _, err := acquire(t, m.config(nowhere, frozen(m), leaderless.start(m), well.start(m))); err != nil {
			t.Fatal(err)
		}
		if first, second := leaderless.lastID.Load(), well.lastID.Load(); second == "" || first != nil && first != second {
			t.Errorf("the request ids were %q and %q", first, second)
		}
	})
}

func TestLimitOnEveryNodeIsFinal(t *testing.T) {
	inMemory(t, func(t *testing.T, m *memory) {
		full := &node{refusal: connect.CodeResourceExhausted}
		if _, err := acquire(t, m.config(full.start(m))); connect.CodeOf(err) != full.refusal || full.acquires.Load() != 1 {
			t.Errorf("got %v after %d calls", err, full.acquires.Load())
		}
	})
}

func TestMixOfClustersIsRefusedBeforeAnyChange(t *testing.T) {
	inMemory(t, func(t *testing.T, m *memory) {
		a, b := &node{cluster: "a"}, &node{cluster: "b"}
		_, err := acquire(t, m.config(a.start(m), b.start(m)))
		if connect.CodeOf(err) != connect.CodeInvalidArgument || a.acquires.Load()+b.acquires.Load() != 0 {
			t.Errorf("got %v", err)
		}
	})
}

func TestTLSAndKey(t *testing.T) {
	t.Parallel()
	s := httptest.NewUnstartedServer((&node{}).handler())
	t.Cleanup(s.Close)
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
	inMemory(t, func(t *testing.T, m *memory) {
		c := client(t, m.config((&node{silent: true}).start(m), (&node{}).start(m)))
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
	})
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

func TestSlowNameForSeveralNodesNotAllWell(t *testing.T) {
	inMemory(t, func(t *testing.T, m *memory) {
		well, cfg := &node{}, m.config("db:1")
		frozen(m)
		(&node{refusal: connect.CodeUnavailable}).start(m)
		well.start(m)
		cfg.Resolver = standsFor(dial.ConnectLimit+200*time.Millisecond, 99, 1, 2, 3)
		if _, err := acquire(t, cfg); err != nil || well.acquires.Load() != 1 {
			t.Errorf("got %v", err)
		}
	})
}

func TestNameForTwoClustersIsRefused(t *testing.T) {
	inMemory(t, func(t *testing.T, m *memory) {
		(&node{cluster: "a"}).start(m)
		(&node{cluster: "b"}).start(m)
		cfg := m.config("db:1")
		cfg.Resolver = standsFor(0, 1, 2)
		if _, err := acquire(t, cfg); connect.CodeOf(err) != connect.CodeInvalidArgument || !strings.Contains(err.Error(), "at 127.0.0.2") {
			t.Errorf("got %v", err)
		}
	})
}
