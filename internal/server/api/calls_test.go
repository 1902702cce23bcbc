package api_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/testing/apitest"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
	"github.com/tenure-lease/tenure/internal/transport/protocol"
)

func TestExamplesRunAsDocumented(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../../docs/api.md")
	apitest.Check(t, err)
	for program, install := range map[string]string{"curl": "apt-get install curl", "grpcurl": "go install github.com/fullstorydev/grpcurl/cmd/grpcurl@latest"} {
		t.Run(program, func(t *testing.T) {
			testenv.NeedFrom(t, program, install)
			a := startAPI(t)
			script := regexp.MustCompile("(?s)## With " + program + "\n\n```sh\n(.*?)```").FindSubmatch(page)[1]
			addr := strings.TrimPrefix(a.URL, "http://")
			cmd := exec.CommandContext(a.Ctx, "sh", "-ec", strings.ReplaceAll(string(script), "localhost:7420", addr))
			cmd.Env = append(os.Environ(), "no_proxy=*", "NO_PROXY=*")
			out, err := cmd.CombinedOutput()
			if err != nil || !regexp.MustCompile(`(?s)"holder": ?"host-a".*"released": ?true`).Match(out) {
				t.Fatalf("%v\n%s", err, out)
			}
		})
	}
}

func TestJSON(t *testing.T) {
	t.Parallel()
	a := startAPI(t)
	cluster := apitest.Must(a, rpc.Server.Status, &tenurev1.StatusRequest{}).ClusterId
	for _, c := range []struct{ method, request, want string }{
		{"Get", `{"name":"free"}`, `{"waiters":[],"slots":[],"stale":false,"readers":[]}`},
		{"Get", `{"name":"free","consistency":"stale"}`, `"stale":true`},
		{"List", ``, `{"leases":[],"nextPageToken":"","stale":false}`},
		{"History", `{"name":"free"}`, `{"tenures":[],"nextPageToken":""}`},
		{"Release", `{"name":"free","token":7}`, `{"released":false}`},
		{"Reset", `{"name":"free"}`, `{"ended":false}`},
		{"Acquire", `{"name":"x","ttl":"600s","holder":"<a>","value":"é","request_id":"r"}`, `"holder":"<a>","value":"é","ttl":"600s"`},
		{"Acquire", `{"name":"x","ttl":"600s"}`, `{"code":"aborted","message":"x is held by \"\u003ca\u003e\"`},
		{"Renew", `{"name":"x","token":"7"}`, `{"code":"failed_precondition"`},
		{"Release", `{"name":"x","requestId":"r"}`, `{"released":true}`},
	} {
		reply := a.Post("LeaseService/"+c.method, c.request)
		if !strings.Contains(reply.Body, c.want) || reply.Header.Get(protocol.ClusterHeader) != cluster {
			t.Errorf("%s %s: got %v, want %s from cluster %s", c.method, c.request, reply, c.want, cluster)
		}
	}
	if reply := a.Request(http.MethodPost, "/grpc.health.v1.Health/Check", "{}"); !strings.Contains(reply.Body, `"SERVING`) {
		t.Errorf("gRPC health: %v", reply)
	}
}

func TestBadInputNamesTheField(t *testing.T) {
	t.Parallel()
	a := startAPI(t)
	long := func(n int) string { return strings.Repeat("x", n) }
	refused := func(reply apitest.Reply, want string) {
		t.Helper()
		var got struct{ Code, Message string }
		_ = json.Unmarshal([]byte(reply.Body), &got) // Anything else fails the comparison.
		if got.Code != "invalid_argument" || !strings.Contains(got.Message, want) || strings.Contains(got.Message, "\n") || len(got.Message) > 300 {
			t.Errorf("got %.400s, want one line with %q", reply.Body, want)
		}
	}
	for _, c := range []struct{ method, request, want string }{
		{"Acquire", `{"ttl":"10s"}`, "name is empty"},
		{"Acquire", `{"name":"` + long(513) + `","ttl":"10s"}`, "name is 513 bytes long"},
		{"Acquire", `{"name":"a\nb","ttl":"10s"}`, "control character"},
		{"Acquire", `{"name":"a#1","ttl":"10s"}`, "contains #"},
		{"Acquire", "{\"name\":\"\xff\",\"ttl\":\"10s\"}", "give UTF-8 text"},
		{"Acquire", `{"name":"a"}`, "ttl is missing"},
		{"Acquire", `{"name":"a","ttl":10}`, `ttl is 10: give seconds in quotes`},
		{"Acquire", `{"name":"a","ttl":"500ms"}`, `ttl is "500ms": give seconds in quotes, ending in s, such as "10s" or "0.5s"`},
		{"Acquire", `{"name":"a","ttl":"0.05s"}`, "ttl is 50ms"},
		{"Acquire", `{"name":"a","ttl":"315576000000s"}`, "ttl is"},
		{"Acquire", `{"name":"a","ttl":"10s","hodler":"h"}`, `"hodler" is unknown: this call takes name, ttl, holder`},
		{"Acquire", `{"name":"a","ttl":"10s","value":"` + long(4097) + `"}`, "value is 4097 bytes long"},
		{"Acquire", `{"name":"a","ttl":"10s","value":{"a":` + "\n" + `1}}`, `value is {"a": 1}: give UTF-8 text`},
		{"Acquire", `{"name":"a","ttl":"10s","value":"` + long(5<<20) + `"}`, "the limit is 4 MiB"},
		{"Acquire", `{"name":"a","ttl":"10s","holder":"` + long(257) + `"}`, "holder is 257 bytes"},
		{"Acquire", `{"name":"a","ttl":"10s","requestId":"` + long(257) + `"}`, "requestId is 257 bytes"},
		{"Acquire", `{"name":"a","ttl":"10s","slots":1025}`, "slots is 1025"},
		{"Acquire", `{"name":"a","ttl":"10s","wait":"-1s"}`, "wait is -1s"},
		{"Acquire", `{"name":"a","ttl":"10s","wait":"1s","waited":"315576000000s"}`, "waited is"},
		{"Acquire", `{"name":"a","name":"b"}`, `duplicate field "name"`},
		{"Acquire", `{"name":"a",}`, "the body is not JSON"},
		{"Acquire", `[]`, "not a JSON object"},
		{"Renew", `{"name":"a","token":"abc"}`, `token is "abc": give the whole number`},
		{"Renew", `{"name":"a"}`, "token is 0"},
		{"Check", `{"name":"a","token":9007199254740992}`, "token is 9007199254740992"},
		{"Release", `{"name":"a"}`, "token is missing"},
		{"Release", `{"name":"a#0","token":1,"cooldown":"1s"}`, "slots have no cooldown"},
		{"Release", `{"name":"a","token":1,"cooldown":"-1s"}`, "cooldown is -1s"},
		{"Get", `{"name":"a","consistency":"strong"}`, `give "lease", "index" or "stale"`},
		{"Get", `{"name":"a","consistency":9}`, "consistency is unknown"},
		{"List", `{"pageSize":1001}`, "pageSize is 1001"},
		{"List", `{"pageToken":"?"}`, "pageToken is not"},
		{"List", `{"prefix":"\u001b"}`, "prefix"},
		{"History", `{"name":"a","at":"02:14"}`, "RFC 3339"},
		{"History", `{"name":"a","pageToken":"1-2-3"}`, "pageToken is not"},
		{"Revoke", `{"name":"a","token":1}`, "reason is empty"},
		{"Reset", `{}`, "name is empty"},
	} {
		refused(a.Post("LeaseService/"+c.method, c.request), c.want)
	}
	refused(a.Post("LeaseService/Get", `{"name":"a"}`, "Content-Type", "application/x-www-form-urlencoded"), "Content-Type: application/json")
	refused(a.Post("AdminService/Transfer", `{"name":"nobody"}`), "no member's: give one of")
	a.OpenWatch(&tenurev1.WatchRequest{Name: "a", Prefix: "b"}).Expect("invalid_argument")

	for want, call := range map[string]*tenurev1.Call{
		"kind of call":  {},
		"name is empty": {Request: &tenurev1.Call_Acquire{}},
		"1 names and 0": {Request: &tenurev1.Call_RenewMany{RenewMany: &tenurev1.RenewMany{Names: []string{"a"}}}},
		"0 names: give": {Request: &tenurev1.Call_RenewMany{}},
		"token is -1":   {Request: &tenurev1.Call_Release{Release: &tenurev1.ReleaseRequest{Name: "a", Token: -1}}},
	} {
		_, err := a.Batched(call)
		apitest.WantCode(t, err, connect.CodeInvalidArgument, want)
	}
	if left := apitest.Must(a, rpc.Server.List, &tenurev1.ListRequest{}).Leases; len(left) > 0 {
		t.Errorf("bad input left %v", left)
	}
}

func TestRefusalsSayWhoAndUntilWhen(t *testing.T) {
	t.Parallel()
	a := startAPI(t)
	token := a.MustAcquire("job", "A")
	_, err := apitest.Try(a, rpc.Server.Acquire, apitest.Claim("job", "B"))
	apitest.WantCode(t, err, connect.CodeAborted, `held by "A"`)
	if held := apitest.Refusal(t, err).Held; held.GetToken() != token {
		t.Errorf("the lease in the way is %v, want token %d", held, token)
	}

	apitest.Must(a, rpc.Server.Release, &tenurev1.ReleaseRequest{Name: "job", Token: token, Cooldown: durationpb.New(time.Hour)})
	_, err = apitest.Try(a, rpc.Server.Acquire, apitest.Claim("job", "B"))
	until := apitest.Refusal(t, err).Cooldown.GetUntil().AsTime()
	apitest.WantCode(t, err, connect.CodeAlreadyExists, until.Format(time.RFC3339))
	if left := time.Until(until); left < 55*time.Minute || left > 61*time.Minute {
		t.Errorf("a cooldown of an hour ends in %v", left)
	}
	if !apitest.Must(a, rpc.Server.Reset, &tenurev1.ResetRequest{Name: "job"}).GetEnded() {
		t.Error("Reset ended no cooldown")
	}
	a.MustAcquire("job", "B")
}

func TestHistoryAndRevokeThroughAFollower(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clusterOptions{nodes: 3})
	_, follower := c.roles()
	a := c.callAs(follower, "")
	apitest.Must(a, rpc.Server.Release, &tenurev1.ReleaseRequest{Name: "job", Token: a.MustAcquire("job", "A"), Note: "done"})
	b := a.MustAcquire("job", "B")
	apitest.Must(a, rpc.Server.Revoke, &tenurev1.RevokeRequest{Name: "job", Token: b, Reason: "stuck", By: "pat"})
	_, err := apitest.Try(a, rpc.Server.Renew, &tenurev1.RenewRequest{Name: "job", Token: b})
	apitest.WantCode(t, err, connect.CodeFailedPrecondition, `by "pat": "stuck"`)
	_, err = apitest.Try(a, rpc.Server.Acquire, apitest.Claim("job", "C"))
	apitest.WantCode(t, err, connect.CodeAborted, `held by "B"`)
	a.MustRelease("job", b)
	apitest.Must(a, rpc.Server.Revoke, &tenurev1.RevokeRequest{Name: "job", Token: a.MustAcquire("job", "C"), Reason: "gone", Force: true})
	a.MustAcquire("job", "D")
	slot := apitest.Claim("job", "E")
	slot.Slots = 2
	apitest.Must(a, rpc.Server.Acquire, slot)

	want := []string{"E", "D", "C forced gone", "B revoked pat stuck", "A released done"}
	var tenures []*tenurev1.Tenure
	for _, size := range []int32{1, 2, 3, 0} {
		tenures = nil
		for req := (&tenurev1.HistoryRequest{Name: "job", PageSize: size}); ; {
			page := apitest.Must(a, rpc.Server.History, req)
			tenures = append(tenures, page.Tenures...)
			if req.PageToken = page.NextPageToken; req.PageToken == "" {
				break
			}
		}
		var got []string
		for _, x := range tenures {
			got = append(got, strings.Join(strings.Fields(fmt.Sprintln(x.Holder, x.End, x.Note, x.RevokedBy, x.Reason)), " "))
		}
		if !slices.Equal(got, want) {
			t.Fatalf("in pages of %d, history is %q, want %q", size, got, want)
		}
	}
	if then := apitest.Must(a, rpc.Server.History, &tenurev1.HistoryRequest{Name: "job", At: tenures[3].StartedAt}).Tenures; len(then) != 1 || then[0].Token != b {
		t.Errorf("at the start of B's tenure: %v", then)
	}
}
