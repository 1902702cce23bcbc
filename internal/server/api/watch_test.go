package api_test

import (
	"fmt"
	"slices"
	"testing"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/testing/apitest"
)

func TestWatchOfOneName(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clusterOptions{})
	a := c.callAs(c.nodes[0], "")
	w := a.OpenWatch(&tenurev1.WatchRequest{Name: "job"})
	w.Expect("present job", "synced")
	a.MustAcquire("job2", "other")
	a.MustRelease("job", a.MustAcquire("job", "A"))
	apitest.Must(a, rpc.Server.Revoke, &tenurev1.RevokeRequest{Name: "job", Token: a.MustAcquire("job", "B"), Reason: "why"})
	w.Expect("acquired job A", "vacant job released", "acquired job B", "revoked job B")
	if !w.Receive() || w.Msg().Kind != tenurev1.WatchResponse_alive {
		t.Fatalf("an idle watch gave %v, %v", w.Msg(), w.Err())
	}

	waiter := a.Queue(a.Ctx, "job", "C")
	a.AwaitWaiters("job", "C")
	apitest.Check(t, c.nodes[0].Close())
	w.Expect("unavailable")
	apitest.WantCode(t, <-waiter, connect.CodeUnavailable, "shutting down")
}

func TestAcrossRanges(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clusterOptions{nodes: 3, ranges: 8})
	a := c.callAs(c.nodes[0], "")
	// This also stops balancing, which would reset the watch.
	apitest.Must(a, rpc.Server.Transfer, &tenurev1.TransferRequest{Name: "n2"})
	w := a.OpenWatch(&tenurev1.WatchRequest{Prefix: "in/"})
	w.Expect("synced")
	a.MustAcquire("a", "before")
	a.MustAcquire("z", "after")
	renewal := &tenurev1.RenewMany{}
	var events, seen []string
	for i := range 60 {
		name := fmt.Sprintf("in/%02d", i)
		renewal.Names, renewal.Tokens = append(renewal.Names, name), append(renewal.Tokens, a.MustAcquire(name, "A"))
		events, seen = append(events, "acquired "+name+" A"), append(seen, w.Next())
	}
	if !slices.Equal(seen, events) {
		t.Errorf("the watch gave %q", seen)
	}

	for _, size := range []int32{1, 7, 60, 1000} {
		var listed []string
		for req := (&tenurev1.ListRequest{Prefix: "in/", PageSize: size}); ; {
			page := apitest.Must(a, rpc.Server.List, req)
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
	reply, err := a.Batched(&tenurev1.Call{Request: &tenurev1.Call_RenewMany{RenewMany: renewal}})
	if got := reply.GetRenewed().GetCodes(); err != nil || !slices.Equal(got, want) {
		t.Errorf("a renewal across ranges gave %v, %v", got, err)
	}
}
