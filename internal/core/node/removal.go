package node

import (
	"fmt"
	"slices"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
)

// removal is a request to remove a member, which waits until enough of the
// others have shown that they are up. Having been heard lately is not enough: a
// node that died a moment ago has been, and the majority would go with it.
type removal struct {
	call    *replica.Call
	leaving registry.Member
	askedAt clock.Instant
}

// register is the leader of range 0 taking a change to the registry. It adds
// what only it can know: who is alive.
func (n *Node) register(c *replica.Call, change *registry.Change) {
	reg := n.registry()
	if join := change.Join; join != nil {
		if old, ok := reg.Named(join.Name); ok && old.ID != join.ID && n.alive(old.ID) {
			n.reject(c, "a running member is named %q: choose another --node, or stop that one first", old.Name)
			return
		}
	}
	if leaving, ok := reg.Member(change.Leave); ok && !leaving.Leaving() {
		n.removals = append(n.removals, removal{call: c, leaving: leaving, askedAt: n.now()})
		n.sendReports()
		return
	}
	n.replicas[0].Submit(c)
}

func (n *Node) reject(c *replica.Call, format string, args ...any) {
	n.refuse(c, replica.Reply{Outcome: lease.Rejected, Reason: fmt.Sprintf(format, args...)})
}

// decideRemovals logs the removals that are confirmed, and refuses those that
// have waited for an election timeout.
func (n *Node) decideRemovals() {
	n.removals = slices.DeleteFunc(n.removals, func(r removal) bool {
		switch {
		case n.replicas[0].Leader() != n.host.ID || n.majorityStays(r):
			n.loggedRemovals = append(n.loggedRemovals, r)
			n.replicas[0].Submit(r.call)
		case n.now().Sub(r.askedAt) >= n.host.ElectionTimeout:
			n.reject(r.call, "without %q, the voters that are up would not be a majority: bring the others back, or remove the dead ones first", r.leaving.Name)
		default:
			return false
		}
		return true
	})
}

func (n *Node) forgetAnsweredRemovals(replies []*replica.Call) {
	n.loggedRemovals = slices.DeleteFunc(n.loggedRemovals, func(r removal) bool { return slices.Contains(replies, r.call) })
}

// isLeaving counts a removal that is still on its way through the log. Otherwise
// two that arrive together would each count on the other's member to stay.
func (n *Node) isLeaving(id registry.NodeID) bool {
	m, _ := n.registry().Member(id)
	return m.Leaving() || slices.ContainsFunc(n.loggedRemovals, func(r removal) bool { return r.leaving.ID == id })
}

func (n *Node) majorityStays(r removal) bool {
	stays := func(id registry.NodeID) bool {
		if n.isLeaving(id) {
			return false
		}
		if id == n.host.ID {
			return !n.host.Draining
		}
		return n.aliveSince(id, r.askedAt) && !n.peers.find(id).report.Draining
	}
	return !slices.ContainsFunc(n.replicas, func(each *replica.Replica) bool { return !each.MajorityWithout(r.leaving.ID, stays) })
}
