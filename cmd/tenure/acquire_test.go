package main

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1/tenurev1connect"
)

// puppet is a server whose answers a test chooses, which records its calls.
type puppet struct {
	tenurev1connect.UnimplementedLeaseServiceHandler
	// These are given the number of the call, from 1. The grant's token is that number.
	onAcquire, onRenew func(n int) error

	mu       sync.Mutex
	acquires []*tenurev1.AcquireRequest
	renewals []*tenurev1.RenewRequest
	releases []*tenurev1.ReleaseRequest
}

func record[T any](p *puppet, calls *[]*T, req *connect.Request[T]) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	*calls = append(*calls, req.Msg)
	return len(*calls)
}

func (p *puppet) Acquire(_ context.Context, req *connect.Request[tenurev1.AcquireRequest]) (*connect.Response[tenurev1.AcquireResponse], error) {
	n := record(p, &p.acquires, req)
	return connect.NewResponse(&tenurev1.AcquireResponse{Lease: &tenurev1.Lease{Name: "x", Token: int64(n)}}), p.onAcquire(n)
}

func (p *puppet) Renew(_ context.Context, req *connect.Request[tenurev1.RenewRequest]) (*connect.Response[tenurev1.RenewResponse], error) {
	n := record(p, &p.renewals, req)
	return connect.NewResponse(&tenurev1.RenewResponse{Lease: &tenurev1.Lease{Name: "x", Token: req.Msg.Token}}), p.onRenew(n)
}

func (p *puppet) Release(_ context.Context, req *connect.Request[tenurev1.ReleaseRequest]) (*connect.Response[tenurev1.ReleaseResponse], error) {
	record(p, &p.releases, req)
	return connect.NewResponse(&tenurev1.ReleaseResponse{}), nil
}

// acquire runs the command against p, and returns once p has stopped.
func (p *puppet) acquire(ctx context.Context, flags ...string) (stdout string, err error) {
	_, handler := tenurev1connect.NewLeaseServiceHandler(p)
	server := httptest.NewUnstartedServer(handler)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	defer server.Close()

	var out strings.Builder
	cmd := newAcquire()
	cmd.SilenceUsage, cmd.SilenceErrors = true, true
	cmd.SetOut(&out)
	cmd.SetErr(&strings.Builder{})
	cmd.SetArgs(append([]string{"x", "--endpoints", server.URL}, flags...))
	err = cmd.ExecuteContext(ctx)
	p.mu.Lock() // Orders the handlers' writes before the test's reads.
	defer p.mu.Unlock()
	return out.String(), err
}

func refusedAs(code connect.Code) error { return connect.NewError(code, errors.New("refused")) }

// lateAtFirst answers its first call after more than 0.3 of a 4 s TTL.
func lateAtFirst(n int) error {
	if n == 1 {
		time.Sleep(1300 * time.Millisecond)
	}
	return nil
}

func TestAcquireWaitsInShortCallsUnderOneRequestID(t *testing.T) {
	t.Parallel()
	answers := []error{refusedAs(connect.CodeAborted), refusedAs(connect.CodeUnavailable), refusedAs(connect.CodeAborted), nil}
	p := &puppet{onAcquire: func(n int) error { return answers[n-1] }}
	if out, err := p.acquire(t.Context(), "--ttl", "1h", "--wait", "1d"); out != "4\n" || err != nil {
		t.Fatalf("got %q, %v", out, err)
	}
	for i, req := range p.acquires[1:] {
		wait := req.Wait.AsDuration()
		if req.RequestId != p.acquires[0].RequestId || wait <= 0 || wait > 5*time.Second || !req.KeepPlace || req.Waited.AsDuration() <= 0 {
			t.Errorf("call %d is %v", i+2, req)
		}
	}
}

func TestAcquireRenewsALateGrantBeforePrintingIt(t *testing.T) {
	t.Parallel()
	p := &puppet{onAcquire: lateAtFirst, onRenew: func(int) error { return nil }}
	if out, err := p.acquire(t.Context(), "--ttl", "4s"); out != "1\n" || err != nil || len(p.renewals) == 0 {
		t.Fatalf("got %q, %v after %d renewals", out, err, len(p.renewals))
	}
}

func TestAcquireNeverPrintsAGrantThatDiedOnTheWay(t *testing.T) {
	t.Parallel()
	dead := func(n int) error {
		if n == 1 {
			return refusedAs(connect.CodeFailedPrecondition)
		}
		return nil
	}
	p := &puppet{onAcquire: lateAtFirst, onRenew: dead}
	if out, err := p.acquire(t.Context(), "--ttl", "4s"); out != "" || statusOf(err) != exitLost {
		t.Errorf("with no wait: got %q, %v", out, err)
	}
	p = &puppet{onAcquire: lateAtFirst, onRenew: dead}
	if out, err := p.acquire(t.Context(), "--ttl", "4s", "--wait", "1h"); out != "2\n" || err != nil {
		t.Fatalf("with a wait: got %q, %v", out, err)
	}
	if p.acquires[0].RequestId == p.acquires[1].RequestId {
		t.Error("a request id was used for a second tenure")
	}
}

func TestAcquireGivesBackALeaseThatItCannotKeepFresh(t *testing.T) {
	t.Parallel()
	slow := func(int) error { time.Sleep(40 * time.Millisecond); return nil }
	p := &puppet{onAcquire: slow, onRenew: slow}
	if out, err := p.acquire(t.Context(), "--ttl", "100ms"); out != "" || statusOf(err) != exitUnavailable || len(p.releases) != 1 {
		t.Fatalf("got %q, %v after %d releases", out, err, len(p.releases))
	}
}

func TestInterruptedAcquireWithdrawsItsRequest(t *testing.T) {
	t.Parallel()
	ctx, interrupt := context.WithCancel(t.Context())
	p := &puppet{onAcquire: func(int) error { interrupt(); return refusedAs(connect.CodeAborted) }}
	if out, err := p.acquire(ctx, "--wait", "1h"); out != "" || err == nil {
		t.Fatalf("got %q, %v", out, err)
	}
	if len(p.releases) != 1 || p.releases[0].RequestId != p.acquires[0].RequestId {
		t.Errorf("released %v, want the request id of %v", p.releases, p.acquires[0])
	}
}

func TestAcquireWithdrawsACopyThatMayStillArrive(t *testing.T) {
	t.Parallel()
	for first, releases := range map[connect.Code]int{connect.CodeAborted: 0, connect.CodeUnavailable: 1} {
		answers := []error{refusedAs(first), refusedAs(connect.CodeAborted)}
		p := &puppet{onAcquire: func(n int) error { return answers[n-1] }}
		if _, err := p.acquire(t.Context()); statusOf(err) != exitHeld || len(p.releases) != releases {
			t.Errorf("after %v: got %v and %d releases", first, err, len(p.releases))
		}
	}
}

func TestAcquireInLineOutlastsALimit(t *testing.T) {
	t.Parallel()
	answers := []error{refusedAs(connect.CodeAborted), refusedAs(connect.CodeResourceExhausted), nil}
	p := &puppet{onAcquire: func(n int) error { return answers[n-1] }}
	if out, err := p.acquire(t.Context(), "--ttl", "1h", "--wait", "1d"); out != "3\n" || err != nil {
		t.Fatalf("got %q, %v", out, err)
	}
}
