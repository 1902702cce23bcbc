package rpc_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-lease/tenure/internal/client/pool"
	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1/tenurev1connect"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
	"github.com/tenure-lease/tenure/internal/transport/protocol"
)

// proxied is a node and the proxy before it. Every name is held, and token 1 is current.
type proxied struct {
	node
	http2 bool
	// intercept may answer a request in the node's place.
	intercept func(w http.ResponseWriter, r *http.Request, call string) (answered bool)

	conns, streamed atomic.Int32
	waiters         sync.Map
	outage          atomic.Pointer[error]
}

func (p *proxied) client(m *memory) *rpc.Client {
	mux := http.NewServeMux()
	mux.Handle(tenurev1connect.NewLeaseServiceHandler(p))
	mux.Handle(tenurev1connect.NewBatchServiceHandler(p))
	mux.HandleFunc("/readyz", func(http.ResponseWriter, *http.Request) {})
	cfg := m.config(m.serve(&http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set(protocol.ClusterHeader, "a")
			if p.intercept == nil || !p.intercept(w, r, path.Base(r.URL.Path)) {
				mux.ServeHTTP(w, r)
			}
		}),
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateNew {
				p.conns.Add(1)
			}
		},
	}, p.http2))
	cfg.Batches, cfg.OnOutage = true, func(err error) { p.outage.Store(&err) }
	return client(m.t, cfg)
}

func (p *proxied) Acquire(ctx context.Context, req *connect.Request[tenurev1.AcquireRequest]) (*connect.Response[tenurev1.AcquireResponse], error) {
	p.waiters.Store(req.Msg.RequestId, true)
	_ = pool.Sleep(ctx, req.Msg.Wait.AsDuration())
	return nil, connect.NewError(connect.CodeAborted, errors.New("held"))
}

func (p *proxied) Renew(ctx context.Context, req *connect.Request[tenurev1.RenewRequest]) (*connect.Response[tenurev1.RenewResponse], error) {
	if req.Msg.Name == "frozen" {
		p.waiters.Store(req, true)
		<-ctx.Done()
	}
	if req.Msg.Token != 1 {
		return nil, connect.NewError(connect.CodeFailedPrecondition, errors.New("lost"))
	}
	return connect.NewResponse(&tenurev1.RenewResponse{Lease: &tenurev1.Lease{Token: 1}}), nil
}

func (p *proxied) RenewMany(_ context.Context, req *connect.Request[tenurev1.RenewManyRequest]) (*connect.Response[tenurev1.RenewManyResponse], error) {
	res := new(tenurev1.RenewManyResponse)
	for _, l := range req.Msg.Leases {
		outcome := &tenurev1.RenewOutcome{Renewed: l.Token == 1, Code: "failed_precondition"}
		if l.Name == "changed" && outcome.Renewed {
			outcome.Ttl, outcome.YieldRequested = durationpb.New(time.Second), true
		} else if l.Name == "changed" && l.Token == 2 {
			outcome.Revocation = &tenurev1.Revocation{By: "ann"}
		}
		res.Outcomes = append(res.Outcomes, outcome)
	}
	return connect.NewResponse(res), nil
}

// Poll names each event after the cursor that it follows.
func (p *proxied) Poll(_ context.Context, req *connect.Request[tenurev1.PollRequest]) (*connect.Response[tenurev1.PollResponse], error) {
	event := &tenurev1.WatchResponse{Kind: tenurev1.WatchResponse_acquired, Name: req.Msg.Cursor}
	return connect.NewResponse(&tenurev1.PollResponse{Events: []*tenurev1.WatchResponse{event}, Cursor: req.Msg.Cursor + "+"}), nil
}

func (p *proxied) Calls(_ context.Context, stream *connect.BidiStream[tenurev1.CallBatch, tenurev1.ReplyBatch]) error {
	out := &tenurev1.ReplyBatch{Topology: &tenurev1.Topology{ClusterId: "a", NodeId: 7, Leaders: []uint64{7}}}
	for stream.Send(out) == nil {
		in, err := stream.Receive()
		if err != nil {
			return err
		}
		out = new(tenurev1.ReplyBatch)
		for _, call := range in.Calls {
			p.streamed.Add(1)
			out.Replies = append(out.Replies, &tenurev1.Reply{Id: call.Id})
		}
	}
	return nil
}

func (p *proxied) awaitWaiters(t *testing.T, want int) {
	testenv.Eventually(t, "the calls to arrive", func() bool {
		n := 0
		for range p.waiters.Range {
			n++
		}
		return n == want
	})
}

func renewal(name string, tokens ...int64) *pool.Call {
	call := &pool.Call{Name: name, Limit: time.Minute}
	call.Message.Request = &tenurev1.Call_RenewMany{RenewMany: &tenurev1.RenewMany{Names: slices.Repeat([]string{name}, len(tokens)), Tokens: tokens}}
	return call
}

func wantCodes(t *testing.T, c *rpc.Client, call *pool.Call, want ...byte) {
	t.Helper()
	reply, err := c.Pool.Do(t.Context(), call)
	if got := reply.GetRenewed().GetCodes(); !slices.Equal(got, want) {
		t.Errorf("got %.200s, %v, want codes that begin %d", reply.String(), err, want[0])
	}
}

const lost, unavailable = byte(connect.CodeFailedPrecondition), byte(connect.CodeUnavailable)

func page(w http.ResponseWriter, status int) bool {
	w.Header().Del(protocol.ClusterHeader)
	http.Error(w, "<html>", status)
	return true
}

func watched(t *testing.T, c *rpc.Client, n int) (events []string) {
	for msg, err := range rpc.Watch(t.Context(), c, &tenurev1.WatchRequest{}) {
		if err != nil {
			t.Fatal(err)
		}
		if events = append(events, msg.Kind.String()+msg.Name); len(events) == n {
			break
		}
	}
	return events
}

func TestStreamIsUsedOnceItGetsThrough(t *testing.T) {
	inMemory(t, func(t *testing.T, m *memory) {
		var mended atomic.Bool
		p := &proxied{http2: true, intercept: func(w http.ResponseWriter, _ *http.Request, call string) bool {
			return call == "Calls" && !mended.Load() && page(w, http.StatusBadGateway)
		}}
		c := p.client(m)
		wantCodes(t, c, renewal("a", 1, 2), 0, lost)
		mended.Store(true)
		testenv.Eventually(t, "a call on the stream", func() bool {
			_, err := c.Pool.Do(t.Context(), renewal("a", 1))
			return err == nil && p.streamed.Load() > 0
		})
		if got := watched(t, c, 1); got[0] != "synced" {
			t.Errorf("the watch still polls: %v", got)
		}
	})
}

func TestFrozenNodeIsNotTakenForAProxy(t *testing.T) {
	inMemory(t, func(t *testing.T, m *memory) {
		thawed := make(chan struct{})
		thaw := sync.OnceFunc(func() { close(thawed) })
		p := &proxied{http2: true, intercept: func(_ http.ResponseWriter, _ *http.Request, call string) bool {
			if call == "RenewMany" {
				thaw()
				time.Sleep(100 * time.Millisecond)
			}
			<-thawed
			return false
		}}
		if _, err := p.client(m).Pool.Do(t.Context(), renewal("a", 1)); err != nil || p.streamed.Load() != 1 {
			t.Errorf("got %v, with %d calls on the stream", err, p.streamed.Load())
		}
	})
}

func TestProxysPageLeavesTheOutcomeUnknown(t *testing.T) {
	inMemory(t, func(t *testing.T, m *memory) {
		var status atomic.Int32
		p := &proxied{intercept: func(w http.ResponseWriter, _ *http.Request, call string) bool {
			code := int(status.Load())
			return (call == "Acquire" || call == "Renew" || code == http.StatusServiceUnavailable) && page(w, code)
		}}
		c := p.client(m)
		for _, code := range []int32{200, 302, 400, 404, 409, 413, 429, 500, 502, 504, 503} {
			status.Store(code)
			call := &pool.Call{Limit: time.Minute}
			call.Message.Request = &tenurev1.Call_Acquire{Acquire: &tenurev1.AcquireRequest{}}
			if reply, err := c.Pool.Do(t.Context(), call); reply.GetRefusal().GetCode() != uint32(unavailable) {
				t.Errorf("HTTP %d gave %v, %v", code, reply, err)
			}
			if code != http.StatusServiceUnavailable {
				wantCodes(t, c, renewal("a", 1), unavailable)
			}
		}
		testenv.Eventually(t, "an outage", func() bool { return p.outage.Load() != nil })
		if err := *p.outage.Load(); !strings.Contains(err.Error(), "HTTP 503, as a proxy does") {
			t.Errorf("the outage is %v", err)
		}
	})
}

func TestAnotherClusterRenewsNothing(t *testing.T) {
	inMemory(t, func(t *testing.T, m *memory) {
		c := (&proxied{intercept: func(w http.ResponseWriter, _ *http.Request, call string) bool {
			if call == "Renew" {
				w.Header().Set(protocol.ClusterHeader, "b")
			}
			return false
		}}).client(m)
		if reply, _ := c.Pool.Do(t.Context(), renewal("a", 1)); slices.Contains(reply.GetRenewed().GetCodes(), 0) {
			t.Errorf("got %v", reply)
		}
	})
}

func TestRenewalsPassWaitersOnFewConnections(t *testing.T) {
	inMemory(t, func(t *testing.T, m *memory) {
		p := new(proxied)
		c := p.client(m)
		const waiters = 140
		for i := range waiters {
			go func() {
				for t.Context().Err() == nil { // A claim asks again after a failure too.
					call := &pool.Call{Limit: time.Hour}
					call.Message.Request = &tenurev1.Call_Acquire{Acquire: &tenurev1.AcquireRequest{
						RequestId: fmt.Sprint(i), Ttl: durationpb.New(time.Hour), Wait: durationpb.New(time.Hour),
					}}
					_, _ = c.Pool.Do(t.Context(), call)
				}
			}()
		}
		p.awaitWaiters(t, waiters)
		wantCodes(t, c, renewal("a", 1), 0)
		if n := p.conns.Load(); n > 128 {
			t.Errorf("it made %d connections", n)
		}
	})
}

func TestRenewalsAtAFrozenNodeGiveWay(t *testing.T) {
	inMemory(t, func(t *testing.T, m *memory) {
		p := new(proxied)
		c := p.client(m)
		const slots = 16
		var failed atomic.Int32
		for i := range slots {
			c.Pool.Go(renewal("frozen", 1), func(*tenurev1.Reply) { failed.Add(1) })
			if p.awaitWaiters(t, i+1); i == 0 {
				wantCodes(t, c, renewal("a", 1), 0)
			}
		}
		wantCodes(t, c, renewal("a", 1), 0)
		testenv.Eventually(t, "the overtaken renewal to fail", func() bool { return failed.Load() > 0 })
		if n := failed.Load(); n != 1 {
			t.Errorf("%d renewals failed, though one was overtaken", n)
		}
	})
}

func TestRenewalsFitNginxsLimit(t *testing.T) {
	inMemory(t, func(t *testing.T, m *memory) {
		c := (&proxied{intercept: func(w http.ResponseWriter, r *http.Request, _ string) bool {
			return r.ContentLength > 1<<20 && page(w, http.StatusRequestEntityTooLarge)
		}}).client(m)
		const pairs = pool.MaxRenewals / 2
		wantCodes(t, c, renewal(strings.Repeat("n", 512), slices.Repeat([]int64{1, 2}, pairs)...), slices.Repeat([]byte{0, lost}, pairs)...)
	})
}

func TestPlainRenewalsKeepEachLeasesNotice(t *testing.T) {
	inMemory(t, func(t *testing.T, m *memory) {
		reply, err := new(proxied).client(m).Pool.Do(t.Context(), renewal("changed", 3, 1, 2))
		got := reply.GetRenewed().GetNotices()
		if len(got) != 2 || got[0].Index != 1 || got[0].Ttl.AsDuration() != time.Second || !got[0].YieldRequested ||
			got[1].Index != 2 || got[1].Revocation.GetBy() != "ann" {
			t.Errorf("got %v, %v", reply, err)
		}
	})
}

func TestHungCallFailsAndASlowOneGetsThrough(t *testing.T) {
	inMemory(t, func(t *testing.T, m *memory) {
		c := (&proxied{intercept: func(_ http.ResponseWriter, _ *http.Request, call string) bool {
			if call == "Acquire" {
				time.Sleep(900 * time.Millisecond)
			}
			return false
		}}).client(m)
		acquire := func() connect.Code {
			call := &pool.Call{Limit: time.Minute}
			call.Message.Request = &tenurev1.Call_Acquire{Acquire: &tenurev1.AcquireRequest{}}
			reply, _ := c.Pool.Do(t.Context(), call)
			return connect.Code(reply.GetRefusal().GetCode())
		}
		if code := acquire(); code != connect.CodeUnavailable {
			t.Errorf("the first attempt gave %v", code)
		}
		testenv.Eventually(t, "the node's answer", func() bool { return acquire() == connect.CodeAborted })
	})
}

func TestPollKeepsItsPlaceThroughAnError(t *testing.T) {
	inMemory(t, func(t *testing.T, m *memory) {
		var polls atomic.Int32
		c := (&proxied{intercept: func(w http.ResponseWriter, _ *http.Request, call string) bool {
			return call == "Poll" && polls.Add(1) == 2 && page(w, http.StatusGatewayTimeout)
		}}).client(m)
		if got := fmt.Sprint(watched(t, c, 3)); got != "[acquired acquired+ acquired++]" {
			t.Errorf("got %s", got)
		}
	})
}

func TestServerWithoutRenewManyOrPoll(t *testing.T) {
	inMemory(t, func(t *testing.T, m *memory) {
		c := (&proxied{intercept: func(w http.ResponseWriter, r *http.Request, call string) bool {
			unknown := call == "RenewMany" || call == "Poll"
			if unknown {
				http.NotFound(w, r)
			}
			return unknown
		}}).client(m)
		wantCodes(t, c, renewal("a", 1, 2, 1), 0, lost, 0)
		if got := fmt.Sprint(watched(t, c, 3)); got != "[synced reset synced]" {
			t.Errorf("got %s", got)
		}
	})
}

func TestGatewaysPageInJSONEndsNoWatch(t *testing.T) {
	for _, status := range []int{400, 404, 408, 500} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			inMemory(t, func(t *testing.T, m *memory) {
				var polls atomic.Int32
				c := (&proxied{intercept: func(w http.ResponseWriter, _ *http.Request, call string) bool {
					if call != "Poll" || polls.Add(1) != 2 {
						return false
					}
					w.Header().Del(protocol.ClusterHeader)
					return inJSON(w, status, `{"message": "An unexpected error occurred"}`)
				}}).client(m)
				if got := fmt.Sprint(watched(t, c, 3)); got != "[acquired acquired+ acquired++]" {
					t.Errorf("got %s", got)
				}
			})
		})
	}
}

func inJSON(w http.ResponseWriter, status int, body string) bool {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprint(w, body)
	return true
}

func TestNodesRefusalNeedsNoClusterHeader(t *testing.T) {
	inMemory(t, func(t *testing.T, m *memory) {
		c := (&proxied{intercept: func(w http.ResponseWriter, _ *http.Request, _ string) bool {
			w.Header().Del(protocol.ClusterHeader)
			return false
		}}).client(m)
		wantCodes(t, c, renewal("a", 2), lost)
	})
}

// A node that was wiped knows no keys, and a balancer may choose it for any dial.
func TestAnotherClustersRefusalOfTheKeyIsNotFinal(t *testing.T) {
	for name, streams := range map[string]bool{"the stream": true, "plain calls": false} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(t *testing.T, m *memory) {
				var wiped atomic.Bool
				var cut sync.Map
				c := (&proxied{http2: streams, intercept: func(w http.ResponseWriter, r *http.Request, call string) bool {
					if call == "Calls" {
						cut.Store(r.Body, nil)
					}
					if !wiped.Load() {
						return false
					}
					w.Header().Set(protocol.ClusterHeader, "b")
					_ = connect.NewErrorWriter().Write(w, r, connect.NewError(connect.CodeUnauthenticated, errors.New("unknown key")))
					return true
				}}).client(m)
				refusal := func() connect.Code {
					reply, _ := c.Pool.Do(t.Context(), renewal("a", 1))
					return connect.Code(reply.GetRefusal().GetCode())
				}
				refusal()
				wiped.Store(true)
				for body := range cut.Range {
					body.(io.Closer).Close()
				}
				c.Pool.Go(renewal("a", 1), func(*tenurev1.Reply) {}) // Plain calls notice only now.
				time.AfterFunc(5*time.Second, func() { wiped.Store(false) })
				time.Sleep(time.Second)
				if err := c.Pool.Outage(); err == nil || !strings.Contains(err.Error(), `now answers for cluster "b"`) {
					t.Errorf("the outage is %v", err)
				}
				if code := refusal(); code != 0 {
					t.Errorf("a call was refused with %v", code)
				}
			})
		})
	}
}
