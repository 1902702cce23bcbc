// Package apitest calls one node of a test, by every protocol and with no client in between.
package apitest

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
	"github.com/tenure-lease/tenure/internal/testing/testenv"
	"github.com/tenure-lease/tenure/internal/transport/protocol"
)

// Caller calls one node with one key.
type Caller struct {
	rpc.Server
	t *testing.T
	// Ctx ends with the test, or after three minutes.
	Ctx       context.Context
	URL       string
	transport *rpc.Transport
}

// New returns a caller of the node at url, with the TLS settings and key of config.
func New(t *testing.T, url string, config rpc.Config) *Caller {
	transport := rpc.NewTransport(config, false)
	t.Cleanup(transport.Close)
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	return &Caller{t: t, Ctx: ctx, URL: url, transport: transport, Server: rpc.Server{
		LeaseServiceClient: tenurev1connect.NewLeaseServiceClient(transport, url, protocol.Uncompressed()),
		AdminServiceClient: tenurev1connect.NewAdminServiceClient(transport, url, protocol.Uncompressed()),
	}}
}

// Method is a unary call, such as rpc.Server.Get.
type Method[Req, Res any] = func(rpc.Server, context.Context, *connect.Request[Req]) (*connect.Response[Res], error)

// Try makes a call, again if need be through an election that a busy machine has caused.
func Try[Req, Res any](a *Caller, method Method[Req, Res], req *Req) (*Res, error) {
	for {
		res, err := method(a.Server, a.Ctx, connect.NewRequest(req))
		if err == nil {
			return res.Msg, nil
		}
		if connect.CodeOf(err) != connect.CodeUnavailable || !connect.IsWireError(err) {
			return nil, err
		}
	}
}

// Must makes a call that has to succeed.
func Must[Req, Res any](a *Caller, method Method[Req, Res], req *Req) *Res {
	a.t.Helper()
	res, err := Try(a, method, req)
	if err != nil {
		a.t.Fatalf("%T %v: %v", req, req, err)
	}
	return res
}

// Claim asks for name for an hour, with a request id that makes a retry safe.
func Claim(name, holder string) *tenurev1.AcquireRequest {
	return &tenurev1.AcquireRequest{Name: name, Holder: holder, Ttl: durationpb.New(time.Hour), RequestId: name + holder}
}

// MustAcquire returns the token.
func (a *Caller) MustAcquire(name, holder string) int64 {
	a.t.Helper()
	return Must(a, rpc.Server.Acquire, Claim(name, holder)).Lease.Token
}

// MustRelease ends a lease.
func (a *Caller) MustRelease(name string, token int64) {
	a.t.Helper()
	Must(a, rpc.Server.Release, &tenurev1.ReleaseRequest{Name: name, Token: token})
}

// Queue starts a claim that waits, and returns where its result will come.
func (a *Caller) Queue(ctx context.Context, name, holder string) <-chan error {
	claim, result := Claim(name, holder), make(chan error, 1)
	claim.Wait = durationpb.New(time.Hour)
	go func() {
		_, err := a.Acquire(ctx, connect.NewRequest(claim))
		result <- err
	}()
	return result
}

// AwaitWaiters waits until the line for name is holders, in that order.
func (a *Caller) AwaitWaiters(name string, holders ...string) (waiters []*tenurev1.Waiter) {
	a.t.Helper()
	want := strings.Join(holders, " ")
	testenv.Eventually(a.t, "the line to be: "+want, func() bool {
		waiters, holders = Must(a, rpc.Server.Get, &tenurev1.GetRequest{Name: name}).Waiters, nil
		for _, w := range waiters {
			holders = append(holders, w.Holder)
		}
		return strings.Join(holders, " ") == want
	})
	return waiters
}

// Reply is the answer to raw HTTP.
type Reply struct {
	Status int
	Header http.Header
	Body   string
}

// Request sends raw HTTP. headers are names and values in turn.
func (a *Caller) Request(method, path, body string, headers ...string) Reply {
	a.t.Helper()
	req, err := http.NewRequestWithContext(a.Ctx, method, a.URL+path, strings.NewReader(body))
	Check(a.t, err)
	req.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	req.Host = req.Header.Get("Host")
	res, err := a.transport.Do(req)
	Check(a.t, err)
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	Check(a.t, err)
	return Reply{res.StatusCode, res.Header, string(text)}
}

// Post sends JSON to a method such as LeaseService/Get.
func (a *Caller) Post(method, body string, headers ...string) Reply {
	a.t.Helper()
	return a.Request(http.MethodPost, "/tenure.v1."+method, body, headers...)
}

// Metric returns the value of one series, given as /metrics prints it.
func (a *Caller) Metric(series string) float64 {
	a.t.Helper()
	match := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(series) + ` (\S+)$`).FindStringSubmatch(a.Request(http.MethodGet, "/metrics", "").Body)
	if match == nil {
		a.t.Fatalf("there is no metric %s", series)
	}
	value, err := strconv.ParseFloat(match[1], 64)
	Check(a.t, err)
	return value
}

// BatchStream is the stream that the Go client uses.
type BatchStream = connect.BidiStreamForClient[tenurev1.CallBatch, tenurev1.ReplyBatch]

// OpenBatches opens a stream that ends with the test.
func (a *Caller) OpenBatches() *BatchStream {
	stream := tenurev1connect.NewBatchServiceClient(a.transport, a.URL, protocol.Uncompressed()).Calls(a.Ctx)
	a.t.Cleanup(func() {
		_ = stream.CloseRequest()
		_ = stream.CloseResponse()
	})
	return stream
}

// Batched makes one call on a stream of its own.
func (a *Caller) Batched(call *tenurev1.Call) (*tenurev1.Reply, error) {
	stream := a.OpenBatches()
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

// Watch is an open watch.
type Watch struct {
	t *testing.T
	*connect.ServerStreamForClient[tenurev1.WatchResponse]
}

// OpenWatch starts a watch.
func (a *Caller) OpenWatch(req *tenurev1.WatchRequest) Watch {
	a.t.Helper()
	stream, err := a.Watch(a.Ctx, connect.NewRequest(req))
	Check(a.t, err)
	return Watch{a.t, stream}
}

// Next describes the next event that is not alive, or the code that ended the stream.
func (w Watch) Next() string {
	for w.Receive() {
		if e := w.Msg(); e.Kind != tenurev1.WatchResponse_alive {
			return strings.Join(strings.Fields(e.Kind.String()+" "+e.Name+" "+e.Lease.GetHolder()+" "+e.End), " ")
		}
	}
	return connect.CodeOf(w.Err()).String()
}

// Expect requires the next events to be these, as Next describes them.
func (w Watch) Expect(events ...string) {
	w.t.Helper()
	for _, want := range events {
		if got := w.Next(); got != want {
			w.t.Fatalf("the watch gave %q (%v), want %q", got, w.Err(), want)
		}
	}
}

// WantCode requires an error with code, whose message has words.
func WantCode(t *testing.T, err error, code connect.Code, words string) {
	t.Helper()
	if err == nil || connect.CodeOf(err) != code || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v, want %v with %q", err, code, words)
	}
}

// Refusal returns the detail that err must have.
func Refusal(t *testing.T, err error) *tenurev1.Refusal {
	t.Helper()
	if refused, ok := errors.AsType[*connect.Error](err); ok && len(refused.Details()) == 1 {
		detail, err := refused.Details()[0].Value()
		Check(t, err)
		return detail.(*tenurev1.Refusal)
	}
	t.Fatalf("%v has no Refusal", err)
	return nil
}

// Check ends the test at an error.
func Check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// MustCreateKey returns the secret.
func (a *Caller) MustCreateKey(name, role string, prefixes ...string) string {
	a.t.Helper()
	return Must(a, rpc.Server.CreateKey, &tenurev1.CreateKeyRequest{Name: name, Role: role, Prefixes: prefixes}).Secret
}
