// Package tenuretest gives a test a real Tenure node and a client of it. The test
// can take leases away, cut the node off, and move time on.
package tenuretest

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/client/testhook"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/server/daemon"
)

// patience is long because only a failing test waits all of it.
const patience = time.Minute

// Server is a node in the test's process, on a free loopback port. Its methods may
// be called from any goroutine.
type Server struct {
	// Client is ready for use. It is closed when the test ends.
	Client *tenure.Client

	t     testing.TB
	relay *relay
	clock *sharedClock
	// admin reaches the node even in an outage.
	admin *rpc.Client
	// changing keeps an outage from starting or ending while time is moved on.
	changing sync.Mutex
}

// New starts a server with no leases, which is stopped when the test ends.
func New(t testing.TB) *Server {
	t.Helper()
	relay, err := newRelay()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(relay.close)
	s := &Server{t: t, clock: newSharedClock(), relay: relay}
	config := daemon.Defaults()
	config.Data, config.Listen, config.Clock = t.TempDir(), "127.0.0.1:0", s.clock.read
	config.ClockJumps = true
	config.Advertise = s.Endpoint() // Or a client could find its way round an outage.
	node, err := daemon.Start(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := node.Close(); err != nil {
			t.Error(err)
		}
	})
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	if err := node.Ready(ctx); err != nil {
		t.Fatal(err)
	}
	if s.admin, err = rpc.New(rpc.Config{Endpoints: []string{node.ListenAddr()}}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.admin.Close)
	relay.start(node.ListenAddr())
	t.Cleanup(testhook.Register(s.Endpoint(), s.clock))
	s.Client = s.NewClient()
	return s
}

// Endpoint returns the server's address, for code that makes its own client.
func (s *Server) Endpoint() string { return s.relay.listener.Addr().String() }

// NewClient returns another client, which is closed when the test ends.
func (s *Server) NewClient() *tenure.Client {
	s.t.Helper()
	client, err := tenure.New(tenure.Config{Endpoints: []string{s.Endpoint()}})
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { client.Close() })
	return client
}

// Lose takes a name from its holder or its readers, and frees it at once, as if
// they had been paused until their leases expired. A holder finds out at its next
// renewal, within 0.3 TTL, and its context then ends with [tenure.ErrLost].
// Follow Lose with [Server.Advance] to bring that on.
//
// If nobody holds the name, Lose fails the test.
func (s *Server) Lose(name string) {
	s.t.Helper()
	if err := s.revoke(name); err != nil {
		s.t.Errorf("tenuretest: cannot make %q be lost: %v", name, err)
	}
}

func (s *Server) revoke(name string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	status, err := rpc.Call(ctx, s.admin, rpc.Server.Get, &tenurev1.GetRequest{Name: name})
	if err != nil {
		return err
	}
	if status.Lease == nil {
		return errors.New("nobody holds it")
	}
	leases := status.Readers
	if len(leases) == 0 {
		leases = append(leases, status.Lease)
	}
	for _, l := range leases {
		req := &tenurev1.RevokeRequest{Name: name, Token: l.Token, Reason: "tenuretest", Force: true}
		if _, err := rpc.Call(ctx, s.admin, rpc.Server.Revoke, req); err != nil {
			return err
		}
	}
	return nil
}
