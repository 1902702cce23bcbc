//go:build unix

package e2e

import (
	"context"
	"errors"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1/tenurev1connect"
	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
	"github.com/tenure-lease/tenure/internal/transport/protocol"
)

// apiCaller calls one node with one key.
type apiCaller struct {
	rpc.Server
	t         *testing.T
	ctx       context.Context
	url       string
	transport *rpc.Transport
}

func callAs(t *testing.T, c *testcluster.Cluster, n *testcluster.Node, key string) *apiCaller {
	transport := rpc.NewTransport(rpc.Config{TLS: c.TLS, Key: key}, false)
	t.Cleanup(transport.Close)
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	return &apiCaller{t: t, ctx: ctx, url: n.URL(), transport: transport, Server: rpc.Server{
		LeaseServiceClient: tenurev1connect.NewLeaseServiceClient(transport, n.URL(), protocol.Uncompressed()),
		AdminServiceClient: tenurev1connect.NewAdminServiceClient(transport, n.URL(), protocol.Uncompressed()),
	}}
}

type apiMethod[Req, Res any] = func(rpc.Server, context.Context, *connect.Request[Req]) (*connect.Response[Res], error)

// apiTry makes a call, again if need be through an election that a busy machine has caused.
func apiTry[Req, Res any](a *apiCaller, method apiMethod[Req, Res], req *Req) (*Res, error) {
	for {
		res, err := method(a.Server, a.ctx, connect.NewRequest(req))
		if err == nil {
			return res.Msg, nil
		}
		if connect.CodeOf(err) != connect.CodeUnavailable || !connect.IsWireError(err) {
			return nil, err
		}
	}
}

func apiMust[Req, Res any](a *apiCaller, method apiMethod[Req, Res], req *Req) *Res {
	a.t.Helper()
	res, err := apiTry(a, method, req)
	if err != nil {
		a.t.Fatalf("%T %v: %v", req, req, err)
	}
	return res
}

func apiClaim(name, holder string) *tenurev1.AcquireRequest {
	return &tenurev1.AcquireRequest{Name: name, Holder: holder, Ttl: durationpb.New(time.Hour), RequestId: name + holder}
}

func (a *apiCaller) acquire(name, holder string) int64 {
	a.t.Helper()
	return apiMust(a, rpc.Server.Acquire, apiClaim(name, holder)).Lease.Token
}

func (a *apiCaller) release(name string, token int64) {
	a.t.Helper()
	apiMust(a, rpc.Server.Release, &tenurev1.ReleaseRequest{Name: name, Token: token})
}

// queue starts a claim that waits, and returns where its result will come.
func (a *apiCaller) queue(ctx context.Context, name, holder string) <-chan error {
	claim, result := apiClaim(name, holder), make(chan error, 1)
	claim.Wait = durationpb.New(time.Hour)
	go func() {
		_, err := a.Acquire(ctx, connect.NewRequest(claim))
		result <- err
	}()
	return result
}

func (a *apiCaller) awaitWaiters(name string, holders ...string) (waiters []*tenurev1.Waiter) {
	a.t.Helper()
	want := strings.Join(holders, " ")
	testenv.Eventually(a.t, "the line to be: "+want, func() bool {
		waiters, holders = apiMust(a, rpc.Server.Get, &tenurev1.GetRequest{Name: name}).Waiters, nil
		for _, w := range waiters {
			holders = append(holders, w.Holder)
		}
		return strings.Join(holders, " ") == want
	})
	return waiters
}

type apiReply struct {
	status int
	header http.Header
	body   string
}

// request sends raw HTTP. headers are names and values in turn.
func (a *apiCaller) request(method, path, body string, headers ...string) apiReply {
	a.t.Helper()
	req, err := http.NewRequestWithContext(a.ctx, method, a.url+path, strings.NewReader(body))
	apiCheck(a.t, err)
	req.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	req.Host = req.Header.Get("Host")
	res, err := a.transport.Do(req)
	apiCheck(a.t, err)
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	apiCheck(a.t, err)
	return apiReply{res.StatusCode, res.Header, string(text)}
}

func (a *apiCaller) post(method, body string, headers ...string) apiReply {
	a.t.Helper()
	return a.request(http.MethodPost, "/tenure.v1."+method, body, headers...)
}

// metric returns the value of one series, given as /metrics prints it.
func (a *apiCaller) metric(series string) float64 {
	a.t.Helper()
	match := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(series) + ` (\S+)$`).FindStringSubmatch(a.request(http.MethodGet, "/metrics", "").body)
	if match == nil {
		a.t.Fatalf("there is no metric %s", series)
	}
	value, err := strconv.ParseFloat(match[1], 64)
	apiCheck(a.t, err)
	return value
}

type apiBatchStream = connect.BidiStreamForClient[tenurev1.CallBatch, tenurev1.ReplyBatch]

func (a *apiCaller) openBatches() *apiBatchStream {
	stream := tenurev1connect.NewBatchServiceClient(a.transport, a.url, protocol.Uncompressed()).Calls(a.ctx)
	a.t.Cleanup(func() {
		_ = stream.CloseRequest()
		_ = stream.CloseResponse()
	})
	return stream
}

// batched makes one call on a stream of its own.
func (a *apiCaller) batched(call *tenurev1.Call) (*tenurev1.Reply, error) {
	stream := a.openBatches()
	_ = stream.Send(&tenurev1.CallBatch{Calls: []*tenurev1.Call{call}}) // Receive has the better error.
	for {
		batch, err := stream.Receive()
		if err != nil {
			return nil, err
		}
		for _, reply := range batch.Replies {
			if r := reply.GetRefusal(); r != nil {
				return nil, connect.NewError(connect.Code(r.Code), errors.New(r.Message))
			}
			return reply, nil
		}
	}
}

type apiWatch struct {
	t *testing.T
	*connect.ServerStreamForClient[tenurev1.WatchResponse]
}

func (a *apiCaller) watch(req *tenurev1.WatchRequest) apiWatch {
	a.t.Helper()
	stream, err := a.Watch(a.ctx, connect.NewRequest(req))
	apiCheck(a.t, err)
	return apiWatch{a.t, stream}
}

// next describes the next event that is not alive, or the code that ended the stream.
func (w apiWatch) next() string {
	for w.Receive() {
		if e := w.Msg(); e.Kind != tenurev1.WatchResponse_alive {
			return strings.Join(strings.Fields(e.Kind.String()+" "+e.Name+" "+e.Lease.GetHolder()+" "+e.End), " ")
		}
	}
	return connect.CodeOf(w.Err()).String()
}

func (w apiWatch) expect(events ...string) {
	w.t.Helper()
	for _, want := range events {
		if got := w.next(); got != want {
			w.t.Fatalf("the watch gave %q (%v), want %q", got, w.Err(), want)
		}
	}
}

func wantAPICode(t *testing.T, err error, code connect.Code, words string) {
	t.Helper()
	if err == nil || connect.CodeOf(err) != code || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v, want %v with %q", err, code, words)
	}
}

func refusalDetail(t *testing.T, err error) *tenurev1.Refusal {
	t.Helper()
	if refused, ok := errors.AsType[*connect.Error](err); ok && len(refused.Details()) == 1 {
		detail, err := refused.Details()[0].Value()
		apiCheck(t, err)
		return detail.(*tenurev1.Refusal)
	}
	t.Fatalf("%v has no Refusal", err)
	return nil
}

func apiCheck(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
