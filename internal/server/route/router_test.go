package route

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/core/version"
	"github.com/tenure-lease/tenure/internal/server/access"
	"github.com/tenure-lease/tenure/internal/server/admission"
	"github.com/tenure-lease/tenure/internal/server/engine"
	"github.com/tenure-lease/tenure/internal/server/refusal"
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
	calls   chan sent
	cancels chan uint64
	answers chan Answer
}

func inWorld(t *testing.T, leader registry.NodeID, story func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, outdated: make(chan struct{}), here: make(chan *replica.Call, 100), peers: map[registry.NodeID]*peer{}}
		w.elect(leader)
		gate := admission.New(admission.Config{MaxCalls: maxCalls, Log: slog.New(slog.DiscardHandler)})
		w.router = New(Config{Engine: w, Open: w.open, Patience: patience, MaxOffset: time.Second, Gate: gate})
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
	w.peers[to] = &peer{ctx, make(chan sent, 100), make(chan uint64, 100), make(chan Answer)}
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

// sent is a call as it was when it left.
type sent struct {
	ID           uint64
	Wait, Waited time.Duration
}

type granted struct{}

func (granted) Fill(c *Call) { c.Core.Reply = replica.Reply{} }

func (p *peer) Add(id uint64, c *Call) {
	s := sent{ID: id}
	if a, ok := c.Core.Request.(*replica.Acquire); ok {
		s.Wait, s.Waited = a.Wait, a.Waited
	}
	p.calls <- s
}

func (p *peer) Flush(cancels []uint64, _ clock.Wall) error {
	for _, id := range cancels {
		p.cancels <- id
	}
	return nil
}

func (p *peer) Receive() ([]Answer, clock.Wall, error) {
	select {
	case a := <-p.answers:
		return []Answer{a}, 0, nil
	case <-p.ctx.Done():
		return nil, 0, p.ctx.Err()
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

func (w *world) want(done <-chan *Call, code refusal.Code) {
	w.Helper()
	if err := (<-done).Err(); refusal.CodeOf(err) != code {
		w.Fatalf("got %v, want code %d", err, code)
	}
}

func TestGivesUpWithoutALeaderThatAnswers(t *testing.T) {
	for _, leader := range []registry.NodeID{0, unreachable} {
		for _, wait := range []time.Duration{0, time.Hour} {
			inWorld(t, leader, func(w *world) {
				began := time.Now()
				w.want(w.start(acquire(wait)), refusal.Unavailable)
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
			if waited := f.Waited; waited.Truncate(time.Minute) != time.Duration(i+1)*10*time.Minute || waited+f.Wait != time.Hour {
				w.Fatalf("the retry has waited %v, and may wait %v", waited, f.Wait)
			}
			if next == second {
				w.peer(next).answers <- Answer{ID: f.ID, Body: granted{}}
			}
		}
		w.want(done, 0)
	})
}

func TestReleaseInDoubtIsNotCalledStale(t *testing.T) {
	for uncertain, code := range map[bool]refusal.Code{true: refusal.Unavailable, false: refusal.FailedPrecondition} {
		inWorld(t, second, func(w *world) {
			done := w.start(release())
			p := w.peer(second)
			w.elect(self)
			p.answers <- Answer{ID: (<-p.calls).ID, NotLeader: true, Uncertain: uncertain}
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
		if a := (<-done).Core.Reply; a.Outcome != replica.NotLeader {
			w.Errorf("got %v", a)
		}
	})
}

func TestClosedPipelineCancelsItsWaitersAtTheLeader(t *testing.T) {
	inWorld(t, second, func(w *world) {
		s := w.router.NewPipeline(maxCalls)
		s.Submit(w.Context(), nil, []*Call{acquire(time.Hour)})
		p := w.peer(second)
		s.Close()
		if sent, cancelled := (<-p.calls).ID, <-p.cancels; sent != cancelled || w.router.Stats().Waiting != 0 {
			w.Errorf("sent %d, cancelled %d, left %+v", sent, cancelled, w.router.Stats())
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

func TestCommandThatIsTooNewIsRefusedAtTheDoor(t *testing.T) {
	inWorld(t, self, func(w *world) {
		w.view.Store(&engine.View{Outdated: w.outdated, Status: &node.Status{
			Self: self, Leaders: []registry.NodeID{self}, Version: version.First,
			Members: []node.MemberStatus{{Member: registry.Member{Name: "old"}, Reachable: true, Knows: version.First}},
		}})
		asNode := func(r replica.Request) *Call { return &Call{Caller: access.Node, Core: replica.Call{Request: r}} }
		for _, r := range []replica.Request{&replica.ShortenHoldOff{}, &replica.Register{Change: &registry.Change{RotateKey: &registry.Rotation{}}}} {
			err := (<-w.start(asNode(r))).Err()
			if refusal.CodeOf(err) != refusal.Unimplemented || !strings.HasSuffix(err.Error(), "upgrade old") || len(w.here) > 0 {
				w.Errorf("%T: got %v, and %d calls reached the engine", r, err, len(w.here))
			}
		}
		join := &replica.Register{Change: &registry.Change{Join: &registry.Member{ID: 9}}, JoinerKnows: version.Latest}
		done := w.start(asNode(join))
		w.answerHere(replica.Reply{})
		if w.want(done, refusal.OK); join.JoinerKnows != version.Latest {
			w.Errorf("the joiner now knows %d", join.JoinerKnows)
		}
	})
}

func TestAClockInDoubtNeverSettlesAScheduledClaim(t *testing.T) {
	nightly := func(at time.Time) *Call {
		c := acquire(0)
		s := &lease.Scheduled{Schedule: lease.Schedule{Expression: "@daily"}, Pinned: !at.IsZero()}
		if c.Core.Request.(*replica.Acquire).Scheduled = s; s.Pinned {
			s.At = clock.WallOf(at)
		}
		return c
	}
	for _, leader := range []registry.NodeID{self, second} {
		inWorld(t, leader, func(w *world) {
			tonight := time.Now() // A bubble starts at midnight.
			w.router.Clock = func() clock.Reading { return clock.Reading{Wall: clock.WallOf(tonight.Add(-time.Hour))} }
			w.View().Version, w.View().Own.ClockFault = version.Latest, "it is an hour behind"
			w.want(w.start(nightly(tonight)), refusal.Unavailable)

			done := w.start(nightly(time.Time{}))
			if synctest.Wait(); leader == second { // That node works the time out afresh.
				w.peer(second).answers <- Answer{ID: (<-w.peer(second).calls).ID, Body: granted{}}
				w.want(done, 0)
			} else if len(w.here) > 0 {
				w.Error("the claim stands for last night, which the core would call done")
				w.answerHere(replica.Reply{})
			} else {
				w.want(done, refusal.Unavailable)
			}
		})
	}
}
