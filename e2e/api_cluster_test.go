//go:build unix

package e2e

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/testing/apitest"
	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// calmTimeout is an election timeout that a busy machine does not reach by
// accident, for tests that count on each change of leader being their own.
var calmTimeout = []string{"--election-timeout", "3s"}

func callAs(t *testing.T, c *testcluster.Cluster, n *testcluster.Node, key string) *apitest.Caller {
	return apitest.New(t, n.URL(), rpc.Config{TLS: c.TLS, Key: key})
}

func startAPI(t *testing.T, flags ...string) *apitest.Caller {
	c := testcluster.Start(t, 1, flags...)
	return callAs(t, c, c.Nodes[0], "")
}

func TestAPIForwardedCallsRideThroughFailover(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*testcluster.Node){
		"killed": (*testcluster.Node).Kill, "frozen": (*testcluster.Node).Freeze, "stopped": (*testcluster.Node).Stop,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := testcluster.Start(t, 3, calmTimeout...)
			leader := c.Leader()
			a, b := callAs(t, c, c.Others(leader)[0], ""), callAs(t, c, c.Others(leader)[1], "")
			token := a.MustAcquire("job", "A")
			w := a.OpenWatch(&tenurev1.WatchRequest{Name: "job"})
			w.Expect("present job A", "synced")
			first := b.Queue(b.Ctx, "job", "first")
			a.AwaitWaiters("job", "first")
			// The order outlives a failover only to within the time that a retry takes.
			testenv.Eventually(t, "a clear lead", func() bool { return a.AwaitWaiters("job", "first")[0].Waited.Seconds >= 1 })
			ctx, hangUp := context.WithCancel(a.Ctx)
			defer hangUp()
			a.Queue(ctx, "job", "second")
			a.AwaitWaiters("job", "first", "second")

			fault(leader)
			// One call, which the node itself has to see through.
			_, err := a.Renew(a.Ctx, connect.NewRequest(&tenurev1.RenewRequest{Name: "job", Token: token}))
			apitest.Check(t, err)
			w.Expect("reset", "present job A", "synced")
			if waited := a.AwaitWaiters("job", "first", "second")[0].Waited; waited.Seconds < 1 {
				t.Errorf("the first waiter has lost its wait: %v", waited)
			}
			hangUp()
			a.AwaitWaiters("job", "first")
			a.MustRelease("job", token)
			apitest.Check(t, <-first)
			w.Expect("vacant job released", "acquired job first")
		})
	}
}

func TestAPICutOffNodeServesOnlyStaleReads(t *testing.T) {
	t.Parallel()
	c := testcluster.New(t, testcluster.Options{Nodes: 3, Proxied: true, Flags: calmTimeout})
	c.Start()
	follower := c.Others(c.Leader())[0]
	a := callAs(t, c, follower, "")
	a.MustAcquire("job", "A")
	stale := &tenurev1.GetRequest{Name: "job", Consistency: tenurev1.Consistency_stale}
	testenv.Eventually(t, "the grant to arrive", func() bool { return apitest.Must(a, rpc.Server.Get, stale).Lease != nil })
	w := a.OpenWatch(&tenurev1.WatchRequest{})
	w.Expect("present job A", "synced")

	c.Isolate(follower)
	_, err := a.Get(a.Ctx, connect.NewRequest(&tenurev1.GetRequest{Name: "job"}))
	apitest.WantCode(t, err, connect.CodeUnavailable, "no leader")
	w.Expect("unavailable")
	if got := apitest.Must(a, rpc.Server.Get, stale); !got.Stale || got.Lease.GetHolder() != "A" {
		t.Errorf("a stale read gave %v", got)
	}
	if ready := a.Request(http.MethodGet, "/readyz", ""); ready.Status != http.StatusServiceUnavailable || !strings.HasPrefix(ready.Body, "leader:") {
		t.Errorf("/readyz: %v", ready)
	}
	if health := a.Request(http.MethodGet, "/healthz", ""); health.Status != http.StatusOK {
		t.Errorf("/healthz: %v", health)
	}
}

func TestAccessAfterARestartWithNoMajority(t *testing.T) {
	t.Parallel()
	c := testcluster.New(t, testcluster.Options{Nodes: 3, Secure: true, Flags: calmTimeout})
	c.Start()
	n := c.Leader()
	first, other := callAs(t, c, n, c.Key), c.Others(n)[0]
	second := first.MustCreateKey("second", "admin")
	apitest.Must(first, rpc.Server.DeleteKey, &tenurev1.DeleteKeyRequest{Name: "admin"})
	for _, each := range c.Nodes {
		each.Kill()
	}

	// Its snapshot has no keys, and nobody can tell it how much of its log is committed.
	n.Start()
	status := func(key string) int { return callAs(t, c, n, key).Post("AdminService/Status", "{}").Status }
	testenv.Eventually(t, "the node to serve", func() bool { code, body := n.Get("/readyz"); return code != 0 && strings.HasPrefix(body, "leader") })
	for key, want := range map[string]int{second: http.StatusOK, "": http.StatusUnauthorized, c.Key: http.StatusServiceUnavailable} {
		if got := status(key); got != want {
			t.Errorf("key %.8q: got status %d, want %d", key, got, want)
		}
	}

	other.Start()
	testenv.Eventually(t, "the deleted key to be refused for good", func() bool { return status(c.Key) == http.StatusUnauthorized })
}

func TestServeFlagsReachTheCore(t *testing.T) {
	t.Parallel()
	const floor = 1 << 52
	a := startAPI(t, "--reads", "index", "--min-token", strconv.Itoa(floor))
	claim := apitest.Claim("job", "A")
	claim.Ttl = durationpb.New(lease.MaxMarkedTTL) // A longer one is renewed through the log.
	token := apitest.Must(a, rpc.Server.Acquire, claim).Lease.Token
	if token <= floor {
		t.Errorf("token %d is not above --min-token", token)
	}
	before := a.Metric("tenure_index_reads_total")
	apitest.Must(a, rpc.Server.Get, &tenurev1.GetRequest{Name: "job", Consistency: tenurev1.Consistency_lease})
	apitest.Must(a, rpc.Server.Renew, &tenurev1.RenewRequest{Name: "job", Token: token})
	testenv.Eventually(t, "both to count as index reads", func() bool {
		return a.Metric("tenure_memory_renewals_total") > 0 && a.Metric("tenure_index_reads_total") >= before+2
	})
	if used := a.Metric("tenure_lease_reads_total"); used != 0 {
		t.Errorf("the leader lease was used %v times", used)
	}
}
