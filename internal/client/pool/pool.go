// Package pool carries a client's calls to a cluster, many to a message, and
// sends each by the best way that it knows to the leader of its name's range.
// It makes one attempt at a call: what to retry is for the caller to decide.
package pool

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/names"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

const (
	// expiryPeriod is how often all calls are searched for those past their limit.
	expiryPeriod = tick(200 * time.Millisecond / tickPeriod)
	// leaderlessLimit is how long an election may take before it is an outage.
	leaderlessLimit = tick(3 * time.Second / tickPeriod)
)

// Router keeps links to a cluster's nodes. It is safe for concurrent use.
type Router struct {
	open          Opener
	clock         func() clock.Instant
	identity      *rpc.Identity
	ctx           context.Context
	cancel        context.CancelFunc
	running       sync.WaitGroup
	catchUp       *time.Timer
	outageChanged chan struct{}
	replyChannels sync.Pool

	// mu is held only for bookkeeping, never over a call or a callback.
	mu      sync.Mutex
	now     tick
	events  uint64 // numbers calls, and orders what links report
	hlc     int64
	cluster string
	targets []*target
	links   []*link
	// routes is empty while calls must be parked.
	routes []route
	parked map[*Call]struct{}
	// failed awaits unlock.
	failed []outcome
	// surveyed means that the endpoints have had time to name their clusters.
	surveyed    bool
	firstAnswer tick
	leaderAt    tick // when a node last knew of a leader
	outage      error
	// stopped answers every call for good; denied does until a dial succeeds.
	stopped, denied *tenurev1.Reply
}

// NewRouter starts connecting to endpoints. onOutage, if set, is told why when
// calls cannot be served, and is given nil when they can be again.
func NewRouter(endpoints []rpc.Endpoint, open Opener, now func() clock.Instant, identity *rpc.Identity, onOutage func(error)) *Router {
	r := &Router{
		open:          open,
		clock:         now,
		identity:      identity,
		catchUp:       time.NewTimer(catchUpTime),
		outageChanged: make(chan struct{}, 1),
		replyChannels: sync.Pool{New: func() any { return make(chan *tenurev1.Reply, 1) }},
		now:           1,
		parked:        map[*Call]struct{}{},
	}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	for _, e := range endpoints {
		r.targets = append(r.targets, &target{Endpoint: e})
	}
	r.mu.Lock()
	r.review()
	r.unlock()
	r.running.Go(r.tend)
	if onOutage != nil {
		r.running.Go(func() { r.announce(onOutage) })
	}
	return r
}

// Close fails all calls, and waits for the links to close.
func (r *Router) Close() {
	r.mu.Lock()
	r.stop(closedReply)
	r.unlock()
	r.running.Wait()
}

// Ranges returns how many ranges the cluster has, or 1 while that is unknown.
func (r *Router) Ranges() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return max(len(r.routes), 1)
}

// Outage returns why calls cannot be served at present, or nil.
func (r *Router) Outage() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.outage
}

// unlock frees the mutex, and then tells the callers of calls that have failed.
func (r *Router) unlock() {
	failed := r.failed
	r.failed = nil
	r.mu.Unlock()
	r.deliver(failed)
}

func (r *Router) nextEvent() uint64 {
	r.events++
	return r.events
}

func (r *Router) submit(call *Call) {
	r.mu.Lock()
	call.Message.Id, call.expires = r.nextEvent(), r.now+ticks(call.Limit)
	r.dispatch(call)
	r.unlock()
}

func (r *Router) dispatch(call *Call) {
	switch {
	case r.stopped != nil:
		r.fail(call, r.stopped)
	case len(r.routes) > 0:
		r.routes[names.Range(call.Name, len(r.routes))].via.enqueue(call)
	case r.denied != nil:
		r.fail(call, r.denied)
	default:
		r.parked[call] = struct{}{}
	}
}

// forget withdraws a call, and tells the server if it has it.
func (r *Router) forget(call *Call) {
	switch l := call.link; {
	case call.finished:
	case l == nil:
		delete(r.parked, call)
	default:
		delete(l.pending, call.Message.Id)
		if call.sent {
			l.cancels = append(l.cancels, call.Message.Id)
			l.wakeSender()
		}
	}
	call.finished = true
}

func (r *Router) fail(call *Call, reply *tenurev1.Reply) {
	r.forget(call)
	r.failed = append(r.failed, outcome{call, reply})
}

func (r *Router) stop(reply *tenurev1.Reply) {
	r.stopped = reply
	r.cancel()
	r.failEach(func(*Call) bool { return true }, reply)
}

func (r *Router) failEach(chosen func(*Call) bool, reply *tenurev1.Reply) {
	for call := range r.parked {
		if chosen(call) {
			r.fail(call, reply)
		}
	}
	for _, l := range r.links {
		for _, call := range l.pending {
			if chosen(call) {
				r.fail(call, reply)
			}
		}
	}
}

// review draws the consequences of any change to the links.
func (r *Router) review() {
	var mixed *connect.Error
	if r.stopped == nil && errors.As(r.identity.Err(), &mixed) {
		r.stop(refusal(mixed.Code(), mixed.Message()))
	}
	if r.stopped != nil {
		return
	}
	if !r.surveyed {
		unheard := slices.ContainsFunc(r.targets, func(t *target) bool { return !t.advertised && !t.reached && t.failure == nil })
		r.surveyed = r.firstAnswer != 0 && (!unheard || r.now-r.firstAnswer >= ticks(rpc.SurveyLimit))
	}
	usable := slices.DeleteFunc(slices.Clone(r.links), func(l *link) bool { return l.retired || !r.surveyed })
	r.reroute(usable)
	r.dial(!slices.ContainsFunc(r.links, func(l *link) bool { return !l.retired && l.sound(r.now) }))
	r.diagnose()
	if len(r.parked) > 0 && (len(r.routes) > 0 || r.denied != nil) {
		parked := r.parked
		r.parked = map[*Call]struct{}{}
		for call := range parked {
			r.dispatch(call)
		}
	}
}

// tend does what is due to the passing of time.
func (r *Router) tend() {
	ticker := time.NewTicker(tickPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-r.ctx.Done():
			return
		case <-r.catchUp.C:
			r.mu.Lock()
			r.reclaim()
		case <-ticker.C:
			r.mu.Lock()
			r.advance()
		}
		r.unlock()
	}
}

func (r *Router) advance() {
	r.now++
	for _, l := range slices.Clone(r.links) {
		if l.age() {
			l.ping = true
			l.wakeSender()
		}
		switch {
		case l.dead():
			r.drop(l, l.target.Addr+" has stopped responding")
		case l.retired && len(l.pending) == 0:
			r.drop(l, "")
		case l.sound(r.now):
			l.target.misses = 0
		}
	}
	r.review()
	if r.now%expiryPeriod == 0 {
		why := "no server answered in time"
		if r.outage != nil {
			why = r.outage.Error()
		}
		r.failEach(func(call *Call) bool { return call.expires <= r.now }, refusal(connect.CodeUnavailable, why))
	}
}
