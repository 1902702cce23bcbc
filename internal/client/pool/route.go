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
	via    *link
}

// reroute chooses a link for each range, from those that take new calls.
func (r *Router) reroute(links []*link) {
	ranges := 0
	for _, l := range links {
		ranges = max(ranges, min(len(l.topology.Leaders), names.MaxRanges), 1)
	}
	if ranges != len(r.routes) {
		r.routes = make([]route, ranges)
	}
	for id := range r.routes {
		leader := likelyLeader(links, id)
		if leader != 0 && leader != r.routes[id].leader {
			r.catchUp.Reset(catchUpTime)
		}
		r.routes[id] = route{leader, slices.MinFunc(links, func(a, b *link) int {
			x, y := a.drawbacks(id, leader, r.now), b.drawbacks(id, leader, r.now)
			return slices.Compare(x[:], y[:])
		})}
	}
}

// likelyLeader returns the leader that most responsive nodes name, or of
// equals the one named last. A deposed leader may go on naming itself.
func likelyLeader(links []*link, rangeID int) (leader uint64) {
	var best [2]uint64
	for _, l := range links {
		named := l.leader(rangeID)
		if named == 0 || l.quiet() {
			continue
		}
		support := [2]uint64{0, l.toldAt}
		for _, other := range links {
			support[0] += count(other.leader(rangeID) == named && !other.quiet())
		}
		if slices.Compare(support[:], best[:]) > 0 {
			leader, best = named, support
		}
	}
	return leader
}

// drawbacks ranks l as the way to a range's leader, gravest first.
func (l *link) drawbacks(rangeID int, leader uint64, now tick) [5]uint64 {
	return [...]uint64{
		count(l.quiet()),
		count(l.topology.Draining),
		count(l.leader(rangeID) != leader),
		count(l.shunned(now)) * l.refusedAt,
		count(l.topology.NodeId != leader),
	}
}

func count(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

// reclaim fails the calls that are held by a node which has not heard of their
// range's new leader. It is frozen or cut off, and would sit on them.
func (r *Router) reclaim() {
	if len(r.routes) == 0 {
		return
	}
	for _, l := range r.links {
		behind := make([]bool, len(r.routes))
		for id, route := range r.routes {
			behind[id] = route.leader != 0 && route.via != l && l.leader(id) != route.leader
		}
		if !slices.Contains(behind, true) {
			continue
		}
		reply := refusal(connect.CodeUnavailable, l.target.Addr+" has not heard of the new leader")
		for _, call := range l.pending {
			if behind[names.Range(call.Name, len(behind))] {
				r.fail(call, reply)
			}
		}
	}
}
