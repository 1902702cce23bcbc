package pool

import (
	"slices"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/core/names"
)

// catchUpTime is how long a node has to hear of a new leader that others have
// named, before the calls that it holds are taken back. Taking them back at
// once would repeat calls that it was about to forward.
const catchUpTime = 15 * time.Millisecond

// route is where one range's calls go.
type route struct {
	leader uint64 // 0 if no node knows of one
	via    *conn
}

// reroute chooses a connection for each range, from those that take new calls.
func (p *Pool) reroute(conns []*conn) {
	ranges := 0
	for _, c := range conns {
		ranges = max(ranges, min(len(c.topology.Leaders), names.MaxRanges), 1)
	}
	if ranges != len(p.routes) {
		p.routes = make([]route, ranges)
	}
	for id := range p.routes {
		leader := likelyLeader(conns, id)
		if leader != 0 && leader != p.routes[id].leader {
			p.catchUp.Reset(catchUpTime)
		}
		p.routes[id] = route{leader, slices.MinFunc(conns, func(a, b *conn) int {
			x, y := a.drawbacks(id, leader, p.now), b.drawbacks(id, leader, p.now)
			return slices.Compare(x[:], y[:])
		})}
	}
}

// likelyLeader returns the leader that most responsive nodes name, or of
// equals the one named last. A deposed leader may go on naming itself.
func likelyLeader(conns []*conn, rangeID int) (leader uint64) {
	var best [2]uint64
	for _, c := range conns {
		named := c.leader(rangeID)
		if named == 0 || c.quiet() {
			continue
		}
		support := [2]uint64{0, c.toldAt}
		for _, other := range conns {
			support[0] += count(other.leader(rangeID) == named && !other.quiet())
		}
		if slices.Compare(support[:], best[:]) > 0 {
			leader, best = named, support
		}
	}
	return leader
}

// drawbacks ranks c as the way to a range's leader, gravest first.
func (c *conn) drawbacks(rangeID int, leader uint64, now tick) [5]uint64 {
	return [...]uint64{
		count(c.quiet()),
		count(c.topology.Draining),
		count(!c.follows(rangeID, leader)),
		count(c.shunned(now)) * c.refusedAt,
		count(c.topology.NodeId != leader) + count(c.proxied()),
	}
}

// best returns the connection for a single call, which any node can serve, or nil
// if all are to targets that it has tried.
func (p *Pool) best(tried []*target) *conn {
	conns := p.usable()
	if slices.ContainsFunc(conns, func(c *conn) bool { return !c.quiet() }) {
		conns = slices.DeleteFunc(conns, (*conn).quiet)
	}
	if conns = slices.DeleteFunc(conns, func(c *conn) bool { return slices.Contains(tried, c.target) }); len(conns) == 0 {
		return nil
	}
	drawbacks := func(c *conn) []uint64 {
		return []uint64{count(c.topology.Draining), count(!c.knowsLeader()), c.target.singleFailedAt, uint64(slices.Index(p.targets, c.target))}
	}
	return slices.MinFunc(conns, func(a, b *conn) int { return slices.Compare(drawbacks(a), drawbacks(b)) })
}

func count(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

// reclaim fails the calls that are held by a node which has not heard of their
// range's new leader. It is frozen or cut off, and would sit on them.
func (p *Pool) reclaim() {
	if len(p.routes) == 0 {
		return
	}
	for _, c := range p.conns {
		behind := make([]bool, len(p.routes))
		for id, route := range p.routes {
			behind[id] = route.leader != 0 && route.via != c && !c.follows(id, route.leader)
		}
		if !slices.Contains(behind, true) {
			continue
		}
		reply := refusal(connect.CodeUnavailable, c.target.Addr+" has not heard of the new leader")
		for _, call := range c.pending {
			if behind[names.Range(call.Name, len(behind))] {
				p.fail(call, reply)
			}
		}
	}
}
