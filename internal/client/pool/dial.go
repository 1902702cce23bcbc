package pool

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

const (
	// The longest pauses between dials of one target: while no link is sound,
	// while one is, and for an advertised address that has never answered.
	urgentRedial  = tick(200 * time.Millisecond / tickPeriod)
	relaxedRedial = tick(2 * time.Second / tickPeriod)
	idleRedial    = tick(30 * time.Second / tickPeriod)
	// overlapAfter is how long a dial may hang before an urgent one joins it.
	overlapAfter = tick(500 * time.Millisecond / tickPeriod)
)

var errWrongNode = errors.New("another node answers there")

// target is an address to keep a link to: an endpoint, or one that a node
// advertises.
type target struct {
	rpc.Endpoint
	advertised bool
	// node is the one that was last found there, or that advertises it.
	node    uint64
	link    *link
	reached bool
	// dialing counts dials in progress, and misses those since the last that
	// gave a lasting link.
	dialing, misses int
	dialedAt        tick
	// failure is why the last dial failed, or nil if it did not.
	failure error
}

// learn takes in a topology from l.
func (r *Router) learn(l *link, topology *tenurev1.Topology) {
	l.topology, l.toldAt, l.shunnedUntil = topology, r.nextEvent(), 0
	if err := r.identity.Observe(l.target.Addr, topology.ClusterId); err != nil {
		return // review stops the router.
	}
	if r.cluster == "" {
		r.cluster = topology.ClusterId
	}
	if !l.knowsLeader() {
		return // Its list of members may be out of date.
	}
	r.targets = slices.DeleteFunc(r.targets, func(t *target) bool {
		return t.advertised && t.link == nil && t.dialing == 0 && !slices.ContainsFunc(topology.Nodes, t.isAddressOf)
	})
	for _, node := range topology.Nodes {
		known := slices.ContainsFunc(r.targets, func(t *target) bool {
			return t.Addr == node.Address && (!t.advertised || t.node == node.Id)
		})
		if !known && worthDialing(node.Address, l.target.Addr) {
			r.targets = append(r.targets, &target{Endpoint: rpc.Endpoint{Addr: node.Address, TLS: l.target.TLS}, advertised: true, node: node.Id})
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

func (l *link) knowsLeader() bool {
	return slices.ContainsFunc(l.topology.Leaders, func(id uint64) bool { return id != 0 })
}

// sound reports whether nothing is known to be wrong with l.
func (l *link) sound(now tick) bool {
	return !l.quiet() && !l.topology.Draining && !l.shunned(now) && l.knowsLeader()
}

// wantsDial reports whether a new link to t might be of use. urgent means that
// no link is sound.
func (r *Router) wantsDial(t *target, urgent bool) bool {
	switch {
	case t.link != nil:
		// A new connection may get round a broken one, or be sent to another
		// node by a load balancer.
		direct := slices.ContainsFunc(t.link.topology.Nodes, t.isAddressOf)
		return urgent && (t.link.quiet() || !direct)
	case t.advertised:
		// Where the user has given a way to a node, that is the way to it.
		return r.surveyed && !slices.ContainsFunc(r.targets, func(e *target) bool { return !e.advertised && e.node == t.node })
	default:
		return true
	}
}

// redialAfter is the pause that must follow the start of t's last dial.
func (t *target) redialAfter(urgent bool) tick {
	limit := relaxedRedial
	switch {
	case t.dialing > 0 && urgent:
		return overlapAfter
	case t.dialing > 0:
		return idleRedial
	case t.misses == 0:
		return 0
	case urgent:
		limit = urgentRedial
	case t.advertised && !t.reached:
		limit = idleRedial
	}
	return min(1<<min(t.misses-1, 10), limit)
}

// dial starts the dials that are due.
func (r *Router) dial(urgent bool) {
	for _, t := range r.targets {
		if r.now-t.dialedAt >= t.redialAfter(urgent) && r.wantsDial(t, urgent) {
			t.dialing, t.misses, t.dialedAt = t.dialing+1, t.misses+1, r.now
			r.running.Go(func() { r.connect(t) })
		}
	}
}

// connect dials t, and runs the link until it ends.
func (r *Router) connect(t *target) {
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	impatience := time.AfterFunc(rpc.ConnectLimit, cancel)
	l := &link{target: t, stream: r.open(ctx, t.Endpoint), close: cancel, wake: make(chan struct{}, 1), pending: map[uint64]*Call{}}
	topology, err := greet(l.stream)
	if !impatience.Stop() {
		err = errors.New("the stream did not open in time")
	}
	r.mu.Lock()
	t.dialing--
	adopted := r.adopt(l, topology, err)
	r.review()
	r.unlock()
	if !adopted {
		return
	}
	r.running.Go(func() { r.send(ctx, l) })
	err = r.receive(l)
	r.mu.Lock()
	r.drop(l, "the connection to "+t.Addr+" broke: "+err.Error())
	r.review()
	r.unlock()
}

// adopt records the result of a dial, and reports whether its link is to be used.
func (r *Router) adopt(l *link, topology *tenurev1.Topology, err error) bool {
	t, old := l.target, l.target.link
	if err == nil && t.advertised && (topology.ClusterId != r.cluster || topology.NodeId != t.node) {
		err = errWrongNode
	}
	if old == nil {
		t.failure = err
	}
	if err != nil || r.stopped != nil {
		return false
	}
	if r.firstAnswer == 0 {
		r.firstAnswer = r.now
	}
	if old != nil {
		_ = r.identity.Observe(t.Addr, topology.ClusterId) // review asks for the error.
		if old.sound(r.now) || topology.NodeId == t.node && !old.quiet() {
			return false
		}
		old.retired = true
	}
	t.link, t.node, t.reached = l, topology.NodeId, true
	r.links = append(r.links, l)
	r.learn(l, topology)
	return true
}

// drop closes l, and fails its calls.
func (r *Router) drop(l *link, why string) {
	l.close()
	r.links = slices.DeleteFunc(r.links, func(other *link) bool { return other == l })
	if l.target.link == l {
		l.target.link = nil
	}
	reply := refusal(connect.CodeUnavailable, why)
	for _, call := range l.pending {
		r.fail(call, reply)
	}
}
