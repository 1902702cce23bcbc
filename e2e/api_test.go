//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
	"github.com/tenure-lease/tenure/internal/transport/protocol"
)

func startAPI(t *testing.T, flags ...string) *apiCaller {
	c := testcluster.Start(t, 1, flags...)
	return callAs(t, c, c.Nodes[0], "")
}

func TestAPIExamplesRunAsDocumented(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../docs/api.md")
	apiCheck(t, err)
	for program, install := range map[string]string{"curl": "apt-get install curl", "grpcurl": "go install github.com/fullstorydev/grpcurl/cmd/grpcurl@latest"} {
		t.Run(program, func(t *testing.T) {
			testenv.NeedFrom(t, program, install)
			a := startAPI(t)
			script := regexp.MustCompile("(?s)## With " + program + "\n\n```sh\n(.*?)```").FindSubmatch(page)[1]
			addr := strings.TrimPrefix(a.url, "http://")
			cmd := exec.CommandContext(a.ctx, "sh", "-ec", strings.ReplaceAll(string(script), "localhost:7420", addr))
			cmd.Env = append(os.Environ(), "no_proxy=*", "NO_PROXY=*")
			out, err := cmd.CombinedOutput()
			if err != nil || !regexp.MustCompile(`(?s)"holder": ?"host-a".*"released": ?true`).Match(out) {
				t.Fatalf("%v\n%s", err, out)
			}
		})
	}
}

func TestAPIJSON(t *testing.T) {
	t.Parallel()
	a := startAPI(t)
	cluster := apiMust(a, rpc.Server.Status, &tenurev1.StatusRequest{}).ClusterId
	for _, c := range []struct{ method, request, want string }{
		{"Get", `{"name":"free"}`, `{"waiters":[],"slots":[],"stale":false}`},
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
		reply := a.post("LeaseService/"+c.method, c.request)
		if !strings.Contains(reply.body, c.want) || reply.header.Get(protocol.ClusterHeader) != cluster {
			t.Errorf("%s %s: got %v, want %s from cluster %s", c.method, c.request, reply, c.want, cluster)
		}
	}
	if reply := a.request(http.MethodPost, "/grpc.health.v1.Health/Check", "{}"); !strings.Contains(reply.body, `"SERVING`) {
		t.Errorf("gRPC health: %v", reply)
	}
}

func TestAPIBadInputNamesTheField(t *testing.T) {
	t.Parallel()
	a := startAPI(t)
	long := func(n int) string { return strings.Repeat("x", n) }
	refused := func(reply apiReply, want string) {
		t.Helper()
		var got struct{ Code, Message string }
		_ = json.Unmarshal([]byte(reply.body), &got) // Anything else fails the comparison.
		if got.Code != "invalid_argument" || !strings.Contains(got.Message, want) || strings.Contains(got.Message, "\n") || len(got.Message) > 300 {
			t.Errorf("got %.400s, want one line with %q", reply.body, want)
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
		refused(a.post("LeaseService/"+c.method, c.request), c.want)
	}
	refused(a.post("LeaseService/Get", `{"name":"a"}`, "Content-Type", "application/x-www-form-urlencoded"), "Content-Type: application/json")
	refused(a.post("AdminService/Transfer", `{"name":"nobody"}`), "no member's: give one of")
	a.watch(&tenurev1.WatchRequest{Name: "a", Prefix: "b"}).expect("invalid_argument")

	for want, call := range map[string]*tenurev1.Call{
		"kind of call":  {},
		"name is empty": {Request: &tenurev1.Call_Acquire{}},
		"1 names and 0": {Request: &tenurev1.Call_RenewMany{RenewMany: &tenurev1.RenewMany{Names: []string{"a"}}}},
		"0 names: give": {Request: &tenurev1.Call_RenewMany{}},
		"token is -1":   {Request: &tenurev1.Call_Release{Release: &tenurev1.ReleaseRequest{Name: "a", Token: -1}}},
	} {
		_, err := a.batched(call)
		wantAPICode(t, err, connect.CodeInvalidArgument, want)
	}
	if left := apiMust(a, rpc.Server.List, &tenurev1.ListRequest{}).Leases; len(left) > 0 {
		t.Errorf("bad input left %v", left)
	}
}

func TestAPIRefusalsSayWhoAndUntilWhen(t *testing.T) {
	t.Parallel()
	a := startAPI(t)
	token := a.acquire("job", "A")
	_, err := apiTry(a, rpc.Server.Acquire, apiClaim("job", "B"))
	wantAPICode(t, err, connect.CodeAborted, `held by "A"`)
	if held := refusalDetail(t, err).Held; held.GetToken() != token {
		t.Errorf("the lease in the way is %v, want token %d", held, token)
	}

	apiMust(a, rpc.Server.Release, &tenurev1.ReleaseRequest{Name: "job", Token: token, Cooldown: durationpb.New(time.Hour)})
	_, err = apiTry(a, rpc.Server.Acquire, apiClaim("job", "B"))
	until := refusalDetail(t, err).Cooldown.GetUntil().AsTime()
	wantAPICode(t, err, connect.CodeAlreadyExists, until.Format(time.RFC3339))
	if left := time.Until(until); left < 55*time.Minute || left > 61*time.Minute {
		t.Errorf("a cooldown of an hour ends in %v", left)
	}
	if !apiMust(a, rpc.Server.Reset, &tenurev1.ResetRequest{Name: "job"}).GetEnded() {
		t.Error("Reset ended no cooldown")
	}
	a.acquire("job", "B")
}

func TestAPIHistoryAndRevokeThroughAFollower(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3)
	a := callAs(t, c, c.Others(c.Leader())[0], "")
	apiMust(a, rpc.Server.Release, &tenurev1.ReleaseRequest{Name: "job", Token: a.acquire("job", "A"), Note: "done"})
	b := a.acquire("job", "B")
	apiMust(a, rpc.Server.Revoke, &tenurev1.RevokeRequest{Name: "job", Token: b, Reason: "stuck", By: "pat"})
	_, err := apiTry(a, rpc.Server.Renew, &tenurev1.RenewRequest{Name: "job", Token: b})
	wantAPICode(t, err, connect.CodeFailedPrecondition, `by "pat": "stuck"`)
	_, err = apiTry(a, rpc.Server.Acquire, apiClaim("job", "C"))
	wantAPICode(t, err, connect.CodeAborted, `held by "B"`)
	a.release("job", b)
	apiMust(a, rpc.Server.Revoke, &tenurev1.RevokeRequest{Name: "job", Token: a.acquire("job", "C"), Reason: "gone", Force: true})
	a.acquire("job", "D")
	slot := apiClaim("job", "E")
	slot.Slots = 2
	apiMust(a, rpc.Server.Acquire, slot)

	want := []string{"E", "D", "C forced gone", "B revoked pat stuck", "A released done"}
	var tenures []*tenurev1.Tenure
	for _, size := range []int32{1, 2, 3, 0} {
		tenures = nil
		for req := (&tenurev1.HistoryRequest{Name: "job", PageSize: size}); ; {
			page := apiMust(a, rpc.Server.History, req)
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
	if then := apiMust(a, rpc.Server.History, &tenurev1.HistoryRequest{Name: "job", At: tenures[3].StartedAt}).Tenures; len(then) != 1 || then[0].Token != b {
		t.Errorf("at the start of B's tenure: %v", then)
	}
}

func TestAPIMetricsAreDocumentedAndAlertsUseThem(t *testing.T) {
	t.Parallel()
	c := testcluster.New(t, testcluster.Options{Nodes: 2, Secure: true})
	c.Start()
	a := callAs(t, c, c.Leader(), c.Key)
	a.acquire("secret-name", "A")
	var scrape string
	testenv.Eventually(t, "a grant and a peer's clock to show", func() bool {
		scrape = a.request(http.MethodGet, "/metrics", "").body
		return strings.Contains(scrape, "tenure_member_clock_offset_seconds{") && strings.Contains(scrape, "\ntenure_leases 1\n")
	})
	if strings.Contains(scrape, "secret-name") {
		t.Error("a lease's name is in the metrics")
	}
	page, err := os.ReadFile("../docs/monitoring.md")
	apiCheck(t, err)
	for _, m := range regexp.MustCompile(`# TYPE tenure_(\w+)`).FindAllStringSubmatch(scrape, -1) {
		if !strings.Contains(string(page), "`"+m[1]+"`") {
			t.Errorf("docs/monitoring.md lacks %s", m[1])
		}
	}
	const rulesFile = "../deploy/alerts.yml"
	rules, err := os.ReadFile(rulesFile)
	apiCheck(t, err)
	for _, name := range regexp.MustCompile(`tenure_\w+`).FindAllString(string(rules), -1) {
		if !strings.Contains(scrape, "# TYPE "+name+" ") {
			t.Errorf("an alert uses %s, which the server does not have", name)
		}
	}
	promtool := testenv.Need(t, "promtool", "prometheus")
	lint := exec.Command(promtool, "check", "metrics")
	lint.Stdin = strings.NewReader(scrape + "\n")
	for _, cmd := range []*exec.Cmd{lint, exec.Command(promtool, "check", "rules", rulesFile)} {
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%v: %v\n%s", cmd, err, out)
		}
	}
}

func TestServeFlagsReachTheCore(t *testing.T) {
	t.Parallel()
	const floor = 1 << 52
	a := startAPI(t, "--reads", "index", "--min-token", strconv.Itoa(floor))
	claim := apiClaim("job", "A")
	claim.Ttl = durationpb.New(lease.MaxMarkedTTL) // A longer one is renewed through the log.
	token := apiMust(a, rpc.Server.Acquire, claim).Lease.Token
	if token <= floor {
		t.Errorf("token %d is not above --min-token", token)
	}
	before := a.metric("tenure_index_reads_total")
	apiMust(a, rpc.Server.Get, &tenurev1.GetRequest{Name: "job", Consistency: tenurev1.Consistency_lease})
	apiMust(a, rpc.Server.Renew, &tenurev1.RenewRequest{Name: "job", Token: token})
	testenv.Eventually(t, "both to count as index reads", func() bool {
		return a.metric("tenure_memory_renewals_total") > 0 && a.metric("tenure_index_reads_total") >= before+2
	})
	if used := a.metric("tenure_lease_reads_total"); used != 0 {
		t.Errorf("the leader lease was used %v times", used)
	}
}
