package node

import (
	"cmp"

	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/replica"
)

const (
	// settleTimeouts is how many election timeouts a node must have been up
	// before it is given ranges for balance, so that a flapping one gets none.
	settleTimeouts = 3
	// maxMovesPerRound spreads a large rebalancing over several rounds.
	maxMovesPerRound = 32
)

// load counts the ranges that each node leads, or is about to.
type load map[registry.NodeID]int

// rebalance hands over the ranges that this node should not be leading.
func (n *Node) rebalance() {
	h := &n.host
	self, _ := n.registry().Member(h.ID)
	// Behind a stalled disk an idle range goes on leading, until its next write
	// costs a failover. This node cannot vote, so the others must be a majority.
	replaceable := n.stalled() && n.replicas[0].MajorityWithout(0, func(id registry.NodeID) bool {
		return id != h.ID && n.fitToLead(id)
	})
	h.Reluctant = h.ClockFault != "" || h.Draining || self.Leaving() || replaceable
	favourite := n.favourite()
	leads := load{}
	for _, r := range n.replicas {
		leads[cmp.Or(r.TransferringTo(), r.Leader())]++
	}
	for _, r := range n.replicas {
		failed, mayRetry := r.TransferFailed()
		switch {
		case r.Leader() != h.ID || !mayRetry && !h.Draining:
		case favourite != 0 && r.CanTransfer(favourite):
			n.transfer(r, favourite, leads)
		case h.Reluctant || failed:
			// After a failed transfer only a new term brings the leader lease back.
			n.transfer(r, n.successor(r, leads, n.fitToLead), leads)
		}
	}
	if favourite == 0 && !h.Reluctant && n.ticks%replica.TicksPerTimeout == 0 {
		n.evenOut(leads)
	}
}

// favourite returns the node that an operator wants to lead everything, if it can.
func (n *Node) favourite() registry.NodeID {
	if f := n.registry().Favourite; n.host.Now.Wall < f.Until && n.fitToLead(f.ID) {
		return f.ID
	}
	return 0
}

func (n *Node) fitToLead(id registry.NodeID) bool {
	if id == n.host.ID {
		return !n.host.Reluctant
	}
	m, member := n.registry().Member(id)
	if !member || m.Leaving() || !n.alive(id) {
		return false
	}
	report := &n.peers.find(id).report
	return report.Probe.Boot != 0 && !report.Draining && report.ClockFault == "" && report.Problem != diskStalled
}

func (n *Node) settled(id registry.NodeID) bool {
	return n.fitToLead(id) && n.replicas[0].IsVoter(id) &&
		(id == n.host.ID || n.now().Sub(n.peers.find(id).upSince) >= settleTimeouts*n.host.ElectionTimeout)
}

// successor returns the eligible peer with the fewest ranges that could take r, or zero.
func (n *Node) successor(r *replica.Replica, leads load, eligible func(registry.NodeID) bool) (best registry.NodeID) {
	for _, p := range n.peers {
		if eligible(p.id) && (best == 0 || leads[p.id] < leads[best]) && r.CanTransfer(p.id) {
			best = p.id
		}
	}
	return best
}

func (n *Node) transfer(r *replica.Replica, to registry.NodeID, leads load) {
	if to != 0 {
		r.Transfer(to)
		leads[n.host.ID]--
		leads[to]++
	}
}

// evenOut evens the leaders out. Only the node that leads the most acts, so two
// never fill the same gap, and a move is made only if it narrows one.
func (n *Node) evenOut(leads load) {
	self, nodes := n.host.ID, 0
	if leads[0] > 0 {
		return // An election is under way.
	}
	for _, m := range n.registry().Members {
		if !n.settled(m.ID) {
			continue
		}
		if nodes++; leads[m.ID] > leads[self] || leads[m.ID] == leads[self] && m.ID < self {
			return
		}
	}
	share := (len(n.replicas) + nodes - 1) / max(nodes, 1)
	moves := 0
	for _, r := range n.replicas {
		if moves == maxMovesPerRound || moves > 0 && leads[self] <= share {
			return
		}
		if _, mayRetry := r.TransferFailed(); r.Leader() != self || !mayRetry {
			continue
		}
		if to := n.successor(r, leads, n.settled); to != 0 && leads[self] >= leads[to]+2 {
			n.transfer(r, to, leads)
			moves++
		}
	}
}
