package api

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/version"
	"github.com/tenure-lease/tenure/internal/gen/forwardv1"
	"github.com/tenure-lease/tenure/internal/gen/forwardv1/forwardv1connect"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/server/access"
	"github.com/tenure-lease/tenure/internal/server/engine"
	"github.com/tenure-lease/tenure/internal/server/protoconv"
	"github.com/tenure-lease/tenure/internal/server/route"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// forgetfulDisk serves a node that never restarts.
type forgetfulDisk struct{}

func (forgetfulDisk) Write(*durable.Write) error                             { return nil }
func (forgetfulDisk) Stage(context.Context, int, uint64, *lease.Image) error { return nil }

func startServer(t *testing.T, keys ...registry.Key) *Server {
	const plenty = 1 << 20
	settings := node.Config{MaxRateError: 0.05, Knows: version.Latest, Config: replica.Config{
		ElectionTimeout: 5 * time.Second, LeaderGuard: time.Second, MaxOffset: time.Second, SnapshotBytes: 64 << 20,
		Limits: replica.Limits{Leases: plenty, Cooldowns: plenty, Waiters: plenty, InFlight: plenty},
	}}
	origin := lease.Origin{Registry: &registry.Registry{Revision: 1, Members: []registry.Member{{ID: 1, Name: "n1"}}, Keys: keys}}
	log := slog.New(slog.DiscardHandler)
	e, err := engine.Start(engine.Config{
		Node: settings, Disk: forgetfulDisk{}, Clock: clock.Read, Log: log,
		Stored: durable.State{Identity: durable.Identity{Node: 1, Cluster: 1, Ranges: 1}, Ranges: []durable.Range{durable.Genesis(0, origin)}},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(e.Close)
	s := New(Config{Engine: e, Node: settings, Log: log})
	t.Cleanup(s.Close)
	testenv.Eventually(t, "the node to be ready", func() bool { return s.problem() == "" && s.keysCaughtUp.Load() })
	return s
}

func acquire(name string) replica.Request {
	return &replica.Acquire{Claim: lease.Claim{Name: name, RequestID: name, TTL: time.Hour}}
}

func release(name string) replica.Request { return &replica.Release{Name: name, RequestID: name} }

// The numbers by which nodes forward calls.
const opAcquire, opRegister, opList, opFreeze = 1, 7, 10, 13

// change acquires or releases names, each with itself as its request id.
func change(t *testing.T, s *Server, request func(name string) replica.Request, names ...string) {
	var calls []*route.Call
	for _, name := range names {
		calls = append(calls, &route.Call{Caller: access.Node, Core: replica.Call{Request: request(name)}})
	}
	if err := s.do(t.Context(), calls...); err != nil {
		t.Fatal(err)
	}
}

func numbered(prefix string, n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprintf("%s%05d", prefix, i))
	}
	return names
}

func watchAll(t *testing.T, s *Server, send func(*tenurev1.WatchResponse) error) error {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	return (&watch{Server: s, caller: access.Node, feeds: []feed{{}}, send: send}).run(ctx)
}

func TestWatchShowsEachChangeDuringPagingOnce(t *testing.T) {
	s := startServer(t)
	names := numbered("m", 2*watchPageSize)
	change(t, s, acquire, names...)
	first, last := names[0], names[len(names)-1]
	enough := errors.New("enough")
	var got []string
	err := watchAll(t, s, func(e *tenurev1.WatchResponse) error {
		switch {
		case e.Kind == tenurev1.WatchResponse_present && e.Name == first:
			// One of each in the page that has been read, and in the one that has not.
			change(t, s, acquire, "a", "z")
			change(t, s, release, first, last)
		case e.Kind == tenurev1.WatchResponse_synced:
			change(t, s, acquire, "zz")
		case e.Name == "zz":
			return enough
		case e.Name == "a" || e.Name == "z" || e.Name == first || e.Name == last:
			got = append(got, e.Kind.String()+" "+e.Name)
		}
		return nil
	})
	if want := []string{"present z", "acquired a", "vacant " + first}; !errors.Is(err, enough) || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestWatcherThatFallsFarBehindLosesTrack(t *testing.T) {
	s := startServer(t)
	err := watchAll(t, s, func(e *tenurev1.WatchResponse) error {
		if e.Kind != tenurev1.WatchResponse_synced {
			return fmt.Errorf("it was sent %v", e)
		}
		change(t, s, acquire, numbered("n", 40_000)...)
		return nil
	})
	if !errors.Is(err, errLostTrack) {
		t.Errorf("got %v", err)
	}
}

func TestLeaderChecksForwardedCallsItself(t *testing.T) {
	s := startServer(t, registry.Key{Name: "reader", Hash: "r", Role: registry.Read}, registry.Key{Name: "holder", Hash: "h", Role: registry.Hold, Prefixes: []string{"in/"}})
	mux := http.NewServeMux()
	mux.Handle(s.PeerHandler())
	port := httptest.NewUnstartedServer(mux)
	port.EnableHTTP2 = true
	port.StartTLS()
	defer port.Close()
	stream := forwardv1connect.NewForwardServiceClient(port.Client(), port.URL).Calls(t.Context())
	defer func() { _ = stream.CloseResponse() }()
	defer func() { _ = stream.CloseRequest() }()

	claim := func(name, keyHash string) *forwardv1.Call {
		return &forwardv1.Call{Op: opAcquire, Name: name, Ttl: int64(time.Hour), KeyHash: keyHash}
	}
	for _, c := range []struct {
		call *forwardv1.Call
		want connect.Code
	}{
		{claim("in/a", "h"), 0},
		{claim("out/a", "h"), connect.CodePermissionDenied},
		{claim("in/a", "r"), connect.CodePermissionDenied},
		{claim("in/a", "deleted"), connect.CodeUnauthenticated},
		{claim("in/a", ""), connect.CodeUnauthenticated},
		{claim("", "h"), connect.CodeInvalidArgument},
		{&forwardv1.Call{Op: opRegister, Change: []byte(`{"deleteKey":"reader"}`), KeyHash: "h"}, connect.CodePermissionDenied},
		{&forwardv1.Call{Op: opRegister, Change: []byte("null"), Own: true}, connect.CodeInvalidArgument},
		{&forwardv1.Call{Op: opList, Own: true}, connect.CodeInvalidArgument},
		{&forwardv1.Call{Op: opList, Range: 1, Query: &forwardv1.Query{Limit: 1}, Own: true}, connect.CodeInvalidArgument},
		{&forwardv1.Call{Op: opFreeze, Own: true}, connect.CodeInvalidArgument},
	} {
		if err := stream.Send(&forwardv1.CallBatch{Calls: []*forwardv1.Call{c.call}}); err != nil {
			t.Fatal(err)
		}
		if got, err := stream.Receive(); err != nil || !protoconv.Is(got.Answers[0].Refusal, c.want) {
			t.Errorf("%v: got %v, %v; want code %d", c.call, got, err, c.want)
		}
	}
}
