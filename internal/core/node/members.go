package node

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
)

// objection says why the leader of range 0 will not log a change, from what
// only it can know: who is alive.
func (n *Node) objection(change *registry.Change) string {
	reg := n.registry()
	if change.Join != nil {
		if old, ok := reg.Named(change.Join.Name); ok && old.ID != change.Join.ID && n.alive(old.ID) {
			return fmt.Sprintf("a running member is named %q: choose another --node, or stop that one first", old.Name)
		}
	}
	leaving, ok := reg.Member(change.Leave)
	if !ok || leaving.Leaving() {
		return ""
	}
	staysUp := func(id registry.NodeID) bool {
		m, _ := reg.Member(id)
		return n.alive(id) && !m.Leaving()
	}
	for _, r := range n.replicas {
		if !r.MajorityWithout(leaving.ID, staysUp) {
			return fmt.Sprintf("without %q, the voters that are up would not be a majority: bring the others back, or remove the dead ones first", leaving.Name)
		}
	}
	return ""
}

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
