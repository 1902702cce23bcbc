package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"golang.org/x/sync/errgroup"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/testing/apitest"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// guardedCall is one way in. It returns the HTTP status of its result, or one like it.
type guardedCall struct {
	name string
	// allowed lists the keys that may make it.
	allowed string
	make    func(*apitest.Caller) int
}

func (c guardedCall) statusFor(a *apitest.Caller) int {
	got := c.make(a)
	if got == http.StatusBadRequest || got == http.StatusConflict {
		return http.StatusOK // It was let in, and then refused on its merits.
	}
	return got
}

func (c guardedCall) wantedFor(key string) int {
	switch {
	case strings.Contains(" "+c.allowed+" ", " "+key+" "):
		return http.StatusOK
	case key == "none" || key == "wrong":
		return http.StatusUnauthorized
	default:
		return http.StatusForbidden
	}
}

func statusLike(err error) int {
	switch connect.CodeOf(err) {
	case connect.CodeUnauthenticated:
		return http.StatusUnauthorized
	case connect.CodePermissionDenied:
		return http.StatusForbidden
	case connect.CodeUnavailable, connect.CodeInternal:
		return http.StatusInternalServerError
	default:
		return http.StatusOK
	}
}

func guardedCalls(t *testing.T) []guardedCall {
	const (
		root    = "root"
		admins  = root + " admin-in"
		holders = admins + " hold hold-in"
		readers = holders + " read read-in"
		anyKey  = readers + " admin-out"
	)
	unary := func(method, body, allowed string) guardedCall {
		return guardedCall{method, allowed, func(a *apitest.Caller) int { return a.Post(method, body).Status }}
	}
	get := func(path, allowed string) guardedCall {
		return guardedCall{path, allowed, func(a *apitest.Caller) int { return a.Request(http.MethodGet, path, "").Status }}
	}
	batched := func(call *tenurev1.Call, allowed string) guardedCall {
		return guardedCall{fmt.Sprintf("%T", call.Request), allowed, func(a *apitest.Caller) int {
			_, err := a.Batched(call)
			return statusLike(err)
		}}
	}
	watch := func(req *tenurev1.WatchRequest) guardedCall {
		return guardedCall{"Watch " + req.String(), readers, func(a *apitest.Caller) int {
			w := a.OpenWatch(req)
			w.Receive()
			return statusLike(w.Err())
		}}
	}
	return []guardedCall{
		unary("LeaseService/Acquire", `{"name":"in/a","ttl":"600s"}`, holders),
		unary("LeaseService/Renew", `{"name":"in/x","token":1}`, holders),
		unary("LeaseService/Release", `{"name":"in/x","token":1}`, holders),
		unary("LeaseService/Check", `{"name":"in/x","token":1}`, readers),
		unary("LeaseService/Get", `{"name":"in/x"}`, readers),
		unary("LeaseService/Poll", `{"name":"in/x"}`, readers),
		unary("LeaseService/RenewMany", `{"leases":[{"name":"in/x","token":1}]}`, anyKey), // Each lease has its own outcome.
		unary("LeaseService/Get", `{"name":"in/x","consistency":"stale"}`, readers),
		unary("LeaseService/Update", `{"name":"in/x","token":1,"value":"v"}`, holders),
		unary("LeaseService/List", `{"prefix":"in/"}`, readers),
		unary("LeaseService/History", `{"name":"in/x"}`, readers),
		unary("LeaseService/Revoke", `{"name":"in/x","token":1,"reason":"r"}`, admins),
		unary("LeaseService/Reset", `{"name":"in/x"}`, admins),
		unary("LeaseService/Jobs", `{"prefix":"in/"}`, readers),
		unary("LeaseService/ForgetJob", `{"name":"in/x"}`, admins),
		watch(&tenurev1.WatchRequest{Name: "in/x"}),
		watch(&tenurev1.WatchRequest{Prefix: "in/"}),
		batched(&tenurev1.Call{Request: &tenurev1.Call_Acquire{Acquire: apitest.Claim("in/a", "h")}}, holders),
		batched(&tenurev1.Call{Request: &tenurev1.Call_RenewMany{RenewMany: &tenurev1.RenewMany{Names: []string{"in/x"}, Tokens: []int64{1}}}}, holders),
		batched(&tenurev1.Call{Request: &tenurev1.Call_Release{Release: &tenurev1.ReleaseRequest{Name: "in/x", Token: 1}}}, holders),
		batched(&tenurev1.Call{Request: &tenurev1.Call_Check{Check: &tenurev1.CheckRequest{Name: "in/x", Token: 1}}}, readers),
		batched(&tenurev1.Call{Request: &tenurev1.Call_Get{Get: &tenurev1.GetRequest{Name: "in/x"}}}, readers),
		unary("AdminService/Status", `{}`, anyKey),
		unary("AdminService/Diagnose", `{}`, anyKey),
		unary("AdminService/RemoveNode", `{"name":"nobody"}`, root),
		unary("AdminService/Transfer", `{"name":"nobody"}`, root),
		unary("AdminService/CreateKey", `{"name":"made","role":"read"}`, root),
		unary("AdminService/ListKeys", `{}`, root),
		unary("AdminService/ShortenHoldOff", `{"within":"0s"}`, root),
		unary("AdminService/RotateKey", `{"name":"none"}`, root),
		unary("AdminService/DeleteKey", `{"name":"made"}`, root),
		{"Backup", root, func(a *apitest.Caller) int {
			stream, err := a.Backup(a.Ctx, connect.NewRequest(&tenurev1.BackupRequest{}))
			apitest.Check(t, err)
			defer stream.Close()
			stream.Receive()
			return statusLike(stream.Err())
		}},
		get("/metrics", anyKey),
		get("/healthz", anyKey+" none wrong"),
		get("/readyz", anyKey+" none wrong"),
		get("/", anyKey+" none wrong"),
	}
}

func TestAccessOfEveryKeyToEveryCall(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clusterOptions{nodes: 3, secure: true})
	leader, follower := c.roles()
	root := c.callAs(leader, c.key)
	secrets := map[string]string{
		"none": "", "wrong": "not-a-key-of-this-cluster", "root": c.key,
		"read": root.MustCreateKey("read", "read"), "read-in": root.MustCreateKey("read-in", "read", "in/"),
		"hold": root.MustCreateKey("hold", "hold"), "hold-in": root.MustCreateKey("hold-in", "hold", "also/", "in/"),
		"admin-in": root.MustCreateKey("admin-in", "admin", "in/"), "admin-out": root.MustCreateKey("admin-out", "admin", "out/"),
	}
	for _, n := range []*testNode{leader, follower} {
		apitest.Must(c.callAs(n, c.key), rpc.Server.ListKeys, &tenurev1.ListKeysRequest{}) // The node catches up for this.
		for key, secret := range secrets {
			a := c.callAs(n, secret)
			var calls errgroup.Group
			if key != "wrong" && key != "none" { // Their refusals are held back.
				calls.SetLimit(1)
			}
			for _, call := range guardedCalls(t) {
				calls.Go(func() error {
					if got, want := call.statusFor(a), call.wantedFor(key); got != want {
						t.Errorf("%s with the key %q at %s: %d, want %d", call.name, key, n.config.Node, got, want)
					}
					return nil
				})
			}
			apitest.Check(t, calls.Wait())
		}
	}
	for _, report := range apitest.Must(root, rpc.Server.Diagnose, &tenurev1.DiagnoseRequest{}).Nodes {
		if report.Error != "" || report.Status.GetAnsweredBy() != report.Name {
			t.Errorf("the report on %s is %v", report.Name, report)
		}
	}
	for key, secret := range secrets {
		for _, n := range c.nodes {
			if secret != "" && strings.Contains(n.log(), secret) {
				t.Errorf("the secret of %q is in the log of %s", key, n.config.Node)
			}
		}
	}
}

func TestAccessIsNarrowedAndEndsWithTheKey(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clusterOptions{nodes: 3, secure: true})
	_, follower := c.roles()
	root := c.callAs(follower, c.key)
	mine := c.callAs(follower, root.MustCreateKey("mine", "hold", "a/", "c/"))
	other := c.callAs(follower, root.MustCreateKey("other", "hold"))
	token := other.MustAcquire("a/1", "other")
	other.MustAcquire("b/1", "other")
	mine.MustAcquire("c/1", "mine")

	_, err := apitest.Try(mine, rpc.Server.Release, &tenurev1.ReleaseRequest{Name: "a/1", Token: token})
	apitest.WantCode(t, err, connect.CodePermissionDenied, "another key")
	_, err = apitest.Try(mine, rpc.Server.Renew, &tenurev1.RenewRequest{Name: "a/1", Token: token})
	apitest.WantCode(t, err, connect.CodePermissionDenied, "another key")
	if got := apitest.Must(mine, rpc.Server.List, &tenurev1.ListRequest{}).Leases; len(got) != 2 || got[0].Name != "a/1" || got[1].Name != "c/1" {
		t.Errorf("a key for a/ and c/ lists %v", got)
	}
	w := mine.OpenWatch(&tenurev1.WatchRequest{})
	w.Expect("present a/1 other", "present c/1 mine", "synced")
	other.MustAcquire("b/2", "other")
	apitest.Must(root, rpc.Server.Revoke, &tenurev1.RevokeRequest{Name: "a/1", Token: token, Reason: "why", By: "someone else"})
	w.Expect("revoked a/1 other")
	if by := apitest.Must(root, rpc.Server.History, &tenurev1.HistoryRequest{Name: "a/1"}).Tenures[0].RevokedBy; by != "admin" {
		t.Errorf("the revocation is recorded as by %q", by)
	}

	waiter := mine.Queue(mine.Ctx, "a/1", "unary")
	root.AwaitWaiters("a/1", "unary")
	claim := apitest.Claim("a/1", "batched")
	claim.Wait = claim.Ttl
	stream := mine.OpenBatches()
	apitest.Check(t, stream.Send(&tenurev1.CallBatch{Calls: []*tenurev1.Call{{Request: &tenurev1.Call_Acquire{Acquire: claim}}}}))
	root.AwaitWaiters("a/1", "unary", "batched")

	apitest.Must(root, rpc.Server.DeleteKey, &tenurev1.DeleteKeyRequest{Name: "mine"})
	w.Expect("unauthenticated")
	apitest.WantCode(t, <-waiter, connect.CodeUnauthenticated, "deleted")
	for err = nil; err == nil; {
		_, err = stream.Receive()
	}
	apitest.WantCode(t, err, connect.CodeUnauthenticated, "deleted")
	root.AwaitWaiters("a/1")
}

func TestAccessFirstKeyStaysDeleted(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clusterOptions{nodes: 1, secure: true})
	n := c.nodes[0]
	first := c.callAs(n, c.key)
	first.MustCreateKey("partial", "admin", "a/")
	_, err := apitest.Try(first, rpc.Server.DeleteKey, &tenurev1.DeleteKeyRequest{Name: "admin"})
	apitest.WantCode(t, err, connect.CodeFailedPrecondition, "last admin key")
	second := first.MustCreateKey("second", "admin")
	apitest.Must(first, rpc.Server.DeleteKey, &tenurev1.DeleteKeyRequest{Name: "admin"})

	apitest.Check(t, n.Close())
	n.start()
	n.awaitReady()
	testenv.Eventually(t, "a warning", func() bool { return strings.Contains(n.log(), "--admin-key-file is not used") })
	_, err = apitest.Try(c.callAs(n, c.key), rpc.Server.Status, &tenurev1.StatusRequest{})
	apitest.WantCode(t, err, connect.CodeUnauthenticated, "not known")
	if keys := apitest.Must(c.callAs(n, second), rpc.Server.ListKeys, &tenurev1.ListKeysRequest{}).Keys; len(keys) != 2 {
		t.Errorf("the keys are %v", keys)
	}
}

func TestAccessFromOtherSitesIsRefused(t *testing.T) {
	t.Parallel()
	a := startAPI(t)
	port := a.URL[strings.LastIndex(a.URL, ":"):]
	for _, c := range []struct {
		host, origin string
		want         int
	}{
		{"localhost" + port, "", http.StatusOK},
		{"[::1]" + port, "http://[::1]" + port, http.StatusOK},
		{"127.0.0.1" + port, a.URL, http.StatusOK},
		{"127.0.0.1" + port, "http://site.example", http.StatusForbidden},
		{"127.0.0.1" + port, "http://127.0.0.1:1", http.StatusForbidden},
		{"127.0.0.1" + port, "null", http.StatusForbidden},
		{"site.example" + port, "http://site.example" + port, http.StatusForbidden},
		{"localhost.site.example" + port, "", http.StatusForbidden},
	} {
		list := a.Post("LeaseService/List", "{}", "Host", c.host, "Origin", c.origin)
		scrape := a.Request(http.MethodGet, "/metrics", "", "Host", c.host, "Origin", c.origin)
		if list.Status != c.want || scrape.Status != c.want {
			t.Errorf("Host %q, Origin %q: %d and %d, want %d", c.host, c.origin, list.Status, scrape.Status, c.want)
		}
	}
	if list := a.Post("LeaseService/List", "{}", "Host", "upstream", "Sec-Tenure-Program", "1"); list.Status != http.StatusOK {
		t.Errorf("a program behind a proxy got %d", list.Status)
	}
	_, err := apitest.Try(a, rpc.Server.CreateKey, &tenurev1.CreateKeyRequest{Name: "takeover", Role: "admin"})
	apitest.WantCode(t, err, connect.CodeFailedPrecondition, "--admin-key-file")
}
