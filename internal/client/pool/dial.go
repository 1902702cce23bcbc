package pool

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/transport/dial"
)

const (
	// The longest pauses between dials of one target: while no connection is healthy,
	// while one is, and for an advertised address that has never answered.
	urgentRedial  = tick(200 * time.Millisecond / tickPeriod)
	relaxedRedial = tick(2 * time.Second / tickPeriod)
	idleRedial    = tick(30 * time.Second / tickPeriod)
	// After longOutage dials in a row, an urgent one is made only every patientRedial.
	longOutage    = 32
	patientRedial = tick(500 * time.Millisecond / tickPeriod)
	// overlapAfter is how long a dial may hang before an urgent one joins it. Each
	// that hangs adds as much again, since the node may only be busy with a crowd.
	overlapAfter = tick(500 * time.Millisecond / tickPeriod)
	// directOverlapAfter takes its place for a node's own address, where no load
	// balancer could send a second dial elsewhere.
	directOverlapAfter = tick(2 * time.Second / tickPeriod)
)

var errWrongNode = errors.New("another node answers there")

// target is an address to keep a connection to: an endpoint, or one that a node
// advertises.
type target struct {
	Endpoint
	advertised bool
	// node is the one that was last found there, or that advertises it.
	node uint64
	// leadsTo is the last node that said who it was there. Plain calls do not say,
	// and a stream that breaks as it opens leaves those to be used for a while.
	leadsTo uint64
	conn    *conn
	reached bool
	// direct means that the node last found there gave this address as its own.
	direct bool
	// resolving means that a dial waits for the name, and lookedUp that one has done so.
	resolving, lookedUp bool
	// dialing counts dials in progress, and misses those since the last that
	// gave a lasting connection.
	dialing, misses int
	dialedAt        tick
	// spareUntil is when it is dialled again after a loss, if other nodes will do.
	spareUntil tick
	// jitter is a random number, drawn at each dial.
	jitter tick
	// failure is why the last dial failed, or nil if it did not.
	failure error
	// complaint is the last failure that was warned of.
	complaint string
	// singleFailedAt orders the targets by when a single call last failed there.
	singleFailedAt uint64
}

// learn takes in a topology from c.
func (p *Pool) learn(c *conn, topology *tenurev1.Topology) {
	c.topology, c.toldAt, c.shunnedUntil = topology, p.nextEvent(), 0
	if t := c.target; t.conn == c && !t.advertised {
		t.node = topology.NodeId // A stream may have taken over from plain calls.
		t.leadsTo = cmp.Or(t.node, t.leadsTo)
	}
	c.target.direct = slices.ContainsFunc(topology.Nodes, c.target.isAddressOf)
	if !c.knowsLeader() || c.proxied() {
		return // Its list of members may be out of date, or it has none.
	}
	p.targets = slices.DeleteFunc(p.targets, func(t *target) bool {
		return t.advertised && t.conn == nil && t.dialing == 0 && !slices.ContainsFunc(topology.Nodes, t.isAddressOf)
	})
	for _, node := range topology.Nodes {
		known := slices.ContainsFunc(p.targets, func(t *target) bool {
			return t.Addr == node.Address && (!t.advertised || t.node == node.Id)
		})
		if !known && worthDialing(node.Address, c.target.Addr) {
			p.targets = append(p.targets, &target{Endpoint: Endpoint{Addr: node.Address, TLS: c.target.TLS}, advertised: true, node: node.Id})
		}
	}
}

func (t *target) isAddressOf(node *tenurev1.Topology_Node) bool {
	return node.Id == t.node && node.Address == t.Addr
}

// worthDialing refuses addresses that lead to this host when a remote one
// advertised them, since whatever listens here would be sent the key.
func worthDialing(advertised, toldBy string) bool {
	_, _, err := net.SplitHostPort(advertised)
	return err == nil && (!isLocal(advertised) || isLocal(toldBy))
}

func isLocal(addr string) bool {
	host, _, _ := net.SplitHostPort(addr)
	ip, _ := netip.ParseAddr(host)
	return host == "" || host == "localhost" || ip.IsLoopback() || ip.IsUnspecified()
}

func (c *conn) knowsLeader() bool {
	return slices.ContainsFunc(c.topology.Leaders, func(id uint64) bool { return id != 0 })
}

// healthy reports whether nothing is known to be wrong with c.
func (c *conn) healthy(now tick) bool {
	return !c.quiet() && !c.topology.Draining && !c.shunned(now) && c.knowsLeader()
}

// wantsDial reports whether a new connection to t might be of use. urgent means that
// no connection is healthy.
func (p *Pool) wantsDial(t *target, urgent bool) bool {
	switch {
	case t.resolving:
		return false
	case t.conn != nil:
		// A new connection may get round a broken one, or be sent to another
		// node by a load balancer, unless that chooses afresh for each call.
		if t.direct {
			return urgent && t.conn.unansweredFor(suspectAfter)
		}
		return urgent && (t.conn.quiet() || !t.conn.proxied())
	case t.advertised:
		// Where the user has given a way to a node, that is the way to it.
		return p.surveyed && !slices.ContainsFunc(p.targets, func(e *target) bool { return !e.advertised && e.leadsTo == t.node })
	default:
		return true
	}
}

// redialAfter is the pause that must follow the start of t's last dial.
func (t *target) redialAfter(urgent bool) tick {
	limit := relaxedRedial
	switch {
	case t.dialing > 0 && urgent && t.direct:
		return t.jittered(directOverlapAfter * tick(t.dialing))
	case t.dialing > 0 && urgent:
		return t.jittered(overlapAfter * tick(t.dialing))
	case t.dialing > 0:
		return idleRedial
	case t.misses == 0:
		return 0
	case urgent && t.misses > longOutage:
		limit = patientRedial
	case urgent:
		limit = urgentRedial
	case t.advertised && !t.reached:
		limit = idleRedial
	}
	return t.jittered(min(1<<min(t.misses-1, 10), limit))
}

// jittered takes up to half off a pause, so that clients which lost a node together
// do not come back together.
func (t *target) jittered(pause tick) tick { return pause - t.jitter%(pause/2+1) }

// dial starts the dials that are due.
func (p *Pool) dial(urgent bool) {
	for _, t := range p.targets {
		if p.now-t.dialedAt >= t.redialAfter(urgent) && p.wantsDial(t, urgent) && !p.canSpare(t) {
			t.dialing, t.misses, t.dialedAt = t.dialing+1, t.misses+1, p.now
			t.resolving, t.jitter = true, rand.N[tick](1<<16)
			p.running.Go(func() { p.connect(t) })
		}
	}
}

// Redial cuts short the pauses between dials and pings, for one who knows that an
// outage has begun or is over.
func (p *Pool) Redial() {
	p.lock()
	defer p.unlock()
	for _, t := range p.targets {
		t.misses, t.spareUntil = 0, 0
	}
	for _, c := range p.conns {
		c.ping = true
		c.wakeSender()
	}
	p.reconcile()
}

// resolve looks t's name up, and returns the endpoint to dial if there still is one.
func (p *Pool) resolve(t *target) (e Endpoint, ok bool, err error) {
	addrs, err := p.network.Resolve(p.ctx, Endpoint{Addr: t.Addr, TLS: t.TLS})
	p.lock()
	defer p.unlock()
	t.resolving, t.lookedUp, t.dialedAt = false, true, p.now
	switch {
	case err != nil:
		return Endpoint{Addr: t.Addr, TLS: t.TLS}, true, err
	case t.advertised:
	case !p.spread(t, addrs):
		t.dialing--
		return e, false, nil
	}
	p.reconcile()
	return t.Endpoint, true, nil
}

// connect dials t, and runs the connection until it ends.
func (p *Pool) connect(t *target) {
	e, ok, err := p.resolve(t)
	if !ok {
		return
	}
	ctx, cancel := context.WithCancel(p.ctx)
	defer cancel()
	c := &conn{target: t, endpoint: e, close: cancel, wake: make(chan struct{}, 1), pending: map[uint64]*Call{}, queue: queue{answerSize: largeAnswer}}
	var topology *tenurev1.Topology
	if err == nil {
		impatience := time.AfterFunc(dial.ConnectLimit, cancel)
		if c.stream, topology, err = p.network.Open(ctx, e); !impatience.Stop() {
			err = context.DeadlineExceeded
		}
	}
	if err != nil {
		err = p.explain(e, err)
	}
	p.lock()
	t.dialing--
	adopted := p.adopt(c, topology, err)
	p.reconcile()
	p.unlock()
	if !adopted {
		return
	}
	p.running.Go(func() { p.send(ctx, c) })
	err = p.receive(c)
	p.lock()
	p.drop(c, "the connection to "+t.Addr+" broke: "+err.Error())
	p.reconcile()
	p.unlock()
}

// adopt records the result of a dial, and reports whether its connection is to be used.
func (p *Pool) adopt(c *conn, topology *tenurev1.Topology, err error) bool {
	t, old := c.target, c.target.conn
	switch {
	case err != nil:
	case !t.advertised || t.reached && p.settled && topology.ClusterId != p.cluster:
		err = p.identify(c.endpoint, topology.ClusterId)
	case topology.ClusterId != p.cluster || topology.NodeId != t.node:
		err = errWrongNode
	}
	if err != nil {
		p.complain(t, err)
	}
	if old == nil {
		t.failure = err
	}
	if err != nil || p.stopped != nil {
		return false
	}
	if p.firstAnswer == 0 {
		p.firstAnswer = p.now
	}
	if old != nil {
		if old.healthy(p.now) || topology.NodeId == t.node && !old.quiet() {
			return false
		}
		old.retired = true
	}
	t.conn, t.node, t.reached, t.complaint = c, topology.NodeId, true, ""
	p.keyAccepted = p.keyAccepted || !p.config.SinglesOnly
	p.conns, c.sentAt = append(p.conns, c), p.now
	p.learn(c, topology)
	return true
}

// drop closes c, and fails its calls.
func (p *Pool) drop(c *conn, why string) {
	c.close()
	p.conns = slices.DeleteFunc(p.conns, func(other *conn) bool { return other == c })
	if c.target.conn == c {
		c.target.conn = nil
		c.target.noteLoss(p.now)
	}
	reply := refusal(connect.CodeUnavailable, why)
	for _, call := range c.pending {
		p.fail(call, reply)
	}
}
