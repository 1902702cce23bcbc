package node

import (
	"cmp"
	"slices"

	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
)

// keepRegistry has the leader of range 0 complete removals, and record names
// and addresses that have changed.
func (n *Node) keepRegistry() {
	if n.housekeeping != nil || n.replicas[0].Leader() != n.host.ID {
		return
	}
	for _, m := range n.registry().Members {
		if change := n.upkeep(m); change != nil {
			n.housekeeping = &replica.Call{Request: &replica.Register{Change: change}}
			n.replicas[0].Submit(n.housekeeping)
			return
		}
	}
}

// inOtherRanges reports whether a leaving member may still be in a range besides
// range 0. It stays in that one until then: it hands over what it leads only
// when it reads there that it is leaving.
func (n *Node) inOtherRanges(m registry.Member) bool {
	return slices.ContainsFunc(n.replicas[1:], func(r *replica.Replica) bool { return !r.HasRemoved(m) })
}

func (n *Node) upkeep(m registry.Member) *registry.Change {
	if m.Leaving() {
		if n.inOtherRanges(m) || !n.replicas[0].HasRemoved(m) {
			return nil
		}
		return &registry.Change{Forget: m.ID}
	}
	said := Report{Name: n.config.Name, PeerAddr: n.config.PeerAddr}
	if m.ID != n.host.ID {
		if !n.alive(m.ID) {
			return nil
		}
		said = n.peers.find(m.ID).report
	}
	wanted := registry.Member{ID: m.ID, Name: cmp.Or(said.Name, m.Name), PeerAddr: cmp.Or(said.PeerAddr, m.PeerAddr)}
	if other, taken := n.registry().Named(wanted.Name); taken && other.ID != m.ID {
		wanted.Name = m.Name
	}
	if wanted == m {
		return nil
	}
	return &registry.Change{Update: &wanted}
}

func (n *Node) withoutHousekeeping(replies []*replica.Call) []*replica.Call {
	if n.housekeeping == nil {
		return replies
	}
	if i := slices.Index(replies, n.housekeeping); i >= 0 {
		n.housekeeping = nil
		return slices.Delete(replies, i, i+1)
	}
	return replies
}
