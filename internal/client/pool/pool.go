// Package pool is the one place where a client chooses among a cluster's nodes.
// It keeps a connection to each, judges their health, and holds to one cluster.
//
// Batched calls go many to a message, each by the best known way to the leader of
// its name's range. They get one attempt, since a claim times its own retries.
// Reads and single calls are retried here. What carries calls to a chosen node
// is a Network's business.
package pool

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/names"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

const (
	// expiryPeriod is how often all calls are searched for those past their limit.
	expiryPeriod = tick(200 * time.Millisecond / tickPeriod)
	// leaderlessLimit is how long an election may take before it is an outage.
	leaderlessLimit = tick(3 * time.Second / tickPeriod)
	// surveyLimit is how long, after the first endpoint has said which cluster
	// it belongs to, the first call waits for the others to say so too.
	surveyLimit = tick(500 * time.Millisecond / tickPeriod)
)

// Config is what a pool is made from. Its functions may be nil, but for Now.
type Config struct {
	Endpoints []Endpoint
	Now       func() clock.Instant
	// SinglesOnly means that the streams carry no calls, and only show how their nodes are.
	SinglesOnly bool
	// KeyMayChange means that the access key comes from a file that is followed.
	KeyMayChange bool
	// OnOutage is told why when calls cannot be served, and nil when they can be again.
	OnOutage func(error)
	// OnWarning is told of what an operator should mend, though calls may go on.
	OnWarning func(error)
	// OnUnreachable hears at once that every node has failed a single call,
	// which then goes on trying.
	OnUnreachable func(error)
}

// Pool keeps connections to a cluster's nodes. It is safe for concurrent use.
type Pool struct {
	config        Config
	network       Network
	ctx           context.Context
	cancel        context.CancelFunc
	running       sync.WaitGroup
	catchUp       *time.Timer
	outageChanged chan struct{}
	warnings      chan error
	announced     chan struct{}
	lookedUp      chan struct{}
	replyChannels sync.Pool
	skipped       atomic.Int64

	// mu is held only for bookkeeping, never over a call or a callback.
	mu     sync.Mutex
	now    tick
	ticker ticker
	events uint64 // numbers calls, and orders what connections report
	hlc    int64
	identity
	targets []*target
	conns   []*conn
	// routes is empty while calls must wait in unrouted.
	routes   []route
	unrouted map[*Call]struct{}
	budget   budget
	// failed awaits unlock.
	failed []outcome
	// surveyed means that the endpoints have had time to name their clusters.
	surveyed    bool
	firstAnswer tick
	leaderAt    tick // when a node last knew of a leader
	outage      error
	// refusedSince is when an outage began to need an operator, or 0.
	refusedSince tick
	keyAccepted  bool
	// closing refuses acquires.
	closing bool
	// reconciled, if anyone has made it, is closed by the next reconcile.
	reconciled chan struct{}
	// stopped answers every call for good; denied does until a dial succeeds.
	stopped, denied *tenurev1.Reply
}

// New returns a pool that does nothing until Start.
func New(config Config) *Pool {
	p := &Pool{
		config:        config,
		warnings:      make(chan error, maxWarnings),
		announced:     make(chan struct{}),
		lookedUp:      make(chan struct{}),
		catchUp:       time.NewTimer(catchUpTime),
		outageChanged: make(chan struct{}, 1),
		replyChannels: sync.Pool{New: func() any { return make(chan *tenurev1.Reply, 1) }},
		now:           1,
		budget:        budget{credit: fullBudget},
		unrouted:      map[*Call]struct{}{},
	}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	for _, e := range config.Endpoints {
		p.targets = append(p.targets, &target{Endpoint: e})
	}
	return p
}

// Start begins connecting.
func (p *Pool) Start(network Network) {
	p.network = network
	p.mu.Lock()
	p.ticker = ticker{timer: time.NewTimer(tickPeriod), due: time.Now().Add(tickPeriod)}
	p.reconcile()
	p.unlock()
	p.running.Go(p.runTimers)
	go p.announce()
}

// EndAcquires fails every acquire from now on, those under way included, as
// Close would. Their claims can still be withdrawn.
func (p *Pool) EndAcquires() {
	p.mu.Lock()
	defer p.unlock()
	p.closing = true
	p.failEach((*Call).isAcquire, closedReply)
}

// Close fails all calls, and waits for the connections to close.
func (p *Pool) Close() {
	p.mu.Lock()
	p.stop(closedReply)
	p.unlock()
	p.running.Wait()
	select {
	case <-p.announced:
	case <-time.After(listenerLimit):
	}
}

// Ranges returns how many ranges the cluster has, or 1 while that is unknown.
func (p *Pool) Ranges() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return max(len(p.routes), 1)
}

// Outage returns why calls cannot be served at present, or nil.
func (p *Pool) Outage() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.outage
}

// unlock frees the mutex, and then tells the callers of calls that have failed.
func (p *Pool) unlock() {
	failed := p.failed
	p.failed = nil
	p.mu.Unlock()
	p.deliver(failed)
}

func (p *Pool) nextEvent() uint64 {
	p.events++
	return p.events
}

func (p *Pool) submit(call *Call) {
	p.lock()
	call.Message.Id, call.expires = p.nextEvent(), p.now+ticks(call.Limit)
	if call.lane = LaneOf(&call.Message); len(p.routes) == 0 || p.stopped != nil || p.closing || p.budget.admit(call) {
		p.dispatch(call)
	}
	p.unlock()
}

func (p *Pool) dispatch(call *Call) {
	switch {
	case p.stopped != nil:
		p.fail(call, p.stopped)
	case p.closing && call.isAcquire():
		p.fail(call, closedReply)
	case len(p.routes) > 0:
		p.settled = true
		p.routes[names.Range(call.Name, len(p.routes))].via.enqueue(call)
	case p.denied != nil:
		p.fail(call, p.denied)
	default:
		p.unrouted[call] = struct{}{}
	}
}

// forget withdraws a call, and tells the server if it has it.
func (p *Pool) forget(call *Call) {
	switch c := call.conn; {
	case call.finished:
	case c == nil:
		delete(p.unrouted, call)
	default:
		if c.remove(call); call.sent {
			c.cancels = append(c.cancels, call.Message.Id)
			c.wakeSender()
		}
	}
	call.finished = true
}

func (p *Pool) fail(call *Call, reply *tenurev1.Reply) {
	p.forget(call)
	p.failed = append(p.failed, outcome{call, reply})
}

func (p *Pool) stop(reply *tenurev1.Reply) {
	p.stopped = reply
	p.cancel()
	p.failEach(func(*Call) bool { return true }, reply)
}

func (p *Pool) failEach(chosen func(*Call) bool, reply *tenurev1.Reply) {
	for call := range p.unrouted {
		if chosen(call) {
			p.fail(call, reply)
		}
	}
	for _, deferred := range p.budget.deferred {
		for _, call := range deferred {
			if !call.finished && chosen(call) {
				p.fail(call, reply)
			}
		}
	}
	for _, c := range p.conns {
		for _, call := range c.pending {
			if chosen(call) {
				p.fail(call, reply)
			}
		}
	}
}

// reconcile draws the consequences of any change to the connections.
func (p *Pool) reconcile() {
	if p.stopped != nil {
		return
	}
	if !p.surveyed {
		unheard := slices.ContainsFunc(p.targets, func(t *target) bool { return !t.advertised && !t.reached && t.failure == nil })
		p.surveyed = p.firstAnswer != 0 && (!unheard || p.now-p.firstAnswer >= surveyLimit)
	}
	p.announceLookups()
	p.reroute(p.usable())
	p.dial(p.isUrgent())
	p.diagnose()
	if len(p.unrouted) > 0 && (len(p.routes) > 0 || p.denied != nil) {
		unrouted := p.unrouted
		p.unrouted = map[*Call]struct{}{}
		for call := range unrouted {
			p.dispatch(call)
		}
	}
	if p.reconciled != nil {
		close(p.reconciled)
		p.reconciled = nil
	}
}

// isUrgent reports whether no connection is healthy.
func (p *Pool) isUrgent() bool {
	return !slices.ContainsFunc(p.conns, func(c *conn) bool { return !c.retired && c.healthy(p.now) })
}

// usable returns the connections that take new calls.
func (p *Pool) usable() []*conn {
	return slices.DeleteFunc(slices.Clone(p.conns), func(c *conn) bool { return c.retired || !p.surveyed })
}
