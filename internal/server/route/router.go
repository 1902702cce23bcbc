// Package route takes each call to the leader of its range, on this node or
// another, and follows it through changes of leader. Every call passes the same
// door, where it is checked, permitted and charged to its caller.
package route

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/server/admission"
	"github.com/tenure-lease/tenure/internal/server/engine"
	"github.com/tenure-lease/tenure/internal/server/refusal"
)

// Engine is the node's core, as *engine.Engine runs it.
type Engine interface {
	Submit(...*replica.Call)
	Cancel(*replica.Call)
	View() *engine.View
	HLC() clock.Wall
	Observe(clock.Wall)
}

// Config is what a router is made from.
type Config struct {
	Engine Engine
	// Open starts a stream to a peer, which lasts until ctx ends at most.
	Open func(ctx context.Context, to registry.NodeID) (Stream, error)
	// Patience is how long a call waits for its range to have a leader.
	Patience time.Duration
	// MaxOffset is how far ahead of this node's wall clock another's may be.
	MaxOffset time.Duration
	// Gate has the budgets.
	Gate *admission.Gate
	// Clock is the engine's.
	Clock func() clock.Reading
}

// Router routes one node's calls. It is safe for concurrent use.
type Router struct {
	Config
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	forwarded, leaderless atomic.Uint64
	// heard is the latest hybrid time from a client or a peer, which the engine
	// may have yet to take in.
	heard atomic.Int64

	mu      sync.Mutex
	streams map[streamKey]*peerStream
	retries []*Call         // those that wait for a leader
	local   []*replica.Call // for the engine, once the mutex is about to be freed

	// returned has a mutex of its own, because the engine may hand a call back
	// while it is being given one.
	returnedMu sync.Mutex
	returned   []*Call
	wake       chan struct{}
}

// Stats counts a router's work.
type Stats struct {
	InFlight, Waiting int
	// Forwarded went to another node, and Leaderless found no leader in time.
	Forwarded, Leaderless uint64
}

// New starts a router.
func New(config Config) *Router {
	r := &Router{Config: config, streams: map[streamKey]*peerStream{}, wake: make(chan struct{}, 1)}
	r.ctx, r.stop = context.WithCancel(context.Background())
	r.running.Go(r.retryLoop)
	return r
}

// Close stops the router. Every call must have been answered or cancelled.
func (r *Router) Close() {
	r.mu.Lock()
	r.stop()
	r.mu.Unlock()
	r.running.Wait()
}

// Stats returns the figures so far.
func (r *Router) Stats() Stats {
	inFlight, _ := r.Gate.Usage(admission.Calls)
	waiting, _ := r.Gate.Usage(admission.Waiting)
	return Stats{inFlight, waiting, r.forwarded.Load(), r.leaderless.Load()}
}

// Observe takes a hybrid time, so that later calls are dated after it on
// whichever node they end up. One that is far ahead is ignored.
func (r *Router) Observe(hlc clock.Wall) {
	if hlc <= r.HLC() || hlc > clock.WallOf(time.Now()).Add(r.MaxOffset) {
		return
	}
	r.Engine.Observe(hlc)
	for heard := r.heard.Load(); heard < int64(hlc) && !r.heard.CompareAndSwap(heard, int64(hlc)); {
		heard = r.heard.Load()
	}
}

// HLC returns a hybrid time no earlier than anything that has been answered,
// here or by a peer.
func (r *Router) HLC() clock.Wall { return max(r.Engine.HLC(), clock.Wall(r.heard.Load())) }

// Submit starts calls on their way. Each one's Done is called exactly once.
func (r *Router) Submit(calls ...*Call) {
	view, now := r.Engine.View(), time.Now()
	ranges := len(view.Leaders)
	admitted := make([]*Call, 0, len(calls))
	var scheduled []*Call
	for _, c := range calls {
		if !c.settled {
			c.Refuse(r.admit(c, view, now))
		}
		switch {
		case c.settled:
			c.finish()
		case !c.setRange(ranges):
			admitted = append(admitted, c.split(ranges)...)
		case c.isScheduled():
			scheduled = append(scheduled, c)
		default:
			admitted = append(admitted, c)
		}
	}
	r.mu.Lock()
	defer r.unlock()
	for _, c := range admitted {
		r.start(c, view, now)
	}
	if r.ctx.Err() != nil {
		for _, c := range scheduled {
			c.fail(refusal.Closing)
		}
	} else if len(scheduled) > 0 {
		r.running.Go(func() { r.resolveAll(scheduled) })
	}
}

// start makes the first attempt of a call that has been admitted.
func (r *Router) start(c *Call, view *engine.View, now time.Time) {
	c.noteWait(now)
	c.Core.Unhurried = c.Lane == admission.Bulk
	c.Core.Done = func(*replica.Call) { r.answeredHere(c) }
	if c.Forwarded || replica.ConsistencyOf(c.Core.Request) == replica.Stale {
		r.send(c, view.Self, view, now)
	} else {
		r.send(c, view.Leaders[c.Core.Range], view, now)
	}
}

func (r *Router) admit(c *Call, view *engine.View, now time.Time) error {
	c.Party = cmp.Or(c.Party, r.Gate.Own())
	if err := check(&c.Core); err != nil {
		return refusal.Invalid(err)
	}
	if ranges := len(view.Leaders); c.Core.Range < 0 || c.Core.Range >= ranges {
		return refusal.Newf(refusal.InvalidArgument, "range is %d: this cluster has %d", c.Core.Range, ranges)
	}
	if err := cmp.Or(c.Caller.Permit(&c.Core), checkVersion(c.Core.Request, view.Status)); err != nil {
		return err
	}
	if a, isClaim := c.Core.Request.(*replica.Acquire); isClaim && a.RequestID == "" {
		// With an id, it is safe to repeat after a change of leader.
		a.RequestID, a.KeepPlace = rand.Text(), false
	}
	return r.charge(c, now)
}

// Now returns the time of day by which schedules are read.
func (r *Router) Now() time.Time { return r.Clock().Wall.Time() }

// send makes an attempt at a node, or keeps the call if there is none.
func (r *Router) send(c *Call, to registry.NodeID, view *engine.View, now time.Time) {
	c.setWait(now)
	c.node, c.sentAt = to, now
	switch {
	case r.ctx.Err() != nil:
		c.fail(refusal.Closing)
	case to == 0:
		r.awaitLeader(c, now)
	case to == view.Self:
		c.place = inEngine
		r.local = append(r.local, &c.Core)
	default:
		r.streamTo(streamKey{to, c.hurried()}).enqueue(c)
		r.forwarded.Add(1)
	}
}

// unlock gives the engine its calls first, so that no Cancel can overtake them.
func (r *Router) unlock() {
	if len(r.local) > 0 {
		r.Engine.Submit(r.local...)
		clear(r.local)
		r.local = r.local[:0]
	}
	r.mu.Unlock()
}

// answeredHere runs on the engine's goroutine.
func (r *Router) answeredHere(c *Call) {
	if c.Core.Reply.Outcome != replica.NotLeader || c.Forwarded {
		c.finish()
		return
	}
	r.returnedMu.Lock()
	r.returned = append(r.returned, c)
	r.returnedMu.Unlock()
	signal(r.wake)
}

var cancelled = refusal.Newf(refusal.Canceled, "the call was cancelled")

// Cancel ends the waits of calls that have been submitted, which may be done already.
func (r *Router) Cancel(calls ...*Call) {
	r.mu.Lock()
	defer r.unlock()
	for _, c := range calls {
		if c.cancelled {
			continue
		}
		c.cancelled = true
		switch c.place {
		case inEngine:
			r.Engine.Cancel(&c.Core)
		case atPeer:
			c.stream.withdraw(c)
			c.fail(cancelled)
		case awaitingLeader, nowhere: // A call that waits for a leader is dropped when it is next looked at.
		}
	}
}

// Do submits calls for the request that ctx is of, and waits for them all. If ctx
// ends first, it cancels them and returns the cause.
func (r *Router) Do(ctx context.Context, calls ...*Call) error {
	ticket := admission.TicketOf(ctx)
	if ticket.Yield(); !slices.ContainsFunc(calls, (*Call).isListing) {
		ticket.EndPage()
	} else if err := ticket.Page(ctx); err != nil {
		return err
	}
	done := make(chan struct{}, len(calls))
	for _, c := range calls {
		if ticket != nil && !c.Caller.Node {
			c.Party, c.Arrived, ticket.Judged = ticket.Party, ticket.Arrived, true
		}
		c.Done = func(*Call) { done <- struct{}{} }
		c.keep()
		defer c.letGo()
	}
	r.Submit(calls...)
	for range calls {
		select {
		case <-done:
		case <-ctx.Done():
			r.Cancel(calls...)
			return context.Cause(ctx)
		}
	}
	now := time.Now()
	for _, c := range calls {
		if r.judge(c, now); c.Core.HasLists() && !c.Caller.Node {
			if err := ticket.Page(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func signal(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
