// Package tenuretest gives a test a real Tenure node and a client of it.
package tenuretest

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/embedded"
	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// patience is long because only a failing test waits all of it.
const patience = time.Minute

// Server is a node in the test's process, on a free loopback port.
type Server struct {
	// Client is ready for use. It is closed when the test ends.
	Client *tenure.Client

	t    testing.TB
	node *embedded.Node
}

// New starts a server with no leases, which is stopped when the test ends.
func New(t testing.TB) *Server {
	t.Helper()
	node, err := embedded.Start(embedded.Config{Data: t.TempDir()})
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
	s := &Server{t: t, node: node}
	s.Client = s.NewClient()
	return s
}

// Endpoint returns the server's address, for code that makes its own client.
func (s *Server) Endpoint() string { return s.node.Endpoint() }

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

// Lose takes a name from its holder, and frees it at once, as if the holder had
// been paused until its lease expired. The holder finds out at its next
// renewal, within 0.3 TTL, and its context then ends with [tenure.ErrLost].
// For a long TTL, follow Lose with [tenure.Lease.Abandon], which ends it at once.
//
// If nobody holds the name, Lose fails the test. It may be called from any goroutine.
func (s *Server) Lose(name string) {
	s.t.Helper()
	if err := s.revoke(name); err != nil {
		s.t.Errorf("tenuretest: cannot make %q be lost: %v", name, err)
	}
}

func (s *Server) revoke(name string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	admin, err := rpc.New(rpc.Config{Endpoints: []string{s.Endpoint()}})
	if err != nil {
		return err
	}
	defer admin.Close()
	status, err := rpc.Call(ctx, admin, rpc.Server.Get, &tenurev1.GetRequest{Name: name})
	if err != nil {
		return err
	}
	if status.GetLease() == nil {
		return errors.New("nobody holds it")
	}
	_, err = rpc.Call(ctx, admin, rpc.Server.Revoke, &tenurev1.RevokeRequest{
		Name: name, Token: status.GetLease().GetToken(), Reason: "tenuretest", Force: true,
	})
	return err
}
