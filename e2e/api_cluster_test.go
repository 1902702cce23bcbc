//go:build unix

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// calmTimeout is an election timeout that a busy machine does not reach by
// accident, for tests that count on each change of leader being their own.
var calmTimeout = []string{"--election-timeout", "3s"}

func TestAPIWatchOfOneName(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1)
	a := callAs(t, c, c.Nodes[0], "")
	w := a.watch(&tenurev1.WatchRequest{Name: "job"})
	w.expect("present job", "synced")
	a.acquire("job2", "other")
	a.release("job", a.acquire("job", "A"))
	apiMust(a, rpc.Server.Revoke, &tenurev1.RevokeRequest{Name: "job", Token: a.acquire("job", "B"), Reason: "why"})
	w.expect("acquired job A", "vacant job released", "acquired job B", "revoked job B")
	if !w.Receive() || w.Msg().Kind != tenurev1.WatchResponse_alive {
		t.Fatalf("an idle watch gave %v, %v", w.Msg(), w.Err())
	}

	waiter := a.queue(a.ctx, "job", "C")
	a.awaitWaiters("job", "C")
	c.Nodes[0].Stop()
	w.expect("unavailable")
	wantAPICode(t, <-waiter, connect.CodeUnavailable, "shutting down")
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
			token := a.acquire("job", "A")
			w := a.watch(&tenurev1.WatchRequest{Name: "job"})
			w.expect("present job A", "synced")
			first := b.queue(b.ctx, "job", "first")
			a.awaitWaiters("job", "first")
			// The order outlives a failover only to within the time that a retry takes.
			testenv.Eventually(t, "a clear lead", func() bool { return a.awaitWaiters("job", "first")[0].Waited.Seconds >= 1 })
			ctx, hangUp := context.WithCancel(a.ctx)
			defer hangUp()
			a.queue(ctx, "job", "second")
			a.awaitWaiters("job", "first", "second")

			fault(leader)
			// One call, which the node itself has to see through.
			_, err := a.Renew(a.ctx, connect.NewRequest(&tenurev1.RenewRequest{Name: "job", Token: token}))
			apiCheck(t, err)
			w.expect("reset", "present job A", "synced")
			if waited := a.awaitWaiters("job", "first", "second")[0].Waited; waited.Seconds < 1 {
				t.Errorf("the first waiter has lost its wait: %v", waited)
			}
			hangUp()
			a.awaitWaiters("job", "first")
			a.release("job", token)
			apiCheck(t, <-first)
			w.expect("vacant job released", "acquired job first")
		})
	}
}

func TestAPICutOffNodeServesOnlyStaleReads(t *testing.T) {
	t.Parallel()
	c := testcluster.New(t, testcluster.Options{Nodes: 3, Proxied: true, Flags: calmTimeout})
	c.Start()
	follower := c.Others(c.Leader())[0]
	a := callAs(t, c, follower, "")
	a.acquire("job", "A")
	stale := &tenurev1.GetRequest{Name: "job", Consistency: tenurev1.Consistency_stale}
	testenv.Eventually(t, "the grant to arrive", func() bool { return apiMust(a, rpc.Server.Get, stale).Lease != nil })
	w := a.watch(&tenurev1.WatchRequest{})
	w.expect("present job A", "synced")

	c.Isolate(follower)
	_, err := a.Get(a.ctx, connect.NewRequest(&tenurev1.GetRequest{Name: "job"}))
	wantAPICode(t, err, connect.CodeUnavailable, "no leader")
	w.expect("unavailable")
	if got := apiMust(a, rpc.Server.Get, stale); !got.Stale || got.Lease.GetHolder() != "A" {
		t.Errorf("a stale read gave %v", got)
	}
	if ready := a.request(http.MethodGet, "/readyz", ""); ready.status != http.StatusServiceUnavailable || !strings.HasPrefix(ready.body, "leader:") {
		t.Errorf("/readyz: %v", ready)
	}
	if health := a.request(http.MethodGet, "/healthz", ""); health.status != http.StatusOK {
		t.Errorf("/healthz: %v", health)
	}
}

func TestAPIAcrossRanges(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3, append([]string{"--ranges", "8"}, calmTimeout...)...)
	a := callAs(t, c, c.Nodes[0], "")
	// This also stops balancing, which would reset the watch.
	apiMust(a, rpc.Server.Transfer, &tenurev1.TransferRequest{Name: "n2"})
	w := a.watch(&tenurev1.WatchRequest{Prefix: "in/"})
	w.expect("synced")
	a.acquire("a", "before")
	a.acquire("z", "after")
	renewal := &tenurev1.RenewMany{}
	var events, seen []string
	for i := range 60 {
		name := fmt.Sprintf("in/%02d", i)
		renewal.Names, renewal.Tokens = append(renewal.Names, name), append(renewal.Tokens, a.acquire(name, "A"))
		events, seen = append(events, "acquired "+name+" A"), append(seen, w.next())
	}
	if !slices.Equal(seen, events) {
		t.Errorf("the watch gave %q", seen)
	}

	for _, size := range []int32{1, 7, 60, 1000} {
		var listed []string
		for req := (&tenurev1.ListRequest{Prefix: "in/", PageSize: size}); ; {
			page := apiMust(a, rpc.Server.List, req)
			for _, l := range page.Leases {
				listed = append(listed, l.Name)
			}
			if req.PageToken = page.NextPageToken; req.PageToken == "" {
				break
			}
		}
		if !slices.Equal(listed, renewal.Names) {
			t.Errorf("in pages of %d, the list is %q", size, listed)
		}
	}

	want := make([]byte, len(renewal.Names))
	renewal.Tokens[17], want[17] = 1, byte(connect.CodeFailedPrecondition)
	reply, err := a.batched(&tenurev1.Call{Request: &tenurev1.Call_RenewMany{RenewMany: renewal}})
	if got := reply.GetRenewed().GetCodes(); err != nil || !slices.Equal(got, want) {
		t.Errorf("a renewal across ranges gave %v, %v", got, err)
	}
}
