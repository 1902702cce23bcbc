//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// startGuarded starts a cluster whose nodes have no chronyc to run for Diagnose.
func startGuarded(t *testing.T, nodes int) *testcluster.Cluster {
	testcluster.Binary(t)
	t.Setenv("PATH", t.TempDir())
	c := testcluster.New(t, testcluster.Options{Nodes: nodes, Secure: true, Flags: calmTimeout})
	c.Start()
	return c
}

func (a *apiCaller) createKey(name, role string, prefixes ...string) string {
	a.t.Helper()
	return apiMust(a, rpc.Server.CreateKey, &tenurev1.CreateKeyRequest{Name: name, Role: role, Prefixes: prefixes}).Secret
}

// guardedCall is one way in. It returns the HTTP status of its result, or one like it.
type guardedCall struct {
	name string
	// allowed lists the keys that may make it.
	allowed string
	make    func(*apiCaller) int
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

func guardedCalls() []guardedCall {
	const (
		root    = "root"
		admins  = root + " admin-in"
		holders = admins + " hold hold-in"
		readers = holders + " read read-in"
		anyKey  = readers + " admin-out"
	)
	unary := func(method, body, allowed string) guardedCall {
		return guardedCall{method, allowed, func(a *apiCaller) int { return a.post(method, body).status }}
	}
	get := func(path, allowed string) guardedCall {
		return guardedCall{path, allowed, func(a *apiCaller) int { return a.request(http.MethodGet, path, "").status }}
	}
	batched := func(call *tenurev1.Call, allowed string) guardedCall {
		return guardedCall{fmt.Sprintf("%T", call.Request), allowed, func(a *apiCaller) int {
			_, err := a.batched(call)
			return statusLike(err)
		}}
	}
	watch := func(req *tenurev1.WatchRequest) guardedCall {
		return guardedCall{"Watch " + req.String(), readers, func(a *apiCaller) int {
			w := a.watch(req)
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
		unary("LeaseService/Get", `{"name":"in/x","consistency":"stale"}`, readers),
		unary("LeaseService/List", `{"prefix":"in/"}`, readers),
		unary("LeaseService/History", `{"name":"in/x"}`, readers),
		unary("LeaseService/Revoke", `{"name":"in/x","token":1,"reason":"r"}`, admins),
		unary("LeaseService/Reset", `{"name":"in/x"}`, admins),
		watch(&tenurev1.WatchRequest{Name: "in/x"}),
		watch(&tenurev1.WatchRequest{Prefix: "in/"}),
		batched(&tenurev1.Call{Request: &tenurev1.Call_Acquire{Acquire: apiClaim("in/a", "h")}}, holders),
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
		unary("AdminService/DeleteKey", `{"name":"made"}`, root),
		{"Backup", root, func(a *apiCaller) int {
			stream, err := a.Backup(a.ctx, connect.NewRequest(&tenurev1.BackupRequest{}))
			apiCheck(a.t, err)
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
	c := startGuarded(t, 3)
	leader := c.Leader()
	root := callAs(t, c, leader, c.Key)
	secrets := map[string]string{
		"none": "", "wrong": "not-a-key-of-this-cluster", "root": c.Key,
		"read": root.createKey("read", "read"), "read-in": root.createKey("read-in", "read", "in/"),
		"hold": root.createKey("hold", "hold"), "hold-in": root.createKey("hold-in", "hold", "also/", "in/"),
		"admin-in": root.createKey("admin-in", "admin", "in/"), "admin-out": root.createKey("admin-out", "admin", "out/"),
	}
	for _, n := range []*testcluster.Node{leader, c.Others(leader)[0]} {
		apiMust(callAs(t, c, n, c.Key), rpc.Server.ListKeys, &tenurev1.ListKeysRequest{}) // The node catches up for this.
		for key, secret := range secrets {
			a := callAs(t, c, n, secret)
			for _, call := range guardedCalls() {
				want := http.StatusForbidden
				if strings.Contains(" "+call.allowed+" ", " "+key+" ") {
					want = http.StatusOK
				} else if key == "none" || key == "wrong" {
					want = http.StatusUnauthorized
				}
				got := call.make(a)
				if got == http.StatusBadRequest || got == http.StatusConflict {
					got = http.StatusOK // It was let in, and then refused on its merits.
				}
				if got != want {
					t.Errorf("%s with the key %q at %s: %d, want %d", call.name, key, n.Name, got, want)
				}
			}
		}
	}
	for _, report := range apiMust(root, rpc.Server.Diagnose, &tenurev1.DiagnoseRequest{}).Nodes {
		if report.Error != "" || report.Status.GetAnsweredBy() != report.Name {
			t.Errorf("the report on %s is %v", report.Name, report)
		}
	}
	for key, secret := range secrets {
		for _, n := range c.Nodes {
			if secret != "" && strings.Contains(n.Log(), secret) {
				t.Errorf("the secret of %q is in the log of %s", key, n.Name)
			}
		}
	}
}

func TestAccessIsNarrowedAndEndsWithTheKey(t *testing.T) {
	c := startGuarded(t, 3)
	follower := c.Others(c.Leader())[0]
	root := callAs(t, c, follower, c.Key)
	mine := callAs(t, c, follower, root.createKey("mine", "hold", "a/", "c/"))
	other := callAs(t, c, follower, root.createKey("other", "hold"))
	token := other.acquire("a/1", "other")
	other.acquire("b/1", "other")
	mine.acquire("c/1", "mine")

	_, err := apiTry(mine, rpc.Server.Release, &tenurev1.ReleaseRequest{Name: "a/1", Token: token})
	wantAPICode(t, err, connect.CodePermissionDenied, "another key")
	_, err = apiTry(mine, rpc.Server.Renew, &tenurev1.RenewRequest{Name: "a/1", Token: token})
	wantAPICode(t, err, connect.CodePermissionDenied, "another key")
	if got := apiMust(mine, rpc.Server.List, &tenurev1.ListRequest{}).Leases; len(got) != 2 || got[0].Name != "a/1" || got[1].Name != "c/1" {
		t.Errorf("a key for a/ and c/ lists %v", got)
	}
	w := mine.watch(&tenurev1.WatchRequest{})
	w.expect("present a/1 other", "present c/1 mine", "synced")
	other.acquire("b/2", "other")
	apiMust(root, rpc.Server.Revoke, &tenurev1.RevokeRequest{Name: "a/1", Token: token, Reason: "why", By: "someone else"})
	w.expect("revoked a/1 other")
	if by := apiMust(root, rpc.Server.History, &tenurev1.HistoryRequest{Name: "a/1"}).Tenures[0].RevokedBy; by != "admin" {
		t.Errorf("the revocation is recorded as by %q", by)
	}

	waiter := mine.queue(mine.ctx, "a/1", "unary")
	root.awaitWaiters("a/1", "unary")
	claim := apiClaim("a/1", "batched")
	claim.Wait = claim.Ttl
	stream := mine.openBatches()
	apiCheck(t, stream.Send(&tenurev1.CallBatch{Calls: []*tenurev1.Call{{Request: &tenurev1.Call_Acquire{Acquire: claim}}}}))
	root.awaitWaiters("a/1", "unary", "batched")

	apiMust(root, rpc.Server.DeleteKey, &tenurev1.DeleteKeyRequest{Name: "mine"})
	w.expect("unauthenticated")
	wantAPICode(t, <-waiter, connect.CodeUnauthenticated, "deleted")
	for err = nil; err == nil; {
		_, err = stream.Receive()
	}
	wantAPICode(t, err, connect.CodeUnauthenticated, "deleted")
	root.awaitWaiters("a/1")
}

func TestAccessFirstKeyStaysDeleted(t *testing.T) {
	c := startGuarded(t, 1)
	n := c.Nodes[0]
	first := callAs(t, c, n, c.Key)
	first.createKey("partial", "admin", "a/")
	_, err := apiTry(first, rpc.Server.DeleteKey, &tenurev1.DeleteKeyRequest{Name: "admin"})
	wantAPICode(t, err, connect.CodeFailedPrecondition, "last admin key")
	second := first.createKey("second", "admin")
	apiMust(first, rpc.Server.DeleteKey, &tenurev1.DeleteKeyRequest{Name: "admin"})

	n.Restart()
	testenv.Eventually(t, "a warning", func() bool { return strings.Contains(n.Log(), "--admin-key-file is not used") })
	_, err = apiTry(callAs(t, c, n, c.Key), rpc.Server.Status, &tenurev1.StatusRequest{})
	wantAPICode(t, err, connect.CodeUnauthenticated, "not known")
	if keys := apiMust(callAs(t, c, n, second), rpc.Server.ListKeys, &tenurev1.ListKeysRequest{}).Keys; len(keys) != 2 {
		t.Errorf("the keys are %v", keys)
	}
}

func TestAccessAfterARestartWithNoMajority(t *testing.T) {
	c := startGuarded(t, 3)
	n := c.Leader()
	first, other := callAs(t, c, n, c.Key), c.Others(n)[0]
	second := first.createKey("second", "admin")
	apiMust(first, rpc.Server.DeleteKey, &tenurev1.DeleteKeyRequest{Name: "admin"})
	for _, each := range c.Nodes {
		each.Kill()
	}

	// Its snapshot has no keys, and nobody can tell it how much of its log is committed.
	n.Start()
	status := func(key string) int { return callAs(t, c, n, key).post("AdminService/Status", "{}").status }
	testenv.Eventually(t, "the node to serve", func() bool { code, body := n.Get("/readyz"); return code != 0 && strings.HasPrefix(body, "leader") })
	for key, want := range map[string]int{second: http.StatusOK, "": http.StatusUnauthorized, c.Key: http.StatusServiceUnavailable} {
		if got := status(key); got != want {
			t.Errorf("key %.8q: got status %d, want %d", key, got, want)
		}
	}

	other.Start()
	testenv.Eventually(t, "the deleted key to be refused for good", func() bool { return status(c.Key) == http.StatusUnauthorized })
}

func TestAccessFromOtherSitesIsRefused(t *testing.T) {
	t.Parallel()
	a := startAPI(t)
	port := a.url[strings.LastIndex(a.url, ":"):]
	for _, c := range []struct {
		host, origin string
		want         int
	}{
		{"localhost" + port, "", http.StatusOK},
		{"[::1]" + port, "http://[::1]" + port, http.StatusOK},
		{"127.0.0.1" + port, a.url, http.StatusOK},
		{"127.0.0.1" + port, "http://site.example", http.StatusForbidden},
		{"127.0.0.1" + port, "http://127.0.0.1:1", http.StatusForbidden},
		{"127.0.0.1" + port, "null", http.StatusForbidden},
		{"site.example" + port, "http://site.example" + port, http.StatusForbidden},
		{"localhost.site.example" + port, "", http.StatusForbidden},
	} {
		list := a.post("LeaseService/List", "{}", "Host", c.host, "Origin", c.origin)
		scrape := a.request(http.MethodGet, "/metrics", "", "Host", c.host, "Origin", c.origin)
		if list.status != c.want || scrape.status != c.want {
			t.Errorf("Host %q, Origin %q: %d and %d, want %d", c.host, c.origin, list.status, scrape.status, c.want)
		}
	}
	_, err := apiTry(a, rpc.Server.CreateKey, &tenurev1.CreateKeyRequest{Name: "takeover", Role: "admin"})
	wantAPICode(t, err, connect.CodeFailedPrecondition, "--admin-key-file")
}
