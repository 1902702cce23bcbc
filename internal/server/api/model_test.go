package api_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/testing/apitest"
)

// callFollower returns a caller of a node that leads nothing.
func callFollower(t *testing.T) (*testCluster, *apitest.Caller) {
	c := startCluster(t, clusterOptions{nodes: 3})
	_, follower := c.roles()
	return c, c.callAs(follower, "")
}

// queue starts a claim that waits, and returns where its lease will come.
func queue(a *apitest.Caller, claim *tenurev1.AcquireRequest) <-chan *tenurev1.Lease {
	claim.Wait = durationpb.New(time.Hour)
	granted := make(chan *tenurev1.Lease, 1)
	go func() {
		res, _ := apitest.Try(a, rpc.Server.Acquire, claim) // A refusal shows as no lease.
		granted <- res.GetLease()
	}()
	return granted
}

func reader(name, holder string) *tenurev1.AcquireRequest {
	claim := apitest.Claim(name, holder)
	claim.Shared = true
	return claim
}

func TestAnUpdateKeepsItsTokenIsWatchedAndOutlivesTheLeader(t *testing.T) {
	t.Parallel()
	c, a := callFollower(t)
	token := a.MustAcquire("leader", "A")
	w := a.OpenWatch(&tenurev1.WatchRequest{Name: "leader"})
	w.Expect("present leader A", "synced")

	first := &tenurev1.UpdateRequest{Name: "leader", Token: token, Value: new("starting"), Revision: 1}
	apitest.Must(a, rpc.Server.Update, first)
	second := &tenurev1.UpdateRequest{Name: "leader", Token: token, Value: new("ready"), Ttl: durationpb.New(time.Minute), Revision: 2}
	for range 2 {
		if l := apitest.Must(a, rpc.Server.Update, second).Lease; l.Token != token || l.Value != "ready" || l.Remaining.AsDuration() < 55*time.Minute {
			t.Fatalf("got %v, want the same token, the new value, and the deadline that was already given", l)
		}
	}
	w.Expect("updated leader A", "updated leader A")

	_, err := apitest.Try(a, rpc.Server.Update, first)
	apitest.WantCode(t, err, connect.CodeAborted, "revision")
	if held := apitest.Refusal(t, err).Held; held.GetRevision() != 2 {
		t.Errorf("a late copy was told of %v", held)
	}
	_, err = apitest.Try(a, rpc.Server.Update, &tenurev1.UpdateRequest{Name: "leader", Token: token + 1, Value: new("")})
	apitest.WantCode(t, err, connect.CodeFailedPrecondition, "leader")

	leader, _ := c.roles()
	apitest.Check(t, leader.Close())
	if l := apitest.Must(a, rpc.Server.Renew, &tenurev1.RenewRequest{Name: "leader", Token: token}).Lease; l.Value != "ready" || l.Ttl.AsDuration() != time.Minute {
		t.Errorf("after a failover the lease is %v", l)
	}
}

func TestReadersShareANameAndAWriterWaitsItsTurn(t *testing.T) {
	t.Parallel()
	_, a := callFollower(t)
	w := a.OpenWatch(&tenurev1.WatchRequest{Name: "db"})
	w.Expect("present db", "synced")
	var readers []*tenurev1.Lease
	for _, holder := range []string{"A", "B", "C"} {
		readers = append(readers, apitest.Must(a, rpc.Server.Acquire, reader("db", holder)).Lease)
	}
	w.Expect("acquired db A", "acquired db B", "acquired db C")
	if readers[0].Token == readers[2].Token || readers[0].FenceToken != readers[2].FenceToken {
		t.Errorf("want a token each and one for the fence: %v", readers)
	}
	a.MustAcquire("db2", "D")
	for _, size := range []int32{1, 2, 3, 0} {
		var listed []string
		for req := (&tenurev1.ListRequest{PageSize: size}); ; {
			page := apitest.Must(a, rpc.Server.List, req)
			for _, l := range page.Leases {
				listed = append(listed, l.Holder)
			}
			if req.PageToken = page.NextPageToken; req.PageToken == "" {
				break
			}
		}
		if !slices.Equal(listed, []string{"A", "B", "C", "D"}) {
			t.Errorf("in pages of %d, the list is %q", size, listed)
		}
	}

	writer := queue(a, apitest.Claim("db", "W"))
	a.AwaitWaiters("db", "W")
	_, err := apitest.Try(a, rpc.Server.Acquire, reader("db", "late"))
	apitest.WantCode(t, err, connect.CodeAborted, "db")
	for _, l := range readers {
		a.MustRelease("db", l.Token)
	}
	w.Expect("left db A released", "left db B released", "vacant db released", "acquired db W")
	if l := <-writer; l.GetToken() <= readers[2].Token {
		t.Errorf("the writer got %v after the reader with token %d", l, readers[2].Token)
	}
	if tenures := apitest.Must(a, rpc.Server.History, &tenurev1.HistoryRequest{Name: "db"}).Tenures; len(tenures) != 4 || tenures[0].Shared || !tenures[3].Shared {
		t.Errorf("history is %v", tenures)
	}
}

func TestAHigherPriorityGoesAheadAndAsksTheHolderToYield(t *testing.T) {
	t.Parallel()
	_, a := callFollower(t)
	renewal := &tenurev1.RenewRequest{Name: "site", Token: a.MustAcquire("site", "old")}
	queue(a, apitest.Claim("site", "equal"))
	a.AwaitWaiters("site", "equal")
	if apitest.Must(a, rpc.Server.Renew, renewal).YieldRequested {
		t.Error("a claim of equal priority asked the holder to yield")
	}
	claim := apitest.Claim("site", "preferred")
	claim.Priority = 5
	preferred := queue(a, claim)
	a.AwaitWaiters("site", "preferred", "equal")
	many := apitest.Must(a, rpc.Server.RenewMany, &tenurev1.RenewManyRequest{Leases: []*tenurev1.RenewRequest{renewal}})
	if !apitest.Must(a, rpc.Server.Renew, renewal).YieldRequested || !many.Outcomes[0].YieldRequested {
		t.Error("the holder was not asked to yield")
	}
	a.MustRelease("site", renewal.Token)
	if l := <-preferred; l.GetPriority() != 5 {
		t.Errorf("the preferred claim got %v", l)
	}
}

func TestBadCombinationsAreRefusedByName(t *testing.T) {
	t.Parallel()
	a := startAPI(t)
	token := apitest.Must(a, rpc.Server.Acquire, reader("db", "A")).Lease.Token
	for _, c := range []struct{ method, request, want string }{
		{"Acquire", `{"name":"a","ttl":"10s","shared":true,"slots":2}`, "shared slots"},
		{"Acquire", `{"name":"a","ttl":"10s","shared":true,"schedule":{"expression":"@daily"}}`, "shared schedule"},
		{"Release", fmt.Sprintf(`{"name":"db","token":%d,"cooldown":"1s"}`, token), "shared cooldown"},
		{"Update", fmt.Sprintf(`{"name":"db","token":%d,"ttl":"0.01s"}`, token), "ttl 10ms"},
		{"Update", fmt.Sprintf(`{"name":"db","token":%d,"value":"","revision":-1}`, token), "revision -1"},
	} {
		body := a.Post("LeaseService/"+c.method, c.request).Body
		for word := range strings.FieldsSeq("invalid_argument " + c.want) {
			if !strings.Contains(body, word) {
				t.Errorf("%s %s: got %s, want %q in it", c.method, c.request, body, word)
			}
		}
	}
}
