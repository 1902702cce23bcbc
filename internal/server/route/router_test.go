package route

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/gen/forwardv1"
	"github.com/tenure-lease/tenure/internal/server/access"
	"github.com/tenure-lease/tenure/internal/server/engine"
	"github.com/tenure-lease/tenure/internal/server/protoconv"
)

const (
	self, second, third, unreachable registry.NodeID = 1, 2, 3, 4

	patience = 1500 * time.Millisecond
	maxCalls = 10
)

// world is a router's engine and peers, which answer only when a test does.
type world struct {
	*testing.T
	router   *Router
	view     atomic.Pointer[engine.View]
	outdated chan struct{}
	here     chan *replica.Call

	mu    sync.Mutex
	peers map[registry.NodeID]*peer
}

type peer struct {
	ctx     context.Context
	calls   chan *forwardv1.Call
	cancels chan uint64
	answers chan *forwardv1.Answer
}

func inWorld(t *testing.T, leader registry.NodeID, story func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, outdated: make(chan struct{}), here: make(chan *replica.Call, 100), peers: map[registry.NodeID]*peer{}}
		w.elect(leader)
		w.router = New(Config{Engine: w, Open: w.open, Patience: patience, MaxOffset: time.Second, MaxCalls: maxCalls, MaxWaiting: maxCalls})
		defer w.router.Close()
		synctest.Wait()
		story(w)
	})
}

func (w *world) elect(leader registry.NodeID) {
	defer close(w.outdated)
	w.outdated = make(chan struct{})
	w.view.Store(&engine.View{Status: &node.Status{Self: self, Leaders: []registry.NodeID{leader}}, Outdated: w.outdated})
}

func (w *world) View() *engine.View { return w.view.Load() }
func (*world) HLC() clock.Wall      { return 0 }
func (*world) Observe(clock.Wall)   {}
func (*world) Cancel(*replica.Call) {}

func (w *world) Submit(calls ...*replica.Call) {
	for _, c := range calls {
		w.here <- c
	}
}

func (w *world) answerHere(reply replica.Reply) {
	c := <-w.here
	c.Reply = reply
	c.Done(c)
}

func (w *world) open(ctx context.Context, to registry.NodeID) (Stream, error) {
	if to == unreachable {
		return nil, errors.New("connection refused")
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.peers[to] = &peer{ctx, make(chan *forwardv1.Call, 100), make(chan uint64, 100), make(chan *forwardv1.Answer)}
	return w.peers[to], nil
}

func (w *world) peer(id registry.NodeID) *peer {
	time.Sleep(2 * retryPause)
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.peers[id] == nil {
		w.Fatalf("nothing was sent to node %d", id)
	}
	return w.peers[id]
}

func (p *peer) Send(batch *forwardv1.CallBatch) error {
	for _, c := range batch.Calls {
		p.calls <- c
	}
	for _, id := range batch.Cancels {
		p.cancels <- id
	}
	return nil
}

func (p *peer) Receive() (*forwardv1.AnswerBatch, error) {
	select {
	case a := <-p.answers:
		return &forwardv1.AnswerBatch{Answers: []*forwardv1.Answer{a}}, nil
	case <-p.ctx.Done():
		return nil, p.ctx.Err()
	}
}

func newCall(r replica.Request) *Call {
	return &Call{Caller: &access.Caller{Key: registry.Key{Role: registry.Hold}}, Core: replica.Call{Request: r}}
}

func acquire(wait time.Duration) *Call {
	return newCall(&replica.Acquire{Claim: lease.Claim{Name: "job", TTL: time.Second, RequestID: "r"}, Wait: wait})
}

func get() *Call     { return newCall(&replica.Get{Name: "job"}) }
func renew() *Call   { return newCall(&replica.Renew{Name: "job", Token: 5}) }
func release() *Call { return newCall(&replica.Release{Name: "job", Token: 5}) }

func (w *world) start(c *Call) <-chan *Call {
	done := make(chan *Call, 1)
	c.Done = func(c *Call) { done <- c }
	w.router.Submit(c)
	return done
}

func (w *world) want(done <-chan *Call, code connect.Code) {
	w.Helper()
	if refusal := (<-done).Answer().Refusal; !protoconv.Is(refusal, code) {
		w.Fatalf("got %v, want code %d", refusal, code)
	}
}

func TestGivesUpWithoutALeaderThatAnswers(t *testing.T) {
	for _, leader := range []registry.NodeID{0, unreachable} {
		for _, wait := range []time.Duration{0, time.Hour} {
			inWorld(t, leader, func(w *world) {
				began := time.Now()
				w.want(w.start(acquire(wait)), connect.CodeUnavailable)
				if took, stats := time.Since(began), w.router.Stats(); took < patience || took > patience+2*retryPause || stats.InFlight+stats.Waiting != 0 {
					w.Errorf("leader %d, wait %v: gave up after %v with %+v", leader, wait, took, stats)
				}
			})
		}
	}
}

func TestGoesToANewLeaderWithNoDelay(t *testing.T) {
	inWorld(t, self, func(w *world) {
		done, began := w.start(get()), time.Now()
		w.elect(0)
		w.answerHere(replica.Reply{Outcome: replica.NotLeader})
		synctest.Wait()
		w.elect(self)
		w.answerHere(replica.Reply{})
		w.want(done, 0)
		if took := time.Since(began); took > retryPause {
			w.Errorf("the call took %v", took)
		}
	})
}

func TestWaiterKeepsItsWaitThroughFrozenLeaders(t *testing.T) {
	inWorld(t, second, func(w *world) {
		done := w.start(acquire(time.Hour))
		for i, next := range []registry.NodeID{third, second} {
			time.Sleep(10 * time.Minute)
			w.elect(0)
			time.Sleep(time.Second)
			w.elect(next)
			f := <-w.peer(next).calls
			if waited := time.Duration(f.Waited); waited.Truncate(time.Minute) != time.Duration(i+1)*10*time.Minute || waited+time.Duration(f.Wait) != time.Hour {
				w.Fatalf("the retry has waited %v, and may wait %v", waited, time.Duration(f.Wait))
			}
			if next == second {
				w.peer(next).answers <- &forwardv1.Answer{Id: f.Id}
			}
		}
		w.want(done, 0)
	})
}

func TestReleaseInDoubtIsNotCalledStale(t *testing.T) {
	for uncertain, code := range map[bool]connect.Code{true: connect.CodeUnavailable, false: connect.CodeFailedPrecondition} {
		inWorld(t, second, func(w *world) {
			done := w.start(release())
			p := w.peer(second)
			w.elect(self)
			p.answers <- &forwardv1.Answer{Id: (<-p.calls).Id, NotLeader: true, Uncertain: uncertain}
			w.answerHere(replica.Reply{Outcome: lease.NotCurrent})
			w.want(done, code)
		})
	}
}

func TestForwardedCallGoesNoFurther(t *testing.T) {
	inWorld(t, second, func(w *world) {
		c := get()
		c.Forwarded = true
		done := w.start(c)
		w.answerHere(replica.Reply{Outcome: replica.NotLeader})
		if a := (<-done).Answer(); !a.NotLeader {
			w.Errorf("got %v", a)
		}
	})
}

func TestClosedSessionCancelsItsWaitersAtTheLeader(t *testing.T) {
	inWorld(t, second, func(w *world) {
		s := w.router.NewSession(maxCalls)
		s.Submit(w.Context(), nil, []*Call{acquire(time.Hour)})
		p := w.peer(second)
		s.Close()
		if sent, cancelled := (<-p.calls).Id, <-p.cancels; sent != cancelled || w.router.Stats().Waiting != 0 {
			w.Errorf("sent %d, cancelled %d, left %+v", sent, cancelled, w.router.Stats())
		}
	})
}

func TestRenewalsPassWhenClaimsAreShed(t *testing.T) {
	inWorld(t, self, func(w *world) {
		for range maxCalls {
			w.start(acquire(0))
		}
		w.want(w.start(acquire(0)), connect.CodeResourceExhausted)
		for range maxCalls / 2 {
			w.start(renew())
			w.start(release())
		}
		w.want(w.start(renew()), connect.CodeResourceExhausted)
		if len(w.here) != 2*maxCalls {
			w.Errorf("%d calls reached the engine, want %d", len(w.here), 2*maxCalls)
		}
	})
}

func TestSessionStopsReadingUntilAnswersAreTaken(t *testing.T) {
	inWorld(t, self, func(w *world) {
		s := w.router.NewSession(1)
		var submitted atomic.Int32
		go func() {
			for range 5 {
				s.Submit(w.Context(), nil, []*Call{get()})
				submitted.Add(1)
			}
		}()
		if synctest.Wait(); submitted.Load() != 3 {
			w.Fatalf("%d submissions returned before any answer was taken", submitted.Load())
		}
		s.Take()
		if synctest.Wait(); submitted.Load() != 5 {
			w.Fatalf("%d submissions returned in the end", submitted.Load())
		}
	})
}

func TestHybridTimeFarAheadIsNotPassedOn(t *testing.T) {
	inWorld(t, self, func(w *world) {
		now := clock.WallOf(time.Now())
		w.router.Observe(now)
		w.router.Observe(now.Add(time.Minute))
		if got := w.router.HLC(); got != now {
			w.Errorf("got %d, want %d", got, now)
		}
	})
}
