package api_test

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/testing/apitest"
	"github.com/tenure-lease/tenure/internal/transport/protocol"
)

func TestPollAndRenewManyGoFromNodeToNode(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clusterOptions{nodes: 3, ranges: 3})
	var callers []*apitest.Caller
	for _, n := range c.nodes {
		callers = append(callers, c.callAs(n, ""))
	}
	var cursor string
	var turn int
	held := map[string]int64{}
	// Leaders may still be spreading out, which resets a watcher.
	pollUntil := func(want map[string]int64) {
		t.Helper()
		for !maps.Equal(held, want) {
			turn++
			res := apitest.Must(callers[turn%len(callers)], rpc.Server.Poll, &tenurev1.PollRequest{Prefix: "job/", Cursor: cursor})
			if cursor = res.Cursor; len(res.Events) == 0 {
				t.Fatalf("the wait ran out at %v, short of %v", held, want)
			}
			for _, e := range res.Events {
				switch {
				case e.Kind == tenurev1.WatchResponse_reset:
					clear(held)
				case e.Kind == tenurev1.WatchResponse_vacant && e.End == "released":
					delete(held, e.Name)
				case e.Lease != nil:
					held[e.Name] = e.Lease.Token
				}
			}
		}
	}
	want := map[string]int64{}
	for _, name := range []string{"job/a", "job/b", "job/c", "job/d"} {
		want[name] = callers[0].MustAcquire(name, "holder")
		pollUntil(want)
	}
	body := fmt.Sprintf(`{"leases":[{"name":"job/a","token":%d},{"name":"","token":1},{"name":"job/b","token":"%d"}]}`, want["job/a"], want["job/b"])
	callers[0].MustRelease("job/b", want["job/b"])
	delete(want, "job/b")
	pollUntil(want)
	for _, a := range callers {
		reply := a.Post("LeaseService/RenewMany", body)
		if got := regexp.MustCompile(`"renewed":\w+,"code":"\w+"`).FindAllString(reply.Body, -1); !slices.Equal(got, []string{
			`"renewed":true,"code":"ok"`, `"renewed":false,"code":"invalid_argument"`, `"renewed":false,"code":"failed_precondition"`,
		}) {
			t.Errorf("got %s", reply.Body)
		}
	}
}

func TestUnaryCallsCarryHybridTime(t *testing.T) {
	t.Parallel()
	a := startAPI(t)
	ahead := time.Now().Add(400 * time.Millisecond).Truncate(time.Microsecond)
	req := connect.NewRequest(apitest.Claim("job", "first"))
	req.Header().Set(protocol.HLCHeader, strconv.FormatInt(ahead.UnixMicro(), 10))
	res, err := a.Acquire(a.Ctx, req)
	apitest.Check(t, err)
	if at := res.Msg.Lease.AcquiredAt.AsTime(); at.Before(ahead) {
		t.Errorf("the grant is dated %v, before %v", at, ahead)
	}
	_, err = a.Acquire(a.Ctx, connect.NewRequest(apitest.Claim("job", "second")))
	refused, _ := errors.AsType[*connect.Error](err)
	for _, header := range []http.Header{res.Header(), refused.Meta()} {
		if hlc, _ := strconv.ParseInt(header.Get(protocol.HLCHeader), 10, 64); hlc < ahead.UnixMicro() || header.Get(protocol.ClusterHeader) == "" {
			t.Errorf("the headers are %v", header)
		}
	}
}
