//go:build linux

package conformance

import (
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// A server is a node as the suite itself calls it, with no client in between.
type server struct {
	t *testing.T
	*testcluster.Node
}

// against runs a scenario for each client on one node, with a name of its own.
func against(t *testing.T, scenario func(t *testing.T, c client, s server, name string)) {
	t.Parallel()
	node := testcluster.Start(t, 1).Nodes[0]
	eachClient(t, func(t *testing.T, c client) { scenario(t, c, server{t, node}, c.name) })
}

func (s server) get(name string) *tenurev1.GetResponse {
	s.t.Helper()
	res, err := s.Leases().Get(s.t.Context(), connect.NewRequest(&tenurev1.GetRequest{Name: name}))
	must(s.t, err)
	return res.Msg
}

// acquire waits for a name, and holds it for longer than any test.
func (s server) acquire(name string) (token int64) {
	s.t.Helper()
	res, err := s.Leases().Acquire(s.t.Context(), connect.NewRequest(&tenurev1.AcquireRequest{
		Name: name, Holder: "the suite", Ttl: durationpb.New(long), Wait: durationpb.New(patience),
	}))
	must(s.t, err)
	return res.Msg.Lease.Token
}

func (s server) release(name string, token int64) {
	s.t.Helper()
	_, err := s.Leases().Release(s.t.Context(), connect.NewRequest(&tenurev1.ReleaseRequest{Name: name, Token: token}))
	must(s.t, err)
}

func (s server) revoke(name string, token int64, force bool) {
	s.t.Helper()
	_, err := s.Leases().Revoke(s.t.Context(), connect.NewRequest(&tenurev1.RevokeRequest{Name: name, Token: token, Reason: "a test", Force: force}))
	must(s.t, err)
}

func (s server) setTTL(name string, token int64, ttl time.Duration) {
	s.t.Helper()
	_, err := s.Leases().Update(s.t.Context(), connect.NewRequest(&tenurev1.UpdateRequest{Name: name, Token: token, Ttl: durationpb.New(ttl)}))
	must(s.t, err)
}

// wantToken checks who holds a name. Zero is nobody.
func (s server) wantToken(name string, token int64, when string) {
	s.t.Helper()
	if got := s.get(name).GetLease().GetToken(); got != token {
		s.t.Fatalf("%s, the server has token %d for %q, want %d", when, got, name, token)
	}
}

func (s server) awaitFree(name string) {
	s.t.Helper()
	testenv.Eventually(s.t, name+" to be free", func() bool { return s.get(name).Lease == nil })
}

// awaitLine waits until that many are in line, and returns them.
func (s server) awaitLine(name string, length int) (line []*tenurev1.Waiter) {
	s.t.Helper()
	testenv.Eventually(s.t, "the line for "+name, func() bool {
		line = s.get(name).Waiters
		return len(line) == length
	})
	return line
}
